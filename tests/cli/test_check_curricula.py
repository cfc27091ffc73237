"""`check` accepts a curriculum, and names any other term that acts as one."""

import types

import mujoco
import numpy as np
import pytest
from support import RAIL

import haltere as ht
from haltere.inspection import checker

SHARED = "Only curricula change what is shared"


class Task(ht.ManagedEnvironment):
    """One of the methods below is a term of the given kind."""

    def __init__(self, change, kind, **kwargs):
        self.change, self.kind = getattr(self, change), kind
        super().__init__(mujoco.MjSpec.from_string(RAIL), num_threads=1, **kwargs)

    def config(self):
        self.level, self.calls, self.seen = 0, 0, []
        self.options = types.SimpleNamespace(gain=1.0)
        self.command = ht.CommandManager(self, {"goal": (-1, 1)})
        ht.ObservationManager(self, {"goal": {"fn": self.command.observation}})
        rewards = {"near": {"fn": self.near, "weight": 1, "params": {"width": 1}}}
        if self.kind == "reward":
            rewards["planted"] = {
                "fn": lambda: self.change() or np.zeros(self.num_envs),
                "weight": 1,
            }
        ht.RewardManager(self, rewards)
        ht.MetricsManager(self, {"x": {"fn": lambda: self.world.qpos[:, 0]}})
        if manager := {"event": ht.EventManager, "curriculum": ht.CurriculumManager}.get(self.kind):
            manager(self, {"planted": {"fn": lambda envs_idx: self.change()}})

    def near(self, width):
        return self.command.command[:, 0] * width * self.options.gain + self.level + len(self.seen)

    def widen(self):
        self.command.range["goal"] = -1, 1 + self.step_count / 200

    def weigh_late(self):
        self.reward_manager["near"].weight = 1 + (self.step_count > 5000)

    def narrow(self):
        self.reward_manager["near"].params["width"] *= 0.99

    def promote(self):
        self.level += 1

    def amplify(self):
        self.options.gain += 1

    def count(self):
        self.calls += 1

    def remember(self):
        self.seen.append(1)

    def gamble(self):
        self.reward_manager["near"].weight = np.random.default_rng().random()


@pytest.fixture(autouse=True)
def _untimed(monkeypatch):
    monkeypatch.setattr(checker, "TIMED_SECONDS", 1e-3)


def findings(change, kind):
    report = checker.check(lambda **kwargs: Task(change, kind, **kwargs), 10, lambda _: None)
    return {name: faults for name, faults in report.faults.items() if faults != []}


@pytest.mark.parametrize(
    ("change", "kind", "what"),
    [
        ("widen", "event", "range['goal'] of the CommandManager"),
        ("weigh_late", "event", "weight of reward term 'near'"),
        ("narrow", "reward", "params['width'] of reward term 'near'"),
        ("promote", "event", "level of the task"),
        ("amplify", "reward", "gain of the task's options"),
    ],
)
def test_a_term_that_changes_what_is_shared_is_named_alone(change, kind, what):
    [(name, [fault])] = findings(change, kind).items()
    assert name == SHARED
    assert fault.startswith(f"{kind} term 'planted' changes {what}, ")
    assert "CurriculumManager" in fault


def test_a_count_that_nothing_reads_is_no_fault():
    assert findings("count", "event") == {}


@pytest.mark.parametrize("change", ["widen", "promote"])
def test_a_curriculum_passes(change):
    assert findings(change, "curriculum") == {}


@pytest.mark.parametrize(("change", "name"), [("remember", "Resumable"), ("gamble", "Seeded")])
def test_a_curriculum_that_cannot_be_repeated_is_named(change, name):
    [fault] = findings(change, "curriculum")[name]
    assert fault.startswith("curriculum term 'planted'")
