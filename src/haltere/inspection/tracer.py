"""What each term of an environment gives, does and costs, step by step."""

import copy
import time
from collections import Counter
from collections.abc import Callable, Collection

import numpy as np

from haltere._util.checks import Array, to_numpy
from haltere.core.term import Term
from haltere.core.term_state import same_data
from haltere.env.batch import BatchEnv
from haltere.inspection.sharing import ABSENT, Place, Shared, name_of
from haltere.managers.curriculum import CurriculumTerm
from haltere.managers.events import EventManager
from haltere.managers.term_managers import TermManager
from haltere.observation.manager import ObservationManager, groups_of

PHYSICS = "the state of the physics"
Frame = dict[str, Array]
"""Values with a row for each environment, causes before their effects."""


class Tracer:
    """Takes over an environment's terms for good.

    Args:
        env: The environment.
        held: Shared attributes, whose changes by a term are noted and then undone.
        curricula: Whether curriculum terms are called.

    Attributes:
        seconds: Spent in each term, by its title.
        writers: The terms, events aside, that changed the world.
        sharers: For each of `held`, the terms that changed it, and what they changed in words.
        advanced: For each curriculum term, what it has changed.
        guarding: Whether to look for those, which takes time.
    """

    def __init__(
        self, env: BatchEnv, *, held: Collection[Place] = (), curricula: bool = True
    ) -> None:
        self.env, self.guarding = env, True
        self.shared = Shared(env)
        self.sharers: dict[Place, dict[str, str]] = {place: {} for place in held}
        self.advanced: dict[str, dict[Place, None]] = {}
        self._curricula = curricula
        self._settings: dict[Place, object] | None = None
        self.seconds, self.writers = Counter[str](), dict[str, None]()
        self._caused: Frame = {}
        self._values: Frame = {}
        self._events: dict[str, None] = {}
        for manager in (m for m in env.managers if isinstance(m, ObservationManager | TermManager)):
            for term in manager.terms.values():
                term.watcher = self._watch
                if isinstance(manager, EventManager):
                    self._events[term.title] = None

    def frame(self) -> Frame:
        """What has happened since the last call."""
        state = self._world()
        frame = {title: self._caused.get(title, 0 * state) for title in self._events}
        sums = {title: np.array(self.shared.checksum(own)) for title, own in self.advanced.items()}
        frame = sums | frame | {PHYSICS: state} | self._values
        for name, group in groups_of(self.env).items():
            where = "" if name == "policy" else f" of {name!r}"
            frame |= {term.title + where: slot.copy() for term, slot in group.sampler.slots}
        self._caused, self._values = {}, {}
        if not self._curricula:
            self._hold_settings()
        return frame

    def _hold_settings(self) -> None:
        """A task's own `step` may change them, which is a curriculum too."""
        if self._settings is None:
            self._settings = {p: self.shared.copy_of(p) for p in self.sharers if p.is_setting}
        for place, value in self._settings.items():
            self.shared.put_back(place, value)

    def _world(self) -> Array:
        """A sum stands for each randomised field, since the fields grow in number."""
        world, count = self.env.world, self.env.num_envs
        shifts = [
            (world.varied(name) - world.nominal(name)).reshape(count, -1).sum(1)
            for name in world.varied_fields
        ]
        return np.column_stack([world.batch.state, self.env.actions, sum(shifts, np.zeros(count))])

    def _advance(self, term: Term, call: Callable[[], Array]) -> Array:
        if not self._curricula:
            return np.zeros(())
        before = copy.deepcopy(self.shared.values())
        value = call()
        for place, now in self.shared.values().items():
            if not same_data(before.get(place, ABSENT), now):
                self.advanced.setdefault(term.title, {})[place] = None
        return value

    def _watch(self, term: Term, call: Callable[[], Array]) -> Array:
        if isinstance(term, CurriculumTerm) and (self.guarding or not self._curricula):
            return self._advance(term, call)
        before = self._world() if self.guarding else None
        kept = {place: self.shared.copy_of(place) for place in self.sharers}
        start = time.perf_counter()
        value = call()
        self.seconds[term.title] += time.perf_counter() - start  # type: ignore[assignment]
        for place, old in kept.items():
            if not same_data(old, new := self.shared.get(place)):
                self.sharers[place].setdefault(term.title, name_of(place, old, new))
                value = copy.copy(value)  # it may be the array that is put back
                self.shared.put_back(place, old)
        if before is None:
            return value
        if term.title in self._events:
            self._caused[term.title] = self._world() - before
        elif not np.array_equal(before, self._world(), equal_nan=True):
            self.writers[term.title] = None
        elif not term.title.startswith("observation"):
            self._values[term.title] = to_numpy(value).copy()
        return value
