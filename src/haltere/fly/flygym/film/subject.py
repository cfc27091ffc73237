"""`Subject`: what a camera films."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import mujoco

from haltere.fly.arenas.base import BaseArena
from haltere.fly.flygym.film.overlay import Overlay
from haltere.fly.rig import Rig
from haltere.physics.rays import Source


@dataclass(frozen=True)
class Subject:
    """The live parts of one `Simulation`.

    Attributes:
        source: Its model and data, as the ray caster reads them.
        rigs: Its flies, by name.
        decorate: Draws on the frame of the camera with this name.
    """

    source: Source
    data: mujoco.MjData
    arena: BaseArena
    rigs: Mapping[str, Rig]
    decorate: Callable[[str, Overlay], None]
