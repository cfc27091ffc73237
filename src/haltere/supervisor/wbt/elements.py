"""`Element`: a node of a world's tree, with every field that its kind has."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

from haltere.supervisor.wbt.syntax import MAX_DEPTH, MAX_NODES, TOO_DEEP, TOO_MANY
from haltere.supervisor.wbt.tokens import Where


@dataclass(slots=True, eq=False)
class Cell:
    """Holds a field's value. Fields that `IS` or `USE` joins share one cell.

    Attributes:
        kind: The type, such as "SFVec3f".
        where: Where the value was written, or `None` for a base node's default.
    """

    kind: str
    value: Any
    where: Where | None = None


@dataclass(slots=True, eq=False)
class Element:
    """The value of an SFNode or an MFNode is a tuple of these.

    Attributes:
        name: Its DEF.
        body: For an instance of a PROTO, the node that it stands for.
        recipe: For one of Haltere's own PROTOs, the text that `body` was made from.
        unreadable: For a node of no known kind, why it cannot be read.
        label: Its name in MuJoCo, given when it is first built, and then kept.
        from_mjcf: Whether it only stands for a part of an MJCF file.
    """

    kind: str
    name: str
    where: Where
    cells: dict[str, Cell] = field(default_factory=dict)
    body: "Element | None" = None
    recipe: str = ""
    unreadable: str = ""
    label: str = ""
    from_mjcf: bool = False

    def __getitem__(self, name: str) -> Any:
        return self.cells[name].value

    @property
    def base(self) -> "Element":
        """Itself, or the base node inside all its PROTOs."""
        element = self
        while element.body is not None:
            element = element.body
        return element

    def child(self, name: str, kinds: Container[str]) -> "Element | None":
        """The base node in an SFNode field, which must be of one of these kinds."""
        return self.nodes(name, kinds)[0].base if self[name] else None

    def nodes(self, name: str, kinds: Container[str]) -> tuple["Element", ...]:
        for element in self[name]:
            if element.base.kind not in kinds:
                raise element.misplaced(f"the {name} of a {self.kind}")
        nodes: tuple[Element, ...] = self[name]
        return nodes

    def held(self) -> Iterator[tuple[Cell, "Element"]]:
        """The nodes in its own fields."""
        for cell in self.cells.values():
            if cell.kind.endswith("Node"):
                for element in cell.value:
                    yield cell, element

    def error(self, cause: str, name: str | None = None) -> ValueError:
        """At the line of the field with this name, if that was written."""
        where = self.cells[name].where if name else None
        return (where or self.where).error(cause)

    def misplaced(self, place: str) -> ValueError:
        if self.base.unreadable:
            return self.base.error(self.base.unreadable)
        return self.error(f"a {self.kind} cannot be in {place}")

    def positive(self, name: str) -> Any:
        """A field's number or vector, which must be above 0."""
        value = self[name]
        if min(value if isinstance(value, tuple) else (value,)) <= 0:
            raise self.error(f"the {name} of a {self.kind} must be above 0, not {value}", name)
        return value


def descendants(root: Element) -> Iterator[Element]:
    """The root and all that is in it, PROTOs' bodies too, each as often as it is used.

    A PROTO can use a node that it is given many times over, so the limits are checked here again.
    """
    stack, count = [(root, 0)], 0
    while stack:
        element, depth = stack.pop()
        count += 1
        if depth > MAX_DEPTH or count > MAX_NODES:
            raise element.error(TOO_DEEP if depth > MAX_DEPTH else TOO_MANY)
        yield element
        inside = [element.body] if element.body else [each for _, each in element.held()]
        stack += [(each, depth + 1) for each in reversed(inside)]
