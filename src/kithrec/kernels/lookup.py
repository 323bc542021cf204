"""Sums over sorted sparse rows, for given pairs."""

import numpy as np

from kithrec.kernels.jit import Array, kernel
from kithrec.kernels.sparse import lower_bound


@kernel
def add_effects(
    start: int, stop: int, owners: Array, spans: Array, codes: Array, values: Array,
    table_spans: Array, table_codes: Array, effects: Array, out: Array,
) -> None:  # fmt: skip
    """Adds Σ value × effect[owner, code] over each pair's codes. No `values` means ones, and the owner -1 has none."""
    for pair in range(start, stop):
        if owners[pair] >= 0:
            first, last = table_spans[owners[pair], 0], table_spans[owners[pair], 1]
            for k in range(spans[pair, 0], spans[pair, 1]):
                place = lower_bound(table_codes, first, last, codes[k])
                if place < last and table_codes[place] == codes[k]:
                    out[pair] += effects[place] * (values[k] if len(values) else np.float32(1))


@kernel
def sum_friends(
    start: int, stop: int, people: Array, items: Array, friend_spans: Array, friends: Array, trust: Array,
    spans: Array, index: Array, ratings: Array, levels: Array, out: Array,
) -> None:  # fmt: skip
    """For each pair, Σ trust × (rating − the friend's level) and Σ trust, over the friends' ratings of the item.

    A run of one person's pairs in rising order of item is met with each friend's sorted history, by walking
    the shorter of the two and bisecting the longer.
    """
    first = start
    while first < stop:
        last = first + 1
        while last < stop and people[last] == people[first] and items[last] > items[last - 1]:
            last += 1
        for link in range(friend_spans[people[first], 0], friend_spans[people[first], 1]):
            friend = friends[link]
            pair, k, end = first, spans[friend, 0], spans[friend, 1]
            few_pairs = last - first < end - k
            while pair < last and k < end:
                if index[k] < items[pair]:
                    k = lower_bound(index, k, end, items[pair]) if few_pairs else k + 1
                elif index[k] > items[pair]:
                    pair = pair + 1 if few_pairs else lower_bound(items, pair, last, index[k])
                else:
                    if not np.isnan(ratings[k]):
                        out[pair, 0] += trust[link] * (ratings[k] - levels[friend])
                        out[pair, 1] += trust[link]
                    k += 1
        first = last
