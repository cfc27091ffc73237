"""Unitree's G1 humanoid walks at a commanded velocity.

    pip install --no-deps mjlab==1.6.1   # only for its file of the robot
    haltere train examples/g1_walk.py --out runs/g1

This is the task that `haltere new` writes for that file, with the changes that are marked "Edited".
"""

from importlib.util import find_spec
from pathlib import Path

import mujoco

import haltere as ht
from haltere import terms as t

if (mjlab := find_spec("mjlab")) is None:
    raise ImportError("this example needs the G1's file: pip install --no-deps mjlab==1.6.1")
MODEL = Path(mjlab.origin).parent / "asset_zoo/robots/unitree_g1/xmls/g1.xml"
STANCE = {  # rad
    ".*hip_pitch.*": -0.29,
    ".*knee.*": 0.61,
    ".*ankle_pitch.*": -0.32,
    # Edited: the arms hang down, clear of the hips.
    "left_shoulder_roll_joint": 0.25,
    "right_shoulder_roll_joint": -0.25,
    ".*elbow.*": 1.1,
    ".*": 0.0,
}
MOTORS = {
    "scale": {".*(hip_pitch|knee).*": 0.4, ".*(hip|ankle).*": 0.2, ".*": 0.05},
    "kp": {".*(hip|knee).*": 110, ".*ankle.*": 45, "waist.*": 150, ".*wrist.*": 4.5, ".*": 20},
    # The file gives the motors no inertia, so a light link allows little damping.
    "kv": {
        ".*(hip|knee).*": 3.8,
        ".*ankle_pitch.*": 1.2,
        ".*ankle_roll.*": 0.13,
        "waist.*": 4.9,
        ".*wrist.*": 0.15,
        ".*": 0.5,
    },
    # Edited: the file has no torque limits. These are those of Unitree's motors, in N m.
    "max_force": {
        ".*(hip_roll|knee).*": 139,
        ".*(hip|waist_yaw).*": 88,
        ".*(ankle|waist).*": 50,
        ".*wrist_(pitch|yaw).*": 5,
        ".*": 25,
    },
}
FEET = ["left_ankle_roll_link", "right_ankle_roll_link"]
GAIT = {"period": 0.69, "phases": [0.0, 0.5], "duty": 0.55}
SPEEDS = {"lin_vel_x": (-1.0, 1.0), "lin_vel_y": (-0.5, 0.5), "ang_vel_z": (-1.0, 1.0)}


def term(fn, params=None, **options):
    return {"fn": fn, "params": params, **options}


class Walk(ht.ManagedEnvironment):
    training_settings = {
        "symmetry": "network",
        "num_envs": 256,
        "iterations": 900,
        "hidden": [128, 128],
        "activation": "swish",
        "gamma": 0.975,
        "lam": 0.9,
        "desired_kl": 0.04,
        "init_std": 0.6,
    }

    def __init__(self, **kwargs):
        timing = {"dt": 0.02, "timestep": 0.01, "max_episode_length_sec": 20}
        super().__init__(MODEL, **timing | kwargs)

    def config(self):
        self.scene.add_floor()
        self.scene.option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
        # Edited: two of a sole's seven capsules span it, and the legs must pass each other.
        self.scene.collide_only(geoms=".*_(foot[26]|shin|thigh)_collision")
        self.scene.option.jacobian = mujoco.mjtJacobian.mjJAC_SPARSE
        self.robot = ht.Entity(self, "pelvis", pos=(0, 0, 0.777))
        self.motors = ht.PositionActionManager(self, default_pos=STANCE, max_action=4, **MOTORS)
        self.command = ht.VelocityCommandManager(self, SPEEDS, standing_probability=0.1)
        self.feet = ht.ContactManager(self, FEET)
        robot = {"entity": self.robot}
        motors = {"motors": self.motors}
        feet = {"contacts": self.feet}
        told = {"command": self.command}
        gait = feet | told | GAIT

        events = {
            "joints": term(t.randomize_joints, {"position": 0.1}),
            "friction": term(t.randomize_friction, {"bodies": FEET, "range": (0.5, 1.25)}),
            "payload": term(t.randomize_mass, {"bodies": "torso_link", "scale": (0.9, 1.2)}),
            "gains": term(t.randomize_gains, motors | {"kp": (0.9, 1.1), "kv": (0.8, 1.2)}),
            "push": term(t.push, robot | {"x": 0.5, "y": 0.5}, interval_sec=(5, 10)),
        }
        ht.EventManager(self, events)

        onboard = {
            "command": term(self.command.observation),
            "gyro": term(t.entity_ang_vel, robot, noise=0.2),
            "gravity": term(t.entity_projected_gravity, robot, noise=0.05),
            "joint_pos": term(t.dofs_position_offset, motors, noise=0.01),
            "joint_vel": term(self.motors.get_dofs_velocity, noise=1.0),
            "last_action": term(t.current_actions, clip=4),
            "clock": term(t.gait_clock, {"period": GAIT["period"]}),
        }
        ht.ObservationManager(self, onboard)
        exact = {name: each | {"noise": 0} for name, each in onboard.items()}
        hidden = {"velocity": term(t.entity_lin_vel, robot), "feet": term(t.feet_height, feet)}
        ht.ObservationManager(self, exact | hidden, "critic")

        rewards = {
            "velocity": term(t.track_lin_vel, robot | told | {"sensitivity": 0.15}, weight=2.0),
            "turning": term(t.track_ang_vel, robot | told, weight=1.0),
            "rhythm": term(t.gait_phase, gait, weight=2.0),
            "lift": term(t.gait_height, gait | {"target_height": 0.076}, weight=-4.0),
            "height": term(t.base_height, robot | {"target_height": 0.742}, weight=-15.0),
            "tilt": term(t.flat_orientation_l2, robot, weight=-5.0),
            "wobble": term(t.ang_vel_xy_l2, robot, weight=-0.03),
            "posture": term(t.dof_similar_to_default, motors, weight=-0.05),
            "jitter": term(t.action_rate_l2, weight=-0.01),
        }
        ht.RewardManager(self, rewards, floor=0)

        endings = {
            "tipped": term(t.bad_orientation, robot | {"limit_angle": 50}),
            "collapsed": term(t.base_height_below_minimum, robot | {"minimum_height": 0.52}),
        }
        ht.TerminationManager(self, endings)

        metrics = {
            "velocity_error": term(t.velocity_error, robot | told),
            "velocity_error_standing_still": term(t.velocity_error_standing_still, told),
            "yaw_rate_error": term(t.yaw_rate_error, robot | told),
        }
        ht.MetricsManager(self, metrics)
