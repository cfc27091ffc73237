"""Flies in an arena, as one model."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Protocol

import mujoco
import numpy as np

from haltere._util.checks import positive, vector
from haltere._util.names import require_known
from haltere.fly.arenas.base import BaseArena
from haltere.fly.blueprint.texts import dropped_from
from haltere.fly.body import anatomy
from haltere.fly.body.body import FlyBody
from haltere.fly.body.contacts import MAX_FLIES, make_solid, set_collision_bits
from haltere.fly.body.grip import set_grip
from haltere.fly.elements import Elements
from haltere.fly.hooks import overridden
from haltere.fly.senses.proprioception import add_sensors
from haltere.physics.model.scene import Scene

GRAVITY = (0.0, 0.0, -9810.0)
_VISUALS = "global_", "headlight", "map", "quality", "rgba", "scale"
_SETTINGS = "option", *(f"visual.{group}" for group in _VISUALS)


class _Named(Protocol):
    name: str


def assemble(
    flies: Sequence[FlyBody], arena: BaseArena, timestep: float, gravity: Sequence[float]
) -> tuple[Scene, Elements]:
    """A new model of the arena with the flies in it. Their own models only gain names."""
    _check(flies, arena)
    positive("timestep", timestep)
    spec = arena.finished_spec()
    make_solid(spec)
    for number, fly in enumerate(flies):
        body = fly.finished_spec()
        require_known("joint with an actuator", fly.actuated_joints, _names(body.actuators))
        require_known("joint", fly.monitored_joints, _names(body.joints))
        _require_resolved(body, f"the fly {fly.name!r}")
        place = number if len(flies) > 1 else None
        set_collision_bits(body, fly.floor_collisions, fly.self_collisions, place)
        for geom in body.geoms:
            geom.friction = (geom.friction + arena.friction) / 2
        _share_settings(spec, body, fly.name)
        spec.attach(body, prefix=f"{fly.name}/", frame=_add_root(spec, fly, arena).add_frame())
    _require_resolved(spec, "the arena")
    unset = [fly for fly in flies if fly.contact_solimp is None]
    set_grip(spec, {f"{fly.name}/{part}" for fly in unset for part in anatomy.SEGMENTS}, timestep)
    if any(spec.camera(f"{fly.name}/LEye_cam") for fly in flies):
        _suit_eye_cameras(spec)
    spec.option.timestep = timestep
    spec.option.gravity = vector("gravity", gravity, 3)
    scene = Scene(spec)
    for fly in flies:
        add_sensors(scene, fly)
    prefixed = [(fly.blueprint, f"{fly.name}/") for fly in flies]
    return scene, Elements([(arena.blueprint, ""), *prefixed])


def _require_resolved(spec: mujoco.MjSpec, owner: str) -> None:
    if dropped := dropped_from(spec, spec.copy()):
        raise ValueError(
            f"{owner} names something that it does not have, in {' and '.join(dropped)}. An arena "
            "names a fly's part as in 'ann/Thorax'. The head and antennae have only the joints "
            "that are among the fly's actuated_joints or monitored_joints"
        )


def _share_settings(arena: mujoco.MjSpec, fly: mujoco.MjSpec, name: str) -> None:
    """What either has changed of MuJoCo's defaults holds for both, as in FlyGym."""
    blank = mujoco.MjSpec()
    for group in _SETTINGS:
        ours, theirs, usual = map(attrgetter(group), (arena, fly, blank))
        for field in (field for field in dir(usual) if not field.startswith("_")):
            first, second, default = (getattr(each, field) for each in (ours, theirs, usual))
            if np.array_equal(first, second):
                continue
            if np.array_equal(second, default):
                setattr(theirs, field, first)
            elif np.array_equal(first, default):
                setattr(ours, field, second)
            else:
                raise ValueError(
                    f"the fly {name!r} sets {group}.{field} to {second}, but it is already {first}"
                )


def _suit_eye_cameras(spec: mujoco.MjSpec) -> None:
    """They see the fly's own feet, and MuJoCo's renderer has room for their 512 rows."""
    visual = spec.visual
    if visual.map.znear == mujoco.MjSpec().visual.map.znear:
        visual.map.znear = 1e-4
    visual.global_.offheight = max(visual.global_.offheight, 512)


def _add_root(spec: mujoco.MjSpec, fly: FlyBody, arena: BaseArena) -> mujoco.MjsBody:
    pos, angles = arena.get_spawn_position(
        vector("spawn_pos", fly.spawn_pos, 3),
        vector("spawn_orientation", fly.spawn_orientation, 3),
    )
    quat = np.zeros(4)
    mujoco.mju_euler2Quat(quat, vector("the spawn orientation", angles, 3), "XYZ")
    root = spec.worldbody.add_body(
        name=f"{fly.name}/{anatomy.ROOT}", pos=vector("the spawn position", pos, 3), quat=quat
    )
    if not arena.tethers:
        root.add_freejoint(name=f"{fly.name}/root")
    return root


def _check(flies: Sequence[FlyBody], arena: BaseArena) -> None:
    if not 1 <= len(flies) <= MAX_FLIES:
        raise ValueError(f"a simulation holds 1 to {MAX_FLIES} flies, not {len(flies)}")
    if not isinstance(arena, BaseArena):
        raise ValueError(f"arena must be a BaseArena, got {arena!r:.80}")
    for fly in flies:
        if not isinstance(fly, FlyBody):
            raise ValueError(f"fly must be a Fly, got {fly!r:.80}")
    if overridden(arena, BaseArena, ["spawn_entity"]):
        raise ValueError(
            f"{type(arena).__name__}.spawn_entity() would never be called: override "
            "get_spawn_position(), and set tethers = True to fix the thorax"
        )
    names = _names(flies)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two flies are named {repeated[0]!r}")


def _names(things: Sequence[_Named]) -> list[str]:
    return [thing.name for thing in things]
