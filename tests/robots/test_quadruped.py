import gymnasium
import numpy as np
import pytest
from support import idle

from haltere.robots import trot


@pytest.fixture
def env():
    env = gymnasium.make_vec("haltere/Quadruped-v0", num_envs=32)
    env.reset(seed=0)
    return env


def test_it_stands_and_its_feet_carry_its_randomised_weight(env):
    assert env.world.model.body_mass.sum() == pytest.approx(12.74, abs=0.01)
    assert not env.feet.in_contact.any()
    idle(env, 200)
    weight = 9.81 * env.world.param("body_mass").sum(axis=1)
    assert np.ptp(weight) > 10 and env.feet.in_contact.all()
    np.testing.assert_allclose(env.feet.forces[..., 2].sum(axis=1), weight, rtol=0.01)


def test_only_the_policy_is_noisy_and_it_cannot_see_the_trunks_speed(env):
    policy, critic = (m for m in env.managers if hasattr(m, "column_names"))
    assert "lin_vel.x" in set(critic.column_names) - set(policy.column_names)
    for mode, noisy in (env.train, True), (env.eval, False):
        groups = idle(mode())[4]["observations"]
        assert (groups["policy"][:, :45] != groups["critic"][:, :45]).any() == noisy


def test_leg_angles_put_the_feet_where_they_were_asked(env):
    wanted = np.random.default_rng(0).uniform([-0.1, -0.15, -0.35], [0.1, 0.15, -0.2], (32, 4, 3))
    env.world.qpos[:, 3:7] = 1, 0, 0, 0
    env.world.qpos[:, 7:] = np.stack(trot.leg_angles(*wanted.transpose(2, 0, 1)), -1).reshape(
        32, 12
    )
    env.world.forward()
    reached = env.world.body_pos(".*_foot") - env.world.body_pos(".*_hip")
    np.testing.assert_allclose(reached, wanted, atol=1e-12)


def test_the_trot_follows_commands_on_diagonal_pairs_of_feet(env):
    errors, stances = [], []
    for _ in range(240):
        assert not env.step(env.scripted_policy(None))[2].any()
        errors.append(env.command.command[:, :2] - env.robot.lin_vel[:, :2])
        stances.append(env.feet.in_contact)
    assert np.linalg.norm(env.command.command[:, :2], axis=1).mean() > 0.45
    assert np.linalg.norm(errors, axis=2).mean() < 0.2
    together = np.corrcoef(np.reshape(stances, (-1, 4)).T)[0]
    assert together[3] > 0.6 and together[1] < -0.6
