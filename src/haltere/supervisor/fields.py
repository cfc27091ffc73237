"""`FieldValues`: Webots' getters and setters for each type of field that holds no nodes."""

from collections.abc import Sequence
from functools import partialmethod
from typing import Any

import numpy as np

from haltere._util.checks import integer
from haltere.supervisor.conventions import Partial
from haltere.supervisor.editing import Editor
from haltere.supervisor.wbt.elements import Element
from haltere.supervisor.wbt.values import WIDTHS, checked


class FieldValues(Partial):
    """An index may be negative, to count from the end."""

    __slots__ = ("_cell", "_editor", "_name", "_node")
    SF_BOOL, SF_INT32, SF_FLOAT, SF_VEC2F, SF_VEC3F = range(1, 6)
    SF_ROTATION, SF_COLOR, SF_STRING, SF_NODE = range(6, 10)
    MF_BOOL, MF_INT32, MF_FLOAT, MF_VEC2F, MF_VEC3F = range(17, 22)
    MF_ROTATION, MF_COLOR, MF_STRING, MF_NODE = range(22, 26)

    def __init__(self, editor: Editor, node: Element, name: str) -> None:
        self._editor = editor
        self._node = node
        self._name = name
        self._cell = node.cells[name]

    def getName(self) -> str:
        return self._name

    def getTypeName(self) -> str:
        return self._cell.kind

    def getType(self) -> int:
        kind = self._cell.kind
        return getattr(FieldValues, f"{kind[:2]}_{kind[2:].upper()}")

    def getCount(self) -> int:
        return len(self._items(self._cell.kind)) if self._cell.kind.startswith("MF") else -1

    name = property(getName)
    type = property(getType)
    type_name = property(getTypeName)
    count = property(getCount)

    def getSFVec3f(self) -> list[float]:
        return list(self._read("SFVec3f"))

    def getSFRotation(self) -> list[float]:
        return list(self._read("SFRotation"))

    def getSFVec2f(self) -> list[float]:
        return list(self._read("SFVec2f"))

    def getSFColor(self) -> list[float]:
        return list(self._read("SFColor"))

    def getSFFloat(self) -> float:
        return float(self._read("SFFloat"))

    def getSFInt32(self) -> int:
        return int(self._read("SFInt32"))

    def getSFBool(self) -> bool:
        return bool(self._read("SFBool"))

    def getSFString(self) -> str:
        return str(self._read("SFString"))

    def removeMF(self, index: int) -> None:
        items = self._items(self._cell.kind)
        del items[self._place(index, len(items))]
        self._write_items(items)

    def enableSFTracking(self, samplingPeriod: int) -> None:
        """Webots needs this for speed. Here every reading is live."""

    def disableSFTracking(self) -> None:
        pass

    def _set(self, kind: str, value: object) -> None:
        self._read(kind)
        self._editor.write(self._node, self._name, checked(kind, self._name, value))

    def _get_item(self, kind: str, index: int) -> Any:
        items = self._items(kind)
        return items[self._place(index, len(items))]

    def _set_item(self, kind: str, index: int, value: Any) -> None:
        items = self._items(kind)
        items[self._place(index, len(items))] = self._item(value)
        self._write_items(items)

    def _insert_item(self, kind: str, index: int, value: Any) -> None:
        items = self._items(kind)
        items.insert(self._place(index, len(items) + 1), self._item(value))
        self._write_items(items)

    setSFBool = partialmethod(_set, "SFBool")
    getMFBool = partialmethod(_get_item, "MFBool")
    setMFBool = partialmethod(_set_item, "MFBool")
    insertMFBool = partialmethod(_insert_item, "MFBool")
    setSFInt32 = partialmethod(_set, "SFInt32")
    getMFInt32 = partialmethod(_get_item, "MFInt32")
    setMFInt32 = partialmethod(_set_item, "MFInt32")
    insertMFInt32 = partialmethod(_insert_item, "MFInt32")
    setSFFloat = partialmethod(_set, "SFFloat")
    getMFFloat = partialmethod(_get_item, "MFFloat")
    setMFFloat = partialmethod(_set_item, "MFFloat")
    insertMFFloat = partialmethod(_insert_item, "MFFloat")
    setSFVec2f = partialmethod(_set, "SFVec2f")
    getMFVec2f = partialmethod(_get_item, "MFVec2f")
    setMFVec2f = partialmethod(_set_item, "MFVec2f")
    insertMFVec2f = partialmethod(_insert_item, "MFVec2f")
    setSFVec3f = partialmethod(_set, "SFVec3f")
    getMFVec3f = partialmethod(_get_item, "MFVec3f")
    setMFVec3f = partialmethod(_set_item, "MFVec3f")
    insertMFVec3f = partialmethod(_insert_item, "MFVec3f")
    setSFRotation = partialmethod(_set, "SFRotation")
    getMFRotation = partialmethod(_get_item, "MFRotation")
    setMFRotation = partialmethod(_set_item, "MFRotation")
    insertMFRotation = partialmethod(_insert_item, "MFRotation")
    setSFColor = partialmethod(_set, "SFColor")
    getMFColor = partialmethod(_get_item, "MFColor")
    setMFColor = partialmethod(_set_item, "MFColor")
    insertMFColor = partialmethod(_insert_item, "MFColor")
    setSFString = partialmethod(_set, "SFString")
    getMFString = partialmethod(_get_item, "MFString")
    setMFString = partialmethod(_set_item, "MFString")
    insertMFString = partialmethod(_insert_item, "MFString")

    def _read(self, kind: str) -> Any:
        if kind != self._cell.kind:
            raise ValueError(f"the field {self._name!r} is an {self._cell.kind}, not an {kind}")
        return self._editor.read(self._cell)

    def _items(self, kind: str) -> list[Any]:
        value = self._read(f"MF{kind[2:]}")
        if (width := WIDTHS.get(kind[2:])) is None:
            return list(value)
        return np.reshape(value, (-1, width) if width > 1 else -1).tolist()

    def _item(self, value: Any) -> Any:
        """Webots fills a short vector up with zeros, and programs leave a row's noise out."""
        kind = self._cell.kind[2:]
        if kind == "Vec3f" and isinstance(value, Sequence) and len(value) == 2:
            value = [*value, 0.0]
        return checked(f"SF{kind}", self._name, value)

    def _write_items(self, items: list[Any]) -> None:
        width = WIDTHS.get(self._cell.kind[2:])
        value = (
            tuple(items) if width is None else np.reshape(items, (-1, width) if width > 1 else -1)
        )
        self._editor.write(self._node, self._name, value)

    def _place(self, index: int, count: int) -> int:
        index = integer("an index", index, -(2**31), 2**31)
        if not -count <= index < count:
            raise IndexError(f"the field {self._name!r} has no place {index}")
        return index % count
