"""The one instruction that the stages share. Each has it compiled in, so see `layout` on caches."""

from collections.abc import Callable
from typing import Any

from numba.extending import intrinsic

F = Any
"""A float32. A plain Python number in a kernel would turn the arithmetic into float64."""


def _select(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return (yes(condition, yes, no), generate) if yes == no else None


pick: Callable[[Any, F, F], F] = intrinsic(_select)
"""`yes if condition else no`, with no branch.

From a branch, LLVM makes masked loads and stores, which are several times slower on AMD.
"""
