"""Where the CPU time of a step goes."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from haltere._util.checks import Array
from haltere.core.playable import Policy
from haltere.core.term import Term
from haltere.env.batch import BatchEnv
from haltere.inspection.profiling.replay import Replay
from haltere.managers.term_managers import TermManager
from haltere.observation.manager import ObservationManager

PHYSICS = "Physics"
RESETS = "Resets"
REST = "The rest of the loop"
# What the loop calls of managers and blocks in a step, resets aside.
_HOOKS = (
    "before_step",
    "apply",
    "compute_command",
    "observe",
    "sense",
    "compute",
    "step",
    "get_observations",
    "accumulate",
    "info",
)
_WARM_UP = 2  # steps, in which kernels are loaded


@dataclass(frozen=True)
class Breakdown:
    """Seconds of CPU time, for one step of one environment.

    Attributes:
        parts: Physics, each manager and block, resets, and the rest. They add up to a step.
        physics: The stages of physics, by MuJoCo's own timers. They add up to its part.
        terms: Each term, which is also counted in its manager's part or in resets.
        bare: A plain `mujoco.batch.Batch` on the same states.
    """

    parts: dict[str, float]
    physics: dict[str, float]
    terms: dict[str, float]
    bare: float

    @property
    def step(self) -> float:
        return sum(self.parts.values())


class Stopwatch:
    """Takes over the hooks of one batch for good. What one hook calls counts for that hook."""

    def __init__(self) -> None:
        self.parts = defaultdict[str, float](float)
        self.terms = defaultdict[str, float](float)
        self._running = False

    def attach_to_managers(self, env: BatchEnv) -> None:
        """Before the build, at which the loop looks some of their hooks up."""
        for part in (*env.managers, *env.blocks):
            title = type(part).__name__
            if isinstance(part, ObservationManager):
                title += f" {part.name!r}"
            for hook in _HOOKS:
                if callable(getattr(type(part), hook, None)):
                    self.attach(part, hook, title)

    def attach_to_loop(self, env: BatchEnv) -> None:
        """After the build."""
        self.attach(env.world, "step", PHYSICS)
        self.attach(env, "for_some", RESETS)  # the loop itself calls it for nothing else
        for manager in env.managers:
            where = ""
            if isinstance(manager, ObservationManager):
                self.attach(manager.sampler, "tick", f"{type(manager).__name__} {manager.name!r}")
                where = "" if manager.name == "policy" else f" of {manager.name!r}"
            if isinstance(manager, ObservationManager | TermManager):
                for term in manager.terms.values():
                    self._watch(term, term.title + where)

    def attach(self, owner: object, name: str, title: str) -> None:
        """Count the time in one method of one object under this title."""
        call = getattr(owner, name)

        def timed(*args: object, **kwargs: object) -> object:
            if self._running:
                return call(*args, **kwargs)
            self._running = True
            start = time.thread_time()
            try:
                return call(*args, **kwargs)
            finally:
                self.parts[title] += time.thread_time() - start
                self._running = False

        vars(owner)[name] = timed

    def _watch(self, term: Term, title: str) -> None:
        def timed(_: Term, call: Callable[[], Array]) -> Array:
            start = time.thread_time()
            value = call()
            self.terms[title] += time.thread_time() - start
            return value

        term.watcher = timed


def break_down(
    env: BatchEnv,
    watch: Stopwatch,
    replay: Replay,
    policy: Policy,
    seed: int,
    more: Callable[[int], bool],
) -> Breakdown:
    """Step a batch as training would, while `more(steps)` says so."""
    watch.attach_to_loop(env)
    observations, _ = env.train().reset(seed=seed)
    for _ in range(_WARM_UP):
        observations, *_ = env.step(policy(observations))
    if env.max_episode_steps is not None:
        # Episodes then end as often as they do in a long run.
        limit = np.linspace(_WARM_UP + 1, env.max_episode_steps, env.num_envs + 2)
        env.max_episode_length[:] = limit[1:-1]
    watch.parts.clear()
    watch.terms.clear()
    steps, total = 0, 0.0
    while not steps or more(steps):
        before = dict(watch.parts)
        actions = policy(observations)
        watch.parts.update(before)  # a scripted policy may call a manager
        replay.before_step()
        start = time.thread_time()
        observations, *_ = env.step(actions)
        total += time.thread_time() - start
        replay.after_step()
        steps += 1
    count = steps * env.num_envs
    physics = watch.parts[PHYSICS] / count
    rest = max(total - sum(watch.parts.values()), 0) / count
    return Breakdown(
        parts=_largest_first(watch.parts, count) | {REST: rest},
        physics={stage: share * physics for stage, share in replay.shares().items()},
        terms=_largest_first(watch.terms, count),
        bare=replay.seconds / count,
    )


def _largest_first(seconds: dict[str, float], count: int) -> dict[str, float]:
    return {name: seconds[name] / count for name in sorted(seconds, key=lambda n: -seconds[n])}
