"""`WebotsWorld`: a world's tree of nodes, and the simulation that is built from it."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import mujoco

from haltere._util.names import unknown
from haltere._util.timing import exact_steps
from haltere.supervisor.scene.carrying import Running
from haltere.supervisor.scene.sources import MjcfSource, WbtSource
from haltere.supervisor.scene.view import View
from haltere.supervisor.wbt.building.built import Built
from haltere.supervisor.wbt.elements import Element

WorldSource: TypeAlias = str | os.PathLike[str] | mujoco.MjSpec
BUILT_IN = {file.stem: file for file in sorted(Path(__file__).with_name("worlds").glob("*.xml"))}
_LOG = logging.getLogger("haltere")


def read_world(path: str | os.PathLike[str]) -> mujoco.MjSpec:
    """A Webots world's bodies, joints, shapes, lights, motors and sensors, for use in MuJoCo.

    To run its controllers, give `as_gymnasium` the path itself: an `MjSpec` has no place for them,
    nor for the settings of devices, `Damping`, or velocities at the start.
    """
    spec, built = WbtSource(Path(path).expanduser().resolve()).build()
    _list_omissions(built, set())
    return spec


class WebotsWorld:
    """Controllers never hold `model` or `data`, so each writer marks the poses as stale.

    Attributes:
        basic: The basic time step in ms, which is `substeps` physics steps.
        tree, built: The nodes, and what each has become.
        running: The present model and its state. `physics`, `model` and `data` are its own.
        devices, robots: The declared devices, and each robot's node by the name of its body.
        at_rebuild: Called when there is a new model.
        recast: Whether a robot may have come or gone, or is to have its controller restarted.
        restarts: The names of the last.
        pushed: Whether forces have been applied, which last for one basic step.
    """

    def __init__(self, source: WorldSource) -> None:
        source = _located(source)
        self.path = "" if isinstance(source, mujoco.MjSpec) else str(Path(source).resolve())
        self.is_wbt = self.path.lower().endswith(".wbt")
        self._source = WbtSource(Path(self.path)) if self.is_wbt else MjcfSource(source)
        self.tree = self._source.tree
        self.basic = self._source.basic
        self.view = View(self.tree)
        self.at_rebuild: list[Callable[[], None]] = []
        self.restarts: set[str] = set()
        self.pushed = False
        self._listed: set[str] = set()
        self._build(None)
        self.substeps = exact_steps("basicTimeStep", self.basic / 1000, self.model.opt.timestep)

    def rebuild(self) -> None:
        """Follow a change of the tree. Everything else goes on as it was."""
        self.tree.index()
        self._build(self.running)
        for call in self.at_rebuild:
            call()

    def advance(self) -> None:
        """Take the physics steps of one basic step. Raises `RuntimeError` if they diverge."""
        impacts = self.running.impacts
        if cause := self.physics.step(impacts.prepare(self.substeps) if impacts else self.substeps):
            raise RuntimeError(cause)
        if self.pushed:
            self.data.xfrc_applied[:] = 0
            self.pushed = False

    def node_of(self, body: str) -> Element | None:
        """A robot, or another node that is the body of this name."""
        named = (each for each in self.tree.holders if each.label == body)
        return self.robots.get(body) or next(named, None)

    def _build(self, before: Running | None) -> None:
        spec, built = self._source.build()
        running = Running(spec, built, is_wbt=self.is_wbt)
        if before is not None:
            running.take_over(before)
        running.physics.forward()
        self.built = built
        self.running = running
        self.physics = running.physics
        self.model = running.model
        self.data = running.data
        self.devices = [declared for declared, _ in built.devices]
        self.robots = built.robots
        self.recast = True
        self.view.follow(running)
        _list_omissions(built, self._listed)


def _list_omissions(built: Built, listed: set[str]) -> None:
    for what, elements in built.left_out.items():
        if what not in listed:
            listed.add(what)
            where, more = next(iter(elements)).where, len(elements) - 1
            others = f", and {more} more" * (more > 0)
            _LOG.warning(
                "Left out: %s (%s, line %d%s)", what, Path(where.file).name, where.line, others
            )


def _located(source: WorldSource) -> WorldSource:
    if isinstance(source, str) and not Path(source).suffix:
        if source not in BUILT_IN:
            raise ValueError(
                f"{unknown('world', source, BUILT_IN)}, or give a .wbt or an MJCF file"
            )
        return BUILT_IN[source]
    return source if isinstance(source, mujoco.MjSpec) else Path(source).expanduser()
