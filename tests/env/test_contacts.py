import numpy as np
import pytest
from support import idle, started

from haltere import ContactManager, terms

STACK = """
<mujoco>
  <option timestep="0.002"/>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body name="low" pos="0 0 0.1" euler="90 0 0">
      <freejoint/><geom type="box" size="0.1 0.1 0.1" mass="2"/>
    </body>
    <body name="high" pos="0 0 0.25">
      <freejoint/><geom type="box" size="0.05 0.05 0.05" mass="1"/>
    </body>
    <body name="ghost"><geom size="0.1" contype="0" conaffinity="0"/></body>
  </worldbody>
</mujoco>
"""


def watching(bodies, **options):
    env = started(lambda env: ContactManager(env, bodies, **options), STACK, dt=0.01)
    return env, env.managers[0]


@pytest.mark.parametrize(
    ("against", "kilograms"), [(None, 2), ("world", 3), ("high", -1), (["world", "high"], 2)]
)
def test_forces_are_in_world_axes_and_may_be_limited_to_partners(against, kilograms):
    env, contacts = watching("low", against=against)
    idle(env, 50)
    np.testing.assert_allclose(contacts.forces[0], [[0, 0, kilograms * 9.81]], atol=0.01)
    np.testing.assert_allclose(terms.contact_force(contacts), abs(kilograms) * 9.81, atol=0.01)


def test_air_time_is_that_of_the_ballistic_flight_and_is_paid_once():
    env, contacts = watching("high")
    idle(env, 30)
    env.world.qvel[0, 8] = 2.0
    flight = 2 * 2.0 / 9.81
    idle(env)
    assert contacts.has_broken_contact()[:, 0].tolist() == [True, False, False]
    assert contacts.last_contact_time[0, 0] == pytest.approx(0.3)
    assert terms.feet_ground_time(contacts, 0.5).tolist() == pytest.approx([0.2, 0, 0])
    paid = np.array([idle(env) and terms.feet_air_time(contacts, 0.1) for _ in range(41)])
    assert np.count_nonzero(paid) == 1 and paid[:, 0].sum() == pytest.approx(
        flight - 0.1, abs=0.011
    )
    assert contacts.current_air_time[0, 0] == 0
    assert contacts.current_contact_time[1, 0] == pytest.approx(0.72)
    env.reset([0])
    assert contacts.last_air_time[0, 0] == 0


def test_contact_terms_count_and_compare_forces():
    env, contacts = watching(["low", "high"], threshold=15)
    idle(env, 50)
    assert terms.has_contact(contacts)[0].tolist() == [True, False]
    assert terms.contact_count(contacts)[0] == 1
    assert terms.contact_force_excess(contacts, 10)[0] == pytest.approx(9.62, abs=0.01)
    assert terms.illegal_contact(env, contacts, grace_period_sec=0.49).all()
    assert not terms.illegal_contact(env, contacts, grace_period_sec=0.5).any()
    assert not terms.illegal_contact(env, contacts, threshold=20).any()
    env.world.qvel[:, [0, 1, 6]] = 3, 4, 100
    env.world.forward()
    sliding = terms.feet_slide(env, contacts)
    np.testing.assert_allclose(sliding, contacts.in_contact @ [5, 100])
    assert sliding.all()


def test_watching_a_body_that_cannot_collide_is_an_error():
    with pytest.raises(ValueError, match=r"none of \['ghost'\] has a geom that collides"):
        watching("ghost")
