"""How many people liked the item, and how well."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from kithrec.core.scorer import Reason
from kithrec.data import validate
from kithrec.data.arrays import grown
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.lanes import prefetch
from kithrec.models.ensemble.shared.state import FANS, PEOPLE, Edit, Shared, add_by_item
from kithrec.models.ensemble.signal import POPULARITY, TASTE, Column, Person, Signal, Source, top_items
from kithrec.models.ensemble.tally import Tally
from kithrec.models.ensemble.views import Codes, Floats, Sums
from kithrec.models.ensemble.workspace import Work, coming, propose_listed, with_borrowed

PROPOSED = 48
WIDELY = 0.1  # The share of the most popular item's fans from which an item is called popular.
# What is summed for each item over the people who met it.
STRENGTHS, LIKED, REPEATED, ACTIVITY, LIGHT_FANS = range(5)
# How many ordinary people each mean starts with.
PRIOR_ACTIVITY = 2
PRIOR_QUALITY = 4
PRIOR_CONVERSION = 10
PRIOR_LOYALTY = 4


@dataclass
class Popularity(Signal):
    name = "popularity"
    columns: ClassVar = {
        "fans": Column(POPULARITY, relative=0.5, logarithmic=0.2),
        "light fans": Column(POPULARITY),
        "activity of its people": Column(POPULARITY),
        "quality": Column(POPULARITY, relative=0.3),
        "conversion": Column(POPULARITY, relative=0.3),
        "loyalty": Column(POPULARITY),
    }

    statistics: Sums
    means: Floats  # Of the statistics, for each person who met an item.
    popular: Codes

    @classmethod
    def fit(cls, data: Dataset, shared: Shared) -> Self:
        statistics = np.zeros((len(data.items), LIGHT_FANS + 1))
        add_by_item(statistics, shared.interactions, _statistics)
        means = (statistics.sum(axis=0) / len(shared.interactions.index)).astype(np.float32)
        return cls(statistics, means, top_items(shared.counts[:, FANS], np.arange(len(data.items)), PROPOSED))

    @classmethod
    def memory(cls, data: Dataset) -> float:
        return 60.0 * len(data.items)

    def fold_in(self, data: Dataset, shared: Shared, edit: Edit) -> None:
        items = edit.changes.items
        self.statistics = grown(self.statistics, len(data.items))
        add_by_item(self.statistics, edit.interactions, _statistics, edit.signs)
        self.statistics[items] *= shared.counts[items, PEOPLE, None] > 0
        self.popular = top_items(shared.counts[:, FANS], np.union1d(self.popular, items), PROPOSED)

    def check(self, data: Dataset, shared: Shared) -> None:
        validate.shape(self.statistics, len(data.items), LIGHT_FANS + 1)
        validate.shape(self.means, LIGHT_FANS + 1)
        validate.shape(self.popular, PROPOSED)
        validate.codes(self.popular, len(data.items), -1)

    def read(self, work: Work, row: int, tally: Tally) -> None:
        propose_listed(work.scratch, self.popular)

    def describe(self, work: Work, row: int, tally: Tally, count: int, column: int) -> None:
        values = work.scratch.values
        statistics = self.statistics
        means = self.means
        for c in range(count):
            prefetch(statistics, coming(work.scratch, c, count))
            item = work.scratch.items[c]
            people = work.shared.counts[item, PEOPLE]
            liked = statistics[item, LIKED]
            values[c, column] = with_borrowed(work.shared, work.shared.counts, item, FANS)
            values[c, column + 1] = with_borrowed(work.shared, statistics, item, LIGHT_FANS)
            values[c, column + 2] = (statistics[item, ACTIVITY] - people * means[ACTIVITY]) / (people + PRIOR_ACTIVITY)
            values[c, column + 3] = (statistics[item, STRENGTHS] - people * means[STRENGTHS]) / (people + PRIOR_QUALITY)
            values[c, column + 4] = (liked - people * means[LIKED]) / (people + PRIOR_CONVERSION)
            values[c, column + 5] = statistics[item, REPEATED] / (liked + PRIOR_LOYALTY)

    def evidence(self, person: Person, item: int, source: Source) -> Reason | None:
        """A small audience can speak for an item too. That is no popularity, but a matter of the person's taste."""
        fans = person.shared.counts[:, FANS]
        if source != POPULARITY or fans[item] >= WIDELY * fans[self.popular[0]]:
            return None
        above_usual = self.statistics[item, STRENGTHS] > person.shared.counts[item, PEOPLE] * self.means[STRENGTHS]
        if person.data.rated and above_usual:
            return Reason(source.name, 0, "it is well rated")
        if len(person.likes.index):
            return Reason(TASTE.name, 0, TASTE.favour)
        return Reason(source.name, 0, "it is not one of the bestsellers")


def _statistics(interactions: Rows) -> list[Any]:
    strength, likes = interactions["strength"], interactions["likes"]
    sizes = interactions.sizes.repeat(interactions.sizes)
    return [strength, likes > 0, likes > 1, np.log(sizes), np.maximum(strength, 0) / np.sqrt(sizes)]
