"""`Forest`: a tree of boxes over the triangles of each of a model's meshes.

MuJoCo's own tree halves the triangles at each node. This one cuts where the two sides' surface
areas, times their numbers of triangles, are least (MacDonald and Booth, 1990), and a ray then meets
far fewer boxes.
"""

import hashlib
import weakref
from dataclasses import dataclass

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere.physics.rays.layout import BRANCHES, LEAF_BITS, PADDING

MAX_FACES = 1 << 24
"""In one mesh. A float32 can count so far."""

_LEAF = 4  # triangles, at most
_BINS = 16  # places along each axis where a cut is tried
_CREASE = 0.8  # the cosine between a corner's normal and its face's, below which the face is flat
_SOURCES = "vert", "face", "normal", "facenormal", "texcoord", "facetexcoord"
_COUNTS = "vertnum", "facenum", "normalnum", "texcoordnum"


@dataclass(frozen=True)
class Forest:
    """The triangles are in the order of the leaves, mesh after mesh."""

    firsts: Array
    """`(meshes, 2)`: each mesh's root node and first triangle."""
    bounds: Array
    """`(meshes, 7)`: the centre and half sides of its box, and its radius about the origin."""
    boxes: Array
    """`(nodes, BRANCHES, 6)`: each branch's centre and half sides."""
    links: Array
    """`(nodes, BRANCHES)`: a node of that mesh, or a leaf as `~(first << LEAF_BITS | count)`."""
    orders: Array
    """`(nodes, 8)`: for rays into each octant, the branches from far to near, 4 bits each."""
    corners: Array
    """`(triangles, 3, 3)`."""
    shading: Array
    """`(triangles, 3, 6)`: at each corner, what a hit has as its NORMAL, UV and DENSITY."""
    depth: int


_forests: weakref.WeakValueDictionary[bytes, Forest] = weakref.WeakValueDictionary()


def forest_of(model: mujoco.MjModel) -> Forest:
    """All cameras and all copies of a model share one, for as long as any of them uses it."""
    digest = hashlib.sha256()
    for name in _SOURCES + _COUNTS:
        digest.update(getattr(model, f"mesh_{name}"))
    if (forest := _forests.get(digest.digest())) is None:
        forest = _forests[digest.digest()] = _grow_forest(model)
    return forest


def _grow_forest(model: mujoco.MjModel) -> Forest:
    if (most := model.mesh_facenum.max()) > MAX_FACES:
        raise ValueError(f"rays can see meshes of at most {MAX_FACES:,} faces, not {most:,}")
    corners = np.empty((model.nmeshface, 3, 3), np.float32)
    shading = np.zeros((model.nmeshface, 3, 6), np.float32)
    bounds = np.empty((model.nmesh, 7), np.float32)
    trees = []
    for mesh, first in enumerate(model.mesh_faceadr):
        own = slice(first, first + model.mesh_facenum[mesh])
        points = model.mesh_vert[model.mesh_vertadr[mesh] + model.mesh_face[own]]
        extents = np.hstack([points.min(axis=1), points.max(axis=1)])
        order = np.arange(len(points))
        radius = float(np.sqrt(np.einsum("fci,fci->fc", points, points).max(initial=0)))
        trees.append(_grow(extents, order, PADDING * radius, bounds[mesh]))
        bounds[mesh, 6] = radius * (1 + PADDING)
        corners[own] = points[order]
        shading[own] = _shading(model, mesh, first + order, corners[own])
    boxes, links, depths = zip(*trees, strict=True)
    roots = np.cumsum([0, *map(len, links[:-1])])
    firsts = np.stack([roots, model.mesh_faceadr], axis=1)
    all_boxes = np.concatenate(boxes)
    all_links = np.concatenate(links)
    orders = _far_to_near(all_boxes)
    return Forest(firsts, bounds, all_boxes, all_links, orders, corners, shading, max(depths))


def _shading(model: mujoco.MjModel, mesh: int, faces: Array, corners: Array) -> Array:
    """What MuJoCo's renderer draws these faces with."""
    normals = model.mesh_normal[model.mesh_normaladr[mesh] + model.mesh_facenormal[faces]]
    sides = (corners[:, 1:] - corners[:, :1]).astype(np.float64)
    flat = np.cross(sides[:, 0], sides[:, 1])[:, None]
    area = np.linalg.norm(flat, axis=2, keepdims=True) + 1e-30
    if (first := model.mesh_texcoordadr[mesh]) >= 0:
        uv = model.mesh_texcoord[first + model.mesh_facetexcoord[faces]]
        (a, b), (c, d) = (uv[:, 1:] - uv[:, :1]).transpose(1, 2, 0)
        density = np.sqrt(abs(a * d - b * c)[:, None, None] / area)
        return np.dstack([normals, uv, density.repeat(3, axis=1)])
    # A vertex on a sharp edge has one normal for all its faces, which would streak the flat ones.
    flat /= area
    creased = (normals * flat).sum(axis=2, keepdims=True) < _CREASE
    return np.dstack([np.where(creased, flat, normals), np.zeros_like(normals)])


def _far_to_near(boxes: Array) -> Array:
    """Bit `i` of an octant's number is set if its rays run against axis `i`."""
    orders = np.empty((len(boxes), 8), np.uint32)
    for octant in range(8):
        x, y, z = (1 - 2 * (octant >> axis & 1) for axis in range(3))
        along = x * boxes[..., 0] + y * boxes[..., 1] + z * boxes[..., 2]
        branches = np.argsort(-along, axis=1, kind="stable")
        orders[:, octant] = (branches << 4 * np.arange(BRANCHES)).sum(axis=1)
    return orders


@kernel
def _grow(extents: Array, order: Array, padding: float, whole: Array) -> tuple[Array, Array, int]:
    """One mesh's boxes, links and depth. It sorts `extents` and `order` into the leaves' order.

    `extents` has each triangle's least x, y and z, then its greatest. `whole` gets the mesh's box.
    """
    room = len(order) // _LEAF + len(order) // (BRANCHES - 1) + 1
    boxes, links = np.zeros((room, BRANCHES, 6), np.float32), np.empty((room, BRANCHES), np.int32)
    spans, fitted = np.empty((BRANCHES, 2), np.int64), np.empty((BRANCHES, 6), np.float32)
    bins, counts = np.empty((3, _BINS, 6), np.float32), np.empty((3, _BINS), np.int64)
    _fit(extents, 0, len(order), fitted[0])
    _pad(fitted[0], padding, whole)
    pending = [(0, 0, len(order), 1)]
    nodes = depth = 1
    while pending:
        node, start, stop, level = pending.pop()
        depth = max(depth, level)
        spans[0, 0], spans[0, 1], used = start, stop, 1
        _fit(extents, start, stop, fitted[0])
        while used < BRANCHES:  # cut the largest branch that is too full for a leaf
            chosen = -1
            for i in range(used):
                larger = chosen < 0 or _area(fitted[i]) > _area(fitted[chosen])
                if larger and spans[i, 1] - spans[i, 0] > _LEAF:
                    chosen = i
            if chosen < 0:
                break
            start, stop = spans[chosen, 0], spans[chosen, 1]
            middle = start + _cut(extents[start:stop], order[start:stop], bins, counts)
            spans[chosen, 1], spans[used, 0], spans[used, 1] = middle, middle, stop
            _fit(extents, start, middle, fitted[chosen])
            _fit(extents, middle, stop, fitted[used])
            used += 1
        for i in range(used):
            _pad(fitted[i], padding, boxes[node, i])
            start, stop = spans[i, 0], spans[i, 1]
            if stop - start > _LEAF:
                links[node, i] = nodes
                pending.append((nodes, start, stop, level + 1))
                nodes += 1
            else:
                links[node, i] = ~(start << LEAF_BITS | (stop - start))
        for i in range(used, BRANCHES):  # an empty leaf, in a box that no ray enters
            links[node, i], boxes[node, i, 3] = ~0, -np.inf
    return boxes[:nodes].copy(), links[:nodes].copy(), depth


@kernel
def _empty(box: Array) -> None:
    for c in range(3):
        box[c], box[3 + c] = np.inf, -np.inf


@kernel
def _widen(box: Array, other: Array) -> None:
    for c in range(3):
        box[c], box[3 + c] = min(box[c], other[c]), max(box[3 + c], other[3 + c])


@kernel
def _fit(extents: Array, start: int, stop: int, box: Array) -> None:
    _empty(box)
    for i in range(start, stop):
        _widen(box, extents[i])


@kernel
def _pad(box: Array, padding: float, out: Array) -> None:
    for c in range(3):
        out[c], out[3 + c] = (box[c] + box[3 + c]) / 2, (box[3 + c] - box[c]) / 2 + padding


@kernel
def _area(box: Array) -> float:
    x, y, z = np.float64(box[3] - box[0]), np.float64(box[4] - box[1]), box[5] - box[2]
    return x * y + y * z + z * x


@kernel
def _bin(extents: Array, i: int, axis: int, low: float, high: float) -> int:
    share = (extents[i, axis] + extents[i, 3 + axis] - low) / (high - low)
    return int(_BINS * share) if 0 <= share < 1 else _BINS - 1


@kernel
def _cut(extents: Array, order: Array, bins: Array, counts: Array) -> int:
    """Sort the triangles into the cheapest two sides, and return how many are on the first."""
    cheapest, cut = np.inf, (-1, 0, 0.0, 0.0)
    box, above = np.empty(6, np.float32), np.empty(_BINS)
    for axis in range(3):
        low, high = np.inf, -np.inf
        for i in range(len(order)):
            twice_centre = extents[i, axis] + extents[i, 3 + axis]
            low, high = min(low, twice_centre), max(high, twice_centre)
        for b in range(_BINS):
            _empty(bins[axis, b])
            counts[axis, b] = 0
        for i in range(len(order)):
            b = _bin(extents, i, axis, low, high)
            _widen(bins[axis, b], extents[i])
            counts[axis, b] += 1
        _empty(box)
        for b in range(_BINS - 1, 0, -1):
            _widen(box, bins[axis, b])
            above[b] = _area(box)
        _empty(box)
        below = 0
        for b in range(1, _BINS):
            _widen(box, bins[axis, b - 1])
            below += counts[axis, b - 1]
            cost = below * _area(box) + (len(order) - below) * above[b]
            if 0 < below < len(order) and cost < cheapest:
                cheapest, cut = cost, (axis, b, low, high)
    axis, border, low, high = cut
    if axis < 0:  # they all have one centre
        return len(order) // 2
    below = 0
    for i in range(len(order)):
        if _bin(extents, i, axis, low, high) < border:
            order[i], order[below] = order[below], order[i]
            for c in range(6):
                extents[i, c], extents[below, c] = extents[below, c], extents[i, c]
            below += 1
    return below
