"""Meshes with almost no volume, which MuJoCo refuses: sheets, decals and placeholders."""

import math
import re
from pathlib import Path

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.physics.files.changes import Changes
from haltere.physics.files.meshes.cache import Conversion
from haltere.physics.files.meshes.triangles import vertices_of_msh

_THICKNESS = 1e-4  # m
_TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / 2
_NO_VOLUME = "mesh volume is too small"
_NO_HULL = "coplanar", "colinear", "collinear", "colocated", "qhull", "surface area", "4 vertices"
_ELEMENT = re.compile(r"Element name '(.*)', id \d+")


def mesh_named_in(spec: mujoco.MjSpec, error: ValueError) -> mujoco.MjsMesh | None:
    """The mesh from a file that an error of the compiler is about."""
    named = _ELEMENT.search(str(error))
    mesh = spec.mesh(named[1]) if named else None
    return mesh if mesh is not None and mesh.file else None


def mend_thin_mesh(spec: mujoco.MjSpec, error: ValueError, changes: Changes) -> bool:
    """If this error of the compiler is about such a mesh, mend that, and return `True`.

    Finding them beforehand would mean reading every mesh twice.
    """
    mesh, message = mesh_named_in(spec, error), str(error)
    if mesh is None:
        return False
    shell = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    if any(sign in message for sign in _NO_HULL):
        offsets = _TETRAHEDRON * _THICKNESS / np.abs(mesh.scale).clip(min=1e-12)
        # Given points and no faces, MuJoCo makes their convex hull.
        mesh.uservert = (np.unique(_vertices(spec, mesh), axis=0)[:, None] + offsets).ravel()
        mesh.file = mesh.content_type = ""
        changes.note("Flat meshes are replaced by a hull that is 0.1 mm thick", mesh.name)
    elif _NO_VOLUME in message and mesh.inertia != shell:
        changes.note("Meshes of almost no volume are treated as shells", mesh.name)
    else:
        return False
    mesh.inertia = shell
    for geom in spec.geoms:
        if geom.meshname == mesh.name and math.isnan(geom.mass):
            geom.density = 0  # a shell's would be a mass for each square metre
    return True


def _vertices(spec: mujoco.MjSpec, mesh: mujoco.MjsMesh) -> Array:
    file = Path(spec.modelfiledir, mesh.compiler.meshdir, mesh.file)
    if file.suffix.lower() == ".msh":
        return vertices_of_msh(spec.assets.get(mesh.file) or file.read_bytes())
    from haltere.physics.files.meshes.companions import Companions
    from haltere.physics.files.meshes.converting import read_mesh  # trimesh is slow to load

    pieces, _ = read_mesh(file, Companions(file, Conversion()))
    return np.concatenate([piece.corners.reshape(-1, 3) for piece in pieces])
