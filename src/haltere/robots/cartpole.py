"""`CartPole-v0`."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from haltere import terms
from haltere._util.checks import Array
from haltere.env.managed import ManagedEnvironment
from haltere.managers.acting.joint_actions import TorqueActionManager
from haltere.managers.events import EventManager
from haltere.managers.rewards import RewardManager
from haltere.managers.terminations import TerminationManager
from haltere.observation.manager import ObservationManager
from haltere.physics.model.scene import ModelSource

MODEL = Path(__file__).with_suffix(".xml")
MAX_FORCE = 10.0  # N
TRACK = (-2.4, 2.4)  # m
UPRIGHT = (-math.radians(12), math.radians(12))
FEEDBACK = np.array([0.1, 3.0, 0.2, 0.8])  # the scripted policy's gain on each observation


class CartPole(ManagedEnvironment):
    """Push a cart to keep its pole upright for 500 steps.

    The arguments are `BatchEnv`'s.
    """

    training_settings = {
        "num_envs": 256,
        "iterations": 40,
        "hidden": [32, 32],
        "gamma": 0.99,
        "sac": {"iterations": 120, "hidden": [64, 64]},
        "distillation": {"iterations": 40},
    }

    def __init__(
        self,
        *,
        model: ModelSource = MODEL,
        dt: float | None = 0.02,
        max_episode_length_sec: float | None = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, dt=dt, max_episode_length_sec=max_episode_length_sec, **kwargs)

    def config(self) -> None:
        TorqueActionManager(self, "slider", scale=MAX_FORCE, max_action=1)
        EventManager(
            self,
            {
                "start": {
                    "fn": terms.randomize_joints,
                    "params": {"position": 0.05, "velocity": 0.05},
                },
            },
        )
        ObservationManager(
            self,
            {
                "position": {
                    "fn": terms.joint_pos,
                    "unit": "m, rad",
                    "doc": "Cart position and pole angle.",
                },
                "velocity": {"fn": terms.joint_vel, "unit": "m/s, rad/s", "doc": "Their rates."},
            },
        )
        RewardManager(self, {"alive": {"fn": terms.is_alive, "weight": 1.0}}, scale_by_dt=False)
        TerminationManager(
            self,
            {
                "fell": {
                    "fn": terms.joint_out_of_range,
                    "params": {"joints": "hinge", "range": UPRIGHT},
                    "doc": "The pole leans by more than 12°.",
                },
                "off_track": {
                    "fn": terms.joint_out_of_range,
                    "params": {"joints": "slider", "range": TRACK},
                    "doc": "The cart is more than 2.4 m from the middle.",
                },
            },
        )

    def scripted_policy(self, observations: Array) -> Array:
        """Linear state feedback."""
        gains = self.arrays.constant(FEEDBACK)
        return (observations * gains).sum(axis=1, keepdims=True).clip(-1, 1)
