"""Score an exported walking policy in a plain MuJoCo loop at 2 ms, on a maker's file as shipped.

    python benchmarks/walking/judge.py EXPORT MODEL [--episodes N] [--video FILE.mp4]

The file keeps its options, its joints' friction and all of its collisions, and gets only a plane to
stand on. The loop computes the servos' torques itself. An episode lasts 10 s, with a new command
every 5 s, and its errors count from its first step.
"""

import argparse
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from haltere import ModelFile
from haltere.deploy import Controller
from haltere.physics.model.colliding import solid_geoms
from haltere.physics.model.parts import balls_of_geoms, placed
from haltere.physics.model.scene import Scene, floors_in
from haltere.physics.rays import Single
from haltere.physics.render.filming import filming
from haltere.physics.render.picture import Picture

TIMESTEP = 0.002
SPEEDS = np.array([1.0, 0.5, 1.0])  # those of Quadruped-v0
COMMAND_SECONDS, COMMANDS = 5.0, 2


class Verdict(NamedTuple):
    """Means over all steps. The last three are of the steps with a command of 0.3 or more."""

    velocity_error: float
    standing_still_error: float
    yaw_rate_error: float
    falls: float
    airborne: float  # the share of the time with no foot on the ground, which hopping raises
    duties: list[float]  # each foot's share of the time on the ground
    lifts: list[float]  # how high each foot swings, which dragging lowers, in m


def as_shipped(file: Path) -> mujoco.MjModel:
    """MuJoCo cannot read most URDFs by itself, nor free their base, so Haltere does that much."""
    if file.suffix == ".xml":
        spec = mujoco.MjSpec.from_file(str(file))
    else:
        scene = Scene(ModelFile(file, repair_inertia=True))
        scene.free(scene.names("body")[1])
        scene.compiled()
        spec = scene.spec
    if not floors_in(spec.compile()):
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), contype=1, conaffinity=1
        )
    model = spec.compile()
    model.opt.timestep = TIMESTEP
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
    return model


class Robot:
    """One simulation and its controller."""

    def __init__(self, export: Path, model: mujoco.MjModel) -> None:
        self.model = model
        self.data = data = mujoco.MjData(model)
        self.controller = Controller(export)
        self.strength = np.nan_to_num(self.controller.max_force, nan=np.inf)
        joints = [model.joint(name) for name in self.controller.joint_names]
        self.at = np.array([joint.qposadr[0] for joint in joints])
        self.dofs = np.array([joint.dofadr[0] for joint in joints])
        self.base = model.body_rootid[joints[0].bodyid[0]]
        data.qpos[:7] = 0, 0, 0, 1, 0, 0, 0
        data.qpos[self.at] = self.controller.default_pos
        mujoco.mj_kinematics(model, data)
        own = model.body_rootid[model.geom_bodyid] == self.base
        self.balls = balls_of_geoms(model, solid_geoms(model) & own)
        self.height = -self.heights().min()
        parts = model.body_weldid[self.balls.bodies]
        self.feet = [
            parts == part for part in np.unique(parts[self.heights() < -0.98 * self.height])
        ]
        self.start = data.qpos.copy()
        self.start[2] = self.height + 0.01

    def heights(self) -> np.ndarray:
        return placed(self.balls, self.data)[:, 2] - self.balls.radii

    def reset(self) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos = self.start
        self.controller.reset()

    def step(self, command: np.ndarray) -> None:
        controller, data = self.controller, self.data
        qpos, qvel, applied = data.qpos, data.qvel, data.qfrc_applied
        readings = {
            "imu_quat": qpos[3:7],
            "gyro": qvel[3:6],
            "joint_pos": qpos[self.at],
            "joint_vel": qvel[self.dofs],
        }
        targets = controller.step(readings | {"command": command})
        for _ in range(round(controller.dt / TIMESTEP)):
            torques = controller.kp * (targets - qpos[self.at]) - controller.kv * qvel[self.dofs]
            applied[self.dofs] = np.minimum(np.maximum(torques, -self.strength), self.strength)
            mujoco.mj_step(self.model, data)

    def has_fallen(self) -> bool:
        upright = self.data.xmat[self.base, 8]
        return (
            upright < 0.5 or self.data.qpos[2] < 0.5 * self.height or self.data.warning.number.any()
        )


def judge(
    export: Path, file: Path, episodes: int = 50, video: Path | None = None, speeds=SPEEDS
) -> Verdict:
    """The video is of the first two episodes."""
    with warnings.catch_warnings(action="ignore"):
        robot = Robot(export, as_shipped(file))
    data, dt = robot.data, robot.controller.dt
    rng = np.random.default_rng(0)
    errors, heights, falls = [], [], 0
    with ExitStack() as stack:
        if video is not None:
            picture = Picture(Single(robot.model, data), width=480, height=360)
            film = stack.enter_context(filming(video, picture, dt))
        for episode in range(episodes):
            robot.reset()
            commands = rng.uniform(-speeds, speeds, (COMMANDS, 3))
            for command in commands.repeat(round(COMMAND_SECONDS / dt), axis=0):
                robot.step(command)
                velocity = data.qvel[:3] @ data.xmat[robot.base].reshape(3, 3)
                missed = np.hypot(*(velocity[:2] - command[:2]))
                errors.append((missed, np.hypot(*command[:2]), abs(data.qvel[5] - command[2])))
                if episode < 10 and np.linalg.norm(command) >= 0.3:
                    every = robot.heights()
                    heights.append([every[foot].min() for foot in robot.feet])
                if video is not None and episode < 2:
                    film()
                if robot.has_fallen():
                    falls += 1
                    break
    down = np.array(heights) < 0.002
    lifts = np.quantile(heights, 0.9, axis=0)
    means = np.mean(errors, axis=0).tolist()
    airborne = float((~down).all(axis=1).mean())
    return Verdict(*means, falls / episodes, airborne, down.mean(axis=0).tolist(), lifts.tolist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path)
    parser.add_argument("file", type=Path)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--video", type=Path)
    verdict = judge(**vars(parser.parse_args()))
    print(", ".join(f"{name} {np.round(value, 3)}" for name, value in verdict._asdict().items()))
