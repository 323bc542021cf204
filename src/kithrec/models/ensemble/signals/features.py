"""The item's features against those of the person's likes."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from kithrec.core.scorer import Reason
from kithrec.core.similarity import content_similarities
from kithrec.data import validate
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array, helper
from kithrec.kernels.lanes import prefetch
from kithrec.models.ensemble.shared.products import largest_entries
from kithrec.models.ensemble.shared.state import FANS, PEOPLE, Edit, Shared, add_by_item
from kithrec.models.ensemble.signal import CONTENT, Column, Person, Signal, Source, cited, proven
from kithrec.models.ensemble.tally import ONE, TINY, ZERO, Tally, clear, entries, select, size_of, slot_of
from kithrec.models.ensemble.views import Matrix, Sparse, SparseView
from kithrec.models.ensemble.workspace import ALL, MAX_SEEDS, SUITS, Work, coming, is_new, propose_best, recent_likes

PRIOR_LIKES = np.float32(4)  # How many ordinary likes every profile starts with.
# These were tuned for nDCG and the time of a list on films and reviews.
FAVOURITES = 6  # The person's features from whose top items it proposes.
TOP_ITEMS = 48
PROPOSED, PROPOSED_NEW = 24, 6
SIMILARITY = 0.8  # Its share of the similarity of items.
AS_SUITED = 0.7  # A new item suits somebody if it matches this share as well as their own likes do,
MIN_MATCH = 0.1  # and at least this well.
MAX_FEATURES = 64  # That are read of one item.
PROPOSAL_WEIGHTS = np.array([[1, 0, 0, 0, 0, 0, 0, 0]], np.float32)
NEW_PROPOSAL_WEIGHTS = np.array([[0, 1, 0, 0, 0, 0, 0, 0]], np.float32)

WEIGHT, USUAL = range(2)  # Of a feature: its rarity, and its mean among likes.
SHARE, LIFT = range(2)  # Of a feature in the person's profile.


@dataclass
class Features(Signal):
    name = "features"
    columns: ClassVar = {
        "lift": Column(CONTENT),
        "match": Column(CONTENT, relative=0.7),
    }

    facts: Matrix
    top_items: Sparse  # The most liked items of each feature.
    new_items: Sparse  # Those that nobody had met when they came, latest last.

    @classmethod
    def fit(cls, data: Dataset, shared: Shared) -> Self | None:
        features = data.items.features
        width = data.items.width
        fans = shared.counts[:, FANS]
        if not width:
            return None
        items = features.owners()
        feature = features.index
        weights = np.sqrt(np.log1p(len(data.items) / (1 + np.bincount(feature, minlength=width))))
        unit = features.value * weights[feature]
        unit /= np.sqrt(np.bincount(items, unit**2) + 1e-12)[items]
        usual = np.bincount(feature, unit * fans[items], width) / max(fans.sum(), 1e-9)
        late = np.zeros((len(fans), 1))
        add_by_item(late, shared.interactions, lambda rows: [np.maximum(rows["strength"], 0) * np.exp2(rows["time"])])
        appeal = (unit * np.sqrt(fans / 8 + late[:, 0])[items]).astype(np.float32)
        top_items = largest_entries(features.only(value=appeal).filter(appeal > 0).transposed(width), TOP_ITEMS)
        new_items = features.filter((shared.counts[items, PEOPLE] == 0) & (unit > 0)).transposed(width)
        return cls(np.column_stack((weights, usual)).astype(np.float32), top_items, new_items)

    @classmethod
    def memory(cls, data: Dataset) -> float:
        return 60.0 * len(data.items.features.index)

    def fold_in(self, data: Dataset, shared: Shared, edit: Edit) -> None:
        items = edit.changes.movable[shared.counts[edit.changes.movable, PEOPLE] == 0]
        if len(items):
            rows = data.items.features.select(items).packed()
            rows = rows.filter(rows.value > 0)
            features, places = np.unique(rows.index, return_inverse=True)
            self.new_items.append(features, Rows.group(places, len(features), items[rows.owners()], rows.columns))

    def check(self, data: Dataset, shared: Shared) -> None:
        validate.shape(self.facts, data.items.width, USUAL + 1)
        for rows in (self.top_items, self.new_items):
            validate.rows(rows, data.items.width, len(data.items), "value")

    def read(self, work: Work, row: int, tally: Tally) -> None:
        """Sums the features of the person's likes, each item scaled to unit length."""
        own = work.people.interactions
        features = work.shared.features
        scratch = work.scratch
        profile = tally.sums
        for seed in range(min(size_of(own.spans, row), MAX_SEEDS)):
            item = own.index[own.spans[row, 0] + seed]
            strength = own.strength[own.spans[row, 0] + seed]
            unit = max(strength, ZERO) * _inverse_length(features, self.facts, item)
            for k in entries(features.spans, item, MAX_FEATURES):
                slot, tally.used[0] = slot_of(tally, tally.used[0], features.index[k])
                profile[slot, SHARE] += features.value[k] * self.facts[features.index[k], WEIGHT] * unit
        scratch.keys[0] = 0
        for slot in range(1, tally.used[0]):
            expected = PRIOR_LIKES * abs(self.facts[tally.codes[slot], USUAL]) + 0.01
            profile[slot, LIFT] = np.log1p(max(profile[slot, SHARE], ZERO) / expected)
            scratch.keys[slot] = profile[slot, SHARE] * profile[slot, LIFT]
        met = scratch.spare
        for place in range(select(scratch.keys, tally.used[0], FAVOURITES, scratch.histogram, scratch.chosen)):
            favourite = scratch.chosen[place]
            for k in entries(self.top_items.spans, tally.codes[favourite], ALL):
                slot, met.used[0] = slot_of(met, met.used[0], self.top_items.index[k])
                met.sums[slot, 0] += self.top_items.value[k] * profile[favourite, SHARE]
            last = self.new_items.spans[tally.codes[favourite], 1]
            for k in range(last - min(size_of(self.new_items.spans, tally.codes[favourite]), TOP_ITEMS), last):
                if is_new(work.shared, self.new_items.index[k]):
                    slot, met.used[0] = slot_of(met, met.used[0], self.new_items.index[k])
                    met.sums[slot, 1] += profile[favourite, SHARE] * profile[favourite, LIFT]
        propose_best(scratch, met, PROPOSAL_WEIGHTS, PROPOSED)
        propose_best(scratch, met, NEW_PROPOSAL_WEIGHTS, PROPOSED_NEW)
        clear(met)

    def describe(self, work: Work, row: int, tally: Tally, count: int, column: int) -> None:
        features = work.shared.features
        facts = self.facts
        profile = tally.sums
        values = work.scratch.values
        likes = recent_likes(work.people.interactions, row)
        thinning = np.log1p(likes / PRIOR_LIKES)
        own_match = ZERO  # The mean of the person's likes.
        for slot in range(1, tally.used[0]):
            excess = profile[slot, SHARE] - likes * facts[tally.codes[slot], USUAL]
            own_match += profile[slot, SHARE] * excess / (likes + ONE) ** 2
        for c in range(count):
            start = features.spans[coming(work.scratch, c, count), 0]
            prefetch(features.index, start)
            prefetch(features.value, start)
            item = work.scratch.items[c]
            unit = _inverse_length(features, facts, item)
            for k in entries(features.spans, item, MAX_FEATURES):
                feature = features.index[k]
                slot = tally.slots[feature]
                value = features.value[k] * facts[feature, WEIGHT] * unit
                values[c, column] += value * value * (profile[slot, LIFT] - thinning)
                values[c, column + 1] += value * (profile[slot, SHARE] - likes * facts[feature, USUAL]) / (likes + ONE)
            slot = work.scratch.shortlist.slots[item]
            if slot and values[c, column + 1] > max(AS_SUITED * own_match, MIN_MATCH):
                work.scratch.shortlist.sums[slot, SUITS] = 1

    def evidence(self, person: Person, item: int, source: Source) -> Reason | None:
        """Those of the item's features that the person's other likes have more of than everybody's."""
        if source != CONTENT:
            return None
        items = person.data.items
        likes = person.likes
        span = items.features.span(item)
        own = items.features.index[span][items.features.value[span] > 0]
        theirs = items.features.select(likes.index).packed()
        strengths = (likes["strength"] * (likes.index != item)).repeat(theirs.sizes) * (theirs.value > 0)
        had = np.bincount(theirs.index, strengths, items.width)[own]
        lean = (had - self.facts[own, USUAL] * likes["strength"].sum()) * self.facts[own, WEIGHT]
        features = cited(own, lean * person.praised[own])
        return Reason(source.name, 0, "you like {features}", features=features) if features else None

    def similar(self, data: Dataset, shared: Shared, item: int) -> tuple[Array, Array] | None:
        cosines = content_similarities(data.items, item)
        if cosines is None:
            return None
        cosines[item] = 0
        items = np.flatnonzero(cosines > 0)
        return items, SIMILARITY * proven(shared, items, item) * cosines[items] / cosines.max(initial=1e-9)


@helper
def _inverse_length(features: SparseView, facts: Array, item: int) -> float:
    squares = TINY
    for k in entries(features.spans, item, MAX_FEATURES):
        squares += (features.value[k] * facts[features.index[k], WEIGHT]) ** 2
    return ONE / np.sqrt(squares)
