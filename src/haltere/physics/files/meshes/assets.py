"""`Assets`: a spec's meshes and textures, converted where MuJoCo cannot read them as they are."""

import re
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import mujoco

from haltere.physics.files.changes import Changes
from haltere.physics.files.meshes.cache import Conversion, MeshPart, converted

WITH_UP_AXIS = {".dae": "COLLADA", ".glb": "glTF", ".gltf": "glTF"}
_STL_HEADER, _STL_FACE = 84, 50  # bytes
_LONGEST_EMPTY = 1000  # bytes
_MAX_STL_FACES = 200_000  # MuJoCo refuses more
_CONVERTED = "Meshes are converted to a format that MuJoCo reads"


class Assets:
    """Its methods return the names under which MuJoCo finds the results.

    Attributes:
        upright: For each of `WITH_UP_AXIS`, whether that axis is turned to z.
        losses: What could not be found or read, and was left out.
    """

    def __init__(self, spec: mujoco.MjSpec, changes: Changes) -> None:
        self._spec = spec
        self._changes = changes
        self.upright = dict.fromkeys(WITH_UP_AXIS.values(), True)
        self._done: dict[tuple[Path, str], Conversion] = {}
        self.losses: list[str] = []

    def whole(self, file: Path) -> str:
        """A mesh in one piece, without its colours."""
        if mujoco_reads(file) and not _has_several_objects(file):
            return str(file)
        return self._mesh(file, split=False).parts[0].mesh

    def parts(self, file: Path) -> list[MeshPart]:
        """A mesh in one piece for each of its colours and textures."""
        if file.suffix.lower() != ".obj" and mujoco_reads(file):
            return [MeshPart(str(file))]
        conversion = self._mesh(file, split=True)
        self.losses += conversion.losses
        return conversion.parts

    def image(self, file: Path, *, square: bool) -> str | None:
        purpose = f"image {square=}"
        made = self._once(file, purpose, lambda: _slow().convert_image(file, square=square))
        return made.parts[0].texture

    def as_written(self, file: Path, *, split: bool) -> Conversion:
        return self._convert(file, split=split, upright=False)

    def _convert(self, file: Path, **options: bool) -> Conversion:
        return self._once(file, f"mesh {options}", lambda: _slow().convert_mesh(file, **options))

    def _mesh(self, file: Path, *, split: bool) -> Conversion:
        made = self.as_written(file, split=split)
        if made.up != "z":
            kind = WITH_UP_AXIS[file.suffix.lower()]
            if self.upright[kind]:
                made = self._convert(file, split=split, upright=True)
                self._changes.note(
                    f"{kind} meshes are turned so that their up axis is z", file.name
                )
            else:
                self._changes.note(f"The up axis of {kind} meshes is ignored", file.name)
        self._changes.note(_CONVERTED, file.name)
        return made

    def _once(self, file: Path, purpose: str, convert: Callable[[], Conversion]) -> Conversion:
        if (file, purpose) not in self._done:
            made = self._done[file, purpose] = converted(file, purpose, convert)
            if made.files:  # no folder was writable
                self._spec.assets = dict(self._spec.assets) | made.files
        return self._done[file, purpose]


def mujoco_reads(file: Path) -> bool:
    kind = file.suffix.lower()
    if kind not in (".stl", ".obj"):
        return kind == ".msh"
    with file.open("rb") as stream:
        start = stream.read(_STL_HEADER)
    if kind == ".obj":
        return not start.startswith((b"\xef\xbb\xbf", b"version"))
    faces = int.from_bytes(start[-4:], "little")
    return 0 < faces <= _MAX_STL_FACES and file.stat().st_size == _STL_HEADER + _STL_FACE * faces


def is_empty_stl(file: Path) -> bool:
    """CAD exporters write a bare header for a link that is only a frame."""
    if file.suffix.lower() != ".stl" or file.stat().st_size > _LONGEST_EMPTY:
        return False
    content = file.read_bytes()
    if len(content) in (_STL_HEADER - 4, _STL_HEADER) and not any(content[_STL_HEADER - 4 :]):
        return True
    return bool(re.fullmatch(rb"\s*solid.*\s*endsolid.*\s*", content))


def _has_several_objects(file: Path) -> bool:
    """MuJoCo would silently read only the first object or group of an OBJ."""
    if file.suffix.lower() != ".obj":
        return False
    after_a_face = file.read_bytes().partition(b"\nf ")[2]
    return b"\no " in after_a_face or b"\ng " in after_a_face


def _slow() -> ModuleType:
    from haltere.physics.files.meshes import converting  # trimesh is slow to load

    return converting
