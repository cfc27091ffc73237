"""The parts of FlyGym's `Fly` that are not in its manual, and that labs' subclasses use."""

import functools
import math
from typing import Any, NoReturn

import numpy as np

from haltere._util.checks import Array
from haltere.fly.body import anatomy
from haltere.fly.body.body import FlyBody
from haltere.fly.body.model import NOSE
from haltere.fly.flygym.physics import Physics
from haltere.fly.flygym.probes import Probe
from haltere.fly.rig import Rig

_OF_THE_THORAX = (
    *("framepos", "framelinvel", "framequat", "frameangvel"),
    *("framexaxis", "frameyaxis", "framezaxis"),
)


class FlyInsides(FlyBody):
    """Each name has the meaning that it has in FlyGym 1.2.1, for the simulation last joined."""

    _joined: tuple[Rig, Physics] | None = None

    def join(self, rig: Rig, physics: Physics) -> None:
        """A `Simulation` calls this before any hook."""
        self._joined = rig, physics

    @property
    def last_obs(self) -> dict[str, Any]:
        """ "pos" and "rot" as in the observation's "fly"; "contact_forces" and "contact_pos"."""
        if self._joined is not None:
            rig, physics = self._joined
            places = physics.plain.sensed().xpos[rig.body.ids("body", self.observed_segments)]
            pos, _, rot, _ = rig.body.state()[0]
            forces = rig.body.contact_forces()[0]
            self._last_obs.update(pos=pos, rot=rot, contact_forces=forces, contact_pos=places.T)
        return self._last_obs

    def init_floor_contacts(self, arena: object) -> NoReturn:
        """FlyGym's way to make the floor solid, which is refused."""
        raise NotImplementedError(
            "a Simulation makes the contacts itself: choose them with Fly(floor_collisions=...)"
        )

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_joined": None}

    @property
    def _rig(self) -> Rig:
        if self._joined is None:
            raise ValueError(f"the fly {self.name!r} is in no Simulation yet")
        return self._joined[0]

    @functools.cached_property
    def _last_obs(self) -> dict[str, Any]:
        return {"contact_forces": [], "contact_pos": []}

    @functools.cached_property
    def _body_sensors(self) -> list[Probe]:
        return [Probe(quantity, f"{self.name}/Thorax") for quantity in _OF_THE_THORAX]

    @functools.cached_property
    def _actuated_joint_sensors(self) -> list[Probe]:
        joints = [joint for joint in self.monitored_joints if joint in self.actuated_joints]
        quantities = "jointpos", "jointvel", "actuatorfrc"
        return [Probe(each, f"{self.name}/{joint}") for joint in joints for each in quantities]

    @functools.cached_property
    def _monitored_joint_order(self) -> list[int]:
        """Of the columns, which have the actuated joints first."""
        columns = sorted(self.monitored_joints, key=lambda each: each not in self.actuated_joints)
        return [columns.index(joint) for joint in self.monitored_joints]

    @functools.cached_property
    def _end_effector_sensors(self) -> list[Probe]:
        return [Probe("framepos", f"{self.name}/{foot}") for foot in anatomy.FEET]

    @functools.cached_property
    def _antennae_sensors(self) -> list[Probe]:
        return [Probe("sitepos", f"{self.name}/{site}") for site in NOSE]

    @property
    def _adhesion_actuator_geom_id(self) -> Array:
        return self._rig.body.ids("geom", anatomy.FEET)

    @property
    def _adhesion_bodies_with_contact_sensors(self) -> Array:
        observed = self.observed_segments
        return np.array([observed.index(foot) for foot in anatomy.FEET if foot in observed])

    @property
    def _last_adhesion(self) -> Array:
        rig = self._rig
        return rig.ctrl[0][rig.pads] if self.enable_adhesion else np.zeros(self.n_legs)

    @_last_adhesion.setter
    def _last_adhesion(self, commanded: object) -> None:
        """It is read from the controls, which whoever sets it has just written."""

    @property
    def _geoms_to_hide(self) -> list[str]:
        return self.hidden_from_eyes

    @_geoms_to_hide.setter
    def _geoms_to_hide(self, names: list[str]) -> None:
        self.hidden_from_eyes = list(names)

    @property
    def _curr_visual_input(self) -> Array | None:
        eyes = None if self._joined is None else self._rig.eyes
        return None if eyes is None else eyes.read()[0]

    @property
    def _curr_raw_visual_input(self) -> Array | None:
        eyes = None if self._joined is None else self._rig.eyes
        return None if eyes is None or eyes.raw is None else eyes.raw[0].copy()

    @property
    def _last_vision_update_time(self) -> float:
        """It equals `sim.curr_time` in a step that took a frame."""
        if self._joined is None or self._rig.eyes is None:
            return -math.inf
        physics = self._joined[1]
        return physics.time() - int(self._rig.eyes.steps_since_frame[0]) * physics.timestep()

    @property
    def _vision_update_mask(self) -> list[bool]:
        """For a subclass to append to. `vision_update_mask` follows from the time alone."""
        return []

    def _update_vision(self, sim: object) -> None:
        """The eyes have taken their frame by the time that any hook runs."""
