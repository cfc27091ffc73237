"""`Rays`: a bundle that is fixed in a moving frame."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from haltere._util.checks import Array, number, numeric
from haltere._util.names import require_known
from haltere.physics.rays import culling
from haltere.physics.rays.layout import BLOCK, DIRECTION, FAR, IGNORE, NEAR, ORIGIN, RAY, TILE, WALL
from haltere.physics.rays.simd import aligned

MAX_RAYS = 1 << 24
_INSIDE = {"wall": WALL, "ignore": IGNORE, "block": BLOCK}
_SIDE = math.isqrt(TILE)


class Rays:
    """Rays in the axes of a frame, sorted once into tiles of neighbours.

    Args:
        directions: `(..., 3)`, of any length but zero. Results have the shape `(...)`.
        origins: Where they start; this broadcasts against `directions`.
        near, far: The stretch of each ray that sees: numbers, or one for each ray.
        inside: What a ray does about a shape that it starts in: hit its "wall" from within, as in
            `mj_ray`; "ignore" it, as a camera does; or let it "block" the ray at `near`.
        spread: The angle between neighbours in radians, to fade textures too fine to resolve.
        headlight: The direction in which the model's headlight shines; by default along each ray.
        glossy: Meshes have highlights.
        image: The shape is `(height, width)` and neighbours are adjacent, which spares the sort.
        grouped: The shape is `(groups, rays)`, and each group lies side by side in one tile.
    """

    def __init__(
        self,
        directions: ArrayLike,
        *,
        origins: ArrayLike = (0.0, 0.0, 0.0),
        near: ArrayLike = 0.0,
        far: ArrayLike = math.inf,
        inside: Literal["wall", "ignore", "block"] = "wall",
        spread: float = 0.0,
        headlight: ArrayLike | None = None,
        glossy: bool = False,
        image: bool = False,
        grouped: bool = False,
    ) -> None:
        aims, starts = _vectors("directions", directions), _vectors("origins", origins)
        try:
            self.shape: tuple[int, ...] = np.broadcast_shapes(aims.shape, starts.shape)[:-1]
        except ValueError:
            raise ValueError(
                f"origins of shape {starts.shape} do not fit directions of shape {aims.shape}"
            ) from None
        self.size = math.prod(self.shape)
        if not 1 <= self.size <= MAX_RAYS:
            raise ValueError(f"a bundle holds 1 to {MAX_RAYS:,} rays, not {self.size:,}")
        if image and len(self.shape) != 2:
            raise ValueError(f"an image's rays have shape (height, width), not {self.shape}")
        require_known("value of inside", [inside], _INSIDE)
        self.inside, self.spread = _INSIDE[inside], number("spread", spread, 0)
        self.glossy = glossy
        self.headlight = None
        if headlight is not None:
            self.headlight = _unit("headlight", _vectors("headlight", headlight)).reshape(3)

        table = np.empty((*self.shape, RAY), np.float32)
        table[..., ORIGIN : ORIGIN + 3] = starts
        table[..., DIRECTION : DIRECTION + 3] = _unit("directions", aims)
        for column, name, value in (NEAR, "near", near), (FAR, "far", far):
            if (given := numeric(name, value)).shape not in ((), self.shape):
                raise ValueError(f"{name} must be a number or of shape {self.shape}")
            table[..., column] = given
        table = table.reshape(self.size, RAY)
        if not ((table[:, NEAR] >= 0) & (table[:, NEAR] < table[:, FAR])).all():
            raise ValueError("rays need 0 <= near < far")

        if image:
            order = _blocks(*self.shape)
        else:
            each = self.shape[-1] if grouped else 1
            groups = _clusters(table.reshape(-1, each, RAY)[:, :, :NEAR].mean(axis=1), TILE // each)
            lanes = np.arange(TILE) % (TILE // each * each)
            order = groups[:, lanes // each] * each + lanes % each
        self.order: Array = order.astype(np.uint32)
        """`(tiles, TILE)`: the ray in each lane. Spare lanes repeat a neighbour."""
        self.tiles = aligned(1, len(order), RAY, TILE)
        self.tiles[0] = table.take(order, axis=0).swapaxes(1, 2)
        self.cones = culling.cones(self.tiles)
        self.cone = culling.whole_cone(self.tiles)


def _vectors(what: str, value: ArrayLike) -> Array:
    array = numeric(what, value)
    if array.shape[-1:] != (3,):
        raise ValueError(f"{what} must have shape (..., 3), got {array.shape}")
    if array.size > 3 * MAX_RAYS:
        raise ValueError(f"a bundle holds 1 to {MAX_RAYS:,} rays, not {array.size // 3:,}")
    if not np.isfinite(array).all():
        raise ValueError(f"{what} must be finite")
    return array.astype(np.float64, copy=False)


def _unit(what: str, vectors: Array) -> Array:
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    if not lengths.all():
        raise ValueError(f"{what} must not be zero")
    return vectors / lengths


def _blocks(height: int, width: int) -> Array:
    """Square tiles, in squares of four by four so that a group is compact too.

    Each tile is four squares, one for each packet of rays that walks a mesh's tree.
    """
    down, across = np.indices((-(-height // _SIDE), -(-width // _SIDE))).reshape(2, -1)
    by_group = np.lexsort((across // 4, down // 4))
    half = _SIDE // 2
    lower, right, row, column = np.indices((2, 2, half, half)).reshape(4, TILE)
    rows = np.minimum(down[by_group, None] * _SIDE + lower * half + row, height - 1)
    columns = np.minimum(across[by_group, None] * _SIDE + right * half + column, width - 1)
    return rows * width + columns


def _clusters(points: Array, room: int) -> Array:
    """Cut the bundle across its widest extent, again and again, at whole powers of two tiles."""
    # Origins that lie a whole bundle apart count for less than a modest turn, in any unit.
    points[:, :DIRECTION] /= 4 * np.ptp(points[:, :DIRECTION], axis=0).max() or 1
    tiles, pending = [], [np.arange(len(points))]
    while pending:
        part = pending.pop()
        if len(part) <= room:
            tiles.append(np.resize(part, room))
            continue
        own = points[part]
        cut = room << (((len(part) - 1) // room).bit_length() - 1)
        part = part[np.argsort(own[:, np.ptp(own, axis=0).argmax()], kind="stable")]
        pending += [part[cut:], part[:cut]]
    return np.array(tiles)
