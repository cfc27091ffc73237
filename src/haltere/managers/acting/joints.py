"""`JointActionManager`: a motor for each joint, whatever actuators the model came with."""

import mujoco
import numpy as np

from haltere._util.checks import Array, positive
from haltere._util.names import Patterns, naming_unknown_arguments
from haltere.core.term import described
from haltere.managers.acting.actions import Delay
from haltere.managers.acting.actuators import FILTERS, ControlManager, ctrl_limits, limits_where
from haltere.managers.acting.settings import Limits, PerName, non_negative, per_name
from haltere.managers.host import SimulatedHost
from haltere.physics.model.frozen import read_only
from haltere.physics.model.rivals import rival_servos
from haltere.physics.model.scene import joint_actuators, names_in

# MuJoCo adds these to a joint's own value, so a setting replaces them too.
_PASSIVE = {
    "armature": ["actuator_armature"],
    "damping": ["actuator_damping", "actuator_dampingpoly", "dof_dampingpoly"],
    "frictionloss": [],
}


class _AsBuilt:
    """An array that the build sets, once. The model has it by then, and would not follow."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, manager: object, owner: type) -> Array:
        if self._name not in vars(manager or owner):
            raise AttributeError(
                f"{self._name} is known once the model is built, after config(): read it in a term"
            )
        return vars(manager or owner)[self._name]

    def __set__(self, manager: "JointActionManager", value: Array) -> None:
        if self._name in vars(manager):
            raise AttributeError(
                f"{self._name} is fixed once the task is built: pass it to the manager, or vary "
                "the motors with an event such as randomize_gains"
            )
        vars(manager)[self._name] = read_only(value)


class JointActionManager(ControlManager):
    """Drives hinge and slide joints. It adds an actuator to a joint, or takes over the one there.

    Each setting is a number or `{pattern: value}`. A joint that one leaves out keeps the model's
    value; where the model has none, as for `scale`, that is an error.

    Args:
        env: The environment.
        joints: Names or patterns. Columns follow their order, and then the model's.
        scale: Target per unit of action; 1 by default.
        default_pos: Where each joint starts an episode, rad or m.
        max_force: The most torque or force, N m or N.
        armature: Rotor inertia as the joint feels it, kg m² or kg. Like the next two, it takes
            the place of the joint's own and of its actuator's.
        damping, frictionloss: The joint's passive viscous and dry friction.
        limits: `(low, high)` for targets, or `{pattern: (low, high)}`.
        max_action: Actions are clipped to ± this, the action space; by default it is unbounded.
        delay_step: Steps before an action takes effect, or a range drawn for each episode.

    Attributes:
        kp, kv, max_force, default_pos: One value for each joint, as built.
        armature, damping, frictionloss: Likewise.
        joint_limits: `(2, k)`, the joints' ranges in the model.
    """

    kp, kv, max_force, default_pos, joint_limits = (_AsBuilt() for _ in range(5))
    armature, damping, frictionloss = (_AsBuilt() for _ in range(3))
    _keeps_keyframe = False
    _tables = ("scale", "offset", "limits", "kp", "kv", "max_force", "default_pos", "joint_limits")
    target_gain: str | None = None
    """Which gain multiplies the target, if either."""
    _units: tuple[str, str]  # of a hinge's target and of a slide's

    @naming_unknown_arguments
    def __init__(
        self,
        env: SimulatedHost,
        joints: Patterns = ".*",
        *,
        scale: PerName = 1.0,
        default_pos: PerName | None = None,
        max_force: PerName | None = None,
        armature: PerName | None = None,
        damping: PerName | None = None,
        frictionloss: PerName | None = None,
        limits: Limits | None = None,
        max_action: float | None = None,
        delay_step: Delay = 0,
    ) -> None:
        names = env.scene.scalar_joints(joints)
        env.scene.actuate(names)
        if self.target_gain:
            env.scene.integrate_servos_stably()
        self._given_pos = default_pos
        self._given_force = max_force
        self._given_passive = {
            "armature": armature,
            "damping": damping,
            "frictionloss": frictionloss,
        }
        super().__init__(
            env, names, scale=scale, limits=limits, max_action=max_action, delay_step=delay_step
        )

    @property
    def units(self) -> list[str]:
        return [self._units[slides] for slides in self._slides.tolist()]

    def unit_of(self, hinge: str, slide: str) -> str:
        """Whichever of the two units these joints have, or both."""
        return ", ".join(dict.fromkeys(slide if slides else hinge for slides in self._slides))

    @described(
        unit=lambda self: self.unit_of("rad", "m"),
        labels=lambda self: self.names,
        source="joint_pos",
    )
    def get_dofs_position(self) -> Array:
        """Joint positions."""
        return self.env.arrays.take(self.env.world.qpos, self.qpos_ids, 1)

    @described(
        unit=lambda self: self.unit_of("rad/s", "m/s"),
        labels=lambda self: self.names,
        source="joint_vel",
    )
    def get_dofs_velocity(self) -> Array:
        """Joint velocities."""
        return self.env.arrays.take(self.env.world.qvel, self.dof_ids, 1)

    @described(unit=lambda self: self.unit_of("N m", "N"), labels=lambda self: self.names)
    def get_dofs_force(self) -> Array:
        """What the motors applied in the last physics step."""
        world = self.env.world
        if self._adhesion:  # which MuJoCo adds to the joints' forces, though the ground bears it
            return self.env.arrays.take(world.actuator_force, self._outputs, 1) * self._gear
        return world.joint_force(self._patterns)

    def forces_of_step(self) -> Array:
        """`(N, physics_steps, k)` what they applied at each, once a step has followed a call."""
        env, model = self.env, self.env.world.compiled
        if self._adhesion:
            forces = env.force_trail("actuator_force", model.nout)
            return env.arrays.take(forces, self._outputs, 2) * self._gear
        return env.arrays.take(env.force_trail("qfrc_actuator", model.nv), self.dof_ids, 2)

    def edit_model(self, model: mujoco.MjModel) -> None:
        every = names_in(model, "joint")
        joints = np.array([every.index(name) for name in self.names])
        self.qpos_ids = model.jnt_qposadr[joints].astype(np.intp)
        self.dof_ids = model.jnt_dofadr[joints].astype(np.intp)
        self.joint_limits = limits_where(
            model.jnt_limited[joints], model.jnt_range[joints]
        ).T.copy()
        self._slides = model.jnt_type[joints] == int(mujoco.mjtJoint.mjJNT_SLIDE)
        ids = self.actuator_ids = np.array([_plain_actuator(model, every[j], j) for j in joints])
        for key, others in _PASSIVE.items():
            if (given := self._given_passive[key]) is not None:
                values = per_name(key, given, self.names, -1.0, non_negative)
                getattr(model, f"dof_{key}")[self.dof_ids[values >= 0]] = values[values >= 0]
                for field in others:
                    rows = self.dof_ids if field.startswith("dof_") else ids
                    getattr(model, field)[rows[values >= 0]] = 0
            setattr(self, key, getattr(model, f"dof_{key}")[self.dof_ids])

        # A joint feels `gear` times its actuator's force, which sees `gear` times its motion.
        gear = model.actuator_gear[model.actuator_outadr[ids], 0]
        servo = model.actuator_biastype[ids] == int(mujoco.mjtBias.mjBIAS_AFFINE)
        stiffness, damping = np.where(servo, -model.actuator_biasprm[ids, 1:3].T * gear**2, 0.0)
        force_range = self._force_range(model, joints, gear, servo)
        self.max_force = np.abs(force_range).max(axis=1)
        gain = self._set_gains(stiffness, damping)
        model.actuator_gainprm[ids, 0] = gain / gear
        model.actuator_biastype[ids] = int(mujoco.mjtBias.mjBIAS_AFFINE)
        model.actuator_biasprm[ids, 0] = 0
        model.actuator_biasprm[ids, 1:3] = (
            -np.stack([self.kp, self.kv], axis=1) / gear[:, None] ** 2
        )
        model.actuator_ctrllimited[model.actuator_ctrladr[ids]] = False
        model.actuator_actlimited[ids] = False  # a filter's range was in the old control's units
        limited = np.isfinite(self.max_force)
        model.actuator_forcelimited[ids] = limited
        model.actuator_forcerange[ids[limited]] = np.sort(force_range / gear[:, None])[limited]
        if self._given_force is not None:  # it replaces a URDF's effort limit
            model.jnt_actfrcrange[joints[limited]] = force_range[limited]
        enforced = None if self.target_gain else force_range
        self._set_limits(self._natural_limits(force_range), enforced)

    def build(self) -> None:
        world = self.env.world
        self._patterns, model = tuple(self.names), world.compiled
        self._adhesion = int(mujoco.mjtTrn.mjTRN_BODY) in model.actuator_trntype
        self._outputs = model.actuator_outadr[self.actuator_ids].astype(np.intp)
        self._gear = self.env.arrays.constant(model.actuator_gear[self._outputs, 0])
        start = world.start_qpos[self.qpos_ids].clip(*self.joint_limits)
        self.default_pos = per_name("default_pos", self._given_pos, self.names, start)
        for name, pos, low, high in zip(
            self.names, self.default_pos, *self.joint_limits, strict=True
        ):
            if not low <= pos <= high:
                raise ValueError(
                    f"default_pos of {name!r} is {pos:g}, outside its range, {low:g} to {high:g}"
                )
        world.start_qpos[self.qpos_ids] = self.default_pos
        self._start_mimics()
        self._refuse_rivals()
        self.offset = self._offset()
        super().build()

    def _start_mimics(self) -> None:
        """Pose the joints that an equality ties to these, or episodes would begin with a jolt."""
        model, start = self.env.world.compiled, self.env.world.start_qpos
        driven = [at for m in self.env.managers_of(JointActionManager) for at in m.qpos_ids]
        ties = (model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)) & (model.eq_obj2id >= 0)
        for tie in np.flatnonzero(ties & model.eq_active0):
            mimic, leader = model.jnt_qposadr[[model.eq_obj1id[tie], model.eq_obj2id[tie]]]
            if leader in self.qpos_ids and mimic not in driven:
                moved = start[leader] - model.qpos0[leader]
                start[mimic] = model.qpos0[mimic] + np.polyval(model.eq_data[tie, 4::-1], moved)
            elif mimic in self.qpos_ids and leader not in driven:
                shortfall = np.poly1d(model.eq_data[tie, 4::-1]) - (start - model.qpos0)[mimic]
                moves = [root.real for root in shortfall.roots if np.isclose(root.imag, 0)]
                start[leader] = model.qpos0[leader] + min(moves, key=abs, default=0.0)

    def _refuse_rivals(self) -> None:
        """A gripper often has one. Left without a command, it holds its joints against ours."""
        world = self.env.world
        driven = [i for m in self.env.managers_of(ControlManager) for i in m.actuator_ids]
        for servo, dofs in rival_servos(world.compiled, driven).items():
            if held := np.flatnonzero(np.isin(self.dof_ids, dofs)).tolist():
                raise ValueError(
                    f"the model's servo {names_in(world.compiled, 'actuator')[servo]!r} would hold "
                    f"{self.names[held[0]]!r} against its new motor: leave out that joint and "
                    "drive the servo with an ActuatorActionManager, or delete it from scene.spec"
                )

    def _force_range(
        self, model: mujoco.MjModel, joints: Array, gear: Array, servo: Array
    ) -> Array:
        """`(k, 2)` at the joints: `max_force`, or else the tightest of the model's limits."""
        ids = self.actuator_ids
        ranges = [
            limits_where(model.jnt_actfrclimited[joints], model.jnt_actfrcrange[joints]),
            limits_where(model.actuator_forcelimited[ids], model.actuator_forcerange[ids])
            * gear[:, None],
        ]
        # A plain motor's strength is often stated as the range of its control.
        strength = np.where(servo, 1.0, model.actuator_gainprm[ids, 0] * gear)[:, None]
        by_control = ctrl_limits(model)[model.actuator_ctrladr[ids]] * strength
        ranges.append(limits_where(~servo, by_control))
        lows, highs = np.sort(ranges).transpose(2, 0, 1)
        own = np.stack([lows.max(axis=0), highs.min(axis=0)], axis=1)

        def both_ways(what: str, value: float) -> tuple[float, float]:
            return -positive(what, value), value

        return per_name("max_force", self._given_force, self.names, own, both_ways)

    def _set_gains(self, stiffness: Array, damping: Array) -> Array:
        """Set `kp` and `kv`, given the model's own; return the force per unit of target."""
        raise NotImplementedError

    def _natural_limits(self, force_range: Array) -> Array:
        return np.tile([-np.inf, np.inf], (self.num_actions, 1))

    def _offset(self) -> Array:
        return np.zeros(self.num_actions)


def _plain_actuator(model: mujoco.MjModel, name: str, joint: int) -> int:
    """The one actuator of a joint, if it is a motor or a servo."""
    actuator, *others = joint_actuators(model, joint)
    linear = int(mujoco.mjtBias.mjBIAS_NONE), int(mujoco.mjtBias.mjBIAS_AFFINE)
    if (
        others
        or model.actuator_gaintype[actuator] != int(mujoco.mjtGain.mjGAIN_FIXED)
        or model.actuator_biastype[actuator] not in linear
        or model.actuator_dyntype[actuator] not in (int(mujoco.mjtDyn.mjDYN_NONE), *FILTERS)
        or model.actuator_plugin[actuator] >= 0
    ):
        has = "several actuators" if others else "an actuator that is not a plain motor or servo"
        raise ValueError(f"joint {name!r} has {has}: drive it with an ActuatorActionManager")
    return actuator
