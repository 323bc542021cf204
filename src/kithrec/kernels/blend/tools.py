"""Small pieces that the stages share."""

from typing import cast

import numba
import numpy as np

from kithrec.kernels.jit import OPTIONS, Array, F, helper
from kithrec.kernels.lanes import LANES, load, splat, store, total

ZERO, HALF, ONE, TINY = (np.float32(each) for each in (0, 0.5, 1, 1e-12))


def stage(function: F) -> F:
    """A part of the pass. It allocates nothing, so it need not count references to its many arrays."""
    return cast(F, numba.njit(**OPTIONS | {"no_cpython_wrapper": True, "_nrt": False})(function))


@helper
def slot_of(slots: Array, codes: Array, table: Array, used: int, code: int) -> tuple[int, int]:
    """The code's row of the table, which is cleared at its first use, and how many rows are then in use."""
    slot = np.int64(slots[np.uint32(code)])
    if slot == 0:
        slot, slots[np.uint32(code)], codes[np.uint64(used)] = used, used, code
        for column in range(0, table.shape[1], LANES):
            store(table, used, column, 0)
        used += 1
    return slot, used


@helper
def size_of(spans: Array, row: int) -> int:
    return int(spans[row, 1] - spans[row, 0])


@helper
def product(left: Array, row: int, right: Array, other: int) -> float:
    """Over the width of `right`."""
    sums = splat(0)
    for d in range(0, right.shape[1], LANES):
        sums += load(left, row, d) * load(right, other, d)
    return total(sums)


@helper
def lateness(place: int) -> float:
    """How much a person's item counts among their latest, by its place in their row."""
    return ONE / (ONE + np.float32(place / 12)) ** 2


@helper
def empty_heaps(heaps: Array, keys: Array) -> None:
    """Only keys above 0 will get in."""
    for row in range(len(heaps)):
        for place in range(heaps.shape[1]):
            heaps[row, place], keys[row, place] = -1, 0
