"""The light at each hit, as in MuJoCo's OpenGL renderer, and the rays that find shadows."""

from collections.abc import Callable
from functools import partial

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
    load,
    load_three,
    root,
    some,
    store,
    store_three,
)
from haltere.physics.rays.layout import (
    AIM,
    ALONG_RAY,
    AMBIENT,
    CUTOFF,
    DIFFUSE,
    DIRECTION,
    DIRECTIONAL,
    DISTANCE,
    EXPONENT,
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
    SHEEN,
    SHININESS,
    SLANT,
    SPECULAR,
    SPOT,
    TILE,
)
from haltere.physics.rays.simd import aligned

_LIFT = 1e-4  # of the distance to a hit: how far above it a shadow ray starts
_SHARPEST = 128  # the exponent of a highlight whose shininess is 1
_FAINT = 7  # a highlight weaker than exp(-7) is left out


def stage(
    rays: Array,
    hits: Array,
    frames: Array,
    rows: Array,
    looks: Array,
    lights: Array,
    shaded: Array,
    out: Array,
) -> Callable[[], None]:
    """The call that fills `out` with the light at each hit.

    `shaded[i]` is 1 for the hits that are hidden from light `i`; later lights cast no shadow.
    """
    work = aligned(lights.shape[1], LIGHT), aligned(2, LANES)
    return partial(_illuminate, rays, hits, frames, rows, looks, lights, shaded, out, *work)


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
def _highlight(normal: Vector, to_light: Vector, to_eye: Vector, shininess: Lanes) -> Lanes:
    """Blinn's: a power of the cosine between the normal and the middle of the two directions."""
    middle = _plus(to_light, filled(1), to_eye)
    along = greater(_dot(normal, middle), 0)
    square, whole, exponent = along * along, _dot(middle, middle), _SHARPEST / 2 * shininess
    bright = exponent * (whole - square) < _FAINT * whole
    if not some(bright):  # as for most rays
        return filled(0)
    return choose(bright, _power(square, whole, exponent), 0)


@inlined
def _finish(
    hits: Array, e: int, t: int, k: int, looks: Array, row: int, work: Array
) -> tuple[Lanes, Lanes]:
    """The gloss and the shininess of the geoms that were hit."""
    geoms, first = load(hits, (e, t, GEOM, k)), hits[e, t, GEOM, k]
    if some((geoms < first) | (geoms > first)):
        for lane in range(LANES):
            g = np.uint64(max(int(hits[e, t, GEOM, k + lane]), 0))
            work[0, lane], work[1, lane] = looks[row, g, GLOSS], looks[row, g, SHININESS]
    else:
        store(work, (0, 0), filled(looks[row, int(first), GLOSS]))
        store(work, (1, 0), filled(looks[row, int(first), SHININESS]))
    return load(work, (0, 0)), load(work, (1, 0))


@kernel
def _illuminate(
    rays: Array,
    hits: Array,
    frames: Array,
    rows: Array,
    looks: Array,
    lights: Array,
    shaded: Array,
    out: Array,
    placed: Array,
    work: Array,
) -> None:
    parallel = rays[0, 0, ORIGIN, 0] != 0 or rays[0, 0, ORIGIN + 1, 0] != 0
    for e in range(len(hits)):
        row, glossy = rows[e] % len(looks), False
        for i in range(len(placed)):
            _place(lights[e, i], frames[e], placed[i])
            glossy |= out.shape[2] > SHEEN and sum(_three(placed, i, SPECULAR)) != 0
        for t in range(hits.shape[1]):
            for k in range(0, TILE, LANES):
                if not some(load(hits, (e, t, GEOM, k)) >= 0):  # `paint` needs no light for a miss
                    continue
                direction, point, normal = _surface(rays, hits, e, t, k)
                gloss = shininess = filled(0)
                total = sheen = to_eye = gloss, gloss, gloss
                if glossy:
                    gloss, shininess = _finish(hits, e, t, k, looks, row, work)
                    to_eye = _scaled(direction, filled(-1))
                    if parallel:  # OpenGL has the eye at the camera's origin even then
                        to_eye = _scaled(point, -1 / root(_dot(point, point)))
                for i in range(len(placed)):
                    to_light, share = _arriving(placed, i, direction, point)
                    lit = _dot(normal, to_light)
                    lit = abs(lit) if placed[i, KIND] == ALONG_RAY else greater(lit, 0)
                    if i < len(shaded):
                        lit = choose(load(shaded, (i, e, t, k)) > 0, 0, lit)
                    own = _plus(_three(placed, i, AMBIENT), lit, _three(placed, i, DIFFUSE))
                    total = _plus(total, share, own)
                    if glossy:
                        shine = gloss * share * _highlight(normal, to_light, to_eye, shininess)
                        sheen = _plus(sheen, choose(lit > 0, shine, 0), _three(placed, i, SPECULAR))
                store(out, (e, t, SLANT, k), abs(_dot(normal, direction)))
                store_three(out, e, t, 0, k, total)
                if out.shape[2] > SHEEN:
                    store_three(out, e, t, SHEEN, k, sheen)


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
