"""Runs resume exactly with a curriculum, and with metrics that they were not trained with."""

import shutil
from pathlib import Path

import pytest
from support import assert_identical, haltere

from haltere.learn.loading import load_trained
from haltere.learn.runs import Run

STORED = Path(__file__).parents[1] / "stored"
TASKS = """

class Measured(Hop):
    def config(self):
        ht.MetricsManager(self, {"height": {"fn": lambda: self.world.qpos[:, 2]}})
        super().config()


class Growing(Measured):
    def __init__(self, **kwargs):
        super().__init__(max_episode_steps=3, **kwargs)

    def config(self):
        super().config()
        self.goal = ht.CommandManager(self, (-1, 1))
        self.level = 0
        ramp = {"reward": "air", "stages": {0: 2, 20: 5}, "ramp": True}
        wider = {"command": self.goal, "limits": {"value": (-2, 2)}, "metric": "height"}
        ht.CurriculumManager(self, {
            "ramp": {"fn": ht.terms.schedule_weight, "params": ramp},
            "wider": {"fn": ht.terms.widen_range, "params": wider | {"above": 0, "episodes": 4}},
            "own": {"fn": self.promote},
        })

    def promote(self, envs_idx):
        self.level += 1
        self.goal.range["value"] = -self.height_of(envs_idx), self.goal.range["value"][1]

    def height_of(self, envs_idx):
        return self.episode_metrics()["height"][envs_idx].mean()
"""
SETTINGS = "num_envs=2\nsteps_per_env=4\nhidden=[4]\nvideo_seconds=0\n"


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    Path("task.py").write_text(Path("task.py").read_text() + TASKS)


def trained(task, folder, settings, *more):
    Path("t.toml").write_text(settings)
    assert haltere("train", f"task.py:{task}", "--out", folder, "--config", "t.toml", *more) is None
    return Run.open(Path(folder)).last_checkpoint()["env"]


def test_a_released_run_goes_on_with_its_episodes_when_metrics_are_added():
    state = trained("Measured", "run", "iterations=3", "--resume")
    assert state["buffers"]["haltere/episode_length"].max() == 24


def test_a_resumed_curriculum_ends_as_an_unbroken_one():
    whole = trained("Growing", "whole", SETTINGS + "iterations=4")
    trained("Growing", "parts", SETTINGS + "iterations=1")
    assert_identical(trained("Growing", "parts", "iterations=4", "--resume"), whole)
    assert whole["managers"][-1]["task_attributes"]["level"] >= 10  # episodes in 32 steps


def test_a_run_is_played_where_its_curriculum_stopped():
    trained("Growing", "grown", SETTINGS + "iterations=2")
    env = load_trained(Path("grown"), "task.py:Growing", 3, print).env
    assert env.reward_manager["air"].weight == pytest.approx(2 + 3 * 8 / 20, abs=0.31)
    assert env.goal.range["value"][1] == 1.1
