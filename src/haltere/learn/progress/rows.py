"""The entries of a training's history that a task names.

Ray's workers import this file, so it must not load torch.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from haltere._util.checks import Array
from haltere.env.batch import BatchEnv
from haltere.managers.curriculum import CurriculumManager
from haltere.managers.metrics import MetricsManager

if TYPE_CHECKING:
    from haltere.learn.ray.env import RayVectorEnv

METRIC = "Metric/"
CURRICULUM = "Curriculum/"


def units_of(env: "BatchEnv | RayVectorEnv") -> dict[str, str]:
    """Each entry's unit: first the metrics', and then the curriculum's."""
    if not isinstance(env, BatchEnv):
        return env.map(lambda batch, _: units_of(batch))[0]
    metrics = [term for own in env.managers_of(MetricsManager) for term in own.terms.values()]
    levels = [term for own in env.managers_of(CurriculumManager) for term in own.terms.values()]
    units = {f"{METRIC}{term.name}": term.unit for term in metrics}
    return units | {f"{CURRICULUM}{term.name}": term.unit for term in levels}


def episode_means(env: "BatchEnv | RayVectorEnv") -> list[Array]:
    """For each metric, its mean over each environment's episode so far."""
    if not isinstance(env, BatchEnv):
        return list(np.concatenate(env.map(lambda batch, _: episode_means(batch)), axis=1))
    managers = env.managers_of(MetricsManager)
    return [means for manager in managers for means in manager.episode_means().values()]


def latest(history: Sequence[Mapping[str, float]], units: Mapping[str, str]) -> dict[str, str]:
    """The last value of each of these entries that has had one, as text with its unit."""
    texts = {}
    for key, unit in units.items():
        values = (row.get(key, math.nan) for row in reversed(history))
        if (value := next((v for v in values if not math.isnan(v)), None)) is not None:
            texts[key] = f"{value:.3g} {unit}".strip()
    return texts
