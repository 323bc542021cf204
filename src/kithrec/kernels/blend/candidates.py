"""Shortlists the items that some signal speaks for. No filter is consulted, so a score never depends on one."""

import numpy as np

from kithrec.kernels.blend import layout as at
from kithrec.kernels.blend.layout import Catalogue, Persons, Scratch
from kithrec.kernels.blend.signals import match
from kithrec.kernels.blend.tools import ZERO, empty_heaps, product, size_of, slot_of, stage
from kithrec.kernels.top import finish, offer

BY_PEERS = (at.KIN, at.KIN_RARE, at.KIN_TASTE, at.KIN_LATELY, at.FRIENDS_ALIKE, at.FRIENDS_LATELY, at.CIRCLE)
BY_EASE, BY_EASE_OF_LATE, BY_ALS, BY_CONTENT, NEW, SPARE, WAYS = range(len(BY_PEERS), len(BY_PEERS) + 7)
MOST_SCANNED = 2048  # Items whose vectors are tried.
FAVOURITE_FEATURES = 6
MOST_OWN = 192
MOST_ARRIVALS = 32  # Read for each feature.
KNOWN_FROM = 5  # An item stops being new once this many people have met it.
SUITED = 0.1  # The least match of a new item that gets a place.


@stage
def _by_taste(catalogue: Catalogue, owned: int, scratch: Scratch) -> None:
    heaps, keys, sums, slots, scores = (
        scratch.heaps,
        scratch.keys,
        scratch.sums,
        scratch.item_slots,
        scratch.head_scores,
    )
    for slot in range(np.uint64(owned + 1), np.uint64(scratch.counts[at.ITEMS])):
        for way in range(len(BY_PEERS)):
            if sums[slot, BY_PEERS[way]] > keys[way, 0]:
                offer(heaps, keys, way, scratch.items[slot], sums[slot, BY_PEERS[way]])
    for place in range(len(catalogue.ease.spans)):
        by_als = product(scratch.queries, at.Q_ALL, catalogue.vectors, place) if place < MOST_SCANNED else ZERO
        ways = (scores[place, 0], scores[place, 1], by_als)
        for way in range(3):
            if ways[way] > keys[BY_EASE + way, 0] and not 0 < slots[catalogue.head[place]] <= owned:
                offer(heaps, keys, BY_EASE + way, catalogue.head[place], ways[way])


@stage
def _by_content(catalogue: Catalogue, owned: int, scratch: Scratch) -> None:
    """From the shelves of the person's favourite features. Row NEW ends up listing suited new items, best first."""
    heaps, keys, slots, profile = scratch.heaps, scratch.keys, scratch.item_slots, scratch.profile
    showcases, arrivals, likes = catalogue.showcases, catalogue.arrivals, scratch.person[0, at.LIKES]
    for place in range(scratch.counts[at.FEATURES]):
        feature = scratch.profiled[place]
        offer(heaps, keys, SPARE, feature, profile[feature, at.P_SHARE] * profile[feature, at.P_LIFT])
    finish(heaps, keys, SPARE)
    for place in range(FAVOURITE_FEATURES):
        feature = heaps[SPARE, place]
        if feature < 0:
            break
        for k in range(showcases.spans[feature, 0], showcases.spans[feature, 1]):
            if not 0 < slots[showcases.index[k]] <= owned:
                offer(heaps, keys, BY_CONTENT, showcases.index[k], showcases.value[k] * profile[feature, at.P_SHARE])
        # Of many arrivals, each person meets a different sample.
        stride = 1 + size_of(arrivals.spans, feature) // MOST_ARRIVALS
        for k in range(arrivals.spans[feature, 0] + scratch.items[1] % stride, arrivals.spans[feature, 1], stride):
            item = arrivals.index[k]
            fit = match(catalogue.features, catalogue.facts, profile, likes, item)
            if fit > SUITED and catalogue.tallies[item, at.T_PEOPLE] < KNOWN_FROM and not 0 < slots[item] <= owned:
                offer(heaps, keys, NEW, item, fit)
    finish(heaps, keys, NEW)


@stage
def _add(scratch: Scratch, item: int) -> None:
    counts = scratch.counts
    if counts[at.CANDIDATES] < at.MOST_CANDIDATES:
        slot, counts[at.ITEMS] = slot_of(scratch.item_slots, scratch.items, scratch.sums, counts[at.ITEMS], item)
        if not scratch.listed[slot]:
            scratch.listed[slot], scratch.candidates[counts[at.CANDIDATES]] = at.SHORTLISTED, item
            counts[at.CANDIDATES] += 1


@stage
def shortlist(catalogue: Catalogue, persons: Persons, row: int, scratch: Scratch) -> None:
    """Fills `candidates`: the person's own items, the best others by each way, the leaders and the context's own."""
    owned, showcases = size_of(persons.tastes.spans, row), catalogue.showcases
    empty_heaps(scratch.heaps, scratch.keys)
    _by_taste(catalogue, owned, scratch)
    _by_content(catalogue, owned, scratch)
    scratch.counts[at.CANDIDATES] = 0
    for slot in range(1, min(owned, MOST_OWN) + 1):
        _add(scratch, scratch.items[slot])
    for way in range(NEW):
        for place in range(at.QUOTA):
            if scratch.heaps[way, place] >= 0:
                _add(scratch, scratch.heaps[way, place])
    for item in catalogue.leaders:
        if item >= 0:
            _add(scratch, item)
    for context in persons.contexts[row]:
        if 0 <= context < len(catalogue.context_shares):
            shelf = len(catalogue.facts) + context
            for k in range(showcases.spans[shelf, 0], showcases.spans[shelf, 1]):
                _add(scratch, showcases.index[k])
