"""`haltere profile`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from haltere._util.checks import integer, number
from haltere.cli.printing import print_notice, print_tables
from haltere.cli.tasks import Again, Either
from haltere.env.finding import find_task
from haltere.inspection.profiling import profiler
from haltere.inspection.profiling.report import lines_of, tables_of
from haltere.learn.loading import StoredPolicy
from haltere.play.scores import Tally

_FITTING = "[default: as many as there is time for]"


def profile(
    name: Either,
    env: Again = None,
    minutes: Annotated[float, typer.Option(help="About how long to take.")] = 1.0,
    num_envs: Annotated[int | None, typer.Option(help=f"Of the timed step. {_FITTING}")] = None,
    episodes: Annotated[int | None, typer.Option(help=f"For each choice. {_FITTING}")] = None,
    seed: Annotated[int, typer.Option(help="The first episode's.")] = 0,
) -> None:
    """Show where a step's time goes, and what cheaper physics would gain and change."""
    number("--minutes", minutes, *profiler.MINUTES)
    for option, size in ("--num-envs", num_envs), ("--episodes", episodes):
        if size is not None:
            integer(option, size, *profiler.SIZES)
    stored = StoredPolicy(Path(name), env, print_notice) if Path(name).is_dir() else None
    if stored is None and env is not None:
        raise ValueError(f"--env is for a run's folder, and there is no folder {name}")
    with Console(stderr=True).status("Profiling") as status:
        result = profiler.profile(
            stored.task if stored else find_task(name),
            Tally,
            policy_for=(lambda batch: stored.trainer_on(batch).policy()) if stored else None,
            arguments=stored.run.settings.env if stored else None,
            minutes=minutes,
            num_envs=num_envs,
            episodes=episodes,
            seed=seed,
            tell=status.update,
        )
    if stored is None:
        print_tables(tables_of(result, name, "the scripted policy"))
    else:
        print_tables(tables_of(result, env or stored.run.env, "the run's policy"))
    print(lines_of(result), end="")  # plainly, since a table would fold lines that are to be copied
