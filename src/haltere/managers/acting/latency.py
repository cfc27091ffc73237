"""A delay in seconds between a target and its motor, on MuJoCo's own history of controls."""

import math
from numbers import Real

import mujoco

from haltere._util.checks import Array, number, pair
from haltere.managers.host import SimulatedHost
from haltere.physics.model.fitted import whole_delay

Seconds = float | tuple[float, float]
"""A number, or a range that is drawn for each episode."""

MAX_SAMPLES = 1000
_LINEAR = 1  # MuJoCo's `interp`
_ROUNDING = 1e-9  # of a timestep


class Latency:
    """All joints of a manager share one draw, as they would share a bus.

    MuJoCo interpolates between the controls of two physics steps. So in the physics step in which
    a new target arrives, it acts for just the share of that step that is left.

    Attributes:
        longest: Seconds that the history holds.
    """

    def __init__(self, env: SimulatedHost, given: Seconds) -> None:
        self._env = env
        self._range = _read(given)
        self.longest = self._range[1]

    @property
    def range(self) -> tuple[float, float]:
        return self._range

    @range.setter
    def range(self, given: Seconds) -> None:
        low, high = _read(given)
        if high > self.longest:
            raise ValueError(
                f"delay_sec cannot rise above the {self.longest:g} that the manager was made "
                "with: make it with the longest delay, and lower that afterwards"
            )
        self._range = low, high

    def edit_scene(self, joints: list[str]) -> None:
        """Make room for the history, now that the timestep is settled."""
        timestep = self._env.scene.option.timestep
        steps = self.longest / timestep
        if 0 < steps < 1 - _ROUNDING or steps > MAX_SAMPLES:
            raise ValueError(
                f"delay_sec must reach from one physics step, {timestep:g} s, to at most "
                f"{MAX_SAMPLES:,} of them, got {self.longest:g}: change it, or the task's timestep"
            )
        self._env.scene.remember_controls(joints, math.ceil(steps - _ROUNDING))

    def edit_model(self, model: mujoco.MjModel, actuators: Array) -> None:
        self._actuators = actuators
        self._timestep = model.opt.timestep
        model.actuator_delay[actuators] = self.longest
        model.actuator_history[actuators, 1] = _LINEAR

    def draw(self, envs_idx: Array) -> None:
        """Give new episodes their delays. A reset has put back the model's, the longest."""
        env, (low, high) = self._env, self._range
        if low < self.longest:
            drawn = env.random.uniform(low, high, 1, envs_idx=envs_idx)
            # MuJoCo would lengthen each delay that is under a physics step to a whole one.
            drawn = env.xp.where(drawn < self._timestep / 2, 0, drawn.clip(min=self._timestep))
            env.world.set_param("actuator_delay", envs_idx, self._actuators, drawn)


def centred(
    env: SimulatedHost, delay: float, seconds: Seconds | None, steps: int | tuple[int, int]
) -> Seconds:
    """A range about a fitted delay, as wide as the task's two were, if there is room above 0."""
    low, high = _read(seconds or 0.0)
    first, last = pair("delay_step", (steps, steps) if isinstance(steps, Real) else steps)
    half = min((high - low + (last - first) * env.dt) / 2, delay)
    if delay + half < env.scene.option.timestep:
        return whole_delay(delay, env.scene.option.timestep)
    return delay - half, delay + half


def _read(given: Seconds) -> tuple[float, float]:
    low, high = pair("delay_sec", (given, given) if isinstance(given, Real) else given)
    return number("delay_sec", low, 0), high
