"""Results as a table on a terminal, as CSV in a pipe, or as a file by its extension."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from kithrec.errors import unknown
from kithrec.files import replacing
from kithrec.progress import log, printable

FORMATS = (".csv", ".tsv", ".parquet", ".json", ".jsonl")
MOST_SHOWN = 200
# What a spreadsheet would run. Numbers and plain words such as -5, +4917 or @anna can do no harm.
# A cell that looks guarded already gets one more ', which the readers take off again.
FORMULA = r"^(?:[=\t\r]|'+[-+=@]|[+\-@][\w.\-+/=@]*[^\w.\-+/=@])"


def emit(frames: pl.DataFrame | Iterable[pl.DataFrame], path: Path | None = None) -> None:
    """Writes one frame or a stream of them. A file appears only once it is whole."""
    frames = [frames] if isinstance(frames, pl.DataFrame) else frames
    if path is None:
        return _preview(frames) if sys.stdout.isatty() else _write_text(frames, sys.stdout.buffer, ".csv")
    if (kind := path.suffix.lower()) not in FORMATS:
        raise unknown("output format", kind, FORMATS)
    with replacing(path) as scratch:
        if kind == ".parquet":
            return _write_parquet(frames, scratch)
        with scratch.open("wb") as file:
            return _write_text(frames, file, kind)


def show(frame: pl.DataFrame, title: str | None = None) -> None:
    """Prints a table for people. Cells are plain text, never markup or terminal codes."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, title=title and Text(title, "bold"), title_justify="left", pad_edge=False)
    for name, dtype in frame.schema.items():
        table.add_column(Text(_cell(name)), justify="right" if dtype.is_numeric() else "left", overflow="fold")
    for row in frame.iter_rows():
        table.add_row(*(Text(_cell(value)) for value in row))
    Console(width=None if sys.stdout.isatty() else 120).print(table)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    text = ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)
    return printable(text)


def _preview(frames: Iterable[pl.DataFrame]) -> None:
    frame = next(iter(frames))
    show(frame.head(MOST_SHOWN))
    if frame.height > MOST_SHOWN:
        log.info(f"These are the first {MOST_SHOWN} rows. For all, use -o FILE or a pipe.")


def _write_text(frames: Iterable[pl.DataFrame], file: BinaryIO, kind: str) -> None:
    rows = 0
    for place, frame in enumerate(frames):
        if kind == ".jsonl":
            text = frame.write_ndjson()
        elif kind == ".json":
            text = ("[" if not place else "") + ("," if rows and frame.height else "") + frame.write_json()[1:-1]
        else:
            text = _inert(frame).write_csv(include_header=not place, separator="\t" if kind == ".tsv" else ",")
        file.write(text.encode())
        rows += frame.height
    if kind == ".json":
        file.write(b"]\n")


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    frame = frame.with_columns(pl.col(pl.List(pl.String)).list.join("|"))
    for column in frame.select(pl.col(pl.String)):
        if (risky := column.str.contains(FORMULA)).any():
            log.warning(f"{column.name}: put ' before {risky.sum():,} cells that a spreadsheet would run as formulas.")
            frame = frame.with_columns(column.zip_with(~risky, "'" + column))
    return frame


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    parts = []
    for place, frame in enumerate(frames):
        parts.append(path.with_name(str(place)))
        with parts[-1].open("wb") as part:
            frame.write_ipc(part)
    try:
        pl.scan_ipc(parts, glob=False).sink_parquet(path)
    except pl.exceptions.PolarsError as error:  # A full disk, for one.
        raise OSError(str(error)) from error
