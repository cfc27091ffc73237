"""An environment's physics: the model while it is edited, then the `World`; and saved state."""

import copy
from typing import Any

import mujoco

from haltere._checks import State, positive, restore
from haltere.env.agent import AgentHost
from haltere.env.timing import exact_steps
from haltere.observation.host import Manager
from haltere.physics.scene import ModelSource, Scene
from haltere.physics.world import World


class ModelManager(Manager):
    """A manager with a say in the compiled model."""

    def edit_model(self, model: mujoco.MjModel) -> None:
        """Set parameters that all environments share, before the `World` is made."""


class SimulatedHost(AgentHost):
    """A host on MuJoCo.

    Attributes:
        scene: The model before it is compiled: `scene.spec` is its `MjSpec`.
        physics_steps: Physics steps in one `step`.
    """

    def __init__(
        self,
        model: ModelSource,
        num_envs: int,
        dt: float | None,
        timestep: float | None,
        num_threads: int | None,
        keyframe: str | None,
    ) -> None:
        self.scene = Scene(model)
        if timestep is not None:
            self.scene.option.timestep = positive("timestep", timestep)
        super().__init__(num_envs, self.scene.option.timestep if dt is None else dt)
        self.physics_steps = 0
        self._world_arguments: dict[str, Any] = {"num_threads": num_threads, "keyframe": keyframe}
        self._world: World | None = None
        self._compiled: mujoco.MjModel | None = None  # given when unpickling

    @property
    def world(self) -> World:
        """The simulations, with live `(num_envs, ...)` arrays and queries by name."""
        if self._world is None:
            raise RuntimeError(
                "there is no simulation to read until config() has returned, or after close(): "
                'read it inside a term, whose "fn" is a function and not its result, '
                "or edit env.scene.spec"
            )
        return self._world

    def add_manager(self, manager: Manager) -> int:
        if self._world is not None:
            raise RuntimeError(
                f"the environment is already built: make the {type(manager).__name__} in config()"
            )
        return super().add_manager(manager)

    def _make_world(self) -> None:
        model = self.scene.compile()
        self.physics_steps = exact_steps("dt", self.dt, model.opt.timestep)
        for manager in self._managers_of(ModelManager):
            manager.edit_model(model)
        mujoco.mj_setConst(model, mujoco.MjData(model))
        if self._compiled is not None:
            if (model.names, model.nq) != (self._compiled.names, self._compiled.nq):
                raise ValueError("the model's file has changed since this environment was made")
            model = self._compiled
        self._world = World(model, self.num_envs, **self._world_arguments)

    def _get_host_state(self) -> State:
        return {
            "world": self.world.get_state(),
            "random": self.random.get_state(),
            "buffers": copy.deepcopy(self.buffers),
            "managers": [manager.get_state() for manager in self.managers],
            "dt": self.dt,
            "training": self.training,
            "step_count": self.step_count,
        }

    def _set_host_state(self, state: State) -> None:
        if state["dt"] != self.dt:
            raise ValueError(f"its dt is {state['dt']:g} s, not {self.dt:g} s")
        self.world.set_state(state["world"])
        self.random.set_state(state["random"])
        for array in self.buffers.values():
            array[...] = 0
        for name, saved in state["buffers"].items():
            restore(
                f"buffer {name!r}", self.buffer(name, saved.shape[1:], dtype=saved.dtype), saved
            )
        if len(state["managers"]) != len(self.managers):
            raise ValueError(f"it has {len(state['managers'])} managers, not {len(self.managers)}")
        for manager, saved in zip(self.managers, state["managers"], strict=True):
            manager.set_state(saved)
        self.training, self.step_count = state["training"], state["step_count"]
