"""A training's curves: as a picture, and as events for TensorBoard."""

import math
import socket
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import scalar

from haltere._util.checks import Array
from haltere._util.figures import STYLE
from haltere._util.files import naming, replacing
from haltere.learn.progress.rows import CURRICULUM, METRIC

_FLUSH_SECONDS = 10
_COLUMNS = 4  # of panels


def save_curves(
    path: Path, title: str, history: dict[str, Array], units: Mapping[str, str]
) -> None:
    """An iteration in which no episode ended has no point. Faults get a panel if there are any."""
    panels = _panels(history, units)
    rows = math.ceil(len(panels) / _COLUMNS)
    columns = math.ceil(len(panels) / rows)
    with rc_context(STYLE):
        figure = Figure(figsize=(4 * columns, 0.4 + 3.2 * rows), layout="constrained")
        figure.suptitle(f"{title}: {history['seconds'][-1]:,.0f} s of training")
        first = None
        for number, (name, keys) in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, number, sharex=first)
            first = first or axes
            for key in keys:
                values = history.get(key, np.nan * history["steps"])
                known = ~np.isnan(values)
                axes.plot(history["steps"][known], values[known], ".-", ms=2)
            if len(keys) > 1:
                axes.legend(axes.lines, [key.removeprefix(METRIC) for key in keys], fontsize=8)
            axes.set(title=name, xlabel="steps")
            axes.xaxis.set_major_formatter(EngFormatter())
        with replacing(path) as file:
            figure.savefig(file, dpi=90)


def _panels(history: dict[str, Array], units: Mapping[str, str]) -> list[tuple[str, list[str]]]:
    """Each one's title, and its entries of the history. Metrics with the same unit share one."""
    names = {"reward": "Reward a step", "return": "Episode return", "length": "Episode length"}
    if "Loss/behavior" in history:
        names["Loss/behavior"] = "Squared error from the teacher's action"
    if np.nansum(history.get("faults", 0)):
        names["faults"] = "Faults an iteration"
    panels = [(name, [key]) for key, name in names.items()]
    shared: dict[str, list[str]] = {}
    for key in (key for key in units if key in history):
        by_unit = key.startswith(METRIC) and units[key]
        shared.setdefault(by_unit or key, []).append(key)
    for keys in shared.values():
        name = keys[0].removeprefix(METRIC).replace(CURRICULUM, "Curriculum: ", 1)
        parts = [name if len(keys) == 1 else "Metrics", units[keys[0]]]
        panels.append((", ".join(filter(None, parts)), keys))
    return panels


class EventFile:
    """TensorBoard's file, from iteration `first` on.

    `SummaryWriter` would not do. It writes in a thread, which dies when the disk is full, and
    then waits for that thread for ever.
    """

    def __init__(self, folder: Path, first: int) -> None:
        folder.mkdir(exist_ok=True)
        # TensorBoard reads the files in the order of their names.
        name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{first:09}"
        self._path = folder / name
        self._writer = RecordWriter(str(self._path.absolute()))  # or "s3:" could mean a bucket
        self._flushed = time.monotonic()
        self._write(first, file_version="brain.Event:2")
        # This hides what a killed training wrote after its last checkpoint.
        self._write(first, session_log=SessionLog(status=SessionLog.START))

    def add(self, iteration: int, row: Mapping[str, float]) -> None:
        for name, value in row.items():
            self._write(iteration, summary=scalar(name if "/" in name else f"Train/{name}", value))
        if time.monotonic() - self._flushed >= _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        with naming(self._path):
            self._writer.flush()
        self._flushed = time.monotonic()

    def close(self) -> None:
        with naming(self._path):
            self._writer.close()

    def _write(self, step: int, **content: object) -> None:
        event = Event(wall_time=time.time(), step=step, **content)
        with naming(self._path):
            self._writer.write(event.SerializeToString())
