import gymnasium
import mujoco
import numpy as np
import pytest

from haltere.fly import (
    Ball,
    BlocksTerrain,
    FlatTerrain,
    GappedTerrain,
    MixedTerrain,
    MovingFlyArena,
)


def heights(arena, points):
    model = arena.spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    down = np.array([0.0, 0, -1])
    return [9 - mujoco.mj_ray(model, data, [x, y, 9], down, None, 1, -1, None) for x, y in points]


@pytest.mark.parametrize(
    ("arena", "expected"),
    [
        (FlatTerrain, {(3, 4): 0}),
        (GappedTerrain, {(-9.5, 0): 1, (-8.85, 0): -1, (24.5, 19): 1, (0, 21): -1}),
        (BlocksTerrain, {(-9.35, -19.35): 0.45, (-8.05, -19.35): 0.1, (-8.05, -18.05): 0.45}),
        (MixedTerrain, {(-3.4, -19.4): 0, (-2, -19.4): -0.35, (0.5, 0): -1, (1, 0): 0, (22, 0): 0}),
    ],
)
def test_the_ground_has_the_published_heights(arena, expected):
    np.testing.assert_allclose(heights(arena(), expected), list(expected.values()), atol=1e-9)


def test_a_tethered_fly_stays_put_and_rolls_its_ball_backwards():
    env = gymnasium.make("haltere/FlyTurn-v0", arena=Ball())
    start = env.reset(seed=0)[0]["fly"][0]
    spins = []
    for _ in range(50):
        assert (env.step([1, 1])[0]["fly"][0] == start).all()
        spins.append(env.batch.world.qvel[0, :3].copy())
    assert -5.39 * np.mean(spins[20:], axis=0)[1] > 7  # mm/s at the ball's surface


def test_an_arena_of_too_many_boxes_is_refused():
    with pytest.raises(ValueError, match="at most 100,000 boxes"):
        BlocksTerrain(block_size=0.001)


def test_the_leading_fly_circles_the_origin_clockwise_and_faces_its_way():
    arena = MovingFlyArena("blocks", x_range=(-3, 3), y_range=(-2, 2), move_speed=8, radius=8)
    poses = arena.get_poses(np.array([0, np.pi / 2]), np.zeros(2))["leader"]
    expected = [0, 8, 0.5, 1, 0, 0, 0], [8, 0, 0.5, 0.5**0.5, 0, 0, -(0.5**0.5)]
    np.testing.assert_allclose(poses, expected, atol=1e-12)
    assert (arena.terrain_type, arena.x_range, arena.y_range) == ("blocks", (-3, 3), (-2, 2))


def test_the_leading_fly_glides_over_flygyms_pale_chequers_of_5_mm():
    model = MovingFlyArena().spec.compile()
    assert set(model.tex_data.tolist()) == {int(255 * 0.4), int(255 * 0.5)}
    assert model.geom("ground").size[0] / model.material("grid").texrepeat[0] == 5


def test_a_seed_gives_the_blocks_flygyms_heights():
    first, second = np.random.RandomState(3).uniform(0.1, 0.5, 2)
    # A third row would have its centres outside the range, so there is none.
    blocks = BlocksTerrain((0, 2), (0, 2.4), block_size=1, height_range=(0.1, 0.5), rand_seed=3)
    tops = heights(blocks, [(0.5, 0.5), (0.5, 1.5), (1.5, 1.5)])
    np.testing.assert_allclose(tops, [0.1 + first, 0.1, 0.1 + second])
    mixed = MixedTerrain(height_range=(0.1, 0.5), rand_seed=3)
    np.testing.assert_allclose(heights(mixed, [(-3.4, -19.4), (-2, -19.4)]), [first - 0.3, -0.3])


@pytest.mark.parametrize(
    ("arena", "ground"),
    [(FlatTerrain, 0), (GappedTerrain, 1), (BlocksTerrain, 0.1), (MixedTerrain, 0)],
)
def test_a_scale_bar_is_a_millimetre_long_and_placed_from_the_ground(arena, ground):
    places = [(x, 2) for x in (0.49, 0.51, 1.49, 1.51)]
    tops = np.array(heights(arena(scale_bar_pos=(1, 2, 3)), places))
    np.testing.assert_allclose(tops[1:3], ground + 3.05)
    assert tops[[0, 3]].max() < 2
