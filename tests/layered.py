"""A task with every kind of sensor setting and block, for the guarantees to be tried on."""

import gymnasium
from support import ROBOT, spec

from haltere import (
    EventManager,
    MahonyFilter,
    ManagedEnvironment,
    MotorSafetyLimit,
    ObservationManager,
    PDController,
    RewardManager,
    Sensor,
    StackObservation,
    TorqueActionManager,
    terms,
)

LAYERED = "tests/Layered-v0"


def with_blocks(env):
    env = MotorSafetyLimit(env, kp=20, kd=0.5, soft_velocity_max=5)
    env = PDController(env, kp=2, kd=0.1, scale=0.5, position="joints", update_ratio=2)
    env = MahonyFilter(env, accelerometer="acc")
    return StackObservation(env, num_stack=3, skip_frames_ratio=2)


class Bare(ManagedEnvironment):
    def __init__(self, **kwargs):
        super().__init__(spec(ROBOT), dt=0.02, control_dt=0.005, observe_dt=0.01, **kwargs)

    def config(self):
        TorqueActionManager(self, max_force=1, delay_step=(0, 1))
        EventManager(self, {"start": {"fn": terms.randomize_joints, "params": {"position": 0.1}}})
        late = Sensor(
            period=(0.005, 0.03), latency=(0, 0.03), noise=(0, 0.1), bias=0.1, dropout=0.2
        )
        cfg = {
            "joints": {"fn": terms.joint_pos, "sensor": Sensor(latency=0.005, resolution=0.001)},
            "gyro": {"fn": terms.sensor, "params": {"sensors": "gyro"}, "sensor": late},
            "speeds": {"fn": terms.joint_vel, "noise": 0.1},
        }
        ObservationManager(self, cfg, history_len=2)
        ObservationManager(self, {"acc": {"fn": terms.sensor, "params": {"sensors": "acc"}}}, "imu")
        RewardManager(self, {"reach": {"fn": lambda: self.world.qpos[:, 7], "weight": 1}})


class Layered(Bare):
    def config(self):
        super().config()
        with_blocks(self)


gymnasium.register(LAYERED, vector_entry_point=Layered)
