"""`Compiler`: from a spec to a model, with the repairs that only compiling shows the need for."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PureWindowsPath

import mujoco
import numpy as np

from haltere.physics.files.changes import Changes
from haltere.physics.files.loading import check_meshes_exist, checked_materials, one_line
from haltere.physics.files.meshes.thin import mend_thin_mesh
from haltere.physics.model.inertia import TOKEN, mend_impossible, weigh_down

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
        if not spec.compiler.discardvisual:  # that would delete meshes while they are replaced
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
                if not mend_thin_mesh(self._spec, error, self._changes):
                    raise ValueError(f"cannot compile {self._title}: {one_line(error)}") from None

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
