"""What the elements of flies and an arena are called in the model that joins them."""

from collections.abc import Sequence
from typing import NamedTuple

from haltere.fly.blueprint.blueprint import Blueprint
from haltere.fly.body import anatomy


class WholeName(NamedTuple):
    """An element by its kind and its whole name, such as `("body", "ann/Thorax")`."""

    kind: str
    name: str


class Elements:
    """The blueprints of one simulation.

    Args:
        blueprints: Each with the prefix of its names: "" for the arena, "ann/" for a fly.
    """

    def __init__(self, blueprints: Sequence[tuple[Blueprint, str]]) -> None:
        self._blueprints = blueprints

    def find(self, element: object) -> WholeName:
        """Of an element of a spec or a tree."""
        if isinstance(element, WholeName):
            return element
        for blueprint, prefix in self._blueprints:
            if blueprint.has(element):
                kind, name = blueprint.name_of(element)
                return WholeName(
                    kind, prefix + (anatomy.ROOT if prefix and name == "world" else name)
                )
        raise ValueError(
            f"{element!r:.80} is not in this simulation: pass an element of one of its flies or "
            "of its arena"
        )
