"""Small pieces that the subroutines share."""

import numpy as np

from kithrec.kernels.blend.layout import SHELF, Ragged, Scratch
from kithrec.kernels.jit import Array, helper, subroutine
from kithrec.kernels.lanes import prefetch
from kithrec.kernels.top import finish, offer

ZERO, HALF, ONE, TINY = (np.float32(each) for each in (0, 0.5, 1, 1e-12))
STEP_BITS = 18  # A step of the histogram is a 32nd of a doubling.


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
def prefetch_entries(rows: Ragged, row: int) -> None:
    """The first of them."""
    prefetch(rows.index, rows.spans[row, 0])
    prefetch(rows.value, rows.spans[row, 0])


@helper
def lateness(place: int) -> float:
    """How much a person's item counts among their latest, by its place in their row."""
    return ONE / (ONE + np.float32(place / 12)) ** 2


@subroutine
def empty_heap(scratch: Scratch, heap: int, least: float) -> None:
    for place in range(SHELF):
        scratch.heaps[heap, place], scratch.keys[heap, place] = -1, least


@subroutine
def offer_to(scratch: Scratch, heap: int, code: int, key: float) -> None:
    offer(scratch.heaps, scratch.keys, heap, code, key)


@subroutine
def sort_heap(scratch: Scratch, heap: int) -> None:
    finish(scratch.heaps, scratch.keys, heap)


@helper
def _bits(key: float) -> int:
    """An integer that rises with a positive key."""
    return np.float32(key).view(np.int32)


@subroutine
def select(keys: Array, count: int, quota: int, histogram: Array, out: Array) -> int:
    """Fills `out` with the places of about the `quota` largest positive keys among so many, and returns how many.

    A histogram of the keys' leading bits finds the threshold, at a fraction of a heap's cost.
    """
    top, taken = 0, 0
    for place in range(np.uint64(count)):
        top = max(top, _bits(keys[place]))
    for step in range(len(histogram)):
        histogram[step] = 0
    least = max(top - ((len(histogram) - 1) << STEP_BITS), 1)
    for place in range(np.uint64(count)):
        bits = _bits(keys[place])
        if bits >= least:
            histogram[np.uint64(top - bits) >> np.uint64(STEP_BITS)] += 1
    last, spare = 0, quota
    while last < len(histogram) - 1 and histogram[last] < spare:
        last, spare = last + 1, spare - histogram[last]
    edge, least = top - (last << STEP_BITS), max(top - ((last + 1) << STEP_BITS) + 1, least)
    for place in range(np.uint64(count)):
        bits = _bits(keys[place])
        if bits >= least and (bits > edge or spare > 0):
            out[taken], taken, spare = place, taken + 1, spare - (bits <= edge)
    return taken
