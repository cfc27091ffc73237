"""What rays are cast into: a `World`, or one plain simulation."""

from typing import Protocol

import mujoco
import numpy as np

from haltere._util.checks import Array


class Source(Protocol):
    """Simulations of one model."""

    compiled: mujoco.MjModel
    num_envs: int
    num_threads: int

    def current(self, name: str) -> Array:
        """A field of `MjData` or `MjModel`, with a row for each environment or one for all."""

    def varies(self, name: str) -> bool:
        """Whether a field of `MjModel` may differ between environments or between calls."""


class Single:
    """A plain `MjModel` and its `MjData` as a batch of one. Both are read live.

    Poses are used as they stand, so call `mj_forward` or `mj_kinematics` and `mj_camlight` first.
    """

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        if not isinstance(model, mujoco.MjModel) or not isinstance(data, mujoco.MjData):
            raise ValueError(f"expected an MjModel and an MjData, got {model!r} and {data!r}")
        sizes = len(data.geom_xpos), len(data.xpos), len(data.cam_xpos), len(data.light_xpos)
        if sizes != (model.ngeom, model.nbody, model.ncam, model.nlight):
            raise ValueError("the MjData was made for another model")
        self.compiled, self.data = model, data
        self.num_envs = self.num_threads = 1

    def current(self, name: str) -> Array:
        owner = self.compiled if hasattr(mujoco.MjModel, name) else self.data
        return np.asarray(getattr(owner, name))[None]

    def varies(self, name: str) -> bool:
        return True


def frozen(array: Array) -> Array:
    """A read-only, contiguous view. Numba would compile anew for each mixture of such flags."""
    if array.flags.c_contiguous and not array.flags.writeable:
        return array
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def rows_of(array: Array, rows: Array) -> Array:
    """Some environments' rows, or the one row that serves all."""
    return array if len(array) == 1 else array.take(rows, axis=0)
