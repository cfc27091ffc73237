import abc

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from support import RAIL, Declared, assert_identical, idle, spec, started

from haltere import (
    BatchEnv,
    Entity,
    ObservationManager,
    RewardManager,
    TerminationManager,
    TorqueActionManager,
    terms,
)


class Reach(BatchEnv):
    """A task written with hooks, and no managers but its observations."""

    def __init__(self, **kwargs):
        super().__init__(spec(RAIL), dt=0.1, **kwargs)
        ObservationManager(self, {"x": {"fn": lambda: self.world.qpos}})

    def reset_state(self, envs_idx):
        self.world.qvel[envs_idx] = 1

    def compute_rewards(self):
        return self.world.qvel[:, 0]

    def compute_terminations(self):
        return self.world.qpos[:, 0] > 0.2, np.zeros(self.num_envs, bool)


def test_hooks_alone_make_a_task():
    env = Reach(num_envs=2)
    env.build()
    env.reset()
    assert env.single_action_space == gymnasium.spaces.Box(-2, 2, (1,), np.float32)
    env.step([[2], [-2]])
    observations, rewards, terminated, truncated, info = env.step([[2], [-2]])
    travel = 2 * 0.01**2 * 20 * 21 / 2  # of 20 semi-implicit Euler steps at 2 m/s²
    np.testing.assert_allclose(observations[:, 0], [0.2 + travel, 0.2 - travel], 1e-6)
    np.testing.assert_allclose(rewards, [1.4, 0.6])
    assert (terminated.tolist(), truncated.tolist(), info) == ([True, False], [False, False], {})


def test_the_time_limit_fires_on_its_own_step():
    env = started(xml=RAIL, max_episode_length_sec=0.07)
    assert [idle(env)[3][0] for _ in range(8)] == [False] * 6 + [True, False]


def test_episode_lengths_are_drawn_within_their_share():
    env = started(xml=RAIL, num_envs=500, max_episode_steps=20, max_episode_random_scaling=0.25)
    truncated = np.array([idle(env)[3] for _ in range(25)])
    assert set((truncated.argmax(axis=0) + 1).tolist()) == set(range(15, 26))


def test_stepping_needs_a_reset_first_and_after_an_end_without_autoreset():
    env = Reach(autoreset_mode=AutoresetMode.DISABLED, max_episode_steps=1)
    with pytest.raises(ResetNeeded):
        idle(env)
    env.reset()
    idle(env)
    with pytest.raises(ResetNeeded, match=r"environments \[0\]"):
        idle(env)


def test_a_fault_in_one_group_holds_every_group_and_counts_for_no_sum():
    def declare(env):
        env.broken = np.zeros(3)
        ObservationManager(env, {"t": {"fn": lambda: env.episode_length}}, history_len=2)
        ObservationManager(env, {"b": {"fn": lambda: env.broken}}, "critic")
        RewardManager(env, {"alive": {"fn": terms.is_alive, "weight": 1}}, scale_by_dt=False)

    env = started(declare, RAIL, autoreset_mode="SameStep")
    idle(env, 4)
    env.broken[1] = np.nan
    observations, rewards, _, truncated, info = idle(env)
    assert truncated.tolist() == [False, True, False] and rewards.tolist() == [1, 0, 1]
    assert info["fault"][1] == "observation term 'b' is not finite"
    assert info["final_obs"][1].tolist() == [4, 3] and observations[0].tolist() == [5, 4]
    assert info["final_info"]["episode_rewards"]["alive"][1] == 4
    assert np.isfinite(info["observations"]["critic"]).all()


def test_a_buffer_is_cleared_at_reset_and_saved():
    env = started(xml=RAIL)
    env.buffer("memory", 2)[:] = 5
    state = env.get_state()
    env.reset([1])
    assert env.buffer("memory", 2)[:, 0].tolist() == [5, 0, 5]
    env.set_state(state)
    assert (env.buffer("memory", 2) == 5).all()
    with pytest.raises(ValueError, match="buffer 'memory'"):
        env.buffer("memory", 3)


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing():
    env = started()
    idle(env, 3)
    before = env.get_state()
    other_terms = started(lambda env: ObservationManager(env, {"v": {"fn": terms.joint_vel}}))
    others = started(num_envs=2), started(dt=0.01), other_terms
    for state in *(other.get_state() for other in others), {"format_version": 1}:
        with pytest.raises(ValueError, match="does not fit"):
            env.set_state(state)
    with pytest.raises(ValueError, match="format_version 99"):
        env.set_state(before | {"format_version": 99})
    assert_identical(env.get_state(), before)


def test_a_task_without_a_policy_group_says_so():
    with pytest.raises(ValueError, match='needs an ObservationManager named "policy"'):
        started(lambda env: ObservationManager(env, {"x": {"fn": terms.joint_pos}}, "actor"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dt": 0.025}, "use 0.02 or 0.03"),
        ({"num_envs": 0}, "num_envs must be a whole number from 1"),
        ({"num_envs": 10**9}, "to 1,000,000"),
        ({"num_threads": 0}, "num_threads"),
        ({"autoreset_mode": "samestep"}, "did you mean 'SameStep'"),
        ({"keyframe": "home"}, "unknown keyframe 'home'"),
        ({"render_mode": "hologram"}, "unknown render_mode"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Declared(lambda env: None, RAIL, **arguments)


def test_misplaced_managers_and_reads_say_where_they_belong():
    with pytest.raises(RuntimeError, match=r"make the TerminationManager in config\(\)"):
        TerminationManager(started(), {})
    with pytest.raises(RuntimeError, match="read it inside a term"):
        started(lambda env: env.world)
    with pytest.raises(ValueError, match="one RewardManager"):
        started(lambda env: [RewardManager(env, {}), RewardManager(env, {})])
    with pytest.raises(ValueError, match="needs num_envs=1"):
        started().single()


def test_a_users_buffer_is_never_one_of_the_librarys():
    env = started(xml=RAIL)
    env.buffer("last_actions", 1)[:] = env.buffer("episode_length")[:] = 7
    assert not env.last_actions.any() and not env.episode_length.any()


@pytest.mark.parametrize(("mode", "step"), [("SameStep", 3), ("NextStep", 4)])
def test_a_fault_in_a_first_frame_is_reported_on_the_step_that_it_truncates(mode, step):
    def value(env):
        return np.where((env.episode_length == 0) & (env.step_count > 0), np.nan, 1)

    env = started(
        lambda env: ObservationManager(env, {"a": {"fn": value}}),
        RAIL,
        max_episode_steps=2,
        autoreset_mode=mode,
    )
    results = [idle(env) for _ in range(step)]
    assert ["fault" in result[4] for result in results] == [False] * (step - 1) + [True]
    assert results[-1][3].all()


def test_a_discarded_frame_does_not_reach_the_running_statistics():
    def declare(env):
        env.values = np.zeros((2, 3))
        ObservationManager(env, {"a": {"fn": lambda: env.values[0], "normalize": True}})
        ObservationManager(env, {"b": {"fn": lambda: env.values[1]}}, "critic")

    env = started(declare, RAIL)
    env.values[:] = [[5, 1e12, 5], [0, np.nan, 0]]
    np.testing.assert_allclose(idle(env)[0][:, 0], [3 / 6**0.5, 0, 3 / 6**0.5], 1e-6)
    assert env.managers[0].statistics["a"]["count"] == 5


def test_a_mask_of_whole_numbers_is_not_taken_for_indices():
    with pytest.raises(ValueError, match="reset_mask must hold booleans"):
        started().reset(options={"reset_mask": np.array([0, 0, 1])})


def test_a_task_may_be_abstract():
    class Abstract(Reach, abc.ABC):
        @abc.abstractmethod
        def goal(self): ...

    with pytest.raises(TypeError, match="abstract"):
        Abstract()


def test_a_reading_taken_in_config_says_to_pass_the_function():
    for read in (
        lambda env: Entity(env, "base").pos,
        lambda env: TorqueActionManager(env).get_dofs_force(),
    ):
        with pytest.raises(RuntimeError, match="a function and not its result"):
            started(read)
