"""Observation, reward and termination terms, against MuJoCo's own data and closed forms."""

import math

import mujoco
import numpy as np
import pytest
from support import idle, plain_mujoco, started

from haltere import Entity, PositionActionManager, RewardManager, VelocityCommandManager, terms


def declare(env):
    env.base, env.lower = Entity(env, "base", pos=(1, 2, 3)), Entity(env, "lower")
    env.arm = PositionActionManager(env, ["elbow", "shoulder"], kp=2, default_pos=0.25)
    env.speeds = VelocityCommandManager(
        env, dict.fromkeys(["lin_vel_x", "lin_vel_y", "ang_vel_z"], (0.5, 1))
    )


@pytest.fixture
def env():
    """Tumbling in the air."""
    env = started(declare)
    env.world.qvel = np.random.default_rng(0).normal(size=env.world.qvel.shape)
    for action in [[1, 0.5]] * 40 + [[0.25, -1]]:
        env.step([action] * 3)
    return env


def close(actual, expected):
    np.testing.assert_allclose(actual[1], expected, atol=1e-10)


@pytest.mark.parametrize("name", ["base", "lower"])
def test_terms_of_a_body(env, name):
    entity, (model, data) = getattr(env, name), plain_mujoco(env.world, 1)
    body, six = data.body(name), np.zeros(6)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, body.id, six, True)
    spin, speed, up = six[:3], six[3:], body.xmat.reshape(3, 3)[2]
    command = env.speeds.command[1]

    close(terms.entity_pos(entity), body.xpos)
    close(terms.entity_quat(entity), body.xquat)
    close(terms.entity_height(entity), body.xpos[2])
    close(terms.entity_lin_vel(entity), speed)
    close(terms.entity_ang_vel(entity), spin)
    close(terms.entity_projected_gravity(entity), -up)
    close(terms.base_height(entity, 1), (body.xpos[2] - 1) ** 2)
    close(terms.lin_vel_z_l2(entity), speed[2] ** 2)
    close(terms.lin_vel_xy_l2(entity), math.hypot(*speed[:2]) ** 2)
    close(terms.ang_vel_xy_l2(entity), math.hypot(*spin[:2]) ** 2)
    close(terms.flat_orientation_l2(entity), math.sin(math.acos(up[2])) ** 2)
    error = math.dist(command[:2], speed[:2])
    close(terms.track_lin_vel(env, entity, env.speeds, 9), math.exp(-(error**2) / 9))
    close(
        terms.track_ang_vel(env, entity, env.speeds, 9),
        math.exp(-((command[2] - spin[2]) ** 2) / 9),
    )


def test_terms_of_joints_and_actions(env):
    _, data = plain_mujoco(env.world, 1)
    position, velocity, force = (
        data.qpos[[8, 7]],
        data.qvel[[7, 6]],
        env.world.qfrc_actuator[1, [7, 6]],
    )
    close(terms.dofs_position_offset(env.arm), position - 0.25)
    close(terms.dof_similar_to_default(env.arm), np.linalg.norm(position - 0.25, 1))
    close(terms.dof_velocity_l2(env.arm), velocity @ velocity)
    close(terms.dof_torque_l2(env.arm), force @ force)
    close(terms.current_actions(env), [0.25, -1])
    close(terms.action_l2(env), 0.25**2 + 1)
    close(terms.action_rate_l2(env), 0.75**2 + 1.5**2)
    close(terms.read_imu(env, "acc", "gyro")[:, 3:], data.qvel[3:6])
    close(terms.sensor(env, "nail_pos"), data.site("nail").xpos)
    for term, values in (
        (terms.dof_velocity_limit, velocity),
        (terms.dof_control_force_limit, force),
    ):
        assert [term(env.arm, share * abs(values).max())[1] for share in (0.99, 1.01)] == [
            True,
            False,
        ]

    env.world.qpos[1, [8, 7]] = -1, 1.5  # the middle halves are -0.625 to 0.125, and -1 to 1
    close(terms.dof_position_limits(env.arm, 0.5), 0.375 + 0.5)
    close(terms.stand_still_joint_deviation_l1(env.arm, env.speeds), 0)
    close(terms.stand_still_joint_deviation_l1(env.arm, env.speeds, 2), 2.5)


@pytest.mark.parametrize("degrees", [0, 39, 41, 119, 121, 170, 180])
def test_tilt_is_judged_all_the_way_round(env, degrees):
    half = math.radians(degrees) / 2
    env.world.qpos[:, 3:7] = math.cos(half), 0.6 * math.sin(half), 0.8 * math.sin(half), 0
    assert terms.bad_orientation(env.base)[0] == (degrees > 40)
    assert terms.is_upsidedown(env.base)[0] == (degrees > 120)


def test_bounds(env):
    env.world.qpos[:, :3] = [[0, 0, 1], [2, 0, 0.1], [0, -2, 1]]
    env.world.qpos[:, 7:9] = [[0, 0], [0, 0.6], [-0.6, 0]]
    assert terms.out_of_bounds(env.base, (-1, 1), (-1, 3)).tolist() == [False, True, True]
    assert terms.base_height_below_minimum(env.base, 0.5).tolist() == [False, True, False]
    outside = terms.joint_out_of_range(env, ["shoulder", "elbow"], (-0.5, 0.5))
    assert outside.tolist() == [False, True, True]
    env.max_episode_length[:] = 40, 41, 42
    assert terms.timeout(env).tolist() == [True, True, False]


def rewarded(fn, params):
    def with_reward(env):
        declare(env)
        cfg = {"a": {"fn": fn, "params": params(env), "weight": 1}}
        RewardManager(env, cfg, scale_by_dt=False)

    return started(with_reward)


def test_action_acceleration_is_the_second_difference_within_an_episode():
    env = rewarded(terms.action_acceleration_l2, lambda env: {})
    for _ in range(2):
        assert [env.step([[t * t, 0]] * 3)[1][0] for t in (1, 2, 3)] == [1, 4, 4]
        env.reset()


def test_a_falling_body_accelerates_by_gravity_in_each_episodes_first_step():
    env = rewarded(
        terms.body_acceleration_exp, lambda env: {"entity": env.base, "sensitivity": 0.2}
    )
    for _ in range(2):
        np.testing.assert_allclose(idle(env)[1], 1 - math.exp(-0.2 * 9.81), 1e-6)
        idle(env, 5)
        env.reset()


def test_a_term_with_state_keeps_up_while_its_weight_is_zero():
    env = rewarded(terms.body_acceleration_exp, lambda env: {"entity": env.base})
    env.reward_manager["a"].weight = 0
    assert not idle(env, 50)[1].any()
    env.reward_manager["a"].weight = 1
    np.testing.assert_allclose(idle(env)[1], 1 - math.exp(-0.1 * 9.81), 1e-6)
