"""What the users with the most similar histories liked."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from kithrec.core.scorer import Reason
from kithrec.data.dataset import Dataset
from kithrec.kernels.jit import subroutine
from kithrec.kernels.lanes import cell, load, prefetch, store
from kithrec.models.ensemble.shared.state import PEOPLE, Shared, SharedView
from kithrec.models.ensemble.signal import TASTE, Column, Person, Signal, Source, cited
from kithrec.models.ensemble.tally import HALF, ONE, Tally, add, clear, select, size_of
from kithrec.models.ensemble.vectors import agreement
from kithrec.models.ensemble.workspace import (
    AHEAD,
    MAX_SEEDS,
    Work,
    add_peer,
    borrow_sums,
    lateness,
    prefetch_peer,
    propose_best,
)

# These were tuned for nDCG and the time of a list on review, music and film data.
MAX_RATERS = 8192  # Over all of the person's items.
BY_OVERLAP, BY_RARITY = 80, 32  # How many neighbours each measure gives.
PROPOSED = 96
MAX_CITING = 50  # The raters of an item from whom its evidence is read.
MIN_SHARE = 0.15  # Of the overlap, that one item must give to be cited.
PROPOSAL_WEIGHTS = np.array([[1, 1, 1, 1, 1, 2, 0, 0]], np.float32)  # What each column counts in proposing.
FADING = np.array([[0, 0, 0, 0, 0, 0.25, 0, 0]], np.float32)  # For each unit of the Clock.

OVERLAP, RARE, LATE, TAKEN = range(4)  # What is summed for another user.


@dataclass
class Neighbours(Signal):
    name = "neighbours"
    columns: ClassVar = {
        "by overlap": Column(TASTE, relative=0.8),
        "the closest": Column(TASTE),
        "by rare items": Column(TASTE, relative=0.5),
        "by late items": Column(TASTE),
        "by vector": Column(TASTE),
        "lately": Column(TASTE),
    }

    @classmethod
    def fit(cls, data: Dataset, shared: Shared) -> Self:
        return cls()

    def read(self, work: Work, row: int, tally: Tally) -> None:
        scratch = work.scratch
        _meet_raters(work, row)
        closest = _normalise(work.shared, scratch.spare)
        for way in range(2):
            for slot in range(np.uint64(scratch.spare.used[0])):
                sums = scratch.spare.sums
                scratch.keys[slot] = sums[slot, RARE] + HALF * sums[slot, LATE] if way else sums[slot, OVERLAP]
            quota = BY_RARITY if way else BY_OVERLAP
            count = select(scratch.keys, scratch.spare.used[0], quota, scratch.histogram, scratch.chosen)
            for place in range(count):
                prefetch_peer(work.shared, scratch.spare.codes[scratch.chosen[min(place + 1, count - 1)]])
                _add_neighbour(work, row, scratch.chosen[place], closest, tally)
        clear(scratch.spare)
        propose_best(scratch, tally, PROPOSAL_WEIGHTS, PROPOSED)

    def describe(self, work: Work, row: int, tally: Tally, count: int, column: int) -> None:
        borrow_sums(work, tally, count, column, True)

    def evidence(self, person: Person, item: int, source: Source) -> Reason | None:
        """The person's likes that the item's last raters share, each weighted as in finding neighbours."""
        raters = person.data.raters
        users = np.unique(raters.index[raters.span(item)][-MAX_CITING:])
        theirs = person.shared.interactions.only().select(users[users != person.people.users[0]]).packed()
        own = person.likes.index[:MAX_SEEDS]
        met = np.sort(theirs.index)
        shared = met.searchsorted(own, "right") - met.searchsorted(own)
        weights = shared * person.likes["strength"][:MAX_SEEDS] / (person.shared.counts[own, PEOPLE] + 2) ** 0.25
        items = cited(own, weights * (own != item) * (weights >= MIN_SHARE * weights.sum()))
        return Reason(source.name, 0, "it goes with {items}", items) if items else None


@subroutine
def _meet_raters(work: Work, row: int) -> None:
    """Reads the last raters of the person's likes. A rare item says more than a popular one."""
    own = work.people.interactions
    raters = work.shared.raters
    others = work.scratch.spare
    lanes = work.scratch.lanes
    first = own.spans[row, 0]
    seeds = min(size_of(own.spans, row), MAX_SEEDS)
    user = work.people.users[row]
    used = 1
    budget = MAX_RATERS
    store(lanes, 0, 0, 0)
    for seed in range(seeds):
        prefetch(raters.index, raters.spans[own.index[first + seed], 1] - 1)
    for seed in range(seeds):
        item = own.index[first + seed]
        strength = own.strength[first + seed]
        size = size_of(raters.spans, item) * (strength > 0)
        read = min(size, 4 * budget // (seeds - seed + 3))
        budget -= read
        lanes[0, OVERLAP] = strength / np.float32(np.sqrt(np.sqrt(size + 2)))
        lanes[0, RARE] = strength / np.float32(size + 1)
        lanes[0, LATE] = lanes[0, OVERLAP] * lateness(seed)
        shares = load(lanes, 0, 0)
        previous = user
        for k in range(np.uint64(raters.spans[item, 1] - read), np.uint64(raters.spans[item, 1])):
            other = raters.index[k]
            if other != previous and other != user:
                agrees = HALF if len(raters.value) and raters.value[k] < work.shared.liked else ONE
                used = add(others, used, other, shares * agrees)
                previous = other
    others.used[0] = used


@subroutine
def _normalise(shared: SharedView, others: Tally) -> float:
    """Divides each user's sums by the root of their activity. Returns the largest overlap."""
    closest = np.float32(1e-9)
    spans = shared.interactions.spans
    for slot in range(1, others.used[0]):
        prefetch(spans, others.codes[min(slot + AHEAD, others.used[0] - 1)])
        activity = np.float32(size_of(spans, np.uint32(others.codes[slot])) + 10)
        store(others.sums, slot, 0, load(others.sums, slot, 0) / np.sqrt(activity))
        closest = max(closest, cell(others.sums, slot, OVERLAP))
    return closest


@subroutine
def _add_neighbour(work: Work, row: int, slot: int, closest: float, tally: Tally) -> None:
    sums = work.scratch.spare.sums
    shares = work.scratch.lanes
    user = work.scratch.spare.codes[slot]
    if sums[slot, TAKEN]:
        return
    sums[slot, TAKEN] = 1
    norm = ONE / np.sqrt(np.float32(size_of(work.shared.interactions.spans, user) + 10))
    nearness = sums[slot, OVERLAP] / closest
    shares[0, 0] = shares[0, 5] = sums[slot, OVERLAP] * nearness
    shares[0, 1] = shares[0, 0] * nearness**2
    shares[0, 2] = sums[slot, RARE] * norm
    shares[0, 3] = sums[slot, LATE] ** 2 / closest
    shares[0, 4] = agreement(work, user) ** 2 * np.sqrt(norm)
    add_peer(work, user, FADING, tally)
