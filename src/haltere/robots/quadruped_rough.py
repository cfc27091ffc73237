"""`QuadrupedRough-v0`."""

import math
from collections.abc import Mapping
from typing import Any

from haltere import terms
from haltere._util.checks import Array
from haltere.core.term import Config
from haltere.managers.acting.joint_actions import PositionActionManager
from haltere.managers.commands import VelocityCommandManager
from haltere.managers.contacts import ContactManager
from haltere.managers.entity import Entity
from haltere.managers.events import EventManager
from haltere.managers.metrics import MetricsManager
from haltere.managers.rewards import RewardManager
from haltere.managers.terminations import TerminationManager
from haltere.managers.terrain import TerrainManager
from haltere.observation.manager import ObservationManager
from haltere.observation.sensor import Sensor
from haltere.robots.quadruped import (
    MAX_TORQUE,
    SPEEDS,
    STANCE,
    Params,
    Quadruped,
    flawless,
    tracking_metrics,
    trot_actions,
)
from haltere.robots.trot import FEET

# The stiffest contact that the timestep resolves. With MuJoCo's default a trotting foot sinks by
# a third of its radius, and at touchdown by more than a low step's height.
FOOT_SOLREF = (0.01, 1.0)
GYRO = Sensor(latency=(0.01, 0.02), noise=0.1, bias=0.02)  # s, rad/s, rad/s
ATTITUDE = Sensor(latency=(0.01, 0.02), noise=0.025, bias=0.02)
SCAN = {"size": (1.0, 0.6), "spacing": 0.1, "offset": (0.2, 0.0)}  # m


class QuadrupedRough(Quadruped):
    """The quadruped on slopes, steps and rough ground that get harder as it gets better.

    Args:
        terrain: Options for its `TerrainManager`.
        kwargs: `Quadruped`'s.
    """

    training_settings = {"iterations": 200}

    def __init__(self, *, terrain: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        if not isinstance(terrain, Mapping | None):
            raise ValueError(f"terrain must be a dict of options, got {terrain!r:.80}")
        self._terrain_options = dict(terrain or {})
        super().__init__(**kwargs)

    def config(self) -> None:
        for foot in self.scene.names("geom", ".*_foot"):
            self.scene.spec.geom(foot).solref = FOOT_SOLREF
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
        self.terrain = TerrainManager(self, self.robot, **self._terrain_options)

        robot: Params = {"entity": self.robot}
        motors: Params = {"motors": self.motors}
        feet: Params = {"contacts": self.feet}
        tracking = robot | {"command": self.command}
        over_ground = robot | {"terrain": self.terrain}

        events: Config = {
            # The feet stay over the platform, and above it however straight the legs are drawn.
            "pose": {
                "fn": terms.randomize_pose,
                "params": robot | {"yaw": math.pi, "x": 0.25, "y": 0.25, "z": (0.02, 0.02)},
            },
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
            "gyro": {"fn": terms.entity_ang_vel, "params": robot, "scale": 0.25, "sensor": GYRO},
            "gravity": {"fn": terms.entity_projected_gravity, "params": robot, "sensor": ATTITUDE},
            "joint_pos": {"fn": terms.dofs_position_offset, "params": motors, "noise": 0.01},
            "joint_vel": {"fn": self.motors.get_dofs_velocity, "scale": 0.05, "noise": 0.075},
            "last_action": {"fn": terms.current_actions, "clip": 4},
            "height_scan": {
                "fn": terms.height_scan,
                "params": robot | SCAN,
                "noise": 0.02,
                "normalize": (0.3, 0.2),  # about the trunk's usual height
                "history_len": 1,
            },
        }
        ObservationManager(self, onboard, history_len=3, history_fill="first")

        privileged: Config = {
            "lin_vel": {"fn": terms.entity_lin_vel, "params": robot},
            "height": {"fn": terms.entity_height, "params": over_ground},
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
                "params": robot | {"target_height": 0.3, "terrain": self.terrain},
                "weight": -20.0,
            },
            "bounce": {"fn": terms.lin_vel_z_l2, "params": robot, "weight": -1.0},
            "wobble": {"fn": terms.ang_vel_xy_l2, "params": robot, "weight": -0.05},
            # Less than on flat ground, since a trunk should be free to follow a slope.
            "tilt": {"fn": terms.flat_orientation_l2, "params": robot, "weight": -0.5},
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
            # Lower than on flat ground: a step under the belly brings the ground nearer.
            "collapsed": {
                "fn": terms.base_height_below_minimum,
                "params": over_ground | {"minimum_height": 0.1},
            },
            "left": {
                "fn": terms.off_terrain,
                "params": {"terrain": self.terrain},
                "time_out": True,
            },
        }
        if self.terrain.has_pits:
            pit = {"fn": terms.in_pit, "params": {"terrain": self.terrain}}
            terminations = {**terminations, "in_pit": pit}
        TerminationManager(self, terminations)
        MetricsManager(self, tracking_metrics(self))

    def scripted_policy(self, observations: Array) -> Array:
        """A trot that reads the true height of the ground under each foot."""
        xp = self.xp
        heading = self.robot.heading[:, None]
        cos = xp.cos(heading)
        sin = xp.sin(heading)
        x, y = self.arrays.constant(FEET)
        offsets = xp.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)
        ground = self.terrain.height_at(self.robot.pos[:, None, :2] + offsets)
        return trot_actions(self, ground - ground.mean(axis=1, keepdims=True))
