"""One fly in an arena, as a batched task."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces

from haltere._checks import Array, vector
from haltere.env.actions import ctrl_limits
from haltere.env.contacts import ContactManager
from haltere.env.entity import Entity
from haltere.env.managed import ManagedEnvironment
from haltere.fly.arenas.base import BaseArena, FlatTerrain
from haltere.fly.body import anatomy
from haltere.fly.body.fly import Fly
from haltere.fly.senses.proprioception import Proprioception
from haltere.observation.manager import ObservationManager

GRAVITY = (0.0, 0.0, -9810.0)
_CONTACT = 0.1  # µN, a hundredth of the weight


class FlyTask(ManagedEnvironment):
    """The action is the fly's controls. The reward is 0, and only the time limit ends an episode.

    Args:
        fly: By default one with adhesion.
        arena: By default flat ground.
        gravity: In mm/s². Tilting it makes a slope, a wall or a ceiling.
        kwargs: See `BatchEnv`.

    Attributes:
        body: The fly's senses.
    """

    length_unit = "mm"
    _persistent = True  # poses are read at every physics step

    def __init__(
        self,
        *,
        fly: Fly | None = None,
        arena: BaseArena | None = None,
        gravity: Sequence[float] = GRAVITY,
        **kwargs: Any,
    ) -> None:
        self.fly = Fly(enable_adhesion=True) if fly is None else fly
        self.arena = FlatTerrain() if arena is None else arena
        for name, value, kind in ("fly", self.fly, Fly), ("arena", self.arena, BaseArena):
            if not isinstance(value, kind):
                raise ValueError(f"{name} must be a {kind.__name__}, got {value!r:.80}")
        super().__init__(assemble(self.fly, self.arena, vector("gravity", gravity, 3)), **kwargs)

    def config(self) -> None:
        fly, body = self.fly, Proprioception(self, self.fly)
        self.body, self.thorax = body, Entity(self, f"{fly.name}/Thorax")
        if feet := [f"{fly.name}/{foot}" for foot in anatomy.FEET if foot in fly.floor_collisions]:
            self.feet = ContactManager(self, feet, threshold=_CONTACT)
        readings = {
            "joints": fly.monitored_joints and body.joints,
            "fly": body.state,
            "contact_forces": fly.contact_sensor_placements and body.contact_forces,
            "end_effectors": body.foot_positions,
            "fly_orientation": body.forward,
            "cardinal_vectors": body.cardinal_vectors,
        }
        cfg = {name: {"fn": _single(read)} for name, read in readings.items() if callable(read)}
        ObservationManager(self, cfg, concatenate=False)

    def _build_sources(self) -> None:
        world, fly = self.world, self.fly
        present = world.names("joint")
        for joint, angle in fly.init_pose.items():
            if (name := f"{fly.name}/{joint}") in present:
                world.start_qpos[world.qpos_ids(name)] = angle
        if fly.control == "position" and fly.actuated_joints:
            held = [fly.init_pose.get(joint, 0) for joint in fly.actuated_joints]
            world.start_ctrl[self.body.controls(fly.actuated_joints)] = held
        super()._build_sources()

    def _action_space(self) -> spaces.Space[Any]:
        limits = np.nan_to_num(ctrl_limits(self.world.model), posinf=np.pi, neginf=-np.pi)
        return spaces.Box(*limits.T.astype(np.float32))


def assemble(fly: Fly, arena: BaseArena, gravity: Array) -> mujoco.MjSpec:
    """A new spec of the arena with the fly in it."""
    spec, body = arena.spec.copy(), fly.spec.copy()
    # Only this integrator keeps servos and contacts this stiff stable at a millisecond.
    for option in spec.option, body.option:
        option.integrator, option.gravity = mujoco.mjtIntegrator.mjINT_DISCRETE, gravity
    for geom in body.geoms:
        geom.friction = (geom.friction + arena.friction) / 2
    pos, angles = arena.get_spawn_position(fly.spawn_pos.copy(), fly.spawn_orientation.copy())
    quat = np.zeros(4)
    mujoco.mju_euler2Quat(quat, vector("the spawn orientation", angles, 3), "XYZ")
    frame = spec.worldbody.add_frame(pos=vector("the spawn position", pos, 3), quat=quat)
    root = frame.attach_body(body.body(anatomy.ROOT), f"{fly.name}/", "")
    if not arena.tethers:
        root.add_freejoint(name=f"{fly.name}/root")
    return spec


def _single(read: Callable[[], Array]) -> Callable[[], Array]:
    """The same term in float32."""

    @functools.wraps(read)
    def rounded() -> Array:
        return read().astype(np.float32)

    return rounded
