"""What all environments of a batch share, and which of it changes as they run."""

import copy
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import NamedTuple

import numpy as np

from haltere.core import term_state
from haltere.core.term import Term
from haltere.env.batch import BatchEnv
from haltere.managers.curriculum import CurriculumManager

ABSENT = "<absent>"
_PROPERTIES = "range", "resample_time_sec", "delay_step", "delay_sec"
_LOOPS_OWN = {"step_count", "steps_left", "readings", "reservations", "_np_random_seed"}
_LIBRARIES = "haltere.", "mujoco", "gymnasium.", "numpy", "torch", "builtins"


class Place(NamedTuple):
    """An attribute, by names that are the same in every batch of one task.

    A setting is one of Haltere's own, such as a range. Any other attribute may be a mere count.
    """

    owner: str
    attribute: str
    is_setting: bool


class Shared:
    """The attributes of one batch's task, managers, terms and blocks."""

    def __init__(self, env: BatchEnv) -> None:
        self._env = env
        self._owners: dict[str, object] = {}
        for title, owner in _owners(env):
            while title in self._owners:
                title = f"another {title.removeprefix('the ')}"
            self._owners[title] = owner

    def values(self) -> dict[Place, object]:
        """The live values of all that is plain data, and has no row for each environment."""
        found = {}
        for title, owner in self._owners.items():
            for name, is_setting in _attributes(owner, owner is self._env):
                value = self.get(place := Place(title, name, is_setting))
                if term_state.is_data(value) and not _has_rows(value, self._env.num_envs):
                    found[place] = value
        return found

    def get(self, place: Place) -> object:
        owner = self._owners.get(place.owner)
        if isinstance(owner, Term) and place.attribute == "params":
            return term_state.get_params(owner.params)
        return getattr(owner, place.attribute, ABSENT)

    def copy_of(self, place: Place) -> object:
        return copy.deepcopy(self.get(place))

    def put_back(self, place: Place, value: object) -> None:
        owner = self._owners[place.owner]
        if isinstance(owner, Term) and isinstance(value, dict):
            term_state.set_params(owner.params, value)
        elif value is ABSENT:
            delattr(owner, place.attribute)
        else:
            term_state.put(owner, place.attribute, copy.deepcopy(value))

    def checksum(self, places: Iterable[Place]) -> float:
        """It differs between two batches whose numbers in these places do."""
        return sum(_total(self.get(place)) for place in places)


def name_of(place: Place, before: object, after: object) -> str:
    """What has changed, in words. Of a dict, that is the first key that has."""
    name = place.attribute
    if isinstance(before, dict) and isinstance(after, dict):
        keys = [k for k in before | after if not term_state.same_data(before.get(k), after.get(k))]
        name += f"[{keys[0]!r}]" if keys else ""
    return f"{name} of {place.owner}"


def _owners(env: BatchEnv) -> Iterator[tuple[str, object]]:
    yield "the task", env
    for name, part in vars(env).items():
        if _is_users(part) and not any(part is known for known in (*env.managers, *env.blocks)):
            yield f"the task's {name}", part
    for part in *env.managers, *env.blocks:
        yield f"the {type(part).__name__}", part
        for term in getattr(part, "terms", {}).values():
            if isinstance(term, Term):
                yield term.title, term
                if _is_users(term.fn) and not isinstance(part, CurriculumManager):
                    yield f"the object of {term.title}", term.fn


def _is_users(part: object) -> bool:
    return hasattr(part, "__dict__") and not type(part).__module__.startswith(_LIBRARIES)


def _attributes(owner: object, is_task: bool) -> Iterator[tuple[str, bool]]:
    """Each one's name, and whether it is a setting."""
    if isinstance(owner, Term):
        yield from ((name, True) for name in ("params", "weight") if hasattr(owner, name))
        return
    yield from ((name, True) for name in _PROPERTIES if hasattr(type(owner), name))
    users = _is_users(owner)
    for name in vars(owner):
        if name.removeprefix("_") in _PROPERTIES and hasattr(type(owner), name.removeprefix("_")):
            continue
        if is_task:
            if name not in _LOOPS_OWN:
                yield name, name.startswith("max_episode_")
        elif users:
            yield name, False
        elif not name.startswith("_"):
            yield name, True


def _has_rows(value: object, num_envs: int) -> bool:
    if isinstance(value, np.ndarray):
        return value.shape[:1] == (num_envs,)
    if isinstance(value, dict):
        return any(_has_rows(part, num_envs) for part in value.values())
    if isinstance(value, list | tuple):
        return len(value) == num_envs or any(_has_rows(part, num_envs) for part in value)
    return False


def _total(value: object) -> float:
    if isinstance(value, dict | list | tuple):
        return sum(map(_total, value.values() if isinstance(value, dict) else value))
    if isinstance(value, Real | np.ndarray):
        numbers = np.asarray(value, np.float64)
        return float(numbers[np.isfinite(numbers)].sum())
    return 0.0
