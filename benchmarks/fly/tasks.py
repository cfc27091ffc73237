"""How well the scripted policies find their way, over 16 seeds.

    python benchmarks/fly/tasks.py [sight] [smell] [strides]
    python benchmarks/fly/tasks.py [plume] [plume_without_smell] [plume_by_flygym]

Each of the last three has 128 seeds, and takes ten minutes.
"""

import runpy
import sys
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from peers import installed

from haltere.fly import PathIntegrator
from haltere.fly.arenas.filaments import SOURCE
from haltere.fly.tasks.navigation import ENCOUNTER

SEEDS = 16


def play(
    env: Any, seconds: float, policy: Callable[[Any], Any] | None = None, seed: int = 0
) -> Iterator[Any]:
    observations, _ = env.reset(seed=seed)
    yield observations
    for _ in range(round(seconds / env.dt)):
        observations = env.step((policy or env.scripted_policy)(observations))[0]
        yield observations


def make(task: str, **options: Any) -> Any:
    return gymnasium.make_vec(f"haltere/{task}-v0", SEEDS, **options)


def sight() -> None:
    env = make("FlyVisualTaxis")
    for name, policy in ("sighted", None), ("blind", lambda seen: env.scripted_policy(0 * seen)):
        gaps = [env.world.body_pos("object")[:, 0] - env.thorax.pos for _ in play(env, 3, policy)]
        furthest = np.linalg.norm(np.array(gaps)[..., :2], axis=-1).max(axis=0)
        print(
            f"Within 10 mm of the ball for 3 s, {name}: {(furthest < 10).sum()} of {SEEDS}; "
            f"the furthest gets {furthest.max():.1f} mm away"
        )


def smell() -> None:
    env = make("FlyOdorTaxis")
    paths = np.array([env.thorax.pos[:, :2].copy() for _ in play(env, 5)])
    nearest = np.linalg.norm(paths[:, :, None] - env.arena.odor_source[:, :2], axis=-1).min(axis=0)
    print(
        f"Within 3 mm of the attractive source in 5 s: {(nearest[:, 0] < 3).sum()} of {SEEDS}; "
        f"none comes closer than {nearest[:, 1:].min():.1f} mm to an aversive one"
    )


def strides() -> None:
    env = make("FlyPathIntegration")
    known, new = (list(play(env, 10, seed=seed)) for seed in (0, SEEDS))
    model = PathIntegrator(env.dt).fit([known])
    misses = np.linalg.norm(model.integrate(new)[1][-1] - new[-1]["fly"][:, 0, :2], axis=1)
    turn, distance = model.score([new])
    print(
        f"Held-out r² of heading {turn:.3f}, and of distance {distance:.3f}; "
        f"after 10 s the median error in position is {np.median(misses):.1f} mm"
    )


def arrivals(name: str, policy_for: Callable[[Any], Callable[[Any], Any]]) -> None:
    env = gymnasium.make_vec("haltere/FlyPlume-v0", 8 * SEEDS)
    arrived, left = np.zeros((2, env.num_envs), np.bool_)
    for _ in play(env, 60, policy_for(env)):
        left |= ~env.arena.contains(env.thorax.pos)
        arrived |= ~left & (np.linalg.norm(env.thorax.pos[:, :2] - SOURCE, axis=1) < 15)
    print(f"Within 15 mm of the plume's source in 60 s, {name}: {arrived.sum()} of {env.num_envs}")


def plume() -> None:
    """The target is 20%."""
    arrivals("the task's policy", lambda env: env.scripted_policy)


def plume_without_smell() -> None:
    def anosmic(env: Any) -> Callable[[Any], Any]:
        return lambda seen: env.scripted_policy(
            seen | {"odor_intensity": 0 * seen["odor_intensity"]}
        )

    arrivals("without smell", anosmic)


def plume_by_flygym() -> None:
    """FlyGym's own class steers our fly. Its file needs only NumPy, so it runs in this process."""
    files = installed("flygym1").glob("lib/*/site-packages/*/examples/olfaction/*_controller.py")
    controller = runpy.run_path(str(next(files)))["PlumeNavigationController"]

    def theirs(env: Any) -> Callable[[Any], Any]:
        brains = [controller(env.dt, random_seed=seed) for seed in range(env.num_envs)]

        def policy(seen: Any) -> Any:
            met = (seen["odor_intensity"] > ENCOUNTER).any(axis=(1, 2))
            each = zip(brains, met, seen["fly_orientation"], strict=True)
            return np.array([brain.decide_state(*sensed)[1] for brain, *sensed in each])

        return policy

    arrivals("FlyGym's policy", theirs)


if __name__ == "__main__":
    for name in sys.argv[1:] or [
        "sight",
        "smell",
        "strides",
        "plume",
        "plume_without_smell",
        "plume_by_flygym",
    ]:
        globals()[name]()
