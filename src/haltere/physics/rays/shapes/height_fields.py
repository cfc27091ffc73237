"""Rays against height fields, one ray at a time, after the primitives."""

import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere.physics.rays.layout import (
    BLOCK,
    DIRECTION,
    DISTANCE,
    GEOM,
    HFIELD,
    IGNORE,
    NEAR,
    NORMAL,
    OFFSET,
    ORIGIN,
    TILE,
)
from haltere.physics.rays.source import Source, frozen

Vector = tuple[float, float, float]

_PATCH = 8  # cells along a side of the patches that a ray may pass over at once
_TINY = 1e-30


def grids_of(source: Source) -> tuple[Array, ...]:
    """What `intersect` needs of a model."""
    model = source.compiled
    patches = -(-(model.hfield_nrow - 1) // _PATCH) * -(-(model.hfield_ncol - 1) // _PATCH)
    columns = model.hfield_nrow, model.hfield_ncol, model.hfield_adr, np.cumsum(patches) - patches
    grids = np.stack(columns, axis=1).astype(np.int64)
    heights = frozen(source.current("hfield_data"))
    ceilings = np.zeros((len(heights), patches.sum()), np.float32)
    _find_ceilings(grids, heights, ceilings)
    return (
        frozen(model.geom_dataid),
        grids,
        frozen(source.current("hfield_size")),
        heights,
        ceilings,
    )


@kernel
def _find_ceilings(grids: Array, heights: Array, ceilings: Array) -> None:
    for e in range(len(heights)):
        for h in range(len(grids)):
            rows, columns, first, at = grids[h, 0], grids[h, 1], grids[h, 2], grids[h, 3]
            for top in range(0, rows - 1, _PATCH):
                for left in range(0, columns - 1, _PATCH):
                    for r in range(top, min(top + _PATCH + 1, rows)):
                        for c in range(left, min(left + _PATCH + 1, columns)):
                            height = heights[e, first + r * columns + c]
                            ceilings[e, at] = max(ceilings[e, at], height)
                    at += 1


@kernel
def _turned(s: Array, rays: Array, row: int, k: int) -> Vector:
    """A vector of the frame in a shape's axes."""
    a, b, c = np.float64(rays[row, k]), np.float64(rays[row + 1, k]), np.float64(rays[row + 2, k])
    return (
        s[0] * a + s[1] * b + s[2] * c,
        s[3] * a + s[4] * b + s[5] * c,
        s[6] * a + s[7] * b + s[8] * c,
    )


@kernel
def _record(hits: Array, k: int, s: Array, geom: int, t: float, normal: Vector) -> None:
    hits[DISTANCE, k], hits[GEOM, k] = t, geom
    for i in range(3):
        hits[NORMAL + i, k] = s[i] * normal[0] + s[3 + i] * normal[1] + s[6 + i] * normal[2]


@kernel
def _rate(step: float) -> float:
    return 1 / (step if abs(step) > _TINY else _TINY)


@kernel
def _slab(start: float, rate: float, low: float, high: float) -> tuple[float, float]:
    a, b = (low - start) * rate, (high - start) * rate
    return (a, b) if a < b else (b, a)


@kernel
def _index(x: float, low: int, high: int) -> int:
    return (int(x) if x < high else high) if x > low else low  # NaN gives `low`


@kernel
def intersect(
    rays: Array,
    kinds: Array,
    shapes: Array,
    starts: Array,
    listed: Array,
    inside: int,
    hits: Array,
    rows: Array,
    assets: Array,
    grids: Array,
    sizes: Array,
    heights: Array,
    ceilings: Array,
) -> None:
    """Put height fields into `hits` where they are nearer than what is there."""
    for e in range(len(hits)):
        for t in range(hits.shape[1]):
            for i in range(starts[e, t], starts[e, t + 1]):
                g = listed[i]
                if kinds[g] == HFIELD:
                    h, own = assets[g], rows[e] % len(heights)
                    _height_field(
                        rays[e % len(rays), t],
                        shapes[e, g],
                        g,
                        inside,
                        hits[e, t],
                        sizes[rows[e] % len(sizes), h],
                        grids[h, 0],
                        grids[h, 1],
                        heights[own, grids[h, 2] :],
                        ceilings[own, grids[h, 3] :],
                    )


@kernel
def _facet(heights: Array, at: int, columns: int, lower: bool) -> Vector:
    """A cell's first height, and the slopes of its triangle below or above the diagonal."""
    first, last = np.float64(heights[np.uint64(at)]), heights[np.uint64(at + columns + 1)]
    corner = np.float64(heights[np.uint64(at + (1 if lower else columns))])
    before, after = corner - first, last - corner
    return first, before if lower else after, after if lower else before


@kernel
def _height_field(
    rays: Array,
    s: Array,
    geom: int,
    inside: int,
    hits: Array,
    size: Array,
    rows: int,
    columns: int,
    heights: Array,
    ceilings: Array,
) -> None:
    """Walk each ray over the grid, in units of cells, until it changes sides of the surface."""
    sx, sy, sz = (columns - 1) / (2 * size[0]), (rows - 1) / (2 * size[1]), 1 / size[2]
    across, down = (columns + _PATCH - 2) // _PATCH, (rows + _PATCH - 2) // _PATCH
    x_shift, y_shift, base = s[OFFSET] + size[0], s[OFFSET + 1] + size[1], -size[3] * sz
    for k in range(TILE):
        (x, y, z), (dx, dy, dz) = _turned(s, rays, ORIGIN, k), _turned(s, rays, DIRECTION, k)
        x, y, z = (x + x_shift) * sx, (y + y_shift) * sy, (z + s[OFFSET + 2]) * sz
        dx, dy, dz = dx * sx, dy * sy, dz * sz
        if dx == 0 and dy == 0 and dz < 0:  # a height scan's ray, which stays in one cell
            if not (0 <= x <= columns - 1 and 0 <= y <= rows - 1):
                continue
            c, r = min(int(x), columns - 2), min(int(y), rows - 2)
            h00, gx, gy = _facet(heights, r * columns + c, columns, x - c > y - r)
            t = (h00 + gx * (x - c) + gy * (y - r) - z) / dz
            if t >= rays[NEAR, k]:
                if t < hits[DISTANCE, k]:
                    _record(hits, k, s, geom, t, (-gx * sx, -gy * sy, sz))
                continue
        rx, ry = _rate(dx), _rate(dy)
        (x0, x1), (y0, y1) = _slab(x, rx, 0.0, columns - 1.0), _slab(y, ry, 0.0, rows - 1.0)
        z0, z1 = _slab(z, _rate(dz), base, 1.001)
        enter, leave = max(x0, y0, z0), min(x1, y1, z1)
        t, end = max(enter, rays[NEAR, k]), min(leave, hits[DISTANCE, k])
        if not t < end:
            continue
        bx = _index(x + t * dx, 0, columns - 2) // _PATCH
        by = _index(y + t * dy, 0, rows - 2) // _PATCH
        ux, uy = int(rx > 0), int(ry > 0)
        begin, below, found, nx, ny, nz = t, False, False, 0.0, 0.0, 0.0
        while not found and t < end and 0 <= bx < across and 0 <= by < down:
            tx, ty = ((bx + ux) * _PATCH - x) * rx, ((by + uy) * _PATCH - y) * ry
            stop = min(tx, ty, end)
            if below or min(z + t * dz, z + stop * dz) <= ceilings[by * across + bx]:
                c, r = _index(x + t * dx, 0, columns - 2), _index(y + t * dy, 0, rows - 2)
                while not found and t < stop and 0 <= c < columns - 1 and 0 <= r < rows - 1:
                    cx, cy = (c + ux - x) * rx, (r + uy - y) * ry
                    out, u, v, at = min(cx, cy, stop), x - c, y - r, r * columns + c
                    split = (v - u) * _rate(dx - dy)
                    while not found and t < out:
                        to = split if t < split < out else out
                        lower = u - v + 0.5 * (t + to) * (dx - dy) > 0
                        h00, gx, gy = _facet(heights, at, columns, lower)
                        gap, closing = z - h00 - gx * u - gy * v, dz - gx * dx - gy * dy
                        if t == begin and gap + t * closing < 0:
                            below = True
                            if t == enter:  # through a wall or the bottom
                                found = True
                                nx, ny, nz = -dx * (t == x0), -dy * (t == y0), -dz * (t == z0)
                                break
                            if inside == BLOCK:
                                found, nx, ny, nz = True, 0.0, 0.0, 1.0
                                break
                        if (gap + to * closing < 0) != below:
                            below = not below
                            if below or inside != IGNORE:
                                found, nx, ny, nz = True, -gx * sx, -gy * sy, sz
                                to = min(max(-gap * _rate(closing), t), to)
                        t = to
                    c, r = (c + 2 * ux - 1, r) if cx < cy else (c, r + 2 * uy - 1)
            if not found:
                t = max(t, stop)
                bx, by = (bx + 2 * ux - 1, by) if tx < ty else (bx, by + 2 * uy - 1)
        if below and not found and inside != IGNORE and end == leave:
            found, t = True, leave
            nx, ny, nz = dx * (t == x1), dy * (t == y1), dz * (t == z1)
        if found:
            _record(hits, k, s, geom, t, (nx, ny, nz))
