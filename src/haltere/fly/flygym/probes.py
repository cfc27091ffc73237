"""Stand-ins for the sensors of FlyGym's model, which labs' subclasses bind and read.

Real sensors would slow down every fly, so these read the same quantities from the data.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.physics.plain.simulation import PlainSimulation

_Read = Callable[[], Array]


class Probe(NamedTuple):
    """MuJoCo's word for a kind of sensor, and the whole name of what it measures."""

    quantity: str
    name: str


class Probed:
    """What `physics.bind` makes of probes."""

    def __init__(self, plain: PlainSimulation, probes: Sequence[Probe]) -> None:
        self._plain = plain
        self._reads = [_reader(plain.model, plain.data, probe) for probe in probes]

    @property
    def sensordata(self) -> Array:
        """Their readings of this instant, side by side, in a new array."""
        self._plain.sensed()
        return np.concatenate([read() for read in self._reads])


def _reader(model: mujoco.MjModel, data: mujoco.MjData, probe: Probe) -> _Read:
    quantity, name = probe
    if quantity == "jointpos":
        return data.joint(name).qpos.view
    if quantity == "jointvel":
        return data.joint(name).qvel.view
    if quantity == "actuatorfrc":
        return data.actuator(name).force.view
    if quantity == "sitepos":
        return data.site(name).xpos.view
    # The rest are of a body's centre of mass and its principal axes, except for the three axes.
    body = data.body(name)
    reads: dict[str, _Read] = {
        "framepos": body.xipos.view,
        "framequat": lambda: _product(body.xquat, model.body_iquat[body.id]),
        "frameangvel": lambda: _velocity(model, data, body.id)[:3],
        "framelinvel": lambda: _velocity(model, data, body.id)[3:],
        "framexaxis": body.xmat[0::3].view,
        "frameyaxis": body.xmat[1::3].view,
        "framezaxis": body.xmat[2::3].view,
    }
    return reads[quantity]


def _product(one: Array, other: Array) -> Array:
    quat = np.empty(4)
    mujoco.mju_mulQuat(quat, one, other)
    return quat


def _velocity(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> Array:
    velocity = np.empty(6)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_BODY, body, velocity, False)
    return velocity
