"""Eight float32s in a vector register, as a value that kernels can load, store and do arithmetic on.

It is LLVM's portable vector type, so it compiles for AVX2, SSE or NEON alike. Arrays are C-contiguous float32
matrices, and nothing checks their bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from kithrec.kernels.jit import Array, helper
from kithrec.kernels.lowering import field_of

LANES = 8
CACHE_LINE = 64

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class Lanes(types.Type):  # type: ignore[misc]
    """The vector's type in Numba."""


_lanes = Lanes("lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def whole_lanes(count: int) -> int:
    """The least multiple of LANES that holds this many."""
    return -(-count // LANES) * LANES


def aligned_zeros(rows: int, width: int) -> Array:
    """A float32 matrix that starts on a cache line, so that no vector straddles two."""
    buffer = np.zeros(rows * width + CACHE_LINE // 4, np.float32)
    start = -buffer.ctypes.data % CACHE_LINE // 4
    return buffer[start : start + rows * width].reshape(rows, width)


def _is_matrix(kind: Any) -> bool:
    return isinstance(kind, types.Array) and (kind.dtype, kind.ndim, kind.layout) == (types.float32, 2, "C")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data, shape = (field_of(context, builder, signature.args[0], values[0], name) for name in ("data", "shape"))
    row, column = (context.cast(builder, values[place], signature.args[place], types.intp) for place in (1, 2))
    start = builder.gep(data, [builder.mul(row, builder.extract_value(shape, 1))])
    return builder.gep(start, [column])


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@_intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + 8]."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, values), _VECTOR.as_pointer())
        return builder.load(address, align=4, typ=_VECTOR)

    return (_lanes(matrix, row, column), build) if _is_matrix(matrix) else None


@_intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """matrix[row, column : column + 8] = value."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), _VECTOR.as_pointer())
        builder.store(_as_lanes(context, builder, values[3], value), address, align=4)

    return (types.void(matrix, row, column, value), build) if _is_matrix(matrix) else None


@_intrinsic
def cell(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column], without the test for negative indices."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values))

    return (types.float32(matrix, row, column), build) if _is_matrix(matrix) else None


@_intrinsic
def prefetch(typing: Any, array: Any, row: Any) -> Any:
    """Starts to bring array[row] into the cache. The array may be of any type, and the row out of range."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        held, word = context.make_array(array)(context, builder, values[0]), ir.IntType(32)
        size = builder.extract_value(held.strides, 0)
        start = builder.mul(context.cast(builder, values[1], row, types.intp), size)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        with cgutils.for_range_slice(builder, start, builder.add(start, size), size.type(CACHE_LINE)) as (offset, _):
            address = builder.gep(builder.bitcast(held.data, cgutils.voidptr_t), [offset])
            builder.call(fetch, [address, word(0), word(3), word(1)])  # To be read, at every level, as data.

    return types.void(array, row), build


@_intrinsic
def splat(typing: Any, number: Any) -> Any:
    """The number in every lane."""
    return _lanes(number), lambda context, builder, _, values: _as_lanes(context, builder, values[0], number)


@_intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        summed = values[0]
        for step in (4, 2, 1):
            partners = ir.VectorType(ir.IntType(32), LANES)([lane ^ step for lane in range(LANES)])
            summed = builder.fadd(summed, builder.shuffle_vector(summed, summed, partners))
        return builder.extract_element(summed, ir.IntType(32)(0))

    return types.float32(_lanes), build


@_intrinsic
def root(typing: Any, value: Any) -> Any:
    """The square root of each lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32"), values)

    return _lanes(_lanes), build


@_intrinsic
def larger(typing: Any, left: Any, right: Any) -> Any:
    """The larger of the two in each lane."""
    return _lanes(_lanes, _lanes), lambda _, builder, __, both: builder.select(builder.fcmp_ordered(">", *both), *both)


def _define(instruction: str, operation: Any) -> None:
    """Gives an operator its meaning on two vectors, or on a vector and a number."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        both = (_as_lanes(context, builder, *each) for each in zip(values, signature.args, strict=True))
        return getattr(builder, instruction)(*both, flags=("contract", "nsz"))

    type_callable(operation)(lambda _: lambda left, right: _lanes if _lanes in (left, right) else None)
    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(operation, *kinds)(build)


for _instruction, _name in {"fadd": "add", "fsub": "sub", "fmul": "mul", "fdiv": "truediv"}.items():
    _define(_instruction, getattr(operator, _name))
    _define(_instruction, getattr(operator, f"i{_name}"))


@helper
def product(left: Array, row: int, right: Array, other: int) -> float:
    """left[row] · right[other], over the width of `right`."""
    sums = splat(0)
    for d in range(0, right.shape[1], LANES):
        sums += load(left, row, d) * load(right, other, d)
    return total(sums)
