"""Resident memory over a million steps, among resets of every kind."""

import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from harness import finish, report

from haltere import BatchEnv, Sensor
from haltere.fly.tasks.joints import FlyJoints
from haltere.observation.manager import require_policy
from haltere.robots.cartpole import CartPole
from haltere.robots.quadruped import Quadruped

STEPS = 1_000_000
RESET_CHANCE = 0.02  # after each call of `step`


class LateCartPole(CartPole):
    def config(self) -> None:
        super().config()
        sensor = Sensor(latency=(0.02, 0.06), noise=0.01, bias=0.01, dropout=0.1)
        for term in require_policy(self).terms.values():
            term.options["history_len"] = 10
        require_policy(self).terms["velocity"].options["sensor"] = sensor


def resident() -> float:
    """In MB, now. A peak would hide a leak beneath what compiling took."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def endure(task: type[BatchEnv], num_envs: int, calls: int) -> tuple[float, float, int]:
    """Memory after a tenth of the calls and after all, and how many resets there were."""
    env, rng, resets = task(num_envs=num_envs, num_threads=1), np.random.default_rng(0), 0
    env.reset(seed=0)
    for call in range(calls):
        if call == calls // 10:
            early = resident()
        observations = env.step(rng.uniform(-1, 1, env.action_shape))[0]
        if rng.random() < RESET_CHANCE:
            some = rng.random(num_envs) < rng.random() if rng.random() < 0.8 else None
            env.reset(some, seed=int(rng.integers(2**32)) if rng.random() < 0.5 else None)
            resets += 1
    assert env.observation_space.contains(observations)
    return early, resident(), resets


if __name__ == "__main__":
    for task, num_envs, calls in [
        (LateCartPole, 4, STEPS),
        (Quadruped, 50, STEPS // 50),
        (FlyJoints, 50, STEPS // 50),
    ]:
        with ProcessPoolExecutor(1) as process:
            early, late, resets = process.submit(endure, task, num_envs, calls).result()
        work = f"{task.__name__}, {calls:,} steps of {num_envs} env, growth of memory"
        detail = f"{late:.1f} MB against {early:.1f} MB after a tenth; {resets:,} resets"
        report(work, late / early, "{:.2f}×", detail, most=1.01)
    finish()
