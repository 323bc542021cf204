"""The blocked Gibbs sampler, on standardised ratings."""

import numpy as np

from kithrec.data.rows import Rows
from kithrec.kernels import gibbs
from kithrec.kernels.jit import Array
from kithrec.kernels.lanes import LANES, aligned_zeros, whole_lanes
from kithrec.kernels.runner import cut, run
from kithrec.kernels.solver import solve_rows
from kithrec.models.bayes.effects import Cells
from kithrec.models.bayes.evidence import START, learned_precision
from kithrec.models.bayes.priors import Regression

NOISE_SHAPE = 4.0
LEAST_NOISE = 1e-3
IN_PLACE = np.empty(0, np.int64)
INIT = 0.1


class Half:
    """The users or the items, with their ratings. Entry k of `rows` is entry places[k] of the targets."""

    def __init__(self, rows: Rows, places: Array, rank: int) -> None:
        self.rows, self.places, width = rows, places, whole_lanes(rank + 1)
        self.means, self.draws, self.centres, self.average, self.design = (
            aligned_zeros(len(rows), width) for _ in range(5)
        )
        self.biases = np.zeros(len(rows), np.float32)
        self.weights, self.pulls = np.empty((2, len(rows.index)), np.float32)
        self.used = (np.arange(width) < rank).astype(np.float32)[None]  # The rest is padding, and the bias.
        self.precision = np.full(width, START["row"], np.float32)
        self.blocks = cut(rows.sizes + width, 20_000, 32)

    def draw(
        self, start: int, stop: int, other: "Half", targets: Array, weights: Array, key: int, rate: float
    ) -> Array:
        """Draws these rows, and returns the evidence for their precision."""
        spans, index = self.rows.spans, self.rows.index
        entries = (spans[start, 0], spans[stop - 1, 1], index, self.places)
        gibbs.gather_targets(*entries, targets, weights, other.biases, self.weights, self.pulls)
        evidence = np.zeros((2, len(self.precision)), np.float32)
        problem = (spans, index, self.weights, self.pulls, other.design, self.precision)
        evidence[0] = solve_rows(start, stop, *problem, self.means, self.centres, self.draws, key)
        drawn = (self.means, self.draws, self.centres, self.used)
        gibbs.settle(start, stop, *drawn, rate, self.average, self.design, self.biases, evidence[1:])
        return evidence


class Sampler:
    """Holds one draw of everything, and the running averages of the conditional means.

    Per-rating arrays are in the users' order. `targets` are the ratings less the effects, and `counted` is 0 for
    a rating that is held out.
    """

    def __init__(
        self, users: Half, items: Half, maps: list[Regression], cells: dict[str, Cells], ratings: Array, seed: int
    ) -> None:
        self.users, self.items, self.maps, self.cells = users, items, maps, cells
        self.targets = ratings.copy()
        self.counted, self.weights, self.products, self.residuals = np.ones((4, len(ratings)), np.float32)
        self.noise, self.variance = np.ones(len(users.rows), np.float32), 1.0
        self.average_noise = self.noise.copy()
        self.random = np.random.default_rng(seed)
        users.design[:] = INIT * self.random.standard_normal(users.design.shape, np.float32) * users.used
        users.design[:, -1] = 1
        self._rated = np.flatnonzero(users.rows.sizes)

    def sweep(self, rate: float) -> None:
        """Draws everything once. Each average moves the share `rate` of the way to its conditional mean."""
        users, items = self.users, self.items
        evidence = run(items.draw, items.blocks, users, self.targets, self.weights, self._key(), rate)
        items.precision = learned_precision(*sum(evidence), "row")

        own = [cells for cells in self.cells.values() if cells.term.owner == "user"]
        evidence = run(self._draw_users, users.blocks, own, [self._key() for _ in range(len(own) + 2)], rate)
        for part, found in zip([users, *own], zip(*evidence, strict=True), strict=True):
            part.precision = learned_precision(*sum(found), "row" if part is users else "effect")
        self.variance = max(1 / float(self.noise[self._rated].mean()), LEAST_NOISE)
        self.average_noise += np.float32(rate) * (self.noise - self.average_noise)

        for cells in self.cells.values():
            if cells.term.owner != "user":
                evidence = run(cells.draw, cells.blocks, self.weights, self.residuals, self._key(), rate)
                cells.precision = learned_precision(*sum(evidence), "effect")
        if self.cells:
            np.add(self.products, self.residuals, out=self.targets)

        strips = [(side, strip, self._key()) for side in (1, 0) for strip in range(len(users.precision) // LANES)]
        run(self._draw_strips, cut(np.full(len(strips), len(self.targets))), strips, rate)

    def _draw_users(self, start: int, stop: int, own: list[Cells], keys: list[int], rate: float) -> list[Array]:
        """All that belongs to these users, while their ratings are in the cache."""
        users, items, rows = self.users, self.items, self.users.rows
        evidence = [users.draw(start, stop, items, self.targets, self.weights, keys[-1], rate)]
        factors = (users.draws, items.design, items.biases)
        gibbs.subtract_products(
            start, stop, rows.spans, rows.index, self.targets, *factors, self.products, self.residuals
        )
        for cells, key in zip(own, keys, strict=False):
            evidence.append(cells.draw(start, stop, self.weights, self.residuals, key, rate))
        prior = (NOISE_SHAPE, self.variance, keys[-2])
        gibbs.draw_noise(start, stop, rows.spans, self.residuals, self.counted, *prior, self.noise, self.weights)
        return evidence

    def _draw_strips(self, start: int, stop: int, strips: list[tuple[int, int, int]], rate: float) -> None:
        for side, strip, key in strips[start:stop]:
            half = (self.users, self.items)[side]
            self.maps[side].draw(strip, half.draws, half.centres, half.precision, key, rate)

    def _key(self) -> int:
        return int(self.random.integers(1, 2**63))
