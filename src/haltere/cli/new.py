"""`haltere new`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from haltere._util.files import write_new
from haltere.cli.printing import print_tables
from haltere.inspection.tables import Table
from haltere.physics.files.model_file import ModelFile
from haltere.robots.legged.plan import Hints, Plan
from haltere.robots.legged.survey import survey
from haltere.robots.legged.writing import task_text


def new(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An MJCF, URDF or xacro file.")],
    out: Annotated[Path, typer.Option(help="A new Python file.")],
    base: Annotated[str | None, typer.Option(help="A body of the robot that is to walk.")] = None,
    feet: Annotated[
        list[str] | None, typer.Option(help="Bodies or geoms: a name or a pattern. Repeatable.")
    ] = None,
    joints: Annotated[
        list[str] | None, typer.Option(help="Those to drive: a name or a pattern. Repeatable.")
    ] = None,
    keyframe: Annotated[str | None, typer.Option(help="The one in which it stands.")] = None,
    pose: Annotated[
        list[str] | None,
        typer.Option(metavar="JOINT=RAD", help="Standing angles, by name or pattern. Repeatable."),
    ] = None,
    kp: Annotated[float | None, typer.Option(help="Stiffness, N m/rad.")] = None,
    kv: Annotated[float | None, typer.Option(help="Damping, N m s/rad.")] = None,
    max_force: Annotated[float | None, typer.Option(help="The motors' torque, N m.")] = None,
    timestep: Annotated[float | None, typer.Option(help="Seconds. It must divide 0.02.")] = None,
    arg: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="For xacro. Repeatable.")
    ] = None,
    package: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FOLDER", help="A ROS package. Repeatable.")
    ] = None,
) -> None:
    """Write a walking task for a legged robot's file."""
    if out.suffix != ".py":
        raise ValueError(f"--out must be a Python file, such as walk.py, got {out}")
    if out.exists() or out.is_symlink():
        raise FileExistsError(f"{out} exists: choose another --out")
    file = ModelFile(model, args=_pairs("--arg", arg), packages=_pairs("--package", package))
    hints = Hints(
        base=base,
        feet=feet or (),
        joints=joints or (),
        keyframe=keyframe,
        pose={name: _angle(name, text) for name, text in _pairs("--pose", pose).items()},
        kp=kp,
        kv=kv,
        max_force=max_force,
        timestep=timestep,
    )
    plan = survey(file, hints)
    write_new(out, task_text(plan, out))
    print_tables(_report(plan, model, out))


def _pairs(option: str, assignments: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for assignment in assignments or ():
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not (name and equals):
            raise ValueError(f"{option} needs a name, = and a value, got {assignment!r:.80}")
        if pairs.setdefault(name, value) != value:
            raise ValueError(f"{option} gives {name!r} twice")
    return pairs


def _angle(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"--pose {name} needs a number of radians, got {text!r:.80}") from None


def _report(plan: Plan, model: Path, out: Path) -> list[Table]:
    tables = []
    for title, is_missing in (str(model), False), ("Not found", True):
        rows = [list(each[:4]) for each in plan.findings if each.is_missing == is_missing]
        if rows:
            tables.append(Table(title, ["What", "Chosen", "How", "Option"], rows))
    task = shlex.quote(f"{out}:Walk")
    commands = [
        [f"haltere train {task} --out runs/walk"],
        [f"haltere play runs/walk --env {task} --video"],
        [f"haltere export runs/walk --env {task} --out robot"],
    ]
    return [*tables, Table(f"Wrote {out}", ["Next"], commands)]
