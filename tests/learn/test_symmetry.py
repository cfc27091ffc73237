"""Mirrors, against a simulation of the mirrored robot; and the training that uses them."""

import numpy as np
import pytest
import torch
from support import haltere, idle, started
from walkers import ARM, BIPED, walker

from haltere import (
    ContactManager,
    Entity,
    ObservationManager,
    PositionActionManager,
    VelocityCommandManager,
    terms,
)
from haltere.inspection.mirrors import mirrors_of
from haltere.learn.batches import settings_for
from haltere.learn.loading import load_trained
from haltere.learn.runs import Run
from haltere.robots.cartpole import CartPole
from haltere.robots.quadruped import Quadruped

SHORT = "--set", "num_envs=8", "--set", "steps_per_env=8", "--set", "video_seconds=0"


def legged(xml, feet=".c", extra=None, height=0.42, kp=20, **group):
    def declare(env):
        env.scene.add_floor()
        for y in 0.33, -0.33:  # for the height scan
            env.scene.spec.worldbody.add_geom(size=(0.1, 0, 0), pos=(0.4, y, 0))
        robot = {"entity": Entity(env, "hull", pos=(0, 0, height))}
        motors = PositionActionManager(env, kp=kp, kv=0.5, scale=0.3)
        env.command = VelocityCommandManager(env, {}, resample_time_sec=None)
        contacts = {"contacts": ContactManager(env, feet)}
        seen = {
            "command": {"fn": env.command.observation},
            "velocity": {"fn": terms.entity_lin_vel, "params": robot, "scale": [1, 2, 3]},
            "gyro": {"fn": terms.entity_ang_vel, "params": robot, "history_len": 1},
            "gravity": {"fn": terms.entity_projected_gravity, "params": robot},
            "angles": {"fn": terms.dofs_position_offset, "params": {"motors": motors}},
            "speeds": {"fn": terms.joint_vel, "clip": 3},
            "action": {"fn": terms.current_actions},
            "torques": {"fn": motors.get_dofs_force, "scale": 0.1},
            "scan": {"fn": terms.height_scan, "params": robot},
            "heights": {"fn": terms.feet_height, "params": contacts},
            "forces": {"fn": terms.contact_force, "params": contacts, "scale": 0.01},
        }
        ObservationManager(env, seen | (extra or {}), **{"history_len": 2} | group)

    return started(declare, xml, dt=0.02, num_envs=2)


def image(values, mirror):
    return values[..., mirror.order] * mirror.signs


@pytest.mark.parametrize(
    ("xml", "options"),
    [
        (walker(), {}),
        (walker(3, flipped=True), {"history_layout": "terms"}),
        (walker(on_top=ARM.format(y=0)), {"history_order": "oldest_first"}),
        (BIPED, {"height": 0.74}),
    ],
    ids=["plain", "flipped axes", "central arm", "biped"],
)
def test_mirrored_actions_lead_to_mirrored_observations(xml, options):
    env = legged(xml, **options)
    mirrors = mirrors_of(env, ["policy"])
    for name, values in zip(env.command.names, [(1, 1), (0.5, -0.5), (0.3, -0.3)], strict=True):
        env.command.set_command(name, values)
    for action in np.random.default_rng(0).normal(size=(6, env.action_shape[1])):
        seen = env.step([action, image(action, mirrors.action)])[0]
    assert np.abs(seen[0] - seen[1]).max() > 0.1
    np.testing.assert_allclose(image(seen[0], mirrors.groups["policy"]), seen[1], atol=1e-3)


def own(**options):
    return {"own": {"fn": lambda: np.ones((2, 3)), **options}}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("same", [1, 2, 3]),
        ("opposite", [-1, -2, -3]),
        ("vector", [1, -2, 3]),
        ("rotation", [-1, 2, -3]),
        ([1, 1, -1], [1, 2, -3]),
        ({"order": [1, 0, 2], "signs": [-1, -1, 1]}, [-2, -1, 3]),
    ],
)
def test_a_term_of_ones_own_says_what_its_image_is(given, expected):
    env = legged(walker(), extra=own(mirror=given), history_len=1)
    seen = np.zeros(env.single_observation_space.shape)
    seen[-3:] = 1, 2, 3
    assert image(seen, mirrors_of(env, ["policy"]).groups["policy"])[-3:].tolist() == expected


@pytest.mark.parametrize(
    ("xml", "options", "message"),
    [
        (walker(), {"extra": own()}, """'own' does not say .* give it a "mirror\""""),
        (walker(), {"extra": own(mirror="vectr")}, "did you mean 'vector'"),
        (walker(), {"extra": own(mirror=[1, -1])}, "each of 3 columns"),
        (walker(), {"extra": own(mirror={"order": [1, 2, 0]})}, "applied twice"),
        (walker(), {"extra": own(mirror="action")}, "has 3 columns"),
        (walker(), {"extra": own(mirror="vector", clip=(0, 1))}, "clipped differently"),
        (walker(), {"extra": own(mirror="same", normalize=True)}, "statistics"),
        (walker(), {"kp": {"p1": 5, ".*": 20}}, "'p1' has another stiffness"),
        (walker(), {"feet": "[pqr]c"}, "'rc' without its mirror image"),
        (walker(), {"concatenate": False}, "is a dict"),
        (walker(on_top=ARM.format(y=0.1)), {}, "'u0' has no mirror image"),
    ],
    ids=lambda value: value if isinstance(value, str) and "<" not in value else "",
)
def test_what_has_no_mirror_image_is_named(xml, options, message):
    with pytest.raises(ValueError, match=message):
        mirrors_of(legged(xml, **options), ["policy"])


def test_a_body_to_one_side_is_not_its_own_image():
    def declare(env):
        Entity(env, "hull")
        PositionActionManager(env, kp=20)
        foot = {"fn": terms.entity_lin_vel, "params": {"entity": Entity(env, "pc")}}
        ObservationManager(env, {"foot": foot})

    with pytest.raises(ValueError, match="'pc', which lies or is turned to one side"):
        mirrors_of(started(declare, walker()), ["policy"])


def test_a_task_that_drives_no_legs_gives_its_actions_image():
    class Mirrored(CartPole):
        mirror_action = "opposite"

    assert mirrors_of(Mirrored(), []).action.signs.tolist() == [-1]


def test_a_subclass_does_not_inherit_the_quadrupeds_symmetry():
    class TurnsLeft(Quadruped):
        pass

    assert settings_for(Quadruped, {}).symmetry == "network"
    assert settings_for(TurnsLeft, {}).symmetry == "none"


def trained(folder, *options):
    assert haltere("train", "Quadruped-v0", "--out", folder, *SHORT, *options) is None
    return folder


@pytest.mark.parametrize("recurrent", ["none", "gru", "lstm"])
def test_a_trained_network_answers_mirrored_observations_with_mirrored_actions(tmp_path, recurrent):
    run = trained(tmp_path, "--set", "iterations=3", "--set", f"recurrent={recurrent}")
    env, trainer = load_trained(run, None, 2)
    mirrors = mirrors_of(env, ["policy"])
    policy = trainer.policy()
    idle(env)  # so that a memory is kept from one call to the next
    for seen in np.random.default_rng(0).normal(size=(3, 135)):
        actions = policy(np.float32([seen, image(seen, mirrors.groups["policy"])]))
    assert np.abs(actions[0] - actions[1]).max() > 0.01
    np.testing.assert_allclose(image(actions[0], mirrors.action), actions[1], atol=1e-5)


@pytest.mark.parametrize("symmetry", ["network", "augment", "loss"])
def test_each_symmetry_resumes_exactly(tmp_path, symmetry):
    chosen = "--set", f"symmetry={symmetry}"
    trained(tmp_path / "whole", *chosen, "--set", "iterations=2")
    trained(tmp_path / "parts", *chosen, "--set", "iterations=1")
    trained(tmp_path / "parts", "--resume", "--set", "iterations=2")
    whole, parts = (Run.open(tmp_path / name).last_checkpoint() for name in ("whole", "parts"))
    torch.testing.assert_close(
        parts["learner"]["actor_state_dict"], whole["learner"]["actor_state_dict"], rtol=0, atol=0
    )
    assert ("Loss/symmetry" in whole["history"]) == (symmetry != "network")


def test_a_task_without_a_mirror_is_refused_before_a_folder_is_made(tmp_path):
    error = haltere("train", "CartPole-v0", "--out", tmp_path / "run", "--set", "symmetry=network")
    assert "--set symmetry=none" in error
    assert not (tmp_path / "run").exists()


def test_an_annealed_rate_falls_in_a_line_over_the_last_share_of_the_run(tmp_path):
    trained(tmp_path, "--set", "iterations=4", "--set", "anneal=0.5", "--set", "learning_rate=0.01")
    rates = Run.open(tmp_path).last_checkpoint()["history"]["Optimizer/learning_rate"]
    assert rates.tolist() == pytest.approx([0.01, 0.01, 0.01, 0.005])
