import gymnasium
import numpy as np

import haltere  # noqa: F401 (registers the ids)


def test_it_moves_like_gymnasiums_equations_of_the_same_cart_and_pole():
    ours = gymnasium.make("haltere/CartPole-v0", timestep=0.0001)
    theirs = gymnasium.make("CartPole-v1").unwrapped
    theirs.tau = 0.0001
    theirs.reset()
    theirs.state = ours.reset(seed=0)[0][[0, 2, 1, 3]].astype(float)
    for push in 1, 1, 0, 0, 0, 1:
        observation = ours.step([2.0 * push - 1])[0]
        expected = [theirs.step(push)[0] for _ in range(200)][-1]
        np.testing.assert_allclose(observation[[0, 2, 1, 3]], expected, atol=1e-3)


def test_the_scripted_policy_lasts_500_steps_and_doing_nothing_does_not():
    env = gymnasium.make_vec("haltere/CartPole-v0", num_envs=32)
    observations, _ = env.reset(seed=0)
    fell = np.zeros(32, bool)
    for _ in range(500):
        actions = env.scripted_policy(observations) * (np.arange(32) < 16)[:, None]
        observations, _, terminated, truncated, info = env.step(actions)
        fell |= terminated
    assert fell.tolist() == [False] * 16 + [True] * 16
    assert truncated[:16].all() and (info["episode_rewards"]["alive"][:16] == 500).all()
