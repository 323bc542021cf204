"""The one optimiser: preconditioned L-BFGS, or plain gradient descent. Either finds its own step size."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from kithrec.kernels import gradient as kernels
from kithrec.kernels.jit import Array
from kithrec.kernels.runner import cut_evenly, run

MEMORY = 4
MOST_HALVINGS = 25
GRAIN = 200_000


def minimise(
    evaluate: Callable[[Array, Array], float], point: Array, curvature: Array | None
) -> Iterator[tuple[Array, float]]:
    """Yields the point and its loss after each step, until no step helps.

    `evaluate(point, gradient)` fills in the gradient and returns the loss. `curvature` is a guess at the Hessian's
    diagonal. Without it, steps go straight down the gradient.
    """
    gradient, memory = np.empty_like(point), deque[tuple[Array, Array, float]](maxlen=MEMORY)
    loss, length = evaluate(point, gradient), 1.0
    while True:
        uphill = gradient if curvature is None else _newton_direction(gradient, curvature, memory)
        if not (slope := _inner(uphill, gradient)) > 0:
            return
        new_gradient = np.empty_like(point)
        for _ in range(MOST_HALVINGS):
            new_point = _added(point, -length, uphill)
            if (new_loss := evaluate(new_point, new_gradient)) < loss - 1e-4 * length * slope:
                break
            length /= 2
        else:
            return
        if curvature is not None:
            moved, turned = _added(new_point, -1, point, point), _added(new_gradient, -1, gradient, gradient)
            if (bend := _inner(moved, turned)) > 0:
                memory.append((moved, turned, bend))
        point, gradient, loss, length = new_point, new_gradient, new_loss, length * 1.1 if curvature is None else 1.0
        yield point, loss


def _newton_direction(gradient: Array, curvature: Array, memory: deque[tuple[Array, Array, float]]) -> Array:
    """The two-loop recursion."""
    direction, shares = gradient.copy(), []
    for moved, turned, bend in reversed(memory):
        shares.append(_inner(moved, direction) / bend)
        _added(direction, -shares[-1], turned, direction)
    direction /= curvature
    if memory:
        _, turned, bend = memory[-1]
        direction *= np.float32(bend / _inner(turned, turned / curvature))
    for moved, turned, bend in memory:
        _added(direction, shares.pop() - _inner(turned, direction) / bend, moved, direction)
    return direction


def _inner(left: Array, right: Array) -> float:
    return sum(run(kernels.inner, cut_evenly(len(left), GRAIN), left, right))


def _added(base: Array, scale: float, step: Array, out: Array | None = None) -> Array:
    out = np.empty_like(base) if out is None else out
    run(kernels.add_scaled, cut_evenly(len(base), GRAIN), base, np.float32(scale), step, out)
    return out
