"""Read a user's MJCF, URDF or xacro file into a spec that is ready to edit."""

import re
import warnings
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, tostring

import mujoco

from haltere.physics.files.changes import Changes
from haltere.physics.files.expanding import drop_undefined_macros, expand, has_xacro
from haltere.physics.files.finder import ADDRESSES, Finder
from haltere.physics.files.meshes.assets import Assets, mujoco_reads
from haltere.physics.files.model_file import ModelFile
from haltere.physics.files.text import check_included, check_size, parse, read_text
from haltere.physics.files.urdf import SIMULATED, read_urdf

_ROOT = re.compile(r"<(\w+)")
_REPAIR = (
    "mend the file, or begin config() with self.scene.repair_inertia(). "
    "Outside a task, pass ModelFile(path, repair_inertia=True)"
)
_HINTS = {
    "inertia must": _REPAIR,
    "mass and inertia": _REPAIR,
    "could not find decoder": "an MJCF file's name must end in .xml, in lower case",
    "4 vertices required": "an OBJ must be plain UTF-8",
}


def load_spec(source: ModelFile, changes: Changes) -> mujoco.MjSpec:
    """Parse a model file."""
    named = Path(source).expanduser().absolute()
    if not named.is_file():
        raise FileNotFoundError(f"no model file at {named.resolve()}")
    # A download cache links each name to a nameless blob, with no meshes beside it.
    file = named.resolve() if named.resolve().suffix else named
    finder = Finder(file.parent.resolve(), source.packages)
    is_xacro = file.suffix.lower() == ".xacro"
    text = read_text(file) if file.suffix.lower() in (".xml", ".urdf", ".xacro") else ""
    start = _ROOT.search(text)
    root = parse(text, file) if is_xacro or (start and start[1] == "robot") else None
    if root is not None and not is_xacro:
        # What is left over in the parts for Gazebo may name packages that the user does not have.
        root[:] = [e for e in root if e.tag in SIMULATED or e.tag.startswith("xacro:")]
        drop_undefined_macros(root, changes)
    if root is not None and (is_xacro or has_xacro(root)):
        root = expand(root, file, source, finder)
        changes.note("Macros and substitutions are expanded, in", file.name)
    elif source.args:
        raise ValueError(f"{file} has no xacro in it, and so takes no args")
    if root is not None and root.tag == "robot":
        return _load_urdf(root, file, finder, changes, source)
    if not source.visuals:
        raise ValueError(f"visuals=False is for a URDF. In {file}, use <compiler discardvisual>")
    check_included(text, file, file.parent, {file.resolve()})
    try:
        if root is None:
            spec = mujoco.MjSpec.from_file(str(file))
        else:
            spec = mujoco.MjSpec.from_string(tostring(root, "unicode"))
            spec.modelfiledir = f"{finder.folder}/"
    except ValueError as error:
        raise ValueError(f"cannot read {file}: {one_line(error)}") from None
    return prepare(spec, changes, finder, source.up_axis)


def prepare(
    spec: mujoco.MjSpec,
    changes: Changes | None = None,
    finder: Finder | None = None,
    up_axis: bool | None = None,
) -> mujoco.MjSpec:
    """Keep fixed links, which a task's feet often are, and find and convert the meshes."""
    spec.compiler.fusestatic = False
    finder = finder or Finder(Path(spec.modelfiledir).resolve(), {})
    changes = changes or Changes([])
    assets = Assets(spec, changes)
    assets.upright = dict.fromkeys(assets.upright, up_axis is not False)
    provided = set(spec.assets)
    for mesh in _meshes_in_use(spec):
        if mesh.file and mesh.file not in provided and _is_ours_to_find(spec, mesh):
            _locate(spec, mesh, finder, assets, changes)
    for field in spec.hfields:
        check_size(finder.folder / spec.meshdir / field.file)
    for texture in spec.textures:
        for name in (texture.file, *texture.cubefiles):
            check_size(finder.folder / spec.texturedir / name)
    return spec


def one_line(error: Exception) -> str:
    """MuJoCo's message, which may span several lines, and what to do about it."""
    message = " ".join(str(error).removeprefix("Error:").split())
    return message + next((f"; {hint}" for sign, hint in _HINTS.items() if sign in message), "")


def check_meshes_exist(spec: mujoco.MjSpec, error: ValueError) -> None:
    """Once MuJoCo has failed to open a file, say which folders were searched for it."""
    finder = Finder(Path(spec.modelfiledir).resolve(), {})
    for mesh in _meshes_in_use(spec):
        if (
            mesh.file
            and PureWindowsPath(mesh.file).name in str(error)
            and _is_ours_to_find(spec, mesh)
        ):
            finder.find("mesh", _name_of(spec, mesh.file), mesh.compiler.meshdir, widely=False)


def checked_materials(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """MuJoCo 4.2 would go past the end of a short list of textures, and crash."""
    for material in spec.materials:
        if len(material.textures) != mujoco.mjtTextureRole.mjNTEXROLE.value:
            raise ValueError(
                f"material {material.name!r} lacks an entry for each role of texture: add it "
                "without textures=, then set textures[mujoco.mjtTextureRole.mjTEXROLE_RGB]"
            )
    return spec


def _load_urdf(
    robot: Element, file: Path, finder: Finder, changes: Changes, source: ModelFile
) -> mujoco.MjSpec:
    try:
        spec, losses = read_urdf(robot, source, finder, changes)
    except ValueError as error:
        raise ValueError(f"cannot read {file}: {one_line(error)}") from None
    if losses:
        warn_of_losses(file.name, list(dict.fromkeys(losses)), changes)
    return spec


def warn_of_losses(title: str, losses: list[str], changes: Changes) -> None:
    changes.note("Some meshes, colours or textures of the visuals are lost, in", title)
    more = f" ({len(losses) - 1} more are left out too)" if len(losses) > 1 else ""
    warnings.warn(
        f"{title} loads without some of its looks: {losses[0]}{more}. "
        "ModelFile(path, visuals=False) reads no visuals",
        stacklevel=2,
    )


def _meshes_in_use(spec: mujoco.MjSpec) -> list[mujoco.MjsMesh]:
    if not spec.compiler.discardvisual:
        return spec.meshes
    solid = {geom.meshname for geom in spec.geoms if geom.contype or geom.conaffinity}
    return [mesh for mesh in spec.meshes if mesh.name in solid]


def _is_ours_to_find(spec: mujoco.MjSpec, mesh: mujoco.MjsMesh) -> bool:
    """An attached model's paths start from its own folder, which only MuJoCo knows."""
    return mesh.compiler is spec.compiler or mesh.file.startswith(ADDRESSES)


def _name_of(spec: mujoco.MjSpec, name: str) -> str:
    return PureWindowsPath(name).name if spec.strippath else name


def _locate(
    spec: mujoco.MjSpec, mesh: mujoco.MjsMesh, finder: Finder, assets: Assets, changes: Changes
) -> None:
    name = _name_of(spec, mesh.file)
    expected = finder.folder / mesh.compiler.meshdir / name
    try:
        file = finder.find("mesh", name, mesh.compiler.meshdir, widely=name.startswith(ADDRESSES))
    except FileNotFoundError:
        if name.startswith(ADDRESSES):
            raise
        return  # MuJoCo may know better, as it does for the meshes of an included file
    if file == expected and (mesh.content_type or mujoco_reads(file)):
        return
    if finder.is_elsewhere(name, file, mesh.compiler.meshdir):
        changes.note("Files are found elsewhere than their paths say", file.name)
    if spec.strippath:  # MuJoCo would strip the new path too
        for asset in (*spec.meshes, *spec.hfields, *spec.textures, *spec.skins):
            asset.file = _name_of(spec, asset.file)
        spec.strippath = False
    mesh.name = mesh.name or file.stem
    mesh.file = str(file) if mesh.content_type or mujoco_reads(file) else assets.whole(file)
