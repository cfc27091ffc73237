"""Rays against planes, spheres, capsules, ellipsoids, cylinders and boxes, a tile at a time.

The loops over a tile follow the rules of `simd`. Each shape gives the distance at which a ray
enters it if `side` is -1, or leaves it if 1. A miss is a NaN, which fails every comparison.
"""

import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere.physics.rays.layout import (
    BLOCK,
    BOX,
    CAPSULE,
    CYLINDER,
    DIRECTION,
    DISTANCE,
    FAR,
    GEOM,
    HFIELD,
    HIT,
    IGNORE,
    MESH,
    NEAR,
    NORMAL,
    OFFSET,
    ORIGIN,
    PLANE,
    RAY,
    SIZE,
    SPHERE,
    TILE,
    UV,
)
from haltere.physics.rays.simd import F, hidden, mad, pick, replace

# The work array holds the tile's rays and nearest hits, then the rays in the axes of one shape.
# Those start where they pass closest to its centre, SHIFT along the ray: a small, distant shape
# would otherwise be lost to rounding. Last come the distance to that shape and its normal.
_HITS, _LOCAL, _SHIFT, _FOUND = RAY, RAY + UV, RAY + UV + 6, RAY + UV + 7
_ENTRY = _FOUND + 4
_BEST, _HELD = (_HITS + DISTANCE) * TILE, (_HITS + GEOM) * TILE
WORK = (_ENTRY + 1) * TILE
_ZERO, _ONE, _TINY, _MISS = np.float32(0), np.float32(1), np.float32(1e-18), np.float32(np.nan)


@kernel
def intersect(
    rays: Array,
    kinds: Array,
    shapes: Array,
    starts: Array,
    listed: Array,
    inside: int,
    hits: Array,
    normals: bool,
    w: Array,
) -> None:
    """Fill `hits` with the nearest primitive along each ray, and its normal if asked."""
    lanes = hidden(TILE)
    flat_rays = rays.reshape(len(rays), rays.shape[1], RAY * TILE)
    flat_hits = hits.reshape(len(hits), hits.shape[1], HIT * TILE)
    for e in range(len(hits)):
        own = e % len(rays)
        for t in range(hits.shape[1]):
            if starts[e, t] == starts[e, t + 1]:
                for k in range(lanes):
                    flat_hits[e, t, DISTANCE * TILE + k] = flat_rays[own, t, FAR * TILE + k]
                for k in range(lanes):
                    flat_hits[e, t, GEOM * TILE + k] = -_ONE
                continue
            for k in range(RAY * lanes):
                w[k] = flat_rays[own, t, k]
            scattered = False
            for k in range(3 * lanes):
                scattered |= w[ORIGIN * TILE + k] != 0
            for k in range(lanes):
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
                _localise(w, m, s[OFFSET], s[OFFSET + 1], s[OFFSET + 2], shift, scattered)
                for side in -_ONE, _ONE:
                    if kind == PLANE:
                        _plane(w, x, y)
                    elif kind == SPHERE:
                        _sphere(w, x, side)
                    elif kind == CAPSULE:
                        _capsule(w, x, y, side)
                    elif kind == CYLINDER:
                        _cylinder(w, x, y, side)
                    elif kind == BOX:
                        _box(w, x, y, z, side)
                    else:
                        _ellipsoid(w, x, y, z, side)
                    if inside == BLOCK:
                        _block(w, side)
                    if normals:
                        _keep_normal(w, m)
                    entered_early = _keep_nearer(w, np.float32(g))
                    if inside == IGNORE or kind == PLANE or not entered_early:
                        break
            for k in range((UV if normals else NORMAL) * lanes):
                flat_hits[e, t, k] = w[_HITS * TILE + k]


@kernel
def _get(w: Array, row: int, k: int) -> tuple[F, F, F]:
    return w[row * TILE + k], w[(row + 1) * TILE + k], w[(row + 2) * TILE + k]


@kernel
def _put(w: Array, row: int, k: int, x: F, y: F, z: F) -> None:
    w[row * TILE + k], w[(row + 1) * TILE + k], w[(row + 2) * TILE + k] = x, y, z


@kernel
def _localise(w: Array, m: tuple[F, ...], px: F, py: F, pz: F, shift: F, scattered: bool) -> None:
    """Unless they are `scattered`, the rays all start at the frame's origin."""
    if scattered:
        for k in range(TILE):
            x, y, z = _turned(w, ORIGIN, k, m)
            _start(w, k, m, x + px, y + py, z + pz, shift)
    else:
        for k in range(TILE):
            _start(w, k, m, px, py, pz, shift)


@kernel
def _dot(a: F, b: F, c: F, x: F, y: F, z: F) -> F:
    return mad(a, x, mad(b, y, c * z))


@kernel
def _turned(w: Array, row: int, k: int, m: tuple[F, ...]) -> tuple[F, F, F]:
    a, b, c = _get(w, row, k)
    return (
        _dot(a, b, c, m[0], m[1], m[2]),
        _dot(a, b, c, m[3], m[4], m[5]),
        _dot(a, b, c, m[6], m[7], m[8]),
    )


@kernel
def _start(w: Array, k: int, m: tuple[F, ...], x: F, y: F, z: F, shift: F) -> None:
    dx, dy, dz = _turned(w, DIRECTION, k, m)
    t = w[_SHIFT * TILE + k] = -shift * _dot(x, y, z, dx, dy, dz)
    _put(w, _LOCAL, k, mad(t, dx, x), mad(t, dy, y), mad(t, dz, z))
    _put(w, _LOCAL + 3, k, dx, dy, dz)


@kernel
def _nearer(w: Array, k: int) -> tuple[bool, F]:
    t = w[_FOUND * TILE + k] + w[_SHIFT * TILE + k]
    return (t >= w[NEAR * TILE + k]) & (t < w[_BEST + k]), t


@kernel
def _keep_nearer(w: Array, geom: F) -> bool:
    """Also tell whether some ray crossed the surface before it began to see."""
    early = False
    for k in range(TILE):
        nearer, t = _nearer(w, k)
        early |= t < w[NEAR * TILE + k]
        w[_BEST + k] = replace(nearer, t, w[_BEST + k])
        w[_HELD + k] = replace(nearer, geom, w[_HELD + k])
    return early


@kernel
def _keep_normal(w: Array, m: tuple[F, ...]) -> None:
    for k in range(TILE):
        nearer, _ = _nearer(w, k)
        (a, b, c), (x, y, z) = _get(w, _FOUND + 1, k), _get(w, _HITS + NORMAL, k)
        x = replace(nearer, _dot(a, b, c, m[0], m[3], m[6]), x)
        y = replace(nearer, _dot(a, b, c, m[1], m[4], m[7]), y)
        z = replace(nearer, _dot(a, b, c, m[2], m[5], m[8]), z)
        _put(w, _HITS + NORMAL, k, x, y, z)


@kernel
def _block(w: Array, side: F) -> None:
    """Note where the rays enter; then put a hit at `near` for those that are inside there."""
    for k in range(TILE):
        t, near = w[_FOUND * TILE + k] + w[_SHIFT * TILE + k], w[NEAR * TILE + k]
        if side < 0:
            w[_ENTRY * TILE + k] = t
        else:
            w[_FOUND * TILE + k] = pick((w[_ENTRY * TILE + k] < near) & (t >= near), near, _MISS)
            w[_SHIFT * TILE + k] = _ZERO


@kernel
def _crossing(enter: F, leave: F, side: F) -> F:
    return pick(enter <= leave, pick(side < 0, enter, leave), _MISS)


@kernel
def _slab(start: F, step: F, half: F) -> tuple[F, F]:
    rate = _ONE / pick(abs(step) > _TINY, step, _TINY)
    edge = pick(rate > 0, half, -half)
    return (-edge - start) * rate, (edge - start) * rate


@kernel
def _tube(x: F, y: F, dx: F, dy: F, radius: F) -> tuple[F, F]:
    """The stretch within `radius` of the z axis."""
    dx = pick(abs(dx) + abs(dy) > np.float32(1e-9), dx, np.float32(1e-9))
    a, b, cross = mad(dx, dx, dy * dy), mad(x, dx, y * dy), mad(x, dy, -y * dx)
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
        within = (dz < -_TINY) & (abs(mad(t, dx, x)) <= half_x) & (abs(mad(t, dy, y)) <= half_y)
        w[_FOUND * TILE + k] = pick(within, t, _MISS)
        _put(w, _FOUND + 1, k, _ZERO, _ZERO, _ONE)


@kernel
def _sphere(w: Array, radius: F, side: F) -> None:
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        t = w[_FOUND * TILE + k] = side * np.sqrt(radius * radius - _dot(x, y, z, x, y, z))
        _put(w, _FOUND + 1, k, mad(t, dx, x), mad(t, dy, y), mad(t, dz, z))


@kernel
def _ellipsoid(w: Array, rx: F, ry: F, rz: F, side: F) -> None:
    sx, sy, sz = _ONE / rx, _ONE / ry, _ONE / rz
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        x, y, z, dx, dy, dz = x * sx, y * sy, z * sz, dx * sx, dy * sy, dz * sz
        a, b = _dot(dx, dy, dz, dx, dy, dz), _dot(x, y, z, dx, dy, dz)
        p, q, r = mad(y, dz, -z * dy), mad(z, dx, -x * dz), mad(x, dy, -y * dx)
        root, rate = np.sqrt(a - _dot(p, q, r, p, q, r)), _ONE / a
        t = w[_FOUND * TILE + k] = (side * root - b) * rate
        _put(w, _FOUND + 1, k, (mad(t, dx, x)) * sx, (mad(t, dy, y)) * sy, (mad(t, dz, z)) * sz)


@kernel
def _capsule(w: Array, radius: F, half: F, side: F) -> None:
    """A crossing of the endless tube, moved to an end's sphere if it lies beyond that end."""
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        enter, leave = _tube(x, y, dx, dy, radius)
        w[_FOUND * TILE + k] = pick(side < 0, enter, leave)
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        t = w[_FOUND * TILE + k]
        height = mad(t, dz, z)
        z -= pick(height > 0, half, -half)
        p, q, r = mad(y, dz, -z * dy), mad(z, dx, -x * dz), mad(x, dy, -y * dx)
        root, beyond = np.sqrt(radius * radius - _dot(p, q, r, p, q, r)), abs(height) > half
        t = w[_FOUND * TILE + k] = replace(beyond, side * root - _dot(x, y, z, dx, dy, dz), t)
        _put(w, _FOUND + 1, k, mad(t, dx, x), mad(t, dy, y), pick(beyond, mad(t, dz, z), _ZERO))


@kernel
def _cylinder(w: Array, radius: F, half: F, side: F) -> None:
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        (enter, leave), (low, high) = _tube(x, y, dx, dy, radius), _slab(z, dz, half)
        enter, leave = pick(low > enter, low, enter), pick(high < leave, high, leave)
        t = w[_FOUND * TILE + k] = _crossing(enter, leave, side)
        end = pick((t == low) | (t == high), _ONE, _ZERO)
        wall = _ONE - end
        _put(
            w, _FOUND + 1, k, wall * (mad(t, dx, x)), wall * (mad(t, dy, y)), end * (mad(t, dz, z))
        )


@kernel
def _box(w: Array, hx: F, hy: F, hz: F, side: F) -> None:
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _get(w, _LOCAL, k), _get(w, _LOCAL + 3, k)
        (x0, x1), (y0, y1), (z0, z1) = _slab(x, dx, hx), _slab(y, dy, hy), _slab(z, dz, hz)
        enter, leave = pick(x0 > y0, x0, y0), pick(x1 < y1, x1, y1)
        enter, leave = pick(z0 > enter, z0, enter), pick(z1 < leave, z1, leave)
        t = w[_FOUND * TILE + k] = _crossing(enter, leave, side)
        x = pick((t == x0) | (t == x1), mad(t, dx, x), _ZERO)
        y = pick((t == y0) | (t == y1), mad(t, dy, y), _ZERO)
        z = pick((t == z0) | (t == z1), mad(t, dz, z), _ZERO)
        _put(w, _FOUND + 1, k, x, y, z)
