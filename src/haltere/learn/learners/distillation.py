"""Distillation: a student acts, and learns what its teacher would have done."""

from rsl_rl.runners import DistillationRunner

from haltere._util.checks import State
from haltere.learn.adapters.rsl import RslRlEnv
from haltere.learn.learners.base import Configuration, Learner, as_hidden, gaussian_actor, memory_of
from haltere.learn.learners.sac import squashed_actor
from haltere.learn.settings import Settings
from haltere.learn.teacher import Teacher


class DistillationLearner(Learner):
    """It carries the hidden states of a recurrent student and teacher.

    Args:
        teacher: Without one the student can play, but not learn.
    """

    runner_class = DistillationRunner
    policy_name = "student"

    def __init__(self, adapter: RslRlEnv, settings: Settings, teacher: Teacher | None) -> None:
        self._taught_by = settings if teacher is None else teacher.settings
        super().__init__(adapter, settings)
        if teacher is not None:
            try:
                self.runner.alg.load({"actor_state_dict": teacher.weights}, {"teacher": True}, True)
            except RuntimeError as error:
                cause = str(error).strip().splitlines()[-1].strip()
                raise ValueError(f"the teacher does not fit this environment: {cause}") from None

    def configuration(self) -> Configuration:
        adapter = self.adapter
        settings = self.settings
        theirs = self._taught_by
        their_actor = squashed_actor if theirs.algorithm == "sac" else gaussian_actor
        return {
            "student": gaussian_actor(adapter, settings),
            "teacher": their_actor(adapter, theirs),
            "obs_groups": {
                "student": adapter.keys_of(settings.actor_group),
                "teacher": adapter.keys_of(theirs.actor_group),
            },
            "algorithm": {
                "class_name": "Distillation",
                "num_learning_epochs": settings.epochs,
                "gradient_length": settings.steps_per_env // settings.mini_batches,
                "learning_rate": settings.learning_rate,
                "max_grad_norm": 1.0,
            },
        }

    def carried(self) -> State:
        algorithm = self.runner.alg
        return {"student": memory_of(algorithm.student), "teacher": memory_of(algorithm.teacher)}

    def carry(self, carried: State) -> None:
        algorithm = self.runner.alg
        device = self.adapter.device
        student = carried.get("student", [])
        algorithm.student.reset(hidden_state=as_hidden(student, device))
        algorithm.last_student_hidden_state = as_hidden(student, device)  # where an update starts
        algorithm.teacher.reset(hidden_state=as_hidden(carried.get("teacher", []), device))
