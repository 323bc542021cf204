"""The blocked Gibbs sampler, on standardised ratings."""

import numpy as np

from kithrec.data.rows import Rows
from kithrec.kernels import gibbs
from kithrec.kernels.jit import Array
from kithrec.kernels.lanes import LANES, aligned_zeros, whole_lanes
from kithrec.kernels.runner import cut, run
from kithrec.kernels.solver import solve_rows
from kithrec.models.bayes.effects import IN_PLACE, Cells
from kithrec.models.bayes.evidence import START, SWING, learned_precision
from kithrec.models.bayes.pooling import Averages
from kithrec.models.bayes.priors import Regression
from kithrec.models.bayes.problem import Problem
from kithrec.models.bayes.start import first_users

NOISE_SHAPE = 6.0
ITEM_NOISE_SHAPE = 10.0
ITEM_NOISE_EVERY = 5
LEAST_NOISE = 1e-3


class Half:
    """The users or the items, with their ratings. Entry k of `rows` is entry places[k] of the targets."""

    def __init__(self, rows: Rows, places: Array, rank: int, regression: Regression) -> None:
        self.rows, self.places, self.map, width = rows, places, regression, whole_lanes(rank + 1)
        self.means, self.draws, self.centres, self.average, self.design = (
            aligned_zeros(len(rows), width) for _ in range(5)
        )
        self.biases, self.noise = np.zeros(len(rows), np.float32), np.ones(len(rows), np.float32)
        self.weights, self.pulls = np.empty((2, len(rows.index)), np.float32)
        self.used = np.isin(np.arange(width), [*range(rank), width - 1]).astype(np.float32)[None]  # Not padding.
        self.precision = np.full(width, START["row"], np.float32)
        self.swing = 0.0  # The first draw has none before it.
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
        gibbs.settle(start, stop, *drawn, rate, self.swing, self.average, self.design, self.biases, evidence[1:])
        return evidence

    def averages(self) -> Averages:
        maps = {name: weights * self.used for name, weights in self.map.fitted().items()}
        return Averages(self.average.copy(), maps, 1 / self.precision)


class Sampler:
    """Holds one draw of everything, and running averages of the conditional means.

    Arrays with a value for each rating are in the users' order. `targets` are the ratings less the effects.
    A rating's precision, in `weights`, is its user's times `counted`, which is its item's, or 0 while it is held out.
    """

    def __init__(self, problem: Problem, rank: int, held: Array, random: np.random.Generator) -> None:
        self.users, self.items = self.halves = [
            Half(rows, places, rank, Regression(columns, groups, len(rows), whole_lanes(rank + 1)))
            for rows, places, columns, groups in zip(
                (problem.ratings, problem.raters),
                (IN_PLACE, problem.places),
                problem.columns,
                problem.groups,
                strict=True,
            )
        ]
        self.cells, self.targets = problem.cells(), problem.standard.copy()
        self.counted, self.weights, self.products, self.residuals = np.ones((4, len(self.targets)), np.float32)
        self.user_noise, self.item_noise = self.users.noise.copy(), self.items.noise.copy()
        self.variance, self.sweeps, self.random = 1.0, 0, random
        self.counted[held] = self.weights[held] = 0
        factors, self.users.biases = first_users(problem, self.counted, len(self.users.precision), random)
        self.users.design[:, :rank], self.users.design[:, -1] = factors[:, :rank], 1

    def release(self, held: Array) -> None:
        self.counted[held] = self.item_noise[self.users.rows.index[held]]
        self.weights[held] = self.counted[held] / self.variance

    def sweep(self, rate: float, factor_rate: float) -> None:
        """Draws everything once. Each average moves a share of the way to its conditional mean: its rate."""
        users, items = self.halves
        evidence = run(items.draw, items.blocks, users, self.targets, self.weights, self._key(), factor_rate)
        items.precision = learned_precision(*sum(evidence), "row")

        own = [cells for cells in self.cells.values() if cells.term.owner == "user"]
        keys = [self._key() for _ in range(len(own) + 2)]
        evidence = run(self._draw_users, users.blocks, own, keys, rate, factor_rate)
        *found, (misfit, count) = (sum(each) for each in zip(*evidence, strict=True))
        for part, each in zip([users, *own], found, strict=True):
            part.precision = learned_precision(*each, "row" if part is users else "effect")
        self.variance = max(float(self.variance * misfit / count), LEAST_NOISE)
        users.noise += np.float32(rate) * (self.user_noise - users.noise)

        for cells in self.cells.values():
            if cells.term.owner != "user":
                evidence = run(cells.draw, cells.blocks, self.weights, self.residuals, self._key(), rate)
                cells.precision = learned_precision(*sum(evidence), "effect")
        if self.cells:
            np.add(self.products, self.residuals, out=self.targets)
        self.sweeps += 1
        users.swing = items.swing = SWING if self.sweeps > 1 else 0.0
        if self.sweeps % ITEM_NOISE_EVERY == 0:
            self._draw_item_noise(min(rate * ITEM_NOISE_EVERY, 1))

        strips = [
            (half, strip, self._key()) for half in (items, users) for strip in range(len(users.precision) // LANES)
        ]
        run(self._draw_maps, cut(np.full(len(strips), len(self.targets))), strips, factor_rate)

    def _draw_users(
        self, start: int, stop: int, own: list[Cells], keys: list[int], rate: float, factor_rate: float
    ) -> list[Array]:
        """All that belongs to these users, while their ratings are in the cache."""
        users, items, rows = self.users, self.items, self.users.rows
        evidence = [users.draw(start, stop, items, self.targets, self.weights, keys[-1], factor_rate)]
        factors = (users.draws, items.design, items.biases)
        gibbs.subtract_products(
            start, stop, rows.spans, rows.index, self.targets, *factors, self.products, self.residuals
        )
        for cells, key in zip(own, keys, strict=False):
            evidence.append(cells.draw(start, stop, self.weights, self.residuals, key, rate))
        prior = (NOISE_SHAPE, self.variance, keys[-2])
        fit = gibbs.draw_noise(
            start, stop, rows.spans, self.residuals, self.counted, *prior, self.user_noise, self.weights
        )
        return [*evidence, np.array(fit)]

    def _draw_item_noise(self, rate: float) -> None:
        items, index = self.items, self.users.rows.index
        shapes = ITEM_NOISE_SHAPE + np.bincount(index, self.counted > 0, len(items.rows)) / 2
        squares = np.bincount(index, self.weights * self.residuals**2, len(items.rows)) / self.item_noise
        means = shapes / (ITEM_NOISE_SHAPE + squares / 2)
        items.noise += (rate * (means - items.noise)).astype(np.float32)
        drawn = (self.random.standard_gamma(shapes) * means / shapes).astype(np.float32)
        change, self.item_noise = (drawn / self.item_noise).take(index), drawn
        self.counted *= change
        self.weights *= change

    def _draw_maps(self, start: int, stop: int, strips: list[tuple[Half, int, int]], rate: float) -> None:
        for half, strip, key in strips[start:stop]:
            half.map.draw(strip, half.draws, half.centres, half.precision, key, rate)

    def _key(self) -> int:
        return int(self.random.integers(1, 2**63))
