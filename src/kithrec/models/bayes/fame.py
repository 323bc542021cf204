"""How well known each item is. Some users favour the famous, and some the obscure."""

from dataclasses import dataclass

import numpy as np

from kithrec.data.arrays import grown, rows_of
from kithrec.kernels.jit import Array
from kithrec.models.bayes.priors import newcomer_shares


@dataclass
class Fame:
    """The logarithm of an item's count of ratings, standardised. An unrated item is not obscure but unknown."""

    centre: float
    spread: float
    unknown: float
    items: Array

    @classmethod
    def of(cls, counts: Array) -> "Fame":
        logs = np.log(np.maximum(counts, 1))
        centre = float(np.average(logs, weights=counts))
        spread = max(float(np.average((logs - centre) ** 2, weights=counts)) ** 0.5, 0.5)
        unknown = (float(np.average(logs, weights=newcomer_shares(counts))) - centre) / spread
        fame = cls(centre, spread, unknown, np.empty(0, np.float32))
        fame.set(np.arange(len(counts)), counts)
        return fame

    def set(self, items: Array, counts: Array) -> None:
        self.items = grown(self.items, int(items.max(initial=-1)) + 1)
        self.items[items] = np.where(
            counts > 0, (np.log(np.maximum(counts, 1)) - self.centre) / self.spread, self.unknown
        )

    def __getitem__(self, items: Array) -> Array:
        return rows_of(self.items, items, self.unknown)
