import numpy as np
import pytest
from support import idle

from haltere.observation.manager import groups_of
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


def columns(env, group, prefix):
    manager = groups_of(env)[group]
    wanted = [name.startswith(prefix) and "@t-" not in name for name in manager.column_names]
    return manager.get_observations()[:, wanted]


def test_the_height_scan_shows_the_terrain_ahead():
    env = rough(start_level=7).eval()
    for _ in range(60):
        env.step(env.scripted_policy(None))
    grid = np.array([complex(x, y) / 10 for x in range(-3, 8) for y in range(-3, 4)])
    points, pos = grid * np.exp(1j * env.robot.heading[:, None]), env.robot.pos[:, None]
    ground = env.terrain.height_at(pos[..., :2] + np.stack([points.real, points.imag], axis=-1))
    assert np.ptp(ground, axis=1).max() > 0.2
    shown = 0.3 + 0.2 * columns(env, "policy", "height_scan")
    np.testing.assert_allclose(shown, pos[..., 2] - ground, atol=1e-4)


@pytest.mark.parametrize(("term", "noise"), [("gyro", 0.25 * 0.1), ("gravity", 0.025)])
def test_the_imu_is_late_and_noisy_for_the_policy_only(term, noise):
    env = rough()
    error = columns(env, "policy", term) - columns(env, "critic", term)
    assert error.std() == pytest.approx(noise, rel=0.3)
    env.eval()
    for _ in range(20):
        before = columns(env, "critic", term)
        env.step(env.scripted_policy(None))
    shown = columns(env, "policy", term)
    assert (shown != columns(env, "critic", term)).any(axis=1).all()
    a_whole_step_late = (shown == before).all(axis=1)
    assert 0.2 < a_whole_step_late.mean() < 0.8


def test_terrain_options_are_a_dict():
    with pytest.raises(ValueError, match="terrain must be a dict"):
        QuadrupedRough(terrain="rough")
