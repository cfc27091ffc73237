"""Contacts by geom, site and subtree, against the contacts that MuJoCo itself lists."""

import mujoco
import numpy as np
import pytest
from support import idle, plain_mujoco, started

from haltere import ContactManager, terms

# A bar on two balls, which carry a quarter and three quarters of it.
BAR = """
<mujoco><worldbody>
  <geom name="floor" type="plane" size="0 0 1"/>
  <body name="bar" pos="0 0 0.05"><freejoint/>
    <inertial pos="0.1 0 0" mass="4" diaginertia="0.1 0.1 0.1"/>
    <geom name="heel" pos="-0.2 0 0" size="0.05"/><geom pos="0.2 0 0" size="0.05"/>
    <site name="back" pos="-0.2 0 -0.04" size="0.06"/>
    <site name="front" pos="0.2 0 -0.04" size="0.06"/>
    <site name="dot" pos="0 0 -0.05"/>
  </body>
</worldbody></mujoco>"""

# Two hands that are pressed against the trunk from either side, so that their forces cancel.
CLAP = """
<mujoco><option gravity="0 0 0"/><worldbody>
  <body name="trunk"><freejoint/><geom size="0.1"/>
    <body name="left_arm"><joint type="slide" axis="0 0 1"/>
      <geom size="0.01" contype="0" conaffinity="0"/>
      <body name="left" pos="0 0.15 0"><joint name="l" type="slide" axis="0 -1 0" damping="20"/>
        <geom size="0.05"/></body>
    </body>
    <body name="right_arm"><joint type="slide" axis="0 0 1"/>
      <geom size="0.01" contype="0" conaffinity="0"/>
      <body name="right" pos="0 -0.15 0"><joint name="r" type="slide" axis="0 1 0" damping="20"/>
        <geom size="0.05"/></body>
    </body>
  </body>
</worldbody><actuator><motor joint="l"/><motor joint="r"/></actuator></mujoco>"""

# Every kind of joint and of shape, none of them at its body's origin.
MOBILE = """
<mujoco><option gravity="0 0 0"><flag contact="disable"/></option>
<asset><mesh name="gem" vertex="0 0 .1 .1 0 0 -.05 .08 0 -.05 -.08 0 0 0 -.07"/></asset>
<worldbody>
  <body name="a" pos="0 0 1"><freejoint/><geom name="sphere" pos=".1 0 0" size=".1"/>
    <body name="b" pos=".2 .1 0" euler="10 20 30"><joint type="ball" pos=".05 0 .02"/>
      <geom name="capsule" type="capsule" fromto="0 0 0 .1 .2 0" size=".03"/>
      <body name="c" pos="0 .2 0"><joint type="slide" axis="1 1 0" ref=".1"/>
        <joint axis="0 1 2" pos=".03 .02 0" ref="20"/>
        <geom name="box" type="box" pos="0 .1 0" euler="5 0 40" size=".1 .05 .02"/>
        <geom name="cylinder" type="cylinder" pos=".1 0 0" euler="30 0 0" size=".05 .1"/>
        <geom name="ellipsoid" type="ellipsoid" size=".03 .05 .04"/>
        <geom name="mesh" type="mesh" mesh="gem" pos="0 0 .1"/>
        <site name="point" pos=".1 .2 .3"/>
      </body>
    </body>
  </body>
  <geom name="far" type="plane" pos="0 0 -5" size="0 0 1"/>
</worldbody></mujoco>"""


def measuring(xml, *args, **options):
    env = started(lambda env: ContactManager(env, *args, **options), xml, dt=0.02)
    return env, env.managers[0]


def tumbling(**options):
    env, contacts = measuring(MOBILE, **options)
    rng = np.random.default_rng(0)
    env.world.qpos += rng.normal(0, 0.5, env.world.qpos.shape)
    env.world.qvel = rng.normal(0, 2, env.world.qvel.shape)
    env.world.forward()
    return env, contacts


@pytest.mark.parametrize(
    ("options", "kilograms"),
    [
        ({"bodies": "heel"}, [1]),
        ({"geoms": ["heel", "geom#2"]}, [1, 3]),
        ({"geoms": "heel", "against": "floor"}, [1]),
        ({"sites": ["back", "front"]}, [1, 3]),
        ({"sites": "dot", "against": "world"}, [4]),
        ({"sites": ["dot", "back"]}, [4, 1]),
        ({"subtrees": "bar"}, [4]),
        ({"bodies": "world", "against_subtree": "bar"}, [-4]),
    ],
)
def test_each_part_bears_its_share_of_the_weight(options, kilograms):
    env, contacts = measuring(BAR, **options)
    idle(env, 25)
    np.testing.assert_allclose(contacts.forces[0], np.outer(kilograms, [0, 0, 9.81]), atol=0.05)


def test_self_contact_takes_one_sensor():
    env, _ = measuring(CLAP, subtrees="trunk", against_subtree="trunk")
    assert env.world.model.nsensor == 1


def test_a_subtrees_force_on_itself_is_no_net_force():
    env, contacts = measuring(CLAP, subtrees=["trunk", "left_arm"])
    for _ in range(25):
        env.step([[5, 3]] * 3)
    assert contacts.touched[0].tolist() == [False, True]
    np.testing.assert_allclose(contacts.forces[0, 0], 0, atol=1e-9)


@pytest.mark.parametrize("options", [{"geoms": ["heel", "geom#2"]}, {"sites": "dot"}])
def test_parts_stay_the_same_when_the_world_gains_objects_afterwards(options):
    def declare(env):
        ContactManager(env, **options)
        env.scene.spec.worldbody.add_geom(size=(1, 0, 0), pos=(9, 9, 9))
        env.scene.spec.worldbody.add_site(pos=(9, 9, 9))

    later = started(declare, BAR).managers[0]
    np.testing.assert_array_equal(later.positions, measuring(BAR, **options)[1].positions)


def test_self_contacts_that_cancel_are_still_felt():
    env, contacts = measuring(CLAP, subtrees="trunk", against_subtree="trunk")
    for _ in range(25):
        env.step([[5, 5], [0, 0], [5, 5]])
    np.testing.assert_allclose(contacts.force_norms[:, 0], [5, 0, 5], atol=0.01)


@pytest.mark.parametrize(
    ("shape", "tolerance"),
    [
        ("sphere", 1e-12),
        ("capsule", 1e-12),
        ("box", 1e-12),
        ("cylinder", 3e-4),
        ("ellipsoid", 2e-3),
        ("mesh", 1e-7),
    ],
)
def test_a_shapes_height_is_its_distance_from_a_plane(shape, tolerance):
    env, contacts = tumbling(geoms=shape)
    for row in range(3):
        model, data = plain_mujoco(env.world, row)
        gap = mujoco.mj_geomDistance(
            model, data, model.geom("far").id, model.geom(shape).id, 99, None
        )
        assert contacts.positions[row, 0, 2] == pytest.approx(gap - 5, abs=tolerance)


def test_a_subtree_is_as_low_as_its_lowest_shape():
    _, each = tumbling(geoms="sphere|capsule|box|cylinder|ellipsoid|mesh")
    _, whole = tumbling(subtrees="a")
    np.testing.assert_array_equal(whole.positions[:, 0, 2], each.positions[..., 2].min(axis=1))


@pytest.mark.parametrize("varied", [False, True])
def test_a_sites_position_and_velocity_are_mujocos(varied):
    env, contacts = tumbling(sites="point")
    if varied:
        env.world.param("body_pos")[:, 2] += [[0.1], [0.2], [0.3]]
        env.world.forward()
    velocity = np.empty(6)
    for row in range(3):
        model, data = plain_mujoco(env.world, row)
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_SITE, 0, velocity, False)
        np.testing.assert_allclose(contacts.positions[row, 0], data.site_xpos[0], atol=1e-12)
        np.testing.assert_allclose(contacts.velocities[row, 0], velocity[3:], atol=1e-12)


def test_positions_follow_a_write_to_the_state():
    env, contacts = tumbling(geoms="box")
    before = contacts.positions
    env.world.qpos[1, 2] += 0.5
    np.testing.assert_allclose((contacts.positions - before)[:, 0, 2], [0, 0.5, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "one of bodies, geoms"),
        ({"bodies": "bar", "geoms": "heel"}, "one of bodies, geoms"),
        ({"bodies": "barr"}, "did you mean 'bar'"),
        ({"sites": "back", "against": "world"}, "inside the site 'back'"),
        ({"sites": "bak"}, "did you mean 'back'"),
        ({"bodies": "bar", "against": "world", "against_subtree": "bar"}, "not both"),
    ],
)
def test_a_wrong_choice_of_parts_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        measuring(BAR, **options)


def test_contact_terms_are_labelled_by_geom():
    _, contacts = measuring(BAR, geoms="heel")
    assert terms.has_contact.description["labels"](contacts) == ["heel"]
    assert "geom:heel" in str(contacts)
