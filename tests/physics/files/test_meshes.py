"""Meshes in the formats that makers use, and the cache of converted ones."""

import io
import pickle

import mujoco
import numpy as np
import pytest
import trimesh
from PIL import Image
from urdfs import (
    CORNERS,
    FACES,
    assert_has_corners,
    collision,
    colour,
    dae,
    diffuse,
    image,
    inertial,
    mesh,
    obj,
    robot,
    text_stl,
    triangles_of,
    visual,
    write,
)

from haltere import ManagedEnvironment, ModelFile, ObservationManager, TorqueActionManager, World
from haltere.physics.files.meshes import converting
from haltere.physics.files.meshes.companions import to_png
from haltere.physics.model.scene import Scene

TURNED = CORNERS[:, [0, 2, 1]] * (1, -1, 1)  # y has become z
MAPPED = '<diffuse><texture texture="map" texcoord="uv"/></diffuse>'
RED, GREEN = (255, 0, 0), (0, 255, 0)
SQUARE = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]]), np.array([[0, 1, 2], [1, 3, 2]])


@pytest.fixture
def load(tmp_path):
    def load(name, content, shape=collision, scale="1 1 1", mass=None, **options):
        write(tmp_path / name, content)
        file = write(tmp_path / "r.urdf", robot(shape(mesh(name, scale)), mass=mass))
        return World(ModelFile(file, **options)).model

    return load


def glb(transform=None, **looks):
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.Trimesh(CORNERS, FACES, process=False, **looks), transform=transform)
    return scene.export(file_type="glb")


def texel_of(model):
    """The texture's colour where the first vertex lies in it."""
    u, v = model.mesh_texcoord[0]
    height, width = model.tex_height[0], model.tex_width[0]
    return tuple(model.tex_data.reshape(height, width, -1)[int(v * height), int(u * width), :3])


@pytest.mark.parametrize("shape", [collision, visual])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.stl", text_stl()),
        ("m.STL", text_stl().upper().replace("\n", "\r\n")),
        ("m.dae", dae()),
        ("m.obj", "\ufeff" + obj()),
        ("m.ply", trimesh.Trimesh(CORNERS, FACES).export(file_type="ply")),
    ],
    ids=["stl", "windows-stl", "dae", "marked-obj", "ply"],
)
def test_a_mesh_arrives_as_written(load, name, content, shape):
    assert_has_corners(load(name, content, shape), CORNERS)


@pytest.mark.parametrize("shape", [collision, visual])
def test_all_objects_of_an_obj_arrive(load, shape):
    model = load("m.obj", f"o a\n{obj()}o b\n{obj(CORNERS + 1, FACES + 4)}", shape)
    assert_has_corners(model, np.vstack([CORNERS, CORNERS + 1]))


def test_a_dae_has_its_unit_times_its_node_times_the_urdfs_scale(load):
    node = "<translate>1 0 0</translate><rotate>0 0 1 90</rotate>"
    expected = (CORNERS[:, [1, 0, 2]] * (-1, 1, 1) + (1, 0, 0)) * 0.5 * (1, 2, 3)
    assert_has_corners(load("m.dae", dae(unit=0.5, node=node), scale="1 2 3"), expected)


def test_a_glb_has_its_node_and_y_up(load):
    model = load("m.glb", glb(trimesh.transformations.translation_matrix((0, 1, 0))))
    assert_has_corners(model, TURNED + np.array([0, 0, 1]))


@pytest.mark.parametrize(("node", "scale"), [("<scale>-1 1 1</scale>", "1 1 1"), ("", "-1 1 1")])
def test_a_mirrored_mesh_still_faces_outwards(load, node, scale):
    corners = triangles_of(load("m.dae", dae(node=node), visual, scale))
    assert np.linalg.det(corners).sum() / 6 == pytest.approx(0.001, rel=1e-4)


def test_a_daes_up_axis_is_followed(load):
    assert_has_corners(load("m.dae", dae(up="Y_UP")), TURNED)


def test_a_urdf_for_ros_ignores_the_up_axis_as_ros_does(tmp_path):
    write(tmp_path / "arm" / "m.dae", dae(up="Y_UP"))
    file = write(tmp_path / "r.urdf", robot(collision(mesh("package://arm/m.dae"))))
    assert_has_corners(World(file).model, CORNERS)


@pytest.mark.parametrize("corners", [CORNERS, TURNED])
def test_a_links_centre_of_mass_decides_the_up_axis(load, corners):
    centre = " ".join(map(str, corners.mean(axis=0)))
    assert_has_corners(load("m.dae", dae(up="Y_UP"), mass=inertial(at=centre)), corners)


@pytest.mark.parametrize("corners", [CORNERS, TURNED])
def test_a_links_centre_of_mass_decides_whether_a_glb_has_y_up(load, corners):
    centre = " ".join(map(str, corners.mean(axis=0)))
    assert_has_corners(load("m.glb", glb(), mass=inertial(at=centre)), corners)


@pytest.mark.parametrize("corners", [CORNERS, TURNED])
def test_a_collision_mesh_decides_whether_a_glb_has_y_up(load, tmp_path, corners):
    write(tmp_path / "solid.obj", obj(corners))
    model = load("m.glb", glb(), lambda shown: visual(shown) + collision(mesh("solid.obj")))
    assert_has_corners(model, corners)


def test_the_user_may_keep_a_glb_as_it_is_written(load):
    assert_has_corners(load("m.glb", glb(), up_axis=False), CORNERS)


def counted_back(corners):
    faces = "".join(f"f {a} {b} {c}\n" for a, b, c in FACES - 4)
    return "o part\n" + obj(corners, FACES[:0]) + faces


LINES = '<linestrips><input semantic="VERTEX" source="#v" offset="0"/><p>0 1 2</p></linestrips>'
PADDED = trimesh.Trimesh(CORNERS, FACES).export(file_type="stl") + bytes(2)
ODD_FILES = {
    "negative.obj": (counted_back(CORNERS) + counted_back(CORNERS + 1), [CORNERS, CORNERS + 1]),
    "lines.dae": (dae().replace("</mesh>", f"{LINES}</mesh>"), [CORNERS]),
    "commas.dae": (
        dae(unit="0,1", node="<translate>0,5 0,5 0,5</translate>"),
        [CORNERS / 10 + 0.05],
    ),
    "padded.stl": (PADDED, [CORNERS]),
}


@pytest.mark.parametrize("shape", [collision, visual])
@pytest.mark.parametrize("name", ODD_FILES)
def test_an_oddly_written_mesh_arrives_whole(load, name, shape):
    content, corners = ODD_FILES[name]
    assert_has_corners(load(name, content, shape), np.vstack(corners))


def test_a_collision_mesh_of_which_a_part_is_unreadable_is_refused(load):
    broken = '<geometry id="b"><mesh><unheard_of/></mesh></geometry></library_geometries>'
    with pytest.raises(ValueError, match="cannot read 1 of the shapes"):
        load("m.dae", dae().replace("</library_geometries>", broken))


def test_a_compressed_gltf_is_refused(load):
    with pytest.raises(ValueError, match="compressed with KHR_draco"):
        load("m.gltf", '{"extensionsRequired": ["KHR_draco_mesh_compression"]}')


def test_a_text_stl_with_no_faces_is_no_shape(load):
    assert load("m.stl", "solid frame\nendsolid frame\n").ngeom == 0


def test_a_texture_of_16_bits_keeps_its_grey():
    png = to_png(Image.fromarray(np.full((2, 2), 100 * 257, np.uint16)))
    assert Image.open(io.BytesIO(png)).getpixel((0, 0)) == (100, 100, 100)


def attaching(folder, child, own):
    write(folder / "hand/hand.xml", f"<mujoco>{child}</mujoco>")
    return write(
        folder / "scene.xml",
        f"""<mujoco><asset><mesh file="m.obj"/><model name="hand" file="hand/hand.xml"/></asset>
          <worldbody>{own}<body><attach model="hand" body="h" prefix="hand/"/></body></worldbody>
        </mujoco>""",
    )


def test_an_attached_model_keeps_its_own_mesh(tmp_path):
    write(tmp_path / "m.obj", obj(10 * CORNERS))
    write(tmp_path / "hand/parts/m.obj", obj())
    child = """<compiler meshdir="parts"/><asset><mesh file="m.obj"/></asset>
        <worldbody><body name="h"><joint/><geom type="mesh" mesh="m"/></body></worldbody>"""
    assert World(attaching(tmp_path, child, "")).model.body("hand/h").mass == pytest.approx(1)


def test_looking_up_names_leaves_an_attached_keyframe_as_mujoco_has_it(tmp_path):
    write(tmp_path / "m.obj", obj(CORNERS + 1))
    child = """<worldbody><body name="h"><joint/><geom size="1"/></body></worldbody>
        <keyframe><key name="home" qpos=".3"/></keyframe>"""
    own = '<body><freejoint align="true"/><geom type="mesh" mesh="m"/></body>'
    scene = Scene(file := attaching(tmp_path, child, own))
    scene.names("body")
    np.testing.assert_array_equal(
        scene.compile().key_qpos, mujoco.MjModel.from_xml_path(str(file)).key_qpos
    )


def test_the_user_has_the_last_word_on_the_up_axis(load):
    assert_has_corners(load("m.dae", dae(up="Y_UP"), up_axis=False), CORNERS)


def test_sharp_edges_keep_the_normals_of_their_faces(load):
    model = load("m.stl", text_stl(), visual)
    a, b, c = model.mesh_vert[model.mesh_face].transpose(1, 0, 2)
    flat = np.cross(b - a, c - a)
    flat /= np.linalg.norm(flat, axis=1, keepdims=True)
    np.testing.assert_allclose(
        model.mesh_normal[model.mesh_facenormal] - flat[:, None], 0, atol=1e-5
    )


def test_a_round_surface_is_smooth(load):
    ball = trimesh.creation.icosphere(2)
    model = load("m.stl", text_stl(ball.vertices, ball.faces), visual)
    np.testing.assert_allclose(model.mesh_normal, model.mesh_vert, atol=0.05)


def test_each_material_of_a_dae_keeps_its_colour(load):
    glass = diffuse("0 1 0 1") + "<transparent><color>0 0 0 0.25</color></transparent>"
    model = load("m.dae", dae(effects=(diffuse("1 0 0 1"), glass)), visual)
    assert model.geom_rgba.tolist() == [[1, 0, 0, 1], [0, 1, 0, 0.25]]


def test_a_broken_material_does_not_take_its_shape_along(load):
    with pytest.warns(UserWarning, match="m.dae: cannot read some of its materials"):
        assert_has_corners(
            load("m.dae", dae(effects=(MAPPED,)).replace("#e0", "#"), visual), CORNERS
        )


def test_a_glb_keeps_its_colour(load):
    paint = trimesh.visual.material.PBRMaterial(baseColorFactor=(0, 0, 255, 255))
    model = load("m.glb", glb(visual=trimesh.visual.TextureVisuals(material=paint)), visual)
    assert model.geom_rgba.tolist() == [[0, 0, 1, 1]]


def test_colours_of_vertices_arrive(load):
    model = load("m.glb", glb(vertex_colors=[(*GREEN, 255)] * 4), visual)
    assert model.geom_rgba.tolist() == [[0, 1, 0, 1]]


def test_an_obj_keeps_its_colour(load, tmp_path):
    write(tmp_path / "m.mtl", "newmtl a\nKd 1 0 1\nd 0.5\n")
    model = load("m.obj", "mtllib m.mtl\nusemtl a\n" + obj(), visual)
    assert model.geom_rgba.tolist() == [[1, 0, 1, 0.5]]


def test_an_obj_without_a_material_takes_the_urdfs_colour(load, tmp_path):
    write(tmp_path / "m.mtl", "")
    faces = "".join(f"f {a}/1 {b}/1 {c}/1\n" for a, b, c in FACES + 1)
    content = f"mtllib m.mtl\n{obj(faces=FACES[:0])}vt 0.75 0.75\n{faces}"
    model = load("m.obj", content, lambda shape: visual(shape, colour("0 0 1 1")))
    assert (model.geom_rgba.tolist(), model.ntex) == ([[0, 0, 1, 1]], 0)


def test_a_daes_texture_is_the_right_way_up(load, tmp_path):
    write(tmp_path / "t.bmp", image(RED, GREEN, "BMP"))
    assert texel_of(load("m.dae", dae(effects=(MAPPED,), image="t.bmp"), visual)) == RED


def test_an_objs_texture_is_the_right_way_up(load, tmp_path):
    write(tmp_path / "t.png", image(RED, GREEN))
    write(tmp_path / "m.mtl", "newmtl a\nmap_Kd t.png\n")
    faces = "".join(f"f {a}/1 {b}/1 {c}/1\n" for a, b, c in FACES + 1)
    content = f"mtllib m.mtl\nusemtl a\n{obj(faces=FACES[:0])}vt 0.75 0.75\n{faces}"
    assert texel_of(load("m.obj", content, visual)) == RED


def test_a_missing_texture_is_named(load):
    with pytest.warns(UserWarning, match="m.dae: cannot find t.png in"):
        load("m.dae", dae(effects=(MAPPED,), image="t.png"), visual)


@pytest.mark.parametrize("shape", [collision, visual])
@pytest.mark.parametrize(
    ("corners", "faces"),
    [(CORNERS * 1e-4, FACES), (CORNERS * 1e-8, FACES), SQUARE, (SQUARE[0][:3], SQUARE[1][:1])],
    ids=["tiny", "a point", "flat", "a triangle"],
)
@pytest.mark.parametrize(("name", "text"), [("m.obj", obj), ("m.stl", text_stl)])
def test_a_mesh_of_almost_no_volume_keeps_its_size(load, name, text, corners, faces, shape):
    points = triangles_of(load(name, text(corners, faces), shape)).reshape(-1, 3)
    np.testing.assert_allclose(np.ptp(points, axis=0), np.ptp(corners, axis=0), atol=1.1e-4)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.dae", dae()[:300], "m.dae"),
        ("m.glb", b"glTF", "m.glb"),
        ("m.stl", b"\0" * 80 + b"\x09\0\0\0" + b"\0" * 60, "m.stl"),
        ("m.stl", "version 1\noid sha256:3fa9\n", "Git LFS"),
        ("m.fbx", "?", "its format is none of"),
    ],
    ids=["dae", "glb", "stl", "pointer", "fbx"],
)
def test_a_collision_mesh_that_cannot_be_read_says_why(load, name, content, cause):
    with pytest.raises(ValueError, match=cause):
        load(name, content)


def test_an_stl_with_no_faces_is_no_shape(load):
    assert load("m.stl", b"\0" * 84).ngeom == 0


def test_an_mjcf_may_name_a_dae(tmp_path):
    write(tmp_path / "assets" / "m.dae", dae(up="Y_UP"))
    xml = """<mujoco><compiler meshdir="assets"/><asset><mesh file="m.dae"/></asset>
      <worldbody><geom type="mesh" mesh="m"/></worldbody></mujoco>"""
    file = write(tmp_path / "r.xml", xml)
    for source in (file, mujoco.MjSpec.from_file(str(file))):
        assert_has_corners(World(source).model, TURNED)


def test_a_mesh_is_converted_only_once(load, tmp_path, monkeypatch):
    load("m.dae", dae())
    monkeypatch.setattr(converting, "convert_mesh", None)
    assert_has_corners(World(tmp_path / "r.urdf").model, CORNERS)


def test_an_edited_mesh_is_converted_again(load):
    load("m.dae", dae(unit=1))
    assert_has_corners(load("m.dae", dae(unit=2)), 2 * CORNERS)


def test_an_edited_texture_is_converted_again(load, tmp_path):
    write(tmp_path / "t.bmp", image(RED, kind="BMP"))
    load("m.dae", dae(effects=(MAPPED,), image="t.bmp"), visual)
    write(tmp_path / "t.bmp", image(GREEN, kind="BMP"))
    assert texel_of(World(tmp_path / "r.urdf").model) == GREEN


@pytest.mark.parametrize("suffix", ["msh", "json"])
def test_a_damaged_cache_is_made_again(load, tmp_path, monkeypatch, suffix):
    monkeypatch.setenv("HALTERE_CACHE", str(tmp_path / "cache"))
    load("m.dae", dae())
    [file] = (tmp_path / "cache").rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:20])
    assert_has_corners(World(tmp_path / "r.urdf").model, CORNERS)


def test_meshes_load_where_no_cache_can_be_written(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HALTERE_CACHE", str(write(tmp_path / "t.png", image(RED))))
    assert texel_of(load("m.dae", dae(effects=(MAPPED,), image="t.png"), visual)) == RED


def test_nothing_is_written_beside_the_users_files(load, tmp_path):
    load("m.dae", dae())
    assert sorted(file.name for file in tmp_path.iterdir()) == ["m.dae", "r.urdf"]


def test_looking_up_names_leaves_the_model_as_it_was(load, tmp_path):
    load("m.obj", obj())
    asked, fresh = Scene(tmp_path / "r.urdf"), Scene(tmp_path / "r.urdf")
    asked.names("body")
    assert pickle.dumps(asked.compile()) == pickle.dumps(fresh.compile())


class Wave(ManagedEnvironment):
    def config(self):
        TorqueActionManager(self)
        ObservationManager(self, {"q": {"fn": lambda env: env.world.qpos}})


def test_a_task_with_converted_meshes_pickles(load, tmp_path):
    load("m.dae", dae(), visual)
    env = Wave(ModelFile(tmp_path / "r.urdf", repair_inertia=True))
    assert_has_corners(pickle.loads(pickle.dumps(env)).world.model, CORNERS)
