"""`Blueprint`: one model, with an `MjSpec` and a dm_control tree as two ways to edit it."""

import weakref
from collections.abc import Mapping
from typing import Any

import mujoco

from haltere.fly.blueprint.patching import patch
from haltere.fly.blueprint.texts import (
    ESCAPED,
    GROUPS,
    ModelText,
    Tree,
    is_tree,
    name_everything,
    root_of,
    text_of_spec,
    text_of_tree,
)
from haltere.physics.files.loading import checked_materials

_KINDS = {getattr(mujoco, f"Mjs{kind.title()}"): kind for kind in GROUPS}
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
        return checked_materials(self._specs[-1]).copy()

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
            return thing is self._tree or root_of(thing) is self._tree
        if type(thing) in _KINDS:
            group = GROUPS[_KINDS[type(thing)]]
            return any(each is thing for spec in self._specs for each in getattr(spec, group))
        return any(spec is thing for spec in self._specs)

    def name_of(self, element: Any) -> tuple[str, str]:
        """The kind and the name of one of its elements."""
        if not is_tree(element):
            if not element.name:
                self.finished()
            return _KINDS[type(element)], element.name
        if element is self._tree.worldbody:
            return "body", "world"
        kind = "body" if element.tag == "body" else element.spec.namespace
        if kind not in GROUPS:
            raise ValueError(f"a <{element.tag}> cannot be bound; only a {', '.join(GROUPS)} can")
        if "//unnamed" in element.full_identifier:
            self.finished()
        return kind, element.full_identifier.replace(ESCAPED, "/")

    def __deepcopy__(self, memo: Mapping[int, object]) -> "Blueprint":
        return Blueprint(self.finished())

    def __reduce__(self) -> tuple[object, ...]:
        return _from_text, (self._newer_text() or text_of_spec(self._specs[-1]),)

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


def _from_text(text: ModelText) -> Blueprint:
    return Blueprint(text.to_spec())
