"""`Camera`, on the ray caster."""

import math

import numpy as np
from PIL import Image

from haltere._util.checks import Array, number
from haltere.physics.rays.source import Single
from haltere.physics.render.cameras import RayCamera
from haltere.supervisor.conventions import NodeTypes
from haltere.supervisor.declared import Declared
from haltere.supervisor.devices.base import FLAWS, SampledDevice


class Camera(SampledDevice[Array | None]):
    """A `<camera>` on a robot, of its `resolution` or else 64 by 64."""

    __slots__ = ("_camera",)
    _node_type = NodeTypes.CAMERA
    _blank = None
    _defaults = FLAWS | {"near": 0.0, "far": 0.0}  # 0 leaves the model's

    def _attach(self, declared: Declared) -> None:
        super()._attach(declared)
        self._camera = RayCamera(Single(self._physics.model, self._physics.data), self._name)
        self._camera.near = self._number("near", 0) or self._camera.near
        self._camera.far = self._number("far", 0) or self._camera.far

    def getImage(self) -> bytes | None:
        """Blue, green, red and alpha, row by row from the top."""
        if (image := self._read()) is None:
            return None
        return np.dstack([image[..., ::-1], np.full(image.shape[:2], 255, np.uint8)]).tobytes()

    def getImageArray(self) -> list[list[list[int]]] | None:
        """`[x][y]` is red, green and blue."""
        return None if (image := self._read()) is None else image.swapaxes(0, 1).tolist()

    def saveImage(self, filename: str, quality: int) -> int:
        if (image := self._read()) is None:
            return -1
        Image.fromarray(image).save(filename, quality=quality)
        return 0

    def getWidth(self) -> int:
        return self._camera.width

    def getHeight(self) -> int:
        return self._camera.height

    def getNear(self) -> float:
        return self._camera.near

    def getFov(self) -> float:
        """Across the width, in radians."""
        model = self._physics.model
        if width := model.cam_sensorsize[self._part, 0]:
            return 2 * math.atan(width / 2 / model.cam_intrinsic[self._part, 0])
        half = math.tan(math.radians(model.cam_fovy[self._part]) / 2)
        return 2 * math.atan(half * self.getWidth() / self.getHeight())

    def setFov(self, f: float) -> None:
        if self._physics.model.cam_sensorsize[self._part].any():
            raise ValueError(f"the fov of {self._name!r} is fixed by its sensorsize and focal")
        half = math.tan(number("fov", f, 1e-3, 3.14) / 2) * self.getHeight() / self.getWidth()
        self._physics.model.cam_fovy[self._part] = math.degrees(2 * math.atan(half))

    def hasRecognition(self) -> bool:
        return False

    image = property(getImage)
    width = property(getWidth)
    height = property(getHeight)
    near = property(getNear)
    fov = property(getFov, setFov)

    @staticmethod
    def imageGetBlue(image: bytes, width: int, x: int, y: int) -> int:
        return image[4 * (y * width + x)]

    @staticmethod
    def imageGetGreen(image: bytes, width: int, x: int, y: int) -> int:
        return image[4 * (y * width + x) + 1]

    @staticmethod
    def imageGetRed(image: bytes, width: int, x: int, y: int) -> int:
        return image[4 * (y * width + x) + 2]

    @staticmethod
    def imageGetGray(image: bytes, width: int, x: int, y: int) -> float:
        return sum(image[4 * (y * width + x) + c] for c in range(3)) / 3

    def _measure(self) -> Array:
        self._physics.posed()
        return self._camera.rgb()[0]

    def _sample(self) -> None:
        super()._sample()
        if self._value is not None and self._value.dtype != np.uint8:  # it has been given noise
            self._value = self._value.round().clip(0, 255).astype(np.uint8)
