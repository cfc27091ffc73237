"""What all of Webots' classes here share: its numbers, its warnings, and naming what is lacking."""

import warnings
from typing import TYPE_CHECKING


class Unsupported(NotImplementedError, AttributeError):
    """Both, so that `hasattr` works."""


def lacking(owner: object, name: str) -> AttributeError:
    kind = type(owner).__name__
    if name.startswith("_"):
        return AttributeError(f"{kind!r} object has no attribute {name!r}")
    return Unsupported(f"{kind} has no {name!r}: Haltere's Webots interface does not provide it")


class Partial:
    """A Webots class, which says what it lacks.

    Every subclass lists its attributes in `__slots__`. Python then refuses a write to any other
    name, such as a misspelt property, and a step pays nothing for the check.
    """

    if not TYPE_CHECKING:
        __slots__ = ()

        def __getattr__(self, name: str) -> object:
            raise lacking(self, name)


def complain(message: str) -> None:
    """Only for where Webots too prints a message, and goes on with the same result."""
    warnings.warn(message, RuntimeWarning, stacklevel=3)


class NodeTypes:
    """The kinds of node. Webots' releases number them anew, so programs compare by name."""

    __slots__ = ()

    NO_NODE, APPEARANCE, BACKGROUND, BILLBOARD, BOX, CAD_SHAPE, CAPSULE, COLOR = range(0, 8)
    CONE, COORDINATE, CYLINDER, DIRECTIONAL_LIGHT, ELEVATION_GRID, FOG, GROUP = range(8, 15)
    IMAGE_TEXTURE, INDEXED_FACE_SET, INDEXED_LINE_SET, MATERIAL, MESH, MUSCLE = range(15, 21)
    NORMAL, PBR_APPEARANCE, PLANE, POINT_LIGHT, POINT_SET, POSE, SHAPE, SPHERE = range(21, 29)
    SPOT_LIGHT, TEXTURE_COORDINATE, TEXTURE_TRANSFORM, TRANSFORM, VIEWPOINT, ROBOT = range(29, 35)
    ACCELEROMETER, ALTIMETER, BRAKE, CAMERA, COMPASS, CONNECTOR, DISPLAY = range(35, 42)
    DISTANCE_SENSOR, EMITTER, GPS, GYRO, INERTIAL_UNIT, LED, LIDAR, LIGHT_SENSOR = range(42, 50)
    LINEAR_MOTOR, PEN, POSITION_SENSOR, PROPELLER, RADAR, RANGE_FINDER, RECEIVER = range(50, 57)
    ROTATIONAL_MOTOR, SKIN, SPEAKER, TOUCH_SENSOR, VACUUM_GRIPPER, BALL_JOINT = range(57, 63)
    BALL_JOINT_PARAMETERS, CHARGER, CONTACT_PROPERTIES, DAMPING, FLUID, FOCUS = range(63, 69)
    HINGE_JOINT, HINGE_JOINT_PARAMETERS, HINGE_2_JOINT, IMMERSION_PROPERTIES = range(69, 73)
    JOINT_PARAMETERS, LENS, LENS_FLARE, PHYSICS, RECOGNITION, SLIDER_JOINT, SLOT = range(73, 80)
    SOLID, SOLID_REFERENCE, TRACK, TRACK_WHEEL, WORLD_INFO, ZOOM = range(80, 86)
