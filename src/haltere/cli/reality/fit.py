"""`haltere fit`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from haltere._util.checks import positive
from haltere._util.extras import require_extra
from haltere._util.files import replacing
from haltere.cli.printing import print_tables
from haltere.cli.reality.logs import Hung, Logs, Window, machine_of, print_findings, read_logs
from haltere.cli.tasks import Arguments, EnvArgument
from haltere.inspection.tables import Table
from haltere.reality.comparing import mend_wiring, replay_for
from haltere.reality.findings import Remark, Topic
from haltere.reality.logs import joined

_SYSID_NEEDS = "absl", "colorama", "imageio", "jinja2", "plotly", "scipy", "tabulate"


def fit(
    env: EnvArgument,
    logs: Logs,
    out: Annotated[Path, typer.Option(help="The file for the values.")] = Path("fitted.json"),
    held_out: Annotated[
        list[Path] | None,
        typer.Option(help="A log to judge by. [default: the last third of each LOG]"),
    ] = None,
    payload: Annotated[
        list[str] | None, typer.Option(metavar="BODY", help="Fit a mass on this body too.")
    ] = None,
    hung: Hung = False,
    window: Window = None,
    arguments: Arguments = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Identify a robot's inertias, friction, gains, force limits, delay and offsets from logs."""
    require_extra("fit", *_SYSID_NEEDS)  # without them, mujoco.sysid imports as empty
    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists: choose another --out, or add --overwrite")
    out.parent.mkdir(parents=True, exist_ok=True)
    seconds = None if window is None else positive("--window", window)
    machine = machine_of(env, arguments)
    if machine.env.fitted is not None:
        raise ValueError("this task has fitted values already: fit it without them")
    given = read_logs(machine, logs)
    seen = given if held_out else [log.part(0, 2 / 3) for log in given]
    unseen = read_logs(machine, held_out) if held_out else [log.part(2 / 3, 1) for log in given]
    replay, notes = replay_for(machine, joined([*seen, *unseen]), hung=hung)
    notes += mend_wiring(replay, joined([*seen, *unseen]))[1]
    if faults := [each.text for each in notes if each.topic is Topic.WIRING]:
        raise ValueError(
            f"mend the wiring first, as `haltere compare` shows it: {' '.join(faults)}"
        )
    from haltere.reality import fitting  # mujoco.sysid is optional, and slow to load

    console = Console(stderr=True, highlight=False)
    with console.status("Fitting") as status:
        show = status.update if console.is_terminal else console.out
        content = fitting.fit(
            replay,
            joined(seen),
            joined(unseen),
            window=seconds,
            payloads=payload or [],
            report=lambda stage, gap: show(f"{stage}: mean gap {gap:.4g}"),
        )
    with replacing(out) as file:
        file.write_text(json.dumps(content, indent=2) + "\n", "utf-8")
    errors, unit = content["held_out"], machine.readings["joint_pos"].unit
    rows = [
        [name, f"{errors[key]:.4g} {unit}"]
        for name, key in (("Before", "before"), ("After", "after"))
    ]
    note = f"In windows of {errors['window']:.3g} s."
    if errors["after"] >= errors["before"]:
        note += " The fit is no better there, so keep the task as it is, or log livelier motions."
    header = "Parameter", "In the task", "Fitted", "95% interval", "Remark"
    print_tables(
        [
            Table(f"{env} fitted, in {out}", header, list(_rows(content))),
            Table("Held-out error", ["Model", "Mean gap of joint_pos"], rows, note),
        ]
    )
    print_findings(
        notes + list(_undetermined(content, [machine.joints[j] for j in machine.moved if j >= 0]))
    )


def _entries(content: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    yield "delay", "", content["delay"]
    yield from (("payload", body, entry) for body, entry in content["payloads"].items())
    for joint, entries in content["joints"].items():
        yield from ((key, joint, entry) for key, entry in entries.items())
        if joint in content["sums"]:
            yield "damping + kv", joint, content["sums"][joint]


def _rows(content: dict[str, Any]) -> Iterator[list[str]]:
    for key, owner, entry in _entries(content):
        nominal = "none" if entry["nominal"] is None else f"{entry['nominal']:.4g}"
        interval = "{:.4g} to {:.4g}".format(*entry["interval"])
        remark = "" if entry["determined"] else "undetermined"
        yield [f"{owner} {key}".strip(), nominal, f"{entry['value']:.4g}", interval, remark]


def _undetermined(content: dict[str, Any], driven: list[str]) -> Iterator[Remark]:
    vague: dict[str, list[str]] = {}
    for key, owner, entry in _entries(content):
        if not entry["determined"]:
            vague.setdefault(key, []).append(owner)
    for key, owners in vague.items():
        of = f" of {', '.join(owners)}" * any(owners)
        yield Remark(Topic.UNSEEN, f"The data leave the {key}{of} undetermined.")
    if free := [name for name in driven if "max_force" not in content["joints"].get(name, {})]:
        text = f"The max_force of {', '.join(free)} is undetermined, as it was never reached."
        yield Remark(Topic.UNSEEN, text)
