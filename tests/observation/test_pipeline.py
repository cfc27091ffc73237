"""The fused kernel, against the same maths in plain NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from haltere import ObservationManager


def feeding(num_envs, cfg, shapes, **options):
    """A manager whose terms return `env.raw[name]`, and a function that shows it a frame."""
    env = SimpleNamespace(num_envs=num_envs, raw={k: np.zeros((num_envs, *shapes[k])) for k in cfg})
    cfg = {name: {"fn": lambda name=name: env.raw[name], **cfg[name]} for name in cfg}
    manager = ObservationManager(env, cfg, **options)

    def show(**raw):
        env.raw.update(raw)
        manager.step()
        return manager.get_observations()

    return manager, show


def processed(raw, term):
    mean, std = term.get("normalize", (0, 1))
    return np.clip((raw * term.get("scale", 1) - mean) / std, *term.get("clip", (-np.inf, np.inf)))


def laid_out(episode, lengths, order, layout, fill):
    """One environment's output, from its processed frames, oldest first."""
    pieces = []
    for position, (name, length) in enumerate(lengths.items()):
        for lag in range(length):
            value = episode[max(len(episode) - 1 - lag, 0)][name]
            if lag >= len(episode) and fill == "zeros":
                value = 0 * value
            time = lag if order == "newest_first" else -lag
            pieces.append(((time, position) if layout == "frames" else (position, time), value))
    return np.concatenate([value.ravel() for _, value in sorted(pieces, key=lambda p: p[0])])


term_settings = st.fixed_dictionaries(
    {},
    optional={
        "scale": st.floats(-3, 3),
        "normalize": st.tuples(st.floats(-1, 1), st.floats(0.1, 4)),
        "clip": st.sampled_from([(-1, 1), (0.5, 2), (-np.inf, 0.1)]),
        "history_len": st.integers(1, 4),
    },
)


@given(
    st.lists(
        st.tuples(st.sampled_from([(), (1,), (5,), (2, 3), (37,)]), term_settings),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from([1, 3, 70]),
    st.integers(1, 3),
    st.sampled_from(["newest_first", "oldest_first"]),
    st.sampled_from(["frames", "terms"]),
    st.sampled_from(["zeros", "first"]),
)
def test_every_stage_and_layout_matches_numpy(terms, num_envs, frames, order, layout, fill):
    shapes = {f"t{i}": shape for i, (shape, _) in enumerate(terms)}
    cfg = {f"t{i}": settings for i, (_, settings) in enumerate(terms)}
    lengths = {name: term.get("history_len", frames) for name, term in cfg.items()}
    options = {"history_order": order, "history_layout": layout, "history_fill": fill}
    manager, show = feeding(num_envs, cfg, shapes, history_len=frames, **options)
    rng = np.random.default_rng(0)
    episodes = [[] for _ in range(num_envs)]
    for _ in range(8):
        restarting = np.flatnonzero(rng.random(num_envs) < 0.2)
        manager.reset(restarting)
        raw = {name: rng.normal(size=(num_envs, *shape)) for name, shape in shapes.items()}
        output = show(**raw)
        for i, episode in enumerate(episodes):
            if i in restarting:
                episode.clear()
            episode.append({name: processed(raw[name][i], cfg[name]) for name in cfg})
        expected = [laid_out(episode, lengths, order, layout, fill) for episode in episodes]
        np.testing.assert_allclose(output, expected, rtol=1e-6, atol=1e-7)
        assert output[0] in manager.observation_space
    assert len(set(manager.column_names)) == output.shape[1]


def test_scale_may_differ_by_column():
    _, show = feeding(1, {"a": {"scale": [1, 10, -2]}}, {"a": (3,)})
    assert show(a=np.full((1, 3), 2.0)).tolist() == [[2, 20, -4]]


@pytest.mark.parametrize(("noise", "low", "high"), [(0.1, 9.9, 10.1), ((0.0, 2.0), 10, 12)])
def test_noise_is_uniform_and_added_after_scaling(noise, low, high):
    manager, show = feeding(500, {"a": {"scale": 10, "noise": noise}}, {"a": (40,)})
    manager.random.seed(0)
    drawn = np.sort(show(a=np.ones((500, 40))).ravel())
    assert low - 1e-6 <= drawn[0] and drawn[-1] <= high + 1e-6
    distance = abs((drawn - low) / (high - low) - np.linspace(0, 1, drawn.size)).max()
    assert distance < 1.63 / drawn.size**0.5  # Kolmogorov's bound at 1%


def test_noise_is_independent_across_columns_environments_frames_episodes_and_groups():
    def sample(name):
        manager, show = feeding(24, {"a": {}}, {"a": (24,)}, noise=1.0, name=name)
        manager.random.seed(0)
        episodes = []
        for _ in range(24):
            manager.reset()
            episodes.append([show() for _ in range(24)])
        return episodes

    noise = np.array([sample("policy"), sample("critic")])
    for axis, size in enumerate(noise.shape):
        series = np.moveaxis(noise, axis, 0).reshape(size, -1)
        assert abs(np.corrcoef(series) - np.eye(size)).max() < 4.5 / series.shape[1] ** 0.5, axis


def test_a_terms_noise_replaces_the_managers_and_zero_turns_it_off():
    cfg = {"own": {"noise": 0.01}, "off": {"noise": 0}, "shared": {}}
    _, show = feeding(1000, cfg, dict.fromkeys(cfg, ()), noise=1.0)
    np.testing.assert_allclose(abs(show()).max(axis=0), [0.01, 0, 1], rtol=0.05)


def test_a_stored_frame_keeps_its_noise():
    _, show = feeding(4, {"a": {"noise": 1.0}}, {"a": ()}, history_len=2)
    first, second = show(), show()
    assert (second[:, 1] == first[:, 0]).all() and (second[:, 0] != first[:, 0]).all()


def test_running_statistics_are_those_of_every_scaled_frame_so_far():
    cfg = {"plain": {}, "a": {"scale": 2, "normalize": True}}
    manager, show = feeding(70, cfg, {"plain": (), "a": (2,)})
    frames = np.random.default_rng(0).normal([1e6, -3], [1, 0.1], (5, 70, 2))
    for frame in frames:
        output = show(a=frame)
        manager.get_observations()  # a second read must not count twice
    seen = 2 * frames.reshape(-1, 2)
    statistics = manager.statistics["a"]
    assert statistics["count"] == 350
    np.testing.assert_allclose(
        [statistics["mean"], statistics["std"]], [seen.mean(0), seen.std(0)], 1e-6
    )
    np.testing.assert_allclose(output[:, 1:], (2 * frame - seen.mean(0)) / seen.std(0), atol=1e-5)


def test_running_statistics_include_the_noise_and_a_constant_column_stays_finite():
    cfg = {"noisy": {"noise": 1.0, "normalize": True}, "constant": {"normalize": True}}
    _, show = feeding(200, cfg, dict.fromkeys(cfg, ()))
    output = show(constant=np.full(200, 5.0))
    np.testing.assert_allclose([output.mean(0), output.std(0)], [[0, 0], [1, 0]], atol=1e-5)


def test_evaluation_turns_off_noise_and_freezes_statistics():
    manager, show = feeding(8, {"a": {"noise": (1, 2), "normalize": True}}, {"a": ()})
    show(a=np.arange(8.0))
    before = manager.statistics["a"]
    manager.env.training = False
    np.testing.assert_allclose(
        show(a=np.full(8, 50.0)), (50 - before["mean"]) / before["std"], 1e-6
    )
    assert manager.statistics["a"]["count"] == 8


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_row_that_is_not_finite_keeps_its_last_frames_and_spares_the_statistics(value):
    cfg = {"a": {}, "b": {"clip": 100}, "c": {"normalize": True}}
    manager, show = feeding(2, cfg, dict.fromkeys(cfg, ()), history_len=2)
    for frame in range(4):
        good = show(a=np.full(2, frame + 1.0))
    with pytest.warns(RuntimeWarning, match="environment 1: observation term 'b' is not finite"):
        output = show(a=np.full(2, 9.0), b=np.array([0, value]))
    assert (output[1] == good[1]).all() and output[0, [0, 3]].tolist() == [9, 4]
    assert manager.statistics["c"]["count"] == 9


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_a_lone_term_that_no_stage_changes_is_treated_like_any_other(value):
    outputs = []
    for options in {}, {"clip": 100}:
        _, show = feeding(3, {"a": options}, {"a": (2,)}, history_len=2)
        frames = np.arange(18.0).reshape(3, 3, 2)
        frames[0, 0, 1] = frames[2, 1, 0] = value
        with pytest.warns(RuntimeWarning, match="term 'a' is not finite"):
            outputs.append([show(a=frame) for frame in frames])
    np.testing.assert_array_equal(*outputs)


def test_a_first_frame_that_is_not_finite_shows_a_value_inside_the_space():
    manager, show = feeding(1, {"a": {"clip": (1, 2)}}, {"a": ()})
    with pytest.warns(RuntimeWarning):
        assert show(a=np.array([np.nan]))[0] in manager.observation_space


def test_statistics_move_to_another_batch_size_and_go_on_from_there():
    cfg, shapes = {name: {"normalize": True} for name in "ab"}, {"a": (2,), "b": ()}
    (many, show_many), (one, show_one) = (feeding(n, cfg, shapes) for n in (9, 1))
    values = np.random.default_rng(0).normal(3, 2, (10, 2))
    show_many(a=values[:9])
    one.statistics = many.statistics
    np.testing.assert_allclose(
        show_one(a=values[9:])[0, :2], (values[9] - values.mean(0)) / values.std(0), 1e-6
    )
    with pytest.raises(
        ValueError, match=r"statistics\['a'\] needs a finite mean and std of shape \(2,\)"
    ):
        one.statistics = dict.fromkeys("ab", many.statistics["b"])
