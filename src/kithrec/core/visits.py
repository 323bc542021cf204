"""Visits: interactions that count for one request, and are never stored."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kithrec.core.scorer import People
from kithrec.data import entries
from kithrec.data.arrays import filled, pair_keys
from kithrec.data.dataset import Dataset
from kithrec.data.intake import OF_VALUES, checked, meanings
from kithrec.data.plain_events import NUMBERS, plain_cells
from kithrec.data.rows import Rows, spans_of
from kithrec.data.tables import TableLike, read_visits
from kithrec.data.tables.actions import Sense, named_with
from kithrec.data.tables.source import as_source
from kithrec.kernels.jit import Array

STEP = 0.001  # The seconds between rows that came without a time. It only has to keep their order.
FRESH_SESSION = 2**31 - 1  # For rows that came without a session.


class VisitRows(NamedTuple):
    """`names` are the users in the order of their first rows, and `person` is each row's place among them."""

    names: pl.Series
    person: Array
    items: pl.Series | list[str]
    columns: dict[str, Array]  # Every column of the history.


def visit_rows(data: Dataset, visits: TableLike) -> VisitRows:
    """Reads visits with the names and the meanings that the fit's columns had, and checks them as an update is."""
    if cells := plain_cells(visits, data):
        return _plain_rows(data, cells)
    options = meanings(data, *OF_VALUES)
    if isinstance(visits, str | os.PathLike):
        options |= data.reading("pairs")
    table, users = read_visits(as_source(visits, options), data.context_columns)
    if "action" in table.frame and not (data.actions or data.rated):  # As when a shop has fitted on its orders alone.
        against = named_with(table.frame["action"], Sense.NEGATIVE)
        table = replace(table, frame=table.frame.remove(pl.col("action").is_in(against)).drop("action"))
    rows = checked(data, table).reported()
    names = users.cast(pl.String).unique(maintain_order=True)
    person = rows["user"].cast(pl.String).cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int32)
    return VisitRows(names, person, rows["item"], entries.history_columns(data, rows, list(data.history.columns)))


def _plain_rows(data: Dataset, cells: dict[str, list[Any]]) -> VisitRows:
    places = {user: place for place, user in enumerate(dict.fromkeys(cells["user"]))}
    person = np.fromiter(map(places.get, cells["user"]), np.int32)
    columns = blank_columns(data, len(person))
    if "action" in cells:
        columns["action"][:] = [-1 if action is None else data.actions.index(action) for action in cells["action"]]
    for name in cells.keys() & NUMBERS:
        columns[name] = np.array(cells[name], columns[name].dtype)
    return VisitRows(pl.Series(list(places)), person, cells["item"], columns)


def blank_columns(data: Dataset, count: int) -> dict[str, Array]:
    """Every column of the history, for rows that have no values."""
    return {
        name: filled((count, *column.shape[1:]), entries.COLUMNS[name][1], column.dtype)
        for name, column in data.history.columns.items()
    }


def on_visits(data: Dataset, people: People, person: Array, items: Array, columns: dict[str, Array]) -> People:
    """These people, with further rows in their histories. Each one's request is made at their last new row.

    Args:
        data: The model's data.
        people: Who they are without the visits.
        person: Each new row's place in `people`.
        items: Each new row's item code. A row whose item is unknown (-1) only tells the time.
        columns: The new rows' values for every column of `data.history`. They are filled in where blank.
    """
    _fill_likes(data, columns)
    if "session" in columns:
        columns["session"][columns["session"] < 0] = FRESH_SESSION
    stored = people.history.packed() if np.count_nonzero(people.history.sizes) else None
    now = people.now
    if data.timed:
        now = now.copy()
        _fill_times(columns["time"], person, people.now, stored)
        now[person] = -np.inf
        np.maximum.at(now, person, columns["time"])
    if stored:
        person = np.concatenate([stored.owners(), person])
        items = np.concatenate([stored.index, items])
        columns = {name: np.concatenate([stored[name], column]) for name, column in columns.items()}

    # An unknown item makes its whole key -1, so those rows come first.
    order = pair_keys(person, items).argsort(kind="stable")[np.count_nonzero(items < 0) :]
    spans = spans_of(np.bincount(person[order], minlength=len(people)))
    history = Rows(spans, items[order], {name: column[order] for name, column in columns.items()})
    if data.rated and np.count_nonzero(history.index[1:] == history.index[:-1]):
        stays, replaced = entries.keep_latest_ratings(history)
        history = history.filter(stays) if replaced else history
    codes = filled(len(people), -1, np.int32)
    return People(codes, history, people.trusts, people.trusters, people.features, people.users, now)


def _fill_likes(data: Dataset, columns: dict[str, Array]) -> None:
    """A row with neither a rating nor an action counts as the highest rating, and as the target action."""
    if "action" not in columns and "rating" not in columns:
        return
    bare = np.isnan(columns["rating"]) if "rating" in columns else True
    if "action" in columns:
        bare = bare & (columns["action"] < 0)
        columns["action"][bare] = data.target
    if "rating" in columns:
        columns["rating"][bare] = data.scale[1]


def _fill_times(times: Array, person: Array, now: Array, stored: Rows | None) -> None:
    """Rows without a time follow all else that their person did, in the order given."""
    undated = np.isnan(times).nonzero()[0]
    if not len(undated):
        return
    latest = now.copy()
    np.fmax.at(latest, person, times)
    if stored:
        np.fmax.at(latest, stored.owners(), stored["time"])
    undated = undated[person[undated].argsort(kind="stable")]
    owners = person[undated]
    times[undated] = latest[owners] + STEP * (np.arange(1, len(owners) + 1) - owners.searchsorted(owners))
