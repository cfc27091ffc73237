"""`Rig`: a fly at work. The batched tasks and FlyGym's classes both run on it."""

from collections.abc import Callable
from typing import Self

import numpy as np

from haltere._util.checks import Array, vector
from haltere._util.jit import kernel
from haltere.fly.arenas.base import BaseArena
from haltere.fly.body import anatomy
from haltere.fly.body.body import FlyBody
from haltere.fly.episodes import Episodes
from haltere.fly.senses.base import Carrier, Sense
from haltere.fly.senses.eyes import Eyes
from haltere.fly.senses.proprioception import Proprioception
from haltere.fly.senses.smell import Nose
from haltere.physics.model.scene import names_in

_AIRBORNE = 1.0  # µN on all legs together


class Rig:
    """The senses and motors of one fly in each of some simulations. Arrays have those first.

    Attributes:
        readings: The function behind each key of the observation.
        senses: Those beyond the body's own, by their keys.
        ctrl: The simulations' live controls.
        motors, pads: The columns of `ctrl` for the actuated joints, and for adhesion.
    """

    def __init__(self, fly: FlyBody, arena: BaseArena) -> None:
        self.fly = fly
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
        self.senses: dict[str, Sense] = {}
        self.eyes = Eyes(fly) if fly.enable_vision else None
        if self.eyes is not None:
            self.add("vision", self.eyes)
        if fly.enable_olfaction:
            self.add("odor_intensity", Nose(arena))

    def add(self, key: str, sense: Sense) -> Self:
        """Observe one more sense. Call it before `attach`."""
        self.senses[key], self.readings[key] = sense, sense.read
        return self

    def bounds(self, key: str) -> tuple[float, float] | None:
        """Of a reading, if it has any."""
        return self.senses[key].bounds if key in self.senses else None

    def terms(self) -> dict[str, dict[str, object]]:
        """Every reading, as the terms of an `ObservationManager`."""
        return {key: {"fn": read, "clip": self.bounds(key)} for key, read in self.readings.items()}

    def need_eyes(self) -> Eyes:
        """The eyes, for a sense that cannot do without them."""
        if self.eyes is None:
            raise ValueError("this task needs a fly with enable_vision=True")
        return self.eyes

    def attach(self, episodes: Episodes) -> None:
        """Resolve names, once the simulations exist."""
        self.episodes = episodes
        source = episodes.source
        fly = self.fly
        body = self.body
        model = source.compiled
        self._model = model
        self.ctrl = source.current("ctrl")
        body.attach(source)
        pads = [f"{foot}_adhesion" for foot in anatomy.FEET if fly.enable_adhesion]
        neck = () if fly.head_stabilization_model is None else anatomy.NECK
        self.motors, self.pads, self._neck = (
            model.actuator_ctrladr[body.ids("actuator", names)].astype(np.intp)
            for names in (fly.actuated_joints, pads, neck)
        )
        self._legs = body.contacts_of(anatomy.default_leg_sensor_placements)
        carrier = Carrier(body, episodes)
        self._airborne = carrier.buffer("airborne", dtype=np.int64)
        for sense in self.senses.values():
            sense.attach(carrier)

    def pose(self, qpos: Array, ctrl: Array) -> None:
        """Put the start pose into one simulation's `qpos`, and targets that hold it into `ctrl`."""
        fly = self.fly
        present = names_in(self._model, "joint")
        joints = [joint for joint in fly.init_pose if f"{fly.name}/{joint}" in present]
        columns = self._model.jnt_qposadr[self.body.ids("joint", joints)]
        qpos[columns] = [fly.init_pose[joint] for joint in joints]
        if fly.control == "position":
            ctrl[self.motors] = [fly.init_pose.get(joint, 0) for joint in fly.actuated_joints]

    def restart(self, rows: Array) -> None:
        """These simulations are in their start states."""
        for sense in self.senses.values():
            sense.restart(rows)

    def before_physics(self) -> None:
        """Aim the neck."""
        stabiliser = self.fly.head_stabilization_model
        body = self.body
        if callable(stabiliser):
            senses = zip(body.joints()[:, 0], body.contact_forces(), strict=True)
            for ctrl, sensed in zip(self.ctrl, senses, strict=True):
                targets = stabiliser(*sensed)
                ctrl[self._neck] = vector("what head_stabilization_model returns", targets, 2)
        elif stabiliser is not None:
            _level(body.state(), self._neck, self.ctrl)

    def after_physics(self, steps: int) -> None:
        """Take note of so many physics steps, which the episodes have counted."""
        for sense in self.senses.values():
            sense.after_physics()
        if self.fly.detect_flip:
            load = np.linalg.norm(self.leg_forces(), axis=2).sum(axis=1)
            self._airborne[...] = (self._airborne + steps) * (load < _AIRBORNE)

    def leg_forces(self) -> Array:
        """`(N, 6, 3)`: the net contact force on each leg's tibia and tarsus."""
        return self.body.forces(self._legs).reshape(len(self.ctrl), 6, -1, 3).sum(axis=2)

    def info(self) -> dict[str, Array]:
        """What the senses, and the fly's options, add to `info`."""
        info: dict[str, Array] = {}
        for sense in self.senses.values():
            info |= sense.info()
        if self.fly.detect_flip:
            info["flip"] = self.body.xmat[:, self.body.thorax, 8] < 0
            info["flip_counter"] = self._airborne.copy()
            info["contact_forces"] = self.body.contact_forces()
        if len(self._neck):
            info["neck_actuation"] = self.ctrl.take(self._neck, axis=1)
        return info


@kernel
def _level(state: Array, neck: Array, ctrl: Array) -> None:
    """Turn the head against the thorax's roll and pitch."""
    for i in range(len(ctrl)):
        ctrl[i, neck[0]], ctrl[i, neck[1]] = -state[i, 2, 0], -state[i, 2, 1]
