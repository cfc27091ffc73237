import csv
import os
from pathlib import Path

import numpy as np
import pytest
from hardware import Arm
from support import haltere

from haltere import deploy
from haltere.deploy import Controller
from haltere.learn import export

ORDER = ["wrist", "shoulder", "elbow"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return export(Arm(), tmp_path_factory.mktemp("export") / "arm")


def control(controller, steps):
    for step in range(steps):
        controller.observe({"joint_pos": [step, 2, 3], "joint_vel": [4, 5, 6]}, time=step / 50)
        targets = controller.act([0.1, 0.2, 0.3])
    return targets


def test_each_reading_is_logged_under_its_joints_name(folder, tmp_path):
    controller = Controller(folder, joint_order=ORDER, log=tmp_path / "log.csv")
    targets = control(controller, 30)
    controller.close()
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    last = {name: float(cell) for name, cell in rows[-1].items()}
    assert (len(rows), last["time"]) == (30, 29 / 50)
    assert [last[f"joint_pos/{joint}"] for joint in ORDER] == [29, 2, 3]
    assert [last[f"targets/{joint}"] for joint in ORDER] == targets.tolist()


def test_a_controllers_log_is_compared_as_it_is(folder, tmp_path, capsys):
    env, controller = Arm(), Controller(folder, log=tmp_path / "log.csv")
    env.reset(seed=0)
    for step in range(200):
        readings = {"joint_pos": env.world.qpos[0], "joint_vel": env.world.qvel[0]}
        controller.observe(readings, time=step * env.dt)
        controller.act(action := 0.5 * np.sin(step * np.array([0.1, 0.17, 0.23])))
        env.step([action])
    controller.close()
    task = f"{Path(__file__).parents[1] / 'hardware.py'}:Arm"
    assert haltere("compare", task, tmp_path / "log.csv", "--out", tmp_path / "a.png") is None
    row = next(line for line in capsys.readouterr().out.splitlines() if "joint_pos/elbow" in line)
    assert float(row.split()[3]) < 1e-5


def test_an_older_log_is_not_replaced(folder, tmp_path):
    (tmp_path / "log.csv").write_text("mine")
    with pytest.raises(FileExistsError):
        Controller(folder, log=tmp_path / "log.csv")


def test_a_disk_that_never_answers_costs_rows_only(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(deploy, "_BACKLOG", 1000)
    os.mkfifo(tmp_path / "stuck")
    controller = Controller(folder, log=tmp_path / "stuck")
    np.testing.assert_array_equal(control(controller, 500), control(Controller(folder), 500))
    assert controller.log.lost == 400
    controller.close()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs Linux's full device")
def test_a_full_disk_costs_rows_only(folder):
    controller = Controller(folder, log="/dev/full")
    np.testing.assert_array_equal(control(controller, 50), control(Controller(folder), 50))
    controller.close()
    assert (controller.log.lost, "No space" in str(controller.log.error)) == (50, True)
