"""One fly in an arena, as a batched task."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from haltere._checks import Array
from haltere.env.contacts import ContactManager
from haltere.env.entity import Entity
from haltere.env.info import Info, masked
from haltere.env.managed import ManagedEnvironment
from haltere.fly.arenas.base import BaseArena, FlatTerrain
from haltere.fly.assembly import GRAVITY, assemble
from haltere.fly.body import anatomy
from haltere.fly.body.agent import HOOKS
from haltere.fly.body.fly import Fly
from haltere.fly.rig import Rig
from haltere.observation.manager import Observation, ObservationManager

_CONTACT = 0.1  # µN, a hundredth of the weight


class FlyTask(ManagedEnvironment):
    """The action is the fly's controls. The reward is 0, and only the time limit ends an episode.

    Args:
        fly: By default one with adhesion, named "fly".
        arena: By default flat ground.
        timestep: Of physics, in seconds.
        gravity: In mm/s². Tilting it makes a slope, a wall or a ceiling.
        kwargs: See `BatchEnv`.

    Attributes:
        rig: The fly's senses and motors.
    """

    length_unit = "mm"
    _persistent = True  # poses are read at every physics step

    def __init__(
        self,
        *,
        fly: Fly | None = None,
        arena: BaseArena | None = None,
        timestep: float = 1e-4,
        gravity: Sequence[float] = GRAVITY,
        **kwargs: Any,
    ) -> None:
        self.fly = Fly("fly", enable_adhesion=True) if fly is None else fly
        self.arena = FlatTerrain() if arena is None else arena
        scene, _ = assemble([self.fly], self.arena, timestep, gravity)
        _refuse_hooks(self.fly, Fly, HOOKS)
        _refuse_hooks(self.arena, BaseArena, ("reset", "step"))
        super().__init__(scene.spec, **kwargs)

    def config(self) -> None:
        fly = self.fly
        self.rig, self.thorax = Rig(fly, self.arena), Entity(self, f"{fly.name}/Thorax")
        if feet := [f"{fly.name}/{foot}" for foot in anatomy.FEET if foot in fly.floor_collisions]:
            self.feet = ContactManager(self, feet, threshold=_CONTACT)
        ObservationManager(self, self._observed(), concatenate=False)

    def apply_actions(self, actions: Array) -> None:
        if self.offset:
            self.rig.after_physics(self.timing.control)
        self.rig.ctrl[:, self._controls] = actions
        self.rig.before_physics()

    def compute_terminations(self) -> tuple[Array, Array]:
        self.rig.after_physics(self.timing.control)
        return super().compute_terminations()

    def _observed(self) -> dict[str, Any]:
        """The observation's terms."""
        return {name: {"fn": read} for name, read in self.rig.readings.items()}

    def _build_sources(self) -> None:
        self.rig.attach(self.world, self.buffer)
        self.rig.pose(self.world.start_qpos, self.world.start_ctrl)
        columns = np.concatenate([self.rig.motors, self.rig.pads])
        in_order = np.array_equal(columns, np.arange(len(columns)))
        self._controls = slice(len(columns)) if in_order else columns
        super()._build_sources()

    def _action_space(self) -> spaces.Space[Any]:
        counts = len(self.rig.motors), len(self.rig.pads)
        low, high = np.repeat([(-np.pi, 0), (np.pi, 1)], counts, axis=1).astype(np.float32)
        return spaces.Box(low, high)

    def _info(self, observations: dict[str, Observation]) -> Info:
        return super()._info(observations) | masked(self.rig.info(), self._everyone)


def _refuse_hooks(thing: object, base: type, hooks: Sequence[str]) -> None:
    for hook in hooks:
        if getattr(type(thing), hook) is not getattr(base, hook):
            raise ValueError(
                f"{type(thing).__name__} overrides {hook}(), which only a Simulation calls: "
                "use one, or subclass the batched task"
            )
