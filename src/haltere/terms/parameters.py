"""Events that randomise the model. Each draw starts from the model's values, so none drifts."""

import warnings
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from haltere._checks import Array, Range, pair, span
from haltere._names import Patterns
from haltere.env.joints import JointActionManager
from haltere.env.simulated import SimulatedHost
from haltere.physics.scene import Scene, names_in

_UNCHANGED = (1.0, 1.0)


class randomize_friction:
    """Give the geoms of some bodies one sliding friction, drawn from a range."""

    def __init__(self, env: SimulatedHost, bodies: Patterns, range: tuple[float, float]) -> None:
        self._env = env
        model = env.world.model
        chosen = np.isin(model.geom_bodyid, env.world.ids("body", bodies))
        if not chosen.any():
            raise ValueError(f"{bodies!r} has no geom whose friction could be randomised")
        self._geoms = np.flatnonzero(chosen)
        _warn_if_overruled(model, self._geoms, _at_least_zero("range", range)[0])

    def __call__(self, envs_idx: Array, range: tuple[float, float]) -> None:
        friction = self._env.random.uniform(*_at_least_zero("range", range), 1, envs_idx=envs_idx)
        self._env.world.set_param("geom_friction", envs_idx, (self._geoms, 0), friction)


def randomize_mass(
    env: SimulatedHost,
    envs_idx: Array,
    bodies: Patterns,
    scale: tuple[float, float] = _UNCHANGED,
    add: Range = 0.0,
) -> None:
    """Scale each body's mass, then add to it (kg). Its inertia changes in proportion."""
    world = env.world
    ids = world.ids("body", bodies)
    mass, scale, add = world.model.body_mass[ids], _at_least_zero("scale", scale), span("add", add)
    if len(weightless := np.flatnonzero((mass > 0) & (mass * scale[0] + add[0] <= 0))):
        name = world.names("body", bodies)[weightless[0]]
        raise ValueError(f"{name!r} weighs {mass[weightless[0]]:g} kg, and could be left with none")
    ratio = env.random.uniform(*scale, len(ids), envs_idx=envs_idx)
    added = env.random.uniform(*add, len(ids), envs_idx=envs_idx)
    ratio += added / np.where(mass > 0, mass, np.inf)  # a massless frame stays so
    world.set_param("body_mass", envs_idx, ids, mass * ratio)
    world.set_param("body_inertia", envs_idx, ids, world.model.body_inertia[ids] * ratio[..., None])


class randomize_com:
    """Shift each body's centre of mass along its own axes (m)."""

    @staticmethod
    def edit_scene(scene: Scene, params: Mapping[str, Any]) -> None:
        if "bodies" in params:
            scene.allow_off_centre(params["bodies"])

    def __init__(self, env: SimulatedHost, bodies: Patterns) -> None:
        self._env = env
        self._ids = env.world.ids("body", bodies)

    def __call__(self, envs_idx: Array, x: Range = 0.0, y: Range = 0.0, z: Range = 0.0) -> None:
        world = self._env.world
        low, high = np.array([span("x", x), span("y", y), span("z", z)]).T
        shift = self._env.random.uniform(low, high, (len(self._ids), 3), envs_idx=envs_idx)
        world.set_param("body_ipos", envs_idx, self._ids, world.model.body_ipos[self._ids] + shift)


def randomize_gains(
    env: SimulatedHost,
    envs_idx: Array,
    motors: JointActionManager,
    kp: tuple[float, float] = _UNCHANGED,
    kv: tuple[float, float] = _UNCHANGED,
    strength: tuple[float, float] = _UNCHANGED,
) -> None:
    """Scale each motor's kp and kv, and by strength all the force that it makes below its limit."""
    world, ids = env.world, motors.actuator_ids
    ranges = (
        _at_least_zero("kp", kp),
        _at_least_zero("kv", kv),
        _at_least_zero("strength", strength),
    )
    low, high = np.array(ranges).T
    drawn = env.random.uniform(low, high, (len(ids), 3), envs_idx=envs_idx)
    drawn[..., :2] *= drawn[..., 2:]
    # The gain on the target must stay equal to the one on the feedback, or the servo would settle
    # away from its target.
    gain = (
        world.model.actuator_gainprm[ids, 0]
        * drawn[..., ("kp", "kv", None).index(motors.target_gain)]
    )
    world.set_param("actuator_gainprm", envs_idx, (ids, 0), gain)
    feedback = world.model.actuator_biasprm[ids, 1:3] * drawn[..., :2]
    world.set_param("actuator_biasprm", envs_idx, (ids, slice(1, 3)), feedback)


def _at_least_zero(what: str, value: tuple[float, float]) -> tuple[float, float]:
    low, high = pair(what, value)
    if low < 0:
        raise ValueError(f"{what} must not go below 0, got {value!r}")
    return low, high


def _warn_if_overruled(model: mujoco.MjModel, geoms: Array, lowest: float) -> None:
    """A contact takes the friction of the geom of higher priority, or by default the larger."""
    takes_larger = model.opt.fricmix == int(mujoco.mjtFricMix.mjFRICMIX_MAX)
    ground = np.flatnonzero(model.body_weldid[model.geom_bodyid] == 0)
    for other in np.setdiff1d(ground, geoms):
        collide = (model.geom_contype[geoms] & model.geom_conaffinity[other]) | (
            model.geom_conaffinity[geoms] & model.geom_contype[other]
        )
        lead = model.geom_priority[other] - model.geom_priority[geoms][collide != 0]
        if (lead > 0).any() or (
            (lead == 0).any() and takes_larger and model.geom_friction[other, 0] > lowest
        ):
            warnings.warn(
                f"the friction of {names_in(model, 'geom')[other]!r}, "
                f"{model.geom_friction[other, 0]:g}, overrules some randomised values: "
                "give it a lower priority than the randomised geoms",
                stacklevel=2,
            )
            return
