"""Trying a plan's robot out, for what its file says of the motors, and for a timestep."""

import dataclasses
import warnings
from contextlib import closing

import mujoco
import numpy as np

from haltere import terms
from haltere._util.checks import Array
from haltere.env.managed import ManagedEnvironment
from haltere.managers.acting.joint_actions import PositionActionManager
from haltere.managers.entity import Entity
from haltere.observation.manager import ObservationManager
from haltere.physics.model.scene import joint_actuators
from haltere.robots.legged.patterns import two_digits
from haltere.robots.legged.plan import Finding, Hints, Plan
from haltere.robots.legged.servos import suit_servos
from haltere.robots.legged.standing import StandingRobot
from haltere.robots.legged.timestep import REFERENCE, choose_stepping

_OWN, _GIVEN = "The file's own", "As given"


def with_servos(draft: Plan, robot: StandingRobot, hints: Hints) -> Plan:
    """The plan with its gains, its torque limits and its timestep."""
    suited = suit_servos(robot.model, robot.data, robot.joints, robot.legs, robot.length)
    plan = dataclasses.replace(draft, kp=hints.kp, kv=hints.kv, max_force=hints.max_force)
    how = _OWN
    if not all(_has_servo(robot.model, joint) for joint in robot.joints):
        how = "From its weight, its legs and its links' inertia"
        kp = hints.kp or robot.setting(two_digits(suited.kp))
        kv = robot.setting(two_digits(suited.kv)) if hints.kv is None else hints.kv
        plan = dataclasses.replace(plan, kp=kp, kv=kv)
    # Reading the file has given its warnings once already.
    with warnings.catch_warnings(action="ignore"), closing(_Trial(plan)) as trial:
        motors = trial.motors
        world = trial.world
        scale = np.zeros(len(world.start_ctrl))
        scale[world.compiled.actuator_ctrladr[motors.actuator_ids]] = motors.scale
        stepping = choose_stepping(
            world.compiled, world.start_qpos, world.start_ctrl, scale, hints.timestep
        )
    order = [motors.names.index(robot.joint_names[joint]) for joint in robot.joints]
    strength = motors.max_force[order]
    if lacks_limits := not np.isfinite(strength).all():
        strength = np.where(np.isfinite(strength), strength, two_digits(suited.max_force))
        plan = dataclasses.replace(plan, max_force=robot.setting(strength))
    limits = "Guessed from its weight. Give the motors' own" if lacks_limits else _OWN
    timestep = f"{stepping.timestep * 1000:.3g} ms, {stepping.integrator}"
    error = f"Its joints move as at {REFERENCE * 1000:g} ms, to within {stepping.error:.0%}"
    findings = [
        Finding("Stiffness", _span(motors.kp, "N m/rad"), _GIVEN if hints.kp else how, "--kp"),
        Finding(
            "Damping", _span(motors.kv, "N m s/rad"), how if hints.kv is None else _GIVEN, "--kv"
        ),
        Finding(
            "Largest torque",
            _span(strength, "N m"),
            _GIVEN if hints.max_force else limits,
            "--max-force",
            lacks_limits,
        ),
        Finding("Action scale", _span(motors.scale, "rad"), "Joints outside the legs get less"),
        Finding("Timestep", timestep, error, "--timestep"),
    ]
    return dataclasses.replace(plan, stepping=stepping, findings=plan.findings + findings)


class _Trial(ManagedEnvironment):
    """The robot on its floor with its servos, as the written task will have them."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        super().__init__(plan.file, keyframe=plan.keyframe, num_threads=1)

    def config(self) -> None:
        plan = self._plan
        if plan.floor == "add_floor":
            self.scene.add_floor()
        elif plan.floor:
            self.scene.replace_floor("ground")
        self.scene.collide_only(bodies=plan.soles)
        Entity(self, plan.base, free=True, pos=(0, 0, plan.height), quat=(1, 0, 0, 0))
        self.motors = PositionActionManager(
            self,
            plan.joints,
            default_pos=plan.stance,
            scale=plan.scale,
            kp=plan.kp,
            kv=plan.kv,
            max_force=plan.max_force,
        )
        ObservationManager(self, {"action": {"fn": terms.current_actions}})


def _has_servo(model: mujoco.MjModel, joint: int) -> bool:
    return any(
        model.actuator_biastype[actuator] == int(mujoco.mjtBias.mjBIAS_AFFINE)
        and model.actuator_biasprm[actuator, 1] < 0
        for actuator in joint_actuators(model, joint)
    )


def _span(values: Array, unit: str) -> str:
    low, high = (f"{value:.3g}" for value in (values.min(), values.max()))
    return f"{low} {unit}" if low == high else f"{low} to {high} {unit}"
