"""A pose in which a robot stands on all of its feet, with its knees a little bent."""

import mujoco
import numpy as np
from mujoco import minimize

from haltere._util.checks import Array
from haltere.physics.model.parts import bottom_of, placed, posed
from haltere.physics.model.reflection import Reflection
from haltere.robots.legged.legs import Leg

# A standing leg's height as a share of its greatest. Bipeds stand straighter, as animals do.
_BENT, _BENT_BIPED = 0.78, 0.94
SAG = 0.14
"""How far a standing robot's weight may bend a servo, in rad. With more, it sinks back."""
_MARGIN = 0.08  # of a joint's range, which the stance keeps clear at either end
_STARTS = 12
_LEVEL = 0.03  # of a leg's length


def _lowest_centre(leg: Leg, data: mujoco.MjData) -> Array:
    points = placed(leg.balls, data)
    return points[(points[:, 2] - leg.balls.radii).argmin()]


def length_of(leg: Leg, data: mujoco.MjData) -> float:
    """From its highest joint down to its sole, if it were straight."""
    points = np.vstack([data.xanchor[leg.joints], _lowest_centre(leg, data)])
    steps = np.diff(points, axis=0)
    # An offset along a joint's own axis does not lengthen the leg.
    across = np.linalg.norm(np.cross(steps, data.xaxis[leg.joints]), axis=1)
    downward = np.abs(steps[:, 2])
    if len(steps) > 2:  # the first link of a hip mostly points sideways
        across[0] = downward[0]
    if across[-1] < 0.3 * across[:-1].sum():  # and a flat foot points forward
        across[-1] = downward[-1]
    return float(np.maximum(across, downward).sum())


def stands(model: mujoco.MjModel, qpos: Array, legs: list[Leg]) -> bool:
    """Whether the feet are level, and well below the hips."""
    data = posed(model, qpos)
    bottoms = np.array([bottom_of(leg.balls, data) for leg in legs])
    length = np.mean([length_of(leg, data) for leg in legs])
    hips = data.xanchor[[leg.joints[0] for leg in legs], 2]
    return bool(np.ptp(bottoms) < _LEVEL * length and (hips - bottoms).mean() > 0.3 * length)


def levers_of(leg: Leg, data: mujoco.MjData) -> Array:
    """`(k, 3)`: how far its lowest point moves for a radian of each of its joints."""
    foot = _lowest_centre(leg, data)
    return np.cross(data.xaxis[leg.joints], foot - data.xanchor[leg.joints])


def _sagging(leg: Leg, data: mujoco.MjData) -> Array:
    """How far the foot moves when the joint with the greatest load gives way by `SAG`."""
    levers = levers_of(leg, data)
    return SAG * levers[:, 2] @ levers / max(np.abs(levers[:, 2]).max(), 1e-9)


def within_ranges(model: mujoco.MjModel, qpos: Array, joints: list[int]) -> Array:
    """`qpos`, with these joints moved into their ranges."""
    qpos = qpos.copy()
    at = model.jnt_qposadr[joints]
    qpos[at] = qpos[at].clip(*_bounds(model, joints, 0.0))
    return qpos


def solve_stance(
    model: mujoco.MjModel, rest: Array, legs: list[Leg], base: int, free: set[int]
) -> Array:
    """Bend the joints in `free` so that the feet are level, and centred beneath the robot's mass.

    Args:
        rest: The pose that the file gives. The stance stays as close to it as it can.
    """
    is_biped = len(legs) == 2
    solvers = [_LegSolver(model, rest, leg, free, is_biped) for leg in legs]
    goals = np.array([solver.stretched() for solver in solvers])
    hips = posed(model, rest).xanchor[[leg.joints[0] for leg in legs]]
    ground = hips[:, 2].mean() - (_BENT_BIPED if is_biped else _BENT) * (hips - goals)[:, 2].min()
    goals[:, 2] = ground
    qpos = rest.copy()
    for solver, goal, hip in zip(solvers, goals, hips, strict=True):
        inward = 1.0 if is_biped else np.sign(hips[:, 0].mean() - hip[0])
        qpos[solver.at] = solver.bent(goal, inward)
    for _ in range(4):
        data = posed(model, qpos)
        tips = np.array([solver.tip(qpos[solver.at]) for solver in solvers])
        bottoms = np.array([bottom_of(leg.balls, data) for leg in legs])
        goals[:, 2] = tips[:, 2] + bottoms.max() - bottoms
        # Servos give way under the load, and knees that all bend one way then shift the feet.
        # That loads the hind legs more, which about doubles the shift.
        shift = 0.0 if is_biped else 2 * np.mean([_sagging(leg, data)[0] for leg in legs])
        goals[:, 0] += data.subtree_com[base, 0] - tips[:, 0].mean() - shift
        for solver, goal in zip(solvers, goals, strict=True):
            qpos[solver.at] = solver.near(goal, qpos[solver.at])
    for joint, twin in Reflection(model, rest, base).twins.items():  # make it exactly symmetric
        if joint < twin.joint and {joint, twin.joint} <= free:
            one, other = model.jnt_qposadr[[joint, twin.joint]]
            qpos[other] = rest[other] + twin.sign * (qpos[one] - rest[one])
    return qpos


class _LegSolver:
    """Inverse kinematics of one leg's tip. A flat foot also keeps its sole level."""

    def __init__(
        self, model: mujoco.MjModel, rest: Array, leg: Leg, free: set[int], is_biped: bool
    ) -> None:
        self._model = model
        self._leg = leg
        self._data = data = posed(model, rest)
        joints = [joint for joint in leg.joints if joint in free]
        self.at = model.jnt_qposadr[joints]
        self._bounds = _bounds(model, joints, _MARGIN)
        self._rest = rest[self.at]
        points = placed(leg.balls, data)
        ankle = data.xanchor[leg.joints[-1]]
        reaches = np.linalg.norm(points - ankle, axis=1) + leg.balls.radii
        self._length = float(np.linalg.norm(points - data.xanchor[leg.joints[0]], axis=1).max())
        self._is_flat = is_biped and len(leg.joints) > 3 and reaches.max() < 0.35 * self._length
        heights = points[:, 2] - leg.balls.radii
        sole = points[heights < heights.min() + _LEVEL * self._length]
        tip = (
            (sole.min(axis=0) + sole.max(axis=0)) / 2 if self._is_flat else points[reaches.argmax()]
        )
        self._body = leg.balls.bodies[reaches.argmax()]
        self._turn = data.xmat[self._body].reshape(3, 3).copy()
        self._tip = (tip - data.xpos[self._body]) @ self._turn

    def tip(self, angles: Array) -> Array:
        data = self._data
        data.qpos[self.at] = angles
        mujoco.mj_kinematics(self._model, data)
        return data.xpos[self._body] + data.xmat[self._body].reshape(3, 3) @ self._tip

    def stretched(self) -> Array:
        """Where the tip is when the leg reaches down, without swinging sideways to get there."""
        goal = self.tip(self._rest)
        hip = self._data.xanchor[self._leg.joints[0]]
        hangs = hip[2] - goal[2] > 0.7 * self._length
        goal[2] = hip[2] - 1.2 * self._length
        weights = np.array([0.0, 3.0, 1.0] if hangs else [0.25, 0.25, 1.0])
        return self.tip(self._fit(goal, self._rest, weights, 0.0)[0])

    def bent(self, goal: Array, inward: float) -> Array:
        """Where a knee can bend either way, it points forward, or to the middle of the body."""
        rng = np.random.default_rng(0)
        starts = self._rest + rng.uniform(-1, 1, (_STARTS, len(self.at)))
        fits = [self._fit(goal, start, np.ones(3), _MARGIN) for start in starts]
        least = min(cost for _, cost in fits)

        def knees(angles: Array) -> float:
            self.tip(angles)
            return inward * float(self._data.xanchor[self._leg.joints, 0].mean())

        return max((angles for angles, cost in fits if cost <= 3 * least), key=knees)

    def near(self, goal: Array, start: Array) -> Array:
        return self._fit(goal, start, np.ones(3), _MARGIN)[0]

    def _fit(self, goal: Array, start: Array, weights: Array, margin: float) -> tuple[Array, float]:
        def residual(angles: Array) -> Array:
            miss = (self.tip(angles) - goal) * weights / self._length
            turn = self._data.xmat[self._body].reshape(3, 3) - self._turn
            return np.concatenate(
                [miss, 0.3 * self._is_flat * turn.ravel(), 0.02 * (angles - self._rest)]
            )

        if not len(self.at):
            return start, 0.0
        low, high = self._bounds if margin else self._widest()
        angles, trace = minimize.least_squares(
            start.clip(low, high),
            lambda columns: np.stack([residual(column) for column in columns.T], axis=1),
            bounds=(low, high),
            xtol=1e-5,
            verbose=0,
        )
        return angles, float(trace[-1].objective)

    def _widest(self) -> Array:
        return np.stack(
            [np.minimum(self._bounds[0], self._rest), np.maximum(self._bounds[1], self._rest)]
        )


def _bounds(model: mujoco.MjModel, joints: list[int], margin: float) -> Array:
    """`(2, k)`. A joint with no range gets a turn either way."""
    ranges = np.where(
        model.jnt_limited[joints, None], model.jnt_range[joints], (-2 * np.pi, 2 * np.pi)
    ).T
    return ranges + np.outer([margin, -margin], np.minimum(ranges[1] - ranges[0], 2.0))
