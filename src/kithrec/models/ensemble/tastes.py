"""A history as the blend reads it: one entry for each pair, with what the person did about it."""

from dataclasses import dataclass

import numpy as np

from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.blend import layout as at
from kithrec.kernels.jit import Array
from kithrec.models.streams import Pairing, Streams

UNITS_A_SPAN = 16
VISITS_A_UNIT = 8  # Rows of one pair that fall within one such step are a single visit.
UNDATED = -8.0  # A row without a time lies in the middle of the data.
NO_HABITS = np.zeros((0, 8), np.float32)


@dataclass
class Clock:
    """Time in sixteenths of the data's span, counted from the moment of the fit."""

    epoch: float
    unit: float

    @classmethod
    def of(cls, data: Dataset) -> "Clock":
        return cls(data.now, max(data.span, 3600.0) / UNITS_A_SPAN)

    def now(self, data: Dataset) -> float:
        return (data.now - self.epoch) / self.unit

    def times(self, data: Dataset, rows: Rows) -> Array:
        if "time" not in rows:
            return np.zeros(len(rows.index))
        times = (np.minimum(rows["time"], data.now) - self.epoch) / self.unit
        return np.where(np.isnan(times), UNDATED, np.maximum(times, -4.0 * UNITS_A_SPAN))


def tastes_of(data: Dataset, history: Rows, streams: Streams, clock: Clock, habits: bool = False) -> Rows:
    """Each pair's "strength", latest "time", "likes" (0, 1, or 2 for repeated ones) and whether it is "seen".

    A row that is too long to be read whole starts with its strongest and latest entries.
    """
    pairing = Pairing.of(history)
    rows, pairs = pairing.rows, pairing.pairs
    times, liked = clock.times(data, rows), data.is_liked(rows)
    strength, latest = streams.strengths(data, pairing), pairing.total(times, np.maximum)
    likes = pairing.total(liked, np.maximum).astype(np.int8)
    if len(latest) < len(times):
        first = pairing.total(np.where(liked, times, np.inf), np.minimum)
        likes += pairing.total(np.where(liked, times, -np.inf), np.maximum) > first + 1 / VISITS_A_UNIT
    columns = {"strength": strength, "time": latest.astype(np.float32), "likes": likes}
    columns["seen"] = pairing.total(data.is_seen(rows), np.maximum)
    if habits:
        columns["habits"] = _habits(pairing, clock.now(data) - times, streams.worth(data, rows), liked)
    if (long := np.flatnonzero(pairs.sizes > min(at.MOST_SEEDS, at.MOST_PEER_ITEMS) // 2)).size:
        view, order = pairs.select(long), np.arange(len(latest))
        places = view.positions()
        priority = np.abs(strength[places]) * (1 + 2 / (1 + clock.now(data) - latest[places]))
        order[places] = places[np.lexsort((-priority, view.owners()))]
        return Rows(pairs.spans, pairs.index[order], {name: column[order] for name, column in columns.items()})
    return pairs.only(**columns)


def _habits(pairing: Pairing, ages: Array, worth: Array, liked: Array) -> Array:
    """Visits, lesser actions and likes, each at some rates of fading."""
    sizes = np.diff(pairing.firsts, append=len(ages))
    steps = np.repeat(np.arange(len(sizes)), sizes) << 20 | np.minimum(ages * VISITS_A_UNIT, 1e6).astype(np.int64)
    _, step, shared = np.unique(steps, return_inverse=True, return_counts=True)
    visits, lesser = (worth > 0) / shared[step], np.where(liked, 0, worth)
    slow, usual, fast = (1 / (1 + rate * ages) ** 2 for rate in (0.1, 0.5, 2.5))
    since_like = ages < np.repeat(pairing.total(np.where(liked, ages, np.inf), np.minimum), sizes)
    parts = (visits * slow, visits * usual, visits * fast, lesser * slow, lesser * usual * since_like)
    likes = (liked * visits > 0) * worth
    return np.column_stack([pairing.total(part) for part in (*parts, liked * visits, likes * usual, visits)]).astype(
        np.float32
    )


def tallies_of(tastes: Rows) -> Array:
    """What each entry of packed tastes adds to its item's tallies, as columns × entries."""
    strength, time = tastes["strength"].astype(np.float64), tastes["time"].astype(np.float64)
    fan, sizes = np.maximum(strength, 0), np.repeat(tastes.sizes, tastes.sizes)
    trends = [fan * np.exp2(np.minimum(rate * time, 900)) for rate in at.TREND_RATES]
    liked, repeated = tastes["likes"] > 0, tastes["likes"] > 1
    return np.array(
        [np.ones(len(fan)), fan, strength, liked, repeated, np.log(sizes), fan / np.sqrt(sizes), time, *trends]
    )
