"""How the people whom a user trusts rated this very item, relative to its other raters."""

from dataclasses import dataclass

import numpy as np

from kithrec.data import validate
from kithrec.data.arrays import grown, rows_of
from kithrec.data.dataset import Dataset, ratings_in
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array
from kithrec.kernels.lookup import sum_friends
from kithrec.kernels.runner import cut_evenly, run
from kithrec.models.updating import sampled_raters

MAX_FRIENDS = 500  # Links of one user that are read, which bounds the cost of a prediction.
NO_SIGNALS = np.empty((0, 2), np.float32)
SHRINKAGE = 3.0  # Ratings at the mean that each user's level starts with.


def first_links(trusts: Rows) -> Rows:
    """The links that count, so that one who trusts everybody costs no more than others."""
    return Rows(np.minimum(trusts.spans, trusts.spans[:, :1] + MAX_FRIENDS), trusts.index, trusts.columns)


@dataclass
class Opinions:
    """An opinion is a rating less the level that its user had at the fit."""

    mean: float
    spread: float
    levels: Array
    totals: Array  # For each item, the sum and the number of its opinions.

    @classmethod
    def of(cls, data: Dataset, ratings: Rows, mean: float, spread: float) -> "Opinions":
        sums = np.bincount(ratings.owners(), ratings["rating"] - np.float64(mean), len(ratings))
        levels = (mean + sums / (ratings.sizes + SHRINKAGE)).astype(np.float32)
        totals = _totals(ratings.index, ratings["rating"] - levels[ratings.owners()], len(data.items))
        return cls(mean, spread, levels, totals)

    def signals(self, data: Dataset, trusts: Rows, people: Array, items: Array, own: Array | None = None) -> Array:
        """For each pair: how far friends liked it more than the others did, and whether any rated it at all.

        For pairs that are ratings, `own` is their opinion, which must not count among the others'.
        """
        sums = np.zeros((len(items), 2), np.float32)
        links = first_links(trusts)
        history = data.history
        friends = (links.spans, links.index, links["weight"], history.spans, history.index, history["rating"])
        run(sum_friends, cut_evenly(len(items)), people, items, *friends, self.levels, sums)
        if np.count_nonzero(sums):
            total, count = rows_of(self.totals, items).T
            others = total / np.maximum(count, 1) if own is None else (total - own) / np.maximum(count - 1, 1)
            sums[:, 0] = (sums[:, 0] - sums[:, 1] * others) / self.spread
            sums /= sums[:, 1:] + 1
        return sums

    def make_room(self, data: Dataset) -> None:
        self.levels = grown(self.levels, len(data.users), self.mean)
        self.totals = grown(self.totals, len(data.items))

    def recount(self, data: Dataset, items: Array) -> None:
        raters = ratings_in(sampled_raters(data, items).only("rating"))
        self.totals[items] = _totals(raters.owners(), raters["rating"] - self.levels[raters.index], len(raters))

    def check(self, data: Dataset) -> None:
        validate.shape(self.levels, len(data.users))
        validate.shape(self.totals, len(data.items), 2)


def _totals(items: Array, opinions: Array, count: int) -> Array:
    return np.array([np.bincount(items, each, count) for each in (opinions, None)], np.float32).T.copy()
