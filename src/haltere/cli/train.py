"""`haltere train`."""

import math
import os
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from haltere import learn
from haltere._checks import positive
from haltere._extras import require_extra
from haltere._files import replacing, require_unused
from haltere.cli.figure import save_curves
from haltere.cli.interrupts import deferring
from haltere.cli.tables import Table, print_tables
from haltere.cli.tasks import Address, Workers, task_of_run
from haltere.cli.video import filming
from haltere.env.batch import BatchEnv
from haltere.env.finding import Task, find_task
from haltere.learn.runs import Run
from haltere.learn.settings import Settings, defaults_of, read_settings
from haltere.learn.shards import set_statistics, statistics_of
from haltere.physics.picture import Picture

if TYPE_CHECKING:
    from haltere.learn.training import Trainer

_CLIP = 3.0  # s of video


def train(
    out: Annotated[Path, typer.Option(help="The run's folder.")],
    env: Annotated[
        str | None, typer.Argument(metavar="ENV", help="An id, or file.py:Class.")
    ] = None,
    again: Annotated[str | None, typer.Option("--env", hidden=True)] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings.")] = None,
    minutes: Annotated[
        float | None, typer.Option(help="Train this long, not for a number of iterations.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="[default: 0]")] = None,
    num_envs: Annotated[int | None, typer.Option(help="[default: the task's]")] = None,
    device: Annotated[str | None, typer.Option(help="cpu, cuda or warp-cpu.")] = None,
    workers: Workers = None,
    address: Address = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last checkpoint.")
    ] = False,
) -> None:
    """Train a policy with PPO."""
    began, env = time.monotonic(), env or again
    require_extra("learn", "torch", "rsl_rl", "tensorboardX")
    given = {} if config is None else read_settings(config)
    flags = {"seed": seed, "num_envs": num_envs, "device": device, "workers": workers}
    given |= {key: value for key, value in flags.items() if value is not None}
    if minutes is not None:
        positive("--minutes", minutes)
    run, task = _resumed(out, env, given) if resume else _new(out, env, given)
    state = run.last_checkpoint() if run.checkpoints() else None
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # or torch's idle threads starve physics
    from haltere.learn.training import Trainer

    with closing(_batch(run, task, env or run.env, address)) as batch:
        _require_reward(run.env, batch)
        trainer = Trainer(batch, run.settings)
        if state is not None:
            trainer.set_state(state)
        spent = trainer.history[-1]["seconds"] if trainer.history else 0.0
        if minutes is not None or "iterations" in given:
            run.minutes = minutes and minutes + spent / 60
        run.save()
        _Session(run, task, trainer, began - spent).train()
    last = trainer.history[-1]
    rows = [
        ["Iterations", f"{len(trainer.history):,}"],
        ["Steps", f"{last['steps']:,.0f}"],
        ["Time", f"{last['seconds']:,.0f} s"],
        ["Mean reward a step", f"{last['reward']:.4g}"],
        ["Curves", str(out / "curves.png")],
    ]
    print_tables([Table(run.env, ["Run", "Result"], rows)])


def _batch(run: Run, task: Task, name: str, address: str | None) -> Any:
    settings = run.settings
    arguments: Any = settings.env | (
        {} if settings.device == "cpu" else {"device": settings.device}
    )
    if settings.workers or address is not None:
        count, workers = settings.num_envs, settings.workers
        return learn.RayVectorEnv(name, count, workers, address=address, **arguments)
    return task(num_envs=settings.num_envs, **arguments)


def _require_reward(name: str, batch: Any) -> None:
    def pays(env: Any, _: object = None) -> bool:
        inherited = type(env).compute_rewards.__module__.startswith("haltere.env.")
        return not inherited or getattr(env, "reward_manager", None) is not None

    if not (pays(batch) if isinstance(batch, BatchEnv) else all(batch.map(pays))):
        raise ValueError(f"{name} pays no reward: subclass it, and add a RewardManager")


def _new(out: Path, env: str | None, given: dict[str, Any]) -> tuple[Run, Task]:
    require_unused(out, "add --resume, or choose another --out")
    if env is None:
        raise ValueError(
            "name the environment to train, as in: haltere train CartPole-v0 --out RUN"
        )
    task = find_task(env)
    return Run(out, env, Settings.of(defaults_of(task) | given)), task


def _resumed(out: Path, env: str | None, given: dict[str, Any]) -> tuple[Run, Task]:
    if env is not None and not (out / "run.json").exists():  # killed before it had begun
        return _new(out, env, given)
    run = Run.open(out)
    own = asdict(run.settings)
    run.settings = Settings.of(own | given)
    for key in (
        "seed",
        "num_envs",
        "hidden",
        "init_std",
        "normalize",
        "learning_rate",
        "device",
        "workers",
        "env",
    ):
        if given.get(key, own[key]) != own[key]:
            raise ValueError(f"{key} is {own[key]} in this run, and cannot change on --resume")
    return run, task_of_run(run, env)


def _announce_stop() -> None:
    """Not through `sys.stderr`, in the middle of whose `write` the signal may have come."""
    os.write(2, b"\nSaving after this iteration, for --resume. Ctrl-C again stops at once.\n")


class _Session:
    """The loop, and all that it writes."""

    def __init__(self, run: Run, task: Task, trainer: "Trainer", began: float) -> None:
        self._run, self._task, self._trainer, self._began = run, task, trainer, began
        self._saved = len(trainer.history)  # iterations

    def train(self) -> None:
        from tensorboardX import SummaryWriter

        settings, history = self._run.settings, self._trainer.history
        if self._share() >= 1 and history:
            return
        saved = filmed = time.monotonic()
        columns = "Training", BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
        events = str(self._run.folder / "tensorboard")
        with (
            SummaryWriter(events, purge_step=len(history) + 1, flush_secs=10) as writer,
            Progress(*columns, console=Console(stderr=True)) as progress,
            deferring(_announce_stop) as stopping,  # only a whole iteration can be resumed
        ):
            bar, done = progress.add_task("", total=1), False
            while not done and not stopping.is_set():
                row, now = self._trainer.iterate(), time.monotonic()
                row["seconds"] = now - self._began
                for name, value in row.items():
                    writer.add_scalar(name if "/" in name else f"Train/{name}", value, len(history))
                status = f"{row['steps']:,.0f} steps, reward {row['reward']:.4g} a step"
                progress.update(bar, completed=self._share(), description=status)
                done = self._share() >= 1
                films = settings.video_seconds and (done or now - filmed >= settings.video_seconds)
                if done or films or len(history) == 1 or now - saved >= settings.checkpoint_seconds:
                    self._save()
                    saved = now
                    if not progress.console.is_terminal and not done:
                        progress.console.print(f"{row['seconds']:.0f} s: {status}")
                if films and not stopping.is_set():
                    self._film(stopping)
                    filmed = now
            if len(history) > self._saved:
                self._save()

    def _share(self) -> float:
        run, history = self._run, self._trainer.history
        if run.minutes is None:
            return len(history) / run.settings.iterations
        return history[-1]["seconds"] / 60 / run.minutes if history else 0.0

    def _save(self) -> None:
        state = self._trainer.get_state()
        self._run.add_checkpoint(len(self._trainer.history), state)
        self._saved = len(self._trainer.history)
        with replacing(self._run.folder / "curves.png") as file:
            save_curves(file, self._run.env, state["history"])

    def _film(self, stopping: Event) -> None:
        (folder := self._run.folder / "videos").mkdir(exist_ok=True)
        file, policy = folder / f"{len(self._trainer.history):09}.mp4", self._trainer.policy()
        with closing(self._task(num_envs=1, **self._run.settings.env).eval()) as env:
            set_statistics(env, statistics_of(self._trainer.env))
            observations, _ = env.reset(seed=0)
            with filming(file, Picture(env.world, width=320, height=240), env.dt) as film:
                for _ in range(math.ceil(_CLIP / env.dt)):
                    if stopping.is_set():
                        raise KeyboardInterrupt  # which discards the film
                    film()
                    observations = env.step(np.reshape(policy(observations), env.action_shape))[0]
