"""`CarriedMeshes`: the meshes that are fixed to a camera's own body, cast once.

A wrist camera sees its own gripper at the same pixels in every pose. Each environment takes the
remembered hits only if its meshes are placed, to the last bit, as they were for those hits. So a
result never depends on what was cast before, even where a task moves the camera on its body.
"""

from haltere._util.checks import Array
from haltere.physics.rays import culling
from haltere.physics.rays.bundle import Rays
from haltere.physics.rays.layout import MESH_HIT, SIZE, TILE
from haltere.physics.rays.scenery import Scenery
from haltere.physics.rays.shapes.meshes import NO_HITS, KnownHits
from haltere.physics.rays.simd import aligned
from haltere.physics.rays.tracing import Results, trace


class CarriedMeshes:
    """Remembers what one bundle meets of `geoms` in the first environment of a cast."""

    def __init__(self, geoms: Array) -> None:
        self._geoms = geoms
        self._cast_for: tuple[Rays, bytes] | None = None
        self._carried = NO_HITS

    def add_to(self, scenery: Scenery, rays: Rays, frames: Array) -> Scenery:
        """The scenery with those hits, cast anew if the meshes have moved in the frame."""
        meshes = scenery.meshes
        assert meshes is not None
        rows, frames = scenery.rows[:1], frames[:1]
        geometry = scenery.opaque().geometry._replace(geoms=self._geoms)
        place, shapes, _, _ = culling.stage(geometry, rows, frames, rays.cone, rays.cones[:, :0], 0)
        place()
        placed = shapes[0, self._geoms]
        wanted = rays, placed[:, :SIZE].tobytes() + meshes.assets.tobytes()
        if wanted != self._cast_for:
            hits = aligned(1, len(rays.order), MESH_HIT, TILE)
            trace(Scenery(rows, geometry, None, meshes, None), rays, frames, Results(tiled=hits), 1)
            self._cast_for, self._carried = wanted, KnownHits(self._geoms, placed, hits[0])
        return scenery._replace(meshes=meshes._replace(carried=self._carried))
