import mujoco
import numpy as np
import pytest
from support import spec

from haltere.physics.model.scene import Scene

# Every geom is sunk into the floor. The hip touches it only through a pair.
SUNK = """
<mujoco>
  <compiler discardvisual="{discard}"/>
  <default><geom size="0.1"/></default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/>
    <body name="trunk"><freejoint/>
      <geom name="trunk"/>
      <geom name="hip" pos="1 0 0" contype="0" conaffinity="0"/>
      <body name="leg" pos="2 0 0"><joint/>
        <geom name="shin"/>
        <geom name="foot" pos="1 0 0"/>
        <geom name="paint" pos="2 0 0" contype="0" conaffinity="0"/>
      </body>
    </body>
    <body name="ball" pos="0 5 0"><freejoint/><geom name="ball"/></body>
  </worldbody>
  <contact><pair geom1="floor" geom2="hip"/></contact>
</mujoco>
"""


def touching(model):
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return {model.geom(geom).name for geom in data.contact.geom.ravel()} - {"floor"}


@pytest.mark.parametrize("discard", ["false", "true"])
@pytest.mark.parametrize(
    ("named", "left"),
    [
        ({"geoms": "foot"}, {"foot", "ball"}),
        ({"bodies": "leg"}, {"shin", "foot", "ball"}),
        ({"geoms": ["hip"], "bodies": "leg"}, {"hip", "shin", "foot", "ball"}),
    ],
)
def test_only_the_named_geoms_of_that_robot_collide(named, left, discard):
    scene = Scene(spec(SUNK.format(discard=discard)))
    scene.collide_only(**named)
    assert touching(scene.compile()) == left


@pytest.mark.parametrize("discard", ["false", "true"])
def test_the_other_geoms_stay_with_their_mass(discard):
    scene = Scene(spec(SUNK.format(discard=discard)))
    before = scene.compiled()
    scene.collide_only(geoms="foot")
    after = scene.compile()
    assert after.ngeom == before.ngeom
    np.testing.assert_array_equal(after.body_mass, before.body_mass)


@pytest.mark.parametrize("named", [{}, {"geoms": "paint"}, {"geoms": "floor"}])
def test_a_choice_with_nothing_of_a_robot_that_collides_is_refused(named):
    with pytest.raises(ValueError, match="needs a robot's geom that collides"):
        Scene(spec(SUNK.format(discard="false"))).collide_only(**named)
