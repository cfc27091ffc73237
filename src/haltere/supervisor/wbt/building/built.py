"""`Built`: what building a tree gives besides the `MjSpec`. And `Labels`, the names in that."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from haltere._util.checks import Array
from haltere.supervisor.declared import Declared
from haltere.supervisor.wbt.elements import Cell, Element


class Labels:
    """Gives each node a name that no other has had."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._counts = dict.fromkeys(("", "world", "viewpoint", *taken), 1)

    def of(self, element: Element, wanted: str) -> str:
        if not element.label:
            label = wanted = "".join(filter(str.isprintable, wanted))[:200]
            while label in self._counts:
                self._counts[wanted] += 1
                label = f"{wanted}#{self._counts[wanted]}"
            self._counts[label] = 1
            element.label = label
        return element.label


class NodePlace(NamedTuple):
    """A node's frame in a body. If it is that body, `outer` is its parent's frame in the next."""

    body: str
    frame: Array
    outer: Array | None = None


@dataclass
class Built:
    """All names are those of the `MjSpec`.

    Attributes:
        places: By base node.
        robots: Each robot's node, which may be a PROTO.
        devices: Each with its base node.
        lacking: For each robot, why it has no device of some name that the world gives it.
        positions: The joint whose position a field holds.
        velocities: A body's start, linear and angular, in the world's axes.
        dampings: A free body's, linear and angular, in 1/s.
        loose: The free bodies that are no robots.
        left_out: What has no effect here, with the nodes that have it.
    """

    places: dict[Element, NodePlace] = field(default_factory=dict)
    robots: dict[str, Element] = field(default_factory=dict)
    devices: list[tuple[Declared, Element]] = field(default_factory=list)
    lacking: dict[str, dict[str, str]] = field(default_factory=dict)
    positions: dict[Cell, str] = field(default_factory=dict)
    velocities: dict[str, tuple[float, ...]] = field(default_factory=dict)
    dampings: dict[str, tuple[float, float]] = field(default_factory=dict)
    loose: list[str] = field(default_factory=list)
    left_out: dict[str, dict[Element, None]] = field(default_factory=dict)

    def leave_out(self, element: Element, what: str) -> None:
        self.left_out.setdefault(what, {})[element] = None
