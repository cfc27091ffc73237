"""Webots' `Robot` and `Supervisor`, on MuJoCo."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from haltere._util.checks import integer, number
from haltere._util.names import unknown
from haltere.supervisor.conventions import complain, lacking
from haltere.supervisor.devices import KINDS
from haltere.supervisor.devices.base import Device
from haltere.supervisor.keyboard import Keyboard
from haltere.supervisor.nodes import Node
from haltere.supervisor.programs import CURRENT
from haltere.supervisor.scene.view import Label
from haltere.supervisor.wbt.elements import Cell, Element

# Webots' read-only properties, and its older getters. A subclass may use these names for its own
# attributes, as in `self.model = PPO(...)`.
_PROPERTIES = {
    "basic_time_step": "getBasicTimeStep",
    "keyboard": "getKeyboard",
    "mode": "getMode",
    "model": "getModel",
    "name": "getName",
    "number_of_devices": "getNumberOfDevices",
    "project_path": "getProjectPath",
    "supervisor": "getSupervisor",
    "synchronization": "getSynchronization",
    "time": "getTime",
    "world_path": "getWorldPath",
}
_GETTERS = {f"get{kind}" for kind in KINDS}


class Robot:
    """A controller's hold on its robot. `haltere supervise` or `as_gymnasium` tells it which."""

    MODE_SIMULATION, MODE_CROSS_COMPILATION, MODE_REMOTE_CONTROL = range(3)
    _drives: bool | None = True
    """Whether, if it is not bound, it takes a robot with motors. `None` does when it is alone."""

    def __init__(self) -> None:
        program = CURRENT.get(None)
        if program is None:
            raise RuntimeError(
                f"{type(self).__name__} has no world: run its script with `haltere supervise "
                "WORLD SCRIPT`, or make it with as_gymnasium"
            )
        if program.has_robot:
            raise RuntimeError("a controller can make only one Robot, as in Webots")
        lockstep = program.lockstep
        program.supervises = isinstance(self, Supervisor)
        if program.robot is None:
            driven = len(lockstep.programs) == 1 if self._drives is None else self._drives
            program.robot = lockstep.free_robot(driven=driven, supervises=program.supervises)
            if program.robot is None and self._drives:
                raise ValueError(f"no robot is left for {type(self).__name__} to control")
        program.has_robot = True
        self._webots = program
        self.__keyboard = Keyboard(0)
        self.__node = lockstep.world.node_of(program.robot) if program.robot else None

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name in _PROPERTIES:
                return getattr(self, _PROPERTIES[name])()
            if name == "devices":
                return dict(self.__devices())
            if name in _GETTERS:
                return self.getDevice
            if name == "_webots":
                raise RuntimeError(f"{type(self).__name__} must first call super().__init__()")
            return object.__getattribute__(self, name) if name.islower() else self.__lack(name)

    def step(self, time_step: float | None = None) -> int:
        """Let so many ms pass, by default a basic time step. -1 means that the run is over."""
        program = self._webots
        lockstep = program.lockstep
        basic = time_step is None or time_step == lockstep.world.basic
        return program.wait(1 if basic else lockstep.clock.ticks(time_step or 0))

    def getDevice(self, name: str) -> Any:
        program, devices = self._webots, self.__devices()
        if (device := devices.get(name)) is None:
            if why := program.lockstep.world.built.lacking.get(program.robot or "", {}).get(name):
                raise NotImplementedError(f"the device {name!r} is left out, since {why}")
            complain(f"{self.getName() or 'no robot'}: {unknown('device', name, devices)}")
        return device

    def getNumberOfDevices(self) -> int:
        return len(self.__devices())

    def getDeviceByIndex(self, index: int) -> Any:
        return dict(enumerate(self.__devices().values())).get(index)

    def getKeyboard(self) -> Keyboard:
        return self.__keyboard

    def getBasicTimeStep(self) -> float:
        return self._webots.lockstep.world.basic

    def getTime(self) -> float:
        """Seconds since the last reset."""
        return self._webots.lockstep.clock.tick * self.getBasicTimeStep() / 1000

    def getName(self) -> str:
        return self.__field("name") or self._webots.robot or ""

    def getModel(self) -> str:
        return self.__field("model")

    def getMode(self) -> int:
        return self.MODE_SIMULATION

    def getCustomData(self) -> str:
        return self.__field("customData")

    def setCustomData(self, data: str) -> None:
        self.__cells().setdefault("customData", Cell("SFString", "")).value = data

    custom_data = property(getCustomData, setCustomData)

    @property
    def battery_sensor_sampling_period(self) -> int:
        """There is no battery. Without this, a write would be stored and do nothing."""
        return 0

    @battery_sensor_sampling_period.setter
    def battery_sensor_sampling_period(self, sampling_period: int) -> None:
        raise lacking(self, "battery_sensor_sampling_period")

    def getWorldPath(self) -> str:
        return self._webots.lockstep.world.path

    def getProjectPath(self) -> str:
        return str(Path(self.getWorldPath()).parent.parent)

    def getSupervisor(self) -> bool:
        if self.__node is None or self.__node.from_mjcf:
            return self._webots.supervises
        return bool(self.__field("supervisor"))

    def getSynchronization(self) -> bool:
        return True

    def __devices(self) -> dict[str, Device]:
        return self._webots.lockstep.robots.get(self._webots.robot or "", {})

    def __cells(self) -> dict[str, Cell]:
        return (self.__node or self._webots.lockstep.world.tree.root).base.cells

    def __field(self, name: str) -> Any:
        cell = self.__cells().get(name)
        return "" if cell is None else cell.value

    def __lack(self, name: str) -> None:
        raise lacking(self, name)


class Supervisor(Robot):
    """A `Robot` that also reads, moves and resets the world."""

    SIMULATION_MODE_PAUSE, SIMULATION_MODE_REAL_TIME, SIMULATION_MODE_FAST = range(3)
    _drives: bool | None = None

    def getRoot(self) -> Node:
        lockstep = self._webots.lockstep
        return Node(lockstep.editor, lockstep.world.tree.root)

    def getSelf(self) -> Node | None:
        robot = self._webots.robot
        return self.__as_node(self._webots.lockstep.world.node_of(robot) if robot else None)

    def getFromDef(self, d: str) -> Node | None:
        """The first node with that DEF. In a path such as "ROBOT.POLE", it is inside the others."""
        world = self._webots.lockstep.world
        devices = (node for _, node in world.built.devices if node.from_mjcf and node.name == d)
        return self.__as_node(world.tree.find(d) or next(devices, None))

    def getFromId(self, id: int) -> Node | None:
        return self.__as_node(self._webots.lockstep.world.tree.with_id(id))

    def getFromDevice(self, tag: object) -> Node | None:
        """The node of a device. It takes the device itself, or its `_tag`."""
        lockstep = self._webots.lockstep
        declared = lockstep.editor.fittings.declaration_of(tag)
        nodes = (node for each, node in lockstep.world.built.devices if each is declared)
        return self.__as_node(next(nodes, None))

    def simulationReset(self) -> None:
        """The next basic step puts the world back, and ends every controller's step."""
        self._webots.lockstep.resetting = True

    def simulationResetPhysics(self) -> None:
        world = self._webots.lockstep.world
        world.data.qvel[:] = 0
        world.physics.stale = True

    def simulationQuit(self, status: int) -> None:
        self._webots.lockstep.end(integer("an exit status", status, -255, 255))

    def simulationGetMode(self) -> int:
        real_time = self._webots.lockstep.real_time
        return self.SIMULATION_MODE_REAL_TIME if real_time else self.SIMULATION_MODE_FAST

    def simulationSetMode(self, mode: int) -> None:
        """Real time keeps pace with the wall clock. There is no window to end a pause from."""
        if integer("a simulation mode", mode, 0, 2) == self.SIMULATION_MODE_PAUSE:
            raise lacking(self, "SIMULATION_MODE_PAUSE")
        self._webots.lockstep.real_time = mode == self.SIMULATION_MODE_REAL_TIME

    simulation_mode = property(simulationGetMode, simulationSetMode)

    def exportImage(self, filename: str, quality: int) -> None:
        Image.fromarray(self._webots.lockstep.world.view.render()).save(filename, quality=quality)

    def setLabel(
        self,
        id: int,
        label: str,
        x: float,
        y: float,
        size: float,
        color: int,
        transparency: float = 0,
        font: str = "Arial",
    ) -> None:
        """Text on pictures and films, in place of any with this id. There is only one font."""
        red, green, blue = integer("a label's color", color, 0, 0xFFFFFF).to_bytes(3)
        alpha = round(255 * (1 - number("a label's transparency", transparency, 0, 1)))
        place = number("x", x, 0, 1), number("y", y, 0, 1), number("a label's size", size, 0, 1)
        labels = self._webots.lockstep.world.view.labels
        labels[integer("a label's id", id, 0, 65535)] = Label(
            str(label), *place, (red, green, blue, alpha)
        )

    def __as_node(self, element: Element | None) -> Node | None:
        return None if element is None else Node(self._webots.lockstep.editor, element)
