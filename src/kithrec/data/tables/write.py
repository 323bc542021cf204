"""Writing results as files. They come as a stream of frames, so that none needs to be whole in memory."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import polars as pl

from kithrec.errors import unknown
from kithrec.files import replacing
from kithrec.progress import log

FORMATS = (".csv", ".tsv", ".parquet", ".json", ".jsonl")
# What a spreadsheet would run. Numbers and plain words such as -5, +4917 or @anna can do no harm.
# A cell that looks guarded already gets one more ', which the readers take off again.
_FORMULA = r"^(?:[=\t\r]|'+[-+=@]|[+\-@][\w.\-+/=@]*[^\w.\-+/=@])"


def write_file(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """The extension gives the format. The file appears only once it is whole."""
    if (kind := path.suffix.lower()) not in FORMATS:
        raise unknown("output format", kind, FORMATS)
    with replacing(path) as scratch:
        if kind == ".parquet":
            return _write_parquet(frames, scratch)
        with scratch.open("wb") as file:
            return write_text(frames, file, kind)


def write_text(frames: Iterable[pl.DataFrame], file: BinaryIO, kind: str) -> None:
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
        if (risky := column.str.contains(_FORMULA)).any():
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
