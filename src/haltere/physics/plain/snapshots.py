"""The saved state of a plain simulation, which lies in MuJoCo's structs and not in attributes."""

from operator import attrgetter

import mujoco
import numpy as np

from haltere._util.checks import State, restore

_PARAMETERS = """
    qpos0 body_pos body_quat body_ipos body_iquat body_mass body_inertia body_gravcomp jnt_pos
    jnt_axis dof_armature geom_size geom_pos geom_quat geom_contype geom_conaffinity geom_margin
    geom_gap site_pos site_quat cam_pos cam_quat light_pos light_dir actuator_gear opt.gravity
    geom_rgba mat_rgba geom_friction jnt_stiffness dof_damping actuator_gainprm actuator_biasprm
    actuator_forcerange
"""
_FORCES = "sensordata", "actuator_force", "qfrc_actuator"  # of the last step, so part of the state
_WHOLE = mujoco.mjtState.mjSTATE_INTEGRATION


def save(model: mujoco.MjModel, data: mujoco.MjData) -> State:
    """Copies, under the keys "physics", "forces" and "params"."""
    physics = np.empty(mujoco.mj_stateSize(model, _WHOLE))
    mujoco.mj_getState(model, data, physics, _WHOLE)
    return {
        "physics": physics,
        "forces": {name: getattr(data, name).copy() for name in _FORCES},
        "params": {name: attrgetter(name)(model).copy() for name in _PARAMETERS.split()},
    }


def load_parameters(model: mujoco.MjModel, state: State) -> None:
    """Put back the model's part of what `save` returned."""
    for name, saved in state["params"].items():
        restore(name, attrgetter(name)(model), saved)


def load_data(model: mujoco.MjModel, data: mujoco.MjData, state: State) -> None:
    """Put back the data's part, and forget any divergence."""
    physics = np.empty(mujoco.mj_stateSize(model, _WHOLE))
    restore("the physics", physics, state["physics"])
    mujoco.mj_setState(model, data, physics, _WHOLE)
    data.warning.number[...] = 0
    for name, saved in state["forces"].items():
        restore(name, getattr(data, name), saved)
