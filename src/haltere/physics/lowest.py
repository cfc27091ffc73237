"""The lowest point of each of some parts, and how it moves: what foot terms read."""

import math
from collections.abc import Sequence

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere.physics.model.parts import Part, balls_of
from haltere.physics.world import World

_FREE, _BALL, _SLIDE = (
    int(getattr(mujoco.mjtJoint, f"mjJNT_{k}")) for k in ("FREE", "BALL", "SLIDE")
)
_GEOMETRY = "body_pos", "body_quat", "jnt_pos", "jnt_axis", "qpos0"
Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]
Motion = tuple[Vector, Vector, Vector, Quaternion]
"""A frame's position, velocity, spin and orientation in the world."""
_ZERO = 0.0, 0.0, 0.0
_UNTURNED = 1.0, 0.0, 0.0, 0.0


class LowestPoints:
    """Follows each part's lowest ball (see `Balls`), which for a leg is its foot.

    MuJoCo can bring poses up to date only together with collisions, which costs half a physics
    step. So on a CPU a kernel walks the few bodies that carry the parts, many times faster.
    """

    def __init__(self, world: World, parts: Sequence[Part], *, on_host: bool) -> None:
        model = world.compiled
        self._world = world
        self._balls = [balls_of(model, part) for part in parts]
        self._starts = np.cumsum([0, *(len(balls.radii) for balls in self._balls)])
        self._bodies, self._centres, self._radii = map(
            np.concatenate, zip(*self._balls, strict=True)
        )
        chain = set()
        for body in np.unique(self._bodies).tolist():
            while body:
                chain.add(body)
                body = int(model.body_parentid[body])
        self._chain = np.array(sorted(chain), np.intp)
        self._walks = on_host and bool((model.body_mocapid[self._chain] < 0).all())
        self._links = np.stack([model.body_parentid, model.body_jntadr, model.body_jntnum], axis=1)
        self._frames = np.hstack([model.body_pos, model.body_quat])
        self._joints = np.stack([model.jnt_type, model.jnt_qposadr, model.jnt_dofadr], axis=1)
        self._axes = np.column_stack(
            [model.jnt_pos, model.jnt_axis, model.qpos0[model.jnt_qposadr]]
        )
        self._seen: Array | None = None

    def read(self) -> Array:
        """`(N, k, 6)`, to read: the ball's x and y, the height of its bottom, and its velocity."""
        world = self._world
        if not self._walks or any(map(world.varies, _GEOMETRY)):
            return self._from_poses()
        if self._seen is None:
            self._seen = np.full((world.num_envs, world.compiled.nq + world.compiled.nv), np.nan)
            self._points = np.zeros((world.num_envs, len(self._balls), 6))
        tree = self._chain, self._links, self._frames, self._joints, self._axes
        balls = self._starts, self._bodies, self._centres, self._radii
        _walk(world.qpos, world.qvel, *tree, *balls, self._seen, self._points)
        return self._points

    def _from_poses(self) -> Array:
        world = self._world
        arrays = world.arrays
        xp = arrays.xp
        points = []
        for bodies, centres, radii in self._balls:
            quat = arrays.take(world.xquat, bodies, 1)
            axis = quat[..., 1:]
            offsets = xp.broadcast_to(arrays.constant(centres), axis.shape)
            across = 2 * arrays.cross(axis, offsets)
            arms = offsets + quat[..., :1] * across + arrays.cross(axis, across)
            pos = arrays.take(world.xpos, bodies, 1) + arms
            # MuJoCo gives the velocity of the point at the whole robot's centre of mass.
            middle = arrays.take(world.subtree_com, world.compiled.body_rootid[bodies], 1)
            spatial = arrays.take(world.cvel, bodies, 1)
            velocity = spatial[..., 3:] + arrays.cross(spatial[..., :3], pos - middle)
            pos[..., 2] -= arrays.constant(radii)
            lowest = xp.argmin(pos[..., 2], axis=1)
            everyone = arrays.constant(np.arange(world.num_envs))
            points.append(xp.concat([pos, velocity], axis=-1)[everyone, lowest])
        return xp.stack(points, axis=1)


@kernel
def _walk(
    qpos: Array,
    qvel: Array,
    chain: Array,
    links: Array,
    frames: Array,
    joints: Array,
    axes: Array,
    starts: Array,
    bodies: Array,
    centres: Array,
    radii: Array,
    seen: Array,
    points: Array,
) -> None:
    """Several terms read the same state, so a row that is still as `seen` keeps its points.

    No row is sliced out of an array: counting a slice's references takes longer than the sums.
    """
    moving = np.zeros((len(links), 13))  # each body's position, velocity, spin and orientation
    moving[0, 9] = 1
    nq = qpos.shape[1]
    for i in range(len(qpos)):
        changed = False
        for at in range(nq):
            changed |= qpos[i, at] != seen[i, at]
            seen[i, at] = qpos[i, at]
        for at in range(qvel.shape[1]):
            changed |= qvel[i, at] != seen[i, nq + at]
            seen[i, nq + at] = qvel[i, at]
        if not changed:
            continue
        for body in chain:
            motion = _carried(_row(moving, links[body, 0]), _three(frames, body, 0))
            mounting = _four(frames, body, 3)
            if mounting != _UNTURNED:
                motion = _rotated(motion, mounting)
            for joint in range(links[body, 1], links[body, 1] + links[body, 2]):
                kind, at, dof = joints[joint, 0], joints[joint, 1], joints[joint, 2]
                anchor = _three(axes, joint, 0)
                axis = _three(axes, joint, 3)
                moved = qpos[i, at] - axes[joint, 6]
                if kind == _FREE:
                    quat = _unit(_four(qpos, i, at + 3))
                    spin = _turned(quat, _three(qvel, i, dof + 3))
                    motion = _three(qpos, i, at), _three(qvel, i, dof), spin, quat
                elif kind == _SLIDE:
                    motion = _slid(motion, axis, moved, qvel[i, dof])
                elif kind == _BALL:
                    turn = _unit(_four(qpos, i, at))
                    motion = _swung(motion, anchor, turn, _three(qvel, i, dof))
                else:
                    sin = math.sin(moved / 2)
                    turn = math.cos(moved / 2), sin * axis[0], sin * axis[1], sin * axis[2]
                    motion = _swung(motion, anchor, turn, _plus(_ZERO, axis, qvel[i, dof]))
            for column, value in enumerate(motion[0] + motion[1] + motion[2] + motion[3]):
                moving[body, column] = value
        for part in range(len(starts) - 1):
            for ball in range(starts[part], starts[part + 1]):
                pos, velocity, _, _ = _carried(_row(moving, bodies[ball]), _three(centres, ball, 0))
                height = pos[2] - radii[ball]
                if ball == starts[part] or height < points[i, part, 2]:
                    for column, value in enumerate((pos[0], pos[1], height, *velocity)):
                        points[i, part, column] = value


@kernel
def _carried(motion: Motion, offset: Vector) -> Motion:
    """The motion of a frame that is fixed to this one, at an offset in its axes."""
    pos, velocity, spin, quat = motion
    arm = _turned(quat, offset)
    return _plus(pos, arm, 1.0), _plus(velocity, _cross(spin, arm), 1.0), spin, quat


@kernel
def _rotated(motion: Motion, turn: Quaternion) -> Motion:
    return motion[0], motion[1], motion[2], _times(motion[3], turn)


@kernel
def _slid(motion: Motion, axis: Vector, distance: float, speed: float) -> Motion:
    pos, velocity, spin, quat = _carried(motion, _plus(_ZERO, axis, distance))
    return pos, _plus(velocity, _turned(quat, axis), speed), spin, quat


@kernel
def _swung(motion: Motion, anchor: Vector, turn: Quaternion, rate: Vector) -> Motion:
    """Go to the joint's anchor, turn there, and come back. `rate` is in the turned axes."""
    is_off = anchor != _ZERO
    pos, velocity, spin, quat = _rotated(_carried(motion, anchor) if is_off else motion, turn)
    motion = pos, velocity, _plus(spin, _turned(quat, rate), 1.0), quat
    return _carried(motion, _plus(_ZERO, anchor, -1.0)) if is_off else motion


@kernel
def _row(moving: Array, body: int) -> Motion:
    vectors = _three(moving, body, 0), _three(moving, body, 3), _three(moving, body, 6)
    return *vectors, _four(moving, body, 9)


@kernel
def _three(table: Array, row: int, at: int) -> Vector:
    return table[row, at], table[row, at + 1], table[row, at + 2]


@kernel
def _four(table: Array, row: int, at: int) -> Quaternion:
    return table[row, at], table[row, at + 1], table[row, at + 2], table[row, at + 3]


@kernel
def _plus(a: Vector, b: Vector, times: float) -> Vector:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@kernel
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def _turned(quat: Quaternion, vector: Vector) -> Vector:
    axis = quat[1], quat[2], quat[3]
    across = _cross(axis, vector)
    return _plus(_plus(vector, across, 2 * quat[0]), _cross(axis, across), 2.0)


@kernel
def _times(p: Quaternion, q: Quaternion) -> Quaternion:
    return (
        p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3],
        p[0] * q[1] + p[1] * q[0] + p[2] * q[3] - p[3] * q[2],
        p[0] * q[2] - p[1] * q[3] + p[2] * q[0] + p[3] * q[1],
        p[0] * q[3] + p[1] * q[2] - p[2] * q[1] + p[3] * q[0],
    )


@kernel
def _unit(q: Quaternion) -> Quaternion:
    size = math.sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3])
    if size == 0:  # as MuJoCo reads it
        return _UNTURNED
    return q[0] / size, q[1] / size, q[2] / size, q[3] / size
