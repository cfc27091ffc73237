"""Arenas that hold the fly in place."""

import math
from collections.abc import Sequence

import mujoco
import numpy as np

from haltere._util.checks import Array, positive, vector
from haltere.fly.arenas.base import BaseArena

_REACH, _SEAT = 1.69, 0.1  # mm. A walking fly's feet are so far around its root, and above it
_BELLY = 0.42  # mm above the root, to which the top of a small ball may come


class Tethered(BaseArena):
    """The thorax is fixed at the spawn position, with nothing under the feet."""

    tethers = True


class Ball(Tethered):
    """A tethered fly on a ball that spins freely. Its joint is "treadmill_joint".

    The fly is held at the height at which all six legs walk on the ball. A `spawn_pos` below 0
    chooses another.

    Args:
        radius: In mm.
        ball_pos: Its centre. The default is FlyGym's.
        mass: In g.
        sliding_friction, torsional_friction, rolling_friction: The arena's `friction`.
    """

    def __init__(
        self,
        radius: float = 5.390852782067457,
        ball_pos: Sequence[float] = (-0.09867235483, -0.05435809692, -5.20309506806),
        mass: float = 0.05456,
        sliding_friction: float = 1.3,
        torsional_friction: float = 0.005,
        rolling_friction: float = 0.0001,
    ) -> None:
        super().__init__((sliding_friction, torsional_friction, rolling_friction))
        ball = self.spec.worldbody.add_body(name="treadmill", pos=vector("ball_pos", ball_pos, 3))
        ball.add_joint(name="treadmill_joint", type=mujoco.mjtJoint.mjJNT_BALL)
        size = (positive("radius", radius), 0, 0)
        grey = (0.35, 0.35, 0.35, 1)
        ball.add_geom(name="treadmill", size=size, mass=positive("mass", mass), rgba=grey)
        self.radius = radius
        self.ball_pos = ball.pos.copy()

    def get_spawn_position(self, rel_pos: Array, rel_angle: Array) -> tuple[Array, Array]:
        x, y, z = rel_pos
        under_feet = self.ball_pos[2] + math.sqrt(max(self.radius**2 - _REACH**2, 0))
        seat = max(under_feet - _SEAT, self.floor_height - _BELLY)
        return np.array([x, y, z if z < 0 else seat]), rel_angle

    def _get_max_floor_height(self) -> float:
        return float(self.ball_pos[2] + self.radius)
