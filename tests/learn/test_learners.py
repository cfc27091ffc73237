"""Recurrent policies, distillation and SAC: each learns, resumes, plays and exports."""

import functools
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import assert_identical, haltere

from haltere import ObservationManager, terms
from haltere.deploy import Controller
from haltere.learn import export
from haltere.learn.batches import settings_for
from haltere.learn.loading import load_trained
from haltere.learn.memory import require_learner_fits
from haltere.learn.runs import Run
from haltere.learn.settings import Settings
from haltere.learn.teacher import Teacher
from haltere.learn.training import Trainer
from haltere.robots.cartpole import CartPole
from haltere.robots.reach import Reach


class Blind(CartPole):
    """Only the critic sees the velocities."""

    def config(self):
        super().config()
        self.managers.remove(*self.managers_of(ObservationManager))
        position = {"position": {"fn": terms.joint_pos}}
        ObservationManager(self, position)
        velocity = {"velocity": {"fn": terms.joint_vel, "normalize": True}}
        ObservationManager(self, position | velocity, "critic")


BLIND = f"{__file__}:Blind"
TINY = {"num_envs": 4, "steps_per_env": 6, "hidden": [8]}
LEARNERS = {
    "gru": {"recurrent": "gru", "recurrent_size": 4, "epochs": 1},
    "lstm": {"recurrent": "lstm", "recurrent_size": 4, "epochs": 1},
    "sac": {"algorithm": "sac", "warmup_steps": 30, "replay_size": 40, "updates": 3},
    "student": {"teacher": "unread", "recurrent": "lstm", "recurrent_size": 4},
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@functools.cache
def recurrent_teacher():
    settings = Settings.of(TINY | LEARNERS["gru"] | {"actor_group": "critic"})
    actor = Trainer(Blind(num_envs=4), settings).runner.alg.get_policy()
    return Teacher(settings, actor.state_dict(), {})


def trainer_of(name, **arguments):
    teacher = recurrent_teacher() if name == "student" else None
    env = Blind(num_envs=4, num_threads=1, **arguments)
    return Trainer(env, Settings.of(TINY | LEARNERS[name]), teacher=teacher)


def train(env, out, *arguments, **settings):
    settings = {"video_seconds": 0} | settings
    sets = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    return haltere("train", *filter(None, [env]), "--out", out, *arguments, *sets)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "teacher"
    assert train(BLIND, run, actor_group="critic", iterations=2, **TINY) is None
    return run


@pytest.mark.parametrize(("name", "stop"), [*((name, 2) for name in LEARNERS), ("sac", 1)])
def test_a_learner_resumes_exactly(name, stop):
    whole = trainer_of(name, max_episode_steps=20)
    run = Run(Path(), "", Settings())
    for _ in range(stop):  # SAC is still warming up after one, and its buffer wraps in the second
        whole.iterate()
    run.add_checkpoint(stop, whole.get_state())
    expected = [whole.iterate() for _ in range(2)]
    resumed = trainer_of(name, max_episode_steps=20)
    assert resumed.set_state(run.last_checkpoint())
    assert [resumed.iterate() for _ in range(2)] == expected
    weights = (each.runner.alg.get_policy().state_dict() for each in (whole, resumed))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_an_edited_task_empties_the_replay_buffer():
    trainer = trainer_of("sac")
    trainer.iterate()
    edited = trainer.get_state() | {"tuning": {"managers": []}}
    assert not trainer.set_state(edited)
    assert trainer.runner.alg.storage.size == 0


def test_playing_leaves_the_training_as_it_was():
    played, left = trainer_of("lstm"), trainer_of("lstm")
    played.iterate()
    state = played.get_state()
    env = Blind(num_envs=1)
    env.evaluate(played.policy(env), episodes=1, max_steps=3)
    left.set_state(state)
    assert_identical(*(each.get_state()["carried"]["actor"][0].numpy() for each in (played, left)))


@pytest.mark.parametrize("name", ["gru", "sac", "student"])
def test_the_export_acts_as_the_played_policy_across_episodes(name):
    trainer = trainer_of(name)
    trainer.iterate()
    controller = Controller(export(trainer.runner, "e"))
    env = Blind(num_envs=2, max_episode_steps=4, autoreset_mode="SameStep")
    policy = trainer.policy(env)
    seen, _ = env.reset(seed=0)
    for step in range(10):
        if step == 2:  # the other environment's new episode must not clear this one's memory
            seen, _ = env.reset([1])
        targets = controller.step({"joint_pos": env.world.joint_pos()[0]})
        actions = policy(seen)
        np.testing.assert_allclose(targets, 10 * actions[0].clip(-1, 1), atol=1e-5)
        seen, _, terminated, truncated, _ = env.step(actions)
        if terminated[0] or truncated[0]:
            controller.reset()


def test_a_student_comes_to_act_as_its_teacher():
    settings = Settings(actor_group="policy", hidden=[8], normalize=False)
    actor = Trainer(CartPole(num_envs=4), settings).runner.alg.get_policy()
    student = Trainer(
        CartPole(num_envs=16),
        Settings.of(
            {"teacher": "unread", "hidden": [8], "steps_per_env": 6, "learning_rate": 0.02}
        ),
        teacher=Teacher(settings, actor.state_dict(), {}),
    )
    errors = [student.iterate()["Loss/behavior"] for _ in range(15)]
    assert errors[-1] < errors[0] / 4


def test_sac_keeps_within_max_action():
    settings = Settings.of(TINY | LEARNERS["sac"] | {"max_action": 0.25, "init_std": 3})
    trainer = Trainer(CartPole(num_envs=4), settings)
    trainer.iterate()
    assert 0.2 < trainer.get_state()["carried"]["replay"]["actions"].abs().max() <= 0.25


def test_a_student_does_not_need_its_teachers_folder_again(teacher):
    shutil.copytree(teacher, "t")
    assert train(BLIND, "whole", teacher="t", iterations=2, **TINY) is None
    assert train(BLIND, "cut", teacher="t", iterations=1, **TINY) is None
    shutil.rmtree("t")
    assert train(BLIND, "cut", "--resume", iterations=2) is None
    policies = [load_trained(Path(run), BLIND, 1).trainer.policy() for run in ("whole", "cut")]
    assert_identical(*(policy(np.ones((1, 2), np.float32)) for policy in policies))


def test_a_teacher_keeps_the_statistics_that_it_was_trained_under(teacher):
    assert train(BLIND, "s", teacher=teacher, iterations=1, **TINY) is None
    runs = Run.open(teacher), Run.open(Path("s"))
    theirs, ours = (run.last_checkpoint()["statistics"]["critic"]["velocity"] for run in runs)
    np.testing.assert_allclose(ours["mean"], theirs["mean"], atol=1e-9)


def test_a_teacher_plays_on_the_group_that_it_was_trained_on(teacher):
    env, trainer = load_trained(teacher, BLIND, 2)
    seen, info = env.reset(seed=0)
    critic = {"critic": torch.as_tensor(info["observations"]["critic"])}
    expected = trainer.runner.alg.get_policy()(critic).detach()
    np.testing.assert_allclose(trainer.policy()(seen), expected)


def test_exporting_a_teacher_says_that_it_needs_more_readings(teacher, capsys):
    assert haltere("export", teacher, "--env", BLIND, "--out", "e") is None
    assert "sees the group 'critic'" in capsys.readouterr().err
    assert list(Controller("e").inputs) == ["joint_pos", "joint_vel"]


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPole-v0", {}, "unknown observation group 'critic'"),
        (BLIND, {"teacher_group": "policy"}, r"critic.terms was"),
        (BLIND, {"env.dt": 0.04}, "dt was 0.02 and is 0.04"),
    ],
)
def test_a_teacher_that_does_not_fit_is_refused(teacher, env, settings, message):
    assert message in train(env, "s", teacher=teacher, num_envs=4, **settings)
    assert not Path("s").exists()


def test_a_run_keeps_its_algorithm(teacher):
    assert "algorithm is ppo in this run" in train(BLIND, teacher, "--resume", algorithm="sac")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"algorithm": "dqn"}, "unknown algorithm 'dqn'"),
        ({"algorithm": "sac", "lam": 0.9}, "lam is a setting of ppo, and the algorithm is sac"),
        ({"algorithm": "sac", "recurrent": "gru"}, "recurrent is a setting of ppo and distil"),
        ({"algorithm": "sac", "replay_size": 100}, "at least 4,096"),
        ({"algorithm": "ppo", "teacher": "t"}, "teacher is a setting of distillation"),
        ({"algorithm": "distillation"}, "needs a teacher"),
        ({"teacher": "t", "gamma": 0.9}, "gamma is a setting of ppo and sac"),
        ({"teacher": "t", "steps_per_env": 25}, "a multiple of the other"),
        ({"tau": 0.5}, "tau is a setting of sac"),
        ({"recurrent": True}, "choose from 'none', 'gru', 'lstm'"),
        ({"recurrent_size": 8}, "needs a recurrent policy"),
        ({"recurrent": "gru", "num_envs": 2}, "recurrent policy's mini_batches"),
    ],
)
def test_a_setting_that_the_algorithm_cannot_honour_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        settings_for(CartPole, given)


def test_a_tasks_settings_for_one_algorithm_do_not_reach_another():
    class Mine(CartPole):
        training_settings = {"lam": 0.5, "num_envs": 7, "gamma": 0.5, "sac": {"tau": 0.25}}

    settings = settings_for(Mine, {"algorithm": "sac"})
    assert (settings.num_envs, settings.gamma, settings.tau) == (64, 0.5, 0.25)


def test_a_recurrent_policy_refuses_images():
    with pytest.raises(ValueError, match="cannot read the image"):
        Trainer(Reach(num_envs=4), Settings(recurrent="gru"))


def test_the_memory_check_counts_the_replay_buffer(monkeypatch):
    monkeypatch.setattr("haltere._util.checks.MEMORY", 2**30)
    require_learner_fits(Settings.of({"algorithm": "sac"}), 64, 100, 12, 0)
    with pytest.raises(ValueError, match="a replay buffer of 2,000,000 steps"):
        require_learner_fits(Settings(algorithm="sac", replay_size=2 * 10**6), 64, 100, 12, 0)
