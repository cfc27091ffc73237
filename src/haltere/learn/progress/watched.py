"""A batch that keeps count of what its learner does."""

from collections import defaultdict
from typing import TYPE_CHECKING

import torch
from tensordict import TensorDict

from haltere.core.info import Info
from haltere.env.batch import BatchEnv
from haltere.learn.adapters.rsl import RslRlEnv
from haltere.learn.progress.faults import FaultCounter
from haltere.learn.progress.metrics import MetricCounter

if TYPE_CHECKING:
    from haltere.learn.ray.env import RayVectorEnv


class WatchedEnv(RslRlEnv):
    """Sums what each step adds to the learning curves, without leaving the device."""

    def __init__(self, env: "BatchEnv | RayVectorEnv", seed: int) -> None:
        super().__init__(env, seed=seed)
        self.totals = torch.zeros(2, self.num_envs, device=self.device)  # returns and lengths
        self._sums: dict[str, torch.Tensor | float] = defaultdict(float)
        self._counts: dict[str, torch.Tensor | float] = defaultdict(int)
        self._faults = FaultCounter(env)
        self.metrics = MetricCounter(env, self.device)

    def resume(self, observations: dict[str, torch.Tensor], totals: torch.Tensor) -> None:
        """Go on with the episodes of a saved state, which the batch has loaded."""
        self._observations = TensorDict(observations, [self.num_envs]).to(self.device)
        self.totals = totals.to(self.device)
        self.metrics.start(self.totals[1])

    def restart(self) -> None:
        """Begin new episodes."""
        self._observations = self._tensors(*self.env.reset())
        self.totals = torch.zeros_like(self.totals)
        self.metrics.start(self.totals[1])

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, Info]:
        _, rewards, ended, extras = result = super().step(actions)
        self._faults.add(extras)
        self.totals = self.totals + torch.stack([rewards, torch.ones_like(rewards)])
        returns, lengths = (self.totals * ended).sum(1)
        count = ended.sum()
        if self._final_info is not None:
            self.metrics.add(self._final_info, self.totals[1], ended)
        self.totals = self.totals * ~ended
        seen: dict[str, tuple[torch.Tensor, torch.Tensor | int]] = {
            "reward": (rewards.mean(), 1),
            "return": (returns, count),
            "length": (lengths, count),
        }
        seen |= {name: (mean * count, count) for name, mean in extras.get("log", {}).items()}
        for name, (total, number) in seen.items():
            self._sums[name] += total
            self._counts[name] += number
        return result

    def take(self) -> dict[str, float]:
        """The history's entries for the steps since the last call."""
        counts = self._counts
        sums = self._sums.items()
        row = {name: float(total / counts[name]) for name, total in sums if counts[name]}
        row |= {"episodes": int(counts["length"])} | self._faults.take()
        self._sums.clear()
        counts.clear()
        return row | self.metrics.take(self.totals[1])
