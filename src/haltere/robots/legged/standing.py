"""`StandingRobot`: a file's robot with a free base, on its feet."""

import contextlib
import dataclasses

import mujoco
import numpy as np

from haltere._util.checks import Array, number
from haltere._util.names import match
from haltere.physics.files.model_file import ModelFile
from haltere.physics.model.parts import bottom_of, posed
from haltere.physics.model.placement import is_free
from haltere.physics.model.reflection import Reflection
from haltere.physics.model.scene import Scene, joint_actuators, names_in
from haltere.robots.legged import stance
from haltere.robots.legged.legs import Leg, find_base, find_legs, legs_of, scalar_joints_of
from haltere.robots.legged.patterns import by_pattern
from haltere.robots.legged.plan import Finding, Hints, Setting

_STANDING_WORDS = "home", "stand", "default", "init"  # keyframes with these names are tried first


class StandingRobot:
    """Raises `ValueError` if something cannot be found, and names the option that supplies it.

    Attributes:
        file: As given, or with its inertia repaired.
        base: The id of the robot's topmost body.
        centre: That of the body whose motion and height count, which is nearly always the base.
        joints: The ids of the joints to drive.
        keyframe: The one that the standing pose is from, if any.
        qpos: The standing pose, on the plane z = 0. `data` is in that pose.
        height: Of the base in that pose.
        length: Of a straight leg.
    """

    def __init__(self, file: ModelFile, hints: Hints, findings: list[Finding]) -> None:
        self._hints = hints
        self._findings = findings
        self.file = file
        self._load()
        self.joint_names = names_in(self.model, "joint")
        self.body_names = names_in(self.model, "body")
        self.joints = self._driven_joints()
        self._given = self._given_angles()
        self._require_usual_axes()
        self.keyframe: str | None = None
        self.legs, self.qpos, how = self._from_keyframe() or self._solved()
        at = self.model.jnt_qposadr[self.joints]
        self.qpos[at] = self._rounded(self.qpos[at])
        lifted = posed(self.model, self.qpos)
        self.height = -min(bottom_of(leg.balls, lifted) for leg in self.legs)
        self.qpos[self._base_at + 2] = self.height
        self.data = posed(self.model, self.qpos)
        self.length = float(np.mean([stance.length_of(leg, self.data) for leg in self.legs]))
        self.centre = self._centre()
        value = f"{self.body_names[self.centre]} {self.data.xpos[self.centre, 2]:.3f} m high"
        findings.append(Finding("Standing pose", value, how, "--keyframe, --pose"))

    def setting(self, values: Array) -> Setting:
        """A manager's setting for these values of the driven joints."""
        names = [self.joint_names[joint] for joint in self.joints]
        return by_pattern(dict(zip(names, (values + 0.0).tolist(), strict=True)))

    def _load(self) -> None:
        """Makers' files often have inertias that no body can have."""
        try:
            self._compile()
        except ValueError as error:
            if "repair_inertia" not in str(error):
                raise
            self.file = dataclasses.replace(self.file, repair_inertia=True)
            self._compile()
            how = "The file has impossible ones. haltere spec lists the changes"
            self._findings.append(Finding("Inertias", "repaired", how))
        name = names_in(self.model, "body")[self.base]
        value = f"{name}, {self.model.body_subtreemass[self.base]:.3g} kg in all"
        how = "As given" if self._hints.base else "The top of the tree with the most joints"
        self._findings.append(Finding("Base", value, how, "--base"))

    def _compile(self) -> None:
        self._scene = Scene(self.file)
        outline = self._scene.outline()
        names = names_in(outline, "body")
        if self._hints.base is None:
            self.base = find_base(outline)
        else:
            self.base, *others = match("body", self._hints.base, names)
            top = outline.body_rootid[self.base]
            if others or self.base != top:
                raise ValueError(f"--base must be a robot's topmost body, such as {names[top]!r}")
        if not self.base or (outline.body_jntnum[self.base] and not is_free(outline, self.base)):
            raise ValueError(
                f"{names[self.base]!r} is jointed to the world, so it cannot walk freely: remove "
                "its joints, or name another robot of the file with --base"
            )
        self._scene.free(names[self.base])
        self.model = self._scene.compiled()
        self._base_at = int(self.model.jnt_qposadr[self.model.body_jntadr[self.base]])

    def _driven_joints(self) -> list[int]:
        model = self.model
        joints = scalar_joints_of(model, self.base)
        if self._hints.joints:
            names = [self.joint_names[joint] for joint in joints]
            driven = [joints[i] for i in match("joint", list(self._hints.joints), names)]
            how = "As given"
        elif driven := [joint for joint in joints if joint_actuators(model, joint)]:
            how = "Those with an actuator in the file"
        else:
            ties = (model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)) & (model.eq_obj2id >= 0)
            driven = [joint for joint in joints if joint not in model.eq_obj1id[ties]]
            how = "All that move by themselves"
        if not driven:
            raise ValueError(f"{self.body_names[self.base]!r} has no hinge or slide joint to drive")
        value = f"{len(driven)} of {len(joints)}"
        self._findings.append(Finding("Driven joints", value, how, "--joints"))
        return sorted(driven)

    def _given_angles(self) -> dict[int, float]:
        """Those of `--pose`, where the first pattern that matches a joint counts."""
        names = [self.joint_names[joint] for joint in self.joints]
        angles = {}
        for pattern, angle in reversed(list(self._hints.pose.items())):
            for i in match("driven joint", pattern, names):
                angles[self.joints[i]] = number(f"--pose {pattern}", angle)
        for joint, angle in angles.items():
            low, high = self.model.jnt_range[joint]
            if self.model.jnt_limited[joint] and not low <= angle <= high:
                raise ValueError(
                    f"--pose puts {self.joint_names[joint]!r} at {angle:g}, "
                    f"outside its range, {low:g} to {high:g}"
                )
        return angles

    def _require_usual_axes(self) -> None:
        """Commands and gravity are read in the base's axes, so those cannot be chosen anew here."""
        rest = self._upright(self.model.qpos0)
        pairs = []
        for axis in range(3):
            twins = Reflection(self.model, rest, self.base, across=axis).twins
            pairs.append(sum(joint != twin.joint for joint, twin in twins.items()))
        if 2 * pairs[1] < max(pairs) >= 4:
            raise ValueError(
                f"the robot's left and right do not lie along the y axis of "
                f"{self.body_names[self.base]!r}, and a task needs x forward, y left and z up: in "
                "the file, fix that body to a new topmost one that has those axes"
            )

    def _centre(self) -> int:
        """The base, unless that is a mere frame far from the hips, such as a ROS footprint."""
        model, data = self.model, self.data
        hips = data.xanchor[[leg.joints[0] for leg in self.legs]].mean(axis=0)
        gaps = np.linalg.norm(data.xpos - hips, axis=1)
        is_fixed = (model.body_weldid == self.base) & np.isclose(abs(data.xquat[:, 0]), 1)
        nearest = int(np.where(is_fixed, gaps, np.inf).argmin())
        return nearest if gaps[self.base] - gaps[nearest] > 0.5 * self.length else self.base

    def _from_keyframe(self) -> tuple[list[Leg], Array, str] | None:
        model = self.model
        keys = names_in(model, "keyframe")
        if self._hints.keyframe is not None:
            key = match("keyframe", self._hints.keyframe, keys)[0]
            qpos = self._upright(model.key_qpos[key])
            if not stance.stands(model, qpos, legs := self._legs(qpos)):
                raise ValueError(f"the robot does not stand on all feet in keyframe {keys[key]!r}")
            self.keyframe = keys[key]
            return legs, qpos, f"The keyframe {keys[key]!r}"
        is_named = [any(word in key.lower() for word in _STANDING_WORDS) for key in keys]
        for key in sorted(range(model.nkey), key=lambda key: not is_named[key]):
            qpos = self._upright(model.key_qpos[key])
            with contextlib.suppress(ValueError):  # it may sit, or lie on its back
                legs = self._legs(qpos)
                if stance.stands(model, qpos, legs):
                    self.keyframe = keys[key]
                    return legs, qpos, f"The keyframe {keys[key]!r}"
        return None

    def _solved(self) -> tuple[list[Leg], Array, str]:
        rest = self._upright(self.model.qpos0)
        legs = self._legs(rest)
        is_posed = all(set(leg.joints) & set(self._given) for leg in legs)
        if is_posed and stance.stands(self.model, rest, legs):
            return legs, rest, "As given"
        free = set(self.joints) - set(self._given)
        qpos = stance.solve_stance(self.model, rest, legs, self.base, free)
        if not stance.stands(self.model, qpos, legs):
            raise ValueError(
                "found no pose in which all feet are level beneath the base, which must have x "
                "forward and z up: give the joints' angles with --pose, or the feet with --feet"
            )
        return legs, qpos, "Solved, since no keyframe stands"

    def _upright(self, qpos: Array) -> Array:
        qpos = stance.within_ranges(self.model, qpos, scalar_joints_of(self.model, self.base))
        qpos[self._base_at : self._base_at + 7] = 0, 0, 0, 1, 0, 0, 0
        for joint, angle in self._given.items():
            qpos[self.model.jnt_qposadr[joint]] = angle
        return qpos

    def _legs(self, qpos: Array) -> list[Leg]:
        if not self._hints.feet:
            return find_legs(self.model, posed(self.model, qpos), self.base)
        feet = [part for named in self._hints.feet for part in self._scene.bodies_or_geoms(named)]
        return legs_of(self.model, feet, self.base)

    def _rounded(self, angles: Array) -> Array:
        """To hundredths of a radian or to millimetres, where that is within a joint's range."""
        model = self.model
        slides = model.jnt_type[self.joints] == int(mujoco.mjtJoint.mjJNT_SLIDE)
        rounded = np.where(slides, angles.round(3), angles.round(2))
        low, high = model.jnt_range[self.joints].T
        is_outside = model.jnt_limited[self.joints] & ((rounded < low) | (rounded > high))
        return np.where(is_outside | np.isin(self.joints, list(self._given)), angles, rounded)
