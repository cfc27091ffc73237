"""How well a policy does on a batch, in the figures that `haltere play` prints."""

import numpy as np

from haltere._util.checks import Array
from haltere.core.playable import Policy
from haltere.env.batch import BatchEnv
from haltere.managers.commands import VelocityCommandManager
from haltere.managers.entity import roaming_entity
from haltere.managers.metrics import MetricsManager

_MAX_STEPS = 10_000  # of an episode with no time limit


def score(env: BatchEnv, policy: Policy, seed: int) -> dict[str, float]:
    """Over each environment's first episode."""
    commands = env.managers_of(VelocityCommandManager)
    robot = roaming_entity(env)
    returns, lengths, errors, failures = np.zeros((4, env.num_envs))
    env.autoreset_mode = "NextStep"
    observations, _ = env.reset(seed=seed)
    running = np.ones(env.num_envs, np.bool_)
    metrics = _metrics(env)
    for _ in range(2 * (env.max_episode_steps or _MAX_STEPS // 2)):
        wanted = [manager.command[:, :2] for manager in commands]
        observations, rewards, terminated, truncated, _ = env.step(policy(observations))
        returns += rewards * running
        lengths += running
        failures += terminated & running
        if commands and robot:
            errors += np.linalg.norm(wanted[0] - robot.lin_vel[:, :2], axis=1) * running
        if (ending := running & (terminated | truncated)).any():
            _update(metrics, env, ending)
        running &= ~ending
        if not running.any():
            break
    _update(metrics, env, running)  # episodes that have no end
    scores = {
        "Mean return": returns.mean(),
        "Its standard deviation": returns.std(),
        "Mean length, steps": lengths.mean(),
        "Share terminated": failures.mean(),
    }
    if commands and robot:
        scores["Mean planar velocity error, m/s"] = errors.sum() / lengths.sum()
    for name, means in metrics.items():
        if (known := np.isfinite(means)).any():
            scores[name] = np.average(means[known], weights=lengths[known])
    return {name: float(value) for name, value in scores.items()}


def _metrics(env: BatchEnv) -> dict[str, Array]:
    """Each metric's mean over each episode so far, by its title among the scores."""
    return {
        ", ".join(filter(None, [f"Metric: {name}", manager[name].unit])): means
        for manager in env.managers_of(MetricsManager)
        for name, means in manager.episode_means().items()
    }


def _update(metrics: dict[str, Array], env: BatchEnv, chosen: Array) -> None:
    for name, means in _metrics(env).items():
        metrics[name][chosen] = means[chosen]
