"""Appearances, lights and the background."""

import functools
import math
from pathlib import Path

import mujoco
import numpy as np
from PIL import Image

from haltere._util.checks import Array
from haltere.supervisor.wbt.building.built import Built
from haltere.supervisor.wbt.building.pieces import file_of
from haltere.supervisor.wbt.elements import Element
from haltere.supervisor.wbt.frames import point_in

_MAX_SIDE = 2048  # pixels
_FLAT = ("Plane", "HaltereFloor", "Box")
_LIGHTS = {
    "DirectionalLight": mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
    "PointLight": mujoco.mjtLightType.mjLIGHT_POINT,
    "SpotLight": mujoco.mjtLightType.mjLIGHT_SPOT,
}
_BRIGHTNESS = 0.5  # of a light of intensity 1


class Looks:
    """Adds a material for each appearance, as it is needed."""

    def __init__(self, spec: mujoco.MjSpec, prefix: str, folder: Path, built: Built) -> None:
        self._spec = spec
        self._prefix = prefix
        self._folder = folder
        self._built = built
        self._materials: dict[tuple[Element, tuple[float, ...] | None], str] = {}
        self._textures: dict[tuple[Path | None, int], str] = {}

    def dress(self, geom: mujoco.MjsGeom, shape: Element, geometry: Element) -> None:
        """A texture is drawn on planes and boxes. Other shapes get its mean colour."""
        appearance = self._known(shape, "appearance", ["Appearance", "PBRAppearance"])
        if appearance is None:
            geom.rgba = (0.8, 0.8, 0.8, 1) if shape["appearance"] else (1, 1, 1, 1)
            return
        repeat = None
        if geometry.kind in _FLAT:
            transform = self._known(appearance, "textureTransform", ["TextureTransform"])
            repeat = transform["scale"] if transform else (1.0, 1.0)
            if geometry.kind == "HaltereFloor":
                repeat = tuple(np.divide(geometry["size"], geometry.positive("tileSize")) * repeat)
        if (appearance, repeat) not in self._materials:
            self._materials[appearance, repeat] = self._material(appearance, repeat)
        geom.material = self._materials[appearance, repeat]

    def add_light(self, body: mujoco.MjsBody, light: Element, frame: Array) -> None:
        if not light["on"]:
            return
        colour = np.clip(light["color"], 0, 1)
        added = body.add_light(type=_LIGHTS[light.kind], castshadow=light["castShadows"])
        added.info = str(light.where)
        added.diffuse = colour * _BRIGHTNESS * max(light["intensity"], 0)
        added.ambient = colour * 0.3 * min(max(light["ambientIntensity"], 0), 1)
        added.specular = 0.1 * colour
        if "direction" in light.cells:
            added.dir = frame[:3, :3] @ light["direction"]
        if "location" in light.cells:
            added.pos = point_in(frame, light["location"])
            added.attenuation = light["attenuation"]
        if "cutOffAngle" in light.cells:
            added.cutoff = math.degrees(light["cutOffAngle"])
            added.exponent = 0

    def add_sky(self, background: Element) -> None:
        colour = np.clip(next(iter(background["skyColor"]), np.zeros(3)), 0, 1)
        if self._spec.texture(f"{self._prefix}sky") is None:
            self._spec.add_texture(
                name=f"{self._prefix}sky",
                type=mujoco.mjtTexture.mjTEXTURE_SKYBOX,
                builtin=mujoco.mjtBuiltin.mjBUILTIN_FLAT,
                rgb1=colour,
                rgb2=colour,
                width=4,
                height=4,
            )

    def _known(self, parent: Element, name: str, kinds: list[str]) -> Element | None:
        """Whatever an unknown node in such a field may be, it affects only looks."""
        for each in parent[name]:
            if each.base.unreadable:
                self._built.leave_out(each, f"the {name} {each.kind}")
                return None
        return parent.child(name, kinds)

    def _material(self, appearance: Element, repeat: tuple[float, ...] | None) -> str:
        material = self._spec.add_material(name=f"{self._prefix}look {len(self._materials)}")
        is_pbr = appearance.kind == "PBRAppearance"
        source = appearance if is_pbr else self._known(appearance, "material", ["Material"])
        colour, alpha = np.ones(3), 1.0
        if source is not None:
            colour = np.clip(source["baseColor" if is_pbr else "diffuseColor"], 0, 1)
            alpha = 1 - min(max(source["transparency"], 0), 1)
            material.emission = min(max(*source["emissiveColor"], 0), 1)
        material.roughness = min(max(appearance["roughness"], 0), 1) if is_pbr else 0
        material.specular = 0.3 * (1 - material.roughness)
        slot = "baseColorMap" if is_pbr else "texture"
        if texture := self._known(appearance, slot, ["ImageTexture", "HaltereChecks"]):
            colour = colour * self._paint(material, texture, repeat)
        material.rgba = *colour, alpha
        return material.name

    def _paint(
        self, material: mujoco.MjsMaterial, texture: Element, repeat: tuple[float, ...] | None
    ) -> Array | float:
        """Returns what is left for the colour to do."""
        key: tuple[Path | None, int]
        if texture.kind == "HaltereChecks":
            if repeat is None:
                return 1.0
            key, pixels = (None, 0), None
        else:
            file = file_of(texture, self._folder)
            if file is None or (pixels := _pixels(file, file.stat().st_mtime)) is None:
                self._built.leave_out(texture, "an ImageTexture that is not an image here")
                return 1.0
            if repeat is None:
                self._built.leave_out(
                    texture, "a texture on a curved shape: it has its mean colour"
                )
                return pixels.mean(axis=(0, 1)) / 255
            # MuJoCo starts to repeat an image at the top, and Webots at the bottom.
            key = file, round(repeat[1] % 1 * len(pixels))
        if key not in self._textures:
            self._textures[key] = self._texture(pixels, key[1])
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = self._textures[key]
        material.texrepeat = repeat
        return 1.0

    def _texture(self, pixels: Array | None, shift: int) -> str:
        """Without pixels, it is chequered."""
        texture = self._spec.add_texture(name=f"{self._prefix}texture {len(self._textures)}")
        texture.type = mujoco.mjtTexture.mjTEXTURE_2D
        texture.height, texture.width = (64, 64) if pixels is None else pixels.shape[:2]
        if pixels is None:
            texture.builtin = mujoco.mjtBuiltin.mjBUILTIN_CHECKER
            texture.rgb1, texture.rgb2 = [1.0] * 3, [0.75] * 3
        else:
            texture.data = np.roll(pixels, shift, axis=0).tobytes()
        return texture.name


@functools.lru_cache(16)
def _pixels(file: Path, changed: float) -> Array | None:
    try:
        with Image.open(file) as image:
            image.thumbnail((_MAX_SIDE, _MAX_SIDE))
            return np.asarray(image.convert("RGB"))
    except (OSError, Image.DecompressionBombError):
        return None
