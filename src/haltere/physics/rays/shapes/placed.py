"""Sixteen rays in the axes of a placed shape. This is compiled into each shape's kernel."""

import numpy as np

from haltere._util.checks import Array
from haltere.physics.rays.lanes import (
    LANES,
    Lanes,
    Point,
    Vector,
    choose,
    filled,
    fused,
    inlined,
    load,
    load_three,
    some,
)
from haltere.physics.rays.layout import (
    DIRECTION,
    NEAR,
    OFFSET,
    ORIGIN,
    PASSED,
    PASSED_AT,
    ROTATION,
    TILE,
)
from haltere.physics.rays.simd import F, pick

Whole = int | np.uint64
"""An index. Numba need not check whether an unsigned one counts from the end."""
Placement = tuple[Point, Point, Point, Point]
"""A placed shape's three rows of ROTATION, and its OFFSET."""


@inlined
def point_of(array: Array, i: Whole, j: Whole, first: int) -> tuple[F, F, F]:
    return array[i, j, first], array[i, j, first + 1], array[i, j, first + 2]


@inlined
def placement_of(shapes: Array, e: int, g: int) -> Placement:
    return (
        point_of(shapes, e, g, ROTATION),
        point_of(shapes, e, g, ROTATION + 3),
        point_of(shapes, e, g, ROTATION + 6),
        point_of(shapes, e, g, OFFSET),
    )


@inlined
def dot(a: Vector, b: Point) -> Lanes:
    return fused(a[0], b[0], fused(a[1], b[1], a[2] * b[2]))


@inlined
def advanced(o: Vector, d: Vector, distance: Lanes) -> Vector:
    return fused(distance, d[0], o[0]), fused(distance, d[1], o[1]), fused(distance, d[2], o[2])


@inlined
def is_scattered(rays: Array, e: int, t: int) -> bool:
    """Whether any ray of a tile starts elsewhere than at the frame's origin."""
    away = filled(0)
    for k in range(0, TILE, LANES):
        x, y, z = load_three(rays, e, t, ORIGIN, k)
        away = away + abs(x) + abs(y) + abs(z)
    return some(away > 0)


@inlined
def localised(
    rays: Array, e: int, t: int, k: int, s: Placement, scattered: bool, shifted: bool
) -> tuple[Vector, Vector, Lanes]:
    """The origins and directions in a shape's axes, and how far those origins were moved along.

    If `shifted`, rays start where they pass closest to the shape's origin. A small, distant shape
    would otherwise be lost to rounding.
    """
    start, aim = load_three(rays, e, t, ORIGIN, k), load_three(rays, e, t, DIRECTION, k)
    o = filled(s[3][0]), filled(s[3][1]), filled(s[3][2])
    if scattered:
        o = dot(start, s[0]) + o[0], dot(start, s[1]) + o[1], dot(start, s[2]) + o[2]
    d = dot(aim, s[0]), dot(aim, s[1]), dot(aim, s[2])
    if not shifted:
        return o, d, filled(0)
    shift = -dot(o, d)
    return advanced(o, d, shift), d, shift


@inlined
def near_for(rays: Array, e: int, t: int, k: int, g: int) -> Lanes:
    """The distance from which the rays see a geom."""
    # Other rays read NEAR three times. At a branch, Numba would count references to `rays`.
    onward = rays.shape[2] > PASSED
    passed = load(rays, (e, t, pick(onward, np.intp(PASSED), np.intp(NEAR)), k))
    passed_at = load(rays, (e, t, pick(onward, np.intp(PASSED_AT), np.intp(NEAR)), k))
    return choose(g > passed, passed_at, load(rays, (e, t, NEAR, k)))


@inlined
def in_frame(vector: Vector, s: Placement) -> Vector:
    """From a shape's axes to those of the rays' frame."""
    return (
        dot(vector, (s[0][0], s[1][0], s[2][0])),
        dot(vector, (s[0][1], s[1][1], s[2][1])),
        dot(vector, (s[0][2], s[1][2], s[2][2])),
    )
