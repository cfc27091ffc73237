"""The sensors that MuJoCo computes."""

import math
from typing import Any

import mujoco
import numpy as np

from haltere.supervisor.devices.base import FLAWS, Sensor
from haltere.supervisor.devices.lookup import lookup_table, respond


class _Computed(Sensor):
    _blank: Any = [math.nan] * 3

    def _build(self) -> None:
        self._sensor = self._world.model.sensor(self._name).id

    def _measure(self) -> list[float]:
        return self._world.reading(self._sensor).tolist()


class _Tabled(_Computed):
    _defaults = FLAWS | {"lookupTable": ()}

    def getValues(self) -> list[float]:
        return list(self._read())

    def getLookupTable(self) -> list[float]:
        return self._table.ravel().tolist()

    def _build(self) -> None:
        super()._build()
        self._table = lookup_table(self._name, self._settings["lookupTable"])

    def _measure(self) -> list[float]:
        values, simulation = super()._measure(), self._simulation
        if not len(self._table):
            return values
        normals = simulation.random.keyed(self._salt, simulation.tick, len(values), normal=True)
        return [respond(self._table, *pair) for pair in zip(values, normals[0], strict=True)]


class Gyro(_Tabled):
    """A `<gyro>`: rad/s about its site's axes."""


class Accelerometer(_Tabled):
    """An `<accelerometer>`: m/s² in its site's axes. At rest it reads 9.81 upwards."""


class TouchSensor(_Tabled):
    """A `<touch>`, which is a bumper unless its `type` is "force"; or a `<force>`, in 3-D."""

    BUMPER, FORCE, FORCE3D = range(3)
    _defaults = _Tabled._defaults | {"type": "bumper"}

    def getValue(self) -> float:
        return self._read()[0]

    def getType(self) -> int:
        return self._type

    def _build(self) -> None:
        super()._build()
        spatial = self._world.model.sensor_dim[self._sensor] == 3
        self._type = self.FORCE3D if spatial else self._choice("type", ("bumper", "force"))

    def _measure(self) -> list[float]:
        if self._type == self.BUMPER:
            return [float(self._world.reading(self._sensor)[0] > 0)]
        return super()._measure()


class InertialUnit(_Computed):
    """A `<framequat>`."""

    _blank = [math.nan] * 4

    def getQuaternion(self) -> list[float]:
        """x, y, z, then w, as in Webots."""
        w, x, y, z = self._read()
        length = math.hypot(w, x, y, z) or 1
        return [x / length, y / length, z / length, w / length]

    def getRollPitchYaw(self) -> list[float]:
        x, y, z, w = self.getQuaternion()
        return [
            math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
            math.asin(np.clip(2 * (w * y - z * x), -1, 1)),
            math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
        ]

    def getNoise(self) -> float:
        return self._settings["noise"]


class GPS(_Computed):
    """A `<framepos>`, in the world's metres."""

    LOCAL_COORDINATE = 0
    _blank = [math.nan] * 6

    def getValues(self) -> list[float]:
        return self._read()[:3]

    def getSpeedVector(self) -> list[float]:
        return self._read()[3:]

    def getSpeed(self) -> float:
        return math.hypot(*self.getSpeedVector())

    def getCoordinateSystem(self) -> int:
        return self.LOCAL_COORDINATE

    def _measure(self) -> list[float]:
        model, motion = self._world.model, np.empty(6)
        kind = model.sensor_objtype[self._sensor]
        mujoco.mj_objectVelocity(model, self._world.posed(), kind, self._part, motion, 0)
        return super()._measure() + motion[3:].tolist()
