"""Finding a robot's base and legs from its shape alone."""

from collections import Counter
from dataclasses import dataclass

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.physics.model.colliding import solid_geoms
from haltere.physics.model.parts import (
    Balls,
    Part,
    balls_of_geoms,
    bodies_under,
    body_of,
    bottom_of,
    geoms_of,
    placed,
)
from haltere.physics.model.scene import names_in

_HINGE, _SLIDE = int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)
_LEAST_JOINTS = 2  # of a leg
_FLAT = 0.02  # of a leg's length, by which a heel may be higher than its toes
_LEVEL = 0.15  # feet reach as low as the lowest, to within this share of a leg's length


@dataclass(frozen=True)
class Leg:
    """A limb that ends on the ground.

    Attributes:
        joints: The hinges and slides that move its foot and no other, from the hip down.
        geoms: A mask of the colliding geoms at its end.
        balls: Their shapes.
    """

    joints: list[int]
    geoms: Array
    balls: Balls


def find_base(model: mujoco.MjModel) -> int:
    """The topmost body of the tree with the most joints."""
    if not model.njnt:
        raise ValueError("it has no joints, so it is not a legged robot")
    return int(np.bincount(model.body_rootid[model.jnt_bodyid]).argmax())


def scalar_joints_of(model: mujoco.MjModel, base: int) -> list[int]:
    """The hinges and slides of a robot."""
    own = model.body_rootid[model.jnt_bodyid] == base
    return np.flatnonzero(own & np.isin(model.jnt_type, (_HINGE, _SLIDE))).tolist()


def find_legs(model: mujoco.MjModel, data: mujoco.MjData, base: int) -> list[Leg]:
    """The limbs that reach lowest in the pose of `data`, and those that are built like them.

    The base is upright in that pose. An arm differs from a leg by its shoulder's height.
    """
    ends = _with_toes_joined(model, _limb_ends(model, base))
    limbs = [geoms for geoms in ends if len(_chain(model, geoms)) >= _LEAST_JOINTS]
    if not limbs:
        raise ValueError(
            "found no limb of two joints or more with a shape that collides: give the feet "
            "collision shapes in the file, or name those of shorter legs with --feet"
        )
    chains = _own_chains(model, limbs)
    measures = [_measures(model, data, *limb) for limb in zip(limbs, chains, strict=True)]
    bottoms, lengths, hips, counts = np.array(measures).T
    lowest = bottoms.argmin()
    near = _LEVEL * lengths[lowest]
    alike = (counts == counts[lowest]) & (abs(lengths - lengths[lowest]) < near)
    is_leg = (bottoms < bottoms[lowest] + near) | (alike & (abs(hips - hips[lowest]) < near))
    feet = [limbs[i] for i in np.flatnonzero(is_leg)]
    if len(feet) < 2:
        raise ValueError(
            "found fewer than two limbs that reach the ground together: name the feet with --feet, "
            "or give a standing pose with --keyframe or --pose"
        )
    if len(feet) == 2:
        feet = [_with_heel(model, data, geoms, _FLAT * lengths[lowest]) for geoms in feet]
    return _legs(model, feet)


def legs_of(model: mujoco.MjModel, feet: list[Part], base: int) -> list[Leg]:
    """The legs of feet that the user has named."""
    whole = [foot if foot.kind == "geom" else Part("subtree", foot.id, foot.name) for foot in feet]
    masks = [geoms_of(model, foot) for foot in whole]
    for foot, geoms in zip(feet, masks, strict=True):
        if model.body_rootid[body_of(model, foot)] != base:
            raise ValueError(f"--feet: {foot.name!r} is not a part of the robot")
        if not geoms.any():
            raise ValueError(f"--feet: {foot.name!r} has no shape that collides")
    joined: dict[tuple[int, ...], Array] = {}  # several shapes may make one foot
    for geoms in masks:
        chain = tuple(_chain(model, geoms))
        joined[chain] = joined.get(chain, geoms) | geoms
    if len(joined) < 2:
        raise ValueError("--feet must name the feet of two legs or more")
    return _legs(model, list(joined.values()))


def _legs(model: mujoco.MjModel, feet: list[Array]) -> list[Leg]:
    legs = [
        Leg(chain, geoms, balls_of_geoms(model, geoms))
        for chain, geoms in zip(_own_chains(model, feet), feet, strict=True)
    ]
    for leg in legs:
        if not leg.joints:
            name = names_in(model, "geom")[leg.geoms.argmax()]
            raise ValueError(
                f"the foot {name!r} has no joint of its own: name the feet with --feet"
            )
    return legs


def _own_chains(model: mujoco.MjModel, ends: list[Array]) -> list[list[int]]:
    """For each end, the joints that move it and no other. A waist belongs to neither arm."""
    chains = [_chain(model, geoms) for geoms in ends]
    uses = Counter(joint for chain in chains for joint in chain)
    return [[joint for joint in chain if uses[joint] == 1] for chain in chains]


def _with_heel(model: mujoco.MjModel, data: mujoco.MjData, geoms: Array, level: float) -> Array:
    """If the part before these shapes lies as low as they do, they are the toes of that foot."""
    chain = _chain(model, geoms)
    solid = solid_geoms(model)
    for joint in reversed(chain[_LEAST_JOINTS:]):
        foot = solid & bodies_under(model, model.jnt_bodyid[joint])[model.geom_bodyid]
        if (foot & ~geoms).any():
            heel = bottom_of(balls_of_geoms(model, foot & ~geoms), data)
            toes = bottom_of(balls_of_geoms(model, geoms), data)
            return foot if heel < toes + level else geoms
    return geoms


def _measures(
    model: mujoco.MjModel, data: mujoco.MjData, geoms: Array, joints: list[int]
) -> list[float]:
    """A limb's lowest height, its length link by link, its root's height and its joints' number."""
    balls = balls_of_geoms(model, geoms)
    points = placed(balls, data)
    anchors = data.xanchor[joints or _chain(model, geoms)]
    links = np.linalg.norm(np.diff(anchors, axis=0), axis=1).sum()
    reach = np.linalg.norm(points - anchors[-1], axis=1).max()
    return [bottom_of(balls, data), links + reach, anchors[0, 2], len(anchors)]


def _limb_ends(model: mujoco.MjModel, base: int) -> list[Array]:
    """For each rigid part that has collision shapes and nothing solid beyond it, those shapes."""
    solid = solid_geoms(model) & (model.body_rootid[model.geom_bodyid] == base)
    welds = model.body_weldid[model.geom_bodyid]
    ends = []
    for weld in np.unique(welds[solid]).tolist():
        own = solid & (welds == weld)
        if not (solid & ~own & bodies_under(model, weld)[model.geom_bodyid]).any():
            ends.append(own)
    return ends


def _with_toes_joined(model: mujoco.MjModel, ends: list[Array]) -> list[Array]:
    """Ends that share most of their joints are the toes of one foot."""
    feet: list[Array] = []
    for geoms in ends:
        own = set(_chain(model, geoms))
        for foot in feet:
            if 2 * len(own & set(_chain(model, foot))) > len(own):
                foot |= geoms
                break
        else:
            feet.append(geoms.copy())
    return feet


def _chain(model: mujoco.MjModel, geoms: Array) -> list[int]:
    """The hinges and slides that move all of these geoms."""
    return [
        joint
        for joint in np.flatnonzero(np.isin(model.jnt_type, (_HINGE, _SLIDE))).tolist()
        if bodies_under(model, model.jnt_bodyid[joint])[model.geom_bodyid[geoms]].all()
    ]
