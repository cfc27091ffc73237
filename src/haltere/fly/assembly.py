"""Flies in an arena, as one model."""

from collections.abc import Sequence
from typing import Protocol

import mujoco
import numpy as np

from haltere._util.checks import positive, vector
from haltere._util.names import require_known
from haltere.fly.arenas.base import BaseArena
from haltere.fly.body import anatomy
from haltere.fly.body.body import FlyBody
from haltere.fly.body.model import MAX_FLIES, harden_contacts, own_collision_bits
from haltere.fly.senses.proprioception import add_sensors
from haltere.physics.files.loading import checked_materials
from haltere.physics.model.scene import Scene

GRAVITY = (0.0, 0.0, -9810.0)
_ELEMENTS = {
    "actuator": "actuators",
    "body": "bodies",
    "camera": "cameras",
    "geom": "geoms",
    "joint": "joints",
    "light": "lights",
    "material": "materials",
    "sensor": "sensors",
    "site": "sites",
    "tendon": "tendons",
}
_ABSENT_HOOKS = {  # of FlyGym's arenas
    "spawn_entity": "override get_spawn_position(), and set tethers = True to fix the thorax",
    "init_lights": "rename it, call it in __init__, and let it edit self.spec.lights",
}


class _Named(Protocol):
    name: str


class Elements:
    """What each element of the user's specs is called in the assembled model."""

    def __init__(self) -> None:
        # The element is kept, so that its `id` stays its own.
        self._known: dict[int, tuple[object, str, str]] = {}

    def copy(self, spec: mujoco.MjSpec, prefix: str = "") -> mujoco.MjSpec:
        """A copy of `spec` in which everything has a name."""
        copied = checked_materials(spec).copy()
        for kind, group in _ELEMENTS.items():
            pairs = zip(getattr(spec, group), getattr(copied, group), strict=True)
            for index, (element, twin) in enumerate(pairs):
                twin.name = twin.name or f"{kind}#{index}"
                is_root = prefix and kind == "body" and not index
                name = prefix + (anatomy.ROOT if is_root else twin.name)
                self._known[id(element)] = element, kind, name
        return copied

    def find(self, element: object) -> tuple[str, str]:
        """Its kind and its name."""
        if id(element) not in self._known:
            raise ValueError(
                f"{element!r:.80} is not in this simulation: pass an element of a fly's or the "
                "arena's spec that was there when the simulation was made"
            )
        return self._known[id(element)][1:]


def assemble(
    flies: Sequence[FlyBody], arena: BaseArena, timestep: float, gravity: Sequence[float]
) -> tuple[Scene, Elements]:
    """A new model of the arena with the flies in it. Their own specs are left as they are."""
    _check(flies, arena)
    elements = Elements()
    spec = elements.copy(arena.spec)
    spec.option.timestep = positive("timestep", timestep)
    spec.option.gravity = vector("gravity", gravity, 3)
    for number, fly in enumerate(flies):
        body = elements.copy(fly.spec, f"{fly.name}/")
        require_known("joint with an actuator", fly.actuated_joints, _names(body.actuators))
        require_known("joint", fly.monitored_joints, _names(body.joints))
        own_collision_bits(body, number)
        if fly.contact_solimp is None:
            harden_contacts(body, timestep)
        for geom in body.geoms:
            geom.friction = (geom.friction + arena.friction) / 2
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
        body.option = spec.option  # or MuJoCo warns that they differ
        spec.attach(body, prefix=f"{fly.name}/", frame=root.add_frame())
    scene = Scene(spec)
    for fly in flies:
        add_sensors(scene, fly)
    return scene, elements


def _check(flies: Sequence[FlyBody], arena: BaseArena) -> None:
    if not 1 <= len(flies) <= MAX_FLIES:
        raise ValueError(f"a simulation holds 1 to {MAX_FLIES} flies, not {len(flies)}")
    if not isinstance(arena, BaseArena):
        raise ValueError(f"arena must be a BaseArena, got {arena!r:.80}")
    for fly in flies:
        if not isinstance(fly, FlyBody):
            raise ValueError(f"fly must be a Fly, got {fly!r:.80}")
    if not isinstance(getattr(arena, "spec", None), mujoco.MjSpec):
        raise ValueError(f"{type(arena).__name__}.__init__ must call super().__init__()")
    for hook, instead in _ABSENT_HOOKS.items():
        if hasattr(arena, hook):
            raise ValueError(f"{type(arena).__name__}.{hook}() would never be called: {instead}")
    names = _names(flies)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two flies are named {repeated[0]!r}")


def _names(things: Sequence[_Named]) -> list[str]:
    return [thing.name for thing in things]
