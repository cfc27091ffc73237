"""Terrain of boxes and of meshes."""

import mujoco
import numpy as np
import pytest
import trimesh
from support import spec

from haltere import Boxes, MeshTerrain
from haltere.physics.model.scene import Scene
from haltere.physics.terrain.grid import BOX_KINDS, Terrain

RADIUS = 0.03
BALL = f"""
<mujoco>
  <option timestep="0.002"/>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/>
    <body><freejoint/><geom name="ball" size="{RADIUS}" friction="0.3" group="1" {{ball}}/></body>
  </worldbody>
  {{rest}}
</mujoco>
"""


def small(*kinds, **options):
    return Terrain(**{"kinds": kinds, "num_levels": 1, "tile_size": 4, "platform": 1} | options)


def compiled(terrain, ball="", rest=""):
    scene = Scene(spec(BALL.format(ball=ball, rest=rest)))
    terrain.add_to(scene)
    model = scene.compile()
    return model, mujoco.MjData(model)


def dropped(terrain, offset, force=0.0, **xml):
    """A ball after a second, from just above this offset from the first tile's centre."""
    model, data = compiled(terrain, **xml)
    xy = terrain.starts[0, 0, :2] + offset
    data.qpos[:3] = *xy, terrain.height_at(xy) + 2 * RADIUS
    data.qfrc_applied[0] = force
    model.dof_damping[:3] = 1
    mujoco.mj_step(model, data, 500)
    return data


def assert_rays_agree(terrain):
    model, data = compiled(terrain)
    mujoco.mj_kinematics(model, data)
    points = np.random.default_rng(0).uniform(-0.3, np.add(terrain.size, 0.3), (1500, 2))
    down, ground_only = np.array([0, 0, -1.0]), np.eye(6, dtype=np.uint8)[0]
    rays = [mujoco.mj_ray(model, data, [*p, 9], down, ground_only, 1, -1, None) for p in points]
    np.testing.assert_allclose(terrain.height_at(points), 9 - np.array(rays), atol=1e-5)


def stretches(terrain, level=0, y=0.0):
    """The length and the height of each level stretch, along +x from a tile's centre."""
    x = np.arange(0.0005, terrain.tile_size / 2, 0.001)
    heights = terrain.height_at(terrain.starts[level, 0, :2] + np.stack([x, 0 * x + y], axis=1))
    starts = np.flatnonzero(abs(np.diff(heights, prepend=np.inf)) > 1e-9)
    return np.stack([np.diff(starts, append=len(x)) / 1000, heights[starts]], axis=1)


def rubble(x, y, difficulty, rng):
    loose = rng.uniform((-1.5, -1.5, 0.1, 0.1, -0.2), (1.5, 1.5, 0.9, 0.9, 0.3), (30, 5))
    return Boxes([(0, 0, 1, 1, 0), *loose], floor=-0.4)


def block(extents, at, turn=(0, 0, 0)):
    pose = trimesh.transformations.compose_matrix(angles=turn, translate=at)
    return trimesh.creation.box(extents, pose)


def course():
    """A slab with a wall on either side, a tilted block, and a round pillar. It is not convex."""
    pillar = trimesh.creation.cylinder(0.2, 0.4, sections=12).apply_translation((0, -1, 0.3))
    walls = [block((0.4, 3, 0.4), (x, 0, 0.3)) for x in (-1, 1)]
    ramp = block((0.6, 0.5, 0.1), (0, 1.1, 0.25), (0.1, 0.3, 0.5))
    return trimesh.util.concatenate([block((3, 3, 0.1), (0, 0, 0.05)), *walls, ramp, pillar])


def saved(mesh, file):
    mesh.export(file)
    return file


def bowl(file):
    """z = 0.2 r², as an open surface of 1,800 triangles."""
    x, y = np.meshgrid(*[np.linspace(-1.5, 1.5, 31)] * 2)
    corner = np.arange(31 * 31).reshape(31, 31)[:-1, :-1].reshape(-1, 1)
    faces = np.vstack([corner + np.array([0, 1, 32]), corner + np.array([0, 32, 31])])
    vertices = np.stack([x, y, 0.2 * (x**2 + y**2)], axis=2).reshape(-1, 3)
    return saved(trimesh.Trimesh(vertices, faces), file)


def test_height_at_is_where_mujocos_ray_hits_boxes_among_other_tiles():
    assert_rays_agree(small(*BOX_KINDS, "rough", rubble, num_levels=2, step_width=0.27))


@pytest.mark.parametrize("options", [{}, {"origin": (0.1, 0, 0.3)}, {"sharp": False}])
def test_height_at_is_where_mujocos_ray_hits_a_mesh(options, tmp_path):
    mesh = MeshTerrain(saved(course(), tmp_path / "course.stl"), **options)
    assert_rays_agree(small(mesh, "slope_up", num_levels=2))


@pytest.mark.parametrize(("way", "sign"), [("up", -1), ("down", 1)])
def test_stairs_have_the_rise_and_the_run_asked_for(way, sign):
    terrain = small(f"stairs_{way}", num_levels=2, step_width=0.33, step_height=0.2)
    wanted = [(0.68, 0.4 * sign), *((0.33, 0.1 * i * sign) for i in (3, 2, 1, 0))]
    np.testing.assert_allclose(stretches(terrain), wanted, atol=1e-9)


def test_a_gap_widens_with_the_level():
    terrain = small("gaps", num_levels=2, gap_width=0.34, pit_depth=0.7)
    np.testing.assert_allclose(stretches(terrain, 0)[:2], [(0.5, 0), (0.17, -0.7)])
    np.testing.assert_allclose(stretches(terrain, 1)[:2], [(0.5, 0), (0.34, -0.7)])


def test_stones_have_the_size_and_the_gaps_asked_for():
    terrain = small("stones", stone_size=0.32, gap_width=0.13)
    gap, stone = (0.13, -1), (0.32, 0)
    wanted = [(0.61, 0), gap, stone, gap, stone, gap, (0.36, 0)]
    np.testing.assert_allclose(stretches(terrain), wanted)


def test_a_beam_leads_off_the_tile_and_is_as_wide_as_asked():
    terrain = small("beams", beam_width=0.22)
    np.testing.assert_allclose(stretches(terrain, y=0.109), [(2, 0)])
    assert stretches(terrain, y=0.111)[:, 1].tolist() == [0, -1, 0]


@pytest.mark.parametrize("kind", [*BOX_KINDS, rubble])
def test_a_ball_rests_at_the_start(kind):
    terrain = small(kind, platform=0.05 if callable(kind) else 1)
    rest = dropped(terrain, (0, 0)).qpos[:3]
    np.testing.assert_allclose(rest, terrain.starts[0, 0] + (0, 0, RADIUS), atol=1e-3)


def test_a_riser_stops_a_pushed_ball_with_a_level_force():
    terrain = small("stairs_up")
    data = dropped(terrain, (0.3, 0), force=1)
    np.testing.assert_allclose(data.qpos[[0, 2]], [2.5 - RADIUS, -0.75 + RADIUS], atol=1e-3)
    normals = sorted(abs(data.contact.frame[:, :3]).round(9).tolist())
    assert normals == [[0, 0, 1], [1, 0, 0]]


def test_a_box_leaves_friction_to_the_robot():
    assert dropped(small("stones"), (0, 0)).contact.friction[:, 0].tolist() == [0.3]


def test_a_geom_that_meets_the_floor_only_through_a_pair_stands_on_boxes():
    pair = '<contact><pair geom1="floor" geom2="ball" friction="0.7 0.7"/></contact>'
    data = dropped(small("gaps"), (0, 0), ball='contype="0" conaffinity="0"', rest=pair)
    assert data.qpos[2] == pytest.approx(RADIUS, abs=1e-3)
    assert data.contact.friction[:, 0].tolist() == [0.7]


def test_a_sensor_of_contact_with_the_floor_senses_boxes():
    sensor = '<sensor><contact geom1="ball" geom2="floor" data="found"/></sensor>'
    assert dropped(small("gaps"), (0, 0), rest=sensor).sensordata.tolist() == [1]


@pytest.mark.parametrize("suffix", [".stl", ".obj", ".dae"])
def test_a_sharp_mesh_has_the_heights_of_the_files_own_triangles(suffix, tmp_path):
    mesh = course()
    points = np.random.default_rng(0).uniform(-1.5, 1.5, (300, 2))
    whole = mujoco.MjSpec()  # MuJoCo's rays meet a mesh's triangles, and not its hull
    whole.add_mesh(name="course", uservert=mesh.vertices.ravel(), userface=mesh.faces.ravel())
    whole.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="course")
    model = whole.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    rays = [mujoco.mj_ray(model, data, [*p, 9], [0, 0, -1], None, 1, -1, None) for p in points]
    # trimesh writes into a DAE file that y is up.
    terrain = small(MeshTerrain(saved(mesh, tmp_path / f"course{suffix}"), up_axis="z"))
    np.testing.assert_allclose(terrain.height_at(points + 2), 9 - np.array(rays), atol=1e-5)


def test_a_ball_is_stopped_by_the_wall_inside_a_concave_mesh(tmp_path):
    data = dropped(small(saved(course(), tmp_path / "course.stl")), (0.6, 0), force=1)
    np.testing.assert_allclose(data.qpos[[0, 2]], [2.8 - RADIUS, 0.1 + RADIUS], atol=1e-3)


def test_a_finely_divided_block_is_one_box(tmp_path):
    divided = block((1, 2, 0.2), (0, 0, 0), (0, 0, 0.3)).subdivide().subdivide()
    model, _ = compiled(small(saved(divided, tmp_path / "block.stl")))
    assert model.ngeom == 3
    np.testing.assert_allclose(sorted(model.geom("terrain/0").size[:2]), [0.5, 1], atol=1e-6)


def test_a_mesh_in_millimetres_with_y_up_and_inside_out_gives_the_same_ground(tmp_path):
    odd = course().apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2, (1, 0, 0)))
    odd.apply_translation((7, 8, 9)).apply_scale(1000).invert()
    read = MeshTerrain(saved(odd, tmp_path / "odd.obj"), scale=0.001, up_axis="y")
    points = np.random.default_rng(0).uniform(0, 4, (500, 2))
    clean = small(saved(course(), tmp_path / "course.stl")).height_at(points)
    np.testing.assert_allclose(small(read).height_at(points), clean, atol=1e-5)


def test_a_mesh_of_many_faces_is_sampled_with_its_hollow(tmp_path):
    terrain = small(bowl(tmp_path / "bowl.stl"))
    points = np.random.default_rng(0).uniform(-1.4, 1.4, (200, 2))
    assert not terrain.solids
    np.testing.assert_allclose(terrain.height_at(points + 2), 0.2 * (points**2).sum(1), atol=2e-3)


def test_a_mesh_grows_with_the_level(tmp_path):
    terrain = small(saved(course(), tmp_path / "course.stl"), num_levels=2)
    np.testing.assert_allclose(terrain.height_at([(3, 2), (7, 2)]), [0.25, 0.5], atol=1e-6)


def returning(*boxes, **options):
    return lambda x, y, difficulty, rng: Boxes(boxes, **options)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("stair_up", {}, "did you mean 'stairs_up'"),
        ("stairs_up", {"platform": 3.9}, "no room for stairs"),
        ("stones", {"stone_size": 2}, "no room for stones"),
        ("gaps", {"gap_width": 1.5}, "no room for gaps"),
        ("beams", {"platform": 3.9}, "no room for beams"),
        ("gaps", {"platform": 0}, "platform, 0, must be at least the resolution"),
        ("gaps", {"pit_depth": -1}, "pit_depth must be"),
        ("stones", {"stone_size": 0.001, "gap_width": 0.001}, "over 10,000 boxes"),
        ("stairs_down", {"step_width": 1e-9}, "over 10,000 boxes"),
        (returning((0, 0, 1, 1)), {}, r"rows of \(x, y, length, width, top\)"),
        (returning((0, 0, 1, 1, np.nan)), {}, "is not finite"),
        (returning((0, 0, 0, 1, 1)), {}, "needs a length and a width"),
        (returning((1.6, 0, 1, 1, 1)), {}, "reaches beyond its tile"),
        (returning((0, 0, 1, 1, -1)), {}, "no higher than the floor"),
        (returning((1, 1, 1, 1, 0), floor=-1), {}, "no box at its centre"),
    ],
)
def test_a_bad_tile_of_boxes_is_named(kind, options, message):
    with pytest.raises(ValueError, match=message):
        compiled(small(kind, **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": 1000}, "needs a tile of 3000 m, and tile_size is 4"),
        ({"scale": 0}, "scale must be above 0"),
        ({"up_axis": "Y"}, "unknown up_axis"),
        ({"origin": (0, 0)}, "origin must be three finite numbers"),
        ({"sharp": "yes"}, "sharp must be True, False or None"),
    ],
)
def test_a_bad_option_of_a_mesh_is_named(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        compiled(small(MeshTerrain(saved(course(), tmp_path / "course.stl"), **options)))


def test_a_missing_mesh_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no mesh file at .*hill\.stl"):
        compiled(small(tmp_path / "hill.stl"))
