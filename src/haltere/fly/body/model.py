"""From the table of measurements to an `MjSpec`, part by part."""

import itertools
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.fly.body import anatomy
from haltere.fly.body.contacts import SEGMENT
from haltere.fly.body.grip import UNSET_SOLIMP

Triple = tuple[float, float, float]
Sites = Mapping[str, tuple[str, Triple, Triple]]
"""By name: the segment, the position, and turns about the fixed x, y and z axes."""

FRICTION = (1.0, 0.005, 0.0001)
_COLOURS = {
    "Wing": (0.86, 0.88, 0.93, 1.0),
    "Eye": (0.67, 0.16, 0.1, 1.0),
    "Arista|A6": (0.3, 0.21, 0.13, 1.0),
    # With less blue than this, a pale ommatidium would take a leg for a dark object.
    "Tibia|Tarsus": (0.76, 0.58, 0.33, 1.0),
    "Femur|Coxa": (0.7, 0.52, 0.3, 1.0),
    "A[1-5]": (0.7, 0.53, 0.3, 1.0),
    "": (0.6, 0.41, 0.15, 1.0),
}
SEEN_GROUPS, FILM_ONLY, _HIDDEN = (0, 1), 2, 3  # of geoms: for eyes and cameras, cameras, neither
EYES: Sites = {
    "LEye_view": ("LEye", (-0.03, 0.38, 0), (1.57, 0, -0.47)),
    "REye_view": ("REye", (-0.03, -0.38, 0), (-1.57, 3.14, 0.47)),
}
EYE_FOVY = 157.0
"""Of the pinhole picture from which FlyGym makes each eye's, in degrees."""
NOSE: Sites = {
    "LMaxillaryPalp_sensor": ("Rostrum", (-0.3, 0.3, -0.3), (0, 0, 0)),
    "RMaxillaryPalp_sensor": ("Rostrum", (-0.3, -0.3, -0.3), (0, 0, 0)),
    "LAntenna_sensor": ("LFuniculus", (0.04, 0, -0.2), (0, 0, 0)),
    "RAntenna_sensor": ("RFuniculus", (0.04, 0, -0.2), (0, 0, 0)),
}


@dataclass(frozen=True)
class Cuticle:
    """How the segments touch. The fields are `FlyBody`'s options.

    Attributes:
        touching: Those that touch anything. The rest keep MuJoCo's soft contacts, as in FlyGym,
            for a program that gives them collision bits of its own.
    """

    touching: Collection[str]
    friction: Array
    solref: Array
    solimp: Array | None


def build_skeleton(
    cuticle: Cuticle, movable: Collection[str], spring: Callable[[str], tuple[float, float]]
) -> mujoco.MjSpec:
    """The segments, with the legs' joints and the `movable` ones.

    `spring` gives a joint's stiffness and damping.
    """
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.add_default("nmf", spec.default)  # FlyGym's programs put what they add into this class
    bodies = {anatomy.ROOT: spec.worldbody}
    for name, segment in anatomy.SEGMENTS.items():
        body = bodies[name] = bodies[segment["parent"]].add_body(
            name=name,
            pos=segment["pos"],
            quat=segment["quat"],
            explicitinertial=True,
            mass=segment["mass"],
            ipos=segment["com"],
            iquat=segment["inertia_quat"],
            inertia=segment["inertia"],
        )
        _add_geom(cuticle, body, segment["shape"])
        for joint in segment["hinges"]:
            if anatomy.leg_of(name) is not None or joint in movable:
                add_hinge(body, joint, *spring(joint))
    # Coxae lie against one another, closer than their capsules allow.
    for one, other in itertools.combinations(anatomy.on_each_leg(("Coxa",)), 2):
        spec.add_exclude(bodyname1=one, bodyname2=other)
    return spec


def add_hinge(body: mujoco.MjsBody, joint: str, stiffness: float, damping: float) -> None:
    """One of the segment's own joints."""
    hinge = body.add_joint(name=joint, axis=anatomy.SEGMENTS[body.name]["hinges"][joint])
    hinge.stiffness[0] = stiffness
    hinge.damping[0] = damping


def add_motor(
    spec: mujoco.MjSpec,
    joint: str,
    control: str,
    gain: float,
    forcerange: tuple[float, float] | None = None,
) -> None:
    """An actuator with the joint's name, for "position", "velocity" or "torque" control."""
    motor = spec.add_actuator(name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    if control == "position":
        motor.set_to_position(kp=gain)
    elif control == "velocity":
        motor.set_to_velocity(kv=gain)
    # MuJoCo integrates a saturated motor explicitly, and on parts this light a velocity servo
    # would then chatter between its limits for ever.
    if forcerange is not None and control != "velocity":
        motor.forcerange = forcerange


def add_adhesion(spec: mujoco.MjSpec, force: float) -> None:
    """An actuator on each foot, which presses with this force at a control of 1."""
    for foot in anatomy.FEET:
        pad = spec.add_actuator(
            name=f"{foot}_adhesion", target=foot, trntype=mujoco.mjtTrn.mjTRN_BODY
        )
        pad.set_to_adhesion(gain=force)
        pad.ctrlrange = 0, 1


def add_sites(spec: mujoco.MjSpec, sites: Sites) -> None:
    """The places from which a sense reads."""
    for name, (segment, pos, angles) in sites.items():
        site = spec.body(segment).add_site(name=name, pos=pos, group=_HIDDEN)
        mujoco.mju_euler2Quat(site.quat, np.array(angles, np.float64), "XYZ")


def add_eye_cameras(spec: mujoco.MjSpec) -> None:
    """FlyGym's "LEye_cam" and "REye_cam", for programs that render the eyes' views themselves."""
    for name, (segment, pos, _) in EYES.items():
        quat = spec.site(name).quat
        spec.body(segment).add_camera(name=f"{segment}_cam", pos=pos, quat=quat, fovy=EYE_FOVY)


def add_markers(spec: mujoco.MjSpec, sites: Sites, colour: Triple) -> None:
    """A ball at each site, which only films show."""
    for segment, pos, _ in sites.values():
        spec.body(segment).add_geom(
            pos=pos, size=(0.06, 0, 0), rgba=(*colour, 1), group=FILM_ONLY, contype=0, conaffinity=0
        )


def add_meshes(spec: mujoco.MjSpec, folder: Path) -> None:
    """Draw each segment that has a file there, such as "LFTibia.stl" in metres, as that mesh."""
    files = {name: file for name in anatomy.SEGMENTS if (file := folder / f"{name}.stl").is_file()}
    if not files:
        raise ValueError(f"mesh_dir {str(folder)!r} has no file of a segment, such as Thorax.stl")
    for name, file in files.items():
        spec.add_mesh(name=name, file=str(file.resolve()), scale=[1000] * 3)
        solid = spec.geom(name)
        solid.group = _HIDDEN
        spec.body(name).add_geom(
            name=f"{name}_mesh",
            type=mujoco.mjtGeom.mjGEOM_MESH,
            meshname=name,
            rgba=solid.rgba,
            contype=0,
            conaffinity=0,
        )


def _add_geom(cuticle: Cuticle, body: mujoco.MjsBody, shape: anatomy.Solid) -> None:
    if "capsule" in shape:
        geom = body.add_geom(type=mujoco.mjtGeom.mjGEOM_CAPSULE, size=(shape["capsule"], 0, 0))
        geom.fromto = np.ravel(shape["ends"])
    else:
        geom = body.add_geom(type=mujoco.mjtGeom.mjGEOM_ELLIPSOID, size=shape["ellipsoid"])
        geom.pos = shape["pos"]
        geom.quat = shape["quat"]
    name = geom.name = body.name
    geom.rgba = next(colour for part, colour in _COLOURS.items() if re.search(part, name))
    geom.contype = SEGMENT
    geom.conaffinity = 0
    geom.friction = cuticle.friction
    if name in cuticle.touching:
        geom.priority = 1
        geom.solref = cuticle.solref
        geom.solimp = UNSET_SOLIMP if cuticle.solimp is None else cuticle.solimp
