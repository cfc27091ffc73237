"""What both adapters need of a batch: same-step resets, and how its episodes ended."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from haltere._checks import Array
from haltere.env.info import Info


def same_step(env: Any) -> Any:
    """Switch a batch of Haltere's to the resets that learners expect."""
    if not isinstance(env, VectorEnv) or not hasattr(env.unwrapped, "max_episode_length"):
        raise ValueError(
            f"expected a batch of Haltere's, as from gymnasium.make_vec, got {env!r:.80}"
        )
    core: Any = env.unwrapped
    core.autoreset_mode = AutoresetMode.SAME_STEP
    return env


def timed_out(terminated: Array, truncated: Array, info: Info) -> Array:
    """Where a learner should bootstrap. After a fault there is no state to do so from."""
    return truncated & ~terminated & ~info.get("_fault", np.False_)


class Tally:
    """The return and length of each episode under way."""

    def __init__(self, num_envs: int) -> None:
        self.returns, self.lengths = np.zeros(num_envs), np.zeros(num_envs, np.int64)

    def add(self, rewards: Array, ended: Array) -> tuple[Array, Array]:
        """Count a step, and hand over the totals of the episodes that it ended."""
        self.returns += rewards
        self.lengths += 1
        totals = self.returns[ended], self.lengths[ended]
        self.returns[ended] = self.lengths[ended] = 0
        return totals
