"""Bring geoms into the rays' frame, and list those that each tile might hit."""

from collections.abc import Callable
from functools import partial

import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere.physics.rays.layout import (
    APEX,
    AXIS,
    BOX,
    CAPSULE,
    CONE,
    COS,
    CYLINDER,
    DIRECTION,
    ELLIPSOID,
    FAR,
    GROUP,
    MESH,
    OFFSET,
    ORIGIN,
    PLANE,
    RADIUS,
    REACH,
    ROTATION,
    SHAPE,
    SIN,
    SIZE,
    SPHERE,
    TILE,
)
from haltere.physics.rays.scenery import Geometry
from haltere.physics.rays.simd import F, hidden, pick

_MET = CONE * GROUP
_SLACK = 1e-5  # of a distance, for rounding in float32


def cones(rays: Array) -> Array:
    """Bounds on each tile of rays and on each group of tiles."""
    bounds = np.empty((len(rays), -(-rays.shape[1] // GROUP), GROUP + 1, CONE), np.float32)
    _bound_tiles(rays, bounds, GROUP)
    return bounds


def whole_cone(rays: Array) -> Array:
    """One bound on all the rays of one environment."""
    bounds = np.empty((1, 1, rays.shape[1] + 1, CONE), np.float32)
    _bound_tiles(rays, bounds, rays.shape[1])
    return bounds[0, 0, -1].copy()


def everywhere() -> Array:
    """The cone that holds every ray."""
    cone = np.zeros(CONE, np.float32)
    cone[REACH] = np.inf
    return cone


def stage(
    geometry: Geometry, rows: Array, frames: Array, cone: Array, bounds: Array, tiles: int
) -> tuple[Callable[[], None], Array, Array, Array]:
    """The call that culls, and the placed shapes, `starts` and `listed` that it fills.

    The geoms of tile `t` are `listed[starts[e, t] : starts[e, t + 1]]`.
    """
    geoms, kinds = geometry.geoms, geometry.kinds
    shapes = np.empty((len(rows), len(kinds), SHAPE), np.float32)
    starts = np.empty((len(rows), tiles + 1), np.int64)
    listed = np.empty(len(rows) * tiles * len(geoms) + 1, np.int32)
    spheres, ids = np.empty((len(geoms), 4), np.float32), np.empty((2, len(geoms)), np.int32)
    met, work = np.empty((len(geoms), GROUP), np.bool_), np.zeros(_MET + GROUP, np.float32)
    arrays = rows, frames, cone, bounds, shapes, starts, listed, spheres, ids, met, work
    return partial(_cull, *geometry, *arrays), shapes, starts, listed


@kernel
def _bound_tiles(rays: Array, bounds: Array, group: int) -> None:
    for e in range(len(rays)):
        for g in range(bounds.shape[1]):
            first, last = g * group, min((g + 1) * group, rays.shape[1])
            for t in range(first, last):
                _bound_tile(rays[e, t], bounds[e, g, t - first])
            _merge(bounds[e, g], last - first, bounds[e, g, group])


@kernel
def _bound_tile(rays: Array, cone: Array) -> None:
    x = y = z = u = v = w = reach = radius = chord = 0.0
    for k in range(TILE):
        x, y, z = x + rays[ORIGIN, k], y + rays[ORIGIN + 1, k], z + rays[ORIGIN + 2, k]
        u, v, w = u + rays[DIRECTION, k], v + rays[DIRECTION + 1, k], w + rays[DIRECTION + 2, k]
    length = np.sqrt(u * u + v * v + w * w) + 1e-30
    x, y, z, u, v, w = x / TILE, y / TILE, z / TILE, u / length, v / length, w / length
    for k in range(TILE):
        a, b, c = rays[ORIGIN, k] - x, rays[ORIGIN + 1, k] - y, rays[ORIGIN + 2, k] - z
        radius = max(radius, a * a + b * b + c * c)
        a, b, c = rays[DIRECTION, k] - u, rays[DIRECTION + 1, k] - v, rays[DIRECTION + 2, k] - w
        chord = max(chord, a * a + b * b + c * c)
        reach = max(reach, rays[FAR, k])
    angle = _angle(chord) if length > 1 else np.pi
    _set_cone(cone, x, y, z, u, v, w, angle, np.sqrt(radius), reach)


@kernel
def _merge(parts: Array, count: int, cone: Array) -> None:
    x = y = z = u = v = w = reach = radius = angle = 0.0
    for i in range(count):
        x, y, z = x + parts[i, APEX], y + parts[i, APEX + 1], z + parts[i, APEX + 2]
        u, v, w = u + parts[i, AXIS], v + parts[i, AXIS + 1], w + parts[i, AXIS + 2]
    length = np.sqrt(u * u + v * v + w * w) + 1e-30
    x, y, z, u, v, w = x / count, y / count, z / count, u / length, v / length, w / length
    for i in range(count):
        a, b, c = parts[i, APEX] - x, parts[i, APEX + 1] - y, parts[i, APEX + 2] - z
        radius = max(radius, np.sqrt(a * a + b * b + c * c) + parts[i, RADIUS])
        a, b, c = parts[i, AXIS] - u, parts[i, AXIS + 1] - v, parts[i, AXIS + 2] - w
        own = np.arcsin(parts[i, SIN]) if parts[i, COS] > 0 and length > 0.1 else np.pi
        angle = max(angle, _angle(a * a + b * b + c * c) + own)
        reach = max(reach, parts[i, REACH])
    _set_cone(cone, x, y, z, u, v, w, angle, radius, reach)


@kernel
def _angle(squared_chord: float) -> float:
    return 2 * np.arcsin(min(np.sqrt(squared_chord) / 2, 1.0))


@kernel
def _set_cone(
    cone: Array,
    x: float,
    y: float,
    z: float,
    u: float,
    v: float,
    w: float,
    angle: float,
    radius: float,
    reach: float,
) -> None:
    keep = 1.0 if angle < 1.5 else 0.0  # with no axis and no angle, a cone passes everything
    cone[APEX], cone[APEX + 1], cone[APEX + 2] = x, y, z
    cone[AXIS], cone[AXIS + 1], cone[AXIS + 2] = keep * u, keep * v, keep * w
    cone[COS], cone[SIN] = keep * np.cos(angle + _SLACK), keep * np.sin(angle + _SLACK)
    cone[RADIUS], cone[REACH] = radius + _SLACK * (abs(x) + abs(y) + abs(z)), reach


@kernel
def _read(c: Array) -> tuple[float, ...]:
    return c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8], c[9]


@kernel
def _touches(cone: tuple[F, ...], x: F, y: F, z: F, radius: F) -> bool:
    """Whether a sphere meets a cone. Not if anything is NaN."""
    x, y, z = x - cone[APEX], y - cone[APEX + 1], z - cone[APEX + 2]
    u, v, w = cone[AXIS], cone[AXIS + 1], cone[AXIS + 2]
    along = x * u + y * v + z * w
    a, b, c = y * w - z * v, z * u - x * w, x * v - y * u
    radius += cone[RADIUS]
    room, reach = radius + along * cone[SIN], radius + cone[REACH]
    beside = (a * a + b * b + c * c) * cone[COS] * cone[COS] <= room * room
    return beside & (along >= -radius) & (x * x + y * y + z * z <= reach * reach)


@kernel
def _radius(kind: int, x: float, y: float, z: float, given: float) -> float:
    """From the size, since MuJoCo's own radius does not follow a change to it."""
    if kind == PLANE:
        return np.sqrt(x * x + y * y) if x > 0 and y > 0 else np.inf
    if kind == SPHERE:
        return x
    if kind == CAPSULE:
        return x + y
    if kind == CYLINDER:
        return np.sqrt(x * x + y * y)
    if kind == ELLIPSOID:
        return max(x, y, z)
    return np.sqrt(x * x + y * y + z * z) if kind == BOX else given


@kernel
def _steadied(value: float, kind: int, scale: float) -> float:
    """A mesh that moves with the frame gets the very same numbers in every pose: see `carried`."""
    if kind < MESH:
        return value
    step = scale * 2.0**-24
    return np.rint(value / step) * step + 0.0  # never -0


@kernel
def _cull(
    geoms: Array,
    kinds: Array,
    radii: Array,
    xpos: Array,
    xmat: Array,
    sizes: Array,
    visible: Array,
    rows: Array,
    frames: Array,
    whole: Array,
    bounds: Array,
    shapes: Array,
    starts: Array,
    listed: Array,
    spheres: Array,
    ids: Array,
    met: Array,
    w: Array,
) -> None:
    total, tiles = 0, starts.shape[1] - 1
    for e in range(len(rows)):
        p, s, v = rows[e] % len(xpos), rows[e] % len(sizes), rows[e] % len(visible)
        f, cone, count = frames[e], _read(whole), 0
        for g in geoms:
            a, b, c = xpos[p, g, 0] - f[3, 0], xpos[p, g, 1] - f[3, 1], xpos[p, g, 2] - f[3, 2]
            x = np.float32(f[0, 0] * a + f[1, 0] * b + f[2, 0] * c)
            y = np.float32(f[0, 1] * a + f[1, 1] * b + f[2, 1] * c)
            z = np.float32(f[0, 2] * a + f[1, 2] * b + f[2, 2] * c)
            size = _radius(kinds[g], sizes[s, g, 0], sizes[s, g, 1], sizes[s, g, 2], radii[g])
            radius = np.float32(size + _SLACK * (size + abs(a) + abs(b) + abs(c)))
            if not (visible[v, g] and _touches(cone, x, y, z, radius)):
                if kinds[g] >= MESH:
                    shapes[e, g] = 0
                continue
            spheres[count, 0], spheres[count, 1], spheres[count, 2] = x, y, z
            spheres[count, 3], ids[0, count] = radius, g
            count += 1
            for i in range(3):
                m0, m1, m2 = xmat[p, g, i], xmat[p, g, 3 + i], xmat[p, g, 6 + i]
                for j in range(3):
                    turn = m0 * f[0, j] + m1 * f[1, j] + m2 * f[2, j]
                    shapes[e, g, ROTATION + 3 * i + j] = _steadied(turn, kinds[g], 1.0)
                shapes[e, g, OFFSET + i] = _steadied(-(m0 * a + m1 * b + m2 * c), kinds[g], size)
                shapes[e, g, SIZE + i] = sizes[s, g, i]

        # Each candidate is written and then kept or not, as a branch here would be a coin toss.
        own = e % len(bounds)
        for group in range(bounds.shape[1]):
            cone, near = _read(bounds[own, group, GROUP]), 0
            for i in range(count):
                ids[1, near] = i
                near += _touches(cone, spheres[i, 0], spheres[i, 1], spheres[i, 2], spheres[i, 3])
            used = min(GROUP, tiles - group * GROUP)
            for t in range(used):
                for j in range(CONE):
                    w[j * GROUP + t] = bounds[own, group, t, j]
            kept = 0
            for n in range(near):
                i = ids[1, n]
                g = ids[0, i]
                if kinds[g] == PLANE:
                    up = shapes[e, g, ROTATION + 6 : ROTATION + 9]
                    _test_plane(w, up[0], up[1], up[2])
                else:
                    _test_sphere(w, spheres[i, 0], spheres[i, 1], spheres[i, 2], spheres[i, 3])
                if _note(w, met, kept):
                    ids[1, kept] = g
                    kept += 1
            for t in range(used):
                starts[e, group * GROUP + t] = total
                for n in range(kept):
                    listed[np.uint64(total)] = ids[1, n]
                    total += met[n, t]
        starts[e, tiles] = total


@kernel
def _note(w: Array, met: Array, row: int) -> bool:
    """Copy a test's results into a row of `met`, and tell whether any tile passed."""
    some = False
    for t in range(hidden(GROUP)):
        met[row, t] = passed = w[_MET + t] > 0
        some |= passed
    return some


@kernel
def _test_sphere(w: Array, x: F, y: F, z: F, radius: F) -> None:
    """Against all the tiles of a group at once, whose cones lie side by side in `w`."""
    for t in range(GROUP):
        cone = (
            w[t],
            w[GROUP + t],
            w[2 * GROUP + t],
            w[3 * GROUP + t],
            w[4 * GROUP + t],
            w[5 * GROUP + t],
            w[6 * GROUP + t],
            w[7 * GROUP + t],
            w[8 * GROUP + t],
            w[9 * GROUP + t],
        )
        w[_MET + t] = pick(_touches(cone, x, y, z, radius), np.float32(1), np.float32(0))


@kernel
def _test_plane(w: Array, x: F, y: F, z: F) -> None:
    """A plane is seen only by rays that run against its normal."""
    for t in range(hidden(GROUP)):
        at = AXIS * GROUP + t
        rising = x * w[at] + y * w[at + GROUP] + z * w[at + 2 * GROUP] > w[SIN * GROUP + t]
        w[_MET + t] = pick(rising, np.float32(0), np.float32(1))
