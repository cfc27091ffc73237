"""Webots' devices, on MuJoCo."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from haltere.supervisor.clock import WorldClock
from haltere.supervisor.declared import Declared
from haltere.supervisor.devices.base import Device
from haltere.supervisor.devices.camera import Camera
from haltere.supervisor.devices.distance import Bundles, DistanceSensor
from haltere.supervisor.devices.led import LED
from haltere.supervisor.devices.motor import JointDevices, Motor, PositionSensor
from haltere.supervisor.devices.radio import Air, Emitter, Receiver
from haltere.supervisor.devices.sensors import (
    GPS,
    Accelerometer,
    Compass,
    Gyro,
    InertialUnit,
    TouchSensor,
)

KINDS: dict[str, Callable[..., Device]] = {
    kind.__name__: kind
    for kind in (
        Accelerometer,
        Camera,
        Compass,
        DistanceSensor,
        Emitter,
        GPS,
        Gyro,
        InertialUnit,
        LED,
        Motor,
        PositionSensor,
        Receiver,
        TouchSensor,
    )
}


class Fittings:
    """A world's devices, kept in step with its model. Those that work together share an object.

    Attributes:
        robots: Each robot's devices, by name. A second of one name is under that name and a number.
    """

    def __init__(self, clock: WorldClock) -> None:
        self.robots: dict[str, dict[str, Device]] = {}
        self._clock = clock
        self._devices: dict[Hashable, Device] = {}
        self._air = Air(clock)
        self._joints: dict[int, JointDevices] = defaultdict(JointDevices)
        self._bundles: Bundles = {}
        self._shared: dict[str, list[object]] = {
            "Emitter": [self._air],
            "Receiver": [self._air],
            "Motor": [self._joints],
            "PositionSensor": [self._joints],
            "DistanceSensor": [self._bundles],
        }
        self.follow_model()

    def follow_model(self) -> None:
        world = self._clock.world
        for key in self._devices.keys() - {each.key for each in world.devices}:
            del self._devices[key]
            self._clock.forget(key)
            self._air.forget(key)
        self._joints.clear()
        self._bundles.clear()
        robots: dict[str, dict[str, Device]] = {name: {} for name in world.robots}
        for each in world.devices:
            self.follow_settings(each)
            own = robots[each.robot]
            name = f"{each.short_name} {len(own)}" if each.short_name in own else each.short_name
            own[name] = self._devices[each.key]
        self.robots.clear()
        self.robots |= robots

    def follow_settings(self, declared: Declared) -> None:
        try:
            if declared.key in self._devices:
                self._clock.at_change[declared.key](declared)
            else:
                shared = self._shared.get(declared.kind, [])
                self._devices[declared.key] = KINDS[declared.kind](self._clock, declared, *shared)
        except ValueError as error:
            if not declared.origin:
                raise
            raise ValueError(f"{declared.origin}: {error}") from None

    def declaration_of(self, device: object) -> Declared | None:
        every = self._clock.world.devices
        return next((d for d in every if device is d or device is self._devices[d.key]), None)
