"""Frames as 4 by 4 matrices, which a `scale` may have stretched."""

import math
from collections.abc import Sequence

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.supervisor.wbt.elements import Element

INVERSE = np.array([1, -1, -1, -1])
"""Times a unit quaternion."""
SAME = np.eye(4)
SAME.flags.writeable = False


def quaternion(rotation: Sequence[float]) -> Array:
    """Of an axis and an angle."""
    *axis, angle = rotation
    sine = math.sin(angle / 2) / (math.hypot(*axis) or 1)
    return np.array([math.cos(angle / 2), *(sine * each for each in axis)])


def axis_and_angle(quat: Array) -> list[float]:
    """A unit axis, and an angle from 0 to π."""
    w, x, y, z = quat.tolist()
    if not (sine := math.copysign(math.hypot(x, y, z), w)):
        return [0.0, 0.0, 1.0, 0.0]
    return [x / sine, y / sine, z / sine, 2 * math.atan2(abs(sine), abs(w))]


def product(left: Array, right: Array) -> Array:
    out = np.empty(4)
    mujoco.mju_mulQuat(out, left, right)
    return out


def axes_of(quat: Array) -> Array:
    axes = np.empty(9)
    mujoco.mju_quat2Mat(axes, quat)
    return axes.reshape(3, 3)


def local_frame(element: Element) -> Array:
    """That of a Pose, a Transform or a Solid, in its parent's."""
    if not all(element["scale"]):
        raise element.error("a scale cannot be 0", "scale")
    frame = np.eye(4)
    frame[:3, :3] = axes_of(quaternion(element["rotation"])) * element["scale"]
    frame[:3, 3] = element["translation"]
    return frame


def split(frame: Array) -> tuple[Array, Array, Array]:
    """The position and quaternion of the nearest rigid frame, and the stretch within that."""
    left, _, right = np.linalg.svd(frame[:3, :3])
    if np.linalg.det(left @ right) < 0:  # the stretch keeps a mirror
        left[:, 2] *= -1
    axes, quat, stretch = left @ right, np.empty(4), np.eye(4)
    mujoco.mju_mat2Quat(quat, axes.ravel())
    stretch[:3, :3] = axes.T @ frame[:3, :3]
    return frame[:3, 3].copy(), quat, SAME if np.abs(stretch - SAME).max() < 1e-12 else stretch


def point_in(frame: Array, point: Sequence[float] | Array) -> Array:
    """Points of a frame, in that frame's parent."""
    return np.asarray(point) @ frame[:3, :3].T + frame[:3, 3]
