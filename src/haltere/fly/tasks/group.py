"""`FlyGroup`: several walking flies in each environment."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from haltere._util.checks import Array
from haltere.fly.arenas.base import BaseArena, FlatTerrain
from haltere.fly.assembly import GRAVITY
from haltere.fly.body.body import FlyBody
from haltere.fly.control.hybrid import FREQUENCY
from haltere.fly.control.pace import Frequency
from haltere.fly.control.walking import HybridWalking
from haltere.fly.tasks.base import FlyTask
from haltere.observation.manager import ObservationManager


class FlyGroup(FlyTask):
    """Steer several walking flies in each environment, which see and touch one another.

    The action is that of `FlyTurn` for each fly in turn. An observation's key is a fly's name, a
    slash and a key of `FlyTurn`'s, such as "ann/vision".

    Args:
        flies: Each has a name and a `spawn_pos` of its own.
        arena, gait, reflexes, step_frequency, gravity, timestep, dt: See `FlyTurn`.
        max_episode_length_sec, kwargs: See `FlyTurn` too.
    """

    def __init__(
        self,
        flies: Sequence[FlyBody],
        *,
        arena: BaseArena | None = None,
        gait: str = "tripod",
        reflexes: bool = True,
        step_frequency: Frequency = FREQUENCY,
        gravity: Sequence[float] = GRAVITY,
        timestep: float = 1e-3,
        dt: float | None = 0.01,
        max_episode_length_sec: float | None = 5,
        **kwargs: Any,
    ) -> None:
        if not isinstance(flies, Sequence) or not flies:
            raise ValueError(f"flies must be a list of Fly, got {flies!r:.80}")
        self._walking: dict[str, Any] = {"gait": gait, "reflexes": reflexes}
        self._walking["step_frequency"] = step_frequency
        kwargs.setdefault("control_dt", timestep)
        super().__init__(
            fly=flies[0],
            companions=flies[1:],
            arena=FlatTerrain() if arena is None else arena,
            gravity=gravity,
            timestep=timestep,
            dt=dt,
            max_episode_length_sec=max_episode_length_sec,
            **kwargs,
        )

    def config(self) -> None:
        super().config()
        self.controller = HybridWalking(self, self.rigs, **self._walking)
        terms = {f"{rig.fly.name}/{key}": t for rig in self.rigs for key, t in rig.terms().items()}
        ObservationManager(self, terms, concatenate=False)
        self.info_sources += [partial(_named, rig.fly.name, rig.info) for rig in self.rigs]

    def scripted_policy(self, observations: object) -> Array:
        """All walk straight."""
        return self.controller.action_for(np.ones((self.num_envs, 2 * len(self.rigs))))


def _named(name: str, info: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    return {f"{name}/{key}": values for key, values in info().items()}
