"""What is written to a `World` takes effect, or is refused."""

import copy
import logging
import pickle

import mujoco
import numpy as np
import pytest
from support import RAIL, ROBOT, assert_identical, plain_mujoco, spec

from haltere import World

RESTING = """
<mujoco>
  <option timestep="0.005"><flag sleep="enable"/></option>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body name="box" pos="0 0 0.1" {}><freejoint/><geom type="box" size="0.1 0.1 0.1"/></body>
  </worldbody>
</mujoco>
"""
LATE = """
<mujoco>
  <option timestep="0.01" gravity="0 0 0"/>
  <worldbody>
    <body><joint name="x" type="slide"/><geom size="0.1" mass="1"/><site name="s"/></body>
  </worldbody>
  <actuator>
    <motor joint="x"/><pid joint="x" kp="1" kv="1" delay="0.03" nsample="4"/>
  </actuator>
  <sensor>
    <jointvel name="now" joint="x"/>
    <framepos name="late" objtype="site" objname="s" delay="0.02" nsample="3"/>
    <jointpos name="slow" joint="x" interval="0.05 -0.02" nsample="2"/>
  </sensor>
  <keyframe><key name="up" qpos="2" ctrl="0 2 0.5"/></keyframe>
</mujoco>
"""


@pytest.mark.parametrize(
    "write",
    [
        "model.body_mass[1] = 50",
        "model.body_mass *= 2",
        "model.body_mass = [0, 50]",
        "model.body('cart').mass[0] = 50",
        "model.body('cart').mass = 50",
        "model.opt.gravity[2] = 0",
        "model.opt.timestep = 1",
        "model.vis.map.znear = 1",
        "gravity[:] = 0",
        "gravity = 0",
        "body_mass = 50",
        "model = None",
    ],
)
def test_a_write_that_the_simulations_would_not_see_is_refused(write):
    world = World(spec(RAIL))
    with pytest.raises((ValueError, AttributeError), match=r"read-only|world\.param"):
        exec(f"world.{write}")
    assert world.model.body_mass[1] == 1 and world.model.opt.gravity[2] == -9.81


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_copy_of_the_model_can_be_edited(duplicate):
    model = duplicate(World(spec(RAIL)).model)
    model.body("cart").mass = 50
    assert type(model) is mujoco.MjModel and model.body_mass[1] == 50


@pytest.mark.parametrize("name", ["body_subtreemass", "dof_invweight0", "geom_rbound"])
@pytest.mark.parametrize("episodic", [False, True])
def test_current_gives_the_constants_that_follow_from_a_write(name, episodic):
    world = World(spec(ROBOT), 2)
    world.current(name)
    for field, value in ("body_mass", 30), ("geom_size", 0.4):
        if episodic:
            world.set_param(field, [1], np.array([1]), value)
        else:
            world.param(field)[1, 1] = value
    expected = [getattr(plain_mujoco(world, row)[0], name) for row in range(2)]
    assert not np.allclose(*expected)
    np.testing.assert_allclose(world.current(name), expected)


def test_a_write_to_a_param_needs_no_forward():
    told, untold = World(spec(ROBOT), 2), World(spec(ROBOT), 2)
    for world in told, untold:
        masses = world.param("body_mass")
        world.step()
        masses[1, 1] = 300
    told.forward()
    told.qacc_warmstart = untold.qacc_warmstart
    told.step(20), untold.step(20)
    assert_identical(untold.qpos, told.qpos)


def test_a_write_to_a_param_outlasts_the_episodes_own_values():
    world, twin = World(spec(ROBOT), 2), World(spec(ROBOT), 2)
    world.set_param("body_mass", None, np.array([1, 2]), 7)
    world.param("body_mass")[0, 1] = 20
    twin.set_state(world.get_state())
    for each in world, twin:
        each.reset()
        np.testing.assert_allclose(each.param("body_mass")[:, 1:3], [[20, 0.4], [10, 0.4]])


def test_the_past_of_delays_is_what_mujoco_would_be_told():
    world = World(spec(LATE), 2, keyframe="up")
    model = mujoco.MjModel.from_xml_string(LATE)
    data = mujoco.MjData(model)
    mujoco.mj_initCtrlHistory(model, data, 1, None, np.tile([2, 0.5], (4, 1)))
    mujoco.mj_initSensorHistory(model, data, 1, None, np.tile([0.0, 0, 2], (3, 1)), -0.01)
    mujoco.mj_initSensorHistory(model, data, 2, None, np.full((2, 1), 2.0), -0.02)
    np.testing.assert_allclose(world.history, [data.history] * 2, atol=2e-6)


def test_a_late_sensor_shows_the_start_state_until_its_first_sample_arrives():
    world = World(spec(LATE), 2)
    world.step(7)
    world.reset([1], forward=False)
    world.qpos[1], world.qvel[1] = 5, 1
    world.forward([1])
    seen = []
    for _ in range(6):
        seen.append(world.sensor(["late", "slow"])[1, 2:].tolist())
        world.step()
    assert seen[:3] == [[5, 5]] * 3 and min(seen[5]) > 5


def test_delays_keep_their_length_late_in_an_episode():
    xml = RAIL.replace('"0.01"', '"0.002"').replace('ctrlrange="-2 2"', 'delay="0.01" nsample="9"')
    sensors = '<clock delay="0.01" nsample="9"/><clock interval="0.02" nsample="1"/>'
    world = World(spec(xml.replace("</mujoco>", f"<sensor>{sensors}</sensor></mujoco>")))
    world.sensor(".*")
    steps, seen = np.arange(6000), []
    for step in steps:
        world.ctrl = step * 1e-6
        readings = world.sensor(".*")[0] / 0.002
        world.step()
        seen.append([world.actuator_force[0, 0] * 1e6, *readings])
    late = (steps - 5).clip(min=0)
    np.testing.assert_allclose(np.transpose(seen), [late, late, steps // 10 * 10], atol=1e-6)


def test_an_episodes_place_for_a_mocap_body_does_not_reach_the_next():
    world = World(spec('<mujoco><worldbody><body mocap="true" pos="0 0 1"/></worldbody></mujoco>'))
    world.set_param("body_pos", None, np.array([1]), 5)
    world.reset()
    assert world.mocap_pos.tolist() == [[[0, 0, 1]]]


def test_a_model_that_would_sleep_continues_exactly_from_a_state():
    world, twin = (World(spec(RESTING.format("")), contacts="box") for _ in range(2))
    world.step(400)
    twin.set_state(world.get_state())
    world.step(5), twin.step(5)
    assert_identical(twin.get_state(), world.get_state())


def test_a_body_that_starts_asleep_is_refused():
    with pytest.raises(ValueError, match="body 'box' has sleep=\"init\""):
        World(spec(RESTING.format('sleep="init"')))


def test_a_handler_of_mujocos_warnings_is_spared_a_batchs_and_then_put_back():
    heard, before = [], mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(handler := heard.append)
    try:
        world = World(spec(RAIL), 2)
        world.qvel = 1e30
        world.step()
        assert (heard, mujoco.get_mju_user_warning()) == ([], handler)
    finally:
        mujoco.set_mju_user_warning(before)


def test_divergence_is_counted_and_told_once(capfd, caplog):
    world = World(spec(RAIL), 8, num_threads=2)
    with caplog.at_level(logging.WARNING, "haltere"):
        for _ in range(3):
            world.qvel = 1e30
            world.step(2)
    assert list(world.fault_counts.values()) == [24] and len(caplog.records) == 1
    assert capfd.readouterr() == ("", "")
    assert mujoco.MjLogConfig.get().logto_console  # for the user's own use of MuJoCo
