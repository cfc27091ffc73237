"""What stacking adds to a step: 5 frames of a Dict of 6 keys and 48 numbers, beside Gymnasium."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import FrameStackObservation
from harness import finish, median_ratio, microseconds, report, take_turns

from haltere import StackObservation

WIDTHS = [3, 3, 6, 12, 12, 12]


class Constant(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(1)
    observation_space = gymnasium.spaces.Dict(
        {f"key{i}": gymnasium.spaces.Box(-np.inf, np.inf, (w,)) for i, w in enumerate(WIDTHS)}
    )

    def reset(self, **kwargs: Any) -> Any:
        self.observation = self.observation_space.sample()
        return self.observation, {}

    def step(self, action: int) -> Any:
        return self.observation, 0.0, False, False, {}


if __name__ == "__main__":
    envs = (
        Constant(),
        StackObservation(Constant(), num_stack=5),
        FrameStackObservation(Constant(), 5),
    )
    for env in envs:
        env.reset()
    bare, *stacked = take_turns(
        [lambda env=env: env.step(0) for env in envs], calls=200, rounds=100
    )
    ours, theirs = (np.subtract(times, bare).tolist() for times in stacked)
    detail = f"{microseconds(ours)} against {microseconds(theirs)}"
    work = "Stacking a six-key Dict, of Gymnasium's cost"
    report(work, median_ratio(ours, theirs), "{:.0%}", detail, most=1 / 3)
    finish()
