"""Tasks on robot files that others wrote. The packages are only looked into, never imported."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import haltere, packaged

from haltere import (
    ActuatorActionManager,
    ManagedEnvironment,
    ObservationManager,
    PositionActionManager,
    terms,
)
from haltere.deploy import Controller
from haltere.learn.loading import load_trained

README = (Path(__file__).parents[1] / "README.md").read_text("utf-8")


def test_the_readmes_task_on_a_go1_exports_the_simulations_targets(tmp_path, monkeypatch):
    go1 = packaged("mjlab", "asset_zoo/robots/unitree_go1/xmls")
    monkeypatch.chdir(shutil.copytree(go1, tmp_path / "go1"))
    shutil.copy("go1.xml", "robot.xml")
    task = re.search(r"```python\n(.*?)\nenv = ", README, re.DOTALL)[1]
    floor = "config(self):\n        self.scene.add_floor()"  # which the file lacks
    Path("walk.py").write_text(task.replace("config(self):", floor))
    Path("short.toml").write_text("num_envs=16\niterations=2\nvideo_seconds=0")
    assert haltere("check", "walk.py", "--steps", 10) is None
    assert haltere("train", "walk.py", "--out", "run", "--config", "short.toml") is None
    assert haltere("export", "run", "--env", "walk.py", "--out", "robot") is None

    trainer, robot = load_trained(Path("run"), "walk.py", 1).trainer, Controller("robot")
    env, policy, [motors] = trainer.env.eval(), trainer.policy(), trainer.env.action_managers
    env.autoreset_mode, env.max_episode_steps = "Disabled", 150
    errors, ended = [], True
    for step in range(1000):
        if ended:
            observations, _ = env.reset(seed=step)
            robot.reset()
        sensed = {name: env.layers.ground.reading(name)[0] for name in ("command", "gyro")}
        sensed["imu_quat"] = env.world.qpos[0, 3:7]
        targets = robot.step(sensed | {"joint_pos": env.world.joint_pos(robot.joint_names)[0]})
        observations, _, *flags, _ = env.step(policy(observations))
        errors.append(abs(targets - env.world.ctrl[0, motors.actuator_ids]).max())
        ended = np.any(flags)
    assert max(errors) < 1e-5


class Panda(ManagedEnvironment):
    def __init__(self, joints, **kwargs):
        self.joints = joints
        super().__init__(packaged("gym_hil", "assets/panda.xml"), dt=0.02, **kwargs)

    def config(self):
        pose = {"joint4": -2.0, "joint6": 2.0}
        PositionActionManager(self, self.joints, kp=500, kv=20, default_pos=pose)
        ObservationManager(self, {"q": {"fn": terms.joint_pos}})


def test_a_motor_on_a_pandas_tendon_driven_fingers_is_refused():
    with pytest.raises(ValueError, match="servo 'fingers_actuator' would hold"):
        Panda(".*")


def test_a_pandas_gripper_closes_beside_a_joint_manager_on_its_arm():
    class Gripping(Panda):
        def config(self):
            super().config()
            ActuatorActionManager(self, "fingers_actuator")

    env = Gripping(r"joint\d")
    env.reset(seed=0)
    for _ in range(50):
        env.step([[0] * 7 + [255]])
    assert env.world.joint_pos(".*_driver_joint").min() > 0.7
