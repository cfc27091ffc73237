"""Turn light into colour, with textures mapped as MuJoCo's OpenGL renderer maps them.

A tile shows few geoms, so each is painted over all the lanes at once, and kept where it was hit.
"""

import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere.physics.rays.lanes import (
    LANES,
    Lanes,
    choose,
    filled,
    floor,
    fused,
    greater,
    inlined,
    lesser,
    load,
    some,
    store,
)
from haltere.physics.rays.layout import (
    BLACK_SKY,
    BOX,
    CAPSULE,
    CHANNELS,
    COLOUR,
    CYLINDER,
    DENSITY,
    DIRECTION,
    DISTANCE,
    EMISSION,
    FIRST,
    FLAT,
    FORM,
    GEOM,
    HEIGHT,
    HFIELD,
    MEAN,
    MESH,
    OFFSET,
    ORIGIN,
    PLANE,
    REPEAT,
    SIZE,
    SLANT,
    SPHERE,
    SRGB,
    TEXTURE,
    TILE,
    UNIFORM,
    UV,
    WIDTH,
)
from haltere.physics.rays.simd import F, hidden, pick

# Rows of the work array: see `simd` for why there is one. _LEFT has the geoms yet to paint,
# and _FOOTPRINT the length of surface that lies between a ray and its neighbour.
_LEFT, _X, _Y, _Z, _COLUMN, _ROW, _FADE, _FOOTPRINT, _TEXEL = (row * TILE for row in range(9))
WORK = _TEXEL + 3 * TILE
_ZERO, _HALF, _ONE, _BYTE, _DONE = (np.float32(x) for x in (0, 0.5, 1, 1 / 255, -2))

# A footprint's texels are sampled in a sunflower's pattern, which no pattern in a texture follows.
# It is densest in the middle, and about as wide as the blur of OpenGL's mipmaps.
_TAPS = LANES
_TURNS = np.exp(1j * np.pi * (3 - np.sqrt(5)) * np.arange(_TAPS))
_SPIRAL = 0.55 * np.sqrt(-2 * np.log((np.arange(_TAPS) + 0.5) / _TAPS)) * _TURNS
_SPIRAL -= _SPIRAL.mean()
_ACROSS, _DOWN = _SPIRAL.real.astype(np.float32), _SPIRAL.imag.astype(np.float32)
_LEAST_BLUR = np.float32(0.49 / abs(_SPIRAL).max())  # texels; the middle of one is still pure


@kernel
def paint(
    rays: Array,
    hits: Array,
    shapes: Array,
    frames: Array,
    rows: Array,
    kinds: Array,
    has_uv: Array,
    looks: Array,
    textures: Array,
    texels: Array,
    sky: int,
    spread: F,
    light: Array,
    w: Array,
) -> None:
    """Turn `light` into colours from 0 to 1, in place."""
    lanes = hidden(TILE)
    for e in range(len(hits)):
        own, row = e % len(rays), rows[e] % len(looks)
        for t in range(hits.shape[1]):
            met = False
            for k in range(lanes):
                w[_LEFT + k] = hits[e, t, GEOM, k]
                met |= hits[e, t, GEOM, k] >= 0
            if sky < 0 and not met:
                for c in range(3):
                    for k in range(lanes):
                        light[e, t, c, k] = _ZERO if sky == BLACK_SKY else _ONE
                continue
            for lane in range(TILE):
                geom = w[_LEFT + lane]
                if geom == _DONE:
                    continue
                g = int(geom)
                i = sky if g < 0 else int(looks[row, g, TEXTURE])
                if i >= 0:
                    width, height, form = textures[i, WIDTH], textures[i, HEIGHT], textures[i, FORM]
                    if g < 0:
                        _skywards(w, rays, own, t, frames, e)
                        _on_cube(w, _ONE, _ONE, _ONE, width, height)
                        _fetch(w, textures, i, texels)
                    else:
                        for k in range(0, TILE, LANES):
                            footprint = spread * load(hits, (e, t, DISTANCE, k))
                            store(w, (_FOOTPRINT + k,), footprint / load(light, (e, t, SLANT, k)))
                        size = shapes[e, g, SIZE], shapes[e, g, SIZE + 1], shapes[e, g, SIZE + 2]
                        repeat = looks[row, g, REPEAT], looks[row, g, REPEAT + 1]
                        uniform = looks[row, g, UNIFORM] != 0
                        if uniform:
                            repeat = _for_each_unit(repeat, kinds[g], size)
                        if has_uv[g] and form == FLAT:
                            _filter(w, hits, e, t, geom, repeat, textures, i, texels)
                        else:
                            _points(w, rays, own, hits, e, t, shapes, g)
                            _map(w, kinds[g], size, repeat, uniform, form, width, height)
                            _fetch(w, textures, i, texels)
                    if textures[i, SRGB]:
                        _linearise(w)
                unpainted = False
                for k in range(0, TILE, LANES):
                    left = load(w, (_LEFT + k,))
                    mine = left == geom
                    for c in range(3):
                        painted = filled(sky != BLACK_SKY)
                        lit = load(light, (e, t, c, k))
                        if g >= 0 and kinds[g] >= MESH:  # `lighting` has coloured its corners
                            painted = lit
                        elif g >= 0:
                            painted = looks[row, g, COLOUR + c] * (lit + looks[row, g, EMISSION])
                        painted = lesser(greater(painted, 0), 1)
                        if i >= 0:
                            painted = painted * load(w, (_TEXEL + c * TILE + k,))
                        store(light, (e, t, c, k), choose(mine, painted, lit))
                    left = choose(mine, _DONE, left)
                    store(w, (_LEFT + k,), left)
                    unpainted |= some(left > _DONE)
                if not unpainted:
                    break


@kernel
def _unit(x: F) -> F:
    """Clamp to 0 to 1. NaN gives 0, so no index made from this can be out of bounds."""
    x = pick(x > _ZERO, x, _ZERO)
    return pick(x < _ONE, x, _ONE)


@kernel
def _cell(u: F, count: F) -> F:
    cell = np.floor(_unit(u) * count)
    return pick(cell < count, cell, count - _ONE)


@kernel
def _skywards(w: Array, rays: Array, own: int, t: int, frames: Array, e: int) -> None:
    """The rays' directions in the skybox's axes, whose y is the world's z."""
    for c in range(3):
        axis, sign = (0, 2, 1)[c], -1.0 if c == 2 else 1.0
        a, b = np.float32(sign * frames[e, axis, 0]), np.float32(sign * frames[e, axis, 1])
        d = np.float32(sign * frames[e, axis, 2])
        for k in range(TILE):
            x, y = rays[own, t, DIRECTION, k], rays[own, t, DIRECTION + 1, k]
            w[_X + c * TILE + k] = a * x + b * y + d * rays[own, t, DIRECTION + 2, k]


@kernel
def _points(w: Array, rays: Array, own: int, hits: Array, e: int, t: int, s: Array, g: int) -> None:
    """The points that were hit, in a geom's axes."""
    for c in range(3):
        for k in range(TILE):
            step = hits[e, t, DISTANCE, k] * rays[own, t, DIRECTION + c, k]
            w[_TEXEL + c * TILE + k] = rays[own, t, ORIGIN + c, k] + step
    for c in range(3):
        a, b, d, offset = (
            s[e, g, 3 * c],
            s[e, g, 3 * c + 1],
            s[e, g, 3 * c + 2],
            s[e, g, OFFSET + c],
        )
        for k in range(TILE):
            x, y, z = w[_TEXEL + k], w[_TEXEL + TILE + k], w[_TEXEL + 2 * TILE + k]
            w[_X + c * TILE + k] = a * x + b * y + d * z + offset


@kernel
def _half_sides(kind: int, size: tuple[F, F, F]) -> tuple[F, F, F]:
    """An endless plane counts as one of unit size."""
    x, y, z = size
    if kind == SPHERE:
        y = z = x
    elif kind in (CAPSULE, CYLINDER):
        y, z = x, y
    return pick(x > 0, x, _ONE), pick(y > 0, y, _ONE), pick(z > 0, z, _ONE)


@kernel
def _for_each_unit(repeat: tuple[F, F], kind: int, size: tuple[F, F, F]) -> tuple[F, F]:
    x, y, _ = _half_sides(kind, size)
    return repeat[0] * x, repeat[1] * y


@kernel
def _map(
    w: Array,
    kind: int,
    size: tuple[F, F, F],
    repeat: tuple[F, F],
    uniform: bool,
    form: int,
    width: int,
    height: int,
) -> None:
    """From points on a geom to the column and row of a texel."""
    x, y, z = _half_sides(kind, size)
    endless = not size[0] > 0, not size[1] > 0
    projected = kind == HFIELD or kind >= MESH
    if form != FLAT:
        # MuJoCo draws a primitive as one of unit size, and `uniform` multiplies by the size.
        if uniform != projected:
            x = y = z = _ONE
        elif not uniform:
            x, y, z = _ONE / x, _ONE / y, _ONE / z
        _on_cube(w, x, y, z, width, height)
        return

    # The texture repeats `across` and `down` times over the shape.
    across, down = repeat
    su, sv, u0, v0, blur = across, down, _ZERO, _ZERO, _ZERO
    if kind == PLANE or projected:
        su, sv = _HALF * across / x, -_HALF * down / y
        u0 = -_HALF if projected or endless[0] else _HALF * across
        v0 = -_HALF if projected or endless[1] else _HALF * down
        blur = np.float32(2) * max(abs(su), abs(sv))
    else:
        for k in range(TILE):
            w[_X + k], w[_Y + k] = _wrap(kind, w[_X + k] / x, w[_Y + k] / y, w[_Z + k] / z, z / x)
    for k in range(TILE):
        # Once a ray's footprint nears the pattern's period, only the mean is seen.
        w[_FADE + k] = _unit(blur * w[_FOOTPRINT + k] - np.float32(0.1))
    for k in range(TILE):
        u, v = w[_X + k] * su + u0, w[_Y + k] * sv + v0
        w[_COLUMN + k] = _cell(u - np.floor(u), np.float32(width))
        w[_ROW + k] = _cell(v - np.floor(v), np.float32(height))


@kernel
def _wrap(kind: int, x: float, y: float, z: float, slenderness: float) -> tuple[float, float]:
    """MuJoCo's texture coordinates for a point on a primitive of unit size."""
    if kind == BOX:
        if abs(z) >= max(abs(x), abs(y)):
            return (1 + x) / 2, (1 - y) / 2
        return (1 + (y if abs(x) > abs(y) else x)) / 2, (1 - z) / 2
    if kind == CYLINDER and z * z > x * x + y * y:
        return (1 + x) / 2, (1 + y) / 2
    around = np.arctan2(y, x) / (2 * np.pi) % 1
    if kind == CYLINDER or (kind == CAPSULE and abs(z) <= 1):
        return around, (1 - z) / 2
    if kind == CAPSULE:
        return around, np.arctan2(np.hypot(x, y), (z - np.sign(z)) * slenderness) / (np.pi / 2) % 1
    return around, np.arctan2(np.hypot(x, y), z) / np.pi


@kernel
def _on_cube(w: Array, sx: F, sy: F, sz: F, width: int, height: int) -> None:
    """From directions to the column and row of a cube map. A square serves all six faces."""
    side, tall = np.float32(width), np.float32(min(width, height))
    stride = side if height >= 6 * width else _ZERO
    for k in range(TILE):
        x, y, z = w[_X + k] * sx, w[_Y + k] * sy, w[_Z + k] * sz
        on_x, on_y = (abs(x) >= abs(y)) & (abs(x) >= abs(z)), abs(y) >= abs(z)
        major = pick(on_x, x, pick(on_y, y, z))
        sign = pick(major > 0, _ONE, -_ONE)
        u = pick(on_x, -sign * z, pick(on_y, x, sign * x))
        v = pick(on_x, -y, pick(on_y, sign * z, -y))
        face = pick(on_x, _HALF, pick(on_y, np.float32(2.5), np.float32(4.5))) - _HALF * sign
        scale = _HALF / abs(major)
        w[_COLUMN + k], w[_FADE + k] = _cell(u * scale + _HALF, side), _ZERO
        w[_ROW + k] = _cell(v * scale + _HALF, tall) + face * stride


@kernel
def _filter(
    w: Array,
    hits: Array,
    e: int,
    t: int,
    geom: F,
    repeat: tuple[F, F],
    textures: Array,
    i: int,
    texels: Array,
) -> None:
    """The mean of the texels under each ray's footprint on a mesh with texture coordinates.

    Its texture is often a photograph that is far finer than the pixels, and would sparkle.
    """
    first, channels = textures[i, FIRST], textures[i, CHANNELS]
    width, height = textures[i, WIDTH], textures[i, HEIGHT]
    columns, rows, step = np.float32(width), np.float32(height), np.uint64(channels >= 3)
    fineness = np.sqrt(abs(repeat[0] * repeat[1]) * columns * rows)
    for k in range(TILE):
        if hits[e, t, GEOM, k] != geom:
            continue
        u, v = hits[e, t, UV, k] * repeat[0], hits[e, t, UV + 1, k] * repeat[1]
        blur = max(w[_FOOTPRINT + k] * hits[e, t, DENSITY, k] * fineness, _LEAST_BLUR)
        across = fused(load(_ACROSS, (0,)), blur / columns, u)
        down = fused(load(_DOWN, (0,)), blur / rows, v)
        store(w, (_COLUMN,), _cells(across, columns))
        store(w, (_ROW,), _cells(down, rows))
        red = green = blue = 0
        for tap in range(_TAPS):
            at = np.uint64(first + channels * (int(w[_ROW + tap]) * width + int(w[_COLUMN + tap])))
            red += texels[at]
            green += texels[at + step]
            blue += texels[at + step + step]
        for c, total in enumerate((red, green, blue)):
            w[_TEXEL + c * TILE + k] = total / (255 * _TAPS)


@inlined
def _cells(u: Lanes, count: F) -> Lanes:
    """`_cell` for a texture that repeats."""
    return lesser(greater(floor((u - floor(u)) * count), 0), count - 1)


@kernel
def _linearise(w: Array) -> None:
    """OpenGL decodes an sRGB texture. This cubic is within 1 in 255 of that curve."""
    for k in range(0, 3 * TILE, LANES):
        value = load(w, (_TEXEL + k,))
        store(w, (_TEXEL + k,), value * value * (0.7 + 0.3 * value))


@kernel
def _fetch(w: Array, textures: Array, i: int, texels: Array) -> None:
    first, width, channels = textures[i, FIRST], textures[i, WIDTH], textures[i, CHANNELS]
    step = np.uint64(channels >= 3)
    for k in range(TILE):
        at = np.uint64(first + channels * (int(w[_ROW + k]) * width + int(w[_COLUMN + k])))
        packed = texels[at] + (texels[at + step] << 8) + (texels[at + step + step] << 16)
        w[_X + k] = np.float32(np.int32(packed))  # 24 bits, so exact
    for c in range(3):
        mean = np.float32(textures[i, MEAN + c])
        for k in range(TILE):
            value = np.float32(np.int32((np.int32(w[_X + k]) >> (8 * c)) & 255))
            w[_TEXEL + c * TILE + k] = _BYTE * (value + w[_FADE + k] * (mean - value))
