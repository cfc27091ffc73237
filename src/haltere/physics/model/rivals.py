"""Which joints a model's own servos hold in place when nothing gives them a command."""

from collections.abc import Collection

import mujoco
import numpy as np

from haltere._util.checks import Array


def rival_servos(model: mujoco.MjModel, driven: Collection[int]) -> dict[int, Array]:
    """For each servo but the `driven`, the degrees of freedom that it holds.

    It may act on them through a tendon or a site, or on a joint that an equality ties to them.
    """
    affine = model.actuator_biastype == int(mujoco.mjtBias.mjBIAS_AFFINE)
    own_law = [int(mujoco.mjtBias.mjBIAS_DCMOTOR), int(mujoco.mjtBias.mjBIAS_SO3)]
    holding = affine & model.actuator_biasprm[:, 1:3].any(axis=1)
    holding |= np.isin(model.actuator_biastype, own_law) & (model.actuator_ctrlnum > 0)
    for group in range(31):
        holding &= (model.actuator_group != group) | (not model.opt.disableactuator >> group & 1)
    servos = np.setdiff1d(np.flatnonzero(holding), list(driven)).tolist()
    if not servos:
        return {}
    moments, tied = _moments(model), _tied_dofs(model)
    rivals = {}
    for servo in servos:
        outputs = model.actuator_outadr[servo] + np.arange(model.actuator_outnum[servo])
        pulled = (abs(moments[outputs]) > 1e-9).any(axis=0)
        rivals[servo] = np.flatnonzero(np.isin(tied, tied[pulled]))
    return rivals


def _moments(model: mujoco.MjModel) -> Array:
    """Each actuator's leverage on each degree of freedom, in a pose where none vanishes by luck."""
    data = mujoco.MjData(model)
    mujoco.mj_integratePos(model, data.qpos, np.linspace(0.01, 0.02, model.nv), 1)
    for stage in mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_transmission:
        stage(model, data)
    dense = np.zeros((model.nout, model.nv))
    layout = data.moment_rownnz, data.moment_rowadr, data.moment_colind
    mujoco.mju_sparse2dense(dense, data.actuator_moment, *layout)
    return dense


def _tied_dofs(model: mujoco.MjModel) -> Array:
    """A number for each degree of freedom, the same for those that equalities tie together."""
    groups = np.arange(model.nv)
    ties = (model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)) & (model.eq_obj2id >= 0)
    for tie in np.flatnonzero(ties & model.eq_active0):
        one, other = groups[model.jnt_dofadr[[model.eq_obj1id[tie], model.eq_obj2id[tie]]]]
        groups[groups == other] = one
    return groups
