"""How many of a collection's URDFs step with their stated mass, and how long a humanoid loads.

    python benchmarks/files/makers.py [FOLDER ...] [--humanoid FILE ...] [--verbose]

Without arguments it takes the `example-robot-data` package, and two humanoids from it.
"""

import argparse
import importlib.metadata
import re
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import finish, report
from load_time import report_load_time

import haltere

STEPS = 25
AT_ONCE, REPAIRED, LACKING, NO_ROBOT, FAILED = (
    "at once",
    "after repair_inertia()",
    "lack a collision mesh",
    "have no link",
    "fail",
)


class Hold(haltere.ManagedEnvironment):
    """Any robot, free above a floor if its file allows, with a servo on each joint."""

    def __init__(self, file: Path, repair: bool = False, **options: object) -> None:
        super().__init__(file, dt=0.02, num_threads=1, **options)
        self.repair = repair

    def config(self) -> None:
        if self.repair:
            self.scene.repair_inertia()
        self.scene.add_floor()
        spec = self.scene.spec
        for root in spec.worldbody.bodies:
            free = len(spec.worldbody.bodies) == 1 and not root.joints
            haltere.Entity(
                self, re.escape(root.name), free=free, pos=(0, 0, 2), self_collision=False
            )
        followers = {equality.name1 for equality in spec.equalities}
        joints = [
            re.escape(joint.name)
            for joint in spec.joints
            if joint.type.name in ("mjJNT_HINGE", "mjJNT_SLIDE") and joint.name not in followers
        ]
        if joints:
            haltere.PositionActionManager(self, joints, kp=40, kv=1)
        haltere.ObservationManager(self, {"time": {"fn": lambda env: env.world.time[:, None]}})


def text_of(file: Path) -> str:
    return re.sub(r"<!--.*?-->", "", file.read_text("utf-8", "replace"), flags=re.DOTALL)


def stated_mass(file: Path) -> float:
    """From the text alone, so that it owes nothing to the reader."""
    links = re.findall(r"<link\s[^>]*[^/]>.*?</link>", text_of(file), re.DOTALL)
    masses = [re.search(r"""<mass\s+value\s*=\s*["'](.*?)["']""", link) for link in links]
    return sum(float(mass[1]) for mass in masses if mass)


def step(file: Path, repair: bool) -> None:
    env = Hold(file, repair)
    env.reset(seed=0)
    for _ in range(STEPS):
        env.step(np.zeros(env.action_space.shape))
    if env.world.fault_counts:
        raise ValueError(f"it diverges: {dict(env.world.fault_counts)}")
    model, stated = env.world.model, stated_mass(file)
    allowed = 1e-9 * stated + repair * 1e-3 * model.njnt  # a repair may add a gram to a moving part
    if abs(model.body_mass.sum() - stated) > allowed:
        raise ValueError(f"it weighs {model.body_mass.sum():g} kg, and its file says {stated:g}")


def attempt(file: Path) -> tuple[str, str]:
    """The outcome, and what Haltere said."""
    if "<link" not in text_of(file):
        return NO_ROBOT, ""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            try:
                step(file, repair=False)
                outcome = AT_ONCE
            except ValueError as error:
                if "repair_inertia()" not in str(error):
                    raise
                step(file, repair=True)
                outcome = REPAIRED
        except FileNotFoundError as error:
            return LACKING, str(error)
        except ValueError as error:
            return FAILED, str(error)
    return outcome, next((str(w.message) for w in said if "its looks" in str(w.message)), "")


def report_collection(folder: Path, verbose: bool) -> None:
    counts, incomplete = Counter(), 0
    for file in sorted(folder.rglob("*.urdf")):
        outcome, message = attempt(file)
        counts[outcome] += 1
        incomplete += outcome in (AT_ONCE, REPAIRED) and bool(message)
        if verbose:
            print(f"{file.relative_to(folder)}: {outcome}. {message}", file=sys.stderr)
    if not counts:
        sys.exit(f"there is no URDF in {folder}")
    stepped = counts[AT_ONCE] + counts[REPAIRED]
    detail = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    detail += f". Of all {counts.total()} files, {stepped / counts.total():.0%} step"
    detail += f", {incomplete} of them without some visual mesh or texture"
    share = stepped / max(counts.total() - counts[LACKING], 1)
    work = f"URDFs of `{folder.name}` that step, of those that have their collision meshes"
    report(work, share, "{:.0%}", detail, least=0.95)


def example_robots() -> Path:
    package = importlib.metadata.distribution("example-robot-data")
    return Path(package.locate_file("cmeel.prefix/share/example-robot-data"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--humanoid", action="append", type=Path, default=[], metavar="FILE")
    parser.add_argument("--verbose", action="store_true", help="print each file's outcome")
    options = parser.parse_args()
    if not options.folders and not options.humanoid:
        options.folders = [folder := example_robots()]
        options.humanoid = [
            folder / "robots/g1_description/urdf/g1_29dof_rev_1_0.urdf",
            folder / "robots/talos_data/robots/talos_reduced.urdf",
        ]
    for folder in options.folders:
        report_collection(folder.resolve(), options.verbose)
    for file in options.humanoid:
        report_load_time(file.resolve())
    finish()
