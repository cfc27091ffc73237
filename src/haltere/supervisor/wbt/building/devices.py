"""Device nodes as MuJoCo's actuators, sensors, sites and cameras."""

import math
from typing import Any

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.supervisor.declared import Declared, Settings
from haltere.supervisor.wbt import schema
from haltere.supervisor.wbt.building.built import Built, Labels
from haltere.supervisor.wbt.elements import Element
from haltere.supervisor.wbt.frames import product, split

_MOTOR = "maxVelocity acceleration controlPID minPosition maxPosition"
_TABLED = "lookupTable resolution"
_RADIO = "type channel bufferSize aperture"
SETTINGS = {
    "Accelerometer": _TABLED,
    "Camera": "near far noise",
    "Compass": _TABLED,
    "DistanceSensor": f"{_TABLED} type numberOfRays aperture gaussianWidth redColorSensitivity",
    "Emitter": f"{_RADIO} range baudRate byteSize",
    "GPS": "accuracy resolution",
    "Gyro": _TABLED,
    "InertialUnit": "noise resolution",
    "LED": "",
    "LinearMotor": f"{_MOTOR} maxForce",
    "PositionSensor": "noise resolution",
    "Receiver": _RADIO,
    "RotationalMotor": f"{_MOTOR} maxTorque",
    "TouchSensor": _TABLED,
}
"""The fields that are only settings of a device, and so leave the model as it is."""
RENAMED = {"maxForce": "maxTorque", "accuracy": "noise"}
FORWARD = np.array([0.5, 0.5, -0.5, -0.5])
"""Turns a MuJoCo camera to look along x, with z up."""
_Z_ALONG_X = np.array([1, 0, 1, 0]) / math.sqrt(2)
_SENSORS, _OBJECTS = mujoco.mjtSensor, mujoco.mjtObj
_AT_SITE = {
    "Accelerometer": _SENSORS.mjSENS_ACCELEROMETER,
    "Compass": _SENSORS.mjSENS_FRAMEQUAT,
    "DistanceSensor": _SENSORS.mjSENS_RANGEFINDER,
    "GPS": _SENSORS.mjSENS_FRAMEPOS,
    "Gyro": _SENSORS.mjSENS_GYRO,
    "InertialUnit": _SENSORS.mjSENS_FRAMEQUAT,
    "TouchSensor": _SENSORS.mjSENS_FORCE,
}


def setting(kind: str, name: str, value: Any) -> Settings:
    """The setting that a field stands for."""
    if name == "resolution":
        value = max(value, 0)
    elif (kind, name) == ("Camera", "noise"):
        value = 255 * value
    return {RENAMED.get(name, name): value}


class Fitter:
    """Fits the devices of one robot."""

    def __init__(
        self, spec: mujoco.MjSpec, robot: Element, world: Element, labels: Labels, built: Built
    ) -> None:
        self._spec = spec
        self._robot = robot
        self._world = world
        self._labels = labels
        self._built = built
        self._coupled: set[str] = set()

    def on_joint(self, device: Element, joint: mujoco.MjsJoint) -> None:
        if device.kind == "Brake":
            self.lack(device, "Haltere has no Brake")
        elif device.kind == "PositionSensor":
            name = self._declare(device, device.kind, "joint", joint.name).name
            self._add_sensor(name, _SENSORS.mjSENS_JOINTPOS, _OBJECTS.mjOBJ_JOINT, joint.name)
        else:
            self._refuse_coupling(device)
            declared = self._declare(device, "Motor", "joint", joint.name)
            motor = self._spec.add_actuator(name=declared.name, target=joint.name)
            motor.trntype = mujoco.mjtTrn.mjTRN_JOINT
            most = device["maxTorque" if "maxTorque" in device.cells else "maxForce"]
            motor.forcerange = -abs(most), abs(most)

    def on_body(self, device: Element, body: mujoco.MjsBody, frame: Array) -> None:
        if reason := self._why_lacking(device):
            self.lack(device, reason)
            return
        (pos, quat, _), kind, name = split(frame), device.kind, self._name(device)
        if kind == "Camera":
            self._add_camera(
                device, body.add_camera(name=name, pos=pos, quat=product(quat, FORWARD))
            )
            return
        quat = product(quat, _Z_ALONG_X) if kind == "DistanceSensor" else quat
        body.add_site(name=name, pos=pos, quat=quat, group=5)
        declared = self._declare(device, kind, "site", name)
        if kind == "TouchSensor":
            declared.settings["type"] = device["type"]
            if not device["boundingObject"]:
                raise device.error("a TouchSensor needs a boundingObject")
        if kind == "TouchSensor" and device["type"] == "bumper":
            sensor = self._add_sensor(name, _SENSORS.mjSENS_CONTACT, _OBJECTS.mjOBJ_BODY, body.name)
            sensor.intprm = 1, 0, 1  # only the number of contacts
        elif kind in _AT_SITE:
            sensor = self._add_sensor(name, _AT_SITE[kind], _OBJECTS.mjOBJ_SITE, name)
            sensor.intprm[0] = kind == "DistanceSensor"  # only the distance

    def lack(self, device: Element, reason: str) -> None:
        self._built.lacking.setdefault(self._robot.label, {})[device["name"]] = reason
        self._built.leave_out(device, f"a device, since {reason}")

    def _why_lacking(self, device: Element) -> str:
        if device.kind in schema.LACKING:
            return f"Haltere has no {device.kind}"
        if device.kind == "Camera" and (device["spherical"] or device["projection"] != "planar"):
            return "a Camera's projection can only be planar"
        if device.kind == "GPS" and self._world["gpsCoordinateSystem"] != "local":
            return 'the gpsCoordinateSystem can only be "local"'
        if device.kind in ("InertialUnit", "Compass") and self._world["coordinateSystem"] != "ENU":
            return f'a {device.kind} needs the coordinateSystem "ENU"'
        return ""

    def _refuse_coupling(self, motor: Element) -> None:
        group, coupled, _ = motor["name"].partition("::")
        if motor["multiplier"] != 1 or (coupled and group in self._coupled):
            raise motor.error(
                "coupled motors and multipliers are not simulated: command each motor"
            )
        self._coupled.add(group)

    def _add_camera(self, device: Element, camera: mujoco.MjsCamera) -> None:
        width, height = device.positive("width"), device.positive("height")
        if not 0 < device["fieldOfView"] < math.pi:
            raise device.error("fieldOfView must be between 0 and π", "fieldOfView")
        camera.resolution = width, height
        half = math.tan(device["fieldOfView"] / 2) * height / width
        camera.fovy = math.degrees(2 * math.atan(half))
        self._declare(device, "Camera", "camera", camera.name)

    def _add_sensor(
        self, name: str, kind: mujoco.mjtSensor, of_kind: mujoco.mjtObj, of: str
    ) -> mujoco.MjsSensor:
        return self._spec.add_sensor(name=name, type=kind, objtype=of_kind, objname=of)

    def _name(self, device: Element) -> str:
        """A device that is a body has its label already."""
        return self._labels.of(device, f"{self._robot.label}/{device['name']}")

    def _declare(self, device: Element, kind: str, part_kind: str, part: str) -> Declared:
        declared = Declared(
            kind, self._name(device), device["name"], self._robot.label, part_kind, part
        )
        declared.origin = str(device.where)
        declared.sees_own_robot = self._robot.from_mjcf or self._robot.base["selfCollision"]
        for name in SETTINGS[device.kind].split():
            declared.settings |= setting(device.kind, name, device[name])
        self._built.devices.append((declared, device))
        return declared
