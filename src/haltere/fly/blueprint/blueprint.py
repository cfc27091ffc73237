"""`Blueprint`: one model, with an `MjSpec` and a dm_control tree as two ways to edit it."""

import copy
import weakref
from typing import Any

import mujoco

from haltere.fly.blueprint.patching import patch
from haltere.fly.blueprint.texts import (
    ESCAPED,
    GROUPS,
    ModelText,
    Tree,
    dropped_from,
    is_tree,
    name_everything,
    root_of,
    text_of_spec,
    text_of_tree,
)
from haltere.physics.files.loading import checked_materials

_KINDS = {getattr(mujoco, f"Mjs{kind.title().replace('Hf', 'HF')}"): kind for kind in GROUPS}
_UNBOUND = "equalities", "excludes", "frames", "keys", "numerics", "pairs", "texts"
_ALIVE: "weakref.WeakSet[Blueprint]" = weakref.WeakSet()


class Blueprint:
    """It is a plain `MjSpec` until a program asks for the tree.

    From then on the tree is the model. Edits to a spec are made to the tree too, and a spec that
    lacks some of the tree's edits gives way to a new one. So an element of either stays good for
    editing and binding, however old it is.

    Args:
        model: An `MjSpec`, or the root of a tree.
    """

    def __init__(self, model: mujoco.MjSpec | Tree) -> None:
        self._tree: Tree = model if is_tree(model) else None
        self._specs: list[mujoco.MjSpec] = [] if is_tree(model) else [model]
        self._texts: list[ModelText] = []  # of each spec, when the tree last took its edits
        self._source: ModelText | None = None  # of the tree, when the newest spec agreed with it
        self._tree_is_lent = is_tree(model)
        _ALIVE.add(self)

    @staticmethod
    def of(model: mujoco.MjSpec | Tree) -> "Blueprint":
        """An arena that takes over another's model shares its blueprint."""
        if not isinstance(model, mujoco.MjSpec) and not (is_tree(model) and model.tag == "mujoco"):
            raise ValueError(f"expected an MjSpec or an mjcf.RootElement, got {model!r:.80}")
        return next((each for each in _ALIVE if each.has(model)), None) or Blueprint(model)

    @staticmethod
    def around(element: object) -> "Blueprint | None":
        """The one that has this element, if any has."""
        if is_tree(element):
            return Blueprint.of(root_of(element))
        return next((each for each in _ALIVE if each.has(element)), None)

    @property
    def spec(self) -> mujoco.MjSpec:
        """It has all that was written to the tree until `tree` was last read."""
        if self._tree_is_lent:
            if (text := self._newer_text()) is not None:
                spec = text.to_spec()
                self._texts.append(text_of_spec(spec))
                self._specs.append(spec)
                self._source = text
            self._tree_is_lent = False
        return self._specs[-1]

    @property
    def tree(self) -> Tree:
        """An `mjcf.RootElement`. It is always the same one."""
        if self._tree is None:
            text = text_of_spec(self._specs[0])
            self._tree = text.to_tree()
            self._texts = [text]
            self._source = text_of_tree(self._tree, text.pixels)
        elif not self._tree_is_lent:
            self._take_edits()
        self._tree_is_lent = True
        return self._tree

    def finished(self) -> mujoco.MjSpec:
        """A new spec with every edit, in which everything has a name."""
        if (text := self._newer_text()) is not None:
            return text.to_spec()
        name_everything(self._specs[-1])
        spec = checked_materials(self._specs[-1])
        copied = spec.copy()
        return text_of_spec(spec).to_spec() if dropped_from(spec, copied) else copied

    def element(self, kind: str, name: str, *, in_tree: bool = False) -> Any:
        """The element with this name, of a spec or of the tree."""
        if in_tree:
            tree = self.tree
            return (
                tree.worldbody if name == "world" else tree.find(kind, name.replace("/", ESCAPED))
            )
        # Bringing a spec up to date takes far longer than a step, and any spec will do.
        found = getattr(self._specs[-1], kind)(name) if self._specs else None
        return getattr(self.spec, kind)(name) if found is None else found

    def has(self, thing: Any) -> bool:
        """Whether this is one of its specs, its tree, or an element of either."""
        if is_tree(thing):
            return self._tree is (thing if thing.tag == "mujoco" else root_of(thing))
        if type(thing) in _KINDS:
            group = GROUPS[_KINDS[type(thing)]]
            return any(each is thing for spec in self._specs for each in getattr(spec, group))
        return any(spec is thing for spec in self._specs)

    def name_of(self, element: Any) -> tuple[str, str]:
        """The kind and the name of one of its elements."""
        if not is_tree(element):
            if not element.name:
                for spec in self._specs:
                    name_everything(spec)
            return _KINDS[type(element)], element.name
        if element is self._tree.worldbody:
            return "body", "world"
        kind = "body" if element.tag == "body" else element.spec.namespace
        if kind not in GROUPS:
            raise ValueError(f"a <{element.tag}> cannot be bound; only a {', '.join(GROUPS)} can")
        if "//unnamed" in element.full_identifier:
            self._newer_text()  # which names everything in the tree
        return kind, element.full_identifier.replace(ESCAPED, "/")

    def __deepcopy__(self, memo: dict[int, Any]) -> "Blueprint":
        """An element that is met later in this copy, in whatever holder, becomes the twin's."""
        if self._tree is None:
            twin = Blueprint(self.finished())
            pairs = zip(_everything(self._specs[0]), _everything(twin.spec), strict=True)
        else:
            text = self._newer_text() or self._source
            assert text is not None
            if text.pixels or self._tree.find_all("attachment_frame"):  # dm_control copies neither
                return _from_text(text, True)
            twin = Blueprint(copy.copy(self._tree))
            ours, theirs = (_named_in(tree) for tree in (self._tree, twin.tree))
            pairs = zip(ours.values(), map(theirs.get, ours), strict=True)
        for element, its_twin in pairs:
            memo[id(element)] = its_twin
            memo.setdefault(id(memo), []).append(element)  # so that its id stays its own
        return twin

    def __reduce__(self) -> tuple[object, ...]:
        text = self._newer_text() or self._source or text_of_spec(self._specs[-1])
        return _from_text, (text, self._tree is not None)

    def _newer_text(self) -> ModelText | None:
        """The tree's text, unless the newest spec has all of it."""
        if self._tree is None:
            return None
        self._take_edits()
        pixels = {name: data for text in self._texts for name, data in text.pixels.items()}
        text = text_of_tree(self._tree, pixels)
        return None if text == self._source else text

    def _take_edits(self) -> None:
        for index, spec in enumerate(self._specs):
            if (text := text_of_spec(spec)) != self._texts[index]:
                patch(self._tree, self._texts[index], text)
                self._texts[index] = text


def _from_text(text: ModelText, had_tree: bool) -> Blueprint:
    """A tree that is read from a tree's text has the attributes that were written to it."""
    return Blueprint(text.to_tree() if had_tree and not text.pixels else text.to_spec())


def _everything(spec: mujoco.MjSpec) -> list[object]:
    return [each for group in (*GROUPS.values(), *_UNBOUND) for each in getattr(spec, group)]


def _named_in(tree: Tree) -> dict[tuple[str, str], Tree]:
    return {(kind, each.name): each for kind in GROUPS for each in tree.find_all(kind)}
