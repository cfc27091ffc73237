"""`as_gymnasium`."""

import functools
import os
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from haltere._util.checks import integer, numeric
from haltere._util.names import require_known
from haltere.core.info import Info, Observation
from haltere.mujoco_env.inferred_spaces import Space, space_of
from haltere.supervisor.interface import IN_WEBOTS
from haltere.supervisor.launching import Launcher
from haltere.supervisor.lockstep import Lockstep
from haltere.supervisor.programs import Program, Script, binding
from haltere.supervisor.world import WorldSource

Controller = str | os.PathLike[str] | Callable[[], object]
SpaceOrSize = Space | int | None
Generators = tuple[tuple[object, ...], np.random.BitGenerator]
"""The state of `random`, and the generator behind `numpy.random`."""


def as_gymnasium(
    supervisor: Callable[[], object],
    world: WorldSource,
    robots: Controller | Sequence[Controller] | Mapping[str, Controller] = (),
    *,
    robot: str | None = None,
    observation_space: SpaceOrSize = None,
    action_space: SpaceOrSize = None,
    convert_action: Callable[..., object] | None = None,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
) -> "SupervisedEnv":
    """A supervisor environment and its robots, in a world of their own, as a `gymnasium.Env`.

    Args:
        supervisor: The environment's class, or a function that makes it.
        world: A Webots world, an MJCF file, an `MjSpec` or a built-in world's name.
        robots: Each is a script, or a class whose `run` is called. A dict binds them to robots.
            The other robots of a Webots world run the controllers that it names.
        robot: The supervisor's own robot.
        observation_space: By default the environment's, or else that of its first observation. A
            number is so many unbounded values.
        action_space: By default the environment's. A number is so many choices.
        convert_action: Makes what its `step` gets. By default a choice is a list of one.
        max_episode_steps: When to truncate; by default its `steps_per_episode`, if it has that.
        render_mode: "rgb_array" or `None`.
    """
    if IN_WEBOTS:
        raise RuntimeError("as_gymnasium runs on MuJoCo, not in Webots: unset WEBOTS_HOME")
    if not callable(supervisor):
        raise ValueError(f"supervisor must be a class or a function, got {supervisor!r:.80}")
    if render_mode is not None:
        require_known("render_mode", [render_mode], ["rgb_array"])
    lockstep = Lockstep(world)
    launcher = Launcher(lockstep)
    lead = Program(lockstep, robot)
    for name, each in _bindings(robots):
        if callable(each):
            Program(lockstep, name, functools.partial(_run, each))
        else:
            Script(lockstep, *((name, each) if name else binding(each)))
    return SupervisedEnv(
        launcher,
        lead,
        supervisor,
        observation_space=observation_space,
        action_space=action_space,
        convert_action=convert_action,
        max_episode_steps=max_episode_steps,
        render_mode=render_mode,
    )


class SupervisedEnv(gymnasium.Env[Any, Any]):
    """Its controllers find `random` and `numpy.random` seeded by `reset`, and all their own.

    Attributes:
        supervisor: The environment within.
    """

    def __init__(
        self,
        launcher: Launcher,
        lead: Program,
        make: Callable[[], Any],
        *,
        observation_space: SpaceOrSize,
        action_space: SpaceOrSize,
        convert_action: Callable[..., object] | None,
        max_episode_steps: int | None,
        render_mode: str | None,
    ) -> None:
        self._lockstep = lead.lockstep
        self.render_mode = render_mode
        self._seed(0)
        with self._own_randomness(), lead.constructing():
            with launcher.aliased():
                self.supervisor = make()
            launcher.start()
        self._steps: int | None = None
        self._seeded = False
        period = getattr(self.supervisor, "timestep", self._lockstep.world.basic)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1000 / period}
        self._convert = convert_action or self._checked
        try:
            self.observation_space = self._observed(observation_space)
            self.action_space = self._acted(action_space)
            self._limit = self._longest(max_episode_steps)
        except BaseException:
            self.close()
            raise

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        if options:
            raise ValueError(f"a supervisor's reset() takes no options, got {options!r:.80}")
        super().reset(seed=seed)
        if seed is not None or not self._seeded:
            self._seed(int(self.np_random.integers(2**63)))
        self.supervisor.np_random = self.np_random
        with self._own_randomness():
            observation = self.supervisor.reset()
        self._steps = 0
        self._seeded = True
        return _fitted(observation, self.observation_space), {}

    def step(self, action: object) -> tuple[Observation, float, bool, bool, Info]:
        if self._steps is None:
            raise ResetNeeded("call reset() before step()")
        action = self._convert(action)
        with self._own_randomness():
            observation, reward, done, info = self.supervisor.step(action)
        info = dict(info) if isinstance(info, Mapping) else {} if info is None else {"info": info}
        self._steps += 1
        timed_out = bool(info.get("TimeLimit.truncated"))
        flags = bool(done) and not timed_out, timed_out or self._steps >= self._limit
        return _fitted(observation, self.observation_space), float(reward), *flags, info

    def render(self) -> Any:
        return self.render_mode and self._lockstep.world.view.render()

    def close(self) -> None:
        if self._lockstep.status is None:
            self.supervisor.close()
        self._lockstep.close()

    def _observed(self, given: SpaceOrSize) -> Space:
        given = getattr(self.supervisor, "observation_space", None) if given is None else given
        if isinstance(given, spaces.Space):
            return given
        if given is not None:
            return spaces.Box(-np.inf, np.inf, (integer("observation_space", given, 1, 2**31),))
        with self._own_randomness():
            first = self.supervisor.reset()
        kept = isinstance(first, dict | np.ndarray)
        return space_of(first if kept else np.array(first, np.float32))

    def _acted(self, given: SpaceOrSize) -> Space:
        given = getattr(self.supervisor, "action_space", None) if given is None else given
        if given is None:
            kind = type(self.supervisor).__name__
            raise ValueError(f"{kind} has no action_space: give one to as_gymnasium")
        if isinstance(given, spaces.Space):
            return given
        return spaces.Discrete(integer("action_space", given, 1, 2**31))

    def _longest(self, given: int | None) -> float:
        given = getattr(self.supervisor, "steps_per_episode", None) if given is None else given
        return np.inf if given is None else integer("max_episode_steps", given, 1, 2**63)

    def _checked(self, action: Any) -> object:
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            if not space.contains(action):
                raise ValueError(f"the action {action!r} is not in {space}")
            return [int(action)]
        if isinstance(space, spaces.Box):
            action = numeric("the action", action)
            if action.shape != space.shape or not np.isfinite(action).all():
                raise ValueError(f"the action must be finite, and of shape {space.shape}")
        return action

    def _seed(self, seed: int) -> None:
        self._lockstep.clock.random.seed(seed)
        self._generators: Generators = random.Random(seed).getstate(), np.random.MT19937(seed)

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        outer = _exchange(*self._generators)
        try:
            yield
        finally:
            self._generators = _exchange(*outer)


def _bindings(
    robots: Controller | Sequence[Controller] | Mapping[str, Controller],
) -> list[tuple[str | None, Controller]]:
    if isinstance(robots, Mapping):
        return list(robots.items())
    if isinstance(robots, str) or not isinstance(robots, Sequence):
        return [(None, robots)]
    return [(None, each) for each in robots]


def _exchange(state: tuple[object, ...], generator: np.random.BitGenerator) -> Generators:
    before = random.getstate(), np.random.get_bit_generator()  # type: ignore[attr-defined]
    random.setstate(state)
    np.random.set_bit_generator(generator)  # type: ignore[attr-defined]
    return before


def _run(make: Callable[[], Any]) -> None:
    if (robot := make()) is not None:
        robot.run()


def _fitted(observation: Observation, space: Space) -> Observation:
    if isinstance(space, spaces.Dict):
        return {key: _fitted(observation[key], part) for key, part in space.items()}
    if space.shape is None:
        return observation
    array = np.array(observation, space.dtype)
    if array.shape != space.shape:
        raise ValueError(f"the observation has shape {array.shape}, but its space {space.shape}")
    return array if array.ndim or isinstance(space, spaces.Box) else array[()]
