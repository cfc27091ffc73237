"""What all learners share: an rsl-rl runner, its networks, and their memory."""

import contextlib
import io
from abc import ABC, abstractmethod
from typing import Any

import torch
from rsl_rl.models import MLPModel
from rsl_rl.modules import HiddenState
from rsl_rl.runners import OnPolicyRunner

from haltere._util.checks import State
from haltere.learn.adapters.rsl import RslRlEnv
from haltere.learn.settings import Settings

Configuration = dict[str, Any]
"""A part of what an rsl-rl runner is given."""

_CNN = {"output_channels": [8, 16], "kernel_size": [4, 3], "stride": [4, 2], "activation": "relu"}


class Learner(ABC):
    """One of rsl-rl's algorithms on a batch.

    rsl-rl saves the networks and their optimisers. What else passes from one iteration to the
    next belongs to the episodes under way, and is what a learner "carries".
    """

    runner_class = OnPolicyRunner
    policy_name = "actor"
    """What rsl-rl calls the network that acts."""

    def __init__(self, adapter: RslRlEnv, settings: Settings) -> None:
        self.adapter = adapter
        self.settings = settings
        configuration = self.configuration() | {
            "num_steps_per_env": settings.steps_per_env,
            "check_for_nan": False,  # the environment has
        }
        with contextlib.redirect_stdout(io.StringIO()):  # it prints the networks
            self.runner = self.runner_class(adapter, configuration, device=adapter.device)

    @abstractmethod
    def configuration(self) -> Configuration:
        """The runner's networks, "obs_groups" and "algorithm"."""

    def pace(self, share: float) -> None:  # noqa: B027 (a hook)
        """Hook: the next iteration comes after this share of the run."""

    @abstractmethod
    def carried(self) -> State:
        """For a checkpoint."""

    @abstractmethod
    def carry(self, carried: State) -> None:
        """Go on from what `carried` returned, or with new episodes if it is empty."""


def network(adapter: RslRlEnv, settings: Settings, keys: list[str]) -> Configuration:
    """A network that reads these keys of the observations."""
    common = {
        "hidden_dims": settings.hidden,
        "activation": settings.activation,
        "obs_normalization": settings.normalize,
    }
    images = [key for key in keys if adapter.get_observations()[key].ndim == 4]
    if images and settings.is_recurrent:
        raise ValueError(
            f"a recurrent network cannot read the image {images[0]!r}: give its term a "
            "history_len instead"
        )
    if images:
        return common | {"class_name": "CNNModel", "cnn_cfg": _CNN}
    if settings.is_recurrent:
        memory = {"rnn_type": settings.recurrent, "rnn_hidden_dim": settings.recurrent_size}
        return common | {"class_name": "RNNModel"} | memory
    return common | {"class_name": "MLPModel"}


def gaussian_actor(adapter: RslRlEnv, settings: Settings) -> Configuration:
    spread = {
        "class_name": "GaussianDistribution",
        "init_std": settings.init_std,
        "std_type": "log",
    }
    keys = adapter.keys_of(settings.actor_group)
    return network(adapter, settings, keys) | {"distribution_cfg": spread}


def actor_and_critic(adapter: RslRlEnv, settings: Settings) -> dict[str, list[str]]:
    """The keys that each reads. The critic has the "critic" group, if there is one."""
    actor = adapter.keys_of(settings.actor_group)
    return {"actor": actor, "critic": adapter.keys_of("critic") or actor}


def memory_of(model: MLPModel) -> list[torch.Tensor]:
    """A copy of its hidden state: nothing, a GRU's one tensor or an LSTM's two."""
    hidden = model.get_hidden_state()
    parts = hidden if isinstance(hidden, tuple) else (hidden,)
    return [part.detach().clone() for part in parts if part is not None]


def as_hidden(memory: list[torch.Tensor], device: str) -> HiddenState:
    """What `memory_of` returned, as rsl-rl holds it."""
    parts = tuple(part.to(device, copy=True) for part in memory)
    return parts if len(parts) > 1 else next(iter(parts), None)
