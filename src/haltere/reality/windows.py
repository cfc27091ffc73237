"""`Windows`: short stretches of a log, each of which is replayed from its own start."""

import itertools
from dataclasses import dataclass

import numpy as np

from haltere._util.checks import Array
from haltere.reality.logs import Log

_LEAD = 0.1  # s before a log's first window, from which late targets come
_GAP = 3.0  # periods between two samples, beyond which the log has stopped


@dataclass(frozen=True)
class Windows:
    """`rows` is `(windows, samples)`, and `times` the same in seconds from each one's first."""

    rows: Array
    times: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice | Array) -> "Windows":
        return Windows(self.rows[chosen], self.times[chosen])

    def spread(self, seconds: float) -> "Windows":
        """Windows from all parts of the log, of at most so many seconds in all."""
        count = min(max(int(seconds / self.times[0, -1]), 1), len(self))
        return self[np.unique(np.linspace(0, len(self) - 1, count).round().astype(int))]


def cut(log: Log, seconds: float) -> Windows:
    """They follow one another, and stop at each gap. They have about 100 samples a second."""
    period = log.period
    stride = max(int(0.01 / period + 0.25), 1)
    length = stride * max(round(seconds / period / stride), 2)
    edges = [0, *np.flatnonzero(np.diff(log.time) > _GAP * period) + 1, len(log.time)]
    firsts: list[int] = []
    for start, stop in itertools.pairwise(edges):
        first, last = start + round(_LEAD / period), stop - 1 - length
        firsts += range(first, last + 1, length)
        if last > first and (last - first) % length > length / 3:  # too much to leave out
            firsts.append(last)
    if not firsts:
        raise ValueError(
            f"the log has no {seconds + _LEAD:g} s without a gap: record more, or shorten --window"
        )
    rows = np.array(firsts)[:, None] + np.arange(0, length + 1, stride)
    return Windows(rows, log.time[rows] - log.time[rows[:, :1]])


def neighbours(log: Log, rows: Array) -> tuple[Array, Array]:
    """The rows some 10 ms before and after, from which rates are taken."""
    reach = max(round(0.01 / log.period), 1)
    return np.maximum(rows - reach, 0), np.minimum(rows + reach, len(log.time) - 1)
