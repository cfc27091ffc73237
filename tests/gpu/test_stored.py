"""States that version 0.1.0 saved, under wrappers and on a device, continue as they did then."""

import gzip
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

from haltere import MetricsManager

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    ("name", "tolerance"), [("blocks", 0), ("device", 1e-4), ("terrain", 1e-2)]
)
def test_a_released_state_continues(name, tolerance):
    state, expected = pickle.loads(gzip.decompress((STORED / "states.pickle.gz").read_bytes()))[
        name
    ]
    env = runpy.run_path(STORED / "states.py")["STATES"][name]()
    env.set_state(state)
    for _ in range(3):
        observation = env.step(np.full(env.action_space.shape, 0.3))[0]
    np.testing.assert_allclose(np.asarray(observation), expected, 0, tolerance)


def test_a_released_state_of_a_device_fits_its_task_with_metrics_added():
    stored = runpy.run_path(STORED / "states.py")

    class Measured(stored["Learning"]):
        def config(self):
            MetricsManager(self, {"x": {"fn": lambda: self.world.qpos[:, 0]}})
            super().config()

    states = pickle.loads(gzip.decompress((STORED / "states.pickle.gz").read_bytes()))
    state, expected = states["device"]
    env = Measured(device="warp-cpu", **stored["SHORT"])
    env.set_state(state)
    for _ in range(3):
        observation = env.step(np.full(env.action_space.shape, 0.3))[0]
    np.testing.assert_allclose(np.asarray(observation), expected, 0, 1e-4)
