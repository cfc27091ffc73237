"""`Triangles`: a piece of a mesh with one look, and its form for MuJoCo."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from haltere._util.checks import Array

TURNS = {
    "x": np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]]),
    "y": np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]),
    "z": np.eye(4),
}
"""The turns that bring a file's up axis to z."""

_SMOOTH = math.cos(math.radians(30))  # faces that meet at a larger angle keep a sharp edge
_ROUNDS = 6  # smooth surfaces that may meet in a vertex; further faces are shaded flat
_MAX_COLOURS = 16  # each costs a geom
_HEADER = 16  # bytes of an MSH file


@dataclass(frozen=True)
class Triangles:
    """Triangles that do not share their corners.

    Attributes:
        corners: `(n, 3, 3)` positions, counter-clockwise from outside.
        uv: `(n, 3, 2)` places in the texture, from its bottom left.
        texture: A PNG image.
    """

    corners: Array
    uv: Array | None = None
    rgba: tuple[float, ...] | None = None
    texture: bytes | None = None

    def moved(self, matrix: Array) -> "Triangles":
        """Under a 4 × 4 transform. A mirror would turn the faces inside out."""
        order = [0, 2, 1] if np.linalg.det(matrix[:3, :3]) < 0 else [0, 1, 2]
        corners = self.corners[:, order] @ matrix[:3, :3].T + matrix[:3, 3]
        return replace(self, corners=corners, uv=None if self.uv is None else self.uv[:, order])

    def by_colour(self, colours: Array) -> Iterator["Triangles"]:
        """Split by `(n, 4)` colours from 0 to 1. If there are many, the nearest are merged."""
        colours = colours.clip(0, 1)
        for levels in (255, 31, 7, 3, 2, 1):
            firsts, groups = _distinct(np.round(colours * levels))
            if len(firsts) <= _MAX_COLOURS:
                break
        for group in range(len(firsts)):
            own = groups == group
            yield Triangles(self.corners[own], rgba=tuple(colours[own].mean(0).round(4).tolist()))


def joined(pieces: list[Triangles]) -> Triangles:
    """One piece, with the look of the first."""
    corners = np.concatenate([piece.corners for piece in pieces])
    places = [np.zeros((len(p.corners), 3, 2)) if p.uv is None else p.uv for p in pieces]
    uv = np.concatenate(places) if any(piece.uv is not None for piece in pieces) else None
    return replace(pieces[0], corners=corners, uv=uv)


def to_msh(piece: Triangles) -> bytes:
    """MuJoCo's own binary format, which it reads fastest."""
    corners = piece.corners.reshape(-1, 3).astype(np.float32)
    columns = [corners, _normals(corners)]
    if piece.uv is not None:
        columns.append(np.nan_to_num(piece.uv.reshape(-1, 2)) * (1, -1) + (0, 1))  # from the top
    firsts, faces = _distinct(np.hstack(columns))
    firsts = np.resize(firsts, max(len(firsts), 4))  # MuJoCo wants four vertices
    counts = len(firsts), len(firsts), len(firsts) * (piece.uv is not None), len(faces) // 3
    blocks = [np.array(counts, "<i4"), *(column[firsts].astype("<f4") for column in columns)]
    return b"".join(block.tobytes() for block in [*blocks, faces.astype("<i4")])


def vertices_of_msh(content: bytes) -> Array:
    count = int.from_bytes(content[:4], "little")
    return np.frombuffer(content, "<f4", 3 * count, _HEADER).reshape(-1, 3)


def _normals(corners: Array) -> Array:
    """A normal for each corner, shared with the faces around it that lie at a small angle.

    Files' own normals are often missing or wrong. Weighting by area keeps large faces flat.
    """
    a, b, c = corners.astype(float).reshape(-1, 3, 3).transpose(1, 0, 2)
    weighted = np.repeat(np.cross(b - a, c - a), 3, axis=0)
    normals = _unit(weighted)
    firsts, vertex = _distinct(corners)
    waiting = np.argsort(-np.linalg.norm(weighted, axis=1), kind="stable")
    for _ in range(_ROUNDS):
        _, largest, group = np.unique(vertex[waiting], return_index=True, return_inverse=True)
        near = (normals[waiting] * normals[waiting[largest[group]]]).sum(axis=1) > _SMOOTH
        members, waiting = waiting[near], waiting[~near]
        sums = [np.bincount(vertex[members], axis, len(firsts)) for axis in weighted[members].T]
        normals[members] = _unit(np.stack(sums, axis=1)[vertex[members]])
    return normals


def _unit(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.where(lengths > 0, vectors / np.where(lengths > 0, lengths, 1), (0.0, 0.0, 1.0))


def _distinct(rows: Array) -> tuple[Array, Array]:
    """The index of each distinct row, and for every row, which of those it equals."""
    plain = np.ascontiguousarray(rows, np.float32) + np.float32(0)  # so that -0 equals 0
    keys = plain.view(f"V{plain.shape[1] * plain.itemsize}").ravel()
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, which
