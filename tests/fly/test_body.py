import pickle

import gymnasium
import mujoco
import numpy as np
import pytest
from flygym_records import recorded
from support import plain_mujoco

from haltere.fly import (
    Fly,
    PreprogrammedSteps,
    Tethered,
    all_leg_dofs,
    default_leg_sensor_placements,
    leg_dofs_3_per_leg,
)

NEUTRAL = PreprogrammedSteps().default_pose


def joints_task(fly=None, **options):
    return gymnasium.make("haltere/FlyJoints-v0", fly=fly, **options)


def test_at_reset_every_foot_and_joint_is_where_flygyms_is():
    expected = recorded("standing_and_odor.json")["reset"]
    observation, _ = joints_task().reset()
    for key in "end_effectors", "cardinal_vectors", "fly_orientation":
        np.testing.assert_allclose(observation[key], expected[key], atol=1e-4, err_msg=key)
    np.testing.assert_allclose(observation["fly"][0], expected["fly"][0], atol=1e-4)
    np.testing.assert_allclose(observation["joints"][0], expected["joints"][0], atol=1e-4)


@pytest.mark.parametrize("timestep", [1e-4, 1e-3])
@pytest.mark.parametrize("adhesion", [0, 0.5, 1])
def test_standing_it_weighs_what_a_fly_weighs_whatever_its_adhesion(timestep, adhesion):
    fly = Fly(enable_adhesion=True, contact_sensor_placements=default_leg_sensor_placements)
    env = joints_task(fly, timestep=timestep, dt=0.2)
    env.reset()
    observation = env.step([*NEUTRAL, *[adhesion] * 6])[0]
    assert env.batch.world.model.body_mass.sum() == pytest.approx(1.03e-3, rel=0.02)
    assert observation["contact_forces"].sum(axis=0) == pytest.approx([0, 0, 10.1], abs=0.2)
    if not adhesion:
        assert observation["fly"][0, 2] == pytest.approx(1.04, rel=0.05)


def test_the_thoraxs_state_is_mujocos_and_its_angles_are_roll_pitch_and_yaw():
    env = joints_task(Fly("fly", spawn_pos=(1, 2, 9), spawn_orientation=(0.1, -0.2, 2.5)))
    np.testing.assert_allclose(env.reset()[0]["fly"][2], [0.1, -0.2, 2.5], atol=1e-6)
    env.batch.world.qvel[0, :6] = 1, 2, 3, 40, 50, 60
    observation = env.step(NEUTRAL)[0]
    model, data = plain_mujoco(env.batch.world, 0)
    thorax, six = data.body("fly/Thorax"), np.zeros(6)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_BODY, thorax.id, six, False)
    np.testing.assert_allclose(
        observation["fly"][[0, 1, 3]], [thorax.xipos, six[3:], six[:3]], 1e-5
    )
    np.testing.assert_allclose(observation["cardinal_vectors"].T.ravel(), thorax.xmat, atol=1e-6)


@pytest.mark.parametrize(("control", "angle"), [("position", 45 / 45.05), ("torque", 1 / 0.05)])
def test_an_action_means_what_the_control_mode_says(control, angle):
    fly = Fly(actuated_joints=["joint_LFTibia"], control=control, self_collisions="none")
    env = joints_task(
        fly, arena=Tethered(), gravity=(0, 0, 0), timestep=0.01, dt=20, max_episode_length_sec=None
    )
    env.reset()
    position, _, torque = env.step([0.01])[0]["joints"][:, 0]
    assert position == pytest.approx(0.01 * angle, rel=1e-3)
    assert torque == pytest.approx(0.05 * position, rel=1e-2)  # in µN mm, against the spring


def test_a_joints_torque_is_its_motors_alone_while_the_feet_adhere():
    fly = Fly(enable_adhesion=True, monitored_joints=[*all_leg_dofs, "joint_LFTarsus2"])
    env = joints_task(fly, dt=0.1)
    env.reset()
    angles, _, torques = env.step(np.append(NEUTRAL, np.ones(6)))[0]["joints"]
    np.testing.assert_allclose(torques[:42], 45 * (NEUTRAL - angles[:42]), atol=0.01)
    assert 0.1 < abs(torques).max() < 5 and torques[42] == 0


def test_velocity_control_turns_a_joint_at_its_target():
    fly = Fly(actuated_joints=["joint_Head_roll"], control="velocity", neck_stiffness=0)
    env = joints_task(fly, arena=Tethered(), dt=0.05)
    env.reset()
    assert env.step([2.0])[0]["joints"][1, 0] == pytest.approx(2 * 45 / 45.06, rel=1e-3)


def test_the_observation_has_a_column_for_each_actuated_joint():
    env = joints_task(Fly(actuated_joints=leg_dofs_3_per_leg))
    assert env.action_space.shape == (18,) and env.reset()[0]["joints"].shape == (3, 18)


def test_a_joint_added_to_the_spec_moves():
    fly = Fly("fly")
    fly.spec.body("Rostrum").add_joint(name="proboscis", axis=(0, 1, 0), damping=1)
    env = joints_task(fly, arena=Tethered(), dt=0.01)
    env.reset()
    world = env.batch.world
    world.qfrc_applied[:, world.dof_ids("fly/proboscis")] = 20
    env.step(NEUTRAL)
    assert world.joint_pos("fly/proboscis") == pytest.approx(0.2, rel=0.02)


@pytest.mark.parametrize(("self_collisions", "touch"), [("legs", True), ("none", False)])
def test_legs_that_cross_push_on_each_other(self_collisions, touch):
    sweep = {"joint_LFCoxa_yaw": -0.6, "joint_RFCoxa_yaw": 0.6}
    apart = {"joint_LHCoxa_yaw": 0.5, "joint_RHCoxa_yaw": -0.5}
    fly = Fly(init_pose=apart, self_collisions=self_collisions, contact_sensor_placements="legs")
    env = joints_task(fly, arena=Tethered(), dt=0.001)
    env.reset()
    action = [(sweep | apart).get(joint, 0) for joint in all_leg_dofs]
    assert any(env.step(action)[0]["contact_forces"].any() for _ in range(10)) == touch


def test_a_fly_pickles_as_its_arguments():
    fly = pickle.loads(pickle.dumps(Fly("ann", actuator_gain=30, enable_adhesion=True)))
    assert fly.name == "ann" and fly.spec.compile().actuator_gainprm[[0, -1], 0].tolist() == [
        30,
        40,
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actuated_joints": ["joint_LFTibai"]}, "did you mean 'joint_LFTibia'"),
        ({"actuated_joints": ["joint_Head"] * 2}, "listed twice"),
        ({"floor_collisions": "feet"}, "unknown set of segments 'feet'"),
        ({"init_pose": "sit"}, "unknown pose 'sit'"),
        ({"control": "force"}, "unknown control 'force'"),
        ({"actuator_gain": [1, 2]}, "actuator_gain must be 42 finite numbers"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        Fly(**options)
