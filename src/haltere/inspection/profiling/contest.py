"""`Contest`: the task as it is, raced against the task with some choices."""

import gc
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from haltere.core.playable import Policy
from haltere.env.batch import BatchEnv
from haltere.inspection.profiling.building import Builder
from haltere.inspection.profiling.choices import Choice
from haltere.inspection.profiling.comparison import (
    Effect,
    Entrant,
    Estimate,
    Scorer,
    effect_of,
    race,
)


@dataclass(frozen=True)
class Trial:
    """One choice, or several at once, and its effect or the reason why the task refused it."""

    choices: Sequence[Choice]
    effect: Effect | None
    refusal: str = ""


@dataclass(frozen=True)
class Round:
    """The results of one race.

    Attributes:
        steps: Taken by each batch.
        seconds: The same in simulated time.
        whole: Whether all episodes had ended by then.
        scores: Of the task as it is. Without a policy there are none.
    """

    episodes: int
    steps: int
    seconds: float
    whole: bool
    scores: dict[str, Estimate]
    trials: list[Trial]


@dataclass(frozen=True)
class Contest:
    """Each batch has an environment for each of `episodes`, and a policy of its own."""

    builder: Builder
    episodes: int
    policy_for: Callable[[BatchEnv], Policy]
    scorer: Callable[[BatchEnv, int], Scorer]
    seed: int
    scored: bool
    physics_share: float
    tell: Callable[[str], object]

    def run(
        self,
        sets: Sequence[Sequence[Choice]],
        *,
        most_steps: float = math.inf,
        end: float = math.inf,
        spare: int = 0,
    ) -> Round:
        """Race these sets of choices. Leave time before `end` for `spare` more batches to run."""
        gc.collect()  # earlier batches are in cycles, and each holds the robot's meshes
        entrants: dict[int, Entrant] = {}
        trials: dict[int, Trial] = {}
        with ExitStack() as batches:
            start = time.monotonic()
            baseline = self._enter([], batches)
            for i, choices in enumerate(sets):
                self.tell(f"Building choice {i + 1} of {len(sets)}")
                try:
                    entrants[i] = self._enter(choices, batches)
                except (ValueError, AttributeError) as error:  # such as a field that is now absent
                    trials[i] = Trial(choices, None, str(error))
            everyone, dt = [baseline, *entrants.values()], baseline.env.dt
            stop = start + (end - start) * len(everyone) / (len(everyone) + spare)

            def more(steps: int) -> bool:
                self.tell(f"Comparing the choices: {steps * dt:.3g} s simulated")
                return steps < most_steps and time.monotonic() < stop

            steps = race(everyone, more)
            for i, entrant in entrants.items():
                effect = effect_of(entrant, baseline, self.physics_share, scored=self.scored)
                trials[i] = Trial(sets[i], effect)
            scores = baseline.scorer.of_each() if self.scored else {}
            return Round(
                episodes=self.episodes,
                steps=steps,
                seconds=steps * dt,
                whole=not any(entrant.scorer.running.any() for entrant in everyone),
                scores={name: Estimate.of(values) for name, values in scores.items()},
                trials=[trials[i] for i in range(len(sets))],
            )

    def _enter(self, choices: Sequence[Choice], batches: ExitStack) -> Entrant:
        env = batches.enter_context(closing(self.builder.with_choices(self.episodes, choices)))
        policy = self.policy_for(env)
        return Entrant(env, policy, self.scorer(env.eval(), self.seed))
