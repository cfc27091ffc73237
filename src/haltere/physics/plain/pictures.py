"""The cameras of a plain simulation, which are slow to build and so are kept."""

from functools import cached_property

import mujoco

from haltere.physics.rays.source import Single
from haltere.physics.render.cameras import RayCamera
from haltere.physics.render.picture import Picture


class Pictures:
    """They read `data` live, and compute no poses themselves."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._source = Single(model, data)
        self._cameras: dict[str, tuple[object, RayCamera]] = {}

    @cached_property
    def overview(self) -> Picture:
        """The picture for people."""
        return Picture(self._source)

    def camera(
        self, name: str, width: int | None, height: int | None, *, white_sky: bool = False
    ) -> RayCamera:
        """One of the model's cameras. It is built again if what it was built from has changed."""
        model = self._source.compiled
        clip = model.vis.map
        groups = model.geom_group.tobytes()
        built_from = groups, model.cam_resolution.tobytes(), clip.znear, clip.zfar
        key = repr((name, width, height, white_sky))
        if key not in self._cameras or self._cameras[key][0] != built_from:
            self._cameras[key] = (
                built_from,
                RayCamera(self._source, name, width=width, height=height, white_sky=white_sky),
            )
        return self._cameras[key][1]
