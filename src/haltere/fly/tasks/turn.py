"""`FlyTurn-v0`."""

from typing import Any

import numpy as np

from haltere._checks import Array
from haltere.fly.control.cpg import get_cpg_biases
from haltere.fly.control.hybrid import HybridWalking
from haltere.fly.tasks.base import FlyTask


class FlyTurn(FlyTask):
    """Steer a walking fruit fly with a descending drive for each side, at 100 Hz.

    Args:
        gait: "tripod", "tetrapod" or "wave".
        reflexes: Whether legs that are stuck or stumble are lifted.
        kwargs: See `FlyTask`. By default the controller runs at every physics step.
    """

    def __init__(self, *, gait: str = "tripod", reflexes: bool = True, **kwargs: Any) -> None:
        options: dict[str, Any] = {
            "timestep": 1e-3,
            "dt": 0.01,
            "max_episode_length_sec": 5,
        } | kwargs
        super().__init__(**{"control_dt": options["timestep"]} | options)
        self._walking: dict[str, Any] = {"phase_biases": get_cpg_biases(gait), "reflexes": reflexes}

    def config(self) -> None:
        super().config()
        self.controller = HybridWalking(self, self.body, **self._walking)

    def scripted_policy(self, observations: Any) -> Array:
        """Walk, and veer right and left by turns."""
        veer = 0.4 * np.sin(np.pi * self.episode_length * self.dt)
        return np.stack([1 + veer, 1 - veer], axis=1).clip(max=1.2)
