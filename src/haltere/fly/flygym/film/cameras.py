"""Cameras that film a `Simulation`, with no OpenGL."""

import math
import os
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import mujoco
import numpy as np

from haltere._util.checks import Array, integer, number, positive, vector
from haltere._util.names import require_known
from haltere._util.video import writing_video
from haltere.fly.blueprint.holding import with_references
from haltere.fly.blueprint.texts import Tree, is_tree
from haltere.fly.elements import Elements
from haltere.fly.flygym.film.overlay import Overlay
from haltere.fly.flygym.film.presets import PRESETS
from haltere.fly.flygym.film.subject import Subject
from haltere.physics.render.picture import MAX_SIDE, Picture

_MODES = "fixed", "track", "trackcom"
_UNUSED = "class", "ipd", "name"  # in FlyGym's own parameters
_WHITE, _VIOLET = (255, 255, 255), (150, 60, 220)


class _Placement(TypedDict):
    """The arguments of MuJoCo's `add_camera`."""

    pos: Array
    quat: Array
    fovy: float
    mode: mujoco.mjtCamLight


class Camera:
    """Keeps a frame whenever `sim.render()` is called and one is due.

    Args:
        attachment_point: A body of a fly or the arena, such as `fly.spec.worldbody` or
            `arena.root_element.worldbody`.
        camera_name: One of FlyGym's presets, such as "camera_left" or "camera_top", unless there
            are `camera_parameters`.
        targeted_fly_names: The flies that it follows, and whose contacts it draws.
        window_size: Width and height, in pixels.
        play_speed: Simulated seconds in a second of film.
        fps: Frames in a second of film.
        timestamp_text, play_speed_text: Write the time, and the speed, on each frame.
        camera_parameters: "pos"; "euler", about the fixed x, y and z axes, or "quat"; "fovy"; and
            "mode": "fixed" turns with its body, and "track" and "trackcom" only move with it.
        draw_contacts: Draw each leg's contact force as an arrow at its foot.
        decompose_contacts: One arrow for each axis, in the `decompose_colors`.
        force_arrow_scaling: An arrow's length in hundredths of a mm for each µN.
        tip_length: Of an arrow's head, in pixels.
        contact_threshold: Smaller forces are not drawn, µN.
        draw_gravity: Draw which way is down.
        output_path: Where `sim.close()` saves the film.

    Attributes:
        camera_id: Its name in the simulation's model.
        views: What the filmed fly's eyes saw at each frame, if it has any.
    """

    _follows_a_fly = False

    def __init__(
        self,
        attachment_point: mujoco.MjsBody | Tree,
        camera_name: str,
        targeted_fly_names: str | Sequence[str] = (),
        *,
        window_size: tuple[int, int] = (640, 480),
        play_speed: float = 0.2,
        fps: float = 30,
        timestamp_text: bool = False,
        play_speed_text: bool = True,
        camera_parameters: Mapping[str, object] | None = None,
        draw_contacts: bool = False,
        decompose_contacts: bool = True,
        decompose_colors: Sequence[Sequence[int]] = ((0, 0, 255), (0, 255, 0), (255, 0, 0)),
        force_arrow_scaling: float = 10.0,
        tip_length: float = 10.0,
        contact_threshold: float = 0.1,
        draw_gravity: bool = False,
        output_path: str | os.PathLike[str] | None = None,
    ) -> None:
        in_tree = is_tree(attachment_point) and attachment_point.tag in ("body", "worldbody")
        if not (in_tree or isinstance(attachment_point, mujoco.MjsBody)):
            raise ValueError(
                "attachment_point must be a body, such as fly.spec.worldbody, "
                f"got {attachment_point!r:.80}"
            )
        self.attachment_point = attachment_point
        self.camera_name = camera_name
        self.camera_id = camera_name
        names = targeted_fly_names
        self.targeted_fly_names = [names] if isinstance(names, str) else list(names)
        vector("window_size", window_size, 2)
        width, height = (integer("a side of window_size", n, 2, MAX_SIDE) for n in window_size)
        if width % 2 or height % 2:
            raise ValueError(f"a video's window_size must be even, got {width}×{height}")
        self.window_size = width, height
        self.play_speed = positive("play_speed", play_speed)
        self.fps = number("fps", fps, 1, 1e3)
        self.timestamp_text = timestamp_text
        self.play_speed_text = play_speed_text
        if camera_parameters is None:
            require_known("camera preset", [camera_name], PRESETS)
        self._placement = _placement(camera_parameters or PRESETS.get(camera_name, {}))
        if draw_contacts:
            self._require_target("draw_contacts")
        self.draw_contacts = draw_contacts
        self.decompose_contacts = decompose_contacts
        self.decompose_colors = [tuple(colour) for colour in decompose_colors]
        self.force_arrow_scaling = positive("force_arrow_scaling", force_arrow_scaling)
        self.tip_length = number("tip_length", tip_length, 0)
        self.contact_threshold = number("contact_threshold", contact_threshold, 0)
        self.draw_gravity = draw_gravity
        self.output_path = None if output_path is None else Path(output_path)
        if self._follows_a_fly:
            self._require_target(type(self).__name__)
        self._subject: Subject | None = None
        self._picture: Picture | None = None
        self.reset()

    @property
    def num_frames(self) -> int:
        """How many it has kept since the reset."""
        return len(self._frames)

    def reset(self) -> None:
        """Drop the frames."""
        self._frames: list[Array] = []
        self._timestamp_per_frame: list[float] = []
        self.views: list[Array] = []

    def save_video(self, path: str | os.PathLike[str], stabilization_time: float = 0.02) -> None:
        """Write an MP4 file, without the first simulated seconds, in which the fly drops."""
        self.save_edited_video(path, stabilization_time, lambda _, frame: frame)

    def __getstate__(self) -> dict[str, object]:
        return with_references(vars(self) | {"_subject": None, "_picture": None})

    def save_edited_video(
        self, path: str | os.PathLike[str], start: float, edit: Callable[[int, Array], Array]
    ) -> None:
        """Write `edit(index, frame)` for each frame from `start` seconds on."""
        kept = [i for i, time in enumerate(self._timestamp_per_frame) if time >= start]
        if not kept:
            raise ValueError(
                f"none of the camera's {len(self._frames)} frames is from {start:g} s or later: "
                "call sim.render() after each step, and save before the next reset"
            )
        height, width, _ = edit(kept[0], self._frames[kept[0]]).shape
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with writing_video(Path(path), width, height, self.fps) as add:
            for i in kept:
                add(edit(i, self._frames[i]))

    def mount(self, spec: mujoco.MjSpec, elements: Elements) -> None:
        """Add it to the model that a `Simulation` is about to compile."""
        try:
            _, body = elements.find(self.attachment_point)
        except ValueError:
            raise ValueError(
                f"camera {self.camera_name!r} is attached to a fly or an arena that was not given "
                "to this simulation"
            ) from None
        owner = body.rpartition("/")
        self.camera_id = name = owner[0] + owner[1] + self.camera_name
        if spec.camera(name) is not None:
            self.camera_id = f"{name}#{len(spec.cameras)}"
        spec.body(body).add_camera(name=self.camera_id, **self._placement)
        self._picture = None

    def is_due(self, time: float) -> bool:
        """Whether the film needs a frame at this simulated time."""
        return time >= len(self._frames) * self.play_speed / self.fps - 1e-9

    def point_at(self, subject: Subject) -> None:
        """A `Simulation` calls this before `render`."""
        if subject is not self._subject:
            self._subject = subject
            self._picture = None

    def render(
        self, physics: object, floor_height: float, curr_time: float, last_obs: object = None
    ) -> Array | None:
        """Hook: take a frame and keep it, if one is due. A subclass may draw on it in place.

        `sim.render()` calls it, with `last_obs` of each targeted fly.
        """
        if (subject := self._subject) is None:
            raise ValueError("a camera films through its simulation: call sim.render()")
        if not self.is_due(curr_time):
            return None
        if self._picture is None:
            width, height = self.window_size
            self._picture = Picture(
                subject.source, width=width, height=height, camera=self.camera_id
            )
        live = subject.data.camera(self.camera_id)
        axes = live.xmat.reshape(3, 3)
        self._aim(subject, live.xpos, axes)
        fovy = subject.source.compiled.cam_fovy[live.id]
        overlay = Overlay(self._picture.render(), live.xpos, axes, fovy)
        subject.decorate(self.camera_name, overlay)
        self._annotate(subject, overlay)
        rigs = (subject.rigs[name] for name in [*self.targeted_fly_names, *subject.rigs])
        self.views += [rig.eyes.read()[0] for rig in rigs if rig.eyes is not None][:1]
        self._frames.append(overlay.frame())
        self._timestamp_per_frame.append(subject.data.time)
        return self._frames[-1]

    def _aim(self, subject: Subject, pos: Array, axes: Array) -> None:
        """Change the position and axes that MuJoCo has given the camera."""

    def _annotate(self, subject: Subject, overlay: Overlay) -> None:
        for name in self.targeted_fly_names if self.draw_contacts else ():
            rig = subject.rigs[name]
            for foot, force in zip(rig.body.foot_positions()[0], rig.leg_forces()[0], strict=True):
                parts = np.diag(force) if self.decompose_contacts else [force]
                colours = self.decompose_colors if self.decompose_contacts else [_WHITE]
                for part, colour in zip(parts, colours, strict=True):
                    if np.linalg.norm(part) > self.contact_threshold:
                        tip = foot + part * self.force_arrow_scaling / 100
                        overlay.arrow(foot, tip, colour, self.tip_length)
        gravity = subject.source.compiled.opt.gravity
        if self.draw_gravity and gravity.any():
            overlay.compass(gravity, _VIOLET, self.tip_length)
        time = f"{subject.data.time:.2f} s"
        speed = f"{self.play_speed:g}× speed"
        overlay.caption("  ".join([time] * self.timestamp_text + [speed] * self.play_speed_text))

    def _require_target(self, what: str) -> None:
        if not self.targeted_fly_names:
            raise ValueError(f"{what} needs targeted_fly_names, such as fly.name")


class ZStabilizedCamera(Camera):
    """Does not bob with the fly: its "pos" gives its height above the arena's floor."""

    _follows_a_fly = True

    def _aim(self, subject: Subject, pos: Array, axes: Array) -> None:
        pos[2] = subject.arena.floor_height + self._placement["pos"][2]

    def _orbit(self, subject: Subject, turn: Array, pos: Array, axes: Array) -> None:
        """Take its placement, so turned, about the floor beneath the fly."""
        ZStabilizedCamera._aim(self, subject, pos, axes)
        offset = self._placement["pos"]
        level = np.zeros(9)
        thorax = subject.rigs[self.targeted_fly_names[0]].body.state()[0, 0]
        pos[:] = np.append(thorax[:2], pos[2] - offset[2]) + turn @ offset
        mujoco.mju_quat2Mat(level, self._placement["quat"])
        axes[:] = turn @ level.reshape(3, 3)


class YawOnlyCamera(ZStabilizedCamera):
    """Turns with the fly's heading, averaged over `smoothing_window_length` frames.

    Its other arguments are `Camera`'s.
    """

    def __init__(
        self,
        attachment_point: mujoco.MjsBody | Tree,
        camera_name: str,
        targeted_fly_names: str | Sequence[str] = (),
        *,
        smoothing_window_length: int = 20,
        **kwargs: Any,
    ) -> None:
        length = integer("smoothing_window_length", smoothing_window_length, 1, 10**6)
        self._headings: deque[Array] = deque(maxlen=length)
        super().__init__(attachment_point, camera_name, targeted_fly_names, **kwargs)

    def reset(self) -> None:
        super().reset()
        self._headings.clear()

    def _aim(self, subject: Subject, pos: Array, axes: Array) -> None:
        self._headings.append(subject.rigs[self.targeted_fly_names[0]].body.forward()[0])
        x, y, _ = np.sum(self._headings, axis=0)
        cos = math.cos(yaw := math.atan2(y, x))
        sin = math.sin(yaw)
        self._orbit(subject, np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]), pos, axes)


class GravityAlignedCamera(ZStabilizedCamera):
    """Keeps gravity pointing down in the frame, so that a slope looks like one."""

    def _aim(self, subject: Subject, pos: Array, axes: Array) -> None:
        quat = np.zeros(4)
        turn = np.zeros(9)
        mujoco.mju_quatZ2Vec(quat, -subject.source.compiled.opt.gravity)
        mujoco.mju_quat2Mat(turn, quat)
        self._orbit(subject, turn.reshape(3, 3), pos, axes)


def _placement(given: Mapping[str, Any]) -> _Placement:
    require_known("camera parameter", given, ["pos", "euler", "quat", "fovy", "mode", *_UNUSED])
    require_known("camera mode", [mode := given.get("mode", "fixed")], _MODES)
    quat = vector("the camera's quat", given.get("quat", (1, 0, 0, 0)), 4)
    if "euler" in given:
        mujoco.mju_euler2Quat(quat, vector("the camera's euler", given["euler"], 3), "XYZ")
    mujoco.mju_normalize4(quat)
    return {
        "pos": vector("the camera's pos", given.get("pos", (0, 0, 0)), 3),
        "quat": quat,
        "fovy": number("the camera's fovy", given.get("fovy", 45), 0.01, 179),
        "mode": getattr(mujoco.mjtCamLight, f"mjCAMLIGHT_{mode.upper()}"),
    }
