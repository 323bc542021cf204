"""Arrays that grow at the end without being copied each time."""

from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from kithrec.kernels.jit import Array

_buffers: WeakValueDictionary[int, Array] = WeakValueDictionary()


def front_of(buffer: Array, length: int) -> Array:
    """The first rows of a buffer, whose other rows `grown` may then use."""
    _buffers[id(buffer)] = buffer
    return buffer[:length]


def grown(array: Array, length: int, fill: float = 0) -> Array:
    """The array with at least `length` rows. Use the result in its place: the two may share memory."""
    if length <= len(array):
        return array
    buffer = _buffers.get(id(array.base))
    if buffer is None or len(buffer) < length or buffer.ctypes.data != array.ctypes.data:
        buffer = np.empty((length + length // 8 + 16, *array.shape[1:]), array.dtype)
        buffer[: len(array)] = array
    buffer[len(array) : length] = fill
    return front_of(buffer, length)


def filled(shape: int | tuple[int, ...], value: float, dtype: DTypeLike) -> Array:
    """As `np.full`, in a third of its time for the small arrays of one request."""
    array = np.empty(shape, dtype)
    array.fill(value)
    return array


def rows_of(array: Array, codes: Array, fill: float = 0) -> Array:
    """array[codes], with `fill` for the code -1."""
    lone = len(codes) == 1
    if not len(array) or (lone and codes.item() < 0):
        return filled((len(codes), *array.shape[1:]), fill, array.dtype)
    taken = array.take(codes, 0)
    if not lone:
        taken[codes < 0] = fill
    return taken


def pair_keys(rows: Array, index: Array) -> Array:
    """One sortable integer for each pair of codes."""
    return rows.astype(np.int64) << 32 | index


def distinct_keys(keys: Array) -> Array:
    """As `np.unique` for `pair_keys`, which a plain sort does several times quicker."""
    ordered = np.sort(keys)
    first = filled(len(ordered), True, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return ordered[first]
