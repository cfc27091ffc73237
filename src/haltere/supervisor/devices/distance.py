"""`DistanceSensor`, on the ray caster."""

import math
from typing import TYPE_CHECKING

import mujoco
import numpy as np

from haltere._checks import Array, integer
from haltere.physics.cameras import VISIBLE_GROUPS
from haltere.physics.rays import Caster, Rays
from haltere.physics.rays.source import Single
from haltere.physics.rays.tracing import Results, trace
from haltere.supervisor.devices.base import FLAWS, Lookup, Sensor

if TYPE_CHECKING:
    from haltere.supervisor.simulation import Simulation


class Settled(Single):
    """Bodies may be moved, and nothing else about the model changes."""

    def varies(self, name: str) -> bool:
        return name == "body_pos"


def caster_of(model: mujoco.MjModel, data: mujoco.MjData, *, visible: bool) -> Caster:
    """For the geoms that are drawn, or else for those that collide."""
    caster = Caster(Settled(model, data), groups=VISIBLE_GROUPS if visible else None)
    if not visible:
        solid = (model.geom_contype | model.geom_conaffinity) != 0
        caster.geoms = caster.geoms[solid[caster.geoms]]
    return caster


class Beams:
    """The rays of one body's sensors of one kind, cast together once an instant."""

    def __init__(self, simulation: "Simulation", body: int, *, infra_red: bool) -> None:
        self._simulation, self._body, model = simulation, body, simulation.world.model
        caster = caster_of(model, simulation.world.data, visible=infra_red)
        self._scenery = caster.scenery(np.zeros(1, np.intp))  # its arrays are live
        self._table, self._frame, self._cast_at = np.zeros((0, 7)), np.empty((1, 4, 3)), -1
        self._pose = simulation.world.xmat[body].reshape(3, 3), simulation.world.xpos[body]
        self._reflects = [1.0] * (model.ngeom + 1)
        for geom in range(model.ngeom) if infra_red else ():
            red, roughness = model.geom_rgba[geom, 0], 0
            if (material := model.geom_matid[geom]) >= 0:
                red, roughness = model.mat_rgba[material, 0], max(model.mat_roughness[material], 0)
            self._reflects[geom] = float(0.2 + 0.8 * red * (1 - roughness / 2))

    def add(self, origin: Array, directions: Array, far: float) -> slice:
        """Returns these rays' places in what `cast` gives."""
        first = len(self._table)
        table = self._table = np.vstack([self._table, *([*origin, *d, far] for d in directions)])
        self._rays = Rays(table[:, 3:6], origins=table[:, :3], far=table[:, 6], inside="ignore")
        self._hits = np.empty((1, len(table)), np.float32), np.empty((1, len(table)), np.int32)
        return slice(first, len(table))

    def cast(self, salt: int) -> tuple[list[float], list[float]]:
        """Each ray's apparent distance, and a Gaussian number."""
        simulation, world = self._simulation, self._simulation.world
        if self._cast_at != simulation.elapsed:
            world.posed()
            self._frame[0, :3], self._frame[0, 3] = self._pose
            trace(self._scenery, self._rays, self._frame, Results(self._hits), 1)
            pairs = zip(*(each.tolist()[0] for each in self._hits), strict=True)
            seen = [distance / self._reflects[geom] for distance, geom in pairs]
            normals = simulation.random.keyed(salt, simulation.tick, len(seen), normal=True)
            self._cast_at, self._last = simulation.elapsed, (seen, normals.tolist()[0])
        return self._last


class DistanceSensor(Sensor):
    """A `<rangefinder>`, which looks along its site's z axis and out of shapes that it is in.

    An infra-red one sees what is drawn, and takes what is dark or rough to be further away. The
    others see what collides. Sonar and laser take their nearest ray, and the rest the mean.
    """

    GENERIC, INFRA_RED, SONAR, LASER = range(4)
    _defaults = FLAWS | {
        "lookupTable": (0, 0, 0, 0.1, 1000, 0), "type": "generic", "numberOfRays": 1,
        "aperture": math.pi / 2,
    }  # fmt: skip

    def getValue(self) -> float:
        return self._read()

    def getType(self) -> int:
        return self._type

    def getAperture(self) -> float:
        return self._number("aperture", 0)

    def getLookupTable(self) -> list[float]:
        return list(self._lookup.flat)

    def getMinValue(self) -> float:
        return min(self._lookup.responses)

    def getMaxValue(self) -> float:
        return max(self._lookup.responses)

    def _build(self) -> None:
        self._type = self._choice("type", ("generic", "infra-red", "sonar", "laser"))
        self._lookup = Lookup(self._name, self._settings["lookupTable"])
        count = integer(f"{self._name}.numberOfRays", int(self._number("numberOfRays")), 1, 1000)
        # One ray is on the axis, unless there are just two, and the rest are round the aperture.
        ring, half = count - (count != 2), self.getAperture() / 2
        turns = [math.tau * i / ring for i in range(ring)]
        rim = [(math.sin(half) * math.sin(a), math.sin(half) * math.cos(a)) for a in turns]
        aims = np.array([(0, 0, 1)] * (count - ring) + [(x, y, math.cos(half)) for x, y in rim])
        model, axes = self._world.model, np.empty(9)
        mujoco.mju_quat2Mat(axes, model.site_quat[self._part])
        key, every = (self._body, self._type == self.INFRA_RED), self._simulation.beams
        if key not in every:
            every[key] = Beams(self._simulation, self._body, infra_red=key[1])
        self._beams, self._salt = every[key], 2 * key[0] + key[1]
        directions, far = aims @ axes.reshape(3, 3).T, self._lookup.inputs[-1]
        self._own = self._beams.add(model.site_pos[self._part], directions, far)

    def _measure(self) -> float:
        seen, normals = self._beams.cast(self._salt)
        own = seen[self._own]
        distance = min(own) if self._type >= self.SONAR else sum(own) / len(own)
        return self._lookup(distance, normals[self._own.start])
