"""A tally: eight sums for each item, user or feature that one person's pass meets, and the choice of the largest."""

import mmap
from typing import NamedTuple

import numpy as np

from kithrec.kernels.jit import Array, helper, subroutine
from kithrec.kernels.lanes import LANES, load, store
from kithrec.kernels.structs import struct

ZERO, HALF, ONE, TINY = (np.float32(each) for each in (0, 0.5, 1, 1e-12))
STEP_BITS = 18  # A step of the histogram is a 32nd of a doubling.
STEPS = 512


@struct
class Tally(NamedTuple):
    """A code that was met has a slot, which is its row of `sums`. Slot 0 stands for all others, and stays zero."""

    slots: Array
    codes: Array
    sums: Array
    used: Array  # One number: how many slots are in use.

    @classmethod
    def of(cls, codes: int) -> "Tally":
        """It has room for every code, though only the first pages of `codes` and `sums` are ever touched."""
        sums = _untouched((codes + 2) * LANES, np.float32).reshape(-1, LANES)
        return cls(np.zeros(codes, np.int32), _untouched(codes + 2, np.int32), sums, np.ones(1, np.int64))


def _untouched(count: int, dtype: type) -> Array:
    """Zeros that take no memory until they are written. `np.zeros` fills up to 32 MB when it reuses freed memory."""
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY), dtype)


@helper
def slot_of(tally: Tally, used: int, code: int) -> tuple[int, int]:
    """The code's slot, and how many are then in use, which the caller keeps. With no branch, cache misses overlap."""
    held = tally.slots[np.uint32(code)]
    slot = held + used * (held == 0)
    tally.slots[np.uint32(code)] = slot
    tally.codes[np.uint64(used)] = code
    return slot, used + (held == 0)


@helper
def add(tally: Tally, used: int, code: int, lanes: object) -> int:
    """Adds eight numbers to the code's sums. Returns how many slots are then in use."""
    slot, used = slot_of(tally, used, code)
    store(tally.sums, slot, 0, load(tally.sums, slot, 0) + lanes)
    return used


@subroutine
def clear(tally: Tally) -> None:
    for slot in range(np.uint64(1), np.uint64(tally.used[0])):
        tally.slots[np.uint32(tally.codes[slot])] = 0
        store(tally.sums, slot, 0, 0)
    tally.used[0] = 1


@helper
def size_of(spans: Array, row: int) -> int:
    return int(spans[row, 1] - spans[row, 0])


@helper
def entries(spans: Array, row: int, most: int) -> range:
    """The positions of a row's first entries. They are unsigned, which spares a test at each use as an index."""
    return range(np.uint64(spans[row, 0]), np.uint64(min(spans[row, 1], spans[row, 0] + most)))


@helper
def _bits(key: float) -> int:
    """An integer that rises with a positive key."""
    return np.float32(key).view(np.int32)


@subroutine
def select(keys: Array, count: int, quota: int, histogram: Array, out: Array) -> int:
    """Fills `out` with the places of at most `quota` of the largest positive keys among so many. Returns how many.

    A histogram of the keys' leading bits finds the threshold to within 2%, at a fraction of a heap's cost.
    """
    top = 0
    for place in range(np.uint64(count)):
        top = max(top, _bits(keys[place]))
    for step in range(STEPS):
        histogram[step] = 0
    least = max(top - ((STEPS - 1) << STEP_BITS), 1)
    for place in range(np.uint64(count)):
        bits = _bits(keys[place])
        if bits >= least:
            histogram[np.uint64(top - bits) >> np.uint64(STEP_BITS)] += 1
    last = 0
    spare = quota
    while last < STEPS - 1 and histogram[last] < spare:
        spare -= histogram[last]
        last += 1
    edge = top - (last << STEP_BITS)
    least = max(edge - (1 << STEP_BITS) + 1, least)
    taken = 0
    for place in range(np.uint64(count)):
        bits = _bits(keys[place])
        if bits >= least and (bits > edge or spare > 0):
            out[taken] = place
            taken += 1
            spare -= bits <= edge
    return taken
