"""What a signal is. Each one is a file in `signals/`, and a line in the list there."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from inspect import get_annotations
from typing import ClassVar, NamedTuple, Self

import numpy as np

from kithrec.core.scorer import People, Reason, Request
from kithrec.core.similarity import leanings
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array
from kithrec.models.ensemble.shared.state import PEOPLE, Edit, Shared
from kithrec.models.ensemble.tally import Tally
from kithrec.models.ensemble.views import add_view_class
from kithrec.models.ensemble.workspace import Work, copy_sums

PROVEN_FROM = 15  # People.
MAX_CITED = 3
CITED_SHARE = 0.3  # Evidence is cited if it weighs at least this share of the strongest.


class Source(NamedTuple):
    """A part of an explanation, with what is said for and against an item when there is nothing to cite."""

    name: str
    favour: str
    against: str
    personal: bool = True


class Column(NamedTuple):
    """One value of a signal. The ranker reads it twice: on a logarithmic scale, and relative to the person's best.

    The two priors are where its weights start, what they are shrunk toward, and all there is without training.
    """

    source: Source
    relative: float = 0.0
    logarithmic: float = 0.0
    one_way: bool = False  # Whether it always counts, and only linearly: upward if it is `rising`, or else downward.
    rising: bool = False  # Whether more of it is better, so that its plain weights may not fall below 0.
    of_own_items: bool = False  # Whether the person's best is taken among the items that they have seen, too.


TASTE = Source("taste", "people with your taste like it", "it is not your usual taste")
FRIENDS = Source("friends", "it suits the taste of your circle", "it is not the taste of your circle")
CONTENT = Source("content", "it is like others that suit you", "its features are not your usual ones")
TREND = Source("trend", "it is popular lately", "it is less popular lately", personal=False)
POPULARITY = Source("popularity", "it is popular", "it is less popular", personal=False)


@dataclass
class Person:
    """The one person whose list is being explained."""

    data: Dataset
    shared: Shared
    people: People
    request: Request
    interactions: Rows  # Packed, like `events`.
    events: Rows
    vector: Array

    @cached_property
    def likes(self) -> Rows:
        return self.interactions.filter(self.interactions["strength"] > 0)

    @cached_property
    def praised(self) -> Array:
        """For each item feature, whether it is fit to quote and the person's profile shows it as liked."""
        weights, _ = leanings(self.data, self.people)
        return self.data.items.feature_quotable & (weights > 0 if len(weights) else False)


class Signal:
    """A dataclass of arrays, with the types of `views`, from which some values of a person and an item follow.

    `read` and `describe` are compiled. There, `self` has the fields and no methods.
    """

    name: ClassVar[str]
    columns: ClassVar[Mapping[str, Column]]

    _by_name: ClassVar[dict[str, type["Signal"]]] = {}

    def __init_subclass__(cls) -> None:
        Signal._by_name[cls.name] = cls
        add_view_class(cls, [name for name in get_annotations(cls) if name not in ("name", "columns")])

    @classmethod
    def named(cls, name: str) -> type["Signal"] | None:
        """The signal that a model file means by this name."""
        return cls._by_name.get(name)

    @classmethod
    def fit(cls, data: Dataset, shared: Shared) -> Self | None:
        """The state, or None where the data cannot feed the signal."""
        raise NotImplementedError

    @classmethod
    def memory(cls, data: Dataset) -> float:
        """About how many bytes `fit` needs."""
        return 0.0

    def fold_in(self, data: Dataset, shared: Shared, edit: Edit) -> None:
        """Brings the state up to date, at a cost that follows the change. Items and users may be new."""

    def check(self, data: Dataset, shared: Shared) -> None:
        """After loading: makes sure of every shape and index that the compiled steps rely on."""

    def read(self, work: Work, row: int, tally: Tally) -> None:
        """Reads the person in this row of `work.people` into the signal's own tally, and proposes candidates."""

    def describe(self, work: Work, row: int, tally: Tally, count: int, column: int) -> None:
        """Sets scratch.values[c, column + k] to the kth value of each of so many `scratch.items`. They start as 0."""
        copy_sums(work.scratch, tally, count, column)

    def evidence(self, person: Person, item: int, source: Source) -> Reason | None:
        """The items, friends or features behind the item's values of this source, and the words for them."""
        return None

    def similar(self, data: Dataset, shared: Shared, item: int) -> tuple[Array, Array] | None:
        """Some items that the signal finds like this one, and what each adds to their similarity."""
        return None


def columns_of(kinds: Iterable[type[Signal]]) -> dict[str, Column]:
    """These signals' columns, by the names under which their weights are stored."""
    return {f"{kind.name}: {name}": column for kind in kinds for name, column in kind.columns.items()}


def cited(codes: Array, weights: Array) -> list[int]:
    """The few codes that mattered, strongest first."""
    least = max(CITED_SHARE * weights.max(initial=0), 1e-12)
    ranked = (int(codes[place]) for place in np.argsort(-weights, kind="stable") if weights[place] >= least)
    return list(dict.fromkeys(ranked))[:MAX_CITED]


def values_for(rows: Rows, sources: Array, item: int) -> Array:
    """The value that each of these rows holds for the item, or 0."""
    own = rows.only().select(sources)
    positions = own.positions()
    found = np.flatnonzero(rows.index[positions] == item)
    values = np.zeros((len(sources), *rows.value.shape[1:]), np.float32)
    np.add.at(values, np.cumsum(own.sizes).searchsorted(found, "right"), rows.value[positions[found]])
    return values


def proven(shared: Shared, items: Array, asked: int) -> Array:
    """From 0 to 1: an item that only looks like a well-known one is a poor match until people have met it too."""
    wanted = min(shared.counts[asked, PEOPLE], PROVEN_FROM) + 1
    return np.sqrt(np.minimum((shared.counts[items, PEOPLE] + 1) / wanted, 1))


def top_items(measure: Array, items: Array, count: int) -> Array:
    """So many of the items, highest positive measure first. Unused places hold −1."""
    items = items[(items >= 0) & (measure[items] > 1e-6)]
    best = items[np.argsort(-measure[items], kind="stable")[:count]]
    return np.append(best, np.full(count - len(best), -1)).astype(np.int32)
