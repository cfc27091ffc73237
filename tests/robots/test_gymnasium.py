"""Every registered task, as Gymnasium's own tools see it."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from support import assert_identical

from haltere import BatchEnv
from haltere.env.registry import registered

pytestmark = pytest.mark.parametrize("task", registered())


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized space)")
def test_check_env_passes(task):
    check_env(gymnasium.make(task).unwrapped)


def test_make_and_make_vec_are_one_implementation(task):
    one = gymnasium.make(EnvSpec.from_json(gymnasium.spec(task).to_json()))
    many = gymnasium.make_vec(task, num_envs=3, num_threads=2)
    assert isinstance(many, BatchEnv) and many.world.num_threads == 2
    assert_identical(one.reset(seed=12)[0], many.reset(seed=10)[0][2])
    actions = many.action_space.sample()
    assert_identical(one.step(actions[2])[:2], [part[2] for part in many.step(actions)[:2]])


def test_gymnasiums_episode_statistics_agree_with_the_reward_sums(task):
    env = RecordEpisodeStatistics(gymnasium.make_vec(task, num_envs=2, max_episode_steps=4))
    env.reset(seed=0)
    for _ in range(9):
        info = env.step(np.zeros(env.action_space.shape))[4]
    sums = [values for name, values in info["episode_rewards"].items() if name[0] != "_"]
    assert info["episode"]["l"].tolist() == [4, 4]
    np.testing.assert_allclose(info["episode"]["r"], sum(sums))
