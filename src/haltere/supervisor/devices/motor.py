"""`Motor` and `PositionSensor`."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import mujoco

from haltere._util.checks import number, vector
from haltere.supervisor.clock import Alarm, WorldClock
from haltere.supervisor.conventions import NodeTypes, complain
from haltere.supervisor.declared import Declared
from haltere.supervisor.devices.base import Device, SampledDevice, limit, reading


@dataclass
class JointDevices:
    """The first motor and the first position sensor of one joint, which can find each other."""

    motor: "Motor | None" = None
    sensor: "PositionSensor | None" = None


class _OnJoint(Device):
    __slots__ = ()  # only one of a class's bases may have any, and `SampledDevice` does
    ROTATIONAL, LINEAR = 0, 1

    def getType(self) -> int:
        return int(self._physics.model.jnt_type[self._part] == int(mujoco.mjtJoint.mjJNT_SLIDE))


class PositionSensor(SampledDevice[float], _OnJoint):
    """A `<jointpos>`."""

    __slots__ = ("_at", "_joint", "_joints", "_qpos", "_sensor")
    _blank = math.nan
    _node_type = NodeTypes.POSITION_SENSOR

    def __init__(
        self, clock: WorldClock, declared: Declared, joints: Mapping[int, JointDevices]
    ) -> None:
        self._joints = joints
        super().__init__(clock, declared)

    def getValue(self) -> float:
        return self._read()

    def getMotor(self) -> "Motor | None":
        return self._joint.motor

    value = property(getValue)
    motor = property(getMotor)
    type = property(_OnJoint.getType)

    def _attach(self, declared: Declared) -> None:
        super()._attach(declared)
        self._joint = self._joints[self._part]
        self._joint.sensor = self._joint.sensor or self
        model = self._physics.model
        self._qpos = self._physics.data.qpos
        self._at = int(model.jnt_qposadr[self._part])
        i = model.sensor(self._name).id
        # It is quicker to read `qpos`, if the file asks MuJoCo to do nothing to the value.
        self._sensor = i if model.sensor_history[i, 0] or model.sensor_cutoff[i] else None

    def _measure(self) -> float:
        if self._sensor is not None:
            return reading(self._physics, self._sensor).item()
        return self._qpos.item(self._at)


class Motor(_OnJoint):
    """Any actuator on a hinge or a slide. It reaches its speed with up to the available torque.

    That speed is the PID of the position's error, capped by `setVelocity`. With an infinite
    position it is `setVelocity`'s own. `setTorque` bypasses both until the next `setPosition`.
    """

    __slots__ = (
        "_acceleration",
        "_at",
        "_available",
        "_clutch",
        "_dof",
        "_dt",
        "_error",
        "_feedback",
        "_feedback_alarm",
        "_flywheel",
        "_integral",
        "_joint",
        "_joints",
        "_limits",
        "_max_torque",
        "_max_velocity",
        "_pid",
        "_qpos",
        "_qvel",
        "_speed",
        "_target",
        "_torque",
        "_velocity",
    )
    _defaults = {
        "maxVelocity": 10.0,
        "maxTorque": 10.0,
        "acceleration": -1.0,
        "controlPID": (10, 0, 0),
        "minPosition": 0.0,
        "maxPosition": 0.0,
    }

    def __init__(
        self, clock: WorldClock, declared: Declared, joints: Mapping[int, JointDevices]
    ) -> None:
        self._joints = joints
        self._dt = clock.world.basic / 1000
        self._settings = {}
        self._torque: float | None = None
        self._velocity = 0.0
        self._feedback = math.nan
        self._feedback_alarm = Alarm(self._sample_feedback, declared.key)
        super().__init__(clock, declared)
        self._reset()
        clock.before_physics[declared.key] = self._drive
        clock.at_reset[declared.key] = self._reset
        clock.at_restart[declared.key] = self.disableTorqueFeedback

    def setPosition(self, position: float) -> None:
        if self._torque is not None:
            self._apply(None)
        if position != math.inf:
            position = _real("a position", position)
            low, high = self._limits
            if low != high and math.isfinite(position) and not low <= position <= high:
                complain(f"the position of {self._name!r} is clamped to {low:g} to {high:g}")
                position = min(max(position, low), high)
        self._target = float(position)

    def setVelocity(self, velocity: float) -> None:
        most = self._max_velocity
        if not -most <= velocity <= most:
            velocity = math.copysign(most, _real("a velocity", velocity))
            complain(f"the velocity of {self._name!r} is clamped to ±{most:g}")
        self._velocity = float(velocity)

    def setAcceleration(self, acceleration: float) -> None:
        """-1 is unlimited."""
        self._acceleration = limit("an acceleration", acceleration)

    def setTorque(self, torque: float) -> None:
        self._apply(self._within(torque, self._available))

    def setAvailableTorque(self, torque: float) -> None:
        self._available = self._within(number("an available torque", torque, 0), self._max_torque)
        self._apply(self._torque and min(max(self._torque, -self._available), self._available))

    def setControlPID(self, p: float, i: float, d: float) -> None:
        self._pid = vector("controlPID", (p, i, d), 3).tolist()

    def getTargetPosition(self) -> float:
        return self._target

    def getMinPosition(self) -> float:
        return self._limits[0]

    def getMaxPosition(self) -> float:
        return self._limits[1]

    def getVelocity(self) -> float:
        return self._velocity

    def getMaxVelocity(self) -> float:
        return self._max_velocity

    def getAcceleration(self) -> float:
        return self._acceleration

    def getAvailableTorque(self) -> float:
        return self._available

    def getMaxTorque(self) -> float:
        return self._max_torque

    def getMultiplier(self) -> float:
        return 1.0

    def getPositionSensor(self) -> PositionSensor | None:
        return self._joint.sensor

    def getNodeType(self) -> int:
        linear = self.getType() == self.LINEAR
        return NodeTypes.LINEAR_MOTOR if linear else NodeTypes.ROTATIONAL_MOTOR

    def setForce(self, force: float) -> None:
        self.setTorque(force)

    def setAvailableForce(self, force: float) -> None:
        self.setAvailableTorque(force)

    def enableTorqueFeedback(self, sampling_period: int) -> None:
        self._clock.set_alarm(self._feedback_alarm, self._clock.ticks(sampling_period))

    def disableTorqueFeedback(self) -> None:
        self.enableTorqueFeedback(0)

    def getTorqueFeedbackSamplingPeriod(self) -> int:
        return round(self._feedback_alarm.period * self._dt * 1000)

    def getTorqueFeedback(self) -> float:
        """What the motor exerted along its joint's axis, in the physics step before the sample."""
        if not self._feedback_alarm.period:
            complain(f"the feedback of {self._name!r} is read while it is disabled")
        return self._feedback

    enableForceFeedback = enableTorqueFeedback
    disableForceFeedback = disableTorqueFeedback
    getForceFeedbackSamplingPeriod = getTorqueFeedbackSamplingPeriod
    getForceFeedback = getTorqueFeedback
    getAvailableForce = getAvailableTorque
    getMaxForce = getMaxTorque

    target_position = property(getTargetPosition, setPosition)
    target_velocity = property(getVelocity, setVelocity)
    target_acceleration = property(getAcceleration, setAcceleration)
    available_torque = property(getAvailableTorque, setAvailableTorque)
    available_force = property(getAvailableTorque, setAvailableTorque)
    torque = property(fset=setTorque)
    force = property(fset=setTorque)
    torque_feedback = property(getTorqueFeedback)
    force_feedback = property(getTorqueFeedback)
    torque_feedback_sampling_period = property(
        getTorqueFeedbackSamplingPeriod, enableTorqueFeedback
    )
    force_feedback_sampling_period = torque_feedback_sampling_period
    min_position = property(getMinPosition)
    max_position = property(getMaxPosition)
    max_velocity = property(getMaxVelocity)
    max_torque = property(getMaxTorque)
    max_force = property(getMaxTorque)
    multiplier = property(getMultiplier)
    position_sensor = property(getPositionSensor)
    type = property(_OnJoint.getType)

    def _attach(self, declared: Declared) -> None:
        before = self._settings
        super()._attach(declared)
        self._joint = self._joints[self._part]
        self._joint.motor = self._joint.motor or self
        model, drive = self._physics.model, f"{self._name} drive"
        self._qpos = self._physics.data.qpos
        self._qvel = self._physics.data.qvel
        self._at = int(model.jnt_qposadr[self._part])
        self._dof = model.jnt_dofadr[self._part]
        self._flywheel = int(model.joint(drive).dofadr[0])
        self._clutch = model.tendon(drive).id
        self._max_velocity = self._number("maxVelocity", 0)
        self._max_torque = self._number("maxTorque", 0)
        low = self._number("minPosition", -math.inf)
        self._limits = low, self._number("maxPosition", low)
        # What the controller has set lasts, unless the setting itself has changed.
        self._restore([key for key, value in self._settings.items() if value != before.get(key)])
        self._apply(self._torque)

    def _restore(self, keys: Collection[str]) -> None:
        if "maxVelocity" in keys:
            most = self._max_velocity
            self._velocity = min(max(self._velocity, -most), most)
        if "maxTorque" in keys:
            self._available = self._max_torque
        if "acceleration" in keys:
            self._acceleration = self._limit("acceleration")
        if "controlPID" in keys:
            self._pid = vector(f"{self._name}.controlPID", self._settings["controlPID"], 3).tolist()

    def _sample_feedback(self) -> None:
        """Nothing but the clutch acts on the flywheel."""
        clutch = -self._physics.data.qfrc_constraint.item(self._flywheel)
        self._feedback = clutch if self._torque is None else self._torque

    def _reset(self) -> None:
        self._target = float(self._physics.model.qpos0[self._at])
        self._velocity = self._max_velocity
        self._restore(self._settings)
        self._speed = self._error = self._integral = 0.0
        self._apply(None)

    def _within(self, torque: float, most: float) -> float:
        if abs(torque := _real("a torque", torque)) > most:
            complain(f"the torque of {self._name!r} is clamped to ±{most:g}")
        return min(max(torque, -most), most)

    def _apply(self, torque: float | None) -> None:
        self._torque = torque
        self._physics.model.tendon_frictionloss[self._clutch] = self._available * (torque is None)
        self._physics.data.qfrc_applied[self._dof] = torque or 0

    def _drive(self) -> None:
        """Set the speed for the coming basic step."""
        speed, target = self._velocity, self._target
        if target != math.inf:
            speed = -speed if target == -math.inf else self._servo(abs(speed))
        if self._torque is not None:
            speed = self._qvel.item(self._dof)
        elif self._acceleration >= 0:
            most = self._acceleration * self._dt
            speed = min(max(speed, self._speed - most), self._speed + most)
        self._qvel[self._flywheel] = self._speed = speed

    def _servo(self, cap: float) -> float:
        (p, i, d), error = self._pid, self._target - self._qpos.item(self._at)
        self._integral += error * self._dt
        speed = p * error + i * self._integral + d * (error - self._error) / self._dt
        self._error = error
        return min(max(speed, -cap), cap)


def _real(what: str, value: float) -> float:
    if math.isnan(value):
        raise ValueError(f"{what} for a motor must be a number, got nan")
    return float(value)
