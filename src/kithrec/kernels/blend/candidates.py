"""Shortlists the items that some signal speaks for. No filter is consulted, so a score never depends on one."""

import numpy as np

from kithrec.kernels.blend import layout as at
from kithrec.kernels.blend.layout import Catalogue, Persons, Scratch, step
from kithrec.kernels.blend.peers import empty_heaps, slot_of
from kithrec.kernels.blend.signals import ALL, LIFT, LIKES, SHARE, match, product
from kithrec.kernels.jit import helper
from kithrec.kernels.top import finish, offer

BY_PEERS = (at.KIN, at.KIN_RARE, at.FRIENDS_ALIKE, at.FRIENDS_SPARING, at.CIRCLE, at.FRIENDS_LATELY, at.KIN_NOW)
BY_EASE, BY_ALS, BY_CONTENT, FAVOURITES, NEW = range(len(BY_PEERS), len(BY_PEERS) + 5)
WAYS = NEW + 1
FAVOURITE_FEATURES = 6
MOST_OWN = 192
MOST_ARRIVALS = 32  # Read for each feature.
KNOWN_FROM = 5  # An item stops being new once this many people have met it.
SUITED = 0.1  # The least match of a new item that gets a place.


@helper
def _add(scratch: Scratch, item: int) -> None:
    slot, used = slot_of(scratch.item_slots, scratch.items, scratch.sums, scratch.counts[at.ITEMS], item)
    scratch.counts[at.ITEMS] = used
    if not scratch.listed[slot] and scratch.counts[at.CANDIDATES] < at.MOST_CANDIDATES:
        scratch.listed[slot], scratch.candidates[scratch.counts[at.CANDIDATES]] = at.SHORTLISTED, item
        scratch.counts[at.CANDIDATES] += 1


@step
def shortlist(catalogue: Catalogue, persons: Persons, row: int, scratch: Scratch) -> None:
    """Fills `candidates`: the person's own items, the best others by each way, and the leaders.

    Row NEW of the heaps ends up listing the new items that suit the person, best first.
    """
    heaps, keys, sums, items, slots = scratch.heaps, scratch.keys, scratch.sums, scratch.items, scratch.item_slots
    features, facts, profile, likes = (
        catalogue.features,
        catalogue.feature_facts,
        scratch.profile,
        scratch.person[0, LIKES],
    )
    owned = persons.tastes.spans[row, 1] - persons.tastes.spans[row, 0]
    empty_heaps(heaps, keys)
    for slot in range(np.uint64(owned + 1), np.uint64(scratch.counts[at.ITEMS])):
        for way in range(len(BY_PEERS)):
            if sums[slot, BY_PEERS[way]] > keys[way, 0]:
                offer(heaps, keys, way, items[slot], sums[slot, BY_PEERS[way]])
    head, scores, queries, vectors = catalogue.head, scratch.head_scores, scratch.queries, catalogue.vectors
    for place in range(len(catalogue.ease)):
        by_als = product(queries, ALL, vectors, place)
        if scores[0, place] > keys[BY_EASE, 0] and not 0 < slots[head[place]] <= owned:
            offer(heaps, keys, BY_EASE, head[place], scores[0, place])
        if by_als > keys[BY_ALS, 0] and not 0 < slots[head[place]] <= owned:
            offer(heaps, keys, BY_ALS, head[place], by_als)

    for place in range(scratch.counts[at.FEATURES]):
        feature = scratch.profiled[place]
        offer(heaps, keys, FAVOURITES, feature, profile[feature, SHARE] * profile[feature, LIFT])
    finish(heaps, keys, FAVOURITES)
    showcases, arrivals = catalogue.showcases, catalogue.arrivals
    for place in range(FAVOURITE_FEATURES):
        feature = heaps[FAVOURITES, place]
        if feature < 0:
            break
        for k in range(showcases.spans[feature, 0], showcases.spans[feature, 1]):
            if not 0 < slots[showcases.index[k]] <= owned:
                offer(heaps, keys, BY_CONTENT, showcases.index[k], showcases.value[k] * profile[feature, SHARE])
        # Of many arrivals, each person meets a different sample.
        stride = 1 + (arrivals.spans[feature, 1] - arrivals.spans[feature, 0]) // MOST_ARRIVALS
        for k in range(arrivals.spans[feature, 1] - 1 - items[1] % stride, arrivals.spans[feature, 0] - 1, -stride):
            item = arrivals.index[k]
            fit = match(features, facts, profile, likes, item)
            if fit > SUITED and catalogue.tallies[item, at.T_PEOPLE] < KNOWN_FROM and not 0 < slots[item] <= owned:
                offer(heaps, keys, NEW, item, fit)
    finish(heaps, keys, NEW)

    scratch.counts[at.CANDIDATES] = 0
    for slot in range(1, min(owned, MOST_OWN) + 1):
        _add(scratch, items[slot])
    for way in range(FAVOURITES):
        for place in range(at.QUOTA):
            if heaps[way, place] >= 0:
                _add(scratch, heaps[way, place])
    for item in catalogue.leaders:
        _add(scratch, item)
    for context in persons.contexts[row]:
        if 0 <= context < len(catalogue.context_shares):
            shelf = len(arrivals.spans) + context
            for k in range(showcases.spans[shelf, 0], showcases.spans[shelf, 1]):
                _add(scratch, showcases.index[k])
