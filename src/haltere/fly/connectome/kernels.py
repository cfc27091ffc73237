"""The network's step, as a hexagonal convolution in vectors of eight cells.

Each row of the hexagon is padded to whole vectors. An eye's state is `(types, LANES)` in that
layout, with 0 where there is no cell. Rectified activity goes into a plane for each type, with
zeros all round, so that a tap is one weight and one constant offset.
"""

from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from haltere._util.checks import Array
from haltere._util.jit import kernel

WIDTH, BLOCK = 8, 8  # cells in a vector, and vectors whose sums stay in registers
VECTORS = 104
LANES, SIDE = VECTORS * WIDTH, 37  # 31 rows, and 6 of zeros that the next plane shares
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_Intrinsic = tuple[Signature, Callable[..., None]]
"""A signature, and the function that writes its code."""


def _address(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Type, array: ir.Value, index: ir.Value
) -> ir.Value:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _vector_at(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.bitcast(address, _VECTOR.as_pointer())


def _splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    first = builder.insert_element(ir.Constant(_VECTOR, None), value, ir.IntType(32)(0))
    lanes = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None)
    return builder.shuffle_vector(first, first, lanes)


def _copy_vector(
    typing: Context,
    source: types.Type,
    i: types.Type,
    target: types.Type,
    j: types.Type,
    floor: types.Type,
) -> _Intrinsic:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
    ) -> None:
        given = _address(context, builder, source, *arguments[:2])
        value = builder.load(_vector_at(builder, given), align=4)
        least = _splat(builder, arguments[4])
        value = builder.select(builder.fcmp_ordered("<", value, least), least, value)
        place = _address(context, builder, target, *arguments[2:4])
        builder.store(value, _vector_at(builder, place), align=4)

    return types.void(source, types.intp, target, types.intp, types.float32), generate


def _sum_taps(
    typing: Context,
    planes: types.Type,
    places: types.Type,
    first: types.Type,
    offsets: types.Type,
    weights: types.Type,
    start: types.Type,
    stop: types.Type,
    out: types.Type,
) -> _Intrinsic:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
    ) -> None:
        def at(argument: int, index: ir.Value) -> ir.Value:
            return _address(context, builder, signature.args[argument], arguments[argument], index)

        word = arguments[2].type
        vectors = [builder.add(arguments[2], word(k)) for k in range(BLOCK)]
        bases = [at(0, builder.load(at(1, vector))) for vector in vectors]
        sums = [cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None)) for _ in vectors]
        form = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        add = cgutils.get_or_insert_function(builder.module, form, f"llvm.fmuladd.v{WIDTH}f32")
        with cgutils.for_range(builder, arguments[6], start=arguments[5]) as loop:
            offset = builder.load(at(3, loop.index))
            weight = _splat(builder, builder.load(at(4, loop.index)))
            for base, total in zip(bases, sums, strict=True):
                seen = builder.load(_vector_at(builder, builder.gep(base, [offset])), align=4)
                builder.store(builder.call(add, [seen, weight, builder.load(total)]), total)
        for vector, total in zip(vectors, sums, strict=True):
            place = _vector_at(builder, at(7, builder.mul(vector, word(WIDTH))))
            builder.store(builder.load(total), place, align=4)

    index = types.intp
    return types.void(planes, places, index, offsets, weights, index, index, out), generate


_copy: Callable[..., None] = intrinsic(_copy_vector)
"""`target[j : j + 8] = maximum(source[i : i + 8], floor)`."""
_convolve: Callable[..., None] = intrinsic(_sum_taps)
"""Into `out`, the weighted sum of taps `start` to `stop` for `BLOCK` vectors from `first`."""


@kernel
def advance(
    states: Array,
    eyes: Array,
    frames: Array,
    planes: Array,
    lanes: Array,
    places: Array,
    starts: Array,
    offsets: Array,
    weights: Array,
    biases: Array,
    rates: Array,
    masks: Array,
    patterns: Array,
    inputs: int,
) -> None:
    """One Euler step of `states[eyes[i]]` under `frames[i]`."""
    drive, light = np.empty(LANES, np.float32), np.zeros(LANES, np.float32)
    for i in range(len(eyes)):
        state = states[eyes[i]]
        for kind in range(len(biases)):
            for v in range(VECTORS):
                _copy(
                    state,
                    kind * LANES + v * WIDTH,
                    planes,
                    kind * SIDE**2 + places[v],
                    np.float32(0),
                )
        for column in range(len(lanes)):
            light[lanes[column]] = frames[i, column]
        for kind in range(len(biases)):
            for first in range(0, VECTORS, BLOCK):
                _convolve(
                    planes, places, first, offsets, weights, starts[kind], starts[kind + 1], drive
                )
            if kind < inputs:
                for k in range(LANES):
                    drive[k] += light[k]
            own, mask, bias, rate = state[kind], masks[patterns[kind]], biases[kind], rates[kind]
            for k in range(LANES):
                own[k] += rate * mask[k] * (bias - own[k] + drive[k])


@kernel
def unpad(states: Array, columns: Array, starts: Array, sparse: Array, out: Array) -> None:
    """Copy the cells into their own order. A vector's spare lanes are overwritten by the next."""
    for i in range(len(states)):
        state, cells = states[i], out[i]
        for kind in range(len(state)):
            first = starts[kind]
            if starts[kind + 1] - first == len(sparse):
                for k in range(len(sparse)):
                    cells[first + k] = state[kind, sparse[k]]
            else:
                for v in range(VECTORS):
                    _copy(
                        state,
                        kind * LANES + v * WIDTH,
                        cells,
                        first + columns[v],
                        np.float32(-np.inf),
                    )


@kernel
def hold(
    states: Array, flies: Array, kinds: Array, levels: Array, masks: Array, patterns: Array
) -> None:
    for i in range(len(flies)):
        mask, level = masks[patterns[kinds[i]]], np.float32(levels[i])
        for eye in range(2):
            own = states[flies[i], eye, kinds[i]]
            for k in range(LANES):
                own[k] = level * mask[k]


@kernel
def oppose(states: Array, first: int, lanes: Array, out: Array) -> None:
    """T4a to T5d are the eight types from `first`."""
    ways, zero = np.empty((4, LANES), np.float32), np.float32(0)
    for i in range(len(states)):
        for way in range(4):
            on, off, both = states[i, first + way], states[i, first + 4 + way], ways[way]
            for k in range(LANES):
                both[k] = max(on[k], zero) + max(off[k], zero)
        for column, k in enumerate(lanes):
            out[0, i, column] = ways[1, k] - ways[0, k]
            out[1, i, column] = ways[2, k] - ways[3, k]
