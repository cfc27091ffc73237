"""A trained quadruped's export, in a virtual environment of NumPy and onnxruntime alone.

python benchmarks/walking/deployed.py RUN
"""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import finish, report

from haltere.learn import export
from haltere.learn.loading import load_trained
from haltere.robots.quadruped import MODEL

REPLAY = """
import time, numpy as np
from deploy import Controller
controller, log, errors, times = Controller("."), dict(np.load("log.npz")), [], []
for i, targets in enumerate(log["targets"]):
    if log["reset"][i]:
        controller.reset()
    values, start = {name: log[name][i] for name in controller.inputs}, time.perf_counter()
    ours = controller.step(values)
    times.append(time.perf_counter() - start)
    errors.append(abs(ours - targets).max())
print(max(errors), np.mean(times) * 1e6)
"""

if __name__ == "__main__":
    trainer, rows, ended = load_trained(Path(sys.argv[1]), None, 1).trainer, [], True
    with tempfile.TemporaryDirectory() as scratch:
        folder = export(trainer.runner, Path(scratch, "export"))
        env, policy = trainer.env.eval(), trainer.policy()
        env.autoreset_mode, env.max_episode_steps = "Disabled", 150
        for _ in range(1000):
            if ended:
                observations = env.reset()[0]
            rows.append(
                {
                    "reset": ended,
                    "command": env.command.command[0],
                    "gyro": env.robot.ang_vel[0],
                    "imu_quat": env.robot.quat[0],
                    "joint_pos": env.motors.get_dofs_position()[0],
                    "joint_vel": env.motors.get_dofs_velocity()[0],
                }
            )
            observations, _, *flags, _ = env.step(policy(observations))
            rows[-1]["targets"], ended = env.motors.targets[0], np.any(flags)
        np.savez(folder / "log.npz", **{key: [row[key] for row in rows] for key in rows[0]})
        venv.create(Path(scratch, "venv"), with_pip=True)
        python = Path(scratch, "venv", "bin", "python")
        subprocess.run([python, "-m", "pip", "install", "-q", "numpy", "onnxruntime"], check=True)
        error, time = map(
            float, subprocess.check_output([python, "-c", REPLAY], cwd=folder).split()
        )
        report(
            "Exported quadruped, error of targets", error, "{:.0e} rad", "1,000 steps", most=1e-5
        )
        report("Exported quadruped, a step", time, "{:.0f} µs", "", most=200)
        example = Path(__file__).parents[2] / "examples" / "plain_mujoco.py"
        subprocess.run([sys.executable, example, folder, MODEL], check=True)
    finish()
