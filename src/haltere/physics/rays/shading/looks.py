"""Each geom's colour and material, and a table of the model's textures."""

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere.physics.rays.layout import (
    ALPHA,
    COLOUR,
    EMISSION,
    FLAT,
    GLOSS,
    LOOK,
    MEAN,
    REPEAT,
    SHININESS,
    SRGB,
    TEXTURE,
    UNIFORM,
)
from haltere.physics.rays.source import Source, frozen

_RGB, _RGBA = int(mujoco.mjtTextureRole.mjTEXROLE_RGB), int(mujoco.mjtTextureRole.mjTEXROLE_RGBA)
_OPAQUE = 0.995  # the alpha from which MuJoCo's renderer blends nothing
_LOOK_FIELDS = (
    "geom_rgba",
    "geom_matid",
    "mat_rgba",
    "mat_emission",
    "mat_specular",
    "mat_shininess",
    "mat_texid",
    "mat_texrepeat",
    "mat_texuniform",
)


def looks_vary(source: Source) -> bool:
    return any(map(source.varies, _LOOK_FIELDS))


def looks_of(source: Source) -> Array:
    """Each geom's colour and material."""
    fields = [frozen(source.current(name)) for name in _LOOK_FIELDS]
    out = np.empty((max(map(len, fields)), source.compiled.ngeom, LOOK), np.float32)
    _gather_looks(source.compiled.ntex, out, *fields)
    return out


def layers_of(looks: Array) -> tuple[Array, Array] | None:
    """Which geoms are opaque and which are seen through, or `None` if none is seen through."""
    opaque = looks[..., ALPHA] >= _OPAQUE
    transparent = (looks[..., ALPHA] > 0) & ~opaque
    return (opaque, transparent) if transparent.any() else None


def texture_table(model: mujoco.MjModel) -> Array:
    """A row for each texture."""
    table = np.empty((model.ntex, MEAN + 3), np.int64)
    columns = model.tex_type, model.tex_adr, model.tex_width, model.tex_height, model.tex_nchannel
    table[:, :SRGB] = np.stack(columns, axis=1)
    encoded = model.tex_colorspace == int(mujoco.mjtColorSpace.mjCOLORSPACE_SRGB)
    table[:, SRGB] = encoded & (model.tex_type == FLAT)  # MuJoCo decodes no cube
    for row in table:
        _, first, width, height, channels = row[:SRGB]
        texels = model.tex_data[first : first + width * height * channels].reshape(-1, channels)
        mean = texels[:: len(texels) // 4099 + 1].mean(axis=0).round()
        row[MEAN:] = mean[:3] if channels >= 3 else mean[0]
    return table


@kernel
def _gather_looks(
    texture_count: int,
    out: Array,
    rgba: Array,
    materials: Array,
    tints: Array,
    emission: Array,
    specular: Array,
    shininess: Array,
    textures: Array,
    repeat: Array,
    uniform: Array,
) -> None:
    for e in range(len(out)):
        own, tint, texture = rgba[e % len(rgba)], tints[e % len(tints)], textures[e % len(textures)]
        for g in range(out.shape[1]):
            m = materials[e % len(materials), g]
            plain = not 0 <= m < len(tint)
            # A geom's own colour wins over its material's unless it is MuJoCo's default.
            default = own[g, 0] == own[g, 1] == own[g, 2] == 0.5 and own[g, 3] == 1
            for c in range(ALPHA + 1):
                out[e, g, COLOUR + c] = tint[m, c] if default and not plain else own[g, c]
            out[e, g, EMISSION], out[e, g, TEXTURE] = 0, -1
            out[e, g, GLOSS] = out[e, g, SHININESS] = 0.5  # MuJoCo's, with no material
            if not plain:
                out[e, g, GLOSS] = specular[e % len(specular), m]
                out[e, g, SHININESS] = shininess[e % len(shininess), m]
                chosen = texture[m, _RGB] if texture[m, _RGB] >= 0 else texture[m, _RGBA]
                out[e, g, TEXTURE] = chosen if chosen < texture_count else -1
                out[e, g, EMISSION] = emission[e % len(emission), m]
                out[e, g, UNIFORM] = uniform[e % len(uniform), m]
                for c in range(2):
                    out[e, g, REPEAT + c] = repeat[e % len(repeat), m, c]
