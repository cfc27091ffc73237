from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import RAIL, idle, started

from haltere import ObservationManager, Sensor


def sensing(sensor, fn=lambda env: env.world.time, **options):
    """A task at 1 ms whose policy sees `fn` through the sensor, in float64."""

    def declare(env):
        ObservationManager(env, {"x": {"fn": fn, "sensor": sensor}}, concatenate=False)

    return started(declare, RAIL, **{"timestep": 0.001, "dt": 0.004} | options)


def series(env, steps):
    """`(steps + 1, N, ...)`, from a reset on."""
    return np.array([env.reset()[0]["x"], *(idle(env)[0]["x"] for _ in range(steps))])


def expected_ms(now, period, latency):
    return np.maximum(now - latency, 0) // period * period


@given(st.integers(1, 6), st.none() | st.integers(1, 9), st.integers(0, 13), st.booleans())
def test_a_sensor_on_the_clock_shows_the_last_sample_that_has_arrived(step, period, latency, ticks):
    sensor = Sensor(period=period and period / 1000, latency=latency / 1000)
    env = sensing(sensor, dt=step / 1000, observe_dt=0.001 if ticks else None)
    for count in range(24):
        # Resets put the environments out of phase.
        shown = (env.reset([count % 2]) if count % 7 == 3 else idle(env))[0]["x"]
        wanted = expected_ms(env.episode_length * step, period or 1, latency)
        np.testing.assert_allclose(shown * 1000, wanted, atol=1e-9)


def test_ranges_are_drawn_for_each_environment_and_episode_and_held_through_it():
    env = sensing(Sensor(period=(0.0015, 0.003), latency=(0, 0.006)), num_envs=100, dt=0.005)
    now = 5 * np.arange(13)
    options = {(p, lag): tuple(expected_ms(now, p, lag)) for p in (2, 3) for lag in range(7)}
    first, second = ([tuple(row) for row in np.rint(1000 * series(env, 12)).T] for _ in range(2))
    assert set(first) == set(second) == set(options.values()) and first != second


def test_a_late_reading_is_the_physics_of_that_instant_and_splitting_changes_no_motion():
    late = sensing(Sensor(latency=0.003), lambda env: env.world.qpos)
    fine = sensing(Sensor(), lambda env: env.world.qpos, dt=0.001)
    truth = [fine.step(np.ones((3, 1)))[0]["x"] for _ in range(12)]
    np.testing.assert_array_equal(
        [late.step(np.ones((3, 1)))[0]["x"] for _ in range(3)], truth[::4]
    )
    np.testing.assert_array_equal(late.world.qpos, fine.world.qpos)


def test_a_term_is_called_only_for_samples_that_can_be_shown():
    times = []
    env = sensing(Sensor(latency=0.001), lambda env: times.append(env.clock[0]) or env.clock)
    times.clear()
    idle(env, 2)
    assert times == [3, 7]
    env = sensing(Sensor(period=0.012), lambda env: times.append(env.clock[0]) or env.clock)
    times.clear()
    idle(env, 7)
    assert times == [12, 24]


def zeros(env):
    return np.zeros((env.num_envs, 2))


def test_noise_is_gaussian_in_raw_units_and_held_with_its_sample():
    noise = series(sensing(Sensor(period=0.008, noise=0.5), zeros, num_envs=2000), 3)
    assert (noise[0] == noise[1]).all() and (noise[2] == noise[3]).all()
    columns = np.hstack(noise[[0, 2]]).T
    np.testing.assert_allclose(np.cov(columns), 0.25 * np.eye(4), atol=0.025)
    assert (abs(columns) > 1).mean() == pytest.approx(0.0455, abs=0.008)


@pytest.mark.parametrize(("bias", "bounds"), [(0.1, [-0.1, 0.1]), ((1, 2), [1, 2])])
def test_bias_lasts_an_episode_and_never_accumulates(bias, bounds):
    env = sensing(Sensor(bias=bias), zeros, num_envs=200)
    episodes = np.array([series(env, 1) for _ in range(20)])
    assert (episodes[:, 0] == episodes[:, 1]).all()
    assert len(np.unique(episodes)) == 20 * 200 * 2
    np.testing.assert_allclose([episodes.min(), episodes.max()], bounds, atol=0.002)


@pytest.mark.parametrize("period", [1, 4])
def test_dropout_loses_samples_at_its_rate_whatever_the_ticks(period):
    sensor = Sensor(period=period / 1000, dropout=0.3)
    shown, ticking = (
        series(sensing(sensor, num_envs=300, control_dt=dt), 30) for dt in (None, 0.001)
    )
    ages = np.rint(4 * np.arange(31)[:, None] - 1000 * shown)[5:] / period
    np.testing.assert_allclose(
        [(ages == n).mean() for n in range(3)], [0.7, 0.21, 0.063], atol=0.02
    )
    np.testing.assert_array_equal(shown, ticking)


@pytest.mark.parametrize("sensor", [Sensor(period=(0.001, 0.009)), Sensor(latency=0.001)])
def test_a_term_that_draws_is_not_moved_by_the_samples_and_resets_of_others(sensor):
    many, one = (sensing(sensor, lambda env: env.random.uniform(), num_envs=n) for n in (3, 1))
    many.reset(seed=0), one.reset(seed=1)
    for step in range(8):
        many.max_episode_length[0] = 2
        if step == 3:
            many.reset([2])
        assert idle(many)[0]["x"][1] == idle(one)[0]["x"][0]
    assert idle(many)[0] in many.observation_space


def test_evaluation_keeps_period_latency_and_resolution_and_drops_the_rest():
    sensor = Sensor(period=0.003, latency=0.001, resolution=0.005, noise=1, bias=1, dropout=0.9)
    shown = series(sensing(sensor).eval(), 4)[:, 0]
    np.testing.assert_allclose(shown * 1000, [0, 5, 5, 10, 15])  # of 0, 3, 6, 9 and 15


def test_a_noisy_image_stays_uint8_and_saturates():
    env = sensing(Sensor(noise=5), lambda env: np.full((3, 8, 8), 254, np.uint8))
    image = series(env, 1)
    assert image.dtype == np.uint8 and image.max() == 255 and 230 < image.min() < 250


def test_it_comes_before_scale_and_is_skipped_on_the_robot_and_serves_other_simulators():
    simulator = SimpleNamespace(num_envs=1, dt=0.1, x=np.array([0.4]))
    sensor = Sensor(latency=0.2, resolution=1)
    manager = ObservationManager(
        simulator, {"x": {"fn": lambda: simulator.x, "sensor": sensor, "scale": 10}}
    )
    shown = []
    for _ in range(5):
        shown.append(manager.get_observations().item())
        simulator.x += 1
        manager.step()
    assert shown == [0, 0, 0, 10, 20]
    assert manager.get_observations({"x": 0.25}).item() == 2.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"period": 0.0025}, "term 'x': the sensor's period=0.0025 s .* use 0.002 or 0.003"),
        ({"period": 0.0001}, "use 0.001,"),
        ({"latency": (0.0012, 0.0018)}, "latency=0.0012 s .* use 0.001 or 0.002"),
        ({"latency": 1e6}, "latency must be at most 100"),
        ({"period": 0}, "period must be above 0"),
        ({"noise": -1}, "noise must be at least 0"),
        ({"dropout": (0, 2)}, "dropout must be at most 1"),
    ],
)
def test_a_bad_setting_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        sensing(Sensor(**settings))


def test_a_sensor_needs_a_clock_and_the_class():
    cfg = {"x": {"fn": lambda: np.zeros(1), "sensor": Sensor()}}
    with pytest.raises(ValueError, match="needs a dt"):
        ObservationManager(SimpleNamespace(num_envs=1), cfg).build()
    with pytest.raises(ValueError, match="must be a Sensor"):
        sensing({"noise": 1})
