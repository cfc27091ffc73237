"""Fields of the model and the data, by name and by element."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Protocol

import mujoco
import numpy as np
from numpy.typing import DTypeLike

from haltere._util.checks import Array
from haltere._util.names import unknown
from haltere.physics.plain.simulation import PlainSimulation

_KINDS = {  # by the prefix of their fields, with the model's count of each
    "actuator": ("actuator", "nactuator"),
    "body": ("body", "nbody"),
    "cam": ("camera", "ncam"),
    "dof": ("joint", "njnt"),
    "geom": ("geom", "ngeom"),
    "hfield": ("hfield", "nhfield"),
    "jnt": ("joint", "njnt"),
    "light": ("light", "nlight"),
    "mat": ("material", "nmat"),
    "mesh": ("mesh", "nmesh"),
    "sensor": ("sensor", "nsensor"),
    "site": ("site", "nsite"),
    "ten": ("tendon", "ntendon"),
    "tendon": ("tendon", "ntendon"),
    "tex": ("texture", "ntex"),
}
_AXES = {3: ["x", "y", "z"], 9: [row + column for row in "xyz" for column in "xyz"]}
_POSES = {"xpos", "xquat", "xmat", "xipos", "ximat", "xanchor", "xaxis", "cvel", "subtree_com"}
_ON_DEMAND = {
    **dict.fromkeys(("cacc", "cfrc_ext", "cfrc_int"), mujoco.mj_rnePostConstraint),
    **dict.fromkeys(("subtree_linvel", "subtree_angmom"), mujoco.mj_subtreeVel),
}


class _Physics(Protocol):
    """The fields hold this and not its simulation, so that copies of them read a copy of it."""

    plain: PlainSimulation


class Bound:
    """One element's fields are live arrays. Those of several are stacked, and write through."""

    _physics: _Physics
    _plain: PlainSimulation
    _elements: Sequence[tuple[str, str]]
    _several: bool
    _views: dict[str, list[Array]]

    def __init__(
        self, physics: _Physics, elements: Sequence[tuple[str, str]], several: bool
    ) -> None:
        vars(self).update(_physics=physics, _plain=physics.plain, _views={})
        vars(self).update(_elements=elements, _several=several)
        physics.plain.lent = True

    @property
    def element_id(self) -> Array | int:
        """The id in the model, or an array of them."""
        ids = np.concatenate(self._find("id"))
        return ids if self._several else int(ids[0])

    def __reduce__(self) -> tuple[object, ...]:
        return Bound, (self._physics, self._elements, self._several)

    def __getattr__(self, field: str) -> Array:
        if field.startswith("_"):
            raise AttributeError(field)
        views = self._find(field)
        _refresh(self._plain, field)
        return _Gathered.of(views, field) if self._several else _one(views[0], field)

    def __setattr__(self, field: str, value: object) -> None:
        views = self._find(field)
        (_Gathered.of(views, field) if self._several else views[0])[...] = value

    def _find(self, field: str) -> list[Array]:
        if field not in self._views:
            elements = self._elements
            self._views[field] = [_view(self._plain, kind, name, field) for kind, name in elements]
        return self._views[field]


class NamedFields:
    """The arrays of the model or of the data, with names in place of row numbers."""

    def __init__(self, physics: _Physics, which: str) -> None:
        vars(self).update(_physics=physics, _which=which, _plain=physics.plain)
        vars(self).update(_owner=getattr(physics.plain, which))
        physics.plain.lent = True

    def __reduce__(self) -> tuple[object, ...]:
        return NamedFields, (self._physics, self._which)

    def __getattr__(self, field: str) -> Any:
        whole = getattr(self._owner, field)
        return _NamedField(self._plain, field, whole) if isinstance(whole, np.ndarray) else whole

    def __setattr__(self, field: str, value: object) -> None:
        setattr(self._owner, field, value)


class _NamedField:
    def __init__(self, plain: PlainSimulation, field: str, whole: Array) -> None:
        self._plain = plain
        self._whole = whole
        prefix, _, rest = field.partition("_")
        if prefix in _KINDS:
            self._kind = _KINDS[prefix][0]
            self._field = rest
        else:
            kinds = {"ctrl": ("actuator", "ctrl"), "sensordata": ("sensor", "data")}
            self._kind, self._field = kinds.get(
                field, ("joint" if field[0] == "q" else "body", field)
            )

    def __getitem__(self, key: object) -> Array:
        _refresh(self._plain, self._field)
        array, index = self._locate(key)
        found = array[index]
        return _one(found, self._field) if isinstance(key, str) else found

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self[:], dtype, copy=copy)

    def __len__(self) -> int:
        return len(self._whole)

    def __setitem__(self, key: object, value: object) -> None:
        array, index = self._locate(key)
        array[index] = value

    def _locate(self, key: object) -> tuple[Array, tuple[Array | slice | EllipsisType | int, ...]]:
        rows, *columns = key if isinstance(key, tuple) else (key,)
        columns = [self._column(column) for column in columns]
        if np.asarray(rows).dtype.kind != "U":
            return self._whole, (rows, *columns)
        views = [_view(self._plain, self._kind, name, self._field) for name in np.ravel(rows)]
        return _Gathered.of(views, self._field) if np.ndim(rows) else views[0], (..., *columns)

    def _column(self, column: Array) -> Array:
        if np.asarray(column).dtype.kind != "U":
            return column
        width = self._whole.shape[-1]
        names = _AXES.get(width) or (
            ["qw", "qx", "qy", "qz"] if "quat" in self._field else [*"rgba"]
        )
        for name in np.ravel(column):
            if name not in names:
                raise KeyError(unknown("column", str(name), names))
        return np.vectorize(names.index)(column)[()]


class _Gathered(np.ndarray):
    """A copy of several live arrays, which passes on what is assigned to its items."""

    _views: tuple[Array, ...] = ()

    @classmethod
    def of(cls, views: list[Array], field: str) -> "_Gathered":
        stacks = views and views[0].size > 1 and all(v.shape == views[0].shape for v in views)
        stacks = stacks and not _is_ragged(field)
        gathered: _Gathered = (
            np.stack(views) if stacks else np.concatenate(views or [np.zeros(0)])
        ).view(cls)
        gathered._views = tuple(views)
        return gathered

    def __setitem__(self, key: Any, value: object) -> None:
        super().__setitem__(key, value)
        flat = np.asarray(self).reshape(-1)
        start = 0
        for view in self._views:
            view[...] = flat[start : start + view.size].reshape(view.shape)
            start += view.size


def _is_ragged(field: str) -> bool:
    """Whether elements may have different numbers of it, which dm_control puts side by side."""
    return field in ("data", "sensordata") or (field.startswith("q") and field != "quat")


def _one(view: Array, field: str) -> Any:
    return view[0] if view.shape == (1,) and not _is_ragged(field) else view


def _view(plain: PlainSimulation, kind: str, name: str, field: str) -> Array:
    model = plain.model
    data = plain.data
    try:
        fixed = getattr(model, kind)(str(name))
    except KeyError:
        count = getattr(model, dict(_KINDS.values())[kind])
        known = [getattr(model, kind)(i).name for i in range(count)]
        raise KeyError(unknown(kind, str(name), known)) from None
    if kind == "body" and field in ("mocap_pos", "mocap_quat"):
        if fixed.mocapid[0] < 0:
            raise AttributeError(f"body {name!r} has no {field}: add it with mocap=True")
        return getattr(data, field)[fixed.mocapid[0]]
    if field == "id":
        return np.array([fixed.id])
    owners = [getattr(data, kind)(fixed.id), fixed] if hasattr(data, kind) else [fixed]
    for owner in owners:
        if isinstance(view := getattr(owner, field.removeprefix("sensor"), None), np.ndarray):
            return view
    fields = [name for owner in owners for name in dir(owner) if name[0] != "_"]
    raise AttributeError(unknown(f"field of a {kind}", field, fields))


def _refresh(plain: PlainSimulation, field: str) -> None:
    if field in _POSES:
        plain.sensed()
    elif field in _ON_DEMAND:
        _ON_DEMAND[field](plain.model, plain.data)
