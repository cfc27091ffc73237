"""From an element back to the text of a node."""

from collections.abc import Callable
from typing import Any

import numpy as np

from haltere.supervisor.wbt.elements import Cell, Element


def text_for(element: Element, read: Callable[[Cell], Any], indent: str = "") -> str:
    """With every field, as `read` gives it."""
    if element.unreadable or element.from_mjcf:
        raise ValueError(f"the {element.kind} of {element.where} cannot be written as Webots' text")
    lines, inner = (
        [f"DEF {element.name} " * bool(element.name) + f"{element.kind} {{"],
        indent + "  ",
    )
    for name, cell in element.cells.items():
        value, many = read(cell), cell.kind.startswith("MF")
        if cell.kind.endswith("Node"):
            items = [text_for(each, read, inner) for each in value] or ["NULL"] * (not many)
        else:
            items = [_plain(each) for each in (value if many else [value])]
        lines.append(f"{inner}{name} " + (f"[ {' '.join(items)} ]" if many else items[0]))
    return "\n".join([*lines, f"{indent}}}"])


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return " ".join(map(repr, np.ravel(np.asarray(value)).tolist()))
