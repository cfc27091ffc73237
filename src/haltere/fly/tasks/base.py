"""One fly in an arena, as a batched task."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from haltere._util.checks import Array
from haltere.core.host import Manager
from haltere.core.info import Info, Observation, masked
from haltere.core.random import salt_of
from haltere.env.managed import ManagedEnvironment
from haltere.fly.arenas.base import BaseArena
from haltere.fly.assembly import assemble
from haltere.fly.body import anatomy
from haltere.fly.body.body import FlyBody
from haltere.fly.episodes import Episodes
from haltere.fly.hooks import overridden, refuse_hooks
from haltere.fly.rig import Rig
from haltere.fly.senses.smell import Nose
from haltere.managers.contacts import ContactManager
from haltere.managers.entity import Entity

_CONTACT = 0.1  # µN, a hundredth of the weight
_ARENA_HOOKS = "reset", "step", "pre_visual_render_hook", "post_visual_render_hook"


class FlyTask(ManagedEnvironment):
    """One fly in an arena. The reward is 0, and only the time limit ends an episode.

    A task's `config()` calls this one's, then adds its senses, its controller and its observations.
    Without a controller, the action is the fly's controls.

    Args:
        fly: Its body.
        arena: What it stands on, sees and smells.
        timestep: Of physics, in seconds.
        gravity: In mm/s². Tilting it makes a slope, a wall or a ceiling.
        kwargs: See `BatchEnv`.

    Attributes:
        rig: The fly's senses and motors.
        thorax, feet: An `Entity`, and a `ContactManager` if the feet touch the arena.
        info_sources: Functions whose arrays go into `info`.
    """

    training_settings = {
        "num_envs": 64,
        "steps_per_env": 16,
        "iterations": 80,
        "hidden": [64, 64],
        "gamma": 0.95,
        "init_std": 0.6,
        "desired_kl": 0.01,
    }

    length_unit = "mm"
    _persistent = True  # poses are read at every physics step
    info_docs = {
        "vision_updated": "Whether the eyes took a frame in this step.",
        "raw_vision": "Each eye's fisheye picture.",
        "flip": "Whether the fly is upside down.",
        "flip_counter": "Physics steps since a leg touched anything.",
        "contact_forces": "As in the observation.",
        "neck_actuation": "The head's target roll and pitch.",
        "joints": "The controller's last joint targets.",
        "adhesion": "The controller's last adhesion.",
        "net_corrections": "How far reflexes last lifted each leg.",
    }

    def __init__(
        self,
        *,
        fly: FlyBody,
        arena: BaseArena,
        timestep: float,
        gravity: Sequence[float],
        **kwargs: Any,
    ) -> None:
        self.fly = fly
        self.arena = arena
        self.info_sources: list[Callable[[], dict[str, Array]]] = []
        scene, _ = assemble([fly], arena, timestep, gravity)
        refuse_hooks(fly, fly.overridden_hooks())
        refuse_hooks(arena, overridden(arena, BaseArena, _ARENA_HOOKS))
        super().__init__(scene.spec, **kwargs)

    def config(self) -> None:
        """Make what every fly has: the senses that its options ask for, a thorax and feet."""
        fly = self.fly
        self.rig = Rig(fly, self.arena)
        nose = self.rig.senses.get("odor_intensity")
        if isinstance(nose, Nose) and not nose.has_odour:
            raise ValueError(
                f"the fly has enable_olfaction, but a {type(self.arena).__name__} has no odour: "
                "use an OdorArena, or give the arena a get_olfaction"
            )
        self.thorax = Entity(self, f"{fly.name}/Thorax")
        if feet := [f"{fly.name}/{foot}" for foot in anatomy.FEET if foot in fly.floor_collisions]:
            self.feet = ContactManager(self, feet, threshold=_CONTACT)
        _Restarting(self, self.rig)

    def apply_actions(self, actions: Array) -> None:
        if self.offset:
            self._after_physics()
        self.rig.ctrl[:, self._controls] = actions
        self.rig.before_physics()
        self.rig.episodes.move(self.timing.control)

    def reset_state(self, envs_idx: Array) -> None:
        drawn = self.random.keyed(salt_of("haltere/draws"), 0, 1, envs_idx=envs_idx)
        self.rig.episodes.draws[envs_idx] = drawn[:, 0]
        self.rig.episodes.move(0, envs_idx)
        super().reset_state(envs_idx)

    def compute_terminations(self) -> tuple[Array, Array]:
        self._after_physics()
        return super().compute_terminations()

    def _after_physics(self) -> None:
        self.rig.episodes.steps += self.timing.control
        self.rig.after_physics(self.timing.control)

    def _build_sources(self) -> None:
        self.rig.attach(Episodes(self.arena.get_poses, self.world, self.buffer, self.timing.step))
        self.rig.pose(self.world.start_qpos, self.world.start_ctrl)
        columns = np.concatenate([self.rig.motors, self.rig.pads])
        in_order = np.array_equal(columns, np.arange(len(columns)))
        self._controls = slice(len(columns)) if in_order else columns
        super()._build_sources()

    def _action_space(self) -> spaces.Box:
        counts = len(self.rig.motors), len(self.rig.pads)
        low, high = np.repeat([(-np.pi, 0), (np.pi, 1)], counts, axis=1).astype(np.float32)
        return spaces.Box(low, high)

    def _info(self, observations: dict[str, Observation]) -> Info:
        info = super()._info(observations)
        for source in self.info_sources:
            info |= masked(source(), self._everyone)
        return info


class _Restarting(Manager):
    def __init__(self, env: FlyTask, rig: Rig) -> None:
        super().__init__(env)
        self._rig = rig

    def reset(self, envs_idx: Array) -> None:
        self._rig.restart(envs_idx)
