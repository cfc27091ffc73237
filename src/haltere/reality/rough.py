"""A quick fit of a few numbers, which keeps other friction or inertia from looking like a fault."""

from collections.abc import Sequence

import numpy as np
from mujoco import minimize

from haltere._util.checks import Array
from haltere.reality import unknowns
from haltere.reality.logs import Log
from haltere.reality.problem import Problem
from haltere.reality.replay import LogReplay
from haltere.reality.unknowns import Unknown
from haltere.reality.windows import Windows

_DELAYS = np.array([0, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15])  # s


def fit_roughly(
    replay: LogReplay, log: Log, windows: Windows, more: Sequence[Unknown] = ()
) -> tuple[Problem, Array]:
    """The delay, and then one factor of each kind for all joints, followed by `more`."""
    late = unknowns.delay(replay)
    shared = [each for each in unknowns.of_joints(replay, log, shared=True) if each.key != "kv"]
    problem = Problem(replay, log, windows, [late, *shared, *more])
    numbers = problem.start
    for _ in range(2):
        numbers = problem.scan(numbers, 0, (_DELAYS - late.nominal[0]) / late.scales[0])
        for i, each in enumerate(shared, 1):
            steps = [-1, -0.5, 0.5, 1] if each.key in ("kp", "strength") else [-1.5, 1, 2, 3]
            numbers = problem.scan(numbers, i, numbers[i] + np.array(steps))
        numbers = improve(problem, numbers, 5)
    return problem, numbers


def improve(problem: Problem, numbers: Array, iterations: int) -> Array:
    problem.prepare(numbers)
    found, _ = minimize.least_squares(
        numbers,
        lambda x: problem.residual(x[:, 0])[:, None],
        bounds=[problem.lower, problem.upper],
        jacobian=lambda x, _: problem.jacobian(x[:, 0]),
        mu_min=1e-2,  # these waste few replays on steps that fail
        mu_factor=4.0,
        mu_max=1e6,
        xtol=2e-3,
        max_iter=iterations,
        verbose=minimize.Verbosity.SILENT,
    )
    return found
