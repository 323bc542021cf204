"""What follows what, and what is taken together.

For two items, it counts how often the second came directly after the first, soon after it, soon before it, and in one
basket with it. An update changes the counts at once.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from kithrec.core.scorer import Reason
from kithrec.data import validate
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows, sorted_by, spans_of
from kithrec.kernels.jit import Array, kernel, subroutine
from kithrec.kernels.lanes import cell, larger, load, prefetch, splat, store, total
from kithrec.kernels.runner import cut, run
from kithrec.models.ensemble.shared.histories import Events, view
from kithrec.models.ensemble.shared.state import PEOPLE, Edit, Shared
from kithrec.models.ensemble.signal import Column, Person, Signal, Source, cited, values_for
from kithrec.models.ensemble.tally import HALF, ZERO, Tally, add, clear, entries, select, size_of, slot_of
from kithrec.models.ensemble.views import SparseMatrix, SparseView, sparse_view
from kithrec.models.ensemble.workspace import AHEAD, ALL, Scratch, Work, borrow_sums, propose_best, scratch_for

ORDER = Source("order", "it follows from what you just did", "it seldom follows what you just did")
TOGETHER = Source("together", "it goes with what you just chose", "it seldom goes with what you just chose")

# These were tuned for nDCG of the next step, on films, reviews and two shops.
STEP_FADING = np.float32(0.7)  # Of a pair's count, and of a person's event as a seed, for each step between.
AGREEING_FADING = np.float32(0.8)
SLOW_FADING = np.float32(0.92)
WINDOW = 10  # Steps.
BASKET_WINDOW = 48  # The rows on each side that are read in one basket.
OLD_BASKETS = 0.25  # The share of its weight that a basket keeps for good.
BASKET_HALF_LIFE = 2.0  # In units of the Clock.
MAX_EVENTS = 32  # Of the person.
MAX_PAIRS = 640  # That a fit keeps for one item.
PROPOSED = 96
BESTSELLERS = 0.3  # The power of an item's popularity by which it counts as less similar.
SIMILARITY = 0.2  # Its share of the similarity of items.
PROPOSAL_WEIGHTS = np.array([[1, 2, 2, 1, 1, 2, 1, 0]], np.float32)  # What each column counts in proposing.

MAX_OCCURRENCES = 4096  # That a fit reads for one item, which bounds its time.
MAX_ENTRIES = 24_000_000  # Over all items, which bounds its memory.
NEXT, AFTER, BEFORE, WITH = range(4)
ROOTS = 4  # After the four counts: the root of AFTER, by which several seeds that agree beat one that is sure.
LEAST = np.float32(1e-3)  # Of a count that is more than rounding.
_FADED = (STEP_FADING ** (np.arange(2 * WINDOW + 1) / 2 - 1)).clip(max=1).astype(np.float32)  # By half steps.


@dataclass
class Order(Signal):
    name = "order"
    columns: ClassVar = {
        "next after the last": Column(ORDER),
        "after the last": Column(ORDER, relative=0.5),
        "after the last few": Column(ORDER, relative=0.5),
        "before the last few": Column(ORDER),
        "around the latest": Column(ORDER, relative=0.3),
        "in a basket with the latest": Column(TOGETHER, relative=0.5),
        "after several of the latest": Column(ORDER),
    }

    pairs: SparseMatrix  # For each item, the four counts of other items.

    @classmethod
    def fit(cls, data: Dataset, shared: Shared) -> Self | None:
        if not (data.timed or "session" in data.history):
            return None
        events = shared.events
        items = len(data.items)
        occurrences = np.bincount(events.index, minlength=items)
        quotas = np.minimum(2 * WINDOW * occurrences, MAX_PAIRS)
        quotas = np.ceil(quotas * min(1, MAX_ENTRIES / max(quotas.sum(), 1))).astype(np.int64)
        nothing = Rows.empty(items).only(value=np.empty((0, 4), np.float32))
        signs = np.ones(len(events), np.float32)
        pairs, _ = _counted(shared, events, signs, events.index, np.arange(items, dtype=np.int32), nothing, quotas)
        return cls(pairs.packed())

    @classmethod
    def memory(cls, data: Dataset) -> float:
        rows = len(data.history.index) * data.timed
        return 4.0 * rows + 40 * min(MAX_ENTRIES, MAX_PAIRS * len(data.items), 2 * WINDOW * rows)

    def fold_in(self, data: Dataset, shared: Shared, edit: Edit) -> None:
        self.pairs.grow(len(data.items))
        items, places = np.unique(edit.events.index, return_inverse=True)
        if len(items):
            room = np.minimum(2 * BASKET_WINDOW * np.bincount(places), len(items))
            quotas = self.pairs.select(items).sizes + room
            pairs, changed = _counted(shared, edit.events, edit.signs, places, items, self.pairs, quotas)
            self.pairs.replace(items[changed], pairs.select(np.flatnonzero(changed)))

    def check(self, data: Dataset, shared: Shared) -> None:
        validate.rows(self.pairs, len(data.items), len(data.items), "value")
        validate.shape(self.pairs.value, len(self.pairs.index), 4)

    def read(self, work: Work, row: int, tally: Tally) -> None:
        events = work.people.events
        scratch = work.scratch
        counts = work.shared.counts
        first = events.spans[row, 0]
        shares = scratch.lanes
        for kind in range(WITH + 2):
            store(shares, kind, 0, 0)
        for k in entries(events.spans, row, MAX_EVENTS):
            weight = (events.worth[k] > 0) / np.sqrt(np.float32(counts[events.index[k], PEOPLE] + 1))
            steps = events.step[k] - events.step[first]
            shares[NEXT, 0] = shares[AFTER, 1] = weight * (steps == 0)
            shares[AFTER, 2] = shares[BEFORE, 3] = weight * STEP_FADING**steps
            shares[AFTER, 4] = shares[BEFORE, 4] = weight * SLOW_FADING**steps
            shares[WITH, 5] = weight if events.basket[k] == 0 else shares[AFTER, 4] * HALF
            shares[ROOTS, 6] = np.sqrt(weight) * AGREEING_FADING**steps
            if weight:
                _add_pairs(self.pairs, events.index[k], shares, tally)
        for slot in range(1, tally.used[0]):
            prefetch(counts, tally.codes[min(slot + AHEAD, tally.used[0] - 1)])
            damping = np.sqrt(np.sqrt(np.float32(counts[tally.codes[slot], PEOPLE] + 1)))
            store(tally.sums, slot, 0, load(tally.sums, slot, 0) / damping)
        propose_best(scratch, tally, PROPOSAL_WEIGHTS, PROPOSED)

    def describe(self, work: Work, row: int, tally: Tally, count: int, column: int) -> None:
        borrow_sums(work, tally, count, column, True)

    def evidence(self, person: Person, item: int, source: Source) -> Reason | None:
        events = person.events
        seeds = events.index[:MAX_EVENTS]
        steps = events["step"][:MAX_EVENTS]
        if not len(seeds):
            return None
        weights = (
            (events["worth"][:MAX_EVENTS] > 0) * (seeds != item) / np.sqrt(person.shared.counts[seeds, PEOPLE] + 1)
        )
        counts = values_for(self.pairs, seeds, item) * (weights * SLOW_FADING ** (steps - steps[0]))[:, None]
        if source == TOGETHER:
            items = cited(seeds, counts[:, WITH])
            phrase = "people take it together with {items}"
        elif counts[:, AFTER].sum() > 2 * counts[:, BEFORE].sum():
            items = cited(seeds, counts[:, AFTER])
            phrase = "people go on to it from {items}"
        else:
            items = cited(seeds, counts[:, AFTER] + counts[:, BEFORE])
            phrase = "people choose it around the same time as {items}"
        return Reason(source.name, 0, phrase, items) if items else None

    def similar(self, data: Dataset, shared: Shared, item: int) -> tuple[Array, Array]:
        span = self.pairs.span(item)
        items = self.pairs.index[span]
        counts = self.pairs.value[span]
        weights = counts[:, :WITH].sum(axis=1) / (shared.counts[items, PEOPLE] + 3) ** BESTSELLERS
        return items, SIMILARITY * weights / weights.max(initial=1e-9)


@subroutine
def _add_pairs(pairs: SparseView, item: int, shares: Array, tally: Tally) -> None:
    """`shares` has a row for each of the four counts, and one for the root of the count of "after"."""
    used = tally.used[0]
    counts = pairs.value
    of_next = load(shares, NEXT, 0)
    of_after = load(shares, AFTER, 0)
    of_before = load(shares, BEFORE, 0)
    of_with, of_roots = load(shares, WITH, 0), load(shares, ROOTS, 0)
    for k in entries(pairs.spans, item, ALL):
        sums = of_next * cell(counts, k, NEXT) + of_before * cell(counts, k, BEFORE) + of_with * cell(counts, k, WITH)
        sums += of_after * cell(counts, k, AFTER) + of_roots * np.sqrt(cell(counts, k, AFTER))
        used = add(tally, used, pairs.index[k], sums)
    tally.used[0] = used


def _counted(
    shared: Shared, events: Rows, signs: Array, places: Array, items: Array, before: Rows, quotas: Array
) -> tuple[Rows, Array]:
    """The items' rows of `before` plus the events' pairs, times their row's sign, and which of those rows changed.

    `places` gives each event's place among the items. A row that did not change is left empty.
    """
    order, sizes = sorted_by(places, len(items))
    occurrences = SparseView(spans_of(sizes), order, events.owners())
    out = Rows(spans_of(quotas), np.empty(quotas.sum(), np.int32), {"value": np.empty((quotas.sum(), 4), np.float32)})
    changed = np.zeros(len(items), bool)
    most = MAX_OCCURRENCES if signs.min(initial=1) > 0 else ALL
    clock = (float(shared.clock.epoch), float(shared.clock.unit))
    given = (view(Events, events), signs, occurrences, most, items, sparse_view(before), shared.counts, *clock)

    def count(start: int, stop: int) -> None:
        scratch = scratch_for(len(shared.counts))
        _count_pairs(
            start, stop, *given, scratch, np.empty(quotas[start:stop].max(), np.int32), sparse_view(out), changed
        )

    run(count, cut(np.minimum(sizes, most) + 1, 20_000))
    return out, changed


@subroutine
def _count_around(events: Events, row: int, k: int, sign: float, recency: float, tally: Tally) -> None:
    """Counts one event's pairs. Rows of one moment have no order, and are as near as random ones would be."""
    first = max(events.spans[row, 0], k - BASKET_WINDOW)
    last = min(events.spans[row, 1], k + BASKET_WINDOW + 1)
    start = stop = k
    while start > first and (
        events.basket[start - 1] == events.basket[k] or events.step[k] - events.step[start - 1] <= WINDOW
    ):
        start -= 1
    while stop < last and (events.basket[stop] == events.basket[k] or events.step[stop] - events.step[k] <= WINDOW):
        stop += 1
    tied = basket = 0
    for other in range(start, stop):
        tied += events.step[other] == events.step[k]
        basket += events.basket[other] == events.basket[k]
    unordered = sign * HALF * _FADED[min(2 * (tied + 1) // 3, 2 * WINDOW)]
    with_it = sign * recency / np.sqrt(np.float32(basket))
    used = tally.used[0]
    sums = tally.sums
    for other in range(np.uint64(start), np.uint64(stop)):
        if events.worth[other] > 0 and events.index[other] != events.index[k]:
            slot, used = slot_of(tally, used, events.index[other])
            gap = events.step[k] - events.step[other]
            at = np.uint64(slot)
            if gap == 0:
                sums[at, NEXT] += sign / np.float32(tied)
                sums[at, AFTER] += unordered
                sums[at, BEFORE] += unordered
            elif abs(gap) <= WINDOW:
                sums[at, NEXT] += sign * (0 < gap <= 1.5)
                sums[at, AFTER if gap > 0 else BEFORE] += sign * _FADED[np.uint64(2 * abs(gap))]
            sums[at, WITH] += with_it * (events.basket[other] == events.basket[k])
    tally.used[0] = used


@kernel
def _count_pairs(
    start: int, stop: int, events: Events, signs: Array, occurrences: SparseView, most: int, items: Array,
    before: SparseView, counts: Array, epoch: float, unit: float,
    scratch: Scratch, chosen: Array, out: SparseView, changed: Array,
) -> None:  # fmt: skip
    tally, keys = scratch.spare, scratch.keys
    for place in range(start, stop):
        stride = 1 + size_of(occurrences.spans, place) // (most + 1)
        for entry in range(occurrences.spans[place, 0], occurrences.spans[place, 1], stride):
            k = occurrences.index[entry]
            row = occurrences.value[k]
            age = max(epoch - events.time[k], 0) / (unit * BASKET_HALF_LIFE)
            recency = np.float32(OLD_BASKETS + (1 - OLD_BASKETS) * 2**-age)
            if events.worth[k] > 0:
                _count_around(events, row, k, signs[row] * np.float32(stride), recency, tally)
        for slot in range(1, tally.used[0]):
            sums = load(tally.sums, slot, 0)
            changed[place] |= total(larger(sums, ZERO - sums)) > LEAST
        for k in entries(before.spans, items[place], ALL if changed[place] else 0):
            slot, tally.used[0] = slot_of(tally, tally.used[0], before.index[k])
            for kind in range(4):
                tally.sums[slot, kind] += before.value[k, kind]
        keys[0] = 0
        for slot in range(1, tally.used[0]):
            count = total(larger(load(tally.sums, slot, 0), splat(0)))
            keys[slot] = (count > LEAST) * count / np.sqrt(np.sqrt(np.float32(counts[tally.codes[slot], PEOPLE] + 1)))
        first = out.spans[place, 0]
        taken = select(keys, tally.used[0], size_of(out.spans, place), scratch.histogram, chosen)
        for entry in range(taken):
            out.index[first + entry] = tally.codes[chosen[entry]]
            for kind in range(4):
                out.value[first + entry, kind] = max(tally.sums[chosen[entry], kind], ZERO)
        out.spans[place, 1] = first + taken
        clear(tally)
