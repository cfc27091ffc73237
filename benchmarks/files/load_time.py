"""Loading a robot from the second time on, beside MuJoCo compiling the same model by itself.

MuJoCo gets MJCF that names the same meshes, converted where it cannot read them. It keeps
processed meshes for as long as its process lives, so both are timed with and without those.
"""

import gc
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import mujoco
from harness import median_ratio, report, timed

import haltere
from haltere.physics.model.scene import Scene

ROUNDS = 9
# The imports are not timed, and neither is Numba's start, which a task of any robot pays.
PROGRAM = """
import sys, time
sys.path[:] = {paths!r}
import gymnasium, load_time, mujoco
gymnasium.make_vec("haltere/CartPole-v0", num_envs=1)
start = time.perf_counter()
{work}
print(time.perf_counter() - start)
"""


class Stand(haltere.ManagedEnvironment):
    def config(self) -> None:
        self.scene.add_floor()
        root = self.scene.spec.worldbody.bodies[0].name
        haltere.Entity(self, root, free=True, pos=(0, 0, 2), self_collision=False)
        motors = haltere.PositionActionManager(self, kp=40, kv=1)
        haltere.ContactManager(self, ".*")
        haltere.ObservationManager(self, {"q": {"fn": motors.get_dofs_position}})


def again(work: Callable[[], object]) -> list[float]:
    """The times after the first. Taking turns would time mostly the system's handing out pages."""
    times = []
    for _ in range(1 + ROUNDS):
        gc.collect()
        times.append(timed(work))
    return times[1:]


def in_new_process(work: str) -> float:
    program = PROGRAM.format(paths=sys.path, work=work)
    return float(subprocess.check_output([sys.executable, "-c", program]).split()[-1])


def report_load_time(file: Path) -> None:
    def row(work: str, ours: list[float], theirs: list[float]) -> None:
        detail = f"{statistics.median(ours):.2f} s against {statistics.median(theirs):.2f} s"
        report(f"`{file.name}`: {work}", median_ratio(ours, theirs), "{:.1f}×", detail, most=2)

    with tempfile.TemporaryDirectory() as folder:
        mjcf = Path(folder, "same.xml")
        mjcf.write_text(Scene(file).spec.to_xml(), "utf-8")
        theirs = again(lambda: mujoco.MjModel.from_xml_path(str(mjcf)))
        model, task = again(lambda: Scene(file).compile()), again(lambda: Stand(str(file)))
        row("file to model, again in one process", model, theirs)
        row("file to task, again in one process", task, theirs)
        works = f"load_time.Stand({str(file)!r})", f"mujoco.MjModel.from_xml_path({str(mjcf)!r})"
        rounds = [[in_new_process(work) for work in works] for _ in range(ROUNDS)]
        row("file to task, in a new process", *map(list, zip(*rounds, strict=True)))
