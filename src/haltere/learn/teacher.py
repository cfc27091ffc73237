"""The run that a student learns from. Only its data is read, and never the task that it names."""

from dataclasses import dataclass, replace
from pathlib import Path

from haltere._util.checks import State
from haltere._util.names import require_known
from haltere.learn.remembering import require_trained_task
from haltere.learn.runs import Run
from haltere.learn.settings import Settings

_FROZEN = 10**15  # samples behind running statistics, so that no training moves them


@dataclass(frozen=True)
class Teacher:
    """A trained actor.

    Attributes:
        settings: Of its run. Their `actor_group` is the group that it sees in the student's task.
        weights: Its network's.
        statistics: The running statistics that it was trained under, by group.
    """

    settings: Settings
    weights: State
    statistics: State

    @classmethod
    def open(cls, student: Settings, pipeline: State) -> "Teacher":
        """The last policy of the student's `teacher`, if it fits the task of this pipeline."""
        run = Run.open(Path(student.teacher or "").expanduser())
        own = run.settings.actor_group
        group = student.teacher_group or own
        state = run.last_checkpoint()
        try:
            require_known("observation group", [group], pipeline["groups"])
            renamed = pipeline | {"groups": {own: pipeline["groups"][group]}}
            require_trained_task(run, renamed, state, [own])
        except ValueError as error:
            raise ValueError(
                f"the teacher {run.folder} cannot read this task's group {group!r}, which "
                f"teacher_group chooses: {error}"
            ) from None
        saved = state["learner"]
        terms = state["statistics"].get(own, {})
        frozen = {name: term | {"count": _FROZEN} for name, term in terms.items()}
        return cls(
            replace(run.settings, actor_group=group),
            saved.get("student_state_dict") or saved["actor_state_dict"],
            {group: frozen} if frozen else {},
        )

    @classmethod
    def within(cls, state: State) -> "Teacher":
        """From a student's checkpoint, whose own statistics include the teacher's."""
        return cls(Settings.of(state["teacher"]), state["learner"]["teacher_state_dict"], {})
