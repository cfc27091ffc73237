"""`FlyTurn-v0`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from haltere._util.checks import Array
from haltere.core.info import Observation
from haltere.fly.arenas.base import BaseArena, FlatTerrain
from haltere.fly.arenas.tethered import centred_ball
from haltere.fly.assembly import GRAVITY
from haltere.fly.body.body import FlyBody
from haltere.fly.control.hybrid import FREQUENCY
from haltere.fly.control.pace import Frequency
from haltere.fly.control.walking import HybridWalking
from haltere.fly.tasks.base import FlyTask
from haltere.observation.manager import ObservationManager


class FlyTurn(FlyTask):
    """Steer a walking fruit fly with a descending drive for each side, at 100 Hz.

    Args:
        fly: By default one with adhesion, named "fly".
        arena: By default flat ground, or with a `stimulus`, a `Ball`.
        gait: "tripod", "tetrapod" or "wave".
        reflexes: Whether legs that are stuck or stumble are lifted.
        step_frequency: Hz, or an array with one value a fly. "natural" steps faster at a higher
            drive, as real flies do. With "action" it is a third column of the action.
        gravity: In mm/s². Tilting it makes a slope, a wall or a ceiling.
        timestep: Of physics, in seconds. The controller runs as often, unless given a `control_dt`.
        dt, max_episode_length_sec, kwargs: See `FlyTask` and `BatchEnv`.
    """

    def __init__(
        self,
        *,
        fly: FlyBody | None = None,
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
        self._walking: dict[str, Any] = {"gait": gait, "reflexes": reflexes}
        self._walking["step_frequency"] = step_frequency
        kwargs.setdefault("control_dt", timestep)
        is_shown = kwargs.get("stimulus") is not None
        if arena is None and is_shown:
            arena = centred_ball()
        super().__init__(
            fly=fly or FlyBody("fly", enable_adhesion=True, enable_vision=is_shown),
            arena=FlatTerrain() if arena is None else arena,
            gravity=gravity,
            timestep=timestep,
            dt=dt,
            max_episode_length_sec=max_episode_length_sec,
            **kwargs,
        )

    def config(self) -> None:
        super().config()
        self.controller = HybridWalking(self, self.rig, **self._walking)
        ObservationManager(self, self.rig.terms(), concatenate=False)
        self.info_sources += [self.rig.info, self.controller.info]

    def scripted_policy(self, observations: Observation) -> Array:
        """Walk, and veer right and left by turns."""
        veer = 0.4 * np.sin(np.pi * self.episode_length * self.dt)
        return self.controller.action_for(np.stack([1 + veer, 1 - veer], axis=1).clip(max=1.2))
