"""Ragged rows: the one shape of histories, links, features and texts.

A changed row moves to the end of the flat arrays and leaves a gap. So a base that is mapped from a file stays as
it is, the tail is the overlay, and kernels read both alike through `spans`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from kithrec.data.arrays import grown, rows_of
from kithrec.kernels import sparse
from kithrec.kernels.jit import Array
from kithrec.kernels.runner import Blocks, cut, cut_evenly, run
from kithrec.kernels.spans import is_packed, kept_entries, make_room

T = TypeVar("T")
ALL = np.empty(0, bool)
IN_PLACE = np.empty(0, np.int64)  # As an order of entries: the one that they have.
PIECE = 250_000  # Entries whose temporaries stay in the cache.
WAVE = 32  # Pieces that are held at a time.


def spans_of(sizes: Array) -> Array:
    """The spans of rows that follow each other without gaps."""
    if len(sizes) == 1:
        return _one_span(sizes.item())
    spans = np.empty((len(sizes), 2), np.int64)
    np.subtract(np.add.accumulate(sizes, out=spans[:, 1]), sizes, out=spans[:, 0])
    return spans


def _one_span(size: int) -> Array:
    """The spans of a lone row. That is the usual case in a request, and needs no arithmetic on arrays."""
    spans = np.zeros((1, 2), np.int64)
    spans[0, 1] = size
    return spans


def sorted_by(keys: Array, count: int, visit: Array = IN_PLACE) -> tuple[Array, Array]:
    """A stable order by keys in range(count), starting from the order `visit`, and the size of each key."""
    ends = np.zeros(count, np.int64)
    order = np.empty(len(keys), np.int64)
    sparse.sort_by_key(keys.astype(np.int32, "C", copy=not keys.flags.writeable), visit, ends, order)
    ends[1:] -= ends[:-1]
    return order, ends


def _sorted_by_both(owners: Array, count: int, index: Array, width: int) -> tuple[Array, Array, Array]:
    """As `sorted_by`, by owner and then by index, and with the index in that order."""
    order_bits, index_bits = len(index).bit_length(), int(width).bit_length()
    if int(count).bit_length() + index_bits + order_bits > 63:
        order, sizes = sorted_by(owners, count, sorted_by(index, width)[0])
        return order, sizes, taken(index, order)
    # One sort of (owner, index, position) in 63 bits takes half as long as those two passes.
    keys = np.empty(len(index), np.int64)
    ordered = np.empty_like(index)
    half = len(index) // 2

    def pack(start: int, stop: int) -> None:
        pairs = owners[start:stop].astype(np.int64) << index_bits | index[start:stop]
        keys[start:stop] = pairs << order_bits | np.arange(start, stop)

    def unpack(start: int, stop: int) -> None:
        ordered[start:stop] = keys[start:stop] >> order_bits & (1 << index_bits) - 1
        keys[start:stop] &= (1 << order_bits) - 1

    run(pack, blocks := cut_evenly(len(keys)))
    if len(blocks) > 1:
        keys.partition(half)
    run(lambda start, stop: keys[start:stop].sort(), [(0, half), (half, len(keys))] if len(blocks) > 1 else blocks)
    sizes = np.diff(np.searchsorted(keys, np.arange(count + 1) << index_bits + order_bits))
    run(unpack, blocks)
    return keys, sizes, ordered


def taken(values: Array, positions: Array) -> Array:
    """values[positions], on all threads."""
    if len(positions) < 20_000:
        return values.take(positions, 0)
    out = np.empty((len(positions), *values.shape[1:]), values.dtype)
    # Without a mode, take would fill a buffer of its own first.
    run(lambda start, stop: values.take(positions[start:stop], 0, out[start:stop], "clip"), cut_evenly(len(out)))
    return out


def by_piece(function: Callable[[Array], T], sizes: Array) -> Iterator[T]:
    """The function of one range of row numbers after another, so that its temporaries never have the size of all."""
    blocks = cut(sizes + 1, PIECE, len(sizes))
    for first in range(0, len(blocks), WAVE):
        yield from run(lambda start, stop: function(np.arange(start, stop)), blocks[first : first + WAVE])


@dataclass
class Rows:
    """Row r is the entries spans[r, 0]:spans[r, 1] of `index` and of each column.

    Rows are *packed* when they lie in order without gaps, as they do until they are selected or changed. Only
    then do the flat arrays line up with `owners()`.
    """

    spans: Array
    index: Array
    columns: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def empty(cls, count: int, **dtypes: type) -> "Rows":
        columns: dict[str, Array] = {name: np.empty(0, dtype) for name, dtype in dtypes.items()}
        return cls(np.zeros((count, 2), np.int64), np.empty(0, np.int32), columns)

    @classmethod
    def group(cls, owners: Array, count: int, index: Array, columns: dict[str, Array], width: int = 0) -> "Rows":
        """Groups entries by owner, in their given order. With a `width`, each row is sorted by index first."""
        index = index.astype(np.int32, copy=False)
        if not width:
            order, sizes = sorted_by(owners, count)
            spans = spans_of(sizes)
            return cls(spans, index, columns)._entries(order, spans)
        order, sizes, index = _sorted_by_both(owners, count, index, width)
        return cls(spans_of(sizes), index, {name: taken(column, order) for name, column in columns.items()})

    @classmethod
    def of_keys(cls, keys: Array, count: int, **columns: Array) -> "Rows":
        """From the `pair_keys` of owner and index."""
        return cls.group(keys >> 32, count, keys & 0xFFFFFFFF, columns)

    @classmethod
    def single(cls, index: Array) -> "Rows":
        """One row."""
        return cls(_one_span(len(index)), index.astype(np.int32, copy=False))

    @classmethod
    def stacked(cls, function: Callable[[Array], "Rows"], sizes: Array) -> "Rows":
        """Joins the packed rows that the function gives `by_piece`. They have at most these sizes."""
        pieces = by_piece(function, sizes)
        whole = next(pieces)
        if len(whole) == len(sizes):
            return whole
        # Pages that are never filled cost nothing.
        arrays = [
            np.empty((sizes.sum(), *each.shape[1:]), each.dtype) for each in (whole.index, *whole.columns.values())
        ]
        spans = []
        end = 0
        for piece in chain([whole], pieces):
            for array, part in zip(arrays, (piece.index, *piece.columns.values()), strict=True):
                array[end : end + len(part)] = part
            spans.append(piece.spans + end)
            end += len(piece.index)
        index, *columns = (array[:end] for array in arrays)
        return cls(np.concatenate(spans), index, dict(zip(whole.columns, columns, strict=True)))

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, column: str) -> Array:
        return self.columns[column]

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    @property
    def sizes(self) -> Array:
        edges = self.spans.T
        return edges[1] - edges[0]

    @property
    def value(self) -> Array:
        """The column "value", under the name by which compiled code reads it."""
        return self.columns["value"]

    def span(self, row: int) -> slice:
        return slice(self.spans.item(row, 0), self.spans.item(row, 1))

    def blocks(self, grain: int = 20_000) -> Blocks:
        return cut(self.sizes + 2, grain) if len(self.spans) != 1 else [(0, 1)]

    def owners(self) -> Array:
        """The row of each entry, in the order of `packed()`."""
        return np.arange(len(self.spans), dtype=np.int32).repeat(self.sizes)

    def positions(self) -> Array:
        """Where each entry lies in the flat arrays, in the order of `packed()`."""
        return _kept(self.spans, ALL)[0]

    def select(self, rows: Array) -> "Rows":
        """A view of these rows, which copies no entries. The code -1 is an empty row."""
        return Rows(rows_of(self.spans, rows), self.index, self.columns)

    def packed(self) -> "Rows":
        if len(self.spans) != 1:
            return self if is_packed(self.spans, len(self.index)) else self._entries(*_kept(self.spans, ALL))
        index = self.index[span := self.span(0)]
        if len(index) == len(self.index):
            return self
        return Rows(
            _one_span(len(index)), index.copy(), {name: each[span].copy() for name, each in self.columns.items()}
        )

    def filter(self, keep: Array) -> "Rows":
        """The entries of packed rows where `keep` is true."""
        if len(keep) != len(self.index):
            raise ValueError(f"a mask of {len(keep)} for {len(self.index)} entries")
        return self._entries(*_kept(self.spans, np.ascontiguousarray(keep, bool)))

    def piecewise(self, function: Callable[["Rows"], "Rows"]) -> "Rows":
        """function(packed rows), in little memory. It must treat each row on its own, and lengthen none."""
        if len(self) == 1:
            return function(self.packed())
        return Rows.stacked(lambda rows: function(self.select(rows).packed()), self.sizes)

    def only(self, *names: str, **columns: Array) -> "Rows":
        """The same entries with just the named columns, and these new ones."""
        if names:
            columns = {name: self.columns[name] for name in names} | columns
        return Rows(self.spans, self.index, columns)

    def transposed(self, width: int) -> "Rows":
        packed = self.packed()
        return Rows.group(packed.index, width, packed.owners(), packed.columns)

    def times(self, column: str, dense: Array, out: Array | None = None) -> Array:
        """The product of this sparse matrix and a dense one."""
        out = np.empty((len(self), dense.shape[1]), dense.dtype) if out is None else out
        run(sparse.multiply, self.blocks(), self.spans, self.index, self[column], dense, out)
        return out

    def matrix(self, width: int, column: str | None = None) -> Any:
        """As a SciPy CSR array, of ones unless a column is named."""
        from scipy.sparse import csr_array

        packed = self.packed()
        values = packed[column] if column else np.ones(len(packed.index), np.float32)
        return csr_array((values, packed.index, np.append(0, packed.spans[:, 1])), (len(self), width), copy=True)

    def grow(self, count: int) -> None:
        """Adds empty rows until there are `count`."""
        self.spans = grown(self.spans, count)

    def replace(self, rows: Array, new: "Rows") -> None:
        """Sets each of these distinct rows to its row in `new`."""
        edges = self.spans.T
        edges[1][rows] = edges[0][rows]
        self.append(rows, new)

    def append(self, rows: Array, new: "Rows") -> None:
        """Adds each row of `new` at the end of its row among these distinct ones."""
        self._limits = grown(self._limits, len(self.spans))
        moves = np.zeros((3, len(rows), 2), np.int64)
        end = make_room(self.spans, self._limits, rows.astype(np.int64), new.sizes, len(self.index), moves)
        if end > len(self.index):
            self.index = grown(self.index, end)
            self.columns = {name: grown(column, end) for name, column in self.columns.items()}
            self._copy(Rows(moves[0], self.index, self.columns), moves[1])
        self._copy(new, moves[2])

    @cached_property
    def _limits(self) -> Array:
        """How far each moved row may grow where it is."""
        return np.zeros(len(self), np.int64)

    def _copy(self, source: "Rows", spans: Array) -> None:
        origin: Any
        target: Any
        if len(spans) == 1:  # The usual case of a live update, where slices are far quicker.
            origin = source.span(0)
            target = slice(spans.item(0), spans.item(1))
        else:
            origin = source.positions()
            target = _kept(spans, ALL)[0]
        self.index[target] = source.index[origin]
        for name, column in self.columns.items():
            column[target] = source.columns[name][origin]

    def _entries(self, positions: Array, spans: Array) -> "Rows":
        columns = {name: taken(column, positions) for name, column in self.columns.items()}
        return Rows(spans, taken(self.index, positions), columns)


def _kept(spans: Array, keep: Array) -> tuple[Array, Array]:
    count = np.count_nonzero(keep) if len(keep) else np.add.reduce(spans[:, 1] - spans[:, 0])
    positions = np.empty(count, np.int64)
    packed = np.empty(spans.shape, np.int64)
    kept_entries(spans, keep, positions, packed)
    return positions, packed
