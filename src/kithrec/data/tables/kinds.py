"""Telling a feature column's kind, and giving it the type of that kind."""

import re

import polars as pl

from kithrec.data.tables.raw import Raw, quoted
from kithrec.data.tables.times import DATED, SHEET_1970, SHEET_2050, try_times
from kithrec.data.tables.values import FEW, MISSING, NO, YES, flags, numbers, texts, try_numbers
from kithrec.data.tables.vectors import holds_vectors, vectors
from kithrec.data.words import UNSPACED

_CODE_NAME = re.compile(r"(?i:(^|[\W_])(id|code|zip|zipcode|postcode|isbn|ean|upc|sku|phone))$|[a-z]I[dD]$")
_BARCODE_NAME = re.compile(r"(?i)isbn|issn|barcode|(^|[\W_])(ean|upc|gtin|asin)[\W_]?\d*$")
_DATE_NAME = re.compile(r"(?i)date|datum|release|publish|launch|added|created|updated|joined|born|birth|since")
_LIST_NAME = re.compile(r"(genre|tag|keyword|categorie|label|topic|interest|actor|author)s$|^cast$", re.IGNORECASE)
_ADDRESS = r"(?i)^(\w+://|www\.)|^[^\s@]+@[^\s@]+\.\w+$|\.(jpe?g|png|gif|webp|svg|mp[34]|pdf|html?)$"
_SHORT_CODE = r"^\p{L}{1,3}[\W_]?\d+$"  # Such as c12.
_BRACKETED = r"(?s)^(\[.*\]|\{[^:]*\})$"
_SECONDS_A_YEAR = 365.2425 * 86400
SAMPLE = 1000  # The cells by which a column is judged.
_MANY = 20  # In fewer rows, all-distinct words may well be categories.


def guess(column: pl.Series, raw: Raw) -> tuple[str, pl.Series]:
    """A column's kind, and its values as that kind."""
    if kind := _plain_kind(column):
        return kind, convert(column, kind, raw)
    cells = column.fill_nan(None) if column.dtype.is_float() else column
    cells = cells if column.dtype.is_numeric() else texts(column, raw, MISSING)
    filled = cells.drop_nulls() if cells.has_nulls() else cells
    if filled.is_empty():
        return "ignore", column
    distinct = filled.unique(maintain_order=True)
    sample = _written(filled if len(filled) <= SAMPLE else filled.sample(SAMPLE, seed=0), raw)
    if _is_flag({cell.lower() for cell in _written(distinct.head(FEW), raw).to_list()}):
        kind = "flag"
    elif _BARCODE_NAME.search(column.name) or _share(sample, r"^97[89]-?\d[\d-]{9,}$") > 0.5:
        kind = "ignore" if len(distinct) > len(filled) / 2 else "category"
    elif _CODE_NAME.search(column.name) or (cells.dtype == pl.String and distinct.str.contains(r"^0\d+$").any()):
        kind = "ignore" if len(distinct) == len(filled) > 1 else "category"
    elif (found := _mostly_numbers(column, cells, sample, raw)) is not None:
        return "number", found
    else:
        kind = _kind_of_words(sample, _written(distinct, raw), len(filled))
    if kind in ("list", "category", "text") and cells.dtype == pl.String:
        return kind, _as_words(cells, kind)
    return kind, convert(column, kind, raw)


def _written(cells: pl.Series, raw: Raw) -> pl.Series:
    """Numbers, or text that is tidy already, as text."""
    return texts(cells, raw) if cells.dtype.is_float() else cells.cast(pl.String)


def _is_flag(words: set[str]) -> bool:
    return words.issubset(YES + NO) and (len(words) > 1 or words.isdisjoint("tfyn"))


def _plain_kind(column: pl.Series) -> str | None:
    """The kind, where the type or the name settles it."""
    if not column.count() or column.dtype in (pl.Object, pl.Struct, pl.Binary) or column.name.startswith("Unnamed: "):
        return "ignore"
    if holds_vectors(column):
        return "vector"
    if isinstance(column.dtype, pl.List | pl.Array):
        return "ignore" if column.dtype.inner.is_nested() else "list"
    if column.dtype in (pl.Date, pl.Datetime):
        return "number"
    return "ignore" if column.dtype.is_temporal() else None


def _mostly_numbers(column: pl.Series, text: pl.Series, sample: pl.Series, raw: Raw) -> pl.Series | None:
    """The column as numbers or dates, if nearly all its cells are."""
    if column.dtype in (pl.Categorical, pl.Enum) and text.cast(pl.Int64, strict=False).count():
        return None
    written = not text.dtype.is_integer()
    if written and (_share(sample, r"\d") <= 0.5 or _share(sample, _SHORT_CODE) > 0.5):
        return None
    found, unread = _dates(text, raw) if written and _dated(sample) else try_numbers(column, raw)
    found = _as_years(found, raw)
    if unread is None:
        return found
    setting = f"--kinds can make {quoted(column.name)} a"
    if unread.sum() <= max(1, text.count() // 5):
        raw.note_rows(unread, f"took cells like {quoted(text.filter(unread)[0])} as empty; {setting} category")
        return found
    if found.count() > unread.sum():
        raw.note_rows(
            unread, f"cells like {quoted(text.filter(unread)[0])} keep {quoted(text.name)} from being numbers"
        )
    return None


def _dated(text: pl.Series) -> bool:
    return _share(text, DATED) > 0.5


def _dates(column: pl.Series, raw: Raw) -> tuple[pl.Series, pl.Series | None]:
    """Dates as years, which read well in a profile."""
    seconds, unread = try_times(column, raw)
    return 1970 + seconds / _SECONDS_A_YEAR, unread


def _as_years(found: pl.Series, raw: Raw) -> pl.Series:
    """Under a name like "released", numbers of 1908 to 2050 as a spreadsheet counts days are such dates."""
    if raw.source.dates == "unix" or not _DATE_NAME.search(found.name) or not found.count():
        return found
    if not (found.is_between(3000, SHEET_2050).sum() > 0.9 * found.count()):
        return found
    raw.note(f"read column {quoted(found.name)} as spreadsheet dates; --dates unix keeps the numbers")
    return 1970 + (found - SHEET_1970) * 86400 / _SECONDS_A_YEAR


def _share(text: pl.Series, pattern: str) -> float:
    return int(text.str.contains(pattern).sum()) / max(text.count(), 1)


def _kind_of_words(sample: pl.Series, distinct: pl.Series, count: int) -> str:
    """`distinct` are all the values of the `count` cells that are filled."""
    if _share(sample, _ADDRESS) > 0.5:
        return "ignore"
    if _LIST_NAME.search(sample.name):
        return "list"
    parts = split(sample).explode().drop_nulls()
    spaces = parts.str.count_matches(" ", literal=True).sum() / max(len(parts), 1)
    marked = _share(sample, _BRACKETED) > 0.5 or _share(sample, r"\|") > 0.01
    if spaces < 2.5 and (marked or (len(parts) > 1.1 * len(sample) and _parts_recur(distinct))):
        return "list"
    if len(distinct) > count / 2 and sample.str.count_matches(rf"\s|{UNSPACED}").sum() >= 2.5 * len(sample):
        return "text"
    if len(distinct) == count >= _MANY:
        return "text" if _share(sample, " ") > 0.5 else "ignore"
    return "category"


def _parts_recur(distinct: pl.Series) -> bool:
    """Whether the cells share their parts. Commas within numbers, as in "5,000 - 10,000" or "1,5 kg", part nothing."""
    amounts = not distinct.str.contains(r"[|;]|\D,|,\D").any() and distinct.str.contains(r"[^\d,]").any()
    return not amounts and split(distinct).explode().drop_nulls().n_unique() < len(distinct)


def split(text: pl.Series) -> pl.Series:
    """Lists written as A|B, as A, B or A; B, or in brackets as JSON, Python and PostgreSQL print them."""
    cell = pl.first()
    distinct = text.drop_nulls().unique()
    mark = next((mark for mark in "|;" if distinct.str.contains(mark, literal=True).any()), ",")
    parts = cell.str.split(mark)
    if distinct.str.contains(_BRACKETED).any():
        inner = cell.str.extract_all(r""""[^"]*"|'[^']*'|[^\s,\[\]{}][^,\[\]{}]*""")
        unquoted = inner.list.eval(pl.element().str.replace(r"""(?s)^["'](.*)["']$""", "$1"))
        parts = pl.when(cell.str.contains(_BRACKETED)).then(unquoted).otherwise(parts)
    lists = distinct.to_frame().select(parts).to_series()
    if distinct.str.contains(rf"^[\[{{{mark}]|[{mark}][\s{mark}]|\s[{mark}]|[{mark}]$").any():
        lists = _trimmed(lists)
    return lists.gather(text.cast(pl.Enum(distinct)).to_physical())


def _trimmed(lists: pl.Series) -> pl.Series:
    word = pl.element().cast(pl.String).str.strip_chars().str.normalize("NFC")
    return lists.list.eval(word.filter(word != ""))


def convert(column: pl.Series, kind: str, raw: Raw, length: int | None = None) -> pl.Series:
    """The column in the type of its kind. `length` is what a vector must have."""
    if kind == "vector":
        return vectors(column, raw, length)
    if kind == "ignore":
        return column
    if kind == "flag":
        return flags(column, raw)
    if isinstance(column.dtype, pl.List | pl.Array) and not column.dtype.inner.is_nested():
        lists = _trimmed(column.cast(pl.List(pl.String)))
        if kind == "list":
            return lists
        column = lists.list.join(", ")
    if kind == "number":
        if not column.dtype.is_numeric() and _dated(texts(column.drop_nulls().head(FEW), raw, MISSING)):
            found, unread = _dates(column, raw)
            if unread is None:
                return found
        return _as_years(numbers(column, raw), raw)
    return _as_words(texts(column, raw, ("\\N",) if kind == "show" else MISSING), kind)


def _as_words(text: pl.Series, kind: str) -> pl.Series:
    return split(text) if kind == "list" else text.cast(pl.Categorical) if kind == "category" else text
