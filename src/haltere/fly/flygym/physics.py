"""`Physics`: a plain simulation, with access by name and by element as in dm_control."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import mujoco
import numpy as np

from haltere._util.checks import Array, integer
from haltere.fly.elements import Elements, WholeName
from haltere.fly.flygym.fields import Bound, NamedFields
from haltere.fly.flygym.live import LiveData, LiveModel
from haltere.fly.flygym.probes import Probe, Probed
from haltere.physics.model.scene import names_in
from haltere.physics.plain.simulation import PlainSimulation
from haltere.physics.rays.source import Single
from haltere.physics.render.cameras import find_camera
from haltere.physics.render.picture import Picture

_INSTEAD = {
    **{name: f"call sim.{name}()" for name in ("step", "reset", "get_state", "set_state")},
    "reset_context": "call sim.reset(), write to physics.data, and then call physics.forward()",
}


class PhysicsError(RuntimeError):
    """The simulation was stepped again after it had diverged."""


class Named(NamedTuple):
    """The model's and the data's arrays, with names in place of row numbers."""

    model: NamedFields
    data: NamedFields


class Physics:
    """Whatever is written here reaches the next step, observation and picture.

    What is written to the model stays through resets.

    Attributes:
        plain: The simulation itself, which the library steps and reads.
    """

    def __init__(self, model: mujoco.MjModel, elements: Elements) -> None:
        self.plain = PlainSimulation(LiveModel.of(model))
        self.plain.replace_data(LiveData(self.plain.model))
        self._elements = elements
        # The elements are kept, so that their ids stay their own.
        self._bound: dict[tuple[object, ...], tuple[object, Bound | Probed]] = {}

    @property
    def model(self) -> LiveModel:
        """The live `MjModel`, which also has `ptr`, `name2id` and `id2name`."""
        self.plain.lent = True
        return self.plain.model

    @property
    def data(self) -> LiveData:
        """The live `MjData`, which also has `ptr`."""
        self.plain.lent = True
        return self.plain.data

    @functools.cached_property
    def named(self) -> Named:
        """`named.data.xpos["0/Thorax"]` and `named.model.geom_rgba["ground", 3] = 0`."""
        return Named(NamedFields(self, "model"), NamedFields(self, "data"))

    def bind(self, elements: object) -> Any:
        """The fields of an element of a fly or the arena, or of a list of one kind.

        An element may be of a `spec`, of `fly.model` or of `arena.root_element`.
        """
        several = isinstance(elements, Sequence) and not isinstance(
            elements, str | WholeName | Probe
        )
        listed = list(elements) if isinstance(elements, Sequence) and several else [elements]
        key = several, *(each if isinstance(each, tuple) else id(each) for each in listed)
        if key not in self._bound:
            self._bound[key] = listed, self._bind(listed, several)
        return self._bound[key][1]

    def name2id(self, name: str, object_type: str | int) -> int:
        """As `model.name2id`."""
        return self.plain.model.name2id(name, object_type)

    def id2name(self, object_id: int, object_type: str | int) -> str:
        """As `model.id2name`."""
        return self.plain.model.id2name(object_id, object_type)

    def render(
        self,
        height: int = 240,
        width: int = 320,
        camera_id: int | str = -1,
        *,
        depth: bool = False,
        segmentation: bool = False,
        **of_opengl: object,
    ) -> Array:
        """`PhysicsCamera(physics, height, width, camera_id).render(...)`."""
        if of_opengl:
            raise TypeError(
                f"render() takes no {min(of_opengl)!r}, since it does not use OpenGL: for that, "
                "use mujoco.Renderer(physics.model) with physics.data"
            )
        camera = PhysicsCamera(self, height, width, camera_id)
        return camera.render(depth=depth, segmentation=segmentation)

    def forward(self) -> None:
        """Compute poses and forces again for the present state."""
        self.plain.forward()

    def time(self) -> float:
        """Seconds since the reset."""
        return self.plain.data.time

    def timestep(self) -> float:
        """Seconds in a step."""
        return self.plain.model.opt.timestep

    def __getattr__(self, name: str) -> NoReturn:
        advice = _INSTEAD.get(name, "call MuJoCo's functions on physics.model and physics.data")
        raise AttributeError(f"physics has no {name!r}: {advice}")

    def __reduce__(self) -> tuple[object, ...]:
        """Its `Simulation` carries the state."""
        return Physics, (self.plain.model, self._elements)

    def _bind(self, listed: list[Any], several: bool) -> Bound | Probed:
        if listed and all(isinstance(each, Probe) for each in listed):
            return Probed(self.plain, listed)
        return Bound(self, list(map(self._elements.find, listed)), several)


class PhysicsCamera:
    """One view of a simulation, like `dm_control.mujoco.Camera` but with no OpenGL.

    Args:
        height, width: In pixels.
        camera_id: A camera's name or number, or -1 for a view that follows the fly.
    """

    def __init__(
        self, physics: Physics, height: int = 240, width: int = 320, camera_id: int | str = -1
    ) -> None:
        self.height = height
        self.width = width
        self._plain = physics.plain
        names = names_in(self._plain.model, "camera")
        if not isinstance(camera_id, str):
            camera_id = [*names, ""][integer("camera_id", camera_id, -1, len(names) - 1)]
        self._name = camera_id

    @property
    def matrix(self) -> Array:
        """`x, y, z = matrix @ [*point, 1]` puts a point at the column `x / z` and row `y / z`."""
        model = self._plain.model
        camera = self._plain.sensed().camera(find_camera(model, self._named("matrix")))
        focal = self.height / 2 / math.tan(math.radians(model.cam_fovy[camera.id]) / 2)
        lens = [[-focal, 0, (self.width - 1) / 2], [0, focal, (self.height - 1) / 2], [0, 0, 1]]
        return lens @ camera.xmat.reshape(3, 3).T @ np.column_stack([np.eye(3), -camera.xpos])

    def render(self, *, depth: bool = False, segmentation: bool = False) -> Array:
        """`(height, width, 3)` uint8 colours, unless one of these is asked for.

        Args:
            depth: `(height, width)` distances from the camera's plane, mm.
            segmentation: `(height, width, 2)`: a geom's id and `mjOBJ_GEOM`, or -1 for nothing.
        """
        if depth and segmentation:
            raise ValueError("ask for depth or for segmentation, one at a time")
        plain = self._plain
        source = Single(plain.model, plain.sensed())
        if not (self._name or depth or segmentation):
            return Picture(source, width=self.width, height=self.height).render()
        name = self._named("such a picture")
        camera = plain.pictures.camera(name, self.width, self.height, white_sky=True)
        if segmentation:
            geoms = camera.segmentation()[0]
            return np.dstack([geoms, np.where(geoms < 0, -1, mujoco.mjtObj.mjOBJ_GEOM.value)])
        return camera.depth()[0] if depth else camera.rgb()[0]

    def _named(self, what: str) -> str:
        if not self._name:
            raise ValueError(f"{what} needs a camera_id, such as a Camera's or 'ann/LEye_cam'")
        return self._name
