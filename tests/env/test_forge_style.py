"""The two ways in which Genesis Forge's manual uses an `ObservationManager`."""

from types import SimpleNamespace

import numpy as np
import torch
from support import ROBOT, spec

from haltere import (
    Entity,
    ManagedEnvironment,
    ManualEnv,
    ObservationManager,
    PositionActionManager,
    VelocityCommandManager,
    terms,
)

BODY_TERMS = terms.entity_ang_vel, terms.entity_lin_vel, terms.entity_projected_gravity


def observations(env):
    """A bound method, functions with params, and a lambda with no arguments."""
    body = {
        fn.__name__: {"fn": fn, "params": {"entity": env.robot}, "noise": 0.1} for fn in BODY_TERMS
    }
    return {
        "velocity_cmd": {"fn": env.velocity_command.observation},
        **body,
        "dofs": {"fn": env.action_manager.get_dofs_position, "noise": 0.01},
        "actions": {"fn": lambda: env.actions},
    }


class Managed(ManagedEnvironment):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)

    def config(self):
        self.robot = Entity(self, "base")
        self.velocity_command = VelocityCommandManager(self, {"lin_vel_x": (2, 2)})
        self.action_manager = PositionActionManager(self, "elbow", kp=1, default_pos=0.25)
        ObservationManager(self, cfg=observations(self))


class Direct(ManualEnv):
    """Around a simulator that is not ours, which speaks torch."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        still, down = torch.zeros(2, 3), torch.tensor([[0.0, 0, -1]] * 2)
        self.robot = SimpleNamespace(ang_vel=still, lin_vel=still, projected_gravity=down)
        self.action_manager = SimpleNamespace(get_dofs_position=lambda: torch.full((2, 1), 0.25))
        self.velocity_command = VelocityCommandManager(self, {"lin_vel_x": (2, 2)})
        self.observation_manager = ObservationManager(self, cfg=observations(self))

    @property
    def observation_space(self):
        return self.observation_manager.observation_space

    def build(self):
        super().build()
        self.observation_manager.build()

    def step(self, actions):
        super().step(actions)
        return (self.observation_manager.observation(),)

    def reset(self, envs_idx=None):
        super().reset(envs_idx)
        return self.observation_manager.observation(), {}


def assert_at_rest(actual, actions):
    expected = [[2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, -1, 0.25, action] for action in actions]
    noise = np.array([0] * 3 + [0.1] * 9 + [0.01, 0])
    assert (abs(actual - expected) <= noise * 1.5).all()
    assert (actual != expected)[:, noise > 0].all()


def run_through(env):
    env.build()
    assert_at_rest(env.reset()[0], [0, 0])
    assert_at_rest(env.step(torch.tensor([[0.125], [-0.125]]))[0], [0.125, -0.125])
    assert_at_rest(env.reset([0])[0], [0, -0.125])
    return env


def test_in_a_managed_environment():
    env = run_through(Managed(spec(ROBOT), num_envs=2, timestep=0.001))
    assert env.single_observation_space.shape == (14,)


def test_used_directly():
    assert run_through(Direct(2, num_actions=1)).observation_space.shape == (14,)
