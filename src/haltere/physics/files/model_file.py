"""`ModelFile`: a path, with the options for reading it."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ModelFile:
    """A model's file and how to read it. It serves wherever a model's path does.

        World(ModelFile("ur.urdf.xacro", args={"name": "ur", "ur_type": "ur5e"}))

    Args:
        path: An MJCF, URDF or xacro file.
        args: The values of a xacro file's arguments.
        packages: The folder of each ROS package that Haltere does not find by itself.
        visuals: Whether to read a URDF's `<visual>` shapes.
        up_axis: Whether COLLADA and glTF meshes are turned so that their up axis is z. By default
            they are, unless a URDF shows that it was written for a program that ignores that axis.
        repair_inertia: Whether to begin with `scene.repair_inertia()`.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    args: Mapping[str, str | float] = field(default_factory=dict)
    packages: Mapping[str, str | os.PathLike[str]] = field(default_factory=dict)
    visuals: bool = True
    up_axis: bool | None = None
    repair_inertia: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise ValueError(f"path must be the path of a file, got {self.path!r:.80}")
        for what, given, kinds in (
            ("args must map names to text or numbers", self.args, (str, int, float)),
            ("packages must map names to folders", self.packages, (str, os.PathLike)),
        ):
            if not isinstance(given, Mapping) or not all(
                isinstance(name, str) and isinstance(value, kinds) for name, value in given.items()
            ):
                raise ValueError(f"{what}, got {given!r:.80}")
        for name in ("visuals", "repair_inertia", *["up_axis"] * (self.up_axis is not None)):
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"{name} must be True or False, got {getattr(self, name)!r:.80}")
        for name, folder in self.packages.items():
            if not Path(folder).expanduser().is_dir():
                raise FileNotFoundError(f"the package {name!r} is not at {folder}: no such folder")

    def __fspath__(self) -> str:
        return os.fspath(self.path)
