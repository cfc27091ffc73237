"""Rays against meshes. Sixteen neighbours walk a mesh's tree together, as a packet."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere.physics.rays.lanes import (
    LANES,
    Lanes,
    Mask,
    Operand,
    Point,
    Vector,
    choose,
    filled,
    fused,
    greater,
    inlined,
    lesser,
    load,
    some,
    store,
    store_where,
)
from haltere.physics.rays.layout import (
    BLOCK,
    BRANCHES,
    DISTANCE,
    FACE,
    GEOM,
    IGNORE,
    LEAF_BITS,
    MESH,
    MESH_HIT,
    NORMAL,
    OFFSET,
    PADDING,
    SHAPE,
    SIZE,
    TILE,
    UV,
    WEIGHTS,
)
from haltere.physics.rays.shapes.placed import (
    Placement,
    dot,
    is_scattered,
    localised,
    near_for,
    placement_of,
    point_of,
)
from haltere.physics.rays.shapes.trees import Forest
from haltere.physics.rays.simd import aligned

Search = tuple[Array, Array, Array, Array, Array, int, Array]
"""The first arguments of each kind of shape's kernel."""
Packet = tuple[Vector, Vector, tuple[Lanes, Lanes], Lanes, Lanes]
"""Origins, directions, the depths between which boxes count, the origins' shift, and NEAR."""

_ROUNDING = 2.0**-22  # of a distance
_TINY = 1e-18


class KnownHits(NamedTuple):
    """What the rays meet of some meshes, wherever these have the placed `shapes`."""

    geoms: Array
    shapes: Array
    hits: Array
    """`(tiles, MESH_HIT, TILE)`."""


NO_HITS = KnownHits(
    np.empty(0, np.intp),
    np.empty((0, SHAPE), np.float32),
    np.empty((0, MESH_HIT, TILE), np.float32),
)


class Meshes(NamedTuple):
    """The model's meshes. `assets` has the mesh of each geom."""

    forest: Forest
    assets: Array
    carried: KnownHits = NO_HITS


def stage(meshes: Meshes, part: slice | None, shared: Search, normals: bool) -> Callable[[], None]:
    """The call that puts meshes into the hits, where they are nearer: see `search`."""
    forest, carried = meshes.forest, NO_HITS if part is None else meshes.carried
    tree = forest.firsts, forest.bounds, forest.boxes, forest.links, forest.orders, forest.corners
    room = BRANCHES * (forest.depth + 1)
    stack = np.empty(room, np.int32), aligned(room, LANES)
    kept = carried.geoms, carried.shapes, carried.hits[part or slice(0)]
    queue = np.empty(len(meshes.assets), np.int32), np.empty(len(meshes.assets), np.float32)
    work = stack, queue, np.empty(len(meshes.assets), np.bool_)
    return partial(_intersect, *shared, normals, meshes.assets, tree, forest.shading, kept, *work)


@kernel
def _intersect(
    rays: Array,
    kinds: Array,
    shapes: Array,
    starts: Array,
    listed: Array,
    inside: int,
    hits: Array,
    normals: bool,
    assets: Array,
    tree: tuple[Array, ...],
    shading: Array,
    kept: tuple[Array, Array, Array],
    stack: tuple[Array, Array],
    queue: tuple[Array, Array],
    known: Array,
) -> None:
    firsts, bounds = tree[:2]
    carried, carried_shapes, carried_hits = kept
    known[:] = False
    for e in range(len(hits)):
        own = e % len(rays)
        unmoved = _unmoved(shapes, e, carried, carried_shapes)
        for g in carried:
            known[g] = unmoved
        for t in range(hits.shape[1]):
            for k in range(0, TILE, LANES):
                store(hits, (e, t, FACE, k), filled(-1))
            if unmoved:
                _take_known(carried_hits, hits, e, t)
            count = 0
            for i in range(starts[e, t], starts[e, t + 1]):
                g = listed[i]
                if kinds[g] >= MESH and assets[g] >= 0 and not known[g]:
                    _enqueue(queue, count, shapes, e, g)
                    count += 1
            scattered = count > 0 and is_scattered(rays, own, t)
            for i in range(count):
                g = queue[0][i]
                mesh, s = assets[g], placement_of(shapes, e, g)
                radius = bounds[mesh, 6]
                for k in range(0, TILE, LANES):
                    o, d, shift = localised(rays, own, t, k, s, scattered, True)
                    close = dot(o, o) <= radius * radius
                    if not some(close):
                        continue
                    # To BLOCK, a ray is inside if it next meets a back, however far away.
                    far = filled(np.inf) if inside == BLOCK else load(hits, (e, t, DISTANCE, k))
                    near = near_for(rays, own, t, k, g)
                    slack = fused(abs(shift), _ROUNDING, radius * np.float32(PADDING))
                    span = near - shift - slack, choose(close, far - shift + slack, -np.inf)
                    packet = o, d, span, shift, near
                    depth, face, v, w, total = _walk(packet, inside == IGNORE, mesh, tree, stack)
                    distance = depth + shift
                    if inside == BLOCK:
                        distance = choose(total < 0, near, distance)
                    won = (face >= 0) & _wins(distance, filled(g), hits, e, t, k)
                    if not some(won):
                        continue
                    store_where(won, hits, (e, t, DISTANCE, k), distance)
                    store_where(won, hits, (e, t, GEOM, k), filled(g))
                    store_where(won, hits, (e, t, FACE, k), face)
                    if normals:
                        store_where(won, hits, (e, t, WEIGHTS, k), v / total)
                        store_where(won, hits, (e, t, WEIGHTS + 1, k), w / total)
                        _interpolate(shading, firsts[mesh, 1], s, g, hits, e, t, k)


@inlined
def _unmoved(shapes: Array, e: int, carried: Array, carried_shapes: Array) -> bool:
    same = len(carried) > 0
    for i in range(len(carried)):
        for c in range(SIZE):
            same &= shapes[e, carried[i], c] == carried_shapes[i, c]
    return same


@inlined
def _enqueue(queue: tuple[Array, Array], count: int, shapes: Array, e: int, g: int) -> None:
    """The nearest mesh goes first, as it may hide the others."""
    geoms, ranges = queue
    x, y, z = shapes[e, g, OFFSET], shapes[e, g, OFFSET + 1], shapes[e, g, OFFSET + 2]
    at, away = count, x * x + y * y + z * z
    while at and ranges[at - 1] > away:
        geoms[at], ranges[at] = geoms[at - 1], ranges[at - 1]
        at -= 1
    geoms[at], ranges[at] = g, away


@inlined
def _walk(
    packet: Packet, front_only: bool, mesh: int, tree: tuple[Array, ...], stack: tuple[Array, Array]
) -> tuple[Lanes, ...]:
    """The depth and the number of each ray's nearest triangle, or -1, and its `_weights`.

    Of the weights it gives the second, the third and the sum of all three.
    """
    o, d, (low, high), shift, near = packet
    firsts, bounds, boxes, links, orders, corners = tree
    pending, entries = stack
    face, second, third, total = filled(-1), filled(0), filled(0), filled(1)
    slabs = _slabs(o, d)
    centre = bounds[mesh, 0], bounds[mesh, 1], bounds[mesh, 2]
    half = bounds[mesh, 3], bounds[mesh, 4], bounds[mesh, 5]
    enter, leave = _box(slabs, centre, half, low, high)
    if not some(enter <= leave):
        return high, face, second, third, total
    root, first, octant = firsts[mesh, 0], firsts[mesh, 1], 0
    for axis in range(3):
        octant |= some((enter <= leave) & (d[axis] < 0)) << axis
    across, up = _axes(d)
    x, y, z = -dot(o, across), -dot(o, up), -dot(o, d)
    pending[0], top = 0, 1
    store(entries, (0, 0), enter)
    while top:
        top -= 1
        if not some(load(entries, (top, 0)) <= high):  # something nearer has been found since
            continue
        link = pending[np.uint64(top)]
        if link >= 0:
            node = np.uint64(root + link)
            for place in range(BRANCHES):
                b = np.uint64(orders[node, np.uint64(octant)] >> 4 * place & 15)
                centre, half = point_of(boxes, node, b, 0), point_of(boxes, node, b, 3)
                enter, leave = _box(slabs, centre, half, low, high)
                # Each is written and then kept or not, as a branch here would be a coin toss.
                pending[np.uint64(top)] = links[node, b]
                store(entries, (top, 0), choose(enter <= leave, enter, np.nan))
                top += some(enter <= leave)
            continue
        leaf = ~link >> LEAF_BITS
        for f in range(leaf, leaf + (~link & (1 << LEAF_BITS) - 1)):
            at = np.uint64(first + f)
            p, q, r = (
                point_of(corners, at, 0, 0),
                point_of(corners, at, 1, 0),
                point_of(corners, at, 2, 0),
            )
            u, v, w = _weights(p, q, r, across, up, x, y)
            within = lesser(lesser(u, v), w) >= 0
            if not front_only:
                within = within | (greater(greater(u, v), w) <= 0)
            if some(within):
                depths = _along(p, d, z), _along(q, d, z), _along(r, d, z)
                depth = dot((u, v, w), depths) / (u + v + w)
                nearer = within & (depth < high) & (depth + shift >= near)
                high, face = choose(nearer, depth, high), choose(nearer, f, face)
                second, third = choose(nearer, v, second), choose(nearer, w, third)
                total = choose(nearer, u + v + w, total)
    return high, face, second, third, total


@inlined
def _along(point: Point, axis: Point, start: Operand) -> Lanes:
    return fused(point[0], axis[0], fused(point[1], axis[1], fused(point[2], axis[2], start)))


@inlined
def _slabs(o: Vector, d: Vector) -> tuple[Vector, Vector]:
    """Along each axis, a ray reaches `x` at the distance `x * rate + start`."""
    x = 1 / choose(abs(d[0]) > _TINY, d[0], _TINY)
    y = 1 / choose(abs(d[1]) > _TINY, d[1], _TINY)
    z = 1 / choose(abs(d[2]) > _TINY, d[2], _TINY)
    return (x, y, z), (-o[0] * x, -o[1] * y, -o[2] * z)


@inlined
def _box(
    slabs: tuple[Vector, Vector], centre: Point, half: Point, low: Lanes, high: Lanes
) -> tuple[Lanes, Lanes]:
    """Where each ray enters and leaves a box, between `low` and `high`."""
    rate, start = slabs
    x = fused(centre[0], rate[0], start[0])
    y = fused(centre[1], rate[1], start[1])
    z = fused(centre[2], rate[2], start[2])
    a, b, c = abs(rate[0]), abs(rate[1]), abs(rate[2])
    enter = greater(fused(half[0], -a, x), fused(half[1], -b, y))
    leave = lesser(fused(half[0], a, x), fused(half[1], b, y))
    return (
        greater(enter, greater(fused(half[2], -c, z), low)),
        lesser(leave, lesser(fused(half[2], c, z), high)),
    )


@inlined
def _axes(d: Vector) -> tuple[Vector, Vector]:
    """Two axes across each ray (Duff and others, 2017). With the ray, they are left-handed."""
    x, y, z = d
    sign = choose(z < 0, -1, 1)
    a = -1 / (sign + z)
    b = x * y * a
    return (b, sign + y * y * a, -y), (1 + sign * x * x * a, sign * b, -sign * x)


@inlined
def _weights(
    p: Point, q: Point, r: Point, across: Vector, up: Vector, x: Lanes, y: Lanes
) -> Vector:
    """Each corner's weight where a ray crosses, times twice the area that the ray sees.

    All three are positive if it enters by the front. Two triangles get exactly opposite numbers
    for the edge that they share, so no ray slips between them (Woop, Benthin and Wald, 2013).
    `fused` would spoil that.
    """
    px, py = _along(p, across, x), _along(p, up, y)
    qx, qy = _along(q, across, x), _along(q, up, y)
    rx, ry = _along(r, across, x), _along(r, up, y)
    return qx * ry - qy * rx, rx * py - ry * px, px * qy - py * qx


@inlined
def _wins(distance: Lanes, geom: Lanes, hits: Array, e: int, t: int, k: int) -> Mask:
    """A tie goes to the lower id, so that the order of the meshes changes nothing."""
    old, held = load(hits, (e, t, DISTANCE, k)), load(hits, (e, t, GEOM, k))
    return (distance < old) | ((distance == old) & (geom < held))


@inlined
def _take_known(known: Array, hits: Array, e: int, t: int) -> None:
    for k in range(0, TILE, LANES):
        geom = load(known, (t, GEOM, k))
        won = (geom >= 0) & _wins(load(known, (t, DISTANCE, k)), geom, hits, e, t, k)
        if some(won):
            for row in range(MESH_HIT):
                store_where(won, hits, (e, t, row, k), load(known, (t, row, k)))


@inlined
def _interpolate(
    shading: Array, first: int, s: Placement, g: int, hits: Array, e: int, t: int, start: int
) -> None:
    """The NORMAL, in the frame's axes, and the UV and DENSITY of a packet's hits on one geom."""
    for k in range(start, start + LANES):
        if hits[e, t, GEOM, k] != g:
            continue
        f = np.uint64(first + int(hits[e, t, FACE, k]))
        v, w = hits[e, t, WEIGHTS, k], hits[e, t, WEIGHTS + 1, k]
        u = np.float32(1) - v - w
        x = u * shading[f, 0, 0] + v * shading[f, 1, 0] + w * shading[f, 2, 0]
        y = u * shading[f, 0, 1] + v * shading[f, 1, 1] + w * shading[f, 2, 1]
        z = u * shading[f, 0, 2] + v * shading[f, 1, 2] + w * shading[f, 2, 2]
        for c in range(3):
            hits[e, t, NORMAL + c, k] = s[0][c] * x + s[1][c] * y + s[2][c] * z
        for c in range(3, 6):
            blend = u * shading[f, 0, c] + v * shading[f, 1, c] + w * shading[f, 2, c]
            hits[e, t, UV - 3 + c, k] = blend
