"""`survey`: look a legged robot's file over, and plan its walking task."""

import mujoco
import numpy as np

from haltere._util.checks import Array, number, positive
from haltere._util.timing import Timing
from haltere.physics.files.model_file import ModelFile
from haltere.physics.model.parts import balls_of_geoms, bottom_of, middle_of
from haltere.physics.model.reflection import Reflection
from haltere.physics.model.scene import floors_in, names_in, scalar_joint_names
from haltere.robots.legged.legs import Leg
from haltere.robots.legged.patterns import pattern_for, two_digits
from haltere.robots.legged.plan import Feet, Finding, Hints, Plan
from haltere.robots.legged.standing import StandingRobot
from haltere.robots.legged.timestep import DT
from haltere.robots.legged.trial import with_servos

_LEG_SCALE, _OTHER_SCALE = 0.25, 0.05  # rad for a unit of action
_BIPED_SCALES = 0.4, 0.2
_SOLE = 0.01  # of a leg's length: a shape that comes so near the ground touches it


def survey(file: ModelFile, hints: Hints) -> Plan:
    """Raises `ValueError` if something cannot be found, and names the option that supplies it."""
    _check(hints)
    findings: list[Finding] = []
    robot = StandingRobot(file, hints, findings)
    model = robot.model
    soles = [_sole(robot, leg) for leg in robot.legs]
    feet = _feet(robot, soles)
    counts = " or ".join(map(str, sorted({len(leg.joints) for leg in robot.legs})))
    legs = f"{len(robot.legs)}, of {counts} joints, {robot.length:.2f} m long"
    how = "As given" if hints.feet else "The ends of the limbs that reach lowest"
    findings.append(Finding("Legs", legs, "From the feet up"))
    findings.append(Finding("Feet", f"{feet.keyword} {', '.join(feet.names)}", how, "--feet"))
    phases = _phases(robot)
    findings.append(symmetry := _symmetry(robot, phases))
    fixed = np.flatnonzero(model.body_weldid == robot.base)
    sole_bodies = np.unique(model.geom_bodyid[np.any(soles, axis=0)])
    floor = _floor(robot, findings)
    draft = Plan(
        file=robot.file,
        floor=floor,
        floor_masks=_floor_masks(robot, np.any(soles, axis=0)) if floor else {},
        keyframe=robot.keyframe if model.njnt > 1 + len(robot.joints) else None,
        base=robot.body_names[robot.centre],
        trunk=robot.body_names[fixed[model.body_mass[fixed].argmax()]],
        height=float(robot.data.xpos[robot.centre, 2]),
        start=robot.height,
        leg_length=robot.length,
        feet=feet,
        soles=pattern_for([robot.body_names[body] for body in sole_bodies], robot.body_names),
        phases=phases,
        joints=pattern_for([robot.joint_names[j] for j in robot.joints], scalar_joint_names(model)),
        stance=robot.setting(robot.qpos[model.jnt_qposadr[robot.joints]]),
        scale=robot.setting(_scales(robot)),
        is_symmetric=not symmetry.is_missing,
        findings=findings,
    )
    return with_servos(draft, robot, hints)


def _check(hints: Hints) -> None:
    for option, value in ("--kp", hints.kp), ("--max-force", hints.max_force):
        if value is not None:
            positive(option, value)
    if hints.kv is not None:
        number("--kv", hints.kv, 0)
    if hints.timestep is not None:
        Timing.of(number("--timestep", hints.timestep, DT / 200, DT), DT, None, None)


def _sole(robot: StandingRobot, leg: Leg) -> Array:
    """A mask of the leg's geoms that touch the ground."""
    sole = np.zeros_like(leg.geoms)
    ground = bottom_of(leg.balls, robot.data) + _SOLE * robot.length
    for geom in np.flatnonzero(leg.geoms):
        balls = balls_of_geoms(robot.model, np.arange(len(sole)) == geom)
        sole[geom] = bottom_of(balls, robot.data) <= ground
    return sole


def _feet(robot: StandingRobot, soles: list[Array]) -> Feet:
    """The narrowest names that there are. A geom without one changes its number too easily."""
    model = robot.model
    geoms = [[model.geom(geom).name for geom in np.flatnonzero(sole)] for sole in soles]
    if all(len(own) == 1 and own[0] for own in geoms):
        return Feet("geoms", [own[0] for own in geoms])
    bodies = [np.unique(model.geom_bodyid[sole]) for sole in soles]
    if all(len(own) == 1 for own in bodies):
        return Feet("bodies", [robot.body_names[own[0]] for own in bodies])
    tops = [model.jnt_bodyid[leg.joints[-1]] for leg in robot.legs]
    return Feet("subtrees", [robot.body_names[top] for top in tops])


def _middles(robot: StandingRobot) -> Array:
    return np.array([middle_of(leg.balls, robot.data) for leg in robot.legs])


def _phases(robot: StandingRobot) -> list[float]:
    """Neighbours take turns, along each side and across: a walk, a trot or a tripod gait."""
    x, y, _ = _middles(robot).T
    if len(x) == 2:
        return [0.0, 0.5]
    is_right = y < y.mean()
    ranks = [
        int((x[is_right == right] > own).sum()) for own, right in zip(x, is_right, strict=True)
    ]
    return [(rank + int(right)) % 2 / 2 for rank, right in zip(ranks, is_right, strict=True)]


def _symmetry(robot: StandingRobot, phases: list[float]) -> Finding:
    reflection = Reflection(robot.model, robot.qpos, robot.base)
    twins = {joint: reflection.twins.get(joint) for joint in robot.joints}
    lonely = [joint for joint, twin in twins.items() if twin is None or twin.joint not in twins]
    partners = zip(reflection.partners(_middles(robot)), phases, strict=True)
    if not lonely and all(other is not None and phases[other] != own for other, own in partners):
        pairs = sum(twin is not None and joint < twin.joint for joint, twin in twins.items())
        return Finding("Mirror symmetry", f"{pairs} pairs of joints", "From the robot's shape")
    what = repr(robot.joint_names[lonely[0]]) if lonely else "A foot"
    how = f"{what} has no twin across the base's x-z plane, so training takes longer"
    return Finding("Mirror symmetry", "none", how, "--pose, --joints", is_missing=True)


def _floor(robot: StandingRobot, findings: list[Finding]) -> str | None:
    floors = floors_in(robot.model)
    if not floors:
        findings.append(Finding("Floor", "added", "The file has none"))
        return "replace_floor" if "floor" in names_in(robot.model, "geom") else "add_floor"
    if np.abs(robot.data.geom_xpos[floors, 2]).max() > 1e-6:
        findings.append(Finding("Floor", "replaced", "The file's is not at a height of 0"))
        return "replace_floor"
    return None


def _floor_masks(robot: StandingRobot, soles: Array) -> dict[str, int]:
    """A file may give its feet masks that only its maker's own floor answers to."""
    types = robot.model.geom_contype[soles]
    affinities = robot.model.geom_conaffinity[soles]
    if ((types | affinities) & 1).all():
        return {}
    masks = {"contype": affinities, "conaffinity": types}
    return {name: int(np.bitwise_or.reduce(bits)) | 1 for name, bits in masks.items()}


def _scales(robot: StandingRobot) -> Array:
    """A biped lifts a foot by far more of its hip's and its knee's pitch than of anything else."""
    joints = robot.joints
    in_legs = np.isin(joints, [joint for leg in robot.legs for joint in leg.joints])
    scales = np.where(in_legs, _LEG_SCALE, _OTHER_SCALE)
    if len(robot.legs) == 2:
        is_pitch = abs(robot.data.xaxis[joints, 1]) > 0.7
        is_ankle = robot.data.xanchor[joints, 2] < 0.25 * robot.length
        scales[in_legs] = np.where(is_pitch & ~is_ankle, *_BIPED_SCALES)[in_legs]
    slides = robot.model.jnt_type[joints] == int(mujoco.mjtJoint.mjJNT_SLIDE)
    return two_digits(scales * np.where(slides, robot.length / 2, 1))
