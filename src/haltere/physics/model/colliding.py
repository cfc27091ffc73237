"""Taking geoms out of collision detection, which is much of a step's cost for a maker's robot."""

import mujoco
import numpy as np

from haltere._util.checks import Array

_BITS = 31  # of contype and conaffinity, which are signed


def solid_geoms(model: mujoco.MjModel) -> Array:
    """A mask of the geoms that may collide, by their own masks or through an explicit pair."""
    solid = (model.geom_contype | model.geom_conaffinity) != 0
    solid[model.pair_geom1] = solid[model.pair_geom2] = True
    return solid


def stop_colliding(spec: mujoco.MjSpec, model: mujoco.MjModel, ids: Array) -> None:
    """Leave these geoms their mass and looks, and no contact. `model` is the compiled `spec`."""
    # A compiler that discards visuals would delete a geom without masks, and so change all ids.
    contype = _unheard_bit(model) if spec.compiler.discardvisual else 0
    chosen = set(ids.tolist())
    geoms = [geom for geom in spec.geoms if geom.id in chosen]
    names = {geom.name for geom in geoms}
    for geom in geoms:
        geom.contype = contype
        geom.conaffinity = 0
    for pair in list(spec.pairs):
        if {pair.geomname1, pair.geomname2} & names:
            spec.delete(pair)


def _unheard_bit(model: mujoco.MjModel) -> int:
    """A `contype` that no `conaffinity` answers to, or 0 if there is none."""
    heard = int(np.bitwise_or.reduce(np.append(model.geom_conaffinity, model.flex_conaffinity)))
    return next((1 << bit for bit in reversed(range(_BITS)) if not heard >> bit & 1), 0)
