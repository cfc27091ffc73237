"""Playing a recording again, in MuJoCo Studio or into a film."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py
import mujoco

from haltere._util.checks import integer
from haltere.physics.rays.source import Single
from haltere.physics.render.filming import filming
from haltere.physics.render.picture import Picture
from haltere.recording.choosing import STATE
from haltere.recording.tables import OWN_GROUP, RECORDING_FORMAT

_BLOCK = 256  # steps that are read at once


class Puppet(NamedTuple):
    """One recorded environment, which Studio takes for a live one."""

    model: mujoco.MjModel
    data: mujoco.MjData


class Playback:
    """Poses the first environments of a recording, a step at a time. After its end it starts again.

    Args:
        model: The task's, in place of the one in the file.
    """

    def __init__(self, file: h5py.File, model: mujoco.MjModel | None, count: int) -> None:
        name = file.filename
        if file.attrs.get("format_version") != RECORDING_FORMAT or "step" not in file:
            raise ValueError(f"{name} is no recording of format_version {RECORDING_FORMAT}")
        if not len(file["step"]):
            raise ValueError(f"{name} has no steps")
        if "qpos" not in file:
            raise ValueError(f'{name} has no poses: record it with the key "state"')
        self.steps, recorded, width = file["qpos"].shape
        model = model or _stored_model(file)
        if width != model.nq:
            raise ValueError(f"{name} has {width} positions, and this task {model.nq}")
        count = min(integer("--num-envs", count, 1, 2**31), recorded)
        self.puppets = [Puppet(model, mujoco.MjData(model)) for _ in range(count)]
        self.dt = float(file.attrs["dt"] * file.attrs["every"])
        self._variables = {key: file[key] for key in STATE if key in file}
        self._start = -1
        self.rewind()

    def rewind(self) -> None:
        self._next = 0
        self.advance()

    def advance(self) -> None:
        step = self._next % self.steps
        if self._start != (start := step - step % _BLOCK):
            rows, self._start = (slice(start, start + _BLOCK), slice(len(self.puppets))), start
            self._block = {key: variable[rows] for key, variable in self._variables.items()}
        for i, (model, data) in enumerate(self.puppets):
            for key, values in self._block.items():
                getattr(data, key)[...] = values[step - start, i]
            data.time = step * self.dt
            mujoco.mj_fwdKinematics(model, data)
        self._next = step + 1

    def film(self, path: Path) -> None:
        """Of the first environment."""
        with filming(path, Picture(Single(*self.puppets[0])), self.dt) as add_frame:
            for _ in range(self.steps):
                add_frame()
                self.advance()


@contextmanager
def opening(path: Path, model: mujoco.MjModel | None, count: int) -> Iterator[Playback]:
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        raise ValueError(f"cannot read {path} as a recording: {error}") from None
    with file:
        yield Playback(file, model, count)


def _stored_model(file: h5py.File) -> mujoco.MjModel:
    group = file[OWN_GROUP]
    if (version := group.attrs["mujoco"]) != mujoco.__version__:
        raise ValueError(
            f"the model in {file.filename} is of MuJoCo {version}, and this is "
            f"{mujoco.__version__}: name its task with --env"
        )
    with tempfile.TemporaryDirectory() as folder:
        group["model"][...].tofile(path := Path(folder, "model.mjb"))
        return mujoco.MjModel.from_binary_path(str(path))
