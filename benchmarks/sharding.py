"""Two Ray workers of one thread beside one process of two, by the wall clock."""

import pickle
import statistics
import time

import gymnasium
import numpy as np
from harness import finish, median_ratio, report, take_turns

from haltere.learn import RayVectorEnv


def measure(task: str, count: int, actions: np.ndarray) -> None:
    envs = RayVectorEnv(task, count, 2), gymnasium.make_vec(f"haltere/{task}", count, num_threads=2)
    for env in envs:
        env.reset(seed=0)
    ours, whole = take_turns([lambda env=env: env.step(actions) for env in envs], 10, rounds=25)
    size = len(pickle.dumps((actions, envs[1].step(actions)))) / count
    times = " against ".join(f"{1e3 * statistics.median(each):.1f} ms" for each in (ours, whole))
    work, detail = (
        f"{task}, {count:,} env, two Ray workers",
        f"{times} a step; {size:,.0f} B an env",
    )
    report(f"{work}, of one process", median_ratio(whole, ours), "{:.0%}", detail, least=0.85)
    envs[0].close()


def overhead() -> None:
    """What a step costs when there is next to nothing in it."""
    env, actions = RayVectorEnv("CartPole-v0", 2, 2), np.zeros((2, 1))
    env.reset(seed=0)
    for _ in range(2):
        wall, own = time.perf_counter(), time.process_time()
        for _ in range(500):
            env.step(actions)
    wall, own = (time.perf_counter() - wall) * 2, (time.process_time() - own)
    print(
        f"An empty step takes {wall:.2f} ms, and {own:.2f} ms of the driver's CPU for each worker"
    )


if __name__ == "__main__":
    measure("FlyTurn-v0", 64, np.ones((64, 2)))
    measure("Quadruped-v0", 1024, np.random.default_rng(0).normal(0, 0.5, (1024, 12)))
    overhead()
    finish()
