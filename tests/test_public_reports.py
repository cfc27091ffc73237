"""Faults that users of other frameworks have reported. Each docstring names the reports."""

import pickle

import numpy as np
import pytest
from support import RAIL, ROBOT, idle, plain_mujoco, spec, started

from haltere import (
    ActuatorActionManager,
    ContactManager,
    Entity,
    ManagedEnvironment,
    ObservationManager,
    PositionActionManager,
    RewardManager,
    terms,
)


def clocked(others=lambda env: None, autoreset_mode="NextStep", **options):
    """The policy sees three frames of its episode's step count, and the critic two."""

    def declare(env):
        clock = {"fn": lambda: env.episode_length + 1}
        env.policy = ObservationManager(env, {"t": clock}, history_len=3, **options)
        ObservationManager(env, {"t": clock | {"scale": 10}}, "critic", history_len=2)
        others(env)

    return started(declare, RAIL, max_episode_steps=5, autoreset_mode=autoreset_mode)


def test_reading_observations_pushes_no_frame():
    """Isaac Lab 2884 and 2942."""
    env = clocked()
    for _ in range(2):
        idle(env)
        env.policy.get_observations(), env.policy.get_observations()
    assert idle(env)[0][0].tolist() == [4, 3, 2]


def test_a_delay_keeps_its_length_when_others_reset_in_the_same_step():
    """mjlab 364."""
    env = clocked(lambda env: ActuatorActionManager(env, delay_step=2), "SameStep")
    seen = []
    for step in range(1, 5):
        env.max_episode_length[1] = 1
        env.step(np.full((3, 1), step / 4))
        seen.append(4 * env.world.ctrl[0, 0])
    assert seen == [0, 0, 1, 2]


def test_resetting_some_does_not_advance_the_history_of_the_rest():
    """mjlab 1141."""
    env = clocked()
    idle(env, 3)
    assert env.reset([1])[0].tolist() == [[4, 3, 2], [1, 0, 0], [4, 3, 2]]


def test_the_last_observation_of_every_group_survives_a_same_step_reset():
    """Isaac Lab 4369, MuJoCo Playground 351, mjlab 1030."""
    observations, *_, info = idle(clocked(autoreset_mode="SameStep"), 5)
    assert (observations[0].tolist(), info["final_obs"][0].tolist()) == ([1, 0, 0], [6, 5, 4])
    assert info["final_info"]["observations"]["critic"][0].tolist() == [60, 50]
    assert info["observations"]["critic"][0].tolist() == [10, 0]


def test_the_first_observation_shows_no_contact_from_before_the_reset():
    """Isaac Lab 7236 and 5782."""

    def declare(env):
        Entity(env, "base", pos=(0, 0, 0.3))
        force = {"fn": terms.contact_force, "params": {"contacts": ContactManager(env, "base")}}
        ObservationManager(env, {"force": force})

    env = started(declare)
    assert (idle(env, 100)[0] > 50).all()
    assert (env.reset([0])[0][:, 0] > 0).tolist() == [False, True, True]


def test_body_positions_do_not_lag_joint_positions():
    """Gymnasium 1690, MuJoCo 889."""
    tip = {"fn": terms.body_pos, "params": {"bodies": "tip"}}
    env = started(lambda env: ObservationManager(env, {"tip": tip}))
    env.world.qvel[:, 6] = 20
    observations = idle(env, 2)[0]
    np.testing.assert_allclose(
        observations[0], plain_mujoco(env.world, 0)[1].body("tip").xpos, 1e-6
    )


@pytest.mark.parametrize(
    ("layout", "order", "names"),
    [
        ("frames", "newest_first", "a b a@t-1 b@t-1"),
        ("terms", "oldest_first", "a@t-1 a b@t-1 b"),
    ],
)
def test_the_history_layout_is_a_choice_and_the_names_say_which(layout, order, names):
    """mjlab 295 and 392."""

    def declare(env):
        cfg = {"a": {"fn": lambda: env.episode_length}, "b": {"fn": lambda: -env.episode_length}}
        ObservationManager(env, cfg, history_len=2, history_layout=layout, history_order=order)

    env = started(declare, RAIL)
    assert env.managers[0].column_names == names.split()
    columns = dict(zip(names.split(), idle(env, 2)[0][0], strict=True))
    assert columns == {"a": 2, "b": -2, "a@t-1": 1, "b@t-1": -1}


def test_joints_are_bound_and_labelled_by_name():
    """Isaac Lab 4383, TienKung-Lab 26."""

    def declare(env):
        pose = {"elbow": 0.25, "shoulder": -1}
        arm = PositionActionManager(env, list(pose), kp=1, default_pos=pose)
        ObservationManager(env, {"q": {"fn": arm.get_dofs_position}})

    env = started(declare, ROBOT)
    assert env.managers[1].column_names == ["q.elbow", "q.shoulder"]
    assert env.reset()[0][0].tolist() == [0.25, -1]


class Normalised(ManagedEnvironment):
    def config(self):
        self.policy = ObservationManager(self, {"x": {"fn": terms.joint_pos, "normalize": True}})


def test_the_normaliser_travels_with_the_environment_and_applies_on_the_robot():
    """Isaac Lab 3836 and 624."""
    env = Normalised(spec(RAIL), dt=1)
    env.reset()
    seen = [0] + [env.step([[1]]) and env.world.qpos[0, 0] for _ in range(4)]
    on_robot = pickle.loads(pickle.dumps(env)).policy.get_observations({"x": 10.0})
    assert on_robot[0, 0] == pytest.approx((10 - np.mean(seen)) / np.std(seen))


@pytest.mark.parametrize("fill", ["zeros", "first"])
def test_the_robot_fills_and_clears_its_history_as_training_does(fill):
    """rl_sar 177."""
    env = clocked(history_fill=fill)
    for _ in range(2):
        trained = [env.reset()[0], idle(env)[0], idle(env)[0]]
        np.testing.assert_array_equal(
            [env.policy.get_observations({"t": t}) for t in (1, 2, 3)], trained
        )


def test_a_nan_reward_ends_that_episode_and_reaches_no_output():
    """mjlab 520, MuJoCo Playground 240."""
    cfg = {
        "bad": {
            "fn": lambda env: np.where(env.episode_length == [9, 2, 9], np.nan, 1),
            "weight": 100,
        }
    }
    _, rewards, terminated, truncated, info = idle(clocked(lambda env: RewardManager(env, cfg)), 2)
    assert rewards.tolist() == [1, 0, 1] and not terminated.any()
    assert truncated.tolist() == [False, True, False]
    assert info["fault"].tolist() == [None, "reward term 'bad' is not finite", None]
    assert info["episode_rewards"]["bad"][1] == 1
