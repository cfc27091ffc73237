"""Durations in seconds, as whole numbers of steps."""

import math

from haltere._checks import positive

_SLACK = 1e-6  # 0.07 / 0.01 is 7.000000000000001


def exact_steps(what: str, seconds: float, timestep: float) -> int:
    """How many physics steps make `seconds`. It must be a whole number."""
    ratio = positive(what, seconds) / timestep
    if round(ratio) < 1 or abs(ratio - round(ratio)) > _SLACK:
        nearest = sorted({max(1, math.floor(ratio)), math.ceil(ratio)})
        raise ValueError(
            f"{what}={seconds:g} s is not a multiple of the physics timestep, {timestep:g} s; "
            f"use {' or '.join(f'{n * timestep:g}' for n in nearest)}, or change the timestep"
        )
    return round(ratio)


def steps_to_cover(what: str, seconds: float, dt: float) -> int:
    """The fewest steps that last at least `seconds`."""
    return max(1, math.ceil(positive(what, seconds) / dt - _SLACK))
