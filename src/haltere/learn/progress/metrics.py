"""A task's metrics, and the numbers of its curriculum, for each iteration of a training."""

from typing import TYPE_CHECKING

import torch

from haltere._util.checks import Array
from haltere.core.info import Info
from haltere.env.batch import BatchEnv
from haltere.learn.progress.rows import CURRICULUM, METRIC, episode_means, units_of

if TYPE_CHECKING:
    from haltere.learn.ray.env import RayVectorEnv


class MetricCounter:
    """Each metric's mean over the steps of one iteration. On a device, only `take` reads back.

    An iteration is much shorter than an episode, so the episodes that end in it are few, and tell
    of older policies. But an episode's mean times its length is a sum, and the growth of all those
    sums, ended or not, is what this iteration's steps have added.

    Attributes:
        units: Of each of the history's entries that this makes.
    """

    def __init__(self, env: "BatchEnv | RayVectorEnv", device: str) -> None:
        self._env = env
        self._device = device
        self.units = units_of(env)
        self._metrics = _names(self.units, METRIC)
        self._curricula = _names(self.units, CURRICULUM)
        # In both, the first axis has the sums and then the numbers of values behind them.
        self._before = self._zeros(2, len(self._metrics), env.num_envs)
        self._added = self._zeros(2, len(self.units))

    def start(self, lengths: torch.Tensor) -> None:
        """Count from now on, in episodes that have had so many steps."""
        if self._metrics:
            means = self._stacked(episode_means(self._env))
            known = means.isfinite()
            self._before = torch.stack([means.where(known, 0), known]) * lengths

    def add(self, last: Info, lengths: torch.Tensor, ended: torch.Tensor) -> None:
        """Take in the `final_info` of episodes that have ended after so many steps."""
        count = len(self._metrics)
        if self._metrics and "episode_metrics" in last:  # a worker that died has told nothing
            means, known = self._with_masks(last["episode_metrics"], self._metrics)
            grown = torch.stack([means, known]) * lengths - self._before
            self._added[:, :count] += (grown * known).sum(dim=2)
        if self._curricula and "curriculum" in last:
            numbers, known = self._with_masks(last["curriculum"], self._curricula)
            self._added[:, count:] += torch.stack([numbers * known, known]).sum(dim=2)
        if self._metrics:
            self._before = self._before * ~ended

    def take(self, lengths: torch.Tensor) -> dict[str, float]:
        """The history's entries for the steps since the last call."""
        before = self._before
        self.start(lengths)
        added = self._added.clone()
        known = self._before[1] > 0  # not on a worker that has been replaced
        added[:, : len(self._metrics)] += ((self._before - before) * known).sum(dim=2)
        self._added = self._zeros(*added.shape)
        entries = zip(self.units, *added.tolist(), strict=True)
        return {key: total / count for key, total, count in entries if count > 0}

    def _with_masks(self, info: Info, names: list[str]) -> tuple[torch.Tensor, torch.Tensor]:
        masks = [info[f"_{name}"] for name in names]
        return self._stacked([info[name] for name in names]), self._stacked(masks)

    def _stacked(self, rows: list[Array]) -> torch.Tensor:
        return torch.stack([torch.as_tensor(row) for row in rows]).double()

    def _zeros(self, *shape: int) -> torch.Tensor:
        return torch.zeros(shape, dtype=torch.float64, device=self._device)


def _names(units: dict[str, str], prefix: str) -> list[str]:
    return [key.removeprefix(prefix) for key in units if key.startswith(prefix)]
