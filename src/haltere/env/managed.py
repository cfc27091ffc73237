"""`ManagedEnvironment`: a task declared in one `config()`."""

import numpy as np
from gymnasium import spaces

from haltere._util.checks import Array
from haltere.core.host import M, Manager
from haltere.core.info import Info, Space
from haltere.env.batch import BatchEnv
from haltere.managers.acting.actions import ActionManager
from haltere.managers.commands import CommandManager
from haltere.managers.contacts import ContactManager
from haltere.managers.entity import Entity
from haltere.managers.events import EventManager
from haltere.managers.rewards import RewardManager
from haltere.managers.terminations import TerminationManager
from haltere.managers.terrain import TerrainManager

# Terms read these, so they are built and reset first, in whatever order `config` made them.
_READ_BY_TERMS = (Entity, ActionManager, ContactManager, CommandManager, TerrainManager)


class ManagedEnvironment(BatchEnv):
    """A `BatchEnv` whose actions, rewards, terminations and resets come from its managers.

    A step runs interval events, actions, physics, contacts, terminations, rewards, commands,
    resets and observations, in that order. The constructor's arguments are `BatchEnv`'s.

    Attributes:
        action_managers: Each takes the next columns of the action.
        reward_manager: The `RewardManager`, if there is one; likewise `termination_manager`.
    """

    def config(self) -> None:
        """Override this to make the task's managers and to add to `self.scene`."""

    def apply_actions(self, actions: Array) -> None:
        if not self.action_managers:
            super().apply_actions(actions)
        for manager, columns in self._action_columns:
            manager.apply(actions[:, columns])

    def compute_terminations(self) -> tuple[Array, Array]:
        if self.termination_manager is None:
            return super().compute_terminations()
        return self.termination_manager.compute()

    def compute_rewards(self) -> Array:
        if self.reward_manager is None:
            return super().compute_rewards()
        return self.reward_manager.compute()

    def reset_state(self, envs_idx: Array) -> None:
        for events in self._events:
            events.run_reset(envs_idx)

    def _configure(self) -> None:
        self.config()
        self.managers.sort(key=lambda manager: _rank(type(manager)))
        self.action_managers: list[ActionManager] = self.managers_of(ActionManager)
        self.reward_manager: RewardManager | None = self._at_most_one(RewardManager)
        self.termination_manager: TerminationManager | None = self._at_most_one(TerminationManager)
        self._events: list[EventManager] = self.managers_of(EventManager)
        for events in self._events:
            events.edit_scene()
        stops = np.cumsum([manager.num_actions for manager in self.action_managers]).tolist()
        self._action_columns = [
            (manager, slice(stop - manager.num_actions, stop))
            for manager, stop in zip(self.action_managers, stops, strict=True)
        ]

    def _action_space(self) -> Space:
        if not self.action_managers:
            return super()._action_space()
        bounds = np.concatenate([manager.bounds for manager in self.action_managers], axis=1)
        return spaces.Box(*bounds.astype(np.float32))

    def _build_sources(self) -> None:
        self._build_each([m for m in self.managers if isinstance(m, _READ_BY_TERMS)])
        for manager in self.action_managers:
            manager.finish_build()
        self.world.reset()  # to the start pose that those have set

    def _build_managers(self) -> None:
        self._build_each([m for m in self.managers if not isinstance(m, _READ_BY_TERMS)])

    def _settle(self, void: Array) -> None:
        if self.reward_manager is not None:
            self.reward_manager.accumulate(void)

    def _summary(self, void: Array) -> Info:
        summary = {}
        if self.reward_manager is not None:
            summary["episode_rewards"] = self.reward_manager.episode_sums()
        if self.termination_manager is not None:
            summary["terminations"] = self.termination_manager.fired(void)
        return summary

    def _at_most_one(self, kind: type[M]) -> M | None:
        found = self.managers_of(kind)
        if len(found) > 1:
            raise ValueError(f"a task has one {kind.__name__}; put all the terms in its cfg")
        return found[0] if found else None


def _rank(kind: type[Manager]) -> int:
    return [*(issubclass(kind, early) for early in _READ_BY_TERMS), True].index(True)
