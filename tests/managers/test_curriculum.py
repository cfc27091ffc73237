"""Curricula: when they run, what the built-in ones do, and that they are saved."""

import json

import numpy as np
import pytest
from support import RAIL, assert_identical, idle, started

from haltere import CommandManager, CurriculumManager, MetricsManager, RewardManager, terms
from haltere.inspection.description import describe


def clock(env, gain=1.0):
    return gain * env.episode_length


def task(term, *, max_episode_steps=1, **kwargs):
    """`term(env)` gives the curriculum's one term. By default every step ends an episode."""

    def declare(env):
        env.command = CommandManager(env, {"goal": (-1, 1)})
        env.rewards = RewardManager(env, {"clock": {"fn": clock, "weight": 1}}, scale_by_dt=False)
        MetricsManager(env, {"clock": {"fn": clock}})
        env.level = 0
        env.curriculum = CurriculumManager(env, {"term": term(env)})

    kwargs = {"autoreset_mode": "SameStep"} | kwargs
    return started(declare, RAIL, max_episode_steps=max_episode_steps, **kwargs)


def shown(env, steps):
    return [float(idle(env)[4]["final_info"]["curriculum"]["term"][0]) for _ in range(steps)]


def weight(stages, **more):
    params = {"reward": "clock", "stages": stages, **more}
    return lambda env: {"fn": terms.schedule_weight, "params": params}


def widening(**more):
    params = {"limits": {"goal": (-1.5, 2)}, "metric": "clock", "step": 0.5, "episodes": 6} | more
    return lambda env: {"fn": terms.widen_range, "params": params | {"command": env.command}}


def test_a_term_reads_the_episodes_that_have_ended():
    seen = []

    def look(env, envs_idx):
        means, sums = env.episode_metrics(), env.reward_manager.episode_sums()
        seen.append((envs_idx.tolist(), *means["clock"][envs_idx], *sums["clock"][envs_idx]))

    env = task(lambda env: {"fn": look}, max_episode_steps=9)
    env.max_episode_length[1] = 3
    idle(env, 4)
    assert seen == [([1], 2, 6)]


def test_the_next_episode_draws_from_the_changed_range():
    def move(env, envs_idx):
        env.command.range["goal"] = 7, 7

    env = task(lambda env: {"fn": move})
    idle(env)
    assert env.command.command.tolist() == [[7]] * 3


def test_a_curriculum_stands_still_in_evaluation():
    env = task(weight({1: 5})).eval()
    idle(env, 3)
    assert env.rewards["clock"].weight == 1


def test_a_weight_follows_its_stages():
    assert shown(task(weight({4: 9, 2: 5})), 5) == [1, 5, 5, 9, 9]


def test_a_ramp_starts_from_the_tasks_own_value():
    assert shown(task(weight({4: 9}, ramp=True)), 5) == [3, 5, 7, 9, 9]


def test_a_stage_at_step_0_holds_from_the_first_step():
    assert idle(task(weight({0: 4})))[1].tolist() == [4] * 3


def test_a_parameter_is_scheduled_from_its_default():
    def term(env):
        params = {"term": env.rewards["clock"], "param": "gain", "stages": {2: 3}, "ramp": True}
        return {"fn": terms.schedule_param, "params": params}

    env = task(term)
    assert [idle(env)[1][0] for _ in range(4)] == [1, 2, 3, 3]


def test_both_ends_of_a_range_ramp():
    def term(env):
        params = {"command": env.command, "name": "goal", "stages": {4: (-3, 5)}, "ramp": True}
        return {"fn": terms.schedule_range, "params": params}

    env = task(term)
    idle(env, 2)
    assert env.command.range == {"goal": (-2, 3)}


def test_a_range_widens_to_its_limits_while_the_metric_is_good():
    env = task(widening(below=2))
    assert shown(env, 6) == pytest.approx([0, 2 / 3, 2 / 3, 1, 1, 1])
    assert env.command.range == {"goal": (-1.5, 2)}


def test_a_range_stays_while_the_metric_is_bad():
    assert shown(task(widening(above=2)), 4) == [0] * 4


class Counting:
    def __init__(self, env):
        self.calls = 0
        self.recent = []
        self.by_env = np.zeros(env.num_envs)
        self.table = np.zeros(5)

    def __call__(self, env, envs_idx):
        self.calls += 1
        self.recent.append(self.calls)
        self.by_env[envs_idx] += 1
        self.table += 1
        env.level += 1
        return self.calls + sum(self.recent) + self.by_env[0] + self.table[0] + env.level


@pytest.mark.parametrize("term", [widening(below=2), lambda env: {"fn": Counting}])
def test_a_curriculum_resumes_exactly(term):
    env, twin = task(term), task(term)
    idle(env, 3)
    twin.set_state(env.get_state())
    assert shown(twin, 3) == shown(env, 3)
    assert_identical(twin.get_state(), env.get_state())


def test_an_earlier_state_takes_a_curriculum_back():
    env = task(lambda env: {"fn": Counting})
    start = env.get_state()
    first = shown(env, 3)
    env.set_state(start)
    assert shown(env, 3) == first


def test_a_term_that_has_returned_no_number_is_masked():
    info = idle(task(lambda env: {"fn": lambda envs_idx: None}))[4]
    assert not info["final_info"]["curriculum"]["_term"].any()


def test_a_term_returns_one_number():
    with pytest.raises(ValueError, match="curriculum term 'term' must return one number"):
        idle(task(lambda env: {"fn": lambda envs_idx: envs_idx}))


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (weight({1: 2}, reward="clok"), "did you mean 'clock'"),
        (weight([(1, 2)]), "must be a dict from step counts"),
        (weight({-1: 2}), "a stage's step must be a whole number"),
        (weight({10**6: "high"}), "a stage's weight must be a finite number"),
        (weight({5: (1, 2)}, ramp=True), "all numbers or all ranges"),
        (widening(), 'either "below" or "above"'),
        (widening(below=1, metric="clok"), "unknown metric 'clok'"),
        (widening(below=1, limits={"goal": (0, 2)}), "must hold the command's first range"),
    ],
)
def test_a_mistake_is_refused_at_the_build(term, message):
    with pytest.raises(ValueError, match=message):
        task(term)


def test_the_spec_says_what_a_term_changes():
    described = json.loads(json.dumps(describe(task(weight({1: 5})))))
    assert described["curriculum"][0]["params"] == {
        "reward": "clock",
        "stages": {"1": 5},
        "ramp": False,
    }


def test_the_table_shows_the_latest_number():
    env = task(weight({1: 5}))
    idle(env)
    assert str(env.curriculum).splitlines()[2].split()[:3] == ["term", "5", "reward=clock,"]
