"""The devices of Webots worlds, and Haltere's own PROTOs, against closed forms."""

import math
import struct

import numpy as np
import pytest
from PIL import Image
from webots import GROUND, hinge, robot, solid, watched
from workshop import enabled

G = 9.81
METRES = "lookupTable [0 0 0, 5 5 0]"
RED = "appearance PBRAppearance { baseColor 1 0 0 }"


def wall(more="", appearance=RED):
    """Its face is 1 m along x."""
    shape = f"DEF FACE Shape {{ {appearance} geometry Box {{ size .2 9 9 }} }}"
    return (
        f"DEF WALL Solid {{ translation 1.1 0 0 children {shape} boundingObject USE FACE {more} }}"
    )


def read(folder, nodes, name="distance sensor"):
    world = watched(folder, nodes, "R")
    device = enabled(world, name)
    world.step(64)
    return device.getValue()


@pytest.mark.parametrize(
    ("fields", "distance"),
    [
        ("", 1),
        ("translation .25 0 0", 0.75),
        ("rotation 0 0 1 .5", 1 / math.cos(0.5)),
        ("rotation 0 0 1 3", 5),
        ('type "laser" rotation 0 1 0 .5', 1 / math.cos(0.5)),
        ('type "sonar" rotation 0 1 0 .39', 1 / math.cos(0.39)),
        ('type "sonar" rotation 0 1 0 .4', 5),
        ('type "sonar" numberOfRays 2 aperture 1 rotation 0 0 1 .5', 1),
        ('type "sonar" numberOfRays 3 aperture 1 rotation 0 1 0 .5', 1),
        ("numberOfRays 3 aperture 1", 1 / math.cos(0.5)),
        (
            "numberOfRays 5 aperture 1",
            (1 + 4 * math.exp(-0.25) / math.cos(0.5)) / (1 + 4 * math.exp(-0.25)),
        ),
        ("translation .13 0 0 resolution .25", 0.75),
    ],
)
def test_a_distance_sensor_looks_along_its_x_axis(tmp_path, fields, distance):
    nodes = wall() + robot(f"DistanceSensor {{ {METRES} {fields} }}")
    assert read(tmp_path, nodes) == pytest.approx(distance, 1e-5)


@pytest.mark.parametrize(
    ("appearance", "share"),
    [
        ("PBRAppearance { baseColor .5 1 1 roughness .4 }", 0.2 + 0.8 * 0.5 * 0.8),
        ("Appearance { material Material {} }", 0.2 + 0.8 * 0.8),
    ],
)
def test_infra_red_takes_what_is_dark_to_be_further(tmp_path, appearance, share):
    sensor = f'DistanceSensor {{ {METRES} type "infra-red" }}'
    nodes = wall(appearance=f"appearance {appearance}") + robot(sensor)
    assert read(tmp_path, nodes) == pytest.approx(1 / share, 1e-5)


@pytest.mark.parametrize(("flag", "distance"), [("FALSE", 1), ("TRUE", 0.4)])
def test_a_ray_passes_through_its_own_robot_unless_that_collides_with_itself(
    tmp_path, flag, distance
):
    nodes = wall() + robot(f"DistanceSensor {{ {METRES} }}" + hinge(), f"selfCollision {flag}")
    assert read(tmp_path, nodes) == pytest.approx(distance, 1e-5)


@pytest.mark.parametrize("tile", [2, 1, 0.8])
def test_infra_red_reads_the_image_on_a_floor(tmp_path, tile):
    pixels = np.zeros((64, 64, 3), np.uint8)
    pixels[32:, :32] = 255  # the bottom left, which lies at the least x and y
    (tmp_path / "worlds").mkdir()
    Image.fromarray(pixels).save(tmp_path / "worlds" / "track.png")
    floor = f"""Floor {{ size 2 2 tileSize {tile} {tile}
        appearance PBRAppearance {{ baseColorMap ImageTexture {{ url "track.png" }} }} }}"""
    down = f'DistanceSensor {{ {METRES} type "infra-red" rotation 0 1 0 {math.pi / 2} }}'
    for x, y, share in (
        (0.1, 0.1, 1),
        (0.4, 0.4, 1),
        (0.6, 0.1, 0.2),
        (0.1, 0.6, 0.2),
        (0.9, 0.9, 0.2),
    ):
        nodes = floor + robot(down, f"translation {x * tile - 1} {y * tile - 1} .1")
        assert read(tmp_path, nodes) == pytest.approx(0.1 / share, 1e-3)


def test_a_camera_looks_along_x_with_z_up(tmp_path):
    mark = (
        f"Pose {{ translation 2 1 .5 children Shape {{ {RED} geometry Sphere {{ radius .1 }} }} }}"
    )
    camera = f"Camera {{ width 80 height 40 fieldOfView {math.pi / 2} }}"
    world = watched(tmp_path, mark + robot(camera), "R")
    device = enabled(world, "camera")
    world.step()
    columns, rows = np.nonzero(np.array(device.getImageArray())[..., 0])
    assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx((20, 10), abs=0.3)
    assert device.getFov() == pytest.approx(math.pi / 2)


def test_a_camera_has_its_noise(tmp_path):
    world = watched(
        tmp_path, "Background { skyColor .5 .5 .5 }" + robot("Camera { noise .1 }"), "R"
    )
    device = enabled(world, "camera")
    world.step()
    assert len(device.getImage()) == 64 * 64 * 4
    assert np.std(device.getImageArray()) == pytest.approx(25.5, 0.05)


def test_motion_sensors_read_in_their_own_axes(tmp_path):
    turned = f"translation .1 0 0 rotation 0 0 1 {math.pi / 2}"
    kinds = "Gyro", "Accelerometer", "GPS", "InertialUnit", "Compass"
    sensors = " ".join(f'{kind} {{ name "{kind}" {turned} }}' for kind in kinds)
    end = solid("ARM", "Sphere { radius .1 }", ".5 0 0", more=f"children [ {sensors} ]")
    motor = 'RotationalMotor { name "m" maxTorque 1000 }'
    world = watched(tmp_path, robot(hinge("axis 0 0 1", motor + "PositionSensor {}", end)), "R")
    gyro, accelerometer, gps, unit, compass = (enabled(world, kind) for kind in kinds)
    encoder = enabled(world, "position sensor")
    world.getDevice("m").setPosition(math.inf)
    world.getDevice("m").setVelocity(2)
    world.step(320)
    angle = encoder.getValue()
    assert gyro.getValues() == pytest.approx([0, 0, 2], abs=1e-4)
    assert accelerometer.getValues() == pytest.approx([0, 4 * 0.6, G], abs=1e-3)
    assert gps.getValues() == pytest.approx([0.6 * math.cos(angle), 0.6 * math.sin(angle), 0])
    assert unit.getRollPitchYaw() == pytest.approx([0, 0, angle + math.pi / 2])
    assert compass.getValues() == pytest.approx([math.cos(angle), -math.sin(angle), 0])


@pytest.mark.parametrize(
    ("fields", "before", "after"),
    [("", 0, 1), ('type "force"', 0, 10 * 8 * G), ('type "force" lookupTable []', 0, 8 * G)],
)
def test_a_touch_sensor_under_a_box_feels_its_landing(tmp_path, fields, before, after):
    foot = f"""TouchSensor {{ translation 0 0 -.1 rotation 0 1 0 {math.pi / 2} {fields}
        boundingObject Box {{ size .02 .2 .2 }} physics Physics {{ mass .1 }} }}"""
    more = "translation 0 0 .2 boundingObject Box { size .2 .2 .2 } physics Physics {}"
    world = watched(tmp_path, GROUND + robot(foot, more), "R")
    sensor = enabled(world, "touch sensor")
    world.step()
    assert sensor.getValue() == pytest.approx(before, abs=1e-9)
    world.step(960)
    assert sensor.getValue() == pytest.approx(after, 1e-3)


def test_a_motor_reports_the_torque_that_it_holds_with(tmp_path):
    world = watched(tmp_path, robot(hinge("axis 0 1 0", 'RotationalMotor { name "m" }')), "R")
    motor = world.getDevice("m")
    motor.enableTorqueFeedback(sampling_period=32)
    assert math.isnan(motor.getTorqueFeedback())
    world.step(320)
    assert motor.getTorqueFeedback() == pytest.approx(-0.5 * G, 1e-3)
    motor.setAvailableTorque(2)
    world.step()
    assert motor.torque_feedback == pytest.approx(-2)
    motor.setTorque(1.5)
    world.step()
    assert motor.getTorqueFeedback() == 1.5
    assert motor.getTorqueFeedbackSamplingPeriod() == 32


def test_a_linear_motor_lifts_with_its_force(tmp_path):
    motor = 'LinearMotor { name "m" maxForce 20 maxVelocity .5 minPosition 0 maxPosition 1 }'
    world = watched(tmp_path, robot(hinge("", motor, kind="Slider")), "R")
    lift = world.getDevice("m")
    lift.enableForceFeedback(32)
    lift.setPosition(1)
    world.step(640)
    assert world.getFromDef("ARM").getVelocity()[2] == pytest.approx(0.5, 1e-3)
    assert lift.getForceFeedback() == pytest.approx(G, 1e-3)
    assert (lift.getMaxForce(), lift.getMaxPosition()) == (20, 1)


def test_a_list_of_bools_is_sent_as_ints(tmp_path):
    nodes = robot('Emitter { name "out" }') + 'Robot { name "b" children Receiver { name "in" } }'
    sender, listener = watched(tmp_path, nodes, "R", "b")
    receiver = enabled(listener, "in")
    sender.getDevice("out").send([True, False, True])
    sender.step()
    assert receiver.getBytes() == struct.pack("3i", 1, 0, 1)
    assert receiver.getBools() == (True, False, True)


def test_two_devices_of_one_name_are_both_there(tmp_path):
    world = watched(tmp_path, robot("GPS {} GPS { translation 1 0 0 }"), "R")
    first, second = world.devices.values()
    assert world.getDevice("gps") is first
    assert world.getDeviceByIndex(1) is second
    assert second.getName() == "gps"


def test_a_device_that_is_lacking_is_named_when_it_is_asked_for(tmp_path, caplog):
    world = watched(tmp_path, robot("Lidar { numberOfLayers 1 }"), "R")
    assert "Lidar (w.wbt, line 2)" in caplog.text
    with pytest.raises(
        NotImplementedError, match="'lidar' is left out, since Haltere has no Lidar"
    ):
        world.getDevice("lidar")


def drive(world, left, right):
    for side, speed in ("left", left), ("right", right):
        world.getDevice(f"{side} wheel motor").setPosition(math.inf)
        world.getDevice(f"{side} wheel motor").setVelocity(speed)


def test_an_e_puck_rolls_as_its_wheels_turn(tmp_path):
    world = watched(tmp_path, "Floor {} DEF R E-puck {}", "R")
    drive(world, 5, 5)
    world.step(640)
    assert world.getSelf().getVelocity()[:2] == pytest.approx([0.02 * 5, 0], abs=0.001)
    drive(world, -2, 2)
    world.step(992)
    # A tyre is 5 mm wide, and may roll on either of its edges.
    assert world.getSelf().getVelocity()[5] == pytest.approx(0.02 * 2 / 0.026, 0.1)


def test_an_e_puck_stops_at_the_arenas_wall_and_sees_it(tmp_path):
    world = watched(tmp_path, "RectangleArena { floorSize .4 .6 } DEF R E-puck {}", "R")
    sensors = [enabled(world, f"ps{i}") for i in range(8)]
    world.step()
    assert [each.getValue() for each in sensors] == pytest.approx([67.19] * 8, 0.2)
    drive(world, 6, 6)
    world.step(1920)
    assert world.getSelf().getPosition()[0] == pytest.approx(0.2 - 0.037, abs=0.002)
    assert [each.getValue() > 400 for each in sensors] == [True] + [False] * 6 + [True]


@pytest.mark.parametrize(
    ("proto", "top"),
    [
        ("Floor { translation 0 0 .2 }", 0.2),
        ("CircleArena { translation -1.005 0 0 wallHeight .3 }", 0.3),
        ("Wall { size 1 1 .5 }", 0.5),
        ("SolidBox { size 1 1 .5 }", 0.25),
        ("WoodenBox {}", 0.3),
        ("CardboardBox {}", 0.6),
        ("PlasticCrate {}", 0.012),
        ("Ball { radius .2 }", 0.2325),
        ("Table {}", 0.74),
        ("WoodenChair {}", 0.482),
        ("JamJar {}", 0.116),
    ],
)
def test_our_own_protos_have_their_heights(tmp_path, proto, top):
    down = f"DistanceSensor {{ {METRES} translation 0 0 2 rotation 0 1 0 {math.pi / 2} }}"
    assert read(tmp_path, "WorldInfo { gravity 0 }" + proto + robot(down)) == pytest.approx(2 - top)


@pytest.mark.parametrize(("mass", "height"), [(0, 1), (5, 0.3)])
def test_a_box_falls_only_if_it_has_a_mass(tmp_path, mass, height):
    world = watched(tmp_path, f"Floor {{}} DEF B WoodenBox {{ translation 0 0 1 mass {mass} }}")
    world.step(1920)
    assert world.getFromDef("B").getPosition()[2] == pytest.approx(height, abs=1e-3)
