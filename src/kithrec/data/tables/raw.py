"""A table's cells before they have a meaning, and where each row came from."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import polars as pl

from kithrec.data.tables.source import Source
from kithrec.errors import InputError, require
from kithrec.memory import require_room

MAX_COLUMNS = 50_000
MAX_CELL_BYTES = 1_000_000
SPARSEST = 100  # Rows must give at least one cell in so many.
MAX_EXPANSION = 200  # Times its size, that a compressed file may unpack to,
ANY_EXPANSION_BYTES = 100_000_000  # unless it stays under this.


@dataclass
class Raw:
    """Columns as the source has them. Those of a table without a header are called "column 1" and so on."""

    name: str
    source: Source
    columns: list[pl.Series]
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    has_header: bool = True
    for_people: bool = False  # Text or a sheet, which may hold titles, totals and a spreadsheet's habits.
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    literal: bool = False  # Python values, as a request brings them: an id is what it says.
    tidy: bool = False  # Every cell is known to be short, and ASCII without quotes or anything to trim.

    def __post_init__(self) -> None:
        check_width(self.name, len(self.columns))
        for column in () if self.tidy else self.columns:
            if column.dtype == pl.String and column.estimated_size() > MAX_CELL_BYTES:
                too_long = column.str.len_bytes() > MAX_CELL_BYTES
                self.refuse(too_long, column, f"is longer than the limit of {MAX_CELL_BYTES:,} bytes")

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def error(self, message: str, row: int | None = None) -> InputError:
        return InputError(f"{self.name}{'' if row is None else ', ' + self.place(row)}: {message}")

    def refuse(self, bad: pl.Series, column: pl.Series, complaint: str) -> None:
        """Raises for the first bad cell, if there is one."""
        if bad.any():
            row = bad.arg_true()[0]
            raise self.error(f"{quoted(column[row])} in column {quoted(column.name)} {complaint}", row)

    def note(self, message: str) -> None:
        self.notes.append(f"{self.name}: {message}")

    def note_rows(self, rows: pl.Series, message: str) -> None:
        if count := int(rows.sum()):
            first = self.place(rows.arg_true()[0])
            self.note(f"{message} ({first}{f' and {count - 1:,} more' if count > 1 else ''})")

    def drop(self, rows: pl.Series, what: str) -> None:
        """Leaves out rows, and says so."""
        if rows.any():
            self.note_rows(rows, f"left out {what}")
            self.take((~rows.fill_null(False)).arg_true())

    def take(self, rows: pl.Series) -> None:
        place = self.place
        self.columns = [column.gather(rows) for column in self.columns]
        self.place = lambda row: place(rows[row])


@contextmanager
def advising_prefix(table: str) -> Iterator[None]:
    """Completes the advice in an error, for the tables whose options take a prefix."""
    try:
        yield
    except InputError as error:
        if not re.search("--(columns|kinds|sheet|query|header|separator)", str(error)):
            raise
        raise InputError(f"{error} (for this table, put {table}: before the option's value)") from error


def check_width(name: str, width: int) -> None:
    require(width <= MAX_COLUMNS, f"{name}: {width:,} columns are more than the limit of {MAX_COLUMNS:,}")


def is_dense(height: int, width: int, given: int) -> bool:
    """Rows may leave cells out, but not so many that the table outgrows its source."""
    return height * width <= SPARSEST * given + 10_000_000


def check_density(name: str, height: int, width: int, given: int) -> None:
    if not is_dense(height, width, given):
        raise InputError(f"{name}: {width:,} columns, of which the rows give fewer than the limit of 1 in {SPARSEST}")


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    fits = unpacked <= max(ANY_EXPANSION_BYTES, MAX_EXPANSION * packed)
    require(fits, f"{name} unpacks to more than {MAX_EXPANSION} times its size, which is the limit")


def check_room(name: str, need: int) -> None:
    require_room(need, f"reading {name}", "Give it fewer rows or columns")


def numbered(position: int) -> str:
    return f"column {position + 1}"


def quoted(value: object) -> str:
    """A value for a message: short, and with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: list[str], limit: int = 12) -> str:
    return ", ".join(map(quoted, values[:limit])) + (", ..." if len(values) > limit else "")
