"""The longest timestep at which a robot still moves as it does at a short one."""

import copy
from typing import NamedTuple

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.physics.divergence import silently, stop_log_file

DT = 0.02  # s between actions
REFERENCE = 0.002  # s
_PHYSICS_STEPS = 2, 3, 4, 5  # in DT
_INTEGRATORS = "implicitfast", "discrete"
_TRIALS, _ACTIONS = 12, 8
TOLERANCE = 0.25
"""Of the joints' motion. Policies that learnt with such errors walked as well at 2 ms."""


class Stepping(NamedTuple):
    """`error` is the joints' distance from the reference, as a share of their motion."""

    timestep: float
    integrator: str
    error: float


FINEST = Stepping(REFERENCE, "implicitfast", 0.0)


def choose_stepping(
    model: mujoco.MjModel, start: Array, targets: Array, scale: Array, timestep: float | None
) -> Stepping:
    """Try short runs of random actions from the stance, and compare them with runs at 2 ms.

    Args:
        model: With its servos and its floor.
        start: The stance's `qpos`.
        targets: The `ctrl` that holds the stance.
        scale: The `ctrl` of one unit of action.
        timestep: The user's own. Then only the integrator is chosen.
    """
    stop_log_file()
    model = copy.copy(model)
    rng = np.random.default_rng(0)
    # Each action lasts two steps, since a policy's do not jump about at every one.
    actions = rng.normal(0, 0.6, (_TRIALS, _ACTIONS // 2, len(targets))).repeat(2, axis=1)
    controls = targets + scale * actions
    reference = _motion(model, start, controls, REFERENCE, "implicitfast")
    size = np.sqrt(np.mean(reference**2))
    for step in [DT / count for count in _PHYSICS_STEPS] if timestep is None else [timestep]:
        motions = {name: _motion(model, start, controls, step, name) for name in _INTEGRATORS}
        errors = {
            name: np.sqrt(np.mean((own - reference) ** 2)) / size for name, own in motions.items()
        }
        best = min(errors, key=lambda name: np.nan_to_num(errors[name], nan=np.inf))
        if errors[best] <= TOLERANCE or timestep is not None:
            return Stepping(step, best, float(errors[best]))
    return FINEST


def _motion(
    model: mujoco.MjModel, start: Array, controls: Array, timestep: float, integrator: str
) -> Array:
    """The actuators' lengths after each action, less those at the start."""
    model.opt.timestep = timestep
    model.opt.integrator = getattr(mujoco.mjtIntegrator, f"mjINT_{integrator.upper()}")
    data = mujoco.MjData(model)
    driven = np.isin(model.actuator_trntype, int(mujoco.mjtTrn.mjTRN_JOINT))
    at = model.jnt_qposadr[model.actuator_trnid[driven, 0]]
    moved = np.empty((*controls.shape[:2], len(at)))
    for trial, step in np.ndindex(controls.shape[:2]):
        if step == 0:
            mujoco.mj_resetData(model, data)
            data.qpos = start
        data.ctrl = controls[trial, step]
        try:
            silently(mujoco.mj_step, model, data, round(DT / timestep))
        except mujoco.FatalError:  # this integrator cannot do something that the model has
            return np.full(moved.shape, np.nan)
        moved[trial, step] = data.qpos[at] - start[at]
    return moved
