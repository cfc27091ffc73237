"""What it takes to have LLVM run a loop over a tile's lanes in SIMD.

Such a loop has no branch, and works on one array at constant offsets, so that LLVM can prove that
its writes do not overlap. These helpers are compiled into each stage: see `layout` on caches.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from haltere._util.checks import Array
from haltere._util.jit import kernel

F = Any
"""A float32. A plain Python number in a kernel would turn the arithmetic into float64."""
Values = Sequence[ir.Value]
Typed = tuple[Signature, Callable[..., ir.Value]]
"""What Numba wants of an intrinsic: its signature, and the function that writes its code."""


def aligned(*shape: int) -> Array:
    """An empty float32 array in which no load of eight lanes straddles two cache lines."""
    return _allocate(math.prod(shape)).reshape(shape)


@kernel
def _allocate(size: int) -> Array:
    return np.empty(size, np.float32)  # Numba aligns to 32 bytes, and NumPy to 16


def _select(
    typing: Context, condition: types.Type, yes: types.Type, no: types.Type
) -> Typed | None:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        return builder.select(*arguments)

    return (yes(condition, yes, no), generate) if yes == no else None


def _hide(typing: Context, count: types.Type) -> Typed:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        word = arguments[0].type
        same = builder.asm(ir.FunctionType(word, [word]), "", "=r,0", arguments, False)
        return builder.and_(same, word(0xFF0))

    return types.intp(types.intp), generate


pick: Callable[[object, F, F], F] = intrinsic(_select)
"""`yes if condition else no`, with no branch."""

hidden: Callable[[int], int] = intrinsic(_hide)
"""A count of lanes, a multiple of 16 below 4,096, whose value LLVM cannot see.

It unrolls a short loop of known length before it looks for SIMD, and then finds none.
"""
