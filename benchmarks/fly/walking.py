"""How the fly walks, beside the runs of FlyGym 1.3.2 in `flygym_walks.json`.

    python benchmarks/fly/walking.py [walks] [standing] [overturns]

The walks take three minutes, and the overturns half an hour.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import finish, report

from haltere.fly import PreprogrammedSteps, arena

CASES = json.loads(Path(__file__).with_name("flygym_walks.json").read_text())
SEEDS, ROUGH_SEEDS, CROWD = 6, 12, 256
TIMESTEPS = 1e-3, 1e-4


def start(terrain: str, timestep: float, flies: int) -> tuple[Any, np.ndarray]:
    ground = getattr(arena, terrain)()
    env = gymnasium.make_vec("haltere/FlyTurn-v0", flies, timestep=timestep, arena=ground)
    return env, env.reset(seed=0)[0]["fly"]


def walk(case: dict[str, Any], timestep: float) -> tuple[float, float]:
    """The mean distance in mm and heading in degrees, from the phases of FlyGym's seeds."""
    count = SEEDS if case["terrain"] == "FlatTerrain" else ROUGH_SEEDS
    env, first = start(case["terrain"], timestep, count)
    env.controller.phases[:] = [
        2 * np.pi * np.random.RandomState(seed).random(6) for seed in range(count)
    ]
    states = np.array([env.step([case["drive"]] * count)[0]["fly"] for _ in range(100)])
    heading = np.degrees(np.unwrap(states[:, :, 2, 2], axis=0)[-1])
    return np.linalg.norm((states[-1] - first)[:, 0, :2], axis=1).mean(), heading.mean()


def walks() -> None:
    """A figure is met within 15% of FlyGym's mean, or within its seeds' standard deviation."""
    print("| Ground | Drive | FlyGym | At 1 ms | At 0.1 ms |\n|---|---|---|---|---|")
    misses = dict.fromkeys(TIMESTEPS, 0)
    for case in sorted(CASES, key=lambda case: (case["terrain"] != "FlatTerrain", case["terrain"])):
        runs = np.array([np.hypot(case["x"], case["y"]), case["heading"]])
        means, spreads = runs.mean(axis=1), runs.std(axis=1, ddof=1)
        cells = [f"{means[0]:.1f} ± {spreads[0]:.1f} mm, {means[1]:.0f} ± {spreads[1]:.0f}°"]
        for timestep in TIMESTEPS:
            distance, heading = ours = walk(case, timestep)
            off = abs(ours - means) > np.maximum(0.15 * abs(means), spreads)
            misses[timestep] += off.sum()
            marks = [" (missed)" * bool(each) for each in off]
            cells.append(f"{distance:.1f} mm{marks[0]}, {heading:.0f}°{marks[1]}")
        ground = case["terrain"].removesuffix("Terrain")
        print(
            f"| {ground} | {case['drive'][0]}, {case['drive'][1]} | {' | '.join(cells)} |",
            flush=True,
        )
    for timestep, count in misses.items():
        title = f"Figures missed at {timestep * 1e3:g} ms"
        report(title, count, "{:.0f}", f"of {2 * len(CASES)}", most=0)


def standing() -> None:
    """FlyGym's fly has 1.03 mg, presses with 10.1 µN and stands 1.04 mm high."""
    for timestep in TIMESTEPS:
        env = gymnasium.make("haltere/FlyJoints-v0", timestep=timestep, dt=0.2)
        env.reset()
        seen = env.step([*PreprogrammedSteps().default_pose, *[0] * 6])[0]
        print(
            f"At {timestep * 1e3:g} ms: {env.batch.world.model.body_mass.sum() * 1e3:.2f} mg, "
            f"{seen['contact_forces'][:, 2].sum():.1f} µN, {seen['fly'][0, 2]:.2f} mm"
        )


def overturns(timesteps: tuple[float, ...] = TIMESTEPS) -> None:
    """A fly counts if its back points down at any step of 2 s, even if it gets up again."""
    for timestep in timesteps:
        for terrain in "BlocksTerrain", "MixedTerrain":
            for drive in (1, 1), (1.2, 0.4):
                env, _ = start(terrain, timestep, CROWD)
                steps = (env.step([drive] * CROWD)[0] for _ in range(200))
                over = np.any([seen["cardinal_vectors"][:, 2, 2] < 0 for seen in steps], axis=0)
                title = f"Overturned on {terrain}, drive {drive}, {timestep * 1e3:g} ms"
                report(title, over.mean(), "{:.1%}", f"{over.sum()} of {CROWD}", most=0.01)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["walks", "standing", "overturns"]:
        globals()[name]()
    finish()
