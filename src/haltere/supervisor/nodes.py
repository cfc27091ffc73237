"""`Node` and `Field`: a supervisor's view of the world's tree."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import mujoco
import numpy as np

from haltere._util.checks import Array, integer, vector
from haltere._util.names import require_known
from haltere.physics.plain.named_queries import NamedQueries
from haltere.physics.plain.named_writes import NamedWrites
from haltere.supervisor.conventions import NodeTypes, Partial, lacking
from haltere.supervisor.editing import Editor
from haltere.supervisor.fields import FieldValues
from haltere.supervisor.scene.carrying import Running
from haltere.supervisor.wbt import schema
from haltere.supervisor.wbt.elements import Cell, Element, descendants
from haltere.supervisor.wbt.frames import SAME, axes_of, split
from haltere.supervisor.wbt.tree import find_inside
from haltere.supervisor.wbt.writing import text_for

_FRAME = int(mujoco.mjtObj.mjOBJ_XBODY)
_TYPES = {name.replace("_", ""): value for name, value in vars(NodeTypes).items() if name.isupper()}


class ContactPoint(NamedTuple):
    point: list[float]
    node_id: int

    def getPoint(self) -> list[float]:
        return self.point

    def getNodeId(self) -> int:
        return self.node_id


class Node(Partial, NodeTypes):
    """A node of a Webots world, or an MJCF body. Readings are live, and in the world's axes."""

    __slots__ = ("_body", "_editor", "_element", "_frame", "_holder", "_motion", "_pos", "_running")

    def __init__(self, editor: Editor, element: Element, holder: Cell | None = None) -> None:
        self._editor = editor
        self._element = element
        self._holder = holder
        self._running: Running = None  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and other._element is self._element

    def __hash__(self) -> int:
        return hash(self._element)

    def getDef(self) -> str:
        return self._element.name

    def getId(self) -> int:
        return self._editor.world.tree.ids.get(self._element, -1)

    def getTypeName(self) -> str:
        return self._element.kind

    def getBaseTypeName(self) -> str:
        return self._element.base.kind

    def getType(self) -> int:
        return _TYPES.get(self.getBaseTypeName().upper(), self.NO_NODE)

    def isProto(self) -> bool:
        return self._element.body is not None

    def getNumberOfFields(self) -> int:
        return len(self._element.cells)

    DEF = property(getDef)
    id = property(getId)
    type = property(getType)
    type_name = property(getTypeName)
    base_type_name = property(getBaseTypeName)
    number_of_fields = property(getNumberOfFields)

    def getParentNode(self) -> "Node | None":
        holder = self._editor.world.tree.holders.get(self._element)
        return holder and Node(self._editor, holder[0])

    def getField(self, fieldName: str) -> "Field | None":
        has_it = fieldName in self._element.cells
        return Field(self._editor, self._element, fieldName) if has_it else None

    def getFieldByIndex(self, index: int) -> "Field | None":
        return self.getField(dict(enumerate(self._element.cells)).get(index, ""))

    def getBaseNodeField(self, fieldName: str) -> "Field | None":
        """A field of the node that a PROTO stands for."""
        return Node(self._editor, self._element.base).getField(fieldName)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name == "getProtoField":  # its name until R2025a
                return self.getBaseNodeField
            raise lacking(self, name)

    def getFromProtoDef(self, DEF: str) -> "Node | None":
        if (body := self._element.body) is None:
            return None
        found = body if body.name == DEF else find_inside(body.base, DEF)
        return None if found is None else Node(self._editor, found)

    def exportString(self) -> str:
        return text_for(self._element, self._editor.read)

    def remove(self) -> None:
        holders = self._editor.world.tree.holders
        if self._element not in holders:
            raise ValueError(f"{self._title} is in no field that it could be removed from")
        cell = self._holder or holders[self._element][1]
        self._editor.remove(cell, cell.value.index(self._element))

    def restartController(self) -> None:
        """Its script ends with this step, and starts again."""
        world = self._editor.world
        if self._element.base.kind != "Robot":
            raise ValueError(f"{self._title} is no Robot, and so has no controller")
        world.restarts.add(self._element.base.label)
        world.recast = True

    def getPosition(self) -> list[float]:
        data = self._locate().physics.posed()
        if self._frame is SAME:
            return self._pos.tolist()
        return (self._pos + data.xmat[self._body].reshape(3, 3) @ self._frame[:3, 3]).tolist()

    def getOrientation(self) -> list[float]:
        """The rotation matrix, row by row."""
        axes = self._locate().physics.posed().xmat[self._body]
        if self._frame is not SAME:
            axes = axes.reshape(3, 3) @ axes_of(split(self._frame)[1])
        return axes.ravel().tolist()

    def getPose(self, fromNode: "Node | None" = None) -> list[float]:
        """The 4 by 4 transform, row by row."""
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = self._axes(), self.getPosition()
        if fromNode is not None:
            pose = np.linalg.solve(np.reshape(fromNode.getPose(), (4, 4)), pose)
        return pose.ravel().tolist()

    def getCenterOfMass(self) -> list[float]:
        """Of the body and all that it carries."""
        return self._own_body().physics.posed().subtree_com[self._body].tolist()

    def getVelocity(self) -> list[float]:
        """Linear, then angular."""
        physics = self._locate().physics
        mujoco.mj_objectVelocity(
            physics.model, physics.posed(), _FRAME, self._body, self._motion, 0
        )
        if self._frame is not SAME:
            self._motion[3:] += np.cross(self._motion[:3], self.getPosition() - self._pos)
        motion = self._motion.tolist()
        return motion[3:] + motion[:3]

    def setVelocity(self, velocity: Sequence[float]) -> None:
        running = self._own_body()
        if (joint := running.free_joint(self._body)) is None:
            raise ValueError(f"{self._title} needs a free joint to be given a velocity")
        linear, angular = vector("a velocity", velocity, 6).reshape(2, 3)
        running.data.joint(joint).qvel = [*linear, *(angular @ self._axes())]
        running.physics.stale = True

    def getContactPoints(self, includeDescendants: bool = False) -> list[ContactPoint]:
        """Those of the last physics step."""
        running, world = self._own_body(), self._editor.world
        bodies = running.subtree(self._body) if includeDescendants else [self._body]
        names, points = list(running.bodies), []
        for contact in NamedQueries(running.physics).query_contact_simple():
            for body in running.model.geom_bodyid[[contact["geom1"], contact["geom2"]]]:
                if body in bodies:
                    node = world.node_of(names[body]) or world.tree.root
                    points.append(ContactPoint(contact["pos"].tolist(), world.tree.ids[node]))
        return points

    def resetPhysics(self) -> None:
        """Stop the body and all that it carries."""
        for (part, _), live in self._state().items():
            if part == "qvel":
                live[:] = 0
        self._editor.world.physics.stale = True

    def setJointPosition(self, position: float, index: int = 1) -> None:
        """Of a joint's axis with this number, from 1. A body stands for its own joints."""
        node, world = self._element.base, self._editor.world
        if node.kind in schema.JOINTS:
            number = "" if integer("a joint's index", index, 1, 3) == 1 else index
            cell = node.cells.get(f"position{number}")
            if cell is None or cell not in world.built.positions:
                raise ValueError(
                    f"{self._title} has no axis {index}. A BallJoint has axes once it has a device"
                )
            name = world.built.positions[cell]
        else:
            body = self._own_body().model.body(self._body)
            joint = body.jntadr[0] + integer("a joint's index", index, 1, body.jntnum[0]) - 1
            name = world.model.joint(joint).name
        NamedWrites(world.physics).set_joint_qpos({name: position})

    def saveState(self, stateName: str) -> None:
        """The poses and velocities of the body and all that it carries."""
        state = {key: live.copy() for key, live in self._state().items()}
        self._editor.saved[self._element, stateName] = state

    def loadState(self, stateName: str) -> None:
        """Webots' name for the state in the file is "__init__"."""
        saved, live = self._editor.saved, self._state()
        if stateName == "__init__" and (self._element, stateName) not in saved:
            state = self._running.start_state
        else:
            require_known("saved state", [stateName], [n for e, n in saved if e is self._element])
            state = saved[self._element, stateName]
        for key in live.keys() & state.keys():
            live[key][:] = state[key]
        self._running.physics.follow_writes()

    def addForce(self, force: Sequence[float], relative: bool) -> None:
        """At the centre of mass, for the next basic step."""
        self._push(slice(3), vector("a force", force, 3), relative)

    def addTorque(self, torque: Sequence[float], relative: bool) -> None:
        self._push(slice(3, 6), vector("a torque", torque, 3), relative)

    def addForceWithOffset(
        self, force: Sequence[float], offset: Sequence[float], relative: bool
    ) -> None:
        """At a point in the body's own frame."""
        centre = self._own_body().model.body_ipos[self._body]
        arm = self._axes() @ (vector("an offset", offset, 3) - centre)
        pull = self._push(slice(3), vector("a force", force, 3), relative)
        self._push(slice(3, 6), np.cross(arm, pull), False)

    def enablePoseTracking(self, samplingPeriod: int, fromNode: "Node | None" = None) -> None:
        """Webots needs this and the next three for speed. Here every reading is live."""

    def disablePoseTracking(self, fromNode: "Node | None" = None) -> None:
        pass

    def enableContactPointsTracking(
        self, samplingPeriod: int, includeDescendants: bool = False
    ) -> None:
        pass

    def disableContactPointsTracking(self, includeDescendants: bool = False) -> None:
        pass

    @property
    def _title(self) -> str:
        return repr(self._element.name or self._element.label or self._element.kind)

    def _locate(self) -> Running:
        """Find it again, if the model has been built again."""
        world = self._editor.world
        if self._running is not world.running:
            if (place := world.built.places.get(self._element.base)) is None:
                gone = self._element not in world.tree.ids
                why = "has been removed" if gone else f"is a {self.getTypeName()} with no pose"
                raise ValueError(f"{self._title} {why}")
            self._running = world.running
            self._body = world.running.bodies[place.body]
            self._frame = place.frame if place.outer is None else SAME
            self._pos = world.data.xpos[self._body]
            self._motion = np.empty(6)
        return self._running

    def _own_body(self) -> Running:
        running = self._locate()
        if self._editor.world.built.places[self._element.base].outer is None:
            raise ValueError(f"{self._title} is a {self.getTypeName()} with no physics of its own")
        return running

    def _axes(self) -> Array:
        return np.reshape(self.getOrientation(), (3, 3))

    def _state(self) -> dict[tuple[str, str], Array]:
        running, places = self._locate(), self._editor.world.built.places
        views: dict[tuple[str, str], Array] = {}
        for node in descendants(self._element):
            place = places.get(node)
            if place and place.outer is not None and ("pos", place.body) not in views:
                views |= running.state(running.bodies[place.body])
        return views

    def _push(self, part: slice, amount: Array, relative: bool) -> Array:
        running = self._own_body()
        if not running.model.body_dofnum[running.model.body_weldid[self._body]]:
            raise ValueError(f"{self._title} needs a joint to be moved by a force or a torque")
        amount = self._axes() @ amount if relative else amount
        running.data.xfrc_applied[self._body, part] += amount
        self._editor.world.pushed = True
        return amount


class Field(FieldValues):
    """A field of a node. A write takes effect at once."""

    __slots__ = ()

    def getSFNode(self) -> Node | None:
        nodes = self._read("SFNode")
        return Node(self._editor, nodes[0], self._cell) if nodes else None

    def getMFNode(self, index: int) -> Node:
        return Node(self._editor, self._get_item("MFNode", index), self._cell)

    def importMFNodeFromString(self, position: int, nodeString: str) -> None:
        """A `position` of -1 is the end."""
        place = self._place(position, len(self._read("MFNode")) + 1)
        self._editor.require_present(self._node)
        self._editor.add(self._cell, place, nodeString)

    def importSFNodeFromString(self, nodeString: str) -> None:
        if self._read("SFNode"):
            raise ValueError(f"the field {self._name!r} has a node already: call removeSF() first")
        self._editor.require_present(self._node)
        self._editor.add(self._cell, 0, nodeString)

    def removeMF(self, index: int) -> None:
        if self._cell.kind == "MFNode":
            self._editor.remove(self._cell, self._place(index, self.getCount()))
        else:
            super().removeMF(index)

    def removeSF(self) -> None:
        if self._read("SFNode"):
            self._editor.remove(self._cell, 0)

    @property
    def value(self) -> object:
        """That of an SF field. As in Webots, an MF field gives `None`."""
        return (
            getattr(self, f"get{self._cell.kind}")() if self._cell.kind.startswith("SF") else None
        )

    @value.setter
    def value(self, value: object) -> None:
        kind = self._cell.kind
        if kind == "SFNode" or not kind.startswith("SF"):
            raise ValueError(f"the field {self._name!r} is an {kind}, and has no one value")
        self._set(kind, value)
