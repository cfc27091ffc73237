"""Rotations over a batch. Quaternions are `(w, x, y, z)`, as in MuJoCo.

Each Numba kernel has a portable form, in the array API, for a device.
"""

import math

import numpy as np
from array_api_compat import array_namespace

from haltere._util.checks import Array
from haltere._util.jit import kernel


@kernel
def _unrotate(quat: Array, i: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    """It takes a row's number, since slicing the row out would take longer than the sums."""
    w, a, b, c = quat[i, 0], -quat[i, 1], -quat[i, 2], -quat[i, 3]
    gain = 2 / (w * w + a * a + b * b + c * c)  # a quaternion written into qpos may not be unit
    tx, ty, tz = gain * (b * z - c * y), gain * (c * x - a * z), gain * (a * y - b * x)
    return x + w * tx + b * tz - c * ty, y + w * ty + c * tx - a * tz, z + w * tz + a * ty - b * tx


@kernel
def to_local(quat: Array, vector: Array) -> Array:
    """`(N, 3)` world vectors in the frames `quat`."""
    out = np.empty((len(quat), 3))
    for i in range(len(quat)):
        x, y, z = vector[i, 0], vector[i, 1], vector[i, 2]
        out[i, 0], out[i, 1], out[i, 2] = _unrotate(quat, i, x, y, z)
    return out


@kernel
def gravity_direction(quat: Array, gravity: Array) -> Array:
    """The unit direction of `gravity` in the frames `quat`; where there is none, of world -z."""
    out = np.empty((len(quat), 3))
    for i in range(len(quat)):
        x, y, z = gravity[i, 0], gravity[i, 1], gravity[i, 2]
        norm = math.sqrt(x * x + y * y + z * z)
        x, y, z = (x / norm, y / norm, z / norm) if norm > 0 else (0.0, 0.0, -1.0)
        out[i, 0], out[i, 1], out[i, 2] = _unrotate(quat, i, x, y, z)
    return out


@kernel
def heading(quat: Array) -> Array:
    """The angle of each frame's x axis about the world's z axis."""
    out = np.empty(len(quat))
    for i in range(len(quat)):
        w, x, y, z = quat[i, 0], quat[i, 1], quat[i, 2], quat[i, 3]
        out[i] = math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    return out


@kernel
def turned(quat: Array, angles: Array) -> Array:
    """`quat` after a roll, a pitch and then a yaw, each about the world's axis."""
    out = quat.copy()
    for i in range(len(quat)):
        for axis in range(3):
            cos, sin = math.cos(angles[i, axis] / 2), math.sin(angles[i, axis] / 2)
            a, b, c = 1 + axis, 1 + (axis + 1) % 3, 1 + (axis + 2) % 3
            w, qa, qb, qc = out[i, 0], out[i, a], out[i, b], out[i, c]
            out[i, 0], out[i, a] = cos * w - sin * qa, cos * qa + sin * w
            out[i, b], out[i, c] = cos * qb - sin * qc, cos * qc + sin * qb
    return out


def to_local_portable(quat: Array, vector: Array) -> Array:
    xp = array_namespace(quat)
    axis = quat[:, 1:]
    turn = xp.linalg.cross(vector, axis) * (2 / xp.sum(quat * quat, axis=1, keepdims=True))
    return vector + quat[:, :1] * turn + xp.linalg.cross(turn, axis)


def gravity_direction_portable(quat: Array, gravity: Array) -> Array:
    xp = array_namespace(quat)
    size = xp.linalg.vector_norm(gravity, axis=1, keepdims=True)
    none = size == 0
    down = gravity / (size + none)
    down[:, 2:] -= 1 * none
    return to_local_portable(quat, down)


def heading_portable(quat: Array) -> Array:
    w, x, y, z = quat.T
    return array_namespace(quat).atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def turned_portable(quat: Array, angles: Array) -> Array:
    xp = array_namespace(quat)
    parts = list(quat.T)
    for axis, (cos, sin) in enumerate(zip(xp.cos(angles.T / 2), xp.sin(angles.T / 2), strict=True)):
        a, b, c = 1 + axis, 1 + (axis + 1) % 3, 1 + (axis + 2) % 3
        w, qa, qb, qc = parts[0], parts[a], parts[b], parts[c]
        parts[0], parts[a] = cos * w - sin * qa, cos * qa + sin * w
        parts[b], parts[c] = cos * qb - sin * qc, cos * qc + sin * qb
    return xp.stack(parts, axis=1)
