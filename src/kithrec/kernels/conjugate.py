"""A few conjugate-gradient steps on the systems of `solver`, for long rows that already have a good guess.

A step costs entries × width, where building A costs entries × width².
"""

import numpy as np

from kithrec.kernels.jit import Array, helper, kernel
from kithrec.kernels.lanes import LANES, load, splat, store, total

SOLUTION, RESIDUAL, DIRECTION, IMAGE, PRECISION, SCALE = range(6)


@helper
def _multiply(
    first: int, last: int, index: Array, weights: Array, pulls: Array, pulled: float, fixed: Array, work: Array
) -> None:
    """image = A direction − pulled × b. Four entries go together, and the last four may repeat one at weight 0."""
    width = fixed.shape[1]
    for d in range(0, width, LANES):
        store(work, IMAGE, d, load(work, DIRECTION, d) * load(work, PRECISION, d))
    for start in range(first, last, 4):
        i, j = np.uint64(start), np.uint64(min(start + 1, last - 1))
        k, m = np.uint64(min(start + 2, last - 1)), np.uint64(min(start + 3, last - 1))
        a, b, c, e = index[i], index[j], index[k], index[m]
        at_a = at_b = at_c = at_e = splat(0)
        for d in range(0, width, LANES):
            vector = load(work, DIRECTION, d)
            at_a += vector * load(fixed, a, d)
            at_b += vector * load(fixed, b, d)
            at_c += vector * load(fixed, c, d)
            at_e += vector * load(fixed, e, d)
        of_a = weights[i] * total(at_a) - pulled * pulls[i]
        of_b = (weights[j] * total(at_b) - pulled * pulls[j]) * np.float32(j > i)
        of_c = (weights[k] * total(at_c) - pulled * pulls[k]) * np.float32(k > j)
        of_e = (weights[m] * total(at_e) - pulled * pulls[m]) * np.float32(m > k)
        for d in range(0, width, LANES):
            image = load(work, IMAGE, d) + load(fixed, a, d) * of_a + load(fixed, b, d) * of_b
            store(work, IMAGE, d, image + load(fixed, c, d) * of_c + load(fixed, e, d) * of_e)


@kernel
def improve_rows(
    start: int, stop: int, spans: Array, index: Array, weights: Array, pulls: Array, fixed: Array, precision: Array,
    steps: int, means: Array,
) -> None:  # fmt: skip
    """Moves these rows of `means` toward A⁻¹b, preconditioned by the prior's precision."""
    width = fixed.shape[1]
    work = np.empty((6, width), np.float32)
    for d in range(width):
        work[PRECISION, d], work[SCALE, d] = precision[d], 1 / precision[d]
    for row in range(start, stop):
        for d in range(0, width, LANES):
            store(work, SOLUTION, d, load(means, row, d))
            store(work, DIRECTION, d, load(means, row, d))
            store(work, RESIDUAL, d, 0)
        error = np.float32(1)
        for step in range(steps + 1):  # Step 0 finds the residual of the guess.
            _multiply(spans[row, 0], spans[row, 1], index, weights, pulls, np.float32(step == 0), fixed, work)
            curvature = errors = splat(0)
            for d in range(0, width, LANES):
                curvature += load(work, DIRECTION, d) * load(work, IMAGE, d)
            length = error / total(curvature) if step else np.float32(1)
            for d in range(0, width, LANES):
                if step:
                    store(work, SOLUTION, d, load(work, SOLUTION, d) + load(work, DIRECTION, d) * length)
                residual = load(work, RESIDUAL, d) - load(work, IMAGE, d) * length
                store(work, RESIDUAL, d, residual)
                errors += residual * residual * load(work, SCALE, d)
            turn, error = total(errors) / error * np.float32(step > 0), total(errors)
            if error < 1e-12:
                break
            for d in range(0, width, LANES):
                descent = load(work, RESIDUAL, d) * load(work, SCALE, d)
                store(work, DIRECTION, d, descent + load(work, DIRECTION, d) * turn)
        for d in range(0, width, LANES):
            store(means, row, d, load(work, SOLUTION, d))
