"""`Beams`: the rays of distance sensors, on the ray caster."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.physics.rays import Caster, Rays
from haltere.physics.rays.layout import ALONG_RAY, AMBIENT, HIT, KIND, LIGHT, MESH_HIT, TILE
from haltere.physics.rays.scenery import Scenery
from haltere.physics.rays.source import Single
from haltere.physics.rays.tracing import Results, stages_of
from haltere.physics.render.cameras import VISIBLE_GROUPS
from haltere.supervisor.clock import WorldClock
from haltere.supervisor.devices.lookup import respond_to_rays

_DRAWN = 64  # ticks whose noise is drawn at once
# Up to ten rays: whether one is on the axis, and the rings, as a share of the aperture and a count.
_LAYOUTS = {
    2: (False, [(1.0, 2)]),
    3: (False, [(1.0, 3)]),
    9: (False, [(0.3, 3), (1.0, 6)]),
    10: (True, [(0.5, 3), (1.0, 6)]),
}


class Settled(Single):
    """Bodies may be moved, and nothing else about the model changes."""

    def varies(self, name: str) -> bool:
        return name == "body_pos"


def caster_of(model: mujoco.MjModel, data: mujoco.MjData, *, visible: bool) -> Caster:
    """For the geoms that are drawn, or else for those that collide."""
    if visible:
        return Caster(Settled(model, data), groups=VISIBLE_GROUPS)
    return Caster(Settled(model, data), hidden=(model.geom_contype | model.geom_conaffinity) == 0)


def cone(count: int, aperture: float) -> Array:
    """Directions round the z axis, as Webots lays them out. Each ring starts at the top, -x."""
    central, rings = _LAYOUTS.get(count, (True, [(1.0, count - 1)]))
    if count > 10:
        sizes: list[int] = []
        while sum(sizes) < count - 1:
            sizes.append(min(3 * len(sizes) + 4, count - 1 - sum(sizes)))
        rings = [(i / len(sizes), size) for i, size in enumerate(sizes, 1)]
    aims = [(0.0, 0.0, 1.0)] * central
    for share, size in rings:
        off, first = share * aperture / 2, math.pi / 2 if count == 2 else 0
        for turn in (first + math.tau * i / size for i in range(size)):
            aims.append(
                (-math.sin(off) * math.cos(turn), math.sin(off) * math.sin(turn), math.cos(off))
            )
    return np.array(aims)


class Beam(NamedTuple):
    """One sensor, in its body's frame. `weights` sum to 1. `kind` is a `DistanceSensor`'s type."""

    origin: Array
    directions: Array
    weights: Array
    table: Array
    kind: int
    red_sensitivity: float


class Beams:
    """The rays of one body's sensors, cast together once an instant. It suits one model only.

    Args:
        infra_red: Whether they meet what is drawn, and not what collides.
        unseen: The id of a body whose tree they pass through, or else -1.
    """

    def __init__(self, clock: WorldClock, body: int, infra_red: bool, unseen: int) -> None:
        self._clock = clock
        self._physics = clock.world.physics
        self._body = body
        self._infra_red = infra_red
        self._unseen = unseen
        self._salt = 2 * body + infra_red
        self._beams: dict[Hashable, Beam] = {}
        self._is_ready = False
        self._cast_at = -1

    def put(self, key: Hashable, beam: Beam | None) -> None:
        """Add or replace a sensor, or with `None`, take it out."""
        if beam is None:
            self._beams.pop(key, None)
        else:
            self._beams[key] = beam
        self._is_ready = False
        self._cast_at = -1

    def read(self) -> dict[Hashable, float]:
        """What each sensor reports at this instant."""
        clock = self._clock
        if self._cast_at != clock.elapsed:
            self._physics.posed()
            if not self._is_ready:
                self._prepare()
            for own, live in self._pose:
                own[:] = live
            for stage in self._stages:
                stage()
            block, instant = divmod(clock.tick, _DRAWN)
            respond_to_rays(*self._given, self._normals(block), instant, self._values)
            self._cast_at = clock.elapsed
            self._last = dict(zip(self._beams, self._values.tolist(), strict=True))
        return self._last

    def _prepare(self) -> None:
        model, data, beams = self._physics.model, self._physics.data, list(self._beams.values())
        counts, rows = [len(b.directions) for b in beams], [len(b.table) for b in beams]
        bundle = Rays(
            np.vstack([beam.directions for beam in beams]),
            origins=np.repeat([beam.origin for beam in beams], counts, axis=0),
            far=np.repeat([beam.table[-1, 0] for beam in beams], counts),
            inside="ignore",
        )
        scenery = self._scenery()
        frame = np.empty((1, 4, 3))
        flat = frame.reshape(-1)
        self._pose = (
            (flat[:9].data, data.xmat[self._body].data),
            (flat[9:].data, data.xpos[self._body].data),
        )
        shape = 1, len(bundle.order), HIT if scenery.meshes is None else MESH_HIT, TILE
        hits = np.empty(shape, np.float32)
        colours = np.empty((1, bundle.size if scenery.appearance else 0, 3), np.float32)
        results = Results(tiled=hits, colour=colours if scenery.appearance else None)
        self._stages = stages_of(scenery, bundle, frame, results)
        lanes = np.empty(bundle.size, np.int64)
        lanes[bundle.order.ravel()] = np.arange(bundle.order.size)
        weights = np.concatenate([beam.weights for beam in beams])
        rays = np.column_stack([np.vstack([beam.directions for beam in beams]), weights])
        spans = np.cumsum([[0, *counts], [0, *rows]], axis=1)
        sensors = np.column_stack([*spans[:, :-1], *spans[:, 1:], [beam.kind for beam in beams]])
        sensitivities = np.array([beam.red_sensitivity for beam in beams])
        tables = np.vstack([beam.table for beam in beams])
        self._given = hits, lanes, rays, colours, _surfaces(model), sensors, sensitivities, tables
        self._values = np.empty(len(beams))
        self._width = bundle.size
        self._drawn_for = (0, -1)
        self._is_ready = True

    def _scenery(self) -> Scenery:
        """Its arrays are live. Where there is an image, white light shows each hit's own colour."""
        model = self._physics.model
        caster = caster_of(model, self._physics.data, visible=self._infra_red)
        roots = model.body_rootid[model.geom_bodyid[caster.geoms]]
        caster.geoms = caster.geoms[roots != self._unseen]
        lit = self._infra_red and bool((_surfaces(model)[caster.geoms, 0] < 0).any())
        scenery = caster.scenery(np.zeros(1, np.intp), lit=lit)
        if scenery.appearance is None:
            return scenery
        white = np.zeros((1, 1, LIGHT))
        white[..., KIND], white[..., AMBIENT : AMBIENT + 3] = ALONG_RAY, 1
        return scenery._replace(appearance=scenery.appearance._replace(lights=white, layers=None))

    def _normals(self, block: int) -> Array:
        """A Gaussian number for each ray, at each of some ticks."""
        random = self._clock.random
        if self._drawn_for != (wanted := (random.keys.item(), block)):
            ticks, rows = block * _DRAWN + np.arange(_DRAWN), np.zeros(_DRAWN, np.intp)
            self._drawn_for = wanted
            self._drawn = random.keyed(self._salt, ticks, self._width, envs_idx=rows, normal=True)
        return self._drawn


def _surfaces(model: mujoco.MjModel) -> Array:
    """For each geom, how red and how rough it is. Its red is -1 if an image decides that."""
    surfaces = np.column_stack([model.geom_rgba[:, 0], np.zeros(model.ngeom)])
    for geom in np.flatnonzero(model.geom_matid >= 0):
        material = model.geom_matid[geom]
        texture = model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]
        red = -1 if texture >= 0 else model.mat_rgba[material, 0]
        surfaces[geom] = red, max(model.mat_roughness[material], 0)
    return surfaces
