"""What the data means where the user does not say: which rating is a like, which action is the goal, when now is."""

import math

import numpy as np
import polars as pl

from kithrec.data.base import BaseDataset
from kithrec.data.tables.actions import Sense, sense_of
from kithrec.errors import InputError, require, unknown
from kithrec.kernels.jit import Array

SAMPLE = 500_000
DAY = 86_400.0
RARE, ENOUGH_ROWS = 1 / 200, 100  # An action under this share of the commonest, with fewer rows, is no target.
FUNNEL = 5  # Of two actions, one that is this many times rarer is taken for the goal.


def settle(data: BaseDataset, now: float | None) -> None:
    """Sets the scale, `liked`, `target`, `seen` and `now`, from the options or else the data, and notes them."""
    target, liked, seen = (data.options.get(name) for name in ("target", "liked", "seen"))
    if data.rated:
        ratings = data.history["rating"]
        data.scale = low, high = _as_typed(np.nanmin(ratings)), _as_typed(np.nanmax(ratings))
        data.liked = _usual_like(_sample(ratings), low) if liked is None else float(liked)
        require(data.liked <= high, f"liked is {data.liked:g}, but the highest rating is {high:g}")
        data.notes.append(f"Ratings run from {low:g} to {high:g}; from {data.liked:g} up they count as likes.")
    else:
        require(liked is None, "liked is a rating, but the interactions have no rating column")
    for name in ([target] if target else []) + (seen or []) + _given_negatives(data):
        if name not in data.actions:
            raise unknown("action", name, data.actions)
    if data.actions:
        negatives = negative_actions(data)
        data.target = data.actions.index(target) if target else _likely_target(data, negatives)
        seen_codes = [data.target] if seen is None else [data.actions.index(name) for name in seen]
        data.seen = list(dict.fromkeys(code for code in (*seen_codes, *negatives) if code >= 0))
        if data.target >= 0:
            data.notes.append(f"The target action is {data.actions[data.target]!r}, of: {', '.join(data.actions)}.")
        if negatives:
            names = ", ".join(data.actions[code] for code in negatives)
            data.notes.append(f"These actions count against an item, and keep it out of that user's lists: {names}.")
    if data.timed:
        times = data.history["time"]
        sample = _sample(times)
        first, last = (sample[math.floor(share * (len(sample) - 1))] for share in (0.01, 0.99))
        data.span = float(last - first)
        data.now = float(times[times <= last + horizon(data.span)].max()) if now is None else now
        data.notes.append(f"Ages are counted from {moment(data.now)}.")
    else:
        require(now is None, "now is given, but the interactions have no time column")


def negative_actions(data: BaseDataset) -> list[int]:
    """The actions that speak against an item: those given as `negative`, or else those named like a dislike."""
    named = [name for name in data.actions if sense_of(name) == Sense.NEGATIVE]
    names = _given_negatives(data) if "negative" in data.options else named
    return [code for code, name in enumerate(data.actions) if name in names and name != data.options.get("target")]


def is_viewing(action: str) -> bool:
    """Whether the action's name says that the item was only looked at, as `view`, `pv` and `click` do."""
    return sense_of(action) in (Sense.VIEW, Sense.CLICK)


def horizon(span: float) -> float:
    """How far past the bulk of the data a time may lie before it is taken for a mistake."""
    return max(span / 4, 30 * DAY)


def moment(seconds: float) -> str:
    return f"{np.datetime64(int(seconds), 's')}Z"


def _as_typed(rating: Array) -> float:
    """0.1 rather than the 0.10000000149 that float32 holds."""
    return float(str(rating))


def _sample(values: Array) -> Array:
    """Some of the finite values, sorted."""
    sample = values[:: 1 + len(values) // SAMPLE]
    return np.sort(sample[finite] if (finite := np.isfinite(sample)).any() else values[np.isfinite(values)])


def _usual_like(ratings: Array, lowest: float) -> float:
    """The 40th percentile of sorted ratings, or the next one up where that is the lowest, as with thumbs."""
    above = min(int(ratings.searchsorted(np.float32(lowest), "right")), len(ratings) - 1)
    return _as_typed(ratings[max(math.ceil(0.4 * (len(ratings) - 1)), above)])


def _given_negatives(data: BaseDataset) -> list[str]:
    return [name for name in data.options.get("negative", ()) if name != "none"]


def _likely_target(data: BaseDataset, negatives: list[int]) -> int:
    """The action that lists should lead to: by the names, or else by what leads to what, or else by the counts."""
    counts = np.bincount(data.history["action"] + 1, minlength=len(data.actions) + 1)
    bare, counts = counts[0], counts[1:]
    positives = [code for code in range(len(data.actions)) if code not in negatives]
    if not positives:
        require(bare, f"every action is negative ({', '.join(data.actions)}), so nothing was liked; see --negative")
        return -1
    common = [code for code in positives if counts[code] >= min(counts[positives].max() * RARE, ENOUGH_ROWS)]
    senses = {code: max(sense_of(data.actions[code]), Sense.UNKNOWN) for code in common}
    best = max(senses.values())
    # An unknown name may be the goal, unless another says that it is. The goal is rarer than a view.
    views = max((counts[code] for code in common if senses[code] in (Sense.VIEW, Sense.CLICK)), default=np.inf)
    unknown_ones = [code for code in common if not senses[code] and best < Sense.LIKE and counts[code] <= views]
    rivals = [code for code in common if senses[code] == best and (best > Sense.CLICK or not unknown_ones)]
    rivals = sorted({*rivals, *unknown_ones}, key=lambda code: counts[code])
    if len(rivals) == 1:
        return rivals[0]
    pull = _pull(data)[rivals]
    if pull.max() > 2 * np.sort(pull)[-2]:
        return rivals[pull.argmax()]
    if not unknown_ones:  # Names for much the same thing.
        return rivals[-1]
    if len(rivals) == 2 and counts[rivals[1]] >= FUNNEL * counts[rivals[0]]:
        return rivals[0]
    listing = ", ".join(f"{name} ({count:,} rows)" for name, count in zip(data.actions, counts, strict=True))
    raise InputError(
        f"cannot tell which action lists should lead to, of: {listing}. "
        "Name it with --target, and any that speak against an item with --negative"
    )


def _pull(data: BaseDataset) -> Array:
    """For each action, how much more often the others lead to it than follow it, beyond chance."""
    history = data.history
    kinds = len(data.actions)
    if not data.timed:
        return np.zeros(kinds)
    columns = {"user": history.owners(), "item": history.index, "action": history["action"], "at": history["time"]}
    rows = pl.DataFrame(columns).head(SAMPLE).filter(pl.col("action") >= 0, pl.col("at").is_finite())
    firsts = rows.group_by("user", "item", "action").min()
    steps = firsts.join(firsts, on=["user", "item"]).filter(pl.col("at") < pl.col("at_right"))
    leads = np.zeros((kinds, kinds))
    np.add.at(leads, (steps["action"].to_numpy(), steps["action_right"].to_numpy()), 1)
    surplus = np.maximum(leads - leads.T - 2.5 * np.sqrt(leads + leads.T), 0)  # Less 2.5 standard deviations.
    pairs = np.bincount(firsts["action"].to_numpy(), minlength=kinds)
    return (surplus / (pairs[:, None] + 20)).sum(axis=0)
