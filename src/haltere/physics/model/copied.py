"""The base of the models that users are handed in place of a plain `MjModel`."""

import copy
from typing import Self, SupportsIndex

import mujoco


class CopiedModel(mujoco.MjModel):  # type: ignore[misc]
    """An `MjModel` to MuJoCo's functions. A copy or a pickle of it is a plain one."""

    @classmethod
    def of(cls, model: mujoco.MjModel) -> Self:
        made: Self = cls.__new__(cls)
        made.__setstate__(model.__getstate__())  # `MjModel` has no constructor but pickle's
        return made

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return copy.copy, (copy.copy(self),)
