"""Webots' joints as MuJoCo's. The file shows each at its `position`, which becomes its `ref`."""

from collections.abc import Iterator

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.supervisor.wbt import schema
from haltere.supervisor.wbt.building.built import Built
from haltere.supervisor.wbt.elements import Element
from haltere.supervisor.wbt.frames import axes_of, point_in, quaternion

_TYPES = mujoco.mjtJoint
_AXES = {  # of a joint that has no parameters
    "HingeJoint": [(1, 0, 0)],
    "SliderJoint": [(0, 0, 1)],
    "Hinge2Joint": [(1, 0, 0), (0, 0, 1)],
    "BallJoint": [(1, 0, 0), (0, 1, 0), (0, 0, 1)],
}
_NUMBERS = "", "2", "3"
_HARD = 0.9999, 0.9999, 0.001, 0.5, 2


def add_joints(
    body: mujoco.MjsBody, joint: Element, frame: Array, timestep: float, built: Built
) -> Iterator[tuple[mujoco.MjsJoint, tuple[Element, ...]]]:
    """Yields each joint with its devices. `frame` is the node's, in the body's parent."""
    numbers = _NUMBERS[: len(_AXES[joint.kind])]
    parameters = [joint.child(f"jointParameters{n}", schema.PARAMETERS) for n in numbers]
    devices = [joint.nodes(f"device{n}", schema.JOINT_DEVICES) for n in numbers]
    first, back = parameters[0], axes_of(body.quat).T
    anchor = first["anchor"] if first and "anchor" in first.cells else (0, 0, 0)
    pos, turn = back @ (point_in(frame, anchor) - body.pos), back @ frame[:3, :3]
    if first and first.kind == "HingeJointParameters" and first["suspensionSpringConstant"] > 0:
        spring = body.add_joint(name=f"{joint.label} suspension", type=_TYPES.mjJNT_SLIDE)
        spring.axis = turn @ _axis(first, "suspensionAxis")
        spring.stiffness[0] = first["suspensionSpringConstant"]
        spring.damping[0] = first["suspensionDampingConstant"]
    if joint.kind == "BallJoint" and not any(devices) and not any(map(_restrains, parameters)):
        ball = body.add_joint(name=joint.label, type=_TYPES.mjJNT_BALL, pos=pos)
        ball.damping[0] = first["dampingConstant"] if first else 0
        yield ball, ()
        return
    kind = _TYPES.mjJNT_SLIDE if joint.kind == "SliderJoint" else _TYPES.mjJNT_HINGE
    for n, own, on_it, usual in zip(numbers, parameters, devices, _AXES[joint.kind], strict=True):
        axis = _axis(own, "axis") if own else usual
        position = own.cells["position"] if own else joint.cells[f"position{n}"]
        added = body.add_joint(name=f"{joint.label} {n}".strip(), type=kind, pos=pos)
        added.info = str(joint.where)
        added.axis = turn @ axis
        added.ref = position.value
        built.positions[position] = built.positions[joint.cells[f"position{n}"]] = added.name
        if own is not None:
            _restrain(added, own, timestep)
        turn = turn @ axes_of(quaternion((*axis, position.value)))  # it carries the next axis
        yield added, on_it


def _axis(parameters: Element, name: str) -> Array:
    if not (length := np.linalg.norm(parameters[name])):
        raise parameters.error(f"a joint's {name} cannot be 0 0 0", name)
    return np.array(parameters[name]) / length


def _restrains(parameters: Element | None) -> bool:
    names = "minStop", "maxStop", "springConstant", "staticFriction"
    return parameters is not None and any(parameters[name] for name in names)


def _restrain(joint: mujoco.MjsJoint, parameters: Element, timestep: float) -> None:
    for name in "springConstant", "dampingConstant", "staticFriction":
        if parameters[name] < 0:
            raise parameters.error(f"{name} cannot be below 0", name)
    low, high = parameters["minStop"], parameters["maxStop"]
    if low > high:
        raise parameters.error("minStop cannot be above maxStop", "minStop")
    if low < high:
        joint.range = low, high
        joint.solref_limit = 2 * timestep, 1
        joint.solimp_limit = _HARD
    joint.stiffness[0] = parameters["springConstant"]
    joint.damping[0] = parameters["dampingConstant"]
    joint.frictionloss = parameters["staticFriction"]
    joint.solimp_friction = _HARD
