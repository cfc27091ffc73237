"""Sizes that are each allowed, on a machine of 1 GiB; and values at the edge of float32."""

import gymnasium
import numpy as np
import pytest
from support import RAIL, Declared, assert_identical

from haltere import ObservationManager, Sensor, StackObservation, _checks, terms
from haltere.learn.settings import Settings
from haltere.learn.training import Trainer
from haltere.robots.cartpole import CartPole
from haltere.robots.quadruped import Quadruped

SEEING = RAIL.replace("<worldbody>", '<worldbody><camera name="eye"/><site name="top"/>')
QPOS = {"fn": terms.joint_pos}


def observing(*groups, num_envs=1000):
    def declare(env):
        for name, term in zip(["policy", "critic"], groups, strict=False):
            ObservationManager(env, {"x": term}, name)

    return Declared(declare, SEEING, num_envs=num_envs)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: Quadruped(num_envs=200_000), "200,000 simulations"),
        (lambda: observing(QPOS | {"history_len": 10_000}, num_envs=6000), "10,000 frames"),
        (lambda: observing(*[QPOS | {"history_len": 10_000}] * 2, num_envs=2500), "'critic'"),
        (lambda: observing(QPOS | {"sensor": Sensor(latency=1000)}), "latency of observation"),
        (lambda: observing({"fn": terms.camera_rgb, "params": {"camera": "eye", "width": 4096}}),
         "262,144 rays"),
        (lambda: observing({"fn": terms.lidar, "params": {"site": "top", "num_rays": 10**5}}),
         "100,000 rays"),
        (lambda: StackObservation(CartPole(num_envs=2000), num_stack=10_000), "a stack of"),
        (lambda: CartPole(num_envs=1000).buffer("map", (1000, 1000)), "buffer 'map'"),
        (lambda: Trainer(CartPole(num_envs=100), Settings(steps_per_env=10**5)), "training on"),
        (lambda: Trainer(CartPole(), Settings(hidden=[8192] * 16)), "hidden="),
    ],
)  # fmt: skip
def test_what_would_not_fit_in_memory_is_refused_with_the_limit(make, named, monkeypatch):
    monkeypatch.setattr(_checks, "MEMORY", 2**30)
    with pytest.raises(ValueError, match=rf"{named}.* this machine's memory, 1\.0 GiB"):
        make()


@pytest.mark.parametrize("task", ["Reach-v0", "Quadruped-v0", "FlyJoints-v0"])
def test_a_huge_action_is_a_fault_of_its_own_environment_alone(task):
    env = gymnasium.make_vec(f"haltere/{task}", num_envs=2, num_threads=1)

    def step(value):
        env.reset(seed=0)
        actions = np.zeros(env.action_shape, np.float32)
        actions[0] = value
        return env.step(actions)

    calm = step(0)
    for value in 1e30, -np.finfo(np.float32).max:
        observations, rewards, _, truncated, info = step(value)
        assert observations in env.observation_space
        assert truncated.tolist() == info["_fault"].tolist() == [True, False]
        assert_identical(rewards, np.array([0, calm[1][1]]))
