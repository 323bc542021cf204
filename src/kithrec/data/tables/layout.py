"""Finding the table among what people put around it: titles, headers, blank rows and totals."""

import math
import re
from collections.abc import Sequence

import polars as pl

from kithrec.data.tables.raw import Raw, listed, numbered, quoted
from kithrec.data.tables.roles import Expected, key
from kithrec.data.tables.source import Source
from kithrec.data.tables.values import id_text
from kithrec.errors import InputError, require

HEAD_ROWS = 100  # How many rows are looked at to learn a table's layout.
_MAX_CLOSING_ROWS = 5
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?")
_ID_NAME = re.compile(r"[^\W\d]+([ _-](?i:ids?|no|nr|code|key)|(?<=[a-z])I[dD]s?|(?i:[ _-]?(number|nummer)))\.?")
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|average|avg|mean|all|summe|gesamt|totale|合计)( \(.*\))?:?", re.I)


def find_table(
    name: str, source: Source, rows: Sequence[Sequence[str]], expected: Expected
) -> tuple[int, list[str] | None, list[str]]:
    """From the first rows: the index of the first row of data, the header if there is one, and notes."""
    filled = {index: cells for index, row in enumerate(rows) if (cells := [cell for cell in row if cell])}
    require(bool(filled), f"{name}: the table is empty")
    top = None if source.header is False or source.wide else _named_row(filled, expected.words)
    has_header = top is not None or source.wide or source.header
    if top is None:
        if not has_header:
            _refuse_other_layouts(name, list(filled.values()), [len(rows[index]) for index in filled])
        top = next((index for index, cells in filled.items() if len(cells) > 1), min(filled))
        if source.header is not None:
            has_header = source.header
        elif not has_header:
            has_header = _unlike_the_rest(name, [rows[index] for index in filled if index >= top], expected.words)
    titles = [cells[0] for index, cells in filled.items() if index < top]
    notes = [f"{name}: skipped what stands above the table: {listed(titles, 3)}"] if titles else []
    if not has_header:
        return top, None, notes
    return top + 1, [cell or numbered(position) for position, cell in enumerate(rows[top])], notes


def _named_row(filled: dict[int, list[str]], words: frozenset[str]) -> int | None:
    """The row with the most known names, above the first that begins with a number."""
    best = None
    most = (0, False)
    for index, cells in filled.items():
        known = len(words.intersection(map(key, cells)))
        if known < 2 and len(cells) > 1 and _NUMBER.fullmatch(cells[0]):
            break
        # Familiar words may be titles or values, so they need support: more of them, the top place, or no number.
        on_top = all(len(above) < len(cells) for other, above in filled.items() if other < index)
        if known + on_top + (not any(map(_NUMBER.fullmatch, cells))) > 2:
            if (known, len(cells) > 1) > most:
                best = index
                most = (known, len(cells) > 1)
            if known > 1 and on_top:
                break
    return best


def _refuse_other_layouts(name: str, rows: list[list[str]], lengths: list[int]) -> None:
    """Names the layouts of public data sets that are no tables."""
    advice = "write a row for each user and item"
    if len(rows[0]) == 1 and re.fullmatch(r"\d+:", rows[0][0]):
        raise InputError(
            f"{name} is laid out in blocks, each under an id and a colon, as the Netflix Prize is; {advice}"
        )
    if len(set(lengths)) > 3 and max(map(lengths.count, lengths)) < 0.6 * len(lengths):
        raise InputError(
            f"{name} has lines of many lengths, like an adjacency list (a user and then their items on each line) "
            f"or a basket a line; {advice}, or two columns headed user and items, with the items written as A|B"
        )


def _unlike_the_rest(name: str, rows: list[Sequence[str]], words: frozenset[str]) -> bool:
    """Whether the first row, in which no name is known, is a header."""
    below = [[row[column] for row in rows[1:] if column < len(row) and row[column]] for column in range(len(rows[0]))]
    pairs = [(cell, cells) for cell, cells in zip(rows[0], below, strict=True) if cell]
    if len(pairs) == 1:  # A list of ids, in which anna may well stand above farah2 and pia9.
        return key(pairs[0][0]).removesuffix("s") in words or bool(_ID_NAME.fullmatch(pairs[0][0]))
    if any(_NUMBER.fullmatch(cell) for cell, _ in pairs):
        return False
    for cell, cells in pairs:
        shapes = {re.sub(r"[-+]?\d[\d.,]*", "0", other) for other in cells}
        if (
            not re.search(r"\d", cell)
            and all("0" in shape for shape in shapes)
            and (len(shapes) == 1 or len(cells) > 9)
        ):
            return True
    if any(cell in cells or re.search(r"\d", cell) for cell, cells in pairs):
        return False
    raise InputError(f"{name}: {listed(list(rows[0]))} may be names or data; give --header yes or --header no")


def trim(raw: Raw) -> Raw:
    """Leaves out blank rows, repeats of the header, and totals at the end."""
    if all(column.has_nulls() or (column.dtype == pl.String and not raw.tidy) for column in raw.columns):
        raw.drop(_rows_like(raw, [""] * len(raw.columns)), "blank rows")
    if raw.has_header and len(raw.columns) > 1 and all(column.dtype == pl.String for column in raw.columns):
        raw.drop(_rows_like(raw, raw.names), "repeats of the header")
    for _ in range(_MAX_CLOSING_ROWS):
        if (height := len(raw.columns[0])) < 2 or not (label := _closing_label(raw)):
            break
        raw.drop(pl.int_range(height, eager=True) == height - 1, f"the closing row {quoted(label)}")
    return raw


def _rows_like(raw: Raw, cells: list[str]) -> pl.Series:
    alike = pl.Series([True])
    for column, cell in zip(raw.columns, cells, strict=True):
        text = column.cast(pl.String)
        text = text if raw.tidy else text.str.strip_chars(" \t\xa0\ufeff\x1a")
        alike = ((text.fill_null("") if text.has_nulls() else text) == cell) & alike
        if not alike.any():
            break
    return alike


def _closing_label(raw: Raw) -> str | None:
    """The label of the last row, if that row sums up the others or is a remark."""
    last = [(column, id_text(column[-1])) for column in raw.columns if column[-1] is not None and id_text(column[-1])]
    words = [(column, cell) for column, cell in last if not re.fullmatch(r"[-+\d.,%\s]+", cell)]
    if not words or (column := words[0][0]).dtype != pl.String:
        return None
    label = words[0][1]
    alone = len(last) == 1 < len(raw.columns)
    if not (alone or _TOTAL.fullmatch(label)) or (column == column[-1]).sum() > 1:
        return None
    among_numbers = column.count() > 1 and column.head(-1).str.contains(r"^\s*[\d.]+\s*$").all()
    if not _TOTAL.fullmatch(label):
        return label if among_numbers or label == "```" else None
    # "Total" may be somebody's name or a title, so it takes one more sign.
    sums = [_sums_up(other) for other, _ in last if other is not column]
    if column is not last[0][0]:
        return label if all(sums) else None
    gaps = len(words) == 1 and len(last) < sum(other.count() > 0 for other in raw.columns)
    return label if among_numbers or gaps or any(sums) or (raw.source.wide and len(words) == 1) else None


def _sums_up(column: pl.Series) -> bool:
    values = column.cast(pl.String).str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)
    total = values.head(-1).sum()
    count = values.count() - 1
    if values[-1] is None or not count:
        return False
    return math.isclose(values[-1], total, abs_tol=0.051) or math.isclose(values[-1], total / count, abs_tol=0.051)


def lengthen(raw: Raw, ignored: set[int]) -> None:
    """Turns a matrix with users down and items across into user, item and rating."""
    if not raw.for_people:
        trim(raw)
    users, *items = (column for position, column in enumerate(raw.columns) if position not in ignored)
    while items and _TOTAL.fullmatch(items[-1].name):
        raw.note(f"left out the closing column {quoted(items.pop().name)}")
    seen: set[str] = set()
    for position, column in enumerate(raw.columns[1:], 1):
        if raw.has_header and column.name == numbered(position) and position not in ignored and column.count():
            raise raw.error(f"{column.name} holds ratings, but names no item")
        if column.name in seen:
            raise raw.error(f"the item {quoted(column.name)} has two columns")
        seen.add(column.name)
    if not items:
        raise raw.error("a wide table needs a column of users and then a column for each item")
    raw.refuse(~users.is_first_distinct() & users.is_not_null(), users, "has two rows; the first column must be users")
    dtype = pl.Float64 if all(column.dtype.is_numeric() for column in items) else pl.String
    cells = pl.concat([column.cast(dtype).alias("rating") for column in items], rechunk=True)
    filled = cells.is_not_null().arg_true()
    rows = filled % max(len(users), 1)
    columns = filled // max(len(users), 1)
    names = pl.Series("item", [column.name for column in items])
    place = raw.place
    raw.columns = [users.alias("user").gather(rows), names.gather(columns), cells.gather(filled)]
    raw.place = lambda row: f"{place(rows[row])}, under {quoted(names[columns[row]])}"
    raw.has_header = True
