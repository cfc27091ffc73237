"""Models of cells that pool T4 and T5. They follow published descriptions, and not the connectome.

Each takes the two arrays of `opponents`, which are `(..., 2, 721)` for the left and the right eye.
"""

import numpy as np

from haltere._util.checks import Array
from haltere.fly.connectome.wiring import PLACES

MOTION = [f"T{n}{way}" for n in (4, 5) for way in "abcd"]
"""In the eye's image, a prefers motion to the left, b to the right, c up and d down."""
_INNER = (abs(PLACES) < 12).astype(np.float32)  # cells at the rim lack some of their inputs
_REACH, _HALF_WIDTH = 6.5, 2.2  # of an arm of LPLC2, in columns of about 4.6°
_SPACING = 3.0  # columns between units
_ROWS, _COLUMNS = np.mgrid[-4:5, -4:5]
_LATTICE = _SPACING * (_COLUMNS + _ROWS * np.exp(1j * np.pi / 3)).ravel()
CENTRES = _LATTICE[abs(_LATTICE) < 9.1]
"""Of the units of LPLC2 in the eye's image, as `wiring.PLACES` gives places."""


def _arms() -> Array:
    """`(4, 721, units)`: the arms to the left, to the right, up and down."""
    along = (PLACES[:, None] - CENTRES) / np.array([-1, 1, 1j, -1j])[:, None, None]
    inside = (along.real > 0.4) & (along.real < _REACH) & (abs(along.imag) < _HALF_WIDTH)
    inside &= abs(PLACES[:, None]) < 12.5
    return (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)


_ARMS = _arms()


def opponents(cells: Array) -> tuple[Array, Array]:
    """Rightward less leftward motion, and up less down, from `(..., 8, 721)` of `MOTION`."""
    active = np.maximum(cells, 0)
    a, b, c, d = np.moveaxis(active[..., :4, :] + active[..., 4:, :], -2, 0)
    return b - a, c - d


def horizontal_system(right: Array, up: Array) -> Array:
    """`(..., 2)`: excited by motion from front to back over its eye, inhibited by the reverse."""
    return _mean(right) * np.array([-1, 1], np.float32)


def vertical_system(right: Array, up: Array) -> Array:
    """`(..., 2)`: excited by downward motion all over its eye, and inhibited by upward."""
    return -_mean(up)


def looming_detectors(right: Array, up: Array) -> Array:
    """`(..., 2, units)`. After Klapoetke et al. (2017), each has four arms in a cross 60° wide.

    Motion outward excites an arm, and motion inward inhibits it. A unit gives the geometric mean of
    its arms, so that it needs all four.
    """
    ways = zip((-right, right, up, -up), _ARMS, strict=True)
    return np.prod([np.einsum("...c,cu", way, arm).clip(0) for way, arm in ways], axis=0) ** 0.25


def _mean(columns: Array) -> Array:
    return (columns * _INNER).sum(axis=-1) / _INNER.sum()


READOUTS = {"HS": horizontal_system, "VS": vertical_system, "LPLC2": looming_detectors}
