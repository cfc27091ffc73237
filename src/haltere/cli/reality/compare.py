"""`haltere compare`."""

from pathlib import Path
from typing import Annotated

import typer

from haltere._util.checks import positive
from haltere.cli.printing import print_tables
from haltere.cli.reality.logs import Hung, Logs, Window, machine_of, print_findings, read_logs
from haltere.cli.tasks import Arguments, EnvArgument
from haltere.inspection.tables import Table
from haltere.reality import comparing
from haltere.reality.logs import joined


def compare(
    env: EnvArgument,
    logs: Logs,
    out: Annotated[Path, typer.Option(help="The figure.")] = Path("compare.png"),
    fitted: Annotated[Path | None, typer.Option(help="The file of `haltere fit`.")] = None,
    hung: Hung = False,
    window: Window = None,
    arguments: Arguments = None,
) -> None:
    """Replay a robot's log in simulation, and say what differs. Wrong wiring gives status 1."""
    from haltere.reality.figure import save_figure  # matplotlib is slow to load

    if out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"--out is a figure, and must end in .png, .pdf or .svg: got {out}")
    seconds = None if window is None else positive("--window", window)
    machine = machine_of(env, arguments, fitted)
    log = joined(read_logs(machine, logs))
    result = comparing.compare(machine, log, hung=hung, window=seconds)
    rows = [
        [f"{name}/{label}", gap.unit, f"{mean:.3g}", f"{largest:.3g}", f"{spread:.3g}"]
        for name, gap in result.gaps.items()
        for label, mean, largest, spread in zip(
            gap.labels, gap.mean, gap.largest, gap.spread, strict=True
        )
    ]
    note = f"In {result.windows:,} windows of {result.window:.3g} s, each from the logged state."
    note += " These gaps remain once the faults below are undone." * result.is_miswired
    header = "Reading", "Unit", "Mean gap", "Largest gap", "The log's own spread"
    print_tables([Table(f"{env} against the log", header, rows, note)])
    print_findings(result.findings)
    save_figure(result, f"{env} against {', '.join(file.name for file in logs)}"[:90], out)
    verdict = "The wiring is wrong." if result.is_miswired else "No fault was found in the wiring."
    print(f"{verdict} The figure is {out}.")
    raise typer.Exit(int(result.is_miswired))
