"""HalfCheetah, 256 environments on one thread, beside EnvPool and Gymnasium's `make_vec`."""

import itertools
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import envpool
import gymnasium
import numpy as np
from harness import finish, median_ratio, microseconds, report, take_turns

NUM_ENVS = 256
EXAMPLE = Path(__file__).parents[1] / "examples" / "half_cheetah.py"
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (97, NUM_ENVS, 6)).astype(np.float32)


def stepper(env: Any) -> Callable[[], object]:
    env.reset()
    actions = itertools.cycle(ACTIONS)
    return lambda: env.step(next(actions))


if __name__ == "__main__":
    envs = [
        runpy.run_path(str(EXAMPLE))["HalfCheetah"](num_envs=NUM_ENVS, num_threads=1),
        envpool.make_gymnasium("HalfCheetah-v5", num_envs=NUM_ENVS, num_threads=1),
        gymnasium.make_vec("HalfCheetah-v5", NUM_ENVS),
    ]
    ours, pool, gym = take_turns([stepper(env) for env in envs], calls=5, rounds=60)
    for name, theirs, target in ("EnvPool", pool, 1.3), ("Gymnasium's make_vec", gym, 1.8):
        detail = f"{microseconds(ours, NUM_ENVS)} against {microseconds(theirs, NUM_ENVS)}"
        work = f"HalfCheetah, 256 env, 1 thread, over {name}"
        report(work, median_ratio(theirs, ours), "{:.2f}×", f"{detail} an env-step", least=target)
    finish()
