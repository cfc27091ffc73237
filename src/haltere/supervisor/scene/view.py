"""`View`: what a person watching the world would see, with the supervisors' labels."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from haltere._util.checks import Array
from haltere.physics.rays.source import Single
from haltere.physics.render.picture import Picture
from haltere.supervisor.scene.carrying import Running
from haltere.supervisor.wbt.building.devices import FORWARD
from haltere.supervisor.wbt.building.options import only_node
from haltere.supervisor.wbt.frames import product, quaternion
from haltere.supervisor.wbt.tree import Tree


class Label(NamedTuple):
    """`x` and `y` are of its top left, from 0 to 1. A `size` of 2 is the picture's height."""

    text: str
    x: float
    y: float
    size: float
    rgba: tuple[int, int, int, int]


class View:
    """Through a Webots world's `Viewpoint`, or an MJCF camera named "viewpoint" if there is one."""

    width, height = 640, 480

    def __init__(self, tree: Tree) -> None:
        self.labels: dict[int, Label] = {}
        self._tree = tree
        self._picture: Picture | None = None

    def follow(self, running: Running) -> None:
        self._running = running
        self._picture = None

    def render(self) -> Array:
        running = self._running
        if not self._tree.root.from_mjcf:
            self._aim()
        running.physics.posed()
        if self._picture is None:
            cameras = (running.model.camera(i).name for i in range(running.model.ncam))
            camera = "viewpoint" if "viewpoint" in cameras else None
            source = Single(running.model, running.data)
            self._picture = Picture(source, camera=camera, tiles=self._tree.root.from_mjcf)
        return self._labelled(self._picture.render())

    def _aim(self) -> None:
        """It keeps its distance from the Solid that it follows."""
        running, point = self._running, only_node(self._tree, "Viewpoint")
        camera, data = running.model.camera("viewpoint"), running.physics.posed()
        camera.pos = point["position"]
        for node in self._tree.root["children"] if point["followType"] != "None" else ():
            name = node.base.cells.get("name")
            if name and name.value == point["follow"] and node.label in running.bodies:
                camera.pos += data.body(node.label).xpos - running.start_of(node.label)[0]
                break
        camera.quat = product(quaternion(point["orientation"]), FORWARD)
        half = math.tan(min(max(point["fieldOfView"], 0.001), 3.14) / 2) * self.height / self.width
        camera.fovy = math.degrees(2 * math.atan(half))
        running.physics.stale = True

    def _labelled(self, pixels: Array) -> Array:
        if not self.labels:
            return pixels
        image = Image.fromarray(pixels).convert("RGBA")
        for _, label in sorted(self.labels.items()):
            layer = Image.new("RGBA", image.size, (*label.rgba[:3], 0))
            corner, size = (
                (label.x * self.width, label.y * self.height),
                label.size * self.height / 2,
            )
            ImageDraw.Draw(layer).text(corner, label.text, label.rgba, font_size=max(size, 1))
            image.alpha_composite(layer)
        return np.array(image.convert("RGB"))
