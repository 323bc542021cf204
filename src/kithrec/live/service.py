"""The model that a server answers from: it takes durable writes, and follows its file as that is replaced."""

import logging
import threading
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kithrec.data import entries
from kithrec.data.dataset import Dataset
from kithrec.data.tables import Table
from kithrec.data.update import Update, prints_of
from kithrec.errors import InputError, StorageError
from kithrec.files import sole_writer, stamp
from kithrec.live.journal import Journal, journal_of
from kithrec.live.replay import catch_up
from kithrec.models import base
from kithrec.models.audience import Visitor, id_series
from kithrec.models.base import Model

log = logging.getLogger("kithrec.serving")


@dataclass
class Receipt:
    """`skipped` rows were counted before, or belong to a forgotten user. The model has no `ignored` column."""

    accepted: int = 0
    skipped: int = 0
    ignored: list[str] = field(default_factory=list)


class Service:
    """Writes reach the model only by way of the journal, so several processes can serve one file."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        self.path, self.threads = path, threads
        self.swaps, self.refusal = 0, ""
        self._stamp, self._swapping = stamp(path), threading.Lock()
        model = base.load(path, threads=threads, mapped=False)
        self.journal = Journal(journal_of(path), create=True)
        self._model = self._readied(model)
        _warm_up_writes(base.load(path))

    @property
    def model(self) -> Model[Any]:
        """The model, with every write that any process has acknowledged."""
        model = self._model
        with model.changing():
            catch_up(model, self.journal)
        return model

    def write(self, *interactions: Any, **tables: Any) -> Receipt:
        """Takes what `Model.update` does. The rows are on disk when it returns, or else none of them is."""
        receipt = Receipt()
        with self.journal.writing():
            with self.model.changing() as data:
                update = Update.read(data, *interactions, **tables)
                frames = [self._to_record(data, kind, table) for kind, table in update.tables]
            for (kind, table), frame in zip(update.tables, frames, strict=True):
                accepted = self.journal.append(kind, frame)
                receipt.accepted += accepted
                receipt.skipped += table.frame.height - accepted
                receipt.ignored += table.ignored
        _ = self.model  # The writer pays for the update, not the next reader.
        return receipt

    def forget(self, user: str) -> bool:
        """Removes the user from the journal, the model and its file. Says whether the model had them."""
        found = user in self.model
        self.journal.forget(prints_of(id_series(user)))
        _ = self.model
        self._rewrite_file()
        return found

    def refresh(self) -> None:
        """Swaps in the model file if it has changed. A bad one leaves the old model serving."""
        with self._swapping:
            if (latest := stamp(self.path)) == self._stamp:
                return
            self._stamp = latest
            try:
                self._model = self._readied(base.load(self.path, threads=self.threads, mapped=False))
            except Exception as error:  # Whatever is wrong with it, the old model must go on.
                self.refusal = str(error)
                log.error(f"Kept the old model: {error}")
            else:
                self.swaps, self.refusal = self.swaps + 1, ""
                log.info(f"Swapped in {self.path}.")

    def _readied(self, model: Model[Any]) -> Model[Any]:
        """Caught up and warm. Whoever the model or the journal has forgotten goes from both."""
        if len(unrecorded := np.setdiff1d(model.data.forgotten.packed().ordered, self.journal.forgotten())):
            self.journal.forget(unrecorded)
        returned = model.apply(Update(forget=self.journal.forgotten())).forget
        catch_up(model, self.journal)
        _warm_up(model)
        if returned:
            self._rewrite_file()
        return model

    def _rewrite_file(self) -> None:
        """Takes forgotten users out of the file's bytes. If the file is a bad one, the served model replaces it."""
        with sole_writer(self.path):
            try:
                model = base.load(self.path, mapped=False)
                catch_up(model, self.journal)
            except StorageError:
                raise
            except InputError:
                model = self.model
            model.save(self.path, force=True)

    @staticmethod
    def _to_record(data: Dataset, kind: str, table: Table) -> pl.DataFrame:
        """The rows that count, with ids as text. Each event gets a time, and an id by which later models know it."""
        frame = entries.without_forgotten(data, table.frame)
        ids = [frame[name].cast(pl.String) for name in ("user", "item", "truster", "trustee") if name in frame]
        if kind != "interactions":
            return frame.with_columns(ids)
        frame, _ = entries.uncounted(data, frame.with_columns(ids))
        new = {"event_id": pl.Series([uuid.uuid4().hex for _ in range(frame.height)], dtype=pl.String)}
        if data.timed:
            new["time"] = pl.Series([time.time()] * frame.height, dtype=pl.Float64)
        return frame.with_columns(
            **{name: frame[name].fill_null(new[name]) if name in frame else new[name] for name in new}
        )


def _warm_up(model: Model[Any]) -> None:
    """Loads or compiles the kernels now, so that no request waits for that."""
    users, item = model.users.head(1), model.items[0]
    for who in (users, Visitor(item)):
        model.recommend(who, 1, reasons=True, diversity=0.5)
    model.similar_items(item)
    model.predict([(user, item) for user in users])


def _warm_up_writes(scratch: Model[Any]) -> None:
    rating = {"rating": scratch.data.scale[1]} if scratch.data.rated else {}
    scratch.update([{"user": "nobody", "item": item, **rating} for item in {scratch.items[0], "nothing"}])
