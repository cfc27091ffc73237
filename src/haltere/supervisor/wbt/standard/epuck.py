"""The e-puck (Mondada et al., 2009), with the figures that Webots' users know it by."""

import math

from haltere.supervisor.wbt.elements import Element
from haltere.supervisor.wbt.standard.parts import (
    PLACED,
    StandIn,
    at,
    box,
    cylinder,
    paint,
    placed,
    shape,
)

OWN_CONTROLLER = "e-puck_avoid_obstacles"
"""The default, which is a program that comes with Webots."""
# Distance, response, and noise as a share of the response.
_PROXIMITY = """0 4095 0.002, 0.005 2133.33 0.003, 0.01 1465.73 0.007, 0.015 601.46 0.0406,
    0.02 383.84 0.01472, 0.03 234.93 0.0241, 0.04 158.03 0.0287, 0.05 120 0.04225,
    0.06 104.09 0.03065, 0.07 67.19 0.04897"""
# ps0 to ps3, as x, y and heading. ps7 to ps4 are their mirror images.
_RIGHT = (0.03, -0.01, -0.3), (0.022, -0.025, -0.8), (0, -0.031, -1.57), (-0.03, -0.015, -2.64)
_AROUND = *_RIGHT, *((x, -y, -heading) for x, y, heading in reversed(_RIGHT))
_VERSIONS = {"1": (0.15, 6.28, "GCtronic e-puck"), "2": (0.13, 7.536, "GCtronic e-puck2")}
_FIELDS = f"""{placed("e-puck")}  SFString controller "{OWN_CONTROLLER}"  MFString controllerArgs []
    SFString window "e-puck"  SFString customData ""  SFBool supervisor FALSE
    SFBool synchronization TRUE  MFFloat battery []  SFString version "1"
    SFFloat camera_fieldOfView 0.84  SFInt32 camera_width 52  SFInt32 camera_height 39
    SFBool camera_antiAliasing FALSE  SFRotation camera_rotation 0 0 1 0  SFFloat camera_noise 0
    SFFloat camera_motionBlur 0  SFInt32 distance_sensor_numberOfRays 1  SFInt32 emitter_channel 1
    SFInt32 receiver_channel 1  MFNode turretSlot []  MFNode groundSensorsSlot []
    SFBool kinematic FALSE"""


def _wheel(side: str, y: float, speed: float) -> str:
    tyre = shape(cylinder(0.02, 0.005), paint("0.12 0.12 0.12"))
    return f"""HingeJoint {{
        jointParameters HingeJointParameters {{ axis 0 1 0  anchor 0 0 0.02 }}
        device [ RotationalMotor {{ name "{side} wheel motor"  maxVelocity {speed} }}
            PositionSensor {{ name "{side} wheel sensor"  resolution 0.00628 }} ]
        endPoint DEF EPUCK_{side.upper()}_WHEEL Solid {{
            name "{side} wheel"  translation 0 {y} 0.02
            children [ DEF TYRE {at((0, 0, 0), tyre, (1, 0, 0, math.pi / 2))} ]
            boundingObject USE TYRE  physics Physics {{ density -1  mass 0.005 }} }} }}"""


def _around(i: int, x: float, y: float, heading: float) -> str:
    pose = f"translation {x} {y} 0.033  rotation 0 0 1 {heading}"
    return f"""DEF EPUCK_PS{i} DistanceSensor {{ name "ps{i}"  {pose}  type "infra-red"
        lookupTable [ {_PROXIMITY} ]  aperture 0.1  numberOfRays IS distance_sensor_numberOfRays }}
        LightSensor {{ name "ls{i}"  {pose} }}"""


def _epuck(robot: Element) -> str:
    if robot["version"] not in _VERSIONS:
        raise robot.error('the version of an e-puck is "1" or "2"', "version")
    if robot["kinematic"]:
        raise robot.error("an e-puck moves only by its physics: set kinematic FALSE", "kinematic")
    mass, speed, model = _VERSIONS[robot["version"]]
    # Its sensors stand outside of what is drawn, and so cannot see it.
    drawn = [
        at((0, 0, 0.017), shape(box((0.056, 0.045, 0.028)), paint("0.65 0.67 0.7"))),
        at((0, 0, 0.041), shape(cylinder(0.0356, 0.007), paint("0.18 0.6 0.2"))),
        at((0.02, 0, 0.045), shape(box((0.026, 0.006, 0.002)), paint("1 1 1"))),
    ]
    skid = at((0, 0, 0.0053), box((0.05, 0.04, 0.01)))
    return f"""Robot {{ {PLACED}  model "{model}"
        children [ {_wheel("left", 0.026, speed)} {_wheel("right", -0.026, speed)}
            {" ".join(drawn)}
            {" ".join(_around(i, *place) for i, place in enumerate(_AROUND))}
            {" ".join(f'LED {{ name "led{i}" }}' for i in range(10))}
            DEF EPUCK_CAMERA Camera {{ translation 0.03 0 0.028  rotation IS camera_rotation
                fieldOfView IS camera_fieldOfView  width IS camera_width  height IS camera_height
                near 0.0055  noise IS camera_noise  motionBlur IS camera_motionBlur }}
            Accelerometer {{ lookupTable [ -100 -100 0.003, 100 100 0.003 ] }}
            Gyro {{ lookupTable [ -13.315805 -100000 0.003, 13.315805 100000 0.003 ] }}
            Receiver {{ channel IS receiver_channel }}
            Emitter {{ channel IS emitter_channel }}
            Speaker {{}}
            Pose {{ translation -0.0095 0 0.0486  children IS turretSlot }}
            Pose {{ translation 0.03 0 0.0003  children IS groundSensorsSlot }} ]
        boundingObject Group {{ children [ {at((0, 0, 0.025), cylinder(0.037, 0.045))} {skid} ] }}
        physics Physics {{ density -1  mass {mass}  centerOfMass [ 0 0 0.015 ]
            inertiaMatrix [ 9.78585e-5 8.64333e-5 8.74869e-5, 0 0 0 ] }}
        controller IS controller  controllerArgs IS controllerArgs  customData IS customData
        supervisor IS supervisor  synchronization IS synchronization  battery IS battery }}"""


def _ground_sensors(instance: Element) -> str:
    """Left, middle and right. They read about 1,000 on white and 300 on black."""
    sensors = [
        f"""DistanceSensor {{ name "gs{i}"  translation 0 {y} 0.003  rotation 0 1 0 1.570796
        type "infra-red"  lookupTable [ 0 1000 0.002, 0.016 300 0.004 ] }}"""
        for i, y in enumerate((0.01, 0, -0.01))
    ]
    return f"Group {{ children [ {' '.join(sensors)} ] }}"


EPUCK = {
    "E-puck": StandIn(_FIELDS, _epuck),
    "E-puckGroundSensors": StandIn("", _ground_sensors),
}
