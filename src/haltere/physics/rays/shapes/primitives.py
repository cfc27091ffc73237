"""Rays against planes, spheres, capsules, ellipsoids, cylinders and boxes, 16 at a time.

Each shape's function takes rays in the shape's own axes. It gives the distance at which they enter
it if `side` is -1, or leave it if 1, and the normal there. A miss is a NaN, which fails every
comparison.
"""

import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere.physics.rays.lanes import (
    LANES,
    Lanes,
    Point,
    Vector,
    choose,
    filled,
    fused,
    greater,
    inlined,
    lesser,
    load,
    root,
    some,
    store,
    store_where,
)
from haltere.physics.rays.layout import (
    BLOCK,
    BOX,
    CAPSULE,
    CYLINDER,
    DISTANCE,
    FAR,
    GEOM,
    HFIELD,
    IGNORE,
    MESH,
    NORMAL,
    PLANE,
    SIZE,
    SPHERE,
    TILE,
)
from haltere.physics.rays.shapes.placed import (
    advanced,
    dot,
    in_frame,
    is_scattered,
    localised,
    near_for,
    placement_of,
    point_of,
)
from haltere.physics.rays.simd import F

Crossing = tuple[Lanes, Vector]

_TINY = 1e-18
_ENTER, _LEAVE = np.float32(-1), np.float32(1)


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
) -> None:
    """Fill `hits` with the nearest primitive along each ray, and its normal if asked."""
    for e in range(len(hits)):
        own = e % len(rays)
        for t in range(hits.shape[1]):
            for k in range(0, TILE, LANES):
                store(hits, (e, t, DISTANCE, k), load(rays, (own, t, FAR, k)))
                store(hits, (e, t, GEOM, k), filled(-1))
                if normals and starts[e, t] < starts[e, t + 1]:  # stale numbers can be slow ones
                    for c in range(3):
                        store(hits, (e, t, NORMAL + c, k), filled(1))
            scattered = starts[e, t] < starts[e, t + 1] and is_scattered(rays, own, t)
            for i in range(starts[e, t], starts[e, t + 1]):
                g = listed[i]
                kind = kinds[g]
                if kind == HFIELD or kind >= MESH:
                    continue
                s, size = placement_of(shapes, e, g), point_of(shapes, e, g, SIZE)
                for k in range(0, TILE, LANES):
                    o, d, shift = localised(rays, own, t, k, s, scattered, kind != PLANE)
                    near = near_for(rays, own, t, k, g)
                    found, normal = _crossing(kind, o, d, size, _ENTER)
                    found = found + shift
                    if inside != IGNORE and kind != PLANE and some(found < near):
                        leave, wall = _crossing(kind, o, d, size, _LEAVE)
                        early, leave = found < near, leave + shift
                        if inside == BLOCK:
                            leave = choose(leave >= near, near, np.nan)
                        found = choose(early, leave, found)
                        normal = (
                            choose(early, wall[0], normal[0]),
                            choose(early, wall[1], normal[1]),
                            choose(early, wall[2], normal[2]),
                        )
                    nearer = (found >= near) & (found < load(hits, (e, t, DISTANCE, k)))
                    store_where(nearer, hits, (e, t, DISTANCE, k), found)
                    store_where(nearer, hits, (e, t, GEOM, k), filled(g))
                    if normals:
                        for c, value in enumerate(in_frame(normal, s)):
                            store_where(nearer, hits, (e, t, NORMAL + c, k), value)


@inlined
def _crossing(kind: int, o: Vector, d: Vector, size: tuple[F, F, F], side: F) -> Crossing:
    if kind == PLANE:
        return _plane(o, d, size[0], size[1])
    if kind == SPHERE:
        return _sphere(o, d, size[0], side)
    if kind == CAPSULE:
        return _capsule(o, d, size[0], size[1], side)
    if kind == CYLINDER:
        return _cylinder(o, d, size[0], size[1], side)
    if kind == BOX:
        return _box(o, d, size, side)
    return _ellipsoid(o, d, size, side)


@inlined
def _either(enter: Lanes, leave: Lanes, side: F) -> Lanes:
    return choose(enter <= leave, enter if side < 0 else leave, np.nan)


@inlined
def _slab(start: Lanes, step: Lanes, half: F) -> tuple[Lanes, Lanes]:
    rate = 1 / choose(abs(step) > _TINY, step, _TINY)
    edge = choose(rate > 0, half, -half)
    return (-edge - start) * rate, (edge - start) * rate


@inlined
def _tube(o: Vector, d: Vector, radius: F) -> tuple[Lanes, Lanes]:
    """The stretch within `radius` of the z axis."""
    x, y, dx, dy = o[0], o[1], d[0], d[1]
    dx = choose(abs(dx) + abs(dy) > 1e-9, dx, 1e-9)
    a, b, cross = fused(dx, dx, dy * dy), fused(x, dx, y * dy), fused(x, dy, -y * dx)
    half, rate = root(a * radius * radius - cross * cross), 1 / a
    return (-b - half) * rate, (half - b) * rate


@inlined
def _cross(a: Vector, b: Vector) -> Vector:
    return (
        fused(a[1], b[2], -a[2] * b[1]),
        fused(a[2], b[0], -a[0] * b[2]),
        fused(a[0], b[1], -a[1] * b[0]),
    )


@inlined
def _times(a: Vector, b: Point) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def _plane(o: Vector, d: Vector, half_x: F, half_y: F) -> Crossing:
    t = -o[2] / d[2]
    x, y, _ = advanced(o, d, t)
    within = (abs(x) <= (half_x if half_x > 0 else np.inf)) & (d[2] < -_TINY)
    within = (abs(y) <= (half_y if half_y > 0 else np.inf)) & within
    return choose(within, t, np.nan), (filled(0), filled(0), filled(1))


@inlined
def _sphere(o: Vector, d: Vector, radius: F, side: F) -> Crossing:
    t = side * root(radius * radius - dot(o, o))
    return t, advanced(o, d, t)


@inlined
def _ellipsoid(o: Vector, d: Vector, radii: tuple[F, F, F], side: F) -> Crossing:
    one = np.float32(1)
    shrink = one / radii[0], one / radii[1], one / radii[2]
    o, d = _times(o, shrink), _times(d, shrink)
    a, across = dot(d, d), _cross(o, d)
    t = (side * root(a - dot(across, across)) - dot(o, d)) * (1 / a)
    return t, _times(advanced(o, d, t), shrink)


@inlined
def _capsule(o: Vector, d: Vector, radius: F, half: F, side: F) -> Crossing:
    """A crossing of the endless tube, moved to an end's sphere if it lies beyond that end."""
    enter, leave = _tube(o, d, radius)
    t = enter if side < 0 else leave
    height = fused(t, d[2], o[2])
    o = o[0], o[1], o[2] - choose(height > 0, half, -half)
    across, beyond = _cross(o, d), abs(height) > half
    t = choose(beyond, side * root(radius * radius - dot(across, across)) - dot(o, d), t)
    x, y, z = advanced(o, d, t)
    return t, (x, y, choose(beyond, z, 0))


@inlined
def _cylinder(o: Vector, d: Vector, radius: F, half: F, side: F) -> Crossing:
    (enter, leave), (low, high) = _tube(o, d, radius), _slab(o[2], d[2], half)
    t = _either(greater(low, enter), lesser(high, leave), side)
    end, (x, y, z) = (t == low) | (t == high), advanced(o, d, t)
    return t, (choose(end, 0, x), choose(end, 0, y), choose(end, z, 0))


@inlined
def _box(o: Vector, d: Vector, half: tuple[F, F, F], side: F) -> Crossing:
    x0, x1 = _slab(o[0], d[0], half[0])
    y0, y1 = _slab(o[1], d[1], half[1])
    z0, z1 = _slab(o[2], d[2], half[2])
    t = _either(greater(z0, greater(x0, y0)), lesser(z1, lesser(x1, y1)), side)
    x, y, z = advanced(o, d, t)
    return t, (
        choose((t == x0) | (t == x1), x, 0),
        choose((t == y0) | (t == y1), y, 0),
        choose((t == z0) | (t == z1), z, 0),
    )
