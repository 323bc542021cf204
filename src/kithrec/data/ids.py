"""Texts and ids as plain arrays, so that a model file holds them ready for use."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from kithrec.data.arrays import grown
from kithrec.data.rows import Rows, spans_of, taken
from kithrec.kernels.hashing import fingerprint_texts
from kithrec.kernels.jit import Array
from kithrec.kernels.numbering import number_keys
from kithrec.kernels.runner import cut_evenly, run

FEW = 64  # Up to this many values, or a 200th of all, Python is quicker than a pass of Polars over all.


@dataclass
class Texts:
    """A column of strings as UTF-8 bytes. An empty one reads as null."""

    rows: Rows

    @classmethod
    def of(cls, texts: pl.Series) -> "Texts":
        texts = texts.cast(pl.String).fill_null("")
        text = np.frombuffer(bytearray(texts.str.join("").item().encode()), np.uint8)
        return cls(Rows(spans_of(texts.str.len_bytes().to_numpy().astype(np.int64)), text))

    def __len__(self) -> int:
        return len(self.rows)

    def raw(self, code: int) -> bytes:
        start, stop = self.rows.spans[code].tolist()
        return self.rows.index[start:stop].tobytes()

    def take(self, codes: Array | None = None) -> pl.Series:
        """The texts with these codes, or all."""
        if codes is not None and len(codes) <= FEW + len(self) // 200:
            return pl.Series([self.raw(code).decode() or None for code in codes.tolist()], dtype=pl.String)
        start, size = pl.Series(self.rows.spans[:, 0]), pl.Series(self.rows.sizes)
        cut = pl.lit(self.rows.index.tobytes()).bin.slice(start, size).cast(pl.String)
        texts = pl.select(pl.when(size > 0).then(cut)).to_series() if len(self) else pl.Series(dtype=pl.String)
        return texts if codes is None else texts.gather(codes)

    def fingerprints(self) -> Array:
        prints = np.empty(len(self), np.uint64)
        fingerprint_texts(self.rows.spans, self.rows.index, prints)
        return prints


@dataclass
class Ids:
    """Maps ids to codes from 0 up. `order` lists codes by id for bisection; ids added since are in `recent`."""

    texts: Texts
    order: Array
    recent: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, ids: pl.Series) -> "Ids":
        """Numbers the distinct ids in sorted order, so that codes do not depend on the order of rows."""
        distinct = ids.cast(pl.String).unique()
        return cls(Texts.of(distinct.gather(_sorting(distinct))), np.arange(len(distinct), dtype=np.int32))

    def __len__(self) -> int:
        return len(self.texts)

    def code(self, name: str) -> int:
        """The code of an id, or -1."""
        if name in self.recent:
            return self.recent[name]
        wanted = name.encode()
        place = bisect_left(self.order, (len(wanted), wanted), key=lambda code: (len(raw := self.texts.raw(code)), raw))
        found = place < len(self.order) and self.texts.raw(self.order[place]) == wanted
        return int(self.order[place]) if found else -1

    def codes(self, ids: pl.Series | Sequence[str]) -> Array:
        """The code of each id, or -1. Integers stand for their decimal text."""
        if len(ids) <= FEW + len(self) // 200:
            return np.array([self.code(str(name)) for name in ids], np.int32)
        asked, known = pl.Series(ids), self.texts.take()
        if asked.dtype.is_integer():
            numbers = known.cast(asked.dtype, strict=False)
            known = pl.select(pl.when(numbers.cast(pl.String) == known).then(numbers)).to_series()
        codes = pl.Series(np.flatnonzero(known.is_not_null().to_numpy()), dtype=pl.Int32)
        found = asked.replace_strict(known.drop_nulls(), codes, default=-1, return_dtype=pl.Int32)
        return found.to_numpy(writable=True)

    def add(self, ids: pl.Series) -> Array:
        """As `codes`, but an unknown id gets the next code."""
        codes = self.codes(ids)
        if (missing := codes < 0).any():
            names = ids.filter(missing).cast(pl.String)
            new, first = names.unique(maintain_order=True), len(self)
            self.texts.rows.grow(first + len(new))
            self.texts.rows.replace(np.arange(first, len(self)), Texts.of(new).rows)
            self.recent.update(zip(new, range(first, len(self)), strict=True))
            codes[missing] = [self.recent[name] for name in names]
        return codes

    def erase(self, codes: Array) -> None:
        """Drops these ids. Their codes stay behind, unused."""
        for name in self.texts.take(codes):
            self.recent.pop(name, None)
        self.order = self.order[~np.isin(self.order, codes)]
        self.texts.rows.replace(codes, Rows.empty(len(codes)))

    def in_use(self) -> Array:
        return np.flatnonzero(self.texts.rows.sizes).astype(np.int32)

    def packed(self) -> "Ids":
        if not self.recent:
            return self
        codes = self.in_use()
        return Ids(self.texts, codes[_sorting(self.texts.take(codes))])


def numbered(column: pl.Series, seed: int = 0) -> tuple[pl.Series, Array]:
    """The distinct values of a column without nulls, and each row's place among them."""
    keys = (column if column.dtype == pl.Int64 else column.hash(seed)).to_numpy(writable=True).view(np.uint64)
    if column.dtype == pl.Int64 and (top := int(keys.max(initial=0))) < 2 * len(keys):
        present = np.zeros(top + 1, bool)
        present[keys.view(np.int64)] = True
        return pl.Series(np.flatnonzero(present)), taken(np.cumsum(present, dtype=np.int32) - 1, keys.view(np.int64))
    places, room, count = np.empty(len(keys), np.int32), 1 << 11, -1
    while count < 0:
        room *= 4
        firsts = np.empty(room // 2, np.int64)
        count = number_keys(keys, np.zeros((room, 2), np.uint64), firsts, places)
    distinct = column.gather(firsts[:count])

    def agrees(start: int, stop: int) -> bool:
        return distinct.gather(places[start:stop]).equals(column[start:stop])

    if column.dtype != pl.Int64 and not all(run(agrees, cut_evenly(len(column)))):  # Two texts have one hash.
        return numbered(column, seed + 1)
    return distinct, places


def _sorting(ids: pl.Series) -> Array:
    """By length, then by bytes, which puts whole numbers in their natural order."""
    return ids.to_frame("id").select(pl.arg_sort_by(pl.col("id").str.len_bytes(), "id")).to_series().to_numpy()


@dataclass
class Fingerprints:
    """A set of 64-bit fingerprints: what was seen before, without spelling it out."""

    ordered: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    recent: Array = field(default_factory=lambda: np.empty(0, np.uint64))

    def __len__(self) -> int:
        return len(self.ordered) + len(self.recent)

    @cached_property
    def _recent(self) -> set[int]:
        return set(self.recent.tolist())

    def holds(self, prints: Array) -> Array:
        found = np.searchsorted(self.ordered, prints, "right") > np.searchsorted(self.ordered, prints)
        if len(self.recent):
            found |= np.array([value in self._recent for value in prints.tolist()], bool)
        return found

    def add(self, prints: Array) -> None:
        self._recent.update(prints.tolist())
        self.recent = grown(self.recent, len(self.recent) + len(prints))
        self.recent[len(self.recent) - len(prints) :] = prints

    def packed(self) -> "Fingerprints":
        return Fingerprints(np.union1d(self.ordered, self.recent)) if len(self.recent) else self
