"""Parts of a model whose contacts are measured: a body, a geom, a site's volume or a subtree."""

import itertools
from typing import Literal, NamedTuple

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.physics.model.colliding import solid_geoms

Kind = Literal["body", "geom", "site", "subtree"]

_GEOM = mujoco.mjtGeom
# Of a round shape or a mesh, only the outermost points in these directions are kept.
_DIRECTIONS = np.array(
    [d for d in itertools.product(range(-2, 3), repeat=3) if np.gcd.reduce(d) == 1]
)
_SMALLEST_ZONE = 0.1  # of the size of its body's shapes


class Part(NamedTuple):
    """One object of the model. A subtree goes by its topmost body."""

    kind: Kind
    id: int
    name: str

    @property
    def label(self) -> str:
        """What the names of its sensors call it."""
        return self.name if self.kind == "body" else f"{self.kind}:{self.name}"


class Touch(NamedTuple):
    """What a contact sensor measures: the force on a part from a partner, or from anything.

    It is the net force, or that of the `strongest` contact.
    """

    part: Part
    partner: Part | None = None
    strongest: bool = False

    @property
    def sensor_name(self) -> str:
        name = contact_sensor_name(self.part.label, self.partner.label if self.partner else None)
        return f"{name}/strongest" if self.strongest else name


class Balls(NamedTuple):
    """Spheres whose convex hull is a shape. A box's corners, for one, are balls of radius 0.

    Attributes:
        bodies: The body that carries each.
        centres: `(n, 3)`, in that body's frame.
    """

    bodies: Array
    centres: Array
    radii: Array


def contact_sensor_name(body: str, partner: str | None) -> str:
    return f"contact/{body}" if partner is None else f"contact/{body}/against/{partner}"


def bodies_under(model: mujoco.MjModel, top: int) -> Array:
    """A mask of a body and all that hang from it."""
    under = np.arange(model.nbody) == top
    for body in range(top + 1, model.nbody):
        under[body] = under[model.body_parentid[body]]
    return under


def geoms_of(model: mujoco.MjModel, part: Part) -> Array:
    """A mask of the colliding geoms that belong to a part. A site has those of its body."""
    if part.kind == "geom":
        own = np.arange(model.ngeom) == part.id
    elif part.kind == "subtree":
        own = bodies_under(model, part.id)[model.geom_bodyid]
    else:
        own = model.geom_bodyid == body_of(model, part)
    return own & solid_geoms(model)


def body_of(model: mujoco.MjModel, part: Part) -> int:
    """The body that carries a part, or a subtree's topmost."""
    if part.kind in ("geom", "site"):
        return int(getattr(model, f"{part.kind}_bodyid")[part.id])
    return part.id


def overlap(model: mujoco.MjModel, part: Part, other: Part) -> bool:
    """Whether a contact could have both of its geoms in both parts, and so has no direction."""
    if not part.kind == other.kind == "subtree":
        return False
    return bool((bodies_under(model, part.id) & bodies_under(model, other.id)).any())


def can_touch_itself(model: mujoco.MjModel, part: Part) -> bool:
    """Whether it has shapes on bodies that move against each other."""
    return len(set(model.body_weldid[model.geom_bodyid[geoms_of(model, part)]])) > 1


def is_marker(model: mujoco.MjModel, site: Part) -> bool:
    """Whether a site only marks a point, being far too small to hold its body's contacts."""
    shapes = balls_of_geoms(model, geoms_of(model, site))
    if not len(shapes.radii):
        return False
    size = np.ptp(shapes.centres, axis=0).max() / 2 + shapes.radii.max()
    sizes = model.site_size[site.id]
    used = 1 if model.site_type[site.id] == int(_GEOM.mjGEOM_SPHERE) else 3
    return bool(sizes[:used].max() < _SMALLEST_ZONE * size)


def balls_of(model: mujoco.MjModel, part: Part) -> Balls:
    """Those of a part's colliding shapes. A site, or a part with no such shape, is one point."""
    geoms = geoms_of(model, part)
    if part.kind != "site" and geoms.any():
        return balls_of_geoms(model, geoms)
    is_placed = part.kind in ("geom", "site")
    point = getattr(model, f"{part.kind}_pos")[part.id] if is_placed else np.zeros(3)
    return Balls(np.array([body_of(model, part)]), point[None].copy(), np.zeros(1))


def balls_of_geoms(model: mujoco.MjModel, geoms: Array) -> Balls:
    """Those of the geoms in a mask."""
    bodies, centres, radii = [np.zeros(0, int)], [np.zeros((0, 3))], [np.zeros(0)]
    turn = np.empty(9)
    for geom in np.flatnonzero(geoms).tolist():
        points, radius = _outline(model, geom)
        mujoco.mju_quat2Mat(turn, model.geom_quat[geom])
        bodies.append(np.full(len(points), model.geom_bodyid[geom]))
        centres.append(model.geom_pos[geom] + points @ turn.reshape(3, 3).T)
        radii.append(np.full(len(points), radius))
    return Balls(np.concatenate(bodies), np.concatenate(centres), np.concatenate(radii))


def posed(model: mujoco.MjModel, qpos: Array) -> mujoco.MjData:
    """New data in this pose, with its bodies' frames and centres of mass."""
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    return data


def placed(balls: Balls, data: mujoco.MjData) -> Array:
    """`(n, 3)` centres in the world, after `mj_kinematics`."""
    turns = data.xmat[balls.bodies].reshape(-1, 3, 3)
    return data.xpos[balls.bodies] + np.einsum("nij,nj->ni", turns, balls.centres)


def bottom_of(balls: Balls, data: mujoco.MjData) -> float:
    """The height of their lowest point."""
    return float((placed(balls, data)[:, 2] - balls.radii).min())


def middle_of(balls: Balls, data: mujoco.MjData) -> Array:
    """The middle of the box that holds their centres."""
    points = placed(balls, data)
    return (points.min(axis=0) + points.max(axis=0)) / 2


def _outline(model: mujoco.MjModel, geom: int) -> tuple[Array, float]:
    """Centres in the geom's own frame, and their radius."""
    kind = _GEOM(model.geom_type[geom])
    size = model.geom_size[geom]
    if kind == _GEOM.mjGEOM_SPHERE:
        return np.zeros((1, 3)), size[0]
    if kind == _GEOM.mjGEOM_CAPSULE:
        return np.outer([-1, 1], [0, 0, size[1]]), size[0]
    if kind == _GEOM.mjGEOM_BOX:
        return np.array(list(itertools.product((-1, 1), repeat=3))) * size, 0.0
    if kind == _GEOM.mjGEOM_CYLINDER:
        angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
        rim = [(size[0] * np.cos(angle), size[0] * np.sin(angle)) for angle in angles]
        return np.array([(x, y, z) for x, y in rim for z in (-size[1], size[1])]), 0.0
    if kind == _GEOM.mjGEOM_ELLIPSOID:
        stretched = _DIRECTIONS * size
        return stretched * size / np.linalg.norm(stretched, axis=1, keepdims=True), 0.0
    if kind in (_GEOM.mjGEOM_MESH, _GEOM.mjGEOM_SDF) and (mesh := model.geom_dataid[geom]) >= 0:
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        return vertices[np.unique([(vertices @ d).argmax() for d in _DIRECTIONS])], 0.0
    return np.zeros((1, 3)), 0.0
