"""Runs an exported policy on a robot. This file stands alone, on NumPy and onnxruntime.

controller = Controller("export", joint_order=my_motor_names)
targets = controller.step({"imu_quat": ..., "gyro": ..., "joint_pos": ..., ...})
"""

import atexit
import contextlib
import csv
import errno
import hashlib
import io
import json
import math
import os
import queue
import threading
import time as clock
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["Controller"]

Array = NDArray[Any]
FORMAT_VERSION = 1
MAX_BYTES = 256 << 20
_TOLERANCE = 1e-4  # of a test vector, as float32 arithmetic differs between machines
_LARGEST = float(np.finfo(np.float32).max)
_STARTED = clock.monotonic()
_BACKLOG = 2_000_000  # numbers that may wait for the disk
STAGE_SETTINGS = {"offset": 0, "scale": 1, "mean": 0, "std": 1, "low": -_LARGEST, "high": _LARGEST}
"""The settings of a term that this file applies, with the values that change nothing."""


class Controller:
    """Raw readings in, joint targets out. Call `step` once every `dt` seconds.

    Loading replays the contract's test vectors, and raises `ValueError` if any differs.

    Args:
        folder: What `haltere export` wrote.
        joint_order: The robot's joints by name, in the order in which it reports and takes them.
            By default the contract's.
        log: A new CSV file for every reading and target, as `haltere compare` reads it.

    Attributes:
        inputs: The `shape`, `unit` and column `labels` of each reading that `step` needs.
        joint_names: What the targets are for.
        kp, kv, max_force, default_pos: For each of those; NaN where the task has none.
        log: If there is one, its `lost` rows and the disk's last `error`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        joint_order: Sequence[str] | None = None,
        log: str | os.PathLike[str] | None = None,
    ) -> None:
        self.log: _Log | None = None
        self.contract = read_contract(folder)
        try:
            self._session = self._load_policy(Path(folder))
            self._arrange(None)
            self._replay()
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            cause = f"its contract has no {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"the export in {folder} is damaged: {cause}") from None
        self._arrange(joint_order)
        if log is not None:
            self.log = _Log(Path(log), self._column_names())

    def close(self) -> None:
        """Wait up to a second for the log to be written. That also happens when Python exits."""
        if self.log is not None:
            self.log.close()

    def reset(self) -> None:
        """Start an episode: forget the history and the last action, and rewind the clock."""
        self._history: Array | None = None
        self._readings: Array | None = None
        self._actions, self._steps = np.zeros((2, len(self.joint_names))), 0
        self._memory = {name: np.zeros(shape, np.float32) for name, shape in self._remembers}

    def step(self, values: Mapping[str, ArrayLike], *, time: float | None = None) -> Array:
        """The targets for these readings. If it raises, nothing has changed.

        `time` is when they were taken, in seconds, for the log. By default that is now.
        """
        if self._session is None:
            raise ValueError("this export has no policy: call observe(values), then act(action)")
        history = self._pushed(values, time)
        feed = {"obs": history.take(self._columns)[None], **self._memory}
        action, *memory = self._session.run(None, feed)
        targets = self.act(action[0])
        self._history, self._memory = history, dict(zip(self._memory, memory, strict=True))
        self._steps += 1
        return targets

    def observe(self, values: Mapping[str, ArrayLike], *, time: float | None = None) -> Array:
        """The first half of `step`, for a policy of your own: its flat observation."""
        self._history = self._pushed(values, time)
        self._steps += 1
        return self._history.take(self._columns)

    def act(self, action: ArrayLike) -> Array:
        """The second half: the targets for that policy's action, which is remembered."""
        given = _finite("the action", action, self._actions.shape[1:])
        self._actions = np.array([given, self._actions[0]])
        most, scale, offset, low, high = self._mapping
        targets = np.minimum(np.maximum(given, -most), most) * scale + offset
        targets = np.minimum(np.maximum(targets, low), high).take(self._to_robot)
        if self.log is not None and self._readings is not None:
            self.log.add(np.concatenate([self._readings, targets]))
            self._readings = None
        return targets

    def _column_names(self) -> list[str]:
        names = ["time"]
        for name, about in self.inputs.items():
            size, labels = math.prod(about["shape"]), about["labels"] or []
            names += [
                f"{name}/{label}" for label in (labels if len(labels) == size else range(size))
            ]
        return names + [f"targets/{joint}" for joint in self.joint_names]

    def _pushed(self, values: Mapping[str, ArrayLike], time: float | None) -> Array:
        """The history with one more frame, newest first."""
        now = clock.monotonic() - _STARTED if time is None else _finite("time", time, ())
        try:
            given = {n: _finite(n, values[n], about["shape"]) for n, about in self.inputs.items()}
        except KeyError as error:
            raise ValueError(f"{error} is missing; the readings are {list(self.inputs)}") from None
        signals = [*(value.ravel() for value in given.values()), self._actions.ravel()]
        for each in self.contract["derived"]:
            if each["kind"] == "gravity":
                signals.append(_gravity(each["input"], given[each["input"]], each["down"]))
            else:
                angle = math.tau * self._steps * self.dt / each["period"]
                signals.append(np.array([math.sin(angle), math.cos(angle)]))
        own = self._stages
        scaled = (np.concatenate(signals).take(self._sources) + own["offset"]) * own["scale"]
        if not np.abs(scaled).max() <= _LARGEST:
            raise ValueError("a reading overflows when scaled")
        normalized = (scaled - own["mean"]) / own["std"]
        frame = np.minimum(np.maximum(normalized, own["low"]), own["high"]).astype(np.float32)
        if (earlier := self._history) is None:
            earlier = np.tile(
                frame * (self.contract["history"]["fill"] == "first"), (self._depth, 1)
            )
        if self.log is not None:
            self._readings = np.concatenate([[now], *signals[: len(given)]])
        return np.concatenate([frame[None], earlier[:-1]])

    def _arrange(self, order: Sequence[str] | None) -> None:
        """Turn the contract into tables, for a robot with this order of joints."""
        contract, action = self.contract, self.contract["action"]
        self.dt, terms = float(contract["dt"]), contract["terms"]
        if not 0 < self.dt < math.inf:
            raise ValueError(f"its dt is {self.dt:g} s")
        ranks = _ranks(contract, order)

        def arranged(names: list[str]) -> list[str]:
            return sorted(names, key=ranks.__getitem__) if ranks else names

        self.inputs: dict[str, dict[str, Any]] = {}
        places, count, width = {}, 0, len(action["names"])
        for each in contract["inputs"]:
            labels, size = each["labels"], math.prod(each["shape"])
            own = arranged(labels) if each["by_joint"] else labels
            columns = [own.index(name) for name in labels] if each["by_joint"] else range(size)
            about = {"shape": tuple(each["shape"]), "unit": each["unit"], "labels": own}
            self.inputs[each["name"]], places[each["name"]] = about, count + np.array(columns)
            count += size
        computed = [("@action", width), ("@previous_action", width)]
        computed += [
            (d["name"], {"gravity": 3, "clock": 2}[d["kind"]]) for d in contract["derived"]
        ]
        for name, size in computed:
            places[name], count = count + np.arange(size), count + size
        parts = [part for term in terms for part in term["parts"]]
        self._sources = np.concatenate(
            [
                places[p["source"]][slice(None) if p["columns"] is None else p["columns"]]
                for p in parts
            ]
        )
        sizes = [math.prod(term["shape"]) for term in terms]
        self._stages = {
            key: np.concatenate(
                [_spread(t.get(key), n, blank) for t, n in zip(terms, sizes, strict=True)]
            )
            for key, blank in STAGE_SETTINGS.items()
        }
        self._depth = max(term["history_len"] for term in terms)
        self._columns = _layout(terms, sizes, contract["history"])

        self.joint_names: list[str] = arranged(action["names"])
        self._to_robot = np.array([action["names"].index(name) for name in self.joint_names])
        blanks = {"max_action": np.inf, "scale": 1, "offset": 0, "low": -np.inf, "high": np.inf}
        self._mapping = [_spread(action[key], width, blank) for key, blank in blanks.items()]
        self.kp, self.kv, self.max_force, self.default_pos = (
            _spread(action[key], width, np.nan)[self._to_robot]
            for key in ("kp", "kv", "max_force", "default_pos")
        )
        self.reset()

    def _load_policy(self, folder: Path) -> Any:
        self._remembers: list[tuple[str, list[int]]] = []
        if self.contract["policy"] is None:
            return None
        import onnxruntime

        model = _read(folder / "policy.onnx")
        if hashlib.sha256(model).hexdigest() != self.contract["policy"]["sha256"]:
            raise ValueError("policy.onnx is not the one that was exported with its contract")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._remembers = [(each.name, each.shape) for each in session.get_inputs()[1:]]
        return session

    def _replay(self) -> None:
        if not self.contract["tests"]:
            raise ValueError("it has no test vectors")
        for number, test in enumerate(self.contract["tests"]):
            if test["reset"]:
                self.reset()
            found = {"observation": self.observe(test["values"])}
            if self._session is not None:
                feed = {"obs": found["observation"][None], **self._memory}
                action, *memory = self._session.run(None, feed)
                found["action"], self._memory = (
                    action[0],
                    dict(zip(self._memory, memory, strict=True)),
                )
            found["targets"] = self.act(test["action"])
            for key, value in found.items():
                if not np.allclose(value, test[key], _TOLERANCE, _TOLERANCE):
                    raise ValueError(f"test vector {number} does not give its {key}")


class _Log:
    """A thread writes the rows, so the loop never waits. A disk that lags too far loses some."""

    def __init__(self, path: Path, names: list[str]) -> None:
        if path.is_dir() or (path.is_file() and path.stat().st_size):
            raise FileExistsError(f"{path} exists: give the log another name")
        if not path.parent.is_dir():
            raise FileNotFoundError(f"there is no folder {path.parent} for the log")
        self.error: OSError | None = None
        self._turned_away = self._unwritten = 0
        self._room = max(_BACKLOG // len(names), 2)
        self._rows: queue.SimpleQueue[Array | None] = queue.SimpleQueue()
        csv.writer(header := io.StringIO(), lineterminator="\n").writerow(names)
        self._thread = threading.Thread(
            target=self._write, args=(path, header.getvalue()), daemon=True
        )
        self._thread.start()
        atexit.register(self.close)

    @property
    def lost(self) -> int:
        return self._turned_away + self._unwritten

    def add(self, row: Array) -> None:
        if self._rows.qsize() < self._room and self._thread.is_alive():
            self._rows.put(row)
        else:
            self._turned_away += 1

    def close(self) -> None:
        atexit.unregister(self.close)
        self._rows.put(None)
        self._thread.join(1)

    def _write(self, path: Path, unsent: str) -> None:
        """A row at a time, since each write lets the loop's thread run."""
        try:
            file = io.FileIO(path, "a")
        except OSError as error:
            self.error = error
            return
        with contextlib.suppress(OSError), file:
            size = 0
            while (row := self._rows.get()) is not None:
                line = (unsent + ",".join(map(repr, row.tolist())) + "\n").encode()
                try:
                    if file.write(line) != len(line):
                        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                    size, unsent = size + len(line), ""
                except OSError as error:
                    self.error = error
                    self._unwritten += 1
                    with contextlib.suppress(OSError):
                        file.truncate(size)  # half a row would be misread


def read_contract(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """The content of `contract.json`, if it is of a version that this file reads."""
    file = Path(folder) / "contract.json"
    content = _read(file)
    try:
        contract = json.loads(content, parse_constant=_refuse_constant)
        version = contract["format_version"]
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{file} is damaged, or is no contract: {error}") from None
    if version != FORMAT_VERSION:
        raise ValueError(f"{file} has format_version {version!r}; this reads {FORMAT_VERSION}")
    return dict(contract)


def _refuse_constant(word: str) -> None:
    raise ValueError(f"it holds {word}, which is no finite number")


def _read(file: Path) -> bytes:
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"{file} is larger than {MAX_BYTES >> 20} MB")
    return file.read_bytes()


def _finite(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Array:
    try:
        array = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} is not an array of numbers: {value!r:.80}") from None
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; expected {shape}")
    if not np.abs(array).max(initial=0) <= _LARGEST:
        raise ValueError(f"{name} is not finite in float32")
    return array


def _gravity(name: str, quaternion: Array, down: Sequence[float]) -> Array:
    """`down` in the axes of a body that is turned by `(w, x, y, z)`."""
    (w, a, b, c), (x, y, z) = quaternion.tolist(), down
    if not 0.25 < (square := w * w + a * a + b * b + c * c) < 4:
        raise ValueError(f"{name} is no unit quaternion: its length is {math.sqrt(square):g}")
    tx, ty, tz = (2 / square * t for t in (c * y - b * z, a * z - c * x, b * x - a * y))
    return np.array(
        [x + w * tx - b * tz + c * ty, y + w * ty - c * tx + a * tz, z + w * tz - a * ty + b * tx]
    )


def _spread(value: Any, size: int, blank: float) -> Array:
    """One number or a list, in which `None` stands for `blank`."""
    array = np.broadcast_to(np.array(value, np.float64), size)
    return np.where(np.isnan(array), blank, array)


def _layout(terms: list[dict[str, Any]], sizes: list[int], history: dict[str, str]) -> Array:
    """For each column of the observation, its place in the frames laid end to end."""
    sign = {"newest_first": 1, "oldest_first": -1}[history["order"]]
    by_term = {"frames": False, "terms": True}[history["layout"]]
    runs = [(i, lag) for i, term in enumerate(terms) for lag in range(term["history_len"])]
    runs.sort(key=lambda run: (run[0] * by_term, sign * run[1], run[0]))
    starts = np.cumsum([0, *sizes])
    return np.concatenate([lag * starts[-1] + starts[i] + np.arange(sizes[i]) for i, lag in runs])


def _ranks(contract: dict[str, Any], order: Sequence[str] | None) -> dict[str, int]:
    if order is None:
        return {}
    order, driven = list(order), contract["action"]["names"]
    lists = [driven, *(each["labels"] for each in contract["inputs"] if each["by_joint"])]
    joints = list(dict.fromkeys(name for names in lists for name in names))
    if sorted(order, key=str) != sorted(joints):
        lacks, extra = [n for n in joints if n not in order], [n for n in order if n not in joints]
        raise ValueError(
            f"joint_order must name each joint once; it lacks {lacks} and adds {extra}"
        )
    for each in contract["inputs"] if [n for n in order if n in driven] != driven else ():
        if each["labels"] is None and each["shape"] == [len(driven)]:
            raise ValueError(
                f"{each['name']!r} may have a column for each joint, but has no labels by which to "
                "reorder it: give its term labels, and export again"
            )
    return {name: rank for rank, name in enumerate(order)}
