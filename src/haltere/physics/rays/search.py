"""The stages that find what each ray meets first."""

from collections.abc import Callable
from functools import partial

from haltere._util.checks import Array
from haltere.physics.rays import culling
from haltere.physics.rays.layout import HIT, MESH_HIT, TILE
from haltere.physics.rays.scenery import Scenery
from haltere.physics.rays.shapes import height_fields, meshes, primitives
from haltere.physics.rays.simd import aligned

Stage = Callable[[], None]


def search(
    scenery: Scenery,
    rows: Array,
    frames: Array,
    tiles: Array,
    bounds: tuple[Array, Array],
    inside: int,
    normals: bool,
    part: slice | None = None,
) -> tuple[list[Stage], Array, Array]:
    """The stages, and the hits and the placed shapes that they fill.

    `bounds` has the cone of all the rays, and those of the tiles. If the tiles are a `part` of the
    bundle that the scenery's carried meshes were cast for, those are not cast again.
    """
    count = tiles.shape[1]
    cull, shapes, starts, listed = culling.stage(scenery.geometry, rows, frames, *bounds, count)
    hits = aligned(len(rows), count, HIT if scenery.meshes is None else MESH_HIT, TILE)
    shared = tiles, scenery.geometry.kinds, shapes, starts, listed, inside, hits
    stages: list[Stage] = [cull]
    stages.append(partial(primitives.intersect, *shared, normals))
    if scenery.height_fields is not None:
        stages.append(partial(height_fields.intersect, *shared, rows, *scenery.height_fields))
    if scenery.meshes is not None:
        stages.append(meshes.stage(scenery.meshes, part, shared, normals))
    return stages, hits, shapes
