"""`MujocoEnv`: one environment, for those who write `step` and its observations themselves."""

import copy
import functools
from typing import Any, Self, TypeVar

import gymnasium
import mujoco
from gymnasium import spaces
from numpy.typing import ArrayLike

from haltere._util.checks import Array, State, integer
from haltere._util.names import require_known
from haltere.core.info import Info, Observation
from haltere.core.playable import Playable, Policy
from haltere.managers.acting.actuators import ctrl_limits
from haltere.mujoco_env.inferred_spaces import Space, action_space_of, misfit, space_of
from haltere.mujoco_env.trial import undone
from haltere.physics.model.scene import ModelSource, Scene
from haltere.physics.plain.data_views import with_views_kept
from haltere.physics.plain.named_queries import NamedQueries
from haltere.physics.plain.named_writes import MAX_FRAMES, NamedWrites
from haltere.physics.plain.simulation import PlainSimulation

Seen = TypeVar("Seen")


class MujocoEnv(NamedQueries, NamedWrites, Playable, gymnasium.Env[Any, Any]):
    """A Gymnasium environment over MuJoCo's own `model` and `data`, with queries by name.

    A subclass writes `step`, `_get_obs` and, unless it starts at `qpos0`, `reset_model`. The
    action space is the model's control ranges and the observation space is inferred; either may
    be assigned instead. An observation whose keys or shapes have changed raises `ValueError` in
    `reset`, `evaluate` and `play_interactive`, and wherever you call `check_observation`.

    Args:
        model: The path of an MJCF, URDF or xacro file, an `MjSpec` or an `MjModel`. It is copied.
        frame_skip: Physics steps in one `step`, which passes it to `do_simulation`.
        render_mode: "rgb_array" or `None`.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}
    _observation_space: Space | None = None
    _inferred = False
    _rehearsing = False
    _render_fps: float | None = None

    def __init__(
        self, model: ModelSource, frame_skip: int, *, render_mode: str | None = None
    ) -> None:
        super().__init__(PlainSimulation(Scene(model).compile(), in_place=False))
        self.mj_forward()
        self.frame_skip = integer("frame_skip", frame_skip, 1, MAX_FRAMES)
        self._render_fps = 1 / self.dt
        self.metadata = {"render_fps": self._render_fps} | self.metadata
        if render_mode is not None:
            require_known("render_mode", [render_mode], self.metadata["render_modes"])
            if render_mode != "rgb_array" and not _overrides(self, "render"):
                raise ValueError(f"render_mode {render_mode!r} needs a render() of your own")
        self.render_mode = render_mode

    @property
    def model(self) -> mujoco.MjModel:
        """MuJoCo's own. Write to it at any time, or assign another along with its `data`."""
        return self._plain.model

    @model.setter
    def model(self, model: mujoco.MjModel) -> None:
        self._plain.model = model

    @property
    def data(self) -> mujoco.MjData:
        """MuJoCo's own, as MuJoCo leaves it: its poses lag a step until `mj_forward()`."""
        return self._plain.data

    @data.setter
    def data(self, data: mujoco.MjData) -> None:
        self._plain.replace_data(data)

    @property
    def dt(self) -> float:
        """The simulated seconds of one `step`."""
        return float(self.model.opt.timestep * self.frame_skip)

    @functools.cached_property
    def action_space(self) -> Space:  # type: ignore[override]
        """Unless assigned, the control ranges when first asked for: `__init__` may edit them."""
        return action_space_of(ctrl_limits(self.model))

    @property
    def observation_space(self) -> Space:
        """Unless assigned, that of the first observation. Asking sooner rehearses a reset."""
        if self._observation_space is None:
            if self._rehearsing:
                raise AttributeError("observation_space is read before it is known")
            self._observation_space, self._inferred = self._rehearse_reset()
        return self._observation_space

    @observation_space.setter
    def observation_space(self, space: Space) -> None:
        self._observation_space = space
        self._inferred = False

    def generate_observation_space(self, obs: object) -> Space:
        """A `Box` for an array and a `Dict` for a dict, to any depth. Dtypes are kept."""
        return space_of(obs)

    def generate_action_space(self, bounds: ArrayLike) -> spaces.Box:
        """A float32 `Box` from one `(low, high)` row for each action."""
        return action_space_of(bounds)

    def check_observation(self, observation: Seen) -> Seen:
        """Return `observation`, or raise `ValueError` with the key that does not fit the space.

        Call it on what your `step` returns. If there is no space yet, this observation gives it.
        """
        self._require_fit(observation, self._observation_space)
        return observation

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Seed `np_random`, put `data` back to the model's start and call `reset_model`."""
        if options and not _overrides(self, "reset"):
            raise ValueError(
                f"{type(self).__name__} must define reset() to read the options {options!r:.80}"
            )
        super().reset(seed=seed)
        # Taken first, or a `reset_model` that assigns the space each time would hide a change.
        space = self._observation_space
        self._plain.reset()
        self.mj_forward()
        result = self.reset_model()
        if result is None:
            raise ValueError("reset_model must return the observation, or (observation, info)")
        if not self._plain.has_stepped:  # else the forces of its last step stand
            self.mj_forward()
        self._plain.keep_start_controls()
        if self.metadata.get("render_fps") == self._render_fps:  # else it is the user's own
            self._render_fps = 1 / self.dt
            self.metadata = self.metadata | {"render_fps": self._render_fps}
        has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        observation, info = result if has_info else (result, {})
        if not _overrides(self, "reset"):  # else the user's own may yet reshape it
            self._require_fit(observation, space, "after reset, ")
        return observation, info

    def reset_model(self) -> Any:
        """Hook: change the start state, and return `(observation, info)` or the observation."""
        return self._get_obs(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Hook: call `do_simulation`, and return what Gymnasium's `step` does."""
        raise NotImplementedError(f"{type(self).__name__} must define step(action)")

    def render(self) -> Any:
        """A picture of the present state if `render_mode` is "rgb_array", and else `None`."""
        if self.render_mode is None:
            return None
        self._plain.posed()
        return self._plain.pictures.overview.render()

    def evaluate(
        self, policy: Policy, *, seed: int = 0, episodes: int = 10, max_steps: int | None = None
    ) -> Array:
        return _Checked(self).evaluate(policy, seed=seed, episodes=episodes, max_steps=max_steps)

    def play_interactive(
        self,
        policy: Policy | None = None,
        *,
        seed: int | None = None,
        seconds: float | None = None,
        browser: bool | None = None,
        port: int | None = None,
    ) -> None:
        checked = _Checked(self)
        checked.play_interactive(policy, seed=seed, seconds=seconds, browser=browser, port=port)

    def __getstate__(self) -> State:
        own = {name: value for name, value in vars(self).items() if name != "_plain"}
        return with_views_kept(self, own, self.model, self.data) | {"_plain": self._plain}

    def __copy__(self) -> Self:
        """It shares `model` and `data`, so its views need none of `__getstate__`'s stand-ins."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _plain=copy.copy(self._plain))
        return twin

    def _get_obs(self) -> Any:
        """Hook: the observation, which the default `reset_model` returns."""
        raise NotImplementedError(f"{type(self).__name__} must define _get_obs() or reset_model()")

    def _require_fit(self, observation: object, space: Space | None, when: str = "") -> None:
        space = self._observation_space if space is None else space
        if space is None:
            self._observation_space = self.generate_observation_space(observation)
            self._inferred = True
        elif found := misfit(space, observation, dtypes=self._inferred):
            raise ValueError(when + found)

    def _rehearse_reset(self) -> tuple[Space, bool]:
        """`_get_obs` alone would not do: it may read what only `reset_model` sets."""
        try:
            with undone(self, self.model, self.data):
                self._rehearsing = True
                _Checked(self).reset(seed=0)
                return self.observation_space, self._inferred
        except AttributeError as error:  # Gymnasium's `hasattr` would swallow it
            raise RuntimeError(
                f"cannot infer observation_space, since a trial reset failed: {error}"
            ) from error


class _Checked(Playable, gymnasium.Wrapper[Observation, object, Observation, object]):
    """Where the library itself calls a user's `reset` and `step`, it checks what they return."""

    env: MujocoEnv

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        # A user's `reset` need not take `options`.
        result = (
            self.env.reset(seed=seed, options=options) if options else self.env.reset(seed=seed)
        )
        self._check("reset", result, ["info"])
        return result

    def step(self, action: object) -> tuple[Observation, float, bool, bool, Info]:
        result = self.env.step(action)
        self._check("step", result, ["reward", "terminated", "truncated", "info"])
        return result

    def _check(self, method: str, result: object, rest: list[str]) -> None:
        if not isinstance(result, tuple) or len(result) != 1 + len(rest):
            raise ValueError(
                f"{method} must return (observation, {', '.join(rest)}), got {result!r:.80}"
            )
        try:
            self.env.check_observation(result[0])
        except ValueError as error:
            raise ValueError(f"after {method}, {error}") from None


def _overrides(env: MujocoEnv, name: str) -> bool:
    """Whether the user has written this method."""
    return getattr(type(env), name) is not getattr(MujocoEnv, name)
