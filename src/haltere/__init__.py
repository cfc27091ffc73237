"""Haltere: declare what an agent senses and does, and get a fast, batched environment."""

from haltere import robots, terms
from haltere.env.actions import ActuatorActionManager
from haltere.env.batch import BatchEnv
from haltere.env.commands import CommandManager, VelocityCommandManager
from haltere.env.contacts import ContactManager
from haltere.env.entity import Entity
from haltere.env.events import EventManager
from haltere.env.joints import PositionActionManager, TorqueActionManager, VelocityActionManager
from haltere.env.managed import ManagedEnvironment
from haltere.env.manual import ManualEnv
from haltere.env.rewards import RewardManager
from haltere.env.terminations import TerminationManager
from haltere.observation.manager import ObservationManager
from haltere.physics.world import World

__all__ = [
    "ActuatorActionManager",
    "BatchEnv",
    "CommandManager",
    "ContactManager",
    "Entity",
    "EventManager",
    "ManagedEnvironment",
    "ManualEnv",
    "ObservationManager",
    "PositionActionManager",
    "RewardManager",
    "TerminationManager",
    "TorqueActionManager",
    "VelocityActionManager",
    "VelocityCommandManager",
    "World",
    "terms",
]

robots.register()
