"""Batches that differ only in their physics, stepped in turns from the same seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from haltere._util.checks import Array
from haltere.core.info import Observation
from haltere.core.playable import Policy
from haltere.env.batch import BatchEnv
from haltere.inspection.profiling.breakdown import PHYSICS, Stopwatch

TURN = 5
"""Steps that a batch takes before the next has its turn. They share the machine's moods."""
TOLERANCE = 0.03
"""The share of the return by which a harmless choice may change it."""
_LEAST_TURNS = 4


class Scorer(Protocol):
    """`play.scores.Tally`, which this package may not import. It resets the batch."""

    observations: Observation
    running: Array

    def note(self, result: tuple[Observation, Array, Array, Array, object]) -> None: ...

    def of_each(self) -> dict[str, Array]:
        """Each episode's scores by name. The first is its return."""


class Estimate(NamedTuple):
    """A mean, and half the width of its 95% confidence interval."""

    mean: float
    noise: float

    @classmethod
    def of(cls, samples: Array) -> "Estimate":
        if len(samples) < 2:
            return cls(float(samples.mean()), math.inf)
        free = len(samples) - 1
        student = 1.96 + 2.4 / free + 3 / free**2  # within 3% of the quantile from 3 samples on
        return cls(float(samples.mean()), float(student * samples.std(ddof=1) / (free + 1) ** 0.5))


@dataclass(frozen=True)
class Effect:
    """What other physics does to a task.

    Attributes:
        speed: How many times as fast a step is, if all but physics takes as long as before.
        changes: In each score, episode by episode. Without a policy there are none.
        faults: The episodes that a fault ended, beyond those of the task as it is.
        verdict: That of `verdict_on`, or "unstable" if there are such faults.
    """

    speed: Estimate
    changes: dict[str, Estimate]
    faults: int
    verdict: str


class Entrant:
    """A batch under a policy, with its scores and the CPU time of its physics in each turn."""

    def __init__(self, env: BatchEnv, policy: Policy, scorer: Scorer) -> None:
        self.env = env
        self.scorer = scorer
        self.faults = 0
        self.seconds: list[float] = []
        self._policy = policy
        self._watch = Stopwatch()
        self._watch.attach(env.world, "step", PHYSICS)

    def take_turn(self) -> None:
        for _ in range(TURN):
            result = self.env.step(self._policy(self.scorer.observations))
            if "_fault" in result[4]:
                self.faults += int((result[4]["_fault"] & self.scorer.running).sum())
            self.scorer.note(result)
        self.seconds.append(self._watch.parts.pop(PHYSICS, 0.0))


def race(entrants: Sequence[Entrant], more: Callable[[int], bool]) -> int:
    """Step them until their first episodes have ended, or `more(steps)` says no. Return `steps`."""
    turns, rng = 0, np.random.default_rng(0)
    while turns < _LEAST_TURNS or (
        more(turns * TURN) and any(entrant.scorer.running.any() for entrant in entrants)
    ):
        for i in rng.permutation(len(entrants)):  # so that none always finds the caches cold
            entrants[i].take_turn()
        turns += 1
    return turns * TURN


def effect_of(entrant: Entrant, baseline: Entrant, share: float, *, scored: bool) -> Effect:
    """`share` is that of physics in a step. In these small batches, Python would hide the gain."""
    # The first turn loads kernels. A coarse clock may count a turn as nothing.
    own, base = (np.maximum(e.seconds[1:], 1e-9) for e in (entrant, baseline))
    ratio = float(own.sum() / base.sum())
    noise = Estimate.of((own - ratio * base) / base.mean()).noise
    gain = 1 / (1 - share + share * ratio)
    speed = Estimate(gain, gain**2 * share * noise)
    faults = max(entrant.faults - baseline.faults, 0)
    if not scored:
        return Effect(speed, {}, faults, "unstable" if faults else "")
    before, after = baseline.scorer.of_each(), entrant.scorer.of_each()
    changes = {name: Estimate.of(after[name] - before[name]) for name in before}
    returns = next(iter(before))
    verdict = verdict_on(changes[returns], before[returns])
    return Effect(speed, changes, faults, "unstable" if faults else verdict)


def verdict_on(change: Estimate, returns: Array) -> str:
    """A rise is no more faithful than a fall: a policy that learns there has it too easy."""
    allowed = TOLERANCE * abs(returns).mean()
    if not allowed:  # the task has no reward to tell by
        return ""
    if abs(change.mean) + change.noise <= allowed:
        return "harmless"
    if abs(change.mean) - change.noise > allowed:
        return "harmful" if change.mean < 0 else "easier"
    return "borderline" if abs(change.mean) > change.noise else "unclear"
