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
from haltere.fly.control.rules import RuleBasedController, construct_rules_graph
from haltere.fly.control.steps import PreprogrammedSteps
from haltere.fly.film.cameras import Camera, GravityAlignedCamera, YawOnlyCamera, ZStabilizedCamera
from haltere.fly.physics import PhysicsError
from haltere.fly.simulation import Simulation, SingleFlySimulation
from haltere.fly.turning import HybridTurningController, HybridTurningFly

__all__ = [
    "Ball",
    "BaseArena",
    "BlocksTerrain",
    "CPGNetwork",
    "Camera",
    "FlatTerrain",
    "Fly",
    "GappedTerrain",
    "GravityAlignedCamera",
    "HybridTurningController",
    "HybridTurningFly",
    "KinematicPose",
    "MixedTerrain",
    "PhysicsError",
    "PreprogrammedSteps",
    "RuleBasedController",
    "Simulation",
    "SingleFlySimulation",
    "Tethered",
    "YawOnlyCamera",
    "ZStabilizedCamera",
    "all_leg_dofs",
    "all_tarsi_links",
    "construct_rules_graph",
    "default_leg_sensor_placements",
    "get_collision_geometries",
    "get_cpg_biases",
    "get_preprogrammed_pose",
    "leg_dofs_3_per_leg",
]
