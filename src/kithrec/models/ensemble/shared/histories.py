"""A history as the signals read it, latest first: once by pair, and once by event."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kithrec.core.streams import Pairing, Streams
from kithrec.data.arrays import filled
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array, kernel, subroutine
from kithrec.kernels.structs import struct

UNITS_A_SPAN = 16
OLDEST = -4.0 * UNITS_A_SPAN
SHELL_GAPS = np.array([88573, 29524, 9841, 3280, 1093, 364, 121, 40, 13, 4, 1])
TIE_BREAK = 1e-4  # Seconds for a like, or for each unit of strength: less than any step in time.
DEPTHS = (1024, 256, 128, 64, 32)
MAX_EVENTS = 32_000_000
MAX_FITTED = 36_000_000  # Pairs that item vectors and weights learn from. It bounds the memory of a fit.
NO_SESSIONS = np.empty(0, np.int32)

PAIR_COLUMNS = {"strength": np.float32, "time": np.float32, "likes": np.int8, "seen": np.bool_}
EVENT_COLUMNS = {"time": np.float64, "worth": np.float32, "liked": np.bool_, "step": np.float32, "basket": np.int32}


@struct
class Interactions(NamedTuple):
    """One entry for each pair of person and item. Of equally late ones the strongest is first."""

    spans: Array
    index: Array  # type: ignore[assignment]
    strength: Array
    time: Array  # Of the pair's latest row, by the Clock.
    likes: Array  # 0, 1, or 2 where it was liked on several occasions.
    seen: Array


@struct
class Events(NamedTuple):
    """One entry for each of a person's latest rows."""

    spans: Array
    index: Array  # type: ignore[assignment]
    time: Array  # In seconds.
    worth: Array
    liked: Array
    step: Array  # How many rows came after it. Rows of one moment have no order, and share their mean.
    basket: Array  # Counts up from the latest. A basket is a session or, without one, a moment.


def view(kind: Any, rows: Rows) -> Any:
    """Rows as Interactions or Events."""
    return kind(rows.spans, rows.index, *map(rows.columns.__getitem__, kind._fields[2:]))


@dataclass
class Clock:
    """Time in sixteenths of the data's span, counted from the moment of the fit."""

    epoch: float
    unit: float

    @classmethod
    def of(cls, data: Dataset) -> "Clock":
        return cls(data.now, max(data.span, 3600.0) / UNITS_A_SPAN)

    def at(self, seconds: float) -> float:
        return (seconds - self.epoch) / self.unit

    def seconds(self, rows: Rows, now: Array) -> Array:
        """Each packed row's time, at most its owner's `now`. One without a time lies in the middle of the data."""
        if "time" not in rows:
            return filled(len(rows.index), self.epoch, np.float64)
        times = np.minimum(rows["time"], now.repeat(rows.sizes))
        times[np.isnan(times)] = self.epoch - self.unit * UNITS_A_SPAN / 2
        return times


def sampled_users(interactions: Rows) -> Rows:
    """A view in which only every so-manyth user has their row, so that there are at most about MAX_FITTED."""
    users = np.arange(len(interactions))
    return interactions.select(np.where(users % (1 + len(interactions.index) // MAX_FITTED), -1, users))


def event_depth(data: Dataset) -> int:
    """How many of each user's latest events there is room for."""
    depths = (depth for depth in DEPTHS if np.minimum(data.history.sizes, depth).sum() <= MAX_EVENTS)
    return next(depths, DEPTHS[-1])


def weighted_pairs(data: Dataset, rows: Rows, now: Array, streams: Streams, clock: Clock) -> Rows:
    """The Interactions of packed rows of history."""
    pairing = Pairing.of(rows)
    pairs = pairing.pairs
    times = clock.seconds(rows, now)
    liked = data.is_liked(rows)
    strength = streams.strengths(data, pairing)
    latest = pairing.total(times, np.maximum)
    likes = pairing.total(liked, np.maximum).astype(np.int8)
    if len(latest) < len(times):
        first_like = pairing.total(np.where(liked, times, np.inf), np.minimum)
        likes += pairing.total(np.where(liked, times, -np.inf), np.maximum) > first_like
    likes *= strength > 0  # A refund or a dislike has the last word.
    order = latest_first(pairs.spans, latest + TIE_BREAK * np.abs(strength, dtype=np.float64))
    columns = {
        "strength": strength[order],
        "time": np.maximum((latest[order] - clock.epoch) / clock.unit, OLDEST).astype(np.float32),
        "likes": likes[order],
        "seen": pairing.total(data.is_seen(rows), np.maximum)[order],
    }
    return Rows(pairs.spans, pairs.index[order], columns)


def latest_events(data: Dataset, rows: Rows, now: Array, streams: Streams, clock: Clock, depth: int) -> Rows:
    """The Events of packed rows of history: at most `depth` for each person."""
    if not depth:
        return Rows.empty(len(rows), **EVENT_COLUMNS)
    times = clock.seconds(rows, now)
    liked = data.is_liked(rows)
    moments = times if data.timed or "session" not in rows else rows["session"]
    order = latest_first(rows.spans, moments + TIE_BREAK * liked)
    steps = np.empty(len(times), np.float32)
    baskets = np.empty(len(times), np.int32)
    _number_events(rows.spans, order, times, rows.columns.get("session", NO_SESSIONS), steps, baskets)
    worth = streams.worth(data, rows)[order].astype(np.float32)
    columns = {"time": times[order], "worth": worth, "liked": liked[order]}
    events = Rows(rows.spans, rows.index[order], columns | {"step": steps, "basket": baskets})
    if len(times) > depth:
        ends = np.minimum(rows.spans[:, 1], rows.spans[:, 0] + depth)
        return Rows(np.column_stack((rows.spans[:, 0], ends)), events.index, events.columns).packed()
    return events


def latest_first(spans: Array, times: Array) -> Array:
    """The positions of packed rows, with each row in that order."""
    order = np.arange(len(times))
    _sort_rows(spans, times, order)
    return order


@subroutine
def _shell_sort(order: Array, first: int, last: int, keys: Array) -> None:
    for gap in SHELL_GAPS:
        for k in range(first + gap, last):
            moved = order[k]
            place = k
            while place - gap >= first and keys[order[place - gap]] < keys[moved]:
                order[place] = order[place - gap]
                place -= gap
            order[place] = moved


@kernel
def _sort_rows(spans: Array, keys: Array, order: Array) -> None:
    for row in range(len(spans)):
        _shell_sort(order, spans[row, 0], spans[row, 1], keys)


@kernel
def _number_events(spans: Array, order: Array, times: Array, sessions: Array, steps: Array, baskets: Array) -> None:
    for row in range(len(spans)):
        first, last = spans[row, 0], spans[row, 1]
        basket = 0
        moment = first  # Where the rows of this moment begin.
        for k in range(first, last):
            baskets[k] = basket
            following = order[min(k + 1, last - 1)]
            moves_on = k + 1 == last or times[following] != times[order[k]]
            if len(sessions) and max(sessions[order[k]], sessions[following]) >= 0:
                basket += sessions[following] != sessions[order[k]]
            else:
                basket += moves_on
            if moves_on:
                for tied in range(moment, k + 1):
                    steps[tied] = (moment + k) / 2 - first
                moment = k + 1
