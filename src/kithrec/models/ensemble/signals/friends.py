"""What the users whom the person trusts liked, and their followers, and those two links away."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from kithrec.core.scorer import Reason
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array, helper, subroutine
from kithrec.kernels.lanes import LANES, cell, load, prefetch, store
from kithrec.models.ensemble.shared.state import Shared, SharedView
from kithrec.models.ensemble.signal import FRIENDS, Column, Person, Signal, Source, cited
from kithrec.models.ensemble.tally import HALF, ONE, ZERO, Tally, clear, entries, select, size_of, slot_of
from kithrec.models.ensemble.vectors import OF_FRIENDS, agreement, multiply_items
from kithrec.models.ensemble.views import SparseView
from kithrec.models.ensemble.workspace import (
    AHEAD,
    MAX_PEER_ITEMS,
    RECENT,
    Work,
    add_peer,
    borrow_sums,
    prefetch_peer,
    propose_best,
)

# These were tuned for nDCG and the time of a list on review and music sites.
MAX_LINKS = 128  # Each way.
MAX_SECOND_LINKS = 48
BY_LINK, BY_WALK = 64, 32  # How many friends each measure gives.
PROPOSED = 64
PROPOSAL_WEIGHTS = np.array([[1, 1, 1, 1, 1, 1, 1, 3]], np.float32)  # What each column counts in proposing.
FADING = np.array([[0, 0, 0, 0, 0, 0, 0, 0.5]], np.float32)  # For each unit of the Clock.

TRUSTS, FOLLOWS, WALK, TAKEN = range(4)  # What is summed for another user.


@dataclass
class Friends(Signal):
    name = "friends"
    columns: ClassVar = {
        "trusted": Column(FRIENDS, relative=0.8),
        "by overlap": Column(FRIENDS, relative=0.4),
        "by vector": Column(FRIENDS),
        "by common friends": Column(FRIENDS),
        "with few followers": Column(FRIENDS),
        "second hop": Column(FRIENDS, relative=0.3),
        "second hop by overlap": Column(FRIENDS),
        "lately": Column(FRIENDS),
        "mean vector": Column(FRIENDS, relative=0.4),
    }

    @classmethod
    def fit(cls, data: Dataset, shared: Shared) -> Self:
        return cls()  # Links may come by an update, or with a visitor.

    def read(self, work: Work, row: int, tally: Tally) -> None:
        scratch = work.scratch
        others = work.scratch.spare
        for d in range(0, work.shared.user_vectors.shape[1], LANES):
            store(scratch.vectors, OF_FRIENDS, d, 0)
        _walk(work.shared, work.people.trusts, row, TRUSTS, others)
        _walk(work.shared, work.people.trusters, row, FOLLOWS, others)
        _normalise(work.shared, work.people.users[row], others)
        weight = HALF
        for way in range(2):
            for slot in range(np.uint64(others.used[0])):
                walk = others.sums[slot, WALK]
                scratch.keys[slot] = walk if way else _link(others.sums, slot) * (ONE + walk)
            count = select(scratch.keys, others.used[0], BY_WALK if way else BY_LINK, scratch.histogram, scratch.chosen)
            for place in range(count):
                prefetch_peer(work.shared, others.codes[scratch.chosen[min(place + 1, count - 1)]])
                weight += _add_friend(work, scratch.chosen[place], tally)
        for d in range(0, work.shared.user_vectors.shape[1], LANES):
            store(scratch.vectors, OF_FRIENDS, d, load(scratch.vectors, OF_FRIENDS, d) / weight)
        clear(others)
        propose_best(scratch, tally, PROPOSAL_WEIGHTS, PROPOSED)

    def describe(self, work: Work, row: int, tally: Tally, count: int, column: int) -> None:
        if tally.used[0] > 1:
            borrow_sums(work, tally, count, column, True)
            multiply_items(work, OF_FRIENDS, count, column + LANES)

    def evidence(self, person: Person, item: int, source: Source) -> Reason | None:
        """Trusted users who rated it well. What they merely viewed or bought is their own business."""
        data = person.data
        links = person.people.trusts.packed()
        span = data.raters.span(item)
        positions = span.start + np.flatnonzero(np.isin(data.raters.index[span], links.index))
        if not len(positions):
            return None
        rows = Rows(positions[:, None] + np.arange(2), data.raters.index, data.raters.columns).packed()
        worth = person.shared.config.streams.worth(data, rows)
        if "rating" in rows:
            worth = worth * (np.isnan(rows["rating"]) | data.is_liked(rows) | (worth < 0))
        if not person.request.cite_actions:
            worth = worth * np.isfinite(rows.columns.get("rating", np.nan))
        totals = np.bincount(links.index.searchsorted(rows.index), worth, len(links.index))
        friends = cited(links.index, totals * links["weight"])
        did = "showed interest in" if person.request.cite_actions and data.actions else "liked"
        return Reason(source.name, 0, f"{{users}}, whom you trust, {did} it", users=friends) if friends else None


@helper
def _link(sums: Array, slot: int) -> float:
    """A follower counts half as much as somebody who is trusted."""
    return sums[slot, TRUSTS] + HALF * sums[slot, FOLLOWS]


@subroutine
def _walk(shared: SharedView, links: SparseView, row: int, kind: int, others: Tally) -> None:
    """Marks the person's direct links of one kind, and walks one step on from each, in both directions."""
    used = others.used[0]
    for link in range(links.spans[row, 0], links.spans[row, 1], 1 + size_of(links.spans, row) // (MAX_LINKS + 1)):
        friend = links.index[link]
        weight = links.value[link]
        slot, used = slot_of(others, used, friend)
        others.sums[slot, kind] = weight
        for onward in (shared.trusts, shared.trusters):
            end = onward.spans[friend, 1]
            degree = size_of(onward.spans, friend)
            share = weight / np.float32(np.sqrt(degree + 2))
            for k in range(np.uint64(end - min(degree, MAX_SECOND_LINKS)), np.uint64(end)):
                slot, used = slot_of(others, used, onward.index[k])
                others.sums[np.uint64(slot), WALK] += share * onward.value[k]
    others.used[0] = used


@subroutine
def _normalise(shared: SharedView, person: int, others: Tally) -> None:
    """Divides each walk by the root of its end's degree, and drops the person and those without a history."""
    for slot in range(1, others.used[0]):
        coming = others.codes[min(slot + AHEAD, others.used[0] - 1)]
        prefetch(shared.interactions.spans, coming)
        prefetch(shared.trusts.spans, coming)
        prefetch(shared.trusters.spans, coming)
        user = np.uint32(others.codes[slot])
        degree = size_of(shared.trusts.spans, user) + size_of(shared.trusters.spans, user)
        others.sums[slot, WALK] /= np.sqrt(np.float32(degree + 4))
        if user == person or not size_of(shared.interactions.spans, user):
            store(others.sums, slot, 0, 0)


@subroutine
def _add_friend(work: Work, slot: int, tally: Tally) -> float:
    """Adds the user's likes and vector, unless that is done. Returns the vector's weight."""
    shared, scratch = work.shared, work.scratch
    sums = scratch.spare.sums
    shares = scratch.lanes
    user = scratch.spare.codes[slot]
    if sums[slot, TAKEN]:
        return ZERO
    sums[slot, TAKEN] = 1
    norm = ONE / np.sqrt(np.float32(size_of(shared.interactions.spans, user) + 10))
    damped = np.sqrt(norm)
    link = _link(sums, slot)
    walk = sums[slot, WALK]
    overlap = ZERO
    for k in entries(shared.interactions.spans, user, MAX_PEER_ITEMS):
        overlap += cell(scratch.own.sums, scratch.own.slots[np.uint32(shared.interactions.index[k])], RECENT)
    overlap *= norm
    shares[0, 0] = sums[slot, TRUSTS] * damped
    shares[0, 1] = link * overlap**2
    shares[0, 2] = link * agreement(work, user) * damped
    shares[0, 3] = link * walk * damped
    shares[0, 4] = link * norm / np.sqrt(np.float32(size_of(shared.trusters.spans, user) + 2))
    shares[0, 5] = walk * damped
    shares[0, 6] = walk * overlap
    shares[0, 7] = (link + walk) * damped
    add_peer(work, user, FADING, tally)
    weight = link * (ONE + overlap + walk)
    for d in range(0, shared.user_vectors.shape[1], LANES):
        summed = load(scratch.vectors, OF_FRIENDS, d) + load(shared.user_vectors, user, d) * weight
        store(scratch.vectors, OF_FRIENDS, d, summed)
    return weight
