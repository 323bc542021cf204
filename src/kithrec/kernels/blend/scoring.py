"""From signals to scores."""

from kithrec.kernels.blend import layout as at
from kithrec.kernels.blend.candidates import NEW, SPARE
from kithrec.kernels.blend.layout import Catalogue, Crowd, Network, Persons, Scratch
from kithrec.kernels.blend.signals import describe
from kithrec.kernels.blend.tools import ONE, ZERO, empty_heap, offer_to, size_of, slot_of, sort_heap
from kithrec.kernels.jit import Array, helper, kernel, subroutine
from kithrec.kernels.lanes import LANES, cell, larger, load, root, splat, store, total

NEAR, FAR = 1, 2  # The bands below the candidates: items that the pass met or that are popular, and all others.
AS_SUITED = 0.8  # A new item must match at least this share as well as the person's own likes do.


@helper
def _to_inputs(signals: Array, row: int, best: Array, person: int, scales: Array, inputs: Array) -> None:
    """Each signal twice: on a nearly logarithmic scale, ±8 (⁸√(1 + |x|) − 1), and relative to the person's best."""
    for column in range(0, at.SIGNALS, LANES):
        signal = load(signals, row, column)
        scaled = signal * load(scales, 0, column)
        square = root(ONE + larger(scaled, ZERO - scaled))
        fourth = root(square)
        store(inputs, row, column, scaled * 8 / ((ONE + square) * (ONE + fourth) * (ONE + root(fourth))))
        relative = signal * load(best, person, column)
        store(inputs, row, at.SIGNALS + column, larger(ZERO - larger(ZERO - relative, splat(-2)), splat(-2)))


@kernel
def to_inputs(signals: Array, persons: Array, best: Array, scales: Array, inputs: Array) -> None:
    for row in range(len(signals)):
        _to_inputs(signals, row, best, persons[row], scales, inputs)


@subroutine
def _evaluate(network: Network, count: int, scratch: Scratch) -> None:
    inputs, hidden, zero = scratch.inputs, network.hidden, splat(0)
    for c in range(count):
        _to_inputs(scratch.signals, c, scratch.best, 0, network.scales, inputs)
        first = second = third = fourth = score = zero
        for column in range(0, 2 * at.SIGNALS, LANES):
            score += load(inputs, c, column) * load(network.linear, 0, column)
        for column in network.used:
            value = cell(inputs, c, column)
            first, second = first + load(hidden, column, 0) * value, second + load(hidden, column, 8) * value
            third, fourth = third + load(hidden, column, 16) * value, fourth + load(hidden, column, 24) * value
        for place, units in enumerate((first, second, third, fourth)):
            score += larger(units, zero) * load(network.output, 0, place * LANES)
        scratch.scores[c] = total(score)


@helper
def is_seen(spans: Array, seen: Array, row: int, slot: int) -> bool:
    return slot <= size_of(spans, row) and seen[spans[row, 0] + slot - 1]


@subroutine
def score_candidates(network: Network, persons: Persons, row: int, scratch: Scratch) -> float:
    """Fills `best` with the reciprocals of each signal's largest size, and `kept` with scores. Returns the lowest."""
    count, signals, best, slots = scratch.counts[at.CANDIDATES], scratch.signals, scratch.best, scratch.item_slots
    for column in range(0, at.SIGNALS, LANES):
        store(best, 0, column, 1e-6)
    for c in range(count):
        seen = is_seen(persons.tastes.spans, persons.seen, row, slots[scratch.candidates[c]])
        for column in range(at.HABITS if seen else 0, at.SIGNALS, LANES):
            signal = load(signals, c, column)
            store(best, 0, column, larger(load(best, 0, column), larger(signal, ZERO - signal)))
    for column in range(0, at.SIGNALS, LANES):
        store(best, 0, column, ONE / load(best, 0, column))
    best[0, at.ONE] = 1
    _evaluate(network, count, scratch)
    floor = scratch.scores[0] if count else ZERO
    for c in range(count):
        scratch.kept[slots[scratch.candidates[c]]], floor = scratch.scores[c], min(floor, scratch.scores[c])
    return floor


@subroutine
def place_arrivals(every: int, persons: Persons, row: int, floor: float, scratch: Scratch) -> None:
    """Lifts the new items that suit the person best to every so many places of the unfiltered list."""
    heaps, keys, slots, kept, own = scratch.heaps, scratch.keys, scratch.item_slots, scratch.kept, persons.tastes
    usual, likes, above = ZERO, ONE, -1
    empty_heap(scratch, SPARE, floor)
    for c in range(scratch.counts[at.CANDIDATES]):
        slot = slots[scratch.candidates[c]]
        if slot <= size_of(own.spans, row) and own.value[own.spans[row, 0] + slot - 1] > 0:
            usual, likes = usual + scratch.signals[c, at.CONTENT_MATCH], likes + ONE
        if not is_seen(own.spans, persons.seen, row, slot):
            offer_to(scratch, SPARE, c, kept[slot])
    sort_heap(scratch, SPARE)
    for place in range(at.SHELF):
        item = heaps[NEW, place]
        if item < 0 or keys[NEW, place] < AS_SUITED * usual / likes or above + every >= at.SHELF:
            break
        if place == 0 or item != heaps[NEW, place - 1]:
            above += every - 1
            slot, scratch.counts[at.ITEMS] = slot_of(slots, scratch.items, scratch.counts[at.ITEMS], item)
            lifted = keys[SPARE, 0] + ONE if above < 0 else (keys[SPARE, above] + keys[SPARE, above + 1]) / 2
            if not scratch.listed[slot] or lifted > kept[slot]:
                scratch.listed[slot], kept[slot] = at.LIFTED, lifted


@helper
def band_of(slot: int, place: int, popular: int) -> int:
    return NEAR if slot or 0 <= place < popular else FAR


@subroutine
def score_any(
    crowd: Crowd, catalogue: Catalogue, persons: Persons, network: Network, row: int, count: int, floor: float,
    scratch: Scratch,
) -> None:  # fmt: skip
    """Fills `scores` for any `candidates`. Those off the shortlist keep the blend's order within their band."""
    describe(crowd, catalogue, persons, row, count, scratch)
    _evaluate(network, count, scratch)
    for c in range(count):
        item = scratch.candidates[c]
        slot, gap = scratch.item_slots[item], (scratch.scores[c] - floor) / 4
        if not catalogue.tallies[item, at.T_PEOPLE]:  # The network never saw an item that nobody met.
            gap = scratch.signals[c, at.CONTENT_MATCH]
        band = band_of(slot, catalogue.places[item], len(catalogue.ease.spans))
        scratch.scores[c] = (
            scratch.kept[slot] if scratch.listed[slot] else floor - band + (1 + gap / (1 + abs(gap))) / 2
        )
