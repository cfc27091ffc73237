"""Time and memory of `Quadruped-v0` as the batch grows."""

import resource
import subprocess
import sys
from collections.abc import Callable

import gymnasium
import numpy as np
from harness import finish, median_ratio, microseconds, report, take_turns

import haltere  # noqa: F401 (registers the ids)

LINEAR = 1.25  # the most that the cost of one environment may grow


def stepper(num_envs: int, repeats: int = 1) -> Callable[[], None]:
    env = gymnasium.make_vec("haltere/Quadruped-v0", num_envs=num_envs, num_threads=1)
    env.reset(seed=0)
    rng = np.random.default_rng(0)

    def step() -> None:
        for _ in range(repeats):
            env.step(rng.normal(0, 0.5, (num_envs, 12)))

    for _ in range(25 // repeats + 1):  # until the robots have landed
        step()
    return step


def peak_megabytes(num_envs: int) -> float:
    """Of a whole new process, Python and its libraries included."""
    return float(subprocess.check_output([sys.executable, __file__, str(num_envs)]))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        stepper(int(sys.argv[1]))
        unit = 1 if sys.platform == "darwin" else 1024
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)
        sys.exit()
    peak_megabytes(1)  # compiling kernels would add to the first peak
    small, middle, large = (peak_megabytes(count) for count in (1024, 4096, 16384))
    report("4,096 quadrupeds, peak memory", middle, "{:.0f} MB", "the whole process", most=500)
    low, high = (middle - small) / 3072 * 1e3, (large - middle) / 12288 * 1e3
    detail = f"{high:.1f} kB from 4,096 to 16,384, against {low:.1f} kB from 1,024"
    report("Memory of one more quadruped, growth", high / low, "{:.2f}×", detail, most=LINEAR)
    few, many = take_turns([stepper(256, repeats=16), stepper(4096)], calls=1, rounds=30)
    detail = f"{microseconds(many, 4096)} against {microseconds(few, 4096)}"
    work = "Time of an env-step, 4,096 over 256"
    report(work, median_ratio(many, few), "{:.2f}×", detail, most=LINEAR)
    finish()
