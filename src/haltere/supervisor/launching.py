"""`Launcher`: starts the controllers that a world names, and gives scripts their modules."""

import contextlib
import importlib
import importlib.util
import logging
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from haltere._util.names import unknown
from haltere.supervisor import interface
from haltere.supervisor.deepbots import envs, robots, wrappers
from haltere.supervisor.devices import KINDS
from haltere.supervisor.devices.base import Device
from haltere.supervisor.lockstep import Lockstep, TurnTaker
from haltere.supervisor.nodes import ContactPoint
from haltere.supervisor.programs import Modules, Script, exchange
from haltere.supervisor.wbt.elements import Element
from haltere.supervisor.wbt.standard.epuck import OWN_CONTROLLER

_LOG = logging.getLogger("haltere")
_NONE = {"", "void", "<none>", "<generic>"}
_DEEPBOTS: dict[str, type] = {
    "supervisor.controllers.deepbots_supervisor_env": envs.DeepbotsSupervisorEnv,
    "supervisor.controllers.robot_supervisor_env": envs.RobotSupervisorEnv,
    "supervisor.controllers.emitter_receiver_supervisor_env": envs.EmitterReceiverSupervisorEnv,
    "supervisor.controllers.csv_supervisor_env": envs.CSVSupervisorEnv,
    "supervisor.wrappers.keyboard_printer": wrappers.KeyboardPrinter,
    "supervisor.wrappers.tensorboard_wrapper": wrappers.TensorboardLogger,
    "robots.controllers.emitter_receiver_robot": robots.EmitterReceiverRobot,
    "robots.controllers.csv_robot": robots.CSVRobot,
}
"""The module that deepbots has each class in."""
_INNER = "camera device distance_sensor field motor node position_sensor robot supervisor"
"""The modules inside `controller` that programs import from."""
_ABSENT = """Altimeter AnsiCodes Brake CameraRecognitionObject Connector Display Joystick Lidar
    LidarPoint LightSensor Motion Mouse MouseState Pen Radar RadarTarget RangeFinder Skin Speaker
    VacuumGripper"""


class _Absent:
    """Each class of Webots that Haltere lacks. A program may import it and never use it."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("Haltere's Webots interface does not provide this class")


def aliases() -> Modules:
    """`controller` and `deepbots`, with Haltere's classes. And `gym`, unless it is installed."""
    modules = {"controller": ModuleType("controller"), "deepbots": ModuleType("deepbots")}
    vars(modules["controller"]).update(
        {name: getattr(interface, name) for name in interface.__all__}
    )
    vars(modules["controller"]).update(dict.fromkeys(_ABSENT.split(), _Absent) | KINDS)
    vars(modules["controller"]).update(Device=Device, ContactPoint=ContactPoint, __path__=[])
    modules |= {f"controller.{name}": modules["controller"] for name in _INNER.split()}
    for path, kind in _DEEPBOTS.items():
        package = modules["deepbots"]
        for part in path.split("."):
            name = f"{package.__name__}.{part}"
            inner = modules.setdefault(name, ModuleType(name))
            vars(package).update({part: inner, "__path__": []})
            vars(inner)[kind.__name__] = kind
            package = inner
    if importlib.util.find_spec("gym") is None:
        for part in "", ".core", ".error", ".spaces", ".utils", ".wrappers":
            modules[f"gym{part}"] = importlib.import_module(f"gymnasium{part}")
    return dict(modules)


class Launcher:
    """Keeps a lockstep's controllers in step with its world's robots. Make it before any script."""

    def __init__(self, lockstep: Lockstep) -> None:
        self._lockstep = lockstep
        self._world = lockstep.world
        self._seen: set[str] = set()
        self._named: dict[str, str] = {}  # the controller field that each script was started for
        # Only Webots' projects need them, and a script's turn takes 15 µs more with them.
        robots = self._world.robots.values()
        lockstep.aliases = {} if robots and all(each.from_mjcf for each in robots) else aliases()
        lockstep.recast = self.follow_world
        self._world.at_rebuild.append(self._require_controllers)
        self._known = set(self._world.robots)

    @contextlib.contextmanager
    def aliased(self) -> Iterator[None]:
        """Those modules, for code that is no script. One of the user's own keeps its name."""
        own = {name for name in ("controller", "deepbots", "gym") if _is_users(name)}
        aliased = self._lockstep.aliases.items()
        before = exchange({k: module for k, module in aliased if k.partition(".")[0] not in own})
        try:
            yield
        finally:
            exchange(before)

    def start(self) -> None:
        """Let the controllers that were given choose their robots, then start the others."""
        self._lockstep.take_turns()
        self.follow_world()
        self._lockstep.take_turns()

    def main_folder(self) -> Path:
        """That of the first supervisor's controller, whose threads may open files at any time."""
        for name, robot in self._world.robots.items():
            if self._named.get(name) not in (None, *_NONE) and robot.base["supervisor"]:
                return (self._script(robot.base) or Path("here")).parent
        return Path()

    def follow_world(self) -> None:
        """Stop the controllers of robots that have gone, and restart or start the others."""
        world, lockstep = self._world, self._lockstep
        restarts, world.restarts, world.recast = world.restarts, set(), False
        for program in list(lockstep.programs):
            gone = program.robot in self._seen and program.robot not in world.robots
            if gone or program.robot in restarts:
                self._end(program, again=not gone)
        taken = {program.robot for program in lockstep.programs}
        for name, robot in world.robots.items():
            is_due = name not in self._seen or name in restarts
            if not robot.from_mjcf and is_due:
                self._named[name] = robot.base["controller"]
                if name not in taken:
                    self._start(name, robot.base)
        self._seen = set(world.robots)

    def _require_controllers(self) -> None:
        """So that an import fails, and not the step after it."""
        for name, robot in self._world.robots.items():
            controller = None if name in self._known else robot.base["controller"]
            if controller not in (None, OWN_CONTROLLER, *_NONE) and not self._script(robot.base):
                raise robot.base.error(self._why_not(str(controller)), "controller")

    def _end(self, program: TurnTaker, *, again: bool) -> None:
        lockstep, name = self._lockstep, program.robot or ""
        program.dismiss()
        lockstep.programs.remove(program)
        if not again:
            return
        for device in self._world.devices:
            if device.robot == name and device.key in lockstep.clock.at_restart:
                lockstep.clock.at_restart[device.key]()
        robot = self._world.robots[name]
        if robot.from_mjcf or self._named.get(name) in (None, robot.base["controller"]):
            program.again()

    def _start(self, name: str, robot: Element) -> None:
        controller = robot["controller"]
        if controller in _NONE:
            return
        if (script := self._script(robot)) is not None:
            if script.parent.name != controller:
                _LOG.warning("The controller %r is taken to be %r.", controller, script.parent.name)
            Script(self._lockstep, name, script, robot["controllerArgs"])
        elif controller == OWN_CONTROLLER:
            _LOG.warning(
                "%r stands still: its controller, %s, is part of Webots.", name, controller
            )
        else:
            raise robot.error(f"{self._why_not(controller)} Or give {name}=script.py", "controller")

    def _script(self, robot: Element) -> Path | None:
        """Worlds often keep a folder's old spelling, such as `myRobot` for `my_robot`."""
        wanted, found = robot["controller"], self._scripts()
        alike = [file for name, file in found.items() if _plain(name) == _plain(wanted)]
        return found.get(wanted) or (alike[0] if len(alike) == 1 else None)

    def _scripts(self) -> dict[str, Path]:
        files = (each / f"{each.name}.py" for each in sorted(self._controllers.glob("*/")))
        return {file.stem: file for file in files if file.is_file()}

    @property
    def _controllers(self) -> Path:
        return self._world.tree.folder.parent / "controllers"

    def _why_not(self, controller: str) -> str:
        if controller == "<extern>":
            return "the controller is <extern>, and no script has taken it. Set it to <none>."
        file = self._controllers / controller / f"{controller}.py"
        near = unknown("controller", controller, self._scripts())
        return f"{near.rstrip('?')}. Only Python can be run, and it must be at {file}."


def _plain(name: str) -> str:
    return name.replace("_", "").replace("-", "").casefold()


def _is_users(name: str) -> bool:
    return name == "controller" and importlib.util.find_spec(name) is not None
