"""An update: its tables are all read and checked first, so that a refused one changes nothing."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import polars as pl

from kithrec.data import entries, repeats, returns
from kithrec.data.changes import Arrival, Editor
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Texts
from kithrec.data.intake import checked, read_more
from kithrec.data.plain_events import plain_events
from kithrec.data.tables import Source, Table, TableLike, read_pairs, read_trust
from kithrec.errors import require
from kithrec.kernels.jit import Array

SIDES = ("items", "users")
EDITS: dict[str, Callable[[Editor, pl.DataFrame, Arrival], int]] = {
    "trust": Editor.link,
    "untrust": Editor.unlink,
    "remove": Editor.remove,
    "returns": Editor.take_back,
}
WORDS = {
    "interactions": "interactions added",
    "trust": "links set",
    "items": "items set",
    "users": "users set",
    "remove": "interactions removed",
    "returns": "purchases returned",
    "untrust": "links removed",
    "forget": "users forgotten",
}


@dataclass
class Updated:
    """How many rows of each table changed something. It is false if none did."""

    interactions: int = 0
    trust: int = 0
    items: int = 0
    users: int = 0
    remove: int = 0
    untrust: int = 0
    forget: int = 0
    returns: int = 0
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(getattr(self, kind) for kind in WORDS)

    def __str__(self) -> str:
        done = "; ".join(f"{words}: {getattr(self, kind):,}" for kind, words in WORDS.items() if getattr(self, kind))
        return f"{done.capitalize()}." if done else "Nothing changed."


def id_hashes(users: pl.Series) -> Array:
    """The fingerprints by which forgotten users are kept out."""
    return np.unique(Texts.of(users).hashes())


@dataclass
class Update:
    """Checked tables, each with the name of its argument to `Model.update`, and the fingerprints of users to forget.

    Rows that are `recorded` come from a journal, and were accepted long ago, so none is refused now. They have
    their time of arrival in a column "at", or, if they are a table of items or users, in `at`.
    """

    tables: list[tuple[str, Table]] = field(default_factory=list)
    forget: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    files: set[str] = field(default_factory=set)
    at: Arrival = field(default_factory=time.time)
    recorded: bool = False

    @classmethod
    def read(
        cls,
        data: Dataset,
        *interactions: TableLike,
        hide: Iterable[str] = (),
        unhide: Iterable[str] = (),
        **tables: TableLike | None,
    ) -> "Update":
        update = cls()
        sources = [(kind, tables.get(kind)) for kind in ("remove", "untrust", "items", "users", "trust")]
        for kind, source in sources + [("interactions", source) for source in interactions]:
            if source is not None:
                for part in _alike(source) if kind in SIDES else [source]:
                    update._add(data, kind, part)
        stock = dict.fromkeys(hide, False) | dict.fromkeys(unhide, True)
        for item in stock:
            require(data.items.ids.code(item) >= 0, f"unknown item {item!r}")
        if stock:
            frame = pl.DataFrame({"item": list(stock), "available": list(stock.values())})
            update.tables.append(("items", Table(frame, "stock")))
        return update

    def _add(self, data: Dataset, kind: str, source: TableLike) -> None:
        table = _read(data, kind, source)
        if is_file := isinstance(source.data if isinstance(source, Source) else source, str | os.PathLike):
            self.files.add(table.name)
        if remainders := returns.remainders(table, data, is_file):
            self.tables.append(("returns", remainders))
        self.tables.append((kind, table))

    @property
    def restates(self) -> bool:
        """Whether it has a word on a pair, link, item or user, which later fits must heed even if nothing changes."""
        return any(kind != "interactions" for kind, _ in self.tables)

    def apply(self, editor: Editor) -> Updated:
        data = editor.data
        done = Updated(notes=editor.notes)
        if len(self.forget):
            done.forget = editor.forget(self.forget)
        # All are sifted first, so that an update can bring back the very rows that it removes.
        frames = [self._sifted(data, kind, table, done.notes) for kind, table in self.tables]
        for (kind, table), frame in zip(self.tables, frames, strict=True):
            if not frame.height:
                continue
            at = frame["at"].to_numpy() if self.recorded and kind not in SIDES else self.at
            if kind == "interactions":
                count = self._interact(editor, table, frame)
            elif kind in SIDES:
                count = editor.describe(kind[:-1], frame, at)
            else:
                count = EDITS[kind](editor, frame, at)
            setattr(done, kind, getattr(done, kind) + count)
        return done

    def _sifted(self, data: Dataset, kind: str, table: Table, notes: list[str]) -> pl.DataFrame:
        notes += table.notes
        frame = entries.without_forgotten(data, table.frame)
        if dropped := table.frame.height - frame.height:
            notes.append(f"{table.name}: left out {dropped:,} rows of forgotten users.")
        kept = repeats.without_retracted(data, frame) if kind == "interactions" and not self.recorded else frame
        if dropped := frame.height - kept.height:
            notes.append(f"{table.name}: left out {dropped:,} rows that were removed before.")
        return kept

    def _interact(self, editor: Editor, table: Table, frame: pl.DataFrame) -> int:
        """Counts each file, each event id and each dated row once. Equal rows from memory with no time all count."""
        data = editor.data
        offered = frame.height
        logged = {}
        if self._is_batch(data, table):
            batch = entries.batch_hash(table.frame)
            if data.batches.holds(batch)[0]:
                editor.notes.append(f"{table.name} was applied before, so it was skipped.")
                return 0
            data.batches.add(batch)
            logged["batch"] = batch
        if not self.recorded:
            frame = repeats.unheld(data, frame)
        frame, hashes = entries.uncounted(data, frame)
        if len(hashes):
            data.events.add(hashes)
        if repeated := offered - frame.height:
            editor.notes.append(f"{table.name}: left out {repeated:,} rows that were counted before.")
        if self.recorded:
            return editor.admit(frame)
        return editor.interact(frame, self.at, **logged) if frame.height else 0

    def _is_batch(self, data: Dataset, table: Table) -> bool:
        """Whether the table is known again as a whole, since its rows may not be one by one."""
        frame = table.frame
        if self.recorded or ("event_id" in frame and not frame["event_id"].has_nulls()):
            return False
        return table.name in self.files or ("time" in frame and (not data.timed or frame["time"].has_nulls()))


def _alike(source: TableLike) -> Iterator[TableLike]:
    """Splits a list of dicts into runs with the same keys, so that a key which a row lacks erases nothing."""
    if isinstance(source, list) and all(isinstance(row, dict) for row in source):
        yield from (list(run) for _, run in groupby(source, set))
    else:
        yield source


def _read(data: Dataset, kind: str, source: TableLike) -> Table:
    if isinstance(source, str | os.PathLike):
        source = Source(source, **data.reading("trust" if kind == "untrust" else kind))
    if kind in ("trust", "untrust"):
        return read_trust(source)
    if kind == "remove":
        return read_pairs(source)
    if kind == "interactions":
        return plain_events(source, data) or checked(data, read_more(source, data))
    side = data.users if kind == "users" else data.items
    table = side.read(source, kind[:-1])
    if new := [name for name in table.frame.columns if name not in (*side.kinds, kind[:-1], "available")]:
        table.ignored.extend(new)
        table.notes.append(f"{table.name}: ignored {', '.join(new)}, which the fit did not have.")
    return table
