"""How soft a fly's contacts are, at each timestep.

FlyGym's integrator lets a foot sink and slide for some milliseconds after it lands, so legs that
work against each other give way. With feet that hold fast, a pivot is half as fast again. That
integrator diverges at 1 ms, and under random actions at 0.1 ms. So here friction gives way in its
place: it is viscous until it reaches its limit. The figures are fitted to FlyGym's walks, which
`benchmarks/fly/walking.py` compares them with.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import mujoco
import numpy as np

UNSET_SOLREF = 2e-4, 1.0
UNSET_SOLIMP = 0.9, 0.9, 1e-4, 0.5, 2.0
"""What a segment has in a fly's own spec, until the timestep is known."""
_FINE_STEP, _COARSE_STEP = 1e-4, 1e-3
_DEPTH = 0.06, 0.95, 6.0  # `solimp`: the contact hardens suddenly, at this depth in mm
# MuJoCo's default suits metres and kilograms. With this, forces are right to about 0.02 µN.
_TOLERANCE = 3.0
_HARDEST = 1e-4  # of MuJoCo's contacts


class _Grip(NamedTuple):
    """MuJoCo's terms. A contact is `1 / impratio` times softer along the ground than into it.

    A softness is one less the impedance, at the surface and at depth.
    """

    impratio: float
    softness: float
    deep_softness: float
    damping_ratio: float


# A foot that stays down for longer than a step sinks to the depth at which it stops sliding.
# Feet that sink less than this lose their hold on a wall.
_FINE = _Grip(0.1, 0.04, _HARDEST, 30.0)
# A long step lands a foot that deep at once, so here the depth makes no difference.
_COARSE = _Grip(0.02, 0.1, 0.1, 1.0)


def set_grip(spec: mujoco.MjSpec, segments: Collection[str], timestep: float) -> None:
    """Give these geoms their softness, where the user has set none, and the model its friction."""
    grip = _grip_at(timestep)
    option = spec.option
    is_ours = option.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL and option.impratio == 1
    others = list(spec.pairs)
    for geom in spec.geoms:
        if geom.name in segments and tuple(geom.solimp) == UNSET_SOLIMP:
            geom.solimp = 1 - grip.softness, 1 - grip.deep_softness, *_DEPTH
            if tuple(geom.solref) == UNSET_SOLREF:
                geom.solref[1] = grip.damping_ratio
        else:
            others.append(geom)
    if segments and option.tolerance == mujoco.MjOption().tolerance:
        option.tolerance = _TOLERANCE
    if segments and is_ours:
        option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
        option.impratio = grip.impratio
        # That option holds for all contacts. The others become harder, so that they hold as well.
        for other in others:
            impedance = other.solimp[:2]
            other.solimp[:2] = impedance / (impedance + (1 - impedance) * grip.impratio)


def _grip_at(timestep: float) -> _Grip:
    """Between the two timesteps that were fitted, each figure is a geometric mean of theirs."""
    share = min(math.log(timestep / _FINE_STEP, _COARSE_STEP / _FINE_STEP), 1)
    if share < 0:
        return _FINE._replace(softness=max(_FINE.softness * timestep / _FINE_STEP, _HARDEST))
    shares = np.array([share**3, share, share, share])  # or steps between would be slippery
    return _Grip(*(np.power(_FINE, 1 - shares) * np.power(_COARSE, shares)).tolist())
