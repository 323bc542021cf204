"""From any source to its cells. A file's format is told by its content, not by its name."""

import codecs
import gzip
import io
import json
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from kithrec.data.tables.delimited import read_delimited
from kithrec.data.tables.layout import HEAD_ROWS, find_table, trim
from kithrec.data.tables.memory import columns_of, read_memory
from kithrec.data.tables.plain import read_plain
from kithrec.data.tables.raw import Raw, check_width, listed, numbered, quoted
from kithrec.data.tables.roles import locate
from kithrec.data.tables.source import Source
from kithrec.data.tables.sql import read_postgres, read_query, read_sqlite
from kithrec.data.tables.values import id_text
from kithrec.errors import InputError, require, unknown

MAX_EXPANSION, ANY_EXPANSION_BYTES = 200, 100_000_000


def load(source: Source, words: frozenset[str], amounts: frozenset[str] = frozenset()) -> Raw:
    """`words` are the keys of the names by which a header may be known, and `amounts` those that hold numbers."""
    if not isinstance(source.data, str | os.PathLike):
        is_connection = hasattr(source.data, "cursor") and hasattr(source.data, "commit")
        return read_query("the database", source.data, source) if is_connection else read_memory(source)
    name = os.fspath(source.data)
    if re.match("postgres(ql)?:/", name):
        return read_postgres(source)
    if re.match(r"(?!sqlite)[\w+:]{2,}://|.*\bpassword=", name):  # The message leaves out what may be secret.
        raise InputError("cannot read from such an address; give a file, or a postgresql:// address")
    try:
        if name == "-":
            return _read_bytes(name := "standard input", source, sys.stdin.buffer.read(), words)
        path = Path(name.removeprefix("sqlite:///")).expanduser()
        if path.is_dir():
            return _read_folder(path, source)
        with path.open("rb", buffering=0) as file:
            if file.seekable():
                if file.read(16) == b"SQLite format 3\0":
                    return read_sqlite(path, source)
                file.seek(0)
            require(not source.query, f"{name}: --query is for databases, and this is none")
            return read_plain(path, source, words, amounts) or _read_bytes(name, source, file.readall(), words)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from error


def _read_bytes(name: str, source: Source, data: bytes, words: frozenset[str]) -> Raw:
    size = len(data)
    if data.startswith(b"\x1f\x8b"):
        unpacked = io.BytesIO()
        with gzip.open(io.BytesIO(data)) as file:
            while unpacked.write(file.read(1 << 24)):
                _check_expansion(name, size, unpacked.tell())
        data = unpacked.getvalue()
    if data.startswith(b"PAR1"):
        return Raw(name, source, _read_parquet(name, data).get_columns())
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        if data.startswith(b"PK"):
            _check_expansion(name, size, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        raw = _read_sheet(name, source, data, words)
    else:
        data = _as_utf8(name, data, source.encoding)
        if re.match(rb'\s*(\{\s*"|\[\s*[{\]])', data):
            return _read_json(name, source, data)
        raw = read_delimited(name, source, data, words)
    trim(raw)
    return raw


def _check_expansion(name: str, packed: int, unpacked: int) -> None:
    fits = unpacked <= max(ANY_EXPANSION_BYTES, MAX_EXPANSION * packed)
    require(fits, f"{name} unpacks to more than {MAX_EXPANSION} times its size, which is the limit")


def _as_utf8(name: str, data: bytes, encoding: str) -> bytes:
    advice = "name the file's encoding with --encoding, such as cp1252, latin-1 or utf-16"
    if not (encoding == "utf-8" and data.isascii()):
        try:
            data = data.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
        except UnicodeDecodeError as error:
            line, byte = data.count(b"\n", 0, error.start) + 1, data[error.start]
            raise InputError(f"{name}, line {line}: the byte 0x{byte:02x} is not {encoding}; {advice}") from error
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{name}: {error}; {advice}") from error
    require(b"\0" not in data[:4], f"{name} is not text in {encoding}; {advice}")
    return data


def _read_parquet(name: str, data: bytes) -> pl.DataFrame:
    table = pl.scan_parquet(io.BytesIO(data))
    _check_expansion(name, len(data), table.select(pl.len()).collect().item())  # A row takes a byte at the least.
    return table.collect()


def _read_folder(folder: Path, source: Source) -> Raw:
    """All the Parquet files under a folder. A subfolder called day=3 adds the column day."""
    frames = []
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if path.is_file() and not any(part.startswith((".", "_")) for part in parts):
            data = path.read_bytes()
            require(data.startswith(b"PAR1"), f"{path}: a folder is read as Parquet files, and this is none")
            frame, pairs = _read_parquet(str(path), data), (part.split("=", 1) for part in parts[:-1] if "=" in part)
            added = {label: unquote(value) for label, value in pairs if label not in frame.columns}
            empty = "__HIVE_DEFAULT_PARTITION__"
            frames.append(frame.with_columns(**{k: pl.lit(None if v == empty else v) for k, v in added.items()}))
    require(bool(frames), f"{folder}: the folder holds no Parquet files")
    return Raw(str(folder), source, pl.concat(frames, how="diagonal_relaxed").get_columns())


def _read_json(name: str, source: Source, data: bytes) -> Raw:
    """JSON Lines, or one array of objects."""
    is_array, lines = data.lstrip().startswith(b"["), []

    def rows() -> Iterator[dict[str, Any]]:
        for line, text in enumerate([data] if is_array else data.splitlines(), 1):
            try:
                found = json.loads(text) if is_array else [json.loads(text)] if text.strip() else []
            except (ValueError, RecursionError) as error:
                line += getattr(error, "lineno", 1) - 1
                raise InputError(f"{name}, line {line}: not JSON: {getattr(error, 'msg', error)}") from error
            for row in found:
                require(isinstance(row, dict), f"{name}, line {line}: each row must be a JSON object")
                lines.append(line)
                yield row

    return Raw(
        name, source, columns_of(name, rows()), lambda row: f"row {row + 1}" if is_array else f"line {lines[row]}"
    )


def _read_sheet(name: str, source: Source, data: bytes, words: frozenset[str]) -> Raw:
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        sheets, asked = book.sheet_names, str(source.sheet or "")
        if (position := locate(asked, sheets) if asked else 0) is None:
            raise InputError(f"{name}: {unknown('sheet', asked, sheets)}")
        sheet = book.load_sheet(position, header_row=None, skip_rows=0, dtypes="string")
        check_width(name, sheet.width)
        frame = sheet.to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(f"{name} is no workbook that can be read; unpack a zip archive first ({error})") from error
    others = (
        [] if asked or len(sheets) == 1 else [f"{name}: read the first of the sheets {listed(sheets)}; see --sheet"]
    )
    name = name if len(sheets) == 1 else f"{name}, sheet {quoted(sheet.name)}"
    frame = frame.select(column.name for column in frame if column.count())
    rows = [[id_text(cell or "") for cell in row] for row in frame.head(HEAD_ROWS).rows()]
    first, header, skipped = find_table(name, source, rows, words)
    columns = [column[first:].alias(header[at] if header else numbered(at)) for at, column in enumerate(frame)]
    return Raw(name, source, columns, lambda row: f"row {first + row + 1}", bool(header), True, None, others + skipped)
