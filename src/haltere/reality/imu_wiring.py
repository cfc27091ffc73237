"""The order of an IMU's quaternion, its gyro's axes and unit, and how it is mounted."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from haltere._util.checks import Array
from haltere.reality.findings import Remark, Topic, listed
from haltere.reality.joint_wiring import DEGREES
from haltere.reality.logs import Log
from haltere.reality.machine import Machine
from haltere.reality.replay import LogReplay
from haltere.reality.turning import (
    INVERSE,
    angle_of,
    best_turn,
    down_in,
    in_words,
    quaternion_of,
    times,
    turn_rates,
)
from haltere.reality.windows import Windows, cut

_LEAST_RATE = 0.05  # rad/s, below which a gyro shows only its noise
_LEAST_TILT, _LEAST_YAW = math.radians(7), math.radians(20)
_READINGS: dict[str, Callable[[Array], Array]] = {
    "": lambda quat: quat,
    "its order is x, y, z, w, where w must come first.": lambda quat: np.roll(quat, 1, axis=-1),
    "its order is z, w, x, y, where w must come first.": lambda quat: np.roll(quat, -1, axis=-1),
    "it is the inverse: the world in the body's axes.": lambda quat: quat * INVERSE,
}


def check_imu(machine: Machine, log: Log) -> tuple[Log, list[Remark]]:
    """A quaternion and a gyro must tell of the same turning, whatever the robot is."""
    if not log.has_all("imu_quat"):
        return log, []
    lengths = np.linalg.norm(log.columns["imu_quat"], axis=1, keepdims=True)
    if np.median(np.abs(lengths - 1)) > 0.1:
        text = f"imu_quat: it is no unit quaternion. Its length is about {np.median(lengths):.3g}."
        return log.changed("imu_quat", log.columns["imu_quat"] * np.nan), [
            Remark(Topic.WIRING, text)
        ]
    log = log.changed("imu_quat", log.columns["imu_quat"] / lengths.clip(1e-9))
    rows, gyro = cut(log, max(0.04, 2 * log.period)).spread(120).rows, machine.gyro or ""
    quat, seconds = log.columns["imu_quat"], np.ptp(log.time[rows], axis=1)
    rates = {
        fault: turn_rates(read(quat[rows[:, 0]]), read(quat[rows[:, -1]]), seconds)
        for fault, read in _READINGS.items()
    }
    if not log.has_all(gyro) or _size(rates[""]) < _LEAST_RATE:
        why = "hardly turned" if log.has_all(gyro) else "has no gyro in the log"
        return _check_by_tilt(machine, log, f"The IMU {why}, so its axes are not proven.")
    spin = (log.columns[gyro][rows[:, 1:]] + log.columns[gyro][rows[:, :-1]]).mean(axis=1) / 2
    texts = []
    if 20 < _size(spin) / _size(rates[""]) < 160:
        texts.append(f"{gyro}: in degrees, where radians are wanted.")
        log, spin = log.changed(gyro, log.columns[gyro] / DEGREES), spin / DEGREES
    # Each fault must earn its place by a far smaller gap.
    axes = _axis_changes()
    costs = {
        (fault, i): (_size(own - spin @ change.T) + 0.1 * _size(own))
        * 1.5 ** (bool(fault) + 1.2 * bool(i))
        for fault, own in rates.items()
        for i, change in enumerate(axes)
    }
    fault, change = min(costs, key=costs.__getitem__)
    if fault:
        texts.append(f"imu_quat: {fault}")
        log = log.changed("imu_quat", _READINGS[fault](quat))
    turn = axes[change]
    free = best_turn(spin, rates[fault])
    if (
        _size(rates[fault] - spin @ free.T) < 0.5 * _size(rates[fault] - spin @ turn.T)
        and angle_of(free) > _LEAST_YAW / 2
    ):
        turn = free
        texts.append(f"{gyro}: it is mounted otherwise than imu_quat, turned by {in_words(free)}.")
    elif change:
        texts.append(f"{gyro}: {_axes_in_words(turn)}")
    log = log.changed(gyro, log.columns[gyro] @ turn.T)
    return log, [Remark(Topic.WIRING, text) for text in texts]


def check_mounting(replay: LogReplay, log: Log) -> tuple[Log, list[Remark]]:
    """On level ground the legs decide how the body leans and turns. A turned IMU disagrees."""
    machine = replay.machine
    if not log.has_all("imu_quat"):
        return log, []
    if machine.base is not None and not replay.stands:
        return log, [
            Remark(Topic.UNSEEN, "The robot hangs, so nothing shows how its IMU is fixed.")
        ]
    windows = cut(log, min(0.3, log.time[-1] / 2)).spread(12)
    own = _sample(log, windows)
    upright = best_turn(
        np.vstack([down_in(own[0].columns["imu_quat"]).mean(0), 1e-3 * np.eye(3)]),
        np.vstack([_start_down(machine), 1e-3 * np.eye(3)]),
    )
    first = upright if replay.stands else np.eye(3)
    about = _start_down(machine)
    as_given = _mismatch(replay, *own, np.eye(3))[0]
    guesses = [_about(about, eighth * math.pi / 4) @ first for eighth in range(8)]
    tried = [(*_mismatch(replay, *own, guess), guess) for guess in guesses]
    least, further, turn = min(tried, key=lambda each: each[0])
    for _ in range(4):
        gap, next_turn = _mismatch(replay, *own, further @ turn)
        if gap >= least:
            break
        least, further, turn = gap, next_turn, further @ turn
    # Most are fixed square to the body, and the estimate is good to some degrees only.
    square = min(_axis_changes(), key=lambda axes: np.abs(axes - turn).sum())
    if angle_of(square.T @ turn) < _LEAST_YAW and _mismatch(replay, *own, square)[0] < 1.1 * least:
        turn = square
    tilt = math.acos(min(about @ turn @ about, 1))
    if least > 0.7 * as_given or (tilt < _LEAST_TILT and angle_of(turn) < _LEAST_YAW):
        return log, []
    text = f"The IMU's mounting is not the model's: it is turned by {in_words(turn)} in its body."
    return _remounted(machine, log, turn), [Remark(Topic.WIRING, text)]


def _sample(log: Log, windows: Windows) -> tuple[Log, Windows]:
    """The rows in and just before the windows, since each guess changes them all."""
    lead = round(0.1 / log.period)
    rows = np.unique([np.arange(own[0] - lead, own[-1] + 1).clip(0) for own in windows.rows])
    part = Log(
        log.time[rows],
        {name: values[rows] for name, values in log.columns.items()},
        log.filled[rows],
    )
    return part, Windows(np.searchsorted(rows, windows.rows), windows.times)


def _mismatch(replay: LogReplay, log: Log, windows: Windows, turn: Array) -> tuple[float, Array]:
    """With the IMU turned so: the gap late in the windows, and the further turn it asks for."""
    machine, late = replay.machine, windows.times[0] > windows.times[0, -1] / 3
    log, gyro = _remounted(machine, log, turn), machine.gyro or ""
    names = ["imu_quat", *[gyro] * log.has_all(gyro)]
    motion = replay.play(log, windows, rounds=0)
    simulated = machine.read_at(motion.qpos[:, late], motion.qvel[:, late], names)
    logged = {name: log.columns[name][windows.rows[:, late]] for name in names}
    given, wanted = (
        np.vstack(
            [
                down_in(each["imu_quat"]).reshape(-1, 3),
                *(0.15 * each[name].reshape(-1, 3) for name in names[1:]),
            ]
        )
        for each in (logged, simulated)
    )
    steady = 0.02 * math.sqrt(len(given)) * np.eye(3)  # what the data do not turn stays as it is
    further = best_turn(np.vstack([given, steady]), np.vstack([wanted, steady]))
    return float(np.linalg.norm(given - wanted, axis=1).mean()), further


def _remounted(machine: Machine, log: Log, turn: Array) -> Log:
    """`turn` takes a vector from the IMU's axes to the body's."""
    log = log.changed("imu_quat", times(log.columns["imu_quat"], quaternion_of(turn) * INVERSE))
    gyro = machine.gyro or ""
    return log.changed(gyro, log.columns[gyro] @ turn.T) if log.has_all(gyro) else log


def _check_by_tilt(machine: Machine, log: Log, doubt: str) -> tuple[Log, list[Remark]]:
    """A robot is mostly the way up that it starts. One that is far from that is misread."""
    quat, wanted = log.columns["imu_quat"][:: len(log.time) // 5000 + 1], _start_down(machine)
    level = {
        fault: float(np.mean(down_in(read(quat)) @ wanted)) for fault, read in _READINGS.items()
    }
    fault = max(list(level)[:2], key=level.__getitem__)
    if machine.base is None or level[fault] < 0.95 or level[""] > 0.7:
        return log, [Remark(Topic.UNSEEN, doubt)]
    log = log.changed("imu_quat", _READINGS[fault](log.columns["imu_quat"]))
    return log, [Remark(Topic.WIRING, f"imu_quat: {fault} Or the IMU is mounted upside down.")]


def _start_down(machine: Machine) -> Array:
    qpos = machine.env.world.start_qpos[None]
    return down_in(
        machine.read_at(qpos, np.zeros((1, machine.model.nv)), ["imu_quat"])["imu_quat"][0]
    )


def _about(axis: Array, angle: float) -> Array:
    cross = np.cross(np.eye(3), axis)
    return np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross


def _size(vectors: Array) -> float:
    return float(np.sqrt((vectors**2).sum(axis=-1).mean()))


def _axis_changes() -> list[Array]:
    """The 48 ways to put three axes in another order and direction. The first is none."""
    orders, signs = itertools.permutations(range(3)), list(itertools.product((1, -1), repeat=3))
    return [np.eye(3)[list(order)] * np.array(own)[:, None] for order in orders for own in signs]


def _axes_in_words(change: Array) -> str:
    if (np.diag(change) != 0).all():
        return f"the sign is flipped for {listed('xyz', np.diag(change) < 0)}."
    sources = [f"{'-' * int(row.sum() < 0)}{'xyz'[np.abs(row).argmax()]}" for row in change]
    doubt = "its axes are swapped, or it is mounted otherwise than imu_quat"
    return f"{doubt}: x, y, z are its {', '.join(sources)}."
