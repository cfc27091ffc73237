"""`haltere run`."""

import json
import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from gymnasium.vector import AutoresetMode
from rich.console import Console
from rich.progress import track

from haltere._checks import Array, number
from haltere._files import replacing
from haltere._timing import steps_to_cover
from haltere.cli.figure import Recording
from haltere.cli.tables import Table, print_tables
from haltere.cli.tasks import EnvArgument, find_task
from haltere.cli.video import filming
from haltere.env.batch import BatchEnv
from haltere.env.info import Info
from haltere.physics.picture import Picture

SUMMARY_FORMAT = 1
MAX_SECONDS = 1e6


def run(
    env: EnvArgument,
    num_envs: Annotated[int, typer.Option(help="How many environments.")] = 64,
    seconds: Annotated[float, typer.Option(help="Simulated seconds in each.")] = 10.0,
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("out"),
    num_threads: Annotated[int | None, typer.Option(help="[default: all cores]")] = None,
    seed: Annotated[int, typer.Option(help="The first environment's seed.")] = 0,
    random: Annotated[bool, typer.Option("--random", help="Use random actions.")] = False,
    video: Annotated[bool, typer.Option("--video", help="Film the first environment.")] = False,
    camera: Annotated[str | None, typer.Option(help="Film through this <camera>.")] = None,
) -> None:
    """Step a batch under its scripted policy, or else random actions, and draw what happened."""
    threads = {} if num_threads is None else {"num_threads": num_threads}
    with closing(find_task(env)(num_envs=num_envs, **threads)) as batch:
        scripted = None if random else getattr(batch, "scripted_policy", None)
        batch.action_space.seed(seed)
        policy = scripted or (lambda _: batch.action_space.sample())
        heading = {"env": env, "policy": "scripted" if scripted else "random"}
        print_tables([record(batch, policy, heading, seconds, seed, out, video, camera)])


def record(
    batch: BatchEnv, policy: Callable[[Any], Array], heading: dict[str, Any], seconds: float,
    seed: int, out: Path, video: bool, camera: str | None,
) -> Table:  # fmt: skip
    """Write a figure, a summary that begins with `heading`, and perhaps a video."""
    steps = steps_to_cover("--seconds", number("--seconds", seconds, high=MAX_SECONDS), batch.dt)
    batch.autoreset_mode = AutoresetMode.NEXT_STEP
    # The first step compiles kernels, which must not count against the speed.
    batch.reset(seed=seed)
    batch.step(np.zeros_like(batch.actions))
    picture = Picture(batch.world, camera=camera) if video or camera is not None else None
    _prepare(out)
    recording = Recording(batch, steps)
    with filming(out / "video.mp4", picture, batch.dt) if picture else nullcontext() as film:
        summary = {
            "format_version": SUMMARY_FORMAT,
            **heading,
            "num_envs": batch.num_envs,
            "num_threads": batch.world.num_threads,
            "seed": seed,
            "steps": steps,
            "dt": batch.dt,
        } | _roll_out(batch, policy, steps, seed, recording, film)
    title = f"{heading['env']}: {batch.num_envs:,} environments, {heading['policy']} policy"
    with replacing(out / "figure.png") as file:
        recording.save(file, title)
    with replacing(out / "summary.json") as file:
        file.write_text(json.dumps(summary, indent=2) + "\n")
    return _report(summary, out, filmed=picture is not None)


def _prepare(out: Path) -> None:
    """Fail now, not after the run."""
    if out.exists() and not out.is_dir():
        raise NotADirectoryError(f"--out must be a folder, but {out} is a file")
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise PermissionError(f"cannot write to {out}")


def _roll_out(
    env: BatchEnv,
    policy: Callable[[Any], Array],
    steps: int,
    seed: int,
    recording: Recording,
    film: Callable[[], None] | None,
) -> dict[str, Any]:
    observations, _ = env.reset(seed=seed)
    stepping = reward = played = 0.0
    endings: Counter[str] = Counter()
    console = Console(stderr=True)
    for _ in track(range(steps), "Stepping", console=console):
        if film:
            film()
        actions = policy(observations)
        start = time.perf_counter()
        observations, rewards, terminated, truncated, info = env.step(actions)
        stepping += time.perf_counter() - start
        reward += float(rewards.sum())
        played += np.count_nonzero(env.episode_length)  # the rest were being reset
        for row in np.flatnonzero(terminated | truncated).tolist():
            endings[_ending(info, row, terminated[row])] += 1
        recording.add(observations, rewards)
    return {
        "stepping_seconds": stepping,
        "steps_per_second": steps * env.num_envs / stepping,
        "mean_reward": reward / played,
        "endings": dict(endings.most_common()),
    }


def _ending(info: Info, row: int, terminated: bool) -> str:
    if "fault" in info and info["_fault"][row]:
        return f"fault: {info['fault'][row]}"
    terms = info.get("terminations", {})
    fired = [name for name, values in terms.items() if f"_{name}" in terms and values[row]]
    return " and ".join(fired) or ("terminated" if terminated else "time limit")


def _report(summary: dict[str, Any], out: Path, *, filmed: bool) -> Table:
    rate = summary["steps_per_second"]
    endings = "; ".join(f"{cause}: {count:,}" for cause, count in summary["endings"].items())
    rows = [
        ["Environments", f"{summary['num_envs']:,}"],
        ["Threads", str(summary["num_threads"])],
        ["Policy", summary["policy"]],
        ["Simulated in each", f"{summary['steps'] * summary['dt']:g} s"],
        ["Speed of step()", f"{rate:,.0f} steps/s, {rate * summary['dt']:,.1f}× real time"],
        ["Mean reward a step", f"{summary['mean_reward']:.4g}"],
        ["Episodes ended", endings or "none"],
        ["Figure", str(out / "figure.png")],
    ]
    if filmed:
        rows.append(["Video", str(out / "video.mp4")])
    return Table(summary["env"], ["Run", "Result"], rows)
