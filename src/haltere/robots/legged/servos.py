"""Gains and strengths for a robot's servos, from its weight, its size and its inertia."""

from dataclasses import dataclass

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.physics.model.parts import bodies_under
from haltere.robots.legged.legs import Leg
from haltere.robots.legged.stance import SAG, levers_of

GRAVITY = 9.81  # m/s²
# kv / kp for a leg of 1 m, in s. Like a pendulum's period, it goes with the root of the length.
_DAMPING_TIME, _BIPED_DAMPING_TIME = 0.055, 0.04
_SWING = 150.0  # the least kp / armature for a leg of 1 m, 1/s², with which it keeps up with a gait
_ROBOT_PERIOD = 0.002  # s. Gains must be stable in a plain loop that computes torques this often
_STABLE = 0.6  # of the limit of that loop's stability


@dataclass(frozen=True)
class Servos:
    """One value for each driven joint, in N m and rad, or in N and m."""

    kp: Array
    kv: Array
    max_force: Array


def suit_servos(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    joints: list[int],
    legs: list[Leg],
    length: float,
    stiffness: Array | None,
) -> Servos:
    """For a robot that stands in `data`, on `legs` of this `length`.

    A leg's joints are stiff enough to carry the robot on half of its feet, to sag little while it
    stands, and to swing their rotors. Any other joint holds what hangs from it to within a fifth
    of a radian. If their `stiffness` is given, only the damping is chosen.
    """
    weight = GRAVITY * model.body_subtreemass[model.body_rootid[model.jnt_bodyid[joints[0]]]]
    torque = weight * length / max(len(legs) // 2, 2)
    in_legs = np.isin(joints, [joint for leg in legs for joint in leg.joints])
    kp = np.full(len(joints), torque)
    if len(legs) == 2 and len(legs[0].joints) > 3:  # an ankle can do no more than tilt its foot
        heights = data.xanchor[joints, 2]
        kp[heights < heights[in_legs].min() + 0.1 * length] *= 0.4
    for column in np.flatnonzero(~in_legs):
        carried = bodies_under(model, model.jnt_bodyid[joints[column]])
        levers = np.linalg.norm(data.xipos[carried] - data.xanchor[joints[column]], axis=1)
        load = GRAVITY * model.body_mass[carried] @ levers
        kp[column] = np.clip(5 * load, torque / 25, 1.5 * torque)
    max_force = kp.copy()
    if len(legs) > 2:
        lever = max(np.abs(levers_of(leg, data)[:, 2]).max() for leg in legs)
        kp[in_legs] = max(torque, weight / len(legs) * lever / SAG)
    slides = model.jnt_type[joints] == int(mujoco.mjtJoint.mjJNT_SLIDE)
    kp[slides] *= 4 / length**2
    max_force[slides] *= 2 / length
    mujoco.mj_forward(model, data)
    dofs = model.jnt_dofadr[joints]
    kp = np.maximum(kp, in_legs * model.dof_armature[dofs] * _SWING / length)
    kp = kp if stiffness is None else stiffness.astype(np.float64)
    kv = kp * (_BIPED_DAMPING_TIME if len(legs) == 2 else _DAMPING_TIME) * length**0.5
    _stabilise(model, data, joints, kp, kv)
    return Servos(kp, kv, max_force)


def _stabilise(
    model: mujoco.MjModel, data: mujoco.MjData, joints: list[int], kp: Array, kv: Array
) -> None:
    """Soften the servos of links so light that an explicit loop would shake them.

    Such a loop is stable while no eigenvalue of M⁻¹ (2 h kv + h² kp) exceeds 4.
    """
    dofs = model.jnt_dofadr[joints]
    inverse = np.empty((len(dofs), model.nv))
    mujoco.mj_solveM(model, data, inverse, np.eye(model.nv)[dofs])
    for _ in range(1000):
        roots = np.sqrt(2 * _ROBOT_PERIOD * kv + _ROBOT_PERIOD**2 * kp)
        values, modes = np.linalg.eigh(roots[:, None] * inverse[:, dofs] * roots)
        shares = (modes[:, values > 4 * _STABLE] ** 2).sum(axis=1)
        if not shares.any():
            return
        shaken = shares > 0.5 * shares.max()
        kv[shaken] *= 0.8
        kp[shaken & (kp * _ROBOT_PERIOD > 0.5 * kv)] *= 0.8
