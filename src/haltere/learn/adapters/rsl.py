"""A batch as an rsl-rl `VecEnv`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from rsl_rl.env import VecEnv
from tensordict import TensorDict

from haltere._util.checks import Array, to_numpy
from haltere.core.info import Info, Observation
from haltere.learn.adapters.episodes import require_same_step, same_step, timed_out

_POLICY = "policy", "_policy"  # that group in an `info`, and its mask


class RslRlEnv(VecEnv):  # type: ignore[misc]
    """Each observation group is a key of the `TensorDict`, so a critic may have its own.

    Of a group that is a dict, colour images are `"group/term"`, with channels first and from -0.5
    to 0.5. Its other terms are flattened side by side, under the group's name.

    A step's extras have `"fault"` and its mask `"_fault"` whenever the batch's `info` does.

    Args:
        env: A batch, which is switched to same-step resets, and reset. Wrappers that this would
            mislead are refused.
        seed: For that reset.

    Attributes:
        obs_groups: For the runner's configuration: the critic sees the "critic" group, if any.
    """

    def __init__(self, env: Any, *, seed: int | None = None) -> None:
        self.env = same_step(env)
        self.num_envs = env.num_envs
        self.num_actions = int(np.prod(env.single_action_space.shape))
        device = getattr(env.unwrapped, "device", "cpu")
        self.device = device.removeprefix("warp-")
        self._takes_tensors = device != "cpu"
        self.cfg: dict[str, object] = {}
        self._log: dict[str, torch.Tensor] = {}
        self._final_info: Info | None = None  # of the last step
        self.max_episode_length = env.unwrapped.max_episode_steps or 2**31 - 1
        self._observations = self._tensors(*env.reset(seed=seed))
        actor = self.keys_of("policy")
        self.obs_groups = {"actor": actor, "critic": self.keys_of("critic") or actor}

    def keys_of(self, group: str) -> list[str]:
        """The keys of the observations that hold a group: none, if the task has no such group."""
        keys = map(str, self._observations.keys())
        return [key for key in keys if key.partition("/")[0] == group]

    @property
    def episode_length_buf(self) -> torch.Tensor:
        """Setting it, as `init_at_random_ep_len` does, shortens the episodes under way."""
        return torch.as_tensor(self.env.unwrapped.episode_length).clone()

    @episode_length_buf.setter
    def episode_length_buf(self, lengths: torch.Tensor) -> None:
        core = self.env.unwrapped
        ahead = lengths.to(self.device) - self.episode_length_buf
        core.max_episode_length -= ahead if torch.is_tensor(core.episode_length) else ahead.numpy()

    def get_observations(self) -> TensorDict:
        return self._observations

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, Info]:
        require_same_step(self.env)
        shaped = actions.reshape(self.env.action_space.shape)
        # Gymnasium's wrappers compute with NumPy, some in place, and the learner keeps its actions.
        given = shaped if self._takes_tensors else to_numpy(shaped).copy()
        observations, rewards, terminated, truncated, info = self.env.step(given)
        self._observations = self._tensors(observations, info)
        ended = terminated | truncated
        extras: Info = {"time_outs": torch.as_tensor(timed_out(terminated, truncated, info))}
        extras |= {key: info[key] for key in ("fault", "_fault") if key in info}
        self._final_info = info.get("final_info")
        if "final_obs" in info:
            extras["final_obs"] = self._final(info, ended)
            extras["log"] = self._means(info["final_info"], ended)
        return self._observations, torch.as_tensor(rewards).float(), torch.as_tensor(ended), extras

    def _final(self, info: Info, ended: Array) -> TensorDict:
        """The policy's group is taken from `final_obs`, the only one that wrappers keep true."""
        if torch.is_tensor(info["final_obs"]):
            return self._tensors(info["final_obs"], info["final_info"])
        groups = info["final_info"].get("observations", {})
        others = {name: group for name, group in groups.items() if name not in _POLICY}
        final = self._observations.clone().update(groups_as_tensors(others))
        own = _stacked(list(info["final_obs"][ended]))
        for key, values in groups_as_tensors({"policy": own}).items():
            final[key][np.flatnonzero(ended)] = values
        return final

    def _means(self, last: Info, ended: Array) -> dict[str, torch.Tensor]:
        """Over the episodes that ended. On a device perhaps none did, and then the last stand."""
        for title, key in ("Episode_Reward", "episode_rewards"), ("Ending", "terminations"):
            for name, values in last.get(key, {}).items():
                if f"_{name}" in last[key]:
                    mean = torch.as_tensor((values * ended).sum() / ended.sum())
                    entry = f"{title}/{name}"
                    self._log[entry] = torch.where(mean.isnan(), self._log.get(entry, 0.0), mean)
        return dict(self._log)

    def _tensors(self, policy: Observation, info: Info) -> TensorDict:
        groups = info.get("observations", {}) | {"policy": policy}
        return TensorDict(groups_as_tensors(groups), [self.num_envs])


def groups_as_tensors(groups: Mapping[str, Observation]) -> dict[str, torch.Tensor]:
    """See `RslRlEnv`."""
    tensors = {}
    for group, observation in groups.items():
        flat = []
        for path, value in _leaves(group, observation) if group[1:] not in groups else ():
            if value.dtype == torch.uint8 and value.ndim >= 4:  # frames of history are channels
                image = value.movedim(-1, -3).flatten(1, -3)
                tensors[path] = image.float() / 255 - 0.5
            else:
                flat.append(value.reshape(len(value), -1).float())
        if flat:
            tensors[group] = torch.cat(flat, dim=1) if len(flat) > 1 else flat[0]
    return tensors


def _leaves(path: str, tree: Observation) -> Iterator[tuple[str, torch.Tensor]]:
    if not isinstance(tree, dict):
        yield path, torch.as_tensor(tree)
        return
    for key, part in tree.items():
        if not (key.startswith("_") and key[1:] in tree):  # an `info`'s mask
            yield from _leaves(f"{path}/{key}", part)


def _stacked(rows: list[Observation]) -> Observation:
    if isinstance(rows[0], dict):
        return {key: _stacked([row[key] for row in rows]) for key in rows[0]}
    return np.stack(rows)
