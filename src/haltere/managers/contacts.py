"""Contact forces on chosen bodies, and how long each has been on or off the ground."""

import math

import numpy as np
from array_api_compat import array_namespace

from haltere._util.checks import Array, number
from haltere._util.jit import kernel
from haltere._util.names import Patterns
from haltere.core.host import Manager, Row
from haltere.managers.host import SimulatedHost

_AIR, _CONTACT, _LAST_AIR, _LAST_CONTACT, _CHANGED = range(5)  # rows of the clocks
LIFTED, LANDED, BOTH = -1, 1, 2  # in the row of what changed in the step


class ContactManager(Manager):
    """Measures contacts. Each reading is a new `(N, k)` array with a column for each body.

    `forces`, `force_norms` and `in_contact` are those of a step's last physics step. All else
    follows every physics step, so it also sees a touch that is over by the step's end.

    Args:
        env: The environment.
        bodies: Names or patterns.
        against: Count only contacts with these bodies. The floor belongs to "world".
        threshold: The force above which a body is in contact, N.
    """

    env: SimulatedHost

    def __init__(
        self,
        env: SimulatedHost,
        bodies: Patterns,
        *,
        against: Patterns | None = None,
        threshold: float = 1.0,
    ) -> None:
        self.names = env.scene.names("body", bodies)
        self.threshold = number("threshold", threshold, 0)
        self.against = None if against is None else tuple(env.scene.names("body", against))
        self._query = tuple(self.names), self.against
        env.scene.sense_contacts(*self._query)
        super().__init__(env)
        self._key = f"haltere/contacts/{self._index}"
        self._norms = env.backend.kernel(_norms, _norms_portable)
        self._trail_norms = env.backend.kernel(_trail_norms, _trail_norms_portable)
        self._advance_clocks = env.backend.kernel(_advance_clocks, _advance_clocks_portable)
        self._clocks = env.buffer(f"{self._key}/clocks", (5, len(self.names)))
        self._peaks = env.buffer(f"{self._key}/peaks", len(self.names))

    def build(self) -> None:
        model = self.env.world.compiled
        colliding = model.geom_bodyid[(model.geom_contype | model.geom_conaffinity) != 0]
        paired = model.geom_bodyid[np.concatenate([model.pair_geom1, model.pair_geom2])]
        if not np.isin(self.env.world.ids("body", self.names), [*colliding, *paired]).any():
            raise ValueError(f"none of {self.names} has a geom that collides")
        self._trail = self.env.force_trail("sensordata", model.nsensordata)
        self._columns = self.env.arrays.constant(self.env.world.contact_columns(*self._query))
        # At each physics step: how long the flight was that ended, or minus that of the contact.
        self._ended = self.env.buffer(f"{self._key}/ended", (self.env.timing.step, len(self.names)))

    def sense(self) -> None:
        norms = self._trail_norms(self._trail, self._columns)
        timestep = self.env.timing.timestep
        self._advance_clocks(
            norms, self.threshold, timestep, self._clocks, self._peaks, self._ended
        )

    def table(self) -> list[Row]:
        against = "anything" if self.against is None else ", ".join(self.against)
        return [
            {"Body": name, "Against": against, "Threshold, N": self.threshold}
            for name in self.names
        ]

    @property
    def forces(self) -> Array:
        """`(N, k, 3)` net force on each body in world axes, N."""
        return self.env.world.contact_force(*self._query)

    @property
    def force_norms(self) -> Array:
        """The sizes of `forces`, N."""
        return self._norms(self.forces)

    @property
    def in_contact(self) -> Array:
        """Whether the force is above the threshold."""
        return self.force_norms > self.threshold

    @property
    def peak_force_norms(self) -> Array:
        """The largest size of the force at any physics step of the last step, N."""
        return self.env.arrays.copy(self._peaks)

    @property
    def touched(self) -> Array:
        """Whether the body was in contact at any physics step of the last step."""
        return self._peaks > self.threshold

    @property
    def ended_air_times(self) -> Array:
        """`(N, physics_steps, k)` the length of each flight where it ended, and 0 elsewhere, s."""
        return self.env.arrays.clip(self._ended, 0.0, np.inf)

    @property
    def ended_contact_times(self) -> Array:
        """Likewise for each contact."""
        return self.env.arrays.clip(-self._ended, 0.0, np.inf)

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
        return self._clocks[:, _CHANGED] >= LANDED

    def has_broken_contact(self) -> Array:
        """Whether the body lifted off in this step."""
        changed = self._clocks[:, _CHANGED]
        return (changed == LIFTED) | (changed == BOTH)


@kernel
def _norms(forces: Array) -> Array:
    out = np.empty(forces.shape[:2])
    for i in range(forces.shape[0]):
        for k in range(forces.shape[1]):
            out[i, k] = math.sqrt(
                forces[i, k, 0] ** 2 + forces[i, k, 1] ** 2 + forces[i, k, 2] ** 2
            )
    return out


def _norms_portable(forces: Array) -> Array:
    return array_namespace(forces).linalg.vector_norm(forces, axis=-1)


@kernel
def _trail_norms(trail: Array, columns: Array) -> Array:
    """`(N, physics_steps, k)` sizes of the force on each body, from all of its partners."""
    out = np.empty((trail.shape[0], trail.shape[1], len(columns)))
    for i, step, k in np.ndindex(out.shape):
        x = y = z = 0.0
        for partner in range(columns.shape[1]):
            x += trail[i, step, columns[k, partner, 0]]
            y += trail[i, step, columns[k, partner, 1]]
            z += trail[i, step, columns[k, partner, 2]]
        out[i, step, k] = math.sqrt(x * x + y * y + z * z)
    return out


def _trail_norms_portable(trail: Array, columns: Array) -> Array:
    return _norms_portable(array_namespace(trail).sum(trail[:, :, columns], axis=3))


@kernel
def _advance_clocks(
    norms: Array, threshold: float, timestep: float, clocks: Array, peaks: Array, ended: Array
) -> None:
    peaks[:] = 0
    clocks[:, _CHANGED] = 0
    for i, step, k in np.ndindex(norms.shape):
        peaks[i, k] = max(peaks[i, k], norms[i, step, k])
        if norms[i, step, k] > threshold:
            running, stopped, record, change = _CONTACT, _AIR, _LAST_AIR, LANDED
        else:
            running, stopped, record, change = _AIR, _CONTACT, _LAST_CONTACT, LIFTED
        ended[i, step, k] = change * clocks[i, stopped, k]
        if clocks[i, stopped, k] > 0:
            clocks[i, record, k] = clocks[i, stopped, k]
            clocks[i, stopped, k] = 0
            clocks[i, _CHANGED, k] = BOTH if clocks[i, _CHANGED, k] else change
        clocks[i, running, k] += timestep


def _advance_clocks_portable(
    norms: Array, threshold: float, timestep: float, clocks: Array, peaks: Array, ended: Array
) -> None:
    xp = array_namespace(norms)
    peaks[...] = xp.max(norms, axis=1)
    air, contact, last_air, last_contact, changed = xp.unstack(clocks, axis=1)
    for step, touching in enumerate(xp.unstack(norms > threshold, axis=1)):
        flight = air * touching
        stance = contact * ~touching
        ended[:, step] = flight - stance
        last_air[...] = xp.where(flight > 0, flight, last_air)
        last_contact[...] = xp.where(stance > 0, stance, last_contact)
        air[...] = (air + timestep) * ~touching
        contact[...] = (contact + timestep) * touching
    landed = xp.any(ended > 0, axis=1)
    lifted = xp.any(ended < 0, axis=1)
    changed[...] = xp.where(landed & lifted, BOTH, landed * LANDED + lifted * LIFTED)
