"""MJCF text, through which a model passes between an `MjSpec`, a dm_control tree and a pickle."""

import itertools
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco

from haltere._util.extras import require_extra
from haltere.physics.files.loading import checked_materials, prepare

Tree = Any
"""An element of `dm_control.mjcf`, which is an extra."""

GROUPS = {
    "actuator": "actuators",
    "body": "bodies",
    "camera": "cameras",
    "geom": "geoms",
    "hfield": "hfields",
    "joint": "joints",
    "light": "lights",
    "material": "materials",
    "mesh": "meshes",
    "sensor": "sensors",
    "site": "sites",
    "tendon": "tendons",
    "texture": "textures",
}
"""The kinds of element that a program can hold on to, with their lists in an `MjSpec`."""
ESCAPED = "\\"
"""dm_control's stand-in for a "/" that is part of a name."""
_ROOT_CLASS = "/"


@dataclass(frozen=True)
class ModelText:
    """A model, to its last digit.

    Attributes:
        assets: The files that it holds in memory.
        folder: Where its other files are.
        pixels: By name, the textures that were given as bytes, which MJCF cannot hold.
    """

    xml: str
    assets: Mapping[str, bytes]
    folder: str
    pixels: Mapping[str, bytes]

    def to_spec(self) -> mujoco.MjSpec:
        spec = mujoco.MjSpec.from_string(self.xml, assets=dict(self.assets))
        spec.modelfiledir = self.folder
        for texture in spec.textures:
            if texture.name in self.pixels:
                texture.builtin = mujoco.mjtBuiltin.mjBUILTIN_NONE
                texture.data = self.pixels[texture.name]
        # A tree's turns are about fixed axes, as in FlyGym. Those of a spec are MuJoCo's default.
        _resolve_eulers(spec)
        spec.compiler.eulerseq = mujoco.MjSpec().compiler.eulerseq
        return spec

    def to_tree(self) -> Tree:
        require_extra("flygym", "dm_control")
        with warnings.catch_warnings(action="ignore"):  # about OpenGL, which is not needed
            from dm_control import mjcf

        if "<frame" in self.xml:
            raise ValueError(
                "dm_control cannot read a model with a <frame>, such as one that spec.attach() "
                "needs: edit this model through its spec alone, or attach through its tree"
            )
        tree = mjcf.from_xml_string(
            self.xml, escape_separators=True, model_dir=self.folder, assets=dict(self.assets)
        )
        tree.compiler.eulerseq = "XYZ"
        tree.compiler.angle = tree.compiler.angle or "degree"  # MuJoCo leaves its default out
        for geom in filter(_is_marker, tree.find_all("geom")):
            geom.contype = 1  # in a spec, a name has no such meaning
        return tree


def is_tree(thing: object) -> bool:
    """Whether it is an element of a dm_control tree. This does not import dm_control."""
    return type(thing).__module__ == "dm_control.mjcf.element" and hasattr(thing, "tag")


def root_of(element: Tree) -> Tree:
    """Of the outermost model, if the element's own is attached to another."""
    return element.root.root_model


def text_of_spec(spec: mujoco.MjSpec) -> ModelText:
    """With its meshes found and converted, and its Euler angles as quaternions."""
    name_everything(spec)
    pixels = {texture.name: bytes(texture.data) for texture in spec.textures if len(texture.data)}
    folder = str(Path(spec.modelfiledir).resolve())
    # Not `spec.copy()`, which drops what refers to another model, such as a pair with a fly's geom.
    written = mujoco.MjSpec.from_string(_xml(checked_materials(spec)), assets=dict(spec.assets))
    written.modelfiledir = folder
    _resolve_eulers(prepare(written))
    return ModelText(_xml(written), dict(written.assets), folder, pixels)


def dropped_from(spec: mujoco.MjSpec, copied: mujoco.MjSpec) -> list[str]:
    """MuJoCo copies and attaches a spec without the elements that refer to something absent."""
    dropped = []
    for group in "actuators", "equalities", "excludes", "pairs", "sensors", "tendons":
        if len(getattr(copied, group)) < len(getattr(spec, group)):
            kept = {element.name for element in getattr(copied, group)}
            names = [each.name for each in getattr(spec, group) if each.name not in kept]
            dropped.append(f"its {group} ({', '.join(filter(None, names)) or 'one with no name'})")
    return dropped


def text_of_tree(tree: Tree, pixels: Mapping[str, bytes]) -> ModelText:
    """With what FlyGym's own model brings to every arena: radians, and turns about fixed axes."""
    for kind in GROUPS:
        _name(kind, [each for each in tree.find_all(kind) if "name" in each.spec.attributes])
    for geom in filter(_is_marker, tree.find_all("geom")):
        geom.contype = geom.conaffinity = 0
    root = ElementTree.fromstring(tree.to_xml_string())
    if (compiler := root.find("compiler")) is None:
        compiler = ElementTree.SubElement(root, "compiler")
    compiler.attrib = {"angle": "radian", "eulerseq": "XYZ"} | compiler.attrib
    _rename_root_class(root)
    for element in root.iter():
        element.attrib = {key: text.replace(ESCAPED, "/") for key, text in element.attrib.items()}
    return ModelText(ElementTree.tostring(root, "unicode"), tree.get_assets(), "", pixels)


def name_everything(spec: mujoco.MjSpec) -> None:
    """An element is found again by its name, in a simulation and in a copy."""
    for kind, group in GROUPS.items():
        elements = getattr(spec, group)
        # MuJoCo names an asset after its file.
        _name(kind, [each for each in elements if each.name or not getattr(each, "file", "")])


def _is_marker(geom: Tree) -> bool:
    """FlyGym's rule for what is not solid."""
    is_unset = geom.contype is None and geom.conaffinity is None
    return is_unset and ("sensor" in geom.name or "cam" in geom.name)


def _xml(spec: mujoco.MjSpec) -> str:
    """The spec as it was written. `to_xml` would compile it, which an unfinished one cannot."""
    compiler = spec.compiler
    ways = compiler.savecompiled, compiler.savecanonical
    buffers = [(each, bytes(each.data), each.builtin) for each in spec.textures if len(each.data)]
    try:
        compiler.savecompiled = compiler.savecanonical = False
        for texture, *_ in buffers:
            texture.builtin = mujoco.mjtBuiltin.mjBUILTIN_FLAT
            texture.data = b""
        with tempfile.TemporaryDirectory() as folder:
            spec.to_file(f"{folder}/model.xml")
            return Path(folder, "model.xml").read_text("utf-8")
    finally:
        compiler.savecompiled, compiler.savecanonical = ways
        for texture, data, builtin in buffers:
            texture.data = data
            texture.builtin = builtin


def _name(kind: str, elements: Iterable[Any]) -> None:
    taken = {element.name for element in elements}
    for index, element in enumerate(elements):
        if not element.name:
            names = (f"{kind}#{number}" for number in itertools.count(index))
            element.name = next(name for name in names if name not in taken)
            taken.add(element.name)


def _resolve_eulers(spec: mujoco.MjSpec) -> None:
    compiler = spec.compiler
    for element in *spec.bodies, *spec.frames, *spec.geoms, *spec.sites, *spec.cameras:
        if element.alt.type == mujoco.mjtOrientation.mjORIENTATION_EULER:
            element.quat = spec.resolve_orientation(compiler.degree, compiler.eulerseq, element.alt)
            element.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT


def _rename_root_class(root: ElementTree.Element) -> None:
    """dm_control puts all into a class "/", which would meet its own name in the next tree."""
    classes = {default.get("class") for default in root.iter("default")}
    names = (f"tree#{number}" for number in itertools.count())
    name = next(name for name in names if name not in classes)
    for element in root.iter():
        for key in "class", "childclass":
            if element.get(key) == _ROOT_CLASS:
                element.set(key, name)
