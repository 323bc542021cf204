"""Cells as embeddings: lists of numbers that all have one length."""

import re

import numpy as np
import polars as pl

from kithrec.data.tables.raw import Raw, quoted
from kithrec.data.tables.values import FEW, MISSING, texts

MAX_LENGTH = 4096
_VECTOR_NAME = re.compile(r"(?i)embedding|vector|(^|[\W_])(emb|vec)s?($|[\W_])")
_WRITTEN = r"^[\[{]\s*-?\d[-+\d.eE,\s]*[\]}]$"


def holds_vectors(column: pl.Series) -> bool:
    """Whether the cells are lists of fractions, mostly of one length. Lists of whole numbers are usually codes."""
    cells = (column.drop_nulls() if column.has_nulls() else column).head(FEW)
    if cells.dtype == pl.String and cells.str.contains(_WRITTEN).sum() > len(cells) / 2:
        cells = _parted(cells)
    if not isinstance(cells.dtype, pl.List | pl.Array) or cells.dtype.inner.is_nested():
        return False
    lists = cells.cast(pl.List(cells.dtype.inner))
    parts = lists.explode().drop_nulls()
    numbers = parts.cast(pl.String).cast(pl.Float64, strict=False)
    if numbers.count() <= len(parts) / 2:
        return False
    if _VECTOR_NAME.search(column.name):
        return True
    lengths = lists.list.len()
    length = _usual_length(lengths)
    fractions = parts.dtype.is_float() or (column.dtype == pl.String and (numbers != numbers.round()).any())
    return bool(fractions and 1 < length <= MAX_LENGTH and (lengths == length).sum() > (lengths > 0).sum() / 2)


def vectors(column: pl.Series, raw: Raw, length: int | None = None) -> pl.Series:
    """An Array of Float32, and null for an empty cell or all zeros. The length is by default the commonest."""
    lists = column if isinstance(column.dtype, pl.List | pl.Array) else _parted(texts(column, raw, MISSING))
    if lists.dtype.inner.is_nested():  # type: ignore[attr-defined]
        raise raw.error(f"column {quoted(column.name)} holds nested lists, where lists of numbers are needed")
    lists = lists.cast(pl.List(pl.Float32), strict=False)
    lengths = lists.list.len().fill_null(0)
    length = length or _usual_length(lengths)
    if length > MAX_LENGTH:
        raise raw.error(f"the vectors in column {quoted(column.name)} are longer than the limit of {MAX_LENGTH:,}")
    if (wrong := (lengths > 0) & (lengths != length)).any():
        row = wrong.arg_true()[0]
        raise raw.error(f"the vector in column {quoted(column.name)} has {lengths[row]:,} numbers, not {length:,}", row)
    values = as_matrix(pl.select(pl.when(lengths > 0).then(lists)).to_series(), length)
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1))[:1].tolist():
        raise raw.error(f"the vector in column {quoted(column.name)} holds NaN, or what is no finite number", row)
    return as_column(column.name, values)


def as_matrix(column: pl.Series, length: int) -> np.ndarray:
    """Float32, with a row of zeros for each null."""
    values = np.zeros((len(column), length), np.float32)
    if column.count():
        values[column.is_not_null().to_numpy()] = column.drop_nulls().cast(pl.Array(pl.Float32, length)).to_numpy()
    return values


def as_column(name: str, values: np.ndarray) -> pl.Series:
    """The inverse of `as_matrix`."""
    column = pl.Series(name, values, pl.Array(pl.Float32, values.shape[1]))
    return pl.select(pl.when(pl.Series(np.count_nonzero(values, axis=1) > 0)).then(column)).to_series()


def _parted(text: pl.Series) -> pl.Series:
    return text.str.extract_all(r"[^\s,;|\[\]{}()]+")


def _usual_length(lengths: pl.Series) -> int:
    """Of equally common lengths, the first to appear."""
    filled = lengths.filter(lengths > 0)
    return int(filled.filter(filled.is_in(filled.mode().implode()))[0]) if len(filled) else 1
