import gc
import weakref

import mujoco
import numpy as np
import pytest
from gallery import opengl_images, posed
from matplotlib.image import imsave
from support import assert_identical, packaged, plain_mujoco, spec

from haltere.physics.rays import Caster, Rays, Single, carried
from haltere.physics.rays.shapes.trees import forest_of
from haltere.physics.render.cameras import RayCamera
from haltere.physics.world import World

HERE = np.zeros((1, 3)), np.eye(3)[None]


def soup(triangles, **geom):
    """One mesh of loose triangles, `(n, 3, 3)`."""
    scene = mujoco.MjSpec()
    mesh = scene.add_mesh(name="m", inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL)
    mesh.uservert, mesh.userface = np.ravel(triangles), np.arange(3 * len(triangles))
    kind = mujoco.mjtGeom.mjGEOM_MESH
    scene.worldbody.add_geom(type=kind, meshname="m", contype=0, conaffinity=0, **geom)
    return World(scene)


def by_mj_ray(model, data, origin, directions, groups=None):
    geom, found = np.zeros(1, np.int32), []
    for aim in directions:
        distance = mujoco.mj_ray(model, data, origin, aim, groups, True, -1, geom, None)
        found.append((distance, geom[0]))
    return map(np.array, zip(*found, strict=True))


def scattered(random, count):
    return random.normal(size=(count, 1, 3)) + 0.2 * random.normal(size=(count, 3, 3))


SOUPS = {
    "two": lambda random: random.normal(size=(2, 3, 3)),
    "scattered": lambda random: scattered(random, 3000),
    "slivers": lambda random: random.normal(size=(800, 2, 3))[:, [0, 1, 1]] * [[1], [1], [1.02]],
    "one place": lambda random: np.tile(random.normal(size=(2, 3, 3)), (300, 1, 1)),
    "ever smaller": lambda random: (
        scattered(random, 400) * 3 * 0.97 ** np.arange(400)[:, None, None]
    ),
    "some without area": lambda random: np.vstack(
        [scattered(random, 500), scattered(random, 500)[:, [0, 1, 1]]]
    ),
}


@pytest.mark.parametrize("name", SOUPS)
def test_any_soup_of_triangles_agrees_with_mj_ray(name):
    random = np.random.default_rng(0)
    world = soup(SOUPS[name](random))
    origin = np.array([0.5, -4, 1])
    directions = 0.7 * random.normal(size=(1500, 3)) - origin
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    distance, geom = by_mj_ray(*plain_mujoco(world, 0), origin, directions)
    hits = Caster(world).cast(Rays(directions, origins=origin), *HERE)
    assert (geom == 0).mean() > 0.03
    ours = np.where(hits.geom[0] < 0, -1, hits.distance[0])
    assert np.isclose(ours, distance, 1e-4).mean() >= 0.998


@pytest.mark.parametrize("away", [1, 1000])
def test_no_ray_slips_through_an_edge_or_a_corner(away):
    model, data = posed("""<mujoco><asset><mesh name="ball" builtin="sphere" params="4"/></asset>
        <worldbody><geom type="mesh" mesh="ball" euler="10 20 30"/></worldbody></mujoco>""")
    corners = model.mesh_vert[model.mesh_face] @ data.geom_xmat[0].reshape(3, 3).T
    targets = np.vstack([corners[:, 0], (corners[:, 0] + corners[:, 1]) / 2])
    rays = Rays(-targets, origins=(1 + away) * targets, inside="ignore")
    distance = Caster(Single(model, data)).cast(rays, *HERE).distance
    np.testing.assert_allclose(distance, away, atol=2e-3 * away**0.5 + 1e-3 * away)
    np.testing.assert_array_less(distance, away + 0.5)


def test_of_two_meshes_in_one_place_the_first_is_seen():
    model, data = posed("""<mujoco><asset><mesh name="ball" builtin="sphere" params="2"/></asset>
        <worldbody><camera name="c" pos="0 0 4"/><geom type="mesh" mesh="ball"/>
        <body><joint/><geom type="mesh" mesh="ball"/></body></worldbody></mujoco>""")
    assert set(RayCamera(Single(model, data), "c").segmentation().flat) == {-1, 0}


@pytest.mark.parametrize(
    ("package", "path", "camera"),
    [
        ("mjlab", "asset_zoo/robots/i2rt_yam/xmls/yam.xml", "camera_d405"),
        ("gym_hil", "assets/panda.xml", "handcam_depth"),
    ],
)
def test_a_makers_wrist_camera_agrees_with_mj_ray_in_any_pose(package, path, camera):
    world = World(packaged(package, path), 4)
    world.qpos[1:] += np.random.default_rng(0).uniform(-0.3, 0.3, world.qpos[1:].shape)
    world.forward()
    index, side = world.id("camera", camera), 32
    images = RayCamera(world, camera, width=side, height=side)
    depths, geoms = images.depth(), images.segmentation()
    assert (geoms >= 0).mean() > 0.01
    for row in range(4):
        model, data = plain_mujoco(world, row)
        half = np.tan(np.radians(model.cam_fovy[index]) / 2) * np.ones(2)
        if model.cam_sensorsize[index].any():
            half = model.cam_sensorsize[index] / model.cam_intrinsic[index, :2] / 2
        down, across = (2 * np.indices((side, side)).reshape(2, -1) + 1) / side - 1
        aims = np.stack([half[0] * across, -half[1] * down, -np.ones(side * side)], axis=1)
        aims = aims @ data.cam_xmat[index].reshape(3, 3).T
        shown = np.array([1, 1, 1, 0, 0, 0], np.uint8)
        depth, geom = by_mj_ray(model, data, data.cam_xpos[index], aims, shown)
        same = (geoms[row].ravel() == geom) & (np.isclose(depths[row].ravel(), depth) | (geom < 0))
        assert same.mean() >= 0.998


def test_copies_of_a_model_share_its_trees_until_the_last_is_gone():
    triangles = scattered(np.random.default_rng(1), 50)
    world = soup(triangles)
    caster, forest = Caster(world), weakref.ref(forest_of(world.model))
    assert forest_of(soup(triangles).model) is forest()
    assert forest_of(soup(2 * triangles).model) is not forest()
    del caster
    gc.collect()
    assert forest() is None


GRIPPER = """<mujoco><asset>
    <mesh name="ring" builtin="supertorus" params="24 .3 1 1" scale=".1 .1 .1"/></asset>
  <default><default class="ring"><geom type="mesh" mesh="ring"/></default></default>
  <worldbody><geom type="plane" size="0 0 1"/><geom class="ring" pos="0 0 .2"/>
    <body name="hand" pos="0 0 1" childclass="ring"><freejoint/><camera name="c" fovy="70"/>
      <geom name="palm" pos=".1 0 -.3" euler="20 0 0" rgba="1 0 0 1"/>
      <body name="mount" pos="-.1 0 -.3"><geom rgba="0 1 0 1"/></body>
      <body pos="0 .05 -.3"><joint type="slide"/><geom rgba="0 0 1 1"/></body>
    </body></worldbody></mujoco>"""


def waved(count=5):
    world = World(spec(GRIPPER), count)
    world.qpos[:] += 0.1 * np.random.default_rng(0).normal(size=world.qpos.shape)
    world.forward()
    return world


def all_images(camera):
    return camera.rgb(), camera.rgb(shadows=True), camera.depth(), camera.segmentation()


def cast_afresh(world):
    """A camera that is told of nothing that it carries."""
    camera = RayCamera(world, "c")
    camera._caster = Caster(world, groups=(0, 1, 2))
    return all_images(camera)


def test_what_a_camera_carries_is_cast_once_for_all_poses(monkeypatch):
    casts, trace = [], carried.trace
    monkeypatch.setattr(carried, "trace", lambda *given: casts.append(trace(*given)))
    world = waved()
    camera = RayCamera(world, "c")
    for _ in range(5):
        assert_identical(all_images(camera), cast_afresh(world))
        world.step(10)
    assert len(casts) == 1


def test_the_remembered_hits_serve_every_environment():
    world = waved()
    camera = RayCamera(world, "c")
    camera.depth()
    camera._caster._carrier._carried.hits[:, :2] = 0  # the floor, right at the lens
    assert not camera.depth().any()


@pytest.mark.parametrize("row", [0, 3])
@pytest.mark.parametrize(
    ("field", "index", "value"),
    [
        ("cam_pos", (0, 0), 0.05),
        ("cam_fovy", (0,), 40),
        ("geom_pos", (2, 1), -0.1),
        ("body_pos", (2, 2), -0.5),
        ("geom_rgba", (2, 3), 0),
        ("geom_rgba", (3, 3), 0.4),
    ],
)
def test_a_change_to_what_a_camera_carries_is_seen(field, index, value, row):
    world = waved()
    camera = RayCamera(world, "c")
    before = all_images(camera)
    world.param(field)[row, *index] = value
    world.forward()
    after = all_images(camera)
    assert_identical(after, cast_afresh(world))
    assert (before[0] != after[0]).any(axis=(1, 2, 3)).tolist() == [i == row for i in range(5)]


def test_a_plain_models_geom_may_be_given_another_mesh():
    model, data = posed("""<mujoco><asset><mesh name="a" builtin="sphere" params="2"/>
        <mesh name="b" builtin="sphere" params="2" scale=".5 .5 .5"/></asset><worldbody>
        <camera name="c" pos="0 0 4"/><geom type="mesh" mesh="a"/></worldbody></mujoco>""")
    camera = RayCamera(Single(model, data), "c")
    for mesh, radius in enumerate([1, 0.5]):
        model.geom_dataid[0] = mesh
        assert camera.depth().min() == pytest.approx(4 - radius, abs=0.03)


def test_flat_faces_of_a_machined_part_are_as_even_as_in_opengl(tmp_path):
    xml = """<mujoco><visual><quality offsamples="0"/><headlight specular="0 0 0"/></visual><asset>
        <mesh name="cube" builtin="cone" params="4 1" scale=".5 .5 .35" smoothnormal="true"/>
      </asset><worldbody><camera name="c" pos="0 0 2"/>
        <geom type="mesh" mesh="cube" euler="35 20 0" rgba="1 1 0 1"/></worldbody></mujoco>"""
    theirs = opengl_images(tmp_path, xml, "c", 120, 120)["rgb"]
    ours = RayCamera(Single(*posed(xml)), "c", width=120, height=120).rgb()[0]
    assert (abs(ours.astype(int) - theirs).max(axis=-1) > 2).mean() < 0.005
    assert len(np.unique(ours[..., 0])) == 4  # the sky and three faces


def photographed(folder, picture, space="linear"):
    imsave(folder / "picture.png", picture)
    return f"""<mujoco><visual><quality offsamples="0"/>
        <headlight ambient="1 1 1" diffuse="0 0 0" specular="0 0 0"/></visual>
      <asset><texture name="t" type="2d" file="{folder / "picture.png"}" colorspace="{space}"/>
        <material name="m" texture="t"/>
        <mesh name="tent" vertex="-1 -1 0  1 -1 0  1 1 0  -1 1 0  0 0 .1"
          texcoord="0 0  1 0  1 1  0 1  .5 .5" face="0 1 4  1 2 4  2 3 4  3 0 4  0 2 1  0 3 2"/>
      </asset><worldbody><camera name="c" pos="0 0 2"/>
        <geom type="mesh" mesh="tent" material="m"/></worldbody></mujoco>"""


@pytest.mark.parametrize("space", ["linear", "sRGB"])
def test_a_meshs_texture_has_the_colours_that_opengl_gives_it(space, tmp_path):
    down, across = np.mgrid[0:1:256j, 0:1:256j]
    xml = photographed(tmp_path, np.dstack([across, down, across * down]), space)
    theirs = opengl_images(tmp_path, xml, "c", 64, 64)["rgb"]
    assert abs(RayCamera(Single(*posed(xml)), "c").rgb()[0].astype(int) - theirs).max() <= 3


def test_a_texture_finer_than_the_pixels_is_averaged(tmp_path):
    noise = np.random.default_rng(0).integers(0, 2, (1024, 1024, 1)).repeat(3, axis=2)
    image = RayCamera(Single(*posed(photographed(tmp_path, noise.astype(float)))), "c").rgb()
    assert image.mean() == pytest.approx(127.5, abs=2)
    assert image.std() == pytest.approx(127.5 / 16**0.5, rel=0.1)
