"""Metrics: their means, and that they change nothing else."""

import copy

import numpy as np
import pytest
from support import RAIL, assert_identical, idle, started

from haltere import (
    CommandManager,
    Entity,
    EventManager,
    MetricsManager,
    RewardManager,
    VelocityCommandManager,
    terms,
)
from haltere.inspection.description import describe
from haltere.inspection.spec_tables import spec_tables


def clock(env, gain=1.0):
    return gain * env.episode_length


def measured(cfg, **kwargs):
    return started(lambda env: MetricsManager(env, cfg), RAIL, max_episode_steps=4, **kwargs)


def test_each_episode_ends_with_its_own_mean():
    env = measured({"clock": {"fn": clock}})
    for steps in 4, 5:  # the second episode starts with a step that only resets
        info = idle(env, steps)[4]
        assert info["episode_metrics"]["clock"].tolist() == [2.5] * 3
        assert info["episode_metrics"]["_clock"].all()


def test_a_task_without_metrics_or_a_curriculum_has_neither_in_its_info():
    assert idle(started(xml=RAIL, max_episode_steps=1))[4] == {}


def test_a_metric_sees_the_command_that_the_rewards_see():
    def declare(env):
        command = CommandManager(env, (0, 1), resample_time_sec=0.01)
        MetricsManager(env, {"goal": {"fn": command.observation}})
        RewardManager(env, {"goal": {"fn": command.observation, "weight": 1}}, scale_by_dt=False)

    info = idle(started(declare, RAIL, max_episode_steps=4), 4)[4]
    np.testing.assert_allclose(4 * info["episode_metrics"]["goal"], info["episode_rewards"]["goal"])


def patchy(env):
    return np.where(env.episode_length <= [4, 2, 0], env.episode_length, [0, np.inf, np.nan])


def test_values_that_are_not_finite_are_left_out():
    info = idle(measured({"patchy": {"fn": patchy}}), 4)[4]
    assert info["episode_metrics"]["patchy"].tolist() == [2.5, 1.5, 0]
    assert info["episode_metrics"]["_patchy"].tolist() == [True, True, False]
    assert "fault" not in info


def test_a_copy_goes_on_with_the_episodes_mean():
    env = measured({"clock": {"fn": clock}})
    idle(env, 2)
    assert idle(copy.deepcopy(env), 2)[4]["episode_metrics"]["clock"].tolist() == [2.5] * 3


def test_a_state_does_not_undo_the_edit_of_a_metric():
    old, new = (measured({"clock": {"fn": clock, "params": {"gain": g}}}) for g in (1, 10))
    idle(old, 2)
    new.set_state(old.get_state())
    assert idle(new, 2)[4]["episode_metrics"]["clock"].tolist() == [35] * 3


def test_metrics_that_are_made_first_renumber_no_other_manager():
    def plain(env):
        CommandManager(env, (0, 1))
        EventManager(env, {"wait": {"fn": lambda envs_idx: None, "interval_sec": (0.01, 0.1)}})
        RewardManager(env, {"clock": {"fn": clock, "weight": 1}})

    def with_metrics(env):
        MetricsManager(env, {"clock": {"fn": clock}})
        plain(env)

    old, new = started(plain, RAIL), started(with_metrics, RAIL)
    idle(old, 3)
    new.set_state(old.get_state())
    idle(old), idle(new)
    state = new.get_state()
    del state["metric_terms"]
    assert_identical(state, old.get_state())


def test_two_managers_cannot_share_a_name():
    def declare(env):
        MetricsManager(env, {"clock": {"fn": clock}})
        MetricsManager(env, {"clock": {"fn": clock}})

    with pytest.raises(ValueError, match="two metric terms named 'clock'"):
        started(declare, RAIL)


def test_the_velocity_errors_are_in_the_robots_own_axes():
    def declare(env):
        env.robot = Entity(env, "base")
        speeds = {"lin_vel_x": (3, 3), "lin_vel_y": (4, 4), "ang_vel_z": (-1, -1)}
        env.command = VelocityCommandManager(env, speeds)

    env = started(declare)
    env.world.qpos[:, 3:7] = np.sqrt(0.5), 0, 0, np.sqrt(0.5)  # facing the world's y
    env.world.qvel[:, :6] = 0, 3, 7, 0, 0, 0.5
    env.world.forward()
    np.testing.assert_allclose(terms.velocity_error(env.robot, env.command), 4)
    np.testing.assert_allclose(terms.velocity_error_standing_still(env.command), 5)
    np.testing.assert_allclose(terms.yaw_rate_error(env.robot, env.command), 1.5)


def test_the_spec_lists_metrics_with_their_units():
    env = measured({"age": {"fn": clock, "unit": "steps", "doc": "How old."}})
    tables = {table.title: table for table in spec_tables(describe(env) | {"name": "task"})}
    assert tables["Metrics"].rows == [["age", "steps", "How old. (gain=1)"]]
