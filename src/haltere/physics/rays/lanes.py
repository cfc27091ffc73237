"""Sixteen float32 numbers that a kernel treats as one, in the processor's SIMD registers.

LLVM turns only straight loops into SIMD (see `simd`). Walking a tree is no such loop, so this file
gives Numba a type of its own. In a kernel, `Lanes` take arithmetic and comparisons as a NumPy array
of 16 would, and a number among them stands for 16 copies. LLVM uses as many registers as the
processor needs: one with AVX-512, two with AVX2 and four on Arm.
"""

import operator
from collections.abc import Callable
from typing import TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from haltere._util.checks import Array
from haltere.physics.rays.simd import Typed, Values

LANES = 16
Lanes: TypeAlias = Array
Mask: TypeAlias = Array
"""What a comparison of `Lanes` gives. It takes `&` and `|`."""
Operand: TypeAlias = Lanes | float | np.float32
Vector: TypeAlias = tuple[Lanes, Lanes, Lanes]
Point: TypeAlias = tuple[Operand, Operand, Operand]
Index: TypeAlias = tuple[int, ...]
Function = TypeVar("Function", bound=Callable[..., object])

_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    """What Numba calls `Lanes` and `Mask`."""


_LANES, _MASK = _VectorType("Lanes"), _VectorType("Mask")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: object, kind: types.Type) -> None:
        held = _FLOATS if kind == _LANES else ir.VectorType(ir.IntType(1), LANES)
        super().__init__(manager, kind, held)


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it, so that lanes stay in their registers."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


def _define(
    function: Callable[..., object],
    result: types.Type,
    write: Callable[..., ir.Value],
    *,
    count: int = 2,
    of: types.Type | None = _LANES,
) -> None:
    """Tell Numba that `write(builder, *arguments)` writes the code of `function`.

    The call has `count` arguments. One at least must be `of` that type, if it is given.
    """

    def fitting(*given: types.Type) -> types.Type | None:
        known = all(isinstance(kind, _VectorType | types.Number | types.Boolean) for kind in given)
        return result if known and (of is None or of in given) else None

    typers = [lambda a: fitting(a), lambda a, b: fitting(a, b), lambda a, b, c: fitting(a, b, c)]
    type_callable(function)(lambda context: typers[count - 1])

    def generate(
        context: BaseContext, builder: ir.IRBuilder, call: Signature, values: Values
    ) -> ir.Value:
        given = zip(values, call.args, strict=True)
        return write(builder, *(_widened(context, builder, *each) for each in given))

    forms = [[_VectorType] * count]
    if count == 2:
        forms += [[_VectorType, types.Number], [types.Number, _VectorType]]
    for form in forms if of is not None else [[types.Any] * count]:
        lower_builtin(function, *form)(generate)


def _widened(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, kind: types.Type
) -> ir.Value:
    if isinstance(kind, _VectorType):
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _builtin(name: str) -> Callable[..., ir.Value]:
    def write(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        form = ir.FunctionType(_FLOATS, [_FLOATS] * len(values))
        function = cgutils.get_or_insert_function(builder.module, form, f"llvm.{name}.v{LANES}f32")
        return builder.call(function, values)

    return write


def _comparison(sign: str) -> Callable[..., ir.Value]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _keeping(sign: str) -> Callable[..., ir.Value]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


def _any_set(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    bits = builder.bitcast(mask, ir.IntType(LANES))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


# These say what each function means. In a kernel, the code that `_define` is given runs instead.


def filled(value: Operand) -> Lanes:
    return np.full(LANES, value, np.float32)


def choose(mask: Mask, yes: Operand, no: Operand) -> Lanes:
    return np.where(mask, yes, no)


def lesser(a: Operand, b: Operand) -> Lanes:
    """If either is NaN, this and `greater` give `b`."""
    return np.where(a < b, a, b)


def greater(a: Operand, b: Operand) -> Lanes:
    return np.where(a > b, a, b)


def fused(a: Operand, b: Operand, c: Operand) -> Lanes:
    """One instruction, where the processor has it."""
    return np.add(a * b, c)


def root(a: Lanes) -> Lanes:
    return np.sqrt(a)


def floor(a: Lanes) -> Lanes:
    return np.floor(a)


def some(mask: Mask) -> bool:
    return bool(mask.any())


_define(operator.add, _LANES, ir.IRBuilder.fadd)
_define(operator.sub, _LANES, ir.IRBuilder.fsub)
_define(operator.mul, _LANES, ir.IRBuilder.fmul)
_define(operator.truediv, _LANES, ir.IRBuilder.fdiv)
_define(operator.neg, _LANES, ir.IRBuilder.fneg, count=1)
_define(abs, _LANES, _builtin("fabs"), count=1)
_define(operator.lt, _MASK, _comparison("<"))
_define(operator.le, _MASK, _comparison("<="))
_define(operator.gt, _MASK, _comparison(">"))
_define(operator.ge, _MASK, _comparison(">="))
_define(operator.eq, _MASK, _comparison("=="))
_define(operator.and_, _MASK, ir.IRBuilder.and_, of=_MASK)
_define(operator.or_, _MASK, ir.IRBuilder.or_, of=_MASK)
_define(filled, _LANES, lambda builder, value: value, count=1, of=None)
_define(choose, _LANES, ir.IRBuilder.select, count=3, of=None)
_define(lesser, _LANES, _keeping("<"), of=None)
_define(greater, _LANES, _keeping(">"), of=None)
_define(fused, _LANES, _builtin("fmuladd"), count=3, of=None)
_define(root, _LANES, _builtin("sqrt"), count=1)
_define(floor, _LANES, _builtin("floor"), count=1)
_define(some, types.boolean, _any_set, count=1, of=_MASK)


def _address(
    context: BaseContext, builder: ir.IRBuilder, call: Signature, values: Values
) -> ir.Value:
    kind, index = call.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index, strict=True)
    at = [context.cast(builder, value, own, types.intp) for value, own in parts]
    first = cgutils.get_item_pointer(context, builder, kind, array, at)
    return builder.bitcast(first, _FLOATS.as_pointer())


def _holds_lanes(array: types.Array, index: types.BaseTuple) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C" and array.ndim == len(index))


def _load(typing: Context, array: types.Type, index: types.Type) -> Typed | None:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, call: Signature, values: Values
    ) -> ir.Value:
        return builder.load(_address(context, builder, call, values), align=4, typ=_FLOATS)

    return (_LANES(array, index), generate) if _holds_lanes(array, index) else None


def _store(typing: Context, array: types.Type, index: types.Type, new: types.Type) -> Typed | None:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, call: Signature, values: Values
    ) -> ir.Value:
        builder.store(values[2], _address(context, builder, call, values), align=4)
        return context.get_dummy_value()

    return (types.none(array, index, _LANES), generate) if _holds_lanes(array, index) else None


load: Callable[[Array, Index], Lanes] = intrinsic(_load)
"""The 16 numbers of a contiguous float32 array that begin at an index."""

store: Callable[[Array, Index, Lanes], None] = intrinsic(_store)


@inlined
def store_where(mask: Mask, array: Array, index: Index, new: Lanes) -> None:
    # Without the zero, LLVM would make a masked store, which is several times slower on AMD.
    store(array, index, choose(mask, new, load(array, index) + 0))


@inlined
def load_three(array: Array, e: int, t: int, row: int, k: int) -> Vector:
    """From three rows of a tile, such as `DIRECTION`."""
    x = load(array, (e, t, row, k))
    return x, load(array, (e, t, row + 1, k)), load(array, (e, t, row + 2, k))


@inlined
def store_three(array: Array, e: int, t: int, row: int, k: int, new: Vector) -> None:
    store(array, (e, t, row, k), new[0])
    store(array, (e, t, row + 1, k), new[1])
    store(array, (e, t, row + 2, k), new[2])
