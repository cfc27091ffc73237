"""Make impossible inertias possible, and add as little mass as that takes."""

import math

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.physics.files.changes import Changes

TOKEN = 1e-14
"""A mass or a moment that is as good as none, and with which MuJoCo still lets a body move."""


def mend_impossible(spec: mujoco.MjSpec, least_inertia: float, changes: Changes) -> None:
    """Mend the stated masses and inertias that no rigid body can have."""
    for body in spec.bodies[1:]:
        name = body.name or "a nameless body"
        if not body.mass >= 0:
            body.mass = 0
            changes.note("Negative or undefined masses are 0, in", name)
        is_full = not math.isnan(body.fullinertia[0])
        moments, axes = _principal(body.fullinertia) if is_full else (body.inertia, np.eye(3))
        least, middle, most = np.sort(moments)
        if (least >= TOKEN if is_full else least >= 0) and least + middle >= most:
            continue
        moments = np.maximum(np.abs(np.nan_to_num(moments, posinf=0)), least_inertia)
        if 2 * moments.max() > moments.sum():
            moments[:] = moments.mean()  # as MuJoCo's `balanceinertia` does
        if is_full:
            tensor = axes * moments @ axes.T
            body.fullinertia = tensor[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
        else:
            body.inertia = moments
        changes.note("Impossible inertias are repaired, in", name)
    spec.compiler.balanceinertia = True  # for those that fail only by MuJoCo's rounding


def weigh_down(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    least_mass: float,
    least_inertia: float,
    changes: Changes,
) -> None:
    """Raise each moving part to the bounds. A part is a jointed body and all that is fixed to it.

    Args:
        model: The spec, compiled with a `TOKEN` mass and inertia for the bodies that have none.
    """
    bodies = {body.id: body for body in spec.bodies}
    for root in np.unique(model.jnt_bodyid):
        part = np.flatnonzero(model.body_weldid == root)
        heaviest = part[model.body_mass[part].argmax()]
        lacking = max(least_mass - model.body_mass[part].sum(), 0)
        carriers = part[model.body_mass[part] > TOKEN]
        if lacking <= TOKEN and (model.body_inertia[carriers].min(axis=1) >= least_inertia).any():
            continue
        body = bodies[heaviest]
        changes.note(
            f"Moving parts are raised to {least_mass:g} kg and {least_inertia:g} kg m², in",
            body.name or "a nameless body",
        )
        if spec.compiler.inertiafromgeom == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE:
            # MuJoCo would overwrite what is set below, so all bodies have to be raised.
            spec.compiler.boundmass, spec.compiler.boundinertia = least_mass, least_inertia
            continue
        has_mass = model.body_mass[heaviest] > TOKEN
        body.explicitinertial = True
        body.mass = model.body_mass[heaviest] + lacking
        body.ipos = model.body_ipos[heaviest] if has_mass else (0, 0, 0)
        body.iquat = model.body_iquat[heaviest] if has_mass else (1, 0, 0, 0)
        body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
        body.fullinertia[0] = math.nan
        body.inertia = np.maximum(model.body_inertia[heaviest], least_inertia)


def _principal(tensor: Array) -> tuple[Array, Array]:
    """The moments and axes of MuJoCo's six numbers: xx, yy, zz, xy, xz and yz."""
    return np.linalg.eigh(
        np.nan_to_num(tensor, posinf=0, neginf=0)[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    )
