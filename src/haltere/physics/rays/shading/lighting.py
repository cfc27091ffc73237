"""The light at each hit, as in MuJoCo's OpenGL renderer, and the rays that find shadows.

Primitives are matt, and lit at each hit. A mesh is lit at the corners of its triangles, as OpenGL
lights it, and has highlights. Lighting it at each hit would put a bright spot on every flat face.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere.physics.rays.lanes import (
    LANES,
    Lanes,
    Operand,
    Point,
    Vector,
    choose,
    filled,
    greater,
    inlined,
    lesser,
    load,
    load_three,
    root,
    some,
    store,
    store_three,
    store_where,
)
from haltere.physics.rays.layout import (
    AIM,
    ALONG_RAY,
    AMBIENT,
    COLOUR,
    CUTOFF,
    DIFFUSE,
    DIRECTION,
    DIRECTIONAL,
    DISTANCE,
    EMISSION,
    EXPONENT,
    FACE,
    FALLOFF,
    FAR,
    GEOM,
    GLOSS,
    KIND,
    LIGHT,
    NEAR,
    NORMAL,
    ORIGIN,
    POSITION,
    SHININESS,
    SLANT,
    SPECULAR,
    SPOT,
    TILE,
    WEIGHTS,
)
from haltere.physics.rays.shapes.meshes import Meshes
from haltere.physics.rays.shapes.placed import in_frame, placement_of, point_of
from haltere.physics.rays.simd import F, aligned

_LIFT = 1e-4  # of the distance to a hit: how far above it a shadow ray starts
_SHARPEST = 128  # the exponent of a highlight whose shininess is 1
_FAINT = 7  # a highlight weaker than exp(-7) is left out


class Lit(NamedTuple):
    """What both kinds of lighting read, and `out`, which they fill."""

    rays: Array
    hits: Array
    frames: Array
    lights: Array
    shaded: Array
    """`shaded[i]` is 1 for the hits that are hidden from light `i`; later lights cast no shadow."""
    out: Array


def stages(
    lit: Lit, rows: Array, looks: Array, shapes: Array, meshes: Meshes | None, glossy: bool
) -> list[Callable[[], None]]:
    placed = aligned(lit.lights.shape[1], LIGHT)
    if meshes is None:
        return [partial(_illuminate, *lit, placed)]
    forest = meshes.forest
    triangles = meshes.assets, forest.firsts, forest.corners, forest.shading
    work = aligned(1, 3, 6, LANES)
    colour = partial(
        _colour_meshes, *lit, placed, rows, looks, shapes, *triangles, work, glossy=glossy
    )
    return [partial(_illuminate, *lit, placed), colour]


@kernel
def _place(light: Array, frame: Array, out: Array) -> None:
    """Copy a light, with its position and direction in the frame."""
    for i in range(LIGHT):
        out[i] = light[i]
    x, y, z = light[POSITION], light[POSITION + 1], light[POSITION + 2]
    x, y, z = x - frame[3, 0], y - frame[3, 1], z - frame[3, 2]
    u, v, w = light[AIM], light[AIM + 1], light[AIM + 2]
    for c in range(3):
        out[POSITION + c] = frame[0, c] * x + frame[1, c] * y + frame[2, c] * z
        out[AIM + c] = frame[0, c] * u + frame[1, c] * v + frame[2, c] * w
    if light[KIND] != SPOT:
        out[CUTOFF], out[EXPONENT] = -2, 0


@inlined
def _three(lights: Array, i: int, column: int) -> Point:
    return lights[i, column], lights[i, column + 1], lights[i, column + 2]


@inlined
def _dot(a: Vector, b: Point) -> Lanes:
    """Not fused, unlike `placed.dot`: its rounding is in the images that policies learned from."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _scaled(a: Point, scale: Lanes) -> Vector:
    return a[0] * scale, a[1] * scale, a[2] * scale


@inlined
def _plus(a: Point, scale: Lanes, b: Point) -> Vector:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@inlined
def _surface(rays: Array, hits: Array, e: int, t: int, k: int) -> tuple[Vector, Vector, Vector]:
    """Each ray's direction, the point that it hit, and the unit normal on the ray's side."""
    own = e if len(rays) > 1 else 0
    direction = load_three(rays, own, t, DIRECTION, k)
    point = _plus(load_three(rays, own, t, ORIGIN, k), load(hits, (e, t, DISTANCE, k)), direction)
    normal = load_three(hits, e, t, NORMAL, k)
    scale = 1 / root(_dot(normal, normal))
    # Smooth normals lean a little away at a mesh's outline, which is not its far side.
    scale = choose(_dot(normal, direction) * scale > 0.2, -scale, scale)
    return direction, point, _scaled(normal, scale)


@inlined
def _power(x: Lanes, over: Operand, exponent: Operand) -> Lanes:
    """`(x / over) ** exponent` to within 1% of full scale."""
    s = (x - over) / (x + over)
    y = greater(1 + exponent * s * (1 + s * s * (1 / 3)) * (2 / 64), 0)
    for _ in range(6):
        y = y * y
    return y


@inlined
def _arriving(lights: Array, i: int, direction: Vector, point: Vector) -> tuple[Vector, Lanes]:
    """The direction to a light, and the share of it that arrives."""
    aim = _three(lights, i, AIM)
    if lights[i, KIND] == ALONG_RAY:
        return _scaled(direction, filled(-1)), filled(1)
    if lights[i, KIND] == DIRECTIONAL:
        return _scaled(aim, filled(-1)), filled(1)
    offset = _plus(_three(lights, i, POSITION), filled(-1), point)
    distance = root(_dot(offset, offset))
    to_light = _scaled(offset, 1 / distance)
    on_axis = -_dot(to_light, aim)
    a, b, c = _three(lights, i, FALLOFF)
    share = _power(abs(on_axis), 1, lights[i, EXPONENT]) / (a + distance * (b + distance * c))
    return to_light, choose(on_axis >= lights[i, CUTOFF], share, 0)


@inlined
def _highlight(normal: Vector, to_light: Vector, to_eye: Vector, shininess: F) -> Lanes:
    """Blinn's: a power of the cosine between the normal and the middle of the two directions."""
    middle = _plus(to_light, filled(1), to_eye)
    along = greater(_dot(normal, middle), 0)
    square, whole, exponent = along * along, _dot(middle, middle), filled(_SHARPEST / 2 * shininess)
    bright = exponent * (whole - square) < _FAINT * whole
    if not some(bright):  # as for most rays
        return filled(0)
    return choose(bright, _power(square, whole, exponent), 0)


@inlined
def _incidence(
    lights: Array, i: int, normal: Vector, to_light: Vector, shaded: Array, e: int, t: int, k: int
) -> Lanes:
    """The cosine at which a light falls on the surface, or 0 if it does not."""
    cosine = _dot(normal, to_light)
    cosine = abs(cosine) if lights[i, KIND] == ALONG_RAY else greater(cosine, 0)
    return choose(load(shaded, (i, e, t, k)) > 0, 0, cosine) if i < len(shaded) else cosine


@inlined
def _diffuse(lights: Array, i: int, cosine: Lanes) -> Vector:
    return _plus(_three(lights, i, AMBIENT), cosine, _three(lights, i, DIFFUSE))


@kernel
def _illuminate(
    rays: Array, hits: Array, frames: Array, lights: Array, shaded: Array, out: Array, placed: Array
) -> None:
    for e in range(len(hits)):
        for i in range(len(placed)):
            _place(lights[e, i], frames[e], placed[i])
        for t in range(hits.shape[1]):
            for k in range(0, TILE, LANES):
                if not some(load(hits, (e, t, GEOM, k)) >= 0):  # `paint` needs no light for a miss
                    continue
                direction, point, normal = _surface(rays, hits, e, t, k)
                total = filled(0), filled(0), filled(0)
                for i in range(len(placed)):
                    to_light, share = _arriving(placed, i, direction, point)
                    cosine = _incidence(placed, i, normal, to_light, shaded, e, t, k)
                    total = _plus(total, share, _diffuse(placed, i, cosine))
                store_three(out, e, t, 0, k, total)
                store(out, (e, t, SLANT, k), abs(_dot(normal, direction)))


@kernel
def _colour_meshes(
    rays: Array,
    hits: Array,
    frames: Array,
    lights: Array,
    shaded: Array,
    out: Array,
    placed: Array,
    rows: Array,
    looks: Array,
    shapes: Array,
    assets: Array,
    firsts: Array,
    corners: Array,
    shading: Array,
    work: Array,
    glossy: bool,
) -> None:
    for e in range(len(hits)):
        row = rows[e] % len(looks)
        for i in range(len(placed)):
            _place(lights[e, i], frames[e], placed[i])
        for t in range(hits.shape[1]):
            for k in range(0, TILE, LANES):
                on_mesh = load(hits, (e, t, FACE, k)) >= 0
                left, lane = choose(on_mesh, load(hits, (e, t, GEOM, k)), -1), k
                while some(left >= 0):
                    g, lane = int(hits[e, t, GEOM, lane]), lane + 1
                    mine = (left == g) & (left >= 0)
                    if not some(mine):
                        continue
                    left = choose(mine, -1, left)
                    _gather_corners(hits, e, t, k, g, firsts[assets[g], 1], corners, shading, work)
                    s, tint = placement_of(shapes, e, g), point_of(looks, row, g, COLOUR)
                    glow, shininess = filled(looks[row, g, EMISSION]), looks[row, g, SHININESS]
                    gloss = looks[row, g, GLOSS] if glossy else np.float32(0)
                    direction, _, facing = _surface(rays, hits, e, t, k)
                    side = choose(_dot(facing, load_three(hits, e, t, NORMAL, k)) < 0, -1, 1)
                    v, w = load(hits, (e, t, WEIGHTS, k)), load(hits, (e, t, WEIGHTS + 1, k))
                    colour = filled(0), filled(0), filled(0)
                    for corner in range(3):
                        point = _plus(load_three(work, 0, corner, 0, 0), filled(-1), s[3])
                        point = in_frame(point, s)
                        normal = _scaled(in_frame(load_three(work, 0, corner, 3, 0), s), side)
                        to_eye = _scaled(point, -1 / root(_dot(point, point)))
                        total, sheen = (glow, glow, glow), (filled(0), filled(0), filled(0))
                        for i in range(len(placed)):
                            to_light, share = _arriving(placed, i, direction, point)
                            cosine = _incidence(placed, i, normal, to_light, shaded, e, t, k)
                            total = _plus(total, share, _diffuse(placed, i, cosine))
                            shine = gloss * share * _highlight(normal, to_light, to_eye, shininess)
                            shine = choose(cosine > 0, shine, 0)
                            sheen = _plus(sheen, shine, _three(placed, i, SPECULAR))
                        weight = v if corner == 1 else w if corner == 2 else 1 - v - w
                        colour = _plus(colour, weight, _tinted(total, tint, sheen))
                    store_where(mine, out, (e, t, 0, k), colour[0])
                    store_where(mine, out, (e, t, 1, k), colour[1])
                    store_where(mine, out, (e, t, 2, k), colour[2])


@inlined
def _gather_corners(
    hits: Array,
    e: int,
    t: int,
    k: int,
    g: int,
    first: int,
    corners: Array,
    shading: Array,
    work: Array,
) -> None:
    """The positions and normals of each ray's triangle. A ray that missed `g` gets the first."""
    for lane in range(LANES):
        face = int(hits[e, t, FACE, k + lane]) if hits[e, t, GEOM, k + lane] == g else 0
        f = np.uint64(first + face)
        for corner in range(3):
            for c in range(3):
                work[0, corner, c, lane] = corners[f, corner, c]
                work[0, corner, 3 + c, lane] = shading[f, corner, c]


@inlined
def _tinted(light: Vector, tint: Point, sheen: Vector) -> Vector:
    return (
        lesser(light[0] * tint[0] + sheen[0], 1),
        lesser(light[1] * tint[1] + sheen[1], 1),
        lesser(light[2] * tint[2] + sheen[2], 1),
    )


@kernel
def shadow_rays(
    rays: Array, hits: Array, frames: Array, lights: Array, index: int, out: Array
) -> None:
    """Fill `out` with a ray from each hit to one light."""
    light = np.empty((1, LIGHT), np.float32)
    for e in range(len(hits)):
        _place(lights[e, index], frames[e], light[0])
        for t in range(hits.shape[1]):
            for k in range(0, TILE, LANES):
                _, point, normal = _surface(rays, hits, e, t, k)
                start = _plus(point, _LIFT * load(hits, (e, t, DISTANCE, k)), normal)
                to_light, far = _scaled(_three(light, 0, AIM), filled(-1)), filled(np.inf)
                if light[0, KIND] != DIRECTIONAL:
                    offset = _plus(_three(light, 0, POSITION), filled(-1), start)
                    far = root(_dot(offset, offset))
                    to_light = _scaled(offset, 1 / far)
                store_three(out, e, t, ORIGIN, k, start)
                store_three(out, e, t, DIRECTION, k, to_light)
                store(out, (e, t, NEAR, k), filled(0))
                store(out, (e, t, FAR, k), far)
            # A miss gets a ray of no length beside its neighbours, which keeps their cone tight.
            neighbour = -1
            for k in range(TILE):
                neighbour = k if hits[e, t, GEOM, k] >= 0 else neighbour
            for k in range(TILE):
                if hits[e, t, GEOM, k] < 0:
                    for c in range(NEAR):
                        own = rays[e % len(rays), t, c, k]
                        out[e, t, c, k] = own if neighbour < 0 else out[e, t, c, neighbour]
                    out[e, t, FAR, k] = 0
