"""`Picture`: an image of one environment for people to look at."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from haltere._util.checks import Array, integer
from haltere._util.jit import kernel
from haltere.physics.rays import Caster, Rays, Source
from haltere.physics.rays.lanes import LANES, greater, load, load_three, store
from haltere.physics.rays.layout import DIRECTION, DISTANCE, TILE
from haltere.physics.rays.tracing import Results, trace
from haltere.physics.render.cameras import VISIBLE_GROUPS, Lens, find_camera, lenses
from haltere.physics.render.staging import FOVY, Staging

MAX_SIDE = 2048
_FINE = 2  # rays along each side of a pixel
_HORIZON, _ZENITH = (222.0, 230.0, 238.0), (120.0, 165.0, 220.0)
_HAZE = 60  # the distance at which half is lost to haze, in radii of what is in view


class Picture:
    """Any model, with shadows and smooth edges, and with no OpenGL.

        Picture(world).render()                      # (480, 640, 3) uint8
        Picture(Single(model, data)).render()

    Where the model has no ground, sky or lights, the picture supplies them, and bare ground gets
    tiles. None of that is seen by a `RayCamera` or touched by the physics.

    Args:
        source: The simulations.
        width, height: In pixels, up to 2,048.
        camera: A `<camera>` to look through. By default the view follows a robot that is free to
            roam, or else frames the whole scene.
        groups: The geom groups that are shown.
        tiles: Whether the model's planes and height fields get tiles, if they have no texture.
    """

    def __init__(
        self,
        source: Source,
        *,
        width: int = 640,
        height: int = 480,
        camera: str | None = None,
        groups: Sequence[int] | None = VISIBLE_GROUPS,
        tiles: bool = True,
    ) -> None:
        self.width = integer("width", width, 1, MAX_SIDE)
        self.height = integer("height", height, 1, MAX_SIDE)
        self._source = source
        self._camera = None if camera is None else find_camera(source.compiled, camera)
        self._caster = Caster(source, groups=groups)
        self._stage = Staging(source.compiled, self._caster.geoms, width / height, tiles=tiles)
        self._last: tuple[Lens, Rays] | None = None

    def render(self, env_idx: int = 0) -> Array:
        """A new `(height, width, 3)` uint8 image of one environment as it now stands."""
        rows = np.array([integer("env_idx", env_idx, 0, self._source.num_envs - 1)])
        lens, frame = self._view(rows)
        if self._last is None or self._last[0] != lens:
            model = self._source.compiled
            near = min(model.vis.map.znear * model.stat.extent, self._stage.size)
            self._last = lens, lens.rays(_FINE * self.width, _FINE * self.height, near, math.inf)[0]
        rays = self._last[1]
        scenery = self._stage.dress(self._caster.scenery(rows, lit=True, shadows=True))
        assert scenery.appearance is not None
        fade = None
        if scenery.appearance.sky < 0:
            haze = _HAZE * max(self._stage.size, 0 if self._camera is None else self._extent)
            fade = partial(_fade_into_sky, frame[2].astype(np.float32), np.float32(1 / haze))
        colour = np.empty((1, rays.size, 3), np.uint8)
        results = Results(colour=colour, retouch=fade)
        trace(scenery, rays, frame[None], results, self._source.num_threads)
        image = np.empty((self.height, self.width, 3), np.uint8)
        _average(colour.reshape(*rays.shape, 3), image)
        return image

    @property
    def _extent(self) -> float:
        return float(self._source.compiled.stat.extent)

    def _view(self, rows: Array) -> tuple[Lens, Array]:
        source, aspect = self._source, self.width / self.height
        if self._camera is None:
            half = math.tan(math.radians(FOVY) / 2)
            lens = Lens(half * aspect, half)
            pos, mat = self._stage.viewpoint(source, rows[0])
        else:
            [lens] = lenses(source, self._camera, rows, aspect)
            pos, mat = (source.current(f)[rows[0], self._camera] for f in ("cam_xpos", "cam_xmat"))
        return lens, np.vstack([mat.reshape(3, 3), pos])


@kernel
def _fade_into_sky(
    up: Array, thickness: np.float32, rays: Array, hits: Array, colours: Array
) -> None:
    """Under a sky of ours, what is far away fades into it. A miss is endlessly far away."""
    for t in range(hits.shape[1]):
        for k in range(0, TILE, LANES):
            x, y, z = load_three(rays, 0, t, DIRECTION, k)
            rise = greater(up[0] * x + up[1] * y + up[2] * z, 0)
            rise = 1.3 * rise / (0.3 + rise)
            far = load(hits, (0, t, DISTANCE, k)) * thickness
            clear = greater(1 / (1 + far * far), 0)
            for c in range(3):
                sky = (_HORIZON[c] + rise * (_ZENITH[c] - _HORIZON[c])) * (1 / 255)
                store(colours, (0, t, c, k), sky + clear * (load(colours, (0, t, c, k)) - sky))


@kernel
def _average(fine: Array, image: Array) -> None:
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            for c in range(3):
                total = _FINE * _FINE // 2  # to round
                for i in range(_FINE):
                    for j in range(_FINE):
                        total += fine[_FINE * row + i, _FINE * column + j, c]
                image[row, column, c] = total // (_FINE * _FINE)
