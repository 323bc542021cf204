"""What a fitted model computes, in codes and arrays. Ids, filters and files are dealt with around it."""

import math
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from kithrec.data.arrays import filled
from kithrec.data.changes import Changes
from kithrec.data.dataset import Dataset, ratings_in
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array
from kithrec.kernels.runner import run
from kithrec.kernels.top import top_of_scores

BASES = ("own history", "friends", "features", "population")
HISTORY, FRIENDS, FEATURES, POPULATION = range(4)
RATING_SPREAD = 0.15  # The share of the rating scale that multiplies the odds of a like by e: 0.6 stars of five.
FAINT = 1e-4  # Scores of models that only rank count as chances down to about here.
CELLS = 1 << 20  # The most scores that one thread holds at a time.


@dataclass
class People:
    """Those being served, with a row each. The code is -1 for anybody whose rows are not the stored ones.

    The rows are views with the columns of the Dataset's own: read them through `spans`, or call `packed()`.
    """

    codes: Array
    history: Rows
    trusts: Rows
    trusters: Rows
    features: Rows
    users: Array  # Who each one is in the model, or -1. Unlike `codes`, it also holds for a user on a visit.
    now: Array  # The moment of each one's request, in float64 seconds.

    @classmethod
    def of(cls, data: Dataset, codes: Array) -> "People":
        """These users as they are stored. The code -1 is somebody of whom nothing is known."""
        return cls(
            codes=codes,
            history=data.history.select(codes),
            trusts=data.trusts.select(codes),
            trusters=data.trusters.select(codes),
            features=data.users.features.select(codes),
            users=codes,
            now=filled(len(codes), data.now, np.float64),
        )

    def __len__(self) -> int:
        return len(self.codes)

    def select(self, places: Array) -> "People":
        history, trusts, trusters = (rows.select(places) for rows in (self.history, self.trusts, self.trusters))
        features = self.features.select(places)
        return People(self.codes[places], history, trusts, trusters, features, self.users[places], self.now[places])


@dataclass
class Pairs:
    """What to predict: int32 places in a `People`, and int32 item codes, which are -1 for an unknown item."""

    person: Array
    item: Array
    time: Array  # NaN for none.
    context: Array  # Codes, one for each context column, -1 for none.
    level: float = 0.8  # Of the interval. 0 asks for none.
    median: bool = False

    @classmethod
    def of(cls, person: Array, item: Array, context: Array) -> "Pairs":
        """Pairs without a time, all in one context."""
        contexts = context[None].repeat(len(item), axis=0)
        return cls(person.astype(np.int32), item.astype(np.int32), filled(len(item), np.nan, np.float64), contexts)


@dataclass
class Request:
    """What a score may depend on, besides the person and the item."""

    context: Array  # Codes, one for each context column, -1 for none.
    keep_seen: bool = False
    cite_actions: bool = False  # Whether a reason may name a friend for something other than a rating.


@dataclass
class Eligible:
    """An item may be listed if it is allowed, and not in the person's sorted row of `banned`."""

    allowed: Array
    banned: Rows


@dataclass
class Lists:
    """People × n, best first. Places past the last eligible item hold -1."""

    items: Array
    scores: Array

    @classmethod
    def empty(cls, people: int, n: int) -> "Lists":
        return cls(filled((people, n), -1, np.int32), filled((people, n), -np.inf, np.float32))


@dataclass
class Reason:
    """One part of a score. In `phrase`, {items}, {users} and {features} stand for the evidence, strongest first."""

    source: str
    contribution: float
    phrase: str
    items: list[int] = field(default_factory=list)
    users: list[int] = field(default_factory=list)
    features: list[int] = field(default_factory=list)


class Scorer:
    """Subclasses are dataclasses of arrays, Rows, plain values and other such dataclasses, which is what is saved.

    Only `score` is required. A score depends on the person, the item and the request, never on the batch.
    """

    rates: ClassVar[bool] = True  # Whether `predict` gives ratings.
    reads_all: ClassVar[bool] = False  # Whether rows without a rating, and followers, also tell it about a person.
    logits: ClassVar[bool] = False  # Whether scores are `log_odds`, but lowered for items off a shortlist.
    sources: ClassVar[tuple[int, ...]] = (HISTORY,)  # What it can serve a person from.

    def score(self, data: Dataset, people: People, pairs: Pairs) -> Array:
        """What lists are ordered by, as float32."""
        raise NotImplementedError

    def log_odds(self, data: Dataset, people: People, pairs: Pairs, request: Request) -> Array:
        """The log of the odds that the person takes the item, for any item, as float32. It compares across people.

        By default a rating is a like with logistic noise, and any other score is in proportion to the odds.
        """
        scores = self.score(data, people, pairs)
        if self.predicts_ratings():
            return (scores - np.float32(data.liked)) / _rating_unit(data)
        return np.arcsinh(scores / (2 * FAINT)) + math.log(FAINT)  # A logarithm that goes on below 0.

    def lifted(self, data: Dataset, scores: Array, lifts: Array) -> Array:
        """The scores once `lifts` have been added to the log-odds that they stand for, as float32."""
        scores = scores.astype(np.float64)
        if self.logits or self.predicts_ratings():
            return (scores + lifts * (1.0 if self.logits else _rating_unit(data))).astype(np.float32)
        return (np.sinh(np.arcsinh(scores / (2 * FAINT)) + lifts) * (2 * FAINT)).astype(np.float32)

    def predicts_ratings(self) -> bool:
        return self.rates

    def predict(self, data: Dataset, people: People, pairs: Pairs) -> dict[str, Array]:
        """The column `prediction`, and any further ones."""
        scores = self.score(data, people, pairs)
        return {"prediction": np.clip(scores.astype(np.float64), *data.scale) if self.predicts_ratings() else scores}

    def score_all(self, data: Dataset, people: People, request: Request) -> Array:
        """People × items as float32, for a few people."""
        person, item = np.divmod(np.arange(len(people) * len(data.items)), len(data.items))
        return self.score(data, people, Pairs.of(person, item, request.context)).reshape(len(people), -1)

    def rank(self, data: Dataset, people: People, request: Request, eligible: Eligible, n: int) -> Lists:
        """Each person's n best eligible items. A longer list starts with the shorter one."""
        lists = Lists.empty(len(people), n)
        banned = eligible.banned

        def select(start: int, stop: int) -> None:
            table = self.score_all(data, people.select(np.arange(start, stop)), request)
            items = lists.items[start:stop]
            scores = lists.scores[start:stop]
            top_of_scores(table, eligible.allowed, banned.spans[start:stop], banned.index, items, scores)

        step = max(1, CELLS // len(data.items))
        run(select, [(start, min(start + step, len(people))) for start in range(0, len(people), step)])
        return lists

    def fold_in(self, data: Dataset, changes: Changes) -> None:
        """Brings the arrays up to date, at a cost that follows the change and not the model.

        Users, items and context values may be new: `arrays.grown` makes room. A forgotten user is a changed
        user whose rows are all empty, and nothing of theirs may remain.
        """

    def check(self, data: Dataset) -> None:
        """After loading: makes sure, with `data.validate`, of every shape and index that a kernel relies on."""

    def basis(self, data: Dataset, people: People) -> Array:
        """For each person, the place in BASES of the best thing that they can be served from."""
        if self.predicts_ratings() and not self.reads_all:
            people = replace(people, history=ratings_in(people.history.only("rating")))
        sizes = people.history.sizes if HISTORY in self.sources else np.zeros(len(people), np.int64)
        if np.count_nonzero(sizes) == len(sizes):
            return filled(len(sizes), HISTORY, np.uint8)
        basis = np.where(sizes, HISTORY, POPULATION).astype(np.uint8)
        new = np.flatnonzero(basis == POPULATION)
        for rows in (people.trusts, people.trusters)[: 1 + self.reads_all] if FRIENDS in self.sources else ():
            links = rows.only().select(new).packed()
            basis[new[links.owners()[data.history.select(links.index).sizes > 0]]] = FRIENDS
        if FEATURES in self.sources:
            basis[(basis == POPULATION) & (people.features.sizes > 0)] = FEATURES
        return basis

    def item_basis(self, data: Dataset, items: Array) -> Array:
        """For each item, HISTORY if somebody met it, FEATURES if only those speak for it, or else POPULATION."""
        met, described = (rows.select(items).sizes > 0 for rows in (data.raters, data.items.features))
        return np.where(met, HISTORY, np.where(described & (FEATURES in self.sources), FEATURES, POPULATION))

    def explain(self, data: Dataset, person: People, item: int, request: Request) -> list[Reason]:
        """Parts that add up to the score of this item in this one person's list."""
        score = self.score(data, person, Pairs.of(np.zeros(1), np.array([item]), request.context))[0]
        return [Reason("model", float(score), "the model scores it so")]

    def explain_each(self, data: Dataset, person: People, items: list[int], request: Request) -> list[list[Reason]]:
        return [self.explain(data, person, item, request) for item in items]

    def similarities(self, data: Dataset, side: str, code: int) -> Array | None:
        """How like this "user" or "item" each other one is by the model's own profiles, if it has any."""
        return None

    def vectors(self, data: Dataset, side: str) -> Array | None:
        """A float32 row for each "user" or "item", if the model has any. Their inner product ranks a user's items."""
        return None

    def profile(self, data: Dataset, person: People) -> Array | None:
        """A weight for each item feature and then an intercept, if the model has its own."""
        return None


def _rating_unit(data: Dataset) -> float:
    low, high = data.scale
    return RATING_SPREAD * (high - low) or 1.0
