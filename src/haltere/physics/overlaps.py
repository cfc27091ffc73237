"""Bodies that start inside one another, which MuJoCo answers with huge forces and no message."""

import warnings

import mujoco

from haltere._util.checks import Array, to_numpy
from haltere.physics.model.parts import posed
from haltere.physics.model.scene import names_in
from haltere.physics.world import World

_DEPTH = 0.05  # of the smaller geom's bounding radius


def warn_of_overlaps(world: World) -> None:
    """Warn of bodies that overlap both in the start pose and in the first simulation's pose."""
    nominal, actual = (
        _overlaps(world.compiled, qpos) for qpos in (world.start_qpos, to_numpy(world.qpos[0]))
    )
    if pairs := [pair for pair in nominal if pair in actual]:
        pair = max(pairs, key=nominal.__getitem__)
        one, other = (names_in(world.compiled, "body")[body] for body in pair)
        same_robot = len(set(world.compiled.body_rootid[list(pair)])) == 1
        remedy = "self_collision=False" if same_robot else "another pos"
        warnings.warn(
            f"{one!r} and {other!r} overlap by {nominal[pair]:.2g} in the start pose: "
            f"change the pose, or give the robot's Entity {remedy}",
            stacklevel=2,
        )


def _overlaps(model: mujoco.MjModel, qpos: Array) -> dict[tuple[int, ...], float]:
    """The depth for each pair of bodies."""
    data = posed(model, qpos)
    mujoco.mj_flex(model, data)
    mujoco.mj_collision(model, data)
    found: dict[tuple[int, ...], float] = {}
    for geoms, distance in zip(data.contact.geom, data.contact.dist, strict=True):
        radii = model.geom_rbound[geoms]  # 0 for a plane
        if geoms.min() >= 0 and -distance > _DEPTH * radii[radii > 0].min():
            pair = tuple(sorted(model.geom_bodyid[geoms].tolist()))
            found[pair] = max(found.get(pair, 0.0), -distance)
    return found
