"""`MeshTerrain`: a kind of tile from a mesh file.

MuJoCo collides a mesh as its convex hull, which would fill every hollow. So the mesh becomes
convex solids, one under each flat face, or if those are too many, a part of the height field.
"""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import mujoco
import numpy as np

from haltere._util.checks import Array, numeric, positive
from haltere._util.names import require_known
from haltere.physics.files.meshes.cache import Conversion
from haltere.physics.files.meshes.triangles import TURNS, joined
from haltere.physics.files.text import check_size
from haltere.physics.terrain.faces import convex_tops, raise_to
from haltere.physics.terrain.solids import MAX_SOLIDS, Tile, rectangle

FEW_FACES = 250
"""Up to so many, a mesh keeps its edges by default."""
_SLACK = 1e-5  # m


@dataclass(frozen=True)
class MeshTerrain:
    """A mesh file as a kind of terrain. Each level has its heights times that level's difficulty.

    Only the surface that is seen from above is kept: all that lies under it is solid.

    Args:
        path: An STL, OBJ, DAE, PLY or glTF file.
        scale: Metres for each of the file's units: 0.001 for millimetres.
        up_axis: "x", "y" or "z". By default "z", or what a DAE or glTF file says.
        origin: The point of the file, in its own units and axes, that lies at the tile's centre and
            at height 0. By default the middle of the mesh, as low as its lowest point.
        sharp: Whether each flat face is a solid of its own, with exact edges. If not, the mesh is
            sampled at the terrain's resolution. By default it is sharp up to 250 faces.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    scale: float = 1.0
    up_axis: str | None = None
    origin: Sequence[float] | None = None
    sharp: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise ValueError(f"path must be the path of a mesh file, got {self.path!r:.80}")
        positive("scale", self.scale)
        if self.up_axis is not None:
            require_known("up_axis", [self.up_axis], TURNS)
        if not isinstance(self.sharp, bool | None):
            raise ValueError(f"sharp must be True, False or None, got {self.sharp!r:.80}")
        if self.origin is not None:
            origin = numeric("origin", self.origin)
            if origin.shape != (3,) or not np.isfinite(origin).all():
                raise ValueError(f"origin must be three finite numbers, got {self.origin!r:.80}")

    @property
    def name(self) -> str:
        """The file's name without its suffix."""
        return Path(self.path).stem

    def tile(self, size: float, cells: int) -> Tile:
        """At difficulty 1, for a tile of this side and so many cells along it."""
        triangles = self._triangles()
        low, high = triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1))
        if (needed := 2 * max(*-low[:2], *high[:2])) > size + _SLACK:
            raise ValueError(
                f"the mesh {self.path} needs a tile of {needed:.6g} m, and tile_size is {size:g}: "
                "raise that, or give MeshTerrain a scale, such as 0.001 for millimetres"
            )
        if not abs(triangles[..., 2]).max() <= mujoco.mjMAXVAL:
            raise ValueError(f"the heights of the mesh {self.path} are huge")
        floor = min(low[2], 0.0)
        if self.sharp is not False:
            tops = convex_tops(triangles, floor, MAX_SOLIDS if self.sharp else FEW_FACES)
            if tops is not None:
                return Tile(floor, tops + _surround(low, high, size / 2) if floor else tops)
            if self.sharp:
                raise ValueError(
                    f"the mesh {self.path} has too many faces for sharp=True: simplify it, or "
                    "leave that out and have it sampled at the terrain's resolution"
                )
        side = np.linspace(-size / 2, size / 2, cells + 1)
        along, across = ((low[i] <= side) & (side <= high[i]) for i in range(2))
        heights = np.where(across[:, None] & along, floor, 0.0)
        triangles[..., :2] = (triangles[..., :2] / size + 0.5) * cells
        raise_to(heights, triangles)
        return Tile(heights)

    def _triangles(self) -> Array:
        """`(n, 3, 3)`, upright and in metres from the tile's centre."""
        file = Path(self.path).expanduser().absolute()
        if not file.is_file():
            raise FileNotFoundError(f"no mesh file at {file}")
        check_size(file)
        # These load Pillow and trimesh, which is slow.
        from haltere.physics.files.meshes.companions import Companions
        from haltere.physics.files.meshes.converting import read_mesh

        companions = Companions(file, Conversion())
        pieces, up = read_mesh(file, companions)
        if companions.lost_shapes:
            raise ValueError(f"cannot read {companions.lost_shapes} of the shapes in {file}")
        turn = TURNS[self.up_axis or up][:3, :3]
        triangles = joined(pieces).corners.astype(np.float64) @ turn.T
        if self.origin is None:
            low, high = triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1))
            origin = np.append((low + high)[:2] / 2, low[2])
        else:
            origin = turn @ np.asarray(self.origin, np.float64)
        return (triangles - origin) * self.scale


def _surround(low: Array, high: Array, half: float) -> list[Array]:
    """Boxes that fill the tile up to height 0, around a mesh that reaches below that."""
    sides = (
        (-half, low[0], -half, half),
        (high[0], half, -half, half),
        (low[0], high[0], -half, low[1]),
        (low[0], high[0], high[1], half),
    )
    return [
        rectangle(x0, x1, y0, y1, 0.0) for x0, x1, y0, y1 in sides if min(x1 - x0, y1 - y0) > 1e-4
    ]
