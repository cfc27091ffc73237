"""The action managers whose targets are MuJoCo's controls, and the one for a model's actuators."""

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere._util.names import Patterns, naming_unknown_arguments
from haltere.managers.acting.actions import ActionManager, Delay
from haltere.managers.acting.settings import Limits, PerName
from haltere.managers.host import SimulatedHost
from haltere.physics.model.scene import names_in

FILTERS = int(mujoco.mjtDyn.mjDYN_FILTER), int(mujoco.mjtDyn.mjDYN_FILTEREXACT)


class ControlManager(ActionManager):
    """Each target is a column of `ctrl`. A subclass finds those `ctrl_ids`, and `actuator_ids`."""

    meaning = "control"
    actuator_ids: Array
    ctrl_ids: Array
    _keeps_keyframe = True  # whether a keyframe's activations still mean what they did

    def build(self) -> None:
        world = self.env.world
        self._ctrl = world.ctrl
        self._at = self.env.arrays.constant(self.ctrl_ids)
        self._set_start_controls()
        self._settle_filters()
        self._require_enabled()
        others = self.env.managers_of(ControlManager)
        for other in others[: others.index(self)]:
            if len(shared := np.flatnonzero(np.isin(self.actuator_ids, other.actuator_ids))):
                raise ValueError(f"two action managers drive {self.names[shared[0]]!r}")

    def act(self, targets: Array) -> None:
        self._ctrl[:, self._at] = targets

    @property
    def targets(self) -> Array:
        return self.targets_in(self._ctrl)

    def targets_in(self, ctrl: Array) -> Array:
        """The targets that these `(N, nu)` controls stand for."""
        return self.env.arrays.take(ctrl, self.ctrl_ids, 1)

    def _connect_targets(self) -> None:
        """They need no buffer, since `ctrl` holds them."""

    def _put(self, targets: Array) -> None:
        self.act(targets)

    def _set_start_controls(self) -> None:
        """Those of a zero action. But a delayed actuator starts with its keyframe's, if any."""
        world = self.env.world
        own = world.start_ctrl[self.ctrl_ids]
        keeps = (
            self._keeps_keyframe
            & (own != 0)
            & (world.compiled.actuator_delay[self.actuator_ids] > 0)
        )
        world.start_ctrl[self.ctrl_ids] = np.where(keeps, own, np.clip(self.offset, *self.limits))

    def _settle_filters(self) -> None:
        """An actuator that filters its control starts at it, and does not rise to it from 0."""
        world, ids = self.env.world, self.actuator_ids
        filters = np.isin(world.compiled.actuator_dyntype[ids], FILTERS)
        states = world.compiled.actuator_actadr[ids[filters]]
        own, settled = world.start_act[states], world.start_ctrl[self.ctrl_ids[filters]]
        world.start_act[states] = np.where(self._keeps_keyframe & (own != 0), own, settled)

    def _require_enabled(self) -> None:
        model = self.env.world.compiled
        all_off = model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
        for name, group in zip(self.names, model.actuator_group[self.actuator_ids], strict=True):
            if all_off or (0 <= group <= 30 and model.opt.disableactuator >> group & 1):
                option = "<flag actuation>" if all_off else "actuatorgroupdisable"
                raise ValueError(f"{name!r} cannot be driven: the model's {option} turns it off")


class ActuatorActionManager(ControlManager):
    """Drives the model's own actuators as they are: motors, muscles, tendons, adhesion.

    Args:
        env: The environment.
        actuators: Names or patterns. Columns follow their order, and then the model's.
        scale: Control per unit of action: a number or `{pattern: value}`.
        offset: The control for an action of 0, likewise.
        limits: `(low, high)` for controls, or `{pattern: (low, high)}`; by default `ctrlrange`.
        max_action: Actions are clipped to ± this. By default the space is what reaches the limits.
        delay_step: Steps before an action takes effect, or a range drawn for each episode.
    """

    @naming_unknown_arguments
    def __init__(
        self,
        env: SimulatedHost,
        actuators: Patterns = ".*",
        *,
        scale: PerName = 1.0,
        offset: PerName = 0.0,
        limits: Limits | None = None,
        max_action: float | None = None,
        delay_step: Delay = 0,
    ) -> None:
        super().__init__(
            env,
            env.scene.names("actuator", actuators),
            scale=scale,
            offset=offset,
            limits=limits,
            max_action=max_action,
            delay_step=delay_step if env.fitted is None or env.fitted.delay is None else 0,
        )

    def edit_model(self, model: mujoco.MjModel) -> None:
        every = names_in(model, "actuator")
        self.actuator_ids = np.array([every.index(name) for name in self.names])
        for name, count in zip(self.names, model.actuator_ctrlnum[self.actuator_ids], strict=True):
            if count != 1:
                raise ValueError(
                    f"actuator {name!r} has {count} controls, and a manager drives one; "
                    "with no action manager, actions are the model's whole ctrl"
                )
        columns = self.ctrl_ids = model.actuator_ctrladr[self.actuator_ids].astype(np.intp)
        self._set_limits(ctrl_limits(model)[columns], clamps(model)[columns])
        if self.max_action == np.inf and self.scale.all():
            self.bounds = np.sort((self.limits - self.offset) / self.scale, axis=0)


def limits_where(limited: Array, ranges: Array) -> Array:
    """MuJoCo's `(k, 2)` ranges, made infinite where its flag says that they do not apply."""
    return np.where(limited[:, None], ranges, [-np.inf, np.inf])


def ctrl_limits(model: mujoco.MjModel) -> Array:
    return limits_where(model.actuator_ctrllimited, model.actuator_ctrlrange)


def clamps(model: mujoco.MjModel) -> Array:
    """`(nu, 2)`, what MuJoCo clips each control to before it acts."""
    clamping = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL)
    return limits_where(model.actuator_ctrllimited & clamping, model.actuator_ctrlrange)
