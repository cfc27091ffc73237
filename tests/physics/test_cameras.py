import mujoco
import numpy as np
import pytest
from gallery import ASSETS, GALLERY, SHAPES, opengl_images, posed
from matplotlib.image import imsave
from support import assert_identical, plain_mujoco, spec

from haltere.physics.rays import Single
from haltere.physics.render.cameras import RayCamera
from haltere.physics.world import World


def alike(ours, theirs):
    """The share of pixels whose colours are close. OpenGL lights vertices and smooths textures."""
    return (abs(ours.astype(int) - theirs).max(axis=-1) <= 16).mean()


@pytest.mark.parametrize("name", ["front", "offset", "plan"])
def test_images_are_those_of_opengl(name, tmp_path):
    theirs = opengl_images(tmp_path, GALLERY, name, 160, 120)
    camera = RayCamera(Single(*posed(GALLERY)), name, width=160, height=120)
    geoms = camera.segmentation()[0]
    assert len(set(geoms.flat) - {-1}) == 9
    assert (geoms == theirs["segmentation"]).mean() >= 0.98
    assert alike(camera.rgb()[0], theirs["rgb"]) > 0.9
    assert np.isclose(camera.depth()[0], theirs["depth"], 0.01)[geoms >= 0].mean() > 0.98


@pytest.mark.parametrize("uniform", ["true", "false"])
@pytest.mark.parametrize("kind", ["2d", "cube"])
def test_textures_lie_on_every_shape_and_the_sky_as_in_opengl(kind, uniform, tmp_path):
    rows = 6 if kind == "cube" else 1
    down, across = np.mgrid[0:1:384j, 0 : 1 : 384j / rows]
    imsave(tmp_path / "ramp.png", np.stack([across, down * rows % 1, down], axis=-1))
    faces = f'file="{tmp_path / "ramp.png"}" gridsize="6 1" gridlayout="RLUDFB"'
    sky = faces if kind == "cube" else 'builtin="gradient" rgb1="1 0 0" rgb2="0 0 1" width="64"'
    image = faces if kind == "cube" else f'file="{tmp_path / "ramp.png"}"'
    tent = 'type="mesh" mesh="tent"'
    geoms = "".join(
        f'<geom {shape} pos="{i % 3 - 1} {i // 3 - 1} 0" euler="-15 10 20" material="m"/>'
        for i, shape in enumerate([*SHAPES.values(), tent])
    )
    xml = f"""<mujoco>
      <visual><quality offsamples="0"/><headlight ambient="1 1 1" diffuse="0 0 0" specular="0 0 0"/>
      </visual>
      <asset>{ASSETS}<texture name="t" type="{kind}" {image}/><texture type="skybox" {sky}/>
        <mesh name="tent" vertex="-.3 -.3 0  .3 -.3 0  0 .3 0  0 0 .5" texcoord="0 0 1 0 1 1 .4 .3"
              face="0 1 3  1 2 3  2 0 3  0 2 1"/>
        <material name="m" texture="t" texrepeat="0.6 1.4" texuniform="{uniform}"/></asset>
      <worldbody><camera name="c" pos="0 -.8 2" euler="25 0 0" fovy="90"/>{geoms}</worldbody>
    </mujoco>"""
    theirs = opengl_images(tmp_path, xml, "c", 400, 400)["rgb"]
    camera = RayCamera(Single(*posed(xml)), "c", width=400, height=400)
    ours, ids = camera.rgb()[0], camera.segmentation()[0]
    shares = {
        name: alike(ours[ids == i], theirs[ids == i])
        for i, name in enumerate(["sky", *SHAPES, "tent"], -1)
    }
    if kind == "cube":  # which means nothing on a plane, or with texture coordinates
        del shares["plane"], shares["tent"]
    assert {name: share for name, share in shares.items() if share < 0.8} == {}


@pytest.mark.parametrize("fineness", [0, 4])
@pytest.mark.parametrize(
    ("headlight", "light"),
    [
        ("", ""),
        ('active="0"', '<light pos="1 0 2" dir="-.4 0 -1" specular="1 .5 0" castshadow="false"/>'),
        ('active="0"', ""),
    ],
)
def test_meshes_are_lit_as_in_opengl(headlight, light, fineness, tmp_path):
    xml = f"""<mujoco><visual><quality offsamples="0"/><headlight {headlight}/></visual>
      <asset><material name="dull" specular=".8" shininess=".05" rgba="0 .3 1 1" emission=".2"/>
        <material name="polished" specular="1" shininess="1" rgba=".5 0 0 1"/>
        <mesh name="ball" builtin="sphere" params="{fineness}" scale=".3 .3 .3"/></asset>
      <default><geom type="mesh" mesh="ball"/></default>
      <worldbody><camera name="c" pos="0 0 2"/>{light}<geom pos="0 .4 0"/>
        <geom pos="-.35 -.2 0" material="dull"/><geom pos=".35 -.2 0" material="polished"/>
    </worldbody></mujoco>"""
    theirs = opengl_images(tmp_path, xml, "c", 160, 160)["rgb"]
    ours = RayCamera(Single(*posed(xml)), "c", width=160, height=160).rgb()[0]
    assert theirs.any()
    assert (abs(ours.astype(int) - theirs).max(axis=-1) <= 3).mean() > 0.999


def test_depth_is_measured_from_the_cameras_plane():
    world = World(
        spec("""<mujoco><worldbody><geom type="plane" size="1 1 1"/>
        <camera name="c" pos="0 0 2" fovy="90"/></worldbody></mujoco>""")
    )
    camera = RayCamera(world, "c", width=12, height=8)
    expected = np.full((1, 8, 12), camera.far, np.float32)
    expected[:, 2:6, 4:8] = 2
    np.testing.assert_allclose(camera.depth(), expected, 1e-6, strict=True)


def test_a_camera_sees_out_of_the_geom_that_holds_it():
    xml = GALLERY.replace('<geom name="ball"', '<camera name="eye"/><geom name="ball"')
    world = World(spec(xml))
    assert (RayCamera(world, "eye").segmentation() == world.id("geom", "floor")).all()


def test_each_environment_has_its_own_lens_pose_colours_and_light():
    world = World(spec(GALLERY), 6, num_threads=2)
    camera = RayCamera(world, "front", width=50, height=30)
    camera.rgb()
    world.param("cam_fovy")[1, 0] = 70
    world.param("cam_pos")[2, 0, 2] += 0.5
    world.param("mat_rgba")[3, :, 0] = 0
    world.param("light_diffuse")[4] = 0.1
    world.param("geom_matid")[5, 0] = -1
    world.forward()
    images = camera.rgb(), camera.depth(), camera.segmentation()
    assert len({image.tobytes() for image in images[0]}) == 6
    for row in range(6):
        plain = RayCamera(Single(*plain_mujoco(world, row)), "front", width=50, height=30)
        plain.near, plain.far = camera.near, camera.far
        expected = plain.rgb(), plain.depth(), plain.segmentation()
        assert_identical([image[row : row + 1] for image in images], expected)
    assert_identical(camera.rgb(envs_idx=[4, 1]), images[0][[4, 1]])
    assert camera.depth(envs_idx=[]).shape == (0, 30, 50)


def test_the_size_is_the_cameras_resolution_or_else_64():
    world = World(spec(GALLERY))
    assert RayCamera(world, "offset").rgb().shape == (1, 120, 160, 3)
    assert RayCamera(world, "front").rgb().shape == (1, 64, 64, 3)


def test_a_mistake_is_named():
    model, data = posed(GALLERY)
    source = Single(model, data)
    with pytest.raises(ValueError, match="unknown camera 'frnt'; did you mean 'front'"):
        RayCamera(source, "frnt")
    with pytest.raises(ValueError, match="width must be a whole number from 1 to 4,096"):
        RayCamera(source, "front", width=10**6)
    model.cam_distortion[0, 0] = 0.1
    with pytest.raises(ValueError, match="'front' has lens distortion"):
        RayCamera(source, "front")
    model.cam_projection[1] = mujoco.mjtProjection.mjPROJ_FISHEYE
    with pytest.raises(ValueError, match="'offset' is a fisheye"):
        RayCamera(source, "offset")
    model.cam_fovy[2] = 0
    with pytest.raises(ValueError, match="fovy must be above 0"):
        RayCamera(source, "plan").rgb()
