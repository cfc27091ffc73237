"""Model files as people save them."""

import mujoco
import numpy as np
import pytest
from stool import FILES, mjcf, urdf, write_package

from haltere import World
from haltere.physics.files.text import MAX_FILE

INCLUDER = '<mujoco><!-- <include file="old.xml"/> --><include file="pièces/a b.xml"/></mujoco>'


@pytest.fixture
def folder(tmp_path):
    folder = write_package(tmp_path)
    (folder / "pièces").mkdir()
    (folder / "top.xml").write_text(INCLUDER, "utf-8")
    (folder / "pièces" / "a b.xml").write_text("<mujoco><include file='c.xml'/></mujoco>")
    (folder / "pièces" / "c.xml").write_text(mjcf())
    (folder / "old.xml").write_text(mjcf(), "utf-16")
    return folder


def assert_same_model(file, clean):
    one, other = World(file).model, World(clean).model
    for field in ("body_mass", "body_pos", "jnt_range", "mesh_vert", "exclude_signature"):
        np.testing.assert_array_equal(getattr(one, field), getattr(other, field))


def test_an_included_file_saved_on_windows_gives_the_same_model(folder):
    (folder / "pièces" / "c.xml").write_text(mjcf(), "utf-8-sig", newline="\r\n")
    assert_same_model(folder / "top.xml", folder / "robot.xml")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(
    ("saved", "opened"),
    [("relative.urdf", "relative.urdf"), ("robot.xml", "robot.xml"), ("pièces/c.xml", "top.xml")],
)
def test_a_file_that_is_not_utf_8_is_named(folder, saved, opened, encoding):
    file = folder / saved
    file.write_text(file.read_text().replace("FL_leg", "côté"), encoding)
    with pytest.raises(ValueError, match=f"{file.name}: it is not UTF-8"):
        World(folder / opened)


def test_a_comment_may_be_in_any_encoding(folder):
    (folder / "note.xml").write_text(f"<!-- 90° -->{mjcf()}", "cp1252")
    assert_same_model(folder / "note.xml", folder / "robot.xml")


def test_a_file_may_end_as_a_c_string_does(folder):
    (folder / "ended.urdf").write_text(FILES["relative.urdf"] + "\0")
    assert_same_model(folder / "ended.urdf", folder / "relative.urdf")


def test_a_file_that_includes_itself_is_refused(folder):
    (folder / "loop.xml").write_text('<mujoco><include file="loop.xml"/></mujoco>')
    with pytest.raises(ValueError, match="already included"):
        World(folder / "loop.xml")


def test_a_urdf_is_known_by_its_content(folder):
    (folder / "urdf.xml").write_text(FILES["relative.urdf"])
    assert_same_model(folder / "urdf.xml", folder / "relative.urdf")
    (folder / "mjcf.urdf").write_text(mjcf())
    assert_same_model(folder / "mjcf.urdf", folder / "robot.xml")


@pytest.mark.parametrize("name", ["ma jambe é.obj", "ma%20jambe%20%C3%A9.obj"])
def test_a_meshs_address_may_have_spaces_and_accents_escaped_or_not(folder, name):
    meshes = folder.parent / "meshes"
    (meshes / "ma jambe é.obj").write_bytes((meshes / "leg.obj").read_bytes())
    for start in (f"{meshes.as_uri()}/", "package://stool_description/meshes/"):
        (folder / "uri.urdf").write_text(urdf(start).replace("leg.obj", name), "utf-8")
        assert_same_model(folder / "uri.urdf", folder / "relative.urdf")


def test_a_link_to_a_model_or_to_a_caches_blob_finds_its_meshes(folder, tmp_path):
    (tmp_path / "link.xml").symlink_to(folder / "robot.xml")
    assert_same_model(tmp_path / "link.xml", folder / "robot.xml")
    (tmp_path / "3fa9").write_text(mjcf())
    (folder / "cached.xml").symlink_to(tmp_path / "3fa9")
    assert_same_model(folder / "cached.xml", folder / "robot.xml")


def test_a_mesh_that_git_lfs_has_not_fetched_says_so(folder):
    (folder.parent / "meshes" / "leg.obj").write_text("version 1\noid sha256:3fa9\nsize 9\n")
    with pytest.raises(ValueError, match=r"leg\.obj.*Git LFS"):
        World(folder / "robot.xml")


@pytest.mark.parametrize("name", ["top.xml", "pièces/c.xml", "../meshes/leg.obj"])
def test_a_huge_file_is_refused_with_the_limit(folder, name):
    with (folder / name).open("wb") as file:
        file.truncate(MAX_FILE + 1)
    with pytest.raises(ValueError, match=f"{name.split('/')[-1]} has .* 128 MiB"):
        World(folder / "top.xml")


@pytest.mark.parametrize("attribute", ["file", "fileup"])
def test_a_huge_texture_of_a_spec_is_refused_with_the_limit(tmp_path, attribute):
    with (tmp_path / "sky.png").open("wb") as file:
        file.truncate(MAX_FILE + 1)
    texture = f'<texture name="sky" {attribute}="{tmp_path / "sky.png"}"/>'
    spec = mujoco.MjSpec.from_string(f"<mujoco><asset>{texture}</asset></mujoco>")
    with pytest.raises(ValueError, match="128 MiB"):
        World(spec)
