"""Reads interactions for a fit or an update, and judges what only a whole history can show."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from kithrec.data import entries
from kithrec.data.base import BaseDataset
from kithrec.data.tables import Source, Table, TableLike, read_interactions
from kithrec.data.tables.cleaning import cancel_returns
from kithrec.data.tables.raw import quoted
from kithrec.data.tables.source import as_source
from kithrec.errors import InputError
from kithrec.kernels.jit import Array

SAMPLE = 20_000  # The rows by which a table is judged.
MIN_ROWS = 50  # Fewer show no distribution.
MIN_USERS = 10
MAX_SLIPS = 2  # So many ratings off the scale are slips of the finger, in a table of any size.
SLIP_SHARE = 0.005  # So is this share, if they have one digit. Nobody keeps typing 99 by mistake.
OF_VALUES = ("unrated", "zero_unrated", "dates")  # The options that say what a value means, in a table of any layout.
_MARKERS = (9, 99, 999, 9999, 255, -9, -99, -999, -9999)  # What surveys and old formats write for "no answer".
_PLACEHOLDER = re.compile(r"(?i)[-0]+|-1|9{4,}|\(?(guest|anon\w*|unknown|none|null|nan?|n/a|undefined|not set)\)?|\\N")


def read_histories(sources: Sequence[TableLike], context: Sequence[str] = ()) -> list[Table]:
    """The tables of a fit, as `read_interactions` gives them, but without guests, and with returns matched across them.

    Raises:
        InputError: If a rating seems to mean "not rated", and the source does not say whether it does.
    """
    tables: list[Table] = []
    for source in sources:
        table = read_interactions(source, context)
        if not isinstance(source, Table) and table.frame.height >= MIN_ROWS:
            sample = _sample(table.frame)
            table = _judged_ratings(table, sample)
            table = table if "guests" in table.options else _without_guests(table, sample)
        tables.append(table)
        unmatched = table.returns
        for place, earlier in reversed(list(enumerate(tables[:-1]))):
            if unmatched is not None and "count" in earlier.frame:
                rows = pl.concat([earlier.frame, unmatched.filter(pl.col("count") < 0)], how="diagonal_relaxed")
                netted = cancel_returns(Table(rows.select(earlier.frame.columns), earlier.name))
                tables[place] = replace(earlier, frame=netted.frame)
                unmatched = netted.returns
    return tables


def read_more(source: TableLike, data: BaseDataset) -> Table:
    """Interactions for an update. What stood for "not rated" or for guests at the fit still does."""
    if isinstance(source, Table):
        return source
    is_file = isinstance(source, str | os.PathLike)
    options = data.reading("interactions") if is_file else meanings(data, *OF_VALUES, "guests")
    return read_interactions(as_source(source, options), data.context_columns)


def checked(data: BaseDataset, table: Table) -> Table:
    """Refuses what the model has no place for, rather than take a bad rating for a like."""
    frame = table.frame
    for _, reason in entries.misfits(data, frame):
        raise InputError(f"{table.name}: {reason}")
    entries.history_columns(data, frame, [name for name in ("rating", "count") if name in frame])
    return table


def meanings(data: BaseDataset, *names: str) -> dict[str, Any]:
    """Those of these options with which the fit's interactions were read."""
    return {name: value for name, value in data.reading("interactions").items() if name in names}


def _sample(frame: pl.DataFrame) -> pl.DataFrame:
    frame = frame[[name for name in ("user", "item", "rating") if name in frame]]
    return (
        frame if frame.height <= SAMPLE else frame[np.sort(np.random.default_rng(0).integers(0, frame.height, SAMPLE))]
    )


def _judged_ratings(table: Table, rows: pl.DataFrame) -> Table:
    """Refuses a rating that many rows use for "not rated". One that is rare enough to be a slip only gets a note."""
    if "rating" not in table.frame or table.options.get("unrated") == "none":
        return table
    ratings = table.frame["rating"]
    values, counts = np.unique(rows["rating"].drop_nulls().to_numpy(), return_counts=True)
    if values.tolist() == [0, 1] and _is_full(table.frame):
        why = "every user has a 0 or a 1 for every item, so nothing would be left to recommend"
        raise InputError(_unrated_advice(table, 0, why))
    if (marker := _marker(values, counts)) is None:
        return table
    count = int((ratings == marker).sum())
    others = values[values != marker]
    why = f"the rating is {marker:g} in {count:,} of {ratings.count():,} rows, and the others run from {others[0]:g}"
    advice = _unrated_advice(table, marker, f"{why} to {others[-1]:g}")
    if count > MAX_SLIPS and (abs(marker) > 9 or count >= SLIP_SHARE * ratings.count()):
        raise InputError(advice)
    return replace(table, notes=[*table.notes, advice])


def _unrated_advice(table: Table, value: float, why: str) -> str:
    values = ",".join(f"{each:g}" for each in (*Source(None, **table.options).unrated_values, value))
    return (
        f'{table.name}: {why}. If {value:g} means "not rated", give --unrated {values}; '
        "if it is a real rating, give --unrated none"
    )


def _is_full(frame: pl.DataFrame) -> bool:
    """Whether every user has one row for every item."""
    pairs = frame["user"].n_unique() * frame["item"].n_unique()
    return frame.height == pairs == frame.select("user", "item").n_unique()


def _marker(values: Array, counts: Array) -> float | None:
    """The lowest or highest of the sorted ratings, if it does not belong to the scale of the others."""
    if len(values) < 4:
        return None
    for value, others in ((values[-1], values[:-1]), (values[0], values[1:])):
        if value in _MARKERS and np.abs(others - value).min() >= np.ptp(others):
            return float(value)
    if values[0] == -1 and values[1] >= 0 and values[-1] >= 4:  # A scale with a real -1 is balanced around 0.
        return -1.0
    if values[0] != 0:
        return None
    # A real 0 is about as common as the ratings just above it, or ends a slope that falls from it.
    steps = counts[1:] if len(values) <= 21 else np.histogram(values[1:], 10, (0, values[-1]), weights=counts[1:])[0]
    zeros, above = counts[0] - 2 * np.sqrt(counts[0]), steps[:2].mean()  # Less what chance may add.
    spike = zeros > 1.5 * steps.max() or (zeros > 4 * above and counts[0] > counts.sum() / 10)
    return 0.0 if spike and above <= 1.5 * steps[2:].mean() else None


def _without_guests(table: Table, rows: pl.DataFrame) -> Table:
    """Leaves out an id that has far too many rows to be one person, and remembers it among the options."""
    sizes = rows["user"].value_counts(name="rows")
    if len(sizes) < MIN_USERS:
        return table
    (user, most), (_, second) = sizes.top_k(2, by="rows").sort("rows", descending=True).rows()
    if most < 4 * second or most < rows.height / 20:
        return table
    if not _PLACEHOLDER.fullmatch(str(user)):
        if most < 8 * second or most < rows.height / 5:
            return table
        # A keen user has each item once, and a binge has few items. Guests have many, again and again.
        items = rows.filter(pl.col("user") == user)["item"].n_unique()
        if not 2 * second <= items <= most / 1.3:
            note = (
                f"the user {quoted(user)} has {most / rows.height:.0%} of the rows; --guests ID leaves out such an id"
            )
            return replace(table, notes=[*table.notes, f"{table.name}: {note}"])
    frame = table.frame.filter(pl.col("user") != user)
    note = (
        f"{table.name}: left out the user {quoted(user)}, who has {most / rows.height:.0%} of the rows and so is taken "
        "for guests; name a column that tells guests apart with --columns user=NAME, or keep it with --guests none"
    )
    return replace(table, frame=frame, options=table.options | {"guests": str(user)}, notes=[*table.notes, note])
