"""Where a URDF's files are found, what else its makers get wrong, and how that is reported."""

import re

import mujoco
import pytest
from urdfs import (
    CORNERS,
    assert_has_corners,
    collision,
    dae,
    fixed,
    mesh,
    obj,
    robot,
    visual,
    write,
)

from haltere import ModelFile, World
from haltere.cli import main
from haltere.physics.model.scene import Scene

MESHDIR = '<mujoco><compiler meshdir="meshes" {}/></mujoco>'


@pytest.mark.parametrize(
    ("name", "place", "more"),
    [
        ("m.obj", "ws/arm/urdf/meshes/m.obj", MESHDIR.format("")),
        ("meshes/m.obj", "ws/arm/urdf/meshes/m.obj", MESHDIR.format("")),
        ("package://x/y/m.obj", "ws/arm/urdf/meshes/m.obj", MESHDIR.format('strippath="true"')),
        ("meshes/m.obj", "ws/arm/meshes/m.obj", ""),
        ("..\\meshes\\M.OBJ", "ws/arm/meshes/m.obj", ""),
        ("/home/someone/arm/meshes/m.obj", "ws/arm/meshes/m.obj", ""),
        ("package://renamed/m.obj", "ws/arm/m.obj", ""),
        ("package://hand/m.obj", "ws/hand/m.obj", ""),
        ("package://hand/m.obj", "ws/hand-main/m.obj", ""),
        ("package://big/tree/arm/meshes/m.obj", "ws/arm/meshes/m.obj", ""),
        ("model://hand/m.obj", "ws/hand/m.obj", ""),
    ],
)
def test_a_mesh_is_found(tmp_path, name, place, more):
    write(tmp_path / place, obj())
    write(tmp_path / "ws/hand-main/package.xml", "<package><name>hand</name></package>")
    file = write(tmp_path / "ws/arm/urdf/r.urdf", robot(collision(mesh(name)), more=more))
    assert_has_corners(World(file).model, CORNERS)


def test_a_missing_packages_mesh_is_not_taken_from_another_package(tmp_path):
    write(tmp_path / "arm/base.obj", obj())
    shapes = (collision(mesh(f"package://{package}/base.obj")) for package in ("hand", "arm"))
    with pytest.raises(FileNotFoundError, match="Put the package 'hand'"):
        World(write(tmp_path / "arm/r.urdf", robot("".join(shapes))))


@pytest.mark.parametrize(("limit", "span"), [('upper="1"', [0, 1]), ('lower="-1"', [-1, 0])])
def test_a_limit_that_is_left_out_is_zero(tmp_path, limit, span):
    text = robot().replace("continuous", "revolute").replace("<axis", f"<limit {limit}/><axis")
    joint = World(write(tmp_path / "r.urdf", text)).model.joint("hinge")
    assert (joint.limited.item(), joint.range.tolist()) == (True, span)


def test_an_unknown_collision_shape_is_named(tmp_path):
    with pytest.raises(ValueError, match="'arm' cannot collide: unknown geometry 'cone'"):
        World(write(tmp_path / "r.urdf", robot(collision("<cone/>"))))


def test_a_packages_folder_may_be_given(tmp_path):
    folder = write(tmp_path / "far/away/m.obj", obj()).parent
    file = write(tmp_path / "r.urdf", robot(collision(mesh("package://hand/m.obj"))))
    assert_has_corners(World(ModelFile(file, packages={"hand": folder})).model, CORNERS)


@pytest.mark.parametrize(
    "text",
    [
        robot(collision(mesh("meshes/gone.stl"))),
        robot(collision(mesh("package://arm/meshes/gone.stl"))),
        '<mujoco><compiler meshdir="meshes"/><asset><mesh file="gone.stl"/></asset></mujoco>',
    ],
    ids=["relative", "package", "mjcf"],
)
def test_a_missing_mesh_is_named_with_the_folders_searched(tmp_path, text):
    folders = f"{re.escape(str(tmp_path / 'meshes'))}(, |$)"
    with pytest.raises(FileNotFoundError, match=rf"gone\.stl in {folders}"):
        World(write(tmp_path / "r.xml", text))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<robot", '\n <?xml version="1.0"?><!-- a -- b --><robot'),
        ('name="r"', 'name="R&D"'),
        ("</robot>", "<drake:tag/></robot>"),
        ("</robot>", '<gazebo><plugin name="$(arg unset)"/></gazebo></robot>'),
        ("</robot>", '<xacro:long_gone a="1"/></robot>'),
        ("</robot>", fixed("x").replace("</joint>", "<axis/></joint>") + "</robot>"),
        ("</robot>", fixed("x", "<visual><geometry/></visual>") + "</robot>"),
        ("</robot>", fixed("x", collision('<box size="0 0 0"/>')) + "</robot>"),
        ("</robot>", fixed("x", visual("<plane/>") + visual(mesh("m.stl", "0 0 0"))) + "</robot>"),
        ("</robot>", fixed("base", parent="world").partition("</link>")[2] + "</robot>"),
        ('<axis xyz="0 1 0"/>', '<axis xyz="0 1 0"/><axis xyz="1 0 0"/><origin xyz="" rpy=""/>'),
    ],
)
def test_a_quirk_leaves_the_robot_as_it_is(tmp_path, old, new):
    model = World(write(tmp_path / "r.URDF", robot().replace(old, new))).model
    assert (model.body_mass.sum(), model.jnt_axis.tolist()) == (2, [[0, 1, 0]])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('child link="arm"', 'child link="amr"', "child of joint 'hinge' .* 'amr'"),
        ('link name="arm"', 'link name="base"', "2 <link> with the name 'base'"),
        ('xyz="0 1 0"', 'xyz="0, 1, 0"', "'xyz'.* of <joint> 'hinge'"),
        ("</joint>", "", "XML is broken: .* line 7"),
        ("</joint>", "<a>" * 200 + "</a>" * 200 + "</joint>", "nest more than"),
        ("link", "lnik", "it has no <link>"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, old, new, cause):
    with pytest.raises(ValueError, match=f"r.urdf: .*{cause}"):
        World(write(tmp_path / "r.urdf", robot().replace(old, new)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"args": ["a"]}, "args must map names"),
        ({"args": {"a": 1}}, "takes no args"),
        ({"packages": {"a": "no/such/folder"}}, "no such folder"),
        ({"visuals": "no"}, "visuals must be True or False"),
    ],
)
def test_a_wrong_option_is_refused(tmp_path, options, cause):
    with pytest.raises((ValueError, FileNotFoundError), match=cause):
        World(ModelFile(write(tmp_path / "r.urdf", robot()), **options))


def test_a_base_may_float_in_a_root_link_of_any_name(tmp_path):
    joint = fixed("base", parent="odom").partition("</link>")[2].replace("fixed", "floating")
    file = write(tmp_path / "r.urdf", robot(more=f'<link name="odom"/>{joint}'))
    assert World(file).model.nv == 7


def test_a_zipped_mjcf_is_left_to_mujoco(tmp_path):
    spec = mujoco.MjSpec.from_string('<mujoco><worldbody><geom size="1"/></worldbody></mujoco>')
    spec.encode(str(tmp_path / "r.mjz"), spec.compile())
    assert World(tmp_path / "r.mjz").model.ngeom == 1


def test_one_kind_of_change_takes_one_line(tmp_path):
    shapes = "".join(visual(mesh(write(tmp_path / f"{i}.dae", dae()).name)) for i in range(6))
    [line] = Scene(write(tmp_path / "r.urdf", robot(shapes))).changes
    assert line.endswith(": 0.dae, 1.dae, 2.dae, 3.dae and 2 more.")


def test_the_spec_lists_the_changes(tmp_path, capsys):
    write(tmp_path / "m.dae", dae())
    file = write(tmp_path / "r.urdf", robot(collision(mesh("m.dae"))))
    task = f"""import haltere as ht
class Arm(ht.ManagedEnvironment):
    def __init__(self, **kwargs):
        super().__init__({str(file)!r}, **kwargs)
        ht.TorqueActionManager(self)
        ht.ObservationManager(self, {{"q": {{"fn": ht.terms.joint_pos}}}})
"""
    with pytest.raises(SystemExit, match="0"):
        main(["spec", str(write(tmp_path / "arm.py", task))])
    assert "m.dae" in capsys.readouterr().out
