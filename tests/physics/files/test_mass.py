"""A URDF's mass, and `repair_inertia`."""

import mujoco
import numpy as np
import pytest
from support import spec
from urdfs import collision, fixed, inertial, robot, visual, write

from haltere import ModelFile, World
from haltere.physics.model.scene import Scene

ZERO = {"ixx": 0, "iyy": 0, "izz": 0}
BROKEN = {
    "no inertial": "",
    "an empty inertial": "<inertial/>",
    "no mass": inertial(0),
    "a negative mass": inertial(-1),
    "an undefined mass": inertial("nan"),
    "a point mass": inertial(**ZERO),
    "a negative moment": inertial(ixx=-0.01),
    "an undefined moment": inertial(ixx="nan"),
    "an infinite moment": inertial(iyy="inf"),
    "a large product": inertial(ixz=0.02),
    "a large product in turned axes": inertial(ixz=0.02).replace("xyz=", 'rpy="1 2 3" xyz='),
    "one moment above the sum": inertial(izz=0.05),
    "a rod": inertial(izz=0),
}


@pytest.fixture
def scene(tmp_path):
    return lambda *args, **kwargs: Scene(write(tmp_path / "r.urdf", robot(*args, **kwargs)))


def test_a_link_without_an_inertial_has_no_mass(scene):
    assert scene(more=fixed("cover", visual() + collision())).compile().body_mass.sum() == 2


def test_a_geom_that_is_added_gets_mass_as_in_mujoco(scene):
    loaded = scene(more=fixed("cover", collision()))
    loaded.spec.body("cover").add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.05] * 3)
    assert loaded.compile().body("cover").mass == pytest.approx(1)


def test_a_file_may_ask_for_mass_from_its_shapes(scene):
    asking = '<mujoco><compiler inertiafromgeom="true"/></mujoco>'
    model = scene(collision() + visual(), mass="", more=asking).compile()
    assert model.body("arm").mass == pytest.approx(1)


def test_a_point_mass_on_a_fixed_link_needs_no_repair(scene):
    assert scene(more=fixed("sensor", inertial(0.5, **ZERO))).compile().body_mass.sum() == 2.5


@pytest.mark.parametrize("fault", BROKEN)
def test_an_impossible_inertia_names_the_repair(scene, fault):
    with pytest.raises(ValueError, match=r"'arm'.*repair_inertia\(\)"):
        scene(collision(), mass=BROKEN[fault]).compile()


@pytest.mark.parametrize("fault", BROKEN)
def test_the_repair_mends_it_with_at_most_a_gram(tmp_path, fault):
    file = write(tmp_path / "r.urdf", robot(collision(), mass=BROKEN[fault]))
    world = World(ModelFile(file, repair_inertia=True))
    world.qvel[:] = 1
    assert world.step(10) == {}
    stated = 1 if 'value="1"' in BROKEN[fault] else 0.001
    assert world.model.body("arm").mass == pytest.approx(stated)


def test_the_repair_leaves_a_sound_robot_with_massless_frames_as_it_is(scene):
    frames = "".join(fixed(f"frame{i}") for i in range(20))
    repaired = scene(more=frames)
    repaired.repair_inertia()
    one, other = repaired.compile(), scene(more=frames).compile()
    np.testing.assert_array_equal(one.body_mass, other.body_mass)
    np.testing.assert_array_equal(one.body_inertia, other.body_inertia)
    assert repaired.changes == []


def test_the_repair_covers_a_base_that_is_freed_after_it(scene):
    loaded = scene(base=collision())
    loaded.repair_inertia(least_mass=0.25)
    loaded.free("base")
    assert loaded.compile().body_mass.tolist() == pytest.approx([0, 0.25, 1])


def test_the_repair_lists_the_links_that_it_changed(scene):
    loaded = scene(mass=inertial(izz=0.05))
    loaded.repair_inertia()
    loaded.compile()
    assert loaded.changes == ["Impossible inertias are repaired, in: arm."]


def test_the_repair_balances_moments_as_mujoco_does(scene):
    loaded = scene(mass=inertial(izz=0.04))
    loaded.repair_inertia()
    np.testing.assert_allclose(loaded.compile().body("arm").inertia, 0.02)


@pytest.mark.parametrize("source", ["auto", "true"])
def test_the_repair_mends_a_massless_body_of_an_mjcf(source):
    xml = f"""<mujoco><compiler inertiafromgeom="{source}"/>
      <worldbody><body><joint/><geom size="1" density="0"/></body></worldbody></mujoco>"""
    loaded = Scene(spec(xml))
    loaded.repair_inertia()
    assert loaded.compile().body_mass.sum() == pytest.approx(0.001)
