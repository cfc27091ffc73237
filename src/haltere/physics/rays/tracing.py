"""Run the stages of a cast over pieces that fit the cache, on several threads."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere._util.threads import share_out
from haltere.physics.rays import culling
from haltere.physics.rays.bundle import Rays
from haltere.physics.rays.lanes import LANES, filled, floor, load, store
from haltere.physics.rays.layout import (
    AIM,
    BLACK_SKY,
    DIRECTIONAL,
    DISTANCE,
    GEOM,
    GROUP,
    IGNORE,
    KIND,
    ONWARD_RAY,
    RAY,
    SLANT,
    TILE,
)
from haltere.physics.rays.scenery import Appearance, Scenery
from haltere.physics.rays.search import Stage, search
from haltere.physics.rays.shading import blending, lighting, paint
from haltere.physics.rays.simd import aligned

MAX_CAST = 1 << 30
"""Rays in one cast, over all environments."""

_PIECE = 32 * GROUP  # tiles
_SMALL_PIECE = 6 * GROUP  # for senses that take turns with the physics, whose cache it spares
_PAIRS = 1 << 22  # of a tile and a geom in one piece, which bounds the list of candidates
_SHAPES = 1 << 13  # placed in one piece, unless one environment has more
_LAYERS = 16  # transparent surfaces that a ray sees, one behind another


class Results(NamedTuple):
    """`(environments, rays, ...)` arrays to fill. Those that are not wanted are `None`."""

    hits: tuple[Array, Array] | None = None
    """Distances and geoms."""
    colour: Array | None = None
    absorb: Callable[[Array, slice, slice], None] | None = None
    """Is handed the colours as `layout` has them, and which environments and tiles they are."""
    retouch: Callable[[Array, Array, Array], None] | None = None
    """Is handed tiles of rays, their opaque hits, and those hits' colours, which it may change."""
    tiled: Array | None = None
    """The hits as they are laid out in the stages, with their normals."""


def require_castable(environments: int, rays: int) -> None:
    if environments * rays > MAX_CAST:
        raise ValueError(
            f"{environments:,} environments of {rays:,} rays each exceed the limit of "
            f"{MAX_CAST:,} rays in one cast; use fewer rays, or fewer environments at a time"
        )


def trace(scenery: Scenery, rays: Rays, frames: Array, results: Results, threads: int) -> None:
    """Fill `results`. `frames` is `(environments, 4, 3)`: a rotation matrix, then a position."""

    def run(piece: tuple[slice, slice]) -> None:
        for stage in _stages_of_piece(scenery, rays, frames, results, *piece):
            stage()

    for stage in _aiming(scenery, rays, frames):
        stage()
    share_out(run, _pieces(scenery, rays, results, threads), threads)


def stages_of(scenery: Scenery, rays: Rays, frames: Array, results: Results) -> list[Stage]:
    """`trace` for a small cast that is made again and again: call each, in order.

    They read the arrays of `scenery` and `frames` as those then stand, and keep their work space.
    """
    pieces = _pieces(scenery, rays, results, 1)
    every = (_stages_of_piece(scenery, rays, frames, results, *piece) for piece in pieces)
    return [*_aiming(scenery, rays, frames), *itertools.chain(*every)]


def _aiming(scenery: Scenery, rays: Rays, frames: Array) -> list[Stage]:
    if rays.headlight is None or (look := scenery.appearance) is None:
        return []
    return [partial(_aim_headlight, frames, rays.headlight, look.lights)]


def _pieces(
    scenery: Scenery, rays: Rays, results: Results, threads: int
) -> list[tuple[slice, slice]]:
    """Which environments and which tiles go together."""
    count, tiles, geoms = len(scenery.rows), len(rays.order), max(len(scenery.geometry.kinds), 1)
    # Threads need long pieces, to spend their time outside the interpreter's lock.
    piece = _SMALL_PIECE if results.absorb is not None and threads == 1 else _PIECE
    room = max(GROUP, min(piece, _PAIRS // geoms // GROUP * GROUP))
    together = max(1, min(room // tiles, _SHAPES // geoms))
    return [
        (slice(e, e + together), slice(t, t + room))
        for e in range(0, count, together)
        for t in range(0, tiles, room)
    ]


def _stages_of_piece(
    scenery: Scenery, rays: Rays, frames: Array, results: Results, envs: slice, part: slice
) -> list[Stage]:
    rows, frames = scenery.rows[envs], frames[envs]
    tiles, order, look = rays.tiles[:, part], rays.order[part], scenery.appearance
    bounds = rays.cone, rays.cones[:, part.start // GROUP : part.stop // GROUP]
    normals = look is not None or results.tiled is not None
    opaque = scenery.opaque()
    stages, hits, shapes = search(opaque, rows, frames, tiles, bounds, rays.inside, normals, part)
    if results.hits is not None:
        distance, geom = results.hits[0][envs], results.hits[1][envs]
        stages.append(partial(_scatter, hits, order, len(order) == len(rays.order), distance, geom))
    if results.tiled is not None:
        stages.append(partial(np.copyto, results.tiled[envs, part], hits))
    if look is None:
        return stages
    lights = look.lights[envs]
    shaded = np.empty((look.shadows, *hits.shape[:2], TILE), np.float32)
    if look.shadows:
        stages.append(partial(_shade, scenery, rows, frames, tiles, hits, lights, shaded))
    view = _View(rays, tiles, rows, frames, lights)
    colouring, light = _colouring(view, scenery, look, hits, shapes, shaded)
    stages += colouring
    if results.retouch is not None:
        stages.append(partial(results.retouch, tiles, hits, light))
    if look.layers is not None:
        stages.append(_seeing_through(view, scenery, look.layers[1], look, bounds, hits, light))
    if results.absorb is not None:
        stages.append(partial(results.absorb, light, envs, part))
    if (colour := results.colour) is not None:
        scatter = _scatter_bytes if colour.dtype == np.uint8 else _scatter_colours
        stages.append(partial(scatter, light, order, colour[envs]))
    return stages


class _View(NamedTuple):
    """A piece of a cast: some tiles of the rays, in some environments."""

    rays: Rays
    tiles: Array
    rows: Array
    frames: Array
    lights: Array


def _colouring(
    view: _View, scenery: Scenery, look: Appearance, hits: Array, shapes: Array, shaded: Array
) -> tuple[list[Stage], Array]:
    """The stages that light and paint some hits, and the colours that they fill."""
    rays, tiles, rows, frames, lights = view
    light = aligned(*hits.shape[:2], SLANT + 1, TILE)
    lit = lighting.Lit(tiles, hits, frames, lights, shaded, light)
    kinds = scenery.geometry.kinds
    surfaces = kinds, look.has_uv, look.looks, look.textures, look.texels, look.sky
    spread, work = np.float32(rays.spread), aligned(paint.WORK)
    return [
        *lighting.stages(lit, rows, look.looks, shapes, scenery.meshes, rays.glossy),
        partial(paint.paint, tiles, hits, shapes, frames, rows, *surfaces, spread, light, work),
    ], light


def _seeing_through(
    view: _View,
    scenery: Scenery,
    transparent: Array,
    look: Appearance,
    bounds: tuple[Array, Array],
    behind: Array,
    colours: Array,
) -> Stage:
    """Lay the transparent surfaces over `colours`, finding them one behind another."""
    onward = aligned(*behind.shape[:2], ONWARD_RAY, TILE)
    glass = scenery.showing(transparent)
    finding, hits, shapes = search(glass, view.rows, view.frames, onward, bounds, IGNORE, True)
    unshaded = np.empty((0, *hits.shape[:2], TILE), np.float32)
    skyless = look._replace(sky=BLACK_SKY)
    colouring, layer = _colouring(view, glass, skyless, hits, shapes, unshaded)
    sums = aligned(*hits.shape[:2], blending.SUMS, TILE)

    def see_through() -> None:
        blending.begin(view.tiles, behind, onward, sums)
        for _ in range(_LAYERS):
            for stage in finding + colouring:
                stage()
            if not blending.add_layer(hits, layer, view.rows, look.looks, onward, sums):
                break
        blending.finish(sums, colours)

    return see_through


def _shade(
    scenery: Scenery,
    rows: Array,
    frames: Array,
    tiles: Array,
    hits: Array,
    lights: Array,
    shaded: Array,
) -> None:
    """For each light that casts a shadow, whether something hides it from each hit."""
    feelers = aligned(*hits.shape[:2], RAY, TILE)
    for index in range(len(shaded)):
        lighting.shadow_rays(tiles, hits, frames, lights, index, feelers)
        bounds = culling.everywhere(), culling.cones(feelers)
        stages, blockers, _ = search(scenery, rows, frames, feelers, bounds, IGNORE, False)
        for stage in stages:
            stage()
        shaded[index] = blockers[:, :, GEOM] >= 0


@kernel
def _aim_headlight(frames: Array, aim: Array, lights: Array) -> None:
    for e in range(len(frames)):
        lights[e, -1, KIND] = DIRECTIONAL
        for i in range(3):
            x, y, z = frames[e, i, 0], frames[e, i, 1], frames[e, i, 2]
            lights[e, -1, AIM + i] = x * aim[0] + y * aim[1] + z * aim[2]


@kernel
def _scatter(hits: Array, order: Array, whole: bool, distance: Array, geom: Array) -> None:
    for e in range(len(hits)):
        if whole:  # in order, memory comes into the cache far sooner than ray by ray
            distance[e], geom[e] = 0, 0
        for t in range(len(order)):
            for k in range(TILE):
                at = order[t, k]
                distance[e, at], geom[e, at] = hits[e, t, DISTANCE, k], hits[e, t, GEOM, k]


@kernel
def _scatter_colours(colours: Array, order: Array, out: Array) -> None:
    for e in range(len(colours)):
        for t in range(len(order)):
            for k in range(TILE):
                for c in range(3):
                    out[e, order[t, k], c] = colours[e, t, c, k]


@kernel
def _scatter_bytes(colours: Array, order: Array, out: Array) -> None:
    packed = np.empty(TILE, np.float32)  # 24 bits each, so exact
    for e in range(len(colours)):
        image = out[e].reshape(-1)
        for t in range(len(order)):
            for k in range(0, TILE, LANES):
                total = filled(0)
                for c in range(3):
                    total = total + floor(load(colours, (e, t, c, k)) * 255 + 0.5) * 256**c
                store(packed, (k,), total)
            for k in range(TILE):
                at, bits = 3 * np.int64(order[t, k]), np.int32(packed[k])
                for c in range(3):
                    image[np.uint64(at + c)] = bits >> 8 * c
