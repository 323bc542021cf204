"""Sums over sorted sparse rows, for given pairs."""

import numpy as np

from kithrec.kernels.jit import Array, helper, kernel
from kithrec.kernels.sparse import lower_bound

SIEVE = 1 << 15
BISECTION = 64  # The entries that can be sieved in the time of one bisection.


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


@helper
def _hear(trust: float, opinion: float, out: Array, pair: int) -> None:
    if not np.isnan(opinion):
        out[pair, 0] += trust * opinion
        out[pair, 1] += trust


@kernel
def sum_friends(
    start: int, stop: int, people: Array, items: Array, friend_spans: Array, friends: Array, trust: Array,
    spans: Array, index: Array, ratings: Array, levels: Array, out: Array,
) -> None:  # fmt: skip
    """For each pair, Σ trust × (rating − the friend's level) and Σ trust, over the friends' ratings of the item.

    A run of one person's pairs in rising order of item is met with each friend's sorted history at once:
    through a sieve, or by bisection where the history is far longer than the run.
    """
    sieve, first = np.zeros(SIEVE, np.bool_), start
    while first < stop:
        last = first + 1
        while last < stop and people[last] == people[first] and items[last] > items[last - 1]:
            last += 1
        for pair in range(first, last):
            sieve[items[pair] & SIEVE - 1] = True
        for link in range(friend_spans[people[first], 0], friend_spans[people[first], 1]):
            friend = friends[link]
            begin, end, level = spans[friend, 0], spans[friend, 1], levels[friend]
            if end - begin > BISECTION * (last - first):
                for pair in range(first, last):
                    k = lower_bound(index, begin, end, items[pair])
                    while k < end and index[k] == items[pair]:
                        _hear(trust[link], ratings[k] - level, out, pair)
                        k += 1
            else:
                for k in range(np.uint64(begin), np.uint64(end)):
                    if sieve[np.uint32(index[k] & SIEVE - 1)]:
                        pair = lower_bound(items, first, last, index[k])
                        if pair < last and items[pair] == index[k]:
                            _hear(trust[link], ratings[k] - level, out, pair)
        for pair in range(first, last):
            sieve[items[pair] & SIEVE - 1] = False
        first = last
