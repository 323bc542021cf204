"""An update: its tables are all read and checked first, so that a refused one changes nothing."""

import os
from dataclasses import dataclass, field, fields

import numpy as np
import polars as pl

from kithrec.data import entries
from kithrec.data.assemble import as_before
from kithrec.data.changes import Changes, Editor
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Texts
from kithrec.data.tables import Source, Table, TableLike, read_interactions, read_pairs, read_side, read_trust
from kithrec.errors import InputError, require, unknown


@dataclass
class Updated:
    """How many rows of each table changed something. It is false if none did."""

    interactions: int = 0
    trust: int = 0
    items: int = 0
    users: int = 0
    remove: int = 0
    untrust: int = 0
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(getattr(self, each.name) for each in fields(self)[:-1])

    def __str__(self) -> str:
        words = ("interactions added", "links set", "items set", "users set", "interactions removed", "links removed")
        counts = [getattr(self, each.name) for each in fields(self)]
        done = [f"{word}: {count:,}" for word, count in zip(words, counts, strict=False) if count]
        return f"Updated: {', '.join(done)}." if done else "Nothing changed."


@dataclass
class Update:
    """Tables that have been read and checked, by the name of their argument to `Model.update`."""

    tables: list[tuple[str, Table]]
    files: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, data: Dataset, sources: list[tuple[str, TableLike]]) -> "Update":
        update = cls([])
        for kind, source in sources:
            table = _read(data, kind, source)
            update.tables.append((kind, table))
            if isinstance(source.data if isinstance(source, Source) else source, str | os.PathLike):
                update.files.add(table.name)
        return update

    def apply(self, data: Dataset) -> tuple[Changes, Updated]:
        editor = Editor(data)
        done = Updated(notes=editor.notes)
        for kind, table in self.tables:
            frame = entries.without_forgotten(data, table.frame)
            done.notes += table.notes
            if dropped := table.frame.height - frame.height:
                done.notes.append(f"{table.name}: left out {dropped:,} rows of forgotten users.")
            if kind == "interactions":
                frame = self._unapplied(data, table, frame, done.notes)
            if not frame.height:
                continue
            if kind in ("users", "items"):
                count = editor.describe(kind[:-1], frame)
            else:
                count = {"interactions": editor.interact, "trust": editor.link}.get(kind, editor.remove)(frame)
            setattr(done, kind, getattr(done, kind) + count)
        return editor.changes, done

    def _unapplied(self, data: Dataset, table: Table, frame: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
        """Counts each file and each event id once. Equal rows from memory with no time may be real repeats."""
        named = "event_id" in frame and not frame["event_id"].has_nulls()
        if frame.height and not named and (table.name in self.files or "time" in frame):
            batch = entries.batch_print(table.frame)
            if data.batches.holds(batch)[0]:
                notes.append(f"{table.name} was applied before, so it was skipped.")
                return frame.clear()
            data.batches.add(batch)
        fresh, prints = entries.uncounted(data, frame)
        data.events.add(prints)
        if repeated := frame.height - fresh.height:
            notes.append(f"{table.name}: left out {repeated:,} rows whose event id was counted before.")
        return fresh


def forget(data: Dataset, ids: pl.Series) -> tuple[Changes, int]:
    """Erases these users, and remembers not to take them back. Also returns how many of them were there."""
    prints = Texts.of(ids.unique()).fingerprints()
    data.forgotten.add(prints[~data.forgotten.holds(prints)])
    codes = np.unique(data.users.ids.codes(ids))
    editor = Editor(data)
    editor.erase(codes[codes >= 0])
    return editor.changes, int((codes >= 0).sum())


def _read(data: Dataset, kind: str, source: TableLike) -> Table:
    if isinstance(source, str | os.PathLike) and kind not in ("remove", "untrust"):
        source = as_before(source, data, kind)
    if kind in ("trust", "untrust"):
        return read_trust(source)
    if kind == "remove":
        return read_pairs(source)
    if kind == "interactions":
        return _checked(data, read_interactions(source, data.context_columns))
    side = data.users if kind == "users" else data.items
    table = read_side(source, "user" if kind == "users" else "item", None, side.kinds)
    if new := [name for name in table.frame.columns if name not in (*side.kinds, kind[:-1], "available")]:
        table.notes.append(f"{table.name}: ignored {', '.join(new)}, which the fit did not have.")
    return table


def _checked(data: Dataset, table: Table) -> Table:
    """Refuses what the model has no place for, rather than take a bad rating for a like."""
    frame = table.frame
    for name in ("rating", "action", "count"):
        given = name in frame and frame[name].null_count() < frame.height
        require(not given or name in data.history, f"{table.name} has a {name}, but the fit had none. Refit to use it")
    for action in frame["action"].drop_nulls().unique() if "action" in frame else ():
        if action not in data.actions:
            raise InputError(f"{table.name}: {unknown('action', action, data.actions)} Refit to add one")
    if data.rated and "rating" in frame:
        (low, high), ratings = data.scale, frame["rating"].to_numpy()
        reach = (high - low) / 2 or np.inf  # The fit may not have met the ends of the scale.
        for rating in ratings[(ratings < low - reach) | (ratings > high + reach)][:1]:
            raise InputError(f"{table.name}: the rating {rating:g} is far outside the fit's scale, {low:g} to {high:g}")
    entries.history_columns(data, frame, [name for name in ("rating", "count") if name in frame])
    return table
