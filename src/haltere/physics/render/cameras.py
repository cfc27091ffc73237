"""`RayCamera`: colour, depth and segmentation images from a model's `<camera>`, with no OpenGL."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from haltere._util.checks import Array, EnvIndices, env_indices, integer
from haltere._util.names import Patterns, require_known
from haltere.physics.model.scene import names_in
from haltere.physics.rays import Caster, Rays, Source
from haltere.physics.rays.source import rows_of
from haltere.physics.rays.tracing import require_castable

MAX_SIDE = 4096
DEFAULT_SIDE = 64
VISIBLE_GROUPS = (0, 1, 2)
"""The geom groups that MuJoCo's own renderer shows."""
_LENS_FIELDS = ("cam_fovy", "cam_sensorsize", "cam_intrinsic")


class Lens(NamedTuple):
    """The window that an image spans: one unit ahead, or at the camera if it is orthographic."""

    half_width: float
    half_height: float
    centre_x: float = 0.0
    centre_y: float = 0.0
    orthographic: bool = False

    def rays(self, width: int, height: int, near: float, far: float) -> tuple[Rays, Array]:
        """A ray through each pixel's centre, and its length for each unit of depth."""
        window = np.zeros((height, width, 3))
        across, down = ((2 * np.arange(count) + 1) / count - 1 for count in (width, height))
        window[..., 0] = self.centre_x + self.half_width * across
        window[..., 1] = self.centre_y - self.half_height * down[:, None]
        ahead = np.array([0.0, 0.0, -1.0])
        make = functools.partial(Rays, inside="ignore", headlight=ahead, glossy=True, image=True)
        if self.orthographic:
            return make(ahead, origins=window, near=near, far=far), np.ones((), np.float32)
        window += ahead
        stretch = np.sqrt(np.einsum("...i,...i", window, window))
        rays = make(
            window, near=near * stretch, far=far * stretch, spread=2 * self.half_height / height
        )
        return rays, stretch.astype(np.float32)


def find_camera(model: mujoco.MjModel, name: str) -> int:
    """The id of a camera whose images can be made."""
    names = names_in(model, "camera")
    require_known("camera", [name], names)
    index = names.index(name)
    if model.cam_projection[index] == mujoco.mjtProjection.mjPROJ_FISHEYE.value:
        raise ValueError(f"camera {name!r} is a fisheye; only perspective and orthographic work")
    if model.cam_distortion[index].any():
        raise ValueError(f"camera {name!r} has lens distortion, which is not supported")
    return index


def lenses(source: Source, index: int, rows: Array, aspect: float) -> dict[Lens, list[int]]:
    """The lenses that a camera has in these environments, each with its places in `rows`."""
    given = [rows_of(source.current(name)[:, index], rows).tolist() for name in _LENS_FIELDS]
    flat = source.compiled.cam_projection[index] == mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC.value
    count = max(map(len, given))
    found: dict[Lens, list[int]] = {}
    for i in range(count):
        fovy, (sensor_x, sensor_y), (fx, fy, cx, cy) = (field[i % len(field)] for field in given)
        if sensor_y and not flat:
            if not (fx > 0 and fy > 0):
                raise ValueError(f"a camera's focal length must be above 0, got {fx:g}, {fy:g}")
            lens = Lens(sensor_x / (2 * fx), sensor_y / (2 * fy), cx / fx, -cy / fy)
        elif 0 < fovy < (math.inf if flat else 180):
            half = fovy / 2 if flat else math.tan(math.radians(fovy) / 2)
            lens = Lens(half * aspect, half, orthographic=bool(flat))
        else:
            raise ValueError(f"a camera's fovy must be above 0 and below 180°, got {fovy:g}")
        found.setdefault(lens, []).extend([i] if count > 1 else range(len(rows)))
    return found


class RayCamera:
    """One of a model's cameras, in every environment of a `World` or in a `Single` simulation.

        camera = RayCamera(world, "wrist", width=64, height=64)
        camera.rgb(), camera.depth(), camera.segmentation()

    Images are new arrays of shape `(environments, height, width, ...)`, top row first. A camera
    sees out of a geom that it is inside.

    Args:
        source: The simulations.
        name: The `<camera>`'s name.
        width, height: In pixels, up to 4,096; by default its `resolution`, or else 64.
        groups: The geom groups that it sees.
        exclude: Names or patterns of bodies that it does not see.
        white_sky: Where the model has no skybox, the sky is white and not black.

    Attributes:
        near, far: The depths between which it sees: the model's `znear` and `zfar` times `extent`.
    """

    def __init__(
        self,
        source: Source,
        name: str,
        *,
        width: int | None = None,
        height: int | None = None,
        groups: Sequence[int] | None = VISIBLE_GROUPS,
        exclude: Patterns | None = None,
        white_sky: bool = False,
    ) -> None:
        model = source.compiled
        self._source, self._index = source, find_camera(model, name)
        own = model.cam_resolution[self._index].tolist()
        own = own if max(own) > 1 else [DEFAULT_SIDE] * 2
        self.width = integer("width", own[0] if width is None else width, 1, MAX_SIDE)
        self.height = integer("height", own[1] if height is None else height, 1, MAX_SIDE)
        self.near = float(model.vis.map.znear * model.stat.extent)
        self.far = float(model.vis.map.zfar * model.stat.extent)
        fixed = model.cam_mode[self._index] == mujoco.mjtCamLight.mjCAMLIGHT_FIXED.value
        carrier = int(model.cam_bodyid[self._index]) if fixed else None
        self._caster = Caster(
            source, groups=groups, exclude=exclude, white_sky=white_sky, carrier=carrier
        )
        self._last: tuple[Lens, Rays, Array] | None = None

    def rgb(self, *, envs_idx: EnvIndices = None, shadows: bool = False) -> Array:
        """`(n, height, width, 3)` uint8. Where there is nothing, the skybox or else black."""

        def shoot(rays: Rays, _: Array, pos: Array, mat: Array, rows: Array) -> Array:
            return self._caster.colours(
                rays, pos, mat, envs_idx=rows, shadows=shadows, dtype=np.uint8
            )

        return self._images(shoot, envs_idx, np.uint8, 3)

    def depth(self, *, envs_idx: EnvIndices = None) -> Array:
        """`(n, height, width)` float32 distances from the camera's plane; `far` for nothing."""

        def shoot(rays: Rays, stretch: Array, pos: Array, mat: Array, rows: Array) -> Array:
            depth, geom = self._caster.cast(rays, pos, mat, envs_idx=rows)
            depth /= stretch
            np.copyto(depth, np.float32(self.far), where=geom < 0)
            return depth

        return self._images(shoot, envs_idx, np.float32)

    def segmentation(self, *, envs_idx: EnvIndices = None) -> Array:
        """`(n, height, width)` int32 geom ids; -1 for nothing."""

        def shoot(rays: Rays, _: Array, pos: Array, mat: Array, rows: Array) -> Array:
            return self._caster.cast(rays, pos, mat, envs_idx=rows).geom

        return self._images(shoot, envs_idx, np.int32)

    def _images(
        self, shoot: Callable[..., Array], envs_idx: EnvIndices, dtype: type, *channels: int
    ) -> Array:
        source = self._source
        rows = env_indices(envs_idx, source.num_envs)
        require_castable(len(rows), self.width * self.height)
        shape = len(rows), self.height, self.width, *channels
        if not len(rows):
            return np.empty(shape, dtype)
        pos = source.current("cam_xpos")[:, self._index].take(rows, axis=0)
        mat = source.current("cam_xmat")[:, self._index].take(rows, axis=0)
        if self._last is not None and not any(map(source.varies, _LENS_FIELDS)):
            return shoot(*self._last[1:], pos, mat, rows)
        found = lenses(source, self._index, rows, self.width / self.height)
        if len(found) == 1:
            return shoot(*self._rays(*found), pos, mat, rows)
        images: Array = np.empty(shape, dtype)
        for lens, some in found.items():
            images[some] = shoot(*self._rays(lens), pos[some], mat[some], rows[some])
        return images

    def _rays(self, lens: Lens) -> tuple[Rays, Array]:
        if self._last is None or self._last[0] != lens:
            self._last = lens, *lens.rays(self.width, self.height, self.near, self.far)
        return self._last[1:]
