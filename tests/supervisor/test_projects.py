"""A Webots project runs as it lies: its world names its controllers."""

import importlib
import sys
from pathlib import Path

import av
import pytest
from webots import hinge, project, robot

from haltere.cli import main
from haltere.supervisor import CSVSupervisorEnv, as_gymnasium

RADIO = "Emitter {} Receiver {}"
WORLD = f"""Robot {{ name "boss" controller "boss" supervisor TRUE children [ {RADIO} ] }}
DEF R Robot {{ name "arm" controller "arm" controllerArgs ["2" "--fast"]
  children [ {RADIO} {hinge("axis 0 0 1", 'RotationalMotor { name "m" }')} ] }}"""
ARM = """import sys
from deepbots.robots.controllers.csv_robot import CSVRobot
class Arm(CSVRobot):
    def create_message(self): return [sys.argv[1]]
    def use_message_data(self, message):
        self.getDevice("m").setPosition(float("inf"))
        self.getDevice("m").setVelocity(float(message[0]))
Arm().run()
"""
BOSS = """import gym, deepbots.supervisor.wrappers
from gym.spaces import Discrete
from controller import Supervisor, Keyboard, Lidar
from controller.motor import Motor
from deepbots.supervisor import CSVSupervisorEnv
class Boss(CSVSupervisorEnv):
    action_space = Discrete(4)
    def get_observations(self): return [self.getFromDef("ARM").getVelocity()[5]]
    def get_default_observation(self): return [0.0]
    def get_reward(self, action): return float((self.handle_receiver() or [0])[0])
    def is_done(self): return False
    def get_info(self): return None
if __name__ == "__main__":
    env = Boss()
    for _ in range(9): (speed,), reward, *_ = env.step([3])
    print(round(speed, 2), reward, isinstance(env, gym.Env), isinstance(env, Supervisor))
"""
TICKS = "from controller import Robot\nr = Robot()\nprint('start', r.getName(), r.getTime())\n"
TICKS += "while r.step() != -1: pass\nprint('end', r.getName())\n"
LEAD = "from controller import Supervisor\ns = Supervisor()\ns.step()\n"


@pytest.fixture
def supervise(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(nodes, *arguments, **files):
        project(tmp_path, nodes, **{f"controllers__{name}": text for name, text in files.items()})
        with pytest.raises(SystemExit) as exit:
            main(["supervise", "worlds/w.wbt", *arguments])
        assert Path.cwd() == tmp_path
        assert not {"deepbots", "controller", "gym"} & sys.modules.keys()
        return exit.value.code or 0, capsys.readouterr().out.splitlines()

    return run


def test_a_project_runs_with_its_own_imports(supervise):
    assert supervise(WORLD, boss=BOSS, arm=ARM) == (0, ["3.0 2.0 True True"])


def test_each_controller_works_in_its_own_folder(supervise, tmp_path):
    script = LEAD + "with open('here', 'w') as file: file.write(s.name)"
    supervise(WORLD, "--video", "film.mp4", boss=script, arm=script)
    for name in "boss", "arm":
        assert (tmp_path / "controllers" / name / "here").read_text() == name
    assert (tmp_path / "film.mp4").exists()


@pytest.mark.parametrize("binding", ["", "boss="])
def test_a_script_on_the_command_line_takes_a_controllers_place(supervise, tmp_path, binding):
    (tmp_path / "mine.py").write_text(BOSS.replace("[3]", "[1]"))
    assert supervise(WORLD, f"{binding}mine.py", arm=ARM) == (0, ["1.0 2.0 True True"])


@pytest.mark.parametrize("name", ["R", "arm"])
def test_a_robot_is_bound_by_its_def_or_by_its_name(supervise, tmp_path, name):
    (tmp_path / "mine.py").write_text(TICKS)
    assert supervise(WORLD, f"{name}=mine.py", boss=LEAD) == (0, ["start arm 0.0", "end arm"])


def test_a_sibling_named_controller_is_the_users_own(supervise, tmp_path):
    (tmp_path / "controller.py").write_text("gain = 3")
    (tmp_path / "mine.py").write_text("import controller\nprint(controller.gain)")
    assert supervise("", "mine.py") == (0, ["3"])


def test_a_folders_other_spelling_is_taken_and_said(supervise, caplog):
    nodes = 'Robot { controller "myLead" }'
    assert supervise(nodes, my_lead=LEAD + "print('ran')") == (0, ["ran"])
    assert "'myLead' is taken to be 'my_lead'" in caplog.text


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ('Robot { controller "lead2" }', "line 2: unknown controller 'lead2'; did you mean 'lead'"),
        ('Robot { controller "../lead" }', "unknown controller"),
        ('Robot { name "a" controller "<extern>" }', "a=script.py"),
        ("Robot {}", "names no controller"),
    ],
)
def test_a_controller_that_cannot_be_started_is_one_line(supervise, nodes, cause):
    status, _ = supervise(nodes, lead=LEAD)
    assert cause in status and "\n" not in status


def test_a_world_without_controllers_can_be_filmed(supervise):
    assert supervise("Floor {} Ball {}", "--seconds", "0.192", "--video", "v.mp4")[0] == 0
    with av.open("v.mp4") as video:
        assert len(list(video.decode())) == 3


def test_a_restarted_controller_starts_after_the_reset(supervise):
    boss = LEAD + "s.simulationReset()\ns.getFromDef('R').restartController()\ns.step()\ns.step()"
    assert supervise(WORLD, boss=boss, arm=TICKS)[1] == ["start arm 0.0", "end arm"] * 2


def test_a_robot_starts_the_controller_that_it_is_given(supervise):
    boss = LEAD + "s.getFromDef('R').getField('controller').setSFString('new')\n"
    boss += "s.step(64)"
    printed = supervise(WORLD, boss=boss, arm=TICKS, new="print('new')")[1]
    assert printed == ["start arm 0.0", "end arm", "new"]


def test_a_supervisor_can_restart_itself(supervise):
    boss = LEAD + "print(s.getTime())\nif s.getTime() < .05: s.getSelf().restartController()"
    assert supervise(robot("", 'controller "boss"'), boss=boss) == (0, ["0.032", "0.096"])


def test_an_imported_robots_controller_runs_until_it_is_removed(supervise):
    boss = f"""{LEAD}children = s.getRoot().getField("children")
children.importMFNodeFromString(-1, 'Robot {{ name "new" controller "arm" }}')
s.step(64)
children.getMFNode(-1).remove()
s.step()
print("gone")"""
    printed = supervise(robot("", 'controller "boss"'), boss=boss, arm=TICKS)[1]
    assert printed == ["start new 0.064", "end new", "gone"]


def test_a_robot_whose_controller_is_missing_is_not_imported(supervise):
    boss = f"""{LEAD}children = s.getRoot().getField("children")
try: children.importMFNodeFromString(-1, 'Robot {{ controller "nope" }}')
except ValueError as error: print("'nope'" in str(error), children.getCount(), s.step())"""
    assert supervise(robot("", 'controller "boss"'), boss=boss) == (0, ["True 1 0"])


def test_the_example_project_balances_its_pole(capsys):
    world = Path(__file__).parents[2] / "examples" / "webots" / "worlds" / "cartpole.wbt"
    with pytest.raises(SystemExit):
        main(["supervise", str(world)])
    assert capsys.readouterr().out == "The pole is up\n"


def test_as_gymnasium_takes_a_project(tmp_path, monkeypatch):
    world = project(tmp_path, WORLD, controllers__boss=BOSS, controllers__arm=ARM)
    monkeypatch.syspath_prepend(tmp_path / "controllers" / "boss")
    env = as_gymnasium(lambda: importlib.import_module("boss").Boss(), world)
    del sys.modules["boss"]
    assert isinstance(env.supervisor, CSVSupervisorEnv)
    env.reset(seed=0)
    observation, reward, *_ = [env.step(2) for _ in range(9)][-1]
    assert (observation[0], reward) == pytest.approx((2, 2), 1e-3)
    assert "deepbots" not in sys.modules
    env.close()
