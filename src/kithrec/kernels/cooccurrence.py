"""The dense item × item matrices of EASE."""

import numpy as np

from kithrec.kernels.jit import Array, kernel

TILE = 64


@kernel
def count(
    start: int,
    stop: int,
    fan_spans: Array,
    fans: Array,
    fan_values: Array,
    spans: Array,
    index: Array,
    values: Array,
    out: Array,
) -> None:
    """Adds these rows of XᵀX to `out`, given X by item and by user."""
    for item in range(start, stop):
        for k in range(fan_spans[item, 0], fan_spans[item, 1]):
            user, value = fans[k], fan_values[k]
            for other in range(np.uint64(spans[user, 0]), np.uint64(spans[user, 1])):
                out[item, np.uint32(index[other])] += value * values[other]


@kernel
def weights_from_inverse(table: Array, diagonal: Array) -> None:
    """Turns the lower triangle of P into all of I − P / diag(P), in tiles that fit the cache."""
    for top in range(0, len(table), TILE):
        for left in range(0, top + 1, TILE):
            for row in range(top, min(top + TILE, len(table))):
                for column in range(left, min(left + TILE, row)):
                    value = table[row, column]
                    table[row, column], table[column, row] = -value / diagonal[column], -value / diagonal[row]
    for row in range(len(table)):
        table[row, row] = 0
