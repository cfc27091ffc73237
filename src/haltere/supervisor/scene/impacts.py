"""`Impacts`: how loose objects bounce, and yet come to rest and do not pass through thin things."""

import math

import mujoco
import numpy as np

from haltere.supervisor.wbt.building.contacts import SWIFTNESS

_FINEST = 8  # physics steps in the place of one
_DEEPEST = 0.3  # of an object's least half-size, which a blow may press it in
_HELD = 12  # physics steps, which is longer than a blow
_SLOWEST = 0.1  # m/s. What is slower than this does not bounce.


class Impacts:
    """A contact that bounces is a spring with little damping, and lasts several physics steps.

    So while an object is fast for its size, steps are shorter and springs stiffer. And while all
    are slow, the springs are damped fully, or they would tremble for ever.
    """

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, loose: list[str]) -> None:
        self._model = model
        self._qvel = data.qvel
        bodies = [model.body(name) for name in loose]
        self._dofs = np.array([body.dofadr[0] + np.arange(6) for body in bodies])
        solid, roots = model.geom_contype > 0, model.body_rootid[model.geom_bodyid]
        halves = [model.geom_aabb[solid & (roots == body.id), 3:] for body in bodies]
        self._thinnest = np.array([each.min(axis=1).max() if len(each) else 1 for each in halves])
        self._reach = np.array([each.max(initial=0) for each in halves])
        self._timestep = model.opt.timestep
        own = np.isclose(model.geom_solref[:, 0], -((SWIFTNESS / self._timestep) ** 2))
        self._geoms = np.flatnonzero(own)
        self._pairs = np.flatnonzero(model.pair_solref[:, 0] < 0)
        self._springs = model.geom_solref[self._geoms], model.pair_solref[self._pairs]
        self._now = 1, True
        self.reset()

    def reset(self) -> None:
        self._left = 0

    def prepare(self, steps: int) -> int:
        """For a basic step of so many physics steps. Returns how many it is to take instead."""
        motion = self._qvel[self._dofs] ** 2
        speeds = np.sqrt(motion[:, :3].sum(axis=1))
        speeds += np.sqrt(motion[:, 3:].sum(axis=1)) * self._reach
        is_lively = bool(speeds.max() > _SLOWEST)
        gained = math.hypot(*self._model.opt.gravity) * steps * self._timestep * is_lively
        depth = ((speeds + gained) / self._thinnest).max() * self._timestep / SWIFTNESS
        finer = min(max(math.ceil(depth / _DEEPEST), 1), _FINEST) if math.isfinite(depth) else 1
        # In the middle of a blow an object is slow, and its spring must not change then.
        self._left -= steps
        if (finer, is_lively) >= self._now or self._left <= 0:
            self._left = _HELD
        else:
            finer, is_lively = self._now
        if self._now != (finer, is_lively):
            self._now = finer, is_lively
            self._model.opt.timestep = self._timestep / finer
            geoms, pairs = (springs * (finer**2, finer) for springs in self._springs)
            for springs in () if is_lively else (geoms, pairs):
                springs[:, 1] = -2 * np.sqrt(-springs[:, 0])
            self._model.geom_solref[self._geoms] = geoms
            self._model.pair_solref[self._pairs] = pairs
        return steps * finer
