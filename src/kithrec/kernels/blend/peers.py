"""Finds a person's peers, by shared items and through the trust graph, and sums what those peers liked."""

import numpy as np

from kithrec.kernels.blend import layout as at
from kithrec.kernels.blend.layout import Crowd, Persons, Ragged, Scratch, step
from kithrec.kernels.jit import Array, helper
from kithrec.kernels.lanes import load, store
from kithrec.kernels.top import offer

OVERLAP, RARE, OF_LATE, TRUSTS, FOLLOWS, WALK, COSINE, TAKEN = range(8)  # A tie to another user.
ONE = np.float32(1)
FADING = np.array([[0, 0, 0, 0.25, 0.25, 2, 0.5, 2]], np.float32)  # For the second eight signals.


@helper
def slot_of(slots: Array, codes: Array, table: Array, used: int, code: int) -> tuple[int, int]:
    """The code's row of the table, which is cleared at its first use, and how many rows are then in use."""
    slot = np.int64(slots[np.uint32(code)])
    if slot == 0:
        slot, slots[np.uint32(code)], codes[np.uint64(used)] = used, used, code
        for column in range(0, table.shape[1], 8):
            store(table, used, column, 0)
        used += 1
    return slot, used


@helper
def fade(age: float) -> float:
    """Much like 2^(−age), with a longer tail."""
    return ONE / (ONE + np.float32(0.5) * age) ** 2  # type: ignore[return-value]


@helper
def empty_heaps(heaps: Array, keys: Array) -> None:
    """Only keys above 0 will get in."""
    for row in range(len(heaps)):
        for place in range(heaps.shape[1]):
            heaps[row, place], keys[row, place] = -1, 0


@step
def tie_by_items(crowd: Crowd, persons: Persons, row: int, scratch: Scratch) -> None:
    """Reads the latest raters of the person's likes. A rare item says more than a popular one."""
    own, raters, slots, users, ties = persons.tastes, crowd.raters, scratch.user_slots, scratch.users, scratch.ties
    first, last = own.spans[row, 0], min(own.spans[row, 1], own.spans[row, 0] + at.MOST_SEEDS)
    used, budget, ages = scratch.counts[at.USERS], at.MOST_RATERS, persons.ages
    for seed in range(first, last):
        item, strength = own.index[seed], own.value[seed]
        end, size = raters.spans[item, 1], raters.spans[item, 1] - raters.spans[item, 0]
        if strength <= 0 or size == 0:
            continue
        read = min(size, 4 * budget // (last - seed + 3))
        budget -= read
        overlap, rare = strength / np.float32(np.sqrt(np.sqrt(size + 2.0))), strength / np.float32(size + 1)
        of_late, previous = overlap * fade(ages[seed]), persons.codes[row]
        for k in range(np.uint64(end - read), np.uint64(end)):
            user = raters.index[k]
            if user != previous and user != persons.codes[row]:
                agrees = np.float32(0.5 if len(raters.value) and raters.value[k] < crowd.liked else 1)
                slot, used = slot_of(slots, users, ties, used, user)
                ties[np.uint64(slot), OVERLAP] += agrees * overlap
                ties[np.uint64(slot), RARE] += agrees * rare
                ties[np.uint64(slot), OF_LATE] += agrees * of_late
                previous = user
    scratch.counts[at.USERS] = used


@step
def tie_by_links(crowd: Crowd, links: Ragged, row: int, kind: int, scratch: Scratch) -> None:
    """Marks the person's direct links of one kind, and walks one step on from each, in both directions."""
    slots, users, ties, used = scratch.user_slots, scratch.users, scratch.ties, scratch.counts[at.USERS]
    size = links.spans[row, 1] - links.spans[row, 0]
    for link in range(links.spans[row, 1] - 1, links.spans[row, 0] - 1, -(1 + size // (at.MOST_LINKS + 1))):
        friend, weight = links.index[link], links.value[link]
        slot, used = slot_of(slots, users, ties, used, friend)
        ties[slot, kind] = weight
        for onward in (crowd.trusts, crowd.trusters):
            end, degree = onward.spans[friend, 1], onward.spans[friend, 1] - onward.spans[friend, 0]
            share = weight / np.float32(np.sqrt(degree + 2.0))
            for k in range(np.uint64(end - min(degree, at.MOST_SECOND_LINKS)), np.uint64(end)):
                slot, used = slot_of(slots, users, ties, used, onward.index[k])
                ties[np.uint64(slot), WALK] += share * onward.value[k]
    scratch.counts[at.USERS] = used


@step
def choose_peers(crowd: Crowd, code: int, scratch: Scratch) -> None:
    """Keeps the most alike, the most alike in rare items, the direct links, and the closest of the wider circle."""
    ties, heaps, keys, spans, users = (
        scratch.ties,
        scratch.peer_heaps,
        scratch.peer_keys,
        crowd.tastes.spans,
        scratch.users,
    )
    trusts, trusters = crowd.trusts.spans, crowd.trusters.spans
    empty_heaps(heaps, keys)
    for slot in range(1, scratch.counts[at.USERS]):
        user = users[slot]
        size = np.float32(spans[user, 1] - spans[user, 0])
        if size == 0 or user == code:
            continue
        norm = ONE / np.sqrt(size + np.float32(10))
        ties[slot, COSINE] = cosine = ties[slot, OVERLAP] * norm
        ties[slot, RARE] *= norm
        ties[slot, OF_LATE] *= norm
        if ties[slot, WALK] > 0:
            degree = trusts[user, 1] - trusts[user, 0] + trusters[user, 1] - trusters[user, 0]
            ties[slot, WALK] /= np.sqrt(np.float32(degree + 4))
        direct = ties[slot, TRUSTS] + np.float32(0.5) * ties[slot, FOLLOWS]
        ways = (
            cosine,
            ties[slot, RARE] + ties[slot, OF_LATE] * np.float32(0.3),
            direct * (ONE + cosine + ties[slot, WALK]),
            ties[slot, WALK],
        )
        for way in range(at.PEER_WAYS):
            if ways[way] > keys[way, 0]:
                offer(heaps, keys, way, slot, ways[way])


@step
def sum_over_peers(crowd: Crowd, scratch: Scratch) -> None:
    """sums[item, signal] = Σ share(peer, signal) × strength(peer, item) × fading, reading each peer's row once."""
    ties, shares, tastes, times, now = scratch.ties, scratch.shares, crowd.tastes, crowd.times, np.float32(crowd.now)
    slots, items, sums, used = scratch.item_slots, scratch.items, scratch.sums, scratch.counts[at.ITEMS]
    for column in range(8):
        shares[1, column] = FADING[0, column]
    closest = np.float32(1e-9)
    for place in range(at.PEERS):
        closest = max(closest, scratch.peer_keys[0, place])
    scratch.person[0, at.KIN_BEST] = closest
    for way in range(at.PEER_WAYS):
        for place in range(at.PEERS):
            peer = scratch.peer_heaps[way, place]
            if peer < 0 or ties[peer, TAKEN]:
                continue
            ties[peer, TAKEN], first = 1, tastes.spans[scratch.users[peer], 0]
            size = tastes.spans[scratch.users[peer], 1] - first
            cosine, walk, trust = ties[peer, COSINE], ties[peer, WALK], ties[peer, TRUSTS]
            norm, linked = ONE / np.sqrt(np.float32(size + 10)), trust + np.float32(0.5) * ties[peer, FOLLOWS]
            kin, damped = cosine * cosine / closest, np.sqrt(norm)
            shares[0, at.KIN] = shares[0, at.KIN_LATELY] = shares[0, at.KIN_NOW] = kin
            shares[0, at.KIN_CLOSE] = kin * (cosine / closest) ** 2
            shares[0, at.KIN_RARE] = ties[peer, RARE] * norm
            shares[0, at.KIN_OF_LATE] = ties[peer, OF_LATE] ** 2 / closest
            shares[0, at.FRIENDS], shares[0, at.FOLLOWERS] = trust * damped, ties[peer, FOLLOWS] * damped
            shares[0, at.FRIENDS_ALIKE] = linked * kin
            shares[0, at.FRIENDS_CLOSE] = linked * walk * damped
            shares[0, at.FRIENDS_SPARING] = (
                linked
                * norm
                / np.sqrt(
                    np.float32(
                        crowd.trusters.spans[scratch.users[peer], 1] - crowd.trusters.spans[scratch.users[peer], 0] + 2
                    )
                )
            )
            shares[0, at.FRIENDS_LATELY] = shares[0, at.FRIENDS_NOW] = linked * damped
            shares[0, at.CIRCLE] = shares[0, at.CIRCLE_LATELY] = walk * damped
            shares[0, at.CIRCLE_ALIKE] = walk * cosine
            steady, fading, rates = load(shares, 0, 0), load(shares, 0, 8), load(shares, 1, 0)
            for k in range(np.uint64(first), np.uint64(first + min(size, at.MOST_PEER_ITEMS))):
                strength = tastes.value[k]
                if strength > 0:
                    slot, used = slot_of(slots, items, sums, used, tastes.index[k])
                    older = ONE + rates * (now - times[k])
                    store(sums, slot, 0, load(sums, slot, 0) + steady * strength)
                    store(sums, slot, 8, load(sums, slot, 8) + fading * strength / (older * older))
    scratch.counts[at.ITEMS] = used
