import inspect
import json
import math
from pathlib import Path

import mujoco
import numpy as np
import pytest
from workshop import enabled, seated, world

import haltere.supervisor

INERTIA = 0.5


def rotor(axis="0 0 1", **settings):
    """A 1 kg arm whose centre of mass is 0.5 m from its hinge."""
    bodies = f"""<body name="r"><joint name="j" axis="{axis}"/><site name="s" pos="1 0 0"/>
        <inertial pos=".5 0 0" mass="1" diaginertia=".25 .25 .25"/></body>"""
    rest = """<actuator><position name="m" joint="j" kp="3"/></actuator><sensor>
        <jointpos name="p" joint="j"/><gyro name="g" site="s"/><accelerometer name="a" site="s"/>
        <framequat name="i" objtype="site" objname="s"/>
        <framepos name="gps" objtype="site" objname="s"/></sensor>"""
    robot = seated(world(bodies, rest, **settings))
    return robot, robot.getDevice("m")


def spin(robot):
    return robot.getSelf().getVelocity()[5]


def test_a_speed_is_reached_with_the_available_torque():
    robot, motor = rotor()
    motor.setPosition(math.inf)
    motor.setVelocity(-4)
    robot.step(96)
    assert spin(robot) == pytest.approx(-10 / INERTIA * 0.096, 1e-3)
    robot.step(320)
    assert spin(robot) == pytest.approx(-4, 1e-4)
    motor.setAvailableTorque(1)
    motor.setVelocity(0)
    robot.step(320)
    assert spin(robot) == pytest.approx(-4 + 0.32 / INERTIA, 1e-3)


def test_in_position_mode_the_speed_is_ten_times_the_error_up_to_a_cap():
    robot, motor = rotor(m__maxTorque=1e4)
    encoder, expected = enabled(robot, "p"), 0
    motor.setPosition(1)
    motor.setVelocity(3)
    for _ in range(25):
        robot.step()
        expected += min(10 * (1 - expected), 3) * 0.032
        assert encoder.getValue() == pytest.approx(expected, abs=1e-3)


def test_a_motor_holds_against_gravity_unless_it_is_too_weak():
    for torque, sags in (5, False), (4.5, True):  # the weight's is 4.9
        robot, _ = rotor("0 1 0", m__maxTorque=torque)
        encoder = enabled(robot, "p")
        robot.step(960)
        assert (encoder.getValue() > 1e-3) == sags


def test_torque_bypasses_the_controller_until_the_next_position():
    robot, motor = rotor()
    motor.setTorque(2)
    robot.step(320)
    assert spin(robot) == pytest.approx(2 / INERTIA * 0.32)
    motor.setPosition(0)
    robot.step(3200)
    assert abs(robot.getSelf().getOrientation()[1]) < 1e-3


def test_acceleration_is_limited_and_excess_is_clamped():
    robot, motor = rotor(m__minPosition=-1, m__maxPosition=2, m__acceleration=5)
    with pytest.warns(RuntimeWarning, match="clamped"):
        motor.setPosition(3), motor.setVelocity(11)
    assert (motor.getTargetPosition(), motor.getVelocity()) == (2, 10)
    robot.step(320)
    assert spin(robot) == pytest.approx(1.6, 1e-3)
    for command in motor.setPosition, motor.setVelocity, motor.setTorque:
        with pytest.raises(ValueError, match="nan"):
            command(math.nan)


def test_a_reset_returns_motors_to_position_mode_and_time_to_zero():
    robot, motor = rotor()
    encoder = enabled(robot, "p")
    motor.setPosition(math.inf)
    motor.setVelocity(2)
    robot.step(320)
    robot.simulationReset()
    assert robot.getTime() == 0.32 and encoder.getValue() > 0.1
    robot.step()
    assert (robot.getTime(), encoder.getValue(), motor.getVelocity()) == (0, 0, 10)
    robot.step(320)
    assert encoder.getValue() == pytest.approx(0, abs=1e-9)


def test_a_value_exists_after_one_period_and_is_held():
    robot, motor = rotor(m__maxTorque=1e5)
    motor.setPosition(math.inf)
    encoder = robot.getDevice("p")
    with pytest.warns(RuntimeWarning, match="disabled"):
        assert math.isnan(encoder.getValue()) and encoder.getSamplingPeriod() == 0
    encoder.enable(64)
    values = [(robot.step(), encoder.getValue())[1] for _ in range(4)]
    np.testing.assert_allclose(values, [np.nan, 0.64, 0.64, 1.28], 1e-3)
    assert encoder.getMotor() is motor and motor.getPositionSensor() is encoder


def test_inertial_sensors_on_a_steadily_turning_arm():
    robot, motor = rotor()
    p, gyro, accelerometer, unit, gps = (enabled(robot, n) for n in ("p", "g", "a", "i", "gps"))
    motor.setPosition(math.inf)
    motor.setVelocity(2)
    robot.step(640)
    angle = p.getValue()
    ours = [
        *gyro.getValues(),
        *accelerometer.getValues(),
        *unit.getRollPitchYaw(),
        *unit.getQuaternion(),
        *gps.getValues(),
        gps.getSpeed(),
    ]
    half, place = (math.sin(angle / 2), math.cos(angle / 2)), (math.cos(angle), math.sin(angle), 0)
    expected = [0, 0, 2, -4, 0, 9.81, 0, 0, angle, 0, 0, *half, *place, 2]
    np.testing.assert_allclose(ours, expected, atol=1e-3)


def test_flaws_come_from_the_sensor_model():
    robot, motor = rotor(m__maxTorque=1e5, p__latency=0.064, p__resolution=0.1, g__noise=0.5)
    encoder, gyro = enabled(robot, "p"), enabled(robot, "g")
    motor.setPosition(math.inf)
    angles, rates = zip(
        *((robot.step(), encoder.getValue(), gyro.getValues())[1:] for _ in range(300)), strict=True
    )
    np.testing.assert_allclose(angles[:5], [0.3, 0.3, 0.3, 0.6, 1.0])
    np.testing.assert_allclose(
        [np.mean(rates, 0), np.std(rates, 0)], [[0, 0, 10], [0.5] * 3], atol=0.1
    )


@pytest.mark.parametrize(("kind", "expected"), [("bumper", 1), ("force", 19.62)])
def test_touch(kind, expected):
    bodies = """<geom type="plane" size="1 1 1"/><body name="r" pos="0 0 .2"><freejoint/>
        <geom size=".1" mass="2"/><site name="s" size=".11"/></body>"""
    robot = seated(world(bodies, '<sensor><touch name="t" site="s"/></sensor>', t__type=kind))
    touch = enabled(robot, "t")
    robot.step()
    assert touch.getValue() == 0 and not robot.getSelf().getContactPoints()
    robot.step(1600)
    assert touch.getValue() == pytest.approx(expected, 1e-3)
    assert robot.getSelf().getContactPoints()[0].point == pytest.approx([0, 0, 0], abs=1e-3)


def ranged(wall="", samples=1, **settings):
    bodies = f"""<geom type="box" size=".01 1 1" pos=".05 0 0" {wall}/>
        <body name="r"><geom size=".01"/><site name="s" zaxis="1 0 0"/></body>"""
    robot = seated(world(bodies, '<sensor><rangefinder name="d" site="s"/></sensor>', **settings))
    sensor = enabled(robot, "d")
    return np.array([(robot.step(), sensor.getValue())[1] for _ in range(samples)])


def test_distance_goes_through_the_lookup_table():
    assert ranged() == pytest.approx(400) and ranged('contype="0" conaffinity="0"') == 1000
    assert ranged('rgba=".5 1 1 1"', d__type="infra-red") == pytest.approx(400 / 0.6)
    noisy = ranged(samples=400, d__lookupTable=(0, 90, 0, 0.03, 60, 0, 0.05, 20, 0.2))
    assert noisy.mean() == pytest.approx(40, 0.02) and noisy.std() == pytest.approx(4, 0.15)
    fan = {"d__numberOfRays": 5, "d__aperture": 1}
    assert ranged(**fan) == pytest.approx((400 + 4 * 400 / math.cos(0.5)) / 5)
    assert ranged(**fan, d__type="sonar") == pytest.approx(400)


def test_the_pucks_sensors_agree_with_mj_ray_wherever_it_is_put():
    robot, rng = seated("find-and-avoid"), np.random.default_rng(0)
    sensors, physics = [enabled(robot, f"ps{i}") for i in range(8)], robot._webots.lockstep.world
    table, near = np.reshape(sensors[0].getLookupTable(), (-1, 3)), 0
    robot.getFromDef("obstacle").getField("translation").setSFVec3f([0, -0.19, 0.07])
    for angle in rng.uniform(-3, 3, 20):
        robot.getSelf().getField("translation").setSFVec3f([0.2, -0.28, 0])
        robot.getSelf().getField("rotation").setSFRotation([0, 0, 1, angle])
        robot.step()
        for sensor in sensors:
            site, geom = physics.data.site(sensor.getName()), np.zeros(1, np.int32)
            ray = site.xpos, site.xmat[2::3].copy(), None, True, robot.getSelf().getId(), geom
            distance = mujoco.mj_ray(physics.model, physics.data, *ray) % 10
            distance /= 0.2 + 0.8 * physics.model.geom_rgba[geom[0], 0]
            assert sensor.getValue() == pytest.approx(np.interp(distance, *table.T[:2]), 0.2)
            near += distance < 0.05
    assert near > 20


def test_a_camera_gives_bgra_rows_and_rgb_columns(tmp_path):
    bodies = """<geom size=".5" pos="-1 0 -2" rgba="1 0 0 1"/>
        <body name="r"><camera name="c" resolution="8 4" fovy="60"/></body>"""
    robot = seated(world(bodies))
    camera = enabled(robot, "c")
    assert camera.getImage() is None
    robot.step()
    image, array = camera.getImage(), camera.getImageArray()
    assert np.shape(array) == (8, 4, 3) and len(image) == 128 and array[5][2] == [0, 0, 0]
    assert array[2][2][0] == camera.imageGetRed(image, 8, 2, 2) > 50 and array[2][2][1:] == [0, 0]
    assert camera.getFov() == pytest.approx(2 * math.atan(2 * math.tan(math.pi / 6)))
    assert camera.saveImage(tmp_path / "a.png", 90) == 0 and (tmp_path / "a.png").exists()


def test_nodes_are_read_moved_pushed_and_put_back():
    bodies = """<body name="box" pos="1 2 3"><freejoint/><geom size=".1" mass="2"/>
        <body name="tip" pos="1 0 0"/></body>"""
    robot = seated(world(bodies, '<option gravity="0 0 0"/>', box__size=0.25))
    box, tip = robot.getFromDef("box"), robot.getFromDef("box.tip")
    rotation = box.getField("rotation")
    assert rotation.getSFRotation() == [0, 0, 1, 0] and box.getField("size").getSFFloat() == 0.25
    assert robot.getRoot().getField("children").getMFNode(-1) == tip.getParentNode() == box
    assert robot.getFromDef("nothing") is box.getField("nothing") is None
    box.saveState("start")
    rotation.setSFRotation([0, 0, 2, 1.5 * math.pi])
    box.setVelocity([1, 0, 0, 3, 0, 0])
    assert rotation.getSFRotation() == pytest.approx([0, 0, -1, math.pi / 2])
    assert tip.getPosition() + tip.getVelocity() == pytest.approx([1, 1, 3, 1, 0, -3, 3, 0, 0])
    assert tip.getPose(box)[3::4] == pytest.approx([1, 0, 0, 1])
    box.resetPhysics()
    box.addForceWithOffset([4, 0, 0], [0, 0, 1e-3], True)
    robot.step(96)
    assert box.getVelocity() == pytest.approx([0, -0.064, 0, 0.016, 0, 0], abs=1e-6)
    box.loadState("start")
    assert tip.getPosition() + box.getVelocity() == [2, 2, 3] + [0] * 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"m__maxVelocty": 1}, "did you mean 'maxVelocity'"),
        ({"mm__maxVelocity": 1}, "unknown device or body 'mm'"),
        ({"g__lookupTable": (1, 0, 0, 0, 1, 0)}, "in order of value"),
        ({"basic_time_step": 16}, "must be written"),
        ({"r__translation": (1, 2, 3)}, "comes from the <body>"),
        ({"basicTimeStep": 5}, "not a multiple of the physics timestep"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        rotor(**settings)


def test_what_is_lacking_is_named():
    robot, motor = rotor()
    for owner, name in (robot, "worldLoad"), (motor, "getBrake"), (robot.getSelf(), "getProto"):
        assert not hasattr(owner, name)
        with pytest.raises(NotImplementedError, match=name):
            getattr(owner, name)()
    with pytest.warns(RuntimeWarning, match="did you mean 'gps'"):
        assert robot.getDevice("gsp") is None


def test_every_method_is_one_of_webots_and_takes_its_arguments():
    file = Path(__file__).parents[3] / "shared" / "reference" / "webots_api.json"
    if not file.exists():
        pytest.skip("the recorded Webots interface is absent")
    classes = json.loads(file.read_text())["classes"]
    classes["Supervisor"] |= classes["Robot"]
    for name in classes.keys() - {"Device", "Sensor"}:
        for method, function in inspect.getmembers(getattr(haltere.supervisor, name), callable):
            if not method.startswith("_"):
                own = [each for each in inspect.signature(function).parameters if each != "self"]
                assert own == classes[name][method], (name, method)
