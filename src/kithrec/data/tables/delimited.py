"""Text with separators. Its irregular forms are rewritten as standard CSV, which Polars parses."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from kithrec.data.tables.layout import HEAD_ROWS, find_table
from kithrec.data.tables.raw import SPARSEST, Raw, check_density, check_width, numbered
from kithrec.data.tables.roles import Expected, key
from kithrec.data.tables.source import SEPARATORS, Source
from kithrec.data.tables.values import id_text
from kithrec.errors import InputError

_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_COMMENTS = re.compile(rb"(?:(?:[#%](?: [^\n]*)?|sep=.\r?|[#%]\r)\n)*+")
HEAD_BYTES = 1 << 16
LARGE = 10_000  # Bytes from which it pays to read numbers as such.
_THREADED = 4_000_000  # Bytes from which the survey is worth a thread.
_MAX_RECHUNKED = 200_000_000  # Bytes. Rows are picked far quicker from one chunk, but that takes a copy.
_STRIDE = 1 << 18  # Bytes that are surveyed at a time, within the cache.
_PADDED = np.zeros((256, 256), bool)  # The first two bytes of an integer that is not written plainly.
_PADDED[np.ix_(list(b"0+ \t"), list(b"0123456789"))] = _PADDED[np.ix_(list(b" \t"), list(b"+- \t"))] = True
_PADDED[ord("-"), ord("0")] = True
csv.field_size_limit(2**31 - 1)  # `Raw` has a limit of its own, and names the cell.


def read_delimited(name: str, source: Source, data: bytes, expected: Expected) -> Raw:
    """Reads UTF-8 text."""
    data, notes = _without_comments(name, data, expected.words)
    separator = SEPARATORS[source.separator] if source.separator else _separator(name, data, expected)
    mark = b"\x1f" if separator == "::" else separator.encode()
    has_quotes = b'"' in data
    if b"\r" in data and (has_quotes or separator == " "):
        data = data.replace(b"\r\n", b"\n")
    if separator == "::":
        data = data.replace(b"::", mark)
    elif separator == " ":
        data = _single_spaced(data)
    if has_quotes:
        data = _requoted(name, data, mark, notes)

    head = list(islice(_records(data, mark), HEAD_ROWS + 1))
    check_width(name, max((len(cells) for _, cells in head), default=0))
    rows = [list(map(id_text, cells)) for _, cells in head[:HEAD_ROWS]]
    first, header, skipped = find_table(name, source, rows, expected)
    names = header or [numbered(position) for position in range(len(rows[first]))]
    first_line = head[first][0] if first < len(head) else data.count(b"\n") + 1
    width = max([len(names), *map(len, rows[first:])])
    check_density(name, data.count(b"\n") if width > SPARSEST else 0, width, len(data))
    parse = partial(_parse, data, first_line - 1, mark)
    types: list[type[pl.DataType]] = [pl.String] * width
    if len(data) >= LARGE and width <= SPARSEST and not source.decimal:
        amounts = () if separator == ";" else expected.amounts  # Where semicolons separate, 1.234 may be thousands.
        for at, label in enumerate(names):
            types[at] = _type([row[at] for row in rows[first:] if row[at:]], key(label) in amounts)
    try:
        frame, tidy = _parse_checked(parse, types, data, mark)
        fits = all(column.str.strip_chars().fill_null("").eq("").all() for column in frame.get_columns()[len(names) :])
    except pl.exceptions.PolarsError:
        fits = False
    if not fits:
        _check_lengths(name, islice(_records(data, mark), first, None), len(names))
        frame = parse([pl.String] * len(names), truncate=True)
        tidy = False

    frame = frame.rechunk() if len(data) <= _MAX_RECHUNKED else frame
    columns = [column.alias(label) for column, label in zip(frame, names, strict=False)]
    breaks = _inner_breaks(frame) if has_quotes and data.count(b"\n") - first_line >= len(frame) else None
    raw = Raw(
        name,
        source,
        columns,
        lambda row: f"line {first_line + row + (0 if breaks is None else breaks[:row].sum())}",
        has_header=header is not None,
        for_people=True,
        separator=separator,
        notes=notes + skipped,
        tidy=tidy,
    )
    if breaks is not None:
        raw.note_rows(breaks > 0, "a quoted cell runs over several lines")
    return raw


def _type(cells: list[str], is_amount: bool) -> type[pl.DataType]:
    """Reading numbers as such is several times quicker than reading text and converting it."""
    pattern = r"(-?[\d.]+,)+" if is_amount else r"((0|-?[1-9]\d{0,17}),)+"
    if "," in "".join(cells) or not re.fullmatch(pattern, ",".join(filter(None, cells)) + ","):
        return pl.String
    return pl.Float64 if is_amount else pl.Int64


def _parse_checked(
    parse: Callable[[list[type[pl.DataType]]], pl.DataFrame], types: list[type[pl.DataType]], data: bytes, mark: bytes
) -> tuple[pl.DataFrame, bool]:
    """The table in these types if the whole file bears them out, or else as text; and whether its cells are tidy."""
    if len(data) >= LARGE:
        with ThreadPoolExecutor(1) as helper, suppress(pl.exceptions.PolarsError):
            survey = partial(_survey, np.frombuffer(data, np.int8), mark[0], pl.Int64 in types)
            surveyed = helper.submit(survey).result if len(data) >= _THREADED else survey
            frame = parse(types)
            padded, tidy = surveyed()
            return parse([pl.String if each == pl.Int64 else each for each in types]) if padded else frame, tidy
    return parse([pl.String] * len(types)), False


def _parse(data: bytes, skip: int, mark: bytes, types: list[type[pl.DataType]], truncate: bool = False) -> pl.DataFrame:
    return pl.read_csv(
        data,
        has_header=False,
        separator=mark.decode(),
        skip_lines=skip,
        schema={numbered(at): dtype for at, dtype in enumerate(types)},
        missing_columns="insert",
        extra_columns="ignore" if truncate else "raise",
        truncate_ragged_lines=truncate,
    )


def _survey(text: np.ndarray, separator: int, integers: bool) -> tuple[bool, bool]:
    """Whether a cell may be 007, +7 or -0, which Polars would read as integers; and whether none needs trimming."""
    padded = False
    tidy = text[0] > ord("'") and text[-1] != ord(" ")
    for start in range(0, len(text), _STRIDE):
        part = text[start : start + _STRIDE + 2]
        ends = (part == separator) | (part == ord("\n"))
        # As signed bytes, what is not ASCII lies below the apostrophe too, with spaces, quotes and controls.
        if (low := (part <= ord("'")) > ends).any() and (low := low & (part != ord("\r"))).any():
            tidy = tidy and _only_inside(part, low, ends | (part == ord("\r")))
            ends |= part == ord('"')
        tidy &= bool(ends.any())
        if integers and not padded:
            at = np.flatnonzero(ends[:-2] & (part[1:-1] <= ord("0")))
            padded = bool(_PADDED[part[at + 1], part[at + 2]].any())
    return padded, bool(tidy)


def _only_inside(text: np.ndarray, marked: np.ndarray, ends: np.ndarray) -> bool:
    """Whether the marked bytes are spaces or punctuation but for quotes, and neither begin nor end a cell."""
    odd = marked & ((text < ord(" ")) | (text == ord('"')))
    return not (odd.any() or (marked[1:] & ends[:-1]).any() or (marked[:-1] & ends[1:]).any())


def _inner_breaks(frame: pl.DataFrame) -> pl.Series:
    """How many line breaks the cells of each row hold."""
    breaks = pl.col(pl.String).str.count_matches("\n", literal=True)
    return frame.select(pl.sum_horizontal(pl.lit(0), breaks)).to_series()


def _without_comments(name: str, data: bytes, words: frozenset[str]) -> tuple[bytes, list[str]]:
    """Blanks the comments at the top, but for a last one that names the columns."""
    comments = _COMMENTS.match(data)[0].splitlines()  # type: ignore[index]
    if not comments:
        return data, []
    last = comments[-1][2:]
    body = data.split(b"\n", len(comments))[-1]
    if sum(key(word) in words for word in re.findall(r"[\w-]+", last.decode())) > 1 and b":" not in last:
        return b"\n" * (len(comments) - 1) + last + b"\n" + body, []
    return b"\n" * len(comments) + body, [f"{name}: skipped the comments above the table"]


def _separator(name: str, data: bytes, expected: Expected) -> str:
    """The mark that parts a header into known names. Without one, the shape of the rows decides."""
    lines = [
        line
        for line in re.split("\r?\n", data[:HEAD_BYTES].decode(errors="ignore"), maxsplit=HEAD_ROWS)[:HEAD_ROWS]
        if line.strip()
    ]
    sample = "\n".join(lines)
    words = expected.words
    present = [mark for mark in ",;\t| " if mark in sample]
    if expected.one_column and lines and re.search(r"[^\W\d]", sample) and not _is_spaced_header(lines, words):
        present = [mark for mark in present if mark != " "]
    if not lines or (key(lines[0]) in words and not re.search("[,;\t|]", lines[0])):  # One column, or a title.
        return next((mark for mark in present if mark in "".join(lines[1:2]) and mark != " "), ",")
    known = {
        mark: max(sum(key(cell) in words for cell in line.split(mark)) for line in lines[:20] if mark in line)
        for mark in (*present, "::")
        if any(mark in line for line in lines[:20]) and (mark != " " or _is_spaced_header(lines, words))
    }
    for mark in sorted(known, key=known.__getitem__, reverse=True):
        if known[mark] > 1 or (known[mark] and all(mark in line for line in lines[:2])):
            return mark
    if all(re.match(r"\d+::", line) for line in lines[1:2] or lines):
        return "::"
    if len(present) < 2 or all("\t" in line.strip() for line in lines):
        return "\t" if "\t" in present else present[0] if present else ","
    import clevercsv

    dialect = clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=present)
    if dialect is None:
        raise InputError(f"{name}: cannot tell what separates the columns; give --separator")
    return dialect.delimiter or ","


def _is_spaced_header(lines: list[str], words: frozenset[str]) -> bool:
    """Whether the first line is known names between spaces, and not a title that holds some."""
    return all(key(word) in words for word in lines[0].split()) and bool(re.search('[ "]', lines[:2][-1]))


def _single_spaced(data: bytes) -> bytes:
    """One space between cells and none at the ends of a line. What is in quotes stays."""
    parts = re.split(b"(%s)" % _QUOTED, b"\n" + data + b"\n")
    for at in range(0, len(parts), 2):
        spaced = re.sub(rb"  +", b" ", parts[at].replace(b"\t", b" "))
        parts[at] = spaced.replace(b" \n", b"\n").replace(b"\n ", b"\n")
    return b"".join(parts)[1:-1]


def _requoted(name: str, data: bytes, mark: bytes, notes: list[str]) -> bytes:
    """Rewrites the cells whose quotes are not standard: padded, escaped by backslashes, or part of the text."""
    parts = {b"quoted": _QUOTED, b"mark": re.escape(mark), b"pad": b"" if mark == b" " else b" *"}
    parts[b"end"] = rb"(?=[%(mark)s\n]|\Z)" % parts
    regular = re.compile(rb'(?:[^"]*+(?<![^%(mark)s\n])%(quoted)s%(end)s)*+[^"]*+' % parts)
    irregular = re.compile(
        rb'%(pad)s(%(quoted)s)%(pad)s%(end)s|"((?:[^"\\]|\\.)*+)"%(end)s|[^%(mark)s\n]*' % parts, re.DOTALL
    )
    pieces = []
    done = 0
    bare = 0
    while (stop := regular.match(data, done).end()) < len(data):  # type: ignore[union-attr]
        start = max(done, data.rfind(mark, done, stop) + 1, data.rfind(b"\n", done, stop) + 1)
        cell: re.Match[bytes] = irregular.match(data, start)  # type: ignore[assignment]
        text = cell[0] if cell[2] is None else re.sub(rb'\\(["\\])', rb"\1", cell[2])
        if cell.lastindex is None:
            if mark in b",;" and text.startswith(b'"') and text.count(b'"') == 1:
                line = data.count(b"\n", 0, start) + 1
                raise InputError(f"{name}, line {line}: a quote opens here and does not close at the end of a cell")
            bare += 1
        pieces += [data[done:start], cell[1] or b'"' + text.replace(b'"', b'""') + b'"']
        done = cell.end()
    if bare:
        notes.append(f"{name}: kept stray quotes as part of the text, in {bare:,} cells")
    return b"".join([*pieces, data[done:]])


def _records(data: bytes, mark: bytes) -> Iterator[tuple[int, list[str]]]:
    """The line at which each row starts, and its cells."""
    rows = csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8"), delimiter=mark.decode())
    line = 1
    for cells in rows:
        yield line, cells
        line = rows.line_num + 1


def _check_lengths(name: str, records: Iterator[tuple[int, list[str]]], width: int) -> None:
    for line, cells in records:
        if any(map(id_text, cells[width:])):
            raise InputError(
                f"{name}, line {line}: {len(cells)} cells where the table has {width} columns; "
                "put quotes around a value that holds the separator, or give --separator"
            )
