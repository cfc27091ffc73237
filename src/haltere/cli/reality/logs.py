"""What `haltere compare` and `haltere fit` share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from haltere.cli.tasks import task_arguments
from haltere.env.finding import find_task
from haltere.reality.findings import Remark, Topic
from haltere.reality.logs import Log, read_log
from haltere.reality.machine import BATCH, Machine

Logs = Annotated[list[Path], typer.Argument(metavar="LOG...", help="The robot's CSV files.")]
Hung = Annotated[
    bool, typer.Option("--hung", help="The robot hung in the air, with its base still.")
]
Window = Annotated[
    float | None, typer.Option(help="Seconds of each replay. [default: 1, or 0.3 on the ground]")
]


def machine_of(env: str, arguments: list[str] | None, fitted: Path | None = None) -> Machine:
    given = task_arguments(arguments) | ({} if fitted is None else {"fitted": fitted})
    return Machine(find_task(env)(**{"num_envs": BATCH} | given))


def read_logs(machine: Machine, files: Iterable[Path]) -> list[Log]:
    return [read_log(file, machine.wanted) for file in files]


def print_findings(findings: list[Remark]) -> None:
    for topic in Topic:
        if texts := [each.text for each in findings if each.topic is topic]:
            print(topic.value, *(f"- {text}" for text in texts), "", sep="\n")
