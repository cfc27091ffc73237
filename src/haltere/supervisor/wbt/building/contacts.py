"""`ContactRules`: which geoms touch, and with what friction and bounce."""

import itertools
import math
from typing import NamedTuple

import mujoco

from haltere.supervisor.wbt.elements import Element

MAX_PAIRS = 50_000
MAX_ROBOTS = 2**12
_ALL = 2**25 - 1
_ENDLESS = 1000.0  # for a friction of -1
_IMPEDANCE = 0.99, 0.99, 0.001, 0.5, 2
SWIFTNESS = 0.4  # radians that a contact's spring turns in one step. More would gain energy.
_MOST_BOUNCE = 0.95


class Surface(NamedTuple):
    """How a body touches others.

    Attributes:
        moves: Whether forces move it.
        robot: The number of the robot that it is part of, or else 0.
        ghostly: Whether it passes through the other parts of that robot.
        rigid: The name of the body that it is fixed to, or its own.
        hinged_to: That name of the body on the other side of its joint.
    """

    material: str
    moves: bool
    robot: int
    ghostly: bool
    rigid: str
    hinged_to: str


class _Touch(NamedTuple):
    friction: float
    bounce: float


class ContactRules:
    def __init__(self, spec: mujoco.MjSpec, world: Element, timestep: float) -> None:
        self._spec = spec
        self._world = world
        self._timestep = timestep
        self._bodies: list[tuple[str, Surface, list[mujoco.MjsGeom]]] = []
        self._touches: dict[frozenset[str], _Touch] = {}
        for each in world.nodes("contactProperties", ["ContactProperties"]):
            materials = frozenset((each.base["material1"], each.base["material2"]))
            self._touches.setdefault(materials, _touch_of(each.base))

    def add(self, body: str, surface: Surface, geoms: list[mujoco.MjsGeom]) -> None:
        """Two numbers differ if one has a bit that the other lacks, in itself or its complement."""
        bits = 1 | surface.robot << 1 | (MAX_ROBOTS - 1 - surface.robot) << 13
        own = self._between(surface, surface)
        for i, geom in enumerate(geoms):
            geom.name = f"{body} bounds {i}"
            geom.group = 3
            geom.contype = bits if surface.ghostly else _ALL
            geom.conaffinity = surface.moves * (_ALL ^ bits if surface.ghostly else _ALL)
            geom.priority = surface.robot > 0
            geom.condim = 3 if own.friction else 1
            geom.friction[0] = own.friction
            geom.solref = self._spring(own.bounce)
            geom.solimp = _IMPEDANCE
        self._bodies.append((body, surface, geoms))

    def finish(self) -> None:
        """MuJoCo has no table of materials. Where its own rule would be wrong, add pairs."""
        groups: dict[tuple[str, bool], list[int]] = {}
        rigid: dict[str, list[str]] = {}
        for i, (body, surface, _) in enumerate(self._bodies):
            groups.setdefault((surface.material, surface.robot > 0), []).append(i)
            if not surface.moves:
                rigid.setdefault(surface.rigid, []).append(body)
        # MuJoCo lets the two sides of a joint touch, if one of them is fixed to the world.
        for body, surface, _ in self._bodies:
            for fixed in rigid.get(surface.hinged_to, []) if not surface.ghostly else ():
                self._spec.add_exclude(bodyname1=body, bodyname2=fixed)
        count = 0
        for left, right in itertools.combinations(groups.values(), 2):
            one, other = self._bodies[left[0]][1], self._bodies[right[0]][1]
            wanted = self._between(one, other)
            deciding = [each for each in (one, other) if each.robot] or [one, other]
            if any(self._between(each, each) != wanted for each in deciding):
                for i, j in itertools.product(left, right):
                    count = self._pair(i, j, wanted, count)

    def _pair(self, i: int, j: int, touch: _Touch, count: int) -> int:
        (_, one, geoms), (_, other, others) = self._bodies[i], self._bodies[j]
        joined = one.rigid in (other.rigid, other.hinged_to) or other.rigid == one.hinged_to
        if joined or not (one.moves or other.moves) or (one.ghostly and one.robot == other.robot):
            return count
        if (count := count + len(geoms) * len(others)) > MAX_PAIRS:
            cause = f"more than {MAX_PAIRS:,} pairs of shapes have contactProperties of their own"
            raise self._world.error(cause, "contactProperties")
        for first, second in itertools.product(geoms, others):
            pair = self._spec.add_pair(geomname1=first.name, geomname2=second.name)
            pair.condim = 3 if touch.friction else 1
            pair.friction[:2] = touch.friction
            pair.solref = self._spring(touch.bounce)
            pair.solimp = _IMPEDANCE
        return count

    def _between(self, one: Surface, other: Surface) -> _Touch:
        """A robot does not bounce, since a contact that can is too springy for wheels and feet."""
        touch = self._touches.get(frozenset((one.material, other.material)), _Touch(1.0, 0.5))
        return touch._replace(bounce=0.0) if one.robot or other.robot else touch

    def _spring(self, bounce: float) -> tuple[float, float]:
        """The `solref` of a spring that is damped to give back this share of a speed."""
        lost = -math.log(min(bounce, _MOST_BOUNCE)) if bounce else math.inf
        ratio, rate = 1 / math.hypot(1, math.pi / lost), SWIFTNESS / self._timestep
        return -(rate**2), -2 * ratio * rate


def _touch_of(properties: Element) -> _Touch:
    frictions = set(properties["coulombFriction"].tolist())
    if len(frictions) != 1:
        cause = "coulombFriction must be one number: friction cannot depend on the direction"
        raise properties.error(cause, "coulombFriction")
    if not 0 <= properties["bounce"] <= 1:
        raise properties.error("bounce is from 0 to 1", "bounce")
    friction = frictions.pop()
    return _Touch(_ENDLESS if friction < 0 else friction, properties["bounce"])
