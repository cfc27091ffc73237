"""From a fly's options and the table of measurements to an `MjSpec`."""

import itertools
import re
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from haltere.fly.body import anatomy

if TYPE_CHECKING:
    from haltere.fly.body.fly import Fly

_COLOURS = {
    "Wing": (0.86, 0.88, 0.93, 1.0),
    "Eye": (0.67, 0.16, 0.1, 1.0),
    "Arista|A6": (0.3, 0.21, 0.13, 1.0),
    "Tibia|Tarsus": (0.72, 0.52, 0.25, 1.0),
    "A[1-5]": (0.7, 0.53, 0.3, 1.0),
    "": (0.6, 0.41, 0.15, 1.0),
}
# Collision bits: the arena, then one for each leg and one for the rest of the body.
_ARENA, _PARTS = 1, 0b11111110


def build_spec(fly: "Fly") -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    bodies = {anatomy.ROOT: spec.worldbody.add_body(name=anatomy.ROOT)}
    for name, segment in anatomy.SEGMENTS.items():
        body = bodies[name] = bodies[segment["parent"]].add_body(
            name=name, pos=segment["pos"], quat=segment["quat"], explicitinertial=True,
            mass=segment["mass"], ipos=segment["com"], iquat=segment["inertia_quat"],
            inertia=segment["inertia"],
        )  # fmt: skip
        _add_geom(fly, body, segment["shape"])
        for joint, axis in segment["hinges"].items():
            if (
                anatomy.leg_of(name) is not None
                or joint in fly.actuated_joints + fly.monitored_joints
            ):
                stiffness, damping = _spring(fly, joint)
                added = body.add_joint(name=joint, axis=axis)
                added.stiffness[0], added.damping[0] = stiffness, damping
    # Coxae lie against one another, closer than their capsules allow.
    for one, other in itertools.combinations(anatomy.on_each_leg(("Coxa",)), 2):
        spec.add_exclude(bodyname1=one, bodyname2=other)
    for joint, gain in zip(fly.actuated_joints, fly.actuator_gain, strict=True):
        _add_motor(fly, spec, joint, gain)
    for foot in anatomy.FEET if fly.enable_adhesion else ():
        pad = spec.add_actuator(
            name=f"{foot}_adhesion", target=foot, trntype=mujoco.mjtTrn.mjTRN_BODY
        )
        pad.set_to_adhesion(gain=fly.adhesion_force)
        pad.ctrlrange = 0, 1
    return spec


def _add_geom(fly: "Fly", body: mujoco.MjsBody, shape: dict[str, Any]) -> None:
    if "capsule" in shape:
        geom = body.add_geom(type=mujoco.mjtGeom.mjGEOM_CAPSULE, size=(shape["capsule"], 0, 0))
        geom.fromto = np.ravel(shape["ends"])
    else:
        geom = body.add_geom(type=mujoco.mjtGeom.mjGEOM_ELLIPSOID, size=shape["ellipsoid"])
        geom.pos, geom.quat = shape["pos"], shape["quat"]
    name = geom.name = body.name
    geom.rgba = next(colour for part, colour in _COLOURS.items() if re.search(part, name))
    # Bits in place of pairs keep an arena of 800 blocks as quick to build as a plane.
    leg = anatomy.leg_of(name)
    own = 2 << (len(anatomy.LEGS) if leg is None else leg)
    touches_itself = name in fly.self_collisions
    geom.contype = _ARENA * (name in fly.floor_collisions) | own * touches_itself
    geom.conaffinity = (_PARTS ^ own) * touches_itself
    geom.priority, geom.friction = 1, fly.friction
    geom.solref, geom.solimp = fly.contact_solref, fly.contact_solimp


def _spring(fly: "Fly", joint: str) -> tuple[float, float]:
    if joint.startswith("joint_Head"):
        driven = joint in fly.actuated_joints
        return fly.neck_stiffness, fly.joint_damping if driven else fly.non_actuated_joint_damping
    if joint in anatomy.PASSIVE_TARSI:
        return fly.tarsus_stiffness, fly.tarsus_damping
    if joint in fly.actuated_joints:
        return fly.joint_stiffness, fly.joint_damping
    return fly.non_actuated_joint_stiffness, fly.non_actuated_joint_damping


def _add_motor(fly: "Fly", spec: mujoco.MjSpec, joint: str, gain: float) -> None:
    motor = spec.add_actuator(name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    if fly.control == "position":
        motor.set_to_position(kp=gain)
    elif fly.control == "velocity":
        motor.set_to_velocity(kv=gain)
    # MuJoCo integrates a saturated motor explicitly, and on parts this light a velocity servo
    # would then chatter between its limits for ever.
    if fly.actuator_forcerange is not None and fly.control != "velocity":
        motor.forcerange = fly.actuator_forcerange
