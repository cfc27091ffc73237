"""`Quadruped-v0` with all four of its onboard readings one physics step late, beside itself."""

import itertools
from collections.abc import Callable

import numpy as np
from harness import finish, median_ratio, microseconds, report, take_turns

from haltere import Sensor
from haltere.observation.manager import require_policy
from haltere.robots.quadruped import Quadruped

NUM_ENVS = 256
ACTIONS = np.random.default_rng(0).normal(0, 0.5, (97, NUM_ENVS, 12))


class Late(Quadruped):
    def config(self) -> None:
        super().config()
        sensor = Sensor(latency=self.scene.option.timestep)
        for name in "gyro", "gravity", "joint_pos", "joint_vel":
            require_policy(self).terms[name].options["sensor"] = sensor


def stepper(task: type[Quadruped]) -> Callable[[], object]:
    env = task(num_envs=NUM_ENVS, num_threads=1)
    env.reset(seed=0)
    actions = itertools.cycle(ACTIONS)
    return lambda: env.step(next(actions))


if __name__ == "__main__":
    plain, late = take_turns([stepper(Quadruped), stepper(Late)], calls=10, rounds=120)
    detail = f"{microseconds(late, NUM_ENVS)} against {microseconds(plain, NUM_ENVS)} an env-step"
    work = "Quadruped, 256 env, 1 thread, cost of sensors a physics step late"
    report(work, median_ratio(late, plain) - 1, "{:.0%}", detail, most=0.3)
    finish()
