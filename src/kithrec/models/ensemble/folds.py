"""Validation folds: parts of the training data that are held out in the ways that the model will be used."""

from dataclasses import dataclass

import numpy as np

from kithrec.data.arrays import pair_keys
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array
from kithrec.models.ensemble.queries import BASKETS, FAR_FUTURE, FEW_LIKES, NO_HISTORY, RANDOM_PAIRS, Queries, Timelines
from kithrec.models.ensemble.shared.histories import Clock, latest_first

# These were tuned for nDCG and the time of a fit on some twenty public data sets.
QUERIES = 10_000
STEPPING_QUERIES = 20_000  # Where nearly all ask for a next step, and so have only one positive.
HELD = 0.2  # The share of an asking user's pairs that is held out.
NEWCOMERS = 0.07  # The share of asking users who are held out whole.
WAITING = (0.02, 0.3)  # The least and the most that users without history add to that share.
SLICE = 0.1  # Of all rows, between one cut in time and the next.
COLD = (0.03, 0.15)  # The least and the largest share of items that are held out whole.
MAX_FOLDS, MAX_CUTS = 4, 6
WANTED_FUTURES = 2500  # Users who come back, over all cuts.
MAX_WORK = 500_000  # Rows that are fitted over all folds, if there is more than one.
ENOUGH_FUTURES = 400  # With fewer users who come back after a cut, others are asked for random pairs too.
STEPS = 0.35  # The share of queries that ask for a next step, where there are later likes to ask for too.
FEW = 0.15  # The share of queries that bring a few likes.
WITH_HISTORY = 0.3  # The share of baskets that come on top of their user's history.
MAX_PACE = 3600.0  # In seconds. After a longer pause, nobody has just acted.
MAX_WAIT = 4  # In paces, from somebody's last row to the query for their next step.
MIN_ASKED = 300  # Users. Beyond that, half stay as they are, so that a fold's signals are nearly as good as the last.
SAMPLE = 200_000  # The rows from which the data's profile is judged.


@dataclass
class Fold:
    known: Dataset
    queries: list[Queries]


@dataclass
class TimeProfile:
    """What the times of the data can teach."""

    pace: float = 1.0  # The usual seconds from one of a person's moments to their next.
    ordered: bool = False  # Whether people's rows have an order.
    forecast: bool = False  # Whether people come back after a cut in time, having been away.
    returning: int = 0  # About how many then like something.
    baskets: float = 0.0  # How far rows come in baskets: the share in a session, or half the share at one moment.

    @classmethod
    def of(cls, data: Dataset) -> "TimeProfile":
        profile = cls()
        active = np.flatnonzero(data.history.sizes)
        rows = data.history.select(active[:: 1 + len(data.history.index) // SAMPLE]).packed()
        if "session" in rows:
            profile.baskets = float(np.mean(rows["session"] >= 0))
        if not data.timed or np.isfinite(rows["time"]).mean() < 0.5:
            return profile
        rows, _ = _in_order(data, rows)
        times = rows["time"]
        owners = rows.owners()
        gaps = np.diff(times)[owners[1:] == owners[:-1]]
        if (gaps > 0).any():
            profile.pace = min(float(np.median(gaps[gaps > 0])), MAX_PACE)
            profile.ordered = bool(np.mean(gaps > 0) > 0.02)
            profile.baskets = profile.baskets or float(np.mean(gaps == 0)) / 2
        cut = np.quantile(times, 1 - SLICE, method="lower")
        if np.mean(times > cut) > SLICE / 4:
            was_there = np.isin(np.unique(owners[times > cut]), owners[times == cut])
            profile.forecast = bool(was_there.mean() < 0.5)
            liking = np.unique(owners[(times > cut) & data.is_liked(rows)])
            profile.returning = len(liking) * len(active) // len(rows) * profile.forecast
        return profile

    @property
    def queries(self) -> int:
        """How many the ranker learns from by default."""
        return STEPPING_QUERIES if self.ordered and not self.forecast else QUERIES


def fold_count(data: Dataset, profile: TimeProfile) -> int:
    """Little data gets several. So does a forecast for which few users come back, if they are enough to learn from."""
    rows = len(data.history.index)
    count = np.clip(MAX_WORK // rows, 1, MAX_FOLDS)
    if profile.returning > ENOUGH_FUTURES / 4:
        return int(max(count, min(WANTED_FUTURES // profile.returning, 2 * MAX_WORK // rows, MAX_CUTS)))
    return int(count)


def fold_of(data: Dataset, profile: TimeProfile, turn: int, queries: int, seed: int) -> Fold:
    """One fold, with about so many queries. Folds of other turns hold out other rows.

    It lacks all rows after a cut in time, some items whole, and of each asking user all rows, random pairs, or the
    last few moments.
    """
    random = np.random.default_rng((seed, turn))
    history = data.history
    cut, late, future = _cut(data, profile, turn)
    returning = np.zeros(len(history), bool)
    returning[history.spans[:, 1].searchsorted(np.flatnonzero(future), "right")] = True
    users = _asking(data, returning, turn, queries, seed)
    rows, order = _in_order(data, history.select(users).packed())
    positions = history.select(users).positions()[order]
    owners = rows.owners()

    newcomer = random.random(len(users)) < _share_of_newcomers(data, profile)
    others = ~newcomer & ~returning[users]
    filling = others & (random.random(len(users)) < _share_filling(profile, int(others.sum()), int(returning.sum())))
    cold = _cold_items(data, random)
    filled = filling[owners] & (_random_pairs(rows, random) | cold[rows.index]) & ~late[positions]
    tails = _tails(rows, others & ~filling & profile.ordered, queries) & ~late[positions]
    new = newcomer[owners] & (future | ~late)[positions]
    future = future[positions]

    held = late | cold[history.index] if cold.any() else late
    held[positions[new | filled | tails]] = True
    known = data.subset(~held, ~(data.trusts["time"] > cut) if "time" in data.trusts else None)
    known.now = cut

    timelines = Timelines(data, known, users, rows, random)
    baskets = rows.columns.get("session", rows.columns.get("time", owners))
    carts = int(queries * FEW * profile.baskets)
    parts = [
        timelines.later_likes(FAR_FUTURE, future, queries // 2),
        timelines.later_likes(RANDOM_PAIRS, filled, queries),
        timelines.later_likes(NO_HISTORY, new & (not profile.forecast), queries // 4),  # A forecast has real ones.
        timelines.rest_of_groups(FEW_LIKES, new, owners, int(queries * FEW) - carts, 0),
        timelines.rest_of_groups(BASKETS, future | tails | new, baskets, 2 * carts, WITH_HISTORY),
    ]
    if profile.ordered:
        steps = int(queries * STEPS) if profile.forecast else queries
        parts.append(timelines.next_steps(future | tails | new, steps, MAX_WAIT * profile.pace))
    return Fold(known, [each for each in parts if len(each.people)])


def _cut(data: Dataset, profile: TimeProfile, turn: int) -> tuple[float, Array, Array]:
    """A moment, the rows after it, and those of them in the next two slices, which are asked for."""
    if not profile.forecast:
        return data.now, np.zeros(len(data.history.index), bool), np.zeros(len(data.history.index), bool)
    times = data.history["time"]
    sample = np.minimum(times[:: 1 + len(times) // (10 * SAMPLE)], data.now)
    cut, end = np.nanquantile(sample, [1 - SLICE * (turn + 1), min(1 - SLICE * (turn - 1), 1)], method="lower")
    late = times > cut
    return float(cut), late, late & (times <= end) if end < data.now else late.copy()


def _asking(data: Dataset, returning: Array, turn: int, queries: int, seed: int) -> Array:
    """Some of the users who come back after the cut, and some of the others. Each turn takes the next ones."""
    others = (data.history.sizes > 1) & ~returning
    share = min(queries, max(others.sum() // 2, MIN_ASKED)) / max(others.sum(), 1)
    draws = (np.random.default_rng(seed).random(len(others)) + turn * share) % 1
    asking = (others & (draws < share)) | (returning & (draws * returning.sum() < queries))
    return np.flatnonzero(asking).astype(np.int32)


def _share_of_newcomers(data: Dataset, profile: TimeProfile) -> float:
    """More of them where many known users have no history. A forecast has real ones, and needs its rows."""
    if profile.forecast:
        return NEWCOMERS / 2 + WAITING[0]
    waiting = np.mean((data.history.sizes == 0) & (data.trusts.sizes + data.users.features.sizes > 0))
    return NEWCOMERS + float(np.clip(1.5 * waiting, *WAITING))


def _share_filling(profile: TimeProfile, others: int, returning: int) -> float:
    """The share of the other users who are asked for random pairs. Times give better queries, if they give enough."""
    if not profile.ordered:
        return float(returning <= ENOUGH_FUTURES)
    return min((ENOUGH_FUTURES - returning) / max(others, 1), 0.5) if profile.forecast else 0.0


def _in_order(data: Dataset, rows: Rows) -> tuple[Rows, Array]:
    """Packed rows of history from first to last, with a time for each if the data has any, and where each was."""
    columns = dict(rows.columns)
    if data.timed:
        columns["time"] = Clock.of(data).seconds(rows, np.full(len(rows), data.now))
    keys = columns.get("time", columns.get("session", rows.index))
    order = latest_first(rows.spans, -keys.astype(np.float64))
    return Rows(rows.spans, rows.index[order], {name: column[order] for name, column in columns.items()}), order


def _cold_items(data: Dataset, random: np.random.Generator) -> Array:
    """Items that are held out whole: about as many as the catalogue has that nobody met, if anything describes them."""
    items = data.items
    if not (items.width or items.vectors or "title" in items.texts):
        return np.zeros(len(items), bool)
    unmet = np.ones(len(items), bool)
    unmet[data.history.index] = False
    return random.random(len(items)) < np.clip(unmet.mean(), *COLD)


def _random_pairs(rows: Rows, random: np.random.Generator) -> Array:
    """Where a pair repeats, some of its rows stay, so that coming back is learned too."""
    _, pair, lengths = np.unique(pair_keys(rows.owners(), rows.index), return_inverse=True, return_counts=True)
    return (random.random(len(lengths)) < HELD)[pair] & ((lengths[pair] == 1) | (random.random(len(pair)) < 0.5))


def _tails(rows: Rows, users: Array, wanted: int) -> Array:
    """The last few moments of these users: as few as give the wanted number, and never the first."""
    if not users.any():
        return np.zeros(len(rows.index), bool)
    lengths = np.clip(wanted // users.sum(), 1, np.maximum(rows.sizes * HELD, 1)).astype(np.int64)
    times = rows["time"]
    owners = rows.owners()
    first, start_of_tail = times[rows.spans[:, 0]], times[rows.spans[:, 1] - lengths]
    return users[owners] & (times >= start_of_tail[owners]) & (times > first[owners])
