"""`Boxes`, and the built-in tiles that are made of them."""

import itertools
import math
from dataclasses import KW_ONLY, dataclass

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from haltere._util.checks import Array, number, numeric
from haltere.physics.terrain.solids import MAX_SOLIDS, Tile, rectangle

_SLACK = 1e-9  # m: 7 * 0.3 is not 2.1
_BELOW_STAIRS = 0.2  # m down to the height field, which a foot on the lowest tread must not reach


@dataclass(frozen=True)
class Boxes:
    """What a kind of terrain returns, in place of heights, for a tile with vertical edges.

    Args:
        boxes: A row `(x, y, length, width, top)` for each, in metres: its centre's offset from the
            tile's, its sides along x and y, and the height of its top. They may overlap.
        floor: The height of the ground on which they stand. Below 0, the tile is a pit with walls.
    """

    boxes: ArrayLike
    _: KW_ONLY
    floor: float = 0.0

    def tile(self, what: str, size: float, wall: float) -> Tile:
        """Checked, for a tile of this side. `what` names them in errors."""
        floor = number(f"the floor of {what}", self.floor, -mujoco.mjMAXVAL, 0)
        rows = numeric(what, self.boxes).astype(np.float64)
        rows = rows if rows.size else rows.reshape(0, 5)
        if rows.ndim != 2 or rows.shape[1] != 5:
            raise ValueError(f"{what} must be rows of (x, y, length, width, top), not {rows.shape}")
        require_few(len(rows))
        low, high = rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2
        for bad, why in (
            (~(abs(rows) <= mujoco.mjMAXVAL).all(axis=1), "is not finite, or is huge"),
            ((rows[:, 2:4] < 1e-4).any(axis=1), "needs a length and a width of 0.1 mm or more"),
            (np.maximum(-low, high).max(axis=1) > size / 2 + _SLACK, "reaches beyond its tile"),
            (rows[:, 4] <= floor, f"has its top no higher than the floor, {floor:g}"),
        ):
            if bad.any():
                raise ValueError(f"in {what}, the box {rows[bad.argmax()].tolist()} {why}")
        tops = list(map(rectangle, low[:, 0], high[:, 0], low[:, 1], high[:, 1], rows[:, 4]))
        if not floor:
            return Tile(0.0, tops)
        if not (np.maximum(low, -high) <= 0).all(axis=1).any():
            raise ValueError(f"{what} is a pit with no box at its centre, where robots start")
        return Tile(floor, tops + _ring(size / 2 - wall, size / 2), min(rows[:, 4].min(), 0))


def require_few(count: float) -> None:
    if count > MAX_SOLIDS:
        raise ValueError(
            f"the terrain would have over {MAX_SOLIDS:,} boxes and other solids, which is the "
            "limit: use fewer levels, smaller tiles or larger boxes"
        )


def stairs(size: float, platform: float, run: float, rise: float) -> Tile:
    """Square flights from the tile's edge to its platform, which is `rise` a step higher."""
    require_few((size - platform) / 2 / run)
    count = math.floor((size - platform) / 2 / run + _SLACK)
    halves = [half for i in range(count + 1) if (half := size / 2 - i * run) > _SLACK]
    if len(halves) < 2:
        raise ValueError(_no_room("stairs", "step_width"))
    if rise >= 0:
        return Tile(0.0, [_square(half, i * rise) for i, half in enumerate(halves) if i * rise])
    treads = enumerate(itertools.pairwise(halves))
    tops = [top for i, (outer, inner) in treads for top in _ring(inner, outer, i * rise)]
    lowest = (len(halves) - 1) * rise
    return Tile(lowest - _BELOW_STAIRS, [*tops, _square(halves[-1], lowest)])


def stones(
    size: float, platform: float, wall: float, depth: float, side: float, gap: float
) -> Tile:
    """A square grid of stones. Those that the platform reaches are one with it."""
    pitch = side + gap
    inner = math.ceil((platform + gap) / pitch - _SLACK)  # stones along the platform's side
    rings = math.floor((size / 2 - wall - (inner * pitch + gap) / 2) / pitch + _SLACK)
    if rings < 1:
        raise ValueError(_no_room("stones", "stone_size or gap_width"))
    count = inner + 2 * rings
    require_few(count**2 - inner**2)
    centres = (np.arange(count) - (count - 1) / 2) * pitch
    tops = [
        _square(side / 2) + np.array([x, y, 0])
        for x, y in itertools.product(centres, repeat=2)
        if max(abs(x), abs(y)) > inner * pitch / 2
    ]
    shore = _ring((count * pitch + gap) / 2, size / 2)
    return Tile(-depth, [_square((inner * pitch - gap) / 2), *tops, *shore], 0.0)


def gaps(size: float, platform: float, wall: float, depth: float, gap: float) -> Tile:
    """A trench all around the platform."""
    if platform / 2 + gap > size / 2 - wall + _SLACK:
        raise ValueError(_no_room("gaps", "gap_width"))
    return Tile(-depth, [_square(platform / 2), *_ring(platform / 2 + gap, size / 2)], 0.0)


def beams(size: float, platform: float, wall: float, depth: float, width: float) -> Tile:
    """A beam from each side of the platform to a shore along the tile's edge."""
    near, far, half = platform / 2, size / 2 - max(size / 12, wall), width / 2
    if far <= max(near, half):
        raise ValueError(_no_room("beams", "beam_width"))
    spans = _four_ways(rectangle(near, far, -half, half, 0.0))
    return Tile(-depth, [_square(near), *spans, *_ring(far, size / 2)], 0.0)


def _no_room(kind: str, option: str) -> str:
    return f"there is no room for {kind}: raise tile_size, or lower platform or {option}"


def _square(half: float, height: float = 0.0) -> Array:
    return rectangle(-half, half, -half, half, height)


def _ring(inner: float, outer: float, height: float = 0.0) -> list[Array]:
    """Four boxes that do not overlap, since a foot on two at once would meet twice as stiff."""
    return _four_ways(rectangle(inner, outer, -inner, outer, height))


def _four_ways(top: Array) -> list[Array]:
    """A box, turned by each right angle about the tile's centre."""
    (x0, y0, height), (x1, y1, _) = top[0], top[2]
    turned = (x0, x1, y0, y1), (-y1, -y0, x0, x1), (-x1, -x0, -y1, -y0), (y0, y1, -x1, -x0)
    return [rectangle(*edges, height) for edges in turned]
