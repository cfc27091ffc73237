"""`Parser`: nodes and PROTOs as they are written, before any field has a type."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from haltere._util.checks import Array
from haltere._util.names import unknown
from haltere.supervisor.wbt.tokens import Token, Where, tokens_of

MAX_DEPTH = 150
MAX_NODES = 50_000
TOO_DEEP = f"nodes are nested more deeply than the limit of {MAX_DEPTH}"
TOO_MANY = (
    f"with each USE and PROTO written out, there are more nodes than the limit of {MAX_NODES:,}"
)
_CONSTANTS = {"TRUE": True, "FALSE": False, "true": True, "false": False, "NULL": None}
_FIELD_WORDS = {"field", "vrmlField", "w3dField", "hiddenField", "deprecatedField"}
_FIELD_WORDS |= {"unconnectedField", "exposedField"}

Item: TypeAlias = "Array | str | bool | Written | None"


@dataclass(slots=True)
class Given:
    """A field's value as it is written. With `IS`, `parameter` names the PROTO's field."""

    where: Where
    items: list[Item] = field(default_factory=list)
    parameter: str | None = None


@dataclass(slots=True, eq=False)
class Written:
    """A node. A `USE` is the very same object again, and `size` counts it again."""

    kind: str
    name: str
    where: Where
    fields: dict[str, Given] = field(default_factory=dict)
    hidden: dict[str, Given] = field(default_factory=dict)
    size: int = 1


Interface: TypeAlias = dict[str, tuple[str, Given]]
"""Each field's type and default."""


@dataclass(slots=True)
class Proto:
    interface: Interface
    body: Written


class Parser:
    """One text, from start to end.

    Attributes:
        defined: What `USE` can name.
        protos: Those that the text defines.
        externs: The address of each `EXTERNPROTO`.
    """

    def __init__(self, text: str, file: str, defined: dict[str, Written] | None = None) -> None:
        self._tokens = tokens_of(text, file)
        self._next, self._after = next(self._tokens), next(self._tokens)
        self._count = 0
        self.defined = dict(defined or {})
        self.protos: dict[str, Proto] = {}
        self.externs: list[str] = []

    def statements(self) -> list[Written]:
        """Read it all, and return the nodes at the top."""
        nodes = []
        while self._next.kind != "end":
            if self._takes("IMPORTABLE") or self._is("EXTERNPROTO"):
                self._expect("word", "EXTERNPROTO")
                self.externs.append(self._expect("string", "the PROTO's address").text)
            elif self._takes("PROTO"):
                self._proto()
            else:
                nodes.append(self._node(1))
        return nodes

    def interface(self) -> Interface:
        """Fields such as `field SFFloat mass 1`, up to a bracket or the end."""
        fields: Interface = {}
        while self._next.kind not in ("]", "end"):
            if self._next.text in _FIELD_WORDS:
                self._take()
            kind = self._expect("word", "a field's type").text
            if self._next.kind == "{":
                self._skip_choices()
            name = self._expect("word", "a field's name").text
            fields[name] = kind, self._value(name, 1)
        return fields

    def _proto(self) -> None:
        name, outer = self._expect("word", "the PROTO's name").text, self.defined
        self.defined = {}
        self._expect("[", "'['")
        interface = self.interface()
        self._expect("]", "']'")
        self._expect("{", "'{'")
        self.protos[name] = Proto(interface, self._node(1))
        self._expect("}", f"'}}' at the end of the PROTO {name}")
        self.defined = outer

    def _skip_choices(self) -> None:
        """What Webots' editor offers for a field, as in `SFNode{Solid{}+, Group{}}`."""
        depth = 0
        while (token := self._take()).kind != "end":
            depth += (token.kind == "{") - (token.kind == "}")
            if not depth:
                return

    def _node(self, depth: int) -> Written:
        where = self._next.where
        if depth > MAX_DEPTH:
            raise where.error(TOO_DEEP)
        if self._takes("USE"):
            name = self._expect("word", "a name after USE").text
            if name not in self.defined:
                raise where.error(f"USE of an {unknown('DEF', name, self.defined)}")
            self._tally(self.defined[name].size, where)
            return self.defined[name]
        name = self._expect("word", "a name after DEF").text if self._takes("DEF") else ""
        node, before = Written(self._expect("word", "a node").text, name, where), self._count
        self._tally(1, where)
        self._expect("{", f"'{{' after {node.kind:.40}")
        while self._next.kind != "}":
            fields = node.hidden if self._takes("hidden") else node.fields
            wanted = f"a field's name, or '}}' to close the {node.kind:.40} of line {where.line}"
            if self._starts_node():
                raise self._next.where.error(f"expected {wanted}, but found the node {self._next}")
            key = self._expect("word", wanted).text
            fields[key] = self._value(key, depth + 1)
        self._take()
        node.size = self._count - before
        if name:
            self.defined[name] = node
        return node

    def _value(self, name: str, depth: int) -> Given:
        given = Given(self._next.where)
        if self._takes("IS"):
            given.parameter = self._expect("word", "a field's name after IS").text
            return given
        listed = self._next.kind == "["
        if listed:
            self._take()
        while not (listed and self._next.kind == "]"):
            if self._starts_node():
                given.items.append(self._node(depth))
            elif listed:
                given.items.append(self._plain(f"a value, or ']' to close {name:.40}"))
            else:
                given.items.append(self._plain(f"a value for {name:.40}"))
            # A comment can part the numbers of one value.
            if not listed and self._next.kind != "numbers":
                return given
        self._take()
        return given

    def _plain(self, wanted: str) -> Item:
        if self._next.kind == "numbers":
            return np.array(self._take().text.replace(",", " ").split(), float)
        if self._next.kind == "word" and self._next.text in _CONSTANTS:
            return _CONSTANTS[self._take().text]
        return self._expect("string", wanted).text

    def _tally(self, nodes: int, where: Where) -> None:
        self._count += nodes
        if self._count > MAX_NODES:
            raise where.error(TOO_MANY)

    def _starts_node(self) -> bool:
        opens = self._after.kind == "{" or self._next.text in ("DEF", "USE")
        return opens and self._next.kind == "word"

    def _is(self, word: str) -> bool:
        return self._next.kind == "word" and self._next.text == word

    def _takes(self, word: str) -> bool:
        return self._is(word) and bool(self._take())

    def _take(self) -> Token:
        token, self._next, self._after = self._next, self._after, next(self._tokens)
        return token

    def _expect(self, kind: str, wanted: str) -> Token:
        if self._next.kind != kind:
            raise self._next.where.error(f"expected {wanted}, but found {self._next}")
        return self._take()
