"""Supervisor environments beside their bare physics, with the hooks of `examples/supervisor`."""

import copy
import resource
import sys
import time
from pathlib import Path

import mujoco
import numpy as np
from harness import finish, median_ratio, microseconds, report, timed

from haltere.supervisor import as_gymnasium

EXAMPLES = Path(__file__).parents[1] / "examples" / "supervisor"
WORLDS = EXAMPLES.parent / "webots" / "worlds"
sys.path.insert(0, str(EXAMPLES))

from cartpole import CartPole  # noqa: E402
from cartpole_supervisor import CartPoleSupervisor  # noqa: E402
from seeker import Seeker, steer  # noqa: E402

SCHEMES = {
    "Robot-supervisor cart-pole": lambda: as_gymnasium(CartPole, "cartpole"),
    "Emitter-receiver cart-pole": lambda: as_gymnasium(
        CartPoleSupervisor, "cartpole", EXAMPLES / "cartpole_robot.py"
    ),
    "Emitter-receiver find-and-avoid": lambda: as_gymnasium(
        Seeker, "find-and-avoid", EXAMPLES / "seeker_robot.py"
    ),
    "Robot-supervisor cart-pole, .wbt": lambda: as_gymnasium(CartPole, WORLDS / "cartpole.wbt"),
    "Emitter-receiver cart-pole, .wbt": lambda: as_gymnasium(
        CartPoleSupervisor, WORLDS / "cartpole.wbt", EXAMPLES / "cartpole_robot.py"
    ),
    "Emitter-receiver find-and-avoid, .wbt": lambda: as_gymnasium(
        Seeker, WORLDS / "find_and_avoid.wbt", EXAMPLES / "seeker_robot.py"
    ),
}


def balance(observation: list[float]) -> list[int]:
    return [int(observation[3] > observation[2])]


def against_bare_physics(name: str, most: float) -> None:
    """Bare `mj_step` replays each episode's motor speeds, and must arrive at the same place."""
    wrapped = SCHEMES[name]()
    env, lockstep = wrapped.supervisor, wrapped._lockstep
    world, policy = lockstep.world, steer if isinstance(env, Seeker) else balance
    devices = {name: each for own in lockstep.robots.values() for name, each in own.items()}
    motors = [devices[each.short_name] for each in world.devices if each.kind == "Motor"]
    ours, theirs, clock = [], [], time.perf_counter
    for _ in range(100):
        observation, speeds, own, bare = env.reset(), [], 0.0, 0.0
        data = copy.copy(world.data)
        for _ in range(100):
            action, start = policy(observation), clock()
            observation, _, done, _ = env.step(action)
            own += clock() - start
            speeds.append([motor._speed for motor in motors])
            if done:
                break
        for data.qvel[-len(motors) :] in speeds:
            start = clock()
            mujoco.mj_step(world.model, data, world.substeps)
            bare += clock() - start
        assert np.array_equal(data.qpos, world.data.qpos), "the two motions differ"
        ours.append(own / len(speeds))
        theirs.append(bare / len(speeds))
    detail = f"{microseconds(ours)} against {microseconds(theirs)}"
    ratio = median_ratio(ours, theirs)
    report(f"{name}, time over bare physics", ratio, "{:.2f}×", detail, most=most)


def memory() -> None:
    env, peaks = SCHEMES["Emitter-receiver cart-pole"](), []
    for _ in range(11):
        for _ in range(1000):
            env.reset()
            for _ in range(3):
                env.step(0)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
    detail = f"{peaks[-1]:.0f} MB against {peaks[0]:.0f} MB"
    report("10,000 resets, growth of memory", peaks[-1] / peaks[0], "{:.2f}×", detail, most=1.01)


def learning(name: str) -> None:
    """Until 100 episodes average over 195. Actions are sampled, or all episodes would be alike."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    start, mean = time.perf_counter(), 0.0
    envs, judge = (make_vec_env(SCHEMES[name], 8, seed) for seed in (0, 100))
    model = PPO("MlpPolicy", envs, 1e-3, n_steps=256, batch_size=256, seed=0)
    while mean <= 195 and time.perf_counter() - start < 180:
        model.learn(10_000, reset_num_timesteps=False)
        mean = evaluate_policy(model, judge, 100, deterministic=False)[0]
    seconds, detail = (
        time.perf_counter() - start,
        f"mean {mean:.1f} at {model.num_timesteps:,} steps",
    )
    report(f"{name}, solved by PPO", seconds, "{:.0f} s", detail, most=180)


def opening() -> None:
    """In a process that has opened no world before."""
    seconds = timed(lambda: SCHEMES["Emitter-receiver cart-pole, .wbt"]().reset())
    report("Opening a .wbt cart-pole", seconds, "{:.2f} s", "to its first reset", most=1)


if __name__ == "__main__":
    opening()
    memory()
    for name, most in zip(SCHEMES, (1.5, 2.5, 2.5) * 2, strict=True):
        against_bare_physics(name, most)
    for name in list(SCHEMES)[:2]:
        learning(name)
    finish()
