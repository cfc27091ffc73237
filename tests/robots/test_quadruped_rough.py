import numpy as np
import pytest
from support import idle

from haltere.robots.quadruped_rough import QuadrupedRough

FOOT_RADIUS = 0.023


def rough(**terrain):
    env = QuadrupedRough(num_envs=36, terrain=terrain)
    env.reset(seed=0)
    assert set(env.terrain.kinds) == set(range(6))
    return env


def clearance(env):
    feet = env.world.body_pos(".*_foot")
    return feet[..., 2] - FOOT_RADIUS - env.terrain.height_at(feet[..., :2])


def test_it_starts_clear_of_the_hardest_tiles_and_stands_on_top_of_them():
    env = rough(start_level=7)
    assert clearance(env).min() > 0.01
    idle(env, 200)
    np.testing.assert_allclose(clearance(env), 0, atol=2e-3)
    weight = 9.81 * env.world.param("body_mass").sum(axis=1)
    np.testing.assert_allclose(env.feet.forces[..., 2].sum(axis=1), weight, rtol=0.01)


def test_the_trot_crosses_every_kind_at_an_easy_level():
    env = rough(start_level=1)
    env.command.range, env.command.standing_probability = {"lin_vel_x": (0.6, 0.6)}, 0
    env.reset(seed=0)
    crossed, origins = np.zeros(env.num_envs, bool), env.terrain.origins
    for _ in range(500):
        terminated = env.step(env.scripted_policy(None))[2]
        assert not terminated[~crossed].any()
        crossed |= np.hypot(*(env.robot.pos - origins)[:, :2].T) > 2.9
    assert crossed.all()


def test_random_actions_cause_no_fault_and_throw_nobody():
    env = rough(start_level=7, curriculum=False)
    env.action_space.seed(0)
    for _ in range(200):
        assert "fault" not in env.step(env.action_space.sample())[4]
        assert env.world.qvel[:, 2].max() < 3 and clearance(env).min() > -0.1


def test_terrain_options_are_a_dict():
    with pytest.raises(ValueError, match="terrain must be a dict"):
        QuadrupedRough(terrain="rough")
