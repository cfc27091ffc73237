"""`DistanceSensor`, on the ray caster."""

import math

import mujoco
import numpy as np

from haltere._util.checks import Array, integer
from haltere.physics.rays import Caster, Rays
from haltere.physics.rays.source import Single
from haltere.physics.rays.tracing import Results, stages_of
from haltere.physics.render.cameras import VISIBLE_GROUPS
from haltere.supervisor.clock import WorldClock
from haltere.supervisor.conventions import NodeTypes
from haltere.supervisor.declared import Declared
from haltere.supervisor.devices.base import FLAWS, SampledDevice
from haltere.supervisor.devices.lookup import lookup_table, respond_to_rays

_DRAWN = 64  # ticks whose noise is drawn at once


class Settled(Single):
    """Bodies may be moved, and nothing else about the model changes."""

    def varies(self, name: str) -> bool:
        return name == "body_pos"


def caster_of(model: mujoco.MjModel, data: mujoco.MjData, *, visible: bool) -> Caster:
    """For the geoms that are drawn, or else for those that collide."""
    if visible:
        return Caster(Settled(model, data), groups=VISIBLE_GROUPS)
    return Caster(Settled(model, data), hidden=(model.geom_contype | model.geom_conaffinity) == 0)


class Beams:
    """The rays of one body's sensors of one kind, cast together once an instant."""

    def __init__(self, clock: WorldClock, body: int, *, infra_red: bool) -> None:
        model = clock.world.model
        data = clock.world.data
        self._clock = clock
        self._physics = clock.world.physics
        caster = caster_of(model, data, visible=infra_red)
        self._scenery = caster.scenery(np.zeros(1, np.intp))  # its arrays are live
        self._frame = np.empty((1, 4, 3))
        self._salt = 2 * body + infra_red
        self._rays = np.zeros((0, 7))
        self._tables = np.zeros((0, 3))
        self._sensors = np.zeros((0, 5), np.int64)
        self._cast_at = -1
        self._drawn_for = (0, -1)
        flat = self._frame.reshape(-1)
        self._pose = (flat[:9].data, data.xmat[body].data), (flat[9:].data, data.xpos[body].data)
        self._reflects = np.ones(model.ngeom + 1)  # the last is for a miss
        for geom in range(model.ngeom) if infra_red else ():
            red, roughness = model.geom_rgba[geom, 0], 0
            if (material := model.geom_matid[geom]) >= 0:
                red, roughness = model.mat_rgba[material, 0], max(model.mat_roughness[material], 0)
            self._reflects[geom] = float(0.2 + 0.8 * red * (1 - roughness / 2))

    def add(self, origin: Array, directions: Array, table: Array, *, nearest: bool) -> int:
        """Returns this sensor's place in what `read` gives."""
        rays = np.vstack([self._rays, *([*origin, *d, table[-1, 0]] for d in directions)])
        tables = np.vstack([self._tables, table])
        row = len(self._rays), len(rays), len(self._tables), len(tables), nearest
        self._rays = rays
        self._tables = tables
        self._sensors = np.vstack([self._sensors, row])
        bundle = Rays(rays[:, 3:6], origins=rays[:, :3], far=rays[:, 6], inside="ignore")
        hits = np.empty((1, len(rays)), np.float32), np.empty((1, len(rays)), np.int32)
        self._stages = stages_of(self._scenery, bundle, self._frame, Results(hits))
        self._given = *hits, self._reflects, self._sensors, tables
        self._values = np.empty(len(self._sensors))
        return len(self._sensors) - 1

    def read(self) -> list[float]:
        """What each sensor reports at this instant."""
        clock = self._clock
        if self._cast_at != clock.elapsed:
            self._physics.posed()
            for own, live in self._pose:
                own[:] = live
            for stage in self._stages:
                stage()
            block, instant = divmod(clock.tick, _DRAWN)
            respond_to_rays(*self._given, self._normals(block), instant, self._values)
            self._cast_at = clock.elapsed
            self._last = self._values.tolist()
        return self._last

    def _normals(self, block: int) -> Array:
        """A Gaussian number for each ray, at each of some ticks."""
        random = self._clock.random
        if self._drawn_for != (wanted := (random.keys.item(), block)):
            ticks, rows = block * _DRAWN + np.arange(_DRAWN), np.zeros(_DRAWN, np.intp)
            width = len(self._rays)
            self._drawn_for = wanted
            self._drawn = random.keyed(self._salt, ticks, width, envs_idx=rows, normal=True)
        return self._drawn


class DistanceSensor(SampledDevice[float]):
    """A `<rangefinder>`, which looks along its site's z axis and out of shapes that it is in.

    An infra-red one sees what is drawn, and takes what is dark or rough to be further away. The
    others see what collides. Sonar and laser take their nearest ray, and the rest the mean.
    """

    __slots__ = ("_beams", "_place", "_table", "_type")
    GENERIC, INFRA_RED, SONAR, LASER = range(4)
    _blank = math.nan
    _node_type = NodeTypes.DISTANCE_SENSOR
    _defaults = FLAWS | {
        "lookupTable": (0, 0, 0, 0.1, 1000, 0),
        "type": "generic",
        "numberOfRays": 1,
        "aperture": math.pi / 2,
    }

    def __init__(
        self, clock: WorldClock, declared: Declared, beams: dict[tuple[int, bool], Beams]
    ) -> None:
        super().__init__(clock, declared)
        self._type = self._choice("type", ("generic", "infra-red", "sonar", "laser"))
        self._table = lookup_table(self._name, self._settings["lookupTable"])
        if not len(self._table):
            raise ValueError(f"{self._name}.lookupTable must not be empty: its end is the range")
        count = integer(f"{self._name}.numberOfRays", int(self._number("numberOfRays")), 1, 1000)
        # One ray is on the axis, unless there are just two, and the rest are round the aperture.
        ring, half = count - (count != 2), self.getAperture() / 2
        turns = [math.tau * i / ring for i in range(ring)]
        rim = [(math.sin(half) * math.sin(a), math.sin(half) * math.cos(a)) for a in turns]
        aims = np.array([(0, 0, 1)] * (count - ring) + [(x, y, math.cos(half)) for x, y in rim])
        model, axes = self._world.model, np.empty(9)
        mujoco.mju_quat2Mat(axes, model.site_quat[self._part])
        infra_red = self._type == self.INFRA_RED
        if (self._body, infra_red) not in beams:
            beams[self._body, infra_red] = Beams(clock, self._body, infra_red=infra_red)
        self._beams = beams[self._body, infra_red]
        origin = model.site_pos[self._part]
        directions = aims @ axes.reshape(3, 3).T
        nearest = self._type >= self.SONAR
        self._place = self._beams.add(origin, directions, self._table, nearest=nearest)

    def getValue(self) -> float:
        return self._read()

    def getType(self) -> int:
        return self._type

    def getAperture(self) -> float:
        return self._number("aperture", 0)

    def getLookupTable(self) -> list[float]:
        return self._table.ravel().tolist()

    def getMinValue(self) -> float:
        return float(self._table[:, 1].min())

    def getMaxValue(self) -> float:
        return float(self._table[:, 1].max())

    value = property(getValue)
    type = property(getType)
    aperture = property(getAperture)
    lookup_table = property(getLookupTable)
    min_value = property(getMinValue)
    max_value = property(getMaxValue)

    def _measure(self) -> float:
        return self._beams.read()[self._place]
