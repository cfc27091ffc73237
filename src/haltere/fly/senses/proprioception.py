"""What a fly feels of its own body."""

import math
from collections.abc import Iterable, Sequence

import mujoco
import numpy as np

from haltere._checks import Array
from haltere._jit import kernel
from haltere.env.simulated import SimulatedHost
from haltere.fly.body import anatomy
from haltere.fly.body.fly import Fly
from haltere.observation.host import Manager
from haltere.observation.term import described

_XYZ = "x", "y", "z"
_PAD_CONTACTS = 8  # the most contacts of one foot whose normals are read
_FOUND_AND_NORMAL = 1 << int(mujoco.mjtConDataField.mjCONDATA_FOUND) | 1 << int(
    mujoco.mjtConDataField.mjCONDATA_NORMAL
)


class Proprioception(Manager):
    """The readings of one fly, in world axes and new arrays. Make it in `config()`."""

    def __init__(self, env: SimulatedHost, fly: Fly) -> None:
        self.env, self.fly = env, fly
        self._joints = self._named(fly.monitored_joints)
        self._touching = self.sense_contacts(fly.contact_sensor_placements)
        self._feet, [self._thorax] = self._named(anatomy.FEET), self._named(["Thorax"])
        self._pads = self._named(f"{foot}_adhesion" for foot in anatomy.FEET if fly.enable_adhesion)
        self._normals = tuple(f"{pad}_normals" for pad in self._pads)
        for name, foot in zip(self._normals, self._feet, strict=False):
            env.scene.spec.add_sensor(
                name=name, type=mujoco.mjtSensor.mjSENS_CONTACT, reftype=mujoco.mjtObj.mjOBJ_BODY,
                refname=foot, intprm=(_FOUND_AND_NORMAL, 0, _PAD_CONTACTS),
            )  # fmt: skip
        placements = fly.contact_sensor_placements
        self._pad_rows = np.array(
            [placements.index(f) if f in placements else -1 for f in anatomy.FEET]
        )
        env.add_manager(self)

    def sense_contacts(self, segments: Sequence[str]) -> tuple[str, ...]:
        """Measure the contact forces on these segments, and return their bodies' names."""
        if names := self._named(segments):
            self.env.scene.sense_contacts(names)
        return names

    def controls(self, actuators: Sequence[str]) -> Array:
        """The columns of `ctrl` that drive these joints."""
        return self._controls(self._named(actuators))

    @property
    def pad_controls(self) -> Array:
        """The columns of `ctrl` for adhesion; none if the fly has none."""
        return self._controls(self._pads)

    @described(unit="rad, rad/s, µN mm")
    def joints(self) -> Array:
        """Angle, velocity and motor torque of each monitored joint."""
        world, names = self.env.world, self._joints
        return np.stack(
            [world.joint_pos(names), world.joint_vel(names), world.joint_force(names)], 1
        )

    @described(unit="mm, mm/s, rad, rad/s")
    def state(self) -> Array:
        """The thorax's position, velocity, roll-pitch-yaw and angular velocity."""
        world = self.env.world
        body = world.id("body", self._thorax)
        root = world.model.body_rootid[body]
        parts = world.xipos[:, body], world.xmat[:, body], world.cvel[:, body]
        return _state(*parts, world.subtree_com[:, root])

    @described(unit="µN")
    def contact_forces(self) -> Array:
        """Net contact force on each sensed segment, without the reaction to its own adhesion."""
        world = self.env.world
        forces = world.contact_force(self._touching)
        if self._pads:
            pull = world.actuator_force.take(world.ids("actuator", self._pads), axis=1)
            normals = world.sensor(self._normals).reshape(len(pull), 6, _PAD_CONTACTS, 4)
            _subtract_adhesion(forces, self._pad_rows, pull, normals)
        return forces

    @described(unit="mm", labels=[f"{leg}.{axis}" for leg in anatomy.LEGS for axis in _XYZ])
    def foot_positions(self) -> Array:
        """The centre of each leg's last tarsal segment."""
        return self.env.world.xipos.take(self.env.world.ids("body", self._feet), axis=1)

    @described(labels=[f"{way}.{axis}" for way in ("forward", "left", "up") for axis in _XYZ])
    def cardinal_vectors(self) -> Array:
        """The thorax's forward, left and up directions."""
        matrices = self.env.world.xmat[:, self.env.world.id("body", self._thorax)]
        return matrices.reshape(-1, 3, 3).swapaxes(1, 2).copy()

    @described(labels=_XYZ)
    def forward(self) -> Array:
        """The thorax's forward direction."""
        return self.cardinal_vectors()[:, 0]

    def _named(self, parts: Iterable[str]) -> tuple[str, ...]:
        return tuple(f"{self.fly.name}/{part}" for part in parts)

    def _controls(self, actuators: tuple[str, ...]) -> Array:
        world = self.env.world
        ids: Array | list[int] = world.ids("actuator", actuators) if actuators else []
        return world.model.actuator_ctrladr[ids].astype(np.intp)


@kernel
def _state(centre: Array, matrix: Array, spatial: Array, origin: Array) -> Array:
    out = np.empty((len(centre), 4, 3))
    for i in range(len(centre)):
        for c in range(3):
            a, b = (c + 1) % 3, (c + 2) % 3
            # MuJoCo gives the velocity of the point at the whole fly's centre of mass.
            swing = spatial[i, a] * (centre[i, b] - origin[i, b]) - spatial[i, b] * (
                centre[i, a] - origin[i, a]
            )
            out[i, 0, c], out[i, 1, c], out[i, 3, c] = (
                centre[i, c],
                spatial[i, 3 + c] + swing,
                spatial[i, c],
            )
        m = matrix[i]
        out[i, 2, 0] = math.atan2(m[7], m[8])
        out[i, 2, 1] = math.atan2(-m[6], math.hypot(m[0], m[3]))
        out[i, 2, 2] = math.atan2(m[3], m[0])
    return out


@kernel
def _subtract_adhesion(forces: Array, rows: Array, pull: Array, normals: Array) -> None:
    """MuJoCo shares a foot's adhesion equally among its contacts, along their normals."""
    for i in range(len(forces)):
        for leg in range(6):
            count = min(int(normals[i, leg, 0, 0]), normals.shape[2])
            for k in range(count if rows[leg] >= 0 else 0):
                for c in range(3):
                    forces[i, rows[leg], c] -= pull[i, leg] / count * normals[i, leg, k, 1 + c]
