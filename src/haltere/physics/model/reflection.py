"""Which joint is the mirror image of which, found from a robot's shape and not from its names."""

from typing import NamedTuple

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.physics.model.parts import posed

LEFT_RIGHT = np.array([1.0, -1.0, 1.0])
"""Times a vector in the base's axes, it gives the vector's mirror image."""
_PARALLEL = 0.97  # the least cosine between an axis's image and its partner's axis
_NEAR = 0.06  # of the robot's size


class Twin(NamedTuple):
    """A joint's mirror image, which moves by `sign` times as much. It may be the joint itself."""

    joint: int
    sign: float


class Reflection:
    """A robot in a symmetric pose, seen in a mirror that swaps its base's left and right.

    Args:
        across: Which of the base's axes runs from its right to its left.

    Attributes:
        twins: For each joint that has a mirror image.
    """

    def __init__(self, model: mujoco.MjModel, qpos: Array, base: int, *, across: int = 1) -> None:
        self._model = model
        self.data = data = posed(model, qpos)
        self._turn = np.roll(data.xmat[base].reshape(3, 3), 1 - across, axis=1)
        own = model.body_rootid == model.body_rootid[base] if base else np.arange(model.nbody) > 0
        joints = np.flatnonzero(own[model.jnt_bodyid])
        # The mirror stands between the joints, wherever the file has put the base's origin.
        points = np.vstack([data.xipos[own], data.xanchor[joints]]) @ self._turn
        self._middle = np.zeros(3)
        limbs = joints[model.jnt_type[joints] != int(mujoco.mjtJoint.mjJNT_FREE)]
        if len(limbs):
            sideways = data.xanchor[limbs] @ self._turn[:, 1]
            self._middle[1] = (sideways.min() + sideways.max()) / 2
        self._tolerance = _NEAR * float(np.ptp(points, axis=0).max()) if len(points) else 0.0
        self.twins = self._pair(joints.tolist())

    def is_central(self, body: int) -> bool:
        """Whether a body lies in the mirror, with its y axis across it."""
        across = self.data.xmat[body].reshape(3, 3)[:, 1] @ self._turn[:, 1]
        aside = self._local(self.data.xpos[body])[1]
        return bool(abs(across) > _PARALLEL and abs(aside) <= self._tolerance)

    def partners(self, points: Array) -> list[int | None]:
        """For each of `(n, 3)` points of the world, the one at its mirror image, if any."""
        own = self._local(points)
        gaps = np.linalg.norm(own[:, None] * LEFT_RIGHT - own, axis=-1)
        nearest = gaps.argmin(axis=1).tolist()
        return [
            other if nearest[other] == i and gaps[i, other] <= self._tolerance else None
            for i, other in enumerate(nearest)
        ]

    def _pair(self, joints: list[int]) -> dict[int, Twin]:
        """From the base outwards: the twin of a joint hangs from the twin of its parent."""
        model = self._model
        above = model.dof_parentid[model.jnt_dofadr]
        parents = np.where(above >= 0, model.dof_jntid[above], -1).tolist()
        twins: dict[int, Twin] = {-1: Twin(-1, 1.0)}
        for joint in joints:
            if joint in twins or parents[joint] not in twins:
                continue
            candidates = [
                (*self._compare(joint, other), other)
                for other in joints
                if other not in twins
                and parents[other] == twins[parents[joint]].joint
                and model.jnt_type[other] == model.jnt_type[joint]
            ]
            gap, sign, other = min(candidates, default=(np.inf, 1.0, joint))
            if gap <= self._tolerance:
                twins[joint] = Twin(other, sign)
                twins[other] = Twin(joint, sign)
        del twins[-1]
        return twins

    def _compare(self, joint: int, other: int) -> tuple[float, float]:
        """How far `other` is from the joint's image, and whether they move the same way."""
        model, data = self._model, self.data
        kind = mujoco.mjtJoint(model.jnt_type[joint])
        if kind == mujoco.mjtJoint.mjJNT_FREE:
            return (0.0 if joint == other else np.inf), 1.0
        anchor, other_anchor = self._local(data.xanchor[[joint, other]])
        gap = anchor * LEFT_RIGHT - other_anchor
        load, other_load = self._local(data.subtree_com[model.jnt_bodyid[[joint, other]]])
        # Files often give both sides the same link, whose mass is then not quite mirrored.
        load_gap = float(np.linalg.norm(load * LEFT_RIGHT - other_load)) / 2
        if kind == mujoco.mjtJoint.mjJNT_BALL:
            return max(float(np.linalg.norm(gap)), load_gap), 1.0
        axis, other_axis = data.xaxis[[joint, other]] @ self._turn
        cosine = float(axis * LEFT_RIGHT @ other_axis)
        if abs(cosine) < _PARALLEL:
            return np.inf, 1.0
        if kind == mujoco.mjtJoint.mjJNT_SLIDE:
            return load_gap, float(np.sign(cosine))
        # A hinge's anchor may lie anywhere on its axis, and a mirror reverses its sense.
        return max(float(np.linalg.norm(np.cross(gap, other_axis))), load_gap), -float(
            np.sign(cosine)
        )

    def _local(self, points: Array) -> Array:
        return points @ self._turn - self._middle
