"""`fit`: a robot's parameters from its logs, by MuJoCo's identification toolbox."""

import contextlib
import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mujoco import sysid

from haltere._util.checks import Array
from haltere._util.names import require_known
from haltere.physics.model.fitted import FITTED_FORMAT, whole_delay
from haltere.physics.model.scene import names_in
from haltere.reality import unknowns
from haltere.reality.comparing import usual_window
from haltere.reality.logs import Log
from haltere.reality.problem import Problem
from haltere.reality.replay import LogReplay
from haltere.reality.rough import fit_roughly
from haltere.reality.unknowns import Unknown
from haltere.reality.windows import Windows, cut

Entry = dict[str, Any]
Report = Callable[[str, float], None]
"""Hears the stage, and the mean gap so far."""
_SECONDS, _STANDING_SECONDS = 60.0, 15.0  # of windows that are fitted, at most
_QUANTILES = 0.7, 0.92, 0.995  # of the forces asked for. All but the last are tried as limits.
_CLEARLY = 0.88  # of a joint's gap, that a limit must leave at most
_TRIES = 14  # steps of one search
_SURE = {"offset": 0.3, "delay": 0.25}  # the widest interval that counts as determined. Else 0.7.
_VAGUE = 100.0  # the spread of an unknown, as far as its interval is concerned


def fit(
    replay: LogReplay,
    log: Log,
    held_out: Log,
    *,
    window: float | None,
    payloads: Sequence[str],
    report: Report,
) -> Entry:
    """The content of a file of fitted values."""
    bodies = names_in(replay.model, "body")
    require_known("body for --payload", payloads, bodies)
    for name in payloads:
        if not replay.model.body_mass[bodies.index(name)]:
            raise ValueError(f"{name!r} has no mass: give --payload the body that it is fixed to")
    window = window or min(usual_window(replay, log), usual_window(replay, held_out))
    windows = cut(log, window).spread(_STANDING_SECONDS if replay.stands else _SECONDS)
    unseen = cut(held_out, window).spread(10 * _SECONDS)
    before = _error(replay, held_out, unseen)
    own = unknowns.of_joints(replay, log, shared=False)
    shifts = unknowns.offsets(replay, log, windows)
    loads = [unknowns.payload(replay, bodies.index(name)) for name in dict.fromkeys(payloads)]

    report("All joints alike", before)
    rough, numbers = fit_roughly(replay, log, windows.spread(20), [*loads, *shifts])
    known = {
        (u.key, j): x for u, x in zip(rough.unknowns, numbers, strict=True) for j in u.owners or [0]
    }
    chosen = [rough.unknowns[0], *own, *loads, *shifts]
    numbers = np.array([known.get((each.key, (*each.owners, 0)[0]), 0.0) for each in chosen])
    problem = Problem(replay, log, windows, chosen, numbers)
    roughly, as_given = (np.abs(problem.gaps(each)).mean() for each in (numbers, 0 * numbers))
    if roughly > _CLEARLY**4 * as_given:  # the task's own values are a start as good
        problem = problem.extended(0 * numbers, [])
    limits = _limits(problem, problem.start, _QUANTILES[-1])
    set_low = [each for each in limits if each.nominal >= _task_limit(replay, each)]
    problem = problem.extended(problem.start, set_low)
    numbers = _optimise(problem, problem.start, "Each joint", report)
    for quantile in _QUANTILES[:-1]:
        problem, numbers = _try_limits(problem, numbers, quantile, report)
    numbers = _optimise(problem, numbers, "Last pass", report)

    content = _content(problem, numbers)
    problem.apply(numbers)
    replay.delay = whole_delay(replay.delay, replay.model.opt.timestep)
    errors = {"before": before, "after": _error(replay, held_out, unseen), "window": window}
    return {"format_version": FITTED_FORMAT, "held_out": errors} | content


def _error(replay: LogReplay, log: Log, windows: Windows) -> float:
    """The mean gap of the joints' positions."""
    gaps = replay.gaps(replay.play(log, windows, rounds=4), log, windows)
    return float(np.abs(gaps[..., : log.has("joint_pos").sum()]).mean())


def _optimise(problem: Problem, numbers: Array, stage: str, report: Report) -> Array:
    """The toolbox is given changes from these numbers, which makes its first steps about 1."""
    problem.prepare(numbers)
    margin = 1.1e-3 * (problem.upper - problem.lower)  # or sysid warns of a start at a bound
    inside = numbers.clip(problem.lower + margin, problem.upper - margin)
    parameters = sysid.ParameterDict()
    parameters.add(
        sysid.Parameter("all", 0 * inside, problem.lower - inside, problem.upper - inside)
    )

    def jacobian(change: Array) -> Array:
        report(stage, float(np.abs(problem.gaps(inside + change)).mean()))
        return problem.jacobian(inside + change)

    with contextlib.redirect_stdout(io.StringIO()):  # it prints each step whatever it is told
        _, result = sysid.optimize(
            parameters,
            lambda change, _: ([problem.residual(inside + change)], None, None),
            optimizer="scipy",
            verbose=False,
            max_iters=_TRIES,
            jac=jacobian,
            ftol=3e-3,
        )
    return min(inside + result.x, numbers, key=problem.cost)


def _task_limit(replay: LogReplay, limit: Unknown) -> float:
    return replay.values[limit.owners[0]].nominal["max_force"]


def _limits(problem: Problem, numbers: Array, quantile: float) -> list[Unknown]:
    """For each motor that has none yet, a limit at a quantile of the forces that it asks for."""
    replay, asked = problem.replay, unknowns.demands(problem.replay, problem.log)
    for unknown, number in zip(problem.unknowns, numbers, strict=True):
        if unknown.key in ("kp", "strength"):
            asked[:, unknown.owners[0]] *= np.exp(number)
        elif unknown.key == "max_force":
            asked[:, unknown.owners[0]] = 0
    return [
        unknowns.force_limit(joint, min(level, replay.values[joint].nominal["max_force"]))
        for joint, level in enumerate(np.quantile(asked, quantile, axis=0))
        if level > 0 and "max_force" in replay.values[joint].nominal
    ]


def _try_limits(
    problem: Problem, numbers: Array, quantile: float, report: Report
) -> tuple[Problem, Array]:
    """A limit that is never reached has no slope to follow, so each motor is given one that is.

    A needless limit would spoil faster motions, so it stays only if it clearly helps its joint.
    """
    limits, count = _limits(problem, numbers, quantile), len(numbers)
    if not limits:
        return problem, numbers
    columns = (np.cumsum(problem.log.has("joint_pos")) - 1)[[each.owners[0] for each in limits]]
    trial = problem.extended(numbers, limits)
    found = _optimise(trial, trial.start, "Force limits", report)
    lifted = np.append(found[:count], trial.upper[count:])
    without, limited, released = (
        np.abs(each.gaps(values)).mean(axis=(0, 1))[columns]
        for each, values in ((problem, numbers), (trial, found), (trial, lifted))
    )
    helps = limited < _CLEARLY * np.minimum(without, released)
    if not helps.any():
        return problem, numbers
    kept = problem.extended(found[:count], [limits[i] for i in np.flatnonzero(helps)])
    found = _optimise(kept, np.append(found[:count], found[count:][helps]), "Force limits", report)
    return kept, found


def _content(problem: Problem, numbers: Array) -> Entry:
    """Each value with its 95% interval, which is of the data and not of what was expected."""
    replay, count = problem.replay, len(numbers)
    machine, bodies = replay.machine, names_in(replay.model, "body")
    problem.prepare(numbers)
    full = problem.jacobian(numbers)
    slopes = np.vstack([full[:-count], np.eye(count) / _VAGUE])
    covariance, widths = sysid.calculate_intervals([np.ones(len(slopes))], slopes)
    # A search may stop short of the optimum, so they are widened by the step that remains.
    further = numbers - np.linalg.lstsq(full, problem.residual(numbers))[0]
    widths += np.abs(further.clip(problem.lower, problem.upper) - numbers)
    actuators = [names_in(replay.model, "actuator")[i] for i in machine.actuator_ids]
    content: Entry = {"joints": {}, "payloads": {}, "sums": {}}
    for unknown, number, width in zip(problem.unknowns, numbers, widths, strict=True):
        entry = _entry(unknown, number, width)
        if unknown.key == "delay":
            content["delay"] = entry | {"actuators": actuators}
        elif unknown.key == "payload":
            content["payloads"][bodies[unknown.owners[0]]] = entry
        else:
            if unknown.key == "max_force":
                nominal = replay.values[unknown.owners[0]].nominal["max_force"]
                entry["nominal"] = nominal if np.isfinite(nominal) else None
            content["joints"].setdefault(machine.joints[unknown.owners[0]], {})[unknown.key] = entry
    places = {(each.key, *each.owners): i for i, each in enumerate(problem.unknowns)}
    for joint, name in enumerate(machine.joints):
        if ("kv", joint) in places:  # the two do the same, unless the motor is at its limit
            pair = [places["damping", joint], places["kv", joint]]
            values = np.array([problem.unknowns[i].values(numbers[i])[0] for i in pair])
            rates = values + [problem.unknowns[i].scales[0] for i in pair]
            width = 1.96 * np.sqrt(max(rates @ covariance[np.ix_(pair, pair)] @ rates, 0))
            total, nominal = values.sum(), sum(problem.unknowns[i].nominal[0] for i in pair)
            interval = max(total - width, 0), total + width
            content["sums"][name] = _rounded(total, nominal, interval, width < total)
    return content


def _entry(unknown: Unknown, number: float, width: float) -> Entry:
    low, high = np.clip([number - width, number + width], *unknown.bounds)
    value, interval = unknown.values(number)[0], (unknown.values(low)[0], unknown.values(high)[0])
    nominal = 0.0 if unknown.key == "offset" else unknown.nominal[0]
    return _rounded(value, nominal, interval, width < _SURE.get(unknown.key, 0.7))


def _rounded(value: float, nominal: float, interval: tuple[float, float], is_sure: bool) -> Entry:
    return {
        "value": float(f"{value:.5g}"),
        "nominal": float(nominal),
        "interval": [float(f"{each:.4g}") for each in interval],
        "determined": bool(is_sure),
    }
