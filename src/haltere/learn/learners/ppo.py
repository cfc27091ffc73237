"""Proximal policy optimisation."""

from haltere._util.checks import State
from haltere.learn.learners.base import (
    Configuration,
    Learner,
    actor_and_critic,
    as_hidden,
    gaussian_actor,
    memory_of,
    network,
)


class PpoLearner(Learner):
    """It carries the hidden states of a recurrent actor and critic."""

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
        actor = gaussian_actor(self.adapter, settings)
        return {"actor": actor, "critic": critic, "obs_groups": groups, "algorithm": algorithm}

    def carried(self) -> State:
        ppo = self.runner.alg
        return {"actor": memory_of(ppo.actor), "critic": memory_of(ppo.critic)}

    def carry(self, carried: State) -> None:
        ppo = self.runner.alg
        for name, model in ("actor", ppo.actor), ("critic", ppo.critic):
            model.reset(hidden_state=as_hidden(carried.get(name, []), self.adapter.device))
