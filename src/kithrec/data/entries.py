"""Turns the rows of a table into entries of a history or a trust graph, and settles repeats."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from kithrec.data.arrays import filled, pair_keys
from kithrec.data.base import BaseDataset
from kithrec.data.ids import FEW, Texts, numbered, session_codes
from kithrec.data.rows import Rows
from kithrec.errors import require, unknown
from kithrec.kernels.hashing import stir
from kithrec.kernels.jit import Array
from kithrec.kernels.runner import run
from kithrec.kernels.sparse import mark_superseded

# Each column of a history: its type, and what stands where a row has no value.
COLUMNS: dict[str, tuple[type, float]] = {
    "rating": (np.float32, np.nan),
    "action": (np.int16, -1),
    "count": (np.float32, 1),
    "time": (np.float64, np.nan),
    "session": (np.int32, -1),
    "context": (np.int32, -1),
}


def numbers(frame: pl.DataFrame, name: str, dtype: type, blank: float) -> Array:
    if name not in frame:
        return filled(frame.height, blank, dtype)
    column = frame.get_column(name)
    if len(column) <= FEW:
        return np.array([blank if value is None else value for value in column.to_list()], dtype)
    column = column.fill_null(blank) if column.has_nulls() else column
    return np.concatenate([chunk.to_numpy() for chunk in column.get_chunks()], dtype=dtype, casting="unsafe")


def codes_in(vocabulary: list[str], values: pl.Series) -> Array:
    """The place of each value in a short list, or -1."""
    if len(values) < 100:
        return np.array([vocabulary.index(value) if value in vocabulary else -1 for value in values], np.int32)
    codes = values.cast(pl.Enum(vocabulary), strict=False).to_physical().cast(pl.Int32)
    return codes.fill_null(-1).to_numpy(writable=True)


def context_values(data: BaseDataset, frame: pl.DataFrame) -> dict[str, pl.Series]:
    """The frame's context columns, with each cell as "column=value"."""
    return {name: f"{name}=" + frame[f"context:{name}"] for name in data.context_columns if f"context:{name}" in frame}


def learn_contexts(data: BaseDataset, frame: pl.DataFrame) -> None:
    for values in context_values(data, frame).values():
        data.contexts += sorted(set(values.drop_nulls().unique()) - set(data.contexts))


def context_codes(data: BaseDataset, frame: pl.DataFrame) -> Array:
    codes = np.full((frame.height, len(data.context_columns)), -1, np.int32)
    for name, values in context_values(data, frame).items():
        codes[:, data.context_columns.index(name)] = codes_in(data.contexts, values)
    return codes


def situation(data: BaseDataset, context: Mapping[str, object] | None) -> Array:
    """The codes of one request's context, such as {"company": "children"}."""
    codes = filled(len(data.context_columns), -1, np.int32)
    for name, value in (context or {}).items():
        if name not in data.context_columns:
            raise unknown("context column", name, data.context_columns)
        if value is not None:
            prefix = f"{name}="
            values = [known.removeprefix(prefix) for known in data.contexts if known.startswith(prefix)]
            text = str(value).lower() if isinstance(value, bool) and str(value) not in values else str(value)
            if text not in values:
                raise unknown(f"value of {name}", text, values)
            codes[data.context_columns.index(name)] = data.contexts.index(prefix + text)
    return codes


def history_columns(data: BaseDataset, frame: pl.DataFrame, names: list[str]) -> dict[str, Array]:
    """The named columns of a history, for the frame's rows in their order."""
    columns = {}
    for name in names:
        if name == "context":
            columns[name] = context_codes(data, frame)
        elif name == "action" and name in frame:
            columns[name] = codes_in(data.actions, frame[name]).astype(np.int16)
        elif name == "session" and name in frame:
            columns[name] = session_codes(frame[name])
        else:
            with np.errstate(over="ignore"):
                columns[name] = numbers(frame, name, *COLUMNS[name])
            require(not np.count_nonzero(np.isinf(columns[name])), f"a {name} is too large: the limit is 3e38")
    return columns


def frame_of(data: BaseDataset, users: Array, rows: Rows) -> pl.DataFrame:
    """Packed rows of history, whose owners are these users, as the reader gives them. `session` stays a hash."""
    columns = {"user": data.users.ids.texts.take(users[rows.owners()]), "item": data.items.ids.texts.take(rows.index)}
    columns |= {name: pl.Series(rows[name], nan_to_null=True) for name in ("rating", "time", "count") if name in rows}
    if "action" in rows:
        columns["action"] = pl.Series([*data.actions, None], dtype=pl.String).gather(rows["action"])
    if "session" in rows:
        columns["session"] = pl.Series(rows["session"]).replace(-1, None)
    for place, name in enumerate(data.context_columns):
        values = pl.Series([*data.contexts, None], dtype=pl.String).str.strip_prefix(f"{name}=")
        columns[f"context:{name}"] = values.gather(rows["context"][:, place])
    return pl.DataFrame(columns)


def positions_of(data: BaseDataset, pairs: pl.DataFrame) -> tuple[Array, Array]:
    """The pairs' known users, sorted, and where the pairs' entries lie in the history's flat arrays, in order."""
    owners = data.users.ids.codes(pairs["user"])
    users = np.unique(owners[owners >= 0])
    view = data.history.select(users)
    positions = view.positions()
    held = pair_keys(users[view.owners()], data.history.index[positions])
    return users, positions[np.isin(held, pair_keys(owners, data.items.ids.codes(pairs["item"])))]


def misfits(data: BaseDataset, frame: pl.DataFrame) -> Iterator[tuple[Array, str]]:
    """The rows that a model of this data has no place for, each time with the reason in words."""
    for name in ("rating", "action", "count"):
        if name in frame and name not in data.history and frame[name].count():
            advice = "Leave them out, or fit again from a table that has some"
            yield frame[name].is_not_null().to_numpy(), f"it has {name}s, but the fit had none. {advice}"
    if "action" in frame and data.actions:
        actions = frame["action"]
        for action in set(actions if len(actions) <= FEW else actions.unique()) - {*data.actions, None}:
            advice = "To add one, fit again from a table that has it"
            yield actions.eq_missing(action).to_numpy(), f"{unknown('action', action, data.actions)} {advice}"
    if "rating" in frame and data.rated:
        low, high = data.scale
        reach = (high - low) / 2 or np.inf  # The fit may not have met the ends of the scale.
        ratings = frame["rating"].to_numpy()
        if (far := (ratings < low - reach) | (ratings > high + reach)).any():
            yield far, f"the rating {ratings[far][0]:g} is far outside the fit's scale, {low:g} to {high:g}"


def superseded(rows: Rows, column: str) -> Array:
    """Which entries of packed, sorted rows have their value replaced by a later one for the same pair and context."""
    marks = np.zeros(len(rows.index), bool)
    time = rows.columns.get("time", np.empty(0))
    context = rows.columns.get("context", np.empty((0, 0), np.int32))
    run(mark_superseded, rows.blocks(), rows.spans, rows.index, rows[column], time, context, marks)
    return marks


def keep_latest_ratings(history: Rows) -> tuple[Array, int]:
    """Which entries stay, and how many ratings a later one replaced. Such a row's action stays, without its rating."""
    old = superseded(history, "rating")
    if "action" not in history:
        return ~old, int(np.count_nonzero(old))
    acted = history["action"] >= 0
    history["rating"][old & acted] = np.nan
    return ~old | acted, int(np.count_nonzero(old))


def link_columns(data: BaseDataset, frame: pl.DataFrame, dated: bool) -> dict[str, Array]:
    weight = np.minimum(numbers(frame, "weight", np.float64, data.full_trust) / data.full_trust, 1)
    return {"weight": weight.astype(np.float32)} | ({"time": numbers(frame, "time", *COLUMNS["time"])} if dated else {})


def standing_links(links: Rows, owners: Array, new: Array | bool = True) -> tuple[Array, Array, list[str]]:
    """Which links are a pair's latest trust, and which its latest distrust. Notes the new ones that are no trust."""
    old = superseded(links, "weight")
    own = ~old & (links.index == owners[links.owners()])
    distrust = ~old & ~own & (links["weight"] <= 0)
    causes = {"repeated links (the latest counts)": old, "self-links": own, "links of distrust (weight ≤ 0)": distrust}
    notes = [f"Left out {count:,} {cause}." for cause, marks in causes.items() if (count := (marks & new).sum())]
    return ~(old | own | distrust), distrust, notes


def uncounted(data: BaseDataset, frame: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """The rows whose event id is new, with those ids' fingerprints. Rows without one always count."""
    if "event_id" not in frame:
        return frame, np.empty(0, np.uint64)
    ids = Texts.of(frame["event_id"])
    hashes = ids.hashes()
    named = ids.rows.sizes > 0
    fresh = named & ~data.events.holds(hashes)
    if frame.height > 1:
        fresh &= frame["event_id"].is_first_distinct().to_numpy()
    return frame if (counted := fresh | ~named).all() else frame.filter(counted), hashes[fresh]


def row_hashes(frame: pl.DataFrame) -> Array:
    """A fingerprint of each row's user, item, time and rating."""
    hashes = Texts.of(frame["user"]).hashes()
    stir(hashes, Texts.of(frame["item"]).hashes())
    for name in ("time", "rating"):
        stir(hashes, numbers(frame, name, COLUMNS[name][0], -np.inf).astype(np.float64).view(np.uint64))
    return hashes


def batch_hash(frame: pl.DataFrame) -> Array:
    """One fingerprint for a table of interactions, whatever its file's format and its order of rows."""
    hashes = np.zeros(frame.height, np.uint64)
    for name in sorted(set(frame.columns) - {"session"}):
        column = frame[name]
        if column.dtype.is_numeric():
            stir(hashes, column.fill_null(-1).to_numpy(writable=True).view(np.uint64))
        else:
            distinct, places = numbered(column.fill_null(""))
            stir(hashes, Texts.of(distinct).hashes()[places])
    return hashes.sum(keepdims=True)


def without_forgotten(data: BaseDataset, frame: pl.DataFrame) -> pl.DataFrame:
    """The rows that name nobody who was forgotten."""
    for name in ("user", "truster", "trustee") if len(data.forgotten) else ():
        if name in frame:
            ids = frame[name].unique()
            if (gone := data.forgotten.holds(Texts.of(ids).hashes())).any():
                frame = frame.filter(~frame[name].is_in(ids.filter(gone).implode()).fill_null(False))
    return frame
