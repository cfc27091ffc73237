"""`profile`: measure a task, then try each cheaper choice, all within a budget of time."""

import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Box

from haltere._util.checks import integer, number
from haltere.core.playable import Policy
from haltere.env.batch import BatchEnv
from haltere.env.finding import Task
from haltere.inspection.profiling.breakdown import PHYSICS, Breakdown, Stopwatch, break_down
from haltere.inspection.profiling.building import Builder
from haltere.inspection.profiling.choices import Choice, choices_for
from haltere.inspection.profiling.comparison import Scorer
from haltere.inspection.profiling.contest import Contest, Round, Trial
from haltere.inspection.profiling.replay import Replay

MINUTES = 1e-3, 1440
SIZES = 4, 8192
"""The ranges of `minutes`, and of `num_envs` and `episodes`."""
_OWN_SIZES = 16, 1024  # of a batch whose size is left to us
_STEPS = 250  # that episodes should have time for
_TIMED_STEPS = 150
_BREAKDOWN = 0.15  # its share of the time
_MEMORY = 1.5e9  # bytes for the batches that race at once
_COPIES = 4  # of its model that a batch holds, roughly, with its spec
_WORTHWHILE = 1.02  # times as fast


@dataclass(frozen=True)
class Profile:
    """What `profile` has measured.

    Attributes:
        num_envs: The size of the batch of the breakdown.
        choices: A trial of each. If several are harmless and faster, a last one has all of those.
    """

    num_envs: int
    breakdown: Breakdown
    choices: Round


def profile(
    task: Task,
    scorer: Callable[[BatchEnv, int], Scorer],
    *,
    policy_for: Callable[[BatchEnv], Policy] | None = None,
    arguments: Mapping[str, object] | None = None,
    minutes: float = 1.0,
    num_envs: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    tell: Callable[[str], object] = lambda _: None,
) -> Profile:
    """Where a step's time goes, and what each cheaper choice of physics gains and changes.

    Args:
        task: The task's class.
        scorer: Given a batch and a seed, it scores each environment's first episode.
        policy_for: Makes a new policy for a batch. By default the policy is the task's
            `scripted_policy`; without one, actions are random and there are no scores.
        arguments: For the task's constructor.
        minutes: About how long to take. Episodes are cut short to fit.
        num_envs: Of the breakdown. By default from 16 to 1,024, as many as there is time for.
        episodes: For each choice. The default is chosen likewise.
        seed: The first episode's.
        tell: Hears what is being done.
    """
    budget = 60 * number("minutes", minutes, *MINUTES)
    integer("seed", seed, 0, 2**63)
    for name, size in ("num_envs", num_envs), ("episodes", episodes):
        if size is not None:
            integer(name, size, *SIZES)
    builder = Builder(task, arguments or {})
    tell("Building the task")
    with closing(builder.build(_OWN_SIZES[0])) as env:
        if not env.backend.on_host:
            raise ValueError(f"only a task on the CPU can be profiled, not one on {env.device!r}")
        scored = policy_for is not None or getattr(env, "scripted_policy", None) is not None
        policy_for = policy_for or (lambda env: _own_policy(env, seed))
        step = _seconds_of_a_step(env, policy_for(env))
        at_once = max(int(_MEMORY / (_COPIES * env.world.compiled.nbuffer)), 3)
    end = time.monotonic() + budget  # only now, since a first step may compile kernels

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the first batch has given them
        tell("Timing the parts of a step")
        num_envs = num_envs or _size(_BREAKDOWN * budget / (_TIMED_STEPS * step))
        breakdown, choices = _study(builder, num_envs, policy_for, seed, _BREAKDOWN * budget)
        sets = [[choice] for choice in choices]
        heats = [sets[i : i + at_once] for i in range(0, len(sets), at_once)] or [[]]
        # Each heat also runs the task as it is, and a last one has the best choices together.
        batches = len(choices) + len(heats) + 2 * scored
        step = max(breakdown.step, 1e-7)
        # Building, the policy and other programs take their share.
        episodes = episodes or _size(0.7 * (end - time.monotonic()) / (batches * _STEPS * step))
        share = breakdown.parts[PHYSICS] / step
        contest = Contest(builder, episodes, policy_for, scorer, seed, scored, share, tell)
        most = math.inf if scored and choices else _STEPS * bool(choices)
        first = contest.run(heats[0], most_steps=most, end=end, spare=batches - len(heats[0]) - 1)
        trials = list(first.trials)
        for heat in heats[1:]:
            trials += contest.run(heat, most_steps=first.steps).trials
        if len(best := _best(trials)) > 1:
            trials += contest.run([best], most_steps=first.steps).trials
    return Profile(num_envs, breakdown, replace(first, trials=trials))


def _size(fitting: float) -> int:
    least, most = _OWN_SIZES
    return int(np.clip(fitting // least * least, least, most))


def _study(
    builder: Builder,
    num_envs: int,
    policy_for: Callable[[BatchEnv], Policy],
    seed: int,
    seconds: float,
) -> tuple[Breakdown, list[Choice]]:
    """Run the task as it is, for its times and to see which choices apply."""
    watch = Stopwatch()
    given: list[float] = []
    env = builder.build(
        num_envs,
        first=lambda env: given.append(env.scene.option.timestep),
        last=watch.attach_to_managers,
    )
    with closing(env):
        policy, replay, end = policy_for(env), Replay(env), time.monotonic() + seconds

        def more(steps: int) -> bool:
            return steps < 2 * _TIMED_STEPS and time.monotonic() < end

        breakdown = break_down(env, watch, replay, policy, seed, more)
        return breakdown, choices_for(env, replay.activity, given[0])


def _best(trials: Sequence[Trial]) -> list[Choice]:
    """For each subject, the fastest harmless choice, if that is surely faster."""
    speeds = [
        (trial.effect.speed, trial.choices[0])
        for trial in trials
        if trial.effect is not None and trial.effect.verdict == "harmless"
    ]
    fastest_last = sorted(speeds, key=lambda pair: pair[0].mean)
    best = {
        choice.subject: choice
        for speed, choice in fastest_last
        if speed.mean > max(1 + speed.noise, _WORTHWHILE)
    }
    return list(best.values())


def _own_policy(env: BatchEnv, seed: int) -> Policy:
    if (scripted := getattr(env, "scripted_policy", None)) is not None:
        return scripted
    space, rng = env.action_space, np.random.default_rng(seed)
    assert isinstance(space, Box)
    # As a new policy's would be. The bounds of an action are often far beyond its use.
    return lambda _: rng.normal(size=space.shape).clip(space.low, space.high)


def _seconds_of_a_step(env: BatchEnv, policy: Policy) -> float:
    """Roughly, for one environment."""
    observations, _ = env.reset(seed=0)
    seconds = []
    for _ in range(12):
        actions = policy(observations)
        start = time.thread_time()
        observations, *_ = env.step(actions)
        seconds.append(time.thread_time() - start)
    return max(float(np.median(seconds[6:])), 1e-6) / env.num_envs
