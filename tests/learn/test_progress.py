"""A training shows its task's metrics, as means over the steps of each iteration."""

import contextlib
import io
import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import haltere
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from haltere.learn.progress.curves import save_curves
from haltere.learn.runs import Run
from haltere.learn.settings import Settings
from haltere.learn.training import Trainer

TASK = """
import math
from haltere import CurriculumManager, MetricsManager
from haltere.robots.cartpole import CartPole

class Measured(CartPole):
    training_settings = {"num_envs": 4, "steps_per_env": 5, "iterations": 3, "video_seconds": 0}

    def config(self):
        super().config()
        MetricsManager(self, {
            "age [$x$]": {"fn": lambda: self.episode_length * 1.0, "unit": "steps"},
            "clock": {"fn": lambda: self.episode_length * 0.0 + self.step_count, "unit": "steps"},
            "never": {"fn": lambda: self.episode_length * math.nan},
        })
        CurriculumManager(self, {"level": {"fn": lambda envs_idx: 7}})
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured")
    (folder / "t.py").write_text(TASK)
    out, err = io.StringIO(), io.StringIO()
    with contextlib.chdir(folder), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        assert haltere("train", "t.py", "--out", "r", "--set", "env.max_episode_steps=4") is None
    rows = [" ".join(line.split()) for line in out.getvalue().splitlines()]
    task = runpy.run_path(str(folder / "t.py"))["Measured"]
    return SimpleNamespace(folder=folder, rows=rows, err=err.getvalue(), task=task)


def clocks(trainer, iterations):
    return [trainer.iterate()["Metric/clock"] for _ in range(iterations)]


@pytest.mark.parametrize("limit", [3, 7, 1000])
def test_a_metric_is_the_mean_of_an_iterations_steps_however_long_the_episodes(trained, limit):
    env = trained.task(num_envs=4, max_episode_steps=limit)
    assert clocks(Trainer(env, Settings(steps_per_env=5)), 3) == pytest.approx([3, 8, 13])


def test_a_resumed_metric_leaves_out_the_steps_before_the_checkpoint(trained):
    first, second = (Trainer(trained.task(num_envs=4), Settings(steps_per_env=5)) for _ in "ab")
    first.iterate()
    second.set_state(first.get_state())
    assert clocks(second, 1) == pytest.approx([8])


def test_the_progress_line_shows_metrics(trained):
    assert "clock 3 steps" in trained.err


def test_the_final_table_shows_metrics_and_the_curriculum(trained):
    assert {"Metric: clock 13 steps", "Curriculum: level 7"} <= set(trained.rows)


def test_a_metric_without_a_value_is_left_out(trained):
    assert "Metric/never" not in Run.open(trained.folder / "r").last_checkpoint()["history"]


def test_tensorboard_has_metrics(trained):
    events = EventAccumulator(str(trained.folder / "r/tensorboard")).Reload()
    assert [event.value for event in events.Scalars("Metric/clock")] == pytest.approx([3, 8, 13])


def test_metrics_of_one_unit_share_a_panel(monkeypatch, tmp_path):
    figures = []
    monkeypatch.setattr(
        Figure, "savefig", lambda own, file, **_: (figures.append(own), file.touch())
    )
    units = {"Metric/a": "m", "Metric/b": "", "Metric/c": "m", "Metric/d": "", "Curriculum/e": "m"}
    history = dict.fromkeys(["steps", "seconds", "reward", *units], np.ones(2))
    save_curves(tmp_path / "c.png", "", history, units)
    panels = [(axes.get_title("left"), len(axes.lines)) for axes in figures[0].axes[3:]]
    assert panels == [("Metrics, m", 2), ("b", 1), ("d", 1), ("Curriculum: e, m", 1)]


def test_play_scores_metrics_over_whole_episodes(trained):
    with contextlib.chdir(trained.folder):
        assert haltere("play", "r", "--env", "t.py", "--episodes", 2, "--seconds", 0.04) is None
        scores = json.loads(Path("r/play/summary.json").read_text())["scores"]
    assert scores["Metric: age [$x$], steps"] == pytest.approx(np.mean([1, 2, 3, 4]))
