"""What the data means where the user does not say: which rating is a like, which action is the goal, when now is."""

import numpy as np
import polars as pl

from kithrec.data.dataset import Dataset
from kithrec.errors import require, unknown
from kithrec.kernels.jit import Array

SAMPLE = 500_000
DAY = 86_400.0


def settle(data: Dataset, now: float | None) -> None:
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
    for name in ([target] if target else []) + (seen or []):
        if name not in data.actions:
            raise unknown("action", name, data.actions)
    if data.actions:
        data.target = data.actions.index(target) if target else _final_action(data)
        data.seen = [data.target] if seen is None else [data.actions.index(name) for name in seen]
        data.notes.append(f"The target action is {data.actions[data.target]!r}, of: {', '.join(data.actions)}.")
    if data.timed:
        times = data.history["time"]
        first, last = np.quantile(_sample(times), [0.01, 0.99], method="lower")
        data.span = float(last - first)
        data.now = float(times[times <= last + horizon(data.span)].max()) if now is None else now
        data.notes.append(f"Ages are counted from {moment(data.now)}.")
    else:
        require(now is None, "now is given, but the interactions have no time column")


def horizon(span: float) -> float:
    """How far past the bulk of the data a time may lie before it is taken for a mistake."""
    return max(span / 4, 30 * DAY)


def moment(seconds: float) -> str:
    return f"{np.datetime64(int(seconds), 's')}Z"


def _as_typed(rating: Array) -> float:
    """0.1 rather than the 0.10000000149 that float32 holds."""
    return float(str(rating))


def _sample(values: Array) -> Array:
    sample = values[:: 1 + len(values) // SAMPLE]
    return sample[np.isfinite(sample)] if np.isfinite(sample).any() else values[np.isfinite(values)]


def _usual_like(ratings: Array, lowest: float) -> float:
    """The 40th percentile, or the next rating up where that is the lowest, as with thumbs up and down."""
    like, above = np.quantile(ratings, 0.4, method="higher"), ratings[ratings > np.float32(lowest)]
    return _as_typed(max(like, above.min()) if len(above) else like)


def _final_action(data: Dataset) -> int:
    """The action that the others most often lead to. Where order says nothing, the rarest of the common ones."""
    history, kinds = data.history, len(data.actions)
    counts = np.bincount(history["action"] + 1, minlength=kinds + 1)[1:]
    pull = np.zeros(kinds)
    if data.timed:
        columns = {"user": history.owners(), "item": history.index, "action": history["action"], "at": history["time"]}
        rows = pl.DataFrame(columns).head(SAMPLE).filter(pl.col("action") >= 0, pl.col("at").is_finite())
        firsts = rows.group_by("user", "item", "action").min()
        steps = firsts.join(firsts, on=["user", "item"]).filter(pl.col("at") < pl.col("at_right"))
        leads = np.zeros((kinds, kinds))
        np.add.at(leads, (steps["action"].to_numpy(), steps["action_right"].to_numpy()), 1)
        pairs = np.bincount(firsts["action"].to_numpy(), minlength=kinds)
        pull = (np.maximum(leads - leads.T, 0) / (pairs[:, None] + 20)).sum(axis=0)
    return int(pull.argmax() if pull.any() else np.where(counts >= counts.max() / 200, counts, np.inf).argmin())
