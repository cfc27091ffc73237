"""What both adapters need of a batch: same-step resets, and how its episodes ended."""

from typing import Any

from gymnasium.vector import AutoresetMode, VectorEnv

from haltere._checks import Array
from haltere.env.info import Info


def same_step(env: Any) -> Any:
    """Switch a batch of Haltere's to the resets that learners expect."""
    if not isinstance(env, VectorEnv) or not hasattr(env.unwrapped, "max_episode_steps"):
        raise ValueError(
            f"expected a batch of Haltere's, as from gymnasium.make_vec, got {env!r:.80}"
        )
    core: Any = env.unwrapped
    core.autoreset_mode = AutoresetMode.SAME_STEP
    return env


def timed_out(terminated: Array, truncated: Array, info: Info) -> Array:
    """Where a learner should bootstrap. After a fault there is no state to do so from."""
    cut = truncated & ~terminated
    return cut & ~info["_fault"] if "_fault" in info else cut
