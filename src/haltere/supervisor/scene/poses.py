"""`BodyPose`: the `translation` and `rotation` of a node that is a body, as they now are."""

from collections.abc import Sequence

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.supervisor.scene.carrying import Running
from haltere.supervisor.wbt.frames import (
    INVERSE,
    SAME,
    axes_of,
    axis_and_angle,
    point_in,
    product,
    quaternion,
    split,
)


class BodyPose:
    """As in Webots, both include the motion of the body's own joints.

    Args:
        outer: The frame of the node's parent, in the body's parent.
        written: The rotation in the file. It is given as it is written until the body has turned.
    """

    def __init__(
        self, running: Running, body: int, outer: Array, written: Sequence[float] | None
    ) -> None:
        self._physics = running.physics
        self._body = body
        self._parent = running.model.body_parentid[body]
        self._jointed = running.model.body_jntnum[body] > 0 and running.free_joint(body) is None
        self._pos, self._quat = running.placement(body)
        self._outer = None if np.array_equal(outer, SAME) else outer
        self._written = written
        # A Webots joint is a node of its own, and stays. One of an MJCF body is part of it.
        self._keeps_joints = self._jointed and written is not None
        self._start = running.start_of(list(running.bodies)[body])[1].tolist()

    def translation(self) -> list[float]:
        pos = self._present()[0]
        if self._outer is not None:
            pos = point_in(np.linalg.inv(self._outer), pos)
        return pos.tolist()

    def rotation(self) -> list[float]:
        quat = self._present()[1]
        if self._written is not None and quat.tolist() == self._start:
            return list(self._written)
        if self._outer is not None:
            quat = product(split(self._outer)[1] * INVERSE, quat)
        return axis_and_angle(quat)

    def translate(self, translation: Sequence[float]) -> None:
        outer = SAME if self._outer is None else self._outer
        if self._keeps_joints:
            self._reseat(point_in(outer, translation), self._present()[1])
        else:
            self._move_to(point_in(outer, translation))

    def rotate(self, rotation: Sequence[float]) -> None:
        wanted = quaternion(rotation)
        if self._outer is not None:
            wanted = product(split(self._outer)[1], wanted)
        pos, quat = self._present()
        if self._keeps_joints:
            self._reseat(pos, wanted)
            return
        turned = product(product(wanted, quat * INVERSE), self._quat) if self._jointed else wanted
        self._quat[:] = turned
        self._physics.follow_writes()
        if self._jointed:  # turning its joints has swung it round their anchors
            self._move_to(pos)

    def _reseat(self, pos: Array, quat: Array) -> None:
        """Move the body on its joints, whose anchors and axes stay where they are."""
        model, (old_pos, old_quat) = self._physics.model, self._present()
        shift, turn = (pos - old_pos) @ axes_of(old_quat), product(old_quat * INVERSE, quat)
        self._pos += axes_of(self._quat) @ shift
        self._quat[:] = product(self._quat, turn)
        first = model.body_jntadr[self._body]
        joints = slice(first, first + model.body_jntnum[self._body])
        model.jnt_pos[joints] = (model.jnt_pos[joints] - shift) @ axes_of(turn)
        model.jnt_axis[joints] = model.jnt_axis[joints] @ axes_of(turn)
        self._physics.follow_writes()

    def _move_to(self, pos: Array) -> None:
        self._pos[:] = pos - (self._present()[0] - self._pos)
        self._physics.follow_writes()

    def _present(self) -> tuple[Array, Array]:
        if not self._jointed:
            return self._pos, self._quat
        data: mujoco.MjData = self._physics.posed()
        body, parent = self._body, self._parent
        pos = (data.xpos[body] - data.xpos[parent]) @ data.xmat[parent].reshape(3, 3)
        return pos, product(data.xquat[parent] * INVERSE, data.xquat[body])
