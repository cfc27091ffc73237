"""Change a model, so that its actuators become Webots' kind of motor."""

import mujoco

from haltere.supervisor.declared import Declared

_AWAKE = mujoco.mjtSleepPolicy.mjSLEEP_NEVER
_FLYWHEEL = 1e5  # times the sum of the model's inertias


def install_drives(spec: mujoco.MjSpec, model: mujoco.MjModel, devices: list[Declared]) -> None:
    """Put Webots' kind of motor in each actuator's place, and leave rays to the ray caster.

    That motor is a constraint: it reaches its speed at once, if its torque allows. A saturated
    MuJoCo servo would chatter. So each joint gets a clutch, whose friction is the available
    torque, to a flywheel that turns at the wanted speed.
    """
    for key in spec.keys:
        key.ctrl = []
        key.act = []
    for sensor in spec.sensors:
        if sensor.type == mujoco.mjtSensor.mjSENS_RANGEFINDER or (
            sensor.objtype == mujoco.mjtObj.mjOBJ_ACTUATOR
        ):
            spec.delete(sensor)
    for actuator in spec.actuators:
        joint = spec.joint(actuator.target)
        _hand_to_joint(actuator, joint)
        # MuJoCo keeps a tree awake only while it has an actuator.
        _tree_root(spec, joint.parent).sleep = _AWAKE
        spec.delete(actuator)
    spec.stat.extent = model.stat.extent
    motors = [device for device in devices if device.kind == "Motor"]
    spec.option.tolerance /= 1 + _FLYWHEEL * len(motors)  # it is relative to all the inertia
    for motor in motors:
        name = f"{motor.name} drive"
        inertia = [_FLYWHEEL * model.dof_M0.sum()] * 3
        flywheel = spec.worldbody.add_body(mass=1, inertia=inertia, explicitinertial=True)
        flywheel.ipos = 0, 0, 0
        flywheel.sleep = _AWAKE
        flywheel.add_joint(
            name=name,
            type=mujoco.mjtJoint.mjJNT_HINGE,
            limited=False,
            frictionloss=0,
            damping=(0, 0, 0),
            stiffness=(0, 0, 0),
        )
        clutch = spec.add_tendon(
            name=name,
            frictionloss=1,
            solref_friction=(0, -1 / model.opt.timestep),
            solimp_friction=(0.9999, 0.9999, 0.001, 0.5, 2),
            limited=False,
            damping=(0, 0, 0),
            stiffness=(0, 0, 0),
        )
        clutch.wrap_joint(motor.part_name, 1)
        clutch.wrap_joint(name, -1)


def _hand_to_joint(actuator: mujoco.MjsActuator, joint: mujoco.MjsJoint) -> None:
    """An actuator's inertia and damping belong to the machine, and so outlast it."""
    joint.armature += actuator.armature * actuator.gear[0] ** 2
    joint.damping += actuator.damping * actuator.gear[0] ** 2


def _tree_root(spec: mujoco.MjSpec, body: mujoco.MjsBody) -> mujoco.MjsBody:
    """The outermost body with a joint, among this one and those that carry it."""
    root = body
    while body.name != spec.worldbody.name:
        root = body if body.joints else root
        body = body.parent
    return root
