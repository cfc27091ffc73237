"""`Editor`: what supervisors read from a world's fields, and what their changes do to it."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from haltere._util.checks import Array
from haltere.supervisor.clock import WorldClock
from haltere.supervisor.declared import Declared
from haltere.supervisor.devices import Fittings
from haltere.supervisor.scene.poses import BodyPose
from haltere.supervisor.wbt import schema
from haltere.supervisor.wbt.building.devices import SETTINGS, setting
from haltere.supervisor.wbt.elements import Cell, Element, descendants

_POSES = {"translation", "rotation", "position", "orientation"}
"""The fields that a reset puts back."""
_ONLY_KEPT = {"customData", "controller", "controllerArgs", "name", "title", "info", "locked"}
"""Fields that the model does not depend on."""


class _Live(NamedTuple):
    """A field whose value is the simulation's."""

    read: Callable[[], Any]
    write: Callable[[Any], None]


class Editor:
    """A change takes effect at once, or raises and leaves the world as it was.

    Moving a body or setting a device is quick. Anything else builds the model again.

    Attributes:
        live: The fields that the simulation holds.
        saved: What `Node.saveState` has kept, by node and name.
    """

    def __init__(self, clock: WorldClock, fittings: Fittings) -> None:
        self.world = clock.world
        self.fittings = fittings
        self.saved: dict[tuple[Element, str], dict[tuple[str, str], Array]] = {}
        self._imported: set[Element] = set()
        self._first: dict[Cell, tuple[Element, Any]] = {}
        self._unfinished: set[Cell] = set()
        self._follow_model()
        self.world.at_rebuild += [self._follow_model, fittings.follow_model]

    def read(self, cell: Cell) -> Any:
        live = self.live.get(cell)
        return cell.value if live is None else live.read()

    def write(self, node: Element, name: str, value: Any) -> None:
        cell = node.cells[name]
        if node.from_mjcf and name == "name":
            raise ValueError("the field 'name' cannot be changed")
        self.require_present(node)
        if name in ("linearVelocity", "angularVelocity"):
            raise ValueError(f"{name} is only the velocity at the start: call setVelocity()")
        if cell in self.live:
            self.live[cell].write(value)
        elif cell in self._settings:
            self._set(cell, value)
        else:
            if name in _POSES:
                self._first.setdefault(cell, (node, cell.value))
            self._change(cell, value, rebuild=self._is_built(node, name))
            if name == "controller":
                self._restart(cell)

    def require_present(self, node: Element) -> None:
        if node not in self.world.tree.ids and not any(
            node is each for each in (*descendants(self.world.tree.root), *self._device_nodes)
        ):
            raise ValueError(f"{node.name or node.kind!r} has been removed")

    def add(self, cell: Cell, index: int, text: str) -> None:
        nodes = self.world.tree.parse(text, "the imported text")
        if not nodes or (cell.kind == "SFNode" and len(nodes) > 1):
            raise ValueError(f"the imported text must be a node, but it has {len(nodes)}")
        others = cell.value if cell.kind == "MFNode" else ()
        self._change(cell, (*others[:index], *nodes, *others[index:]))
        self._imported.update(nodes)

    def remove(self, cell: Cell, index: int) -> None:
        gone = cell.value[index]
        if gone.kind in ("WorldInfo", "Viewpoint"):
            raise ValueError(f"a world's {gone.kind} cannot be removed")
        self._change(cell, cell.value[:index] + cell.value[index + 1 :])
        self._imported &= self.world.tree.holders.keys()
        self.saved = {
            key: state for key, state in self.saved.items() if key[0] in self.world.tree.ids
        }

    def finish(self) -> None:
        """A table that is written row by row need only be right when time next passes."""
        while self._unfinished:
            self._configure(self._unfinished.pop())

    def reset(self) -> None:
        """As in Webots, added nodes go and poses return. Other changes stay."""
        changed = bool(self._imported)
        for cell, (node, value) in self._first.items():
            changed |= node.kind != "Viewpoint" and cell.value != value
            cell.value = value
        for node in self._imported:
            cell = self.world.tree.holders[node][1]
            cell.value = tuple(each for each in cell.value if each is not node)
        self._first.clear()
        self._imported.clear()
        if changed:
            self.world.rebuild()
        self.world.running.reset()

    def _restart(self, controller: Cell) -> None:
        """As in Webots, a robot that is given another controller starts it."""
        for name, robot in self.world.robots.items():
            if robot.base.cells.get("controller") is controller:
                self.world.restarts.add(name)
                self.world.recast = True

    def _change(self, cell: Cell, value: Any, *, rebuild: bool = True) -> None:
        self.finish()
        before, cell.value = cell.value, value
        try:
            if rebuild:
                self.world.rebuild()
        except ValueError:
            cell.value = before
            self.world.rebuild()
            raise

    def _set(self, cell: Cell, value: Any) -> None:
        before, cell.value = cell.value, value
        try:
            self._configure(cell)
        except ValueError:
            if cell.kind.startswith("MF"):
                self._unfinished.add(cell)
                return
            cell.value = before
            self._configure(cell)
            raise
        self._unfinished.discard(cell)

    def _configure(self, cell: Cell) -> None:
        for declared, kind, name in self._settings[cell]:
            before = declared.settings
            declared.settings = before | setting(kind, name, cell.value)
            try:
                self.fittings.follow_settings(declared)
            except ValueError:
                declared.settings = before
                self.fittings.follow_settings(declared)
                raise

    def _is_built(self, node: Element, name: str) -> bool:
        if node.from_mjcf or node.kind == "Viewpoint":
            return False
        if name in _ONLY_KEPT:
            return name == "name" and node.base.kind in SETTINGS  # that of a device
        parent = self.world.tree.holders.get(node, (node,))[0]
        return not {node.kind, parent.kind} & schema.UNDRAWN.keys()

    def _follow_model(self) -> None:
        world, built = self.world, self.world.built
        self.live: dict[Cell, _Live] = {}
        self._settings: dict[Cell, list[tuple[Declared, str, str]]] = {}
        self._device_nodes = [node for _, node in built.devices]
        uses = Counter(
            node.cells[name]
            for node in descendants(world.tree.root)
            for name in ("translation", "rotation")
            if node.body is None and name in node.cells
        )
        for node, place in built.places.items():
            if place.outer is None:
                continue
            body = world.running.bodies[place.body]
            pose = BodyPose(world.running, body, place.outer, node["rotation"])
            for name, read, write in (
                ("translation", pose.translation, pose.translate),
                ("rotation", pose.rotation, pose.rotate),
            ):
                if uses[node.cells[name]] == 1:  # or all that share it must move
                    self.live[node.cells[name]] = _Live(read, write)
        for cell, joint in built.positions.items():
            qpos = world.data.joint(joint).qpos
            self.live[cell] = _Live(qpos.item, functools.partial(self._turn, qpos))
        for declared, node in built.devices:
            for name in set(SETTINGS[node.kind].split()) & node.cells.keys():
                self._settings.setdefault(node.cells[name], []).append((declared, node.kind, name))

    def _turn(self, qpos: Array, position: float) -> None:
        qpos[0] = position
        self.world.physics.follow_writes()
