"""Arrays that grow at the end without being copied each time."""

from weakref import WeakValueDictionary

import numpy as np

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


def rows_of(array: Array, codes: Array, fill: float = 0) -> Array:
    """array[codes], with `fill` for the code -1."""
    taken = array.take(codes, 0) if len(array) else np.empty((len(codes), *array.shape[1:]), array.dtype)
    if len(codes) != 1 or codes[0] < 0:
        taken[codes < 0] = fill
    return taken


def pair_keys(rows: Array, index: Array) -> Array:
    """One sortable integer for each pair of codes."""
    return rows.astype(np.int64) << 32 | index
