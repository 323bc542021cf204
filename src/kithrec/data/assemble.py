"""Joins tables into a Dataset."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from kithrec.data import entries, repeats, returns
from kithrec.data.base import BaseDataset, Origin
from kithrec.data.checks import trust_doubts
from kithrec.data.ids import HashSet, Ids, numbered, stacked
from kithrec.data.intake import read_histories
from kithrec.data.meaning import settle
from kithrec.data.rows import Rows, taken
from kithrec.data.side import Side
from kithrec.data.tables import Source, Table, TableLike, parse_time, read_side, read_trust
from kithrec.data.tables.side import part_name, parts_of
from kithrec.errors import InputError, require, unknown
from kithrec.kernels.jit import Array
from kithrec.kernels.runner import each
from kithrec.progress import log

D = TypeVar("D", bound=BaseDataset)


def assemble(
    kind: type[D],
    interactions: Sequence[TableLike],
    sides: dict[str, TableLike | None],
    options: dict[str, Any],
    now: str | float | datetime | None,
    like: BaseDataset | None,
) -> D:
    """The work of `Dataset.read`."""
    require(bool(interactions), "give at least one table of interactions")
    nobody = Side.of(Ids.of(pl.Series(dtype=pl.String)))
    data = kind(nobody, nobody, Rows.empty(0), Rows.empty(0), options=_merged(options, like))
    data.context_columns = data.options.get("context", [])
    if like is not None:
        data.forgotten = HashSet(like.forgotten.packed().ordered.copy())

    sources = [as_before(source, like, "interactions", place) for place, source in enumerate(interactions)]
    tables = read_histories(sources, data.context_columns)
    rows = _stacked(data, [_admit(data, "interactions", source, tables.pop(0)) for source in sources])
    # From here on each column of `rows` goes as soon as it is an array, since it may take gigabytes.
    columns = _columns(data, rows)
    trust = people = catalogue = None
    if (source := sides["trust"]) is not None:
        trust = _admit(data, "trust", source, read_trust(as_before(source, like, "trust")))
    linked = [stacked([trust.frame["truster"], trust.frame["trustee"]])] if trust else []
    ends = each(numbered, [rows.drop_in_place("item"), rows.drop_in_place("user"), *linked])
    items, *users = (distinct for distinct, _ in ends)
    if (source := sides["users"]) is not None:
        known = stacked(users).unique(maintain_order=True)
        people = _admit(data, "users", source, read_side(_each_as_before(source, like, "users"), "user", known))
    if (source := sides["items"]) is not None:
        catalogue = _admit(data, "items", source, read_side(_each_as_before(source, like, "items"), "item", items))

    (data.users, user_codes), (data.items, item_codes) = each(
        _side, ("user", "item"), (users, [items]), (people, catalogue)
    )
    data.history = _history(data, ends, (item_codes[0], user_codes[0]), columns)
    no_links = Rows.empty(len(data.users), weight=np.float32)
    data.trusts = _trusts(data, trust, _coded(user_codes[1], ends.pop()[1])) if trust else no_links
    if like is not None and (catalogue is None or "available" not in catalogue.frame):
        hidden = data.items.ids.codes(like.items.ids.texts.take(np.flatnonzero(~like.items.available)))
        data.items.available[hidden[hidden >= 0]] = False
    data.notes += trust_doubts(data)
    for note in data.notes:
        log.warning(note)
    warned = len(data.notes)
    settle(data, None if now is None else parse_time(now))
    for note in data.notes[warned:]:
        log.info(note)
    return data


def as_before(source: TableLike, like: BaseDataset | None, table: str, place: int = 0) -> TableLike:
    """The source with the options that this table had in earlier data, unless it brings its own."""
    if like is None or isinstance(source, Source | Table):
        return source
    return Source(source, **like.reading(table, place))


def _each_as_before(source: TableLike, like: BaseDataset | None, table: str) -> TableLike:
    parts = [as_before(part, like, part_name(table, place)) for place, part in enumerate(parts_of(source))]
    return parts if len(parts) > 1 else parts[0]


def _side(role: str, columns: list[pl.Series], table: Table | None) -> tuple[Side, list[Array]]:
    """The side of the ids in these columns and in its own table, and the codes of each column."""
    ids, codes = Ids.joined(columns if table is None else [*columns, table.frame[role]])
    return Side.of(ids, table, None if table is None else codes.pop()), codes


def _merged(options: dict[str, Any], like: BaseDataset | None) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None and value != ()}
    for name in given.keys() & {"context", "seen", "negative"}:
        given[name] = given[name].split(",") if isinstance(given[name], str) else list(given[name])
    return (like.options if like else {}) | given


def _admit(data: BaseDataset, kind: str, source: TableLike, table: Table) -> Table:
    """Records how the table was read, and leaves out whoever was forgotten."""
    for place, part in enumerate(table.parts or [table]):
        how = part.options, part.roles, part.ignored
        data.origins.append(Origin(part_name(kind, place), part.name, part.frame.height, *how, _written_at(source)))
        log.info(data.origins[-1])
    data.notes += table.notes
    kept = entries.without_forgotten(data, table.frame)
    if dropped := table.frame.height - kept.height:
        data.notes.append(f"{table.name}: left out {dropped:,} rows of forgotten users.")
    return replace(table, frame=kept)


def _written_at(source: TableLike) -> float:
    if isinstance(source, Source) and not source.query:
        source = source.data
    if isinstance(source, list) and source and not isinstance(source[0], dict):
        return max(map(_written_at, source))
    with suppress(OSError):
        if isinstance(source, str | os.PathLike):
            return Path(source).stat().st_mtime
    return time.time()


def _stacked(data: BaseDataset, tables: list[Table]) -> pl.DataFrame:
    frames = [table.frame for table in tables]
    for name in data.context_columns:
        if not any(f"context:{name}" in frame for frame in frames):
            raise InputError(f"{tables[0].name}: {unknown('context column', name, tables[0].ignored)}")
    height = sum(frame.height for frame in frames)
    require(height, f"{', '.join(table.name for table in tables)}: there are no interactions")
    # Ratings replace themselves, so only other rows could count twice if the same file came as an update.
    repeatable = [entries.batch_hash(frame) for frame in frames if "rating" not in frame or "action" in frame]
    repeatable += [returns.fingerprints(table, is_file=True).to_numpy() for table in tables]
    data.batches = HashSet(np.unique(np.concatenate(repeatable)))
    compact = {column.name for frame in frames for column in frame if column.dtype == pl.Categorical}
    frames = repeats.without_overlaps(frames)
    for place, frame in enumerate(frames):
        fresh, hashes = entries.uncounted(data, frame)
        data.events = HashSet(np.sort(np.concatenate([data.events.ordered, hashes])))
        loose = [column for column in fresh if column.name in compact and column.dtype != pl.Categorical]
        fresh = fresh.with_columns(column.cast(pl.String).cast(pl.Categorical) for column in loose)
        frames[place] = fresh.drop("event_id", strict=False)
    rows = pl.concat(frames, how="diagonal_relaxed")
    if repeated := height - rows.height:
        data.notes.append(f"Left out {repeated:,} rows that repeat an event id, or a dated row of an earlier table.")
    return rows


def _check_linked(data: BaseDataset, trust: Table, linked: Array) -> None:
    active = data.history.sizes > 0
    if len(linked) and not active[linked].any():
        ours, theirs = (
            ", ".join(map(repr, data.users.ids.texts.take(np.unique(codes)[:3])))
            for codes in (linked, np.flatnonzero(active))
        )
        raise InputError(
            f"{trust.name}: no id matches a user. It has ids such as {ours}; the interactions have {theirs}"
        )


def _coded(codes: Array, places: Array) -> Array:
    # Whole numbers are often in order already, and a second array may take gigabytes.
    return places if np.array_equal(codes, np.arange(len(codes))) else taken(codes, places)


def _columns(data: BaseDataset, rows: pl.DataFrame) -> dict[str, Array]:
    """Takes the history's columns out of the rows."""
    names = [name for name in entries.COLUMNS if name in rows and rows[name].count()]
    if "action" in names:
        data.actions = sorted(rows["action"].drop_nulls().unique())
        require(len(data.actions) <= 100, f"there are {len(data.actions):,} kinds of action: is the column misnamed?")
    columns: dict[str, Array] = {}
    for name in names:
        columns |= entries.history_columns(data, rows.drop_in_place(name).to_frame(), [name])
    if data.context_columns:
        entries.learn_contexts(data, rows)
        columns["context"] = entries.context_codes(data, rows)
    return columns


def _history(
    data: BaseDataset, ends: list[tuple[pl.Series, Array]], codes: tuple[Array, Array], columns: dict[str, Array]
) -> Rows:
    """`ends` begin with the rows' items and users, as `numbered` gives them, and `codes` are of their distinct ids.

    Those two and `columns` are used up.
    """
    items, users = (_coded(each, ends.pop(0)[1]) for each in codes)
    history = Rows.group(users, len(data.users), items, columns, len(data.items))
    del users, items
    columns.clear()
    if "rating" in history:
        stays, replaced = entries.keep_latest_ratings(history)
        if replaced:
            data.notes.append(f"Left out {replaced:,} ratings that the same user later gave again.")
            return history.filter(stays)
    return history


def _trusts(data: BaseDataset, trust: Table, linked: Array) -> Rows:
    """`linked` are the codes of the trusters, and then those of the trustees."""
    _check_linked(data, trust, linked)
    trusters, trustees = np.split(linked, 2)
    count = len(data.users)
    frame = trust.frame
    data.full_trust = float(entries.numbers(frame, "weight", np.float64, 1).max(initial=1))
    if data.full_trust > 1:
        data.notes.append(f"{trust.name}: weights were divided by the largest, {data.full_trust:g}.")
    links = Rows.group(trusters, count, trustees, entries.link_columns(data, frame, "time" in frame), count)
    stays, distrust, notes = entries.standing_links(links, np.arange(count))
    if distrust.any():
        data.distrusts = links.only().filter(distrust)
    data.notes += [f"{trust.name}: {note}" for note in notes]
    return links.filter(stays)
