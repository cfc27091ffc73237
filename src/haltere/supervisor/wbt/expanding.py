"""`Expander`: from nodes as they are written to elements, with defaults, `USE` and PROTOs."""

import functools
from dataclasses import dataclass, field
from typing import Any

from haltere._util.names import unknown
from haltere.supervisor.wbt import schema
from haltere.supervisor.wbt.elements import Cell, Element
from haltere.supervisor.wbt.hidden import apply_hidden
from haltere.supervisor.wbt.library import Library
from haltere.supervisor.wbt.standard import STANDARD
from haltere.supervisor.wbt.syntax import (
    MAX_DEPTH,
    MAX_NODES,
    TOO_DEEP,
    TOO_MANY,
    Given,
    Interface,
    Parser,
    Written,
)
from haltere.supervisor.wbt.tokens import TemplateError, Where
from haltere.supervisor.wbt.values import read_value

_SHARED = {*schema.GEOMETRIES, *schema.LOOKS, *schema.UNDRAWN, "Shape", "Coordinate", "Physics"}
"""A `USE` of these is the same element. The rest have a place of their own, and are copied."""
_OURS = "Haltere's own PROTO"


@dataclass
class _Scope:
    """A file, or one instance of a PROTO. `blame` stands in for the lines of a text of ours."""

    parameters: dict[str, Cell] | None = None
    blame: Where | None = None
    made: dict[Written, Element] = field(default_factory=dict)


@functools.cache
def _interface(text: str) -> Interface:
    return Parser(text, _OURS).interface()


@functools.cache
def _defaults(kind: str) -> dict[str, tuple[str, Any]]:
    fields = _interface(schema.BASE_NODES[kind]).items()
    return {name: (of, read_value(of, name, given)) for name, (of, given) in fields}


@functools.lru_cache(256)
def _recipe(text: str) -> Written:
    return Parser(text, _OURS).statements()[0]


def blank(kind: str, where: Where) -> Element:
    """A base node with its defaults."""
    return Element(kind, "", where, {name: Cell(*pair) for name, pair in _defaults(kind).items()})


class Expander:
    """Expands the nodes of one text, up to the limit on their number."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._count = 0
        self._inside: list[str] = []

    def expand(self, nodes: list[Written]) -> tuple[Element, ...]:
        scope = _Scope()
        return tuple(self._element(node, scope, 1) for node in nodes)

    def refresh(self, element: Element, depth: int = 1) -> None:
        """Make the body of one of Haltere's own PROTOs, unless it suits the fields as they are."""
        text = STANDARD[element.kind].body(element)
        if text != element.recipe:
            scope = _Scope(element.cells, element.where)
            element.body = self._element(_recipe(text), scope, depth + 1)
            element.recipe = text

    def _element(self, node: Written, scope: _Scope, depth: int) -> Element:
        where, first = scope.blame or node.where, scope.made.get(node)
        self._count += 1
        if depth > MAX_DEPTH or self._count > MAX_NODES:
            raise where.error(TOO_DEEP if depth > MAX_DEPTH else TOO_MANY)
        if first is not None and first.base.kind in _SHARED:
            return first
        if node.kind in schema.BASE_NODES:
            element = blank(node.kind, where)
            self._fill(element, node, scope, depth, node.kind in schema.OPEN)
            if first is not None and node.kind in schema.POSES:  # a USE follows its DEF
                element.cells |= {k: first.cells[k] for k in ("translation", "rotation", "scale")}
        else:
            element = self._instance(node, scope, depth)
        element.name = node.name
        scope.made.setdefault(node, element)
        return element

    def _instance(self, node: Written, scope: _Scope, depth: int) -> Element:
        kind, is_ours = node.kind, scope.blame is not None
        element = Element(kind, "", scope.blame or node.where)
        try:
            proto = None if is_ours else self._library.find(kind)
        except TemplateError as error:
            element.unreadable = f"the PROTO {kind} cannot be read. Write it out plainly: {error}"
            return element
        if proto is not None:
            own = _Scope()
            self._fill(element, node, scope, depth, False, (proto.interface, own))
            if kind in self._inside:
                raise element.error(f"the PROTO {kind} contains itself")
            self._inside.append(kind)
            element.body = self._element(
                proto.body, _Scope(element.cells, made=own.made), depth + 1
            )
            self._inside.pop()
        elif kind in STANDARD:
            defaults = _interface(STANDARD[kind].interface), _Scope(blame=element.where)
            self._fill(element, node, scope, depth, STANDARD[kind].is_open, defaults)
            self.refresh(element, depth)
        else:
            element.unreadable = self._why_unknown(kind)
            return element
        apply_hidden(element, node.hidden)
        return element

    def _fill(
        self,
        element: Element,
        node: Written,
        scope: _Scope,
        depth: int,
        is_open: bool,
        defaults: tuple[Interface, _Scope] | None = None,
    ) -> None:
        """Give it the fields that are written, and for a PROTO, the defaults of the rest."""
        cells = element.cells
        if defaults is not None:
            for name, (kind, given) in defaults[0].items():
                if name in node.fields:
                    cells[name] = Cell(kind, None)
                else:
                    cells[name] = self._cell(kind, name, given, defaults[1], depth)
        written = node.fields if defaults else node.fields | node.hidden
        for name, given in written.items():
            if name in cells:
                cells[name] = self._cell(cells[name].kind, name, given, scope, depth)
            elif not is_open:
                raise given.where.error(unknown(f"field of {node.kind}:", name, cells))

    def _cell(self, kind: str, name: str, given: Given, scope: _Scope, depth: int) -> Cell:
        if given.parameter is not None:
            return _parameter(kind, name, given, scope)
        value = read_value(kind, name, given)
        if kind.endswith("Node"):
            nodes, value = value, []
            for node in nodes:
                value.append(self._element(node, scope, depth + 1))
            value = tuple(value)
        return Cell(kind, value, scope.blame or given.where)

    def _why_unknown(self, kind: str) -> str:
        if kind in schema.REFUSED:
            return f"Haltere does not simulate the node {kind}, and leaves out no physics"
        hint = unknown("node", kind, [*schema.BASE_NODES, *STANDARD]).partition("; choose")[0]
        address = self._library.address(kind)
        origin = f" Nothing is downloaded, and there is no file at {address}." if address else ""
        return (
            f"{hint.rstrip('?')}{'?' if hint.endswith('?') else '.'}{origin} It may have physics, "
            f"so it cannot be left out: take it out of the world, or save it as protos/{kind}.proto"
        )


def _parameter(kind: str, name: str, given: Given, scope: _Scope) -> Cell:
    if scope.parameters is None:
        raise given.where.error("IS can only be used in the body of a PROTO")
    if (cell := scope.parameters.get(given.parameter or "")) is None:
        raise given.where.error(unknown("field after IS:", given.parameter, scope.parameters))
    if cell.kind != kind:
        raise given.where.error(f"{name} is an {kind}, but {given.parameter} is an {cell.kind}")
    return cell
