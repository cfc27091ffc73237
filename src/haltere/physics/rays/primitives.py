"""Rays against planes, spheres, capsules, ellipsoids, cylinders and boxes, a tile at a time.

Every loop over a tile is free of branches and works on one array at constant offsets, which is
what lets LLVM prove that it may use SIMD. A miss is a NaN, which fails every comparison.
"""

from typing import Any

import numpy as np

from haltere._checks import Array
from haltere._jit import kernel
from haltere.physics.rays.layout import (
    BOX,
    CAPSULE,
    CYLINDER,
    DIRECTION,
    DISTANCE,
    ELLIPSOID,
    FAR,
    GEOM,
    HFIELD,
    MESH,
    NEAR,
    NORMAL,
    OFFSET,
    ORIGIN,
    PLANE,
    RAY,
    SIZE,
    TILE,
    UV,
)

F = Any  # a float32

# The work array holds the tile's rays and nearest hits, then the rays in the axes of one shape.
# Those start where they pass closest to its centre, SHIFT along the ray: a small, distant shape
# would otherwise be lost to rounding. Last come the distance to that shape and its normal.
_HITS, _LOCAL, _SHIFT, _FOUND, _ROWS = RAY, RAY + UV, RAY + UV + 6, RAY + UV + 7, RAY + UV + 11
WORK = _ROWS * TILE
_ZERO, _ONE, _TINY, _MISS = np.float32(0), np.float32(1), np.float32(1e-18), np.float32(np.nan)


@kernel
def intersect(
    rays: Array, kinds: Array, shapes: Array, starts: Array, listed: Array, see_out: bool,
    hits: Array, w: Array,
) -> None:  # fmt: skip
    """Fill `hits` with the nearest primitive along each ray."""
    for e in range(len(hits)):
        own = e % len(rays)
        for t in range(hits.shape[1]):
            for c in range(RAY):
                for k in range(TILE):
                    w[c * TILE + k] = rays[own, t, c, k]
            for k in range(TILE):
                w[(_HITS + DISTANCE) * TILE + k] = w[FAR * TILE + k]
                w[(_HITS + GEOM) * TILE + k] = -_ONE
                _put(w, _HITS + NORMAL, k, _ZERO, _ZERO, _ONE)
            for i in range(starts[e, t], starts[e, t + 1]):
                g = listed[i]
                kind = kinds[g]
                if kind == HFIELD or kind >= MESH:
                    continue
                s = shapes[e, g]
                m = s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8]
                x, y, z = s[SIZE], s[SIZE + 1], s[SIZE + 2]
                shift = _ZERO if kind == PLANE else _ONE
                _localise(w, m, s[OFFSET], s[OFFSET + 1], s[OFFSET + 2], shift)
                if kind == PLANE:
                    _plane(w, x, y)
                elif kind == CAPSULE:
                    _capsule(w, x, y, see_out)
                elif kind == CYLINDER:
                    _cylinder(w, x, y, see_out)
                elif kind == BOX:
                    _box(w, x, y, z, see_out)
                elif kind == ELLIPSOID:
                    _ellipsoid(w, x, y, z, see_out)
                else:
                    _ellipsoid(w, x, x, x, see_out)
                _keep_nearer(w, m, np.float32(g))
            for c in range(UV):
                for k in range(TILE):
                    hits[e, t, c, k] = w[(_HITS + c) * TILE + k]


@kernel
def _get(w: Array, row: int, k: int) -> tuple[F, F, F]:
    return w[row * TILE + k], w[(row + 1) * TILE + k], w[(row + 2) * TILE + k]


@kernel
def _put(w: Array, row: int, k: int, x: F, y: F, z: F) -> None:
    w[row * TILE + k], w[(row + 1) * TILE + k], w[(row + 2) * TILE + k] = x, y, z


@kernel
def _localise(w: Array, m: tuple[F, ...], px: F, py: F, pz: F, shift: F) -> None:
    for k in range(TILE):
        a, b, c = _get(w, ORIGIN, k)
        x = m[0] * a + m[1] * b + m[2] * c + px
        y = m[3] * a + m[4] * b + m[5] * c + py
        z = m[6] * a + m[7] * b + m[8] * c + pz
        a, b, c = _get(w, DIRECTION, k)
        dx = m[0] * a + m[1] * b + m[2] * c
        dy = m[3] * a + m[4] * b + m[5] * c
        dz = m[6] * a + m[7] * b + m[8] * c
        t = -shift * (x * dx + y * dy + z * dz)
        _put(w, _LOCAL, k, x + t * dx, y + t * dy, z + t * dz)
        _put(w, _LOCAL + 3, k, dx, dy, dz)
        w[_SHIFT * TILE + k] = t


@kernel
def _keep_nearer(w: Array, m: tuple[F, ...], geom: F) -> None:
    for k in range(TILE):
        t = w[_FOUND * TILE + k] + w[_SHIFT * TILE + k]
        best, held = w[(_HITS + DISTANCE) * TILE + k], w[(_HITS + GEOM) * TILE + k]
        nearer = (t >= w[NEAR * TILE + k]) & (t < best)
        a, b, c = _get(w, _FOUND + 1, k)
        x, y, z = _get(w, _HITS + NORMAL, k)
        w[(_HITS + DISTANCE) * TILE + k] = _pick(nearer, t, best)
        w[(_HITS + GEOM) * TILE + k] = _pick(nearer, geom, held)
        x = _pick(nearer, m[0] * a + m[3] * b + m[6] * c, x)
        y = _pick(nearer, m[1] * a + m[4] * b + m[7] * c, y)
        z = _pick(nearer, m[2] * a + m[5] * b + m[8] * c, z)
        _put(w, _HITS + NORMAL, k, x, y, z)


@kernel
def _pick(condition: bool, yes: F, no: F) -> F:
    return yes if condition else no


@kernel
def _side(w: Array, k: int, enter: F, leave: F, see_out: bool) -> F:
    """Where a ray first meets a convex shape that it is in from `enter` to `leave`."""
    outside = see_out | (enter + w[_SHIFT * TILE + k] >= w[NEAR * TILE + k])
    return _pick(enter <= leave, _pick(outside, enter, leave), _MISS)


@kernel
def _slab(start: F, step: F, half: F) -> tuple[F, F]:
    rate = _ONE / _pick(abs(step) > _TINY, step, _TINY)
    edge = _pick(rate > 0, half, -half)
    return (-edge - start) * rate, (edge - start) * rate


@kernel
def _tube(x: F, y: F, dx: F, dy: F, radius: F) -> tuple[F, F]:
    """The stretch within `radius` of the z axis."""
    dx = _pick(abs(dx) + abs(dy) > np.float32(1e-9), dx, np.float32(1e-9))
    a, b, cross = dx * dx + dy * dy, x * dx + y * dy, x * dy - y * dx
    root, rate = np.sqrt(a * radius * radius - cross * cross), _ONE / a
    return (-b - root) * rate, (root - b) * rate


@kernel
def _plane(w: Array, half_x: F, half_y: F) -> None:
    half_x, half_y = (
        _pick(half_x > 0, half_x, np.float32(np.inf)),
        _pick(half_y > 0, half_y, np.float32(np.inf)),
    )
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        t = -z / dz
        within = (dz < -_TINY) & (abs(x + t * dx) <= half_x) & (abs(y + t * dy) <= half_y)
        w[_FOUND * TILE + k] = _pick(within, t, _MISS)
        _put(w, _FOUND + 1, k, _ZERO, _ZERO, _ONE)


@kernel
def _ellipsoid(w: Array, rx: F, ry: F, rz: F, see_out: bool) -> None:
    sx, sy, sz = _ONE / rx, _ONE / ry, _ONE / rz
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        x, y, z, dx, dy, dz = x * sx, y * sy, z * sz, dx * sx, dy * sy, dz * sz
        a, b = dx * dx + dy * dy + dz * dz, x * dx + y * dy + z * dz
        p, q, r = y * dz - z * dy, z * dx - x * dz, x * dy - y * dx
        root, rate = np.sqrt(a - (p * p + q * q + r * r)), _ONE / a
        t = w[_FOUND * TILE + k] = _side(w, k, (-b - root) * rate, (root - b) * rate, see_out)
        _put(w, _FOUND + 1, k, (x + t * dx) * sx, (y + t * dy) * sy, (z + t * dz) * sz)


@kernel
def _cap(x: F, y: F, z: F, dx: F, dy: F, dz: F, t: F, radius: F, half: F, sign: F) -> F:
    """A crossing `t` of a capsule's endless tube, moved to the end's sphere if it is beyond it."""
    height = z + t * dz
    z -= _pick(height > 0, half, -half)
    p, q, r = y * dz - z * dy, z * dx - x * dz, x * dy - y * dx
    root = np.sqrt(radius * radius - (p * p + q * q + r * r))
    return _pick(abs(height) > half, sign * root - (x * dx + y * dy + z * dz), t)


@kernel
def _capsule(w: Array, radius: F, half: F, see_out: bool) -> None:
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        enter, leave = _tube(x, y, dx, dy, radius)
        enter = _cap(x, y, z, dx, dy, dz, enter, radius, half, -_ONE)
        leave = _cap(x, y, z, dx, dy, dz, leave, radius, half, _ONE)
        t = w[_FOUND * TILE + k] = _side(w, k, enter, leave, see_out)
        z += t * dz
        z = _pick(abs(z) > half, z - _pick(z > 0, half, -half), _ZERO)
        _put(w, _FOUND + 1, k, x + t * dx, y + t * dy, z)


@kernel
def _cylinder(w: Array, radius: F, half: F, see_out: bool) -> None:
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        (enter, leave), (low, high) = _tube(x, y, dx, dy, radius), _slab(z, dz, half)
        enter, leave = _pick(low > enter, low, enter), _pick(high < leave, high, leave)
        t = w[_FOUND * TILE + k] = _side(w, k, enter, leave, see_out)
        end = _pick((t == low) | (t == high), _ONE, _ZERO)
        wall = _ONE - end
        _put(w, _FOUND + 1, k, wall * (x + t * dx), wall * (y + t * dy), end * (z + t * dz))


@kernel
def _box(w: Array, hx: F, hy: F, hz: F, see_out: bool) -> None:
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        (x0, x1), (y0, y1), (z0, z1) = _slab(x, dx, hx), _slab(y, dy, hy), _slab(z, dz, hz)
        enter, leave = _pick(x0 > y0, x0, y0), _pick(x1 < y1, x1, y1)
        enter, leave = _pick(z0 > enter, z0, enter), _pick(z1 < leave, z1, leave)
        t = w[_FOUND * TILE + k] = _side(w, k, enter, leave, see_out)
        x = _pick((t == x0) | (t == x1), x + t * dx, _ZERO)
        y = _pick((t == y0) | (t == y1), y + t * dy, _ZERO)
        z = _pick((t == z0) | (t == z1), z + t * dz, _ZERO)
        _put(w, _FOUND + 1, k, x, y, z)
