"""Filming a run."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Protocol

from haltere._util.checks import Array
from haltere._util.video import writing_video

MAX_RATE = 30  # frames a second


class Filmable(Protocol):
    """Such as a `Picture`."""

    width: int
    height: int

    def render(self) -> Array: ...


class BatchFilmable(Filmable, Protocol):
    """One that draws any environment of a batch."""

    def render(self, env_idx: int = 0) -> Array: ...


@contextmanager
def filming(path: Path, picture: Filmable, dt: float) -> Iterator[Callable[[], None]]:
    """Yield a function to call at every step of `dt` seconds. The video plays in real time."""
    every, steps = max(1, math.ceil(1 / (MAX_RATE * dt) - 1e-9)), count()
    with writing_video(path, picture.width, picture.height, 1 / (every * dt)) as add:

        def film() -> None:
            if next(steps) % every == 0:
                add(picture.render())

        yield film
