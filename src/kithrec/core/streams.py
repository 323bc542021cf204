"""Action streams: ratings, events and counts become one affinity for each user and item.

    affinity(u, j) = Σ weight(row) × 2^(−age / half-life)

An event weighs its action's weight times its count. A liked rating weighs up to 1 and a bad one down to −1, and a bad
rating overrules the events of its pair. A negative action weighs −1, and overrules the rest of its pair unless likes
outweigh it or one came after it. A row without a time, or from the future, has age 0.
"""

from dataclasses import dataclass

import numpy as np

from kithrec.core.provenance import Report
from kithrec.core.settings import ModelSettings, setting
from kithrec.data import validate
from kithrec.data.arrays import filled
from kithrec.data.dataset import Dataset
from kithrec.data.meaning import DAY, negative_actions
from kithrec.data.rows import Rows
from kithrec.errors import unknown
from kithrec.kernels.jit import Array

LASTING = 0.25  # The share of a row's weight that a learned half-life leaves in the user's taste for good.
LATEST = 0.15  # The share of the rows that the half-life is fitted to predict.
DOUBLINGS = np.arange(-7, 2)  # The half-lives that are tried, from the data's span.
LIGHTEST = 0.01  # The least that a learned weight may be, so that no action is ignored.
MAX_ROWS = 200_000  # The rows from which weights and the half-life are learned.


@dataclass(frozen=True, kw_only=True)
class StreamSettings(ModelSettings):
    """The settings of every model that reads action streams."""

    weights: dict[str, float] | None = setting(None, "What actions weigh, as in view:0.1,buy:1,hide:-1.")
    half_life: float | None = setting(None, "The days after which a row counts half.", 1e-3)


@dataclass
class Pairing:
    """Packed rows of history, and the distinct pairs among them."""

    rows: Rows
    pairs: Rows
    firsts: Array

    @classmethod
    def of(cls, history: Rows) -> "Pairing":
        rows = history.packed()
        first = filled(len(rows.index) + 1, True, bool)
        np.not_equal(rows.index[1:], rows.index[:-1], out=first[1:-1])
        first[rows.spans[:, 0]] = True
        firsts = first[:-1].nonzero()[0]
        return cls(rows, Rows(firsts.searchsorted(rows.spans), rows.index[firsts]), firsts)

    @property
    def lengths(self) -> Array:
        """How many rows each pair has."""
        return np.diff(self.firsts, append=len(self.rows.index))

    def total(self, values: Array, how: np.ufunc = np.add) -> Array:
        """One value for each pair, from one for each row."""
        return values if len(values) == len(self.firsts) else how.reduceat(values, self.firsts)


@dataclass
class Streams:
    """The weights and the half-life. Its methods take any rows of history: the data's, a user's or a visitor's."""

    weights: Array  # For each action, and last for a row without one.
    half_life: float  # In seconds; 0 where there is no time.
    lasting: float
    unit: float = 1.0  # The affinity of a typical pair.

    @classmethod
    def learn(cls, data: Dataset, settings: StreamSettings, report: Report) -> "Streams":
        """Fits whatever the settings leave open, and reports it."""
        given = settings.weights or {}
        for name in given.keys() - set(data.actions):
            raise unknown("action", name, data.actions)
        sample = Pairing.of(data.history.select(np.arange(0, len(data.users), 1 + len(data.history.index) // MAX_ROWS)))
        streams = cls(_conversions(data, sample), 0.0, LASTING if settings.half_life is None else 0.0)
        for name, weight in given.items():
            streams.weights[data.actions.index(name)] = weight
        if data.timed:
            streams.half_life = settings.half_life * DAY if settings.half_life else streams._likeliest(data, sample)
            report.chosen["half_life"] = float(f"{streams.half_life / DAY:.3g}")
            report.note(f"A row counts half after {report.chosen['half_life']:g} days.")
        if data.actions:
            report.chosen["weights"] = dict(zip(data.actions, streams.weights.round(3).tolist(), strict=False))
            report.note(f"Actions weigh: {', '.join(f'{a} {w:g}' for a, w in report.chosen['weights'].items())}.")
        affinity = streams.affinity(data, sample, streams.lasting)
        if (affinity > 0).any():
            streams.unit = float(np.median(affinity[affinity > 0]))
        return streams

    def check(self, data: Dataset) -> None:
        validate.shape(self.weights, len(data.actions) + 1)

    def worth(self, data: Dataset, rows: Rows) -> Array:
        """The weight of each packed row, before any decay."""
        worth = self.weights[rows["action"]] if "action" in rows else filled(len(rows.index), 1, np.float64)
        if "count" in rows:
            worth = worth * rows["count"]
        if "rating" in rows:
            worth = np.where(np.isnan(rows["rating"]), worth, rating_weights(data, rows["rating"]))
        return worth

    def ages(self, data: Dataset, rows: Rows) -> Array:
        """The age of each packed row, in half-lives."""
        return np.fmax(data.now - rows["time"], 0) / self.half_life if self.half_life else np.zeros(len(rows.index))

    def affinity(self, data: Dataset, pairing: Pairing, lasting: float = 0.0) -> Array:
        """For each pair. The share `lasting` of each weight does not decay."""
        rows = pairing.rows
        worth = self.worth(data, pairing.rows)
        if len(pairing.firsts) < len(worth) and "action" in rows and self.weights.min() < 0:
            worth = np.where(_overruled(data, pairing, worth), 0, worth)
        if self.half_life:
            worth = worth * (lasting + (1 - lasting) * np.exp2(-np.minimum(self.ages(data, rows), 100)))
        affinity = pairing.total(worth)
        if "rating" in rows and len(affinity) < len(worth):
            verdict = pairing.total(np.where(np.isnan(rows["rating"]), 0, worth))
            return np.where(verdict < 0, verdict, affinity)
        return affinity

    def strengths(self, data: Dataset, pairing: Pairing) -> Array:
        """Affinities squashed into (−2, 2) as float32, so that a typical pair has 1 and no binge drowns the rest.

        Counts are relative to the row's own typical pair: ten plays are many for somebody who seldom listens.
        """
        affinity = self.affinity(data, pairing, self.lasting)
        size = np.sqrt(np.abs(affinity) / self.unit)
        if "count" in pairing.rows and not data.actions and not data.rated:
            owners = pairing.pairs.owners()
            typical = np.bincount(owners, np.log(size + (size == 0)), len(pairing.pairs)) / (pairing.pairs.sizes + 1)
            size = (size / np.exp(typical)[owners]) ** 2
        return np.copysign(2 * size / (1 + size), affinity).astype(np.float32)

    def weighted(self, data: Dataset, history: Rows) -> Rows:
        """One entry for each pair, with its "strength"."""

        def of(rows: Rows) -> Rows:
            pairing = Pairing.of(rows)
            return pairing.pairs.only(strength=self.strengths(data, pairing))

        return history.piecewise(of)

    def _likeliest(self, data: Dataset, sample: Pairing) -> float:
        """The half-life under which earlier rows best predict the latest likes, with a mild pull to the middle.

        A like is drawn from the user's own affinities, from everybody's, or from the whole catalogue.
        """
        half_lives = max(data.span, 1.0) * 2.0**DOUBLINGS
        times = np.minimum(sample.rows["time"], data.now)
        cut = np.quantile(times[np.isfinite(times)], 1 - LATEST) if np.isfinite(times).any() else np.inf
        likes = np.flatnonzero(sample.total((times > cut) & data.is_liked(sample.rows), np.maximum))
        early = np.where(times > cut, 0, np.maximum(self.worth(data, sample.rows), 0))
        users = sample.pairs.owners()
        items = sample.pairs.index
        fits = []
        for half_life in half_lives:
            pairs = sample.total(early * np.exp2(-np.fmax(cut - times, 0) / half_life))
            mine, its = (np.bincount(side, pairs)[side[likes]] for side in (users, items))
            common = its / (pairs.sum() + 1e-30)
            anything = np.full(len(likes), 1 / len(data.items))
            chances = np.array([np.where(mine > 0, pairs[likes] / (mine + 1e-30), anything), common, anything])
            shares = np.full(3, 1 / 3)
            for _ in range(15):  # Expectation-maximisation of the three shares.
                shares = (shares * (chances / (shares @ chances)).sum(axis=1) + 1) / (len(likes) + 3)
            fits.append(np.log(shares @ chances).sum())
        return float(half_lives[np.argmax(fits - (DOUBLINGS + 2) ** 2 / 2)])


def rating_weights(data: Dataset, ratings: Array) -> Array:
    """From −1 for the lowest rating to 1 for the highest."""
    low, high = data.scale
    fair = data.fair
    step = (high - low) / 4 or 1.0
    above = ratings.astype(np.float64) - np.float32(fair)
    return np.where(above >= 0, ((above + step) / (high - fair + step)) ** 2, above / max(fair - low, step))


def _overruled(data: Dataset, pairing: Pairing, worth: Array) -> Array:
    """Which rows do not count. Where negative actions weigh as much as a pair's likes, the side that came last wins."""
    rows = pairing.rows
    liked = data.is_liked(rows)
    against = (worth < 0) & (np.isnan(rows["rating"]) if "rating" in rows else True)
    contested = pairing.total(against, np.maximum) & (pairing.total(worth * (liked | against)) <= 0)
    turn = np.fmin(rows.columns.get("time", np.zeros(len(worth))), data.now).argsort(kind="stable").argsort()
    last_against, last_like = (pairing.total(np.where(side, turn, -1), np.maximum) for side in (against, liked))
    return contested.repeat(pairing.lengths) & (against != (last_against > last_like).repeat(pairing.lengths))


def _conversions(data: Dataset, sample: Pairing) -> Array:
    """For each action, how often it is followed by the target on the same item. A negative one has −1."""
    weights = np.ones(len(data.actions) + 1)
    if data.actions:
        actions = sample.rows["action"]
        times = np.fmin(sample.rows.columns.get("time", data.now), data.now)
        reached = sample.total(np.where(actions == data.target, times, -np.inf), np.maximum)
        for action in set(range(len(data.actions))) - {data.target}:
            taken = sample.total(np.where(actions == action, times, np.inf), np.minimum)
            weights[action] = max((np.sum(taken <= reached) + 1) / (np.sum(taken < np.inf) + 5), LIGHTEST)
        weights[negative_actions(data)] = -1
    return weights
