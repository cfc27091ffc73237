"""A batched ray caster on the CPU. `layout` describes its stages."""

from haltere.physics.rays.bundle import Rays
from haltere.physics.rays.caster import Caster, Hits
from haltere.physics.rays.source import Single, Source

__all__ = ["Caster", "Hits", "Rays", "Single", "Source"]
