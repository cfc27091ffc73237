import copy
import json
from pathlib import Path

import hardware
import mujoco
import numpy as np
import pytest
from hardware import Arm, hidden, run, save, scaled, shifted, wandering
from support import haltere

from haltere import EventManager, terms
from haltere.learn.loading import load_trained

TASK = f"{Path(hardware.__file__)}:Arm"
TRUE = {
    "armature": [0.03, 0.02, 0.005],
    "damping": [0.4, 0.2, 0.1],
    "frictionloss": [0.3, 0.15, 0.05],
}
WAVES = wandering(np.array([0.3, -0.5, 0.2]), 0.8)
JOINTS = "shoulder", "elbow", "wrist"


def robots_log(policy=WAVES, seconds=9):
    model = hidden(Arm(), **TRUE, kp=0.8, max_force=[20, 3, 20])
    return shifted(run(Arm(), model, policy, seconds, delay=0.012), "joint_pos/elbow", 0.02)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    haltere("fit", TASK, save(robots_log(), folder / "log.csv"), "--out", folder / "fitted.json")
    return folder / "fitted.json"


def test_hidden_parameters_are_found(fitted):
    content = json.loads(fitted.read_text())
    assert content["held_out"]["after"] < content["held_out"]["before"] / 10
    assert content["delay"]["value"] == pytest.approx(0.012, abs=5e-4)
    for i, joint in enumerate(JOINTS[:2]):
        found = {key: entry["value"] for key, entry in content["joints"][joint].items()}
        assert found["kp"] == pytest.approx(16, rel=0.02)
        assert found["armature"] == pytest.approx(TRUE["armature"][i], rel=0.05)
        assert found["frictionloss"] == pytest.approx(TRUE["frictionloss"][i], rel=0.05)
        assert found["damping"] + found["kv"] == pytest.approx(TRUE["damping"][i] + 0.5, rel=0.03)
        assert found["offset"] == pytest.approx(0.02 * i, abs=1e-3)
    assert content["joints"]["elbow"]["max_force"]["value"] == pytest.approx(3, rel=0.03)
    assert "max_force" not in content["joints"]["wrist"]


def test_the_fitted_task_moves_as_the_robot_does(fitted):
    policy = wandering(np.array([0.0, 0.3, 0.0]), 0.6, seed=5)
    log, gaps = robots_log(policy, 3), []
    angles = np.transpose([log[f"joint_pos/{joint}"] for joint in JOINTS])
    for env in Arm(), Arm(fitted=fitted):
        env.reset(seed=0)
        zero, one = (env.motors.targets_for(np.full(3, each)) for each in (0.0, 1.0))
        seen = [env.step([(policy(t, None) - zero) / (one - zero)])[0][0, :3] for t in log["time"]]
        gaps.append(np.abs(seen[:-1] - angles[1:])[50:].mean())
    assert gaps[1] < gaps[0] / 10


def test_what_a_still_joint_hides_is_called_undetermined(tmp_path, capsys):
    log = run(Arm(), hidden(Arm(), **TRUE), lambda t, data: WAVES(t, data) * [1, 1, 0], 4)
    haltere("fit", TASK, save(log, tmp_path / "log.csv"), "--out", tmp_path / "out.json")
    joints = json.loads((tmp_path / "out.json").read_text())["joints"]
    assert not joints["wrist"]["armature"]["determined"]
    assert joints["elbow"]["armature"]["determined"]
    assert "armature of wrist undetermined" in capsys.readouterr().out


def test_a_payload_is_weighed(tmp_path):
    model = hidden(Arm())
    model.body("hand").mass += 0.3
    mujoco.mj_setConst(model, mujoco.MjData(model))
    log, out = save(run(Arm(), model, WAVES, 6), tmp_path / "log.csv"), tmp_path / "out.json"
    haltere("fit", TASK, log, "--out", out, "--payload", "hand")
    mass = Arm(fitted=out).world.compiled.body("hand").mass
    assert mass == pytest.approx(model.body("hand").mass, rel=0.03)


def test_a_miswired_log_is_not_fitted(tmp_path):
    log = save(scaled(robots_log(), -1, "pos/wrist"), tmp_path / "log.csv")
    assert "flipped for wrist" in haltere("fit", TASK, log, "--out", tmp_path / "out.json")
    assert not (tmp_path / "out.json").exists()


def test_randomisation_is_centred_on_the_fitted_values(fitted):
    class Varied(Arm):
        def config(self):
            super().config()
            gains = {"fn": terms.randomize_gains, "params": {"motors": self.motors, "kp": (1, 1.5)}}
            EventManager(self, {"gains": gains})

    env = Varied(num_envs=400, delay_sec=(0.02, 0.03), fitted=fitted)
    env.reset(seed=0)
    delays = env.world.param("actuator_delay")
    assert env.world.param("actuator_gainprm")[:, 0, 0].mean() == pytest.approx(16, rel=0.04)
    assert (delays.mean(), np.ptp(delays)) == pytest.approx((0.012, 0.01), abs=1e-3)


def test_a_run_keeps_the_values_when_their_file_is_gone(fitted, tmp_path):
    (own := tmp_path / "own.json").write_bytes(fitted.read_bytes())
    env, run_folder = Arm(fitted=own), tmp_path / "run"
    short = "--num-envs", 4, "--set", "iterations=1"
    assert haltere("train", TASK, "--out", run_folder, "--fitted", own, *short) is None
    own.unlink()
    for later in copy.deepcopy(env), load_trained(run_folder, TASK, 1, print)[0]:
        assert later.world.compiled.dof_armature[0] == pytest.approx(0.03, rel=0.05)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "cannot read"),
        ('{"format_version": 2}', "format_version 2"),
        ('{"format_version": 1, "joints": {"elbo": {}}}', "'elbo'.*'elbow'"),
        ('{"format_version": 1, "joints": {"elbow": {"damping": {"value": -1}}}}', "damping"),
    ],
)
def test_a_wrong_file_of_values_names_the_cause(content, message, tmp_path):
    (tmp_path / "f.json").write_text(content)
    with pytest.raises(ValueError, match=message):
        Arm(fitted=tmp_path / "f.json")
