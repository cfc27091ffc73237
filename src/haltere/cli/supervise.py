"""`haltere supervise`."""

import math
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack, chdir, closing
from pathlib import Path
from typing import Annotated

import typer

from haltere._util.checks import positive
from haltere.physics.render.filming import filming

_OWN = str(Path(__file__).parents[1])


def supervise(
    world: Annotated[
        str, typer.Argument(help="A .wbt or an MJCF file, cartpole, or find-and-avoid.")
    ],
    scripts: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SCRIPT...]", help="script.py, or ROBOT=script.py."),
    ] = None,
    seconds: Annotated[float | None, typer.Option(help="Simulated seconds in all.")] = None,
    seed: Annotated[int, typer.Option(help="For the sensors' noise.")] = 0,
    video: Annotated[Path | None, typer.Option(help="Film the run into this MP4 file.")] = None,
) -> None:
    """Run a world's controllers in lock-step: those that it names, and these scripts."""
    os.environ.pop("WEBOTS_HOME", None)  # or the scripts would look for Webots
    from haltere.supervisor.keyboard import lending_terminal
    from haltere.supervisor.launching import Launcher
    from haltere.supervisor.lockstep import Lockstep
    from haltere.supervisor.programs import Script, binding

    limit = math.inf if seconds is None else positive("--seconds", seconds)
    lockstep = Lockstep(world, seed=seed, seconds=limit)
    launcher = Launcher(lockstep)
    for script in scripts or ():
        Script(lockstep, *binding(script))
    if not scripts:
        launcher.follow_world()
    if not lockstep.programs and seconds is None:
        raise ValueError(
            f"{world} names no controller: give a SCRIPT, or --seconds for physics alone"
        )
    unmanned = not lockstep.programs
    with ExitStack() as stack:
        if video is not None:
            dt = lockstep.world.basic / 1000
            film = stack.enter_context(filming(video.absolute(), lockstep.world.view, dt))
            lockstep.watchers.append(film)
        if not scripts:
            stack.enter_context(chdir(launcher.main_folder()))
        stack.enter_context(lending_terminal())
        stack.enter_context(closing(lockstep))
        while unmanned and lockstep.status is None:
            lockstep.advance()
        is_first = True
        while any(program.main for program in lockstep.programs):
            if not _take_turns(lockstep.take_turns):
                lockstep.end(1)
                break
            if is_first:  # the scripts have now chosen their robots, and the others can start
                is_first = False
                launcher.follow_world()
                continue
            programs = lockstep.programs
            leaders = [program for program in programs if program.supervises] or programs
            if not any(program.main for program in leaders) and not lockstep.world.restarts:
                lockstep.end()
            lockstep.advance()
    raise typer.Exit(lockstep.status or 0)


def _take_turns(turns: Callable[[], None]) -> bool:
    """Whether no script raised. If one did, its traceback is printed from its own first frame."""
    try:
        turns()
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith((_OWN, "<frozen")):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames, file=sys.stderr)
        return False
    return True
