"""Which column of a log is which joint's, which way round, and in which unit."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from haltere._util.checks import Array
from haltere.reality.findings import Remark, Topic, listed
from haltere.reality.logs import Log
from haltere.reality.machine import Machine
from haltere.reality.replay import LogReplay
from haltere.reality.windows import cut, neighbours

DEGREES = 180 / math.pi
STILL = 0.01  # rad or m: a joint whose spread is less has not moved
_PROOF = math.log(3)  # by which each mended column must lower the logarithm of its squared gap
_DELAYS = 0.0, 0.02, 0.05, 0.1  # s beyond the task's
_TOO_FAST = 20.0  # rad/s on average, for a joint
_FORGOTTEN = 0.25  # s, after which a servo's start no longer matters


class Wiring(NamedTuple):
    """A joint's true value is the column `sources[joint]` over `factors[joint]`."""

    sources: Array
    factors: Array

    def mend(self, columns: Array) -> Array:
        return columns[..., self.sources] / self.factors


Judge = Callable[[Wiring], Array]
"""For each joint, the logarithm of its squared gap under a wiring."""


def check_joints(machine: Machine, log: Log, standing: LogReplay) -> tuple[Log, list[Remark]]:
    """The log as it would be with the right wiring, and what was wrong."""
    hung = LogReplay(machine, hung=True)
    log, findings = _check_targets(machine, log, hung)
    has = log.has("joint_pos")
    held = np.zeros(len(has), np.bool_)
    for target, joint in enumerate(machine.moved):
        held[joint] |= joint >= 0 and hung.values[joint].is_servo and log.has("targets")[target]
    wirings = {"joint_pos": _right(len(has))}
    if (servos := np.flatnonzero(has & held)).size:
        wirings["joint_pos"] = _search(
            _by_targets(hung, log, servos), wirings["joint_pos"], servos, machine
        )
    if (others := np.flatnonzero(has & ~held)).size and not standing.stands:
        wirings["joint_pos"] = _search(
            _by_dynamics(standing, log), wirings["joint_pos"], others, machine
        )
    log = log.changed("joint_pos", wirings["joint_pos"].mend(log.columns["joint_pos"]))
    if "joint_vel" in log.columns and (both := np.flatnonzero(has & log.has("joint_vel"))).size:
        judge, right = _by_positions(log, both), _right(len(has))
        start = min(right, wirings["joint_pos"], key=lambda wiring: judge(wiring)[both].sum())
        wirings["joint_vel"] = _search(judge, start, both, machine)
        log = log.changed("joint_vel", wirings["joint_vel"].mend(log.columns["joint_vel"]))
    faults: dict[str, list[str]] = {}
    for reading, wiring in wirings.items():
        for text in _in_words(wiring, machine.joints):
            faults.setdefault(text, []).append(reading)
    findings += [Remark(Topic.WIRING, f"{listed(of)}: {text}") for text, of in faults.items()]
    return log, findings + list(_check_following(machine, log, held & has))


def _right(count: int) -> Wiring:
    return Wiring(np.arange(count), np.ones(count))


def _check_targets(machine: Machine, log: Log, replay: LogReplay) -> tuple[Log, list[Remark]]:
    """Targets in degrees go far beyond a joint's range, or with none, beyond several turns."""
    targets, model = log.columns["targets"], machine.model
    wrong = np.zeros(targets.shape[1], np.bool_)
    for target, joint in enumerate(machine.moved):
        if joint >= 0 and machine.is_hinge[joint] and replay.values[joint].is_servo:
            limited = model.jnt_limited[machine.joint_ids[joint]]
            most = (
                np.abs(model.jnt_range[machine.joint_ids[joint]]).max() if limited else 2 * math.pi
            )
            largest = np.abs(targets[:, target]).max()
            follows = (
                np.nanmax(np.abs(log.columns["joint_pos"][:, joint]), initial=0) > largest / 10
            )
            races = np.mean(np.abs(np.diff(targets[:, target])) / np.diff(log.time)) > _TOO_FAST
            wrong[target] = largest > 2 * most + 1 and (limited or races or not follows)
    if not wrong.any():
        return log, []
    if wrong.sum() > len(wrong) / 2:  # the others have only stayed near 0
        wrong |= [
            j >= 0 and machine.is_hinge[j] and replay.values[j].is_servo for j in machine.moved
        ]
    names = listed(machine.readings["targets"].labels, wrong)
    finding = Remark(Topic.WIRING, f"targets: in degrees, where radians are wanted, for {names}.")
    return log.changed("targets", targets / np.where(wrong, DEGREES, 1)), [finding]


def _search(judge: Judge, wiring: Wiring, joints: Array, machine: Machine) -> Wiring:
    """Make the change that helps most, for as long as one helps beyond doubt."""

    def score(each: Wiring) -> float:
        faults = (each.sources != np.arange(len(each.sources))) * 1.0
        faults += (each.factors < 0) * 1.0 + (np.abs(each.factors) > 1)
        return float(judge(each)[joints].sum() + _PROOF * faults.sum())

    best = score(wiring)
    while True:
        value, _, found = min(
            (score(each), i, each) for i, each in enumerate(_changes(wiring, joints, machine))
        )
        if value >= best - 1e-9:
            return wiring
        best, wiring = value, found


def _changes(wiring: Wiring, joints: Array, machine: Machine) -> Iterator[Wiring]:
    for joint in joints:
        for factor in (1, -1, DEGREES, -DEGREES)[: 4 if machine.is_hinge[joint] else 2]:
            factors = wiring.factors.copy()
            factors[joint] = factor
            yield Wiring(wiring.sources, factors)
    hinges = joints[machine.is_hinge[joints]]
    for unit in 1, DEGREES:
        factors = wiring.factors.copy()
        factors[hinges] = np.sign(factors[hinges]) * unit
        yield Wiring(wiring.sources, factors)
    for one, other in itertools.combinations(joints, 2):
        sources = wiring.sources.copy()
        sources[[one, other]] = sources[[other, one]]
        for signs in itertools.product((1, -1), repeat=2):
            factors = wiring.factors.copy()
            factors[[one, other]] = np.abs(factors[[other, one]]) * signs
            yield Wiring(sources, factors)


def _table(wanted: Array, given: Array, floor: float) -> Judge:
    """From `(samples, joints)` of both. A steady gap counts less than one that varies."""
    cross = (wanted - wanted.mean(0)).T @ (given - given.mean(0)) / len(given)
    moments = wanted.mean(0), given.mean(0), wanted.var(0), given.var(0)

    def judge(wiring: Wiring) -> Array:
        (sources, factors), (mean, own_mean, spread, own_spread) = wiring, moments
        varying = spread + own_spread[sources] / factors**2
        varying -= 2 * cross[np.arange(len(sources)), sources] / factors
        steady = (own_mean[sources] / factors - mean) ** 2
        gaps = floor + varying.clip(0) + 0.03 * steady
        # Taking a reading for degrees must explain it, and not merely shrink it, unless most are.
        shrunk = (np.abs(factors) > 1) & (gaps > 0.5 * (floor + spread + 0.03 * mean**2))
        return np.log(gaps) + 20 * shrunk * (np.mean((np.abs(factors) > 1) & ~shrunk) < 0.5)

    return judge


def _by_targets(hung: LogReplay, log: Log, joints: Array) -> Judge:
    """A servo goes where its targets take it, whatever was read, so one replay judges all."""
    windows = cut(log, min(1.0, log.time[-1] / 2)).spread(120)
    blind = replace(log, columns={"targets": log.columns["targets"]})
    starts, late = (
        hung.starts(blind, windows),
        windows.times[0] >= min(_FORGOTTEN, windows.times[0, -1] / 2),
    )
    given, judges = np.nan_to_num(log.columns["joint_pos"][windows.rows][:, late]), []
    lag = max(round(0.04 / windows.times[0, 1]), 1)
    for extra in _DELAYS:
        hung.delay = hung.machine.delay + extra
        motion = hung.run(starts, hung.controls(blind, windows), windows)
        wanted = motion.qpos[:, late][..., hung.machine.qpos_ids]
        judges.append(_positions_and_changes(wanted, given, lag))
    count = given.shape[-1]
    signed = [
        Wiring(np.roll(np.arange(count), by), np.full(count, f))
        for by in range(count)
        for f in (1, -1, DEGREES, -DEGREES)
    ]
    return min(
        judges, key=lambda judge: np.min([judge(each) for each in signed], axis=0)[joints].sum()
    )


def _positions_and_changes(wanted: Array, given: Array, lag: int) -> Judge:
    """Quick changes tell apart the joints whose slow motions are alike."""
    count = given.shape[-1]
    slow = _table(wanted.reshape(-1, count), given.reshape(-1, count), STILL**2)
    changes = [(each[:, lag:] - each[:, :-lag]).reshape(-1, count) for each in (wanted, given)]
    quick = _table(changes[0], changes[1], (STILL / 3) ** 2) if len(changes[0]) else slow
    return lambda wiring: (slow(wiring) + quick(wiring)) / 2


def _by_dynamics(replay: LogReplay, log: Log) -> Judge:
    """Any other joint needs a replay for each wiring, with speeds from the positions themselves."""
    windows = cut(log, min(0.3, log.time[-1] / 2)).spread(12)
    controls, has = replay.controls(log, windows), log.has("joint_pos")
    # Only the rows of these windows are mended, since the log may be long.
    rows = np.unique(np.concatenate([windows.rows.ravel(), *neighbours(log, windows.rows[:, 0])]))
    angles = np.full_like(log.columns["joint_pos"], np.nan)
    angles[0] = log.columns["joint_pos"][0]
    tried = replace(log, columns={"targets": log.columns["targets"], "joint_pos": angles})

    def judge(wiring: Wiring) -> Array:
        angles[rows] = wiring.mend(log.columns["joint_pos"][rows])
        motion = replay.run(replay.starts(tried, windows), controls, windows)
        gaps = (motion.qpos[..., replay.machine.qpos_ids] - angles[windows.rows])[..., has]
        moves = (angles[windows.rows] - angles[windows.rows[:, :1]])[..., has]
        costs = np.zeros(len(has))
        # As a share of the motion, or the smaller unit would always seem the better.
        costs[has] = np.log(0.02 + (gaps**2).mean((0, 1)) / ((moves**2).mean((0, 1)) + 1e-12))
        # A hinge that races is more likely to be in degrees than not.
        speeds = np.abs(np.diff(moves, axis=1) / np.diff(windows.times)[..., None]).mean((0, 1))
        costs[has] += _PROOF * (speeds > _TOO_FAST) * replay.machine.is_hinge[has]
        return costs

    return judge


def _by_positions(log: Log, joints: Array) -> Judge:
    """A velocity's mean between two samples is the change of its position."""
    rows = cut(log, max(0.04, 2 * log.period)).spread(120).rows
    angles, speeds = (np.nan_to_num(log.columns[name][rows]) for name in ("joint_pos", "joint_vel"))
    seconds = log.time[rows[:, -1:]] - log.time[rows[:, :1]]
    mean = (speeds[:, 1:] + speeds[:, :-1]).mean(axis=1) / 2
    return _table((angles[:, -1] - angles[:, 0]) / seconds, mean, 0.05**2)


def _in_words(wiring: Wiring, joints: list[str]) -> Iterator[str]:
    sources, factors = wiring
    for joint, source in enumerate(sources):
        if sources[source] == joint and joint < source:
            yield f"{joints[joint]} and {joints[source]} are swapped."
        elif sources[source] != joint:
            yield f"joints are swapped: the column of {joints[source]} holds {joints[joint]}."
    if (factors < 0).any():
        yield f"the sign is flipped for {listed(joints, factors < 0)}."
    if (np.abs(factors) > 1).any():
        yield f"in degrees, where radians are wanted, for {listed(joints, np.abs(factors) > 1)}."


def _check_following(machine: Machine, log: Log, servos: Array) -> Iterator[Remark]:
    has, spreads = log.has("joint_pos"), np.nan_to_num(log.columns["joint_pos"].std(axis=0))
    asked = np.zeros(len(has))
    asked[machine.moved[machine.moved >= 0]] = log.columns["targets"].std(axis=0)[
        machine.moved >= 0
    ]
    dead = servos & (asked > 10 * STILL) & (spreads < 0.05 * asked)
    if dead.any():
        text = f"{listed(machine.joints, dead)}: the target moves, and the reading does not."
        yield Remark(Topic.WIRING, f"{text} A motor or an encoder may be disconnected.")
    if (still := has & ~dead & (spreads < STILL)).any():
        text = f"{listed(machine.joints, still)} never moved, so the wiring there is not proven."
        yield Remark(Topic.UNSEEN, text)
    moving = [t for t, j in enumerate(machine.moved) if j >= 0 and servos[j] and asked[j] >= STILL]
    targets = log.columns["targets"][:: len(log.time) // 5000 + 1]
    groups = np.arange(targets.shape[1])
    for one, other in itertools.combinations(moving, 2):
        gap = targets[:, one] - targets[:, other]
        if gap.std() < 0.25 * asked[machine.moved[one]] and abs(gap.mean()) < 0.1:
            groups[other] = groups[one]
    names = machine.readings["targets"].labels
    alike = np.flatnonzero(np.bincount(groups) > 1)
    if twins := [listed(names, groups == group) for group in alike]:
        text = "These joints had nearly the same targets, so one could be taken for the other"
        yield Remark(Topic.UNSEEN, f"{text}: {'; '.join(twins)}.")
