"""Commands: goals that are drawn at random, shown to the agent and tracked by its rewards."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from haltere._util.checks import Array, EnvIndices, number, numeric, pair
from haltere._util.names import require_known
from haltere._util.timing import steps_to_cover
from haltere.core.host import Host, Manager, Row
from haltere.core.term import described
from haltere.managers.entity import Entity

Ranges = Mapping[str, tuple[float, float]]

_VELOCITIES = ("lin_vel_x", "lin_vel_y", "ang_vel_z")


class CommandManager(Manager):
    """One uniform draw for each column, at reset and at intervals.

    Args:
        env: The environment.
        range: `(low, high)` for one column, or `{name: (low, high)}` for several.
        resample_time_sec: How long a command lasts; `None` for the whole episode.

    Attributes:
        range: `{name: (low, high)}`. Change or replace it at any time; later draws follow.
        names: The columns.
    """

    unit = ""
    saved_state: ClassVar[tuple[str, ...]] = ("range", "resample_time_sec")

    def __init__(
        self,
        env: Host,
        range: Ranges | tuple[float, float],
        *,
        resample_time_sec: float | None = 5.0,
    ) -> None:
        super().__init__(env)
        self.range = range
        self.names = self._columns()
        self.resample_time_sec = resample_time_sec
        self._bounds(self.names)
        self._command = env.buffer(f"haltere/commands/{self._index}", len(self.names))

    @property
    def range(self) -> dict[str, tuple[float, float]]:
        return self._range

    @range.setter
    def range(self, ranges: Ranges | tuple[float, float]) -> None:
        self._range = dict(ranges) if isinstance(ranges, Mapping) else {"value": ranges}

    @property
    def resample_time_sec(self) -> float | None:
        return self._seconds

    @resample_time_sec.setter
    def resample_time_sec(self, seconds: float | None) -> None:
        dt = self.env.dt
        self._period = 0 if seconds is None else steps_to_cover("resample_time_sec", seconds, dt)
        self._seconds = seconds

    @property
    def command(self) -> Array:
        """`(N, k)`, in a new array."""
        return self.env.arrays.copy(self._command)

    @described(unit=lambda self: self.unit, labels=lambda self: self.names)
    def observation(self) -> Array:
        """The current command."""
        return self.env.arrays.copy(self._command)

    def get_command(self, name: str) -> Array:
        """`(N,)`, one column."""
        require_known("command", [name], self.names)
        return self.env.arrays.copy(self._command[:, self.names.index(name)])

    def set_command(self, name: str, value: ArrayLike, envs_idx: EnvIndices = None) -> None:
        """Set one column until its next draw. To hold it for good, set its range instead."""
        require_known("command", [name], self.names)
        arrays = self.env.arrays
        if self.env.backend.on_host or not arrays.is_own(value):
            value = numeric(f"command {name!r}", value)
            if not np.isfinite(value).all():
                raise ValueError(f"command {name!r} must be finite, got {value}")
        rows = arrays.rows(envs_idx, self.env.num_envs)
        self._command[rows, self.names.index(name)] = arrays.floats(arrays.constant(value))

    def step(self) -> None:
        if self._period:
            self.env.for_some(self.env.episode_length % self._period == 0, self.resample)

    def prepare(self, envs_idx: Array) -> None:
        self.resample(envs_idx)  # before reset events, so that they can read or replace it

    def resample(self, envs_idx: Array) -> None:
        """Draw new commands. Override this for another distribution."""
        self._command[envs_idx] = self._draw(self.names, envs_idx)

    def table(self) -> list[Row]:
        return [
            {"Command": name, "Low": low, "High": high, "Lasts, s": self.resample_time_sec}
            for name, (low, high) in self._range.items()
        ]

    def _columns(self) -> list[str]:
        if not self._range:
            raise ValueError("a command's range must have at least one entry")
        return list(self._range)

    def _allowed(self) -> list[str]:
        return self.names

    def _bounds(self, names: list[str]) -> Array:
        """`(2, k)`. Ranges are checked at each use, since a curriculum may have written them."""
        require_known("command", self._range, self._allowed())
        return np.array([pair(f"range[{n!r}]", self._range.get(n, (0, 0))) for n in names]).T

    def _draw(self, names: list[str], envs_idx: Array) -> Array:
        low, high = self._bounds(names)
        return self.env.random.uniform(low, high, len(names), envs_idx=envs_idx)


class VelocityCommandManager(CommandManager):
    """Forward, leftward and turning speed in the robot's axes, always in that order.

    Args:
        env: The environment.
        range: For "lin_vel_x" and "lin_vel_y" (m/s) and "ang_vel_z" (rad/s); 0 where left out.
            With "heading" (rad), a direction in the world is drawn too, and the turning speed
            steers towards it at every step, within the range of "ang_vel_z".
        resample_time_sec: How long a command lasts; `None` for the whole episode.
        standing_probability: The share of commands that are all zero.
        entity: The robot, for "heading".
        heading_gain: Turning speed per radian of heading error, 1/s.
        heading_probability: The share of commands that steer; the rest turn at a drawn speed.
    """

    unit = "m/s, rad/s"
    saved_state = ("standing_probability", "heading_gain", "heading_probability")

    def __init__(
        self,
        env: Host,
        range: Ranges,
        *,
        resample_time_sec: float | None = 5.0,
        standing_probability: float = 0.0,
        entity: Entity | None = None,
        heading_gain: float = 0.5,
        heading_probability: float = 1.0,
    ) -> None:
        self.entity = entity
        self.standing_probability = number("standing_probability", standing_probability, 0, 1)
        self.heading_gain = number("heading_gain", heading_gain, 0)
        self.heading_probability = number("heading_probability", heading_probability, 0, 1)
        super().__init__(env, range, resample_time_sec=resample_time_sec)
        self.target_heading = env.buffer(f"haltere/commands/{self._index}/heading")
        """`(N,)`, live; it counts only where the command steers."""
        self._steering = env.buffer(f"haltere/commands/{self._index}/steering", dtype=np.bool_)

    @described(unit=unit, labels=_VELOCITIES, mirror=(1, -1, -1))
    def observation(self) -> Array:
        """The current command."""
        return self.env.arrays.copy(self._command)

    def set_command(self, name: str, value: ArrayLike, envs_idx: EnvIndices = None) -> None:
        super().set_command(name, value, envs_idx)
        if name == "ang_vel_z":
            self._steering[self.env.arrays.rows(envs_idx, self.env.num_envs)] = False

    def step(self) -> None:
        super().step()
        self._steer()

    def resample(self, envs_idx: Array) -> None:
        drawn = self._draw([*_VELOCITIES, "heading"], envs_idx)
        chance = self.env.random.uniform(shape=2, envs_idx=envs_idx)
        moving = chance[:, 0] >= self.standing_probability
        self._command[envs_idx] = self.env.xp.where(moving[:, None], drawn[:, :3], 0.0)
        self.target_heading[envs_idx] = drawn[:, 3]
        steers = self.heading_probability if "heading" in self._range else 0.0
        self._steering[envs_idx] = moving & (chance[:, 1] < steers)

    def reset(self, envs_idx: Array) -> None:
        self._steer(envs_idx)

    def _steer(self, rows: Array | slice = slice(None)) -> None:
        if self.entity is None or "heading" not in self._range:
            return
        error = (self.target_heading - self.entity.heading + math.pi)[rows] % math.tau - math.pi
        speed = (self.heading_gain * error).clip(*self._range["ang_vel_z"])
        self._command[rows, 2] = self.env.xp.where(
            self._steering[rows], speed, self._command[rows, 2]
        )

    def _columns(self) -> list[str]:
        return list(_VELOCITIES)

    def _allowed(self) -> list[str]:
        if "heading" in self._range and (self.entity is None or "ang_vel_z" not in self._range):
            raise ValueError('a "heading" command needs entity=, and a range for "ang_vel_z"')
        return [*_VELOCITIES, "heading"]
