"""A training's curves: as a picture, and as events for TensorBoard."""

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

_FLUSH_SECONDS = 10


def save_curves(path: Path, title: str, history: dict[str, Array]) -> None:
    """An iteration in which no episode ended has no point. Faults get a panel if there are any."""
    names = {"reward": "Reward a step", "return": "Episode return", "length": "Episode length"}
    if np.nansum(history.get("faults", 0)):
        names["faults"] = "Faults an iteration"
    with rc_context(STYLE):
        figure = Figure(figsize=(4 * len(names), 3.6), layout="constrained")
        figure.suptitle(f"{title}: {history['seconds'][-1]:,.0f} s of training")
        panels = figure.subplots(1, len(names), sharex=True)
        for axes, (key, name) in zip(panels, names.items(), strict=True):
            values = history.get(key, np.nan * history["steps"])
            axes.plot(history["steps"][~np.isnan(values)], values[~np.isnan(values)], ".-", ms=2)
            axes.set(title=name, xlabel="steps")
            axes.xaxis.set_major_formatter(EngFormatter())
        with replacing(path) as file:
            figure.savefig(file, dpi=90)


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
