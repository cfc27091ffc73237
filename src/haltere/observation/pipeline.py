"""Scale, noise, normalising, clipping and history, fused into one kernel."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from haltere._checks import Array, State, restore
from haltere._jit import kernel
from haltere.observation.layout import Layout
from haltere.observation.stages import Stages

MAX_BYTES = 8 * 2**30
"""The most memory that one history may take."""
VARIANCE_FLOOR = 1e-8
"""Added to a running variance, so that a constant column stays finite."""

_LARGEST = float(np.finfo(np.float32).max)
_SCALE, _NOISE_LOW, _NOISE_SPAN, _MEAN, _GAIN, _LOW, _HIGH = range(7)  # rows of the table
_GOOD = -1


class History:
    """A ring of processed frames for each environment."""

    def __init__(self, num_envs: int, frames: int, width: int, dtype: np.dtype[Any]) -> None:
        shape = (num_envs, frames + 1, width)  # the spare slot lets a frame be taken back
        if (size := num_envs * (frames + 1) * width * dtype.itemsize) > MAX_BYTES:
            raise ValueError(
                f"{num_envs:,} environments × {frames:,} frames × {width:,} columns need "
                f"{size / 2**30:,.0f} GiB; the limit is {MAX_BYTES // 2**30} GiB"
            )
        self.ring = np.zeros(shape, dtype)
        self.count = np.zeros(num_envs, np.int64)
        """Frames stored in this episode."""
        self.pushed = np.zeros(num_envs, np.bool_)
        """Whether the last `advance` stored a frame."""

    def take_back(self, envs_idx: Array) -> None:
        """Drop the frame that the last `advance` stored, unless it is the episode's first."""
        self.count[envs_idx] -= self.pushed[envs_idx] & (self.count[envs_idx] > 1)
        self.pushed[envs_idx] = False

    def get_state(self) -> State:
        return {"ring": self.ring.copy(), "count": self.count.copy()}

    def set_state(self, state: State) -> None:
        restore("an observation history", self.ring, state["ring"])
        restore("an observation history", self.count, state["count"])


class Pipeline:
    """Turns some terms' raw values, written into `slots`, into one `(num_envs, width)` array.

    Floats are processed in double precision and rounded once. Integers and booleans pass
    through every stage but history unchanged.
    """

    def __init__(
        self, name: str, terms: Sequence[Stages], layout: Layout, num_envs: int, dtype: Any
    ) -> None:
        self.terms = terms
        self.dtype = np.dtype(dtype)
        self._floats = self.dtype.kind == "f"
        self._runs = layout.runs([term.history_len for term in terms])
        self._repeat_first = layout.fill == "first"
        self._starts = np.cumsum([0, *(term.width for term in terms)]).tolist()
        self.width = sum(terms[run.term].width for run in self._runs)
        self.history = self.new_history(num_envs)
        self._raw = np.zeros((num_envs, self._starts[-1]), np.float64 if self._floats else dtype)
        self.slots = [
            self._raw[:, start : start + term.width].reshape(num_envs, *term.shape)
            for start, term in zip(self._starts, terms, strict=False)
        ]
        self._segments = self._merged_runs()
        self._table = np.concatenate([_table(term) for term in terms], axis=1)
        self._running = np.flatnonzero(np.repeat([t.running for t in terms], np.diff(self._starts)))
        self._moments = np.zeros((3, len(self._running)))  # count, mean, sum of squared errors
        self._noisy = any(term.noise != (0, 0) for term in terms)
        self._salt = zlib.crc32(name.encode())  # so that groups do not share their noise
        self._bad = np.full(num_envs, _GOOD)

    def new_history(self, num_envs: int) -> History:
        frames = max(term.history_len for term in self.terms)
        return History(num_envs, frames, self._starts[-1], self.dtype)

    def advance(
        self, history: History, due: Array, keys: Array, training: bool
    ) -> tuple[Array, bool]:
        """Store a frame where `due`. Return the observations, and whether there are `faults`.

        A row that is not finite is not stored: its environment keeps its last good observation.
        """
        if not self._floats:
            _store(self._raw, due, history.ring, history.count, history.pushed)
            return self.read(history), False
        out = np.empty((len(due), self.width), self.dtype)
        faults = _advance(
            self._raw, self._table, self._running, self._moments,
            keys, self._salt, training and self._noisy, training,
            due, self._bad, history.ring, history.count, history.pushed,
            self._segments, self._repeat_first, out,
        )  # fmt: skip
        return out, faults > 0

    def read(self, history: History) -> Array:
        """The observations as they stand, in a new array."""
        out = np.empty((len(history.count), self.width), self.dtype)
        _read(history.ring, history.count, self._segments, self._repeat_first, out)
        return out

    def faults(self) -> dict[int, str]:
        """The term at fault, for each environment whose row the last `advance` refused."""
        rows = np.flatnonzero(self._bad != _GOOD)
        terms = np.searchsorted(self._starts, self._bad[rows], side="right") - 1
        return {int(row): self.terms[term].name for row, term in zip(rows, terms, strict=True)}

    def space(self, shape: tuple[int, ...]) -> Box:
        """The tightest box that holds every output."""
        if self.dtype.kind == "b":
            return Box(0, 1, shape, self.dtype.type)
        if not self._floats:
            return Box(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max, shape, self.dtype.type)
        bounds = []
        for term, lag in self._runs:
            low, high = self.terms[term].clip
            if lag and not self._repeat_first:  # the zero fill is not clipped
                low, high = np.minimum(low, 0), np.maximum(high, 0)
            bounds.append((low, high))
        low, high = np.concatenate(bounds, axis=1).astype(self.dtype).reshape(2, *shape)
        return Box(low, high, dtype=self.dtype.type)

    def column_names(self) -> list[str]:
        return [
            self.terms[term].column_name(column) + (f"@t-{lag}" if lag else "")
            for term, lag in self._runs
            for column in range(self.terms[term].width)
        ]

    def statistics(self) -> dict[str, dict[str, Any]]:
        """`count`, `mean` and `std` of each term that has running statistics."""
        found = {}
        for start, term in zip(self._starts, self.terms, strict=False):
            if term.running:
                mean, gain = self._table[[_MEAN, _GAIN], start : start + term.width]
                found[term.name] = {
                    "count": int(self._moments[0, 0]),
                    "mean": mean.reshape(term.shape),
                    "std": 1 / gain.reshape(term.shape),
                }
        return found

    def get_state(self) -> State:
        return {"history": self.history.get_state(), "moments": self._moments.copy()}

    def set_state(self, state: State) -> None:
        self.history.set_state(state["history"])
        restore("running statistics", self._moments, state["moments"])
        if len(self._running):
            _adopt(self._moments, self._running, self._table)

    def _merged_runs(self) -> Array:
        """Rows of (lag, first column, width), with neighbours joined into one copy."""
        segments: list[list[int]] = []
        for term, lag in self._runs:
            start, width = self._starts[term], self.terms[term].width
            if segments and segments[-1][0] == lag and sum(segments[-1][1:]) == start:
                segments[-1][2] += width
            else:
                segments.append([lag, start, width])
        return np.array(segments, np.int64)


def _table(term: Stages) -> Array:
    low, high = term.noise
    clip = np.clip(term.clip, -_LARGEST, _LARGEST)  # so that normalising cannot overflow
    rows: tuple[Any, ...] = (term.scale, low, high - low, term.mean, 1 / term.std, *clip)
    return np.array([np.broadcast_to(row, term.width) for row in rows])


@kernel
def _advance(
    raw: Array, table: Array, running: Array, moments: Array,
    keys: Array, salt: int, noisy: bool, learning: bool,
    due: Array, bad: Array, ring: Array, count: Array, pushed: Array,
    segments: Array, repeat_first: bool, out: Array,
) -> int:  # fmt: skip
    """Run every stage on the rows that are due, which uses up `raw`; return how many were bad."""
    width = raw.shape[1]
    learning = learning and len(running) > 0
    faults = 0
    for i in range(len(raw)):
        bad[i] = _GOOD
        if not due[i]:
            continue
        for c in range(width):
            raw[i, c] *= table[_SCALE, c]
        if noisy:
            first = _hash(np.uint32(keys[i]) ^ _hash(np.uint32(count[i])))
            second = _hash(np.uint32(keys[i] >> np.uint64(32)) ^ np.uint32(salt + count[i]))
            for c in range(width):
                bits = _hash(_hash(np.uint32(first + np.uint32(c))) ^ second)
                unit = np.int32(bits) * 2.0**-32 + 0.5
                raw[i, c] += table[_NOISE_LOW, c] + table[_NOISE_SPAN, c] * unit
        finite = 0
        for c in range(width):
            finite += abs(raw[i, c]) <= _LARGEST
        if finite < width:
            faults += 1
            bad[i] = 0
            while abs(raw[i, bad[i]]) <= _LARGEST:
                bad[i] += 1
        elif learning:
            for k, c in enumerate(running):  # Welford's update
                error = raw[i, c] - moments[1, k]
                moments[0, k] += 1
                moments[1, k] += error / moments[0, k]
                moments[2, k] += error * (raw[i, c] - moments[1, k])
    if learning:
        _adopt(moments, running, table)

    for i in range(len(raw)):
        pushed[i] = due[i] and (bad[i] == _GOOD or count[i] == 0)
        if not pushed[i]:
            continue
        if bad[i] != _GOOD:  # with no good frame to fall back on, show zeros
            for c in range(width):
                raw[i, c] = table[_MEAN, c]
        slot = np.uint64(count[i] % ring.shape[1])
        for c in range(width):
            value = (raw[i, c] - table[_MEAN, c]) * table[_GAIN, c]
            value = value if value > table[_LOW, c] else table[_LOW, c]
            ring[i, slot, c] = value if value < table[_HIGH, c] else table[_HIGH, c]
        count[i] += 1
    _read(ring, count, segments, repeat_first, out)
    return faults


@kernel
def _hash(h: np.uint32) -> np.uint32:
    """MurmurHash3's finaliser. Unlike a 64-bit hash, it vectorises."""
    h = np.uint32(h)  # Numba widens every result, so each one is narrowed again
    h = np.uint32(np.uint32(h ^ (h >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    h = np.uint32(np.uint32(h ^ (h >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(h ^ (h >> np.uint32(16)))


@kernel
def _adopt(moments: Array, running: Array, table: Array) -> None:
    """Normalise by the running statistics from now on."""
    for k, c in enumerate(running):
        count = moments[0, k]
        table[_MEAN, c] = moments[1, k]
        table[_GAIN, c] = 1 / np.sqrt(moments[2, k] / count + VARIANCE_FLOOR) if count else 1.0


@kernel
def _store(raw: Array, due: Array, ring: Array, count: Array, pushed: Array) -> None:
    for i in range(len(raw)):
        pushed[i] = due[i]
        if due[i]:
            slot = np.uint64(count[i] % ring.shape[1])
            for c in range(raw.shape[1]):
                ring[i, slot, c] = raw[i, c]
            count[i] += 1


@kernel
def _read(ring: Array, count: Array, segments: Array, repeat_first: bool, out: Array) -> None:
    # Unsigned indices spare the copies a test for negative ones, which lets them vectorise.
    depth = ring.shape[1]
    for i in range(len(ring)):
        newest = (count[i] - 1) % depth
        to = np.uint64(0)
        for s in range(len(segments)):
            lag, start, width = segments[s, 0], np.uint64(segments[s, 1]), np.uint64(segments[s, 2])
            if lag >= count[i] and not repeat_first:
                for c in range(width):
                    out[i, to + c] = 0
            else:
                back = newest - min(lag, count[i] - 1)
                slot = np.uint64(back if back >= 0 else back + depth)
                for c in range(width):
                    out[i, to + c] = ring[i, slot, start + c]
            to += width
