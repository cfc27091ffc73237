"""Where a recording's rows wait before they are written: all of them, or those before a fault."""

import time
from collections.abc import Mapping

import numpy as np

from haltere._util.checks import Array, require_memory
from haltere.recording.tables import About, Archive

Row = dict[str, Array]
"""Arrays with the environment first."""
_PATIENCE = 1.0  # s between commits
_BYTES, _ROWS = 8 << 20, 2048  # that wait, at most


class Sink:
    """Keeps a block of steps, and writes it when it is full. It commits once a second."""

    def __init__(self, archive: Archive, about: Mapping[str, About]) -> None:
        self._archive = archive
        self._about = about
        self._block: Row = {}
        self._steps: list[int] = []
        self._room = 0
        self._endings: list[Row] = []
        self._ended = 0
        self._due = time.monotonic() + _PATIENCE
        archive.add_table("step")
        archive.add_table("ending")

    def begin(self, row: Row) -> None:
        """Copy the part of the coming step's row that the step would change."""
        self._room = self._room or self._room_for(row)
        self._put(row, len(self._steps))

    def finish(self, step: int, row: Row) -> None:
        """The rest of the row."""
        self._put(row, len(self._steps))
        self._steps.append(step)
        if len(self._steps) == self._room:
            self._write_steps()
            self._archive.send()

    def end(self, endings: Row) -> None:
        self._endings.append(endings)

    def write_if_due(self) -> None:
        if time.monotonic() > self._due:
            self.write()

    def write(self) -> None:
        self._write_steps()
        self._write_endings()
        self._archive.commit()
        self._due = time.monotonic() + _PATIENCE

    def _room_for(self, row: Row) -> int:
        return min(max(_BYTES // sum(values.nbytes for values in row.values()), 1), _ROWS)

    def _put(self, row: Row, at: int) -> None:
        block = self._block
        for name, values in row.items():
            if name not in block:
                block[name] = _blank((self._room, *values.shape), values.dtype)
            place = block[name][at]
            if (
                name.startswith("info.") and values.shape != place.shape
            ):  # such as a list of contacts
                values = _blank((), place.dtype)
            place[...] = values

    def _write_steps(self) -> None:
        if count := len(self._steps):
            rows = {name: values[:count] for name, values in self._block.items()}
            steps, self._steps = np.array(self._steps), []
            rows = {name: values for name, values in rows.items() if values.size}
            self._archive.append("step", rows | {"step": steps}, self._about, ["env"])
            for name, values in rows.items():  # the next steps may not have it
                if name.startswith("info."):
                    values[...] = _blank((), values.dtype)

    def _write_endings(self) -> None:
        parts, self._endings = self._endings, []
        if not parts:
            return
        kinds = {name: values for part in parts for name, values in part.items()}
        rows = {
            name: np.concatenate(
                [
                    part[name]
                    if name in part
                    else _blank((len(part["final_env"]), *like.shape[1:]), like.dtype)
                    for part in parts
                ]
            )
            for name, like in kinds.items()
        }
        first, self._ended = self._ended, self._ended + len(rows["final_env"])
        self._archive.append(
            "ending", rows | {"ending": np.arange(first, self._ended)}, self._about
        )


class FaultSink(Sink):
    """Keeps each environment's last steps, and writes them only if its episode ends in a fault.

    The file has one environment, in which the faults follow one another.
    """

    def __init__(self, archive: Archive, about: Mapping[str, About], steps: int) -> None:
        super().__init__(archive, about)
        self._room = steps
        self._count = 0
        self._written = 0
        self._faults = 0

    def begin(self, row: Row) -> None:
        if not self._count:
            size = self._room * sum(values.nbytes for values in row.values())
            require_memory(f"the last {self._room:,} steps of every environment", size)
        self._put(row, self._count % self._room)

    def finish(self, step: int, row: Row) -> None:
        self._put(row, self._count % self._room)
        self._count += 1

    def end(self, endings: Row) -> None:
        for i in np.flatnonzero(endings["final_fault"] != ""):
            env, length = endings["final_env"][i], min(endings["final_length"][i], self._room)
            places = np.arange(self._count - length, self._count) % self._room
            rows = {name: values[places, env, None] for name, values in self._block.items()}
            rows["source_env"] = np.full((length, 1), env)
            rows["episode"] = np.full((length, 1), self._faults)
            rows["step"] = self._written + np.arange(length)
            self._archive.append("step", rows, self._about, ["env"])
            self._written += length
            own = {"final_env": 0, "final_episode": self._faults, "final_step": self._written - 1}
            ending = {name: values[i : i + 1] for name, values in endings.items()}
            super().end(ending | {name: np.array([value]) for name, value in own.items()})
            self._faults += 1
        if self._endings:
            self.write()

    def write_if_due(self) -> None:
        pass


def _blank(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    return np.full(shape, np.nan if dtype.kind == "f" else "" if dtype.kind in "OU" else 0, dtype)
