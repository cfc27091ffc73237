"""`VisionNetwork`: 45,669 cells an eye."""

import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from haltere._util.checks import Array, integer, number, positive, vector
from haltere._util.names import require_known
from haltere._util.threads import share_out
from haltere.fly.connectome import kernels, wiring
from haltere.fly.connectome.activity import LayerActivity
from haltere.fly.connectome.checkpoint import read_checkpoint
from haltere.fly.connectome.kernels import LANES, SIDE, WIDTH

SIZES = {
    "nodes_bias": len(wiring.TYPES),
    "nodes_time_const": len(wiring.TYPES),
    "edges_syn_strength": len(wiring.SIGNS),
    "edges_sign": len(wiring.SIGNS),
    "edges_syn_count": len(wiring.TAP_COUNTS),
}
STATE = len(wiring.TYPES), LANES
"""The shape of one eye's state."""
GREY, FADE_IN = 0.5, 1.0  # s

_, _ROW_STARTS, _ROWS = np.unique(wiring.COLUMNS[:, 0], return_index=True, return_inverse=True)
_ALONG = np.arange(len(_ROWS)) - _ROW_STARTS[_ROWS]
_FIRSTS = np.flatnonzero(_ALONG % WIDTH == 0)  # the column at the start of each vector
_LANES = ((np.cumsum(_ALONG % WIDTH == 0) - 1) * WIDTH + _ALONG % WIDTH).astype(np.uint32)
_MARGIN = 7 * SIDE  # of zeros, before the first plane and after the last
_PLACES = (wiring.COLUMNS[_FIRSTS] + 15) @ (SIDE, 1) + _MARGIN
_PATTERNS = np.where(wiring.PRESENT.all(axis=1), 0, 1)
_SPARSE = _LANES[wiring.PRESENT[_PATTERNS.argmax()]]
_MASKS = np.array([np.isin(np.arange(LANES), own) for own in (_LANES, _SPARSE)], np.float32)


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.planes = np.zeros(len(wiring.TYPES) * SIDE**2 + 2 * _MARGIN, np.float32)


_SCRATCH = _Scratch()
Networks = TypeVar("Networks")


class VisionNetwork:
    """65 types of cell, wired by the connectome: `τ dV/dt = b - V + Σ w max(V, 0) + light`.

    The default parameters are Haltere's own, not the published ones. They were fitted so that T4
    and T5 cells detect synthetic moving edges and textures. Research on the published model needs
    its checkpoint.

    Args:
        vision_network_dir: The folder of one flyvis model, or its checkpoint's file.
        parameters: Arrays that replace the defaults or the checkpoint's, under flyvis's names.
        silenced: Cell types whose activity is held at 0.

    Attributes:
        parameters: "nodes_bias" and "nodes_time_const" for each type, "edges_syn_strength" and
            "edges_sign" for each pair of types, and the logarithm "edges_syn_count" for each tap.
    """

    def __init__(
        self,
        vision_network_dir: str | os.PathLike[str] | None = None,
        *,
        parameters: Mapping[str, ArrayLike] | None = None,
        silenced: Sequence[str] = (),
    ) -> None:
        if vision_network_dir is None:
            given = json.loads(Path(__file__).with_name("parameters.json").read_text())
            given |= {"edges_sign": wiring.SIGNS, "edges_syn_count": np.log(wiring.TAP_COUNTS)}
        else:
            given = read_checkpoint(vision_network_dir, SIZES)
        require_known("parameter", parameters or (), SIZES)
        given.update(parameters or {})
        own = self.parameters = {key: vector(key, given[key], n) for key, n in SIZES.items()}
        for array in own.values():
            array.setflags(write=False)
        self.silenced = [silenced] if isinstance(silenced, str) else list(silenced)
        require_known("cell type", self.silenced, wiring.TYPES)
        self._alive = ~np.isin(wiring.TYPES, self.silenced)
        strengths = (own["edges_sign"] * own["edges_syn_strength"].clip(0))[wiring.TAP_PAIRS]
        sources = wiring.SOURCES[wiring.TAP_PAIRS]
        targets = wiring.TARGETS[wiring.TAP_PAIRS]
        order = np.argsort(targets, kind="stable")
        self._taps = (
            np.searchsorted(targets[order], np.arange(len(wiring.TYPES) + 1)),
            (sources * SIDE**2 - wiring.TAP_SHIFTS @ (SIDE, 1))[order],
            (strengths * np.exp(own["edges_syn_count"]))[order].astype(np.float32),
            (own["nodes_bias"] * self._alive).astype(np.float32),
        )
        self._rates: tuple[float, Array] = 0.0, np.zeros(0)
        self._faded: dict[tuple[bytes, float, float], Array] = {}

    def play(
        self,
        movie: Iterable[ArrayLike],
        dt: float,
        *,
        fade_in: float = FADE_IN,
        num_threads: int = 1,
    ) -> Iterator[LayerActivity]:
        """The activity after each frame of a movie, which may be endless.

        Args:
            movie: Frames of `(..., 721)` brightness from 0 to 1, in the order of the network's
                columns (see `RetinaMapper`). Each row is an eye of its own.
            dt: Seconds a frame. Beyond 0.02 the steps are too coarse.
            fade_in: Seconds in which grey turns into the first frame, beforehand.
            num_threads: Among which the eyes are shared.
        """
        dt, fade_in = positive("dt", dt), number("fade_in", fade_in, 0, 1e7 * dt)
        threads = integer("num_threads", num_threads, 1, 1024)
        states = None
        shape = None
        for given in movie:
            frame = wiring.per_column("a frame", given)
            if frame.shape != (shape := shape or frame.shape) or not np.isfinite(frame).all():
                raise ValueError(f"each frame must be finite, and of the first's shape {shape}")
            frames = np.ascontiguousarray(frame, np.float32).reshape(-1, frame.shape[-1])
            if states is None:
                states = self.fade_in(frames, dt, fade_in, threads)
            self.advance(states, np.arange(len(states)), frames, dt, threads)
            yield LayerActivity(cells_of(states).reshape(*frame.shape[:-1], -1))

    def without(self, cell_types: Sequence[str]) -> "VisionNetwork":
        """The same with these types silenced too."""
        return VisionNetwork(parameters=self.parameters, silenced=[*self.silenced, *cell_types])

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_faded": {}}

    def fade_in(self, frames: Array, dt: float, seconds: float, threads: int) -> Array:
        """Each eye's state after its fade-in. Most resets see what the last one saw."""
        keys = [(frame.tobytes(), dt, seconds) for frame in frames]
        faded = dict(self._faded)
        if new := {key: i for i, key in enumerate(keys) if key not in faded}:
            rest = self._taps[3][:, None] * _MASKS[_PATTERNS]
            states = np.tile(rest, (len(new), 1, 1))
            steps = int(seconds / dt + 1e-6)
            contrast = frames[list(new.values())] - np.float32(GREY)
            eyes = np.arange(len(new))

            def fade(some: slice) -> None:
                for share in np.linspace(0, 1, steps, dtype=np.float32):
                    self.advance(states, eyes[some], GREY + share * contrast[some], dt, 1)

            share_out(fade, [slice(i, i + 1) for i in eyes], threads)
            faded.update(zip(new, states, strict=True))
            self._faded = {key: faded[key].copy() for key in keys[:2]}
        return np.array([faded[key] for key in keys], np.float32).reshape(-1, *STATE)

    def advance(self, states: Array, eyes: Array, frames: Array, dt: float, threads: int) -> None:
        """Advance `states[eyes]`, in place."""
        if (rates := self._rates)[0] != dt:
            shares = dt / self.parameters["nodes_time_const"].clip(dt) * self._alive
            rates = self._rates = dt, shares.astype(np.float32)

        def advance_some(some: slice) -> None:
            kernels.advance(
                states,
                eyes[some],
                frames[some],
                _SCRATCH.planes,
                _LANES,
                _PLACES,
                *self._taps,
                rates[1],
                _MASKS,
                _PATTERNS,
                len(wiring.INPUTS),
            )

        if threads == 1 or len(eyes) < 2:
            return advance_some(slice(None))
        each = min(-(-len(eyes) // threads), 8)  # small pieces keep all threads busy to the end
        return share_out(
            advance_some, [slice(i, i + each) for i in range(0, len(eyes), each)], threads
        )


def cells_of(states: Array) -> Array:
    """`(eyes, 45669)` activities, from `(eyes, *STATE)` states."""
    out = np.empty((len(states), wiring.NUM_CELLS), np.float32)
    kernels.unpad(states, _FIRSTS, wiring.STARTS, _SPARSE, out)
    return out


def cells_of_type(states: Array, cell_type: str) -> Array:
    """`(..., cells)` activities, from `(..., *STATE)` states."""
    kind = wiring.TYPES.index(cell_type)
    return states[..., kind, :].take(_SPARSE if _PATTERNS[kind] else _LANES, axis=-1)


def opponents_of(states: Array) -> Array:
    """What `readouts.opponents` gives, straight from `(N, 2, *STATE)` states."""
    out = np.empty((2, len(states) * 2, len(_LANES)), np.float32)
    kernels.oppose(states.reshape(-1, *STATE), wiring.TYPES.index("T4a"), _LANES, out)
    return out.reshape(2, len(states), 2, -1)


def hold(states: Array, flies: Array, kinds: Array, levels: Array) -> None:
    """In `(N, 2, *STATE)` states, set a type of each of these flies to a voltage."""
    kernels.hold(states, flies, kinds, levels, _MASKS, _PATTERNS)


def chosen_network(
    folder: str | os.PathLike[str] | None, network: Networks | None
) -> Networks | VisionNetwork:
    """The network that the arguments `vision_network_dir` and `network` stand for."""
    if folder is not None and network is not None:
        raise ValueError("give vision_network_dir or network, not both")
    return VisionNetwork(folder) if network is None else network
