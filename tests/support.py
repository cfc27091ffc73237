"""Small models and comparisons that several test files share."""

import copy
from importlib.util import find_spec
from pathlib import Path

import mujoco
import numpy as np
import pytest

from haltere import ManagedEnvironment, ObservationManager
from haltere.cli import main

# A free box with an arm of two hinges and a slide, hovering over a floor.
ROBOT = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" priority="-1"/>
    <body name="base" pos="0 0 0.1">
      <freejoint name="root"/>
      <geom name="box" type="box" size="0.3 0.2 0.1" mass="10"/>
      <site name="imu" pos="0.1 0 0"/>
      <body name="upper" pos="0 0 0.3">
        <joint name="shoulder" axis="0 0 1" range="-2 2"/>
        <geom type="capsule" fromto="0 0 0 0.2 0 0" size="0.02" mass="0.4"/>
        <body name="lower" pos="0.2 0 0" euler="0.3 0 0">
          <joint name="elbow" axis="0 0 1" range="-1 0.5"/>
          <geom type="capsule" fromto="0 0 0 0.2 0 0" size="0.02" mass="0.2"/>
          <body name="tip" pos="0.2 0 0">
            <joint name="finger" type="slide" axis="1 0 0"/>
            <geom size="0.02" mass="0.1"/>
            <site name="nail" pos="0.02 0 0"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <sensor>
    <accelerometer name="acc" site="imu"/>
    <gyro name="gyro" site="imu"/>
    <framepos name="nail_pos" objtype="site" objname="nail"/>
  </sensor>
</mujoco>
"""

# One kilogram on a frictionless rail: its motion has a closed form.
RAIL = """
<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <body name="cart"><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/></body>
  </worldbody>
  <actuator><motor name="thrust" joint="x" ctrlrange="-2 2"/></actuator>
</mujoco>
"""


def spec(xml):
    return mujoco.MjSpec.from_string(xml)


class Declared(ManagedEnvironment):
    """A task whose `config` is a function. It observes `qpos` unless that makes a group."""

    def __init__(self, declare, xml, **kwargs):
        self.declare = declare
        super().__init__(spec(xml), **{"num_envs": 3, "num_threads": 1} | kwargs)

    def config(self):
        self.declare(self)
        if not any(isinstance(manager, ObservationManager) for manager in self.managers):
            ObservationManager(self, {"qpos": {"fn": lambda: self.world.qpos}})


def started(declare=lambda env: None, xml=ROBOT, **kwargs):
    env = Declared(declare, xml, **kwargs)
    env.reset(seed=0)
    return env


def idle(env, steps=1):
    """Step with zero actions, and return the last result."""
    for _ in range(steps):
        result = env.step(np.zeros_like(env.actions))
    return result


def haltere(*arguments):
    """Run a command. It gives `None`, or the error."""
    with pytest.raises(SystemExit) as exit:
        main(list(map(str, arguments)))
    return exit.value.code or None


def packaged(package, path):
    """A file of a package, which is not imported."""
    if (found := find_spec(package)) is None:
        pytest.skip(f"{package} is not installed")
    return Path(found.submodule_search_locations[0], path)


def plain_mujoco(world, row):
    """One simulation's parameters and state, brought up to date by MuJoCo alone."""
    model = copy.copy(world.model)
    for name, values in world.get_state()["params"].items():
        owner, _, field = name.rpartition(".")
        setattr(model.opt if owner else model, field, values[row])
    data = mujoco.MjData(model)
    mujoco.mj_setConst(model, data)
    mujoco.mj_resetData(model, data)
    for name in ("qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat", "qacc_warmstart"):
        getattr(data, name)[...] = getattr(world, name)[row]
    mujoco.mj_forward(model, data)
    return model, data


def assert_identical(actual, expected, path="value"):
    """Nested results are equal bit for bit."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), path
        for key in expected:
            assert_identical(actual[key], expected[key], f"{path}[{key!r}]")
    elif isinstance(expected, list | tuple) or getattr(expected, "dtype", None) == "O":
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_identical(*pair, f"{path}[{index}]")
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=path, strict=True)
