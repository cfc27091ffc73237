"""Masses, frames and motion of Webots worlds, against closed forms and against MuJoCo."""

import math

import mujoco
import numpy as np
import pytest
import trimesh
from webots import GROUND, field, hinge, project, robot, solid, watched
from workshop import enabled

from haltere.supervisor import read_world

G = 9.81
WEIGHTLESS = "WorldInfo { gravity 0 }\n"
BALL = "Sphere { radius 0.1 }"
CUBE = "Box { size 0.2 0.2 0.2 }"
SENSOR = 'PositionSensor { name "p" }'
MOTOR = 'RotationalMotor { name "m" }'


def inertia(body):
    axes = np.empty(9)
    mujoco.mju_quat2Mat(axes, body.iquat)
    return axes.reshape(3, 3) * body.inertia @ axes.reshape(3, 3).T


def body_of(folder, bounds, physics="", more=""):
    return (
        read_world(project(folder, solid("A", bounds, "0 0 0", physics, more))).compile().body("A")
    )


def faces(mesh, more=""):
    points = " ".join(map(str, mesh.vertices.ravel()))
    indices = " ".join(f"{a} {b} {c} -1" for a, b, c in mesh.faces)
    return f"""IndexedFaceSet {{ coord Coordinate {{ point [{points}] }}
        coordIndex [{indices}] {more} }}"""


@pytest.mark.parametrize(
    ("bounds", "geoms"),
    [
        ("Box {}", '<geom type="box" size="1 1 1"/>'),
        ("Sphere { radius .3 }", '<geom size=".3"/>'),
        ("Cylinder { radius .2 height .5 }", '<geom type="cylinder" size=".2 .25"/>'),
        (
            "Shape { geometry Capsule { radius .2 height .5 } }",
            '<geom type="capsule" size=".2 .25"/>',
        ),
        (
            "Transform { scale 1 2 3 children Sphere { radius .1 } }",
            '<geom type="ellipsoid" size=".1 .2 .3"/>',
        ),
        (
            """Group { children [ Sphere { radius .2 } Pose { translation .1 .2 .3 rotation 1 1 0 1
            children Box { size .2 .4 .6 } } ] }""",
            """<geom size=".2"/>
            <geom type="box" size=".1 .2 .3" pos=".1 .2 .3" axisangle="1 1 0 1"/>""",
        ),
    ],
)
def test_mass_and_inertia_are_those_that_mujoco_derives(tmp_path, bounds, geoms):
    text = f'<mujoco><compiler angle="radian"/><worldbody><body>{geoms}</body></worldbody></mujoco>'
    ours, theirs = body_of(tmp_path, bounds), mujoco.MjModel.from_xml_string(text).body(1)
    assert ours.mass == pytest.approx(theirs.mass)
    np.testing.assert_allclose(ours.ipos, theirs.ipos, atol=1e-12)
    np.testing.assert_allclose(inertia(ours), inertia(theirs), atol=1e-6 * theirs.inertia.max())


@pytest.mark.parametrize("ccw", ["TRUE", "FALSE"])
def test_a_mesh_weighs_what_trimesh_says(tmp_path, ccw):
    mesh = trimesh.creation.cone(0.2, 0.5).apply_translation([1, 2, 3])
    mesh.density = 500
    body = body_of(tmp_path, faces(mesh, f"ccw {ccw}"), "density 500")
    assert body.mass == pytest.approx(mesh.mass)
    np.testing.assert_allclose(body.ipos, mesh.center_mass)
    np.testing.assert_allclose(inertia(body), mesh.moment_inertia, atol=1e-9)


def test_a_mesh_comes_from_a_file_beside_the_world(tmp_path):
    (tmp_path / "worlds" / "meshes").mkdir(parents=True)
    trimesh.creation.box([0.1, 0.2, 0.3]).export(tmp_path / "worlds" / "meshes" / "b.stl")
    assert body_of(tmp_path, r'Mesh { url "meshes\\b.stl" }').mass == pytest.approx(6)


@pytest.mark.parametrize("physics", ["mass 3", "density -1 mass 3"])
def test_a_mass_counts_before_a_density(tmp_path, physics):
    body = body_of(tmp_path, BALL, physics)
    assert body.mass == 3
    assert body.inertia == pytest.approx([0.4 * 3 * 0.01] * 3)


def test_a_given_inertia_and_centre_are_kept(tmp_path):
    body = body_of(tmp_path, BALL, "mass 2 centerOfMass [.1 0 0] inertiaMatrix [4 5 6, .1 .2 .3]")
    np.testing.assert_allclose(inertia(body), [[4, 0.1, 0.2], [0.1, 5, 0.3], [0.2, 0.3, 6]])
    assert body.ipos.tolist() == [0.1, 0, 0]


def test_a_scale_counts_in_the_volume(tmp_path):
    assert body_of(tmp_path, "Box {}", more="scale .1 .1 .1").mass == pytest.approx(8)


def test_drawn_shapes_weigh_nothing(tmp_path):
    assert body_of(tmp_path, CUBE, more="children Shape { geometry Box {} }").mass == pytest.approx(
        8
    )


@pytest.mark.parametrize(
    ("info", "down"),
    [("", (0, 0, -G)), ("gravity 1.62", (0, 0, -1.62)), ('coordinateSystem "NUE"', (0, -G, 0))],
)
def test_a_solid_falls_freely(tmp_path, info, down):
    world = watched(tmp_path, f"WorldInfo {{ basicTimeStep 10 {info} }}" + solid("A", BALL))
    world.step(1000)
    assert world.getFromDef("A").getVelocity()[:3] == pytest.approx(down)
    assert world.getFromDef("A").getPosition() == pytest.approx(np.divide(down, 2), rel=0.004)


def test_a_solid_without_physics_stays(tmp_path):
    inside = f"children {solid('B', BALL, '1 0 0')}"
    world = watched(tmp_path, solid("A", BALL, "0 0 1", None, inside))
    world.step(320)
    assert world.getFromDef("B").getPosition() == [1, 0, 1]


def test_a_solid_in_a_pose_falls_and_is_placed_in_that(tmp_path):
    ball = solid("A", BALL, "0 2 0")
    pose = f"Pose {{ translation 1 0 0 rotation 1 0 0 {math.pi / 2} children {ball} }}"
    world = watched(tmp_path, GROUND + pose)
    assert world.getFromDef("A").getPosition() == pytest.approx([1, 0, 2])
    world.step(3200)
    assert field(world, "A", "translation").getSFVec3f() == pytest.approx([0, 0.1, 0], abs=1e-3)
    field(world, "A", "translation").setSFVec3f([0, 3, 1])
    assert world.getFromDef("A").getPosition() == pytest.approx([1, -1, 3])


def test_damping_takes_its_share_of_the_speed_in_a_second(tmp_path):
    start = "linearVelocity 1 0 0 angularVelocity 0 0 2"
    ball = solid("A", BALL, physics="damping Damping { linear .5 angular .75 }", more=start)
    world = watched(tmp_path, "WorldInfo { gravity 0 basicTimeStep 10 }" + ball)
    for _ in range(2):
        world.step(1000)
        assert world.getFromDef("A").getVelocity() == pytest.approx([0.5, 0, 0, 0, 0, 0.5], 0.01)
        world.simulationReset()
        world.step()


def touching(properties):
    return f"WorldInfo {{ basicTimeStep 4 contactProperties [ {properties} ] }}" + GROUND


@pytest.mark.parametrize(("given", "bounce"), [("", 0.5), ("bounce 0", 0), ("bounce .8", 0.8)])
def test_a_ball_bounces_by_its_contact_properties(tmp_path, given, bounce):
    world = watched(
        tmp_path, touching(f"ContactProperties {{ {given} }}") + solid("A", BALL, "0 0 .6")
    )
    world.step(340)
    heights = [(world.step(4), world.getFromDef("A").getPosition()[2])[1] for _ in range(200)]
    assert math.sqrt(max(max(heights) - 0.1, 0) / 0.5) == pytest.approx(bounce, abs=0.07)


@pytest.mark.parametrize("kind", ["Solid", "Robot"])
@pytest.mark.parametrize(
    ("properties", "friction"),
    [
        ("", 1),
        ("ContactProperties { coulombFriction .3 }", 1),
        ('ContactProperties { material1 "ice" coulombFriction .2 }', 0.2),
        (
            """ContactProperties { material2 "ice" coulombFriction .1 }
            ContactProperties { material2 "ice" }""",
            0.1,
        ),
        ('ContactProperties { material1 "ice" material2 "ice" coulombFriction .1 }', 1),
    ],
)
def test_a_puck_slides_as_far_as_its_pair_of_materials_allows(tmp_path, properties, friction, kind):
    puck = solid(
        "A", "Box { size .4 .4 .02 }", "0 0 .01", more='contactMaterial "ice" linearVelocity 2 0 0'
    )
    world = watched(tmp_path, touching(properties) + puck.replace("Solid", kind))
    world.step(2400)
    assert world.getFromDef("A").getPosition()[0] == pytest.approx(4 / (2 * friction * G), 0.06)


@pytest.mark.parametrize(("radius", "height"), [(0.01, 0.5), (0.02, 1.5)])
def test_a_small_ball_does_not_fall_through_a_thin_plate(tmp_path, radius, height):
    plate = solid("PLATE", "Box { size 2 2 .01 }", physics=None)
    world = watched(tmp_path, plate + solid("A", f"Sphere {{ radius {radius} }}", f"0 0 {height}"))
    world.step(3200)
    assert world.getFromDef("A").getPosition()[2] == pytest.approx(0.005 + radius, abs=2e-4)


@pytest.mark.parametrize("bounds", [BALL, CUBE])
@pytest.mark.parametrize("height", [0.1, 0.5])
def test_a_loose_object_comes_to_rest(tmp_path, bounds, height):
    world = watched(tmp_path, GROUND + solid("A", bounds, f"0 0 {height}"))
    world.step(3200)
    for _ in range(20):
        world.step()
        assert np.abs(world.getFromDef("A").getVelocity()).max() < 1e-5
        assert world.getFromDef("A").getContactPoints()


def test_a_box_holds_on_a_slope(tmp_path):
    box = solid("A", "Box { size .4 .4 .1 }", "0 0 .05")
    slope = f"Pose {{ rotation 0 1 0 .5 children [ {GROUND} {box} ] }}"
    world = watched(tmp_path, slope)
    world.step(3200)
    assert field(world, "A", "translation").getSFVec3f() == pytest.approx([0, 0, 0.05], abs=0.003)


def test_a_fixed_mesh_keeps_its_hollows(tmp_path):
    ring = faces(trimesh.creation.annulus(0.3, 0.6, 1, sections=8))
    balls = solid("IN", BALL, "0 0 .8") + solid("ON", BALL, ".45 0 .6")
    world = watched(tmp_path, GROUND + solid("RING", ring, physics=None) + balls)
    world.step(2560)
    assert world.getFromDef("IN").getPosition()[2] == pytest.approx(0.1, abs=1e-3)
    assert world.getFromDef("ON").getPosition()[2] == pytest.approx(0.6, abs=1e-3)


def test_a_face_that_is_not_convex_keeps_its_notch(tmp_path):
    ell = """IndexedFaceSet { coordIndex [0 1 2 3 4 5]
        coord Coordinate { point [2 0 0, 2 1 0, 1 1 0, 1 2 0, 0 2 0, 0 0 0] } }"""
    balls = solid("OFF", BALL, "1.25 1.25 .1") + solid("ON", BALL, ".5 1.6 .1")
    world = watched(tmp_path, solid("L", ell, physics=None) + balls)
    world.step(640)
    assert world.getFromDef("OFF").getPosition()[2] < -1
    assert world.getFromDef("ON").getPosition()[2] == pytest.approx(0.1, abs=1e-3)


def test_a_pendulum_has_its_period(tmp_path):
    bob = solid("ARM", BALL, f"1 {math.sin(0.05)} {2 - math.cos(0.05)}", "mass 1")
    info = "WorldInfo { basicTimeStep 2 }"
    world = watched(tmp_path, info + robot(hinge("anchor 1 0 2 position .05", SENSOR, bob)), "R")
    sensor, rate = enabled(world, "p", 2), math.sqrt(G / (1 + 0.4 * 0.01))
    for _ in range(5):
        world.step(400)
        assert sensor.getValue() == pytest.approx(0.05 * math.cos(rate * world.getTime()), abs=3e-4)


def test_a_joint_saved_away_from_zero_starts_there_and_turns_back(tmp_path):
    arm = solid("ARM", BALL, "1 .5 0", "mass 1", f"rotation 0 0 1 {math.pi / 2}")
    joint = hinge(f"axis 0 0 2 anchor 1 0 0 position {math.pi / 2}", MOTOR + SENSOR, arm)
    turned = f"Pose {{ translation 0 0 1 rotation 1 0 0 {math.pi} children {joint} }}"
    world = watched(tmp_path, robot(turned), "R")
    sensor = enabled(world, "p")
    world.step(320)
    assert sensor.getValue() == pytest.approx(math.pi / 2, abs=1e-4)
    assert world.getFromDef("ARM").getPosition() == pytest.approx([1, -0.5, 1], abs=1e-4)
    world.getDevice("m").setPosition(0)
    world.step(3200)
    assert world.getFromDef("ARM").getPosition() == pytest.approx([1.5, 0, 1], abs=1e-4)
    assert field(world, "ARM", "rotation").getSFRotation()[3] == pytest.approx(0, abs=1e-4)


def test_a_hinge_rests_at_its_stop(tmp_path):
    world = watched(
        tmp_path, robot(hinge("axis 0 1 0 minStop -.2 maxStop .4 position .1", SENSOR)), "R"
    )
    sensor = enabled(world, "p")
    world.step(1600)
    assert sensor.getValue() == pytest.approx(0.4, abs=1e-3)


@pytest.mark.parametrize("stiffness", [100, 1e7])
def test_a_slider_sags_on_its_spring_from_position_zero(tmp_path, stiffness):
    spring = f"springConstant {stiffness} dampingConstant 20 position .3"
    world = watched(tmp_path, robot(hinge(spring, SENSOR, kind="Slider")), "R")
    sensor = enabled(world, "p")
    world.step(3200)
    assert sensor.getValue() == pytest.approx(-G / stiffness, 1e-3)
    assert world.getFromDef("ARM").getPosition() == pytest.approx([0.5, 0, -0.3 - G / stiffness])


@pytest.mark.parametrize(("friction", "holds"), [(5, True), (4.5, False)])
def test_static_friction_holds_up_to_its_torque(tmp_path, friction, holds):
    world = watched(tmp_path, robot(hinge(f"axis 0 1 0 staticFriction {friction}")))
    world.step(960)
    assert (world.getFromDef("ARM").getPosition()[2] > -1e-3) == holds


@pytest.mark.parametrize("devices", ["", SENSOR])
def test_a_ball_joint_keeps_its_end_at_one_distance(tmp_path, devices):
    arm = solid("ARM", BALL, ".5 0 0", more="linearVelocity 0 1 0 angularVelocity 0 0 2")
    world = watched(tmp_path, robot(hinge("", devices, arm, kind="Ball")))
    assert world.getFromDef("ARM").getVelocity()[:3] == pytest.approx([0, 1, 0], abs=1e-9)
    world.step(192)
    x, y, z = world.getFromDef("ARM").getPosition()
    assert math.hypot(x, y, z) == pytest.approx(0.5)
    assert y > 0.15 and z < -0.15


def test_the_second_axis_of_a_hinge_2_joint_turns_with_the_first(tmp_path):
    joint = f"""Hinge2Joint {{
        jointParameters HingeJointParameters {{ axis 0 0 1 position {math.pi / 2} }}
        jointParameters2 JointParameters {{ axis 0 1 0 }}
        device RotationalMotor {{}} device2 {MOTOR} endPoint {solid("ARM", BALL, "0 .5 0")} }}"""
    world = watched(tmp_path, WEIGHTLESS + robot(joint), "R")
    world.getDevice("m").setAvailableTorque(10)
    world.getDevice("m").setVelocity(1)
    world.getDevice("m").setPosition(math.pi / 2)
    world.step(3200)
    assert world.getFromDef("ARM").getPosition() == pytest.approx([0, 0, -0.5], abs=1e-3)


def test_an_end_without_physics_goes_only_where_its_motor_takes_it(tmp_path):
    end = solid("ARM", BALL, ".5 0 0", None)
    world = watched(tmp_path, GROUND + robot(hinge("axis 0 1 0", MOTOR, end)), "R")
    world.step(320)
    assert world.getFromDef("ARM").getPosition() == pytest.approx([0.5, 0, 0], abs=1e-6)
    world.getDevice("m").setPosition(math.pi / 2)
    world.step(1600)
    assert world.getFromDef("ARM").getPosition() == pytest.approx([0, 0, -0.5], abs=1e-4)


@pytest.mark.parametrize(("flag", "height"), [("FALSE", -0.5), ("TRUE", -0.01)])
def test_parts_of_a_robot_touch_only_with_self_collision(tmp_path, flag, height):
    rest = hinge("minStop -.001 maxStop .001", end=solid("REST", CUBE, ".5 0 -.2"), kind="Slider")
    arm = hinge("axis 0 1 0 dampingConstant 1")
    more = f"selfCollision {flag} boundingObject Box {{}}"
    world = watched(tmp_path, robot(rest + arm, more))
    world.step(4800)
    assert world.getFromDef("ARM").getPosition()[2] == pytest.approx(height, abs=0.011)


def test_robots_touch_one_another(tmp_path):
    stack = [solid(f"R{i}", CUBE, f"0 0 {0.1 + 0.21 * i}", "" if i else None) for i in range(4)]
    world = watched(tmp_path, "".join(stack).replace("Solid", "Robot"))
    world.step(640)
    assert world.getFromDef("R3").getPosition()[2] == pytest.approx(0.7, abs=1e-3)


def test_an_elevation_grid_has_its_rows_along_y(tmp_path):
    grid = "ElevationGrid { xDimension 2 yDimension 4 ySpacing .5 height [1 1, 1 1, 2 2, 2 2] }"
    balls = solid("LOW", BALL, ".5 .25 1.2") + solid("HIGH", BALL, ".5 1.25 2.2")
    world = watched(tmp_path, solid("HILL", grid, physics=None) + balls)
    world.step(960)
    heights = [world.getFromDef(name).getPosition()[2] for name in ("LOW", "HIGH")]
    assert heights == pytest.approx([1.1, 2.1], abs=2e-3)
