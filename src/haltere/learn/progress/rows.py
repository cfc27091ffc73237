"""The entries of a training's history that a task names."""

import math
from collections.abc import Mapping, Sequence

METRIC = "Metric/"
CURRICULUM = "Curriculum/"


def latest(history: Sequence[Mapping[str, float]], units: Mapping[str, str]) -> dict[str, str]:
    """The last value of each of these entries that has had one, as text with its unit."""
    texts = {}
    for key, unit in units.items():
        values = (row.get(key, math.nan) for row in reversed(history))
        if (value := next((v for v in values if not math.isnan(v)), None)) is not None:
            texts[key] = f"{value:.3g} {unit}".strip()
    return texts
