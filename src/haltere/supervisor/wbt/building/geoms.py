"""Pieces as MuJoCo's geoms."""

import math

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.supervisor.wbt.building import triangles
from haltere.supervisor.wbt.building.pieces import Piece
from haltere.supervisor.wbt.frames import SAME, point_in, split

MAX_TRIANGLES = 5_000_000
MAX_CONCAVE = 10_000
_TYPES = mujoco.mjtGeom
_SHEET = 1e-4  # half the thickness of a drawn plane that moves


class Geoms:
    """Adds geoms without mass to a spec's bodies, and the meshes that they need."""

    def __init__(self, spec: mujoco.MjSpec, prefix: str) -> None:
        self._spec = spec
        self._prefix = prefix
        self._assets = 0
        self._triangles = 0
        self._concave = 0

    def drawn(self, body: mujoco.MjsBody, piece: Piece, *, moves: bool) -> mujoco.MjsGeom:
        if "size" in piece.geometry.cells and piece.geometry.kind != "Box":
            half = [*np.divide(piece.geometry.positive("size"), 2), 1.0]
            size = half * np.linalg.norm(piece.frame[:3, :3], axis=0)
            kind, size[2] = (_TYPES.mjGEOM_BOX, _SHEET) if moves else (_TYPES.mjGEOM_PLANE, 1)
            geom = self._add(body, piece, kind, size)
        else:
            geom = self._whole(body, piece)
        geom.contype = geom.conaffinity = 0
        return geom

    def solid(self, body: mujoco.MjsBody, piece: Piece, *, hollows: bool) -> list[mujoco.MjsGeom]:
        """MuJoCo fills a mesh's hollows in. To keep them, each triangle becomes a geom."""
        if piece.geometry.kind == "Plane":
            return [self._add(body, piece, _TYPES.mjGEOM_PLANE, (0, 0, 1))]
        if piece.corners is None or not hollows:
            return [self._whole(body, piece)]
        self._concave += len(piece.corners)
        if self._concave > MAX_CONCAVE:
            raise piece.geometry.error(
                f"bounding meshes that are not convex may have {MAX_CONCAVE:,} triangles in all. "
                "Bound this one with primitives, or with a coarser mesh"
            )
        slabs = triangles.slabs(_placed(piece.corners, piece.frame))
        return [self._mesh(body, piece, points, np.empty(0, int)) for points in slabs]

    def _whole(self, body: mujoco.MjsBody, piece: Piece) -> mujoco.MjsGeom:
        node, corners = piece.geometry, piece.corners
        if node.kind == "ElevationGrid":
            return self._height_field(body, piece)
        if corners is None:
            if primitive := _primitive(piece):
                return self._add(body, piece, *primitive)
            corners = _as_triangles(piece)
        self._triangles += len(corners)
        if self._triangles > MAX_TRIANGLES:
            raise node.error(f"there are more triangles than the limit of {MAX_TRIANGLES:,}")
        corners = _placed(corners, piece.frame)
        points, faces = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)
        spare = [points.mean(axis=0)] * (4 - len(points))  # MuJoCo wants four
        return self._mesh(body, piece, np.vstack([points, *spare]), faces)

    def _mesh(
        self, body: mujoco.MjsBody, piece: Piece, points: Array, faces: Array
    ) -> mujoco.MjsGeom:
        centre = points.mean(axis=0)  # or float32 would blur a small mesh that is far out
        mesh = self._spec.add_mesh(
            name=self._name(), inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
        )
        mesh.uservert = (points - centre).ravel()
        mesh.userface = faces.ravel()
        mesh.info = str(piece.geometry.where)
        geom = self._add(body, piece._replace(frame=SAME), _TYPES.mjGEOM_MESH, (0, 0, 0))
        geom.meshname = mesh.name
        geom.pos = centre
        return geom

    def _height_field(self, body: mujoco.MjsBody, piece: Piece) -> mujoco.MjsGeom:
        grid = piece.geometry
        columns, rows = grid["xDimension"], grid["yDimension"]
        if len(grid["height"]) != columns * rows:
            raise grid.error("an ElevationGrid needs xDimension × yDimension heights")
        low, span = grid["height"].min(), np.ptp(grid["height"]) or 1e-6
        half = (
            (columns - 1) * grid.positive("xSpacing") / 2,
            (rows - 1) * grid.positive("ySpacing") / 2,
        )
        scale = np.linalg.norm(piece.frame[:3, :3], axis=0)[[0, 1, 2, 2]]
        field = self._spec.add_hfield(
            name=self._name(),
            size=scale * (*half, span, max(grid["thickness"], 1e-3)),
            nrow=rows,
            ncol=columns,
            userdata=(grid["height"] - low) / span,
        )
        geom = self._add(body, piece, _TYPES.mjGEOM_HFIELD, (0, 0, 0))
        geom.hfieldname = field.name
        geom.pos = point_in(piece.frame, (*half, low))
        return geom

    def _add(
        self,
        body: mujoco.MjsBody,
        piece: Piece,
        kind: mujoco.mjtGeom,
        size: Array | tuple[int, ...],
    ) -> mujoco.MjsGeom:
        pos, quat, _ = split(piece.frame)
        geom = body.add_geom(type=kind, size=size, pos=pos, quat=quat, density=0)
        geom.info = str(piece.geometry.where)
        return geom

    def _name(self) -> str:
        self._assets += 1
        return f"{self._prefix}shape {self._assets}"


def _placed(corners: Array, frame: Array) -> Array:
    mirrored = np.linalg.det(frame[:3, :3]) < 0
    return point_in(frame, corners[:, ::-1] if mirrored else corners)


def _primitive(piece: Piece) -> tuple[mujoco.mjtGeom, Array] | None:
    """Its type and size, unless a scale has made it a shape that MuJoCo does not have."""
    node, linear = piece.geometry, piece.frame[:3, :3]
    x, y, z = scale = np.linalg.norm(linear, axis=0)
    if np.abs((linear / scale).T @ (linear / scale) - np.eye(3)).max() > 1e-4:
        return None
    is_round, is_even = abs(x - y) < 1e-4 * x, np.ptp(scale) < 1e-4 * x
    if node.kind == "Box":
        return _TYPES.mjGEOM_BOX, scale * node.positive("size") / 2
    radius = node.positive("radius")
    if node.kind == "Sphere":
        return _TYPES.mjGEOM_SPHERE if is_even else _TYPES.mjGEOM_ELLIPSOID, scale * radius
    size = np.array([x * radius, z * node.positive("height") / 2, 0])
    if node.kind == "Cylinder":
        return (_TYPES.mjGEOM_CYLINDER, size) if is_round else None
    return (_TYPES.mjGEOM_CAPSULE, size) if is_even else None


def _as_triangles(piece: Piece) -> Array:
    node = piece.geometry
    if node.kind == "Box":
        diamond = triangles.turned([(0, -1), (1, -1), (1, 1), (0, 1)], sides=4)
        return diamond @ np.array([[1, 1, 0], [-1, 1, 0], [0, 0, 1]]) * node.positive("size") / 2
    radius = node.positive("radius")
    half = 0 if node.kind == "Sphere" else node.positive("height") / 2
    if node.kind == "Cylinder":
        return triangles.turned([(0, -half), (radius, -half), (radius, half), (0, half)])
    angles = np.linspace(0, math.pi / 2, 9)
    cap = [(radius * math.cos(angle), half + radius * math.sin(angle)) for angle in angles]
    return triangles.turned([*((r, -height) for r, height in reversed(cap)), *cap])
