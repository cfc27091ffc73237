"""A compiled model that can be read, and refuses every write.

Simulations run on a copy of the model, so a write to the one that users see would do nothing.
"""

import copy
from typing import Any, NoReturn

import mujoco
import numpy as np

from haltere.physics.model.copied import CopiedModel

_ADVICE = "use world.param(name) or world.set_param, or edit scene.spec in config()"


class FrozenModel(CopiedModel):
    """An `MjModel` to MuJoCo's functions. `copy.copy` gives one that can be edited."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        return value if name.startswith("_") else read_only(value)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        _refuse(name)


class _FrozenPart:
    """The options, a named view such as `model.body("trunk")`, or the method that gives one."""

    _part: Any

    def __init__(self, part: object) -> None:
        vars(self)["_part"] = part

    def __getattr__(self, name: str) -> object:
        value = getattr(self._part, name)
        return value if name.startswith("_") else read_only(value)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        _refuse(name)

    def __call__(self, *args: object, **kwargs: object) -> object:
        return read_only(self._part(*args, **kwargs))

    def __reduce__(self) -> tuple[object, ...]:
        return copy.copy, (copy.copy(self._part),)

    def __dir__(self) -> list[str]:
        return dir(self._part)

    def __repr__(self) -> str:
        return repr(self._part)


def lock_arrays(model: mujoco.MjModel) -> None:
    """Make its arrays read-only. That guards less than a `FrozenModel`, but copies nothing."""
    for name in dir(model):
        if not name.startswith("_") and isinstance(array := getattr(model, name), np.ndarray):
            array.flags.writeable = False


def read_only(value: object) -> Any:
    """A part of a model, in a form that cannot be written."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    elif not isinstance(value, int | float | str | bytes):
        value = _FrozenPart(value)
    return value


def _refuse(name: str) -> NoReturn:
    raise ValueError(f"the compiled model is read-only, so {name} cannot be set: {_ADVICE}")
