"""What a fly stands on, sees and smells. FlyGym's programs know this as `flygym.arena`."""

from haltere.fly.arenas.base import BaseArena, FlatTerrain
from haltere.fly.arenas.odor import OdorArena
from haltere.fly.arenas.rough import BlocksTerrain, GappedTerrain, MixedTerrain
from haltere.fly.arenas.tethered import Ball, Tethered

__all__ = [
    "Ball",
    "BaseArena",
    "BlocksTerrain",
    "FlatTerrain",
    "GappedTerrain",
    "MixedTerrain",
    "OdorArena",
    "Tethered",
]
