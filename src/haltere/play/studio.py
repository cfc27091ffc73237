"""A live environment in MuJoCo Studio.

Studio gets a model and data of its own, which mirror the environment's. Only the environment
steps, and all that comes back from the viewer is pause, speed, reset and the pull of the mouse.
"""

import copy
import dataclasses
import importlib
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

import mujoco
import numpy as np
from mujoco.studio import (
    app,
    batch_fields,
    batch_source,
    launch_passive,
    messages,
    plugin,
    sim,
    viewer_protocol,
)

from haltere._util.checks import Array, integer
from haltere.managers.commands import CommandManager
from haltere.physics.render.staging import roaming_body
from haltere.physics.world import World
from haltere.play.steering import Helm, Keys

_FRAME = 1 / 60  # s between updates of the viewer
_MAX_LAG = 0.1  # s of lost time that is made up for
_SHOWN = 16  # simulations drawn at first; Studio's Batch panel changes that
_Method = TypeVar("_Method")


class StudioSource(batch_source.BatchSource):  # type: ignore[misc]
    """Simulations as Studio reads them. The methods through which it would write do nothing."""

    def __init__(self, model: mujoco.MjModel, count: int) -> None:
        self.model = copy.copy(model)
        self._count = count
        self._active = 0

    @property
    def nsim(self) -> int:
        return self._count

    @property
    def active_sim(self) -> int:
        """The simulation that the panels describe and the mouse pulls."""
        return self._active

    @property
    def default_shown_nsim(self) -> int:
        return min(self._count, _SHOWN)

    def set_active_sim(self, sim: int | None, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._active = min(sim or 0, self._count - 1)

    def clocks(self) -> Array:
        """Each simulation's time."""
        raise NotImplementedError

    def applied_forces(self) -> Array:
        """The active simulation's live `xfrc_applied`."""
        raise NotImplementedError


class _WorldSource(StudioSource):
    def __init__(self, world: World) -> None:
        super().__init__(world.compiled, world.num_envs)
        self._world = world
        self._batch = world.batch
        self._reader = batch_source.MjBatchSource(self._batch)

    def states(self, model: mujoco.MjModel, ids: Array) -> tuple[Array, int]:
        return self._reader.states(model, ids)

    def model_fields(self, model: mujoco.MjModel, ids: Array) -> dict[str, Array]:
        return self._reader.model_fields(model, ids)

    def sync_active(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        row = self._batch.state[self._active]
        mujoco.mj_setState(model, data, row, mujoco.mjtState.mjSTATE_INTEGRATION)

    def clocks(self) -> Array:
        return self._world.time.copy()

    def applied_forces(self) -> Array:
        return self._world.xfrc_applied[self._active]


class _PlainEnv(Protocol):
    @property
    def model(self) -> mujoco.MjModel: ...

    @property
    def data(self) -> mujoco.MjData: ...


class PlainSource(StudioSource):
    """Environments that each have a `model` and `data`."""

    def __init__(self, envs: Sequence[_PlainEnv]) -> None:
        super().__init__(envs[0].model, len(envs))
        self._envs = envs

    def states(self, model: mujoco.MjModel, ids: Array) -> tuple[Array, int]:
        rows = np.empty((len(ids), mujoco.mj_stateSize(model, messages.BATCH_STATE_SIG)))
        for row, i in zip(rows, ids, strict=True):
            mujoco.mj_getState(model, self._envs[i].data, row, messages.BATCH_STATE_SIG)
        return rows, messages.BATCH_STATE_SIG

    def model_fields(self, model: mujoco.MjModel, ids: Array) -> dict[str, Array]:
        """Tasks move their targets and recolour things by editing the model."""
        fields = {
            name: np.array([getattr(self._envs[i].model, name) for i in ids])
            for name in batch_fields.SUPPORTED_MODEL_FIELDS
        }
        return {name: rows for name, rows in fields.items() if (rows != getattr(model, name)).any()}

    def sync_active(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        source = self._envs[self._active].data
        mujoco.mj_copyState(model, source, data, mujoco.mjtState.mjSTATE_INTEGRATION)

    def clocks(self) -> Array:
        return np.array([env.data.time for env in self._envs])

    def applied_forces(self) -> Array:
        return self._envs[self._active].data.xfrc_applied


def physics_of(env: Any) -> StudioSource:
    """Find the simulations of an unwrapped environment."""
    world = getattr(getattr(env, "batch", env), "world", None)
    if isinstance(world, World):
        return _WorldSource(world)
    parts = [part.unwrapped for part in env.envs] if hasattr(env, "envs") else [env]
    if all(isinstance(getattr(part, "data", None), mujoco.MjData) for part in parts):
        return PlainSource(parts)
    raise ValueError(
        f"{type(parts[0]).__name__} has no MuJoCo physics to show: play_interactive needs "
        "a `world`, or a `model` and `data`, in this process"
    )


def configure(title: str, browser: bool | None, port: int | None) -> viewer_protocol.ViewerConfig:
    """Choose between a window and a web page."""
    if browser is None:
        browser = port is not None or _against_a_window() is not None
    elif not browser and (cause := _against_a_window()):
        raise ValueError(f"cannot open a window, since {cause}: pass browser=True")
    return viewer_protocol.ViewerConfig(
        title=title,
        # This mode draws offscreen and copies to the window. MuJoCo 4.2's direct one crashes.
        gfx="web" if browser else "opengl_headless",
        http_port=0 if port is None else integer("port", port, 1, 65535),
        private=True,  # the page has no password
        open_browser=True,
    )


def _against_a_window() -> str | None:
    if sys.platform == "darwin":
        return "macOS serves windows only from the main thread, which steps the environment"
    if sys.platform != "win32" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        return "there is no display"
    try:
        importlib.import_module("mujoco.studio.native_viewer")
    except ImportError as error:  # MuJoCo 4.2's needs Python 3.12
        return f"Studio's native viewer does not load ({error})"
    return None


def play(
    physics: StudioSource,
    config: viewer_protocol.ViewerConfig,
    step: Callable[[], object],
    reset: Callable[[], object],
    seconds: float,
    command: CommandManager | None = None,
) -> None:
    """Call `step` at the pace of the simulated clock, until the viewer closes or time is up."""
    controls = _Controls(physics, step, reset)
    plugins = [app.App(app.Config(show_inspector=False)), _Framing(physics), controls]
    if command is not None:
        plugins += [Keys(command), Helm(command)]
    with suppress(KeyboardInterrupt), launch_passive.launch(config, plugins=plugins) as handle:
        handle.batch = physics
        handle.set_model(physics.model)
        deadline = time.monotonic() + seconds
        while handle.is_running() and (began := time.monotonic()) < deadline:
            handle.sync()
            # Even a slow environment must let the viewer's threads have the interpreter.
            time.sleep(max(began + _FRAME - time.monotonic(), 0.001))


def _handler(method: _Method) -> _Method:
    """Studio's decorator, with a type."""
    return messages.handler(method)


class _Controls(plugin.SimPlugin):  # type: ignore[misc]
    """Takes the place of Studio's own stepping. A handler that returns `True` has the last word."""

    def __init__(
        self, physics: StudioSource, step: Callable[[], object], reset: Callable[[], object]
    ) -> None:
        self._physics = physics
        self._step = step
        self._reset = reset
        self._settings = messages.StepControlSnapshot()
        self._pull = np.zeros((physics.model.nbody, 6))
        self._dt: float = physics.model.opt.timestep
        self._due: float | None = None

    @property
    def _paused(self) -> bool:
        return self._settings.pause_state != sim.PauseState.UNPAUSED

    @_handler
    def on_frame(self, _: messages.StepEvent) -> None:
        began = time.monotonic()
        if self._paused:
            self._due = None
            return
        self._due = began if self._due is None else max(self._due, began - _MAX_LAG)
        while self._due <= began:
            self._advance()
            self._due += self._dt * 100 / self._settings.speed
            if time.monotonic() > began + _FRAME:
                break

    @_handler
    def on_settings(self, settings: messages.StepControlSnapshot) -> None:
        self._settings = settings
        self._due = None

    @_handler
    def on_pause(self, request: messages.RequestPauseEvent) -> None:
        self._settings = dataclasses.replace(self._settings, pause_state=request.pause_state)

    @_handler
    def on_single_step(self, _: messages.SingleStepEvent) -> None:
        self._advance()

    @_handler
    def on_reset(self, _: messages.ResetEvent) -> None:
        self._reset()

    @_handler
    def on_pull(self, pull: messages.PerturbSnapshot) -> bool:
        # A paused viewer only echoes the environment's own forces.
        self._pull[...] = 0 if self._paused else pull.state.reshape(-1, 6)
        return True

    @_handler
    def on_load(self, _: messages.LoadModelEvent) -> bool:
        """A file dropped on the viewer must not replace the environment's model."""
        return True

    def _advance(self) -> None:
        before = self._physics.clocks()
        with _added(self._physics.applied_forces(), self._pull):
            self._step()
        # Measured, since a wrapper may repeat actions. At a reset the clock runs backwards.
        if (passed := float((self._physics.clocks() - before).max())) > 0:
            self._dt = passed


class _Framing(plugin.ViewerPlugin):  # type: ignore[misc]
    """Lays a batch out in a square that is all in view, and follows a lone robot that can roam."""

    def __init__(self, physics: StudioSource) -> None:
        self._shown = physics.default_shown_nsim

    @messages.handler(priority=messages.Priority.LOWEST)  # type: ignore[untyped-decorator]
    def on_model(self, event: messages.PostModelEvent) -> None:
        model = event.model
        camera = self.viewer.camera
        batch = self.viewer.batch
        batch.layout.columns = columns = math.ceil(math.sqrt(self._shown))
        if model.vis.global_.cameraid >= 0:
            return
        if self._shown > 1:
            gaps = np.array([columns - 1, (self._shown - 1) // columns, 0])
            camera.lookat[:] += gaps * batch.spacing(model) / 2
            camera.distance *= 1.5 * columns
        elif (robot := roaming_body(model)) is not None:
            camera.type = mujoco.mjtCamera.mjCAMERA_TRACKING
            camera.trackbodyid = robot
            camera.distance *= 2


@contextmanager
def _added(forces: Array, extra: Array) -> Iterator[None]:
    """Add to the task's own forces for a while. What the task writes meanwhile stays."""
    own = forces.copy()
    total = forces + extra
    forces[...] = total
    try:
        yield
    finally:
        np.copyto(forces, own, where=forces == total)
