"""From a URDF's tree to a spec.

MuJoCo reads the links, the joints and the primitive shapes. Meshes and visuals are added here.
"""

import copy
import itertools
import math
import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, tostring

import mujoco

from haltere._util.names import unknown
from haltere.physics.divergence import stop_log_file
from haltere.physics.files.changes import Changes
from haltere.physics.files.finder import Finder
from haltere.physics.files.model_file import ModelFile
from haltere.physics.files.urdf_shapes import Shapes, numbers_in

SIMULATED = "link", "joint", "material", "mujoco"
"""The children of `<robot>` that describe it. The others are for Gazebo and for controllers."""

_SINGLE = "axis", "dynamics", "geometry", "inertia", "inertial", "limit", "mass", "mimic", "origin"
_GEOMETRIES: dict[str, dict[str, int]] = {  # and how many numbers their attributes have
    "box": {"size": 3},
    "capsule": {"radius": 1, "length": 1},
    "cylinder": {"radius": 1, "length": 1},
    "mesh": {},
    "sphere": {"radius": 1},
}
_TENSOR = "ixx", "iyy", "izz", "ixy", "ixz", "iyz"
_IMPOSSIBLE = "-1e-12"  # MuJoCo would take NaN for "not given". It refuses this, until a repair


def read_urdf(
    robot: Element, source: ModelFile, finder: Finder, changes: Changes
) -> tuple[mujoco.MjSpec, list[str]]:
    """The spec, and what had to be left out of its looks."""
    _float_in_world(robot, changes)
    _check_tree(robot)
    compiler = robot.find("mujoco/compiler")
    discard = None if compiler is None else compiler.get("discardvisual")
    losses: list[str] = []
    for part in (*robot.findall("link"), *robot.findall("joint")):
        if not source.visuals or discard == "true":
            part[:] = [child for child in part if child.tag != "visual"]
        _drop_repeats(part, changes)
        _tidy(part, changes)
        losses += _drop_broken_visuals(part)
    spec = _read_by_mujoco(_skeleton(robot))
    spec.modelfiledir = f"{finder.folder}/"
    shapes = Shapes(spec, robot, finder, changes, keeps_names=discard == "false")
    spec.compiler.discardvisual = spec.compiler.fusestatic = spec.strippath = False
    shapes.choose_up_axis(robot, source.up_axis)
    for link in robot.findall("link"):
        body = spec.body(link.get("name"))
        _set_mass(spec, body, link, changes)
        shapes.fill(body, link)
    for joint in robot.findall("joint"):
        _note_ignored_limits(spec, joint, changes)
    _exclude_base_from_its_children(spec)
    return spec, losses + shapes.losses


def _float_in_world(robot: Element, changes: Changes) -> None:
    """MuJoCo lets a body float only in its world, with which a root link's frame coincides."""
    children = {child.get("link") for child in robot.findall("joint/child")}
    roots = {link.get("name") for link in robot.findall("link")} - children - {"world"}
    for joint in robot.findall("joint[@type='floating']"):
        if (parent := _child(joint, "parent")).get("link") in roots:
            parent.set("link", "world")
            changes.note("Floating joints start from the world", joint.get("name", ""))


def _check_tree(robot: Element) -> None:
    """MuJoCo's messages for these faults name no link or joint."""
    if robot.find("link") is None:
        raise ValueError("it has no <link>: it may hold only macros, for another file to include")
    for kind in ("link", "joint"):
        names = Counter(element.get("name") for element in robot.findall(kind))
        for name, count in names.items():
            if not name or count > 1:
                raise ValueError(
                    f"it has {count} <{kind}> with {f'the name {name!r}' if name else 'no name'}"
                )
    links = [link.attrib["name"] for link in robot.findall("link")]
    if "world" not in links and robot.find("joint/parent[@link='world']") is not None:
        robot.insert(0, Element("link", name="world"))  # some simulators take it for granted
        links.append("world")
    for joint, end in itertools.product(robot.findall("joint"), ("parent", "child")):
        if (name := _child(joint, end).get("link", "")) not in links:
            cause = unknown("link", name, links)
            raise ValueError(f"the {end} of joint {joint.get('name')!r} is missing: {cause}")


def _drop_repeats(part: Element, changes: Changes) -> None:
    """Where only one element is allowed, ROS takes the first, and MuJoCo refuses the file."""
    for parent in list(part.iter()):
        for child in list(parent):
            if child.tag in _SINGLE and child is not parent.find(child.tag):
                parent.remove(child)
                where = f"<{child.tag}> of {part.get('name')}"
                changes.note("Of repeated elements, the first counts", where)


def _tidy(part: Element, changes: Changes) -> None:
    """Complete or remove what exporters leave half empty in a link or a joint."""
    for element in (*part.iter("origin"), *part.iter("axis")):
        element.attrib = {key: value for key, value in element.items() if value.strip()}
    part[:] = [child for child in part if child.tag != "axis" or child.get("xyz")]
    for shape in (*part.findall("visual"), *part.findall("collision")):
        kind = shape.find("geometry/*")
        if kind is None or (shape.tag == "visual" and kind.tag not in _GEOMETRIES):
            part.remove(shape)
            changes.note("Shapes of no known geometry are left out, in", part.attrib["name"])
        elif kind.tag not in _GEOMETRIES:
            cause = unknown("geometry", kind.tag, _GEOMETRIES)
            raise ValueError(f"link {part.get('name')!r} cannot collide: {cause}")
    for limit in part.findall("limit"):
        if "lower" in limit.attrib or "upper" in limit.attrib:  # MuJoCo would take one for none
            limit.attrib = {"lower": "0", "upper": "0"} | limit.attrib
    for inertial in part.findall("inertial"):
        mass, tensor = (_child(inertial, tag) for tag in ("mass", "inertia"))
        if not _is_finite(mass.attrib.setdefault("value", "0")):
            mass.set("value", _IMPOSSIBLE)
        tensor.attrib = dict.fromkeys(_TENSOR, "0") | tensor.attrib
        if not all(_is_finite(tensor.attrib[key]) for key in _TENSOR):
            tensor.attrib = dict(zip(_TENSOR, [_IMPOSSIBLE] * 3 + ["0"] * 3, strict=True))


def _drop_broken_visuals(part: Element) -> list[str]:
    """Say which were dropped. The robot moves the same without them."""
    losses = []
    for shape in part.findall("visual"):
        kind = shape.findall("geometry/*")[0]
        try:
            for key, count in _GEOMETRIES[kind.tag].items():
                numbers_in(kind, key, count)
        except ValueError as error:
            part.remove(shape)
            losses.append(f"in link {part.get('name')!r}, {error}")
    return losses


def _child(parent: Element, tag: str) -> Element:
    found = parent.find(tag)
    return SubElement(parent, tag) if found is None else found


def _is_finite(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return True  # no number at all, which MuJoCo reports


def _skeleton(robot: Element) -> Element:
    """What MuJoCo is given: no materials or visuals' names, and a ball for each mesh."""
    skeleton = Element("robot", name=robot.get("name", "robot"))
    skeleton.extend(copy.deepcopy(e) for e in robot if e.tag in SIMULATED and e.tag != "material")
    _child(_child(skeleton, "mujoco"), "compiler").set("discardvisual", "false")
    for shape in (*skeleton.findall("link/visual"), *skeleton.findall("link/collision")):
        for material in shape.findall("material"):
            shape.remove(material)
        shape.attrib.pop("name", None)
        geometry = _child(shape, "geometry")
        geometry[:] = [Element("sphere", radius="1") if geometry[0].tag == "mesh" else geometry[0]]
    return skeleton


def _read_by_mujoco(skeleton: Element) -> mujoco.MjSpec:
    """Its errors give a line of the skeleton. With a line for each part, that names the part."""
    for element in skeleton.iter():
        element.text = element.tail = None
    for part in skeleton:
        part.tail = "\n"
    stop_log_file()  # MuJoCo's reader has warnings of its own
    try:
        return mujoco.MjSpec.from_string(tostring(skeleton, "unicode"))
    except ValueError as error:
        if not (line := re.search(r",? line (\d+)", str(error))):
            raise
        part = skeleton[min(max(int(line[1]), 1), len(skeleton)) - 1]
        where = f" of <{part.tag}> {part.get('name', '')!r}"
        raise ValueError(str(error).replace(line[0], where)) from None


def _set_mass(spec: mujoco.MjSpec, body: mujoco.MjsBody, link: Element, changes: Changes) -> None:
    if link.get("name") == "world":
        if link.find("inertial") is not None:
            changes.note("MuJoCo's world has no mass, so an inertial is left out, in", "world")
    elif link.find("inertial") is None:
        # MuJoCo would fill the shapes with water, which only a file that says so should get.
        if spec.compiler.inertiafromgeom != mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE:
            for geom in body.geoms:
                geom.density = 0
    elif not body.fullinertia.any():
        body.fullinertia[0] = math.nan  # MuJoCo takes a point mass only without a full tensor


def _note_ignored_limits(spec: mujoco.MjSpec, joint: Element, changes: Changes) -> None:
    is_limited = joint.get("type") in ("revolute", "prismatic")
    if is_limited and joint.find("limit[@lower][@upper]") is not None:
        made = spec.joint(joint.get("name"))
        if made is not None and made.range[0] >= made.range[1]:
            changes.note("MuJoCo ignores limits that leave no room to move, in", made.name)


def _exclude_base_from_its_children(spec: mujoco.MjSpec) -> None:
    """Links that share a joint overlap. MuJoCo lets them collide if one is fixed to the world."""

    def welded(body: mujoco.MjsBody) -> list[mujoco.MjsBody]:
        return [
            body,
            *(part for child in body.bodies if not child.joints for part in welded(child)),
        ]

    for root in (body for body in spec.worldbody.bodies if not body.joints):
        base = welded(root)
        for child in (child for part in base for child in part.bodies if child.joints):
            for one, other in itertools.product(base, welded(child)):
                spec.add_exclude(bodyname1=one.name, bodyname2=other.name)
