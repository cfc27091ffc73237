"""MuJoCo's model and data, with the few names that dm_control's wrappers add to them."""

import copy
from typing import Self, SupportsIndex

import mujoco

from haltere._util.names import unknown
from haltere.physics.model.copied import CopiedModel
from haltere.physics.model.scene import names_in


class LiveModel(CopiedModel):
    """The model of a `Simulation`, which may be written to."""

    @property
    def ptr(self) -> Self:
        """dm_control's way to the `MjModel`, which is this."""
        return self

    def name2id(self, name: str, object_type: str | int) -> int:
        """The type is a word such as "geom", or a member of `mujoco.mjtObj`."""
        kind = _object_type(object_type)
        if (found := mujoco.mj_name2id(self, kind, name)) < 0:
            word = mujoco.mju_type2Str(kind)
            raise ValueError(unknown(word, name, names_in(self, word)))
        return found

    def id2name(self, object_id: int, object_type: str | int) -> str:
        """It is "" if the object has no name."""
        return mujoco.mj_id2name(self, _object_type(object_type), object_id) or ""


class LiveData(mujoco.MjData):  # type: ignore[misc]
    """An `MjData` to MuJoCo's functions. A copy or a pickle of it is a plain one."""

    @property
    def ptr(self) -> Self:
        """dm_control's way to the `MjData`, which is this."""
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return copy.copy, (copy.copy(self),)


def _object_type(given: str | int) -> int:
    if not (kind := mujoco.mju_str2Type(given) if isinstance(given, str) else int(given)):
        raise ValueError(f"unknown type of object {given!r}: give one such as 'body' or 'geom'")
    return kind
