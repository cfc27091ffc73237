"""A mesh as it is seen from above: as convex faces, or as heights on a grid."""

import math

import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere.core.arrays import NUMPY
from haltere.physics.terrain.solids import Tops, plane_of

_WALL = 1e-3  # the run for each unit of rise, below which a face is vertical
_FLAT = 1e-5  # m: files keep their vertices in float32, or to six digits
_MAX_TRIANGLES = 20_000  # that are merged in a few seconds
# A triangle's centre, and a point near each corner.
_PROBES = np.vstack([np.full(3, 1 / 3), 0.02 + 0.94 * np.eye(3)])


def convex_tops(triangles: Array, floor: float, most: int) -> list[Array] | None:
    """The faces above `floor`, merged into convex tops; or `None` if there are over `most`."""
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    longest = np.linalg.norm(triangles - np.roll(triangles, 1, axis=1), axis=2).max(axis=1)
    kept = abs(normals[:, 2]) > np.maximum(_WALL * np.linalg.norm(normals, axis=1), _FLAT * longest)
    kept &= triangles[..., 2].max(axis=1) > floor + _FLAT
    if kept.sum() > _MAX_TRIANGLES:
        return None
    faces, under = triangles[kept], normals[kept, 2] < 0
    faces[under] = faces[under, ::-1]
    if under.any():
        # An underside is of no use, unless it shows from above: then it was wound the wrong way.
        probes = _PROBES @ faces[under]
        bucket = np.ptp(faces[..., :2], axis=(0, 1)).max() / math.sqrt(len(faces)) / 2
        tops = Tops(list(faces), bucket, NUMPY)
        under[under] = [(tops.height_at(p[:, :2]) > p[:, 2] + _FLAT).all() for p in probes]
    faces = faces[~under]
    _, corners = np.unique((faces.reshape(-1, 3) / _FLAT).round() + 0, axis=0, return_inverse=True)
    corners, distinct = np.unique(np.sort(corners.reshape(-1, 3)), axis=0, return_index=True)
    merged = _merged(faces[distinct], corners)
    return merged if len(merged) <= most else None


def _merged(faces: Array, corners: Array) -> list[Array]:
    """Join neighbours while they make a flat and convex top. Every seam is a further geom."""
    sharing: dict[tuple[int, int], list[int]] = {}
    for face, (a, b, c) in enumerate(corners.tolist()):
        for edge in (a, b), (a, c), (b, c):
            sharing.setdefault(edge, []).append(face)
    planes = [plane_of(face) for face in faces]
    seams = [
        (pair[0], pair[1])
        for pair in sharing.values()
        if len(pair) == 2 and _lies_in(planes[pair[0]], faces[pair[1]])
    ]
    # The longest first, which are the diagonals of rectangles.
    seams.sort(key=lambda seam: -_seam_length(faces[seam[0]], faces[seam[1]]))
    tops, owners = dict(enumerate(faces)), np.arange(len(faces))

    def join(parts: Array) -> None:
        points = np.vstack([tops[part] for part in parts])
        if not _lies_in(planes[parts[0]], points):
            return
        hull = _hull(points)
        slack = _FLAT * np.ptp(hull, axis=0).max()
        if abs(_area(hull) - sum(_area(tops[part]) for part in parts)) < slack:
            tops[parts[0]] = hull
            owners[np.isin(owners, parts)] = parts[0]
            for part in parts[1:]:
                del tops[part]

    # Whole regions come first, since joining two at a time can get stuck in a convex one.
    regions = np.arange(len(faces))
    for one, other in seams:
        regions[regions == regions[other]] = regions[one]
    for region in np.flatnonzero(np.bincount(regions) > 1):
        join(np.flatnonzero(regions == region))
    before = math.inf
    while len(tops) < before:
        before = len(tops)
        for one, other in seams:
            if owners[one] != owners[other]:
                join(owners[[one, other]])
    return list(map(_without_straight_corners, tops.values()))


def _lies_in(plane: Array, points: Array) -> bool:
    return bool(abs(points[:, :2] @ plane[:2] + plane[2] - points[:, 2]).max() < _FLAT)


def _seam_length(one: Array, other: Array) -> float:
    shared = one[(abs(one[:, None] - other).max(axis=2) <= 2 * _FLAT).any(axis=1)]
    return math.dist(shared[0], shared[-1])


def _area(top: Array) -> float:
    x, y = (top[:, :2] - top[0, :2]).T
    return float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def _hull(points: Array) -> Array:
    """As seen from above, and anticlockwise."""
    ordered = sorted(points.tolist())
    hull: list[list[float]] = []
    for sweep in ordered, ordered[::-1]:
        chain: list[list[float]] = []
        for x, y, z in sweep:
            while len(chain) > 1:
                (ax, ay, _), (bx, by, _) = chain[-2:]
                if (bx - ax) * (y - ay) - (by - ay) * (x - ax) > 1e-12:
                    break
                chain.pop()
            chain.append([x, y, z])
        hull += chain[:-1]
    return np.array(hull)


def _without_straight_corners(top: Array) -> Array:
    while len(top) > 3:
        before, after = np.roll(top, 1, axis=0), np.roll(top, -1, axis=0)
        chords = after - before
        bulges = np.cross(top - before, chords)[:, 2] / np.linalg.norm(chords[:, :2], axis=1)
        if bulges.min() > _FLAT:
            break
        top = np.delete(top, bulges.argmin(), axis=0)
    return top


@kernel
def raise_to(heights: Array, triangles: Array) -> None:
    """Lift each `heights[row, column]` to the triangles over it, given as `(column, row, z)`."""
    rows, columns = heights.shape
    for t in triangles:
        ux, uy, vx, vy = t[1, 0] - t[0, 0], t[1, 1] - t[0, 1], t[2, 0] - t[0, 0], t[2, 1] - t[0, 1]
        area = ux * vy - uy * vx
        if abs(area) < 1e-12:
            continue
        left, right = min(t[0, 0], t[1, 0], t[2, 0]), max(t[0, 0], t[1, 0], t[2, 0])
        near, far = min(t[0, 1], t[1, 1], t[2, 1]), max(t[0, 1], t[1, 1], t[2, 1])
        for row in range(max(int(near), 0), min(int(far) + 2, rows)):
            for column in range(max(int(left), 0), min(int(right) + 2, columns)):
                x, y = column - t[0, 0], row - t[0, 1]
                u, v = (x * vy - y * vx) / area, (ux * y - uy * x) / area
                if min(u, v, 1 - u - v) >= -1e-5:
                    z = t[0, 2] + u * (t[1, 2] - t[0, 2]) + v * (t[2, 2] - t[0, 2])
                    heights[row, column] = max(heights[row, column], z)
