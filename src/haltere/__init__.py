"""Haltere: declare what an agent senses and does, and get a fast, batched environment."""

from haltere import robots, terms
from haltere.env.actions import ActuatorActionManager
from haltere.env.batch import BatchEnv
from haltere.env.blocks import ControllerBlock, ObserverBlock
from haltere.env.commands import CommandManager, VelocityCommandManager
from haltere.env.contacts import ContactManager
from haltere.env.controllers import MotorSafetyLimit, PDController
from haltere.env.entity import Entity
from haltere.env.events import EventManager
from haltere.env.joints import PositionActionManager, TorqueActionManager, VelocityActionManager
from haltere.env.mahony import MahonyFilter
from haltere.env.managed import ManagedEnvironment
from haltere.env.manual import ManualEnv
from haltere.env.mujoco_env import MujocoEnv
from haltere.env.registry import register as _register
from haltere.env.rewards import RewardManager
from haltere.env.stack import StackObservation
from haltere.env.terminations import TerminationManager
from haltere.env.terrain import TerrainManager
from haltere.observation.manager import ObservationManager
from haltere.observation.sensor import Sensor
from haltere.physics.world import World

__all__ = [
    "ActuatorActionManager",
    "BatchEnv",
    "CommandManager",
    "ContactManager",
    "ControllerBlock",
    "Entity",
    "EventManager",
    "MahonyFilter",
    "ManagedEnvironment",
    "ManualEnv",
    "MotorSafetyLimit",
    "MujocoEnv",
    "ObservationManager",
    "ObserverBlock",
    "PDController",
    "PositionActionManager",
    "RewardManager",
    "Sensor",
    "StackObservation",
    "TerminationManager",
    "TerrainManager",
    "TorqueActionManager",
    "VelocityActionManager",
    "VelocityCommandManager",
    "World",
    "terms",
]

robots.register()
_register("FlyJoints-v0", "haltere.fly.tasks.joints:FlyJoints")
_register("FlyTurn-v0", "haltere.fly.tasks.turn:FlyTurn")
_register("FlyConnectome-v0", "haltere.fly.tasks.connectome:FlyConnectome")
for _name in "FlyVisualTaxis", "FlyOdorTaxis", "FlyPathIntegration", "FlyPlume":
    _register(f"{_name}-v0", f"haltere.fly.tasks.navigation:{_name}")
