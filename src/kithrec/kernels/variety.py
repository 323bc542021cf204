"""Reorders and thins ranked lists, so that they do not hold ten of a kind."""

import numpy as np

from kithrec.kernels.jit import Array, kernel


@kernel
def diversify(
    start: int, stop: int, items: Array, scores: Array, pool: int, weight: float, spans: Array, index: Array,
    unit: Array, width: int,
) -> None:  # fmt: skip
    """Maximal marginal relevance over each list's first `pool` places.

    The next item has the most (1 − weight) × relevance − weight × (its highest cosine with an item before it),
    where relevance is the score scaled to [0, 1] over the pool, and `unit` holds sparse rows of unit length.
    """
    chosen, closest = np.zeros(width, np.float32), np.empty(pool, np.float32)
    for row in range(start, stop):
        size = 0
        while size < min(pool, items.shape[1]) and items[row, size] >= 0:
            closest[size] = 0
            size += 1
        if size < 2:
            continue
        lowest, spread = scores[row, size - 1], max(scores[row, 0] - scores[row, size - 1], 1e-30)
        for place in range(1, size):
            last = items[row, place - 1]
            for k in range(spans[last, 0], spans[last, 1]):
                chosen[index[k]] = unit[k]
            best, most = place, -np.inf
            for other in range(place, size):
                cosine, item = np.float32(0), items[row, other]
                for k in range(spans[item, 0], spans[item, 1]):
                    cosine += chosen[index[k]] * unit[k]
                closest[other] = max(closest[other], cosine)
                worth = (1 - weight) * (scores[row, other] - lowest) / spread - weight * closest[other]
                if worth > most:
                    best, most = other, worth
            for k in range(spans[last, 0], spans[last, 1]):
                chosen[index[k]] = 0
            for other in range(best, place, -1):
                items[row, other], items[row, other - 1] = items[row, other - 1], items[row, other]
                scores[row, other], scores[row, other - 1] = scores[row, other - 1], scores[row, other]
                closest[other], closest[other - 1] = closest[other - 1], closest[other]


@kernel
def keep_within_caps(
    start: int, stop: int, ranked: Array, ranked_scores: Array, spans: Array, groups: Array, caps: Array,
    items: Array, scores: Array,
) -> None:  # fmt: skip
    """Copies each list, without the items that would take one of their groups past its cap."""
    taken = np.zeros(len(caps), np.int32)
    for row in range(start, stop):
        size = 0
        for place in range(ranked.shape[1]):
            item = ranked[row, place]
            if item < 0 or size == items.shape[1]:
                break
            fits = True
            for k in range(spans[item, 0], spans[item, 1]):
                fits &= taken[groups[k]] < caps[groups[k]]
            if fits:
                items[row, size], scores[row, size] = item, ranked_scores[row, place]
                size += 1
                for k in range(spans[item, 0], spans[item, 1]):
                    taken[groups[k]] += 1
        for place in range(size):
            for k in range(spans[items[row, place], 0], spans[items[row, place], 1]):
                taken[groups[k]] = 0
