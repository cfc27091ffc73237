"""What a `Physics` node makes of a body."""

import math

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.supervisor.wbt.building.built import Built
from haltere.supervisor.wbt.building.pieces import Piece, mass_of
from haltere.supervisor.wbt.elements import Element
from haltere.supervisor.wbt.frames import point_in, split

_LEAST = 1e-14  # MuJoCo refuses a moving body with much less mass or inertia


def give_mass(
    body: mujoco.MjsBody, physics: Element, pieces: list[Piece], stretch: Array, built: Built
) -> None:
    """`mass` counts before `density`. Inertia is the bounding object's, unless it is given."""
    volume, centre, spread = mass_of(pieces)
    mass, density, given = physics["mass"], physics["density"], physics["inertiaMatrix"]
    if mass <= 0 and density <= 0:
        raise physics.error("a Physics node needs a mass or a density above 0")
    if len(physics["centerOfMass"]) > 1:
        raise physics.error("centerOfMass is one vector, or none", "centerOfMass")
    if len(given) not in (0, 2) or (len(given) and mass <= 0):
        raise physics.error("inertiaMatrix is two vectors, and needs a mass too", "inertiaMatrix")
    if mass <= 0:
        mass = density * (volume or 0.001)
    if len(given):
        (xx, yy, zz), (xy, xz, yz) = given
        inertia = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    elif volume:
        inertia = mass * spread
    else:
        built.leave_out(physics, "the inertia of a Solid with no bounding volume: it is 1 kg m²")
        inertia = np.eye(3)
    moments, axes = np.linalg.eigh(inertia)
    if not min(mass, moments[0]) > _LEAST:
        raise physics.error(f"the mass and the moments of inertia must be above {_LEAST:g}")
    excess = moments[2] - moments[0] - moments[1]
    if excess > 1e-9 * moments[2]:
        built.leave_out(physics, "an inertia that no body can have: its smaller moments are raised")
    moments[:2] += max(excess, 0) / 2 + 1e-12 * moments[2]
    frame = np.eye(4)
    frame[:3, :3] = axes * np.sign(np.linalg.det(axes))
    body.explicitinertial = True
    body.mass = mass
    body.inertia = moments
    body.iquat = split(frame)[1]
    body.ipos = next((point_in(stretch, each) for each in physics["centerOfMass"]), centre)


def make_weightless(body: mujoco.MjsBody) -> None:
    """For the end of a joint that has no physics, and so goes only where its motor takes it."""
    body.explicitinertial = True
    body.ipos = 0, 0, 0
    body.mass = 1e-6
    body.inertia = [1e-9] * 3
    body.gravcomp = 1


def damping_rates(damping: Element) -> tuple[float, float]:
    """In 1/s. Webots gives the share of its speed that a body loses in a second."""
    for name in "linear", "angular":
        if not 0 <= damping[name] <= 1:
            raise damping.error(f"{name} damping is from 0 to 1", name)
    linear, angular = (-math.log(max(1 - damping[name], 1e-12)) for name in ("linear", "angular"))
    return linear, angular
