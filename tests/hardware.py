"""Stand-ins for real robots: plain MuJoCo with hidden parameters, which writes logs."""

import copy
import csv

import mujoco
import numpy as np

from haltere import (
    ManagedEnvironment,
    ObservationManager,
    PositionActionManager,
    RewardManager,
    terms,
)

ARM = """<mujoco><compiler angle="radian"/><option timestep="0.004"/>
<default><joint axis="0 1 0" range="-2.5 2.5" armature="0.01" damping="0.05"/>
  <geom type="capsule" size="0.025" contype="0" conaffinity="0"/></default>
<worldbody><body name="upper" pos="0 0 1"><joint name="shoulder"/><geom fromto="0 0 0 0 0 -0.3"/>
  <body name="lower" pos="0 0 -0.3"><joint name="elbow"/><geom fromto="0 0 0 0 0 -0.25"/>
    <body name="hand" pos="0 0 -0.25"><joint name="wrist" axis="1 0 0"/>
      <geom fromto="0 0 0 0 0 -0.1"/></body></body></body></worldbody></mujoco>"""


class Arm(ManagedEnvironment):
    def __init__(self, *, dt=0.02, delay_sec=None, kp=20, **kwargs):
        super().__init__(mujoco.MjSpec.from_string(ARM), dt=dt, **kwargs)
        self.motor_settings = {"delay_sec": delay_sec, "kp": kp}

    def config(self):
        self.motors = PositionActionManager(self, kv=0.5, max_force=20, **self.motor_settings)
        ObservationManager(self, {"q": {"fn": terms.joint_pos}, "dq": {"fn": terms.joint_vel}})
        RewardManager(self, {"alive": {"fn": terms.is_alive, "weight": 1}})


def hidden(env, *, kp=1.0, mass=1.0, max_force=None, **joints):
    """The task's model, with factors on its gains and masses, and other values at its joints."""
    model = copy.copy(env.world.compiled)
    dofs = env.world.dof_ids(".*")
    for key, value in joints.items():
        getattr(model, f"dof_{key}")[dofs] = value
    model.actuator_gainprm[:, 0] *= kp
    model.actuator_biasprm[:, 1] *= kp
    model.body_mass[:] *= mass
    model.body_inertia[:] *= mass
    if max_force is not None:
        model.actuator_forcerange[:] = np.outer(np.ones(model.nu) * max_force, [-1, 1])
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def wandering(middle, size, seed=0):
    """Targets that are sums of slow and quick waves, different for each joint."""
    random = np.random.default_rng(seed)
    rates = random.uniform([[0.2], [0.7], [2]], [[0.5], [1.5], [4]], (3, len(middle)))
    phases = random.uniform(0, 7, rates.shape)
    weights = np.array([[0.6], [0.3], [0.15]]) * size
    return lambda time, _: middle + (weights * np.sin(2 * np.pi * rates * time + phases)).sum(0)


def run(env, model, policy, seconds, *, dt=0.02, delay=0.0, noise=3e-4, seed=0):
    """A log, as a dict of columns. `policy` takes the time and the data, and gives the targets."""
    data, random = mujoco.MjData(model), np.random.default_rng(seed)
    data.qpos, data.ctrl = env.world.start_qpos, env.world.start_ctrl
    step, joints = model.opt.timestep, env.scene.scalar_joints(".*")
    motors, rows = env.action_managers[0], []
    under_way = [data.ctrl[motors.ctrl_ids]] * round(delay / step)
    while data.time < seconds:
        targets = policy(data.time, data)
        row = {"time": data.time}
        row |= {f"targets/{name}": value for name, value in zip(motors.names, targets, strict=True)}
        for name in joints:
            row[f"joint_pos/{name}"] = data.joint(name).qpos[0] + random.normal(0, noise)
            row[f"joint_vel/{name}"] = data.joint(name).qvel[0] + random.normal(0, 20 * noise)
        if model.nq > model.nv:
            quat = data.qpos[3:7] + random.normal(0, noise, 4)
            spin = data.qvel[3:6] + random.normal(0, 30 * noise, 3)
            row |= {f"imu_quat/{a}": value for a, value in zip("wxyz", quat, strict=True)}
            row |= {f"gyro/{a}": value for a, value in zip("xyz", spin, strict=True)}
        rows.append(row)
        for _ in range(round(dt / step)):
            under_way.append(targets)
            data.ctrl[motors.ctrl_ids] = under_way.pop(0)
            mujoco.mj_step(model, data)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def trotting(env, seed=0):
    """The quadruped's scripted trot under changing commands, with a policy's small tremors."""
    random = np.random.default_rng(seed)
    env.reset(seed=seed)

    def policy(time, data):
        env.world.qpos[0], env.world.qvel[0] = data.qpos, data.qvel
        env.episode_length[0] = round(time / env.dt)
        env.command.command[0] = (
            0.4 * np.sin(0.5 * time),
            0.15 * np.sin(0.8 * time),
            0.6 * np.cos(0.3 * time),
        )
        actions = env.scripted_policy(None)[0] + random.normal(0, 0.1, 12)
        return env.motors.targets_for(actions)

    return policy


def save(log, path):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(log)
        writer.writerows(np.transpose(list(log.values())).round(6).tolist())
    return path


def swapped(log, one, other):
    pairs = [(f"{reading}/{one}", f"{reading}/{other}") for reading in ("joint_pos", "joint_vel")]
    return log | {a: log[b] for pair in pairs for a, b in (pair, pair[::-1])}


def scaled(log, factor, *parts):
    """The columns whose names have one of these parts."""
    return log | {name: log[name] * factor for name in log if any(p in name for p in parts)}


def shifted(log, name, by):
    return log | {name: log[name] + by}


def w_last(log):
    return log | {
        f"imu_quat/{a}": log[f"imu_quat/{b}"] for a, b in zip("wxyz", "xyzw", strict=True)
    }


def mounted(log, axis, degrees):
    """As an IMU reads that is turned so in its body."""
    turn, axes = np.empty(4), np.empty(9)
    mujoco.mju_axisAngle2Quat(turn, np.array(axis, float), np.radians(degrees))
    mujoco.mju_quat2Mat(axes, turn)
    quats = np.transpose([log[f"imu_quat/{a}"] for a in "wxyz"]).copy()
    for quat in quats:
        mujoco.mju_mulQuat(quat, quat.copy(), turn)
    spins = np.transpose([log[f"gyro/{a}"] for a in "xyz"]) @ axes.reshape(3, 3)
    names = [f"imu_quat/{a}" for a in "wxyz"] + [f"gyro/{a}" for a in "xyz"]
    return log | dict(zip(names, np.hstack([quats, spins]).T, strict=True))
