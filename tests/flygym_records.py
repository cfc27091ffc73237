"""Outputs recorded from FlyGym 1.3.2 and flyvis 1.2.0. Their tests skip where they are absent."""

import json
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).parents[2] / "shared" / "reference"


def recorded(name, peer="fly"):
    if not (file := FOLDER / peer / name).exists():
        pytest.skip(f"{name} is not here")
    return json.loads(file.read_text()) if file.suffix == ".json" else np.load(file)
