"""One thread's working memory, and the steps that several signals take in it."""

import threading
from typing import NamedTuple

import numpy as np

from kithrec.kernels.jit import Array, helper, subroutine
from kithrec.kernels.lanes import LANES, aligned_zeros, larger, load, prefetch, splat, store, total
from kithrec.kernels.structs import struct
from kithrec.models.ensemble.network import HIDDEN
from kithrec.models.ensemble.shared.histories import Interactions
from kithrec.models.ensemble.shared.state import KNOWN_FROM, PEOPLE, PeopleView, SharedView
from kithrec.models.ensemble.tally import ONE, STEPS, TINY, ZERO, Tally, add, entries, select, size_of, slot_of

MAX_CANDIDATES = 1024
MAX_SEEDS = 256  # The person's latest items, which are all that most signals read.
MAX_PEER_ITEMS = 160  # Of each neighbour or friend.
MAX_ANCHORS = 16
AHEAD = 24  # How many turns early a short loop asks the cache for a row.
ALL = 1 << 40  # As the most entries of a row.
IMPERSONAL_MERIT = np.float32(0.1)

SEEN, RECENT = range(2)  # The columns of `Scratch.own`. A recent like has its strength, damped by its popularity.
# The columns of `Scratch.shortlist`. A signal sets SUITS for a new item that is just the person's kind of thing.
SCORE, MERIT, SUITS, GAIN = range(4)


@struct
class Scratch(NamedTuple):
    own: Tally  # The person's items.
    shortlist: Tally  # The candidates. A merit is the sum of how highly the signals that proposed one rate it.
    spare: Tally  # For any step that clears it again.
    items: Array  # Those that are being described.
    values: Array  # A row of the signals' values for each of them.
    keys: Array
    chosen: Array
    histogram: Array
    lanes: Array  # A few rows of eight numbers, for any step.
    vectors: Array  # Rows as long as the ALS vectors, which keep their content from `read` to `describe`.
    anchors: Array
    # The rest is for the network.
    weights: Array  # The person's own.
    best: Array  # 1 over the largest size of each column on the shortlist.
    inputs: Array
    active: Array
    logits: Array

    @classmethod
    def of(cls, codes: int, rank: int, columns: int) -> "Scratch":
        """`codes` is the largest count of users, items or features."""
        return cls(
            own=Tally.of(codes),
            shortlist=Tally.of(codes),
            spare=Tally.of(codes),
            items=np.zeros(MAX_CANDIDATES, np.int32),
            values=aligned_zeros(MAX_CANDIDATES, columns + LANES),
            keys=np.zeros(codes + MAX_CANDIDATES, np.float32),
            chosen=np.zeros(MAX_CANDIDATES, np.int32),
            histogram=np.zeros(STEPS, np.int32),
            lanes=aligned_zeros(LANES, LANES),
            vectors=aligned_zeros(LANES, rank),
            anchors=aligned_zeros(rank, MAX_ANCHORS),
            weights=aligned_zeros(3, max(2 * columns, HIDDEN)),
            best=aligned_zeros(1, columns),
            inputs=aligned_zeros(MAX_CANDIDATES, 2 * columns),
            active=aligned_zeros(MAX_CANDIDATES, HIDDEN),
            logits=np.zeros(MAX_CANDIDATES, np.float32),
        )


@struct
class Work(NamedTuple):
    """All that a signal's compiled steps can reach, besides their own state and tally."""

    shared: SharedView
    people: PeopleView
    scratch: Scratch


@helper
def lateness(place: int) -> float:
    """How much a person's item counts among their latest, by its place in their row. The 13th counts a quarter."""
    return ONE / (ONE + np.float32(place / 12)) ** 2


@helper
def coming(scratch: Scratch, place: int, count: int) -> int:
    """The item to prefetch for, while the one at this place among so many is being described."""
    return int(scratch.items[min(place + AHEAD // 4, count - 1)])


@helper
def is_own(scratch: Scratch, item: int) -> bool:
    return scratch.own.slots[np.uint32(item)] > 0


@helper
def novelty(shared: SharedView, item: int) -> float:
    """1 for an item that nobody met, falling to 0 as people do."""
    return max(ONE - np.float32(shared.counts[item, PEOPLE] / KNOWN_FROM), ZERO)


@helper
def is_new(shared: SharedView, item: int) -> bool:
    """Whether nobody had met the item when it came, and only a few have since."""
    return size_of(shared.analogues.spans, item) > 0 and shared.counts[item, PEOPLE] < KNOWN_FROM


@subroutine
def recent_likes(own: Interactions, row: int) -> float:
    """The sum of the positive strengths among the person's seeds."""
    likes = ZERO
    for k in entries(own.spans, row, MAX_SEEDS):
        likes += max(own.strength[k], ZERO)
    return likes


@subroutine
def propose(scratch: Scratch, item: int, merit: float) -> None:
    """Puts the item on the shortlist. No filter is consulted, so a score never depends on one."""
    shortlist = scratch.shortlist
    if shortlist.used[0] < MAX_CANDIDATES:
        slot, shortlist.used[0] = slot_of(shortlist, shortlist.used[0], item)
        shortlist.sums[slot, MERIT] += merit


@subroutine
def rate(scratch: Scratch, tally: Tally, shares: Array) -> None:
    """Fills `keys` for the tally's slots: Σ share × sum / the largest such sum, and 0 for the person's own items."""
    keys = scratch.keys
    sums = tally.sums
    for slot in range(np.uint64(tally.used[0])):
        keys[slot] = 1
    for slot in range(1, scratch.own.used[0]):
        keys[tally.slots[scratch.own.codes[slot]]] = 0
    largest = splat(TINY)
    for slot in range(np.uint64(tally.used[0])):
        largest = larger(largest, load(sums, slot, 0) * keys[slot])
    weights = load(shares, 0, 0) / largest / total(load(shares, 0, 0))
    for slot in range(np.uint64(tally.used[0])):
        keys[slot] *= total(load(sums, slot, 0) * weights)


@subroutine
def propose_rated(scratch: Scratch, tally: Tally, quota: int) -> None:
    """Proposes the tally's items with the largest `keys`."""
    for place in range(select(scratch.keys, tally.used[0], quota, scratch.histogram, scratch.chosen)):
        slot = scratch.chosen[place]
        propose(scratch, tally.codes[slot], scratch.keys[slot])


@helper
def propose_best(scratch: Scratch, tally: Tally, shares: Array, quota: int) -> None:
    """Proposes the tally's best items. `shares` is one row: how much each of its eight sums counts."""
    rate(scratch, tally, shares)
    propose_rated(scratch, tally, quota)


@subroutine
def copy_sums(scratch: Scratch, tally: Tally, count: int, column: int) -> None:
    """Makes the tally's sums the items' values. Sums that a signal does not use are 0, and so disturb no other."""
    for c in range(count):
        sums = load(tally.sums, tally.slots[scratch.items[c]], 0)
        store(scratch.values, c, column, load(scratch.values, c, column) + sums)


@subroutine
def borrow_sums(work: Work, tally: Tally, count: int, column: int, fading: bool) -> None:
    """As `copy_sums`. A new item also gets the sums of its analogues: if `fading`, only until people have met it."""
    scratch = work.scratch
    analogues = work.shared.analogues
    copy_sums(scratch, tally, count, column)
    for c in range(count if len(analogues.index) else 0):
        borrowed = splat(0)
        for k in entries(analogues.spans, scratch.items[c], ALL):
            borrowed += load(tally.sums, tally.slots[analogues.index[k]], 0) * analogues.value[k]
        borrowed *= novelty(work.shared, scratch.items[c]) if fading else ONE
        store(scratch.values, c, column, load(scratch.values, c, column) + borrowed)


@subroutine
def with_borrowed(shared: SharedView, statistics: Array, item: int, column: int) -> float:
    """One of the item's statistics. A new item also gets its share of those of its analogues."""
    borrowed = 0.0
    for k in entries(shared.analogues.spans, item, ALL):
        borrowed += statistics[shared.analogues.index[k], column] * shared.analogues.value[k]
    return statistics[item, column] + (borrowed * novelty(shared, item) if borrowed else 0)


@helper
def prefetch_peer(shared: SharedView, user: int) -> None:
    rows = shared.interactions
    prefetch(shared.user_vectors, user)
    prefetch(rows.index, rows.spans[user, 0])
    prefetch(rows.strength, rows.spans[user, 0])
    prefetch(rows.time, rows.spans[user, 0])


@subroutine
def add_peer(work: Work, user: int, rates: Array, tally: Tally) -> None:
    """sums[item] += shares × strength / (1 + rates × age)² over the user's likes. The shares are in lanes[0]."""
    rows = work.shared.interactions
    used = tally.used[0]
    shares = load(work.scratch.lanes, 0, 0)
    fading = load(rates, 0, 0)
    now = np.float32(work.shared.now)
    for k in entries(rows.spans, user, MAX_PEER_ITEMS):
        older = ONE + fading * max(now - rows.time[k], ZERO)
        used = add(tally, used, rows.index[k], shares * max(rows.strength[k], ZERO) / (older * older))
    tally.used[0] = used


@subroutine
def propose_listed(scratch: Scratch, items: Array) -> None:
    """Proposes items that are the same for everybody. −1 is no item."""
    for item in items:
        if item >= 0 and not is_own(scratch, item):
            propose(scratch, item, IMPERSONAL_MERIT)


class _Local(threading.local):
    """Each thread's working memory. It serves every model, and grows with room to spare."""

    sizes = (0, 0, 0)
    scratch: Scratch
    tallies: list[Tally]


_local = _Local()


def scratch_for(codes: int, rank: int = LANES, columns: int = LANES) -> Scratch:
    """The calling thread's scratch. Every tally in it is clear between kernels."""
    if codes > _local.sizes[0] or rank > _local.sizes[1] or columns > _local.sizes[2]:
        _local.sizes = tuple(map(max, _local.sizes, (2 * codes + 1024, rank, columns)))  # type: ignore[assignment]
        _local.scratch = Scratch.of(*_local.sizes)
        _local.tallies = []
    return _local.scratch


def tallies_for(count: int) -> list[Tally]:
    """So many tallies of the calling thread, as large as those of its scratch."""
    _local.tallies += [Tally.of(_local.sizes[0]) for _ in range(count - len(_local.tallies))]
    return _local.tallies
