"""A learner on a task, with all that a checkpoint must hold."""

import contextlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import torch
from rsl_rl.runners import OnPolicyRunner

from haltere._util.checks import State
from haltere.core.playable import Policy
from haltere.env.batch import BatchEnv
from haltere.inspection.mirrors import Mirrors
from haltere.learn.learners.acting import ActorPolicy
from haltere.learn.learners.base import Learner
from haltere.learn.learners.distillation import DistillationLearner
from haltere.learn.learners.ppo import PpoLearner
from haltere.learn.learners.sac import SacLearner
from haltere.learn.memory import require_learner_fits
from haltere.learn.progress.watched import WatchedEnv
from haltere.learn.ray.shards import set_statistics, statistics_of
from haltere.learn.remembering import carry_over, unchanged_managers
from haltere.learn.settings import Settings
from haltere.learn.teacher import Teacher

if TYPE_CHECKING:
    from haltere.learn.ray.env import RayVectorEnv


class Trainer:
    """A learner and its batch.

    Args:
        tuning: The task's, from `record_of`, by which `set_state` tells that it has been edited.
        teacher: For distillation.
        mirrors: For PPO with a `symmetry`.

    Attributes:
        history: For each iteration, the means of what happened in it. "episodes" counts those
            that ended, "faults" those that did so in a fault, and "Fault/<cause>" each cause.
        units: Of the history's entries for the task's metrics and curriculum.
    """

    def __init__(
        self,
        env: "BatchEnv | RayVectorEnv",
        settings: Settings,
        tuning: State | None = None,
        *,
        teacher: Teacher | None = None,
        mirrors: Mirrors | None = None,
    ) -> None:
        self._teacher = teacher
        self._lacks_mirrors = settings.symmetry != "none" and mirrors is None
        self._group = settings.actor_group
        self._tuning = tuning
        torch.manual_seed(settings.seed)
        self.env = env
        if teacher is not None:
            set_statistics(env, statistics_of(env) | teacher.statistics)
        self._adapter = WatchedEnv(env, settings.seed)
        self.history: list[dict[str, float]] = []
        self.units = self._adapter.metrics.units
        self._in_step = True  # whether all episodes have just begun together
        self._batch = settings.steps_per_env * env.num_envs
        if self._adapter.device == "cpu":  # a GPU refuses for itself
            inputs = sum(value[0].numel() for value in self._adapter.get_observations().values())
            actions = self._adapter.num_actions
            require_learner_fits(settings, env.num_envs, inputs, actions, env.reserved_bytes)
        self._learner: Learner
        if settings.algorithm == "distillation":
            self._learner = DistillationLearner(self._adapter, settings, teacher)
        elif settings.algorithm == "sac":
            self._learner = SacLearner(self._adapter, settings)
        else:
            self._learner = PpoLearner(self._adapter, settings, mirrors)
        self.runner = self._learner.runner
        self.runner.iteration_callbacks.append(self._record)

    def iterate(self, share: float = 0.0) -> dict[str, float]:
        """One rollout and one update, after this share of the run."""
        if self._lacks_mirrors:
            raise RuntimeError("this trainer can only play: its symmetry needs the task's mirrors")
        self._learner.pace(share)
        self.runner.learn(1, init_at_random_ep_len=self._in_step)
        self._in_step = False
        return self.history[-1]

    def policy(self, env: BatchEnv | None = None) -> Policy:
        """The deterministic policy as it now stands, to play on `env`, or on the trainer's own."""
        played = self.env if env is None else env
        if not isinstance(played, BatchEnv):
            raise ValueError("a policy cannot play on workers: give it a batch of its own")
        actor = self.runner.alg.get_policy()
        return ActorPolicy(actor, self._group, played, self._adapter.device)

    def get_state(self) -> State:
        adapter = self._adapter
        names = dict.fromkeys(name for row in self.history for name in row)
        return {
            "history": {n: np.array([row.get(n, np.nan) for row in self.history]) for n in names},
            "learner": self.runner.alg.save(),
            "carried": self._learner.carried(),
            "teacher": self._teacher and self._teacher.settings.as_dict(),
            "statistics": statistics_of(self.env),
            "env": self.env.get_state(),
            "observations": dict(adapter.get_observations()),
            "totals": adapter.totals,
            "tuning": self._tuning,
        } | generator_states(adapter.device)

    def load_policy(self, state: State) -> None:
        """The actor and what it sees, on a batch of any size."""
        self._load(state, {self._learner.policy_name: True}, [self._group])

    def set_state(self, state: State) -> bool:
        """Go on exactly as the saved run would have; or return False, and begin new episodes.

        That is for an edited task, whose new weights and ranges the saved state would overwrite.
        """
        self._load(state, None, state["statistics"])
        rows = zip(*(column.tolist() for column in state["history"].values()), strict=True)
        self.history = [dict(zip(state["history"], row, strict=True)) for row in rows]
        exact = self._resume_episodes(state)
        self._learner.carry(state.get("carried", {}) if exact else {})
        restore_generators(state, self._adapter.device)
        return exact

    def _resume_episodes(self, state: State) -> bool:
        stored = state.get("tuning")
        if stored in (None, self._tuning):
            with contextlib.suppress(ValueError):  # the saved episodes may not fit an edited model
                self.env.set_state(state["env"])
                self._adapter.resume(state["observations"], state["totals"])
                self._in_step = False
                return True
        kept = unchanged_managers(stored, self._tuning) if stored and self._tuning else {}
        carry_over(self.env, state["env"], kept)
        self._adapter.restart()
        return False

    def _load(self, state: State, parts: dict[str, bool] | None, groups: Iterable[str]) -> None:
        try:
            self.runner.alg.load(state["learner"], parts, True)
            saved = {name: own for name, own in state["statistics"].items() if name in groups}
            set_statistics(self.env, statistics_of(self.env) | saved)
        except (KeyError, RuntimeError, ValueError) as error:
            cause = str(error).strip().splitlines()[-1].strip()
            raise ValueError(f"the checkpoint does not fit this environment: {cause}") from None

    def _record(
        self, _: OnPolicyRunner, __: int, losses: dict[str, float], stats: dict[str, float]
    ) -> None:
        row = self._adapter.take() | {f"Loss/{name}": value for name, value in losses.items()}
        self.history.append(row | stats | {"steps": (len(self.history) + 1) * self._batch})


def generator_states(device: str) -> State:
    """A learner draws its actions and mini-batches from the generator of its own device."""
    states = {"torch": torch.get_rng_state()}
    if device == "cuda":
        states["cuda"] = torch.cuda.get_rng_state()
    return states


def restore_generators(states: State, device: str) -> None:
    torch.set_rng_state(states["torch"])
    if device == "cuda" and "cuda" in states:  # older checkpoints lack it
        torch.cuda.set_rng_state(states["cuda"])
