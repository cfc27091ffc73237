"""`haltere train` with its defaults, on every core. All of it takes half an hour.

    python benchmarks/training.py FOLDER [cartpole] [rough] [reach] [odor]

Times are of the whole command. Scores are over 256 episodes, on seeds that training did not use.
`walking/train.py` measures `Quadruped-v0`.
"""

import subprocess
import sys
from pathlib import Path

from harness import finish, report, timed

from haltere.learn.loading import load_trained
from haltere.play.scores import score

ODOR = str(Path(__file__).parents[1] / "examples" / "odor_taxis.py")
TASKS = {
    "cartpole": "CartPole-v0",
    "rough": "QuadrupedRough-v0",
    "reach": "Reach-v0",
    "odor": ODOR,
}
HALTERE = Path(sys.executable).with_name("haltere")


def measure(folder: Path, name: str) -> None:
    run, title = folder / name, Path(TASKS[name]).name
    command = HALTERE, "train", TASKS[name], "--out", run
    seconds = timed(lambda: subprocess.run(command, check=True, capture_output=True))
    trainer = load_trained(run, TASKS[name], 256).trainer
    env = trainer.env.eval()
    scores = score(env, trainer.policy(), 10**6)
    ours, most = scores["Mean return"], 30 if name == "cartpole" else 900
    env.action_space.seed(0)
    chance = score(env, lambda _: env.action_space.sample(), 10**6)
    detail = " against a random policy's ".join(
        f"{each['Mean return']:.3g} ± {each['Its standard deviation']:.2g}"
        for each in (scores, chance)
    )
    assert ours > (475 if name == "cartpole" else chance["Mean return"]), detail
    report(f"{title}, training", seconds, "{:.0f} s", f"return {detail}", most=most)


if __name__ == "__main__":
    for name in sys.argv[2:] or TASKS:
        measure(Path(sys.argv[1]), name)
    finish()
