"""`Shapes`: the meshes, colours and textures of a URDF's links."""

import math
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from haltere.physics.files.changes import Changes
from haltere.physics.files.finder import ADDRESSES, Finder
from haltere.physics.files.meshes.assets import WITH_UP_AXIS, Assets, is_empty_stl
from haltere.physics.files.meshes.cache import MeshPart
from haltere.physics.files.up_axis import PlacedMesh, fits_turned

VISUAL = "visual/"
"""How the names of a URDF's visual geoms begin."""
FURTHER_PART = "/part"
"""What is in the name of each geom after the first, where a mesh has several materials."""

_VISUAL_GROUP, _HIDDEN_GROUP = 1, 3
_SIZES = {"sphere": 1, "cylinder": 2, "capsule": 2, "box": 3}  # how many of `geom.size` count


class _Look(NamedTuple):
    rgba: list[float] | None
    texture: str | None


class Shapes:
    """Finishes the geoms that MuJoCo has made of a URDF, one for each visual and collision.

    Args:
        keeps_names: Whether visuals have the names that MuJoCo gives them, for a file that was
            written to keep its visuals in MuJoCo.
    """

    def __init__(
        self,
        spec: mujoco.MjSpec,
        robot: Element,
        finder: Finder,
        changes: Changes,
        *,
        keeps_names: bool,
    ) -> None:
        self._spec = spec
        self._finder = finder
        self._changes = changes
        self._keeps_names = keeps_names
        finder.expect(_mesh_names(robot))
        self._strips_paths = spec.strippath
        self._assets = Assets(spec, changes)
        self.losses = self._assets.losses
        """What could not be found or read, and was left out of the looks."""
        self._meshes: dict[tuple[str, tuple[float, ...]], str] = {}
        self._materials: dict[tuple[str, bool], str] = {}
        self._found: dict[tuple[str, str], Path] = {}
        self._geom_names: set[str] = set()
        self._definitions: dict[str | None, Element] = {}
        for material in (*robot.findall("material"), *robot.findall("link/visual/material")):
            if len(material):
                self._definitions.setdefault(material.get("name"), material)

    def choose_up_axis(self, robot: Element, chosen: bool | None) -> None:
        """Before `fill`. COLLADA that fits either way is read as in ROS, if it is addressed so."""
        is_for_ros = any(name.startswith(ADDRESSES) for name in _mesh_names(robot))
        links = [(self._spec.body(link.get("name")), link) for link in robot.findall("link")]
        for kind, usual in ("COLLADA", not is_for_ros), ("glTF", True):
            upright = chosen
            if upright is None:
                placed = [(body, self._with_up_axis(body, link, kind)) for body, link in links]
                upright = fits_turned([(body, meshes) for body, meshes in placed if meshes])
            self._assets.upright[kind] = usual if upright is None else upright

    def fill(self, body: mujoco.MjsBody, link: Element) -> None:
        solids, shown = [], 0
        for shape, geom in _shapes_of(body, link):
            sizes = geom.size[: _SIZES.get(shape.findall("geometry/*")[0].tag, 0)]
            if (sizes <= 0).any() or self._is_empty_mesh(shape):
                self._spec.delete(geom)
                self._changes.note("Empty meshes and shapes of no size are left out, in", body.name)
            elif shape.tag == "collision":
                self._make_solid(geom, shape)
                solids.append(geom)
            else:
                try:
                    self._make_visual(body, geom, shape, f"{VISUAL}{body.name}/{shown}")
                    shown += 1
                except (OSError, ValueError) as error:  # the robot moves the same without it
                    self._spec.delete(geom)
                    self.losses.append(str(error))
                    self._changes.note("Visuals that cannot be read are left out, in", body.name)
        if shown and solids:
            for geom in solids:
                geom.group = _HIDDEN_GROUP
            self._changes.note("Collision shapes are in group 3, behind the visuals of", body.name)

    def _with_up_axis(self, body: mujoco.MjsBody, link: Element, kind: str) -> list[PlacedMesh]:
        """A link's meshes of this kind whose up axis is not z, and then its other solid ones."""
        own, solid = [], []
        for shape, geom in _shapes_of(body, link):
            for mesh in shape.findall("geometry/mesh"):
                if WITH_UP_AXIS.get(Path(mesh.get("filename", "")).suffix.lower()) == kind:
                    own += self._placed(shape, mesh, geom)
                elif shape.tag == "collision":
                    solid.append((shape, mesh, geom))
        if not (own := [mesh for mesh in own if mesh.up != "z"]):
            return []
        return own + [mesh for each in solid for mesh in self._placed(*each) if mesh.up == "z"]

    def _placed(self, shape: Element, mesh: Element, geom: mujoco.MjsGeom) -> list[PlacedMesh]:
        try:
            file = self._find("mesh", mesh, self._spec.meshdir)
            made = self._assets.as_written(file, split=shape.tag == "visual")
            return [PlacedMesh(geom, np.array(made.bounds), made.up, _scale(mesh))]
        except (OSError, ValueError):
            return []  # `fill` reports it

    def _is_empty_mesh(self, shape: Element) -> bool:
        mesh = shape.find("geometry/mesh")
        try:
            return mesh is not None and (
                not any(_scale(mesh)) or is_empty_stl(self._find("mesh", mesh, self._spec.meshdir))
            )
        except (OSError, ValueError):
            return False  # what that means depends on the kind of shape

    def _make_solid(self, geom: mujoco.MjsGeom, shape: Element) -> None:
        if (mesh := shape.find("geometry/mesh")) is not None:
            file = self._find("mesh", mesh, self._spec.meshdir)
            self._set_mesh(geom, self._assets.whole(file), file, _scale(mesh))
        self._name(geom, shape.get("name", ""))

    def _make_visual(
        self, body: mujoco.MjsBody, first: mujoco.MjsGeom, shape: Element, name: str
    ) -> None:
        mesh = shape.find("geometry/mesh")
        parts = [MeshPart("")]
        if mesh is not None:
            file, scale = self._find("mesh", mesh, self._spec.meshdir), _scale(mesh)
            parts = self._assets.parts(file)
        look = self._look(shape, body.name, square=mesh is None)
        if self._keeps_names:
            self._name(first, shape.get("name", ""))
        for index, part in enumerate(parts):
            geom = first
            if index:
                geom = body.add_geom(
                    pos=first.pos, quat=first.quat, name=f"{name}{FURTHER_PART}{index}"
                )
            geom.name = geom.name or name
            geom.contype = geom.conaffinity = geom.density = 0
            geom.group = _VISUAL_GROUP
            if mesh is not None:
                self._set_mesh(geom, part.mesh, file, scale, is_part=len(parts) > 1)
            # As in RViz, a mesh's own look comes before the URDF's.
            rgba, texture = (part.rgba, part.texture) if part.rgba else look
            if rgba:
                geom.rgba = rgba
            if texture:
                geom.material = self._material(texture, cube=mesh is None)

    def _look(self, shape: Element, link: str, *, square: bool) -> _Look:
        materials = shape.findall("material")
        if len(materials) > 1:
            self._changes.note("Of a visual's several materials, the first counts, in", link)
        if not materials:
            return _Look(None, None)
        material = materials[0]
        if not len(material):
            material = self._definitions.get(material.get("name"), material)
        rgba = None
        if (colour := material.find("color[@rgba]")) is not None:
            try:
                rgba = _rgba(colour)
            except ValueError as error:
                self.losses.append(f"in link {link!r}, {error}")
        elif not len(material) and (name := material.get("name")):
            self._changes.note("Materials that the file does not define are ignored", name)
        image = material.find("texture[@filename]")
        if image is None or not image.get("filename"):
            return _Look(rgba, None)
        try:
            file = self._find("texture", image, self._spec.texturedir)
            return _Look([1, 1, 1, rgba[3] if rgba else 1], self._assets.image(file, square=square))
        except (OSError, ValueError) as error:
            self.losses.append(str(error))
            return _Look(rgba, None)

    def _find(self, what: str, element: Element, subfolder: str) -> Path:
        name = element.get("filename")
        if not name:
            raise ValueError(f"a <{element.tag}> has no filename")
        name = PureWindowsPath(name).name if self._strips_paths else name
        if (name, subfolder) not in self._found:
            self._found[name, subfolder] = self._finder.find(what, name, subfolder)
        file = self._found[name, subfolder]
        if self._finder.is_elsewhere(name, file, subfolder):
            self._changes.note("Files are found elsewhere than their paths say", file.name)
        return file

    def _name(self, geom: mujoco.MjsGeom, name: str) -> None:
        """A URDF may use a name twice, and MuJoCo may not. The first shape keeps it."""
        if name not in self._geom_names:
            self._geom_names.add(name)
            geom.name = name

    def _set_mesh(
        self,
        geom: mujoco.MjsGeom,
        readable: str,
        original: Path,
        scale: tuple[float, ...],
        *,
        is_part: bool = False,
    ) -> None:
        if (readable, scale) not in self._meshes:
            name, count = original.stem, 0
            while self._spec.mesh(name) is not None:
                count += 1
                name = f"{original.stem}{count}"
            mesh = self._spec.add_mesh(name=name, file=readable, scale=scale)
            if is_part:  # one material of a mesh seldom encloses a volume
                mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
            self._meshes[readable, scale] = name
        geom.type = mujoco.mjtGeom.mjGEOM_MESH
        geom.size = 0, 0, 0
        geom.meshname = self._meshes[readable, scale]

    def _material(self, image: str, *, cube: bool) -> str:
        """A primitive has no texture coordinates, so it shows the image from each of six sides."""
        if (image, cube) not in self._materials:
            name = self._materials[image, cube] = f"{VISUAL}{len(self._materials)}"
            kind = mujoco.mjtTexture.mjTEXTURE_CUBE if cube else mujoco.mjtTexture.mjTEXTURE_2D
            self._spec.add_texture(name=name, type=kind, file=image)
            material = self._spec.add_material(name=name)
            material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        return self._materials[image, cube]


def _mesh_names(robot: Element) -> list[str]:
    return [mesh.get("filename", "") for mesh in robot.iter("mesh")]


def _shapes_of(body: mujoco.MjsBody, link: Element) -> list[tuple[Element, mujoco.MjsGeom]]:
    shapes = [shape for shape in link if shape.tag in ("visual", "collision")]
    return list(zip(shapes, body.geoms, strict=True))


def _rgba(colour: Element) -> list[float]:
    *rgb, alpha = [*numbers_in(colour, "rgba", 3, 4), 1.0][:4]
    if max(*rgb, alpha) > 2:  # some exporters count to 255
        return [value / 255 for value in rgb] + [alpha / 255 if alpha > 1 else alpha]
    return [*rgb, alpha]


def _scale(mesh: Element) -> tuple[float, ...]:
    numbers = numbers_in(mesh, "scale", 1, 3) if mesh.get("scale") else [1.0]
    return tuple(numbers * (3 // len(numbers)))


def numbers_in(element: Element, key: str, *counts: int) -> list[float]:
    text = element.get(key, "")
    try:
        numbers = [float(word) for word in text.split()]
    except ValueError:
        numbers = []
    if len(numbers) not in counts or not all(map(math.isfinite, numbers)):
        raise ValueError(f'<{element.tag} {key}="{text}"> must have {counts[-1]} numbers')
    return numbers
