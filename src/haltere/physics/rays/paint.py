"""Colours, materials and textures, mapped as MuJoCo's OpenGL renderer maps them."""

from typing import Any

import mujoco
import numpy as np

from haltere._checks import Array
from haltere._jit import kernel
from haltere.physics.rays.layout import (
    ALPHA,
    COLOUR,
    DIRECTION,
    DISTANCE,
    EMISSION,
    GEOM,
    LOOK,
    MESH,
    OFFSET,
    ORIGIN,
    PLANE,
    REPEAT,
    SIZE,
    TEXTURE,
    TILE,
    UNIFORM,
    UV,
)
from haltere.physics.rays.source import Source, frozen

F = Any  # a float32

# Columns of the table of textures. MEAN is the mean red, green and blue.
FORM, FIRST, WIDTH, HEIGHT, CHANNELS, MEAN = range(6)
FLAT, CUBE, SKYBOX = range(3)  # MuJoCo's `mjtTexture`

_RGB, _RGBA = int(mujoco.mjtTextureRole.mjTEXROLE_RGB), int(mujoco.mjtTextureRole.mjTEXROLE_RGBA)
_LOOK_FIELDS = (
    "geom_rgba", "geom_matid", "mat_rgba", "mat_emission", "mat_texid", "mat_texrepeat",
    "mat_texuniform",
)  # fmt: skip
_ZERO, _HALF, _ONE, _BYTE = (np.float32(x) for x in (0, 0.5, 1, 1 / 255))


def looks_vary(source: Source) -> bool:
    return any(source.varies(name) for name in _LOOK_FIELDS)


def looks(source: Source) -> Array:
    """Each geom's colour and material."""
    fields = [frozen(source.current(name)) for name in _LOOK_FIELDS]
    out = np.empty((max(map(len, fields)), source.model.ngeom, LOOK), np.float32)
    _gather_looks(*fields, source.model.ntex, out)  # type: ignore[call-arg]
    return out


def texture_table(model: mujoco.MjModel) -> Array:
    """A row for each texture."""
    table = np.empty((model.ntex, MEAN + 3), np.int64)
    columns = model.tex_type, model.tex_adr, model.tex_width, model.tex_height, model.tex_nchannel
    table[:, :MEAN] = np.stack(columns, axis=1)
    for row in table:
        _, first, width, height, channels = row[:MEAN]
        texels = model.tex_data[first : first + width * height * channels].reshape(-1, channels)
        mean = texels[:: len(texels) // 4099 + 1].mean(axis=0).round()
        row[MEAN:] = mean[:3] if channels >= 3 else mean[0]
    return table


@kernel
def _gather_looks(
    rgba: Array, materials: Array, tints: Array, emission: Array, textures: Array, repeat: Array,
    uniform: Array, texture_count: int, out: Array,
) -> None:  # fmt: skip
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
            if not plain:
                chosen = texture[m, _RGB] if texture[m, _RGB] >= 0 else texture[m, _RGBA]
                out[e, g, TEXTURE] = chosen if chosen < texture_count else -1
                out[e, g, EMISSION] = emission[e % len(emission), m]
                out[e, g, UNIFORM] = uniform[e % len(uniform), m]
                for c in range(2):
                    out[e, g, REPEAT + c] = repeat[e % len(repeat), m, c]


@kernel
def _unit(x: F) -> F:
    """Clamp to 0 to 1. NaN gives 0, so no index made from this can be out of bounds."""
    x = x if x > _ZERO else _ZERO
    return x if x < _ONE else _ONE


@kernel
def _texel(u: F, count: int) -> int:
    return min(np.int32(_unit(u) * np.float32(count)), np.int32(count - 1))  # type: ignore[return-value]


@kernel
def _on_cube(x: F, y: F, z: F, width: int, height: int) -> int:
    """The texel of a cube map in this direction. A square texture serves all six faces."""
    if abs(x) >= abs(y) and abs(x) >= abs(z):
        face, u, v, major = (0, -z, -y, x) if x > 0 else (1, z, -y, -x)
    elif abs(y) >= abs(z):
        face, u, v, major = (2, x, z, y) if y > 0 else (3, x, -z, -y)
    else:
        face, u, v, major = (4, x, -y, z) if z > 0 else (5, -x, -y, -z)
    scale, top = _HALF / major, face * width if height >= 6 * width else 0
    row = top + _texel(v * scale + _HALF, min(width, height))
    return row * width + _texel(u * scale + _HALF, width)


@kernel
def paint(
    rays: Array, hits: Array, shapes: Array, frames: Array, rows: Array, kinds: Array,
    has_uv: Array, all_looks: Array, table: Array, texels: Array, sky: int, spread: F,
    light: Array,
) -> None:  # fmt: skip
    """Turn `light` into colours from 0 to 1, in place."""
    for e in range(len(hits)):
        look = all_looks[rows[e] % len(all_looks)]
        for t in range(hits.shape[1]):
            tile, found, out = rays[e % len(rays), t], hits[e, t], light[e, t]
            # Geom by geom, as a tile shows few, and each has much to look up.
            start = 0
            while start < TILE:
                geom, stop = found[GEOM, start], start + 1
                while stop < TILE and found[GEOM, stop] == geom:
                    stop += 1
                first, last, g = np.uint64(start), np.uint64(stop), int(geom)
                start = stop
                if g < 0:
                    _sky(tile, frames, e, table, texels, sky, first, last, out)
                    continue
                glow = look[g, EMISSION]
                for c in range(3):
                    colour = look[g, COLOUR + c]
                    for k in range(first, last):
                        out[c, k] = _unit(colour * (out[c, k] + glow))
                if look[g, TEXTURE] >= 0:
                    _texture(
                        tile, found, shapes[e, g], kinds[g], has_uv[g], look[g], table, texels,
                        spread, first, last, out,
                    )  # fmt: skip


@kernel
def _sky(
    rays: Array, frames: Array, e: int, table: Array, texels: Array, sky: int, first: Any,
    last: Any, out: Array,
) -> None:  # fmt: skip
    if sky < 0:
        for k in range(first, last):
            out[0, k] = out[1, k] = out[2, k] = _ZERO
        return
    width, height, channels = table[sky, WIDTH], table[sky, HEIGHT], table[sky, CHANNELS]
    base, step = table[sky, FIRST], int(channels >= 3)
    for k in range(first, last):
        a, b, c = rays[DIRECTION, k], rays[DIRECTION + 1, k], rays[DIRECTION + 2, k]
        x = np.float32(frames[e, 0, 0] * a + frames[e, 0, 1] * b + frames[e, 0, 2] * c)
        y = np.float32(frames[e, 1, 0] * a + frames[e, 1, 1] * b + frames[e, 1, 2] * c)
        z = np.float32(frames[e, 2, 0] * a + frames[e, 2, 1] * b + frames[e, 2, 2] * c)
        at = base + channels * _on_cube(x, z, -y, width, height)
        for i in range(3):
            out[i, k] = _BYTE * np.float32(texels[np.uint64(at + i * step)])


@kernel
def _texture(
    rays: Array, hits: Array, s: Array, kind: int, has_uv: bool, look: Array, table: Array,
    texels: Array, spread: F, first: Any, last: Any, out: Array,
) -> None:  # fmt: skip
    i = int(look[TEXTURE])
    form, base, width, height = table[i, FORM], table[i, FIRST], table[i, WIDTH], table[i, HEIGHT]
    channels, step = table[i, CHANNELS], int(table[i, CHANNELS] >= 3)
    # A texture spans the shape, unless it is uniform or the shape is endless.
    sx = sy = sz = _ONE
    if not look[UNIFORM] and not (form != FLAT and kind >= MESH):
        sx = _ONE / s[SIZE] if s[SIZE] > 0 else _ONE
        sy = _ONE / s[SIZE + 1] if s[SIZE + 1] > 0 else _ONE
        sz = _ONE / s[SIZE + 2] if s[SIZE + 2] > 0 else _ONE
        if kind != PLANE and not s[SIZE + 2] > 0:  # round, with a radius and perhaps a length
            sy, sz = sx, sy if s[SIZE + 1] > 0 else sx
    su, sv = _HALF * look[REPEAT] * sx, -_HALF * look[REPEAT + 1] * sy
    blur = np.float32(2) * spread * max(abs(su), abs(sv))
    for k in range(first, last):
        t = hits[DISTANCE, k]
        a = rays[ORIGIN, k] + t * rays[DIRECTION, k]
        b = rays[ORIGIN + 1, k] + t * rays[DIRECTION + 1, k]
        c = rays[ORIGIN + 2, k] + t * rays[DIRECTION + 2, k]
        x = s[0] * a + s[1] * b + s[2] * c + s[OFFSET]
        y = s[3] * a + s[4] * b + s[5] * c + s[OFFSET + 1]
        fade = _ZERO
        if form != FLAT:
            z = s[6] * a + s[7] * b + s[8] * c + s[OFFSET + 2]
            at = _on_cube(x * sx, y * sy, z * sz, width, height)
        else:
            if has_uv:
                u, v = hits[UV, k], hits[UV + 1, k]
            else:
                u, v = x * su - _HALF, y * sv - _HALF
                # Once a ray's footprint nears the pattern's period, only the mean is seen.
                fade = _unit(blur * t / out[3, k] - np.float32(0.1))
            at = _texel(v - np.floor(v), height) * width + _texel(u - np.floor(u), width)
        at = base + channels * at
        for j in range(3):
            value = np.float32(texels[np.uint64(at + j * step)])
            out[j, k] *= _BYTE * (value + fade * (np.float32(table[i, MEAN + j]) - value))
