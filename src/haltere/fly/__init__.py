"""A fruit fly with NeuroMechFly's body, in mm, g and s: forces are in µN and torques in µN mm."""

from haltere.fly import arenas as arena
from haltere.fly.arenas.base import BaseArena, FlatTerrain
from haltere.fly.arenas.moving import MovingBarArena, MovingFlyArena, MovingObjArena, StripedDrum
from haltere.fly.arenas.odor import ObstacleOdorArena, OdorArena
from haltere.fly.arenas.plume import OdorPlumeArena
from haltere.fly.arenas.rough import (
    BlocksTerrain,
    GappedTerrain,
    MixedTerrain,
    PathIntegrationArenaBlocks,
    PathIntegrationArenaFlat,
)
from haltere.fly.arenas.tethered import Ball, Tethered
from haltere.fly.body.anatomy import (
    all_leg_dofs,
    all_tarsi_links,
    default_leg_sensor_placements,
    get_collision_geometries,
    leg_dofs_3_per_leg,
)
from haltere.fly.body.pose import KinematicPose, get_preprogrammed_pose
from haltere.fly.body.retina import Retina
from haltere.fly.body.steps import PreprogrammedSteps
from haltere.fly.conditions import cross
from haltere.fly.connectome.activity import LayerActivity
from haltere.fly.connectome.clamps import Activate, Silence
from haltere.fly.connectome.coupling import VisualSystem
from haltere.fly.connectome.network import VisionNetwork
from haltere.fly.connectome.steering import chasing_drive, following_drive, optomotor_drive
from haltere.fly.connectome.wiring import RetinaMapper
from haltere.fly.control.cpg import CPGNetwork, get_cpg_biases
from haltere.fly.control.path_integration import PathIntegrator
from haltere.fly.control.rules import RuleBasedController, construct_rules_graph
from haltere.fly.control.taxis import calc_ipsilateral_speed, odor_taxis_drive, visual_taxis_drive
from haltere.fly.control.wandering import (
    PlumeNavigationController,
    RandomExplorationController,
    WalkingState,
)
from haltere.fly.flygym.demos import get_data_path, run_cpg_simulation, run_rule_based_simulation
from haltere.fly.flygym.film.cameras import (
    Camera,
    GravityAlignedCamera,
    YawOnlyCamera,
    ZStabilizedCamera,
)
from haltere.fly.flygym.fly import Fly
from haltere.fly.flygym.insets import (
    add_insets,
    save_video_with_vision_insets,
    visualize_vision,
    visualize_visual_input,
)
from haltere.fly.flygym.navigation import (
    PathIntegrationController,
    PlumeNavigationTask,
    VisualTaxis,
)
from haltere.fly.flygym.physics import PhysicsCamera, PhysicsError
from haltere.fly.flygym.realistic_vision import RealisticVisionFly
from haltere.fly.flygym.simulation import Simulation, SingleFlySimulation
from haltere.fly.flygym.turning import HybridTurningController, HybridTurningFly
from haltere.fly.kinematics import replay_angles
from haltere.fly.stimuli import Bar, Edge, Flash, Grating, LoomingDisc, Schedule, Stimulus
from haltere.fly.tasks.connectome import FlyConnectome
from haltere.fly.tasks.group import FlyGroup
from haltere.fly.tasks.joints import FlyJoints
from haltere.fly.tasks.navigation import FlyOdorTaxis, FlyPathIntegration, FlyPlume, FlyVisualTaxis
from haltere.fly.tasks.turn import FlyTurn

__all__ = [
    "Activate",
    "Ball",
    "Bar",
    "BaseArena",
    "BlocksTerrain",
    "CPGNetwork",
    "Camera",
    "Edge",
    "Flash",
    "FlatTerrain",
    "Fly",
    "FlyConnectome",
    "FlyGroup",
    "FlyJoints",
    "FlyOdorTaxis",
    "FlyPathIntegration",
    "FlyPlume",
    "FlyTurn",
    "FlyVisualTaxis",
    "GappedTerrain",
    "Grating",
    "GravityAlignedCamera",
    "HybridTurningController",
    "HybridTurningFly",
    "KinematicPose",
    "LayerActivity",
    "LoomingDisc",
    "MixedTerrain",
    "MovingBarArena",
    "MovingFlyArena",
    "MovingObjArena",
    "ObstacleOdorArena",
    "OdorArena",
    "OdorPlumeArena",
    "PathIntegrationArenaBlocks",
    "PathIntegrationArenaFlat",
    "PathIntegrationController",
    "PathIntegrator",
    "PhysicsCamera",
    "PhysicsError",
    "PlumeNavigationController",
    "PlumeNavigationTask",
    "PreprogrammedSteps",
    "RandomExplorationController",
    "RealisticVisionFly",
    "Retina",
    "RetinaMapper",
    "RuleBasedController",
    "Schedule",
    "Silence",
    "Simulation",
    "SingleFlySimulation",
    "Stimulus",
    "StripedDrum",
    "Tethered",
    "VisionNetwork",
    "VisualSystem",
    "VisualTaxis",
    "WalkingState",
    "YawOnlyCamera",
    "ZStabilizedCamera",
    "add_insets",
    "all_leg_dofs",
    "all_tarsi_links",
    "arena",
    "calc_ipsilateral_speed",
    "chasing_drive",
    "construct_rules_graph",
    "cross",
    "default_leg_sensor_placements",
    "following_drive",
    "get_collision_geometries",
    "get_cpg_biases",
    "get_data_path",
    "get_preprogrammed_pose",
    "leg_dofs_3_per_leg",
    "odor_taxis_drive",
    "optomotor_drive",
    "replay_angles",
    "run_cpg_simulation",
    "run_rule_based_simulation",
    "save_video_with_vision_insets",
    "visual_taxis_drive",
    "visualize_vision",
    "visualize_visual_input",
]
