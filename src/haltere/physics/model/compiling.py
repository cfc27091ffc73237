"""`Compiler`: from a spec to a model, with the repairs that only compiling shows the need for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PureWindowsPath

import mujoco
import numpy as np

from haltere.physics.files.changes import Changes
from haltere.physics.files.loading import (
    check_meshes_exist,
    checked_materials,
    one_line,
    warn_of_losses,
)
from haltere.physics.files.meshes.thin import mend_thin_mesh, mesh_named_in
from haltere.physics.files.urdf_shapes import VISUAL
from haltere.physics.model.inertia import TOKEN, mend_impossible, weigh_down

# Words in the first line of an error.
_OF_A_MESH = re.compile(r".*\b(mesh|vertex|vertices|faces?|normals?|STL|OBJ)\b")
_STAND_IN = 0.1 * np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])  # a tetrahedron, in m


class Compiler:
    """Compiles one spec, as often as that is edited.

    Attributes:
        least: The mass and the inertia of a moving part, once the user has asked for repairs.
            They are made at each compilation, since a joint that is added makes a body move.
    """

    def __init__(self, spec: mujoco.MjSpec, title: str, changes: Changes) -> None:
        self._spec = spec
        self._title = title
        self._changes = changes
        self.least: tuple[float, float] | None = None

    def whole(self) -> mujoco.MjModel:
        if self.least is not None:
            with self._tolerating_no_mass():
                model = self._compile()
            weigh_down(self._spec, model, *self.least, self._changes)
        return self._compile()

    def outline(self) -> mujoco.MjModel:
        """The same names, ids and settings, but not the meshes, which take nearly all the time."""
        spec = self._spec
        # The first would delete meshes while they are replaced. With the second, a start pose is
        # that of a centre of mass, and compiling writes it into the keyframes.
        if not spec.compiler.discardvisual and not (spec.keys and _aligns(spec)):
            with self._tolerating_no_mass(), _stand_ins(spec):
                try:
                    return checked_materials(spec).compile()
                except ValueError:
                    pass  # the fault may lie with a stand-in. If not, `whole` reports it
        return self.whole()

    def _compile(self) -> mujoco.MjModel:
        while True:
            try:
                return checked_materials(self._spec).compile()
            except ValueError as error:
                if "opening file" in str(error) or "resource not found" in str(error):
                    check_meshes_exist(self._spec, error)
                if not (mend_thin_mesh(self._spec, error, self._changes) or self._drop_look(error)):
                    raise ValueError(f"cannot compile {self._title}: {one_line(error)}") from None

    def _drop_look(self, error: ValueError) -> bool:
        """If the error is about a mesh that only a URDF's visuals use, go on without it."""
        mesh = mesh_named_in(self._spec, error)
        if mesh is None or not _OF_A_MESH.match(str(error)):  # its link often has the same name
            return False
        users = [geom for geom in self._spec.geoms if geom.meshname == mesh.name]
        if not users or not all(geom.name.startswith(VISUAL) for geom in users):
            return False
        warn_of_losses(self._title, [f"{mesh.file}: {one_line(error)}"], self._changes)
        mesh.file, mesh.uservert, mesh.scale = "", 0.01 * _STAND_IN.ravel(), (1, 1, 1)
        for geom in users:  # they stay, since managers may know the ids of the geoms behind them
            geom.rgba[3] = 0
        return True

    @contextmanager
    def _tolerating_no_mass(self) -> Iterator[None]:
        compiler = self._spec.compiler
        bounds = compiler.boundmass, compiler.boundinertia
        if self.least is not None:
            mend_impossible(self._spec, self.least[1], self._changes)
        compiler.boundmass, compiler.boundinertia = (max(bound, TOKEN) for bound in bounds)
        try:
            yield
        finally:
            compiler.boundmass, compiler.boundinertia = bounds


def _aligns(spec: mujoco.MjSpec) -> bool:
    return spec.compiler.alignfree or any(joint.align == 1 for joint in spec.joints)


@contextmanager
def _stand_ins(spec: mujoco.MjSpec) -> Iterator[None]:
    """For a while, let each mesh that comes from a file be a tetrahedron."""
    files = [(mesh, mesh.file) for mesh in spec.meshes if mesh.file and mesh.scale.all()]
    for mesh, file in files:
        mesh.name = mesh.name or PureWindowsPath(file).stem
        mesh.file = ""
        mesh.uservert = (_STAND_IN / np.abs(mesh.scale)).ravel()
    try:
        yield
    finally:
        for mesh, file in files:
            mesh.file = file
            mesh.uservert = []
