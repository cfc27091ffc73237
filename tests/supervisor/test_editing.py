"""A supervisor adds, removes and changes nodes while the world runs."""

import math

import numpy as np
import pytest
from PIL import Image
from webots import GROUND, field, hinge, robot, solid, watched
from workshop import enabled, seated

G = 9.81
BALL = "Sphere { radius 0.1 }"
RANGER = "DEF EYE DistanceSensor { lookupTable [0 0 0, 2 2 0, 4 4 0] }"
WALL = solid("WALL", "DEF SLAB Box { size .2 9 9 }", "1.1 0 0", None)


def add(world, text):
    world.getRoot().getField("children").importMFNodeFromString(-1, text)


@pytest.fixture(params=["wbt", "mjcf"])
def either(request, tmp_path):
    return watched(tmp_path, GROUND) if request.param == "wbt" else seated("cartpole")


def test_an_imported_solid_falls_and_lands(either):
    add(either, solid("A", BALL, ".3 .3 2"))
    either.step(320)
    assert either.getFromDef("A").getVelocity()[2] == pytest.approx(-G * 0.32)
    either.step(3200)
    assert either.getFromDef("A").getPosition() == pytest.approx([0.3, 0.3, 0.1], abs=1e-3)


def test_a_reset_removes_what_was_imported(either):
    children = either.getRoot().getField("children")
    before = children.getCount()
    add(either, "DEF A Ball {} DEF B E-puck { translation .3 .3 0 }")
    node = either.getFromDef("A")
    assert children.getCount() == before + 2
    either.simulationReset()
    either.step()
    assert children.getCount() == before
    assert either.getFromDef("A") is None
    with pytest.raises(ValueError, match="'A' has been removed"):
        node.getPosition()


def test_adding_and_removing_far_things_changes_nothing_else():
    def run(meddle):
        world = seated("cartpole", "ROBOT")
        cart, sensor = world.getSelf(), enabled(world, "polePosSensor")
        for i in 1, 2, 3, 4:
            world.getDevice(f"wheel{i}").setPosition(math.inf)
            world.getDevice(f"wheel{i}").setVelocity(2)
        for step in range(12):
            if meddle and step % 2:
                world.getFromDef("A").remove()
            elif meddle:
                world.getRoot().getField("children").importMFNodeFromString(
                    0, solid("A", BALL, "5 5 5")
                )
            world.step()
        return *cart.getPosition(), sensor.getValue(), world.getTime()

    assert run(True) == pytest.approx(run(False), abs=1e-4)


def test_a_body_of_an_mjcf_file_can_be_removed_with_its_devices():
    world = seated("cartpole", "ROBOT")
    world.getFromDef("POLE").remove()
    world.simulationReset()
    world.step(64)
    assert world.getFromDef("POLE_ENDPOINT") is None
    assert "polePosSensor" not in world.devices
    assert world.getSelf().getCenterOfMass()[2] == pytest.approx(0.04, abs=1e-3)


def test_a_sensor_can_be_added_to_an_mjcf_robot():
    world = seated("find-and-avoid", "robot")
    world.getSelf().getField("children").importMFNodeFromString(-1, "GPS { translation 0 0 .1 }")
    gps = enabled(world, "gps")
    world.step()
    assert gps.getValues() == pytest.approx([-0.26, 0.27, 0.1], abs=1e-3)


def test_what_rested_on_a_removed_node_falls(tmp_path):
    world = watched(
        tmp_path, GROUND + solid("SHELF", "Box {}", physics=None) + solid("A", BALL, "0 0 1.1")
    )
    ball = world.getFromDef("A")
    number = ball.getId()
    world.getRoot().getField("children").removeMF(1)
    world.step(2560)
    assert ball.getPosition()[2] == pytest.approx(0.1, abs=1e-3)
    assert world.getFromId(number) == ball


def test_a_ray_sees_what_comes_and_goes(tmp_path):
    world = watched(tmp_path, robot(RANGER), "R")
    sensor, seen = enabled(world, "distance sensor"), []
    for change in (
        lambda: add(world, WALL),
        lambda: field(world, "WALL", "translation").setSFVec3f([2.1, 0, 0]),
        lambda: field(world, "SLAB", "size").setSFVec3f([1.2, 9, 9]),
        lambda: field(world, "EYE", "translation").setSFVec3f([0.5, 0, 0]),
        lambda: world.getFromDef("WALL").remove(),
    ):
        change()
        world.step()
        seen.append(sensor.getValue())
    assert seen == pytest.approx([1, 2, 1.5, 1, 4])


@pytest.mark.parametrize(
    "text",
    [
        "Solid {",
        "",
        "Nao {}",
        solid("A", "Box { size 0 0 0 }"),
        'Robot { children DistanceSensor { type "x" } }',
        "WorldInfo {} WorldInfo {}",
    ],
)
def test_a_bad_import_leaves_the_world_as_it_was(tmp_path, text):
    world = watched(tmp_path, solid("B", BALL) + robot(RANGER), "R")
    sensor = enabled(world, "distance sensor")
    world.step(320)
    with pytest.raises(ValueError, match="the imported text"):
        add(world, text)
    world.step(320)
    assert world.getRoot().getField("children").getCount() == 3
    assert world.getFromDef("B").getVelocity()[2] == pytest.approx(-G * 0.64)
    assert sensor.getValue() == 4


def test_a_node_can_be_exported_and_imported(tmp_path):
    world = watched(tmp_path, GROUND + solid("A", BALL, "0 0 .1", more=r'name "a \"b\" \\"'))
    field(world, "A", "translation").setSFVec3f([3, 0, 0.1])
    add(world, world.getFromDef("A").exportString().replace("DEF A", "DEF B"))
    assert world.getFromDef("B").getPosition() == [3, 0, 0.1]
    assert field(world, "B", "name").getSFString() == 'a "b" \\'


def test_a_sensor_in_a_group_is_a_node_with_fields(tmp_path):
    world = watched(tmp_path, WALL + robot(f"Group {{ children {RANGER} }}"), "R")
    group = world.getSelf().getField("children").getMFNode(0)
    node, sensor = group.getField("children").getMFNode(0), enabled(world, "distance sensor")
    assert (group.getTypeName(), node.getType()) == ("Group", node.DISTANCE_SENSOR)
    assert world.getFromDevice(sensor) == node
    node.getField("lookupTable").setMFVec3f(2, [1.5, 150])  # out of order until the next line
    node.getField("lookupTable").setMFVec3f(1, [0.5, 50, 0])
    node.getField("numberOfRays").setSFInt32(3)
    node.getField("aperture").setSFFloat(0.6)
    node.getField("type").setSFString("sonar")
    node.getField("resolution").setSFFloat(2)
    world.step()
    assert sensor.getValue() == 2 * round(100 / math.cos(0.3) / 2)
    assert (sensor.getType(), sensor.getMaxValue()) == (sensor.SONAR, 150)


def test_a_device_of_an_mjcf_file_is_a_node_with_fields():
    world = seated("find-and-avoid", "robot")
    sensor, table = enabled(world, "ps3"), field(world, "ps3", "lookupTable")
    assert table.getMFVec3f(0) == [0, 4095, 0.002]
    table.setMFVec3f(-1, [0.07, 5, 0])
    add(world, "Ball {}")
    world.step()
    assert sensor.getValue() == pytest.approx(5, abs=1e-3)


def test_a_bad_setting_is_refused_and_the_old_one_stays(tmp_path):
    world = watched(tmp_path, robot(RANGER), "R")
    with pytest.raises(ValueError, match="did you mean 'sonar'"):
        field(world, "EYE", "type").setSFString("sonr")
    assert field(world, "EYE", "type").getSFString() == "generic"
    field(world, "EYE", "lookupTable").setMFVec3f(0, [9, 9, 0])
    with pytest.raises(ValueError, match="in order of value"):
        world.step()


def test_a_motor_keeps_its_commands_when_its_field_changes(tmp_path):
    world = watched(tmp_path, robot(hinge("axis 0 0 1", 'DEF M RotationalMotor { name "m" }')), "R")
    world.getDevice("m").setPosition(math.inf)
    world.getDevice("m").setVelocity(8)
    field(world, "M", "maxVelocity").setSFFloat(3)
    world.step(320)
    assert world.getFromDef("ARM").getVelocity()[5] == pytest.approx(3, 1e-3)


def test_a_joints_position_is_live(tmp_path):
    world = watched(tmp_path, robot(hinge("axis 0 0 1")))
    position = field(world, "J", "jointParameters").getSFNode().getField("position")
    world.getFromDef("J").setJointPosition(0.3)
    assert position.getSFFloat() == 0.3
    position.setSFFloat(math.pi / 2)
    assert world.getFromDef("ARM").getPosition() == pytest.approx([0, 0.5, 0])


def test_a_fallen_solid_moves_along_with_its_pose(tmp_path):
    world = watched(tmp_path, GROUND + f"DEF P Pose {{ children {solid('A', BALL, '0 0 1')} }}")
    world.step(2560)
    field(world, "P", "translation").setSFVec3f([0, 2, 0])
    assert world.getFromDef("A").getPosition() == pytest.approx([0, 2, 0.1], abs=1e-3)


def test_a_joint_stays_when_its_end_is_moved(tmp_path):
    world = watched(tmp_path, robot(hinge("axis 0 0 1")))
    field(world, "J", "position").setSFFloat(math.pi / 2)
    field(world, "ARM", "translation").setSFVec3f([0, 1, 0])
    field(world, "ARM", "rotation").setSFRotation([1, 0, 0, 1])
    add(world, "Ball {}")
    world.getFromDef("J").setJointPosition(math.pi)
    assert world.getFromDef("ARM").getPosition() == pytest.approx([-1, 0, 0])
    world.simulationReset()
    world.step()
    world.getFromDef("J").setJointPosition(math.pi)
    assert world.getFromDef("ARM").getPosition() == pytest.approx([-0.5, 0, 0])


def test_a_removed_node_cannot_be_changed(tmp_path):
    world = watched(tmp_path, "DEF G Solid {}")
    children, name = field(world, "G", "children"), field(world, "G", "name")
    world.getFromDef("G").remove()
    with pytest.raises(ValueError, match="'G' has been removed"):
        children.importMFNodeFromString(-1, "Ball {}")
    with pytest.raises(ValueError, match="'G' has been removed"):
        name.setSFString("a")


def test_a_device_takes_a_new_name(tmp_path):
    world = watched(tmp_path, robot(RANGER), "R")
    sensor = world.getDevice("distance sensor")
    field(world, "EYE", "name").setSFString("eye")
    assert world.getDevice("eye") is sensor


def test_a_new_mass_takes_effect_and_outlasts_a_reset(tmp_path):
    world = watched(tmp_path, "WorldInfo { gravity 0 }" + solid("A", BALL, physics="mass 1"))
    field(world, "A", "physics").getSFNode().getField("mass").setSFFloat(4)
    world.simulationReset()
    world.step()
    world.getFromDef("A").addForce([1, 0, 0], False)
    world.step()
    assert world.getFromDef("A").getVelocity()[0] == pytest.approx(0.032 / 4)


def test_one_of_our_protos_follows_its_fields(tmp_path):
    world = watched(tmp_path, "DEF A RectangleArena {}" + robot(RANGER, "translation 0 0 .05"), "R")
    sensor = enabled(world, "distance sensor")
    field(world, "A", "floorSize").setSFVec2f([3, 3])
    world.step()
    assert sensor.getValue() == pytest.approx(1.5)


def test_fields_read_as_the_file_has_them(tmp_path):
    world = watched(
        tmp_path, robot("", 'rotation 0 0 1 -4 controllerArgs ["a" "b"] model "m"'), "R"
    )
    assert field(world, "R", "rotation").getSFRotation() == [0, 0, 1, -4]
    assert field(world, "R", "supervisor").getSFBool() is True
    arguments = field(world, "R", "controllerArgs")
    arguments.insertMFString(-1, "c")
    arguments.removeMF(0)
    assert [arguments.getMFString(i) for i in range(arguments.getCount())] == ["b", "c"]
    assert (world.getName(), world.getModel()) == ("r", "m")


def picture(world, folder):
    world.exportImage(str(folder / "view.png"), 100)
    return np.array(Image.open(folder / "view.png")).astype(int)


def middle_of_red(pixels):
    rows, columns = np.nonzero(pixels[..., 0] > 2 * pixels[..., 1] + 40)
    return columns.mean() + 0.5, rows.mean() + 0.5


MARK = f"""DEF MARK Solid {{ name "mark" children Shape {{
    appearance DEF PAINT PBRAppearance {{ baseColor 1 0 0 }} geometry {BALL} }} }}"""


def test_the_viewpoint_has_its_fields_until_a_reset(tmp_path):
    world = watched(
        tmp_path, f"DEF V Viewpoint {{ position -4 0 0 fieldOfView {math.pi / 2} }}{MARK}"
    )
    assert middle_of_red(picture(world, tmp_path)) == pytest.approx((320, 240), abs=1)
    field(world, "V", "position").setSFVec3f([-4, 1, 1])
    assert middle_of_red(picture(world, tmp_path)) == pytest.approx((400, 320), abs=1)
    world.simulationReset()
    world.step()
    assert field(world, "V", "position").getSFVec3f() == [-4, 0, 0]


def test_the_viewpoint_follows_a_solid(tmp_path):
    world = watched(tmp_path, f'Viewpoint {{ position -4 0 0 follow "mark" }}{MARK}')
    field(world, "MARK", "translation").setSFVec3f([1, 1, 0])
    assert middle_of_red(picture(world, tmp_path)) == pytest.approx((320, 240), abs=1)


def test_a_new_colour_is_seen(tmp_path):
    world = watched(tmp_path, f"Viewpoint {{ position -1 0 0 }}{MARK}")
    field(world, "PAINT", "baseColor").setSFColor([0, 0, 1])
    red, _, blue = picture(world, tmp_path)[240, 320]
    assert blue > red + 80


def test_a_label_is_drawn_where_it_is_set(either, tmp_path):
    bare = picture(either, tmp_path)
    either.setLabel(3, "<b>{score}</b>", 0.25, 0.5, 0.1, 0xFF0000)
    rows, columns = np.nonzero((picture(either, tmp_path) != bare).any(axis=2))
    assert 160 <= columns.min() < 166 and 240 <= rows.min() < rows.max() < 240 + 30
    either.setLabel(3, "", 0, 0, 0.1, 0)
    assert (picture(either, tmp_path) == bare).all()
