"""Starting a training, or resuming one.

All that can be refused is refused before torch is loaded and before a new folder is made.
"""

import os
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from haltere._util.files import require_unused
from haltere._util.names import require_known
from haltere.env.finding import Task, find_task
from haltere.learn.batches import mirrors_for, opening_batch, settings_for
from haltere.learn.given import merged
from haltere.learn.loading import Notify, check_task, task_of_run
from haltere.learn.remembering import record_of
from haltere.learn.runs import Run, claiming
from haltere.learn.settings import Settings
from haltere.learn.teacher import Teacher
from haltere.physics.model.fitted import Fitted

if TYPE_CHECKING:
    from haltere.learn.session import Session

_IF_USED = "add --resume, or choose another --out"
_FIXED = (
    "algorithm",
    "actor_group",
    "recurrent",
    "recurrent_size",
    "teacher",
    "teacher_group",
    "max_action",
    "seed",
    "num_envs",
    "hidden",
    "activation",
    "symmetry",
    "init_std",
    "normalize",
    "learning_rate",
    "device",
    "workers",
    "env",
)
"""The settings that cannot change once a run has begun."""


@contextmanager
def opening_session(
    out: Path,
    env: str | None,
    given: Mapping[str, object],
    *,
    minutes: float | None = None,
    resume: bool = False,
    address: str | None = None,
    notify: Notify = warnings.warn,
) -> Iterator["Session"]:
    """Yield a training that is ready to go. It has its folder and its batch to itself.

    Args:
        out: The run's folder.
        env: The task's id or `file.py:Class`. A resumed run knows its own id.
        given: The settings that differ from the task's, or from the resumed run's.
        minutes: Train this much longer, not for a number of iterations.
        resume: Go on from the last checkpoint in `out`.
        address: Of the Ray cluster for the run's workers.
        notify: Hears what the user should know about a resumed run.
    """
    began = time.monotonic()
    given = _with_fitted_values(given)
    # Torch's idle threads must sleep, or they starve the physics. But waking them takes longer than
    # most operations of a small network, so they first wait a moment for the next one.
    if os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE") == "PASSIVE":
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # A run that was killed before it had begun is resumed as a new one.
    is_new = not resume or (env is not None and not (out / "run.json").exists())
    with ExitStack() as stack:
        if is_new:
            run, task = _new(out, env, given)
        else:
            Run.open(out)  # so that a folder that holds no run gets no lock
            stack.enter_context(claiming(out))
            run, task = _resumed(out, env, given)
        batch = stack.enter_context(opening_batch(task, env or run.env, run.settings, address))
        pipeline, tuning = record_of(task, run)
        state = run.last_checkpoint() if not is_new and run.checkpoints() else None
        if state is not None:
            check_task(run, pipeline, state, run.settings.groups, notify)
        require_known("actor_group", [run.settings.actor_group], pipeline["groups"])
        teacher = None
        if run.settings.teacher is not None:
            teacher = Teacher.within(state) if state else Teacher.open(run.settings, pipeline)
            run.settings = replace(run.settings, teacher_group=teacher.settings.actor_group)
        mirrors = mirrors_for(batch, run.settings)
        # Only now: torch takes seconds to load, and a mistake should not wait for it.
        from haltere.learn.session import Session
        from haltere.learn.training import Trainer

        trainer = Trainer(batch, run.settings, tuning, teacher=teacher, mirrors=mirrors)
        if is_new:  # only now, so that a mistake leaves no folder behind
            stack.enter_context(claiming(out))
            require_unused(out, _IF_USED)  # another training may have come and gone meanwhile
        elif state is not None and not trainer.set_state(state):
            notify("The task has been edited, so it goes on with new episodes.")
        spent = trainer.history[-1]["seconds"] if trainer.history else 0.0
        if minutes is not None or "iterations" in given:
            run.minutes = minutes and minutes + spent / 60
        run.save()
        if state is None or not run.pipeline_file.exists():
            run.save_pipeline(pipeline)
        del state  # it may hold a copy of a replay buffer
        yield Session(run, task, trainer, began - spent)


def _with_fitted_values(given: Mapping[str, object]) -> Mapping[str, object]:
    """A run keeps the values, since their file may change or go."""
    arguments = given.get("env")
    if not isinstance(arguments, Mapping) or not isinstance(arguments.get("fitted"), str):
        return given
    return {**given, "env": {**arguments, "fitted": Fitted.of(arguments["fitted"]).content}}


def _new(out: Path, env: str | None, given: Mapping[str, object]) -> tuple[Run, Task]:
    require_unused(out, _IF_USED)
    if env is None:
        raise ValueError(
            "name the environment to train, as in: haltere train CartPole-v0 --out RUN"
        )
    task = find_task(env)
    return Run(out, env, settings_for(task, given)), task


def _resumed(out: Path, env: str | None, given: Mapping[str, object]) -> tuple[Run, Task]:
    run = Run.open(out)
    own = run.settings.as_dict()
    wanted = merged(own, given)
    for key in _FIXED:
        if key in own and wanted[key] != own[key]:
            raise ValueError(f"{key} is {own[key]} in this run, and cannot change on --resume")
    run.settings = Settings.of(wanted)
    return run, task_of_run(run, env)
