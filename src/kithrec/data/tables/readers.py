"""One reader for each kind of table."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from kithrec.data.tables.source import Source, Table, TableLike
from kithrec.errors import InputError, require

IDS = ("user", "item", "truster", "trustee")


def id_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value).strip())


def parse_time(value: str | float | datetime) -> float:
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    try:
        return float(value)
    except ValueError:
        return parse_time(datetime.fromisoformat(str(value)))


def _load(source: TableLike) -> tuple[pl.DataFrame, str]:
    data = source.data if isinstance(source, Source) else source
    if not isinstance(data, str | os.PathLike):
        return pl.DataFrame(data), "the table"
    path = Path(data)
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if path.suffix == ".parquet":
        return pl.read_parquet(path), str(path)
    return pl.read_csv(path, separator="\t" if path.suffix == ".tsv" else ",", infer_schema=False), str(path)


def _convert(column: pl.Series) -> pl.Series:
    if column.name in IDS:
        text = column.cast(pl.String)
        whole = text.cast(pl.Int64, strict=False)
        return whole if whole.cast(pl.String).equals(text) else text
    if column.name == "time" and column.dtype == pl.String:
        return pl.Series("time", [None if v is None else parse_time(v) for v in column], pl.Float64)
    if column.name == "time" and column.dtype.is_temporal():
        return column.dt.epoch("us") / 1e6
    return column.cast(pl.Float64 if column.name in ("rating", "count", "weight", "time") else pl.String)


def _read(source: TableLike, needed: Sequence[str], optional: Sequence[str] = (), context: Sequence[str] = ()) -> Table:
    frame, name = _load(source)
    for role in needed:
        require(role in frame.columns, f"{name}: no {role} column")
    roles = {c: c for c in (*needed, *optional) if c in frame.columns}
    roles |= {c: f"context:{c}" for c in context if c in frame.columns}
    frame_out = pl.DataFrame([_convert(frame[c].alias(role)) for c, role in roles.items()])
    return Table(frame_out, name, {}, roles, [c for c in frame.columns if c not in roles])


def read_interactions(source: TableLike, context: Sequence[str] = ()) -> Table:
    return _read(source, ("user", "item"), ("rating", "action", "count", "time", "event_id"), context)


def read_pairs(source: TableLike, context: Sequence[str] = ()) -> Table:
    return _read(source, ("user", "item"), ("time",), context)


def read_trust(source: TableLike) -> Table:
    return _read(source, ("truster", "trustee"), ("weight", "time"))


def read_ids(source: TableLike, role: str) -> Table:
    return _read(source, (role,))


def read_side(
    source: TableLike, role: str, known: pl.Series | None = None, kinds: Mapping[str, str] | None = None
) -> Table:
    frame, name = _load(source)
    columns, roles = [], {}
    for column in frame:
        kind = (kinds or {}).get(column.name)
        if column.name == role:
            kind, column = role, _convert(column)
        elif column.name in ("title", "name"):
            kind = "title"
        elif column.name == "available" or kind == "flag" or column.dtype == pl.Boolean:
            kind = "available" if column.name == "available" else "flag"
            column = column.cast(pl.String).str.to_lowercase().is_in(["1", "true"])
        elif isinstance(column.dtype, pl.List):
            kind = "list"
        elif kind == "number" or (not kind and column.cast(pl.Float64, strict=False).count() == column.count()):
            kind, column = "number", column.cast(pl.Float64)
        elif kind == "list" or (not kind and column.cast(pl.String).str.contains("|", literal=True).any()):
            kind, column = "list", column.str.split("|")
        elif kind != "text":
            kind, column = "category", column.cast(pl.Categorical)
        roles[column.name] = kind
        columns.append(column.alias("title") if kind == "title" else column)
    return Table(pl.DataFrame(columns), name, {}, roles)
