"""Gymnasium's HalfCheetah-v5, declared on Gymnasium's own model file.

From equal states and actions it gives the same observations and rewards, as a native batch:

    haltere run examples/half_cheetah.py:HalfCheetah --num-envs 256
"""

from importlib.resources import files
from typing import Any

import numpy as np

from haltere import (
    ActuatorActionManager,
    EventManager,
    ManagedEnvironment,
    ObservationManager,
    RewardManager,
    terms,
)

MODEL = str(files("gymnasium") / "envs/mujoco/assets/half_cheetah.xml")
RESET_NOISE = 0.1


class HalfCheetah(ManagedEnvironment):
    """A planar cheetah runs as fast as it can."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(MODEL, dt=0.05, max_episode_length_sec=50, **kwargs)

    def config(self) -> None:
        ActuatorActionManager(self)
        self.x_before = self.buffer("x_before")
        EventManager(self, {"jitter": {"fn": self.jitter}})
        ObservationManager(
            self,
            {
                "position": {"fn": terms.joint_pos, "params": {"joints": "(?!rootx).*"}},
                "velocity": {"fn": terms.joint_vel},
            },
        )
        RewardManager(
            self,
            {
                "forward": {"fn": self.speed, "weight": 1.0, "unit": "m/s"},
                "control": {"fn": terms.action_l2, "weight": -0.1},
            },
            scale_by_dt=False,
        )

    def apply_actions(self, actions: np.ndarray) -> None:
        self.x_before[:] = self.world.qpos[:, 0]
        super().apply_actions(actions)

    def speed(self) -> np.ndarray:
        """Mean forward speed over the step."""
        return (self.world.qpos[:, 0] - self.x_before) / self.dt

    def jitter(self, envs_idx: np.ndarray) -> None:
        """Start near the rest pose."""
        world, random, joints = self.world, self.random, self.world.model.njnt
        world.qpos[envs_idx] += random.uniform(-RESET_NOISE, RESET_NOISE, joints, envs_idx=envs_idx)
        world.qvel[envs_idx] += random.normal(0, RESET_NOISE, joints, envs_idx=envs_idx)
