"""The text of worlds and PROTOs: what it may hold, and what is refused."""

import math
import random
import re

import mujoco
import pytest
from webots import HEADER, field, hinge, project, robot, solid, watched
from workshop import enabled

from haltere.supervisor import read_world
from haltere.supervisor.lockstep import Lockstep

CRATE = """PROTO Crate [
  field SFVec3f translation 0 0 1  # where it is
  field SFFloat{1, 2, 3} mass 2
  field SFVec3f size 0.1 0.2 0.3
  field MFNode{Solid{}+, Group{}} load []
] { DEF INNER Solid { translation IS translation  children IS load
  boundingObject Box { size IS size }  physics Physics { mass IS mass } } }"""
ARM = f"""PROTO Arm [ field SFString name "arm" ] {{ Robot {{ name IS name supervisor TRUE
  children [ Solid {{}} {hinge("axis 0 0 1", 'PositionSensor { name "p" }')} ] }} }}"""
SAMPLE = f"""EXTERNPROTO "https://example.org/Floor.proto"
IMPORTABLE EXTERNPROTO "../protos/Crate.proto"
WorldInfo {{ title "café \\"noir\\"" basicTimeStep 16
  contactProperties ContactProperties {{ bounce 0 }} }}
Viewpoint {{ position -2 0 1 }}
PointLight {{ location 0 0 3 }}
Floor {{ size 2 2 }}  # ünder everything
Crate {{ mass 3 }}
Pose {{ translation 1 0 0 children DEF S Shape {{
  appearance PBRAppearance {{ baseColor 1 0.5 0 }}
  geometry IndexedFaceSet {{ coord Coordinate {{ point [0 0 0, 1 0 0, 0 1 0, 0 0 1] }}
    coordIndex [0 2 1 -1, 0 1 3 -1, 0 3 2 -1, 1 2 3] }} }} }}
{solid("T", "USE S", "3 0 0")}
{robot(hinge("axis 0 1 0 minStop -1 maxStop 1", "RotationalMotor {} PositionSensor {}"))}
{robot("Camera { width 8 } DistanceSensor { lookupTable [0 0 0, 1 1 0] numberOfRays 2 }")}
"""


def masses(world):
    return read_world(world).compile().body_mass[1:].tolist()


def test_use_takes_the_latest_def_of_a_name(tmp_path):
    nodes = "".join(
        solid("A", f"DEF B Box {{ size 1 1 {side} }}") + solid("A", "USE B") for side in (1, 2)
    )
    assert masses(project(tmp_path, nodes)) == [1000, 1000, 2000, 2000]


def test_a_repeated_def_is_found_as_the_first(tmp_path):
    world = watched(tmp_path, "DEF A Pose { translation 1 0 0 } DEF A Pose { translation 2 0 0 }")
    assert world.getFromDef("A").getPosition() == [1, 0, 0]


def test_a_used_solid_is_a_body_of_its_own(tmp_path):
    nodes = solid("A", "Box {}") + "Pose { translation 5 0 0 children USE A }"
    assert masses(project(tmp_path, nodes)) == [8000, 8000]


@pytest.mark.parametrize("extern", ["", 'EXTERNPROTO "..\\\\protos\\\\Crate.proto"'])
def test_a_proto_takes_its_fields_by_is(tmp_path, extern):
    nodes = extern + " Crate {} Crate { mass 3 load Crate { mass 1 } }"
    assert masses(project(tmp_path, nodes, protos__Crate=CRATE)) == [2, 3, 1]


def test_a_proto_may_stand_for_another(tmp_path):
    heavy = "PROTO Heavy [ field SFFloat kg 9 ] { Crate { mass IS kg } }"
    world = project(tmp_path, "Heavy {} Heavy { kg 7 }", protos__Crate=CRATE, protos__Heavy=heavy)
    assert masses(world) == [9, 7]


def test_a_projects_own_proto_comes_before_ours(tmp_path):
    own = CRATE.replace("Crate", "Ball")
    assert masses(project(tmp_path, "Ball {}", protos__Ball=own)) == [2]


def test_what_is_inside_a_proto_is_private(tmp_path):
    world = watched(tmp_path, "DEF C Crate { load DEF L Solid {} }", protos__Crate=CRATE)
    crate = world.getFromDef("C")
    assert (crate.getTypeName(), crate.getBaseTypeName()) == ("Crate", "Solid")
    assert world.getFromDef("INNER") is None
    assert crate.getField("physics") is None
    assert crate.getBaseNodeField("physics").getSFNode().getField("mass").getSFFloat() == 2
    assert world.getFromDef("C.L").getParentNode() == crate
    world.step(96)
    assert field(world, "C", "translation").getSFVec3f()[2] < 0.96


@pytest.mark.parametrize("pose", ["", "hidden translation_2 0 .5 0 hidden rotation_2 0 0 1 1.5708"])
def test_hidden_fields_put_a_protos_joint_where_it_was_saved(tmp_path, pose):
    moving = "hidden linearVelocity_2 -.5 0 0 hidden angularVelocity_2 0 0 1"
    nodes = f"DEF R Arm {{ hidden position_0_0 {math.pi / 2} {pose} {moving} }}"
    world = watched(tmp_path, nodes, "R", protos__Arm=ARM)
    assert world.getSelf().getFromProtoDef("ARM").getPosition() == pytest.approx([0, 0.5, 0])
    sensor = enabled(world, "p")
    world.step(320)
    assert sensor.getValue() == pytest.approx(math.pi / 2 + 0.32, 1e-4)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("  ", "\t").rstrip().encode(),
        lambda text: text.encode().replace("ü".encode(), "ü".encode("cp1252")),
    ],
)
def test_a_world_as_windows_saves_it_is_the_same(tmp_path, save):
    world = project(tmp_path, "", protos__Crate=CRATE)
    world.write_text(HEADER + SAMPLE, "utf-8")
    clean = read_world(world).to_xml()
    world.write_bytes(save(HEADER + SAMPLE))
    (tmp_path / "protos" / "Crate.proto").write_bytes(save(HEADER + CRATE))
    assert read_world(world).to_xml() == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEADER.encode("utf-16"), "line 1: .* saved as UTF-8"),
        (b"", "line 1: the file must begin"),
        (b"#VRML_SIM R2021b utf8", "R2021b.*save it in R2022a or later"),
        (b"#VRML_SIM V8.5 utf8", "V8.5"),
        (f'{HEADER}Solid {{ name "é" }}'.encode("cp1252"), "line 2: this line is not UTF-8"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(tmp_path, content, cause):
    (world := tmp_path / "w.wbt").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read_world(world)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("Solid {", "expected a field's name, or '}' to close the Solid of line 3"),
        ('Solid { name "a }', "a string is not closed"),
        ("Solid { translation 1 2 }", "translation is an SFVec3f of 3 numbers, but has 2"),
        ("Solid { translation 0,5 0 0 }", "but has 4"),
        ("Solid { translation 1.2.3 0 0 }", "bad number 1.2.3"),
        ("Solid { translation 1e999 0 0 }", "must be finite"),
        ("Solid { rotation 0 0 0 1 }", "axis, which cannot be zero"),
        ("Solid { name 3 }", "takes text in double quotes"),
        ("Solid { traslation 0 0 0 }", "did you mean 'translation'"),
        ("Solid { boundingObject USE B }", "USE of an unknown DEF 'B'"),
        ("DEF A Group { children USE A }", "USE of an unknown DEF 'A'"),
        ("Solid { name IS name }", "only be used in the body of a PROTO"),
        ("Solid { boundingObject Box { size 1 0 1 } }", "must be above 0"),
        ("Solid { physics Box {} }", "a Box cannot be in the physics of a Solid"),
        ("Solid { physics Physics { density -1 } }", "needs a mass or a density"),
        ("Solid { boundingObject Plane {} physics Physics {} }", "Solid that moves"),
        ('Solid { boundingObject Mesh { url "https://example.org/a.stl" } }', "a.stl"),
        ("Shape { geometry IndexedFaceSet { coordIndex [0 1 2] } }", "there are 0 points"),
        ('Pioneer3dx { controller "a" }', "unknown node 'Pioneer3dx'.*may have physics"),
        ("Solid { children Propeller {} }", "does not simulate the node Propeller"),
        ("Solid { children HingeJoint { endPoint SolidReference {} } }", "node SolidReference"),
        ("Robot { children Camera { width 2147483648 } }", "whole numbers of 32 bits"),
        (f'Solid {{ boundingObject Mesh {{ url "{"a" * 300}" }} }}', "must be the whole of a file"),
        ("HingeJoint {}", "must be inside a Solid"),
        ('WorldInfo { physics "magnets" }', "physics plugin"),
        (
            "WorldInfo { contactProperties ContactProperties { coulombFriction [1 2] } }",
            "direction",
        ),
        ("Robot { children DistanceSensor { lookupTable [1 0 0, 0 1 0] } }", "in order of value"),
        ('Robot { children DistanceSensor { type "sonr" } }', "did you mean 'sonar'"),
        ("E-puck { kinematic TRUE }", "only by its physics"),
        ("RectangleArena { floorSize 0 1 }", "must be above 0"),
    ],
)
def test_a_mistake_gives_its_file_line_and_cause(tmp_path, nodes, cause):
    with pytest.raises(ValueError, match=f"w.wbt, line 3: .*{cause}"):
        Lockstep(project(tmp_path, f"\n{nodes}"))


@pytest.mark.parametrize(
    ("proto", "cause"),
    [
        ("PROTO P [] {\n%< open('ran', 'w') >%\nSolid {} }", "line 3: this is a template's script"),
        ("PROTO P [] {\nGroup { children P {} } }", "line 3: the PROTO P contains itself"),
        ("PROTO P [ field SFFloat n 1 ] {\nSolid { name IS n } }", "line 3: name is an SFString"),
        ("PROTO P [] {\nSolid { name IS n } }", "line 3: unknown field after IS: 'n'"),
        ("PROTO Q [] { Solid {} }", "line 1: the file does not define the PROTO P"),
    ],
)
def test_a_mistake_in_a_proto_gives_the_protos_line(tmp_path, proto, cause):
    with pytest.raises(ValueError, match=f"P.proto, {cause}"):
        read_world(project(tmp_path, "P {}", protos__P=proto))


def test_what_affects_only_looks_is_left_out_and_listed(tmp_path, caplog):
    nodes = """Fog { visibilityRange 9 }
        Shape { appearance Velvet { pile 3 } geometry Box {} }
        Shape { appearance Appearance { texture ImageTexture { url "https://example.org/a.png" } }
            geometry Plane {} }
        Shape { geometry IndexedLineSet {} } Shape { geometry IndexedLineSet {} }
        WorldInfo { ERP 0.6 }"""
    assert read_world(project(tmp_path, nodes)).compile().ngeom == 2
    assert sorted(caplog.messages) == [
        "Left out: Fog (w.wbt, line 2)",
        "Left out: WorldInfo.ERP (w.wbt, line 7)",
        "Left out: an ImageTexture that is not an image here (w.wbt, line 4)",
        "Left out: the appearance Velvet (w.wbt, line 3)",
        "Left out: the geometry IndexedLineSet (w.wbt, line 6, and 1 more)",
    ]


def numbered(text, count):
    """Again and again, with the number of each for "<this>" and of the one before for "<last>"."""
    return "".join(
        text.replace("<this>", str(i + 1)).replace("<last>", str(i)) for i in range(count)
    )


FIRST = "DEF G0 Group {} PROTO P0 [] { Group {} }"
TWICE = """PROTO Two [ field MFNode c [] ] {
    Group { children [ DEF G Group { children IS c } USE G ] } }""".replace("\n", "")
EXPLOSIONS = {
    "nesting": "Group { children [ " * 100_000,
    "nesting by use": numbered("DEF G<this> Group { children USE G<last> }", 200),
    "use": numbered("DEF G<this> Group { children [USE G<last> USE G<last>] }", 60),
    "protos": numbered("PROTO P<this> [] { Group { children [P<last> {} P<last> {}] } }", 40)
    + "P40 {}",
    "is": TWICE + "Two { c " * 30 + "Group {}" + " }" * 30,
}


@pytest.mark.parametrize("kind", EXPLOSIONS)
def test_an_explosion_is_refused(tmp_path, kind):
    limit = "150" if "nesting" in kind else "50,000"
    with pytest.raises(ValueError, match=rf"w.wbt, line 2: .*limit of {limit}"):
        read_world(project(tmp_path, FIRST + EXPLOSIONS[kind]))


def test_a_chain_as_long_as_the_limit_allows_is_built(tmp_path):
    link = "HingeJoint { endPoint Solid { boundingObject Box {} physics Physics {} children "
    world = Lockstep(project(tmp_path, robot(link * 73 + "[]" + " } }" * 73))).world
    assert (world.model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)).sum() == 73


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_world_opens_or_gives_a_line(tmp_path, seed):
    chance, world = random.Random(seed), project(tmp_path, "", protos__Crate=CRATE)
    words = re.findall(r"\S+\s*", SAMPLE)
    odd = ["{ ", "} ", "[ ", "] ", '" ', "0 ", "-1 ", "1e-30 ", "1e19 ", "NULL ", "USE ", "DEF "]
    odd += ["IS ", "\0 ", "%< ", "hidden "]
    refused = 0
    for _ in range(150):
        damaged, at = list(words), chance.randrange(len(words))
        numbers = [i for i, word in enumerate(words) if word[0].isdigit()]
        match chance.randrange(4):
            case 0:
                del damaged[at : at + chance.choice([1, 2, 9, 999])]
            case 1:
                damaged.insert(at, chance.choice(odd))
            case 2:
                damaged[at] = chance.choice(words)
            case 3:
                damaged[chance.choice(numbers)] = chance.choice(odd[5:9])
        world.write_text(HEADER + "".join(damaged), "utf-8")
        try:
            Lockstep(world)
        except ValueError as error:
            assert re.search(r"(w\.wbt|Crate\.proto), line \d+", str(error)), error
            refused += 1
    assert 50 < refused < 140
