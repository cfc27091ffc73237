"""`Lockstep`: the controllers of one world, which take turns at each of its ticks."""

import math
import time
from collections.abc import Callable
from types import ModuleType
from typing import Protocol

from haltere._util.names import require_known
from haltere.supervisor.clock import WorldClock
from haltere.supervisor.devices import Fittings
from haltere.supervisor.devices.motor import Motor
from haltere.supervisor.editing import Editor
from haltere.supervisor.world import WebotsWorld, WorldSource


class TurnTaker(Protocol):
    """What `Lockstep` needs of a controller. See `Program`."""

    robot: str | None
    wake: int
    main: Callable[[], object] | None
    supervises: bool

    def resume(self) -> None: ...

    def again(self) -> "TurnTaker": ...

    def dismiss(self) -> None: ...

    def stop(self) -> None: ...


class Lockstep:
    """One run of a world, until a controller quits or `seconds` have been simulated.

    Attributes:
        robots: Each robot's devices, by name.
        aliases: Modules that scripts find under other names.
        recast: Is called after a tick, if controllers may have to start or stop.
        status: `None` until it has ended, then the exit status.
        watchers: Each is called before every tick.
        resetting: Whether a reset takes the place of the next tick.
        real_time: Whether ticks wait for the wall clock.
    """

    def __init__(self, source: WorldSource, *, seed: int = 0, seconds: float = math.inf) -> None:
        self.world = WebotsWorld(source)
        self.clock = WorldClock(self.world, seed)
        fittings = Fittings(self.clock)
        self.robots = fittings.robots
        self.editor = Editor(self.clock, fittings)
        self.recast: Callable[[], None] = lambda: None
        self.aliases: dict[str, ModuleType | None] = {}
        self.programs: list[TurnTaker] = []
        self.watchers: list[Callable[[], object]] = []
        self.status: int | None = None
        self.resetting = False
        self.real_time = False
        self._limit = seconds * 1000 / self.world.basic - 1e-6
        self._next_tick_at = -math.inf

    def add(self, program: TurnTaker) -> None:
        if program.robot is not None:
            bodies = self._bindable()
            require_known("robot", [program.robot], bodies)
            program.robot = bodies[program.robot]
            if program.robot in (other.robot for other in self.programs):
                raise ValueError(f"two controllers are bound to {program.robot!r}")
        self.programs.append(program)

    def free_robot(self, *, driven: bool, supervises: bool) -> str | None:
        """The first with no controller: for choice one with motors, or else strictly without.

        A Webots world says which robots are supervisors, and which wait for a script from outside.
        """
        taken = [program.robot for program in self.programs]
        free = [name for name in self.robots if name not in taken]
        moving = [n for n in free if any(isinstance(d, Motor) for d in self.robots[n].values())]
        still = [name for name in free if name not in moving]
        if not self.world.is_wbt:
            return next(iter(moving + still if driven else still), None)
        nodes = {
            name: self.world.robots[name].base
            for name in (moving + still if driven else still + moving)
        }
        fitting = [name for name, node in nodes.items() if node["supervisor"] == supervises]
        extern = [name for name in fitting if nodes[name]["controller"] == "<extern>"]
        return next(iter(extern + fitting + (moving + still if driven else still)), None)

    def take_turns(self) -> None:
        """Run each controller whose step has ended, until it steps again."""
        for program in self.programs:
            if program.wake <= self.clock.tick and program.main is not None:
                program.resume()

    def advance(self) -> None:
        """Let one tick pass, or reset the world if a supervisor has asked for that."""
        if self.clock.elapsed >= self._limit:
            self.end()
        if self.status is not None:
            return
        for watcher in self.watchers:
            watcher()
        if self.real_time:
            self._keep_pace()
        self.editor.finish()
        if self.resetting:
            self._reset()
        else:
            self.clock.advance()
        if self.world.recast:
            self.recast()

    def end(self, status: int = 0) -> None:
        """From now on every step returns -1."""
        self.status = self.status or status
        for program in self.programs:
            program.wake = 0

    def close(self) -> None:
        """Unwind the controllers that still wait."""
        self.end()
        for program in self.programs:
            program.stop()

    def _bindable(self) -> dict[str, str]:
        """The body that each name stands for. A Webots robot goes by its DEF or by its name."""
        robots = self.world.robots
        if self.world.is_wbt:
            by_name = {node.base["name"]: label for label, node in reversed(robots.items())}
            return by_name | {label: label for label in robots}
        tops = [node.label for node in self.world.tree.root["children"] if node.label]
        return {label: label for label in (*tops, *robots)}

    def _keep_pace(self) -> None:
        """Time that a slow controller has lost is not made up for by hurrying afterwards."""
        now = time.monotonic()
        time.sleep(max(self._next_tick_at - now, 0))
        self._next_tick_at = max(self._next_tick_at, now) + self.world.basic / 1000

    def _reset(self) -> None:
        self.resetting = False
        self.editor.reset()
        self.clock.reset()
        for program in self.programs:  # so that no episode inherits a phase
            program.wake = 0
