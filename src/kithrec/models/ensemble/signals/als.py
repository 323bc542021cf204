"""The product of the person's ALS vector with the item's, and the item's nearness to any one of their likes."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from kithrec.core.scorer import Reason
from kithrec.data import validate
from kithrec.data.arrays import rows_of
from kithrec.data.dataset import Dataset
from kithrec.kernels.jit import Array, helper
from kithrec.kernels.lanes import LANES, cell, larger, load, prefetch, splat, store, total
from kithrec.models.ensemble.shared.state import Shared
from kithrec.models.ensemble.signal import TASTE, Column, Person, Signal, Source, cited
from kithrec.models.ensemble.tally import ONE, TINY, Tally, entries, size_of
from kithrec.models.ensemble.vectors import (
    OF_ITEM,
    OF_LAST_FEW,
    OWN,
    OWN_DIRECTION,
    dot,
    gather_vector,
    propose_by_vector,
)
from kithrec.models.ensemble.views import Floats, Matrix
from kithrec.models.ensemble.workspace import MAX_ANCHORS, MAX_SEEDS, Scratch, Work

# These were tuned for nDCG and the time of a list on film, music and review data.
MAX_SCANNED = 1024  # The most liked items, among which it proposes.
PROPOSED = 32
STEP_FADING = np.float32(0.75)
LATEST = np.array([[1, 0.4, 0, 0, 0, 0, 0, 0], STEP_FADING ** np.arange(LANES)], np.float32)  # By anchor.
FLOOR = 0.002  # The share of a mean dimension's size below which whitening stops.
NEAR = 0.25  # The least cosine at which an item is cited.
SIMILARITY = 0.5  # Its share of the similarity of items.


@dataclass
class Als(Signal):
    name = "als"
    columns: ClassVar = {
        "product": Column(TASTE, relative=1.0),
        "cosine": Column(TASTE, relative=0.5),
        "cosine with the last few likes": Column(TASTE),
        "nearest like": Column(TASTE),
        "cosine with the last two likes": Column(TASTE),
        "nearest of the last few likes": Column(TASTE),
    }

    # Items are compared with each dimension scaled to one size. Otherwise the first few, such as the era in which
    # people were active, decide what is alike.
    whitening: Matrix  # One row, with the square of each dimension's scale.
    lengths: Floats  # Of the whitened vectors.

    @classmethod
    def fit(cls, data: Dataset, shared: Shared) -> Self:
        squares = np.square(shared.factors.items)
        sizes = squares.sum(axis=0, dtype=float)
        whitening = ((sizes + FLOOR * sizes.mean() + 1e-12) ** -1).astype(np.float32)
        return cls(whitening[None], np.sqrt(squares @ whitening + 1e-12))

    def check(self, data: Dataset, shared: Shared) -> None:
        validate.shape(self.whitening, 1, len(shared.factors.precision))
        validate.shape(self.lengths, len(shared.factors.head))

    def read(self, work: Work, row: int, tally: Tally) -> None:
        """Makes the vectors of the person's first likes the columns of `anchors`."""
        own = work.people.interactions
        scratch = work.scratch
        vectors = work.shared.item_vectors
        for d in range(vectors.shape[1]):
            scratch.vectors[OF_LAST_FEW, d] = 0
            for column in range(0, MAX_ANCHORS, LANES):
                store(scratch.anchors, d, column, 0)
        anchors = 0
        fading = ONE - STEP_FADING
        for k in entries(own.spans, row, MAX_SEEDS):
            place = work.shared.places[own.index[k]]
            if place >= 0 and own.strength[k] > 0 and anchors < MAX_ANCHORS:
                scale = np.sqrt(np.sqrt(own.strength[k])) / self.lengths[place]
                for d in range(vectors.shape[1]):
                    scratch.anchors[d, anchors] = vectors[place, d] * self.whitening[0, d] * scale
                    scratch.vectors[OF_LAST_FEW, d] += scratch.anchors[d, anchors] * fading
                anchors += 1
                fading *= STEP_FADING
        if anchors:
            propose_by_vector(work, OWN, MAX_SCANNED, PROPOSED)

    def describe(self, work: Work, row: int, tally: Tally, count: int, column: int) -> None:
        scratch = work.scratch
        values = work.scratch.values
        vectors = work.scratch.vectors
        width = work.shared.item_vectors.shape[1]
        size = size_of(work.people.interactions.spans, row)
        for c in range(count if size else 0):
            prefetch(work.shared.item_vectors, work.shared.places[scratch.items[min(c + 2, count - 1)]])
            if not gather_vector(work, scratch.items[c]):
                continue
            squares = splat(TINY)
            for d in range(0, width, LANES):
                squares += load(vectors, OF_ITEM, d) * load(vectors, OF_ITEM, d) * load(self.whitening, 0, d)
            unit = ONE / np.sqrt(total(squares))
            values[c, column] = dot(work, OWN, OF_ITEM)
            values[c, column + 1] = dot(work, OWN_DIRECTION, OF_ITEM) / np.sqrt(dot(work, OF_ITEM, OF_ITEM) + TINY)
            values[c, column + 2] = dot(work, OF_LAST_FEW, OF_ITEM) * unit
            near = larger(_products(scratch, width, 0) * unit, splat(0))
            far = larger(_products(scratch, width, LANES) * unit, splat(0)) if size > LANES else splat(0)
            values[c, column + 3] = total(near * near * near * near + far * far * far * far)
            values[c, column + 4] = total(near * load(LATEST, 0, 0))
            values[c, column + 5] = total(near * near * load(LATEST, 1, 0))

    def evidence(self, person: Person, item: int, source: Source) -> Reason | None:
        """The person's likes that add most to the product, if they are near enough for a person to see why."""
        factors = person.shared.factors
        likes = person.likes
        if factors.places[item] < 0:
            return None
        vector = factors.items[factors.places[item]]
        own = rows_of(factors.items, factors.places[likes.index])
        lengths = rows_of(self.lengths, factors.places[likes.index], 1) * self.lengths[factors.places[item]]
        cosines = own @ (vector * self.whitening[0]) / lengths
        shares = likes["strength"] * (own @ (vector / factors.precision))
        items = cited(likes.index, shares * (cosines > NEAR) * (likes.index != item))
        return Reason(source.name, 0, "it goes with {items}", items) if items else None

    def similar(self, data: Dataset, shared: Shared, item: int) -> tuple[Array, Array] | None:
        """A vector that is shorter than the item's rests on less, and counts less."""
        factors = shared.factors
        place = shared.factors.places[item]
        if place < 0:
            return None
        products = np.maximum(factors.items @ (factors.items[place] * self.whitening[0]), 0)
        products /= np.maximum(self.lengths, self.lengths[place])
        products[place] = 0
        return factors.head, SIMILARITY * products / products.max(initial=1e-12)


@helper
def _products(scratch: Scratch, width: int, anchor: int) -> Any:
    """Of the item's vector with eight anchors, from this one on. With four sums, no step waits for the one before."""
    first = second = third = fourth = splat(0)
    for d in range(0, width, 4):
        first += load(scratch.anchors, d, anchor) * cell(scratch.vectors, OF_ITEM, d)
        second += load(scratch.anchors, d + 1, anchor) * cell(scratch.vectors, OF_ITEM, d + 1)
        third += load(scratch.anchors, d + 2, anchor) * cell(scratch.vectors, OF_ITEM, d + 2)
        fourth += load(scratch.anchors, d + 3, anchor) * cell(scratch.vectors, OF_ITEM, d + 3)
    return first + second + third + fourth
