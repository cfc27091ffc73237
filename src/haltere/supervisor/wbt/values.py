"""Fields' values, from a file or from a supervisor, checked against their types.

A value is never changed in place. A vector is a tuple, a list of numbers or of vectors is an array
with a row for each, and any other list is a tuple.
"""

from typing import Any

import numpy as np

from haltere._util.checks import Array, numeric
from haltere._util.names import unknown
from haltere.supervisor.wbt.syntax import Given, Written

WIDTHS = {"Int32": 1, "Float": 1, "Vec2f": 2, "Vec3f": 3, "Rotation": 4, "Color": 3}
"""How many numbers make one value."""
_OTHERS: dict[str, tuple[type, str]] = {
    "Bool": (bool, "TRUE or FALSE"),
    "String": (str, "text in double quotes"),
    "Node": (Written, "a node"),
}
_KINDS = [f"{many}{single}" for many in ("SF", "MF") for single in (*WIDTHS, *_OTHERS)]
_LARGEST = 1e20  # so that a mass times a length squared is a number too


def read_value(kind: str, name: str, given: Given) -> Any:
    """Nodes stay as they are written. An SFNode is a tuple too, of one node or none."""
    try:
        if kind not in _KINDS:
            raise ValueError(unknown("type", kind, _KINDS))
        if kind[2:] in WIDTHS:
            runs = [item for item in given.items if isinstance(item, np.ndarray)]
            if len(runs) < len(given.items):
                raise ValueError(f"{name} is an {kind}, and takes only numbers")
            return numbers_of(kind, name, np.concatenate([np.empty(0), *runs]))
        wanted, described = _OTHERS[kind[2:]]
        items = tuple(item for item in given.items if item is not None or wanted is not Written)
        if not all(isinstance(item, wanted) for item in items):
            raise ValueError(f"{name} is an {kind}, and takes {described}")
        if kind.startswith("SF") and len(given.items) != 1:
            raise ValueError(f"{name} is an {kind}, and takes one value, not {len(given.items)}")
        return items if kind.startswith("MF") or wanted is Written else items[0]
    except ValueError as error:
        raise given.where.error(str(error)) from None


def checked(kind: str, name: str, value: object) -> Any:
    """One value that a supervisor gives, for a field of this SF type."""
    if kind[2:] in WIDTHS:
        return numbers_of(kind, name, numeric(name, value).astype(float).ravel())
    return bool(value) if kind == "SFBool" else str(value)


def numbers_of(kind: str, name: str, numbers: Array) -> Any:
    width, single = WIDTHS[kind[2:]], kind.startswith("SF")
    if len(numbers) != width if single else len(numbers) % width:
        wanted = width if single else f"a multiple of {width}"
        plural = "s" * (width > 1)
        raise ValueError(f"{name} is an {kind} of {wanted} number{plural}, but has {len(numbers)}")
    if not (np.abs(numbers) <= _LARGEST).all():
        raise ValueError(f"the numbers of {name} must be finite, and at most {_LARGEST:g}")
    if kind.endswith("Int32"):
        if (numbers % 1).any() or (np.abs(numbers) >= 2**31).any():
            raise ValueError(f"{name} is an {kind}, and takes whole numbers of 32 bits")
        numbers = numbers.astype(int)
    if kind == "SFRotation" and numbers[3] and not np.linalg.norm(numbers[:3]):
        raise ValueError(f"{name} is an axis, which cannot be zero, and an angle")
    if single:
        return tuple(numbers.tolist()) if width > 1 else numbers.item()
    return numbers.reshape(-1, width) if width > 1 else numbers
