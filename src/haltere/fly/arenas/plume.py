"""`OdorPlumeArena`: odour on the wind, computed or recorded."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from haltere._util.checks import Array, integer, positive
from haltere.fly.arenas import filaments
from haltere.fly.arenas.base import BaseArena, FlatTerrain
from haltere.fly.body.model import FRICTION

_STARTS = 1e5  # seconds of the endless plume, over which episodes begin
MAX_CELLS = 1 << 26


class OdorPlumeArena(FlatTerrain):
    """A plume over flat ground, from x = y = 0 to `arena_size`. Outside it there is no odour.

    By default it is computed on demand, without end, over 240 by 160 mm. Its source is at
    (10, 80) and the wind blows along x. Each episode meets another stretch of it.

    Args:
        plume_data_path: Instead, a FlyGym HDF5 file, with a dataset "plume" of shape
            `(frames, y, x)`. Frames are read as they are needed, from the first at each reset.
        main_camera_name: The camera whose film shows the plume; by default all.
        dimension_scale_factor, plume_simulation_fps: The file's mm a cell, and frames a second.
        intensity_scale_factor: Multiplies every reading.
        friction: See `BaseArena`.
        num_sensors: 4.
        seed: Of the computed plume.
    """

    odor_dimensions = 1

    def __init__(
        self,
        plume_data_path: str | os.PathLike[str] | None = None,
        main_camera_name: str = "",
        dimension_scale_factor: float = 0.5,
        plume_simulation_fps: float = 200.0,
        intensity_scale_factor: float = 1.0,
        friction: Sequence[float] = FRICTION,
        num_sensors: int = 4,
        *,
        seed: int = 0,
    ) -> None:
        cell = positive("dimension_scale_factor", dimension_scale_factor)
        rate = positive("plume_simulation_fps", plume_simulation_fps)
        self.intensity_scale_factor = positive("intensity_scale_factor", intensity_scale_factor)
        self.dimension_scale_factor = cell
        self.plume_simulation_fps = rate
        self.main_camera_name = main_camera_name
        self.num_sensors = integer("num_sensors", num_sensors, 4, 4)
        self._seed = int(np.random.default_rng(integer("seed", seed, 0, 2**63)).integers(2**62))
        path = plume_data_path
        self._file = None if path is None else _Recording(Path(path).expanduser(), cell, rate)
        self.arena_size = np.array(filaments.SIZE) if self._file is None else self._file.size
        super().__init__((self.arena_size / 2).tolist(), friction)
        self.spec.geom("ground").pos[:2] = self.arena_size / 2

    def contains(self, points: Array) -> Array | np.bool_:
        """Whether each of `(..., 2 or 3)` points is within the plume's area."""
        return ((points[..., :2] >= 0) & (points[..., :2] < self.arena_size)).all(axis=-1)

    def get_olfaction_of_batch(self, places: Array, seconds: Array, draws: Array) -> Array:
        if self._file is None:
            found = filaments.concentration(places, seconds + _STARTS * draws, self._seed)
        else:
            found = self._file.concentration(places, seconds, np.asarray(self.contains(places)))
        found *= self.intensity_scale_factor
        return found[:, None]


def require_plume(arena: BaseArena) -> OdorPlumeArena:
    if not isinstance(arena, OdorPlumeArena):
        raise ValueError(f"the arena must be an OdorPlumeArena, got {arena!r:.80}")
    return arena


class _Recording:
    def __init__(self, path: Path, cell: float, rate: float) -> None:
        import h5py  # slow to import

        if not path.is_file():
            raise FileNotFoundError(f"there is no plume file {str(path)!r}")
        try:
            file = h5py.File(path, "r")
        except OSError as error:
            raise ValueError(f"{path} cannot be read as HDF5: {error}") from None
        data = file.get("plume")
        if not isinstance(data, h5py.Dataset):
            raise ValueError(f"{path} has no dataset 'plume', only {list(file)[:8]}")
        if data.ndim != 3 or not data.size or data.dtype.kind not in "fiu":
            raise ValueError(
                f"the plume in {path} must be numbers of shape (frames, y, x), "
                f"not {data.dtype} of shape {data.shape}"
            )
        if data.size // len(data) > MAX_CELLS:
            raise ValueError(f"a frame of {path} has more than {MAX_CELLS:,} cells")
        self._path = path.absolute()
        self._data = data
        self._cell = cell
        self._rate = rate
        self.size = cell * np.array(data.shape[:0:-1])
        self._frame = functools.lru_cache(maxsize=2)(self._read)

    def concentration(self, places: Array, seconds: Array, inside: Array) -> Array:
        cells = np.where(inside[..., None], places[..., :2] / self._cell, 0).astype(np.intp)
        frames = (seconds * self._rate + 1e-6).astype(np.intp)
        found = np.empty(inside.shape, np.float32)
        for index in np.unique(frames).tolist():
            x, y = cells[frames == index].transpose(2, 0, 1)
            found[frames == index] = self._frame(index)[y, x]
        return found * inside

    def __reduce__(self) -> tuple[object, ...]:
        return _Recording, (self._path, self._cell, self._rate)

    def _read(self, index: int) -> Array:
        if index >= (count := len(self._data)):
            raise ValueError(
                f"the plume in {self._path} has run out: its {count:,} frames last "
                f"{count / self._rate:g} s. Reset sooner, or use the computed plume"
            )
        try:
            frame = self._data[index]
        except OSError as error:
            raise ValueError(f"frame {index} of {self._path} cannot be read: {error}") from None
        if not np.isfinite(frame).all():
            raise ValueError(f"frame {index} of {self._path} holds values that are not finite")
        return frame
