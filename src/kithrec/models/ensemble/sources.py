"""Everything that the blend's signals are read from, fitted on one Dataset and kept current by updates."""

from dataclasses import dataclass

import numpy as np

from kithrec.data.arrays import grown, rows_of
from kithrec.data.changes import Changes
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.blend import layout as at
from kithrec.kernels.jit import Array
from kithrec.kernels.lanes import aligned_zeros, whole_lanes
from kithrec.models.als import ALSSettings, Factorisation, solved
from kithrec.models.ease import fan_counts, head_of, item_weights, within
from kithrec.models.ensemble.shelves import Shelves
from kithrec.models.ensemble.tastes import NO_HABITS, Clock, tallies_of, tastes_of
from kithrec.models.scorer import People
from kithrec.models.streams import Streams

MOST_VECTORS = 30_000
SWEEPS = 8
LEADERS = 32  # By each measure of popularity.
PRIOR_USERS = 10
NO_VALUES = np.empty(0, np.float32)


@dataclass
class Recipe:
    """What the sources of a rehearsal and those of the final model have in common."""

    streams: Streams
    repeats: bool  # Whether an item may be listed for somebody who already met it.
    rank: int
    ease_items: int
    new_every: int
    seed: int


@dataclass
class Sources:
    recipe: Recipe
    clock: Clock
    tastes: Rows
    tallies: Array
    means: Array
    leaders: Array
    head: Array
    places: Array
    ease: Array
    item_vectors: Array
    user_vectors: Array
    precision: Array
    confidence: float
    attribute_vectors: Array
    shelves: Shelves

    @classmethod
    def of(cls, data: Dataset, recipe: Recipe) -> "Sources":
        streams, clock, ease_items = recipe.streams, Clock.of(data), recipe.ease_items
        tastes = tastes_of(data, data.history, streams, clock).only("strength", "time", "likes")
        tallies = np.column_stack(
            [np.bincount(tastes.index, part, len(data.items)) for part in tallies_of(tastes)]
        ).astype(float)
        fans = fan_counts(tastes, len(data.items))
        head, places = head_of(fans, min(MOST_VECTORS, max(ease_items, np.count_nonzero(fans > 1))))
        count = min(ease_items, len(head))
        ease = aligned_zeros(count, whole_lanes(count))
        ease[:, :count] = item_weights(within(tastes.only("strength"), places, count), count)[0]
        settings = ALSSettings(rank=recipe.rank, sweeps=SWEEPS)
        als = Factorisation.of(within(tastes.only("strength"), places, len(head)), len(head), settings, recipe.seed)
        return cls(
            recipe, clock, tastes, tallies, tallies.sum(axis=0) / max(len(tastes.index), 1),
            _leaders(tallies, np.arange(len(tallies), dtype=np.int32)), head, places, ease, als.items, als.users,
            als.precision, als.confidence, _attribute_vectors(data, als.users), Shelves.of(data, tallies, streams),
        )  # fmt: skip

    def fold_in(self, data: Dataset, changes: Changes) -> None:
        """Takes each changed user's old tastes out of the tallies, and puts their new ones in."""
        known, count = len(self.tallies), len(data.items)
        self.tallies, self.places = grown(self.tallies, count), grown(self.places, count, -1)
        self.user_vectors = grown(self.user_vectors, len(data.users))
        self.tastes.grow(len(data.users))
        if len(changes.users):
            new = tastes_of(data, data.history.select(changes.users), self.recipe.streams, self.clock)
            for tastes, how in ((self.tastes.select(changes.users).packed(), np.subtract), (new, np.add)):
                how.at(self.tallies, tastes.index, tallies_of(tastes).T)
            self.tastes.replace(changes.users, new)
            self.user_vectors[changes.users] = self._solved(new)
        if len(changes.items):
            self.tallies[changes.items] *= self.tallies[changes.items, at.T_PEOPLE, None] > 0.5  # No rounding remains.
            self.leaders = _leaders(self.tallies, np.union1d(self.leaders, changes.items))
            unmet = self.tallies[changes.movable, at.T_PEOPLE] == 0
            self.shelves.admit(data, changes.movable[unmet | (changes.movable >= known)])

    def crowd(self, data: Dataset) -> at.Crowd:
        tastes, raters = ragged(self.tastes, "strength"), ragged(data.raters, "rating")
        links = ragged(data.trusts, "weight"), ragged(data.trusters, "weight")
        liked = float(np.float32(data.liked))
        return at.Crowd(tastes, self.tastes["time"], raters, *links, self.user_vectors, liked, self.clock.now(data))

    def catalogue(self, data: Dataset) -> at.Catalogue:
        shelves = self.shelves
        lists = (shelves.showcases, shelves.arrivals, shelves.item_contexts, shelves.feature_contexts)
        return at.Catalogue(
            self.tallies, self.head, self.places, self.item_vectors, self.ease, self.leaders,
            ragged(data.items.features), shelves.facts, *map(ragged, lists), shelves.context_shares, self.means,
            self.recipe.new_every,
        )  # fmt: skip

    def persons(self, data: Dataset, people: People, contexts: Array) -> at.Persons:
        tastes = tastes_of(data, people.history, self.recipe.streams, self.clock, self.recipe.repeats)
        vectors = rows_of(self.user_vectors, people.codes)
        if len(visitors := np.flatnonzero(people.codes < 0)):
            vectors[visitors] = self._solved(tastes.select(visitors).packed())
        return at.Persons(
            ragged(tastes, "strength"), np.maximum(np.float32(self.clock.now(data)) - tastes["time"], 0), tastes["seen"],
            tastes.columns.get("habits", NO_HABITS), ragged(people.trusts, "weight"), ragged(people.trusters, "weight"),
            people.codes.astype(np.int32), vectors, people.features.times("value", self.attribute_vectors), contexts,
        )  # fmt: skip

    def _solved(self, tastes: Rows) -> Array:
        placed = within(tastes.only("strength"), self.places, len(self.head))
        return solved(placed, self.item_vectors, self.precision, self.confidence)


def ragged(rows: Rows, column: str = "value") -> at.Ragged:
    return at.Ragged(rows.spans, rows.index, rows.columns.get(column, NO_VALUES))


def _leaders(tallies: Array, items: Array) -> Array:
    """Those of the items that are most liked: overall, and at each rate of fading."""
    items = items[tallies[items, at.T_FANS] > 1e-6]
    measures = tallies[items][:, [at.T_FANS, *range(at.T_TRENDS, tallies.shape[1])]]
    return items[np.unique(np.argsort(-measures, axis=0, kind="stable")[:LEADERS])]


def _attribute_vectors(data: Dataset, vectors: Array) -> Array:
    """For each user feature, how the vectors of those who have it differ from the mean."""
    active = vectors.any(axis=1)
    holders = data.users.features.transposed(data.users.width)
    values = holders["value"] * active[holders.index]
    centred = vectors - vectors.sum(axis=0) / np.float32(max(active.sum(), 1))
    weights = np.bincount(holders.owners(), values**2, len(holders)) + PRIOR_USERS
    return (holders.only(value=values).times("value", centred) / weights[:, None]).astype(np.float32)
