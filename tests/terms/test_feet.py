"""Foot and gait terms, against closed forms."""

import math

import mujoco
import numpy as np
import pytest
from support import ROBOT, haltere, idle, packaged, plain_mujoco, started
from walkers import walker

from haltere import (
    ContactManager,
    Entity,
    ManagedEnvironment,
    ObservationManager,
    PositionActionManager,
    RewardManager,
    VelocityCommandManager,
    terms,
)

BALLS = """
<mujoco><option timestep="0.001"/><worldbody><geom type="plane" size="0 0 1"/>
  <body name="one" pos="0 0 0.05"><freejoint/><geom size="0.05" mass="1" solref="0.004 1"/></body>
  <body name="two" pos="1 0 0.05"><freejoint/><geom size="0.05" mass="1" solref="0.004 1"/></body>
</worldbody></mujoco>"""
GAIT = {"period": 0.4, "phases": [0, 0.5]}


def two_feet(rewards=None):
    def declare(env):
        env.feet = ContactManager(env, "one|two")
        env.command = VelocityCommandManager(env, {"lin_vel_x": (1, 1)})
        if rewards:
            RewardManager(env, rewards(env), scale_by_dt=False)

    env = started(declare, BALLS, dt=0.01)
    idle(env, 10)
    return env


class Squat(ManagedEnvironment):
    def __init__(self, feet):
        self.named = feet
        super().__init__(packaged("mjlab", "asset_zoo/robots/unitree_go1/xmls/go1.xml"), dt=0.02)

    def config(self):
        self.scene.add_floor()
        Entity(self, "trunk", pos=(0, 0, 0.29))
        stance = {".*thigh.*": 0.9, ".*calf.*": -1.8}
        PositionActionManager(self, ".*_joint", default_pos=stance, kp=150, kv=4, armature=0.01)
        self.feet = ContactManager(self, **self.named)
        ObservationManager(self, {"q": {"fn": terms.joint_pos}})


@pytest.mark.parametrize(
    "feet",
    [{"bodies": ".*_calf"}, {"geoms": ".*foot.*"}, {"sites": "[FR][RL]"}, {"subtrees": ".*_hip"}],
)
def test_feet_slide_measures_a_go1s_feet_however_they_are_named(feet):
    env = Squat(feet)
    env.reset(seed=0)
    for step in range(40):
        env.step(0.15 * np.sin(step * 0.2) * np.tile([0, 1, -2], (1, 4)))
    model, data = plain_mujoco(env.world, 0)
    speeds = []
    for name in "FR", "FL", "RR", "RL":
        velocity = np.empty(6)
        mujoco.mj_objectVelocity(
            model, data, mujoco.mjtObj.mjOBJ_SITE, model.site(name).id, velocity, 0
        )
        speeds.append(np.hypot(*velocity[3:5]))
    assert terms.feet_slide(env, env.feet)[0] == pytest.approx(sum(speeds))


def test_clearance_is_the_missed_height_times_the_speed():
    env = two_feet()
    env.world.qpos[:, 2] = 0.08
    env.world.qvel[:] = 0
    env.world.qvel[:, :3] = 3, 4, 9
    np.testing.assert_allclose(terms.feet_clearance(env.feet, 0.1), 0.07 * 5)


def test_nothing_is_asked_of_the_feet_of_a_robot_that_is_told_to_stand():
    env = two_feet()
    env.world.qvel[:, 0] = 1
    env.command.set_command("lin_vel_x", 0, [1])
    paid = terms.feet_clearance(env.feet, 0.1, command=env.command)
    np.testing.assert_allclose(paid, [0.1, 0, 0.1], atol=1e-3)


def test_a_swings_peak_is_judged_once_at_its_touchdown():
    params = {"target_height": 0.1}
    env = two_feet(
        lambda env: {
            "r": {
                "fn": terms.feet_swing_height,
                "params": params | {"contacts": env.feet},
                "weight": 1,
            }
        }
    )
    env.world.qvel[0, 2] = math.sqrt(2 * 9.81 * 0.05)
    paid = np.array([idle(env)[1] for _ in range(21)])
    assert paid[paid != 0].tolist() == pytest.approx([0.25], abs=0.015)


def test_soft_landing_is_the_peak_force_of_the_step_of_touchdown():
    env = two_feet()
    env.world.qpos[0, 2] += 0.001
    env.world.qvel[0, 2] = -1
    env.world.forward()
    model, data = plain_mujoco(env.world, 0)
    forces = []
    for _ in range(10):
        mujoco.mj_step(model, data)
        forces.append(data.qfrc_constraint[2])
    idle(env)
    assert terms.soft_landing(env.feet).tolist() == pytest.approx([max(forces), 0, 0], rel=1e-6)


@pytest.mark.parametrize(("lifted", "share"), [(None, 0.5), (0, 0.0), (1, 1.0)])
def test_gait_phase_wants_the_second_foot_up_in_the_first_half(lifted, share):
    env = two_feet()
    if lifted is not None:
        env.world.qpos[:, 2 + 7 * lifted] = 0.3
    idle(env)
    np.testing.assert_allclose(terms.gait_phase(env.feet, **GAIT), share)


def test_gait_phase_wants_all_feet_down_when_told_to_stand():
    env = two_feet()
    env.command.set_command("lin_vel_x", 0)
    np.testing.assert_allclose(terms.gait_phase(env.feet, **GAIT, command=env.command), 1)


def test_gait_height_is_met_at_the_top_of_the_arc_in_mid_swing():
    env = two_feet()  # at 0.1 s
    env.world.qpos[:, 2] = 0.05
    env.world.qpos[:, 9] = 0.05 + np.array([0.08, 0.04, 0])
    np.testing.assert_allclose(
        terms.gait_height(env.feet, **GAIT, target_height=0.08), [0, 0.125, 0.5], atol=1e-6
    )


def test_a_foot_is_down_for_exactly_its_duty():
    env = two_feet()
    env.world.qpos[:, 9] = 9
    shares = [idle(env) and terms.gait_phase(env.feet, 0.2, [0, 0.5])[0] for _ in range(60)]
    assert sorted(shares) == [0] * 30 + [1] * 30


def test_a_gait_needs_a_phase_for_each_foot():
    with pytest.raises(ValueError, match=r"a number for each of \['one', 'two'\]"):
        terms.gait_phase(two_feet().feet, 0.4, [0, 0.5, 0.5, 0])


def test_the_commands_size_chooses_the_postures_tolerances():
    def declare(env):
        env.motors = PositionActionManager(env, "shoulder|elbow", kp=1)
        env.command = VelocityCommandManager(env, {})

    env = started(declare, ROBOT)
    env.world.qpos[:, 7:9] = 0.1, 0.2
    env.command.set_command("lin_vel_x", [0, 1, 2])
    paid = terms.posture_by_speed(
        env.motors, env.command, 0.1, {"elbow": 0.4, ".*": 0.2}, running=1
    )
    np.testing.assert_allclose(paid, np.exp([-5 / 2, -0.5 / 2, -0.05 / 2]))


def test_angular_momentum_is_mujocos():
    env = started(lambda env: Entity(env, "upper"), ROBOT)
    env.world.qvel = np.random.default_rng(0).normal(size=env.world.qvel.shape)
    env.world.forward()
    model, data = plain_mujoco(env.world, 1)
    mujoco.mj_subtreeVel(model, data)
    np.testing.assert_allclose(env.managers[0].angular_momentum[1], data.subtree_angmom[1])
    assert terms.angular_momentum_l2(env.managers[0])[1] == pytest.approx(
        sum(data.subtree_angmom[1] ** 2)
    )


def test_the_spec_shows_the_floor(tmp_path, capsys):
    (tmp_path / "robot.xml").write_text(walker())
    assert haltere("new", tmp_path / "robot.xml", "--out", tmp_path / "walk.py") is None
    assert haltere("spec", tmp_path / "walk.py") is None
    assert "A step's reward is at least 0." in capsys.readouterr().out


def test_a_floor_bounds_the_total_reward():
    values = {"r": {"fn": lambda: np.array([-3.0, 0.5, 2.0]), "weight": 1}}
    env = started(lambda env: RewardManager(env, values, scale_by_dt=False, floor=0))
    assert idle(env)[1].tolist() == [0, 0.5, 2]
