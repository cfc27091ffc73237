"""Rays against planes, spheres, capsules, ellipsoids, cylinders and boxes, a tile at a time.

Every loop over a tile is free of branches and works on one array at constant offsets, which is
what lets LLVM prove that it may use SIMD. A miss is a NaN, which fails every comparison.
"""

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
from haltere.physics.rays.simd import F, pick

# The work array holds the tile's rays and nearest hits, then the rays in the axes of one shape.
# Those start where they pass closest to its centre, SHIFT along the ray: a small, distant shape
# would otherwise be lost to rounding. Last come the distance to that shape and its normal.
_HITS, _LOCAL, _SHIFT, _FOUND, _ROWS = RAY, RAY + UV, RAY + UV + 6, RAY + UV + 7, RAY + UV + 11
_BEST, _HELD = (_HITS + DISTANCE) * TILE, (_HITS + GEOM) * TILE
WORK = _ROWS * TILE
_ZERO, _ONE, _TINY, _MISS = np.float32(0), np.float32(1), np.float32(1e-18), np.float32(np.nan)


@kernel
def intersect(
    rays: Array, kinds: Array, shapes: Array, starts: Array, listed: Array, see_out: bool,
    hits: Array, normals: bool, w: Array,
) -> None:  # fmt: skip
    """Fill `hits` with the nearest primitive along each ray, and its normal if asked."""
    for e in range(len(hits)):
        own = e % len(rays)
        for t in range(hits.shape[1]):
            for c in range(RAY):
                for k in range(TILE):
                    w[c * TILE + k] = rays[own, t, c, k]
            for k in range(TILE):
                w[_BEST + k], w[_HELD + k] = w[FAR * TILE + k], -_ONE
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
                if normals:
                    _keep_normal(w, m)
                _keep_nearer(w, np.float32(g))
            for c in range(UV if normals else NORMAL):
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
def _nearer(w: Array, k: int) -> tuple[bool, F]:
    t = w[_FOUND * TILE + k] + w[_SHIFT * TILE + k]
    return (t >= w[NEAR * TILE + k]) & (t < w[_BEST + k]), t


@kernel
def _keep_nearer(w: Array, geom: F) -> None:
    for k in range(TILE):
        nearer, t = _nearer(w, k)
        w[_BEST + k], w[_HELD + k] = pick(nearer, t, w[_BEST + k]), pick(nearer, geom, w[_HELD + k])


@kernel
def _keep_normal(w: Array, m: tuple[F, ...]) -> None:
    for k in range(TILE):
        nearer, _ = _nearer(w, k)
        (a, b, c), (x, y, z) = _get(w, _FOUND + 1, k), _get(w, _HITS + NORMAL, k)
        x = pick(nearer, m[0] * a + m[3] * b + m[6] * c, x)
        y = pick(nearer, m[1] * a + m[4] * b + m[7] * c, y)
        z = pick(nearer, m[2] * a + m[5] * b + m[8] * c, z)
        _put(w, _HITS + NORMAL, k, x, y, z)


@kernel
def _side(w: Array, k: int, enter: F, leave: F, see_out: bool) -> F:
    """Where a ray first meets a convex shape that it is in from `enter` to `leave`."""
    outside = see_out | (enter + w[_SHIFT * TILE + k] >= w[NEAR * TILE + k])
    return pick(enter <= leave, pick(outside, enter, leave), _MISS)


@kernel
def _slab(start: F, step: F, half: F) -> tuple[F, F]:
    rate = _ONE / pick(abs(step) > _TINY, step, _TINY)
    edge = pick(rate > 0, half, -half)
    return (-edge - start) * rate, (edge - start) * rate


@kernel
def _tube(x: F, y: F, dx: F, dy: F, radius: F) -> tuple[F, F]:
    """The stretch within `radius` of the z axis."""
    dx = pick(abs(dx) + abs(dy) > np.float32(1e-9), dx, np.float32(1e-9))
    a, b, cross = dx * dx + dy * dy, x * dx + y * dy, x * dy - y * dx
    root, rate = np.sqrt(a * radius * radius - cross * cross), _ONE / a
    return (-b - root) * rate, (root - b) * rate


@kernel
def _plane(w: Array, half_x: F, half_y: F) -> None:
    half_x, half_y = (
        pick(half_x > 0, half_x, np.float32(np.inf)),
        pick(half_y > 0, half_y, np.float32(np.inf)),
    )
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        t = -z / dz
        within = (dz < -_TINY) & (abs(x + t * dx) <= half_x) & (abs(y + t * dy) <= half_y)
        w[_FOUND * TILE + k] = pick(within, t, _MISS)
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
    z -= pick(height > 0, half, -half)
    p, q, r = y * dz - z * dy, z * dx - x * dz, x * dy - y * dx
    root = np.sqrt(radius * radius - (p * p + q * q + r * r))
    return pick(abs(height) > half, sign * root - (x * dx + y * dy + z * dz), t)


@kernel
def _capsule(w: Array, radius: F, half: F, see_out: bool) -> None:
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        enter, leave = _tube(x, y, dx, dy, radius)
        enter = _cap(x, y, z, dx, dy, dz, enter, radius, half, -_ONE)
        leave = _cap(x, y, z, dx, dy, dz, leave, radius, half, _ONE)
        t = w[_FOUND * TILE + k] = _side(w, k, enter, leave, see_out)
        z += t * dz
        z = pick(abs(z) > half, z - pick(z > 0, half, -half), _ZERO)
        _put(w, _FOUND + 1, k, x + t * dx, y + t * dy, z)


@kernel
def _cylinder(w: Array, radius: F, half: F, see_out: bool) -> None:
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        (enter, leave), (low, high) = _tube(x, y, dx, dy, radius), _slab(z, dz, half)
        enter, leave = pick(low > enter, low, enter), pick(high < leave, high, leave)
        t = w[_FOUND * TILE + k] = _side(w, k, enter, leave, see_out)
        end = pick((t == low) | (t == high), _ONE, _ZERO)
        wall = _ONE - end
        _put(w, _FOUND + 1, k, wall * (x + t * dx), wall * (y + t * dy), end * (z + t * dz))


@kernel
def _box(w: Array, hx: F, hy: F, hz: F, see_out: bool) -> None:
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        (x0, x1), (y0, y1), (z0, z1) = _slab(x, dx, hx), _slab(y, dy, hy), _slab(z, dz, hz)
        enter, leave = pick(x0 > y0, x0, y0), pick(x1 < y1, x1, y1)
        enter, leave = pick(z0 > enter, z0, enter), pick(z1 < leave, z1, leave)
        t = w[_FOUND * TILE + k] = _side(w, k, enter, leave, see_out)
        x = pick((t == x0) | (t == x1), x + t * dx, _ZERO)
        y = pick((t == y0) | (t == y1), y + t * dy, _ZERO)
        z = pick((t == z0) | (t == z1), z + t * dz, _ZERO)
        _put(w, _FOUND + 1, k, x, y, z)
