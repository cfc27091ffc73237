"""`Remark`: something that a comparison has to say."""

import itertools
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from haltere._util.checks import Array


class Topic(Enum):
    WIRING = "What is wrong"
    TIMING = "Timing"
    RANGE = "Beyond what the task produces"
    UNSEEN = "What this log cannot show"


class Remark(NamedTuple):
    topic: Topic
    text: str


def listed(names: Sequence[str], chosen: Array | None = None) -> str:
    """In words, of all or of those in a mask."""
    *others, last = names if chosen is None else itertools.compress(names, chosen)
    return f"{', '.join(others)} and {last}" if others else last
