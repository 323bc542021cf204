"""Small pieces that the stages share."""

from typing import cast

import numba
import numpy as np

from kithrec.kernels.jit import OPTIONS, Array, F, helper
from kithrec.kernels.lanes import LANES, load, splat, total

ZERO, HALF, ONE, TINY = (np.float32(each) for each in (0, 0.5, 1, 1e-12))
STEP_BITS = 18  # A step of the histogram is a 32nd of a doubling.


def stage(function: F) -> F:
    """A part of the pass. It allocates nothing, so it need not count references to its many arrays."""
    return cast(F, numba.njit(**OPTIONS | {"no_cpython_wrapper": True, "_nrt": False})(function))


def sequence(function: F) -> F:
    """A few stages in a row. It is pasted into its caller, because every level of calls compiles them again."""
    return cast(F, numba.njit(inline="always")(function))


@helper
def slot_of(slots: Array, codes: Array, used: int, code: int) -> tuple[int, int]:
    """The code's slot, and how many are then in use. It has no branch, so that cache misses overlap."""
    held = slots[np.uint32(code)]
    slot = held + used * (held == 0)
    slots[np.uint32(code)], codes[np.uint64(used)] = slot, code
    return slot, used + (held == 0)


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


@stage
def select(keys: Array, count: int, quota: int, histogram: Array, out: Array) -> int:
    """Fills `out` with the places of about the `quota` largest positive keys among so many, and returns how many.

    A histogram of the keys' leading bits finds the threshold, at a fraction of a heap's cost.
    """
    bits, top, taken = keys.view(np.int32), 0, 0
    for place in range(np.uint64(count)):
        top = max(top, bits[place])
    for step in range(len(histogram)):
        histogram[step] = 0
    least = max(top - ((len(histogram) - 1) << STEP_BITS), 1)
    for place in range(np.uint64(count)):
        if bits[place] >= least:
            histogram[np.uint64(top - bits[place]) >> np.uint64(STEP_BITS)] += 1
    last, spare = 0, quota
    while last < len(histogram) - 1 and histogram[last] < spare:
        last, spare = last + 1, spare - histogram[last]
    edge, least = top - (last << STEP_BITS), max(top - ((last + 1) << STEP_BITS) + 1, least)
    for place in range(np.uint64(count)):
        if bits[place] >= least and (bits[place] > edge or spare > 0):
            out[taken], taken, spare = place, taken + 1, spare - (bits[place] <= edge)
    return taken
