"""`Finder`: where the files are that a model names, without ROS."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from haltere.physics.files.text import check_size

ADDRESSES = "package://", "model://", "file://"
"""How ROS and Gazebo begin the name of a file."""

_IN_PACKAGE = re.compile(r"(?:package|model)://+([^/]*)/*(.*)")
_PACKAGE_NAME = re.compile(r"<name>\s*(.*?)\s*</name>")
_WORKSPACE_DEPTH = 4  # folders above the file whose subfolders may be packages
_OWN_DEPTH = 2  # folders above the file from which a relative name may start


class Finder:
    """Looks for files on behalf of a model's file in `folder`.

    Args:
        packages: The folders of ROS packages, where the user has given them.
    """

    def __init__(self, folder: Path, packages: Mapping[str, str | os.PathLike[str]]) -> None:
        self.folder = folder
        self.given = {name: Path(path).expanduser().resolve() for name, path in packages.items()}
        self._packages: dict[str, list[Path]] = {}
        self._addresses: set[tuple[str, str]] = set()

    def expect(self, names: Iterable[str]) -> None:
        """Note the names of all the model's files, so that one is not mistaken for another."""
        matches = filter(None, map(_IN_PACKAGE.fullmatch, names))
        self._addresses |= {(unquote(found[1]), unquote(found[2])) for found in matches}

    def find(self, what: str, name: str, subfolder: str = "", *, widely: bool = True) -> Path:
        """The file that an address or a path names.

        Args:
            subfolder: A `meshdir` or the like.
            widely: Whether a path may also start above the model's folder, or have moved.
        """
        name = name.strip().replace("\\", "/")
        if name.startswith("file://"):
            name = unquote(name.removeprefix("file://"))
        advice, taken = "", []
        if address := _IN_PACKAGE.fullmatch(name):
            package, inside = map(unquote, address.groups())
            places = [root / inside for root in self.package_folders(package)]
            expected = [root / inside for root in self.named_folders(package)]
            if not expected:
                others = [other for other, path in self._addresses if path == inside]
                taken = [root / inside for other in others for root in self.named_folders(other)]
                advice = (
                    f". Put the package {package!r} beside or above {self.folder}, or its parent "
                    "on ROS_PACKAGE_PATH, or pass "
                    f"ModelFile(path, packages={{{package!r}: FOLDER}})"
                )
        else:
            inside = name
            roots = [self.folder / subfolder, self.folder]
            roots += self.folder.parents[:_OWN_DEPTH] if widely else []
            places = expected = [root / inside for root in roots]
        found = first_file(places) or first_file(self._moved(inside) if widely else [])
        if found and found not in taken:  # which the model names as a file of another package
            check_size(found)
            return found
        searched = folders_of(expected or places)
        raise FileNotFoundError(f"cannot find the {what} {name} in {searched}{advice}")

    def is_elsewhere(self, name: str, found: Path, subfolder: str) -> bool:
        """Whether a file was found by a guess."""
        if address := _IN_PACKAGE.fullmatch(name):
            package, inside = map(unquote, address.groups())
            return found not in [root / inside for root in self.named_folders(package)]
        path = unquote(name.removeprefix("file://")) if name.startswith("file://") else name
        return found != self.folder / subfolder / path

    def _moved(self, path: str) -> list[Path]:
        """A robot that was copied out of a larger tree has lost the first folders of its paths."""
        names = [name for name in path.split("/") if name not in ("", ".", "..")]
        near = [self.folder, *self.folder.parents[:_OWN_DEPTH]]
        return [root.joinpath(*names[cut:]) for cut in range(len(names) - 1) for root in near]

    def package_folders(self, package: str) -> list[Path]:
        """The folders that may be this package, the most likely first."""
        if package in self.given:
            return [self.given[package]]
        # A downloaded package is often renamed, so any folder above the file may be it.
        return [*self.named_folders(package), self.folder, *self.folder.parents]

    def named_folders(self, package: str) -> list[Path]:
        """The one that was given, or those that have that name or a `package.xml` that gives it."""
        if package in self.given:
            return [self.given[package]]
        if package not in self._packages:
            self._packages[package] = self._search(package)
        return self._packages[package]

    def _search(self, package: str) -> list[Path]:
        above = [self.folder, *self.folder.parents]
        installed = [prefix / "share" for prefix in _paths_in("AMENT_PREFIX_PATH")]
        parents = [*above, *_paths_in("ROS_PACKAGE_PATH"), *installed]
        found = [folder for folder in above if declared_name(folder) == package]
        found += [parent / package for parent in parents if os.path.exists(parent / package)]  # noqa: PTH110
        if found:
            return found
        for parent in [*above[:-1][:_WORKSPACE_DEPTH], *_paths_in("ROS_PACKAGE_PATH")]:
            for folder in _listed(parent):
                found += [folder] if declared_name(folder) == package else []
                found += [folder / package] if declared_name(folder / package) == package else []
        return found


def first_file(places: list[Path]) -> Path | None:
    """A file made on Windows may name another in the wrong case, so that is tried last."""
    for place in places:
        if os.path.isfile(place):  # noqa: PTH113 (`Path.is_file` raises in a folder closed to us)
            return place
    for place in places:
        alike = [file for file in _listed(place.parent) if file.name.lower() == place.name.lower()]
        if len(alike) == 1 and alike[0].is_file():
            return alike[0]
    return None


def folders_of(places: Iterable[Path]) -> str:
    return ", ".join(dict.fromkeys(os.path.normpath(place.parent) for place in places))


def _paths_in(variable: str) -> list[Path]:
    return [Path(path) for path in os.environ.get(variable, "").split(os.pathsep) if path]


def _listed(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        yield from sorted(folder.iterdir())


def declared_name(folder: Path) -> str | None:
    try:
        name = _PACKAGE_NAME.search((folder / "package.xml").read_text("utf-8", "replace"))
    except OSError:
        return None
    return name[1] if name else None
