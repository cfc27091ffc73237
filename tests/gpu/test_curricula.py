"""Metrics and curricula on Warp's CPU device."""

import numpy as np
import pytest
from support import RAIL, started

from haltere import CommandManager, CurriculumManager, MetricsManager, RewardManager, terms


def clock(env):
    return 1.0 * env.episode_length


def on_device(term):
    def declare(env):
        env.command = CommandManager(env, (-1, 1))
        RewardManager(env, {"clock": {"fn": clock, "weight": 1}})
        odd = {"fn": lambda: clock(env) / (env.episode_length % 2)}
        MetricsManager(env, {"odd": odd})
        CurriculumManager(env, {"term": term(env)})

    return started(declare, RAIL, max_episode_steps=4, device="warp-cpu")


@pytest.fixture(scope="module")
def last_info():
    params = {"reward": "clock", "stages": {8: 9}, "ramp": True}
    env = on_device(lambda env: {"fn": terms.schedule_weight, "params": params})
    return [env.step(np.zeros((3, 1)))[4] for _ in range(4)][-1]


def test_a_metric_is_the_mean_of_its_finite_values(last_info):
    assert last_info["episode_metrics"]["odd"].tolist() == [2] * 3


def test_a_schedule_follows_the_step_count(last_info):
    assert last_info["curriculum"]["term"].tolist() == [5] * 3


def test_widening_is_refused():
    with pytest.raises(ValueError, match="widen_range does not run on a device"):
        on_device(lambda env: {"fn": terms.widen_range})


def test_a_term_that_would_advance_at_every_step_is_refused():
    def heavier(env, envs_idx):
        env.reward_manager["clock"].weight += 1

    with pytest.raises(ValueError, match="curriculum term 'term' advances at each call"):
        on_device(lambda env: {"fn": heavier})
