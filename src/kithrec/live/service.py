"""The model that a server answers from: it takes durable writes, and follows its file as that is replaced."""

import hashlib
import logging
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kithrec.core.model import Model
from kithrec.core.people import Visitor, id_series
from kithrec.data import entries, repeats, succession
from kithrec.data.dataset import Dataset
from kithrec.data.edits import IDS
from kithrec.data.meaning import DAY
from kithrec.data.tables import Table
from kithrec.data.update import Update, id_hashes
from kithrec.errors import InputError, StorageError, require
from kithrec.files import sole_writer, stamp
from kithrec.live.editing import fold_journal
from kithrec.live.replay import catch_up, load
from kithrec.models import loading
from kithrec.storage.journal import Journal, OvertakenError, Record, journal_of, records
from kithrec.storage.replay import MismatchError

# The journal goes into the model file once it has both sizes, so that saving costs little beside the writes.
FOLD_BYTES = 1 << 20
FOLD_SHARE = 0.02  # Of the model file.

log = logging.getLogger("kithrec.serving")


@dataclass
class Receipt:
    """`skipped` rows were counted before, or belong to a forgotten user. The model has no `ignored` column."""

    accepted: int = 0
    skipped: int = 0
    ignored: list[str] = field(default_factory=list)


@dataclass
class Checked:
    """A write that the model can take: the records for each table, out of so many `rows`."""

    tables: list[tuple[str, list[Record]]]
    rows: int
    ignored: list[str]
    # A return is recorded as what it leaves, which holds only for the journal's position at which it was checked.
    read_at: int | None
    again: Callable[[], "Checked"]


class Service:
    """Writes reach the model only by way of the journal, so several processes can serve one file."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        self.path = path
        self.threads = threads
        self.swaps = 0
        self.refusal = ""  # Why the file is not the model that is served.
        self._swapping = threading.RLock()
        self._stamp = stamp(path)
        self._fold_at = 0.0  # After a failure, the size at which to try again.
        self._model = load(path, threads=threads)
        self.journal = Journal(journal_of(path), self._model.data.site)
        self._ready(self._model)
        _warm_up_writes(loading.load(path, mapped=True))

    @property
    def model(self) -> Model[Any]:
        """The model, with every write that any process has acknowledged."""
        model = self._model
        try:
            catch_up(model, self.journal)
        except MismatchError:  # Somebody has saved writes that this process had not read yet.
            self._follow_file()
            model = self._model
            catch_up(model, self.journal, strict=False)
        return model

    def write(self, *interactions: Any, **tables: Any) -> Receipt:
        """Takes what `Model.update` does. The rows are on disk when it returns, or else none of them is."""
        return self.record(self.check(*interactions, **tables))

    def check(self, *interactions: Any, **tables: Any) -> Checked:
        """The half of `write` that computes."""
        with self.model._reading() as data:
            read = Update.read(data, *interactions, **tables).tables
            return Checked(
                [(kind, _to_record(data, kind, table)) for kind, table in read],
                sum(table.frame.height for _, table in read),
                [name for _, table in read for name in table.ignored],
                data.journals.get(self.journal.name, 0) if any(kind == "returns" for kind, _ in read) else None,
                partial(self.check, *interactions, **tables),
            )

    def record(self, checked: Checked) -> Receipt:
        """The half of `write` that waits for the disk. It leaves the model alone, which catches up when next asked."""
        while True:
            try:
                accepted = self.journal.append(checked.tables, checked.read_at)
            except OvertakenError:
                checked = checked.again()
            else:
                return Receipt(accepted, checked.rows - accepted, checked.ignored)

    def forget(self, user: str) -> bool:
        """Removes the user from the model, its file, the journal and the tracking record. Says whether it had them."""
        found = user in self.model
        self.journal.forget(id_hashes(id_series(user)))
        self._rewrite_file(self.model)
        return found

    def refresh(self) -> None:
        """Folds a large journal into the model file, and swaps in a changed file. A bad one leaves the old model."""
        with suppress(InputError):  # Requests report it.
            _ = self.model  # An idle process must not fall behind.
            self._fold_if_large()
        self._follow_file()

    def close(self) -> None:
        """The last process to close the journal leaves it as one file."""
        with self._swapping:
            self.journal.close()

    def _fold_if_large(self) -> None:
        size = self.journal.size()
        if self.refusal or size < max(FOLD_BYTES, self._fold_at):
            return
        try:
            with sole_writer(self.path):  # Another process may have just done it.
                if self.journal.size() >= max(FOLD_BYTES, FOLD_SHARE * self.path.stat().st_size):
                    fold_journal(self.path)
            self._fold_at = 0.0
        except (InputError, OSError) as error:
            self._fold_at = 2.0 * size
            log.error(f"The journal goes on growing: {error}")

    def _follow_file(self) -> None:
        with self._swapping:
            if (latest := stamp(self.path)) == self._stamp:
                return
            self._stamp = latest
            try:
                model = self._successor()
                self._ready(model)
            except Exception as error:  # Whatever is wrong with it, the old model must go on.
                self.refusal = str(error)
                log.error(f"Kept the old model: {error}")
            else:
                self._model = model
                self.swaps += 1
                self.refusal = ""
                log.info(f"Swapped in {self.path}.")

    def _successor(self) -> Model[Any]:
        """The model in the file. One that was moved or linked there takes in what only the served one still holds."""
        if journal_of(self.path) == self.journal.path:
            with suppress(MismatchError):
                return load(self.path, threads=self.threads)
        with sole_writer(self.path):
            model = loading.load(self.path, threads=self.threads)
            served = self._model
            catch_up(served, self.journal, strict=False)
            with served._reading() as old, model._editing() as editor:
                require(succession.same_site(old, model.data), f"{self.path} is of other data than its journal")
                succession.take_over(old, editor)
            model._forgot = True
            model._succeed(self.path, exported=False, fresh=False)
            model.save(self.path)
            if journal_of(self.path) != self.journal.path:
                self.journal = Journal(journal_of(self.path), model.data.site)
        return model

    def _ready(self, model: Model[Any]) -> None:
        """Warms the model up. Whoever it or the journal has forgotten goes from both, and from the file."""
        forgotten = model.data.forgotten.packed().ordered
        if len(unrecorded := np.setdiff1d(forgotten, self.journal.forgotten())):
            self.journal.forget(unrecorded)
        if model._opened and model._opened.forgotten < len(forgotten):
            self._rewrite_file(model)
        _warm_up(model)

    def _rewrite_file(self, served: Model[Any]) -> None:
        """Takes forgotten users out of the file's bytes. If the file is a bad one, the served model replaces it."""
        with sole_writer(self.path):
            try:
                model = load(self.path, mapped=True)
            except StorageError:
                raise
            except InputError:
                model = served
            model._forgot = True
            model.save(self.path, force=True)


def _to_record(data: Dataset, kind: str, table: Table) -> list[Record]:
    """The rows that count, with ids as text."""
    frame = entries.without_forgotten(data, table.frame)
    if numbered := [name for name in IDS if name in frame and frame.get_column(name).dtype != pl.String]:
        frame = frame.cast(dict.fromkeys(numbered, pl.String))
    if kind != "interactions":
        return records(frame)
    # A bare pair counts as a like, and that is not what a sender means whose rating or action is under another key.
    if table.ignored and (meant := [name for name in ("rating", "action") if name in data.history]):
        bare = not any(name in frame and frame[name].count() for name in meant)
        require(not bare, f"the events have no {' or '.join(meant)}, and the model has no {', '.join(table.ignored)}")
    frame = repeats.without_retracted(data, frame, posted=True)
    frame, _ = entries.uncounted(data, repeats.unheld(data, frame, posted=True))
    return records(frame, _keys(frame))


def _keys(events: pl.DataFrame) -> list[str | None]:
    """What a retry of each event would share with it, if it reached the journal before the model had caught up."""
    if "event_id" not in events and "time" not in events:
        return []
    copies = Counter[str]()
    keys: list[str | None] = []
    for row in events.iter_rows(named=True):
        key = row.get("event_id")
        if key is None and (row.get("time") or 0) % DAY:
            copies[content := repr(row)] += 1
            key = hashlib.sha256(f"{content} {copies[content]}".encode()).hexdigest()
        keys.append(key)
    return keys


def _warm_up(model: Model[Any]) -> None:
    """Loads or compiles the kernels now, so that no request waits for that."""
    users = model.users.head(1)
    item = model.items[0]
    for who in (users, Visitor(item)):
        model.recommend(who, 1, reasons=True, diversity=0.5)
    model.similar_items(item)
    model.predict([(user, item) for user in users])


def _warm_up_writes(scratch: Model[Any]) -> None:
    rating = {"rating": scratch.data.scale[1]} if scratch.data.rated else {}
    scratch.update([{"user": "nobody", "item": item, **rating} for item in {scratch.items[0], "nothing"}])
