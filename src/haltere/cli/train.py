"""`haltere train`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from haltere._util.checks import positive
from haltere._util.extras import require_extra
from haltere.cli.interrupts import deferring
from haltere.cli.printing import print_notice, print_tables
from haltere.cli.tasks import Address, Workers
from haltere.inspection.tables import Table
from haltere.learn.given import from_command_line, merged, read_settings
from haltere.learn.progress.rows import METRIC, latest
from haltere.learn.starting import opening_session

if TYPE_CHECKING:
    from haltere.learn.session import Session

_IN_LINE = 6  # metrics in the progress line


def train(
    out: Annotated[Path, typer.Option(help="The run's folder.")],
    env: Annotated[
        str | None, typer.Argument(metavar="ENV", help="An id, or file.py:Class.")
    ] = None,
    again: Annotated[str | None, typer.Option("--env", hidden=True)] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A setting, or env.KEY for an argument of the task. May be repeated.",
        ),
    ] = None,
    fitted: Annotated[Path | None, typer.Option(help="The file of `haltere fit`.")] = None,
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
    """Train a policy with PPO or SAC, or distil one from another run."""
    require_extra("learn", "torch", "rsl_rl", "tensorboardX", "filelock")
    given = {} if config is None else read_settings(config)
    file = None if fitted is None else str(fitted)
    flags = {"seed": seed, "num_envs": num_envs, "device": device, "workers": workers}
    given = merged(given, from_command_line(assignments or [], flags | {"env.fitted": file}))
    if minutes is not None:
        positive("--minutes", minutes)
    with opening_session(
        out,
        env or again,
        given,
        minutes=minutes,
        resume=resume,
        address=address,
        notify=print_notice,
    ) as session:
        if session.share < 1:
            _train_with_progress(session)
    print_tables([_result(session)])
    if session.failure is not None:
        last = session.run.checkpoints()[-1]
        raise ValueError(f"training stopped: {session.failure}. {last} is saved, for --resume")


def _announce_stop() -> None:
    """Not through `sys.stderr`, in the middle of whose `write` the signal may have come."""
    os.write(2, b"\nSaving after this iteration, for --resume. Ctrl-C again stops at once.\n")


def _train_with_progress(session: "Session") -> None:
    # A fault's cause may have brackets, and may need a second line.
    status = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=False))
    console = Console(stderr=True)
    with (
        Progress("Training", BarColumn(), TimeElapsedColumn(), status, console=console) as progress,
        deferring(_announce_stop) as stopping,  # only a whole iteration can be resumed
    ):
        bar = progress.add_task("", total=1)

        def report(saved: bool) -> None:
            line = _status(session)
            progress.update(bar, completed=session.share, description=line)
            if saved and not console.is_terminal and session.share < 1:
                console.out(f"{session.history[-1]['seconds']:.0f} s: {line}", highlight=False)

        session.train(stopping, report)


def _status(session: "Session") -> str:
    last = session.history[-1]
    causes = session.faults.causes
    line = f"{last['steps']:,.0f} steps, reward {last['reward']:.4g} a step"
    if "Loss/behavior" in last:
        line += f", error from the teacher {last['Loss/behavior']:.3g}"
    metrics = {key: unit for key, unit in session.units.items() if key.startswith(METRIC)}
    for key, text in list(latest(session.history, metrics).items())[:_IN_LINE]:
        line += f", {key.removeprefix(METRIC)} {text}"
    if causes:
        [(commonest, _)] = causes.most_common(1)
        line += f", faults {causes.total():,} ({'mostly: ' * (len(causes) > 1)}{commonest})"
    return line


def _result(session: "Session") -> Table:
    last = session.history[-1]
    faults = session.faults
    rows = [
        ["Iterations", f"{len(session.history):,}"],
        ["Steps", f"{last['steps']:,.0f}"],
        ["Time", f"{last['seconds']:,.0f} s"],
        ["Mean reward a step", f"{last['reward']:.4g}"],
    ]
    if "Loss/behavior" in last:
        rows.append(["Squared error from the teacher", f"{last['Loss/behavior']:.3g}"])
    for key, text in latest(session.history, session.units).items():
        rows.append([key.replace("/", ": ", 1), text])
    if faults.episodes:
        rows.append(["Faults", f"{faults.causes.total():,} of {faults.episodes:,} episodes"])
    rows += [[f"Fault: {cause}", f"{count:,}"] for cause, count in faults.causes.most_common()]
    rows.append(["Curves", str(session.run.folder / "curves.png")])
    return Table(session.run.env, ["Run", "Result"], rows)
