"""Contact forces on chosen parts, and how long each has been on or off the ground."""

import itertools
import math

import mujoco
import numpy as np
from array_api_compat import array_namespace

from haltere._util.checks import Array, number
from haltere._util.jit import kernel
from haltere._util.names import Patterns
from haltere.core.host import Manager, Row
from haltere.managers.host import SimulatedHost
from haltere.physics.lowest import LowestPoints
from haltere.physics.model.parts import (
    Kind,
    Part,
    Touch,
    body_of,
    can_touch_itself,
    geoms_of,
    is_marker,
    overlap,
)
from haltere.physics.model.scene import Scene, names_in

_AIR, _CONTACT, _LAST_AIR, _LAST_CONTACT, _CHANGED = range(5)  # rows of the clocks
LIFTED, LANDED, BOTH = -1, 1, 2  # in the row of what changed in the step


class ContactManager(Manager):
    """Measures contacts. Each reading is a new `(N, k)` array with a column for each part.

    `forces`, `force_norms` and `in_contact` are those of a step's last physics step. All else
    follows every physics step, so it also sees a touch that is over by the step's end.

    Args:
        env: The environment.
        bodies: Names or patterns of bodies or, where no body has such a name, of geoms.
        geoms: In place of `bodies`.
        sites: Likewise. A site takes those of its body's contacts that lie inside it. One that
            is too small for that, and only marks a point, takes all of them.
        subtrees: Likewise. Each is a body with all that hang from it.
        against: Count only contacts with these bodies or geoms. The floor belongs to "world".
        against_subtree: Count only those with this body and all that hang from it. Between two
            subtrees that overlap, the force is the strongest contact's, in that contact's axes.
        threshold: The force above which a part is in contact, N.

    Attributes:
        parts: What each column measures.
        names: Their names.
    """

    env: SimulatedHost

    def __init__(
        self,
        env: SimulatedHost,
        bodies: Patterns | None = None,
        *,
        geoms: Patterns | None = None,
        sites: Patterns | None = None,
        subtrees: Patterns | None = None,
        against: Patterns | None = None,
        against_subtree: Patterns | None = None,
        threshold: float = 1.0,
    ) -> None:
        scene = env.scene
        self.parts = _chosen(
            scene, {"body": bodies, "geom": geoms, "site": sites, "subtree": subtrees}
        )
        self.names = [part.name for part in self.parts]
        self.threshold = number("threshold", threshold, 0)
        if against is not None and against_subtree is not None:
            raise ValueError("give a ContactManager against or against_subtree, not both")
        partners = [] if against is None else scene.bodies_or_geoms(against)
        partners += [] if against_subtree is None else scene.parts("subtree", against_subtree)
        self.against = tuple(partner.label for partner in partners) or None
        self._touches, self._signs = _touches_of(scene, self.parts, partners)
        scene.add_contact_sensors(self._touches)
        super().__init__(env)
        self._key = f"haltere/contacts/{self._index}"
        self._trail_norms = env.backend.kernel(_trail_norms, _trail_norms_portable)
        self._advance_clocks = env.backend.kernel(_advance_clocks, _advance_clocks_portable)
        self._clocks = env.buffer(f"{self._key}/clocks", (5, len(self.names)))
        self._peaks = env.buffer(f"{self._key}/peaks", len(self.names))

    def build(self) -> None:
        world = self.env.world
        self.parts = [_found_again(world.compiled, part) for part in self.parts]
        if not any(geoms_of(world.compiled, part).any() for part in self.parts):
            raise ValueError(f"none of {self.names} has a geom that collides")
        self._trail = self.env.force_trail("sensordata", world.compiled.nsensordata)
        columns = world.sensor_columns([touch.sensor_name for touch in self._touches])
        self._sensor_columns = columns.reshape(len(self.parts), -1, 3)
        self._weights = self.env.arrays.floats(self.env.arrays.constant(self._signs))
        self._columns = self.env.arrays.constant(self._sensor_columns)
        self._lowest = LowestPoints(world, self.parts, on_host=self.env.backend.on_host)
        # At each physics step: how long the flight was that ended, or minus that of the contact.
        self._ended = self.env.buffer(f"{self._key}/ended", (self.env.timing.step, len(self.names)))

    def sense(self) -> None:
        norms = self._trail_norms(self._trail, self._columns, self._weights)
        timestep = self.env.timing.timestep
        self._advance_clocks(
            norms, self.threshold, timestep, self._clocks, self._peaks, self._ended
        )

    def table(self) -> list[Row]:
        against = "anything" if self.against is None else ", ".join(self.against)
        return [
            {"Part": part.label, "Against": against, "Threshold, N": self.threshold}
            for part in self.parts
        ]

    @property
    def forces(self) -> Array:
        """`(N, k, 3)` net force on each part in world axes, N."""
        summed = self.env.world.summed_forces
        if self._signs[-1] < 0:
            return summed(self._sensor_columns[:, :1]) - summed(self._sensor_columns[:, 1:])
        return summed(self._sensor_columns)

    @property
    def positions(self) -> Array:
        """`(N, k, 3)` where each part's shapes reach lowest, or where its site is, m."""
        return self.env.arrays.copy(self._lowest.read()[..., :3])

    @property
    def velocities(self) -> Array:
        """`(N, k, 3)` of those points in world axes; for a round shape, of its centre, m/s."""
        return self.env.arrays.copy(self._lowest.read()[..., 3:])

    @property
    def force_norms(self) -> Array:
        """The sizes of `forces`, N."""
        readings = self.env.world.readings[:, None]
        return self._trail_norms(readings, self._columns, self._weights)[:, 0]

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
        """Whether the part was in contact at any physics step of the last step."""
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
        """Whether the part touched down in this step."""
        return self._clocks[:, _CHANGED] >= LANDED

    def has_broken_contact(self) -> Array:
        """Whether the part lifted off in this step."""
        changed = self._clocks[:, _CHANGED]
        return (changed == LIFTED) | (changed == BOTH)


def _chosen(scene: Scene, given: dict[Kind, Patterns | None]) -> list[Part]:
    asked = {kind: patterns for kind, patterns in given.items() if patterns is not None}
    if len(asked) != 1:
        raise ValueError("give a ContactManager one of bodies, geoms, sites and subtrees")
    [(kind, patterns)] = asked.items()
    return scene.bodies_or_geoms(patterns) if kind == "body" else scene.parts(kind, patterns)


def _touches_of(
    scene: Scene, parts: list[Part], partners: list[Part]
) -> tuple[list[Touch], list[float]]:
    """As many sensors for each part, and the signs with which those add up to its force."""
    model = scene.outline()
    parts = [_sensed_as(scene, part) for part in parts]
    if partners:
        for site in (part for part in parts if part.kind == "site"):
            raise ValueError(
                f"MuJoCo cannot count the contacts inside the site {site.name!r} against a "
                "partner: leave that out, or name the site's geoms"
            )
        pairs = itertools.product(parts, partners)
        return [Touch(*pair, overlap(model, *pair)) for pair in pairs], [1.0] * len(partners)
    if any(can_touch_itself(model, part) for part in parts):
        # MuJoCo counts one side of each contact within a subtree, and the other would cancel it.
        return [Touch(part, other) for part in parts for other in (None, part)], [1.0, -1.0]
    return [Touch(part) for part in parts], [1.0]


def _sensed_as(scene: Scene, part: Part) -> Part:
    if part.kind != "site" or not is_marker(model := scene.compiled(), part):
        return part
    scene.fix_name(part)
    body = body_of(model, part)
    return Part("body", body, names_in(model, "body")[body])


def _found_again(model: mujoco.MjModel, part: Part) -> Part:
    """What was added to the scene after the manager, such as a terrain, has changed the ids."""
    find = model.body if part.kind == "subtree" else getattr(model, part.kind)
    return Part(part.kind, find(part.name).id, part.name)


@kernel
def _trail_norms(trail: Array, columns: Array, signs: Array) -> Array:
    """`(N, physics_steps, k)` sizes of the force on each part, from all of its partners."""
    out = np.empty((trail.shape[0], trail.shape[1], len(columns)))
    for i, step, k in np.ndindex(out.shape):
        x = y = z = 0.0
        for partner in range(columns.shape[1]):
            x += signs[partner] * trail[i, step, columns[k, partner, 0]]
            y += signs[partner] * trail[i, step, columns[k, partner, 1]]
            z += signs[partner] * trail[i, step, columns[k, partner, 2]]
        out[i, step, k] = math.sqrt(x * x + y * y + z * z)
    return out


def _trail_norms_portable(trail: Array, columns: Array, signs: Array) -> Array:
    xp = array_namespace(trail)
    return xp.linalg.vector_norm(xp.sum(trail[:, :, columns] * signs[:, None], axis=3), axis=-1)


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
