"""How popular the item has been lately."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from kithrec.core.scorer import Reason
from kithrec.data import validate
from kithrec.data.arrays import grown
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array
from kithrec.kernels.lanes import prefetch
from kithrec.models.ensemble.shared.state import PEOPLE, Edit, Shared, add_by_item
from kithrec.models.ensemble.signal import TREND, Column, Person, Signal, Source, top_items
from kithrec.models.ensemble.tally import Tally
from kithrec.models.ensemble.views import Codes, Sums
from kithrec.models.ensemble.workspace import Work, propose_listed, with_borrowed

RATES = (0.25, 1.0, 4.0)  # Half-lives in each unit of the Clock.
TIMES = len(RATES)  # The last column of the statistics, which sums the times at which people met the item.
PROPOSED = 32  # At each rate.
WIDELY = 0.1  # The share of the top item's recent fans from which an item is called popular.
MAX_EXPONENT = 900


@dataclass
class Trend(Signal):
    name = "trend"
    columns: ClassVar = {
        "fans, fading slowly": Column(TREND, rising=True),
        "fans, fading": Column(TREND, relative=0.5, rising=True),
        "fans, fading fast": Column(TREND, logarithmic=0.1, one_way=True, rising=True),
        "age": Column(TREND),
    }

    statistics: Sums  # Later likes weigh more, so that nothing has to fade as time moves on.
    trending: Codes

    @classmethod
    def fit(cls, data: Dataset, shared: Shared) -> Self | None:
        if not data.timed:
            return None
        statistics = np.zeros((len(data.items), TIMES + 1))
        add_by_item(statistics, shared.interactions, _statistics)
        return cls(statistics, _trending(statistics, np.arange(len(data.items))))

    @classmethod
    def memory(cls, data: Dataset) -> float:
        return 32.0 * len(data.items) * data.timed

    def fold_in(self, data: Dataset, shared: Shared, edit: Edit) -> None:
        items = edit.changes.items
        self.statistics = grown(self.statistics, len(data.items))
        add_by_item(self.statistics, edit.interactions, _statistics, edit.signs)
        self.statistics[items] *= shared.counts[items, PEOPLE, None] > 0
        self.trending = _trending(self.statistics, np.union1d(self.trending, items))

    def check(self, data: Dataset, shared: Shared) -> None:
        validate.shape(self.statistics, len(data.items), TIMES + 1)
        validate.shape(self.trending, PROPOSED * len(RATES))
        validate.codes(self.trending, len(data.items), -1)

    def read(self, work: Work, row: int, tally: Tally) -> None:
        propose_listed(work.scratch, self.trending)

    def describe(self, work: Work, row: int, tally: Tally, count: int, column: int) -> None:
        items = work.scratch.items
        values = work.scratch.values
        now = work.shared.now
        for c in range(count):
            prefetch(self.statistics, items[c])
        for kind in range(len(RATES)):
            decay = 2 ** -min(now * RATES[kind], MAX_EXPONENT)
            for c in range(count):
                values[c, column + kind] = max(with_borrowed(work.shared, self.statistics, items[c], kind), 0) * decay
        for c in range(count):
            people = with_borrowed(work.shared, work.shared.counts, items[c], PEOPLE)
            times = with_borrowed(work.shared, self.statistics, items[c], TIMES)
            values[c, column + TIMES] = now - times / people if people else 0

    def evidence(self, person: Person, item: int, source: Source) -> Reason | None:
        recent = self.statistics[:, 0]
        widely = recent[item] >= WIDELY * recent[self.trending[0]]
        return None if widely else Reason(source.name, 0, "people have chosen it lately")


def _statistics(interactions: Rows) -> list[Any]:
    fans = np.maximum(interactions["strength"], 0)
    time = interactions["time"].astype(np.float64)
    return [*(fans * np.exp2(np.minimum(rate * time, MAX_EXPONENT)) for rate in RATES), time]


def _trending(statistics: Array, items: Array) -> Array:
    return np.concatenate([top_items(statistics[:, kind], items, PROPOSED) for kind in range(len(RATES))])
