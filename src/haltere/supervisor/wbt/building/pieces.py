"""`Piece`: a geometry node in a body, and what it weighs."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from haltere._util.checks import Array
from haltere.physics.files.meshes.triangles import Triangles
from haltere.supervisor.wbt import schema
from haltere.supervisor.wbt.building import triangles
from haltere.supervisor.wbt.elements import Element
from haltere.supervisor.wbt.frames import local_frame, point_in
from haltere.supervisor.wbt.library import local_file

_BOUNDING = {*schema.GEOMETRIES, *schema.POSES, "Group", "Shape"}


class Piece(NamedTuple):
    """`corners` are a mesh's triangles, in the frame."""

    geometry: Element
    frame: Array
    corners: Array | None = None


def file_of(element: Element, folder: Path) -> Path | None:
    """The first of its `url`s that is a file, beside the text that names it or beside the world."""
    written_in = Path((element.cells["url"].where or element.where).file).parent
    files = (local_file(url, start) for url in element["url"] for start in (written_in, folder))
    return next(filter(None, files), None)


def meshes_in(element: Element, folder: Path) -> list[Triangles]:
    """Those of a Mesh or a CadShape, or none if its file is not here."""
    if (file := file_of(element, folder)) is None:
        return []
    try:
        return triangles.pieces_in(file, file.stat().st_mtime)
    except ValueError as error:
        raise element.error(str(error), "url") from None


def piece_of(geometry: Element, frame: Array, folder: Path) -> Piece | None:
    """`None` for a mesh that has no triangles, or that picks a part of its file."""
    if geometry.kind == "IndexedFaceSet":
        corners = triangles.faces_of(geometry)
    elif geometry.kind == "Mesh":
        if geometry["name"] or geometry["materialIndex"] >= 0:
            return None
        meshes = [mesh.corners for mesh in meshes_in(geometry, folder)]
        corners = triangles.with_area(np.concatenate([np.empty((0, 3, 3)), *meshes]))
        corners = corners if geometry["ccw"] else corners[:, ::-1]
    elif geometry.kind == "Cone":
        radius, half = geometry.positive("bottomRadius"), geometry.positive("height") / 2
        corners = triangles.turned([(0, -half), (radius, -half), (0, half)])
    elif (
        geometry.kind == "ElevationGrid" and min(geometry["xDimension"], geometry["yDimension"]) < 2
    ):
        return None
    else:
        return Piece(geometry, frame)
    return Piece(geometry, frame, corners) if len(corners) else None


def bounding_pieces(parent: Element, name: str, frame: Array, folder: Path) -> list[Piece]:
    """All that is in a field of a bounding object."""
    pieces = []
    for each in parent.nodes(name, _BOUNDING):
        node = each.base
        if node.kind == "Shape":
            pieces += bounding_pieces(node, "geometry", frame, folder)
        elif "children" in node.cells:
            inner = frame if node.kind == "Group" else frame @ local_frame(node)
            pieces += bounding_pieces(node, "children", inner, folder)
        elif piece := piece_of(node, frame, folder):
            pieces.append(piece)
        elif node.kind == "Mesh":
            urls = ", ".join(node["url"])
            raise node.error(
                f"a bounding Mesh must be the whole of a file that is here, and [{urls}] is not"
            )
    return pieces


def mass_of(pieces: list[Piece]) -> tuple[float, Array, Array]:
    """Their volume, its centre, and its inertia about that for 1 kg. Overlaps count twice."""
    parts = []
    for piece in pieces:
        volume, centre, spread = _moments(piece)
        linear = piece.frame[:3, :3]
        stretched = volume * abs(np.linalg.det(linear))
        parts.append((stretched, point_in(piece.frame, centre), linear @ spread @ linear.T))
    total = sum(volume for volume, _, _ in parts)
    if not total > 0:
        return 0.0, np.zeros(3), np.eye(3)
    middle = np.sum([volume * centre for volume, centre, _ in parts], axis=0) / total
    spread = np.sum([v * (own + np.outer(c - middle, c - middle)) for v, c, own in parts], axis=0)
    return total, middle, (np.trace(spread) * np.eye(3) - spread) / total


def _moments(piece: Piece) -> tuple[float, Array, Array]:
    """The volume, and the mean and the covariance of the points in it."""
    node, origin = piece.geometry, np.zeros(3)
    if piece.corners is not None:
        return _mesh_moments(piece.corners)
    if node.kind == "Box":
        size = np.array(node.positive("size"))
        return size.prod(), origin, np.diag(size**2 / 12)
    if node.kind not in ("Sphere", "Cylinder", "Capsule"):
        return 0.0, origin, np.eye(3)
    r, h = node.positive("radius"), 0 if node.kind == "Sphere" else node.positive("height")
    tube, ball = math.pi * r**2 * h, 0 if node.kind == "Cylinder" else 4 / 3 * math.pi * r**3
    across = tube * r**2 / 4 + ball * r**2 / 5
    along = tube * h**2 / 12 + ball * (r**2 / 5 + h**2 / 4 + 3 * h * r / 8)
    return tube + ball, origin, np.diag([across, across, along]) / (tube + ball or 1)


def _mesh_moments(corners: Array) -> tuple[float, Array, Array]:
    """As a sum of tetrahedra, each from a face to one point, and negative if it faces that."""
    apex = corners.mean(axis=(0, 1))
    edges = corners - apex
    volumes, sums = np.linalg.det(edges) / 6, edges.sum(axis=1)
    if not (volume := volumes.sum()):
        return 0.0, apex, np.eye(3)
    centre = volumes @ sums / 4 / volume
    squares = np.einsum("t,tci,tcj->ij", volumes, edges, edges) + (sums.T * volumes) @ sums
    return abs(volume), apex + centre, squares / 20 / volume - np.outer(centre, centre)
