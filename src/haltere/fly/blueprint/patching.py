"""Make the same edits to a dm_control tree that were made to an `MjSpec` of it."""

from collections import Counter
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from haltere.fly.blueprint.texts import ESCAPED, ModelText, Tree, root_of

_Key = tuple[str, str, int]
"""A child's tag, its name, and how many earlier children have both."""
_ORIENTATIONS = "quat", "euler", "axisangle", "xyaxes", "zaxis"


def patch(tree: Tree, before: ModelText, after: ModelText) -> None:
    """Edit `tree` in place, so that the elements which a program holds stay its own."""
    old, new = ElementTree.fromstring(before.xml), ElementTree.fromstring(after.xml)
    _patch(tree, old, new, after)


def _patch(target: Tree, old: Element, new: Element, text: ModelText) -> None:
    if old.get("quat") != new.get("quat"):  # the tree may have the turn in another form
        target.set_attributes(**{key: None for key in _ORIENTATIONS if key in dir(target)})
    changed = [key for key in old.attrib | new.attrib if old.get(key) != new.get(key)]
    target.set_attributes(**_values({key: new.get(key) for key in changed}, text))
    olds, news = _children(old), _children(new)
    for key in reversed([key for key in olds if key not in news]):
        if target.spec.children[key[0]].repeated:
            _find(target, key).remove()
        else:  # a section such as <option>, which a tree always has
            _patch(_find(target, key), olds[key], Element(key[0]), text)
    for key, child in news.items():
        if key not in olds:
            _add(target, child, text)
        elif ElementTree.tostring(child).strip() != ElementTree.tostring(olds[key]).strip():
            _patch(_find(target, key), olds[key], child, text)


def _add(parent: Tree, child: Element, text: ModelText) -> None:
    kind = parent.spec.children[child.tag]
    if kind.repeated or (kind.on_demand and getattr(parent, child.tag) is None):
        added = parent.add(child.tag, **_values(dict(child.attrib), text))
        for grandchild in child:
            _add(added, grandchild, text)
    else:
        _patch(getattr(parent, child.tag), Element(child.tag), child, text)


def _values(attributes: dict[str, str | None], text: ModelText) -> dict[str, object]:
    """As dm_control takes them."""
    from dm_control import mjcf

    values: dict[str, object] = {}
    for key, value in attributes.items():
        if value is not None and key.startswith("file") and value in text.assets:
            stem, dot, suffix = value.rpartition(".")
            values[key] = mjcf.Asset(text.assets[value], dot + suffix, stem)
        elif value is not None and not key.startswith("file"):
            values["dclass" if key == "class" else key] = value.replace("/", ESCAPED)
        else:
            values["dclass" if key == "class" else key] = value
    # The class in which a tree's elements arrive in a spec is the tree's own default.
    return {key: value for key, value in values.items() if not str(value).startswith("tree#")}


def _children(parent: Element) -> dict[_Key, Element]:
    seen: Counter[tuple[str, str]] = Counter()
    keyed = {}
    for child in parent:
        name = child.get("class" if child.tag == "default" else "name", "")
        name = "" if name.startswith("//unnamed") else name
        keyed[child.tag, name, seen[child.tag, name]] = child
        seen[child.tag, name] += 1
    return keyed


def _find(parent: Tree, key: _Key) -> Tree:
    tag, name, index = key
    if not parent.spec.children[tag].repeated:
        return getattr(parent, tag)
    if not name:
        return [child for child in parent.get_children(tag) if not _identifier(child)][index]
    namespace = parent.spec.children[tag].namespace
    found = root_of(parent).find(namespace, name.replace("/", ESCAPED))
    if found is None and not name.endswith("/"):
        found = root_of(parent).find(namespace, name)  # in an attached model
    if found is None:
        raise ValueError(
            f"the {tag} {name!r} has been renamed or attached in the tree: edit it there"
        )
    return found


def _identifier(element: Tree) -> str | None:
    return getattr(element, element.spec.identifier) if element.spec.identifier else None
