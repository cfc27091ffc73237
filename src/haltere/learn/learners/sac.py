"""Soft actor-critic."""

import copy
import math

import numpy as np
import torch
from rsl_rl.runners import OffPolicyRunner
from rsl_rl.storage import ReplayBuffer
from tensordict import TensorDict

from haltere._util.checks import Array, State
from haltere.learn.adapters.rsl import RslRlEnv
from haltere.learn.learners.base import Configuration, Learner, actor_and_critic, network
from haltere.learn.memory import replay_steps
from haltere.learn.settings import Settings

_UNBOUNDED = 3.0  # stands in for a bound that the action space lacks
_OBSERVATIONS = "observations", "next_observations"
_OUTCOMES = "actions", "rewards", "dones", "terminated"


class SacLearner(Learner):
    """It carries the replay buffer, and each episode's discounted return, which scales rewards."""

    runner_class = OffPolicyRunner

    def __init__(self, adapter: RslRlEnv, settings: Settings) -> None:
        super().__init__(adapter, settings)
        self._returns = torch.zeros(adapter.num_envs, device=adapter.device)
        self.runner.iteration_callbacks.append(self._follow_returns)
        # rsl-rl warms up with uniform actions unless an actor has been loaded. So that a new run
        # and a resumed one do the same, both warm up with the actor.
        self.runner.alg.load(self.runner.alg.save(), {"actor": True}, True)

    def configuration(self) -> Configuration:
        adapter = self.adapter
        settings = self.settings
        groups = actor_and_critic(adapter, settings)
        critic = network(adapter, settings, groups["critic"])
        critic["class_name"] = f"Q{critic['class_name']}"
        inputs = sum(value[0].numel() for value in adapter.get_observations().values())
        low, high = _action_range(adapter, settings)
        # The entropy of a Gaussian whose width is a share of each column's range, in any unit.
        widths = settings.target_std * (high - low) / 2 * math.sqrt(math.tau * math.e)
        algorithm = {
            "class_name": "SAC",
            "num_updates": settings.updates,
            "batch_size": settings.batch_size,
            "gamma": settings.gamma,
            "tau": settings.tau,
            "num_warmup_transitions": settings.warmup_steps,
            "replay_buffer_capacity": replay_steps(settings, inputs, adapter.num_actions),
            "actor_learning_rate": settings.learning_rate,
            "critic_learning_rate": settings.learning_rate,
            "alpha_learning_rate": settings.learning_rate,
            "target_entropy": float(np.log(widths).sum()),
            "exploration_type": "gaussian",  # noise that is held over steps could not be saved
            # With one update an iteration, rsl-rl would average over no update of the actor.
            "actor_update_interval": min(2, settings.updates),
        }
        actor = squashed_actor(adapter, settings)
        return {"actor": actor, "critic": critic, "obs_groups": groups, "algorithm": algorithm}

    def carried(self) -> State:
        buffer = self.runner.alg.storage
        if not buffer.size:
            return {}
        oldest_first = buffer.latest_indices(buffer.num_steps)
        replay = {name: dict(getattr(buffer, name)[oldest_first]) for name in _OBSERVATIONS}
        outcomes = {name: getattr(buffer, name)[oldest_first] for name in _OUTCOMES}
        return {"replay": replay | outcomes, "returns": self._returns.clone()}

    def carry(self, carried: State) -> None:
        device = self.adapter.device
        self._set_returns(carried.get("returns", torch.zeros_like(self._returns)).to(device))
        buffer = self.runner.alg.storage
        buffer.clear()
        replay = carried.get("replay", {"rewards": ()})
        for step in range(len(replay["rewards"])):
            transition = ReplayBuffer.Transition()
            for name in _OBSERVATIONS:
                seen = {key: values[step] for key, values in replay[name].items()}
                setattr(transition, name, TensorDict(seen, [self.adapter.num_envs]))
            for name in _OUTCOMES:
                setattr(transition, name, replay[name][step])
            buffer.add_transition(transition)

    def _follow_returns(self, *_: object) -> None:
        """rsl-rl keeps these to itself, so the same sums are kept here."""
        buffer = self.runner.alg.storage
        latest = buffer.latest_indices(self.settings.steps_per_env)
        for rewards, dones in zip(buffer.rewards[latest], buffer.dones[latest], strict=True):
            self._returns = (self._returns * self.settings.gamma + rewards) * ~dones

    def _set_returns(self, returns: torch.Tensor) -> None:
        """Show rsl-rl two steps: one ends every episode, and the other pays the returns."""
        sac = self.runner.alg
        networks = copy.deepcopy(sac.save())
        seen = self.adapter.get_observations()
        for ends in True, False:
            sac.act(seen)
            dones = torch.full_like(returns, ends, dtype=torch.bool)
            sac.process_env_step(seen, returns, dones, {"final_obs": seen})
        sac.update()  # or the next one would take those steps into its statistics
        sac.load(networks, None, True)
        self._returns = returns.clone()


def squashed_actor(adapter: RslRlEnv, settings: Settings) -> Configuration:
    spread = {
        "class_name": "SquashedGaussianDistribution",
        "init_std": settings.init_std,
        "action_range": [bound.tolist() for bound in _action_range(adapter, settings)],
    }
    keys = adapter.keys_of(settings.actor_group)
    return network(adapter, settings, keys) | {"distribution_cfg": spread}


def _action_range(adapter: RslRlEnv, settings: Settings) -> tuple[Array, Array]:
    space = adapter.env.single_action_space
    bounds = np.stack([space.low.ravel(), space.high.ravel()]).astype(float)
    if (most := settings.max_action) is None:
        low, high = np.nan_to_num(bounds, neginf=-_UNBOUNDED, posinf=_UNBOUNDED)
    else:
        low, high = bounds.clip(-most, most)
    for column in np.flatnonzero(low >= high):
        raise ValueError(
            f"SAC needs a range for each action, but column {column} goes from {low[column]:g} to "
            f"{high[column]:g}: widen the action space or max_action"
        )
    return low, high
