"""A batch's steps, taken again in plain MuJoCo for its timers and the time of bare physics."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import mujoco
import numpy as np
from mujoco import batch

from haltere._util.checks import Array
from haltere.env.batch import BatchEnv
from haltere.physics.divergence import silently

_TIMERS = {
    "Kinematics": ["POS_KINEMATICS"],
    "Inertia": ["POS_INERTIA"],
    "Collision, broad phase": ["COL_BROAD"],
    "Collision, narrow phase": ["COL_NARROW"],
    "Making constraints": ["POS_MAKE", "POS_PROJECT"],
    "Velocities and passive forces": ["VELOCITY"],
    "Actuation": ["ACTUATION"],
    "Solver": ["CONSTRAINT"],
    "Integration": ["ADVANCE"],
}
_OTHER = "Sensors, and the rest of mj_step"
_STATE = mujoco.mjtState.mjSTATE_INTEGRATION
_SAMPLED = 8  # environments in each step
_INTERRUPTED = 1.2  # times the CPU time, by the wall clock that MuJoCo's timers read


@dataclass
class Activity:
    """What the physics was seen to do.

    Attributes:
        touching: The geoms that had a contact.
        most_iterations: Of the solver in one physics step.
        has_friction_loss: Whether a joint or a tendon had dry friction.
    """

    touching: set[int] = field(default_factory=set)
    most_iterations: int = 0
    has_friction_loss: bool = False


class Replay:
    """Call `before_step` and `after_step` around each step of `env`.

    All of its environments are replayed with the first one's random parameters.

    Attributes:
        seconds: The CPU time that a plain `mujoco.batch.Batch` has taken for the same steps.
    """

    def __init__(self, env: BatchEnv) -> None:
        self._env = env
        self._model = env.world.batch.get_model(0)
        self._data = mujoco.MjData(self._model)
        self._bare = batch.Batch(self._model, env.num_envs, 1, env.world.batch.persistent)
        self._turn = 0
        self._timed = Counter[str]()
        self._disturbed = Counter[str]()
        self.seconds = 0.0
        self.activity = Activity()

    def before_step(self) -> None:
        self._bare.state[...] = self._env.world.batch.state

    def after_step(self) -> None:
        count = self._env.num_envs
        self._bare.bind("ctrl")[...] = self._env.world.ctrl
        self._turn += _SAMPLED
        for row in (self._turn + np.arange(min(_SAMPLED, count))) % count:
            with suppress(mujoco.FatalError):  # the task has reported it as a fault
                silently(self._sample, self._bare.state[row])
        start = time.thread_time()
        with suppress(batch.SimulationError):
            silently(self._bare.step, None, self._env.physics_steps)
        self.seconds += time.thread_time() - start

    def shares(self) -> dict[str, float]:
        """Each stage's share of `mj_step`."""
        timed = self._timed or self._disturbed
        total = sum(timed.values())
        return {name: timed[name] / total for name in (*_TIMERS, _OTHER)} if total else {}

    def _sample(self, state: Array) -> None:
        model, data, seen = self._model, self._data, self.activity
        mujoco.mj_resetData(model, data)  # which clears the timers
        mujoco.mj_setState(model, data, state, _STATE)
        wall, cpu = time.perf_counter(), time.thread_time()
        mujoco.mj_step(model, data, self._env.physics_steps)
        cpu, wall = time.thread_time() - cpu, time.perf_counter() - wall
        durations = data.timer.duration
        parts = {
            name: sum(durations[getattr(mujoco.mjtTimer, f"mjTIMER_{key}")] for key in keys)
            for name, keys in _TIMERS.items()
        }
        parts[_OTHER] = max(durations[mujoco.mjtTimer.mjTIMER_STEP] - sum(parts.values()), 0)
        (self._disturbed if wall > _INTERRUPTED * cpu else self._timed).update(parts)
        seen.touching.update(data.contact.geom.ravel().tolist())
        seen.most_iterations = max(seen.most_iterations, int(data.solver_niter.max()))
        seen.has_friction_loss |= data.nf > 0
