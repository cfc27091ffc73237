"""`RewardManager`: a weighted sum of terms."""

import numpy as np
from array_api_compat import array_namespace

from haltere._util.checks import Array, number
from haltere._util.jit import kernel
from haltere.core.host import Host, Row
from haltere.core.term import Config, Term
from haltere.managers.term_managers import ScalarTermManager


class RewardTerm(Term):
    """A term with a `weight`."""

    __slots__ = ("_weight",)

    @property
    def weight(self) -> float:
        return self._weight

    @weight.setter
    def weight(self, weight: object) -> None:
        self._weight = number(f'{self.title}: "weight"', weight)


class RewardManager(ScalarTermManager[RewardTerm]):
    """The reward is the sum of `value * weight * dt` over the terms.

    `rewards[name].weight` and `.params` may be changed during training. A term of weight 0 is
    not called, unless it has a `reset`. At an episode's end,
    `info["episode_rewards"]` has each term's sum over it.

    Args:
        env: The environment.
        cfg: For each term, a dict with `fn`, `weight` and optionally `params`, `unit` and `doc`.
        scale_by_dt: If false, weights are for a step instead of a second.
        floor: The least reward of a step. With 0, ending an episode early never pays, however
            large the penalties are at first. The terms' sums are those before the floor.
    """

    saved_state = ("_weights",)

    def __init__(
        self, env: Host, cfg: Config, *, scale_by_dt: bool = True, floor: float | None = None
    ) -> None:
        super().__init__(env, RewardTerm, "reward", cfg, ["weight"])
        self.scale_by_dt = scale_by_dt
        self._floor = None if floor is None else number("floor", floor)
        for term in self.terms.values():
            term.weight = term.options.get("weight")
        self._sums = env.buffer(f"haltere/rewards/{self._index}/sums", len(self.terms))
        self._total = env.arrays.zeros((env.num_envs,))
        self._weigh = env.backend.kernel(_weigh, _weigh_portable)
        self._accumulate = env.backend.kernel(_accumulate, _accumulate_portable)

    @property
    def floor(self) -> float | None:
        """The least reward of a step, if there is one."""
        return self._floor

    def compute(self) -> Array:
        """This step's rewards."""
        weights = []
        for term, slot in self._slots:
            weights.append(weight := term.weight)
            if weight or term.has_state:
                term.read_into(slot)
            if not weight:
                slot[...] = 0
        scale = self.env.dt if self.scale_by_dt else 1.0
        if not self._weigh(self._values, self.env.arrays.constant(weights), scale, self._total):
            self._report_faults()
        if self._floor is not None:
            return self._total.clip(min=self._floor)
        return self.env.arrays.copy(self._total)

    def accumulate(self, void: Array) -> None:
        """Add this step's rewards to the episode sums, except where `void` is true."""
        self._accumulate(self._values, void, self._sums)

    def episode_sums(self) -> dict[str, Array]:
        """What each term has contributed to each environment's episode so far."""
        return dict(zip(self.terms, self.env.arrays.copy(self._sums.T), strict=True))

    def _cells(self, term: RewardTerm) -> Row:
        return {"Weight": term.weight}

    @property
    def _weights(self) -> list[float]:
        return [term.weight for term in self.terms.values()]

    @_weights.setter
    def _weights(self, weights: list[float]) -> None:
        for term, weight in zip(self.terms.values(), weights, strict=True):
            term.weight = weight


@kernel
def _weigh(values: Array, weights: Array, scale: float, total: Array) -> bool:
    """Weigh `values` in place and sum them in the order of the terms; say if all is finite."""
    total[:] = 0
    for term in range(len(weights)):
        for i in range(len(total)):
            values[term, i] *= weights[term] * scale
            total[i] += values[term, i]
    return bool(np.isfinite(total).all())


def _weigh_portable(values: Array, weights: Array, scale: float, total: Array) -> bool:
    values *= weights[:, None] * scale
    total[...] = array_namespace(values).sum(values, axis=0)
    return False  # to know would be to wait for the device


@kernel
def _accumulate(values: Array, void: Array, sums: Array) -> None:
    for i in range(len(sums)):
        if not void[i]:
            for term in range(len(values)):
                sums[i, term] += values[term, i]


def _accumulate_portable(values: Array, void: Array, sums: Array) -> None:
    sums += array_namespace(values).where(void, 0, values).T
