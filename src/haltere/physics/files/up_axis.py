"""Whether a URDF means its COLLADA or glTF meshes to be turned so that their up axis is z.

Some programs, such as ROS and SAPIEN, ignore that axis, and others follow it. Robots are
published for both, and say nothing about it. But in the wrong reading, the meshes do not lie along
their links.
"""

import itertools
from typing import NamedTuple

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.physics.files.meshes.triangles import TURNS

_CLEARLY = 0.8  # the better reading's misfit, at most, as a share of the other's
_SIGNS = np.array(list(itertools.product((-1, 1), repeat=3)))
_HALF_SIZES = {  # which entry of a geom's size is its half length along each axis
    mujoco.mjtGeom.mjGEOM_BOX: [0, 1, 2],
    mujoco.mjtGeom.mjGEOM_CYLINDER: [0, 0, 1],
}


class PlacedMesh(NamedTuple):
    """`bounds` are a mesh's least and greatest coordinates as written."""

    geom: mujoco.MjsGeom
    bounds: Array
    up: str
    scale: tuple[float, ...]


def fits_turned(links: list[tuple[mujoco.MjsBody, list[PlacedMesh]]]) -> bool | None:
    """Whether the meshes fit their links better if turned. `None` if there is no clear answer.

    Those that have z up already are collision meshes, which the others should match.
    """
    written, turned = (
        sum(_misfit(body, meshes, turn) for body, meshes in links) for turn in (False, True)
    )
    if min(written, turned) >= _CLEARLY * max(written, turned) - 1e-6:
        return None
    return turned < written


def _misfit(body: mujoco.MjsBody, meshes: list[PlacedMesh], turn: bool) -> float:
    """Metres by which the meshes miss a link's centre of mass, its joints and its solid shapes."""
    corners: list[Array] = []
    solids: list[Array] = []
    for geom, bounds, up, scale in meshes:
        box = np.where(_SIGNS < 0, bounds[0], bounds[1])
        placed = _in_link(geom, (box @ TURNS[up][:3, :3].T if turn else box) * scale)
        (solids if up == "z" else corners).append(placed)
    low, high = _bounds(corners)
    misfit = sum(np.linalg.norm(child.pos - child.pos.clip(low, high)) for child in body.bodies)
    if body.mass > 0:
        misfit += np.linalg.norm(body.ipos - (low + high) / 2)
    solids += [
        _in_link(geom, _SIGNS * geom.size[_HALF_SIZES[geom.type]])
        for geom in body.geoms
        if geom.contype and geom.type in _HALF_SIZES
    ]
    if solids:
        misfit += np.linalg.norm(_bounds(solids) - (low, high), axis=1).mean()
    return float(misfit)


def _in_link(geom: mujoco.MjsGeom, points: Array) -> Array:
    rotation = np.empty(9)
    mujoco.mju_quat2Mat(rotation, geom.quat)
    return points @ rotation.reshape(3, 3).T + geom.pos


def _bounds(clouds: list[Array]) -> Array:
    points = np.concatenate(clouds)
    return np.array([points.min(axis=0), points.max(axis=0)])
