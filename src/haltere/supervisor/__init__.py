"""deepbots' classes, and the Webots controller interface that they sit on."""

from haltere.supervisor.adapter import as_gymnasium
from haltere.supervisor.deepbots.envs import (
    CSVSupervisorEnv,
    DeepbotsSupervisorEnv,
    EmitterReceiverSupervisorEnv,
    RobotSupervisorEnv,
)
from haltere.supervisor.deepbots.robots import CSVRobot, EmitterReceiverRobot
from haltere.supervisor.deepbots.wrappers import KeyboardPrinter, TensorboardLogger
from haltere.supervisor.interface import (
    GPS,
    Accelerometer,
    Camera,
    DistanceSensor,
    Emitter,
    Field,
    Gyro,
    InertialUnit,
    Keyboard,
    Motor,
    Node,
    PositionSensor,
    Receiver,
    Robot,
    Supervisor,
    TouchSensor,
)
from haltere.supervisor.world import read_world

__all__ = [
    "GPS",
    "Accelerometer",
    "CSVRobot",
    "CSVSupervisorEnv",
    "Camera",
    "DeepbotsSupervisorEnv",
    "DistanceSensor",
    "Emitter",
    "EmitterReceiverRobot",
    "EmitterReceiverSupervisorEnv",
    "Field",
    "Gyro",
    "InertialUnit",
    "Keyboard",
    "KeyboardPrinter",
    "Motor",
    "Node",
    "PositionSensor",
    "Receiver",
    "Robot",
    "RobotSupervisorEnv",
    "Supervisor",
    "TensorboardLogger",
    "TouchSensor",
    "as_gymnasium",
    "read_world",
]
