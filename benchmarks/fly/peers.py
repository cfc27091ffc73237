"""Peers whose pins clash with ours. Each runs in a virtual environment and a process of its own."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

PYTHON = os.environ.get("PEER_PYTHON", "python3.12")  # the one version that they all accept
PACKAGES = {
    "flygym1": ["flygym-gymnasium==1.3.2 networkx"],
    "flygym2": ["flygym==2.1.1"],
    "flyvis": [  # without torchvision and Google's client, which its network does not use
        "torch==2.13.0 numba scipy pandas xarray matplotlib networkx scikit-learn datamate "
        "hydra-core ipython ffmpeg-python python-dotenv toolz tqdm joblib colorama pytz cachetools",
        "--no-deps flyvis==1.2.0",
    ],
}
_SOFTWARE_GL = {"MUJOCO_GL": "egl", "LIBGL_ALWAYS_SOFTWARE": "1", "LP_NUM_THREADS": "0"}


def installed(name: str) -> Path:
    """The peer's virtual environment, which is made if it is not there."""
    folder = Path(sys.prefix) / "peers" / name
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([PYTHON, "-m", "venv", folder], check=True)
    for packages in PACKAGES[name]:
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages.split()], check=True)
    return folder


def peer(name: str, work: str) -> Callable[[], float]:
    """A function that has `peer_work.py` do a turn of that work, and returns its cost."""
    python = installed(name) / "bin" / "python"
    process = subprocess.Popen(
        [python, Path(__file__).with_name("peer_work.py"), f"{name}_{work}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | _SOFTWARE_GL,
    )

    def turn() -> float:
        print(file=process.stdin, flush=True)
        return float(process.stdout.readline())

    return turn


def costed(step: Callable[[], object], calls: int, seconds: float) -> Callable[[], float]:
    """A turn of `calls` steps of so many simulated seconds. Its cost is CPU s per simulated s."""

    def turn() -> float:
        start = time.process_time()
        for _ in range(calls):
            step()
        return (time.process_time() - start) / (calls * seconds)

    return turn


def race(turns: list[Callable[[], float]], rounds: int, warm_up: int = 1) -> list[list[float]]:
    """The cost of each in each round."""
    costs = [[turn() for turn in turns] for _ in range(warm_up + rounds)][warm_up:]
    return [list(column) for column in zip(*costs, strict=True)]
