"""A fruit fly with NeuroMechFly's body, in mm, g and s: forces are in µN and torques in µN mm."""

from haltere.fly.arenas.base import BaseArena, FlatTerrain
from haltere.fly.arenas.rough import BlocksTerrain, GappedTerrain, MixedTerrain
from haltere.fly.arenas.tethered import Ball, Tethered
from haltere.fly.body.anatomy import (
    all_leg_dofs,
    all_tarsi_links,
    default_leg_sensor_placements,
    get_collision_geometries,
    leg_dofs_3_per_leg,
)
from haltere.fly.body.fly import Fly
from haltere.fly.body.pose import KinematicPose, get_preprogrammed_pose
from haltere.fly.control.cpg import CPGNetwork, get_cpg_biases
from haltere.fly.control.steps import PreprogrammedSteps

__all__ = [
    "Ball",
    "BaseArena",
    "BlocksTerrain",
    "CPGNetwork",
    "FlatTerrain",
    "Fly",
    "GappedTerrain",
    "KinematicPose",
    "MixedTerrain",
    "PreprogrammedSteps",
    "Tethered",
    "all_leg_dofs",
    "all_tarsi_links",
    "default_leg_sensor_placements",
    "get_collision_geometries",
    "get_cpg_biases",
    "get_preprogrammed_pose",
    "leg_dofs_3_per_leg",
]
