"""FlyGym's tasks of seeing, smelling and keeping track of the way."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from haltere._util.checks import Array, number, positive
from haltere._util.timing import exact_steps
from haltere.core.info import Info
from haltere.fly.arenas.base import BaseArena
from haltere.fly.arenas.plume import OdorPlumeArena, require_plume
from haltere.fly.flygym.film.cameras import Camera
from haltere.fly.flygym.film.overlay import Overlay
from haltere.fly.flygym.fly import Fly
from haltere.fly.flygym.simulation import Step
from haltere.fly.flygym.turning import HybridTurningController
from haltere.fly.rig import Rig
from haltere.fly.senses.spot import Spot
from haltere.fly.senses.strides import Strides

_SMOKE = (255, 110, 40)


class VisualTaxis(HybridTurningController):
    """Holds a drive for a while, and observes only where each eye saw something dark.

    The observation is `(2, 3)`: for the left and the right eye, the spot's place in the eye's image
    from the left and from the top, and its share of the ommatidia. It is 0 where there is none.

    Args:
        camera: If there is one, `step` films with it.
        arena: Such as a `MovingObjArena`.
        obj_threshold: An ommatidium is dark if it reads less in most of the step's frames.
        decision_interval: Seconds in a step.
        fly: One with vision.
        timestep, kwargs: See `HybridTurningController`.

    Attributes:
        visual_inputs_hist: What the eyes saw at each frame of the film.
    """

    def __init__(
        self,
        camera: Camera | None,
        arena: BaseArena,
        obj_threshold: float = 0.15,
        decision_interval: float = 0.05,
        *,
        fly: Fly,
        timestep: float = 1e-4,
        **kwargs: Any,
    ) -> None:
        timestep = positive("timestep", timestep)
        self.num_substeps = exact_steps("decision_interval", decision_interval, timestep)
        self.obj_threshold = obj_threshold
        self.decision_interval = decision_interval
        cameras = [] if camera is None else [camera]
        super().__init__(fly, cameras=cameras, arena=arena, timestep=timestep, **kwargs)
        self.observation_space = spaces.Box(0, 1, (2, 3))

    @property
    def dt(self) -> float:
        return self.decision_interval

    @property
    def visual_inputs_hist(self) -> list[Array]:
        return self.cameras[0].views if self.cameras else []

    def reset(
        self,
        seed: int | None = None,
        init_phases: ArrayLike | None = None,
        init_magnitudes: ArrayLike | None = None,
        *,
        options: dict[str, object] | None = None,
    ) -> tuple[Array, Info]:
        observation, _ = super().reset(seed, init_phases, init_magnitudes, options=options)
        return observation["object"], {}

    def step(self, control_signal: ArrayLike) -> Step:
        for _ in range(self.num_substeps):
            observation, reward, terminated, truncated, info = super().step(control_signal)
            if terminated or truncated:
                break
            self.render()
        fault = {"fault": info["fault"]} if "fault" in info else {}
        return observation["object"], reward, terminated, truncated, fault

    def _reset_arena(self, seed: int | None) -> None:
        self.arena.reset(self.physics, **({"seed": seed} if self.arena.resets_by_seed else {}))

    def _rig(self, fly: Fly) -> Rig:
        rig = super()._rig(fly)
        return rig.add("object", Spot(rig.need_eyes(), self.obj_threshold, self.num_substeps))


class PathIntegrationController(HybridTurningController):
    """Also observes "stride_diff_unmasked": how far each foot moved in the step, `(6, 3)`."""

    def _rig(self, fly: Fly) -> Rig:
        return super()._rig(fly).add("stride_diff_unmasked", Strides())


class PlumeNavigationTask(HybridTurningController):
    """Truncated when the thorax is outside the plume's area. Films show the plume.

    Args:
        fly: One with olfaction.
        arena: The plume.
        render_plume_alpha, intensity_display_vmax: How opaque the plume is drawn, at what reading.
        kwargs: See `HybridTurningController`.
    """

    arena: OdorPlumeArena

    def __init__(
        self,
        fly: Fly,
        arena: OdorPlumeArena,
        render_plume_alpha: float = 0.75,
        intensity_display_vmax: float = 1.0,
        **kwargs: Any,
    ) -> None:
        require_plume(arena)
        self._alpha = number("render_plume_alpha", render_plume_alpha, 0, 1)
        self._brightest = positive("intensity_display_vmax", intensity_display_vmax)
        super().__init__(fly, arena=arena, **kwargs)

    def step(self, action: ArrayLike) -> Step:
        observation, reward, terminated, truncated, info = super().step(action)
        body = self.rigs[self.fly.name].body
        left = not self.arena.contains(body.xipos[0, body.thorax])
        return observation, reward, terminated, truncated or left, info

    def _decorate(self, camera_name: str, overlay: Overlay) -> None:
        if self._alpha and self.arena.main_camera_name in ("", camera_name):
            points = overlay.ground()
            smell = self.arena.get_olfaction(points.reshape(-1, 3)).reshape(points.shape[:2])
            overlay.tint(_SMOKE, self._alpha * np.sqrt(np.clip(smell / self._brightest, 0, 1)))
