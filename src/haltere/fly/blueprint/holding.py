"""What flies and arenas share: a blueprint, and copies that have all of their attributes."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import mujoco

from haltere.fly.blueprint.blueprint import Blueprint
from haltere.fly.blueprint.texts import GROUPS, is_tree, root_of

_DEPTH = 6  # of the lists and dicts that are searched for elements


class Modelled:
    """A pickle or a copy of it is a deep one, with every edit to its model.

    An attribute that is an element of the model becomes the same element of the copy's.
    """

    blueprint: Blueprint

    @property
    def spec(self) -> mujoco.MjSpec:
        """Its `MjSpec`, which may be edited until a simulation is made from it."""
        return self._own_blueprint().spec

    @spec.setter
    def spec(self, spec: mujoco.MjSpec) -> None:
        self.blueprint = Blueprint.of(spec)

    def __getstate__(self) -> dict[str, object]:
        return with_references(vars(self))

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def _own_blueprint(self) -> Blueprint:
        if "blueprint" not in vars(self):
            raise ValueError(
                f"{type(self).__name__} has no model: its __init__ must call super().__init__(), "
                "or set root_element"
            )
        return self.blueprint


@dataclass(frozen=True)
class _Reference:
    """It stands for a part of a model in a pickle, and is unpickled as that part."""

    owner: object
    attribute: str = ""
    element: tuple[str, str, bool] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        if self.element is None:
            return getattr, (self.owner, self.attribute)
        return _element, (self.owner, *self.element)


def with_references(value: Any, depth: int = _DEPTH) -> Any:
    """`value` in a form that pickles. A list or dict is the same one unless it holds an element."""
    if type(value) in (list, tuple, dict):
        items = list(value.values() if type(value) is dict else value) if depth else []
        changed = [with_references(item, depth - 1) for item in items]
        if all(new is old for new, old in zip(changed, items, strict=True)):
            return value
        return (
            dict(zip(value, changed, strict=True)) if type(value) is dict else type(value)(changed)
        )
    if isinstance(value, mujoco.MjSpec):
        return _Reference(Blueprint.of(value), "spec")
    in_tree = is_tree(value)
    if in_tree and value.tag == "mujoco":
        return _Reference(Blueprint.of(value), "tree")
    if in_tree and value.is_removed:
        return None
    if in_tree and value.tag != "body" and value.spec.namespace not in GROUPS:
        return _unnamed(value)
    is_element = in_tree or type(value).__module__ == mujoco.MjsBody.__module__
    if is_element and (blueprint := Blueprint.around(value)) is not None:
        return _Reference(blueprint, element=(*blueprint.name_of(value), in_tree))
    return value


def _unnamed(element: Any) -> _Reference:
    """A section of a tree, such as `visual.headlight`, or an asset that is not bound."""
    if element.spec.repeated:
        place = element.spec.namespace, element.full_identifier, True
        return _Reference(Blueprint.of(root_of(element)), element=place)
    return _Reference(with_references(element.parent), element.tag)


def _element(blueprint: Blueprint, kind: str, name: str, in_tree: bool) -> object:
    return blueprint.element(kind, name, in_tree=in_tree)
