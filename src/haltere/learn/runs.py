"""A run's folder: its settings, its task's pipeline, and its checkpoints."""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from haltere._util.checks import Array, State, positive, to_numpy
from haltere._util.files import replacing
from haltere.learn.given import require_small
from haltere.learn.settings import Settings

RUN_FORMAT = CHECKPOINT_FORMAT = PIPELINE_FORMAT = 1
KEPT = 3  # checkpoints
MAX_PIPELINE = 256 << 20  # bytes
MAX_CHECKPOINT = 8 << 30  # bytes


@dataclass
class Run:
    """`env` names the task. If `minutes` is set, it is the run's length in place of iterations."""

    folder: Path
    env: str
    settings: Settings
    minutes: float | None = None

    @classmethod
    def open(cls, folder: Path) -> "Run":
        file = folder / "run.json"
        if not file.is_file():
            raise FileNotFoundError(f"{folder} is not a run: it has no run.json")
        require_small(file)
        try:
            saved = json.loads(file.read_bytes())
            _require_version(saved, RUN_FORMAT)
            minutes = None if saved["minutes"] is None else positive("minutes", saved["minutes"])
            return cls(folder, str(saved["env"]), Settings.of(saved["settings"]), minutes)
        except (KeyError, RecursionError, TypeError, ValueError) as error:
            raise ValueError(f"cannot read {file}: {_cause(error)}") from None

    def save(self) -> None:
        saved = {"format_version": RUN_FORMAT, "env": self.env, "minutes": self.minutes}
        text = json.dumps(saved | {"settings": self.settings.as_dict()}, indent=2)
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / "run.json") as file:
            file.write_text(text + "\n")

    @property
    def pipeline_file(self) -> Path:
        return self.folder / "pipeline.json"

    def pipeline(self) -> State | None:
        """What `save_pipeline` wrote, if anything: runs of the first release have none."""
        if not (file := self.pipeline_file).exists():
            return None
        if file.stat().st_size > MAX_PIPELINE:
            raise ValueError(f"{file} is larger than {MAX_PIPELINE >> 20} MB")
        try:
            saved = json.loads(file.read_bytes())
            _require_version(saved, PIPELINE_FORMAT)
            return dict(saved)
        except (KeyError, RecursionError, TypeError, ValueError) as error:
            raise ValueError(f"cannot read {file}: {_cause(error)}") from None

    def save_pipeline(self, pipeline: State) -> None:
        with replacing(self.pipeline_file) as file:
            file.write_text(json.dumps({"format_version": PIPELINE_FORMAT} | pipeline) + "\n")

    def checkpoints(self) -> list[Path]:
        """Oldest first."""
        return sorted((self.folder / "checkpoints").glob("[0-9]*.npz"))

    def add_checkpoint(self, iteration: int, state: State) -> None:
        """Arrays go into an `.npz`, beside JSON for the rest. Nothing is pickled."""
        arrays: list[Array] = []
        tree = json.dumps({"format_version": CHECKPOINT_FORMAT, "state": _packed(state, arrays)})
        path = self.folder / "checkpoints" / f"{iteration:09}.npz"
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, *arrays, tree=np.frombuffer(tree.encode(), np.uint8), allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        for old in [*self.checkpoints()[:-KEPT], *path.parent.glob(".*.npz")]:
            old.unlink()

    def last_checkpoint(self) -> State:
        if not (files := self.checkpoints()):
            raise FileNotFoundError(f"{self.folder} has no checkpoint yet")
        try:
            with files[-1].open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                parts = arrays.zip.infolist() if arrays.zip else []
                if sum(part.file_size for part in parts) > MAX_CHECKPOINT:
                    raise ValueError(f"it holds more than {MAX_CHECKPOINT >> 30} GB")
                tree = json.loads(arrays["tree"].tobytes())
                _require_version(tree, CHECKPOINT_FORMAT)
                return dict(_unpacked(tree["state"], arrays))
        except (EOFError, KeyError, OSError, TypeError, ValueError, zipfile.BadZipFile) as error:
            way_out = "; move it away to use the one before" * (len(files) > 1)
            raise ValueError(f"cannot read {files[-1]}: {_cause(error)}{way_out}") from None


@contextmanager
def claiming(folder: Path) -> Iterator[None]:
    """Be the only training in a folder. The system frees the lock however the process ends."""
    import filelock  # of the `learn` extra, which reading a run does not need

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise FileExistsError(
            f"another training is using {folder}: stop it first, or choose another --out"
        ) from None
    with lock:
        yield


class _Later(ValueError):
    pass


def _require_version(saved: State, known: int) -> None:
    if (version := saved["format_version"]) != known:
        raise _Later(f"it has format_version {version!r}, and this Haltere reads {known}")


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, _Later) else f"it is damaged ({error})"


def _packed(value: object, arrays: list[Array]) -> object:
    if isinstance(value, dict):
        return {"dict": [[_packed(each, arrays) for each in item] for item in value.items()]}
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [_packed(each, arrays) for each in value]}
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "__array__"):
        arrays.append(to_numpy(value))
        return {"array" if isinstance(value, np.ndarray) else "tensor": len(arrays) - 1}
    return value


def _unpacked(value: object, arrays: Mapping[str, Array]) -> Any:
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "dict":
        return {_unpacked(key, arrays): _unpacked(item, arrays) for key, item in content}
    if kind in ("list", "tuple"):
        return {"list": list, "tuple": tuple}[kind](_unpacked(each, arrays) for each in content)
    if kind == "array":
        return arrays[f"arr_{content}"]
    import torch

    return torch.from_numpy(arrays[f"arr_{content}"])
