"""A URDF's visuals: they are seen, and they change nothing else."""

import gzip
import pickle
from pathlib import Path

import mujoco
import numpy as np
import pytest
from stored import urdf as stored
from urdfs import BOX, collision, colour, image, inertial, mesh, obj, robot, visual, write

from haltere import ManagedEnvironment, ModelFile, ObservationManager, World, terms
from haltere.physics.model.scene import Scene
from haltere.physics.render.picture import Picture

BALL = '<sphere radius="0.02"/>'


@pytest.fixture
def file(tmp_path):
    return lambda *args, **kwargs: write(tmp_path / "r.urdf", robot(*args, **kwargs))


def red_pixels(world):
    picture = Picture(world, width=32, height=32).render().astype(int)
    return (picture[..., 0] > picture[..., 1] + 60).sum()


@pytest.mark.parametrize(
    "where",
    [
        {"shapes": visual(more=colour("1 0 0 0.5"))},
        {"shapes": visual(more=colour("255 0 0 0.5"))},
        {"shapes": visual(more='<material name="paint"/>'), "more": colour("1 0 0 0.5")},
        {
            "shapes": visual(more='<material name="paint"/>'),
            "base": visual(more=colour("1 0 0 0.5")),
        },
        {"shapes": visual(more=colour("1 0 0 0.5")), "more": colour("0 1 0 1")},
        {"shapes": visual(more=colour("1 0 0 0.5") + colour("0 1 0 1", "second"))},
    ],
    ids=["inline", "to 255", "of the robot", "of another link", "redefined", "first of two"],
)
def test_a_visual_has_its_materials_colour(file, where):
    assert World(file(**where)).model.geom("visual/arm/0").rgba.tolist() == [1, 0, 0, 0.5]


def test_a_picture_shows_the_visual_in_place_of_the_collision_shape(file):
    assert red_pixels(World(file(visual(BALL, colour("1 0 0 1")) + collision()))) > 20


def test_a_picture_shows_a_urdfs_texture(file, tmp_path):
    write(tmp_path / "t.jpg", image((255, 0, 0), (255, 0, 0), "JPEG"))
    material = '<material name="m"><texture filename="t.jpg"/></material>'
    assert red_pixels(World(file(visual(more=material)))) > 20


def test_a_link_without_visuals_shows_its_collision_shapes(file):
    assert World(file(collision(), base=visual())).model.geom_group.tolist() == [1, 0]


def test_visuals_never_collide(file):
    scene = Scene(file(visual()))
    scene.add_floor()
    data = mujoco.MjData(model := scene.compile())
    mujoco.mj_forward(model, data)
    assert data.ncon == 0


def test_a_missing_visual_mesh_warns_and_leaves_the_collision_shape_in_view(file, tmp_path):
    with pytest.warns(UserWarning, match=f"cannot find the mesh gone.dae in {tmp_path}"):
        assert World(file(visual(mesh("gone.dae")) + collision())).model.geom_group.tolist() == [0]


@pytest.mark.parametrize("broken", ['<box size="1 1"/>', '<sphere radius="a"/>', mesh("nan.stl")])
def test_a_broken_visual_warns_and_the_robot_loads(file, tmp_path, broken):
    face = np.array([0, 0, 1, np.nan, 0, 0, 1, 0, 0, 0, 1, 0], "<f4").tobytes() + bytes(2)
    write(tmp_path / "nan.stl", bytes(80) + (4).to_bytes(4, "little") + 4 * face)
    with pytest.warns(UserWarning, match="without some of its looks"):
        world = World(file(visual(broken) + collision()))
    assert (world.model.geom_rgba[:, 3] > 0).sum() == 1


def test_visuals_can_be_left_out(file):
    assert World(ModelFile(file(visual(mesh("gone.dae"))), visuals=False)).model.ngeom == 0


def test_a_file_may_discard_its_visuals(file):
    asking = '<mujoco><compiler discardvisual="true"/></mujoco>'
    assert World(file(visual(), more=asking)).model.ngeom == 0


def test_a_visual_and_a_collision_mesh_of_one_name_stay_apart(file, tmp_path):
    write(tmp_path / "fine" / "m.obj", obj())
    write(tmp_path / "coarse" / "m.obj", obj().replace("0.3", "0.9"))
    model = World(file(visual(mesh("fine/m.obj")) + collision(mesh("coarse/m.obj")))).model
    assert model.geom_rbound[1] > 2 * model.geom_rbound[0]


def test_a_collision_shape_keeps_a_name_that_a_visual_has_too(file):
    shapes = (visual() + collision()).replace("><geometry>", ' name="pad"><geometry>')
    assert World(file(shapes)).model.geom("pad").contype == 1


def test_steps_do_not_pose_visuals(file):
    world = World(file(visual() + collision() + visual()), persistent=True)
    poses = world.batch.bind("geom_xmat")  # behind the world's back, which would wake the visuals
    world.step()
    assert poses[0].any(axis=1).tolist() == [False, True, False]


@pytest.mark.parametrize("persistent", [False, True])
def test_visuals_are_posed_from_the_first_look_on(file, persistent):
    offset = '<origin xyz="0.3 0 0"/>'
    world = World(file(visual(more=offset) + collision()), persistent=persistent)
    world.qvel[:] = 3
    for _ in range(2):
        world.step(20)
        data = mujoco.MjData(world.model)
        data.qpos = world.qpos[0]
        mujoco.mj_kinematics(world.model, data)
        np.testing.assert_array_equal(world.geom_xpos[0], data.geom_xpos)


def test_a_robot_moves_the_same_with_and_without_visuals(file):
    path = file(visual() + collision(BALL), base=inertial() + collision() + visual())
    envs = [stored.Slide(ModelFile(path, visuals=shown), dt=0.01) for shown in (True, False)]
    for env in envs:
        env.reset(seed=0)
    np.testing.assert_array_equal(*(stored.run(env, 30) for env in envs))


@pytest.mark.parametrize(("groups", "distance"), [(None, 0.98), ([1], 0.95)])
def test_lidar_sees_visuals_only_if_asked(file, groups, distance):
    class Scan(ManagedEnvironment):
        def config(self):
            self.scene.spec.worldbody.add_site(name="eye", pos=(-1, 0, 0))
            self.scene.spec.worldbody.add_geom(size=(1, 0, 0), pos=(0, 9, 0), group=1)
            params = {"site": "eye", "num_rays": 1, "fov": 1, "groups": groups}
            ObservationManager(self, {"range": {"fn": terms.lidar, "params": params}})

    assert Scan(file(visual(BOX) + collision(BALL))).reset()[0] == pytest.approx(distance)


@pytest.mark.parametrize("name", ["task", "kept"])
def test_a_state_that_was_saved_without_visuals_continues(tmp_path, name):
    content = Path(stored.__file__).with_name("urdf.pickle.gz").read_bytes()
    state, expected = pickle.loads(gzip.decompress(content))[name]
    env = stored.environments(tmp_path)[name]()
    env.reset(seed=1)
    env.set_state(state)
    np.testing.assert_allclose(stored.run(env, 20), expected, atol=1e-6)


def test_a_visual_that_is_moved_before_the_first_look_is_seen_in_its_new_place(file):
    world = World(file(visual() + collision()))
    world.param("geom_pos")[:, 0] = 1, 2, 3
    world.step()
    np.testing.assert_allclose(world.geom_xpos[0, 0], (1, 2, 3))
