"""The eight guarantees of docs/guarantees.md, over every registered task."""

import copy
import functools
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from layered import LAYERED
from support import assert_identical, plain_mujoco

from haltere import MetricsManager
from haltere.core.info import mapped, row_of
from haltere.env.registry import registered
from haltere.observation.manager import groups_of

pytestmark = pytest.mark.parametrize("task", [*registered(), LAYERED])

SIZE, LIMIT = 5, 6  # short episodes, so that every test crosses several ends
few = settings(max_examples=4)
seeds = st.integers(0, 2**62)
rows = st.integers(0, SIZE - 1)
modes = st.sampled_from(AutoresetMode)


def brief(task):
    """Two of the eyes' frames in a step test as much as twenty-five do."""
    return {"dt": 0.004} if "Fly" in task and "Joints" not in task else {}


@functools.cache
def _built(task, num_envs, num_threads, twin):
    options = {"max_episode_steps": LIMIT, "max_episode_random_scaling": 0.5}
    return gymnasium.make_vec(task, num_envs, num_threads=num_threads, **options | brief(task))


def batch(task, mode=AutoresetMode.NEXT_STEP, *, num_envs=SIZE, num_threads=1, twin=0):
    """Environments are used again and again, so a reset that leaks would fail any test here."""
    env = _built(task, num_envs, num_threads, twin)
    env.autoreset_mode = mode
    return env.train()


def some_actions(env, seed, steps=3 * LIMIT):
    env.action_space.seed(seed)
    return [env.action_space.sample() for _ in range(steps)]


def play(env, actions):
    """Each step's result. With autoreset disabled, also that of each reset by hand."""
    results = []
    for action in actions:
        results.append(env.step(action))
        ended = results[-1][2] | results[-1][3]
        if env.metadata["autoreset_mode"] is AutoresetMode.DISABLED and ended.any():
            results.append(env.reset(options={"reset_mask": ended}))
    return results


def of_row(result, row):
    """One environment's part of what `step` or `reset` returned."""
    parts = [row_of(part, row) for part in result]
    return [*parts[:-1], {key: value for key, value in parts[-1].items() if not _empty(value)}]


def _empty(value):
    return isinstance(value, dict) and not value


def raw_terms(env):
    return {
        (name, term.name): group.sampler.value(term, sampled=False)
        for name, group in groups_of(env).items()
        for term in group.terms.values()
    }


def every_group(env):
    return {name: group.get_observations() for name, group in groups_of(env).items()}


@few
@given(seeds, rows, st.integers(1, 3), st.sampled_from(list(AutoresetMode)[:2]))
def test_1_a_row_of_a_batch_is_a_lone_environment(task, seed, row, threads, mode):
    many, one = batch(task, mode, num_threads=threads), batch(task, mode, num_envs=1)
    actions = some_actions(many, seed)
    together = [many.reset(seed=seed), *play(many, actions)]
    alone = [one.reset(seed=seed + row), *play(one, [a[row : row + 1] for a in actions])]
    assert_identical([of_row(r, row) for r in together], [of_row(r, 0) for r in alone])


@few
@given(seeds, rows, st.integers(0, 2 * LIMIT))
def test_2_poses_and_velocities_describe_the_current_state(task, seed, row, steps):
    env = batch(task, twin=2)
    live = {name: getattr(env.world, name) for name in ("xpos", "xquat", "geom_xpos", "cvel")}
    env.reset(seed=seed)
    play(env, some_actions(env, seed, steps))
    _, data = plain_mujoco(env.world, row)
    for name, array in live.items():
        np.testing.assert_allclose(array[row], getattr(data, name), atol=1e-9, err_msg=name)


@few
@given(seeds, st.integers(0, 2 * LIMIT))
def test_2_an_observation_is_that_of_the_recomputed_state(task, seed, steps):
    env = batch(task).eval()
    env.reset(seed=seed)
    play(env, some_actions(env, seed, steps))
    shown = every_group(env)
    env.set_state(env.get_state())  # computes every pose anew, and keeps the forces
    values = raw_terms(env)
    for name, group in groups_of(env).items():
        again = group.get_observations({key: v for (of, key), v in values.items() if of == name})
        current = ["@t-" not in column for column in group.column_names]
        assert_identical(flat(again)[:, current], flat(shown[name])[:, current])


def flat(observation):
    parts = []
    mapped(parts.append, observation)
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)


@few
@given(seeds, rows)
def test_2_forces_after_a_reset_describe_the_new_state(task, seed, row):
    env = batch(task, twin=2)
    live = {name: getattr(env.world, name) for name in ("sensordata", "qfrc_actuator", "qacc")}
    env.reset(seed=seed)
    play(env, some_actions(env, seed))
    env.reset([row])
    _, data = plain_mujoco(env.world, row)
    for name, array in live.items():
        np.testing.assert_allclose(array[row], getattr(data, name), 1e-5, 1e-5, err_msg=name)


@few
@given(seeds, st.integers(0, 2), st.integers(0, 2))
def test_3_nothing_of_an_episode_reaches_the_next(task, seed, steps, other_steps):
    futures = []
    for twin, count in enumerate([steps, other_steps]):  # too few steps to end an episode
        env = batch(task, twin=twin)
        env.reset(seed=seed)
        play(env, some_actions(env, seed + twin, count))
        futures.append([env.reset(), *play(env, some_actions(env, seed))])
    assert_identical(*futures)


@few
@given(seeds, st.sets(rows, min_size=1, max_size=SIZE - 1), st.integers(0, LIMIT))
def test_3_resetting_some_leaves_the_others_untouched(task, seed, chosen, when):
    env, twin = batch(task), batch(task, twin=1)
    actions = some_actions(env, seed)
    for each in env, twin:
        each.reset(seed=seed)
        play(each, actions[:when])
    env.reset(sorted(chosen))
    disturbed, calm = ([[every_group(e), {}], *play(e, actions[when:])] for e in (env, twin))
    for row in set(range(SIZE)) - chosen:
        assert_identical([of_row(r, row) for r in disturbed], [of_row(r, row) for r in calm])


@few
@given(seeds, modes)
def test_4_reading_changes_nothing_and_results_are_never_overwritten(task, seed, mode):
    env, twin = batch(task, mode, twin=3), batch(task, mode)
    actions = some_actions(env, seed)
    results = [env.reset(seed=seed)]
    for action in actions:
        first = every_group(env)
        assert_identical(every_group(env), first)
        mapped(lambda array: array.fill(7), first)
        env.get_state()
        env.world.body_lin_vel(".*")
        results += play(env, [action])
    expected = [copy.deepcopy(twin.reset(seed=seed))]
    for action in actions:
        expected += copy.deepcopy(play(twin, [action]))
    assert_identical(results, expected)


@few
@given(seeds, modes, st.sampled_from([0.1, 1, 100]), st.booleans())
def test_5_every_observation_lies_in_its_space(task, seed, mode, size, training):
    env = batch(task, mode) if training else batch(task, mode).eval()
    results = [env.reset(seed=seed), *play(env, [size * a for a in some_actions(env, seed)])]
    for observations, *_, info in results:
        assert observations in env.observation_space
        assert flat(observations).dtype == flat(env.observation_space.sample()).dtype
        assert np.isfinite(flat(observations)).all()
        for name, group in groups_of(env).items():
            shown = info["observations"][name] if "observations" in info else observations
            space = env.single_observation_space if name == "policy" else group.observation_space
            assert all(row_of(shown, row) in space for row in range(SIZE))


@functools.cache
def _singles(task):
    options = {"max_episode_steps": LIMIT, "max_episode_random_scaling": 0.5}
    return [gymnasium.make_vec(task, 1, **options | brief(task)).single() for _ in range(SIZE)]


@pytest.mark.parametrize("mode", AutoresetMode)
@few
@given(seeds)
def test_6_autoreset_is_what_gymnasium_does_with_single_environments(task, mode, seed):
    env = batch(task, mode)
    makers = [lambda single=single: single for single in _singles(task)]
    reference = SyncVectorEnv(makers, autoreset_mode=mode)
    actions = some_actions(env, seed)
    ours, theirs = ([e.reset(seed=seed), *play(e, actions)] for e in (env, reference))
    assert any(result[3].any() for result in ours if len(result) == 5)
    for got, wanted in zip(ours, theirs, strict=True):
        assert_identical(got[:-1], wanted[:-1])
        # After a reset of some, Gymnasium has an `info` for those alone.
        for row in range(SIZE):
            if info := of_row(wanted, row)[-1]:
                assert_identical(of_row(got, row)[-1], info)


@few
@given(seeds, rows, st.sampled_from([np.nan, np.inf, 1e30]), st.sampled_from(["qpos", "qvel"]))
def test_7_a_diverged_environment_is_truncated_and_the_rest_go_on(task, seed, row, value, field):
    env, twin = batch(task), batch(task, twin=1)
    first, *actions = some_actions(env, seed)
    for each in env, twin:
        each.reset(seed=seed)
        before = each.step(first)[0]
    last_good = row_of(every_group(env), row)
    getattr(env.world, field)[row, -1] = value
    broken = env.step(actions[0])

    _, reward, terminated, truncated, info = of_row(broken, row)
    assert (reward, terminated, truncated) == (0, False, True)
    assert "diverged" in info["fault"]
    assert_identical(row_of(broken[0], row), row_of(before, row))
    assert_identical(row_of(every_group(env), row), last_good)
    later, calm = [broken, *play(env, actions[1:])], play(twin, actions)
    assert not any("fault" in result[4] for result in later[1:])
    for other in set(range(SIZE)) - {row}:
        assert_identical([of_row(r, other) for r in later], [of_row(r, other) for r in calm])


@few
@given(seeds, rows, st.data())
def test_7_a_term_that_is_not_finite_is_named_and_ends_only_that_episode(task, seed, row, data):
    env = batch(task, twin=4)
    felt = [manager for manager in env.managers if not isinstance(manager, MetricsManager)]
    kinds = [manager.terms for manager in felt if hasattr(manager, "terms")]
    candidates = [t for terms in kinds for t in terms.values() if t.shape and t.dtype.kind == "f"]
    term = data.draw(st.sampled_from([t for t in candidates if "sensor" not in t.options]))
    env.reset(seed=seed)
    last_good, sound = row_of(every_group(env), row), term.fn

    def poisoned(**params):
        value = np.array(sound(**params))
        value[row] = np.nan
        return value

    term.fn = poisoned
    try:
        observations, rewards, _, truncated, info = env.step(some_actions(env, seed, 1)[0])
    finally:
        term.fn = sound
    assert info["fault"][row] == f"{term.title} is not finite"
    assert np.flatnonzero(info["_fault"]).tolist() == [row]
    assert truncated[row] and rewards[row] == 0
    assert np.isfinite(rewards).all() and np.isfinite(flat(observations)).all()
    assert_identical(row_of(every_group(env), row), last_good)


@few
@given(seeds, rows, st.sampled_from([np.nan, -np.inf]))
def test_7_a_bad_action_is_refused_before_anything_changes(task, seed, row, value):
    env = batch(task)
    env.reset(seed=seed)
    *actions, action = some_actions(env, seed, LIMIT)
    play(env, actions)
    before = env.get_state()
    for wrong in action[1:], action[:, 1:], action[0], "left":
        with pytest.raises(ValueError, match="actions"):
            env.step(wrong)
    action[row, -1] = value
    with pytest.raises(ValueError, match=f"of environment {row}"):
        env.step(action)
    assert_identical(env.get_state(), before)


@few
@given(seeds, modes, st.integers(0, 2 * LIMIT))
def test_8_a_saved_state_continues_bit_for_bit(task, seed, mode, when):
    env, other = batch(task, mode), batch(task, mode, num_threads=2)
    actions = some_actions(env, seed)
    env.reset(seed=seed)
    play(env, actions[:when])
    state = env.get_state()
    expected = [every_group(env), raw_terms(env), *play(env, actions[when:])]
    for each in env, other:
        each.set_state(state)
        assert_identical(
            [every_group(each), raw_terms(each), *play(each, actions[when:])], expected
        )


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_8_a_copy_continues_bit_for_bit_on_its_own(task, clone):
    env = batch(task, AutoresetMode.SAME_STEP)
    actions = some_actions(env, 0)
    env.reset(seed=0)
    play(env, actions[:4])
    twin = clone(env)
    expected = play(env, actions[4:])
    assert_identical(play(twin, actions[4:]), expected)
