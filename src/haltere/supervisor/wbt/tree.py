"""`Tree`: all of a world's nodes, and how a supervisor finds them."""

from pathlib import Path

from haltere.supervisor.wbt.elements import Cell, Element, descendants
from haltere.supervisor.wbt.expanding import Expander, blank
from haltere.supervisor.wbt.library import Library
from haltere.supervisor.wbt.syntax import Parser, Written
from haltere.supervisor.wbt.tokens import Where, text_of


class Tree:
    """Call `index` after any change.

    Attributes:
        folder: That of the world's file, which relative addresses start from.
        holders: For each node, its parent and the field that it is in. A shared one has its first.
        ids: Each node's number, which it keeps.
    """

    def __init__(self, root: Element, file: Path | None) -> None:
        self.root = root
        self.folder = Path.cwd() if file is None else file.parent
        self.holders: dict[Element, tuple[Element, Cell]] = {}
        self.ids = {root: 0}
        self._library = Library(file and file.parent.parent)
        self._defined: dict[str, Written] = {}
        self._by_name: dict[str, Element] = {}
        self._by_id: dict[int, Element] = {}
        self._last_id = 0

    @classmethod
    def read(cls, file: Path) -> "Tree":
        tree = cls(blank("Group", Where(str(file), 1)), file)
        tree.root.cells["children"].value = tree.parse(text_of(file), str(file))
        tree.index()
        return tree

    def parse(self, text: str, origin: str) -> tuple[Element, ...]:
        """New nodes, which may use the world's PROTOs and DEFs."""
        parser = Parser(text, origin, self._defined)
        nodes = parser.statements()
        self._library.learn(parser, self.folder)
        self._defined = parser.defined
        return Expander(self._library).expand(nodes)

    def index(self) -> None:
        for element in descendants(self.root):
            if element.recipe:
                Expander(self._library).refresh(element)
        self.holders = {}
        self._by_name = {}
        self._enter(self.root, True)
        ids = {self.root: 0}
        for element in self.holders:
            self._last_id += element not in self.ids
            ids[element] = self.ids.get(element, self._last_id)
        self.ids = ids
        self._by_id = {number: element for element, number in ids.items()}

    def with_id(self, number: int) -> Element | None:
        return self._by_id.get(number)

    def find(self, path: str) -> Element | None:
        """The first with this DEF. In a path such as "ROBOT.ARM", each is inside the one before."""
        if path in self._by_name:
            return self._by_name[path]
        return find_inside(self.root, path) if "." in path else None

    def _enter(self, parent: Element, is_public: bool) -> None:
        """A supervisor cannot find by DEF what is private to a PROTO."""
        for cell, element in parent.held():
            if element not in self.holders:
                self.holders[element] = parent, cell
                if is_public and element.name:
                    self._by_name.setdefault(element.name, element)
                self._enter(element, is_public)
        if parent.body is not None:
            self._enter(parent.body, False)


def find_inside(parent: Element, path: str) -> Element | None:
    first, _, rest = path.partition(".")
    for _, element in parent.held():
        if element.name == first and first:
            return find_inside(element, rest) if rest else element
        if found := find_inside(element, path):
            return found
    return None
