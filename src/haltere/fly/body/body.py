"""`FlyBody`: the options of one fly, and its model."""

import functools
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import mujoco
from numpy.typing import ArrayLike

from haltere._util.checks import Array, integer, number, pair, positive, vector
from haltere._util.names import require_known
from haltere.fly.blueprint.holding import Modelled
from haltere.fly.blueprint.texts import Tree
from haltere.fly.body import anatomy, model
from haltere.fly.body.grip import UNSET_SOLREF
from haltere.fly.body.pose import KinematicPose, get_preprogrammed_pose
from haltere.fly.body.retina import Retina

_NUMBERS = itertools.count()
_VARIANTS = "seqik", "seqik_simple", "deepfly3d"


class FlyBody(Modelled):
    """A body of capsules and ellipsoids with NeuroMechFly's frames, masses and inertias.

    The head and antennae are rigid, except for joints that are actuated or monitored.
    This is all that a batched task needs of a `Fly`, which adds the hooks of a `Simulation`.

    Attributes:
        spec: Its `MjSpec`, which may be edited until a simulation is made from it. A joint that
            is added with an actuator of the same name may be appended to `actuated_joints`.
        model: The same model as a `dm_control.mjcf` tree. Edits to either count.
        hidden_from_eyes: The segments, and other geoms of the fly, that its own eyes do not see.
    """

    n_legs = len(anatomy.LEGS)

    def __init__(
        self,
        name: str | None = None,
        *,
        actuated_joints: Sequence[str] = tuple(anatomy.all_leg_dofs),
        monitored_joints: Sequence[str] | None = None,
        contact_sensor_placements: Sequence[str] = tuple(anatomy.all_tarsi_links),
        xml_variant: Literal["seqik", "seqik_simple", "deepfly3d"] = "seqik",
        spawn_pos: Sequence[float] = (0.0, 0.0, 0.5),
        spawn_orientation: Sequence[float] = (0.0, 0.0, 0.0),
        control: Literal["position", "velocity", "torque"] = "position",
        init_pose: str | Mapping[str, float] = "stretch",
        floor_collisions: str | Sequence[str] = "all",
        self_collisions: str | Sequence[str] = "legs",
        detect_flip: bool = False,
        joint_stiffness: float = 0.05,
        joint_damping: float = 0.06,
        non_actuated_joint_stiffness: float = 1.0,
        non_actuated_joint_damping: float = 1.0,
        neck_stiffness: float = 10.0,
        actuator_gain: float | Sequence[float] = 45.0,
        actuator_forcerange: float | tuple[float, float] | None = 65.0,
        tarsus_stiffness: float = 7.5,
        tarsus_damping: float = 0.01,
        friction: Sequence[float] = model.FRICTION,
        contact_solref: Sequence[float] = UNSET_SOLREF,
        contact_solimp: Sequence[float] | None = None,
        enable_adhesion: bool = False,
        adhesion_force: float = 40.0,
        enable_olfaction: bool = False,
        enable_vision: bool = False,
        render_raw_vision: bool = False,
        vision_refresh_rate: float = 500.0,
        rays_per_ommatidium: int = 4,
        draw_sensor_markers: bool = False,
        draw_adhesion: bool = False,
        head_stabilization_model: str | Callable[[Array, Array], ArrayLike] | None = None,
        neck_kp: float | None = None,
        mesh_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        """Check the options, and make the model.

        Args:
            name: The prefix, before a "/", of its parts' names in a simulation. By default "0",
                then "1" for the next fly, and so on.
            actuated_joints: In the order of the action.
            monitored_joints: In the order of the observation; by default the actuated ones.
            contact_sensor_placements: The segments whose contact forces are observed.
            xml_variant: FlyGym's three bodies have the same frames and masses. "seqik_simple" has
                no neck joints in its `model`, so that a subclass can add its own.
            spawn_pos: Where the root starts, mm. The thorax is 1.3 mm above the root.
            spawn_orientation: Turns about the world's x, y and then z axis, rad.
            control: What an action is: a target "position" or "velocity", or a "torque".
            init_pose: "stretch", "tripod", "zero", or angles by joint.
            floor_collisions: The segments that touch the arena: a list, or the name of a set.
            self_collisions: Likewise, those that touch other legs and the trunk. The segments of
                both lists touch other flies.
            detect_flip: Add "flip", "flip_counter" and "contact_forces" to `info`.
            joint_stiffness, joint_damping: Of actuated joints. All springs rest at 0.
            non_actuated_joint_stiffness, non_actuated_joint_damping: Of the others.
            neck_stiffness: Of the neck's joints.
            actuator_gain: Torque per error in position or velocity: one number, or one for each
                joint.
            actuator_forcerange: The most torque: a bound, `(low, high)` or `None`. Velocity control
                has no limit.
            tarsus_stiffness, tarsus_damping: Of the joints between the tarsal segments.
            friction: Sliding, torsional and rolling. A contact has the mean of this and the
                arena's.
            contact_solref, contact_solimp: MuJoCo's softness of its contacts. By default they suit
                the timestep, so that the fly walks as FlyGym's does. FlyGym's own values do not
                have that effect, since its integrator is another.
            enable_adhesion: Give each foot an action, from 0 to 1, that presses it to what it
                touches.
            adhesion_force: The force for an action of 1, µN.
            enable_olfaction: Observe "odor_intensity". The arena must have odour.
            enable_vision: Observe "vision".
            render_raw_vision: Also put both eyes' fisheye pictures into `info["raw_vision"]`.
            vision_refresh_rate: Frames a second. The last frame is held in between.
            rays_per_ommatidium: More give smoother edges, and take longer.
            draw_sensor_markers: Films show where the eyes and the odour sensors are.
            draw_adhesion: In films, an adhering foot is dark blue, or light blue if it touches
                nothing.
            head_stabilization_model: "thorax" turns the head against the thorax's roll and pitch.
                Or a function from the observed joint angles and contact forces to the head's roll
                and pitch.
            neck_kp: The gain of the motors that do so; by default 500.
            mesh_dir: A folder of NeuroMechFly's scanned meshes, to be seen in place of the
                primitives. The physics is the same.
        """
        self.name = str(next(_NUMBERS) if name is None else name)
        require_known("xml_variant", [xml_variant], _VARIANTS)
        self.xml_variant = xml_variant
        self.actuated_joints = _names("joint", actuated_joints, anatomy.JOINTS)
        self.monitored_joints = self.actuated_joints
        if monitored_joints is not None:
            self.monitored_joints = _names("joint", monitored_joints, anatomy.JOINTS)
        self.observed_segments = _segments(contact_sensor_placements)
        self.spawn_pos = vector("spawn_pos", spawn_pos, 3)
        self.spawn_orientation = vector("spawn_orientation", spawn_orientation, 3)
        require_known("control", [control], ["position", "velocity", "torque"])
        self.control = control
        if isinstance(init_pose, str):
            self.init_pose = get_preprogrammed_pose(init_pose)
        else:
            self.init_pose = KinematicPose(init_pose)
        require_known("joint", self.init_pose, anatomy.JOINTS)
        self.floor_collisions = _segments(floor_collisions)
        self.self_collisions = _segments(self_collisions)
        self.joint_stiffness = number("joint_stiffness", joint_stiffness, 0)
        self.joint_damping = number("joint_damping", joint_damping, 0)
        self.non_actuated_joint_stiffness = number(
            "non_actuated_joint_stiffness", non_actuated_joint_stiffness, 0
        )
        self.non_actuated_joint_damping = number(
            "non_actuated_joint_damping", non_actuated_joint_damping, 0
        )
        self.neck_stiffness = number("neck_stiffness", neck_stiffness, 0)
        count = len(self.actuated_joints)
        gains = [actuator_gain] * count if isinstance(actuator_gain, int | float) else actuator_gain
        self.actuator_gain = vector("actuator_gain", gains, count)
        if isinstance(limit := actuator_forcerange, int | float):
            limit = -positive("actuator_forcerange", limit), limit
        self.actuator_forcerange = None if limit is None else pair("actuator_forcerange", limit)
        self.tarsus_stiffness = number("tarsus_stiffness", tarsus_stiffness, 0)
        self.tarsus_damping = number("tarsus_damping", tarsus_damping, 0)
        self.friction = vector("friction", friction, 3)
        self.contact_solref = vector("contact_solref", contact_solref, 2)
        solimp = contact_solimp
        self.contact_solimp = None if solimp is None else vector("contact_solimp", solimp, 5)
        self.enable_adhesion = enable_adhesion
        self.adhesion_force = number("adhesion_force", adhesion_force, 0)
        self.detect_flip = detect_flip
        self.draw_adhesion = draw_adhesion
        self.enable_olfaction = enable_olfaction
        self.enable_vision = enable_vision
        if render_raw_vision and not enable_vision:
            raise ValueError("render_raw_vision needs enable_vision")
        self.render_raw_vision = render_raw_vision
        self.draw_sensor_markers = draw_sensor_markers
        self.vision_refresh_rate = positive("vision_refresh_rate", vision_refresh_rate)
        self.rays_per_ommatidium = integer("rays_per_ommatidium", rays_per_ommatidium, 1, 32)
        self.head_stabilization_model = head_stabilization_model
        if head_stabilization_model is not None:
            if not callable(head_stabilization_model):
                require_known("head_stabilization_model", [head_stabilization_model], ["thorax"])
            if taken := set(anatomy.NECK) & set(self.actuated_joints):
                raise ValueError(f"head stabilisation drives {min(taken)!r}: do not actuate it")
        self.neck_kp = 500.0 if neck_kp is None else positive("neck_kp", neck_kp)
        self.hidden_from_eyes = list(anatomy.AROUND_EYES)
        self.spec = self._build_spec()
        if mesh_dir is not None:
            model.add_meshes(self.spec, Path(mesh_dir).expanduser())

    @functools.cached_property
    def retina(self) -> Retina:
        """That of each eye. It may be replaced until a simulation is made."""
        return Retina()

    @property
    def contact_sensor_placements(self) -> list[str]:
        """The bodies behind the rows of "contact_forces", with the fly's name: "0/LFTarsus1"."""
        return [f"{self.name}/{segment}" for segment in self.observed_segments]

    @property
    def model(self) -> Tree:
        """An `mjcf.RootElement`, as in FlyGym. It needs `pip install 'haltere[flygym]'`."""
        return self._own_blueprint().tree

    @property
    def thorax(self) -> mujoco.MjsBody:
        """For `physics.bind`, like the next two."""
        return self.blueprint.element("body", "Thorax")

    @property
    def actuators(self) -> list[mujoco.MjsActuator]:
        """Each has its joint's name."""
        return [self.blueprint.element("actuator", joint) for joint in self.actuated_joints]

    @property
    def adhesion_actuators(self) -> list[mujoco.MjsActuator]:
        """One for each leg, if the fly has adhesion."""
        feet = anatomy.FEET if self.enable_adhesion else []
        return [self.blueprint.element("actuator", f"{foot}_adhesion") for foot in feet]

    def finished_spec(self) -> mujoco.MjSpec:
        """A new spec, with every edit and with the neck that head stabilisation needs."""
        spec = self._own_blueprint().finished()
        for joint in self._neck:
            if spec.joint(joint) is None:
                model.add_hinge(spec.body("Head"), joint, *self._spring(joint))
            if spec.actuator(joint) is None:
                model.add_motor(spec, joint, "position", self.neck_kp)
        return spec

    def overridden_hooks(self) -> list[str]:
        """The methods that a subclass has overridden, and that only a `Simulation` calls."""
        return []

    @property
    def _neck(self) -> list[str]:
        return [] if self.head_stabilization_model is None else list(anatomy.NECK)

    def _build_spec(self) -> mujoco.MjSpec:
        neck = [] if self.xml_variant == "seqik_simple" else self._neck
        touching = self.floor_collisions + self.self_collisions
        cuticle = model.Cuticle(touching, self.friction, self.contact_solref, self.contact_solimp)
        movable = self.actuated_joints + self.monitored_joints + neck
        spec = model.build_skeleton(cuticle, movable, self._spring)
        spec.modelname = self.name
        for joint, gain in zip(self.actuated_joints, self.actuator_gain, strict=True):
            model.add_motor(spec, joint, self.control, gain, self.actuator_forcerange)
        if self.enable_adhesion:
            model.add_adhesion(spec, self.adhesion_force)
        for joint in neck:
            model.add_motor(spec, joint, "position", self.neck_kp)
        if self.enable_vision:
            model.add_sites(spec, model.EYES)
            model.add_eye_cameras(spec)
            if self.draw_sensor_markers:
                model.add_markers(spec, model.EYES, (0.07, 0.45, 0.35))
        if self.enable_olfaction:
            model.add_sites(spec, model.NOSE)
            if self.draw_sensor_markers:
                model.add_markers(spec, model.NOSE, (0.08, 0.4, 0.9))
        return spec

    def _spring(self, joint: str) -> tuple[float, float]:
        """A joint's stiffness and damping."""
        driven = joint in self.actuated_joints
        damping = self.joint_damping if driven else self.non_actuated_joint_damping
        if joint.startswith("joint_Head"):
            return self.neck_stiffness, damping
        if joint in anatomy.PASSIVE_TARSI:
            return self.tarsus_stiffness, self.tarsus_damping
        return self.joint_stiffness if driven else self.non_actuated_joint_stiffness, damping


def _names(kind: str, given: Sequence[str], known: Sequence[str]) -> list[str]:
    if isinstance(given, str):
        raise ValueError(f"expected a list of {kind}s, got {given!r}")
    require_known(kind, names := list(given), known)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{kind} {repeated[0]!r} is listed twice")
    return names


def _segments(given: str | Sequence[str]) -> list[str]:
    if isinstance(given, str):
        return anatomy.get_collision_geometries(given)
    return _names("segment", given, list(anatomy.SEGMENTS))
