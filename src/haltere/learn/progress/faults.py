"""A training's faults: counting them by cause, and knowing when they have taken over."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from haltere.core.info import Info

Row = Mapping[str, float]
"""One iteration of a training's history."""

PREFIX = "Fault/"
MAX_CAUSES = 32  # each is a curve, and a task may put a different number into every one
MIN_EXCESS = 32  # faults: in a tiny batch, fewer can be bad luck


class FaultCounter:
    """Collects the faults of an iteration's steps. On a device, only `take` reads them back."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._counts: Counter[str] = Counter()  # of every cause so far, so that curves return to 0
        self._codes: list[torch.Tensor] = []

    def add(self, info: Info) -> None:
        if "fault" not in info:
            return
        if torch.is_tensor(info["fault"]):
            self._codes.append(info["fault"] * info["_fault"])
        else:
            for cause, count in Counter(info["fault"][info["_fault"]]).items():
                self._count(cause, count)

    def take(self) -> dict[str, float]:
        """The history's entries for the steps since the last call."""
        if self._codes:
            for code, count in enumerate(torch.cat(self._codes).bincount().tolist()):
                if code and count:  # 0 is no fault
                    self._count(self._env.fault_causes[code], count)
            self._codes.clear()
        row: dict[str, float] = {"faults": self._counts.total()}
        for cause, count in self._counts.items():
            row[f"{PREFIX}{cause}"] = count
            self._counts[cause] = 0
        return row

    def _count(self, cause: str, count: int) -> None:
        has_room = cause in self._counts or len(self._counts) < MAX_CAUSES
        self._counts[cause if has_room else "other causes"] += count


class FaultTotals:
    """Sums over some iterations.

    Attributes:
        episodes: How many ended, in a fault or not.
        causes: How many ended in each fault.
    """

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.episodes = 0
        self.causes: Counter[str] = Counter()
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        for name, count in row.items():
            # A checkpoint's history has NaN where an iteration had no such entry.
            if name == "episodes" and count > 0:
                self.episodes += int(count)
            elif name.startswith(PREFIX) and count > 0:
                self.causes[name.removeprefix(PREFIX)] += int(count)


class FaultAlarm:
    """Says when most episodes end in a fault.

    A faulty episode ends early, so at first faults are all that ends. Each episode under way is
    therefore counted as one that will end well. The count starts again whenever good endings
    have caught up, so that a long healthy past cannot hide what happens now.
    """

    def __init__(self, num_envs: int) -> None:
        self._allowed = max(num_envs, MIN_EXCESS)
        self._recent = FaultTotals()

    def check(self, row: Row) -> str | None:
        """Add an iteration, and return the reason to stop, if there is one."""
        recent = self._recent
        recent.add(row)
        faults = recent.causes.total()
        excess = faults - (recent.episodes - faults)
        if excess <= 0:
            self._recent = FaultTotals()
        if excess <= self._allowed:
            return None
        [(cause, count)] = recent.causes.most_common(1)
        return (
            f"{faults:,} of the last {recent.episodes:,} episodes ended in a fault, "
            f"{count:,} of them because {cause}"
        )
