"""Serving and fold-in for the gradient models."""

from dataclasses import dataclass

import numpy as np

from kithrec.data.arrays import grown, rows_of
from kithrec.data.changes import Changes
from kithrec.data.dataset import Dataset, ratings_in
from kithrec.data.rows import Rows
from kithrec.kernels.gradient import solve_rows
from kithrec.kernels.jit import Array
from kithrec.kernels.runner import run
from kithrec.models.bias import level_reasons
from kithrec.models.factors import FactorScorer
from kithrec.models.gradient.loss import Link
from kithrec.models.scorer import Pairs, People, Reason, Request


@dataclass
class Factors(FactorScorer):
    """taste = share × own vector + what others lend. A model with a social part overrides `lent`."""

    users: Array  # Own vectors, with the bias last.
    mean: float
    link: Link
    penalties: Array  # For users and for items, on each column.

    def lent(self, data: Dataset, people: People) -> tuple[Array, Array]:
        """For each person, the share of their own vector and the rest of their taste, as float32."""
        return np.ones(len(people), np.float32), np.zeros((len(people), self.items.vectors.shape[1]), np.float32)

    def queries(self, data: Dataset, people: People) -> tuple[Array, Array]:
        shares, lent = self.lent(data, people)
        own = rows_of(self.users, people.codes)
        if len(visitors := np.flatnonzero((people.codes < 0) & (people.history.sizes > 0))):
            own[visitors] = self._solve_users(data, people.select(visitors))
        return shares[:, None] * own[:, :-1] + lent, own[:, -1] + np.float32(self.mean)

    def predict(self, data: Dataset, people: People, pairs: Pairs) -> dict[str, Array]:
        return {"prediction": self.link.ratings(self.score(data, people, pairs)).clip(*data.scale)}

    def fold_in(self, data: Dataset, changes: Changes) -> None:
        self.users, people = grown(self.users, len(data.users)), People.of(data, changes.users)
        if len(changes.movable):
            ratings = ratings_in(data.raters.only("rating").select(changes.movable))
            raters, ratings.index = np.unique(ratings.index, return_inverse=True)
            tastes, levels = self.queries(data, People.of(data, raters))
            others, ones = np.column_stack((tastes, levels)), np.ones(len(ratings), np.float32)
            solved = self._solve(ratings, np.zeros(len(ratings.index), np.float32), others, ones, 1)
            self.items.set(changes.movable, solved[:, :-1], solved[:, -1])
        self.users[changes.users] = self._solve_users(data, people)

    def explain(self, data: Dataset, person: People, item: int, request: Request) -> list[Reason]:
        vector = self.items.vectors[item]
        (taste,), (level,) = self.queries(data, person)
        lent = self.lent_reasons(data, person, item, request)
        own = float(taste @ vector) - sum(reason.contribution for reason in lent)
        history = person.history.packed()
        likes = np.unique(history.index[data.is_liked(history) & (history.index != item)])
        closeness = self.items.vectors[likes] @ vector
        likes = likes[np.argsort(-closeness, kind="stable")][: min(3, (closeness > 0).sum()) if own > 0 else 0]
        phrase = "you liked {items}" if len(likes) else "it suits your taste" if own > 0 else "it is not your taste"
        own_reasons = [Reason("own taste", own, phrase, items=likes.tolist())] if abs(own) > 1e-7 else []
        return [*level_reasons(level, self.items.offsets[item]), *own_reasons, *lent]

    def lent_reasons(self, data: Dataset, person: People, item: int, request: Request) -> list[Reason]:
        """The parts of the score that come from others."""
        return []

    def _solve_users(self, data: Dataset, people: People) -> Array:
        ratings, (shares, lent) = ratings_in(people.history.only("rating")), self.lent(data, people)
        vectors = self.items.vectors[ratings.index]
        offsets = np.einsum("ij,ij->i", lent[ratings.owners()], vectors) + np.float32(self.mean)
        others = np.column_stack((vectors, self.items.offsets[ratings.index]))
        return self._solve(Rows(ratings.spans, np.arange(len(others)), ratings.columns), offsets, others, shares, 0)

    def _solve(self, ratings: Rows, offsets: Array, others: Array, shares: Array, side: int) -> Array:
        out, targets = np.zeros((len(ratings), others.shape[1]), np.float32), self.link.targets(ratings["rating"])
        entries = (ratings.spans, ratings.index, targets, offsets, self.link.logistic)
        run(solve_rows, ratings.blocks(2000), *entries, others, shares, self.penalties[side], out)
        return out
