"""The two kinds of file that a world comes from. Each gives a tree, and a spec for that tree."""

import os
from pathlib import Path

import mujoco

from haltere.physics.divergence import silently
from haltere.physics.model.scene import Scene, names_in
from haltere.supervisor.declared import (
    EVEN,
    Declared,
    Settings,
    devices_in,
    hand_out,
    require_honoured,
)
from haltere.supervisor.wbt.building.builder import Setting, TreeBuilder
from haltere.supervisor.wbt.building.built import Built, Labels, NodePlace
from haltere.supervisor.wbt.building.devices import RENAMED, SETTINGS
from haltere.supervisor.wbt.building.options import empty_world, only_node
from haltere.supervisor.wbt.elements import Cell, Element
from haltere.supervisor.wbt.expanding import blank
from haltere.supervisor.wbt.frames import SAME
from haltere.supervisor.wbt.tokens import Where
from haltere.supervisor.wbt.tree import Tree

_NAMED = {"body": "bodies", "joint": "joints", "sensor": "sensors", "camera": "cameras"}
_UNLIKE_WEBOTS = {("TouchSensor", "lookupTable"): (), ("DistanceSensor", "gaussianWidth"): EVEN}


class WbtSource:
    """A Webots world."""

    def __init__(self, file: Path) -> None:
        self.tree = Tree.read(file)
        self.basic: float = only_node(self.tree, "WorldInfo")["basicTimeStep"]
        self._labels = Labels()

    def build(self) -> tuple[mujoco.MjSpec, Built]:
        info, built = only_node(self.tree, "WorldInfo"), Built()
        if info["basicTimeStep"] != self.basic:
            raise ValueError("basicTimeStep cannot be changed during a run")
        only_node(self.tree, "Viewpoint")
        spec = empty_world(info)
        spec.worldbody.add_camera(name="viewpoint")
        built.places[self.tree.root] = NodePlace("world", SAME)
        setting = Setting(info, spec.option.timestep, self.tree.folder, self._labels, built)
        TreeBuilder(spec, setting).build(self.tree.root["children"])
        return spec, built


class MjcfSource:
    """An MJCF file, whose bodies are nodes. Nodes in Webots' text can be added to them."""

    def __init__(self, source: str | os.PathLike[str] | mujoco.MjSpec) -> None:
        scene = Scene(source)
        self._spec = spec = scene.spec
        model = scene.compile()
        file = None if isinstance(source, mujoco.MjSpec) else Path(source).resolve()
        self._where = Where(str(file or "the MjSpec"), 1)
        numbers = {each.name: list(each.data) for each in spec.numerics}
        self.basic = float(numbers.pop("basicTimeStep", [32])[0])
        devices = devices_in(model)
        custom: Settings = {**numbers, **{each.name: each.data for each in spec.texts}}
        fields = hand_out(custom, model, devices)
        for device in devices:
            require_honoured(model, device)
        _require_own_names(devices)
        self._robots = {device.robot for device in devices}
        self._bodies = [self._body(model, i, fields.get(i, {})) for i in range(model.nbody)]
        self._moving = (model.body_dofnum[model.body_weldid] > 0).tolist()
        self._tops = model.body_rootid.tolist()
        for body, parent in zip(self._bodies[1:], model.body_parentid[1:], strict=True):
            self._bodies[parent].cells["children"].value += (body,)
        for kind, plural in _NAMED.items():
            for element, name in zip(getattr(spec, plural), names_in(model, kind), strict=True):
                if not element.name:
                    element.name = name
        model = Scene(spec).compile()  # which has those names too
        self._devices = [(each, self._device(model, each)) for each in devices]
        self._owners = [self._bodies[each.ids(model)[1]] for each in devices]
        taken = [name for kind in (*_NAMED, "site") for name in names_in(model, kind)]
        self._labels = Labels(taken)
        self.tree = Tree(self._bodies[0], file)
        self.tree.index()

    def build(self) -> tuple[mujoco.MjSpec, Built]:
        spec, built = self._spec.copy(), Built()
        present = {self.tree.root, *self.tree.holders}
        for body in self._bodies:
            if body in present:
                built.places[body] = NodePlace(body.label, SAME, SAME)
            elif (lost := spec.body(body.label)) is not None:
                spec.delete(lost)
        built.robots |= {body.label: body for body in built.places if body.kind == "Robot"}
        owned = zip(self._devices, self._owners, strict=True)
        built.devices += [pair for pair, owner in owned if owner in present]
        for i, body in enumerate(self._bodies):
            if body in present and (added := [n for n in body["children"] if not n.from_mjcf]):
                self._attach(spec, i, added, built)
        return spec, built

    def _attach(self, spec: mujoco.MjSpec, i: int, nodes: list[Element], built: Built) -> None:
        """By way of a spec of their own, so that the file's defaults do not apply to them."""
        body, top, own = self._bodies[i], self._bodies[self._tops[i]], mujoco.MjSpec()
        info = blank("WorldInfo", self._where)
        setting = Setting(info, spec.option.timestep, self.tree.folder, self._labels, built)
        robot = top if top.kind == "Robot" else None
        builder = TreeBuilder(own, setting, f"added to {body.label}: ")
        builder.build(nodes, parent=body.label, moving=self._moving[i], robot=robot)
        frame = spec.body(body.label).add_frame()
        silently(lambda: spec.attach(own, frame=frame, prefix=""))  # it warns about saving

    def _body(self, model: mujoco.MjModel, i: int, custom: Settings) -> Element:
        name = model.body(i).name
        label = name or f"body#{i}"
        kind = "Robot" if label in self._robots else "Solid" if i else "Group"
        cells = {
            "translation": Cell("SFVec3f", None),  # these two are read from the model
            "rotation": Cell("SFRotation", None),
            "name": Cell("SFString", name if i else ""),
            "children": Cell("MFNode", ()),
        }
        cells |= {key: Cell(_kind_of(value), value) for key, value in custom.items()}
        if kind == "Robot":
            cells.setdefault("customData", Cell("SFString", ""))
        return Element(kind, cells["name"].value, self._where, cells, label=label, from_mjcf=True)

    def _device(self, model: mujoco.MjModel, device: Declared) -> Element:
        """It has those fields of Webots' node that are settings."""
        kind = device.kind
        if kind == "Motor":
            slides = model.jnt_type[device.ids(model)[0]] == mujoco.mjtJoint.mjJNT_SLIDE.value
            kind = "LinearMotor" if slides else "RotationalMotor"
        usual, cells = blank(kind, self._where), {"name": Cell("SFString", device.short_name)}
        for name in SETTINGS[kind].split() if kind != "Camera" else ():
            default = _UNLIKE_WEBOTS.get((kind, name), usual[name])
            value = device.settings.get(RENAMED.get(name, name), default)
            cells[name] = Cell(usual.cells[name].kind, value)
        return Element(kind, device.name, self._where, cells, label=device.name, from_mjcf=True)


def _kind_of(custom: object) -> str:
    return (
        "SFString"
        if isinstance(custom, str)
        else "MFFloat"
        if isinstance(custom, list)
        else "SFFloat"
    )


def _require_own_names(devices: list[Declared]) -> None:
    seen = set()
    for device in devices:
        if (device.robot, device.short_name) in seen:
            raise ValueError(f"{device.robot!r} has two devices {device.short_name!r}")
        seen.add((device.robot, device.short_name))
