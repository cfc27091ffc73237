"""Contact forces on chosen bodies, and how long each has been on or off the ground."""

import math

import numpy as np

from haltere._checks import Array, number
from haltere._jit import kernel
from haltere._names import Patterns
from haltere.env.simulated import SimulatedHost
from haltere.observation.host import Manager

_AIR, _CONTACT, _LAST_AIR, _LAST_CONTACT, _CHANGED = range(5)  # rows of the clocks


class ContactManager(Manager):
    """Measures contacts. Each reading is a new `(N, k)` array with a column for each body.

    Forces are those of a step's last physics step, so times count in whole steps.

    Args:
        env: The environment.
        bodies: Names or patterns.
        against: Count only contacts with these bodies. The floor belongs to "world".
        threshold: The force above which a body is in contact, N.
    """

    def __init__(
        self,
        env: SimulatedHost,
        bodies: Patterns,
        *,
        against: Patterns | None = None,
        threshold: float = 1.0,
    ) -> None:
        self.env = env
        self.names = env.scene.names("body", bodies)
        self.threshold = number("threshold", threshold, 0)
        partners = None if against is None else tuple(env.scene.names("body", against))
        self._query = tuple(self.names), partners
        env.scene.sense_contacts(*self._query)
        index = env.add_manager(self)
        self._clocks = env.buffer(f"haltere/contacts/{index}/clocks", (5, len(self.names)))

    def build(self) -> None:
        model = self.env.world.model
        colliding = model.geom_bodyid[(model.geom_contype | model.geom_conaffinity) != 0]
        paired = model.geom_bodyid[np.concatenate([model.pair_geom1, model.pair_geom2])]
        if not np.isin(self.env.world.ids("body", self.names), [*colliding, *paired]).any():
            raise ValueError(f"none of {self.names} has a geom that collides")

    def sense(self) -> None:
        """Advance the clocks by the step that physics has just taken."""
        _advance_clocks(self.forces, self.threshold, self.env.dt, self._clocks)

    @property
    def forces(self) -> Array:
        """`(N, k, 3)` net force on each body in world axes, N."""
        return self.env.world.contact_force(*self._query)

    @property
    def force_norms(self) -> Array:
        """The sizes of `forces`, N."""
        return _norms(self.forces)

    @property
    def in_contact(self) -> Array:
        """Whether the force is above the threshold."""
        return self.force_norms > self.threshold

    @property
    def current_air_time(self) -> Array:
        """Seconds since lift-off; 0 in contact."""
        return self.env.arrays.copy(self._clocks[:, _AIR])

    @property
    def current_contact_time(self) -> Array:
        """Seconds since touchdown; 0 in the air."""
        return self.env.arrays.copy(self._clocks[:, _CONTACT])

    @property
    def last_air_time(self) -> Array:
        """How long the last finished flight took, s."""
        return self.env.arrays.copy(self._clocks[:, _LAST_AIR])

    @property
    def last_contact_time(self) -> Array:
        """How long the last finished contact took, s."""
        return self.env.arrays.copy(self._clocks[:, _LAST_CONTACT])

    def has_made_contact(self) -> Array:
        """Whether the body touched down in this step."""
        return self._clocks[:, _CHANGED] > 0

    def has_broken_contact(self) -> Array:
        """Whether the body lifted off in this step."""
        return self._clocks[:, _CHANGED] < 0


@kernel
def _norms(forces: Array) -> Array:
    out = np.empty(forces.shape[:2])
    for i in range(forces.shape[0]):
        for k in range(forces.shape[1]):
            out[i, k] = math.sqrt(
                forces[i, k, 0] ** 2 + forces[i, k, 1] ** 2 + forces[i, k, 2] ** 2
            )
    return out


@kernel
def _advance_clocks(forces: Array, threshold: float, dt: float, clocks: Array) -> None:
    norms = _norms(forces)
    for i in range(forces.shape[0]):
        for k in range(forces.shape[1]):
            if norms[i, k] > threshold:
                running, stopped, record, change = _CONTACT, _AIR, _LAST_AIR, 1
            else:
                running, stopped, record, change = _AIR, _CONTACT, _LAST_CONTACT, -1
            clocks[i, _CHANGED, k] = 0
            if clocks[i, stopped, k] > 0:
                clocks[i, record, k] = clocks[i, stopped, k]
                clocks[i, stopped, k] = 0
                clocks[i, _CHANGED, k] = change
            clocks[i, running, k] += dt
