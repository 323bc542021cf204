"""Effects: sparse offsets that belong to a user, to an item or to everybody, such as a user's mood on one day."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from kithrec.data import validate
from kithrec.data.arrays import pair_keys
from kithrec.data.dataset import Dataset
from kithrec.data.meaning import DAY
from kithrec.data.rows import IN_PLACE, Rows, spans_of
from kithrec.kernels.gibbs import draw_effects
from kithrec.kernels.jit import Array
from kithrec.kernels.lookup import add_effects, number_periods, sort_into_cells
from kithrec.kernels.runner import cut, cut_evenly, run
from kithrec.models.bayes.evidence import EFFECT

YEAR = 365.25 * DAY
PERIODS = 1 << 30  # Their numbers wrap around here.
NO_TIMES = np.empty(0)
NO_CODES = np.empty(0, np.int32)
ONES = np.empty(0, np.float32)  # As values: all 1.
ONE = np.ones(1, np.float32)
BOTH = np.array([[0, 1]], np.int32)  # The codes of the two signals from friends.
FEATURES_A_RATING = 12  # The mean number of item features for which a rating feeds an effect.


@dataclass
class Term:
    """One kind of effect. Its owner has a cell for each feature, context, item or period of `seconds` that it met."""

    owner: Literal["user", "item", "all"]
    by: Literal["feature", "time", "context", "item", "popularity", "friends"]
    seconds: float = 0.0

    def owners(self, data: Dataset) -> int:
        return {"user": len(data.users), "item": len(data.items), "all": 1}[self.owner]


BY_FEATURE = "user × feature"
BY_POPULARITY = "user × popularity"
BY_ITEM = "user × item"
TERMS = {
    BY_FEATURE: Term("user", "feature"),
    BY_POPULARITY: Term("user", "popularity"),
    "user × half-year": Term("user", "time", YEAR / 2),
    "user × day": Term("user", "time", DAY),
    "user × ten minutes": Term("user", "time", 600),
    "user × minute": Term("user", "time", 60),
    "user × second": Term("user", "time", 1),
    "user × context": Term("user", "context"),
    BY_ITEM: Term("user", "item"),
    "item × year": Term("item", "time", YEAR),
    "item × context": Term("item", "context"),
    "month": Term("all", "time", YEAR / 12),
    "context": Term("all", "context"),
    "friends": Term("all", "friends"),
}


class Design(NamedTuple):
    """The codes of each observation's cells (-1 for none): `width` of its own, or else its item's span."""

    spans: Array
    items: Array
    width: int
    codes: Array
    values: Array  # Empty for all ones.


@dataclass
class Observations:
    """Ratings, or pairs to predict, with all that an effect can depend on. `user` and `item` are rows of tables."""

    user: Array
    item: Array
    time: Array
    context: Array
    features: Rows  # Of every item.
    popularity: Array
    friends: Array  # See friends.py.

    @classmethod
    def of(
        cls, ratings: Rows, user: Array, item: Array, features: Rows, popularity: Array, friends: Array
    ) -> "Observations":
        time = ratings.columns.get("time", NO_TIMES)
        context = ratings.columns.get("context", np.empty((len(item), 0), np.int32))
        return cls(user, item, time, context, features, popularity, friends)

    def __post_init__(self) -> None:
        self.kinds = {"feature", "item", "popularity"}  # What a term may be by, less what no observation here has.
        if np.count_nonzero(np.isnan(self.time)) < len(self.time):
            self.kinds.add("time")
        if self.context.size and np.count_nonzero(self.context + 1):
            self.kinds.add("context")
        if np.count_nonzero(self.friends):
            self.kinds.add("friends")

    def owners(self, term: Term) -> Array:
        return np.zeros(len(self.item), np.int32) if term.owner == "all" else getattr(self, term.owner)

    def design(self, term: Term) -> Design:
        spans = self.features.spans
        values = ONES
        if term.by == "feature":
            return Design(spans, self.item, 0, self.features.index, self.features["value"])
        if term.by == "time":
            codes = np.empty((len(self.item), 1), np.int32)
            number_periods(self.time, float(term.seconds), PERIODS, codes)
        elif term.by == "popularity":
            codes = np.zeros((len(self.item), 1), np.int32)
            values = self.popularity
        elif term.by == "friends":
            codes = BOTH.repeat(len(self.item), 0)
            values = self.friends.ravel()
        else:
            codes = self.context if term.by == "context" else self.item[:, None]
        return Design(spans, self.item, codes.shape[1], codes.ravel(), values)


@dataclass
class Effect:
    """A fitted term: for each owner, its sorted codes and their "effect"."""

    term: Term
    table: Rows
    precision: Array  # Of each group.
    groups: Array  # For each feature, its group or -1. Empty for other terms, which are one group.

    def check(self, data: Dataset) -> None:
        by = self.term.by
        widths = {"feature": data.items.width, "context": len(data.contexts), "item": len(data.items), "time": PERIODS}
        validate.rows(self.table, self.term.owners(data), widths.get(by, 2), "effect")
        validate.holds(by != "context" or data.context_columns)
        validate.shape(self.groups, data.items.width if by == "feature" else 0)
        validate.codes(self.groups, len(self.precision), -1)
        validate.shape(self.precision, self.groups.max(initial=0) + 1)

    def add(self, observations: Observations, out: Array, table: Rows | None = None, rows: Array | None = None) -> None:
        """Adds it to each observation: from its own table, or from another and each observation's row there."""
        table = self.table if table is None else table
        given = observations.owners(self.term) if rows is None else rows, *observations.design(self.term)
        run(add_effects, cut_evenly(len(out)), *given, table.spans, table.index, table["effect"], out)

    def entries(self, observations: Observations) -> tuple[Array, Array, Array, Array]:
        """For each cell that each observation has: the observation, the code or -1, the value and the precision."""
        if self.term.by not in observations.kinds:
            return NO_CODES, NO_CODES, ONES, ONES
        if self.term.by == "feature":
            features = observations.features.select(observations.item).packed()
            groups = self.groups[features.index]
            codes = np.where(groups < 0, -1, features.index)
            return features.owners(), codes, features["value"], self.precision[groups]
        _, _, width, codes, values = observations.design(self.term)
        places = np.arange(len(observations.item), dtype=np.int32).repeat(width)
        return places, codes, values if len(values) else ONE.repeat(len(codes)), self.precision.repeat(len(codes))


class Cells:
    """A term while it is being sampled: the ratings in each of its cells."""

    CHANGING = ("effects", "average", "precision")

    def __init__(
        self, term: Term, groups: Array, observations: Observations, spans: Array, places: Array = IN_PLACE
    ) -> None:
        """`spans` are each owner's observations, which lie at `places` if any are given."""
        self.term = term
        self.feature_groups = groups
        design = observations.design(term)
        sizes = spans[:, 1] - spans[:, 0]
        if design.width:
            room = len(design.codes)
            most = design.width * int(sizes.max(initial=0))
        else:
            room = int(observations.features.select(observations.item).sizes.sum())
            most = min(room, len(groups))
        self.edges = np.zeros(len(spans) + 1, np.int64)  # Where each owner's cells start.
        codes, cell_spans = np.empty(room, np.int32), np.empty((room, 2), np.int64)
        self.entries = np.empty(room, np.int32 if room < 2**31 else np.int64)
        self.values = np.empty(room if len(design.values) else 0, np.float32)
        slots = np.zeros(64 << (most // 32).bit_length(), np.int64)
        sort_into_cells(spans, places, *design, groups, slots, self.edges, codes, cell_spans, self.entries, self.values)
        self.codes = codes[: self.edges[-1]]
        self.spans = cell_spans[: self.edges[-1]]
        self.groups = groups[self.codes] if len(groups) else np.zeros(len(self.codes), np.int32)
        self.precision = np.full(groups.max(initial=0) + 1, EFFECT.start, np.float32)
        self.effects, self.average = np.zeros((2, len(self.codes)), np.float32)
        self.blocks = cut(sizes, 100_000)

    def draw(self, start: int, stop: int, weights: Array, residuals: Array, key: int, rate: float) -> Array:
        """Draws the cells of these owners, and returns the evidence for their precisions."""
        evidence = np.zeros((2, len(self.precision)))
        cells = (self.spans, self.entries, self.values, self.groups, self.precision)
        state = (residuals, self.effects, self.average, evidence)
        draw_effects(self.edges[start], self.edges[stop], *cells, weights, key, float(rate), *state)
        return evidence

    def fitted(self) -> Effect:
        table = Rows(spans_of(np.diff(self.edges)), self.codes)
        order = np.argsort(pair_keys(table.owners(), self.codes))
        table = Rows(table.spans, self.codes[order], {"effect": self.average[order]})
        return Effect(self.term, table, self.precision, self.feature_groups)


def affordable_groups(features: Rows, groups: Array, popularity: Array) -> Array:
    """Each feature's group, or -1 where users get no effect for it. Light columns and common features come first."""
    load = np.bincount(features.index, popularity[features.owners()], len(groups))
    order = np.lexsort((-load, np.bincount(groups, load)[groups]))
    affordable = order[np.cumsum(load[order]) <= FEATURES_A_RATING * popularity.sum()]
    chosen = np.full(len(groups), -1, np.int32)
    chosen[affordable] = groups[affordable]
    return chosen
