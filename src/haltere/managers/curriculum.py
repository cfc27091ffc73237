"""`CurriculumManager`: what makes a task harder as training goes on."""

import copy
import inspect
import math
from numbers import Real

from haltere._util.checks import Array, State, is_array, to_numpy
from haltere.core import term_state
from haltere.core.host import Host, Row
from haltere.core.term import Config, Term
from haltere.managers.term_managers import TermManager


class CurriculumTerm(Term):
    """A term that may change what all environments share. A term object's attributes are saved."""

    __slots__ = ()

    @property
    def is_object(self) -> bool:
        return not inspect.isroutine(self.fn)

    def arrays(self) -> dict[str, Array]:
        """They outlast episodes, so they are state even if the object has no `reset`."""
        return self._arrays_by_env() if self.is_object else {}

    def get_attributes(self) -> State:
        """Copies of the object's other data."""
        if not self.is_object:
            return {}
        by_env = self.arrays()
        own = getattr(self.fn, "__dict__", {})
        return {
            name: to_numpy(value).copy() if is_array(value) else copy.deepcopy(value)
            for name, value in own.items()
            if name not in by_env and (is_array(value) or term_state.is_data(value))
        }

    def set_attributes(self, state: State) -> None:
        for name, saved in state.items():
            value = self._arrays.from_numpy(saved) if is_array(saved) else copy.deepcopy(saved)
            term_state.put(self.fn, name, value)


class CurriculumManager(TermManager[CurriculumTerm]):
    """Calls each term, in order, with `envs_idx`: the environments whose episodes have just ended.

    That is before their reset, so a term can read `env.episode_metrics()` and
    `env.reward_manager.episode_sums()`. It may change ranges, weights, parameters and levels, and
    may return a number for `info["curriculum"]`. No term is called after `env.eval()`, or for an
    episode that ended in a fault.

    Args:
        env: The environment.
        cfg: For each term, a dict with `fn` and optionally `params`, `unit` and `doc`.
    """

    saved_state = ("_numbers", "_attributes", "_task_attributes")

    def __init__(self, env: Host, cfg: Config) -> None:
        super().__init__(env, CurriculumTerm, "curriculum", cfg, [])
        self._returned: dict[str, float | Array] = {}
        self._originals: State = {}  # of the task's attributes that terms have assigned

    def build(self) -> None:
        # Terms are not tried here, as others are: a call may advance the curriculum.
        for term in self.terms.values():
            term.bind(self.env, self.env.num_envs, supplied=["envs_idx"])

    def finish(self, envs_idx: Array) -> None:
        if self.env.training:
            for term in self.terms.values():
                self.run(term, envs_idx)

    def run(self, term: CurriculumTerm, envs_idx: Array) -> None:
        """Call one term, and note its number and the task's attributes that it has assigned."""
        task = vars(self.env)
        before = task.copy()
        if (value := term(envs_idx=envs_idx)) is not None:
            self._returned[term.name] = self._checked(term, value)
        for name, now in task.items():
            if now is not before.get(name) and term_state.is_data(now):
                self._originals.setdefault(name, before.get(name))

    def latest(self) -> dict[str, Array]:
        """The number that each term last returned, for every environment; NaN if there is none."""
        zeros = self.env.arrays.zeros((self.env.num_envs,))
        return {name: zeros + self._returned.get(name, math.nan) for name in self.terms}

    def _checked(self, term: Term, value: object) -> float | Array:
        if is_array(value) and math.prod(value.shape) == 1:
            on_host = self.env.backend.on_host
            return float(value.item()) if on_host else self.env.arrays.new_floats(value).reshape(())
        if not isinstance(value, Real):
            raise ValueError(
                f"{term.title} must return one number, such as a mean, or None; got {value!r:.80}"
            )
        return float(value)

    def _cells(self, term: CurriculumTerm) -> Row:
        return {"Latest": self._numbers.get(term.name), "Unit": term.unit}

    @property
    def _numbers(self) -> dict[str, float]:
        return {name: float(value) for name, value in self._returned.items()}

    @_numbers.setter
    def _numbers(self, numbers: dict[str, float]) -> None:
        self._returned = dict(numbers)

    @property
    def _attributes(self) -> State:
        return {name: term.get_attributes() for name, term in self.terms.items()}

    @_attributes.setter
    def _attributes(self, state: State) -> None:
        for name, term in self.terms.items():
            term.set_attributes(state[name])

    @property
    def _task_attributes(self) -> State:
        task = vars(self.env)
        return {name: task[name] for name in self._originals if name in task}

    @_task_attributes.setter
    def _task_attributes(self, state: State) -> None:
        task = vars(self.env)
        for name in state:
            self._originals.setdefault(name, task.get(name))
        task |= copy.deepcopy(self._originals) | state
        self._originals = {name: self._originals[name] for name in state}
