"""Squared loss on factor models, and the vector sums that its optimiser needs.

A row of factors ends with its bias: s = offset + user[:-1] · item[:-1] + user[-1] + item[-1].
"""

import numpy as np

from kithrec.kernels.jit import Array, helper, kernel
from kithrec.kernels.ridge import solve_definite

NEWTON_STEPS = 8


@helper
def link(score: float, logistic: bool) -> tuple[float, float]:
    """g(s) and g′(s)."""
    if not logistic:
        return score, np.float32(1)  # type: ignore[return-value]
    value = np.float32(1) / (np.float32(1) + np.exp(-score))
    return value, value * (np.float32(1) - value)


@kernel
def errors_by_user(
    start: int, stop: int, spans: Array, index: Array, targets: Array, offsets: Array, logistic: bool,
    users: Array, items: Array, errors: Array, gradient: Array,
) -> float:  # fmt: skip
    """E = g′(s) (g(s) − r) and the users' gradient E [V, 1]. Returns ½ Σ (g(s) − r)²."""
    rank, loss = users.shape[1] - 1, 0.0
    for user in range(start, stop):
        first, last = np.uint64(spans[user, 0]), np.uint64(spans[user, 1])
        # Three short loops, so that the reads of item rows overlap and do not wait for each exponential.
        for k in range(first, last):
            item = np.uint32(index[k])
            score = offsets[k] + users[user, rank] + items[item, rank]
            for d in range(rank):
                score += users[user, d] * items[item, d]
            errors[k] = score
        for k in range(first, last):
            value, slope = link(errors[k], logistic)
            errors[k] = (value - targets[k]) * slope
            loss += (value - targets[k]) ** 2
        for d in range(rank + 1):
            gradient[user, d] = 0
        for k in range(first, last):
            item, error = np.uint32(index[k]), errors[k]
            for d in range(rank):
                gradient[user, d] += error * items[item, d]
            gradient[user, rank] += error
    return loss / 2


@kernel
def errors_by_item(
    start: int, stop: int, spans: Array, index: Array, places: Array, errors: Array, users: Array, gradient: Array
) -> None:
    """The items' gradient Eᵀ [U, 1]. `places` says where each entry's error is."""
    rank = users.shape[1] - 1
    for item in range(start, stop):
        for d in range(rank + 1):
            gradient[item, d] = 0
        for k in range(np.uint64(spans[item, 0]), np.uint64(spans[item, 1])):
            user, error = np.uint32(index[k]), errors[np.uint64(places[k])]
            for d in range(rank):
                gradient[item, d] += error * users[user, d]
            gradient[item, rank] += error


@kernel
def penalise(start: int, stop: int, values: Array, penalties: Array, gradient: Array) -> float:
    """Adds λ x to the gradient, and returns ½ Σ λ x²."""
    total = 0.0
    for k in range(np.uint64(start), np.uint64(stop)):
        pull = penalties[k] * values[k]
        gradient[k] += pull
        total += pull * values[k]
    return total / 2


@kernel
def inner(start: int, stop: int, left: Array, right: Array) -> float:
    total = 0.0
    for k in range(np.uint64(start), np.uint64(stop)):
        total += left[k] * right[k]
    return total


@kernel
def add_scaled(start: int, stop: int, base: Array, scale: np.float32, step: Array, out: Array) -> None:
    for k in range(np.uint64(start), np.uint64(stop)):
        out[k] = base[k] + scale * step[k]


@kernel
def solve_rows(
    start: int, stop: int, spans: Array, index: Array, targets: Array, offsets: Array, logistic: bool,
    others: Array, shares: Array, penalties: Array, out: Array,
) -> None:  # fmt: skip
    """Fits each row alone against fixed others, by Gauss-Newton from zero.

    Here s = offset + share × row[:-1] · other[:-1] + row[-1] + other[-1]. A step that would move any score by more
    than 1 is shortened, because the logistic is far from straight there.
    """
    size = out.shape[1]
    hessian, step, x = np.empty((size, size)), np.empty(size), np.ones(size)
    for row in range(start, stop):
        for _ in range(NEWTON_STEPS if logistic else 1):
            for a in range(size):
                step[a] = -penalties[a] * out[row, a]
                for b in range(a + 1):
                    hessian[a, b] = penalties[a] if a == b else 0.0
            for k in range(spans[row, 0], spans[row, 1]):
                score = offsets[k] + out[row, size - 1] + others[index[k], size - 1]
                for a in range(size - 1):
                    x[a] = shares[row] * others[index[k], a]
                    score += np.float32(x[a]) * out[row, a]
                value, slope = link(score, logistic)
                for a in range(size):
                    step[a] -= (value - targets[k]) * slope * x[a]
                    for b in range(a + 1):
                        hessian[a, b] += slope * slope * x[a] * x[b]
            solve_definite(hessian, step, size)
            longest = 1.0
            for k in range(spans[row, 0], spans[row, 1] if logistic else 0):
                moved = step[size - 1]
                for a in range(size - 1):
                    moved += shares[row] * others[index[k], a] * step[a]
                longest = max(longest, abs(moved))
            for a in range(size):
                out[row, a] += step[a] / longest
