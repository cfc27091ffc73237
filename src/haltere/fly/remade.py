"""Flies and arenas hold an `MjSpec`, which does not pickle."""

import functools
from typing import Any, Self

from haltere.env.rebuild import snapshot


class Remade:
    """Pickles and copies as its constructor's arguments."""

    _arguments: tuple[Any, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        instance._arguments = snapshot(args), snapshot(kwargs)
        return instance

    def __reduce__(self) -> tuple[Any, ...]:
        args, kwargs = self._arguments
        return functools.partial(type(self), **kwargs), args
