"""xacro files, without ROS."""

import sys

import pytest
from urdfs import CORNERS, assert_has_corners, collision, inertial, mesh, obj, robot, write

from haltere import ModelFile, World
from haltere.physics.files import expanding

PART = '<robot xmlns:xacro="http://www.ros.org/wiki/xacro">{}</robot>'


@pytest.fixture
def weigh(tmp_path):
    """The arm's mass, if the file has this text for it."""

    def weigh(text, more="", name="r.urdf.xacro", **args):
        file = write(tmp_path / name, robot(mass=inertial(text), more=more))
        return World(ModelFile(file, args=args)).model.body("arm").mass

    return weigh


def test_a_macro_is_expanded_with_its_expressions(tmp_path):
    macro = f'<xacro:macro name="heavy" params="kg">{inertial("${kg * cos(0) + 1}")}</xacro:macro>'
    file = write(tmp_path / "r.xacro", robot(mass='<xacro:heavy kg="2"/>', more=macro))
    assert World(file).model.body("arm").mass == 3


def test_substitutions_left_in_a_urdf_follow_the_environment(weigh, monkeypatch):
    assert weigh("$(optenv ARM_MASS 3)", name="r.urdf") == 3
    monkeypatch.setenv("ARM_MASS", "4")
    assert weigh("$(optenv ARM_MASS 3)", name="r.urdf") == 4


def test_an_argument_replaces_its_default(weigh):
    assert weigh("$(arg kg)", '<xacro:arg name="kg" default="3"/>', kg=5) == 5


def test_an_argument_without_a_value_says_how_to_give_one(weigh):
    with pytest.raises(ValueError, match=r"ModelFile\(path, args={'kg': VALUE}\)"):
        weigh("$(arg kg)")


def test_a_misspelt_argument_is_refused(weigh):
    with pytest.raises(ValueError, match=r"'mas'.*'mass'"):
        weigh(1, '<xacro:arg name="mass" default="3"/>', mas=5)


def test_an_included_file_reads_yaml_beside_itself(weigh, tmp_path):
    write(tmp_path / "parts/arm.yaml", "mass: !millimeters 2500")
    loading = """<xacro:property name="file" value="$(dirname)/arm.yaml" lazy_eval="false"/>
      <xacro:property name="arm" value="${xacro.load_yaml(file)}"/>"""
    write(tmp_path / "parts/arm.xacro", PART.format(loading))
    assert weigh("${arm.mass}", '<xacro:include filename="parts/arm.xacro"/>') == 2.5


def test_a_renamed_package_is_found_for_includes_and_meshes(tmp_path):
    write(tmp_path / "arm-main/meshes/m.obj", obj())
    shape = collision(mesh("file://$(find arm)/meshes/m.obj"))
    write(
        tmp_path / "arm-main/a.xacro", PART.format(f'<xacro:macro name="a">{shape}</xacro:macro>')
    )
    more = '<xacro:include filename="$(find arm)/a.xacro"/><gazebo>$(find absent)/x</gazebo>'
    file = write(tmp_path / "arm-main/urdf/r.xacro", robot("<xacro:a/>", more=more))
    assert_has_corners(World(file).model, CORNERS)


def test_a_missing_package_says_how_to_give_it(weigh):
    with pytest.raises(FileNotFoundError, match=r"hand/a\.xacro in .*packages={'hand': FOLDER}"):
        weigh(1, '<xacro:include filename="$(find hand)/a.xacro"/>')


def test_an_expansion_is_kept_until_an_included_file_changes(weigh, tmp_path, monkeypatch):
    include = '<xacro:include filename="kg.xacro"/>'
    for kg in (2, 3):
        write(tmp_path / "kg.xacro", PART.format(f'<xacro:property name="kg" value="{kg}"/>'))
        assert weigh("${kg}", include) == kg
    monkeypatch.setattr(expanding, "_run", None)
    assert weigh("${kg}", include) == 3


def test_xacro_is_never_imported_into_the_users_process(weigh):
    weigh("${1}")
    assert "xacro" not in sys.modules


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("$(command touch MARK)", "Unknown substitution"),
        ("${open('MARK', 'w')}", "'open' is not defined"),
        ("${(lambda: ().__class__)()}", "attribute '__class__'"),
        ("${[x.__class__ for x in [1]]}", "attribute '__class__'"),
        ("${(x for x in [1]).gi_frame}", "attribute 'gi_frame'"),
        ("${python['va' + 'rs'](str)}", "vars"),
        ("$(eval open)", "name 'open'"),
        ("${xacro.load_yaml('expression.yaml')}", "attribute '__class__'"),
        ("${xacro.load_yaml('object.yaml')}", "python/object"),
    ],
)
def test_a_file_cannot_reach_pythons_machinery(weigh, tmp_path, monkeypatch, text, cause):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "expression.yaml", 'a: !degrees "(lambda: ().__class__)()"')
    write(tmp_path / "object.yaml", "a: !!python/object/apply:os.mkdir [MARK]")
    with pytest.raises(ValueError, match=f"cannot expand .*{cause}"):
        weigh(text)
    assert not (tmp_path / "MARK").exists()


def test_a_missing_packages_macros_are_not_taken_from_another_package(weigh, tmp_path):
    write(tmp_path / "package.xml", "<package><name>arm</name></package>")
    write(tmp_path / "sizes.xacro", PART.format('<xacro:property name="m" value="7"/>'))
    with pytest.raises(FileNotFoundError, match="needs the package 'hand'"):
        weigh("${m}", '<xacro:include filename="$(find hand)/sizes.xacro"/>')


def test_a_call_without_the_prefix_is_refused(weigh, tmp_path):
    write(tmp_path / "leg.xacro", PART.format('<xacro:macro name="leg"><link/></xacro:macro>'))
    with pytest.raises(ValueError, match="call it as <xacro:leg>"):
        weigh("1", '<xacro:include filename="leg.xacro"/><leg/>')


def test_an_endless_macro_is_refused(weigh):
    with pytest.raises(ValueError, match="calls itself without end"):
        weigh(1, '<xacro:macro name="a"><xacro:a/></xacro:macro><xacro:a/>')


def test_an_expansion_that_takes_too_long_is_stopped(weigh, monkeypatch):
    monkeypatch.setattr(expanding, "MAX_SECONDS", 0.5)
    with pytest.raises(ValueError, match=r"takes more than 0\.5 s"):
        weigh("${9 ** 9 ** 9}")
