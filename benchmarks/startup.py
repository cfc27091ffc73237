"""From a new interpreter to the first step of `Quadruped-v0`, with kernels cached."""

import statistics
import subprocess
import sys

from harness import finish, report

PROGRAM = """
import time
start = time.perf_counter()
import gymnasium, haltere
env = gymnasium.make_vec("haltere/Quadruped-v0", num_envs=256)
env.reset(seed=0)
env.step(env.action_space.sample())
print(time.perf_counter() - start)
"""

if __name__ == "__main__":
    _, *times = (float(subprocess.check_output([sys.executable, "-c", PROGRAM])) for _ in range(8))
    detail = f"{min(times):.2f} to {max(times):.2f} s in {len(times)} runs"
    report("Import to first step", statistics.median(times), "{:.2f} s", detail, most=2)
    finish()
