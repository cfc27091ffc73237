import os
import pty
import signal
import subprocess
import sys
import termios
from pathlib import Path

import av
import pytest

from haltere.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples" / "supervisor"
HALTERE = [sys.executable, "-c", "from haltere.cli import main; main()", "supervise"]
HEAD = "from haltere.supervisor import *\n"
LOOP = "r = Robot()\ntry:\n    while r.step() != -1: pass\nfinally:\n    print('robot left')\n"


@pytest.fixture
def supervise(tmp_path, monkeypatch, capsys):
    """Writes the files, and gives the exit status, the printed lines and the errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **files):
        for name, text in files.items():
            file = Path(name.replace("__", "/") + ".py")
            file.parent.mkdir(exist_ok=True)
            file.write_text(HEAD + text, "utf-8-sig", newline="\r\n")
        with pytest.raises(SystemExit) as exit:
            main(["supervise", *map(str, arguments)])
        out, errors = capsys.readouterr()
        return exit.value.code or 0, out.splitlines(), errors

    return run


def test_scripts_take_turns_and_each_has_its_own_siblings(supervise):
    script = """import util, sys
r = {}()
while r.step(util.PERIOD) != -1:
    import util
    assert __name__ == '__main__' and sys.modules['__main__'].r is r and sys.argv == [__file__]
    print(r.getName(), util.PERIOD, r.getTime())
"""
    files = {"a__main": script.format("Supervisor"), "b__main": script.format("Robot")}
    files |= {"a__util": "PERIOD = 64", "b__util": "PERIOD = 32"}
    assert supervise("cartpole", "a/main.py", "b/main.py", "--seconds", 0.096, **files)[:2] == (
        0,
        ["ROBOT 32 0.032", "supervisor 64 0.064", "ROBOT 32 0.064", "ROBOT 32 0.096"],
    )
    assert "util" not in sys.modules


def test_a_script_is_bound_by_name(supervise):
    printed = supervise("cartpole", "supervisor=s.py", "s.py", s="print(Robot().getName())")[1]
    assert printed == ["supervisor", "ROBOT"]


def test_seconds_count_across_resets_and_end_a_script_that_ignores_the_end(supervise):
    script = "s = Supervisor()\nwhile True:\n    s.simulationReset()\n    print(s.step())"
    status, printed, _ = supervise("cartpole", "s.py", "--seconds", 0.32, s=script)
    assert status == 0 and printed[:11] == ["0"] * 10 + ["-1"]


@pytest.mark.parametrize(
    ("ending", "status"),
    [("", 0), ("s.simulationQuit(3)", 3), ("raise SystemExit(4)", 4), ("1 / 0", 1)],
)
def test_when_the_supervisor_ends_so_do_its_robots(supervise, ending, status):
    result = supervise(
        "cartpole", "s.py", "r.py", s=f"s = Supervisor()\ns.step()\n{ending}", r=LOOP
    )
    assert result[:2] == (status, ["robot left"])
    if status == 1:
        assert 's.py", line 4' in result[2] and "programs.py" not in result[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cartpol", "r.py"], "did you mean 'cartpole'"),
        (["a.wbt", "r.py"], "no file at"),
        (["cartpole", "q.py"], "no script at"),
        (["cartpole", "ROBOT=r.py", "ROBOT=r.py"], "two controllers"),
    ],
)
def test_a_mistake_is_one_line(supervise, arguments, message):
    status = supervise(*arguments, r=LOOP)[0]
    assert message in status and "\n" not in status


def test_the_examples_reach_their_goals(supervise):
    def example(world, *scripts):
        return supervise(world, *(EXAMPLES / script for script in scripts), "--seconds", 3000)[1]

    assert example("find-and-avoid", "seeker.py", "seeker_robot.py")[0].startswith("Arrived")
    for scripts in ["cartpole.py"], ["cartpole_supervisor.py", "cartpole_robot.py"]:
        assert int(example("cartpole", *scripts)[-1].split()[-1]) > 180


def test_a_run_is_filmed(supervise):
    assert supervise("cartpole", "r.py", "--seconds", 0.256, "--video", "v.mp4", r=LOOP)[0] == 0
    with av.open("v.mp4") as video:
        assert sum(1 for _ in video.decode()) == 4


def test_keys_reach_the_printer_and_ctrl_c_restores_the_terminal(tmp_path):
    (tmp_path / "r.py").write_text(HEAD + LOOP)
    (tmp_path / "s.py").write_text(f"""{HEAD}
class Env(CSVSupervisorEnv):
    get_default_observation = get_observations = get_reward = is_done = get_info = lambda *_: 7
env = KeyboardPrinter(Env())
env.reset()
while True: env.step([5])
""")
    keys, terminal = pty.openpty()
    before = termios.tcgetattr(terminal)
    with subprocess.Popen(
        [*HALTERE, "cartpole", "s.py", "r.py"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        start_new_session=True,
        preexec_fn=lambda: os.dup2(os.open(os.ttyname(terminal), os.O_RDWR), 0),
    ) as process:
        try:
            assert process.stdout.readline() == "Reset\n"
            os.write(keys, b"\x01\x12\x19")
            lines = [process.stdout.readline() for _ in range(3)]
        finally:
            process.send_signal(signal.SIGINT)
        assert lines == ["Action: [5]\n", "Reward: 7\n", "Observation: 7\n"]
        assert process.stdout.read() == "robot left\n" and process.wait() == 130
    assert termios.tcgetattr(terminal) == before
    os.close(keys), os.close(terminal)
