"""`Recorder`: the wrapper that writes an environment's episodes to a file."""

import atexit
import os
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from haltere._util.checks import Array, EnvIndices, env_indices
from haltere.core.info import Info, Observation
from haltere.core.playable import Playable


class Recorder(Playable):
    """Writes episodes to one HDF5 file, which `xarray.open_dataset` reads.

        with Recorder(gymnasium.make_vec("haltere/Quadruped-v0", 64), "walk.h5") as env:
            env.reset(seed=0)
            env.step(env.action_space.sample())

    It is a `gymnasium.Wrapper` of a single environment, and a `VectorWrapper` of a batch. The file
    is brought up to date once a second, and is whole if the process is killed.

    Args:
        env: Any Gymnasium environment. A task of Haltere's also gives units and column labels.
        path: The file.
        keys: What to record: "observation", "action", "reward", "info", "state", a part of one such
            as "observation.gyro", or any array of `MjData`. By default the first five.
        every: Record one step in so many. Every episode's ending is still recorded.
        before_fault: Record only so many of the last steps of each episode that has a fault.
        overwrite: Whether to replace a file that exists.
    """

    env: Any

    def __new__(
        cls,
        env: gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any],
        path: str | os.PathLike[str],
        *,
        keys: str | Sequence[str] | None = None,
        every: int = 1,
        before_fault: int | None = None,
        overwrite: bool = False,
    ) -> "Recorder":
        if not isinstance(env, gymnasium.Env | VectorEnv):
            raise ValueError(f"a Recorder wraps a Gymnasium environment, not {env!r:.80}")
        return object.__new__(_BatchRecorder if isinstance(env, VectorEnv) else _SingleRecorder)

    def __init__(
        self,
        env: gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any],
        path: str | os.PathLike[str],
        *,
        keys: str | Sequence[str] | None = None,
        every: int = 1,
        before_fault: int | None = None,
        overwrite: bool = False,
    ) -> None:
        from haltere.recording.session import Take  # h5py is slow to load

        super().__init__(env)  # type: ignore[call-arg]
        self._take = Take(env, Path(path).expanduser(), keys, every, before_fault, overwrite)
        self._log = self._take.log
        self._finish = weakref.finalize(self, self._take.close)
        atexit.register(self._finish)  # finalizers run too late, when h5py has shut down

    def flush(self) -> None:
        """Bring the file up to date now."""
        self._take.flush()

    def close(self, **kwargs: object) -> None:
        """Finish the file, and close the environment."""
        atexit.unregister(self._finish)
        try:
            self._finish()
        finally:
            self.env.close(**kwargs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("env", "set_state"):
            raise AttributeError(f"a Recorder has no {name!r}")
        return getattr(self.env, name)

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("a Recorder has an open file, and cannot be copied: copy its env")


class _BatchRecorder(Recorder, VectorWrapper[Any, Any, Any]):
    def reset(self, envs_idx: EnvIndices = None, **kwargs: Any) -> tuple[Observation, Info]:
        chosen = (kwargs.get("options") or {}).get("reset_mask")
        observation, info = self.env.reset(*[envs_idx] * (envs_idx is not None), **kwargs)
        if envs_idx is not None:
            chosen = np.isin(np.arange(self.num_envs), env_indices(envs_idx, self.num_envs))
        self._take.check_keys(observation, info)
        self._log.reset(observation, None if chosen is None else np.asarray(chosen))
        return observation, info

    def step(self, actions: Any) -> tuple[Observation, Array, Array, Array, Info]:
        self._log.before_step(actions)
        observation, reward, terminated, truncated, info = self.env.step(actions)
        mode = AutoresetMode(self.env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._log.after_step(observation, (reward, terminated, truncated), info, mode)
        return observation, reward, terminated, truncated, info


class _SingleRecorder(Recorder, gymnasium.Wrapper[Any, Any, Any, Any]):  # type: ignore[misc]
    def reset(self, **kwargs: Any) -> tuple[Observation, Info]:
        observation, info = self.env.reset(**kwargs)
        self._take.check_keys(_batch_of_one(observation), _batch_of_one(info))
        self._log.reset(_batch_of_one(observation), None)
        return observation, info

    def step(self, action: Any) -> tuple[Observation, Any, bool, bool, Info]:
        self._log.before_step(_batch_of_one(action))
        observation, reward, terminated, truncated, info = self.env.step(action)
        results = np.array([reward], float), np.array([terminated]), np.array([truncated])
        mode = AutoresetMode.DISABLED
        self._log.after_step(_batch_of_one(observation), results, _batch_of_one(info), mode)
        return observation, reward, terminated, truncated, info


def _batch_of_one(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _batch_of_one(part) for key, part in value.items()}
    if isinstance(value, tuple) and not all(map(np.isscalar, value)):
        return tuple(map(_batch_of_one, value))
    try:
        return np.asarray(value)[None]
    except ValueError:  # it is ragged, and is left out
        return np.array([None])
