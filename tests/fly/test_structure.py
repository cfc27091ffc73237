"""How the fly's tasks and FlyGym's classes are put together."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import haltere.fly
from haltere import ObservationManager
from haltere.fly import (
    Ball,
    Fly,
    FlyOdorTaxis,
    FlyPlume,
    FlyTurn,
    HybridTurningController,
    HybridTurningFly,
    SingleFlySimulation,
)
from haltere.fly.assembly import GRAVITY
from haltere.fly.control.hybrid import Hybrid
from haltere.fly.control.walking import HybridWalking
from haltere.fly.senses.strides import Strides
from haltere.fly.tasks.base import FlyTask

PUBLIC = [getattr(haltere.fly, name) for name in haltere.fly.__all__]
CLASSES = [each for each in PUBLIC if inspect.isclass(each)]
TASKS = [each for each in CLASSES if issubclass(each, FlyTask)]


def test_the_batched_fly_does_not_import_flygyms_classes():
    root = Path(haltere.fly.__file__).parent
    files = {*root.rglob("*.py")} - {*(root / "flygym").rglob("*.py"), root / "__init__.py"}
    assert [file.name for file in files if "fly.flygym" in file.read_text("utf-8")] == []


@pytest.mark.parametrize("task", TASKS)
def test_a_task_derives_from_the_fly_task_alone(task):
    assert task.__bases__ == (FlyTask,)


@pytest.mark.parametrize("task", TASKS)
def test_a_task_shows_its_arguments(task):
    shown = {name.replace("flies", "fly") for name in inspect.signature(task).parameters}
    assert {"fly", "arena", "gravity", "timestep"} <= shown


@pytest.mark.parametrize("steered", [HybridTurningController, HybridTurningFly])
def test_flygyms_classes_show_the_controllers_options_with_its_defaults(steered):
    shown = inspect.signature(steered).parameters
    for name, option in inspect.signature(Hybrid).parameters.items():
        assert shown[name].default == option.default


def test_a_task_of_ones_own_is_made_from_the_same_parts():
    class OnBall(FlyTask):
        def config(self):
            super().config()
            self.rig.add("strides", Strides())
            self.controller = HybridWalking(self, self.rig, gait="wave")
            ObservationManager(self, self.rig.terms(), concatenate=False)
            self.info_sources.append(self.controller.info)

    env = OnBall(fly=Fly(), arena=Ball(), timestep=1e-3, gravity=GRAVITY, num_envs=2)
    env.reset(seed=0)
    observations, *_, info = env.step(np.ones((2, 2)))
    assert observations["strides"].shape == (2, 6, 3) and observations["strides"].any()
    assert info["net_corrections"].shape == (2, 6)


@pytest.mark.parametrize("task", [FlyTurn, FlyOdorTaxis, FlyPlume])
def test_the_controller_runs_at_every_physics_step_unless_told(task):
    assert task(timestep=5e-4).controller.period == pytest.approx(5e-4)
    assert task(timestep=5e-4, control_dt=1e-3).controller.period == pytest.approx(1e-3)


def test_a_batched_task_refuses_a_fly_whose_hook_it_would_skip():
    class Paid(Fly):
        def get_reward(self):
            return 1.0

    with pytest.raises(ValueError, match="Paid overrides get_reward"):
        FlyTurn(fly=Paid())


def test_a_simulations_state_has_the_keys_of_format_1():
    state = HybridTurningController(Fly("ann")).get_state()
    own = {"format_version", "buffers", "parts", "last", "fault", "np_random"}
    assert state.keys() == {"physics", "forces", "params"} | own
    assert state["parts"]["steering"].keys() == {
        "intrinsic_freqs",
        "intrinsic_amps",
        "convergence_coefs",
        "curr_phases",
        "curr_magnitudes",
        "coupling_weights",
        "phase_biases",
        "amounts",
        "generator",
        "seed",
    }


def test_a_state_without_the_controller_is_refused():
    plain = SingleFlySimulation(Fly("ann")).get_state()
    with pytest.raises(ValueError, match=r"does not fit.*steering"):
        HybridTurningController(Fly("ann")).set_state(plain)


def test_the_state_of_another_fly_is_refused():
    other = SingleFlySimulation(Fly("bob")).get_state()
    with pytest.raises(ValueError, match=r"does not fit.*haltere/ann"):
        SingleFlySimulation(Fly("ann")).set_state(other)
