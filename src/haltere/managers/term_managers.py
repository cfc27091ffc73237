"""What the managers of rewards, terminations, events, metrics and curricula share."""

from collections.abc import Iterable
from typing import ClassVar, Generic

from haltere._util.checks import Array
from haltere._util.names import unknown
from haltere.core.host import Host, Manager, Row
from haltere.core.term import Config, T, Term, parse_terms
from haltere.core.term_state import is_data


class TermManager(Manager, Generic[T]):
    """`manager[name]` is a term, whose `params` a curriculum may change at any time."""

    saved_state: ClassVar[tuple[str, ...]] = ("terms",)

    def __init__(
        self, env: Host, make: type[T], kind: str, cfg: Config, keys: Iterable[str]
    ) -> None:
        self.terms = parse_terms(make, kind, cfg, keys)
        self._kind = kind
        super().__init__(env)

    def __getitem__(self, name: str) -> T:
        if name not in self.terms:
            raise KeyError(unknown(f"{self._kind} term", name, self.terms))
        return self.terms[name]

    def reset(self, envs_idx: Array) -> None:
        for term in self.terms.values():
            term.reset(envs_idx)

    def table(self) -> list[Row]:
        return [
            {"Term": name, **self._cells(term), "Parameters": _numbers(term), "Meaning": term.doc}
            for name, term in self.terms.items()
        ]

    def _cells(self, term: T) -> Row:
        """The columns of the table that are this kind of manager's own."""
        return {}


class ScalarTermManager(TermManager[T]):
    """Terms that each give one number for each environment."""

    def build(self) -> None:
        num_envs = self.env.num_envs
        self._values = self.env.arrays.zeros((len(self.terms), num_envs))
        self._slots: list[tuple[T, Array]] = []
        for term, row in zip(self.terms.values(), self._values, strict=True):
            term.bind(self.env, num_envs)
            term.probe()
            if term.shape not in ((num_envs,), (num_envs, 1)):
                raise ValueError(
                    f"{term.title} returned shape {term.shape}; it must return one number for "
                    f"each environment: ({num_envs},)"
                )
            self._slots.append((term, row.reshape(term.shape)))

    def _report_faults(self) -> None:
        """Name the terms whose values are not finite, and clear those values."""
        finite = self.env.xp.isfinite(self._values)
        self.env.report_each(~finite, [f"{t.title} is not finite" for t in self.terms.values()])
        self._values[...] = self.env.xp.where(finite, self._values, 0)


def _numbers(term: Term) -> str:
    params = dict(term.options.get("params") or {}) | term.params  # with a constructor's
    return ", ".join(f"{key}={value}" for key, value in params.items() if is_data(value))
