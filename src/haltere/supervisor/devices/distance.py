"""`DistanceSensor`."""

import math

import numpy as np

from haltere._util.checks import integer
from haltere.supervisor.clock import WorldClock
from haltere.supervisor.conventions import NodeTypes
from haltere.supervisor.declared import EVEN, Declared
from haltere.supervisor.devices.base import FLAWS, SampledDevice
from haltere.supervisor.devices.beams import Beam, Beams, cone
from haltere.supervisor.devices.lookup import lookup_table
from haltere.supervisor.wbt.frames import axes_of

Bundles = dict[tuple[int, bool, int], Beams]
"""By the arguments that each was made with."""


class DistanceSensor(SampledDevice[float]):
    """A `<rangefinder>`, which looks along its site's z axis and out of shapes that it is in.

    An infra-red one sees what is drawn, and takes what is dark or rough to be further away. The
    others see what collides. A sonar takes the nearest ray that meets a surface within 22.5° of
    squarely, a laser its nearest, and the rest a mean, weighted by `gaussianWidth`.
    """

    __slots__ = ("_beams", "_bundles", "_table", "_type")
    GENERIC, INFRA_RED, SONAR, LASER = range(4)
    _blank = math.nan
    _node_type = NodeTypes.DISTANCE_SENSOR
    _defaults = FLAWS | {
        "lookupTable": (0, 0, 0, 0.1, 1000, 0),
        "type": "generic",
        "numberOfRays": 1,
        "aperture": math.pi / 2,
        "gaussianWidth": EVEN,
        "redColorSensitivity": 1.0,
    }

    def __init__(self, clock: WorldClock, declared: Declared, bundles: Bundles) -> None:
        self._bundles = bundles
        super().__init__(clock, declared)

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

    def _attach(self, declared: Declared) -> None:
        super()._attach(declared)
        self._type = self._choice("type", ("generic", "infra-red", "sonar", "laser"))
        self._table = lookup_table(self._name, self._settings["lookupTable"])
        if not len(self._table) or self._table[-1, 0] <= 0:
            raise ValueError(f"{self._name}.lookupTable must not be empty: its end is the range")
        count = integer(f"{self._name}.numberOfRays", int(self._number("numberOfRays")), 1, 1000)
        aims = cone(count, self.getAperture())
        width = self.getAperture() * self._number("gaussianWidth", 1e-9) or 1
        squares = (np.arccos(aims[:, 2]) / width) ** 2
        weights = np.exp(squares.min() - squares)
        model, infra_red = self._physics.model, self._type == self.INFRA_RED
        beam = Beam(
            origin=model.site_pos[self._part],
            directions=aims @ axes_of(model.site_quat[self._part]).T,
            weights=weights / weights.sum(),
            table=self._table,
            kind=self._type,
            red_sensitivity=self._number("redColorSensitivity", 0),
        )
        unseen = -1 if infra_red or declared.sees_own_robot else int(model.body_rootid[self._body])
        for others in self._bundles.values():
            others.put(self._name, None)
        if (kind := (self._body, infra_red, unseen)) not in self._bundles:
            self._bundles[kind] = Beams(self._clock, *kind)
        self._beams = self._bundles[kind]
        self._beams.put(self._name, beam)

    def _measure(self) -> float:
        return self._beams.read()[self._name]
