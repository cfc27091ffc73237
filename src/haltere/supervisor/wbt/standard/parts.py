"""`StandIn`, and pieces of text from which their bodies are put together.

Only numbers are written into such a text. The user's strings and nodes come in by `IS`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from haltere.supervisor.wbt.elements import Element

PLACED = "translation IS translation  rotation IS rotation  name IS name"


class StandIn(NamedTuple):
    """A PROTO's fields, and its body for an instance. An open one passes over other fields."""

    interface: str
    body: Callable[[Element], str]
    is_open: bool = False


def placed(name: str, height: float = 0) -> str:
    """The fields that `PLACED` uses."""
    return f"""SFVec3f translation 0 0 {height}  SFRotation rotation 0 0 1 0
        SFString name "{name}"  SFBool locked FALSE"""


def numbers(values: Sequence[float]) -> str:
    return " ".join(repr(float(value)) for value in values)


def at(position: Sequence[float], node: str, rotation: Sequence[float] = (0, 0, 1, 0)) -> str:
    pose = f"translation {numbers(position)} rotation {numbers(rotation)}"
    return f"Pose {{ {pose} children [ {node} ] }}"


def box(size: Sequence[float]) -> str:
    return f"Box {{ size {numbers(size)} }}"


def cylinder(radius: float, height: float) -> str:
    return f"Cylinder {{ radius {radius!r} height {height!r} }}"


def shape(geometry: str, appearance: str) -> str:
    return f"Shape {{ appearance {appearance} geometry {geometry} }}"


def paint(colour: str, roughness: float = 0.7) -> str:
    return f"PBRAppearance {{ baseColor {colour} roughness {roughness} metalness 0 }}"


def weighing(mass: float) -> str:
    """Without a mass, an object stays where it is."""
    return f"physics Physics {{ density -1 mass {mass!r} }}" if mass > 0 else ""
