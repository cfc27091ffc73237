"""Proximal policy optimisation."""

import functools

from haltere._util.checks import State
from haltere.inspection.mirrors import Mirrors
from haltere.learn.adapters.rsl import RslRlEnv
from haltere.learn.learners.base import (
    Configuration,
    Learner,
    actor_and_critic,
    as_hidden,
    gaussian_actor,
    memory_of,
    network,
)
from haltere.learn.learners.symmetry import UNCHANGED, TiedWeights, with_mirror_images
from haltere.learn.settings import Settings

_LEAST_PACE = 0.05


class PpoLearner(Learner):
    """It carries the hidden states of a recurrent actor and critic.

    Args:
        mirrors: The task's, if it is to learn with a `symmetry`. It can play without them.
    """

    def __init__(self, adapter: RslRlEnv, settings: Settings, mirrors: Mirrors | None) -> None:
        self._mirrors = mirrors
        super().__init__(adapter, settings)
        for group in self.runner.alg.optimizer.param_groups:
            group["fused"] = True  # one operation in place of a dozen for each layer
        self._tied: list[TiedWeights] = []
        if mirrors is not None and settings.symmetry == "network":
            ppo = self.runner.alg
            for model, outputs in (ppo.actor, mirrors.action), (ppo.critic, UNCHANGED):
                self._tied.append(TiedWeights(model, mirrors.groups[model.obs_groups[0]], outputs))
            self.runner.iteration_callbacks.append(self._mirror_statistics)

    def configuration(self) -> Configuration:
        settings = self.settings
        groups = actor_and_critic(self.adapter, settings)
        critic = network(self.adapter, settings, groups["critic"])
        algorithm = {
            "class_name": "PPO",
            "num_learning_epochs": settings.epochs,
            "gamma": settings.gamma,
            "num_mini_batches": settings.mini_batches,
            "clip_param": settings.clip,
            "lam": settings.lam,
            "entropy_coef": settings.entropy_coef,
            "learning_rate": settings.learning_rate,
            "desired_kl": settings.desired_kl or None,
            "use_clipped_value_loss": False,
            "share_cnn_encoders": "cnn_cfg" in critic and groups["actor"] == groups["critic"],
        }
        if self._mirrors is not None and settings.symmetry in ("augment", "loss"):
            algorithm["symmetry_cfg"] = {
                "data_augmentation_func": functools.partial(with_mirror_images, self._mirrors),
                "use_data_augmentation": settings.symmetry == "augment",
                "use_mirror_loss": settings.symmetry == "loss",
                "mirror_loss_coeff": settings.mirror_loss_coef,
            }
        actor = gaussian_actor(self.adapter, settings)
        return {"actor": actor, "critic": critic, "obs_groups": groups, "algorithm": algorithm}

    def pace(self, share: float) -> None:
        """Smaller updates towards the end leave a policy that is less a matter of luck."""
        settings = self.settings
        if not settings.anneal:
            return
        ppo = self.runner.alg
        factor = min(max((1 - share) / settings.anneal, _LEAST_PACE), 1.0)
        if settings.desired_kl:
            ppo.desired_kl = settings.desired_kl * factor
            return
        ppo.learning_rate = settings.learning_rate * factor
        for group in ppo.optimizer.param_groups:
            group["lr"] = ppo.learning_rate

    def carried(self) -> State:
        ppo = self.runner.alg
        return {"actor": memory_of(ppo.actor), "critic": memory_of(ppo.critic)}

    def carry(self, carried: State) -> None:
        ppo = self.runner.alg
        for name, model in ("actor", ppo.actor), ("critic", ppo.critic):
            model.reset(hidden_state=as_hidden(carried.get(name, []), self.adapter.device))

    def _mirror_statistics(self, *_: object) -> None:
        for tied in self._tied:
            tied.mirror_statistics()
