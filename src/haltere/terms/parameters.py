"""Events that randomise the model. Each episode starts from the model's values, so none drifts."""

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


class _Change:
    """An event that builds on the events before it, and never on its own earlier draws."""

    def __init__(self, env: SimulatedHost) -> None:
        self._env = env
        self._found: dict[str, Array] = {}  # NaN until the first call of an episode

    def reset(self, envs_idx: Array) -> None:
        for values in self._found.values():
            values[envs_idx] = np.nan

    def _start(self, field: str, envs_idx: Array, *index: Any) -> Array:
        """`param(field)[envs_idx][:, *index]` as this event first found it in the episode."""
        env, world = self._env, self._env.world
        now = world.param(field)[world.index(envs_idx, *index)]
        if field not in self._found:
            self._found[field] = (
                world.param(field)[
                    world.index(env.arrays.constant(np.arange(env.num_envs)), *index)
                ]
                * np.nan
            )
        found = self._found[field][envs_idx]
        self._found[field][envs_idx] = found = env.xp.where(env.xp.isnan(found), now, found)
        return found


class randomize_friction:
    """Give the geoms of some bodies, and their contact pairs, one drawn sliding friction."""

    def __init__(self, env: SimulatedHost, bodies: Patterns, range: tuple[float, float]) -> None:
        self._env = env
        model = env.world.model
        chosen = np.isin(model.geom_bodyid, env.world.ids("body", bodies))
        if not chosen.any():
            raise ValueError(f"{bodies!r} has no geom whose friction could be randomised")
        self._geoms = np.flatnonzero(chosen)
        self._pairs = np.flatnonzero(chosen[model.pair_geom1] | chosen[model.pair_geom2])
        _warn_if_overruled(model, self._geoms, _at_least_zero("range", range)[0])

    def __call__(self, envs_idx: Array, range: tuple[float, float]) -> None:
        world = self._env.world
        friction = self._env.random.uniform(*_at_least_zero("range", range), 1, envs_idx=envs_idx)
        world.set_param("geom_friction", envs_idx, (self._geoms, 0), friction)
        if len(self._pairs):
            world.set_param("pair_friction", envs_idx, (self._pairs, slice(2)), friction[..., None])


class randomize_mass(_Change):
    """Scale each body's mass, then add to it (kg). Its inertia changes in proportion."""

    def __init__(self, env: SimulatedHost, bodies: Patterns) -> None:
        super().__init__(env)
        self._ids, self._names = env.world.ids("body", bodies), env.world.names("body", bodies)

    def __call__(
        self, envs_idx: Array, scale: tuple[float, float] = _UNCHANGED, add: Range = 0.0
    ) -> None:
        env, ids = self._env, self._ids
        scale, add = _at_least_zero("scale", scale), span("add", add)
        mass, inertia = (
            self._start(field, envs_idx, ids) for field in ("body_mass", "body_inertia")
        )
        known = mass if env.xp is np else env.world.nominal("body_mass")[None, ids]
        if len(weightless := np.argwhere((known > 0) & (known * scale[0] + add[0] <= 0))):
            row, body = weightless[0]
            raise ValueError(
                f"{self._names[body]!r} weighs {known[row, body]:g} kg, and could be left with none"
            )
        ratio = env.random.uniform(*scale, len(ids), envs_idx=envs_idx)
        added = env.random.uniform(*add, len(ids), envs_idx=envs_idx)
        ratio += added / env.xp.where(mass > 0, mass, np.inf)  # a massless frame stays so
        env.world.set_param("body_mass", envs_idx, ids, mass * ratio)
        env.world.set_param("body_inertia", envs_idx, ids, inertia * ratio[..., None])


class randomize_com(_Change):
    """Shift each body's centre of mass along its own axes (m)."""

    @staticmethod
    def edit_scene(scene: Scene, params: Mapping[str, Any]) -> None:
        if "bodies" in params:
            scene.allow_off_centre(params["bodies"])

    def __init__(self, env: SimulatedHost, bodies: Patterns) -> None:
        super().__init__(env)
        self._ids = env.world.ids("body", bodies)

    def __call__(self, envs_idx: Array, x: Range = 0.0, y: Range = 0.0, z: Range = 0.0) -> None:
        low, high = np.array([span("x", x), span("y", y), span("z", z)]).T
        shift = self._env.random.uniform(low, high, (len(self._ids), 3), envs_idx=envs_idx)
        centres = self._start("body_ipos", envs_idx, self._ids) + shift
        self._env.world.set_param("body_ipos", envs_idx, self._ids, centres)


class randomize_gains(_Change):
    """Scale each motor's kp and kv, and by strength all the force that it makes below its limit."""

    def __call__(
        self,
        envs_idx: Array,
        motors: JointActionManager,
        kp: tuple[float, float] = _UNCHANGED,
        kv: tuple[float, float] = _UNCHANGED,
        strength: tuple[float, float] = _UNCHANGED,
    ) -> None:
        ids, ranges = motors.actuator_ids, {"kp": kp, "kv": kv, "strength": strength}
        low, high = np.array([_at_least_zero(*item) for item in ranges.items()]).T
        drawn = self._env.random.uniform(low, high, (len(ids), 3), envs_idx=envs_idx)
        drawn[..., :2] = drawn[..., :2] * drawn[..., 2:]
        # The gain on the target must stay equal to the one on the feedback, or the servo would
        # settle away from its target.
        on_target = drawn[..., ("kp", "kv", None).index(motors.target_gain)]
        for field, index, factors in (
            ("actuator_gainprm", (ids, 0), on_target),
            ("actuator_biasprm", (ids, slice(1, 3)), drawn[..., :2]),
        ):
            scaled = self._start(field, envs_idx, *index) * factors
            self._env.world.set_param(field, envs_idx, index, scaled)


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
