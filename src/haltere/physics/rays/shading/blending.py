"""Transparent surfaces, laid over what is behind them as MuJoCo's renderer lays them.

It draws the transparent geoms twice, from near to far and then from far to near. So a geom lets
through the square of `1 - alpha`, as if light crossed both of its walls.
"""

import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere.physics.rays.lanes import LANES, filled, load, some, store
from haltere.physics.rays.layout import ALPHA, DISTANCE, FAR, GEOM, NEAR, PASSED, PASSED_AT, TILE

# Rows of the sums: the colour that each of the two drawings adds, and the share that one lets by.
_FIRST, _SECOND, _CLEAR, SUMS = 0, 3, 6, 7
_FLUSH = 1 + 1e-5  # a tint that lies on an opaque surface counts, however its distance is rounded


@kernel
def begin(rays: Array, opaque: Array, onward: Array, sums: Array) -> None:
    """`onward` gets the rays, cut off at their opaque hits."""
    for e in range(len(sums)):
        for t in range(sums.shape[1]):
            for k in range(0, TILE, LANES):
                for row in range(FAR):
                    store(onward, (e, t, row, k), load(rays, (e % len(rays), t, row, k)))
                store(onward, (e, t, FAR, k), load(opaque, (e, t, DISTANCE, k)) * _FLUSH)
                store(onward, (e, t, PASSED, k), filled(np.inf))
                for row in range(SUMS):
                    store(sums, (e, t, row, k), filled(row == _CLEAR))


@kernel
def add_layer(
    hits: Array, colours: Array, rows: Array, looks: Array, onward: Array, sums: Array
) -> bool:
    """Add the next surface, and start each ray just behind it. Tell whether any ray met one."""
    met = False
    for e in range(len(sums)):
        own = rows[e] % len(looks)
        for t in range(sums.shape[1]):
            for first in range(0, TILE, LANES):
                if not some(load(hits, (e, t, GEOM, first)) >= 0):
                    store(onward, (e, t, FAR, first), filled(0))  # these rays are done
                    continue
                met = True
                for k in range(first, first + LANES):
                    if hits[e, t, GEOM, k] < 0:
                        continue
                    alpha = looks[own, int(hits[e, t, GEOM, k]), ALPHA]
                    for c in range(3):
                        colour, under = colours[e, t, c, k], sums[e, t, _FIRST + c, k]
                        sums[e, t, _FIRST + c, k] = under + alpha * (colour - under)
                        sums[e, t, _SECOND + c, k] += sums[e, t, _CLEAR, k] * alpha * colour
                    sums[e, t, _CLEAR, k] *= np.float32(1) - alpha
                    onward[e, t, PASSED, k] = hits[e, t, GEOM, k]
                    onward[e, t, PASSED_AT, k] = hits[e, t, DISTANCE, k]
                    onward[e, t, NEAR, k] = np.nextafter(
                        hits[e, t, DISTANCE, k], np.float32(np.inf)
                    )
    return met


@kernel
def finish(sums: Array, colours: Array) -> None:
    for e in range(len(sums)):
        for t in range(sums.shape[1]):
            for k in range(0, TILE, LANES):
                clear = load(sums, (e, t, _CLEAR, k))
                for c in range(3):
                    once = load(sums, (e, t, _FIRST + c, k)) + clear * load(colours, (e, t, c, k))
                    store(colours, (e, t, c, k), load(sums, (e, t, _SECOND + c, k)) + clear * once)
