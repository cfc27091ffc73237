"""`Reach-v0`."""

from pathlib import Path
from typing import Any

import numpy as np

from haltere import terms
from haltere._util.checks import Array
from haltere.core.term import described
from haltere.env.managed import ManagedEnvironment
from haltere.managers.acting.joint_actions import PositionActionManager
from haltere.managers.events import EventManager
from haltere.managers.rewards import RewardManager
from haltere.observation.manager import ObservationManager
from haltere.physics.model.scene import ModelSource
from haltere.terms.rays import camera_rgb

MODEL = Path(__file__).with_suffix(".xml")
READY = {"yaw": 0.0, "shoulder": -1.0, "elbow": 1.6}  # rad
LINK = 0.3  # m
SHOULDER_HEIGHT = 0.15  # m
# The goal's bearing (rad), distance from the base's axis (m) and height (m).
GOAL_LOW = (-0.8, 0.3, 0.05)
GOAL_HIGH = (0.8, 0.5, 0.3)
NEAR = 0.05  # m


class Reach(ManagedEnvironment):
    """An arm puts its fingertip on a red ball that only its camera shows, at 25 Hz.

    The arguments are `BatchEnv`'s.
    """

    training_settings = {
        "num_envs": 128,
        "steps_per_env": 16,
        "iterations": 400,
        "gamma": 0.9,
        "init_std": 0.4,
    }

    def __init__(
        self,
        *,
        model: ModelSource = MODEL,
        dt: float | None = 0.04,
        max_episode_length_sec: float | None = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, dt=dt, max_episode_length_sec=max_episode_length_sec, **kwargs)

    def config(self) -> None:
        self.motors = PositionActionManager(
            self,
            list(READY),
            default_pos=READY,
            scale=1.0,
            max_action=1,
            kp=30,
            kv=5,
            max_force=15,
        )
        EventManager(
            self,
            {
                "joints": {"fn": terms.randomize_joints, "params": {"position": 0.2}},
                "goal": {"fn": self.place_goal},
            },
        )
        ObservationManager(
            self,
            concatenate=False,
            cfg={
                "proprio": {"fn": self.proprioception},
                "force": {
                    "fn": terms.sensor,
                    "params": {"sensors": "wrist_force"},
                    "unit": "N",
                    "labels": ["x", "y", "z"],
                    "doc": "Force at the wrist, in the hand's axes.",
                },
                "vision": {"fn": camera_rgb, "params": {"camera": "eye"}},
            },
        )
        RewardManager(
            self,
            {
                "distance": {"fn": self.goal_distance, "weight": -1.0},
                "on_goal": {"fn": self.on_goal, "weight": 1.0},
                "action_rate": {"fn": terms.action_rate_l2, "weight": -0.01},
            },
        )

    def place_goal(self, envs_idx: Array) -> None:
        """Move the ball to a place that the arm can reach and the camera can see."""
        bearing, radius, height = self.random.uniform(GOAL_LOW, GOAL_HIGH, 3, envs_idx=envs_idx).T
        goal = radius * np.cos(bearing), radius * np.sin(bearing), height
        self.world.mocap_pos[envs_idx, 0] = np.stack(goal, axis=1)

    @described(
        unit="rad, rad/s",
        labels=[f"{j}.{of}" for of in ("pos", "vel") for j in READY],
        source=("joint_pos", "joint_vel"),
    )
    def proprioception(self) -> Array:
        """Joint angles, then their rates."""
        return np.hstack([self.motors.get_dofs_position(), self.motors.get_dofs_velocity()])

    @described(unit="m")
    def goal_distance(self) -> Array:
        """From the fingertip to the ball."""
        return np.linalg.norm(
            self.world.body_pos("hand")[:, 0] - self.world.mocap_pos[:, 0], axis=1
        )

    def on_goal(self) -> Array:
        """Near 1 within 5 cm of the ball."""
        return np.exp(-((self.goal_distance() / NEAR) ** 2))

    def scripted_policy(self, observations: dict[str, Array]) -> Array:
        """Inverse kinematics. It reads the ball's true position instead of the image."""
        x, y, z = self.world.mocap_pos[:, 0].T
        out = np.hypot(x, y)
        up = z - SHOULDER_HEIGHT
        bend = np.arccos(np.minimum(np.hypot(out, up) / (2 * LINK), 1))
        angles = np.stack([np.arctan2(y, x), -np.arctan2(up, out) - bend, 2 * bend], axis=1)
        actions: Array = (angles - self.motors.default_pos) / self.motors.scale
        return actions.clip(*self.motors.bounds)
