"""Turns the columns of an items or users table into sparse numeric features, each by its kind.

| Kind | Features |
| flag | one, which is 1 where true |
| number | itself if all values lie in [0, 1]; otherwise a scaled copy and up to a dozen quantile bins |
| category, list | one flag a value |
| text | one a word, weighted by rarity and scaled to unit length |
| vector | its leading principal components, scaled so that their mean squared length is 1 |
"""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl

from kithrec.data.arrays import distinct_keys, pair_keys
from kithrec.data.ids import numbered
from kithrec.data.rows import Rows
from kithrec.data.words import words_of
from kithrec.kernels.jit import Array
from kithrec.kernels.runner import serial_blas

MAX_BINS = 12
MIN_BIN_ROWS = 20
MAX_VALUES = 50_000
MAX_WORDS = 20_000  # Each costs the Gibbs sampler a draw in every sweep.
MAX_COMPONENTS = 16  # They are dense, so every model that reads features pays for each one on every row.
COMPONENT_SAMPLE = 10_000  # Rows enough to find the leading components.
MIN_VARIANCE = 1e-6  # A component with less than this share of the variance is rounding noise.

Entries = tuple[Array, Array, Array]  # row, feature, value
_KINDS = {
    pl.Boolean: "flag",
    pl.Float64: "number",
    pl.Categorical: "category",
    pl.List: "list",
    pl.String: "text",
    pl.Array: "vector",
}


@dataclass
class Encoding:
    """How one column becomes features. It is fixed at the fit: a value first met later has no feature."""

    column: str
    kind: str
    values: list[str] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)  # The rarity of each word, or the offset of each component.
    edges: list[float] = field(default_factory=list)
    centre: float = 0.0
    spread: float = 0.0  # 0 leaves a number as it is.
    basis: Array | None = None  # A vector's length × its components.

    @classmethod
    def learn(cls, column: pl.Series) -> tuple["Encoding", Entries]:
        """The encoding of a column, whose type tells its kind, and the column's own features."""
        encoding = cls(column.name, _KINDS[column.dtype.base_type()])
        if encoding.kind in ("category", "list", "text"):
            return encoding, encoding._learn_values(column)
        if encoding.kind == "number":
            encoding._learn_scale(np.sort(column.drop_nulls().to_numpy()))
        elif encoding.kind == "vector":
            encoding._learn_components(column.drop_nulls())
        return encoding, encoding.encode(column)

    @property
    def width(self) -> int:
        """How many features the column gives."""
        if self.kind in ("flag", "number"):
            return 1 + len(self.bins)
        return len(self.weights if self.kind == "vector" else self.values)

    @property
    def bins(self) -> list[tuple[float | None, float | None]]:
        """Each bin's lowest value and the next bin's, with None for an open end."""
        return list(pairwise([None, *self.edges, None])) if self.edges else []

    def encode(self, column: pl.Series) -> Entries:
        if self.kind in ("flag", "number"):
            return self._encode_numbers(column.cast(pl.Float64).to_numpy())
        if self.kind == "vector":
            return self._encode_vectors(column)
        return self._encode_values(*self._values_by_row(column))

    def _learn_scale(self, numbers: Array) -> None:
        """The numbers are sorted."""
        if not len(numbers) or (numbers[0] >= 0 and numbers[-1] <= 1):
            return
        low, self.centre, high = np.quantile(numbers, [0.1, 0.5, 0.9]).tolist()
        self.spread = high - low or float(np.ptp(numbers)) or 1.0
        bins = min(MAX_BINS, len(numbers) // MIN_BIN_ROWS)
        edges = np.unique(numbers)
        if len(edges) > bins:
            edges = np.unique(numbers[(np.arange(1, bins) / bins * (len(numbers) - 1)).astype(int)])
        self.edges = edges[edges > numbers[0]].tolist()

    def _encode_numbers(self, numbers: Array) -> Entries:
        rows = np.flatnonzero(~np.isnan(numbers))
        numbers = numbers[rows]
        scaled = np.clip((numbers - self.centre) / self.spread, -2, 2) if self.spread else numbers
        nonzero = np.flatnonzero(scaled)
        entries = rows[nonzero], np.zeros(len(nonzero), np.int8), scaled[nonzero]
        if not self.edges:
            return entries
        bins = sum((numbers >= edge for edge in self.edges), np.ones(len(rows), np.int8))
        return np.append(entries[0], rows), np.append(entries[1], bins), np.append(entries[2], np.ones(len(rows)))

    def _learn_components(self, vectors: pl.Series) -> None:
        if len(vectors) < 2:
            return
        sample = vectors.gather_every(1 + len(vectors) // COMPONENT_SAMPLE).to_numpy().astype(np.float64)
        mean = sample.mean(axis=0)
        sample -= mean
        with serial_blas():
            variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
            kept = np.flatnonzero(variances > MIN_VARIANCE * variances.sum())[::-1][:MAX_COMPONENTS]
            self.basis = np.ascontiguousarray(axes[:, kept] / np.sqrt(variances[kept].sum()))
            self.weights = (-mean @ self.basis).tolist()

    def _encode_vectors(self, column: pl.Series) -> Entries:
        rows = column.is_not_null().arg_true().to_numpy()
        values = np.zeros((len(rows), self.width))
        if self.basis is not None and len(rows):
            vectors = column.drop_nulls().to_numpy()
            with serial_blas():
                parts = np.array_split(vectors, 1 + len(rows) // COMPONENT_SAMPLE)  # Each is widened to float64.
                values = np.concatenate([part @ self.basis for part in parts]) + self.weights
        return rows.repeat(self.width), np.tile(np.arange(self.width), len(rows)), values.ravel()

    def _learn_values(self, column: pl.Series) -> Entries:
        distinct, rows, places = self._values_by_row(column)
        counts = pl.DataFrame({"value": distinct, "len": np.bincount(places, minlength=len(distinct))})
        if self.kind == "text":  # A word of one row links it to no other, and one of most rows tells nothing.
            counts = counts.filter(pl.col("len").is_between(2, max(2, len(column) // 2)))
        most = MAX_WORDS if self.kind == "text" else MAX_VALUES
        if len(counts) > most:
            counts = counts.top_k(most, by=["len", "value"], reverse=[False, True])
        counts = counts.sort("value")
        self.values = counts["value"].to_list()
        if self.kind == "text":
            self.weights = np.log1p(len(column) / counts["len"].to_numpy()).tolist()
        return self._encode_values(distinct, rows, places)

    def _values_by_row(self, column: pl.Series) -> tuple[pl.Series, Array, Array]:
        """The distinct values or words; and for each that a row has, the row and its place among them."""
        if self.kind == "text":
            column = words_of(column)
        found = column.to_frame("value").with_row_index("row")
        found = (found if self.kind == "category" else found.explode("value")).drop_nulls()
        distinct, places = numbered(found["value"])
        keys = pair_keys(found["row"].to_numpy(), places)
        if self.kind != "category":
            keys = distinct_keys(keys)
        return distinct.alias("value"), keys >> 32, keys.astype(np.int32)

    def _encode_values(self, distinct: pl.Series, rows: Array, places: Array) -> Entries:
        codes = distinct.cast(pl.Enum(self.values), strict=False).to_physical().cast(pl.Int32).fill_null(-1)
        features = codes.to_numpy()[places]
        rows = rows[features >= 0]
        features = features[features >= 0]
        if self.kind != "text":
            return rows, features, np.ones(len(rows))
        weights = np.array(self.weights)[features]
        return rows, features, weights / np.sqrt(np.bincount(rows, weights**2))[rows]


def feature_rows(encoded: list[tuple[Encoding, Entries]], count: int) -> Rows:
    """The features of each of `count` rows, sorted, in the column "value"."""
    if not encoded:
        return Rows.empty(count, value=np.float32)
    parts = []
    width = 0
    for encoding, (rows, features, values) in encoded:
        parts.append((rows.astype(np.int32), features.astype(np.int32) + width, values.astype(np.float32)))
        width += encoding.width
    rows, features, values = (np.concatenate(part) for part in zip(*parts, strict=True))
    return Rows.group(rows, count, features, {"value": values}, width)
