"""Record how FlyGym 1.3.2 walks, into `flygym_walks.json`. It takes about an hour.

Run it with a Python that has `flygym-gymnasium==1.3.2` and `networkx`. Cases that the file
already has are kept. The model and the controller are FlyGym's own. Only its observation is
replaced, by one that holds just what the controller reads, and `--check` shows that this
changes nothing.
"""

import json
import sys
from pathlib import Path

import mujoco
import numpy as np
from flygym_gymnasium import Fly, SingleFlySimulation, arena
from flygym_gymnasium.examples.locomotion import HybridTurningController
from flygym_gymnasium.preprogrammed import default_leg_sensor_placements

FILE = Path(__file__).with_suffix(".json")
SEEDS, STEPS = 6, 10_000
ROUGH = (1, 1), (1.2, 0.4)
DRIVES = {
    "FlatTerrain": [
        *ROUGH,
        *[(-0.4, 1.2), (-1, -1), (0.5, 0.5), (1.4, 1.4), (1.4, -1.2), (0, 1), (-1.2, -0.4)],
        *[(0.8, 1.4), (0.4, -0.4), (-1.2, 0.4), (0.8, -0.8), (-0.5, -0.5), (0.2, 0.6), (1.4, 0)],
        *[(0, -1.2), (1.2, -0.4)],
    ],
    "BlocksTerrain": ROUGH,
    "GappedTerrain": ROUGH,
    "MixedTerrain": ROUGH,
}


class Unobserved(SingleFlySimulation):
    """It makes the calls to MuJoCo that FlyGym makes, less a second search for contacts."""

    def resolve_names(self) -> None:
        self.mj_model = self.physics.model.ptr
        self.mj_data = self.physics.data.ptr
        self.shins = [self.mj_model.body(name).id for name in self.fly.contact_sensor_placements]
        self.feet = self.shins[5::6]
        self.thorax = self.physics.bind(self.fly.thorax).element_id
        self.motors = self.physics.bind(self.fly.actuators).element_id
        self.pads = self.physics.bind(self.fly.adhesion_actuators).element_id

    def get_observation(self) -> dict[str, np.ndarray]:
        data = self.mj_data
        return {
            "fly": data.xipos[[self.thorax]].astype(np.float32),
            "end_effectors": data.xipos[self.feet].astype(np.float32),
            "contact_forces": data.cfrc_ext[self.shins, 3:].astype(np.float32),
            "fly_orientation": data.xmat[self.thorax, ::3].astype(np.float32),
        }

    def step(self, action: dict[str, np.ndarray]) -> tuple:
        self.mj_data.ctrl[self.motors] = action["joints"]
        self.mj_data.ctrl[self.pads] = action["adhesion"]
        mujoco.mj_step2(self.mj_model, self.mj_data)
        mujoco.mj_step1(self.mj_model, self.mj_data)
        mujoco.mj_forwardSkip(self.mj_model, self.mj_data, mujoco.mjtStage.mjSTAGE_VEL, 0)
        return None, 0, False, False, {}


class Quick(HybridTurningController, Unobserved):
    """FlyGym's controller, on top of the class above."""


def make(kind: type, terrain: str) -> HybridTurningController:
    fly = Fly(enable_adhesion=True, contact_sensor_placements=default_leg_sensor_placements)
    return kind(fly=fly, cameras=[], arena=getattr(arena, terrain)())


def walk(sim: Quick, drive: tuple[float, float], seed: int) -> dict[str, float | bool]:
    """The thorax's shift in mm and its turn in degrees, over 1 s from a reset."""
    start = sim.reset(seed=seed)[0]["fly"][0]
    sim.retraction_persistence_counter[:] = 0  # which FlyGym's reset forgets
    sim.resolve_names()
    axes = []
    for _ in range(STEPS):
        sim.step(np.array(drive, float))
        axes.append(sim.mj_data.xmat[sim.thorax].copy())
    axes = np.array(axes)
    x, y, _ = sim.mj_data.xipos[sim.thorax] - start
    heading = np.degrees(np.unwrap(np.arctan2(axes[:, 3], axes[:, 0]))[-1])
    return {
        "x": round(x, 2),
        "y": round(y, 2),
        "heading": round(heading, 1),
        "overturned": bool(axes[:, 8].min() < 0),
        "diverged": bool(sim.mj_data.warning.number.any()),
    }


def record() -> None:
    cases = json.loads(FILE.read_text()) if FILE.exists() else []
    for terrain, drives in DRIVES.items():
        done = [tuple(case["drive"]) for case in cases if case["terrain"] == terrain]
        if not (wanted := [drive for drive in drives if drive not in done]):
            continue
        sim = make(Quick, terrain)
        for drive in wanted:
            runs = [walk(sim, drive, seed) for seed in range(SEEDS)]
            columns = {key: [run[key] for run in runs] for key in runs[0]}
            cases.append({"terrain": terrain, "drive": drive} | columns)
            FILE.write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")


def check() -> None:
    quick, untouched = make(Quick, "FlatTerrain"), make(HybridTurningController, "FlatTerrain")
    quick.reset(seed=0)
    quick.resolve_names()
    untouched.reset(seed=0)
    for _ in range(2000):
        for sim in quick, untouched:
            sim.step(np.array([-0.4, 1.2]))
    difference = abs(quick.physics.data.qpos - untouched.physics.data.qpos).max()
    print(f"After 2,000 steps of a pivot, qpos differs from FlyGym's by at most {difference}")


if __name__ == "__main__":
    check() if "--check" in sys.argv else record()
