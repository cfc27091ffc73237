"""`Quadruped-v0` as users get it, beside bare `Batch.step` on the same model and motion."""

import time

import gymnasium
import numpy as np
from harness import finish, median_ratio, microseconds, report, timed
from mujoco.batch import Batch

import haltere  # noqa: F401 (registers the ids)

ROUNDS, STEPS = 50, 25  # 1,250 steps, which is past every time limit
ACTION_STD = 0.5


def race(num_envs: int, num_threads: int) -> tuple[list[float], list[float], float]:
    """Seconds a step in each round for the task and for bare physics; and the task's CPU seconds.

    The task plays a round, resets and all. Bare physics then replays each of its steps from the
    same state, controls and randomised parameters, and must arrive at the same positions.
    """
    env = gymnasium.make_vec("haltere/Quadruped-v0", num_envs=num_envs, num_threads=num_threads)
    bare = Batch(env.world.model, num_envs, num_threads)
    qpos, ctrl = bare.bind("qpos"), bare.bind("ctrl")
    rng = np.random.default_rng(0)
    env.reset(seed=0)
    env.step(np.zeros((num_envs, 12)))
    ours, theirs, cpu, same = [], [], 0.0, []
    for _ in range(ROUNDS):
        actions = rng.normal(0, ACTION_STD, (STEPS, num_envs, 12)).astype(np.float32)
        start = env.get_state()
        cpu -= time.process_time()
        ours.append(sum(timed(env.step, action) for action in actions) / STEPS)
        cpu += time.process_time()

        env.set_state(start)
        moves = []
        for action in actions:
            before = env.world.get_state()
            env.step(action)
            moves.append((before["physics"], env.world.ctrl.copy(), env.world.qpos.copy()))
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
    assert np.mean(same) > 0.9, "only pushes and resets may make the two motions differ"
    return ours, theirs, cpu


if __name__ == "__main__":
    for threads, share in (1, 0.85), (2, 0.80):
        ours, bare, cpu = race(256, threads)
        work = f"Quadruped, 256 env, {threads} thread{'s' * (threads > 1)}"
        detail = f"{microseconds(ours, 256)} against {microseconds(bare, 256)} an env-step"
        report(f"{work}, of bare physics", median_ratio(bare, ours), "{:.0%}", detail, least=share)
        if threads == 1:
            rate = 256 * ROUNDS * STEPS / cpu
            report(f"{work}, steps a CPU second", rate, "{:,.0f}", "", least=20_000)
    ours, bare, _ = race(1, 1)
    detail = f"{microseconds(ours)} against {microseconds(bare)}"
    work = "Quadruped, 1 env, time over bare physics"
    report(work, median_ratio(ours, bare), "{:.1f}×", detail, most=10)
    finish()
