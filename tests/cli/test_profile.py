import re
import time
from pathlib import Path

import mujoco
import numpy as np
import pytest
from support import haltere, spec

from haltere import (
    ActuatorActionManager,
    ContactManager,
    ManagedEnvironment,
    ObservationManager,
    RewardManager,
    TerminationManager,
)
from haltere.inspection.profiling.building import Builder
from haltere.inspection.profiling.comparison import Estimate, verdict_on
from haltere.inspection.profiling.profiler import profile
from haltere.inspection.profiling.report import lines_of
from haltere.learn.loading import load_trained
from haltere.play.scores import Tally

# A sled on two runners, with a rotor whose bearing has dry friction. The mast touches nothing.
SLED = """
<mujoco>
  <option timestep="0.005" cone="elliptic" integrator="RK4" noslip_iterations="1"/>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/>
    <body name="sled" pos="0 0 0.05"><freejoint/><site name="imu"/>
      <geom name="left" type="capsule" fromto="-.3 .2 0 .3 .2 0" size="0.05" condim="6"/>
      <geom type="capsule" fromto="-.3 -.2 0 .3 -.2 0" size="0.05"/>
      <body name="mast" pos="0 0 0.2"><joint name="lean" stiffness="50" armature="1"/>
        <geom name="mast" size="0.03"/>
        <body name="rotor" pos="0 0 0.2"><joint name="spin" frictionloss="0.5" armature="1"/>
          <geom name="rotor" size="0.03"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator><motor name="spin" joint="spin" ctrlrange="-1 1"/></actuator>
  <sensor><gyro name="read" site="imu"/><accelerometer name="unread" site="imu"/></sensor>
</mujoco>
"""
TINY = {"num_envs": 4, "episodes": 4, "minutes": 5}


class Sled(ManagedEnvironment):
    """It is paid for the rotor's speed."""

    def __init__(self, line="", **kwargs):
        self.line = line
        super().__init__(spec(SLED), dt=0.02, max_episode_steps=20, **kwargs)

    def config(self):
        ActuatorActionManager(self, "spin")
        ObservationManager(self, {"gyro": {"fn": lambda: self.world.sensor("read")}})
        RewardManager(self, {"spin": {"fn": lambda: self.world.qvel[:, -1], "weight": 1}})
        exec(self.line, {"self": self, "mujoco": mujoco})


def full_power(env):
    return lambda _: np.ones(env.action_shape)


def profiled(line="", **options):
    return profile(Sled, Tally, arguments={"line": line}, **TINY | options)


def by_subject(result):
    return {t.choices[0].subject: t for t in result.choices.trials if len(t.choices) == 1}


def contents(env):
    model = env.world.compiled
    buffer = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, buffer)
    return buffer.tobytes()


@pytest.fixture(scope="module")
def result():
    return profiled(policy_for=full_power)


def test_every_kind_of_choice_that_applies_is_tried(result):
    assert set(by_subject(result)) - {"iterations"} == {
        *("timestep", "cone", "condim", "frictionloss", "self-collision", "geoms", "solver"),
        *("ls_iterations", "noslip_iterations", "integrator", "sensors"),
    }


def test_each_printed_line_gives_the_model_that_was_measured(result):
    builder, plain = Builder(Sled, {}), contents(Sled(num_threads=1))
    for [choice] in (t.choices for t in result.choices.trials if len(t.choices) == 1):
        assert f"\n{choice.line}\n" in lines_of(result)
        given = eval(f"dict({choice.line})") if choice.is_argument else {"line": choice.line}
        written = contents(Sled(num_threads=1, **given))
        assert written == contents(builder.with_choices(1, [choice])) != plain, choice.name


def test_no_choice_is_offered_that_the_task_has_made(result):
    lines = [t.choices[0].line for s, t in by_subject(result).items() if s != "timestep"]
    again = profiled("\n".join(lines), policy_for=full_power, minutes=0.005)
    assert set(by_subject(again)) <= {"timestep", "solver", "integrator", "iterations"}


def test_the_score_without_joint_friction_follows_the_closed_form(result):
    # The rotor has 1 N m in place of 0.5, on 1 kg m². The return sums its speed times dt.
    wanted = sum(0.5 * 0.02 * step * 0.02 for step in range(1, 21))
    effect = by_subject(result)["frictionloss"].effect
    assert result.choices.scores["Return"].mean == pytest.approx(wanted, rel=0.02)
    assert effect.changes["Return"].mean == pytest.approx(wanted, rel=0.02)
    assert effect.verdict == "easier"


def test_a_choice_that_changes_no_motion_is_harmless(result):
    effect = by_subject(result)["sensors"].effect
    assert (effect.changes["Return"], effect.verdict) == ((0, 0), "harmless")


def test_a_quarter_of_the_physics_steps_is_faster(result):
    trial = by_subject(result)["timestep"]
    assert trial.choices[0].line == "timestep=0.02" and trial.effect.speed.mean > 1.1


def test_the_geoms_that_are_kept_are_those_on_the_floor(result):
    line = by_subject(result)["geoms"].choices[0].line
    assert line == "self.scene.collide_only(geoms=['left', 'geom#2'])"


def test_mujocos_stages_add_up_to_the_physics(result):
    times = result.breakdown
    assert times.physics["Solver"] > 0
    assert sum(times.physics.values()) == pytest.approx(times.parts["Physics"])


def burn(env):
    end = time.thread_time() + 0.001
    while time.thread_time() < end:
        pass
    return np.zeros(env.num_envs, bool)


class Costly(Sled):
    def config(self):
        super().config()
        TerminationManager(self, {"burn": {"fn": burn}})
        ContactManager(self, "mast")
        self.scene.option.timestep = 0.01


@pytest.fixture(scope="module")
def costly():
    return profile(Costly, Tally, **TINY | {"minutes": 0.002})


def test_a_costly_term_is_named_with_its_time(costly):
    times = costly.breakdown
    assert next(iter(times.terms)) == "termination term 'burn'"
    assert times.parts["TerminationManager"] == pytest.approx(0.001 / 4, rel=0.25)


def test_a_geom_whose_contacts_are_measured_goes_on_colliding(costly):
    assert "'mast'" in by_subject(costly)["geoms"].choices[0].line


def test_a_timestep_that_config_sets_is_changed_there(costly):
    assert by_subject(costly)["timestep"].choices[0].line == "self.scene.option.timestep = 0.02"


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ((-1, 1), "harmless"),
        ((-3, 1), "borderline"),
        ((-1, 3), "unclear"),
        ((-9, 3), "harmful"),
        ((9, 3), "easier"),
    ],
)
def test_a_verdict_counts_the_noise(change, verdict):
    assert verdict_on(Estimate(*change), np.array([100.0])) == verdict


def test_the_noise_covers_the_true_mean_95_times_in_100():
    estimates = [Estimate.of(row) for row in np.random.default_rng(0).normal(size=(3000, 6))]
    assert np.mean([abs(e.mean) < e.noise for e in estimates]) == pytest.approx(0.95, abs=0.012)


PLAIN = """
from haltere.robots.cartpole import CartPole

class Unscripted(CartPole):
    scripted_policy = None
"""


def test_without_a_policy_it_says_so_and_leaves_no_file(tmp_path, monkeypatch, capsys):
    (tmp_path / "task.py").write_text(PLAIN)
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    haltere("profile", tmp_path / "task.py", "--minutes", 0.005, "--num-envs", 4, "--episodes", 4)
    out = capsys.readouterr().out
    assert "Scores need a policy" in out and re.search(r"\d× ± ", out) and "Return" not in out
    assert not list(work.iterdir())


def test_a_runs_return_is_the_one_that_its_policy_earns(capsys):
    stored = Path(__file__).parents[1] / "stored"
    task = f"{stored / 'task.py'}"
    haltere("profile", stored / "run", "--env", task, "--num-envs", 4, "--episodes", 4)
    shown = re.search(r"As it is +1× +(\S+) ±", capsys.readouterr().out)[1]
    env, trainer = load_trained(stored / "run", task, 4, print)
    wanted = env.evaluate(trainer.policy(), episodes=4).mean()
    assert float(shown) == pytest.approx(wanted, abs=0.006)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--minutes", 0], "--minutes must be"),
        (["--episodes", 1], "--episodes must be a whole number from 4"),
        (["--env", "task.py:Walk"], "--env is for a run's folder"),
    ],
)
def test_a_bad_option_is_named(arguments, message):
    assert message in haltere("profile", "CartPole-v0", *arguments)
