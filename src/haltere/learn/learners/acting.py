"""A trained actor as a policy for playing."""

import torch
from rsl_rl.models import MLPModel
from rsl_rl.modules import HiddenState
from tensordict import TensorDict

from haltere._util.checks import Array, to_numpy
from haltere.core.info import Observation
from haltere.env.batch import BatchEnv
from haltere.learn.adapters.rsl import groups_as_tensors
from haltere.observation.manager import groups_of


class ActorPolicy:
    """The actor's deterministic action. Call it once a step.

    An observation tells neither when an episode starts nor what another group holds. So a
    recurrent actor, or one that sees another group than "policy", looks those up in `env`.
    """

    def __init__(self, actor: MLPModel, group: str, env: BatchEnv, device: str) -> None:
        self._actor = actor
        self._group = group
        self._env = env
        self._device = device
        self._hidden: HiddenState = None

    @torch.inference_mode()
    def __call__(self, observations: Observation) -> Array:
        if self._group != "policy":
            observations = groups_of(self._env)[self._group].get_observations()
        seen = TensorDict(groups_as_tensors({self._group: observations})).to(self._device)
        actor = self._actor
        if not actor.is_recurrent:
            return to_numpy(actor(seen))
        in_training = actor.get_hidden_state()  # which a video must not disturb
        try:
            actor.reset(hidden_state=self._hidden)
            actor.reset(torch.as_tensor(self._env.episode_length == 0, device=self._device))
            actions = actor(seen)
            self._hidden = actor.get_hidden_state()
        finally:
            actor.reset(hidden_state=in_training)
        return to_numpy(actions)
