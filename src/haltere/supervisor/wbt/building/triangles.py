"""Shapes as `(n, 3, 3)` corners of triangles, which run counter-clockwise seen from outside."""

import functools
from pathlib import Path

import numpy as np

from haltere._util.checks import Array
from haltere.physics.files.meshes.cache import Conversion
from haltere.physics.files.meshes.companions import Companions
from haltere.physics.files.meshes.triangles import Triangles
from haltere.supervisor.wbt.elements import Element

_MOST_CORNERS = 300  # of a face that is not convex
_DENT = 0.02  # of a mesh's size. A shallower hollow counts as none.


def turned(profile: list[tuple[float, float]], sides: int = 32) -> Array:
    """The surface that a line of radii and heights, from the bottom up, sweeps round the z axis."""
    radii, heights = np.transpose(profile)[:, :, None]
    turns = np.arange(sides) * 2 * np.pi / sides
    rings = np.stack(np.broadcast_arrays(radii * np.cos(turns), radii * np.sin(turns), heights), -1)
    onward = np.roll(rings, -1, axis=1)
    halves = (rings[:-1], onward[:-1], onward[1:]), (rings[:-1], onward[1:], rings[1:])
    return with_area(np.concatenate([np.stack(half, -2).reshape(-1, 3, 3) for half in halves]))


def normals_of(corners: Array) -> Array:
    """Each is twice as long as its triangle's area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def with_area(corners: Array) -> Array:
    areas = np.linalg.norm(normals_of(corners), axis=1)
    return corners[areas > 1e-12 * areas.max(initial=0)]


def faces_of(face_set: Element) -> Array:
    coordinates = face_set.child("coord", ["Coordinate"])
    points = coordinates["point"] if coordinates else np.empty((0, 3))
    indices = face_set["coordIndex"]
    if len(wrong := indices[(indices < -1) | (indices >= len(points))]):
        cause = f"coordIndex has {wrong[0]}, but there are {len(points)} points"
        raise face_set.error(cause, "coordIndex")
    ends = np.flatnonzero(np.append(indices, -1) < 0)
    starts = np.append(0, ends[:-1] + 1)
    triangles = [np.empty((0, 3, 3))]
    for count in np.unique(ends - starts).tolist():
        faces = points[indices[starts[ends - starts == count, None] + np.arange(count)]]
        if count >= 3:
            triangles += _cut_up(faces, face_set)
    corners = with_area(np.concatenate(triangles))
    return corners if face_set["ccw"] else corners[:, ::-1]


def _cut_up(faces: Array, face_set: Element) -> list[Array]:
    """A fan from the first corner, for each face in which none of its triangles is turned over."""
    firsts = np.broadcast_to(faces[:, :1], faces[:, 2:].shape)
    fans = np.stack([firsts, faces[:, 1:-1], faces[:, 2:]], axis=2)
    normals = normals_of(fans.reshape(-1, 3, 3)).reshape(len(faces), -1, 3)
    whole = normals.sum(axis=1)
    sides = np.einsum("ftk,fk->ft", normals, whole)
    fine = sides.min(axis=1) >= -1e-9 * sides.max(axis=1)
    if not fine.all() and faces.shape[1] > _MOST_CORNERS:
        raise face_set.error(f"a face that is not convex may have {_MOST_CORNERS} corners at most")
    return [fans[fine].reshape(-1, 3, 3), *map(_clip_ears, faces[~fine], whole[~fine])]


def _clip_ears(face: Array, normal: Array) -> Array:
    ears, misses = [], 0
    while len(face) > 3 and misses < len(face):
        ear, edges = face[:3], face[[1, 2, 0]] - face[:3]
        inside = (np.cross(edges, face[3:, None] - ear) @ normal >= 0).all(axis=1)
        if np.cross(edges[0], edges[1]) @ normal >= 0 and not inside.any():
            ears.append(ear)
            face, misses = np.delete(face, 1, axis=0), 0
        else:
            face, misses = np.roll(face, -1, axis=0), misses + 1
    return np.array([*ears, face[:3]])


@functools.lru_cache(64)
def pieces_in(file: Path, changed: float) -> list[Triangles]:
    """Those of a mesh's file, as it was at that time."""
    from haltere.physics.files.meshes.converting import read_mesh  # trimesh is slow to load

    return read_mesh(file, Companions(file, Conversion()))[0]


def is_convex_body(corners: Array) -> bool:
    """Whether it has some thickness, and all of it lies on one side of each of its faces."""
    faces = corners[:: len(corners) // 2000 + 1]
    points = corners.reshape(-1, 3)[:: 3 * (len(corners) // 1000) + 1]
    normals = normals_of(faces)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    heights = points @ normals.T - np.einsum("fk,fk->f", faces[:, 0], normals)
    above, below, size = heights.max(axis=0), -heights.min(axis=0), np.ptp(points, axis=0).max()
    thickness = (above + below).min()
    return bool(thickness > 1e-6 * size and np.minimum(above, below).max() < _DENT * thickness)


def slabs(corners: Array) -> Array:
    """`(n, 6, 3)`: for each triangle, a thin convex piece that lies behind it."""
    normals = normals_of(corners)
    depth = min(0.005, 0.01 * np.ptp(corners, axis=(0, 1)).max())
    behind = corners - depth * (normals / np.linalg.norm(normals, axis=1, keepdims=True))[:, None]
    return np.concatenate([corners, behind], axis=1)
