import numpy as np
import pytest
from gallery import ASSETS, SHAPES, opengl_images, posed
from support import assert_identical, spec

from haltere.physics.rays import Single
from haltere.physics.render.cameras import RayCamera
from haltere.physics.render.picture import Picture
from haltere.physics.world import World

EVEN = '<visual><headlight ambient="1 1 1" diffuse="0 0 0" specular="0 0 0"/></visual>'


def over_white(geoms):
    return f"""<mujoco>{EVEN}<asset>{ASSETS}</asset><worldbody>
        <camera name="c" pos=".2 0 3" fovy="1"/>{geoms}
        <geom name="floor" type="plane" size="0 0 1" pos="0 0 -1" rgba="1 1 1 1"/>
    </worldbody></mujoco>"""


def seen(geoms):
    return RayCamera(Single(*posed(over_white(geoms))), "c", width=8, height=8)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_lets_through_the_square_of_what_its_alpha_leaves(shape):
    place = ".2 0 0" if shape != "mesh" else "-.08 0 0"
    image = seen(f'<geom {SHAPES[shape]} pos="{place}" rgba="0 0 1 .3"/>').rgb()
    np.testing.assert_allclose(image, np.broadcast_to([125, 125, 255], image.shape), atol=1)


def test_shapes_one_behind_another_each_take_their_share():
    panes = (
        f'<geom type="box" size="1 1 .01" pos="0 0 {z / 9}" rgba="0 0 0 .05"/>' for z in range(9)
    )
    np.testing.assert_allclose(seen("".join(panes)).rgb(), 255 * 0.95**18, atol=1)


@pytest.mark.parametrize("shape", ["plane", "box", "sphere", "mesh"])
@pytest.mark.parametrize(("first", "left"), [("1 1 1 1", 0.25), ("0 0 0 .5", 0.0625)])
def test_a_tint_in_the_very_place_of_another_shape_counts(shape, first, left):
    place = ".2 0 0" if shape != "mesh" else "-.08 0 0"
    geoms = (f'<geom {SHAPES[shape]} pos="{place}" rgba="{c}"/>' for c in (first, "0 0 0 .5"))
    np.testing.assert_allclose(seen("".join(geoms)).rgb(), 255 * left, atol=1)


def test_a_negative_alpha_hides_a_shape():
    assert (seen('<geom size="1" rgba="0 0 0 -.1"/>').rgb() == 255).all()


def test_what_is_behind_an_opaque_shape_stays_hidden():
    assert (seen('<geom size=".5" pos="0 0 -2" rgba="0 0 0 .5"/>').rgb() == 255).all()


def test_depth_and_segmentation_stop_at_a_transparent_shape_as_mj_ray_does():
    camera = seen('<geom type="box" size="1 1 1" rgba="0 0 0 .1"/>')
    assert not camera.segmentation().any()
    np.testing.assert_allclose(camera.depth(), 2, 1e-6)


def test_overlapping_transparent_shapes_look_as_in_opengl(tmp_path):
    xml = f"""<mujoco><visual><quality offsamples="0"/><headlight specular="0 0 0"/></visual>
        <asset>{ASSETS}
        <texture type="skybox" builtin="gradient" rgb1=".3 .5 .8" rgb2=".9 .8 .7" width="64"/>
        <material name="glass" rgba="0 1 0 .5"/></asset>
      <worldbody><camera name="c" pos="0 0 2"/>
        <geom type="plane" size=".6 .6 .02" pos="0 0 -.5" rgba="1 1 1 1"/>
        <geom size=".3" rgba="1 0 0 .3" pos=".3 .2 .3"/><geom size=".1" pos=".2 0 .7"/>
        <geom type="box" size=".3 .2 .1" euler="20 20 20" material="glass" pos="0 0 -.1"/>
        <geom {SHAPES["mesh"]} euler="50 0 0" rgba="0 0 1 .4" pos="-.4 -.3 .3"/>
    </worldbody></mujoco>"""
    theirs = opengl_images(tmp_path, xml, "c", 160, 160)["rgb"]
    ours = RayCamera(Single(*posed(xml)), "c", width=160, height=160).rgb()[0]
    assert (abs(ours.astype(int) - theirs).max(axis=-1) <= 6).mean() > 0.98


def test_each_environment_has_its_own_alpha():
    world = World(spec(over_white('<geom size="1" rgba="0 0 0 1"/>')), 4, num_threads=2)
    camera, alphas = RayCamera(world, "c", width=200, height=200), np.array([1, 0.5, 0.1, 0])
    camera.rgb()
    world.param("geom_rgba")[:, 0, 3] = alphas
    images = camera.rgb()
    np.testing.assert_allclose(images.mean(axis=(1, 2, 3)), 255 * (1 - alphas) ** 2, atol=0.6)
    assert_identical(camera.rgb(envs_idx=[2]), images[2:3])


def test_a_picture_shows_its_own_sky_through_a_transparent_shape():
    def middle(alpha):
        xml = f"""<mujoco><worldbody><camera name="c" pos="0 0 1" euler="180 0 0"/>
            <geom size="1" pos="0 0 5" rgba="0 0 0 {alpha}"/><geom size=".1"/>
        </worldbody></mujoco>"""
        return Picture(Single(*posed(xml)), width=16, height=16, camera="c").render()[8, 8]

    assert middle(0).min() > 100
    np.testing.assert_allclose(middle(0.3), 0.49 * middle(0), atol=2)
