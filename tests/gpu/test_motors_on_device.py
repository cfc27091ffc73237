"""Curves, delays and a model's own `pid` give on Warp's CPU device what they give on the CPU."""

import numpy as np
from support import started

from haltere import (
    EventManager,
    PositionActionManager,
    TorqueActionManager,
    VelocityActionManager,
    terms,
)

CARTS = """
<mujoco>
  <option timestep="0.005"/>
  <default><joint type="slide" axis="1 0 0"/><geom size="0.1" mass="0.1" contype="0"/></default>
  <worldbody>
    <body><joint name="a"/><geom/></body>
    <body><joint name="b"/><geom/></body>
    <body><joint name="c"/><geom/></body>
  </worldbody>
  <actuator>
    <pid joint="a" kp="1" kv="0.05" ki="2" slewmax="9" gear="2"/>
    <pid joint="b" kp="1" kv="1" ki="2"/>
  </actuator>
</mujoco>
"""


def declare(env):
    managers = [
        PositionActionManager(env, "a", stall_torque=0.5, no_load_speed=2),
        VelocityActionManager(env, "b", delay_sec=0.007),
        TorqueActionManager(env, "c", stall_torque=1, no_load_speed=0.3, delay_sec=(0, 0.02)),
    ]
    drawn = {"kp": (0.5, 1), "strength": (0.5, 1)}
    events = [{"fn": terms.randomize_gains, "params": drawn | {"motors": m}} for m in managers]
    EventManager(env, dict(zip("abc", events, strict=True)))


def test_real_motors_move_as_on_the_cpu():
    paths = []
    for device in "cpu", "warp-cpu":
        env = started(declare, CARTS, dt=0.02, max_episode_steps=6, device=device)
        actions = np.random.default_rng(0).uniform(-1, 1, (12, 3, 3))
        paths.append([np.asarray(env.step(action)[0]) for action in actions])
    assert np.ptp(paths[0], axis=0).min() > 1e-3
    np.testing.assert_allclose(paths[1], paths[0], atol=2e-5)
