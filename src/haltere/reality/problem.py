"""`Problem`: the gap between a log and its replay, as least squares in some unknowns."""

from collections.abc import Sequence

import numpy as np

from haltere._util.checks import Array
from haltere.reality.logs import Log
from haltere.reality.replay import LogReplay
from haltere.reality.unknowns import Unknown
from haltere.reality.windows import Windows

_STEP = 0.02  # of an unknown. Dry friction makes a poor fit's gap rough on a finer scale.
_OUTLIER = 3.0  # times the usual gap, beyond which a gap counts for less than its square


class Problem:
    """`residual` is the gaps in units of their noise, and then each unknown in units of its spread.

    Args:
        numbers: The unknowns' values to start from; by default 0.
    """

    def __init__(
        self,
        replay: LogReplay,
        log: Log,
        windows: Windows,
        unknowns: Sequence[Unknown],
        numbers: Array | None = None,
    ) -> None:
        self.replay = replay
        self.unknowns = list(unknowns)
        self.lower, self.upper = np.transpose([each.bounds for each in unknowns])
        self.log = log
        self._windows = windows
        self._spreads = np.array([each.spread for each in unknowns])
        self._controls: tuple[float, Array] | None = None
        self._last: tuple[bytes, Array] | None = None
        given = np.zeros(len(unknowns)) if numbers is None else numbers
        self.start = given.clip(self.lower, self.upper)
        self.apply(self.start)
        self._starts = replay.starts(log, windows)
        self._sets = self._independent_sets()
        self.prepare(self.start)

    def extended(self, numbers: Array, more: Sequence[Unknown]) -> "Problem":
        """From these numbers, and with more unknowns."""
        start = np.append(numbers, np.zeros(len(more)))
        return Problem(self.replay, self.log, self._windows, [*self.unknowns, *more], start)

    def prepare(self, numbers: Array) -> None:
        """Measure the noise at these values, and settle the hidden states."""
        self.apply(numbers)
        self._starts = self.replay.settle(self._starts, self._ctrl(), self.log, self._windows)
        self._last = None
        gaps = self.gaps(numbers)
        self._usual = max(float(np.abs(gaps).mean()), 1e-6)
        tamed = self._tamed(gaps)
        # Gaps within a window go together, so that they are worth fewer samples than they are.
        together = (tamed.sum(axis=1) ** 2).sum() / max((tamed**2).sum(), 1e-30)
        self._noise = max(float(np.sqrt((tamed**2).mean() * max(together, 1))), 1e-6)

    def apply(self, numbers: Array) -> None:
        replay = self.replay
        joints: list[dict[str, float]] = [{} for _ in replay.values]
        replay.delay = replay.machine.delay
        replay.model.body_mass[:] = replay.machine.model.body_mass
        for unknown, number in zip(self.unknowns, numbers, strict=True):
            values = unknown.values(number)
            if unknown.key == "delay":
                replay.delay = max(values[0], 0.0)
            elif unknown.key == "payload":
                replay.model.body_mass[unknown.owners[0]] += values[0]
            else:
                for joint, value in zip(unknown.owners, values, strict=True):
                    joints[joint][unknown.key] = value
        for joint_values, own in zip(replay.values, joints, strict=True):
            joint_values.write(own)
        replay.follow_writes()

    def gaps(self, numbers: Array) -> Array:
        """`(windows, samples, columns)`, as `LogReplay.gaps` gives them."""
        if self._last is None or self._last[0] != numbers.tobytes():
            self.apply(numbers)
            motion = self.replay.run(self._starts, self._ctrl(), self._windows)
            self._last = numbers.tobytes(), self.replay.gaps(motion, self.log, self._windows)
        return self._last[1]

    def residual(self, numbers: Array) -> Array:
        gaps = self._tamed(self.gaps(numbers)).ravel() / self._noise
        return np.concatenate([gaps, numbers / self._spreads])

    def cost(self, numbers: Array) -> float:
        return float((self.residual(numbers) ** 2).sum())

    def jacobian(self, numbers: Array) -> Array:
        here = self._tamed(self.gaps(numbers))
        slopes = np.zeros((len(numbers), *here.shape))
        step = _STEP if self.replay.stands else min(_STEP, max(3 * self._usual, 1e-4))
        for members in self._sets:
            steps = np.zeros(len(numbers))
            steps[list(members)] = step
            change = (self._tamed(self.gaps(numbers + steps)) - here) / step / self._noise
            if self.replay.stands:  # where a foot now lands a step sooner, the change is no slope
                sizes = np.linalg.norm(change, axis=(1, 2))
                change[sizes > _OUTLIER * np.median(sizes)] = 0
            for i, columns in members.items():
                slopes[i][..., columns] = change[..., columns]
        return np.vstack([slopes.reshape(len(numbers), -1).T, np.diag(1 / self._spreads)])

    def scan(self, numbers: Array, index: int, tried: Sequence[float] | Array) -> Array:
        """With the best of these values for one unknown, which a local search might not find."""
        options = np.tile(numbers, (len(tried) + 1, 1))
        options[1:, index] = np.clip(tried, self.lower[index], self.upper[index])
        return min(options, key=self.cost)

    def _tamed(self, gaps: Array) -> Array:
        """A foot that lands a step early must not decide the fit."""
        return gaps / (1 + (gaps / (_OUTLIER * self._usual)) ** 2) ** 0.25

    def _ctrl(self) -> Array:
        if self._controls is None or self._controls[0] != self.replay.delay:
            self._controls = self.replay.delay, self.replay.controls(self.log, self._windows)
        return self._controls[1]

    def _independent_sets(self) -> list[dict[int, Array | slice]]:
        """Unknowns of different limbs are changed in one replay. Each is given its columns."""
        limbs = self._limbs()
        logged = limbs[self.log.has("joint_pos")]
        sets: list[dict[int, Array | slice]] = []
        taken: dict[int, list[int]] = {}
        for i, unknown in enumerate(self.unknowns):
            if self.replay.stands or unknown.key == "payload" or len(unknown.owners) != 1:
                sets.append({i: slice(None)})
                continue
            limb = int(limbs[unknown.owners[0]])
            place = next((at for at, inside in taken.items() if limb not in inside), len(sets))
            if place == len(sets):
                sets.append({})
            taken.setdefault(place, []).append(limb)
            sets[place][i] = np.flatnonzero(logged == limb)
        return sets

    def _limbs(self) -> Array:
        """For each joint, the first joint between it and a base that is still."""
        model, machine = self.replay.model, self.replay.machine
        if model.neq or model.ntendon:
            return np.zeros(len(machine.joints), int)
        limbs = []
        for dof in machine.dof_ids:
            while (up := model.dof_parentid[dof]) >= 0 and model.dof_jntid[up] != machine.base:
                dof = up
            limbs.append(dof)
        return np.array(limbs)
