"""The sensors that MuJoCo computes."""

import math

import mujoco
import numpy as np

from haltere.supervisor.conventions import NodeTypes
from haltere.supervisor.declared import Declared
from haltere.supervisor.devices.base import FLAWS, SampledDevice, reading
from haltere.supervisor.devices.lookup import lookup_table, respond

_TABLED = FLAWS | {"lookupTable": ()}


class _Computed(SampledDevice[list[float]]):
    __slots__ = ("_sensor",)
    _blank = [math.nan] * 3

    def _attach(self, declared: Declared) -> None:
        super()._attach(declared)
        self._sensor = self._physics.model.sensor(self._name).id

    def _measure(self) -> list[float]:
        return reading(self._physics, self._sensor).tolist()


class _Tabled(_Computed):
    __slots__ = ("_table",)
    _defaults = _TABLED

    def _attach(self, declared: Declared) -> None:
        super()._attach(declared)
        self._table = lookup_table(self._name, self._settings["lookupTable"])

    def getValues(self) -> list[float]:
        return list(self._read())

    def getLookupTable(self) -> list[float]:
        return self._table.ravel().tolist()

    lookup_table = property(getLookupTable)

    def _before_table(self) -> list[float]:
        return super()._measure()

    def _measure(self) -> list[float]:
        values = self._before_table()
        if not len(self._table):
            return values
        normals = self._clock.random.keyed(self._salt, self._clock.tick, len(values), normal=True)
        return [respond(self._table, *pair) for pair in zip(values, normals[0], strict=True)]


class Gyro(_Tabled):
    """A `<gyro>`: rad/s about its site's axes."""

    __slots__ = ()
    _node_type = NodeTypes.GYRO
    value = property(_Tabled.getValues)


class Accelerometer(_Tabled):
    """An `<accelerometer>`: m/s² in its site's axes. At rest it reads 9.81 upwards."""

    __slots__ = ()
    _node_type = NodeTypes.ACCELEROMETER
    value = property(_Tabled.getValues)


class Compass(_Tabled):
    """North, which is the world's y axis, in its own axes."""

    __slots__ = ()
    _node_type = NodeTypes.COMPASS
    value = property(_Tabled.getValues)

    def _before_table(self) -> list[float]:
        return self._physics.posed().site_xmat[self._part, 3:6].tolist()


class TouchSensor(_Tabled):
    """A `<touch>`, which is a bumper unless its `type` is "force"; or a `<force>`, in 3-D.

    A `<force>` of the type "force" gives the part along its site's x axis.
    """

    __slots__ = ("_type",)
    BUMPER, FORCE, FORCE3D = range(3)
    _node_type = NodeTypes.TOUCH_SENSOR
    _defaults = _TABLED | {"type": None}

    def _attach(self, declared: Declared) -> None:
        super()._attach(declared)
        spatial = self._physics.model.sensor_dim[self._sensor] == 3
        usual, name = (self.FORCE3D, "force-3d") if spatial else (self.BUMPER, "bumper")
        is_force = self._settings["type"] and self._choice("type", [name, "force"])
        self._type = self.FORCE if is_force else usual

    def getValue(self) -> float:
        if self._type == self.FORCE3D:
            raise ValueError(f"{self._name!r} measures a force in 3-D: call its getValues()")
        return self._read()[0]

    def getType(self) -> int:
        return self._type

    value = property(getValue)
    values = property(_Tabled.getValues)
    type = property(getType)

    def _measure(self) -> list[float]:
        if self._type == self.BUMPER:
            return [float(reading(self._physics, self._sensor)[0] > 0)]
        return super()._measure()[: 3 if self._type == self.FORCE3D else 1]


class InertialUnit(_Computed):
    """A `<framequat>`."""

    __slots__ = ()
    _node_type = NodeTypes.INERTIAL_UNIT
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
        return self._number("noise")

    quaternion = property(getQuaternion)
    roll_pitch_yaw = property(getRollPitchYaw)
    noise = property(getNoise)


class GPS(_Computed):
    """A `<framepos>`, in the world's metres."""

    __slots__ = ()
    LOCAL_COORDINATE = LOCAL = 0
    WGS84 = 1
    _node_type = NodeTypes.GPS
    _blank = [math.nan] * 6

    def getValues(self) -> list[float]:
        return self._read()[:3]

    def getSpeedVector(self) -> list[float]:
        model = self._physics.model
        if model.sensor_delay[self._sensor] or model.sensor_interval[self._sensor, 0]:
            raise ValueError(
                f"the delay or interval of {self._name!r} does not apply to its speed: set "
                f"{self._name}.latency in <custom> instead"
            )
        return self._read()[3:]

    def getSpeed(self) -> float:
        return math.hypot(*self.getSpeedVector())

    def getCoordinateSystem(self) -> int:
        return self.LOCAL_COORDINATE

    value = property(getValues)
    speed = property(getSpeed)
    speed_vector = property(getSpeedVector)
    coordinate_system = property(getCoordinateSystem)

    def _measure(self) -> list[float]:
        model = self._physics.model
        motion = np.empty(6)
        kind = model.sensor_objtype[self._sensor]
        mujoco.mj_objectVelocity(model, self._physics.posed(), kind, self._part, motion, 0)
        return super()._measure() + motion[3:].tolist()
