"""What the pipeline does to one observation term, read from the term's dict."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from haltere._util.checks import Array, integer
from haltere._util.names import require_known
from haltere.core.term import Term
from haltere.observation.stages import STAGES, StageContext

SOURCES = ("joint_pos", "joint_vel", "gravity", "action", "previous_action")
MAX_HISTORY = 10_000
# Stored formats have fields for these. They list any other stage only where it is used.
_IN_EVERY_FORMAT = ("scale", "noise", "normalize", "clip")


@dataclass(frozen=True)
class TermStages:
    """One term's part of a pipeline.

    Attributes:
        shape: Of one environment's value in one frame.
        dtype: Of the raw value.
        used: The keys of the stages that act on it.
        settings: Those of all stages, each with an entry for each of the term's columns.
        running: Whether running statistics take the place of the settings `mean` and `std`.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    labels: tuple[str, ...] | None
    used: frozenset[str]
    settings: dict[str, Array]
    running: bool
    history_len: int

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def other_settings(self) -> dict[str, Array]:
        """Those of the stages in use beyond scale, noise, normalising and clipping."""
        others = [stage for stage in STAGES if stage.key in self.used - set(_IN_EVERY_FORMAT)]
        return {name: self.settings[name] for stage in others for name in stage.idle}

    def column_name(self, column: int) -> str:
        """`gyro.x` where there are labels, else `height`, `scan[3]` or `image[0,2,1]`."""
        if self.labels is not None:
            return f"{self.name}.{self.labels[column]}"
        if not self.shape:
            return self.name
        return f"{self.name}[{','.join(map(str, np.unravel_index(column, self.shape)))}]"

    def processed(self, raw: Array) -> Array:
        """`(rows, width)` values after the stages, without noise or running statistics."""
        for stage in STAGES:
            if stage.key in self.used:
                raw = stage.apply(raw, self.settings, StageContext(np))
        return raw


def term_keys() -> list[str]:
    """What an observation term's dict may have beyond the keys of every term."""
    return ["sensor", *(stage.key for stage in STAGES), "history_len", "labels", "source", "mirror"]


def does_arithmetic(term: Term) -> bool:
    """Whether the term's own dict asks for a stage, which turns whole numbers into fractions."""
    return any(stage.is_asked(term.options.get(stage.key)) for stage in STAGES)


def sources_of(term: Term) -> tuple[str, ...]:
    """What a robot computes the term from. With none, it is a reading of its own name."""
    given = term.described("source")
    sources = () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)
    require_known(f"source of {term.title}:", sources, SOURCES)
    return sources


def read_stages(term: Term, noise: tuple[float, float], history_len: int) -> TermStages:
    """The settings of a probed term. Its own `noise` and `history_len` replace those given."""
    own = {key: value for key, value in term.options.items() if value is not None}
    options = {"noise": noise, "history_len": history_len} | own
    shape = term.shape[1:]
    width = math.prod(shape)

    used = set()
    settings: dict[str, Array] = {}
    for stage in STAGES:
        what = f"{term.title}: {stage.key}"
        values: dict[str, ArrayLike] = dict(stage.idle)
        if stage.key in options and options[stage.key] is not False:
            values |= stage.read(what, options[stage.key])
        if stage.is_asked(options.get(stage.key)):
            used.add(stage.key)
        settings |= {name: _per_column(what, value, shape) for name, value in values.items()}
    if (settings["low"] > settings["high"]).any():
        raise ValueError(f"{term.title}: clip must have low <= high, got {options['clip']!r}")

    labels = term.described("labels")
    if labels is not None:
        labels = tuple(map(str, labels))
        if len(labels) != width or len(set(labels)) != width:
            raise ValueError(f"{term.title} needs {width} different labels, got {list(labels)}")

    sources_of(term)  # so that a misspelt one fails at build, and not after a training
    return TermStages(
        name=term.name,
        shape=shape,
        dtype=term.dtype,
        labels=labels,
        used=frozenset(used),
        settings=settings,
        running=options.get("normalize") is True,
        history_len=integer(f"{term.title}: history_len", options["history_len"], 1, MAX_HISTORY),
    )


def _per_column(what: str, value: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = np.array(value, np.float64)
    if array.shape == (math.prod(shape),):
        return array
    try:
        return np.broadcast_to(array, shape).ravel()
    except ValueError:
        raise ValueError(
            f"{what} has shape {array.shape}, but the term's columns have shape {shape}"
        ) from None
