"""The ENV argument."""

from typing import Annotated

import typer

from haltere.env.finding import Task, find_task
from haltere.learn.runs import Run

EnvArgument = Annotated[
    str, typer.Argument(metavar="ENV", help="An id from `haltere list`, or file.py:Class.")
]
Workers = Annotated[int | None, typer.Option(help="Share the batch among so many Ray workers.")]
Address = Annotated[str | None, typer.Option(help="Their Ray cluster. [default: a local one]")]


def task_of_run(run: Run, name: str | None) -> Task:
    """A run may name an id. It cannot name a file, or opening one would run its code."""
    if name is None and (":" in run.env or run.env.endswith(".py")):
        raise ValueError(f"this run's task has no id: name it again with --env {run.env}")
    return find_task(name or run.env)
