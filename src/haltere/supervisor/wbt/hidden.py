"""A PROTO's `hidden` fields, in which Webots saves how the parts inside it have moved."""

import re

import numpy as np

from haltere.supervisor.wbt import schema
from haltere.supervisor.wbt.elements import Cell, Element, descendants
from haltere.supervisor.wbt.frames import axes_of, axis_and_angle, product, quaternion
from haltere.supervisor.wbt.syntax import Given
from haltere.supervisor.wbt.values import read_value

_OF_SOLID = re.compile(r"(translation|rotation|linearVelocity|angularVelocity)_(\d{1,9})")
_OF_JOINT = re.compile(r"position([23]?)_(\d{1,9})_(\d{1,9})")


def apply_hidden(instance: Element, hidden: dict[str, Given]) -> None:
    """Solids are counted depth first from the PROTO itself, and joints within their Solid.

    Haltere's own PROTOs have other parts than Webots', so only the joints and the velocity of
    their first Solid are taken.
    """
    if not hidden:
        return
    solids = [each for each in descendants(instance.base) if each.kind in schema.SOLIDS]
    poses = []
    for name, given in hidden.items():
        of_joint, of_solid = _OF_JOINT.fullmatch(name), _OF_SOLID.fullmatch(name)
        if (found := of_joint or of_solid) is None:
            raise given.where.error(f"unknown hidden field {name!r:.40}")
        index = int(found[2])
        if instance.recipe and index:
            continue
        joints = _joints(solids[index]) if index < len(solids) else None
        if joints is None or (of_joint and int(found[3]) >= len(joints)):
            raise given.where.error(f"{instance.kind} has no part that {name} could be of")
        if of_joint:
            _move(joints[int(found[3])], found[1], read_value("SFFloat", name, given))
        else:
            poses.append((solids[index], found[1], given))
    for solid, name, given in poses:
        kind = solid.cells[name].kind
        solid.cells[name] = Cell(kind, read_value(kind, name, given), given.where)


def _joints(parent: Element) -> list[Element]:
    found = []
    for _, child in parent.held():
        if child.base.kind in schema.JOINTS:
            found.append(child.base)
        elif child.base.kind not in schema.SOLIDS:
            found += _joints(child.base)
    return found


def _move(joint: Element, number: str, position: float) -> None:
    """The end of a hinge or a slider moves along. Other joints' ends have their own fields."""
    if f"position{number}" not in joint.cells:
        raise joint.error(f"a {joint.kind} has no position{number}")
    parameters = joint.child(f"jointParameters{number}", schema.PARAMETERS)
    owner, name = (parameters, "position") if parameters else (joint, f"position{number}")
    change = position - owner[name]
    owner.cells[name] = Cell("SFFloat", position)
    end, slides = joint["endPoint"] and joint["endPoint"][0].base, joint.kind == "SliderJoint"
    if not end or end.kind not in schema.SOLIDS or "position2" in joint.cells:
        return
    axis = np.array(parameters["axis"] if parameters else (0, 0, 1) if slides else (1, 0, 0))
    if slides:
        translation = end["translation"] + change * axis / (np.linalg.norm(axis) or 1)
    else:
        has_anchor = parameters is not None and "anchor" in parameters.cells
        anchor = np.array(parameters["anchor"] if parameters and has_anchor else (0, 0, 0))
        turn = quaternion((*axis, change))
        translation = anchor + axes_of(turn) @ (end["translation"] - anchor)
        rotation = axis_and_angle(product(turn, quaternion(end["rotation"])))
        end.cells["rotation"] = Cell("SFRotation", tuple(rotation))
    end.cells["translation"] = Cell("SFVec3f", tuple(translation.tolist()))
