"""What users and newcomers add: managers, action managers, blocks and stages."""

import copy
import inspect
import json
import pydoc
from contextlib import nullcontext
from enum import Enum

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import VectorWrapper
from support import RAIL, Declared, started

import haltere
import haltere.fly
import haltere.learn
import haltere.supervisor
from haltere import ActionManager, ControllerBlock, Manager, ObservationManager, StackObservation
from haltere.env.registry import registered
from haltere.inspection.description import describe
from haltere.learn import export
from haltere.learn.pipeline import pipeline_of, require_same
from haltere.observation import stages
from haltere.observation.kernels import FUSED_STAGES
from haltere.robots.cartpole import CartPole
from haltere.robots.quadruped_rough import QuadrupedRough


class Odometer(Manager):
    saved_state = ("episodes",)
    episode_state = {"fastest": -1}

    def build(self):
        self.distance = self.buffer("distance")
        self.fastest = self.env.arrays.zeros((self.env.num_envs,))
        self.episodes = self.env.arrays.zeros((self.env.num_envs,), int)

    def sense(self):
        speed = abs(self.env.world.qvel[:, 0])
        self.distance += speed * self.env.dt
        self.fastest[:] = self.env.xp.maximum(self.fastest, speed)

    def finish(self, envs_idx):
        self.episodes[envs_idx] += 1

    def info(self):
        return {"distance": self.distance}


class Push(ActionManager):
    def act(self, targets):
        self.env.world.qfrc_applied[:] = targets


def measured(env):
    env.odometer = Odometer(env)


def test_a_manager_adds_to_info():
    env = started(measured, RAIL)
    infos = [env.step(np.ones((3, 1)))[4] for _ in range(2)]
    assert [info["distance"][0] for info in infos] == pytest.approx([1e-4, 3e-4])


def test_a_reset_clears_a_managers_episode_state_in_that_env_only():
    env = started(measured, RAIL)
    env.step(np.ones((3, 1)))
    env.reset([1])
    assert env.odometer.fastest.tolist() == pytest.approx([0.01, -1, 0.01])
    assert env.odometer.distance.tolist() == pytest.approx([1e-4, 0, 1e-4])


def test_a_managers_declared_state_is_restored():
    env = started(measured, RAIL, max_episode_steps=2)
    state = env.get_state()
    for _ in range(2):
        env.step(np.ones((3, 1)))
    assert env.odometer.episodes.tolist() == [1, 1, 1]
    env.set_state(state)
    assert env.odometer.episodes.tolist() == [0, 0, 0]


@pytest.mark.parametrize(("key", "rows"), [("fault", 3), ("_mine", 3), ("mine", 2)])
def test_info_that_would_be_misread_is_refused(key, rows):
    class Careless(Manager):
        def info(self):
            return {key: np.zeros(rows)}

    with pytest.raises(ValueError, match=key):
        Declared(Careless, RAIL)


def test_a_term_may_read_a_manager_that_is_made_after_it():
    def declare(env):
        ObservationManager(env, {"x": {"fn": lambda: 1 / env.odometer.fastest}})
        measured(env)

    assert Declared(declare, RAIL).reset()[0].tolist() == [[-1]] * 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"__init__": lambda self, env: None}, "must call super"),
        ({"saved_state": "record"}, "must be a tuple"),
        ({"saved_state": ("record",)}, "'record', but has not set it"),
        ({"episode_state": {"x": 1}, "x": np.zeros(2)}, "a row for each environment"),
        ({"reset_state": lambda self, envs_idx: None}, "hook is called reset"),
    ],
)
def test_a_slip_in_a_manager_is_named_at_build(body, message):
    with pytest.raises(ValueError, match=message):
        Declared(lambda env: setattr(env, "mine", type("Mine", (Manager,), body)(env)), RAIL)


def record(declare):
    return json.loads(json.dumps(pipeline_of(Declared(declare, RAIL)), default=np.ndarray.tolist))


def test_a_run_notices_an_edited_term_that_reads_episode_state():
    def reading(gain):
        def declare(env):
            mine = type("Mine", (Manager,), {"episode_state": {"x": 0}, "x": np.zeros(3)})(env)
            ObservationManager(env, {"x": {"fn": lambda: gain * mine.x}})

        return record(declare)

    with pytest.raises(ValueError, match="x gives other values"):
        require_same(reading(2), reading(1), ["policy"])


def test_an_action_manager_gets_its_scale_limits_and_delay():
    env = started(lambda env: Push(env, ["x"], scale=4, limits=(-1, 3), delay_step=1), RAIL)
    for _ in range(3):
        env.step([[0.5], [2], [-2]])
    assert env.world.qvel[:, 0].tolist() == pytest.approx([0.04, 0.06, -0.02])
    assert env.action_managers[0].targets[:, 0].tolist() == [2, 3, -1]


def test_an_action_manager_is_exported_only_if_the_robot_does_its_work(tmp_path):
    env = Declared(lambda env: Push(env, ["x"], scale=4, limits=(-1, 3)), RAIL)
    with pytest.raises(ValueError, match="on_robot = True"):
        export(env, tmp_path)
    env.action_managers[0].on_robot = True
    assert haltere.deploy.Controller(export(env, tmp_path)).act([2]).tolist() == [3]


def test_a_run_notices_an_edit_of_act():
    class Pull(Push):
        def act(self, targets):
            super().act(-targets)

    trained, edited = record(lambda env: Push(env, ["x"])), record(lambda env: Pull(env, ["x"]))
    with pytest.raises(ValueError, match="action gives other values"):
        require_same(edited, trained, ["policy"])


def test_every_manager_prints_as_a_table():
    tables = {type(m).__name__: str(m).splitlines() for m in QuadrupedRough(num_envs=2).managers}
    assert len(tables) == 10 and all(len(lines) > 2 for lines in tables.values())
    heading, first = tables["RewardManager"][1:3]
    assert first.startswith("track_lin_vel") and first[heading.index("Weight") :][:4] == "1.5 "


def test_a_users_manager_prints_its_declared_state():
    assert str(Declared(measured, RAIL).odometer).splitlines() == [
        "Odometer",
        "State     Value",
        "episodes  int64 (3,)",
        "fastest   float64 (3,)",
        "distance  float64 (3,)",
    ]


class Gain(ControllerBlock):
    saved_state = ("gain",)
    gain = 1.0

    def compute_command(self, action, command):
        command[:] = self.gain * action


def test_a_wrapper_holds_the_block_itself():
    batched, single = Gain(CartPole(num_envs=2)), Gain(CartPole().single())
    assert isinstance(batched, VectorWrapper) and isinstance(single, gymnasium.Wrapper)
    assert type(batched.block) is type(single.block) is Gain


def test_an_attribute_set_on_a_wrapper_reaches_its_block():
    env = Gain(CartPole(num_envs=1))
    env.gain = 0.25
    env.reset(seed=0)
    env.step([[1.0]])
    assert env.unwrapped.actions.tolist() == [[0.25]]


def test_a_blocks_declared_state_is_copied():
    env = Gain(CartPole(num_envs=1))
    env.gain = 0.25
    assert copy.deepcopy(env).block.gain == 0.25


def test_a_wrappers_spec_makes_it_again():
    env = StackObservation(gymnasium.make("haltere/CartPole-v0"), num_stack=3)
    assert gymnasium.make(env.spec).observation_space == env.observation_space


@pytest.mark.parametrize("task", registered())
def test_a_copy_of_a_single_environment_continues_under_its_block(task):
    env = StackObservation(gymnasium.make(task), num_stack=2)
    env.reset(seed=0)
    action = np.zeros(env.action_space.shape)
    np.testing.assert_equal(copy.deepcopy(env).step(action)[0], env.step(action)[0])


@pytest.mark.parametrize("returned", ["command", "2 * action"])
def test_a_command_that_is_only_returned_is_refused(returned):
    class Returning(ControllerBlock):
        def compute_command(self, action, command):
            command[:] = action
            return eval(returned)

    env = Returning(CartPole())
    env.reset(seed=0)
    with nullcontext() if returned == "command" else pytest.raises(ValueError, match="not used"):
        env.step([[0.5]])
        assert env.unwrapped.actions.tolist() == [[0.5]]


def test_a_block_with_a_step_of_its_own_is_refused():
    class Stepping(Gain):
        def step(self, action):
            raise AssertionError

    with pytest.raises(ValueError, match="compute_command"):
        Stepping(CartPole())


class Deadband(stages.Stage):
    key = "deadband"
    idle = {"deadband": 0.0}

    def read(self, what, given):
        return {"deadband": stages.finite(what, given)}

    def apply(self, values, settings, context):
        return context.xp.where(abs(values) < settings["deadband"], 0, values)


@pytest.fixture
def deadband():
    stages.STAGES.insert(2, stage := Deadband())
    yield
    stages.STAGES.remove(stage)


def observing(band, **options):
    def declare(env):
        drawn = {"fn": lambda: env.random.normal(1, 2, 3)}
        cfg = {
            "a": drawn | {"scale": [1, 2, 3], "noise": (-1, 2), "clip": (-4, 7), "deadband": band},
            "b": drawn | {"normalize": True, "history_len": 1},
            "c": {"fn": lambda: 1 / (env.episode_length != 3 + np.arange(3)), "normalize": (1, 4)},
        }
        ObservationManager(env, cfg, history_len=3, **options)

    return Declared(declare, RAIL)


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("fill", ["zeros", "first"])
def test_stage_by_stage_equals_the_fused_kernel_faults_included(deadband, fill):
    results = []
    for band in 0, None:  # of which the first is a stage that does nothing, and is not fused
        env = observing(band, history_fill=fill)
        steps = [env.reset(seed=0)] + [env.step(np.zeros((3, 1))) for _ in range(9)]
        assert steps[3][4]["fault"].tolist() == ["observation term 'c' is not finite", None, None]
        results.append([step[0] for step in steps])
    np.testing.assert_allclose(*results, atol=1e-6)


EXAMPLES = {"scale": [2, -3], "noise": 0.5, "normalize": (1, 2), "clip": 0.3}


@pytest.mark.parametrize("key", sorted(FUSED_STAGES))
def test_each_fused_stage_does_what_its_class_says(deadband, key):
    def observed(band):
        term = {key: EXAMPLES[key], "deadband": band}
        env = Declared(
            lambda env: ObservationManager(
                env, {"x": term | {"fn": lambda: env.random.normal(shape=2)}}
            ),
            RAIL,
        )
        return env.reset(seed=0)[0]

    np.testing.assert_allclose(observed(None), observed(0), atol=1e-6)


def banded(env):
    cfg = {"x": {"fn": lambda: env.world.qpos + np.array([0.4, 0.6]), "scale": 2, "deadband": 1}}
    ObservationManager(env, cfg | {"y": {"fn": lambda: env.world.qpos + 0.1}})


def test_a_new_stage_acts_in_its_place_on_its_own_term(deadband):
    assert Declared(banded, RAIL).reset()[0][0].tolist() == pytest.approx([0, 1.2, 0.1])


def test_a_new_stage_is_in_the_spec_and_in_a_runs_record(deadband):
    spec = describe(Declared(banded, RAIL))["observations"]["policy"]["terms"]
    record = pipeline_of(Declared(banded, RAIL))["groups"]["policy"]["terms"]
    assert [term.get("other_stages") for term in spec] == [{"deadband": 1}, None]
    assert [term.get("deadband") for term in record] == [1, None]


def test_a_run_notices_that_a_stage_has_gone(deadband):
    def with_band(band):
        cfg = {"x": {"fn": haltere.terms.joint_pos, "deadband": band}}
        return record(lambda env: ObservationManager(env, cfg))

    with pytest.raises(ValueError, match=r"x\.deadband was 1\.0 and is absent"):
        require_same(with_band(None), with_band(1), ["policy"])


def test_a_stage_that_the_robot_lacks_is_not_exported(deadband, tmp_path):
    with pytest.raises(ValueError, match=r"deploy\.py does not apply 'deadband'"):
        export(Declared(banded, RAIL), tmp_path)


PUBLIC = [
    value
    for package in (haltere, haltere.fly, haltere.learn, haltere.supervisor)
    for name in package.__all__
    if inspect.isclass(value := getattr(package, name)) and not issubclass(value, Exception | Enum)
]


@pytest.mark.parametrize("kind", PUBLIC, ids=lambda kind: kind.__name__)
def test_a_public_class_shows_the_arguments_of_its_init(kind):
    shown = inspect.signature(kind).parameters
    if kind.__init__ is not object.__init__:
        assert list(shown) == list(inspect.signature(kind.__init__).parameters)[1:]
    assert list(shown) not in (["args", "kwargs"], ["kwargs"])


def test_help_shows_a_tasks_arguments():
    assert "ManagedEnvironment(model:" in pydoc.plain(pydoc.render_doc(haltere.ManagedEnvironment))
