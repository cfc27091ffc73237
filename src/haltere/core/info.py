"""Gymnasium's layout of a batch's `info`: beside each key, `_key` marks who has it."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from array_api_compat import array_namespace

from haltere._util.checks import Array

Info = dict[str, Any]
Observation = Any
"""An array, or a dict of them."""
Space = gymnasium.Space[Observation]


def masked(values: Mapping[str, object], mask: Array) -> Info:
    """`values` for the environments in `mask`, with masks at every level."""
    info: Info = {}
    for key, value in values.items():
        info[key] = masked(value, mask) if isinstance(value, dict) else value
        info[f"_{key}"] = mask & mask  # a copy, of a tensor too
    return info


def masked_where_finite(values: Mapping[str, Array], mask: Array) -> Info:
    """Like `masked`, but an environment does not have a value that is not finite."""
    xp = array_namespace(mask)
    info: Info = {}
    for key, value in values.items():
        finite = xp.isfinite(value)
        info[key] = xp.where(finite, value, 0)
        info[f"_{key}"] = mask & finite
    return info


def narrowed(info: Info, mask: Array) -> Info:
    """`info` for only the environments in `mask`."""
    out: Info = {}
    for key, value in info.items():
        if _is_mask(key, info):
            out[key] = value & mask
        else:
            out[key] = narrowed(value, mask) if isinstance(value, dict) else value
    return out


def objects(values: Mapping[int, object], num_envs: int) -> tuple[Array, Array]:
    """An object array that holds `values`, `None` elsewhere, and its mask."""
    array, mask = np.full(num_envs, None, object), np.zeros(num_envs, np.bool_)
    for row, value in values.items():
        array[row], mask[row] = value, True
    return array, mask


def mapped(
    function: Callable[..., object], observation: Observation, *others: Observation
) -> Observation:
    """`function` of each array of an observation, and of its counterparts in `others`."""
    if not isinstance(observation, dict):
        return function(observation, *others)
    return {k: mapped(function, v, *(o[k] for o in others)) for k, v in observation.items()}


def row_of(batched: Observation, row: int) -> Observation:
    """One environment's part of an observation or an `info`, without masks."""
    if not isinstance(batched, dict):
        return batched[row, ...] if batched.dtype != object else batched[row]
    return {
        key: row_of(value, row)
        for key, value in batched.items()
        if not _is_mask(key, batched) and (f"_{key}" not in batched or batched[f"_{key}"][row])
    }


def _is_mask(key: str, info: Info) -> bool:
    return key.startswith("_") and key[1:] in info
