"""The reflexes of the hybrid controller, which lift a leg or shorten the steps."""

import math

import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel

DEEPER = 0.05  # mm below the third lowest foot, at which the lowest is taken to be in a hole
_BEYOND_FRICTION = 1.05  # times the most that friction can give
# A snag lifts a leg so many times faster than a knock does, but by no more than this in one tick,
# since a long tick makes a brief touch seem long. They are fitted to FlyGym's pace on rough ground.
_SNAG_GAIN, _SNAG_RISE = 4.5, 2.8
_UPRIGHT, _STEADYING = math.cos(math.radians(15)), 300.0  # and how fast steps then shrink, 1/s
# Units of correction by which the upper and the lower legs stretch, for a fly on its side.
_UPPER_REACH, _LOWER_REACH = 25.0, 20.0
_LEFT, _RIGHT, _FRONT, _HIND = 0b000111, 0b111000, 0b001001, 0b100100  # sets of legs


@kernel
def find_snags(
    sensordata: Array,
    columns: Array,
    frictions: Array,
    xmat: Array,
    thorax: int,
    phases: Array,
    holds_from: Array,
    least: float,
    out: Array,
) -> None:
    """Which swinging legs have met a wall ahead or behind, with any segment.

    A foot that drags is held back too. But level ground cannot push sideways by more than its
    friction allows, so this never happens there. A wall beside a leg does not count, since
    lifting the leg against it would tip the fly.

    Args:
        columns: `(6, segments)`, where each contact force begins in `sensordata`.
        frictions: Each segment's coefficient.
        holds_from: For each leg, the phase from which it adheres.
        least: The smallest such force that counts, µN.
    """
    for i in range(len(out)):
        for leg in range(6):
            out[i, leg] = False
            if phases[i, leg] % math.tau >= holds_from[leg]:
                continue
            for k in range(columns.shape[1]):
                at = columns[leg, k]
                x, y, z = sensordata[i, at], sensordata[i, at + 1], sensordata[i, at + 2]
                along = abs(x * xmat[i, thorax, 0] + y * xmat[i, thorax, 3])
                most = _BEYOND_FRICTION * frictions[leg, k] * abs(z) + least
                across = abs(x * xmat[i, thorax, 1] + y * xmat[i, thorax, 4])
                out[i, leg] |= along > most and along > across


@kernel
def react(
    xipos: Array,
    feet: Array,
    xmat: Array,
    thorax: int,
    forces: Array,
    snagged: Array,
    rates: Array,
    limits: tuple[float, float, float, float],
    dt: float,
    amounts: Array,
) -> None:
    """Advance each leg's retraction, its stumbling, and the seconds for which the first is held."""
    knock, most, hold_seconds, hold_above = limits
    per_leg, heights = forces.shape[1] // 6, np.empty(6)
    for i in range(len(xipos)):
        retraction, stumbling, held = amounts[i, 0], amounts[i, 1], amounts[i, 2]
        for leg in range(6):
            heights[leg] = xipos[i, feet[leg], 2]
        lowest, near = heights.argmin(), 0
        for leg in range(6):
            near += heights[leg] - heights[lowest] <= DEEPER
        in_hole = lowest if near < 3 else -1
        for leg in range(6):
            if leg == in_hole and retraction[leg] > hold_above:
                held[leg] = hold_seconds
            rising = leg == in_hole or held[leg] > dt / 2
            held[leg] = max(held[leg] - dt, 0.0)
            rate = rates[0, 0] if rising else -rates[0, 1]
            retraction[leg] = max(retraction[leg] + rate * dt, 0.0)

            knocked = False
            for k in range(leg * per_leg, (leg + 1) * per_leg):
                along = 0.0
                for c in range(3):
                    along += forces[i, k, c] * xmat[i, thorax, 3 * c]
                knocked |= along < knock
            rate = rates[1, 0] if knocked else -rates[1, 1]
            stumbling[leg] = 0.0 if retraction[leg] > 0 else max(stumbling[leg] + rate * dt, 0.0)
            if snagged[i, leg]:
                in_use = retraction if retraction[leg] > 0 else stumbling
                rise = min(_SNAG_GAIN * rates[1, 0] * dt, _SNAG_RISE, max(most - in_use[leg], 0))
                in_use[leg] += rise


@kernel
def steady(
    sensordata: Array,
    columns: Array,
    xmat: Array,
    thorax: int,
    dt: float,
    magnitudes: Array,
    amounts: Array,
    tipping: Array,
) -> None:
    """Calm the legs of a fly that leans, and has lost the ground on one side or at one end.

    Its steps would walk it over onto its back, and so would lifting a leg that is wedged in a gap.
    A fly on a ramp has a foot down on every side, and walks on.
    """
    for i in range(len(xmat)):
        tipping[i] = False
        if xmat[i, thorax, 8] >= _UPRIGHT:
            continue
        down = 0
        for leg in range(6):
            for at in columns[leg]:
                if sensordata[i, at] or sensordata[i, at + 1] or sensordata[i, at + 2]:
                    down |= 1 << leg
        if not (down & _LEFT and down & _RIGHT and down & _FRONT and down & _HIND):
            magnitudes[i] *= math.exp(-_STEADYING * dt)
            amounts[i, :2] *= math.exp(-_STEADYING * dt)
            tipping[i] = True


@kernel
def brace(
    tipping: Array, xmat: Array, thorax: int, lift: Array, columns: Array, adheres: bool, out: Array
) -> None:
    """A fly that tips holds on with all feet, and stretches its legs towards the ground.

    Feet that let go in turn would ratchet it over, once a leg is down a gap.
    """
    for i in range(len(out)):
        if not tipping[i]:
            continue
        left_is_up = xmat[i, thorax, 7]  # the sine of the roll
        for leg in range(6):
            if adheres:
                out[i, leg - 6] = 1
            reach = _UPPER_REACH if (leg < 3) == (left_is_up > 0) else _LOWER_REACH
            for dof in range(7):
                out[i, columns[7 * leg + dof]] -= reach * abs(left_is_up) * lift[leg, dof]
