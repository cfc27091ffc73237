"""`Quadruped-v0`."""

import math
from pathlib import Path
from typing import Any

from haltere import terms
from haltere._util.checks import Array
from haltere.core.term import Config
from haltere.env.managed import ManagedEnvironment
from haltere.managers.acting.joint_actions import PositionActionManager
from haltere.managers.commands import VelocityCommandManager
from haltere.managers.contacts import ContactManager
from haltere.managers.entity import Entity
from haltere.managers.events import EventManager
from haltere.managers.metrics import MetricsManager
from haltere.managers.rewards import RewardManager
from haltere.managers.terminations import TerminationManager
from haltere.observation.manager import ObservationManager
from haltere.physics.model.scene import ModelSource
from haltere.robots.trot import trot

MODEL = Path(__file__).with_suffix(".xml")
STANCE = {
    ".R_hip_joint": -0.05,
    ".L_hip_joint": 0.05,
    "F._thigh_joint": 0.8,
    "R._thigh_joint": 0.95,
    ".*_calf_joint": -1.5,
}
MAX_TORQUE = {".*_calf_joint": 35.55, ".*": 23.7}  # N m
SPEEDS = {"lin_vel_x": (-1.0, 1.0), "lin_vel_y": (-0.5, 0.5), "ang_vel_z": (-1.0, 1.0)}

Params = dict[str, object]


class Quadruped(ManagedEnvironment):
    """A 12.7 kg quadruped follows velocity commands on flat ground, at 50 Hz.

    The arguments are `BatchEnv`'s.
    """

    training_settings = {
        "iterations": 270,
        "init_std": 0.9,
        "desired_kl": 0.035,
        "entropy_coef": 0.0,
    }
    own_training_settings = {
        "symmetry": "network",
        "steps_per_env": 12,
        "iterations": 190,
        "hidden": [128, 128],
        "activation": "swish",
        "gamma": 0.97,
        "lam": 0.9,
        "init_std": 1.0,
        "entropy_coef": 0.005,
        "learning_rate": 3e-3,
        "desired_kl": 0,
        "anneal": 0.8,
    }

    def __init__(
        self,
        *,
        model: ModelSource = MODEL,
        dt: float | None = 0.02,
        max_episode_length_sec: float | None = 20,
        max_episode_random_scaling: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            model,
            dt=dt,
            max_episode_length_sec=max_episode_length_sec,
            max_episode_random_scaling=max_episode_random_scaling,
            **kwargs,
        )

    def config(self) -> None:
        self.robot = Entity(self, "trunk", pos=(0, 0, 0.35))
        self.motors = PositionActionManager(
            self,
            ".*_joint",
            default_pos=STANCE,
            scale=0.25,
            max_action=4,
            kp=30,
            kv=0.7,
            max_force=MAX_TORQUE,
        )
        self.command = VelocityCommandManager(self, SPEEDS, standing_probability=0.1)
        self.feet = ContactManager(self, ".*_foot")

        robot: Params = {"entity": self.robot}
        motors: Params = {"motors": self.motors}
        feet: Params = {"contacts": self.feet}
        tracking = robot | {"command": self.command}

        events: Config = {
            "pose": {"fn": terms.randomize_pose, "params": robot | {"yaw": math.pi}},
            "joints": {"fn": terms.randomize_joints, "params": {"position": 0.1}},
            "friction": {
                "fn": terms.randomize_friction,
                "params": {"bodies": ".*_foot", "range": (0.5, 1.25)},
            },
            "payload": {
                "fn": terms.randomize_mass,
                "params": {"bodies": "trunk", "add": (-0.5, 1.5)},
            },
            "balance": {
                "fn": terms.randomize_com,
                "params": {"bodies": "trunk", "x": 0.02, "y": 0.02},
            },
            "gains": {
                "fn": terms.randomize_gains,
                "params": motors | {"kp": (0.9, 1.1), "kv": (0.9, 1.1)},
            },
            "push": {
                "fn": terms.push,
                "params": robot | {"x": 0.5, "y": 0.5},
                "interval_sec": (5, 10),
            },
        }
        EventManager(self, events)

        onboard: Config = {
            "command": {"fn": self.command.observation},
            "gyro": {"fn": terms.entity_ang_vel, "params": robot, "scale": 0.25, "noise": 0.05},
            "gravity": {"fn": terms.entity_projected_gravity, "params": robot, "noise": 0.05},
            "joint_pos": {"fn": terms.dofs_position_offset, "params": motors, "noise": 0.01},
            "joint_vel": {"fn": self.motors.get_dofs_velocity, "scale": 0.05, "noise": 0.075},
            "last_action": {"fn": terms.current_actions, "clip": 4},
        }
        ObservationManager(self, onboard, history_len=3, history_fill="first")

        privileged: Config = {
            "lin_vel": {"fn": terms.entity_lin_vel, "params": robot},
            "height": {"fn": terms.entity_height, "params": robot},
            "foot_force": {"fn": terms.contact_force, "params": feet, "scale": 0.01},
            "air_time": {"fn": terms.air_time, "params": feet},
        }
        ObservationManager(self, {**flawless(onboard), **privileged}, name="critic")

        rewards: Config = {
            "track_lin_vel": {"fn": terms.track_lin_vel, "params": tracking, "weight": 1.5},
            "track_ang_vel": {"fn": terms.track_ang_vel, "params": tracking, "weight": 0.75},
            "fall": {"fn": terms.terminated, "weight": -50.0},
            "height": {
                "fn": terms.base_height,
                "params": robot | {"target_height": 0.3},
                "weight": -20.0,
            },
            "bounce": {"fn": terms.lin_vel_z_l2, "params": robot, "weight": -1.0},
            "wobble": {"fn": terms.ang_vel_xy_l2, "params": robot, "weight": -0.05},
            "tilt": {"fn": terms.flat_orientation_l2, "params": robot, "weight": -2.5},
            "posture": {"fn": terms.dof_similar_to_default, "params": motors, "weight": -0.05},
            "torque": {"fn": terms.dof_torque_l2, "params": motors, "weight": -1e-4},
            "action_rate": {"fn": terms.action_rate_l2, "weight": -0.01},
            "air_time": {
                "fn": terms.feet_air_time,
                "params": feet | {"time_threshold": 0.1, "command": self.command},
                "weight": 1.0,
            },
        }
        RewardManager(self, rewards)

        terminations: Config = {
            "tipped": {"fn": terms.bad_orientation, "params": robot | {"limit_angle": 60}},
            "collapsed": {
                "fn": terms.base_height_below_minimum,
                "params": robot | {"minimum_height": 0.15},
            },
        }
        TerminationManager(self, terminations)
        MetricsManager(self, tracking_metrics(self))

    def scripted_policy(self, observations: Array) -> Array:
        """A trot. It reads the trunk's true motion instead of the noisy observations."""
        return trot_actions(self)


def tracking_metrics(env: Quadruped) -> Config:
    """How well the robot follows its commands, beside one that would stand still."""
    told = {"command": env.command}
    tracking = {"entity": env.robot, **told}
    return {
        "velocity_error": {"fn": terms.velocity_error, "params": tracking},
        "velocity_error_standing_still": {
            "fn": terms.velocity_error_standing_still,
            "params": told,
        },
        "yaw_rate_error": {"fn": terms.yaw_rate_error, "params": tracking},
    }


def flawless(observations: Config) -> Config:
    """The same terms, on time and without noise."""
    return {
        name: {key: value for key, value in term.items() if key != "sensor"} | {"noise": 0}
        for name, term in observations.items()
    }


def trot_actions(env: Quadruped, ground: Array | float = 0.0) -> Array:
    """The actions of `trot`. `ground` is how much higher than their mean each foothold is, m."""
    robot = env.robot
    motors = env.motors
    angles, torques = trot(
        env.episode_length * env.dt,
        env.command.command,
        robot.lin_vel,
        robot.ang_vel,
        robot.projected_gravity,
        ground=ground,
        xp=env.xp,
        constant=env.arrays.constant,
    )
    actions: Array = (angles + torques / motors.kp - motors.default_pos) / motors.scale
    return env.arrays.clip(actions, *motors.bounds)
