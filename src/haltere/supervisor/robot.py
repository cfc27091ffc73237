"""Webots' `Robot` and `Supervisor`, on MuJoCo."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from haltere._checks import integer
from haltere._names import unknown
from haltere.physics.picture import Picture
from haltere.physics.rays.source import Single
from haltere.supervisor.devices import KINDS
from haltere.supervisor.devices.base import complain, lacking
from haltere.supervisor.devices.keyboard import Keyboard
from haltere.supervisor.nodes import Node
from haltere.supervisor.programs import CURRENT
from haltere.supervisor.world import World

# Webots' properties, and its older getters. Unlike there, a subclass may assign these names.
_PROPERTIES = {
    "basic_time_step": "getBasicTimeStep", "name": "getName", "model": "getModel",
    "time": "getTime", "keyboard": "getKeyboard", "world_path": "getWorldPath",
}  # fmt: skip
_GETTERS = {f"get{kind}" for kind in KINDS}


class Robot:
    """A controller's hold on its robot. `haltere supervise` or `as_gymnasium` tells it which."""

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
        simulation = program.simulation
        if program.robot is None:
            driven = len(simulation.programs) == 1 if self._drives is None else self._drives
            program.robot = simulation.free_robot(driven=driven)
            if program.robot is None and self._drives:
                raise ValueError(f"no robot is left for {type(self).__name__} to control")
        program.has_robot, program.supervises = True, isinstance(self, Supervisor)
        self._webots, self.__keyboard = program, Keyboard()
        self.__devices = simulation.robots.get(program.robot or "", {})

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in _PROPERTIES:
                return getattr(self, _PROPERTIES[name])()
            if name in _GETTERS:
                return self.getDevice
            if name == "_webots":
                raise RuntimeError(f"{type(self).__name__} must first call super().__init__()")
            return object.__getattribute__(self, name) if name.islower() else self.__lack(name)

    def step(self, time_step: float | None = None) -> int:
        """Let so many ms pass, by default a basic time step. -1 means that the run is over."""
        program = self._webots
        simulation = program.simulation
        basic = time_step is None or time_step == simulation.world.basic
        return program.wait(1 if basic else simulation.ticks(time_step or 0))

    def getDevice(self, name: str) -> Any:
        if (device := self.__devices.get(name)) is None:
            complain(f"{self.getName() or 'no robot'}: {unknown('device', name, self.__devices)}")
        return device

    def getNumberOfDevices(self) -> int:
        return len(self.__devices)

    def getDeviceByIndex(self, index: int) -> Any:
        return dict(enumerate(self.__devices.values())).get(index)

    def getKeyboard(self) -> Keyboard:
        return self.__keyboard

    def getBasicTimeStep(self) -> float:
        return self._webots.simulation.world.basic

    def getTime(self) -> float:
        """Seconds since the last reset."""
        return self._webots.simulation.tick * self.getBasicTimeStep() / 1000

    def getName(self) -> str:
        return self._webots.robot or ""

    def getModel(self) -> str:
        return ""

    def getCustomData(self) -> str:
        return self.__fields().get("customData", "")

    def setCustomData(self, data: str) -> None:
        self.__fields()["customData"] = data

    def getWorldPath(self) -> str:
        return self._webots.simulation.world.path

    def getProjectPath(self) -> str:
        return str(Path(self.getWorldPath()).parent.parent)

    def getSupervisor(self) -> bool:
        return self._webots.supervises

    def getSynchronization(self) -> bool:
        return True

    def __fields(self) -> dict[str, Any]:
        world = self._webots.simulation.world
        return world.fields.setdefault(world.bodies.get(self.getName(), 0), {})

    def __lack(self, name: str) -> None:
        raise lacking(self, name)


class Supervisor(Robot):
    """A `Robot` that also reads, moves and resets the world."""

    SIMULATION_MODE_PAUSE, SIMULATION_MODE_REAL_TIME, SIMULATION_MODE_FAST = range(3)
    _drives: bool | None = None

    def getRoot(self) -> Node:
        return Node(self._webots.simulation, 0)

    def getSelf(self) -> Node | None:
        return self.getFromDef(self.getName())

    def getFromDef(self, name: str) -> Node | None:
        """The body of that name. In a path such as "ROBOT.POLE" the last name counts."""
        bodies = self._webots.simulation.world.bodies
        return self.getFromId(bodies.get(name, bodies.get(name.rpartition(".")[2], -1)))

    def getFromId(self, id: int) -> Node | None:
        simulation = self._webots.simulation
        return Node(simulation, id) if 0 <= id < len(simulation.world.bodies) else None

    def simulationReset(self) -> None:
        """The next basic step puts the world back, and ends every controller's step."""
        self._webots.simulation.resetting = True

    def simulationResetPhysics(self) -> None:
        world = self._webots.simulation.world
        world.qvel[:], world.moved = 0, True

    def simulationQuit(self, status: int) -> None:
        self._webots.simulation.end(integer("an exit status", status, -255, 255))

    def simulationGetMode(self) -> int:
        return self.SIMULATION_MODE_FAST

    def simulationSetMode(self, mode: int) -> None:
        """There is no window to keep pace with, so it always runs as fast as it can."""
        if mode == self.SIMULATION_MODE_PAUSE:
            raise lacking(self, "SIMULATION_MODE_PAUSE")

    def exportImage(self, filename: str, quality: int) -> None:
        world = self._webots.simulation.world
        world.posed()
        Image.fromarray(picture_of(world).render()).save(filename, quality=quality)


def picture_of(world: World) -> Picture:
    """Through the camera named "viewpoint", if there is one. Poses must be current."""
    named = any(world.model.camera(i).name == "viewpoint" for i in range(world.model.ncam))
    return Picture(Single(world.model, world.data), camera="viewpoint" if named else None)
