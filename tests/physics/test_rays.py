import multiprocessing
import os

import mujoco
import numpy as np
import pytest
from gallery import ASSETS, GALLERY, SHAPES, posed
from support import assert_identical, plain_mujoco, spec

from haltere.physics.rays import Caster, Rays, Single
from haltere.physics.world import World

HERE = np.zeros((1, 3)), np.eye(3)[None]
DOWN = Rays([(0, 0, -1)], origins=(0, 0, 5))


def by_mujoco(model, data, origins, directions):
    """Distances, infinite for a miss, geoms and normals."""
    geom, normal, found = np.zeros(1, np.int32), np.zeros(3), []
    for origin, aim in zip(*np.broadcast_arrays(origins, directions), strict=True):
        aim = aim / np.linalg.norm(aim)
        distance = mujoco.mj_ray(model, data, origin.copy(), aim, None, True, -1, geom, normal)
        found.append((distance if distance >= 0 else np.inf, geom[0], normal.copy()))
    return map(np.array, zip(*found, strict=True))


def assert_agrees(hits, model, data, origins, directions, unit=1.0):
    """All but the odd ray that grazes an edge."""
    distance, geom, _ = by_mujoco(model, data, origins, directions)
    same = (hits.geom[0] == geom) & np.isclose(hits.distance[0], distance, 2e-5, 2e-5 * unit)
    assert (geom >= 0).mean() > 0.1
    assert same.mean() >= 0.998, np.flatnonzero(~same)


def lone(shape, pose='pos=".1 -.2 .3" euler="20 -30 40"', extra=""):
    return f"""<mujoco>{extra}<asset>{ASSETS}</asset>
        <worldbody><geom {SHAPES[shape]} {pose}/></worldbody></mujoco>"""


def all_round(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 3))


def converging(count):
    origins = all_round(count)
    origins *= 1.5 / np.linalg.norm(origins, axis=1, keepdims=True)
    return origins, 0.2 * all_round(count, 1) - origins


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
@pytest.mark.parametrize("shape", SHAPES)
def test_distances_are_those_of_mj_ray_in_any_unit(shape, unit):
    scaled = spec(lone(shape))
    scaled.geoms[0].size *= unit
    scaled.geoms[0].pos *= unit
    scaled.meshes[0].scale *= unit
    scaled.hfields[0].size *= unit
    model = scaled.compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    origins, directions = converging(3000)
    origins = unit * origins + data.geom_xpos[0]
    hits = Caster(Single(model, data)).cast(Rays(directions, origins=origins), *HERE)
    assert_agrees(hits, model, data, origins, directions, unit)


@pytest.mark.parametrize("shape", SHAPES)
def test_rays_along_a_shapes_own_axes_agree_with_mj_ray(shape):
    model, data = posed(lone(shape, ""))
    directions = np.tile(np.vstack([np.eye(3), -np.eye(3)]), (300, 1))
    origins = 0.1 * all_round(len(directions)) - 2 * directions
    hits = Caster(Single(model, data)).cast(Rays(directions, origins=origins), *HERE)
    assert_agrees(hits, model, data, origins, directions)


@pytest.mark.parametrize("shape", ["sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh"])
def test_from_inside_a_ray_hits_the_wall_unless_it_ignores_it(shape):
    model, data = posed(lone(shape, 'pos="-.3 0 0"' if shape == "mesh" else ""))
    caster, directions = Caster(Single(model, data)), all_round(1000)
    walls = caster.cast(Rays(directions), *HERE)
    assert (walls.geom == 0).all()
    assert_agrees(walls, model, data, np.zeros(3), directions)
    beyond = caster.cast(Rays(directions, inside="ignore"), *HERE)
    assert (beyond.distance > walls.distance).all()


@pytest.mark.parametrize("shape", sorted(SHAPES.keys() - {"plane"}))
def test_a_shape_can_block_just_the_rays_that_start_in_it(shape):
    model, data = posed(lone(shape, ""))
    origins, up = abs(all_round(2000)) * [0.2, 0.2, 0.08], np.array([0, 0, 1.0])
    distance, geom, normals = by_mujoco(model, data, origins, up)
    within = (geom == 0) & (normals[:, 2] > 0)
    rays = Rays(up, origins=origins, far=0.01, inside="block")
    hits = Caster(Single(model, data)).cast(rays, *HERE)
    assert 0.05 < within.mean() < 0.95
    expected = np.where(within, 0, np.minimum(distance, 0.01))
    np.testing.assert_allclose(hits.distance[0], expected, atol=1e-5)


@pytest.mark.parametrize("shape", sorted(SHAPES.keys() - {"mesh"}))  # a mesh is smoothed
def test_a_light_along_the_ray_shows_the_cosine_to_mujocos_normal(shape):
    white = '<visual><headlight ambient="0 0 0" diffuse="1 1 1"/></visual>'
    model, data = posed(lone(shape, 'euler="20 -30 40" rgba="1 .5 0 1"', white))
    origins, directions = converging(1000)
    colours = Caster(Single(model, data)).colours(Rays(directions, origins=origins), *HERE)[0]
    _, _, normals = by_mujoco(model, data, origins, directions)
    cosine = abs((normals * directions).sum(axis=1)) / np.linalg.norm(directions, axis=1)
    assert np.isclose(colours, np.outer(cosine, [1, 0.5, 0]), atol=1e-3).mean() > 0.995


@pytest.mark.parametrize("centre", [(0, 0, 0), (1e5, -1e5, 0)])
@pytest.mark.parametrize("spread", [0, 0.5])
def test_culling_loses_none_of_a_thousand_shapes_wherever_the_frame_is(centre, spread):
    random, scene = np.random.default_rng(0), mujoco.MjSpec()
    for i in range(1000):
        pos, size = centre + random.uniform(-8, 8, 3), random.uniform(0.02, 0.4, 3)
        kind = mujoco.mjtGeom(2 + i % 5)
        scene.worldbody.add_geom(type=kind, size=size, pos=pos, quat=random.normal(size=4))
    world = World(scene)
    mat = np.linalg.qr(random.normal(size=(3, 3)))[0]
    mat *= np.linalg.det(mat)
    directions, origins = all_round(5000), spread * all_round(5000, 1)
    hits = Caster(world).cast(Rays(directions, origins=origins), [centre], mat[None])
    assert_agrees(hits, *plain_mujoco(world, 0), centre + origins @ mat.T, directions @ mat.T)


def test_fine_meshes_that_are_only_for_show_agree_with_mj_ray():
    model, data = posed("""<mujoco><asset>
        <mesh name="ball" builtin="sphere" params="3" scale=".2 .1 -.3"/>
        <mesh name="ring" builtin="supertorus" params="100 .2 1 1" scale=".4 .4 .4"/></asset>
      <default><geom type="mesh" contype="0" conaffinity="0"/></default>
      <worldbody><geom mesh="ring"/><geom mesh="ball" pos=".3 0 0"/><geom size=".1" type="sphere"/>
    </worldbody></mujoco>""")
    origins, directions = converging(2000)
    for inside in "wall", "ignore", "block":
        rays = Rays(directions, origins=origins, inside=inside)
        hits = Caster(Single(model, data)).cast(rays, *HERE)
        assert_agrees(hits, model, data, origins, directions)


def test_a_ray_sees_only_between_near_and_far():
    caster = Caster(Single(*posed(lone("sphere", ""))))
    rays = Rays((0, 0, -1), origins=[(0, 0, 1)] * 4, near=[0, 0, 1, 2], far=[0.6, 9, 9, 9])
    hits = caster.cast(rays, *HERE)
    np.testing.assert_allclose(hits.distance, [[0.6, 0.7, 1.3, 9]], 1e-6)
    assert hits.geom.tolist() == [[-1, 0, 0, -1]]


STACK = """<mujoco><worldbody>
    <geom name="glass" size=".1" pos="0 0 4.5" rgba="1 1 1 0"/>
    <body name="top" pos="0 0 4"><freejoint/><geom name="top" size=".1" group="4"/></body>
    <body name="middle" pos="0 0 3"><joint/><geom name="middle" size=".1"/></body>
    <body name="held" pos="0 0 2" mocap="true"><geom name="held" size=".1"/></body>
    <body name="post" pos="0 0 1"><geom name="post" size=".1" group="1"/></body>
</worldbody></mujoco>"""


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({}, "top"),
        ({"groups": (0, 1)}, "middle"),
        ({"groups": [1]}, "post"),
        ({"exclude": "top"}, "middle"),
        ({"exclude": ["t.*", "middle"]}, "held"),
        ({"static": True}, "held"),
        ({"groups": []}, None),
    ],
)
def test_filters_choose_what_is_seen(options, seen):
    world = World(spec(STACK))
    expected = -1 if seen is None else world.id("geom", seen)
    assert Caster(world, **options).cast(DOWN, *HERE).geom.item() == expected


def test_fixed_shapes_follow_parameters_that_are_changed_after_the_caster_is_made():
    world = World(spec(STACK), 3)
    caster, post = Caster(world, groups=[1]), world.id("geom", "post")
    frames = np.zeros((3, 3)), np.tile(np.eye(3), (3, 1, 1))
    np.testing.assert_allclose(caster.cast(DOWN, *frames).distance, 3.9, 1e-6)
    assert world.get_state()["params"] == {}
    world.param("geom_size")[1, post, 0] = 0.5
    world.param("body_pos")[2, world.id("body", "post"), 2] = -1
    world.param("geom_rgba")[0, post] = 1, 0, 0, 1
    world.forward()
    np.testing.assert_allclose(caster.cast(DOWN, *frames).distance[:, 0], [3.9, 3.5, 5.9], 1e-6)
    assert (caster.colours(DOWN, *frames)[:, 0, 1] > 0).tolist() == [False, True, True]


def test_a_plain_models_height_field_is_read_live():
    model, data = posed(lone("hfield", ""))
    caster = Caster(Single(model, data))
    for height in 0, 1:
        model.hfield_data[:] = height
        assert caster.cast(DOWN, *HERE).distance.item() == pytest.approx(5 - 0.12 * height)


def test_a_shadow_falls_where_geometry_puts_it():
    model, data = posed("""<mujoco><visual><headlight active="0"/></visual><worldbody>
        <light type="point" pos="0 0 2" diffuse="1 1 1"/>
        <geom type="plane" size="0 0 1" rgba="1 1 1 1"/>
        <geom type="box" size=".2 .2 .001" pos="0 0 1"/>
    </worldbody></mujoco>""")
    x = np.linspace(-1, 1, 200)
    rays = Rays((0, 0, -1), origins=np.stack([x, 0 * x, 0 * x + 0.5], axis=1))
    caster, lambert = Caster(Single(model, data)), 2 / np.hypot(x, 2)
    np.testing.assert_allclose(caster.colours(rays, *HERE)[0, :, 0], lambert, 1e-4)
    shaded = caster.colours(rays, *HERE, shadows=True)[0, :, 0]
    np.testing.assert_allclose(shaded, lambert * (abs(x) > 0.4), 1e-4)


def everything(world, rows, pos):
    caster, rays = Caster(world), Rays(all_round(9000))
    frames = pos, np.tile(np.eye(3), (len(rows), 1, 1))
    hits = caster.cast(rays, *frames, envs_idx=rows)
    return [*hits, caster.colours(rays, *frames, envs_idx=rows, shadows=True)]


def scattered(rows, threads):
    world = World(spec(GALLERY), len(rows), num_threads=threads)
    world.qpos[:, :3] += 0.3 * all_round(9)[rows]
    world.forward()
    return world, (0.2 * all_round(9, 1) + [0, 0, 1.9])[rows]


def test_a_row_is_the_same_at_any_batch_size_thread_count_and_subset():
    world, pos = scattered(range(9), 3)
    whole = everything(world, range(9), pos)
    assert_identical(everything(world, [7, 2], pos[[7, 2]]), [part[[7, 2]] for part in whole])
    alone, pos = scattered([5], 1)
    assert_identical(everything(alone, [0], pos), [part[5:6] for part in whole])
    assert [len(part) for part in everything(world, [], np.zeros((0, 3)))] == [0, 0, 0]


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30, 1e300])
@pytest.mark.parametrize(
    "field", ["geom_xpos", "geom_xmat", "geom_size", "light_xdir", "pos", "mat"]
)
def test_a_pose_that_is_not_finite_gives_valid_colours_and_ids(field, value):
    model, data = posed(GALLERY)
    frame = {"pos": np.array([[0, 0, 1.9]]), "mat": np.eye(3)[None]}
    caster, rays = Caster(Single(model, data)), Rays(all_round(500), far=10)
    spoilt = frame[field] if field in frame else Single(model, data).current(field)
    spoilt[..., ::2] = value
    hits, colours = caster.cast(rays, **frame), caster.colours(rays, **frame, shadows=True)
    assert ((hits.geom >= -1) & (hits.geom < model.ngeom)).all()
    assert ((hits.distance >= 0) & (hits.distance <= 10)).all()
    assert ((colours >= 0) & (colours <= 1.000001)).all()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_casts_on_threads_of_its_own():
    def cast():
        world, pos = scattered(range(9), 2)
        return everything(world, range(9), pos)

    expected = cast()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_identical(cast(), expected), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda c: Rays([(0, 0, 0)]), "must not be zero"),
        (lambda c: Rays([(0, np.nan, 1)]), "must be finite"),
        (lambda c: Rays([(0, 1)]), r"shape \(..., 3\)"),
        (lambda c: Rays(np.ones((4, 3)), origins=np.ones((5, 3))), "do not fit"),
        (lambda c: Rays(np.ones((0, 3))), "holds 1 to"),
        (lambda c: Rays(np.broadcast_to(1.0, (10**10, 3))), "holds 1 to"),
        (lambda c: Rays([(0, 0, 1)], near=2, far=1), "near < far"),
        (lambda c: Rays([(0, 0, 1)], inside="walls"), "did you mean 'wall'"),
        (lambda c: c.cast(DOWN, np.zeros(3), np.eye(3)), r"pos must be \(1, 3\)"),
        (lambda c: c.cast(np.ones((1, 3)), *HERE), "made by Rays"),
        (lambda c: c.cast(DOWN, *HERE, envs_idx=[1]), "envs_idx must lie"),
        (lambda c: c.cast(Rays(all_round(2000)), *HERE, envs_idx=[0] * 10**6), "exceed the limit"),
        (lambda c: c.colours(DOWN, *HERE, dtype=float), "float32 or uint8"),
        (lambda c: Caster(c.source, groups=[6]), "geom group must be"),
        (lambda c: Caster(c.source, groups=1), "list of geom groups"),
        (lambda c: Caster(c.source, exclude="midle"), "did you mean 'middle'"),
        (lambda c: Single(c.source.compiled, posed(GALLERY)[1]), "another model"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(Caster(Single(*posed(STACK))))
