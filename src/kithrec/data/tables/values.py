"""Cells as ids, labels, numbers and flags."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from kithrec.data.tables.raw import Raw, quoted

FEW = 50  # Up to this many cells, Python is quicker than starting a Polars query.
MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")
YES = ("true", "yes", "1", "1.0", "t", "y")
NO = ("false", "no", "0", "0.0", "f", "n")

_GROUPED = r"^[-+]?(\d*|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?$"
_TIDY = re.compile("[!-~]*")
_GUARDED = re.compile(r"'+[-+=@]")  # What CSV output writes for a cell that a spreadsheet would run.


def id_text(value: Any) -> str:
    """One id as the text that a table would give: 7, 7.0 and " 7 " are all "7"."""
    if isinstance(value, (float, np.floating)) and value.is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value).strip().strip("\0\ufeff").strip())


def texts_of_ids(values: list[Any]) -> list[str]:
    """`id_text` of each. Most ids need no tidying, which is quicker to tell for all at once."""
    if set(map(type, values)) <= {str, int} and _TIDY.fullmatch("".join(plain := list(map(str, values)))):
        return plain
    return list(map(id_text, values))


def is_plain(column: pl.Series) -> bool:
    """Whether its cells can be read as text."""
    return not (column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration))


def texts(column: pl.Series, raw: Raw, missing: tuple[str, ...] = ()) -> pl.Series:
    """Trimmed text with composed accents; null where a cell is empty or among `missing`."""
    if not is_plain(column):
        raise raw.error(f"column {quoted(column.name)} holds lists, objects or bytes, where text or numbers are needed")

    def tidy(value: object) -> str | None:
        text = id_text(value)
        if raw.separator and _GUARDED.match(text):
            return text[1:]
        return text if text and text not in missing else None

    if column.dtype.is_float():
        return mapped(column.fill_nan(None), tidy, pl.String)
    column = column.cast(pl.String)
    if raw.tidy and not missing:
        return column
    if len(column) <= FEW:
        return mapped(column, tidy, pl.String)
    untidy = column.is_in(missing) if raw.tidy else column.str.contains(_untidy_or(missing))
    if not untidy.any():
        return column
    distinct = column.filter(untidy).unique()
    return column.replace(distinct, mapped(distinct, tidy, pl.String))


@cache
def _untidy_or(missing: tuple[str, ...]) -> str:
    return f"^[ ']| $|[^ -~]|^({'|'.join(map(re.escape, ('', *missing)))})$"


def mapped(column: pl.Series, function: Callable[[str], object], dtype: type[pl.DataType]) -> pl.Series:
    """A Python function of each cell, called once for a distinct value."""
    values = column if len(column) <= FEW else column.unique()
    results = pl.Series(column.name, [None if value is None else function(value) for value in values.to_list()], dtype)
    return results if values is column else column.replace_strict(values, results, return_dtype=dtype)


def compactly(convert: Callable[[pl.Series, Raw], pl.Series], column: pl.Series, raw: Raw) -> pl.Series:
    """Converts each distinct value of a Categorical once. What stays text stays Categorical."""
    firsts = column.arg_unique()
    old = column.gather(firsts)
    new = convert(old, replace(raw, columns=[], place=lambda row: raw.place(firsts[row])))
    new = new.cast(pl.Categorical) if new.dtype == pl.String else new
    if new.dtype == old.dtype and new.equals(old):
        return column
    swapped = pl.first().to_physical().replace_strict(old.to_physical(), new, return_dtype=new.dtype)
    return column.to_frame().lazy().select(swapped).collect(engine="streaming").to_series()


def ids(column: pl.Series, raw: Raw) -> pl.Series:
    """Int64 if every id is the plain decimal text of one, and otherwise text."""
    if column.dtype.is_integer() and (whole := column.cast(pl.Int64, strict=False)).count() == column.count():
        return whole
    if column.dtype.is_float():
        exact = 2.0 ** {pl.Float64: 53, pl.Float32: 24}.get(type(column.dtype), 11)  # type: ignore[arg-type]
        raw.refuse(column.fill_nan(None).abs() > exact, column, "is an id that a float has rounded; keep ids as text")
    text = texts(column, raw)
    if not re.fullmatch(r"[-+\d.,eE]+", first := next((cell for cell in text.head(FEW).to_list() if cell), "0")):
        return text
    if not first.isdecimal() and not raw.literal and text.str.contains(r"^-?\d+(\.0+|,0)$").all():
        raw.note(f"dropped the .0 from the ids in column {quoted(column.name)}")
        text = text.str.replace(r"[.,]0+$", "")
    if raw.for_people and not raw.separator:  # A sheet's numbers are floats; ids kept as text would not all be.
        long = text.filter(text.str.contains(r"^[1-9]\d{15,37}$"))
        if len(long) and all(map(_may_be_rounded, long)):
            raw.refuse(text == long[0], text, "is an id that the sheet has rounded; keep ids as text")
    if (whole := text.cast(pl.Int64, strict=False)).count() == text.count():
        return whole if whole.cast(pl.String).equals(text) else text
    if text.count() - whole.count() == 1 < whole.count():
        raw.note_rows(
            whole.is_null() & text.is_not_null(), f"one id in column {quoted(column.name)} is no whole number"
        )
    if raw.for_people:
        rounded = text.str.contains(r"^\d(\.\d+)?[eE]\+\d+$")
        raw.refuse(rounded, text, "is an id in exponent form, which may have lost digits; export ids as text")
    return text


def _may_be_rounded(digits: str) -> bool:
    """Excel keeps 15 digits, and other programs what a float holds."""
    return not digits[15:].strip("0") or 2**53 < int(digits) == int(float(digits))


def numbers(column: pl.Series, raw: Raw, advice: str = "") -> pl.Series:
    """Finite Float64, and null where a cell is empty or marked as missing."""
    found, unread = try_numbers(column, raw)
    if unread is not None:
        raw.refuse(unread, column, f"is not a number{advice}")
    return found


def try_numbers(column: pl.Series, raw: Raw) -> tuple[pl.Series, pl.Series | None]:
    """The numbers, and a mask of the cells that hold something else, if there are any."""
    stored = column.dtype.is_numeric() or column.dtype == pl.Boolean
    # Where semicolons separate, 1.234 may well be a thousand and more.
    points_plain = raw.source.decimal == "." or (raw.source.decimal is None and raw.separator != ";")
    if stored or (column.dtype == pl.String and points_plain):
        found = column.cast(pl.Float64, strict=False)
        if found.null_count() == column.null_count() and np.isfinite(float(found.sum())):
            return found, None
    text = texts(column, raw, (*MISSING, "-", "?", "None"))
    distinct = text.unique(maintain_order=True).drop_nulls()
    bare = distinct.str.normalize("NFKC").str.replace("−", "-").str.replace(r"^[$€£¥] ?| ?[$€£¥%]$", "")
    bare = bare.str.replace(r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", "-${1}${2}")  # As accounts write a negative amount.
    point, comma = _with_mark(bare, ".", ","), _with_mark(bare, ",", ".")
    mark = "." if stored else raw.source.decimal
    if not mark and point.count() == comma.count() and not (points_plain and not bare.str.contains(",").any()):
        ambiguous = distinct.filter(point != comma).implode()
        raw.refuse(
            text.is_in(ambiguous), text, "may have a decimal or a thousands mark; give --decimal . or --decimal ,"
        )
    chosen = comma if mark == "," or (not mark and comma.count() > point.count()) else point
    found = text.replace_strict(distinct, chosen, default=None, return_dtype=pl.Float64)
    return found, (found.is_null() & text.is_not_null()) if chosen.has_nulls() else None


def _with_mark(text: pl.Series, mark: str, group: str) -> pl.Series:
    plain = text.str.replace_all(f"[{group}' ]", "").str.replace(mark, ".", literal=True)
    found = plain.cast(pl.Float64, strict=False)
    fits = text.str.contains(_GROUPED.format(mark=mark, group=group)) & found.is_finite()
    return found.set(~fits.fill_null(False), None)


def flags(column: pl.Series, raw: Raw) -> pl.Series:
    text = texts(column, raw, MISSING)
    found = mapped(text, lambda cell: cell.lower() in YES if cell.lower() in YES + NO else None, pl.Boolean)
    if found.count() < text.count():
        raw.refuse(found.is_null() & text.is_not_null(), text, "is not a flag: true or false, yes or no, 1 or 0")
    return found
