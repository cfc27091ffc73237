"""A task's steps beside bare `Batch.step` on the same model and the same motion."""

import time
from collections.abc import Callable

import numpy as np
from harness import timed
from mujoco.batch import Batch

from haltere import BatchEnv

ROUNDS, STEPS = 50, 25  # 1,250 steps, which is past every time limit
ACTION_STD = 0.5


def race(
    env: BatchEnv, policy: Callable[[np.ndarray], np.ndarray] | None = None, rounds: int = ROUNDS
) -> tuple[list[float], list[float], float]:
    """Seconds a step in each round for the task and for bare physics; and the task's CPU seconds.

    The actions are random, or a policy's. The task plays a round of them, resets and all. Bare
    physics then replays each of its steps from the same state, controls and randomised parameters,
    and must arrive at the same positions.
    """
    bare = Batch(env.world.model, env.num_envs, env.world.num_threads)
    qpos, ctrl = bare.bind("qpos"), bare.bind("ctrl")
    rng = np.random.default_rng(0)
    env.reset(seed=0)
    if policy is not None:  # it would end all episodes in one round, which a median passes over
        env.max_episode_length[:] = rng.integers(1, env.max_episode_steps, env.num_envs)
    observations = env.step(np.zeros(env.action_shape))[0]
    ours, theirs, cpu, same = [], [], 0.0, []
    for _ in range(rounds):
        start = env.get_state()
        actions, moves = [], []
        for noise in rng.normal(0, ACTION_STD, (STEPS, *env.action_shape)).astype(np.float32):
            actions.append(noise if policy is None else policy(observations))
            before = env.world.get_state()
            observations = env.step(actions[-1])[0]
            moves.append((before["physics"], env.world.ctrl.copy(), env.world.qpos.copy()))

        env.set_state(start)
        cpu -= time.process_time()
        ours.append(sum(timed(env.step, action) for action in actions) / STEPS)
        cpu += time.process_time()

        for name, values in before["params"].items():
            bare.expand(name)[...] = values
        bare.set_const()
        seconds = 0.0
        for state, controls, result in moves:
            bare.state[...] = state
            ctrl[...] = controls
            seconds += timed(bare.step, None, env.physics_steps)
            same.append((qpos == result).all(axis=1).mean())
        theirs.append(seconds / STEPS)
    assert np.mean(same) > 0.8, "only pushes and resets may make the two motions differ"
    return ours, theirs, cpu
