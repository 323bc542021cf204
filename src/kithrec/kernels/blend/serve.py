"""Scores candidates with the network, and runs the whole pass for training, lists and single pairs alike."""

import numpy as np

from kithrec.kernels.blend import layout as at
from kithrec.kernels.blend.candidates import FAVOURITES, NEW, shortlist
from kithrec.kernels.blend.layout import Catalogue, Crowd, Network, Persons, Ragged, Scratch, step
from kithrec.kernels.blend.peers import (
    FOLLOWS,
    ONE,
    TRUSTS,
    choose_peers,
    slot_of,
    sum_over_peers,
    tie_by_items,
    tie_by_links,
)
from kithrec.kernels.blend.signals import describe, form_queries, read_own
from kithrec.kernels.jit import Array, helper, kernel
from kithrec.kernels.lanes import LANES, cell, larger, load, root, splat, store, total
from kithrec.kernels.sparse import holds
from kithrec.kernels.top import finish, offer

NEAR, FAR = 1, 2  # The bands below the candidates: items that the pass met or that are popular, and all others.


@helper
def _to_inputs(signals: Array, row: int, best: Array, person: int, scales: Array, inputs: Array) -> None:
    """Each signal twice: on a nearly logarithmic scale, 8 (⁸√(1 + |x|) − 1), and relative to the person's best."""
    for column in range(0, at.SIGNALS, LANES):
        signal = load(signals, row, column)
        scaled = signal * load(scales, 0, column)
        square = root(ONE + larger(scaled, 0 - scaled))
        fourth = root(square)
        store(inputs, row, column, scaled * 8 / ((ONE + square) * (ONE + fourth) * (ONE + root(fourth))))
        relative = signal * load(best, person, column)
        store(inputs, row, at.SIGNALS + column, larger(0 - larger(0 - relative, splat(-2)), splat(-2)))


@kernel
def to_inputs(signals: Array, persons: Array, best: Array, scales: Array, inputs: Array) -> None:
    for row in range(len(signals)):
        _to_inputs(signals, row, best, persons[row], scales, inputs)


@step
def _evaluate(network: Network, count: int, scratch: Scratch) -> None:
    inputs, hidden, output, zero = scratch.inputs, network.hidden, network.output, splat(0)
    for c in range(count):
        _to_inputs(scratch.signals, c, scratch.best, 0, network.scales, inputs)
        first = second = third = fourth = linear = zero
        for column in range(0, 2 * at.SIGNALS, LANES):
            linear += load(inputs, c, column) * load(network.linear, 0, column)
        for column in network.used:
            value = cell(inputs, c, column)
            first += load(hidden, column, 0) * value
            second += load(hidden, column, 8) * value
            third += load(hidden, column, 16) * value
            fourth += load(hidden, column, 24) * value
        linear += larger(first, zero) * load(output, 0, 0) + larger(second, zero) * load(output, 0, 8)
        scratch.scores[c] = total(
            linear + larger(third, zero) * load(output, 0, 16) + larger(fourth, zero) * load(output, 0, 24)
        )


@helper
def _is_seen(persons: Persons, row: int, slot: int) -> bool:
    place = persons.tastes.spans[row, 0] + slot - 1
    return place < persons.tastes.spans[row, 1] and persons.seen[place]


@step
def _score_candidates(network: Network, persons: Persons, row: int, scratch: Scratch) -> float:
    """Fills `best` with reciprocals, and `kept` with scores. Returns the lowest score."""
    count, signals, best, slots = scratch.counts[at.CANDIDATES], scratch.signals, scratch.best, scratch.item_slots
    for column in range(0, at.SIGNALS, LANES):
        store(best, 0, column, 1e-9)
    for c in range(count):
        seen = _is_seen(persons, row, slots[scratch.candidates[c]])
        for column in range(at.HABITS if seen else 0, at.SIGNALS, LANES):
            signal = load(signals, c, column)
            store(best, 0, column, larger(load(best, 0, column), larger(signal, 0 - signal)))
    for column in range(0, at.SIGNALS, LANES):
        store(best, 0, column, ONE / load(best, 0, column))
    _evaluate(network, count, scratch)
    floor = scratch.scores[0] if count else np.float32(0)
    for c in range(count):
        scratch.kept[slots[scratch.candidates[c]]] = scratch.scores[c]
        floor = min(floor, scratch.scores[c])
    return floor


@step
def _place_arrivals(every: int, persons: Persons, row: int, floor: float, scratch: Scratch) -> None:
    """Lifts the new items that suit the person about as well as their own likes do, to every so many places."""
    heaps, keys, slots, kept = scratch.heaps, scratch.keys, scratch.item_slots, scratch.kept
    first, last = persons.tastes.spans[row, 0], persons.tastes.spans[row, 1]
    usual, likes = np.float32(0), ONE
    for place in range(at.QUOTA):
        heaps[FAVOURITES, place], keys[FAVOURITES, place] = -1, floor
    for c in range(scratch.counts[at.CANDIDATES]):
        slot = slots[scratch.candidates[c]]
        if slot <= last - first and persons.tastes.value[first + slot - 1] > 0:
            usual, likes = usual + scratch.signals[c, at.CONTENT_MATCH], likes + ONE
        if not _is_seen(persons, row, slot):
            offer(heaps, keys, FAVOURITES, c, kept[slot])
    finish(heaps, keys, FAVOURITES)
    above = -1
    for place in range(at.QUOTA):
        item = heaps[NEW, place]
        if item < 0 or keys[NEW, place] < 0.8 * usual / likes or above + every >= at.QUOTA:
            break
        if place == 0 or item != heaps[NEW, place - 1]:
            above += every - 1
            slot, scratch.counts[at.ITEMS] = slot_of(slots, scratch.items, scratch.sums, scratch.counts[at.ITEMS], item)
            lifted = (keys[FAVOURITES, above] + keys[FAVOURITES, above + 1]) / 2
            if not scratch.listed[slot] or lifted > kept[slot]:
                scratch.listed[slot], kept[slot] = at.LIFTED, lifted


@helper
def _band(catalogue: Catalogue, scratch: Scratch, item: int) -> int:
    return NEAR if scratch.item_slots[item] or 0 <= catalogue.places[item] < len(catalogue.ease) else FAR


@step
def _score_any(
    crowd: Crowd,
    catalogue: Catalogue,
    persons: Persons,
    network: Network,
    row: int,
    count: int,
    floor: float,
    scratch: Scratch,
) -> None:
    """Fills `scores` for any items in `candidates`. The others keep the blend's order, each in its band below the floor."""
    describe(crowd, catalogue, persons, row, count, scratch)
    _evaluate(network, count, scratch)
    for c in range(count):
        item = scratch.candidates[c]
        gap = (scratch.scores[c] - floor) / 4
        if catalogue.tallies[item, at.T_PEOPLE] < 0.5:  # The network never saw an item that nobody met.
            gap = scratch.signals[c, at.CONTENT_MATCH]
        below = floor - _band(catalogue, scratch, item) + 0.5 + 0.5 * gap / (1 + abs(gap))
        scratch.scores[c] = (
            scratch.kept[scratch.item_slots[item]] if scratch.listed[scratch.item_slots[item]] else below
        )


@kernel
def serve(
    start: int, stop: int, crowd: Crowd, catalogue: Catalogue, persons: Persons, network: Network, scratch: Scratch,
    allowed: Array, banned: Ragged, items: Array, scores: Array, asked: Ragged, samples: at.Samples,
) -> None:  # fmt: skip
    """For each person, fills whichever has room: their list, the values of `asked`, and `samples` of their candidates."""
    counts, slots, candidates, listed = scratch.counts, scratch.item_slots, scratch.candidates, scratch.listed
    for row in range(start, stop):
        counts[at.USERS] = 1
        read_own(crowd, catalogue, persons, row, scratch)
        tie_by_items(crowd, persons, row, scratch)
        for links, kind in ((persons.trusts, TRUSTS), (persons.trusters, FOLLOWS)):
            tie_by_links(crowd, links, row, kind, scratch)
        choose_peers(crowd, persons.codes[row], scratch)
        sum_over_peers(crowd, scratch)
        form_queries(crowd, persons, row, scratch)
        shortlist(catalogue, persons, row, scratch)
        describe(crowd, catalogue, persons, row, counts[at.CANDIDATES], scratch)
        floor = _score_candidates(network, persons, row, scratch)

        if len(samples.items):
            for c in range(counts[at.CANDIDATES]):
                samples.items[row, c], samples.scores[row, c] = candidates[c], scratch.scores[c]
                samples.seen[row, c] = _is_seen(persons, row, slots[candidates[c]])
                for column in range(0, at.SIGNALS, LANES):
                    store(samples.signals, row * at.MOST_CANDIDATES + c, column, load(scratch.signals, c, column))
            for column in range(0, at.SIGNALS, LANES):
                store(samples.best, row, column, load(scratch.best, 0, column))
        if catalogue.new_every and scratch.heaps[NEW, 0] >= 0:
            _place_arrivals(catalogue.new_every, persons, row, floor, scratch)

        if items.shape[1]:
            for slot in range(1, counts[at.ITEMS]):
                if listed[slot] and scratch.kept[slot] >= scores[row, 0]:
                    item = scratch.items[slot]
                    if allowed[item] and not holds(banned.spans, banned.index, row, item):
                        offer(items, scores, row, item, scratch.kept[slot])
            for band in (NEAR, FAR):
                count = np.int64(0)
                for item in range(len(allowed) + 1 if items[row, 0] < 0 else 0):
                    ended = item == len(allowed)
                    if (
                        not ended
                        and allowed[item]
                        and _band(catalogue, scratch, item) == band
                        and not listed[slots[item]]
                    ):
                        candidates[count] = item
                        count += not holds(banned.spans, banned.index, row, item)
                    if ended or count == at.MOST_CANDIDATES:
                        _score_any(crowd, catalogue, persons, network, row, count, floor, scratch)
                        for c in range(count):
                            offer(items, scores, row, candidates[c], scratch.scores[c])
                        count = 0
            finish(items, scores, row)

        for first in range(asked.spans[row, 0], asked.spans[row, 1], at.MOST_CANDIDATES):
            count = min(asked.spans[row, 1] - first, at.MOST_CANDIDATES)
            for c in range(count):
                candidates[c] = max(asked.index[first + c], 0)
            _score_any(crowd, catalogue, persons, network, row, count, floor, scratch)
            for c in range(count):
                asked.value[first + c] = scratch.scores[c] if asked.index[first + c] >= 0 else floor - FAR
            counts[at.STANDING] = listed[slots[candidates[0]]]

        for slot in range(1, counts[at.USERS]):
            scratch.user_slots[scratch.users[slot]] = 0
        for slot in range(1, counts[at.ITEMS]):
            slots[scratch.items[slot]] = listed[slot] = 0
        for place in range(counts[at.FEATURES]):
            for column in range(scratch.profile.shape[1]):
                scratch.profile[scratch.profiled[place], column] = 0
