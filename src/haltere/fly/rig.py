"""`Rig`: a fly at work. The batched tasks and FlyGym's classes both run on it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from haltere._checks import Array, vector
from haltere.fly.body import anatomy
from haltere.fly.senses.proprioception import Proprioception
from haltere.physics.rays import Source

if TYPE_CHECKING:
    from haltere.fly.arenas.base import BaseArena
    from haltere.fly.body.fly import Fly

Buffer = Callable[..., Array]
"""Like `env.buffer`: makes state that is zeroed at reset and saved."""
_AIRBORNE = 1.0  # µN on all legs together


class Rig:
    """The senses and motors of one fly in each of some simulations. Arrays have those first.

    Attributes:
        readings: The function behind each key of the observation.
        ctrl: The simulations' live controls.
        motors, pads: The columns of `ctrl` for the actuated joints, and for adhesion.
    """

    def __init__(self, fly: "Fly", arena: "BaseArena") -> None:
        self.fly, self.arena = fly, arena
        body = self.body = Proprioception(fly)
        readings = {
            "joints": fly.monitored_joints and body.joints,
            "fly": body.state,
            "contact_forces": fly.contact_sensor_placements and body.contact_forces,
            "end_effectors": body.foot_positions,
            "fly_orientation": body.forward,
            "cardinal_vectors": body.cardinal_vectors,
        }
        self.readings: dict[str, Callable[[], Array]] = {
            name: read for name, read in readings.items() if callable(read)
        }

    def attach(self, source: Source, buffer: Buffer) -> None:
        """Resolve names, once the simulations exist."""
        fly, body, model = self.fly, self.body, source.model
        self._model, self.ctrl = model, source.current("ctrl")
        body.attach(source)
        pads = [f"{foot}_adhesion" for foot in anatomy.FEET if fly.enable_adhesion]
        neck = () if fly.head_stabilization_model is None else anatomy.NECK
        self.motors, self.pads, self._neck = (
            model.actuator_ctrladr[body.ids("actuator", names)].astype(np.intp)
            for names in (fly.actuated_joints, pads, neck)
        )
        self._legs = body.contacts_of(anatomy.default_leg_sensor_placements)
        self._airborne = buffer(f"haltere/{fly.name}/airborne", dtype=np.int64)

    def pose(self, qpos: Array, ctrl: Array) -> None:
        """Put the start pose into one simulation's `qpos`, and targets that hold it into `ctrl`."""
        fly = self.fly
        present = [joint.name for joint in fly.spec.joints]
        joints = [joint for joint in fly.init_pose if joint in present]
        columns = self._model.jnt_qposadr[self.body.ids("joint", joints)]
        qpos[columns] = [fly.init_pose[joint] for joint in joints]
        if fly.control == "position":
            ctrl[self.motors] = [fly.init_pose.get(joint, 0) for joint in fly.actuated_joints]

    def before_physics(self) -> None:
        """Aim the neck."""
        stabiliser, body = self.fly.head_stabilization_model, self.body
        if callable(stabiliser):
            senses = zip(body.joints()[:, 0], body.contact_forces(), strict=True)
            for ctrl, sensed in zip(self.ctrl, senses, strict=True):
                targets = stabiliser(*sensed)
                ctrl[self._neck] = vector("what head_stabilization_model returns", targets, 2)
        elif stabiliser is not None:
            self.ctrl[:, self._neck] = -body.state()[:, 2, :2]

    def after_physics(self, steps: int) -> None:
        """Take note of so many physics steps."""
        if self.fly.detect_flip:
            load = np.linalg.norm(self.leg_forces(), axis=2).sum(axis=1)
            self._airborne[...] = (self._airborne + steps) * (load < _AIRBORNE)

    def leg_forces(self) -> Array:
        """`(N, 6, 3)`: the net contact force on each leg's tibia and tarsus."""
        return self.body.forces(self._legs).reshape(len(self.ctrl), 6, -1, 3).sum(axis=2)

    def info(self) -> dict[str, Array]:
        info = {}
        if self.fly.detect_flip:
            info["flip"] = self.body.xmat[:, self.body.thorax, 8] < 0
            info["flip_counter"] = self._airborne.copy()
            info["contact_forces"] = self.body.contact_forces()
        if len(self._neck):
            info["neck_actuation"] = self.ctrl.take(self._neck, axis=1)
        return info
