"""Outputs recorded from FlyGym 1.3.2. Tests that need them skip where they are absent."""

import json
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).parents[2] / "shared" / "reference" / "fly"


def recorded(name):
    if not (file := FOLDER / name).exists():
        pytest.skip(f"{name} is not here")
    return json.loads(file.read_text()) if file.suffix == ".json" else np.load(file)
