"""How like the item is, in its words, tags and embedding, to each of the person's likes and best candidates.

This is what finds an item that nobody has met.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from kithrec.core.scorer import Reason
from kithrec.data.dataset import Dataset
from kithrec.kernels.jit import Array, subroutine
from kithrec.models.ensemble.shared.state import PEOPLE, Shared
from kithrec.models.ensemble.signal import (
    CONTENT,
    POPULARITY,
    Column,
    Person,
    Signal,
    Source,
    cited,
    proven,
    values_for,
)
from kithrec.models.ensemble.tally import ZERO, Tally, entries, select, slot_of
from kithrec.models.ensemble.views import SparseView
from kithrec.models.ensemble.workspace import (
    ALL,
    MERIT,
    Work,
    copy_sums,
    is_new,
    propose_best,
    propose_rated,
    rate,
    recent_likes,
)

# These were tuned for nDCG on products and papers that were held out whole.
MAX_LIKES = 128
CANDIDATE_SEEDS = 48  # The other signals' best candidates, which count as likes of a weaker kind.
PROPOSED = 16
PROPOSED_NEW = 40
NEAR = 0.2  # The least cosine at which two items are said to resemble each other.
SIMILARITY = 0.3  # What their cosine adds to the similarity of items.
PROPOSAL_WEIGHTS = np.array([[2, 1, 0, 0, 0, 0, 0, 0]], np.float32)  # What each column counts in proposing.
NEW_PROPOSAL_WEIGHTS = np.array([[1, 1, 2, 0, 0, 0, 0, 0]], np.float32)  # What each column counts in proposing.
NOVELTY = 3  # The column after those of the tally.


@dataclass
class Resemblance(Signal):
    name = "resemblance"
    columns: ClassVar = {
        "to likes": Column(CONTENT, relative=0.2),
        "to the nearest likes": Column(CONTENT, relative=0.3),
        "to candidates": Column(CONTENT),
        "novelty": Column(POPULARITY),
    }

    @classmethod
    def fit(cls, data: Dataset, shared: Shared) -> Self | None:
        return cls() if len(shared.content.postings.index) or len(shared.content.popular) else None

    def read(self, work: Work, row: int, tally: Tally) -> None:
        own = work.people.interactions
        scratch = work.scratch
        shortlist = work.scratch.shortlist
        for k in entries(own.spans, row, MAX_LIKES):
            _add_nearest(work.shared.nearest, own.index[k], max(own.strength[k], ZERO), ZERO, tally)
        likes = recent_likes(own, row)
        for slot in range(shortlist.used[0]):
            scratch.keys[slot] = shortlist.sums[slot, MERIT] * (likes > 0)
        for place in range(select(scratch.keys, shortlist.used[0], CANDIDATE_SEEDS, scratch.histogram, scratch.chosen)):
            slot = scratch.chosen[place]
            _add_nearest(work.shared.nearest, shortlist.codes[slot], ZERO, scratch.keys[slot], tally)
        propose_best(scratch, tally, PROPOSAL_WEIGHTS, PROPOSED)
        if len(work.shared.analogues.index):
            rate(scratch, tally, NEW_PROPOSAL_WEIGHTS)
            for slot in range(1, tally.used[0]):
                scratch.keys[slot] *= is_new(work.shared, tally.codes[slot])
            propose_rated(scratch, tally, PROPOSED_NEW)

    def describe(self, work: Work, row: int, tally: Tally, count: int, column: int) -> None:
        copy_sums(work.scratch, tally, count, column)
        for c in range(count):
            work.scratch.values[c, column + NOVELTY] = work.shared.counts[work.scratch.items[c], PEOPLE] == 0

    def evidence(self, person: Person, item: int, source: Source) -> Reason | None:
        if source != CONTENT:
            return None
        likes = person.likes.index[:MAX_LIKES]
        cosines = values_for(person.shared.content.nearest, likes, item)
        items = cited(likes, person.likes["strength"][:MAX_LIKES] * cosines**2 * (cosines > NEAR))
        return Reason(source.name, 0, "it resembles {items}", items) if items else None

    def similar(self, data: Dataset, shared: Shared, item: int) -> tuple[Array, Array]:
        nearest = shared.content.nearest
        items = nearest.index[nearest.span(item)]
        return items, SIMILARITY * proven(shared, items, item) * nearest.value[nearest.span(item)]


@subroutine
def _add_nearest(nearest: SparseView, item: int, like: float, merit: float, tally: Tally) -> None:
    used = tally.used[0]
    sums = tally.sums
    for k in entries(nearest.spans, item, ALL if like + merit else 0):
        slot, used = slot_of(tally, used, nearest.index[k])
        at = np.uint64(slot)
        square = nearest.value[k] * nearest.value[k]
        sums[at, 0] += like * square
        sums[at, 1] += like * square * square
        sums[at, 2] += merit * square
    tally.used[0] = used
