"""What an MJCF file declares for Webots: its devices, their settings, and its bodies' fields."""

import math
from dataclasses import dataclass, field

import mujoco
import numpy as np

from haltere._util.names import match
from haltere.physics.model.scene import names_in

BUILT_IN_FIELDS = ("translation", "rotation", "name", "children")
EVEN = 1e9
"""The `gaussianWidth` of a `<rangefinder>` that sets none, at which all rays weigh the same."""
_SENSORS = {
    "JOINTPOS": "PositionSensor",
    "RANGEFINDER": "DistanceSensor",
    "TOUCH": "TouchSensor",
    "FORCE": "TouchSensor",
    "GYRO": "Gyro",
    "ACCELEROMETER": "Accelerometer",
    "FRAMEQUAT": "InertialUnit",
    "FRAMEPOS": "GPS",
}
_OWNERS = {
    "joint": "jnt_bodyid",
    "site": "site_bodyid",
    "geom": "geom_bodyid",
    "camera": "cam_bodyid",
}

Settings = dict[str, object]


@dataclass
class Declared:
    """A device as the file has it.

    Attributes:
        name: That of its actuator, sensor, camera or site in the model.
        short_name: What its controller calls it.
        robot: The name of its robot's body.
        part_kind, part_name: The joint, site, camera or other object that it is on.
        origin: Its line in a Webots world, for errors.
        sees_own_robot: Whether its rays stop at shapes of its robot that collide.
    """

    kind: str
    name: str
    short_name: str
    robot: str
    part_kind: str
    part_name: str
    settings: Settings = field(default_factory=dict)
    origin: str = ""
    sees_own_robot: bool = True

    @property
    def key(self) -> tuple[str, str]:
        """The same for the same device, when the model is built again."""
        return self.kind, self.name

    def ids(self, model: mujoco.MjModel) -> tuple[int, int]:
        """Of its part, and of the body that has that."""
        part = getattr(model, self.part_kind)(self.part_name).id
        return part, _body_of(model, self.part_kind, part)


def _body_of(model: mujoco.MjModel, kind: str, part: int) -> int:
    return part if kind == "body" else int(getattr(model, _OWNERS[kind])[part])


def devices_in(model: mujoco.MjModel) -> list[Declared]:
    """Those on any body but the world's, with the settings that their elements give."""
    found: list[Declared] = []
    names = {kind: names_in(model, kind) for kind in ("body", *_OWNERS)}

    def add(kind: str, name: str, part_kind: str, part: int) -> Declared:
        robot = names["body"][model.body_rootid[_body_of(model, part_kind, part)]]
        short_name = name.rpartition("/")[2]
        found.append(Declared(kind, name, short_name, robot, part_kind, names[part_kind][part]))
        return found[-1]

    for i, name in enumerate(names_in(model, "actuator")):
        joint = int(model.actuator_trnid[i, 0])
        on_joint = model.actuator_trntype[i] == int(mujoco.mjtTrn.mjTRN_JOINT)
        if not on_joint or model.jnt_type[joint] < int(mujoco.mjtJoint.mjJNT_SLIDE):
            raise ValueError(f"the actuator {name!r} must drive a hinge or a slide, to be a Motor")
        motor = add("Motor", name, "joint", joint)
        low, high = _torque_range(model, i)
        if low == -high and high < math.inf:
            motor.settings["maxTorque"] = high
    for i, name in enumerate(names_in(model, "sensor")):
        tag = mujoco.mjtSensor(model.sensor_type[i]).name.removeprefix("mjSENS_")
        owner = mujoco.mjtObj(model.sensor_objtype[i]).name.removeprefix("mjOBJ_").lower()
        if tag in _SENSORS and (tag != "RANGEFINDER" or owner == "site"):
            part_kind = owner if owner in _OWNERS else "body"
            sensor = add(_SENSORS[tag], name, part_kind, int(model.sensor_objid[i]))
            if model.sensor_noise[i]:
                sensor.settings["noise"] = float(model.sensor_noise[i])
    for i, name in enumerate(names_in(model, "camera")):
        add("Camera", name, "camera", i)
    for i, name in enumerate(names_in(model, "site")):
        for kind in "Emitter", "Receiver":
            if kind.lower() in name.rpartition("/")[2].lower():
                add(kind, name, "site", i)
    return [device for device in found if device.robot != names["body"][0]]


def hand_out(
    custom: Settings, model: mujoco.MjModel, devices: list[Declared]
) -> dict[int, Settings]:
    """Give `<custom>` entries named `OWNER.key` to the devices, and return those of each body."""
    fields: dict[int, Settings] = {}
    owners = [*(device.name for device in devices), *names_in(model, "body")]
    for name, value in custom.items():
        if name.replace("_", "").lower() == "basictimestep":
            raise ValueError(f'{name!r} must be written <numeric name="basicTimeStep">')
        pattern, _, key = name.rpartition(".")
        for i in match("device or body", pattern, owners) if pattern else ():
            own = value[0] if isinstance(value, list) and len(value) == 1 else value
            if i < len(devices):
                devices[i].settings[key] = own
            elif key in BUILT_IN_FIELDS:
                raise ValueError(f"<custom> cannot set {name!r}: that comes from the <body>")
            else:
                fields.setdefault(i - len(devices), {})[key] = own
    return fields


def require_honoured(model: mujoco.MjModel, device: Declared) -> None:
    """Refuse what would be lost when `install_drives` deletes actuators and rangefinders."""
    if device.kind == "Motor":
        i = names_in(model, "actuator").index(device.name)
        if model.actuator_delay[i]:
            raise ValueError(f"{device.name!r} has a delay, which a Webots motor cannot have")
        low, high = _torque_range(model, i)
        if low != -high and "maxTorque" not in device.settings:
            raise ValueError(
                f"{device.name!r} needs a forcerange that is the same both ways, or a maxTorque"
            )
    elif device.kind == "DistanceSensor":
        i = names_in(model, "sensor").index(device.name)
        if model.sensor_delay[i] or model.sensor_interval[i, 0]:
            raise ValueError(
                f"{device.name!r} cannot have a delay or an interval: set {device.name}.latency "
                "in <custom>, and give the period to enable()"
            )


def _torque_range(model: mujoco.MjModel, actuator: int) -> tuple[float, float]:
    """At the joint, where both the actuator and the joint itself may limit it."""
    ranges, joint = [(-math.inf, math.inf)], model.actuator_trnid[actuator, 0]
    if model.actuator_forcelimited[actuator]:
        ranges.append(model.actuator_forcerange[actuator] * abs(model.actuator_gear[actuator, 0]))
    if model.jnt_actfrclimited[joint]:
        ranges.append(model.jnt_actfrcrange[joint])
    lows, highs = np.transpose(ranges)
    return float(lows.max()), float(highs.min())
