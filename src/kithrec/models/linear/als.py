"""Alternating least squares for implicit feedback."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from kithrec.core.factors import FactorScorer, ItemFactors
from kithrec.core.model import Model
from kithrec.core.scorer import People, Reason, Request
from kithrec.core.settings import Between, setting, takes
from kithrec.core.streams import Streams, StreamSettings
from kithrec.data import validate
from kithrec.data.arrays import grown, rows_of
from kithrec.data.changes import Changes
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels import workers
from kithrec.kernels.conjugate import improve_rows
from kithrec.kernels.jit import Array
from kithrec.kernels.lanes import aligned_zeros, whole_lanes
from kithrec.kernels.runner import cut, cut_evenly, run
from kithrec.kernels.solver import solve_rows
from kithrec.storage.checkpoints import steps

LONGEST_EXACT = 12  # Past this many entries, conjugate gradients are quicker than an exact solve.
STEPS = 2  # Of conjugate gradients, in each sweep. More did not raise nDCG.


@dataclass(frozen=True, kw_only=True)
class ALSSettings(StreamSettings):
    rank: int = setting(64, "The length of each vector.", 1, 1024)
    sweeps: int = setting(15, "How many times both sides are solved.", 1)
    confidence: float | None = setting(None, "α: the extra weight of a typical pair. By default, more if sparse.", 0)
    regularization: float | None = setting(None, "λ. By default it follows the noise of the matrix.", 1e-3)


@dataclass
class Factorisation:
    """Both sides' vectors, rotated so that YᵀY is diagonal. Zeros pad them to whole vector registers."""

    users: Array
    items: Array
    precision: Array  # The diagonal of YᵀY + λI.
    confidence: float
    regularization: float

    @classmethod
    def of(
        cls, weighted: Rows, items: int, settings: ALSSettings, seed: int, start: Array | None = None
    ) -> "Factorisation":
        """`weighted` are packed rows by user, with a "strength". The users' vectors begin at `start`, if given."""
        pairs, fans = max(len(weighted.index), 1), weighted.transposed(items)
        lengths = weighted.sizes, fans.sizes
        confidence, regularization = settings.confidence, settings.regularization
        if confidence is None:
            confidence = float(
                0.4 * np.sqrt(np.maximum([np.count_nonzero(each) for each in lengths], 1).prod() / pairs)
            )
        if regularization is None:  # A random matrix with rows this long has singular values up to that sum of roots.
            noise = sum(np.exp(each @ np.log(np.maximum(each, 1)) / pairs / 2) for each in lengths)
            regularization = float(0.42 * (1 + confidence) * noise)
        fans = _confident(fans, confidence)  # Its strengths go before the users' weights come.
        user_side, item_side = (
            _Side(rows, whole_lanes(settings.rank)) for rows in (_confident(weighted, confidence), fans)
        )
        if start is None:
            start = np.random.default_rng(seed).standard_normal((len(weighted), settings.rank), np.float32)
            start *= np.sqrt(regularization / len(weighted))
        user_side.vectors[:, : start.shape[1]] = start
        del start
        for sweep in steps({"users": user_side.vectors, "items": item_side.vectors}, settings.sweeps, "Fitting ALS"):
            item_side.solve(user_side, settings.rank, regularization)
            precision = user_side.solve(item_side, settings.rank, regularization, exactly=sweep == settings.sweeps - 1)
        return cls(user_side.vectors, item_side.vectors, precision, confidence, regularization)


def solved(weighted: Rows, fixed: Array, precision: Array, confidence: float) -> Array:
    """The best vector for each row of strengths, given the other side."""
    rows, vectors = _confident(weighted, confidence), np.empty((len(weighted), fixed.shape[1]), np.float32)
    run(solve_rows, rows.blocks(), rows.spans, rows.index, rows["weight"], rows["pull"], fixed, precision, vectors)
    return vectors


def _confident(weighted: Rows, confidence: float) -> Rows:
    """Every pair counts once through the Gram matrix, so a weight is the confidence less 1."""
    weights = np.abs(weighted["strength"])
    weights *= np.float32(confidence)
    pulls = 1 + weights
    pulls *= weighted["strength"] > 0
    return weighted.only(weight=weights, pull=pulls)


class _Shard:
    """A range of one side's rows, which stays with one worker for the whole fit."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.blocks = rows, rows.blocks()
        self.long = np.flatnonzero(rows.sizes > LONGEST_EXACT)
        self.long_rows, self.short_spans = rows.select(self.long), rows.spans.copy()
        self.short_spans[self.long] = 0

    def solve(self, vectors: Array, fixed: Array, precision: Array, exactly: bool) -> Array:
        """Overwrites and returns `vectors`, which hold a guess for each long row."""
        problem = (self.rows.index, self.rows["weight"], self.rows["pull"], fixed, precision)
        if exactly:
            run(solve_rows, self.blocks, self.rows.spans, *problem, vectors)
        else:
            guesses = vectors[self.long]
            run(improve_rows, self.long_rows.blocks(), self.long_rows.spans, *problem, STEPS, guesses)
            run(solve_rows, self.blocks, self.short_spans, *problem, vectors)
            vectors[self.long] = guesses
        return vectors


class _Side:
    """The users or the items, while they are being fitted."""

    def __init__(self, rows: Rows, width: int) -> None:
        self.workers, self.vectors = workers.current(), aligned_zeros(len(rows), width)
        self.long = np.flatnonzero(rows.sizes > LONGEST_EXACT)
        self.shards = [
            (self.workers.keep(_Shard(rows.select(np.arange(start, stop)).packed())), self.vectors[start:stop])
            for start, stop in cut(rows.sizes + 2, 1, self.workers.count)
        ]

    def solve(self, other: "_Side", rank: int, regularization: float, exactly: bool = False) -> Array:
        """Half a sweep, in the basis where the other side's Gram matrix is diagonal. Returns that diagonal plus λ."""
        fixed, pieces = other.vectors, cut_evenly(len(other.vectors), 1024, 256)
        gram = np.sum(run(lambda start, stop: fixed[start:stop].T @ fixed[start:stop], pieces), axis=0, dtype=float)
        rotation, precision = np.eye(len(gram), dtype=np.float32), np.full(len(gram), regularization, np.float32)
        spectrum, rotation[:rank, :rank] = np.linalg.eigh(gram[:rank, :rank])
        precision[:rank] += np.maximum(spectrum, 0)
        run(lambda start, stop: np.matmul(fixed[start:stop], rotation, out=fixed[start:stop]), pieces)

        def rotate(start: int, stop: int) -> None:
            self.vectors[self.long[start:stop]] = self.vectors[self.long[start:stop]] @ rotation

        run(rotate, cut_evenly(len(self.long), 1024, 256))
        problem = (self.workers.keep(fixed), precision, exactly)
        results = self.workers.each(_Shard.solve, [(shard, vectors, *problem) for shard, vectors in self.shards])
        for (_, vectors), result in zip(self.shards, results, strict=True):
            vectors[:] = result
        return precision


@dataclass
class Preferences(FactorScorer):
    rates = False

    streams: Streams
    users: Array
    typical: Array  # The mean user, who stands in for one without history.
    precision: Array
    confidence: float
    solved_later: Array | None = None  # For each item, whether its vector is from an update and not from the fit.

    def queries(self, data: Dataset, people: People) -> tuple[Array, Array]:
        vectors, visitors = rows_of(self.users, people.codes), np.flatnonzero(people.codes < 0)
        if len(visitors):
            vectors[visitors] = self._solved(data, people.history.select(visitors))
        vectors[~vectors.any(axis=1)] = self.typical
        return vectors, np.zeros(len(people), np.float32)

    def fold_in(self, data: Dataset, changes: Changes) -> None:
        """Users are solved against the fit's items alone, since solving each side in turn would overfit."""
        known, count = len(self.items.vectors), len(data.items)
        self.users = grown(self.users, len(data.users))
        later = grown(np.zeros(known, bool) if self.solved_later is None else self.solved_later, count, True)
        later[changes.movable] |= ~rows_of(
            self.items.vectors, np.where(changes.movable < known, changes.movable, -1)
        ).any(axis=1)
        self.solved_later = later
        self.users[changes.users] = self._solved(data, data.history.select(changes.users))
        if len(moved := changes.movable[later[changes.movable]]):
            raters = data.raters.select(moved).packed()
            order = np.lexsort((raters.index, raters.owners()))
            columns = {name: column[order] for name, column in raters.columns.items()}
            weighted = self.streams.weighted(data, Rows(raters.spans, raters.index[order], columns))
            self.items.set(moved, solved(weighted, self.users, self.precision, self.confidence))

    def check(self, data: Dataset) -> None:
        super().check(data)
        self.streams.check(data)
        width = whole_lanes(self.items.vectors.shape[1])
        for vectors, count in ((self.users, len(data.users)), (self.items.vectors, len(data.items))):
            validate.shape(vectors, count, width)
        for row in (self.typical, self.precision):
            validate.shape(row, width)
        if self.solved_later is not None:
            validate.shape(self.solved_later, len(data.items))

    def explain(self, data: Dataset, person: People, item: int, request: Request) -> list[Reason]:
        """The score is y(j)ᵀ A⁻¹ Σ pull(i) y(i), so each of the person's items has its own share of it."""
        score = float(self.queries(data, person)[0][0] @ self.items.vectors[item])
        rows = _confident(self._of_fit(data, person.history), self.confidence)
        if not rows["pull"].any():
            return [Reason("popularity", score, "it is popular")]
        own = self.items.vectors[rows.index].astype(np.float64)
        system = np.diag(self.precision) + (own.T * rows["weight"]) @ own
        shares = rows["pull"] * (own @ np.linalg.solve(system, self.items.vectors[item]))
        items = [int(rows.index[place]) for place in np.argsort(-shares)[:5] if shares[place] > 0]
        return [Reason("taste", score, "it goes with {items}" if items else "it is unlike your items", items)]

    def _solved(self, data: Dataset, history: Rows) -> Array:
        return solved(self._of_fit(data, history), self.items.vectors, self.precision, self.confidence)

    def _of_fit(self, data: Dataset, history: Rows) -> Rows:
        weighted = self.streams.weighted(data, history)
        return weighted if self.solved_later is None else weighted.filter(~self.solved_later[weighted.index])


class ALS(Model[ALSSettings]):
    """Matrix factorisation for implicit feedback (Hu, Koren and Volinsky, ICDM 2008).

    Score: x(u)·y(j). Loss: Σ c (p − x·y)² over all pairs + λ (|X|² + |Y|²), where p is 1 for a positive affinity and
    otherwise 0, and c = 1 + α |strength|. A user without likes gets the mean user's list; an unknown item scores 0.
    """

    name = "als"
    Settings = ALSSettings
    Fitted = Preferences
    search_space: ClassVar = {
        "rank": (16, 32, 64, 128),
        "confidence": Between(0.3, 100.0, log=True),
        "regularization": Between(1.0, 1000.0, log=True),
    }

    @takes(Settings)
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)

    def _learn(self, data: Dataset) -> Preferences:
        streams = Streams.learn(data, self.settings, self.report)
        fit = Factorisation.of(streams.weighted(data, data.history), len(data.items), self.settings, self.seed)
        self.report.chosen.update(confidence=fit.confidence, regularization=fit.regularization)
        # At the optimum XᵀX = YᵀY, so the users' precision serves for new items too.
        return Preferences(
            ItemFactors.of(fit.items), streams, fit.users, fit.users.mean(axis=0), fit.precision, fit.confidence
        )
