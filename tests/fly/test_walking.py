"""Against FlyGym 1.3's walks of one second from a reset."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from haltere.fly import BlocksTerrain, Fly, GappedTerrain, leg_dofs_3_per_leg

RECORDED = json.loads((Path(__file__).parents[2] / "benchmarks/fly/flygym_walks.json").read_text())


def walk(drive, **options):
    """The distance forward in mm, and the heading in degrees."""
    env = gymnasium.make_vec("haltere/FlyTurn-v0", num_envs=8, **options)
    states = [env.reset(seed=0)[0]["fly"], *(env.step([drive] * 8)[0]["fly"] for _ in range(100))]
    heading = np.unwrap([state[:, 2, 2] for state in states], axis=0)[-1]
    return (states[-1] - states[0])[:, 0, 0].mean(), np.degrees(heading).mean()


@pytest.mark.parametrize("timestep", [1e-3, 1e-4])
@pytest.mark.parametrize("drive", [[1, 1], [1.2, 0.4], [-0.4, 1.2], [-1, -1]])
def test_on_flat_ground_it_walks_and_turns_as_flygyms_does(drive, timestep):
    theirs = next(case for case in RECORDED if case["drive"] == drive)
    env = gymnasium.make_vec("haltere/FlyTurn-v0", num_envs=6, timestep=timestep)
    start = env.reset(seed=0)[0]["fly"]
    env.controller.phases[:] = [2 * np.pi * np.random.RandomState(i).random(6) for i in range(6)]
    states = np.array([env.step([drive] * 6)[0]["fly"] for _ in range(100)])
    distance = np.linalg.norm((states[-1] - start)[:, 0, :2], axis=1).mean()
    heading = np.degrees(np.unwrap(states[:, :, 2, 2], axis=0)[-1]).mean()
    assert distance == pytest.approx(np.hypot(theirs["x"], theirs["y"]).mean(), rel=0.15)
    assert heading == pytest.approx(np.mean(theirs["heading"]), rel=0.15, abs=10)


@pytest.mark.parametrize("arena", [GappedTerrain, BlocksTerrain])
def test_reflexes_take_it_further_over_rough_ground(arena):
    with_reflexes, without = (
        walk([1, 1], arena=arena(), reflexes=r, timestep=2e-4)[0] for r in (True, False)
    )
    assert with_reflexes > without + 1


def test_a_fly_without_adhesion_walks_too():
    assert walk([1, 1], fly=Fly())[0] > 7


def test_the_scripted_steps_walk_the_joint_task():
    env = gymnasium.make_vec("haltere/FlyJoints-v0", dt=0.001)
    observations, _ = env.reset()
    for _ in range(500):
        observations = env.step(env.scripted_policy(observations))[0]
    assert observations["fly"][0, 0, 0] > 5


@pytest.mark.parametrize("task", ["FlyJoints-v0", "FlyTurn-v0"])
def test_ten_thousand_random_actions_cause_no_fault(task):
    env = gymnasium.make_vec(f"haltere/{task}", num_envs=4)
    env.reset(seed=0)
    env.action_space.seed(0)
    assert not any("fault" in env.step(env.action_space.sample())[4] for _ in range(2500))


def test_walking_needs_all_the_leg_joints():
    with pytest.raises(ValueError, match="position control of all_leg_dofs"):
        walk([1, 1], fly=Fly(actuated_joints=leg_dofs_3_per_leg))
