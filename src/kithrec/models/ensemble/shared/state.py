"""The state that all signals share, and the views of it and of the people that their compiled steps get."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kithrec.core.scorer import People
from kithrec.core.streams import Streams
from kithrec.data import validate
from kithrec.data.arrays import filled, grown, rows_of
from kithrec.data.changes import Changes
from kithrec.data.dataset import Dataset
from kithrec.data.rows import PIECE, Rows, by_piece
from kithrec.kernels.jit import Array
from kithrec.kernels.structs import struct
from kithrec.models.ensemble.overlap import overlapped
from kithrec.models.ensemble.shared.content import ContentIndex
from kithrec.models.ensemble.shared.factors import Factors
from kithrec.models.ensemble.shared.histories import (
    EVENT_COLUMNS,
    PAIR_COLUMNS,
    Clock,
    Events,
    Interactions,
    latest_events,
    view,
    weighted_pairs,
)
from kithrec.models.ensemble.views import SparseView, sparse_view

KNOWN_FROM = 5  # An item is new until this many people have met it.
PEOPLE, FANS = range(2)  # The columns of `counts`: who met an item, and the sum of their positive strengths.
OLD_AND_NEW = np.array([-1, 1], np.float32)


@dataclass
class Config:
    """What the validation folds and the final fit have in common."""

    streams: Streams
    repeats: bool  # Whether the data has actions, or pairs that repeat.
    depth: int  # How many of each person's latest events are kept. 0 where they tell no more than their pairs.
    pace: float  # The usual seconds from one of a person's moments to their next.
    forecast: bool  # Whether the data's times are those of one calendar, in which a request can lie in the past.
    rank: int | None = None
    ease_items: int | None = None
    new_every: int = 0
    seed: int = 0


@dataclass
class Edit:
    """What an update changed. `interactions` and `events` hold the changed users' old rows and then their new ones."""

    changes: Changes
    interactions: Rows
    events: Rows
    signs: Array  # For each of those rows: −1 for an old one and 1 for a new one.


@struct
class SharedView(NamedTuple):
    interactions: Interactions
    raters: SparseView  # By item. The values are ratings, or there are none.
    trusts: SparseView
    trusters: SparseView
    features: SparseView
    counts: Array
    head: Array
    places: Array
    item_vectors: Array
    user_vectors: Array
    nearest: SparseView
    analogues: SparseView
    liked: float
    now: float  # By the Clock.
    epoch: float
    unit: float
    pace: float
    timed: bool
    forecast: bool


@struct
class PeopleView(NamedTuple):
    """Those being served."""

    interactions: Interactions
    events: Events
    trusts: SparseView
    trusters: SparseView
    features: SparseView
    users: Array
    vectors: Array
    contexts: Array
    now: Array  # In seconds.


@dataclass
class Shared:
    """Fitted on one Dataset, and kept current by updates."""

    config: Config
    clock: Clock
    interactions: Rows
    events: Rows
    counts: Array
    factors: Factors
    content: ContentIndex

    @classmethod
    def of(cls, data: Dataset, config: Config, start: Array | None = None) -> "Shared":
        """`start` holds the users' vectors from a validation fold."""
        clock = Clock.of(data)
        interactions, events = _arranged(data, data.history, np.full(len(data.users), data.now), config, clock)
        counts = np.zeros((len(data.items), 2))
        add_by_item(counts, interactions, _counted)
        factors, content = overlapped(
            data,
            lambda: Factors.of(data, interactions, config.rank, config.seed, start),
            lambda: ContentIndex.of(data.items, counts[:, PEOPLE]),
        )
        return cls(config, clock, interactions, events, counts, factors, content)

    def fold_in(self, data: Dataset, changes: Changes) -> Edit:
        users = changes.users
        known = len(self.counts)
        now = filled(len(users), data.now, np.float64)
        interactions, events = _arranged(data, data.history.select(users), now, self.config, self.clock)
        for rows in (self.interactions, self.events):
            rows.grow(len(data.users))
        signs = OLD_AND_NEW.repeat(len(users))
        edit = Edit(changes, _swap(self.interactions, users, interactions), _swap(self.events, users, events), signs)
        self.counts = grown(self.counts, len(data.items))
        was_cold = self.counts[changes.movable, PEOPLE] == 0
        add_by_item(self.counts, edit.interactions, _counted, signs)
        self.counts[changes.items] *= self.counts[changes.items, PEOPLE, None] > 0.5  # No rounding remains.
        self.factors.fold_in(data, users, interactions)
        self.content.admit(data.items, changes.movable[was_cold | (changes.movable >= known)], self.counts[:, PEOPLE])
        return edit

    def check(self, data: Dataset) -> None:
        users, items = len(data.users), len(data.items)
        self.config.streams.check(data)
        self.factors.check(data)
        self.content.check(data.items)
        validate.rows(self.interactions, users, items, *PAIR_COLUMNS)
        validate.rows(self.events, users, items, *EVENT_COLUMNS)
        validate.codes(self.events["basket"], 1 << 30)
        validate.shape(self.counts, items, 2)
        validate.holds(self.config.new_every >= 0)

    def is_new(self, item: int) -> bool:
        return bool(self.content.analogues.select(np.array([item])).sizes[0] and self.counts[item, PEOPLE] < KNOWN_FROM)

    def view(self, data: Dataset) -> SharedView:
        return SharedView(
            interactions=view(Interactions, self.interactions),
            raters=sparse_view(data.raters, "rating"),
            trusts=sparse_view(data.trusts, "weight"),
            trusters=sparse_view(data.trusters, "weight"),
            features=sparse_view(data.items.features),
            counts=self.counts,
            head=self.factors.head,
            places=self.factors.places,
            item_vectors=self.factors.items,
            user_vectors=self.factors.users,
            nearest=sparse_view(self.content.nearest),
            analogues=sparse_view(self.content.analogues),
            liked=float(np.float32(data.liked)),
            now=self.clock.at(data.now),
            epoch=float(self.clock.epoch),
            unit=float(self.clock.unit),
            pace=float(self.config.pace),
            timed=data.timed,
            forecast=self.config.forecast,
        )

    def histories(self, data: Dataset, people: People) -> tuple[Rows, Rows, Array]:
        """The people's interactions, events and ALS vectors: the stored ones, unless somebody brought rows."""
        codes = people.codes
        vectors = rows_of(self.factors.users, codes)
        bringing = (codes < 0).nonzero()[0]
        if len(bringing):
            bringing = bringing[people.history.sizes[bringing] > 0]
        if not len(bringing):
            return self.interactions.select(codes), self.events.select(codes), vectors
        interactions, events = _arranged(data, people.history, people.now, self.config, self.clock)
        vectors[bringing] = self.factors.solved(interactions.select(bringing))
        return interactions, events, vectors

    def people_view(self, data: Dataset, people: People, contexts: Array) -> PeopleView:
        interactions, events, vectors = self.histories(data, people)
        return PeopleView(
            interactions=view(Interactions, interactions),
            events=view(Events, events),
            trusts=sparse_view(people.trusts, "weight"),
            trusters=sparse_view(people.trusters, "weight"),
            features=sparse_view(people.features),
            users=people.users.astype(np.int32),
            vectors=vectors,
            contexts=np.ascontiguousarray(contexts),
            now=people.now,
        )


def add_by_item(
    table: Array, interactions: Rows, parts_of: Callable[[Rows], Sequence[Any]], signs: Array | None = None
) -> None:
    """Adds to each column of the items' table one of parts_of(packed interactions), times its row's sign."""

    def of_piece(users: Array | slice) -> tuple[Array, Array]:
        rows = Rows(interactions.spans[users], interactions.index, interactions.columns).packed()
        parts = np.empty((table.shape[1], len(rows.index)))
        for place, part in enumerate(parts_of(rows)):
            parts[place] = part
        if signs is not None:
            parts *= signs[users].repeat(rows.sizes)
        return rows.index, parts

    small = len(interactions.index) < PIECE
    for items, parts in [of_piece(slice(None))] if small else by_piece(of_piece, interactions.sizes):
        for column, part in zip(table.T, parts, strict=True):
            np.add.at(column, items, part)


def _counted(interactions: Rows) -> list[Any]:
    return [1.0, np.maximum(interactions["strength"], 0)]


def _arranged(data: Dataset, history: Rows, now: Array, config: Config, clock: Clock) -> tuple[Rows, Rows]:
    """Interactions and Events, made a piece at a time so that temporaries stay small."""
    streams = config.streams
    if len(history) <= 1:
        rows = history.packed()
        return weighted_pairs(data, rows, now, streams, clock), latest_events(
            data, rows, now, streams, clock, config.depth
        )

    def pairs(some: Array) -> Rows:
        return weighted_pairs(data, history.select(some).packed(), now[some], streams, clock)

    def events(some: Array) -> Rows:
        return latest_events(data, history.select(some).packed(), now[some], streams, clock, config.depth)

    if not config.depth:
        return Rows.stacked(pairs, history.sizes), Rows.empty(len(history), **EVENT_COLUMNS)
    return Rows.stacked(pairs, history.sizes), Rows.stacked(events, history.sizes)


def _swap(stored: Rows, users: Array, new: Rows) -> Rows:
    """Stores the users' new rows. Returns their old ones, followed by the new."""
    old = stored.select(users).packed()
    stored.replace(users, new)
    columns = {name: np.concatenate((column, new.columns[name])) for name, column in old.columns.items()}
    spans = np.concatenate((old.spans, new.spans + len(old.index)))
    return Rows(spans, np.concatenate((old.index, new.index)), columns)
