import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
# MuJoCo warns about an attribute in Gymnasium's model file.
pytestmark = pytest.mark.filterwarnings("ignore:.*settotalmass")


@pytest.fixture
def cheetah():
    return runpy.run_path(str(EXAMPLES / "half_cheetah.py"))["HalfCheetah"]


def test_the_cheetah_is_gymnasiums_for_a_whole_episode(cheetah):
    ours, theirs = cheetah().single(), gymnasium.make("HalfCheetah-v5")
    assert ours.action_space == theirs.action_space
    theirs.reset(seed=0)
    ours.reset(seed=0)
    world, data = ours.batch.world, theirs.unwrapped.data
    world.qpos, world.qvel = data.qpos, data.qvel
    for action in np.random.default_rng(0).uniform(-1.2, 1.2, (1000, 6)):
        got, wanted = ours.step(action), theirs.step(action)
        np.testing.assert_array_equal(got[0], wanted[0].astype(np.float32))
        assert got[1] == pytest.approx(wanted[1], abs=1e-12)
        assert got[2:4] == wanted[2:4]
    assert got[3]


def test_the_cheetah_starts_from_the_same_distribution(cheetah):
    theirs = gymnasium.make("HalfCheetah-v5")
    wanted = np.array([theirs.reset(seed=seed)[0] for seed in range(2000)])
    got = cheetah(num_envs=2000).reset(seed=0)[0]
    quantiles = [0.05, 0.25, 0.5, 0.75, 0.95]
    np.testing.assert_allclose(
        *(np.quantile(o, quantiles, axis=0) for o in (got, wanted)), atol=0.025
    )


def test_the_odour_task_pays_more_as_the_fly_nears_the_source():
    env = runpy.run_path(str(EXAMPLES / "odor_taxis.py"))["RewardedOdorTaxis"]()
    observations, rewards = env.reset(seed=0)[0], []
    for _ in range(round(1 / env.dt)):
        observations, reward, *_ = env.step(env.scripted_policy(observations))
        rewards.append(reward[0] / env.dt)
    assert rewards[0] == pytest.approx(0, abs=0.05)
    assert rewards[-1] > 0.3
