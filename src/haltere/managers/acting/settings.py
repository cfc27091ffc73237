"""Settings given once for all joints, or by pattern."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from haltere._util.checks import Array, number
from haltere._util.names import match

PerName = float | Mapping[str, float]
"""A number, or `{pattern: number}`, where the first pattern that matches a name counts."""
Limits = tuple[float, float] | Mapping[str, tuple[float, float]]


def per_name(
    what: str,
    setting: PerName | Limits | None,
    names: Sequence[str],
    fallback: ArrayLike = np.nan,
    read: Callable[..., ArrayLike] = number,
) -> Array:
    """A value for each name. One that the setting leaves out gets its `fallback`, unless NaN."""
    values = np.array(fallback, np.float64)
    values = values if values.ndim else np.full(len(names), values)
    if isinstance(setting, Mapping):
        for pattern, value in reversed(list(setting.items())):
            try:
                chosen = match("name", pattern, names)
            except ValueError as error:
                raise ValueError(f"{what} applies only to what is driven here: {error}") from None
            values[chosen] = read(f"{what}[{pattern!r}]", value)
    elif read in (number, non_negative) and isinstance(setting, list | tuple | np.ndarray):
        raise ValueError(f"{what} must be a number or {{pattern: value}}, got {setting!r:.80}")
    elif setting is not None:
        values[:] = read(what, setting)
    if missing := [name for name, v in zip(names, values, strict=True) if np.isnan(v).any()]:
        raise ValueError(f"{what} is needed for {', '.join(map(repr, missing))}")
    return values


def non_negative(what: str, value: object) -> float:
    return number(what, value, 0)
