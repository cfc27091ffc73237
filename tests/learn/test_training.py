import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
import pytest
from support import assert_identical
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from haltere.cli import main
from haltere.deploy import Controller
from haltere.learn.runs import Run

TINY = "num_envs = 8\nvideo_seconds = 0\ncheckpoint_seconds = 0\n"


def haltere(*arguments):
    """`None`, or the error."""
    with pytest.raises(SystemExit) as exit:
        main(list(map(str, arguments)))
    return exit.value.code or None


def configured(text):
    Path("c.toml").write_text(text, "utf-8-sig", newline="\r\n")
    return "--config", "c.toml"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "$a [b] é"
    assert haltere("train", "CartPole-v0", "--out", run) is None
    return run


def test_the_cart_pole_is_solved_played_and_exported(solved):
    assert haltere("play", solved, "--out", "p", "--seconds", 0.2, "--video") is None
    assert json.loads(Path("p/summary.json").read_text())["scores"]["Mean return"] > 490
    assert Path("p/figure.png").exists() and (solved / "curves.png").exists()
    for film in "p/video.mp4", *(solved / "videos").iterdir():
        with av.open(str(film)) as video:
            assert sum(1 for _ in video.decode()) >= 5
    rewards = EventAccumulator(str(solved / "tensorboard")).Reload().Scalars("Train/reward")
    assert [event.step for event in rewards] == list(range(1, 41))
    assert haltere("export", solved, "--out", "e") is None
    assert Controller("e").step({"joint_pos": [0, 0.1], "joint_vel": [0, 0]}) > 1  # under the pole


def test_a_killed_run_resumes_to_the_very_same_result():
    arguments = "train", "CartPole-v0", *configured(f"{TINY}iterations = 12"), "--out"
    command = [sys.executable, "-c", "from haltere.cli import main; main()", *arguments, "killed"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(Path().glob("killed/checkpoints/0*"))) < 3:
            time.sleep(0.01)
        process.kill()
    assert int(Run.open(Path("killed")).checkpoints()[-1].stem) < 12
    assert haltere("train", "--out", "killed", "--resume") is haltere(*arguments, "whole") is None
    states = [Run.open(Path(name)).last_checkpoint() for name in ("killed", "whole")]
    np.testing.assert_array_equal(*(state["history"]["reward"] for state in states))
    assert_identical(*(state["env"] for state in states))
    assert len(Run.open(Path("whole")).checkpoints()) == 3


def test_minutes_extend_a_run_and_nothing_overwrites_one(solved):
    shutil.copytree(solved, "r")
    assert "add --resume" in haltere("train", "CartPole-v0", "--out", "r")
    assert "cannot change" in haltere("train", "--out", "r", "--resume", "--seed", 1)
    assert haltere("train", "--out", "r", "--resume") is None
    assert Run.open(Path("r")).checkpoints()[-1].stem == "000000040"
    assert (
        haltere(
            "train", "--out", "r", "--resume", "--minutes", 1e-3, *configured("video_seconds=0")
        )
        is None
    )
    assert Run.open(Path("r")).checkpoints()[-1].stem == "000000041"


def test_a_run_never_names_code_to_run():
    Path("t.py").write_text("from haltere.robots.cartpole import CartPole\nclass T(CartPole): pass")
    assert haltere("train", "t.py", "--out", "r", *configured(f"{TINY}iterations = 1")) is None
    for command in (
        ["play", "r"],
        ["export", "r", "--out", "e"],
        ["train", "--out", "r", "--resume"],
    ):
        assert "--env t.py" in haltere(*command)
    assert haltere("export", "r", "--out", "e", "--env", "t.py:T") is None
    assert "does not fit" in haltere("play", "r", "--env", "Quadruped-v0")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gama = 1", "did you mean 'gamma'"),
        ("gamma = 2", "at most 1"),
        ("hidden = 64", "list"),
        ("gamma: 1", "not TOML"),
        ("num_envs = 1_000_000\nsteps_per_env = 1000", "steps_per_env"),
        ("[env]\ndt = 0.013", "not a multiple"),
    ],
)
def test_a_bad_setting_is_named_and_leaves_no_run(text, message):
    assert message in haltere("train", "CartPole-v0", "--out", "r", *configured(text))
    assert not Path("r").exists()


def test_a_task_with_no_reward_is_refused():
    assert "pays no reward" in haltere("train", "FlyTurn-v0", "--out", "r", "--num-envs", 2)


def later(file):
    with np.load(file) as saved:
        arrays = dict(saved)
    tree = arrays["tree"].tobytes().replace(b'version": 1', b'version": 7', 1)
    np.savez(file, **arrays | {"tree": np.frombuffer(tree, np.uint8)})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda f: f.write_bytes(f.read_bytes()[:-500]), "damaged"),
        (lambda f: f.write_bytes(b""), "damaged"),
        (lambda f: f.write_bytes(f.read_bytes()[:300] + b"\xff" + f.read_bytes()[301:]), "damaged"),
        (lambda f: np.savez(f, tree=np.array([print])), "damaged"),
        (later, "format_version 7"),
        (lambda f: (f.parents[1] / "run.json").write_text('{"format_version": 2}'), "version 2"),
        (lambda f: (f.parents[1] / "run.json").write_text("{"), "damaged"),
    ],
)
def test_a_damaged_or_later_run_is_refused(solved, edit, message):
    edit(Run.open(Path(shutil.copytree(solved, "r"))).checkpoints()[-1])
    assert message in haltere("play", "r") and message in haltere("train", "--out", "r", "--resume")


def test_without_torch_the_commands_say_what_to_install(solved, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for command in ["train", "CartPole-v0", "--out", "r"], ["play", solved], ["view", solved]:
        assert "pip install 'haltere[learn]'" in haltere(*command)
    assert haltere("export", "CartPole-v0", "--out", "e") is None
