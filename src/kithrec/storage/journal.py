"""The journal: the writes to a served model that its file does not hold yet, in order, in an SQLite file beside it.

A row names its users by fingerprint too, so that they can be struck out by a record that does not spell their ids.
"""

import json
import os
import shutil
import sqlite3
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kithrec.errors import require
from kithrec.kernels.jit import Array
from kithrec.storage import migrations
from kithrec.storage.database import LISTED, Database, connect, fingerprints, listed, reporting, require_version

FORMAT = 2
SUFFIX = ".journal"
SAVED = "saved"  # The kind of the one row that stands for all the writes which went into the model file.
TICKS = 1e6  # A position is the time of its write in microseconds, or later.
SCHEMA = (
    "CREATE TABLE about (name TEXT NOT NULL, site TEXT NOT NULL)",
    """CREATE TABLE writes (
        position INTEGER PRIMARY KEY AUTOINCREMENT, batch INTEGER NOT NULL, kind TEXT NOT NULL,
        event_id TEXT UNIQUE, who INTEGER, whom INTEGER, row TEXT NOT NULL)""",
    "CREATE TABLE forgotten (who INTEGER PRIMARY KEY)",
)
INSERT = """INSERT OR IGNORE INTO writes SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7
    WHERE NOT EXISTS (SELECT * FROM forgotten WHERE who IN (?5, ?6))"""
OVERTAKING = f"SELECT 1 FROM writes WHERE position > :position AND (who IN {LISTED} OR kind = '{SAVED}') LIMIT 1"


class OvertakenError(Exception):
    """Another write came between reading the model and writing what follows from it."""


class Record(NamedTuple):
    """A row on its way into the journal."""

    key: str | None  # No two writes have the same one.
    who: int | None
    whom: int | None
    row: str  # As JSON.


class Write(NamedTuple):
    position: int
    batch: int  # The first position of its request.
    kind: str  # A table's name in `Model.update`, "forget" or SAVED.
    row: dict[str, Any]


def records(frame: pl.DataFrame, keys: Sequence[str | None] = ()) -> list[Record]:
    nothing = [None] * frame.height
    users = [fingerprints(frame[name]) for name in ("user", "truster", "trustee") if name in frame]
    who, whom, *_ = *users, nothing, nothing
    return list(map(Record, keys or nothing, who, whom, map(json.dumps, frame.to_dicts())))


def journal_of(model: str | os.PathLike[str]) -> Path:
    """Where a server keeps the journal: beside the file itself, by whatever link it was named."""
    return Path(f"{Path(model).resolve()}{SUFFIX}")


def journals_of(model: str | os.PathLike[str]) -> list[Path]:
    """The journals that exist. One of format 1 may lie beside a link."""
    paths = dict.fromkeys([Path(f"{os.fspath(model)}{SUFFIX}").resolve(), journal_of(model).resolve()])
    return [path for path in paths if path.exists()]


class JournalReader:
    """`name` is this journal's own, and `site` that of the model it was made for, if that is known."""

    def __init__(self, path: Path, read: Callable[..., list[Any]]) -> None:
        self.path = path
        self._read = read
        about = read("SELECT name, site FROM about")
        self.name: str = about[0][0] if about else ""
        self.site: str = about[0][1] if about else ""

    def after(self, position: int, most: int = -1) -> list[Write]:
        query = "SELECT position, batch, kind, row FROM writes WHERE position > ? ORDER BY position LIMIT ?"
        return [Write(at, batch, kind, json.loads(row)) for at, batch, kind, row in self._read(query, (position, most))]

    def end(self) -> int:
        """The position of the last write."""
        return self._read("SELECT coalesce(max(position), 0) FROM writes")[0][0]

    def copy_to(self, path: Path) -> None:
        self._read("VACUUM INTO ?", (str(path),))

    def forgotten(self) -> Array:
        return np.array(self._read("SELECT who FROM forgotten"), np.int64).ravel().view(np.uint64)


@contextmanager
def snapshot(path: Path) -> Iterator[JournalReader]:
    """The journal as it is now. This changes no file, and so works in a folder that cannot be written."""
    require(path.is_file(), f"cannot read {path}: there is no such journal")
    with reporting(path), closing(connect(":memory:")) as memory:
        try:
            _copy(path, memory)
        except sqlite3.OperationalError:  # To read a journal that nobody has open, SQLite makes files beside it.
            with tempfile.TemporaryDirectory() as folder:
                copy = Path(shutil.copyfile(path, Path(folder, path.name)))
                with suppress(FileNotFoundError):
                    shutil.copyfile(f"{path}-wal", f"{copy}-wal")
                _copy(copy, memory)
        if not memory.execute("SELECT * FROM sqlite_master").fetchall():  # A server is just now creating it.
            memory.executescript(f"{';'.join(SCHEMA)}; PRAGMA user_version = {FORMAT}")
        require_version(path, memory.execute("PRAGMA user_version").fetchone()[0], FORMAT)
        migrations.upgrade_journal(memory)
        yield JournalReader(path, lambda *query: memory.execute(*query).fetchall())


def _copy(path: Path, target: sqlite3.Connection) -> None:
    with closing(connect(path)) as source:
        source.backup(target)


class Journal(JournalReader):
    """A journal that threads and processes write to. If there is none yet, it is created for this site."""

    def __init__(self, path: Path, site: str) -> None:
        self._database = Database(path, SCHEMA, FORMAT)
        with self._database.writing() as connection:
            migrations.upgrade_journal(connection)
            about = uuid.uuid4().hex, site
            connection.execute("INSERT INTO about SELECT ?, ? WHERE NOT EXISTS (SELECT * FROM about)", about)
        super().__init__(path, self._database.read)

    def close(self) -> None:
        self._database.close()

    def size(self) -> int:
        """In bytes."""
        return self._read("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0]

    def append(self, tables: Sequence[tuple[str, Sequence[Record]]], read_at: int | None = None) -> int:
        """Adds the rows of each kind, but for known keys and forgotten users. Returns how many went to disk.

        Raises:
            OvertakenError: The rows follow from what their users had done up to the position `read_at`, and the
                journal may have more of them by now. Nothing is added.
        """
        with self._database.writing() as connection:
            if read_at is not None:
                users = json.dumps([row.who for _, rows in tables for row in rows])
                if connection.execute(OVERTAKING, {"position": read_at, "listed": users}).fetchall():
                    raise OvertakenError
            return sum(_insert(connection, kind, rows) for kind, rows in tables)

    def forget(self, hashes: Array) -> None:
        """Strikes out every row that names these users, keeps out later ones, and tells every reader."""
        with self._database.writing() as connection:
            _forget(connection, hashes)

    def trim(self, position: int, site: str, forgotten: Array) -> int:
        """Drops the writes up to this position, which a model file of this site now holds. Returns how many.

        Those whom that file forgot are forgotten here, and none of their bytes remain.
        """
        with self._database.writing() as connection:
            count = connection.execute(
                "DELETE FROM writes WHERE position <= ? AND kind != ?", (position, SAVED)
            ).rowcount
            if count:
                connection.execute("DELETE FROM writes WHERE position <= ?", (position,))
                connection.execute("INSERT INTO writes VALUES (?1, ?1, ?2, NULL, NULL, NULL, '{}')", (position, SAVED))
            if connection.execute("UPDATE about SET site = ?1 WHERE site != ?1", (site,)).rowcount:
                connection.execute(f"DELETE FROM forgotten WHERE who NOT IN {LISTED}", listed(forgotten))
            _forget(connection, np.setdiff1d(forgotten, self.forgotten()))
        self.site = site
        self._database.compact()
        return count


def _insert(connection: sqlite3.Connection, kind: str, rows: Sequence[Record]) -> int:
    # Positions follow the clock, so that a journal restored from a backup never uses one twice.
    [(last,)] = connection.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence")
    first = max(last + 1, int(time.time() * TICKS))
    return connection.executemany(INSERT, [(first + at, first, kind, *row) for at, row in enumerate(rows)]).rowcount


def _forget(connection: sqlite3.Connection, hashes: Array) -> None:
    if len(hashes):
        connection.execute(f"DELETE FROM writes WHERE who IN {LISTED} OR whom IN {LISTED}", listed(hashes))
        connection.execute(f"INSERT OR IGNORE INTO forgotten {LISTED[1:-1]}", listed(hashes))
        _insert(
            connection, "forget", [Record(None, None, None, json.dumps({"hash": each})) for each in hashes.tolist()]
        )
