"""Read a user's MJCF or URDF into a spec that is ready to edit."""

import itertools
import os
from pathlib import Path

import mujoco

_PACKAGE = "package://"
_HINTS = {
    "inertia": "mend the file, or begin config() with self.scene.repair_inertia()",
    "could not find decoder": "a model's name must end in .xml or .urdf, in lower case",
    "no decoder found": "convert the collision meshes to STL or OBJ",
}


def load_spec(path: str | os.PathLike[str]) -> mujoco.MjSpec:
    """Parse a model file."""
    file = Path(path).expanduser().resolve()
    if not file.is_file():
        raise FileNotFoundError(f"no model file at {file}")
    if file.suffix == ".xacro":
        raise ValueError(f"{file} is a xacro template; expand it to URDF with `xacro` first")
    try:
        spec = mujoco.MjSpec.from_file(str(file))
    except ValueError as error:
        raise ValueError(f"cannot read {file}: {one_line(error)}") from None
    if file.suffix.lower() == ".urdf":
        _exclude_base_from_its_children(spec)
    return prepare(spec)


def prepare(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Keep fixed links, which a task's feet often are, and find meshes in ROS packages."""
    spec.compiler.fusestatic = False
    for mesh in spec.meshes:
        if mesh.file.startswith(_PACKAGE) and not spec.strippath:
            mesh.file = str(_find_in_package(mesh.file, Path(spec.modelfiledir).resolve()))
        elif mesh.file.startswith("file://"):
            mesh.file = mesh.file.removeprefix("file://")
    return spec


def one_line(error: Exception) -> str:
    """MuJoCo's message, which may span several lines, and what to do about it."""
    message = " ".join(str(error).removeprefix("Error:").split())
    return message + next((f"; {hint}" for sign, hint in _HINTS.items() if sign in message), "")


def _exclude_base_from_its_children(spec: mujoco.MjSpec) -> None:
    """Links that share a joint overlap. MuJoCo lets them collide if one is fixed to the world."""

    def welded(body: mujoco.MjsBody) -> list[mujoco.MjsBody]:
        return [
            body,
            *(part for child in body.bodies if not child.joints for part in welded(child)),
        ]

    for root in (body for body in spec.worldbody.bodies if not body.joints):
        base = welded(root)
        for child in (child for part in base for child in part.bodies if child.joints):
            for one, other in itertools.product(base, welded(child)):
                spec.add_exclude(bodyname1=one.name, bodyname2=other.name)


def _find_in_package(uri: str, folder: Path) -> Path:
    """A package is a folder above the model file, or a sibling of one, or on ROS's own path."""
    package, _, inside = uri.removeprefix(_PACKAGE).partition("/")
    above = [folder, *folder.parents]
    ros = [Path(p) for p in os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep) if p]
    # A downloaded package's folder is often renamed, so its name is tried first but not required.
    for root in [*(parent / package for parent in above + ros), *above]:
        if (root / inside).is_file():
            return root / inside
    raise FileNotFoundError(
        f"cannot find the mesh {uri}: put the folder {package!r} beside or above {folder}, "
        "or its parent on ROS_PACKAGE_PATH"
    )
