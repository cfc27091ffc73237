import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from support import assert_identical, haltere
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboardX.record_writer import RecordWriter

from haltere.deploy import Controller
from haltere.learn import batches
from haltere.learn.progress import curves
from haltere.learn.runs import Run, claiming
from haltere.learn.settings import Settings
from haltere.learn.training import generator_states, restore_generators

TINY = "num_envs = 8\nvideo_seconds = 0\ncheckpoint_seconds = 0\n"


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
        process.kill()  # with the folder's lock in its hands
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
        ("[env]\niterations = 5", "iterations is a setting of the training: put it above"),
        ("[env]\nnum_envs = 5", "num_envs is a setting of the training"),
        ("[env]\ndevice = 'warp-cpu'", "device is a setting of the training"),
        ("[env]\nnum_thread = 1", "under [env] 'num_thread'; did you mean 'num_threads'"),
        ("[env]\nautoreset_mode = 'NextStep'", "remove autoreset_mode from [env]"),
        ("num_threads = 1", "num_threads is an argument of the task: put it under [env]"),
    ],
)
def test_a_bad_setting_is_named_and_leaves_no_run(text, message):
    assert message in haltere("train", "CartPole-v0", "--out", "r", *configured(text))
    assert not Path("r").exists()


def test_a_task_may_take_any_key_out_of_its_keywords():
    Path("t.py").write_text(
        "from haltere.robots.cartpole import CartPole\n"
        "class T(CartPole):\n"
        "    def __init__(self, **kw):\n"
        "        kw.pop('gamma')\n"
        "        super().__init__(**kw)\n"
    )
    config = configured(f"{TINY}iterations = 1\n[env]\ngamma = 3")
    assert haltere("train", "t.py", "--out", "r", *config) is None


def test_a_folder_that_is_being_trained_cannot_be_resumed(solved):
    with claiming(Path(shutil.copytree(solved, "r"))):
        assert "another training is using r" in haltere("train", "--out", "r", "--resume")


def test_a_new_folder_that_is_being_trained_is_refused():
    with claiming(Path("r")):
        error = haltere("train", "CartPole-v0", "--out", "r", *configured(TINY))
    assert "another training is using r" in error


def test_a_run_that_appears_while_the_batch_is_built_is_left_alone(monkeypatch):
    theirs = Run(Path("r"), "Reach-v0", Settings())
    monkeypatch.setattr(batches, "require_training_fits", lambda *_, **__: theirs.save())
    assert "add --resume" in haltere("train", "CartPole-v0", "--out", "r", *configured(TINY))
    assert Run.open(Path("r")) == theirs


FULL = Path("/dev/full")  # a device that answers every write as a full disk does
needs_full = pytest.mark.skipif(not FULL.exists(), reason="needs /dev/full")


def one_more_iteration():
    return haltere("train", "--out", "r", "--resume", *configured("iterations = 41"))


@needs_full
@pytest.mark.parametrize(
    ("name", "last"),
    [
        ("run.json", 40),
        ("checkpoints/000000041.npz", 40),
        ("curves.png", 41),
        ("videos/000000041.mp4", 41),
    ],
)
def test_a_full_disk_names_the_file_and_the_last_checkpoint_stands(solved, name, last):
    file = Path(shutil.copytree(solved, "r"), name)
    file.with_name(f".{os.getpid()}.{file.name}").symlink_to(FULL)
    error = one_more_iteration()
    assert "No space left on device" in error and error.endswith(f"{file}'")
    assert len(Run.open(Path("r")).last_checkpoint()["history"]["steps"]) == last


@needs_full
def test_a_full_disk_names_tensorboards_file(solved, monkeypatch):
    shutil.copytree(solved, "r")
    monkeypatch.setattr(curves, "RecordWriter", lambda _: RecordWriter(str(FULL)))
    assert "No space left on device: 'r/tensorboard/events." in one_more_iteration()


def test_tensorboard_forgets_what_came_after_the_checkpoint_that_is_resumed():
    for first, value in (1, 0.0), (3, 1.0):
        events = curves.EventFile(Path("t"), first)
        for iteration in range(first, 5):
            events.add(iteration, {"reward": value})
        events.close()
    rewards = EventAccumulator("t").Reload().Scalars("Train/reward")
    assert [(event.step, event.value) for event in rewards] == [(1, 0), (2, 0), (3, 1), (4, 1)]


@pytest.fixture
def cuda_generator(monkeypatch):
    """A generator of the CPU that stands in for a GPU's."""
    generator = torch.Generator()
    monkeypatch.setattr(torch.cuda, "get_rng_state", generator.get_state)
    monkeypatch.setattr(torch.cuda, "set_rng_state", generator.set_state)
    return generator


def test_a_checkpoint_restores_the_cuda_generator(cuda_generator):
    run = Run(Path(), "CartPole-v0", Settings())
    run.add_checkpoint(1, generator_states("cuda"))
    drawn = torch.rand(3, generator=cuda_generator)
    restore_generators(run.last_checkpoint(), "cuda")
    assert torch.equal(torch.rand(3, generator=cuda_generator), drawn)


def test_a_checkpoint_without_a_cuda_generator_leaves_it_alone(cuda_generator):
    before = cuda_generator.get_state()
    restore_generators({"torch": torch.get_rng_state()}, "cuda")
    assert torch.equal(cuda_generator.get_state(), before)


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
