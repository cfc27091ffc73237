"""Converted meshes and textures, kept on disk until a file that they came from changes."""

import contextlib
import hashlib
import json
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from haltere._util.files import replacing, stamps_of

_FOLDER = "meshes-2"  # count up whenever a conversion would give other results
_writing = threading.Lock()  # `replacing` keeps processes apart, but not threads


class MeshPart(NamedTuple):
    """A mesh that MuJoCo can read, and its own colour and texture if it has any."""

    mesh: str
    rgba: list[float] | None = None
    texture: str | None = None


@dataclass
class Conversion:
    """What was made of one file.

    Attributes:
        files: The contents that `parts` name, until they are on disk.
        sources: The other files that were read or looked for.
        losses: What could not be read, in words.
        up: The axis that a mesh's file calls up.
        bounds: The least and greatest coordinates of a mesh, before that axis is followed.
    """

    parts: list[MeshPart] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    sources: list[Path] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    up: str = "z"
    bounds: list[list[float]] = field(default_factory=list)

    def add_file(self, content: bytes, suffix: str) -> str:
        """Its name follows from its content, so MuJoCo's own cache is never stale either."""
        name = hashlib.sha256(content).hexdigest()[:32] + suffix
        self.files[name] = content
        return name


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("HALTERE_CACHE") or Path(base, "haltere")).absolute() / _FOLDER


def converted(file: Path, purpose: str, convert: Callable[[], Conversion]) -> Conversion:
    """The stored result, or a new one. If it cannot be stored, it keeps its `files`."""
    folder = cache_folder()
    key = hashlib.sha256(os.fsencode(f"{purpose} {file}")).hexdigest()[:32]
    index = folder / f"{key}.json"
    if stored := _read(index):
        return stored
    stamps = stamps_of([file])
    made = convert()
    entry: dict[str, object] = {
        "stamps": stamps_of(made.sources) | stamps,
        "parts": made.parts,
        "losses": made.losses,
    }
    entry |= {"up": made.up, "bounds": made.bounds}
    with contextlib.suppress(OSError), _writing:
        folder.mkdir(parents=True, exist_ok=True)
        entry["sizes"] = {name: len(content) for name, content in made.files.items()}
        for name, content in (made.files | {index.name: json.dumps(entry).encode()}).items():
            with replacing(folder / name) as partial:
                partial.write_bytes(content)
    return _read(index) or made


def _read(index: Path) -> Conversion | None:
    folder = index.parent
    try:
        entry = json.loads(index.read_bytes())
        whole = all((folder / name).stat().st_size == n for name, n in entry["sizes"].items())
    except (OSError, ValueError):
        return None
    if not whole or stamps_of(entry["stamps"]) != entry["stamps"]:
        return None
    parts = [
        MeshPart(
            str(folder / mesh) if mesh else "", rgba, str(folder / texture) if texture else None
        )
        for mesh, rgba, texture in entry["parts"]
    ]
    return Conversion(parts, losses=entry["losses"], up=entry["up"], bounds=entry["bounds"])
