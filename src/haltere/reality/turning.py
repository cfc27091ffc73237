"""Arrays of quaternions, `w` first, of any shape."""

import math

import mujoco
import numpy as np

from haltere._util.checks import Array

INVERSE = np.array([1, -1, -1, -1])


def times(left: Array, right: Array) -> Array:
    w = left[..., :1] * right[..., :1] - (left[..., 1:] * right[..., 1:]).sum(-1, keepdims=True)
    axis = left[..., :1] * right[..., 1:] + right[..., :1] * left[..., 1:]
    return np.concatenate([w, axis + np.cross(left[..., 1:], right[..., 1:])], axis=-1)


def down_in(quat: Array) -> Array:
    """The direction of gravity in a body's axes."""
    w, x, y, z = np.moveaxis(quat, -1, 0)
    return np.stack([2 * (w * y - x * z), -2 * (w * x + y * z), x * x + y * y - w * w - z * z], -1)


def turn_rates(before: Array, after: Array, seconds: Array) -> Array:
    """The mean angular velocity in the body's axes."""
    turn = times(before * INVERSE, after)
    sine = np.linalg.norm(turn[..., 1:], axis=-1, keepdims=True)
    angle = 2 * np.arctan2(sine, np.abs(turn[..., :1]))
    return (
        np.copysign(1, turn[..., :1]) * turn[..., 1:] * angle / (sine + 1e-15) / seconds[..., None]
    )


def quaternion_of(axes: Array) -> Array:
    quat = np.empty(4)
    mujoco.mju_mat2Quat(quat, np.ascontiguousarray(axes).ravel())
    return quat


def best_turn(given: Array, wanted: Array) -> Array:
    """The matrix that brings the rows of `given` nearest to those of `wanted` (Kabsch, 1976)."""
    left, _, right = np.linalg.svd(wanted.T @ given)
    if np.linalg.det(left @ right) < 0:
        left[:, 2] *= -1
    return left @ right


def angle_of(axes: Array) -> float:
    return math.acos(min(max((np.trace(axes) - 1) / 2, -1), 1))


def in_words(axes: Array) -> str:
    quat = quaternion_of(axes)
    axis = np.copysign(1, quat[0]) * quat[1:] / np.linalg.norm(quat[1:])
    angle, main = math.degrees(angle_of(axes)), int(np.abs(axis).argmax())
    if abs(axis[main]) > 0.97:
        return f"{math.copysign(angle, axis[main]):.0f}° about {'xyz'[main]}"
    return f"{angle:.0f}° about ({', '.join(f'{each:.2f}' for each in axis)})"
