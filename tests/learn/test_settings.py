from pathlib import Path

import pytest
from support import haltere

from haltere.learn.batches import settings_for
from haltere.learn.given import from_command_line
from haltere.learn.runs import Run
from haltere.robots.cartpole import CartPole


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("assignment", "table"),
    [
        ("hidden=[128, 128]", {"hidden": [128, 128]}),
        ("gamma = 0.97", {"gamma": 0.97}),
        ("gamma=.5", {"gamma": 0.5}),
        ("device=warp-cpu", {"device": "warp-cpu"}),
        ("env.file=a=b/é.xml", {"env": {"file": "a=b/é.xml"}}),
        ("env.name='7'", {"env": {"name": "7"}}),
        ("env.flag=False", {"env": {"flag": False}}),
        ("env.terrain.rows=3", {"env": {"terrain": {"rows": 3}}}),
    ],
)
def test_set_reads_toml_or_a_bare_word(assignment, table):
    assert from_command_line([assignment], {}) == table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "gamma"], "needs KEY=VALUE"),
        (["--set", "env.=1"], "needs KEY=VALUE"),
        (["--set", "gama=0.9"], "did you mean 'gamma'"),
        (["--set", "hidden=[8,"], "not a TOML value"),
        (["--set", "seed=1\ngamma=0"], "not a TOML value"),
        (["--set", "gamma=high"], "gamma must be"),
        (["--set", "env.dt=None"], "TOML has no None"),
        (["--set", "env.day=2020-01-01"], "may hold only numbers"),
        (["--set", "num_threads=1"], "--set env.num_threads="),
        (["--set", "seed=1", "--seed", "2"], "seed is given twice"),
        (["--set", "env={dt=1}", "--set", "env.dt=2"], "overlap"),
    ],
)
def test_a_bad_set_is_refused(arguments, message):
    assert message in haltere("train", "CartPole-v0", "--out", "r", *arguments)
    assert not Path("r").exists()


def test_set_overrules_a_file_key_by_key():
    Path("c.toml").write_text("gamma = 0.5\niterations = 1\n[env]\nnum_threads = 1\n")
    changes = "gamma=0.7", "env.max_episode_steps=9", "video_seconds=0", "num_envs=4"
    sets = [part for change in changes for part in ("--set", change)]
    assert haltere("train", "CartPole-v0", "--out", "r", "--config", "c.toml", *sets) is None
    assert haltere("train", "--out", "r", "--resume", *sets, "--set", "iterations=2") is None
    settings = Run.open(Path("r")).settings
    assert (settings.gamma, settings.iterations) == (0.7, 2)
    assert settings.env == {"num_threads": 1, "max_episode_steps": 9}


def test_training_settings_are_merged_along_the_bases():
    class Base(CartPole):
        training_settings = {"hidden": (8, 8), "env": {"num_threads": 1}, "seed": 3}

    class Mine(Base):
        training_settings = {"env": {"max_episode_steps": 5}, "seed": 4, "gamma": 0.1}

    settings = settings_for(Mine, {"gamma": 0.5})
    assert (settings.iterations, settings.hidden, settings.seed) == (40, [8, 8], 4)
    assert (settings.gamma, settings.env) == (0.5, {"num_threads": 1, "max_episode_steps": 5})


def test_a_mistake_in_training_settings_names_its_class():
    class Mine(CartPole):
        training_settings = {"gama": 0.9}

    with pytest.raises(ValueError, match=r"Mine\.training_settings: unknown setting 'gama'"):
        settings_for(Mine, {})
