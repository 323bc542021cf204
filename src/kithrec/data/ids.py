"""Texts and ids as plain arrays, so that a model file holds them ready for use."""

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
from kithrec.kernels.spans import find_texts

FEW = 200  # Up to this many values, Python is quicker than a call to Polars.


@dataclass
class Texts:
    """A column of strings as UTF-8 bytes. An empty one reads as null."""

    rows: Rows

    @classmethod
    def of(cls, texts: pl.Series | Sequence[str]) -> "Texts":
        """Integers stand for their decimal text."""
        if len(texts) <= FEW:
            parts = [b"" if text is None else str(text).encode() for text in _listed(texts)]
            joined = b"".join(parts)
            sizes = np.array([len(part) for part in parts], np.int64)
        else:
            column = pl.Series(texts).cast(pl.String).fill_null("")
            joined = column.str.join("").item().encode()
            sizes = column.str.len_bytes().to_numpy().astype(np.int64)
        return cls(Rows(spans_of(sizes), np.frombuffer(bytearray(joined), np.uint8)))

    def __len__(self) -> int:
        return len(self.rows)

    def raw(self, code: int) -> bytes:
        return self.rows.index[self.rows.span(code)].tobytes()

    def listed(self, codes: Array | Sequence[int]) -> list[str | None]:
        """A few texts, without the cost of a Series."""
        text = self.rows.index.data
        spans = self.rows.spans.take(codes, 0).tolist() if len(codes) else ()
        return [str(text[start:stop], "utf-8") or None for start, stop in spans]

    def take(self, codes: Array | None = None) -> pl.Series:
        """The texts with these codes, or all."""
        if len(self if codes is None else codes) <= 5 * FEW:
            return pl.Series(self.listed(range(len(self)) if codes is None else codes), dtype=pl.String)
        if codes is not None and len(codes) < len(self):  # The cost must not follow the size of the column.
            distinct, places = np.unique(codes, return_inverse=True)
            return Texts(self.rows.select(distinct).packed()).take().gather(places)
        start = pl.Series(self.rows.spans[:, 0])
        size = pl.Series(self.rows.sizes)
        cut = pl.lit(self.rows.index.tobytes()).bin.slice(start, size).cast(pl.String)
        texts = pl.select(pl.when(size > 0).then(cut)).to_series() if len(self) else pl.Series(dtype=pl.String)
        return texts if codes is None else texts.gather(codes)

    def hashes(self) -> Array:
        hashes = np.empty(len(self), np.uint64)
        fingerprint_texts(self.rows.spans, self.rows.index, hashes)
        return hashes


@dataclass
class Ids:
    """Maps ids to codes from 0 up. `order` lists codes by id for bisection; ids added since are in `recent`."""

    texts: Texts
    order: Array
    recent: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, ids: pl.Series) -> "Ids":
        """Numbers the distinct ids in sorted order, so that codes do not depend on the order of rows."""
        return cls.joined([ids])[0]

    @classmethod
    def joined(cls, columns: Sequence[pl.Series]) -> tuple["Ids", list[Array]]:
        """As `of`, for the ids of several columns, with the codes of each column."""
        distinct, places = numbered(stacked(columns))
        order = _sorting(distinct)
        ranks = np.empty(len(order), np.int32)
        ranks[order] = np.arange(len(order))
        codes = np.split(taken(ranks, places), np.cumsum([len(column) for column in columns])[:-1])
        return cls(Texts.of(distinct.gather(order)), np.arange(len(order), dtype=np.int32)), codes

    def __len__(self) -> int:
        return len(self.texts)

    def code(self, name: str) -> int:
        """The code of an id, or -1."""
        return int(self.codes([name])[0])

    def codes(self, ids: pl.Series | Sequence[str]) -> Array:
        """The code of each id, or -1. Integers stand for their decimal text."""
        places = None
        if len(ids) > FEW:
            ids, places = numbered(pl.Series(ids))
            if len(ids) > len(self) // 8:  # Then hashing all of ours is quicker than a search for each.
                used = self.in_use()  # Distinct values are numbered as they first appear.
                found = numbered(pl.concat([self.texts.take().drop_nulls(), ids.cast(pl.String)]))[1][len(used) :]
                return taken(np.append(used, np.int32(-1)).take(found, mode="clip"), places)
        wanted = Texts.of(ids)
        own = self.texts.rows
        codes = np.empty(len(ids), np.int32)
        find_texts(self.order, own.spans, own.index, wanted.rows.spans, wanted.rows.index, codes)
        for place in (codes < 0).nonzero()[0].tolist() if self.recent else ():
            codes[place] = self.recent.get(wanted.raw(place).decode(), -1)
        return codes if places is None else taken(codes, places)

    def add(self, ids: pl.Series) -> Array:
        """As `codes`, but an unknown id gets the next code."""
        codes = self.codes(ids)
        if len(missing := (codes < 0).nonzero()[0]):
            names = [str(name) for name in ids[missing].to_list()]
            new = list(dict.fromkeys(names))
            first = len(self)
            self.texts.rows.grow(first + len(new))
            self.texts.rows.append(np.arange(first, len(self)), Texts.of(new).rows)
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
    if column.dtype == pl.Categorical:  # It is numbered already, but with gaps.
        own = column.to_physical().to_numpy()
        first = column.arg_unique()
        closed = np.empty(int(own.max(initial=0)) + 1, np.int32)
        closed[own[first.to_numpy()]] = np.arange(len(first))
        return column.gather(first).cast(pl.String), taken(closed, own)
    keys = (column if column.dtype == pl.Int64 else column.hash(seed)).to_numpy(writable=True).view(np.uint64)
    if column.dtype == pl.Int64 and (top := int(keys.max(initial=0))) < 2 * len(keys):
        present = np.zeros(top + 1, bool)
        present[keys.view(np.int64)] = True
        return pl.Series(np.flatnonzero(present)), taken(np.cumsum(present, dtype=np.int32) - 1, keys.view(np.int64))
    places = np.empty(len(keys), np.int32)
    room = 1 << 11
    count = -1
    while count < 0:
        room *= 4
        firsts = np.empty(room // 2, np.int64)
        count = number_keys(keys, np.zeros((room, 2), np.uint64), firsts, places)
    distinct = column.gather(firsts[:count])
    if column.dtype == pl.String:
        distinct += ""  # A copy lies close together, where the first appearances are scattered over the column.

    def agrees(start: int, stop: int) -> bool:
        return distinct.gather(places[start:stop]).equals(column[start:stop])

    if column.dtype != pl.Int64 and not all(run(agrees, cut_evenly(len(column)))):  # Two texts have one hash.
        return numbered(column, seed + 1)
    return distinct, places


def session_codes(sessions: pl.Series) -> Array:
    """A 31-bit hash of each session's id, or -1 for none. An Int32 column holds such hashes already."""
    if sessions.dtype == pl.Int32:
        return sessions.fill_null(-1).to_numpy(writable=True)
    distinct, places = numbered(sessions.cast(pl.String).fill_null(""))
    texts = Texts.of(distinct)
    return np.where(texts.rows.sizes > 0, (texts.hashes() >> np.uint64(33)).astype(np.int32), np.int32(-1))[places]


def stacked(columns: Sequence[pl.Series]) -> pl.Series:
    """Columns of ids as one. Whole numbers stay numbers if they can, which is much quicker than text."""
    dtype = pl.Int64 if all(column.dtype == pl.Int64 for column in columns) else pl.String
    return pl.concat([column.cast(dtype) for column in columns])


def _listed(texts: pl.Series | Sequence[str]) -> Sequence[object]:
    return texts.to_list() if isinstance(texts, pl.Series) else texts


def _sorting(ids: pl.Series) -> Array:
    """By length, then by bytes, which puts whole numbers in their natural order."""
    if ids.dtype == pl.Int64 and not (ids < 0).any():
        return ids.to_numpy().argsort()
    ids = ids.cast(pl.String)
    by_bytes = ids.arg_sort().to_numpy()
    return by_bytes[ids.str.len_bytes().to_numpy()[by_bytes].argsort(kind="stable")]


@dataclass
class HashSet:
    """A set of 64-bit fingerprints: what was seen before, without spelling it out."""

    ordered: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    recent: Array = field(default_factory=lambda: np.empty(0, np.uint64))

    def __len__(self) -> int:
        return len(self.ordered) + len(self.recent)

    @cached_property
    def _recent(self) -> set[int]:
        return set(self.recent.tolist())

    def holds(self, hashes: Array) -> Array:
        found = np.searchsorted(self.ordered, hashes, "right") > np.searchsorted(self.ordered, hashes)
        if len(self.recent):
            found |= np.array([value in self._recent for value in hashes.tolist()], bool)
        return found

    def add(self, hashes: Array) -> None:
        self._recent.update(hashes.tolist())
        self.recent = grown(self.recent, len(self.recent) + len(hashes))
        self.recent[len(self.recent) - len(hashes) :] = hashes

    def joined(self, other: "HashSet") -> "HashSet":
        return HashSet(np.union1d(self.packed().ordered, other.packed().ordered))

    def packed(self) -> "HashSet":
        return HashSet(np.union1d(self.ordered, self.recent)) if len(self.recent) else self
