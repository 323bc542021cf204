"""Effects: sparse offsets that belong to a user, to an item or to everybody, such as a user's mood on one day."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from kithrec.data.arrays import pair_keys
from kithrec.data.meaning import DAY
from kithrec.data.rows import Rows, spans_of
from kithrec.kernels.gibbs import draw_effects
from kithrec.kernels.jit import Array
from kithrec.kernels.lookup import add_effects
from kithrec.kernels.runner import cut, cut_evenly, run
from kithrec.models.bayes.evidence import START

Owner: TypeAlias = Literal["user", "item", "all"]

YEAR = 365.25 * DAY
ONES = np.empty(0, np.float32)
FEATURES_A_RATING = 12  # The mean number of item features for which a rating feeds an effect.


@dataclass
class Term:
    """One kind of effect. Its owner has a cell for each feature, context, item or period of `seconds` that it met."""

    owner: Owner
    by: Literal["feature", "time", "context", "item", "fame", "friends"]
    seconds: float = 0.0


TERMS = {
    "user × feature": Term("user", "feature"),
    "user × fame": Term("user", "fame"),
    "user × half-year": Term("user", "time", YEAR / 2),
    "user × day": Term("user", "time", DAY),
    "user × ten minutes": Term("user", "time", 600),
    "user × minute": Term("user", "time", 60),
    "user × second": Term("user", "time", 1),
    "user × context": Term("user", "context"),
    "user × item": Term("user", "item"),
    "item × year": Term("item", "time", YEAR),
    "item × context": Term("item", "context"),
    "month": Term("all", "time", YEAR / 12),
    "context": Term("all", "context"),
    "friends": Term("all", "friends"),
}


@dataclass
class Occasions:
    """Ratings, or pairs to predict, with all that an effect can depend on. `user` and `item` are rows of tables."""

    user: Array
    item: Array
    time: Array
    context: Array
    features: Rows  # Of every item.
    fame: Array
    friends: Array  # See friends.py.

    @classmethod
    def of(cls, ratings: Rows, user: Array, item: Array, features: Rows, fame: Array, friends: Array) -> "Occasions":
        time = ratings["time"] if "time" in ratings else np.broadcast_to(np.nan, len(item))
        context = ratings.columns.get("context", np.empty((len(item), 0), np.int32))
        return cls(user, item, time, context, features, fame, friends)

    @cached_property
    def timed(self) -> bool:
        return not np.isnan(self.time).all()

    def owners(self, term: Term) -> Array:
        return np.zeros(len(self.item), np.int32) if term.owner == "all" else getattr(self, term.owner)

    def design(self, term: Term) -> Rows:
        """For each occasion, the codes of its cells (-1 for none), with a "value" unless they are all 1."""
        if term.by == "feature":
            return self.features.select(self.item)
        if term.by in ("fame", "friends"):
            values = self.fame[:, None] if term.by == "fame" else self.friends
            return _table(np.broadcast_to(np.arange(values.shape[1]), values.shape), value=values.ravel())
        if term.by == "time":
            periods = np.floor(self.time / term.seconds)
            known = np.abs(periods) < 2**62
            return _table(np.where(known, np.where(known, periods, 0).astype(np.int64) & 2**31 - 1, -1)[:, None])
        return _table(self.context if term.by == "context" else self.item[:, None])


def _table(codes: Array, **columns: Array) -> Rows:
    count, width = codes.shape
    spans = np.arange(count)[:, None] * width + np.array([0, width])
    return Rows(spans, codes.astype(np.int32).ravel(), columns)


@dataclass
class Effect:
    """A fitted term: for each owner, its sorted codes and their "effect"."""

    term: Term
    table: Rows
    precision: Array  # Of each group.
    groups: Array  # For each feature, its group or -1. Empty for other terms, which are one group.

    def add(self, table: Rows, occasions: Occasions, out: Array) -> None:
        """Adds it to each occasion, from a table whose rows are the occasions' owners."""
        if self.term.by != "time" or occasions.timed:
            design = occasions.design(self.term)
            cells = (design.spans, design.index, design.columns.get("value", ONES))
            owners = occasions.owners(self.term)
            run(add_effects, cut_evenly(len(out)), owners, *cells, table.spans, table.index, table["effect"], out)


class Cells:
    """A term while it is being sampled: the ratings in each of its cells."""

    def __init__(self, term: Term, groups: Array, occasions: Occasions, owners: Array, count: int) -> None:
        self.term, self.feature_groups = term, groups
        design = occasions.design(term).packed()
        kept = groups[design.index] >= 0 if len(groups) else design.index >= 0
        if "value" in design:
            kept &= design["value"] != 0
        design = design.filter(kept)
        entries = design.owners()
        keys = pair_keys(owners[entries], design.index)
        order = np.argsort(keys)
        keys = keys[order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        self.entries, self.values = entries[order], design["value"][order] if "value" in design else ONES
        self.spans = spans_of(np.diff(firsts, append=len(keys)))
        self.codes = (keys[firsts] & 0xFFFFFFFF).astype(np.int32)
        self.groups = groups[self.codes] if len(groups) else np.zeros(len(firsts), np.int32)
        self.edges = np.searchsorted(keys[firsts] >> 32, np.arange(count + 1))  # Where each owner's cells start.
        self.precision = np.full(groups.max(initial=0) + 1, START["effect"], np.float32)
        self.effects, self.average = np.zeros((2, len(firsts)), np.float32)
        self.blocks = cut(np.bincount(owners[entries], minlength=count), 100_000)

    def draw(self, start: int, stop: int, weights: Array, residuals: Array, key: int, rate: float) -> Array:
        """Draws the cells of these owners, and returns the evidence for their precisions."""
        evidence = np.zeros((2, len(self.precision)))
        cells = (self.spans, self.entries, self.values, self.groups, self.precision)
        state = (residuals, self.effects, self.average, evidence)
        draw_effects(self.edges[start], self.edges[stop], *cells, weights, key, rate, *state)
        return evidence

    def fitted(self) -> Effect:
        table = Rows(spans_of(np.diff(self.edges)), self.codes, {"effect": self.average})
        return Effect(self.term, table, self.precision, self.feature_groups)


def affordable_groups(features: Rows, groups: Array, popularity: Array) -> Array:
    """Each feature's group, or -1 where users get no effect for it. Light columns and common features come first."""
    load = np.bincount(features.index, popularity[features.owners()], len(groups))
    order = np.lexsort((-load, np.bincount(groups, load)[groups]))
    affordable = order[np.cumsum(load[order]) <= FEATURES_A_RATING * popularity.sum()]
    chosen = np.full(len(groups), -1, np.int32)
    chosen[affordable] = groups[affordable]
    return chosen
