"""`TreeBuilder`: walks down a tree of nodes, and adds a body for each Solid."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.supervisor.wbt import schema
from haltere.supervisor.wbt.building.built import Built, Labels, NodePlace
from haltere.supervisor.wbt.building.contacts import MAX_ROBOTS, ContactRules, Surface
from haltere.supervisor.wbt.building.devices import Fitter
from haltere.supervisor.wbt.building.geoms import Geoms
from haltere.supervisor.wbt.building.joints import add_joints
from haltere.supervisor.wbt.building.looks import Looks
from haltere.supervisor.wbt.building.masses import damping_rates, give_mass, make_weightless
from haltere.supervisor.wbt.building.omissions import list_unused_fields
from haltere.supervisor.wbt.building.pieces import Piece, bounding_pieces, meshes_in, piece_of
from haltere.supervisor.wbt.building.triangles import is_convex_body
from haltere.supervisor.wbt.elements import Element, descendants
from haltere.supervisor.wbt.frames import SAME, local_frame, split

_UNDRAWN = {"IndexedLineSet", "PointSet"}
_FIXED = Surface("default", False, 0, False, "", "")


class Setting(NamedTuple):
    """What the builders of one world share. `info` is its WorldInfo."""

    info: Element
    timestep: float
    folder: Path
    labels: Labels
    built: Built


class _Context(NamedTuple):
    """Where a node is: in which body, at which frame of it, and whether a joint carries that."""

    body: mujoco.MjsBody
    label: str
    frame: Array
    in_solid: bool
    carried: bool
    surface: Surface
    fitter: Fitter | None


class TreeBuilder:
    """Builds into the world body of a spec. Names of assets begin with `prefix`."""

    def __init__(self, spec: mujoco.MjSpec, setting: Setting, prefix: str = "") -> None:
        spec.compiler.degree = False
        self._spec = spec
        self._setting = setting
        self._built = setting.built
        self._geoms = Geoms(spec, prefix)
        self._looks = Looks(spec, prefix, setting.folder, setting.built)
        self._contacts = ContactRules(spec, setting.info, setting.timestep)

    def build(
        self,
        nodes: Sequence[Element],
        *,
        parent: str = "world",
        moving: bool = False,
        robot: Element | None = None,
    ) -> None:
        """The other arguments are about the body that the spec will be attached to."""
        fitter = None if robot is None else self._fitter(robot)
        surface = _FIXED._replace(moves=moving)
        scope = _Context(
            self._spec.worldbody, parent, SAME, parent != "world", moving, surface, fitter
        )
        for node in nodes:
            for element in descendants(node):
                list_unused_fields(element, self._built)
                if element.recipe and element.base.kind in ("PBRAppearance", "Background"):
                    self._built.leave_out(
                        element, "Webots' own textures, for which colours stand in"
                    )
            self._add(node, scope)
        self._contacts.finish()

    def _add(self, outer: Element, scope: _Context, joint: Element | None = None) -> None:
        node, kind = outer.base, outer.base.kind
        if kind == "Slot":
            for each in node["endPoint"]:
                self._add(each, scope, joint)
        elif kind in schema.SOLIDS or (joint is None and kind in (*schema.POSES, "Group")):
            inner = self._enter(outer, scope, joint)
            for each in node["children"]:
                self._add(each, inner)
        elif joint is not None:
            raise outer.misplaced(f"the endPoint of a {joint.kind}")
        elif kind in schema.JOINTS:
            self._check_joint(node, scope)
            for each in node["endPoint"]:
                self._add(each, scope, node)
        elif kind in ("Shape", "CadShape"):
            self._draw(node, scope)
        elif kind in schema.LIGHTS:
            self._looks.add_light(scope.body, node, scope.frame)
        elif kind == "Background":
            self._looks.add_sky(node)
        elif kind in schema.UNDRAWN:
            self._built.leave_out(node, kind)
        elif kind not in ("WorldInfo", "Viewpoint") or scope.in_solid:
            raise outer.misplaced("children, or at the top of a world")

    def _enter(self, outer: Element, scope: _Context, joint: Element | None) -> _Context:
        """The scope of its children. Only what needs to be is a body, since each costs time."""
        node = outer.base
        frame = scope.frame if node.kind == "Group" else scope.frame @ local_frame(node)
        if node in self._built.places and node.kind in schema.SOLIDS:
            raise node.error(f"a PROTO uses this {node.kind} twice")
        if node.kind in schema.SOLIDS:
            is_part = joint is not None or node["physics"] or node["boundingObject"]
            is_body = is_part or node.kind in ("Solid", "Robot") or not scope.in_solid
        else:  # a supervisor may move it at every step, unless it holds what must be at the top
            free = (each for each in descendants(node) if each.kind in ("Physics", "Robot"))
            is_body = node.kind != "Group" and not scope.in_solid and not any(free)
            is_body = is_body and node not in self._built.places
        if is_body:
            inner = self._add_body(outer, scope, frame, joint)
        else:
            inner = scope._replace(frame=frame)
            self._built.places[node] = NodePlace(scope.label, frame)
        if scope.fitter and (node.kind in schema.SENSORS or node.kind in schema.LACKING):
            scope.fitter.on_body(node, inner.body, inner.frame)
        return inner

    def _add_body(
        self, outer: Element, scope: _Context, frame: Array, joint: Element | None
    ) -> _Context:
        node, (pos, quat, stretch) = outer.base, split(frame)
        wanted = outer.name or (node["name"] if "name" in node.cells else node.kind)
        node.label = label = self._setting.labels.of(outer, wanted)
        body = scope.body.add_body(name=label, pos=pos, quat=quat)
        body.info = str(node.where)
        self._built.places[node] = NodePlace(label, stretch, scope.frame)
        inner = scope._replace(body=body, label=label, frame=stretch)
        if node.kind not in schema.SOLIDS:
            return inner
        if node["immersionProperties"]:
            self._built.leave_out(node, "immersionProperties, which need a Fluid")
        physics = node.child("physics", ["Physics"])
        pieces = bounding_pieces(node, "boundingObject", stretch, self._setting.folder)
        is_free = physics is not None and not scope.in_solid
        surface = scope.surface._replace(material=node["contactMaterial"])
        if joint is not None or not scope.in_solid:
            moves = physics is not None or surface.moves
            surface = surface._replace(moves=moves, rigid=label, hinged_to=surface.rigid)
        carried = scope.carried or is_free or joint is not None
        inner = inner._replace(in_solid=True, carried=carried, surface=surface)
        if node.kind == "Robot":
            inner = self._start_robot(outer, inner)
        if physics is not None:
            give_mass(body, physics, pieces, stretch, self._built)
            self._set_motion(node, physics, is_free)
        if is_free:
            body.add_freejoint(name=f"{label} free", align=False)
            self._built.loose += [label] * (node.kind != "Robot")
        if joint is not None:
            self._join(body, joint, scope, physics is not None)
        geoms = itertools.chain.from_iterable(self._bound(piece, inner) for piece in pieces)
        self._contacts.add(label, inner.surface, list(geoms))
        return inner

    def _start_robot(self, robot: Element, scope: _Context) -> _Context:
        node = robot.base
        self._built.robots[robot.label] = robot
        if len(self._built.robots) >= MAX_ROBOTS:
            raise node.error(f"a world may have {MAX_ROBOTS - 1:,} robots at most")
        if not node["physics"] and _has_kinematic_wheels(node):
            raise node.error(
                "a robot on wheels moves only by its physics: give it and them Physics"
            )
        surface = scope.surface
        if not surface.robot:
            surface = surface._replace(
                robot=len(self._built.robots), ghostly=not node["selfCollision"]
            )
        return scope._replace(surface=surface, fitter=self._fitter(robot))

    def _fitter(self, robot: Element) -> Fitter:
        return Fitter(self._spec, robot, self._setting.info, self._setting.labels, self._built)

    def _set_motion(self, solid: Element, physics: Element, is_free: bool) -> None:
        if any(velocity := solid["linearVelocity"] + solid["angularVelocity"]):
            self._built.velocities[solid.label] = velocity
        damping = physics.child("damping", ["Damping"])
        damping = damping or self._setting.info.child("defaultDamping", ["Damping"])
        if damping is not None and is_free:
            self._built.dampings[solid.label] = damping_rates(damping)
        elif damping is not None and any(damping_rates(damping)):
            self._built.leave_out(damping, "the Damping of a Solid that is part of another")

    def _check_joint(self, joint: Element, scope: _Context) -> None:
        if not scope.in_solid:
            raise joint.error(f"a {joint.kind} must be inside a Solid")
        devices = joint.nodes("device", schema.JOINT_DEVICES)
        for device in devices if scope.fitter and not joint["endPoint"] else ():
            assert scope.fitter is not None
            scope.fitter.lack(device.base, "its joint has no endPoint")

    def _join(
        self, body: mujoco.MjsBody, joint: Element, scope: _Context, has_physics: bool
    ) -> None:
        devices = [each.base["name"] for each in joint.nodes("device", schema.JOINT_DEVICES)]
        self._setting.labels.of(joint, next(filter(None, [joint.name, *devices, "joint"])))
        setting = self._setting
        for added, on_it in add_joints(body, joint, scope.frame, setting.timestep, self._built):
            for device in on_it if scope.fitter else ():
                assert scope.fitter is not None
                scope.fitter.on_joint(device.base, added)
            if not has_physics:
                make_weightless(body)
                added.armature = 1e-3
                is_driven = scope.fitter and any("Motor" in each.base.kind for each in on_it)
                added.frictionloss = 0 if is_driven else 1e3

    def _bound(self, piece: Piece, scope: _Context) -> list[mujoco.MjsGeom]:
        node = piece.geometry
        if scope.carried and node.kind in ("Plane", "ElevationGrid"):
            raise node.error(f"a {node.kind} cannot be the boundingObject of a Solid that moves")
        hollows = piece.corners is not None and not is_convex_body(piece.corners)
        if hollows and piece.corners is not None and (scope.carried or scope.surface.robot):
            # A flat one has no hull.
            hollows = np.linalg.matrix_rank(piece.corners.reshape(-1, 3) - piece.corners[0, 0]) < 3
            if not hollows:
                self._built.leave_out(node, "the hollows of a moving or a robot's bounding mesh")
        return self._geoms.solid(scope.body, piece, hollows=hollows)

    def _draw(self, shape: Element, scope: _Context) -> None:
        for piece, rgba in self._drawn_pieces(shape, scope.frame):
            if scope.carried and piece.geometry.kind == "ElevationGrid":
                raise piece.geometry.error("an ElevationGrid cannot be in a Solid that moves")
            geom = self._geoms.drawn(scope.body, piece, moves=scope.carried)
            if shape.kind == "Shape":
                self._looks.dress(geom, shape, piece.geometry)
            else:
                geom.rgba = rgba or (0.8, 0.8, 0.8, 1)

    def _drawn_pieces(
        self, shape: Element, frame: Array
    ) -> Iterator[tuple[Piece, tuple[float, ...] | None]]:
        if shape.kind == "CadShape":
            if not (meshes := meshes_in(shape, self._setting.folder)):
                self._built.leave_out(shape, "a CadShape whose file is not here")
            yield from ((Piece(shape, frame, mesh.corners), mesh.rgba) for mesh in meshes)
            return
        for each in shape["geometry"]:
            node = each.base
            if node.unreadable or node.kind in _UNDRAWN:
                self._built.leave_out(each, f"the geometry {each.kind}")
            elif node.kind not in schema.GEOMETRIES:
                raise each.misplaced("the geometry of a Shape")
            elif piece := piece_of(node, frame, self._setting.folder):
                yield piece, None
            elif node.kind == "Mesh":
                self._built.leave_out(node, "a drawn Mesh that is not the whole of a file here")


def _has_kinematic_wheels(robot: Element) -> bool:
    """Webots moves a robot without physics by its wheels, if they are two on one axis."""
    hinges = [each.base for each in robot["children"] if each.base.kind == "HingeJoint"]
    ends = [hinge["endPoint"][0].base for hinge in hinges if hinge["device"] and hinge["endPoint"]]
    wheels = [
        end
        for end in ends
        if end.kind in schema.SOLIDS and not end["physics"] and end["boundingObject"]
        if any(each.kind == "Cylinder" for each in descendants(end["boundingObject"][0]))
    ]
    return len(hinges) == len(wheels) == 2
