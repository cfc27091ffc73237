"""Convex columns with vertical sides: how they enter a model, and how high they are at a point."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.core.arrays import Arrays
from haltere.physics.model.scene import Scene

SOLID = "terrain/"
"""How the names of their geoms begin."""
MAX_SOLIDS = 10_000

_ROOTS = 0.5  # m below the floor, so that a foot that sinks into a low step is pushed up
_EDGE = 1e-5  # m beyond its edge that still count as a top: float32 would fall through seams
_NOTHING = -1e9  # the height where there is no solid
_MAX_ENTRIES = 1_000_000  # of tops in buckets
_OF_CONTACT = "contype", "conaffinity", "condim", "priority", "friction", "group"
_OF_PAIR = "condim", "friction", "solref", "solreffriction", "solimp", "margin", "gap", "adhesion"


@dataclass(frozen=True)
class Tile:
    """What one kind makes at one level, in metres from the tile's centre.

    Attributes:
        heights: Of the height field: one number, or one for each corner of a cell.
        tops: For each solid, the `(n, 3)` corners of its flat, convex top, anticlockwise.
        brink: If the tile has a pit, the height below which a robot has fallen into it.
    """

    heights: Array | float
    tops: Sequence[Array] = field(default_factory=list)
    brink: float = _NOTHING


class Pillar(NamedTuple):
    """A solid: its top in the world, the height of the ground that it stands on, and its colour."""

    top: Array
    floor: float
    rgb: Array


def rectangle(x0: float, x1: float, y0: float, y1: float, height: float) -> Array:
    """A box's top."""
    return np.array([(x0, y0, height), (x1, y0, height), (x1, y1, height), (x0, y1, height)])


def plane_of(top: Array) -> Array:
    """`(a, b, c)`, such that the top's height is `a x + b y + c`."""
    spokes = top[1:] - top[0]
    normal = np.cross(spokes[:-1], spokes[1:]).sum(axis=0)
    slopes = -normal[:2] / normal[2]
    return np.append(slopes, top[0, 2] - slopes @ top[0, :2])


def add_solids(scene: Scene, solids: Sequence[Pillar], floor: mujoco.MjsGeom) -> None:
    """Add geoms that collide as `floor` does.

    They belong to the world itself, which MuJoCo's broad phase passes over. A static body of their
    own would have its bounds computed from all of them at every step, at twice the cost.
    """
    spec = scene.spec
    contact = {key: getattr(floor, key) for key in _OF_CONTACT}
    pairs = [pair for pair in spec.pairs if floor.name in (pair.geomname1, pair.geomname2)]
    for i, solid in enumerate(solids):
        geom = spec.worldbody.add_geom(name=f"{SOLID}{i}", rgba=(*solid.rgb, 1), **contact)
        geom.material = ""  # whatever the file's default class gives
        _shape(spec, geom, solid.top, solid.floor - _ROOTS)
        for pair in pairs:
            other = pair.geomname2 if pair.geomname1 == floor.name else pair.geomname1
            settings = {key: getattr(pair, key) for key in _OF_PAIR}
            spec.add_pair(geomname1=geom.name, geomname2=other, **settings)
    if pairs:
        scene.changes.append(f"The floor's pairs are repeated for {len(solids):,} solids.")
    for sensor in spec.sensors:
        if sensor.type == mujoco.mjtSensor.mjSENS_CONTACT and _widen(sensor, floor.name):
            scene.changes.append(f"The sensor {sensor.name!r} senses all of the world's geoms.")


def _widen(sensor: mujoco.MjsSensor, floor: str) -> bool:
    """If a contact sensor names the floor, let it name the world, which has the solids too."""
    for end in "obj", "ref":
        named = getattr(sensor, f"{end}type"), getattr(sensor, f"{end}name")
        if named == (mujoco.mjtObj.mjOBJ_GEOM, floor):
            setattr(sensor, f"{end}type", mujoco.mjtObj.mjOBJ_BODY)
            setattr(sensor, f"{end}name", "world")
            return True
    return False


def _shape(spec: mujoco.MjSpec, geom: mujoco.MjsGeom, top: Array, bottom: float) -> None:
    """A box if it can be one, since MuJoCo collides that fastest, and else a convex mesh."""
    centre = np.append(top[:, :2].mean(axis=0), (top[:, 2].max() + bottom) / 2)
    geom.pos = centre
    radii = np.linalg.norm(top - centre, axis=1)
    if len(top) == 4 and np.ptp(top[:, 2]) < _EDGE and _is_rectangle(top, radii):
        along, across = top[1] - top[0], top[2] - top[1]
        half_turn = math.atan2(along[1], along[0]) / 2
        geom.type = mujoco.mjtGeom.mjGEOM_BOX
        geom.size = math.hypot(*along) / 2, math.hypot(*across) / 2, centre[2] - bottom
        geom.quat = math.cos(half_turn), 0, 0, math.sin(half_turn)
        return
    base = np.column_stack([top[:, :2], np.full(len(top), bottom)])
    mesh = spec.add_mesh(name=geom.name, uservert=(np.vstack([top, base]) - centre).ravel())
    mesh.scale, mesh.maxhullvert = (1, 1, 1), -1  # whatever the file's default class gives
    mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # a sliver has too little volume
    geom.type, geom.meshname = mujoco.mjtGeom.mjGEOM_MESH, mesh.name


def _is_rectangle(top: Array, radii: Array) -> bool:
    """Its diagonals halve each other, and are equally long."""
    return bool(abs(top[0] + top[2] - top[1] - top[3]).max() < _EDGE and np.ptp(radii) < _EDGE)


class Tops:
    """Finds the highest of many tops over a point, in a time that does not grow with their number.

    The ground is cut into square buckets, and each lists the few tops that show in it.
    """

    def __init__(self, tops: Sequence[Array], bucket: float, arrays: Arrays) -> None:
        corners, lines = _quadrilaterals(tops)
        low, high = corners.min(axis=1) - _EDGE, corners.max(axis=1) + _EDGE
        while ((high - low) / bucket + 1).prod(axis=1).sum() > _MAX_ENTRIES:
            bucket *= 2
        origin = low.min(axis=0)
        first, last = (((edge - origin) // bucket).astype(int) for edge in (low, high))
        self._last = last.max(axis=0)
        owners, cells = _cells_within(first, last)
        centres = origin + (cells + 0.5) * bucket
        table = _shown(lines, owners, cells, centres, bucket, self._last + 1)
        nothing = np.zeros((1, 5, 3))
        nothing[0, 4, 2] = _NOTHING
        self._arrays, self._bucket = arrays, bucket
        self._origin = arrays.from_numpy(origin)
        self._table = arrays.from_numpy(table)
        self._lines = arrays.from_numpy(np.concatenate([lines, nothing]))

    def height_at(self, xy: Array) -> Array:
        """At `(..., 2)` finite points. It is very low where there is no top."""
        arrays, xp = self._arrays, self._arrays.xp
        cells = arrays.clip((xy - self._origin) / self._bucket, 0.0 * self._last, 1.0 * self._last)
        column, row = xp.unstack(xp.astype(cells, xp.int64), axis=-1)
        lines = self._lines[self._table[column, row]]
        x, y = xy[..., 0, None, None], xy[..., 1, None, None]
        values = lines[..., 0] * x + lines[..., 1] * y + lines[..., 2]
        inside = xp.all(values[..., :4] >= -_EDGE, axis=-1)
        return xp.max(xp.where(inside, values[..., 4], _NOTHING), axis=-1)


def _quadrilaterals(tops: Sequence[Array]) -> tuple[Array, Array]:
    """The tops, cut up: `(n, 4, 2)` corners, and `(n, 5, 3)` factors of `(x, y, 1)`.

    Those give the distance inside each side, and then the height. A triangle repeats a corner.
    """
    quads, planes = [], []
    for top in tops:
        last, plane = len(top) - 1, plane_of(top)
        for i in range(1, last, 2):
            quads.append(top[[0, i, i + 1, min(i + 2, last)], :2])
            planes.append(plane)
    corners = np.array(quads)
    sides = np.roll(corners, -1, axis=1) - corners
    inward = sides[..., ::-1] * (-1, 1) / np.linalg.norm(sides, axis=2, keepdims=True).clip(1e-30)
    lines = np.dstack([inward, -(inward * corners).sum(axis=2)])
    return corners, np.concatenate([lines, np.array(planes)[:, None]], axis=1)


def _cells_within(first: Array, last: Array) -> tuple[Array, Array]:
    """Every cell of each of these ranges: the range's index, and the cell's column and row."""
    sides = last - first + 1
    counts = sides.prod(axis=1)
    owners = np.repeat(np.arange(len(counts)), counts)
    within = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    return owners, first[owners] + np.column_stack(np.divmod(within, sides[owners, 1]))


def _shown(
    lines: Array, owners: Array, cells: Array, centres: Array, bucket: float, shape: Array
) -> Array:
    """For each bucket, the tops that reach into it and that no other hides, padded with -1."""
    own = lines[owners]
    middle = (own[..., :2] * centres[:, None]).sum(axis=2) + own[..., 2]
    spread = abs(own[..., :2]).sum(axis=2) * bucket / 2
    least, most = middle - spread, middle + spread
    buckets = np.ravel_multi_index(tuple(cells.T), shape)
    covers = (least[:, :4] >= 0).all(axis=1)
    roof = np.full(shape.prod(), _NOTHING)
    np.maximum.at(roof, buckets[covers], least[covers, 4])
    kept = np.flatnonzero((most[:, :4] >= -_EDGE).all(axis=1) & (most[:, 4] >= roof[buckets]))
    kept = kept[np.argsort(buckets[kept], kind="stable")]
    places = np.arange(len(kept)) - np.searchsorted(buckets[kept], buckets[kept])
    table = np.full((shape.prod(), places.max() + 1), -1)
    table[buckets[kept], places] = owners[kept]
    return table.reshape(*shape, -1)
