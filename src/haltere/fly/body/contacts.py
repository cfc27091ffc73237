"""What a fly touches. Collision bits, in place of pairs, make 800 blocks as quick as a plane.

The bits are set when a simulation is made, and lie above the 16 that are left to users.
"""

from collections.abc import Collection

import mujoco

from haltere.fly.body import anatomy

MAX_FLIES = 64
SEGMENT = 1 << 30
"""The `contype` of a segment in a fly's own spec. With 0 in its place, it touches nothing."""
_ARENA = 1 << 16
# A number is in `contype` and its complement in `conaffinity`, so two geoms meet if theirs differ.
_LIMB_SHIFT, _LIMB_BITS = 17, 0b111
_FLY_SHIFT, _FLY_BITS = 20, MAX_FLIES - 1


def make_solid(arena: mujoco.MjSpec) -> None:
    """Flies touch each geom that has any collision bit. If none has, they touch the planes."""
    solid = [geom for geom in arena.geoms if geom.contype or geom.conaffinity]
    planes = (geom for geom in arena.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE)
    for geom in solid or planes:
        geom.contype |= _ARENA


def set_collision_bits(
    fly: mujoco.MjSpec, floor: Collection[str], own: Collection[str], number: int | None
) -> None:
    """Let a fly's segments touch the arena, its other limbs, and other flies.

    Args:
        floor, own: The segments that touch the arena, and those that touch one another.
        number: Which of several flies it is, or `None` if it is alone.
    """
    for geom in fly.geoms:
        if geom.name not in anatomy.SEGMENTS or not geom.contype:
            continue
        geom.contype &= ~SEGMENT
        if geom.name in floor:
            geom.conaffinity |= _ARENA
        if geom.name in own:
            leg = anatomy.leg_of(geom.name)
            _give_number(geom, len(anatomy.LEGS) if leg is None else leg, _LIMB_SHIFT, _LIMB_BITS)
        if number is not None and (geom.name in floor or geom.name in own):
            _give_number(geom, number, _FLY_SHIFT, _FLY_BITS)


def _give_number(geom: mujoco.MjsGeom, number: int, shift: int, bits: int) -> None:
    geom.contype |= number << shift
    geom.conaffinity |= (bits ^ number) << shift
