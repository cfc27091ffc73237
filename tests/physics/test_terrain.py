import mujoco
import numpy as np
import pytest
from support import spec

from haltere.physics.model.scene import Scene
from haltere.physics.terrain.grid import KINDS, Terrain

BALL = """
<mujoco>
  <option timestep="0.002"/>
  <worldbody>
    {floor}
    <body pos="0 0 1"><freejoint/><geom name="ball" size="0.023" friction="0.3" group="1"/></body>
  </worldbody>
  {contact}
</mujoco>
"""


def compiled(terrain, floor="", contact=""):
    scene = Scene(spec(BALL.format(floor=floor, contact=contact)))
    terrain.add_to(scene)
    model = scene.compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return model, data


def saddle(x, y, difficulty, rng):
    return difficulty * (x * y + 0.2 * x) + rng.uniform(0, 0.1, x.shape)


def profile(terrain, level, kind, offsets):
    """Heights along +x from a tile's centre."""
    x, y, _ = terrain.starts[level, kind]
    return terrain.height_at(np.stack([x + offsets, np.full(len(offsets), y)], axis=1))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kinds": ["flat"], "num_levels": 1},
        {"kinds": [saddle, "rough"], "num_levels": 3, "tile_size": 2, "border": 0.33},
    ],
)
def test_height_at_is_where_mujocos_ray_hits(options):
    terrain = Terrain(**options)
    model, data = compiled(terrain)
    points = np.random.default_rng(0).uniform(-0.3, np.add(terrain.size, 0.3), (2000, 2))
    down, ground_only = np.array([0, 0, -1.0]), np.eye(6, dtype=np.uint8)[0]
    rays = [mujoco.mj_ray(model, data, [*p, 9], down, ground_only, 1, -1, None) for p in points]
    np.testing.assert_allclose(terrain.height_at(points), 9 - np.array(rays), atol=1e-6)


def test_height_at_keeps_the_shape_and_is_0_far_away():
    terrain = Terrain(num_levels=1)
    assert terrain.height_at((3, 15)) == pytest.approx(0.4 * 2.25)
    assert terrain.height_at(np.ones((5, 4, 2))).shape == (5, 4)
    far = terrain.height_at([[-1e300, 15], [3, np.inf], [np.nan, 1]])
    np.testing.assert_array_equal(far, [0, 0, np.nan])
    with pytest.raises(ValueError, match=r"xy must have shape \(\.\.\., 2\)"):
        terrain.height_at([1, 2, 3])


@pytest.mark.parametrize(("way", "sign"), [("up", 1), ("down", -1)])
@pytest.mark.parametrize("level", [0, 3])
def test_slopes_and_steps_grow_with_the_level(way, sign, level):
    terrain = Terrain(kinds=[f"slope_{way}", f"steps_{way}"], num_levels=4)
    factor, offsets = sign * (level + 1) / 4, np.linspace(0, 3, 61)
    slope, steps = (profile(terrain, level, kind, offsets) for kind in range(2))
    wanted = factor * 0.4 * (offsets - 0.75).clip(min=0)
    np.testing.assert_allclose(slope - slope[0], wanted, atol=1e-12)
    risers = np.flatnonzero(abs(np.diff(steps)) > 1e-9)
    np.testing.assert_allclose(offsets[risers], 0.9 + 0.3 * np.arange(7))
    np.testing.assert_allclose(np.diff(steps)[risers], factor * 0.15)
    np.testing.assert_allclose([slope[-1], steps[-1]], 0, atol=1e-12)


def test_rough_ground_fills_its_range_and_follows_the_seed():
    one, same, other = (Terrain(kinds=["rough"], num_levels=2, seed=s).heights for s in (1, 1, 2))
    assert np.array_equal(one, same) and not np.array_equal(one, other)
    for tile, bound in zip(np.array_split(one, 2, axis=1), (0.03, 0.06), strict=True):
        assert 0.95 * bound < tile.max() <= bound and 0.95 * bound < -tile.min() <= bound


def test_a_start_is_at_the_top_of_its_platform():
    terrain = Terrain(kinds=[*KINDS, saddle], num_levels=2)
    square = np.stack(np.meshgrid(*[np.linspace(-0.75, 0.75, 31)] * 2), axis=-1).reshape(-1, 2)
    heights = terrain.height_at(terrain.starts[..., None, :2] + square)
    np.testing.assert_allclose(heights.max(axis=2), terrain.starts[..., 2], atol=1e-12)
    np.testing.assert_allclose(np.ptp(heights[:, :-1], axis=2), 0, atol=1e-12)


def test_a_ball_rolls_down_a_slope_as_down_a_plane():
    terrain = Terrain(kinds=["slope_down"], num_levels=1)
    model, data = compiled(terrain)
    angle = np.arctan(0.4)
    data.qpos[:3] = 3.9, 3.02, terrain.height_at((3.9, 3.02)) + 0.023 / np.cos(angle)
    mujoco.mj_step(model, data, 500)
    rolling = 5 / 7 * 9.81 * np.sin(angle) * np.array([np.cos(angle), 0, -np.sin(angle)])
    np.testing.assert_allclose(data.qvel[:3], rolling * data.time, atol=0.1)


def test_it_takes_the_floors_place_and_the_other_geoms_friction():
    planes = """<geom name="ground" type="plane" size="0 0 1" contype="4"/>
                <geom name="wall" type="plane" size="0 0 1" zaxis="1 0 0"/>"""
    terrain = Terrain(kinds=["steps_up"], num_levels=1)
    model, data = compiled(terrain, planes)
    data.qpos[:3] = 3, 3, 0.1
    mujoco.mj_step(model, data, 1000)
    assert data.qpos[2] == pytest.approx(-7 * 0.15 + 0.023, abs=1e-3)
    assert set(data.contact.friction[:, 0]) == {0.3}
    assert model.geom("ground").contype == 5 and model.geom("wall").type == 0
    assert model.stat.extent == spec(BALL.format(floor=planes, contact="")).compile().stat.extent


def test_the_floors_contact_pairs_go_on_working():
    pair = '<contact><pair geom1="ground" geom2="ball" friction="0.7 0.7"/></contact>'
    floor = '<geom name="ground" type="plane" size="0 0 1"/>'
    model, data = compiled(Terrain(kinds=["flat"], num_levels=1), floor, pair)
    mujoco.mj_step(model, data, 1000)
    assert set(data.contact.friction[:, 0]) == {0.7}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": ["step_up"]}, "did you mean 'steps_up'"),
        ({"kinds": "flat"}, "kinds must be a list"),
        ({"kinds": []}, "kinds must be a list"),
        ({"num_levels": 0}, "num_levels must be a whole number"),
        ({"num_levels": 10**9}, "num_levels must be a whole number"),
        ({"num_levels": 100}, "12,060 cells long, and the limit is 4,000"),
        ({"resolution": 1e-320}, "the limit is 4,000"),
        ({"resolution": 0.07}, "must be a multiple of resolution"),
        ({"tile_size": -1}, "tile_size must be above 0"),
        ({"platform": 7}, "platform must be at most 6"),
        ({"slope": np.nan}, "slope must be a finite number"),
        ({"step_width": 0.01}, "step_width, 0.01, must be at least the resolution"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"kinds": [lambda x, y, d, rng: x[0]]}, r"'<lambda>' has shape \(121,\)"),
        ({"kinds": [lambda x, y, d, rng: x * np.nan]}, "is not finite"),
        ({"kinds": [lambda x, y, d, rng: None]}, "is not an array of numbers"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        compiled(Terrain(**options))
