"""The compiled pass over one person, which is the same for lists, single pairs, reasons and training.

The signals read the person and propose a shortlist. They describe it, and the network scores it. A score is the log
of the item's share in a softmax over the shortlist. Any other item is described when it is asked for, and scores lower.
"""

from typing import NamedTuple

import numpy as np

from kithrec.kernels.jit import Array, helper, subroutine
from kithrec.kernels.lanes import LANES, larger, load, prefetch, splat, store
from kithrec.kernels.sparse import holds
from kithrec.kernels.structs import struct
from kithrec.kernels.top import finish, offer
from kithrec.models.ensemble.chain import CLEAR, DESCRIBE, READ, Link, run_step
from kithrec.models.ensemble.network import Weights, forward, to_inputs, weights_for
from kithrec.models.ensemble.shared.state import FANS
from kithrec.models.ensemble.tally import ONE, TINY, ZERO, clear, entries, size_of, slot_of
from kithrec.models.ensemble.traits import read_traits
from kithrec.models.ensemble.vectors import OWN, OWN_DIRECTION, dot
from kithrec.models.ensemble.views import SparseView
from kithrec.models.ensemble.workspace import (
    ALL,
    GAIN,
    MAX_CANDIDATES,
    MAX_SEEDS,
    RECENT,
    SCORE,
    SEEN,
    SUITS,
    Scratch,
    Work,
    is_new,
    propose,
)

MAX_OWN = 192  # Of the person's items on a shortlist that keeps seen ones.
POPULAR, RARE = 1, 2  # The bands below the shortlist.
MAX_POPULAR = 8192
LIFTED_PLACES = 48  # The head of a list, in which new items get places.
MAX_LIFT = np.float32(np.log(4))  # A new item comes near a place if its odds are at least a quarter of that place's.
MAX_POSITIVES = 14  # In the sample of one query.
SAMPLE_SHARPNESS = np.float32(0.6)  # The power of a candidate's odds by which it is drawn.


@struct
class Ranking(NamedTuple):
    """The network, and how this request uses it."""

    weights: Weights
    scales: Array
    of_own: Array  # One row: 1 for each column whose best is taken among seen items too.
    keep_seen: bool
    new_every: int


@struct
class Answers(NamedTuple):
    """What the pass is asked for. It fills whatever has room."""

    traits: Array
    allowed: Array
    banned: SparseView
    items: Array  # The lists, with `scores`.
    scores: Array
    asked: SparseView  # Items, whose values become their scores.
    log_odds: Array  # For each of those: its score as if it were on the shortlist, and had not been lifted.
    inputs: Array  # And its inputs.


@struct
class Samples(NamedTuple):
    """For training: some candidates of each person. Places that are not used keep a chance of 0."""

    positives: SparseView  # Their values are gains.
    draws: Array  # A uniform random number for each person.
    values: Array
    best: Array
    gains: Array
    chances: Array  # Of being in the sample.
    seen: Array


def serve(
    start: int, stop: int, signals: Link, work: Work, ranking: Ranking, answers: Answers, samples: Samples
) -> None:
    scratch = work.scratch
    for row in range(start, stop):
        _read_person(work, row, ranking.keep_seen)
        read_traits(work, row, answers.traits)
        weights_for(ranking.weights, answers.traits, row, scratch.weights)
        run_step(signals, READ, work, row, 0)

        count = scratch.shortlist.used[0] - 1
        for c in range(count):
            scratch.items[c] = scratch.shortlist.codes[c + 1]
        _describe(signals, work, row, count)
        _find_best(scratch, ranking, count)
        _evaluate(scratch, ranking, count)
        level, floor = _keep_scores(scratch, ranking, count)
        if len(samples.gains):
            _sample(scratch, row, samples)
        if ranking.new_every and len(work.shared.analogues.index):
            _lift_new_items(work, ranking.new_every)

        if answers.items.shape[1]:
            _list(signals, work, ranking, row, level, floor, answers)
        _answer(signals, work, ranking, row, level, floor, answers)
        run_step(signals, CLEAR, work, row, 0)
        clear(scratch.own)
        clear(scratch.shortlist)


@subroutine
def _read_person(work: Work, row: int, keep_seen: bool) -> None:
    own = work.people.interactions
    scratch = work.scratch
    first = work.people.interactions.spans[row, 0]
    for seed in range(size_of(own.spans, row)):
        item = own.index[first + seed]
        slot, scratch.own.used[0] = slot_of(scratch.own, scratch.own.used[0], item)
        scratch.own.sums[slot, SEEN] = own.seen[first + seed]
        if seed < MAX_SEEDS:
            rarity = ONE / np.sqrt(np.sqrt(np.float32(max(work.shared.counts[item, FANS], 0) + 2)))
            scratch.own.sums[slot, RECENT] = max(own.strength[first + seed], ZERO) * rarity
        if keep_seen and seed < MAX_OWN:
            propose(scratch, item, ZERO)
    for d in range(0, work.people.vectors.shape[1], LANES):
        store(scratch.vectors, OWN, d, load(work.people.vectors, row, d))
    length = np.sqrt(dot(work, OWN, OWN) + TINY)
    for d in range(0, work.people.vectors.shape[1], LANES):
        store(scratch.vectors, OWN_DIRECTION, d, load(scratch.vectors, OWN, d) / length)


@helper
def _is_seen(scratch: Scratch, item: int) -> bool:
    return scratch.own.sums[scratch.own.slots[item], SEEN] > 0


@subroutine
def _describe(signals: Link, work: Work, row: int, count: int) -> None:
    values = work.scratch.values
    for c in range(count):
        prefetch(work.shared.counts, work.scratch.items[c])
        prefetch(work.shared.places, work.scratch.items[c])
        prefetch(work.shared.analogues.spans, work.scratch.items[c])
        prefetch(work.shared.features.spans, work.scratch.items[c])
        for column in range(0, values.shape[1], LANES):
            store(values, c, column, 0)
    run_step(signals, DESCRIBE, work, row, count)


@subroutine
def _find_best(scratch: Scratch, ranking: Ranking, count: int) -> None:
    best = scratch.best
    width = ranking.scales.shape[1]
    for column in range(0, width, LANES):
        store(best, 0, column, 1e-6)
    for c in range(count):
        counts = splat(not _is_seen(scratch, scratch.items[c]))
        for column in range(0, width, LANES):
            value = load(scratch.values, c, column) * larger(counts, load(ranking.of_own, 0, column))
            store(best, 0, column, larger(load(best, 0, column), larger(value, ZERO - value)))
    for column in range(0, width, LANES):
        store(best, 0, column, ONE / load(best, 0, column))


@subroutine
def _evaluate(scratch: Scratch, ranking: Ranking, count: int) -> None:
    for c in range(count):
        to_inputs(scratch.values, c, scratch.best, 0, ranking.scales, scratch.inputs)
    forward(ranking.weights, scratch.weights, scratch.inputs, 0, count, scratch.active, scratch.logits)


@subroutine
def _keep_scores(scratch: Scratch, ranking: Ranking, count: int) -> tuple[float, float]:
    """Returns the log of the softmax's sum, by which a logit exceeds its score, and the lowest score."""
    logits = scratch.logits
    highest = lowest = logits[0] if count else ZERO
    for c in range(count):
        highest = max(highest, logits[c])
        lowest = min(lowest, logits[c])
    odds = np.exp(max(lowest - highest, np.float32(-80)))
    for c in range(count):
        if ranking.keep_seen or not _is_seen(scratch, scratch.items[c]):
            odds += np.exp(logits[c] - highest)
    level = highest + np.log(odds)
    for c in range(count):
        scratch.shortlist.sums[c + 1, SCORE] = logits[c] - level
    return level, lowest - level


@subroutine
def _best_below(work: Work, ceiling: float, only_new: bool) -> int:
    """The slot of the best unseen candidate that scores under the ceiling, or 0."""
    shortlist = work.scratch.shortlist
    best = -np.inf
    found = 0
    for slot in range(1, shortlist.used[0]):
        item = shortlist.codes[slot]
        score = shortlist.sums[slot, SCORE]
        if best < score < ceiling and not _is_seen(work.scratch, item) and (not only_new or is_new(work.shared, item)):
            best = score
            found = slot
    return found


@subroutine
def _lift_new_items(work: Work, every: int) -> None:
    """Gives every so many places of the unfiltered list to the best new item, if it comes near or suits the person."""
    scores = work.scratch.shortlist.sums
    above = ONE
    new = _best_below(work, above, True)
    for place in range(1, LIFTED_PLACES + 1):
        slot = _best_below(work, above, False) if new else 0
        if not slot:
            break
        gap = scores[slot, SCORE] - scores[new, SCORE]
        if place % every == 0 and gap > 0 and (gap <= MAX_LIFT or scores[new, SUITS]):
            scores[new, SCORE] = (above + scores[slot, SCORE]) / 2
            slot = new
        above = scores[slot, SCORE]
        if scores[new, SCORE] >= above:
            new = _best_below(work, above, True)


@helper
def _band_of(work: Work, item: int) -> int:
    return POPULAR if 0 <= work.shared.places[item] < MAX_POPULAR else RARE


@subroutine
def _score_of(work: Work, item: int, log_odds: float, floor: float) -> float:
    """Items off the shortlist keep the network's order within their band."""
    slot = work.scratch.shortlist.slots[item]
    gap = (log_odds - floor) / 4
    banded = floor - _band_of(work, item) + (1 + gap / (1 + abs(gap))) / 2
    return work.scratch.shortlist.sums[slot, SCORE] if slot else np.float32(banded)


@subroutine
def _list(signals: Link, work: Work, ranking: Ranking, row: int, level: float, floor: float, answers: Answers) -> None:
    scratch = work.scratch
    allowed = answers.allowed
    banned = answers.banned
    for slot in range(1, scratch.shortlist.used[0]):
        item = scratch.shortlist.codes[slot]
        score = scratch.shortlist.sums[slot, SCORE]
        if score >= answers.scores[row, 0] and allowed[item] and not holds(banned.spans, banned.index, row, item):
            _offer(answers, row, item, score)
    for band in range(POPULAR, RARE + 1):
        item = 0 if answers.items[row, 0] < 0 else len(allowed)  # A full list needs no lower band.
        while item < len(allowed):
            count = 0
            while item < len(allowed) and count < MAX_CANDIDATES:
                if allowed[item] and not scratch.shortlist.slots[item] and _band_of(work, item) == band:
                    scratch.items[count] = item
                    count += not holds(banned.spans, banned.index, row, item)
                item += 1
            _describe(signals, work, row, count)
            _evaluate(scratch, ranking, count)
            for c in range(count):
                _offer(
                    answers, row, scratch.items[c], _score_of(work, scratch.items[c], scratch.logits[c] - level, floor)
                )
    finish(answers.items, answers.scores, row)


@subroutine
def _offer(answers: Answers, row: int, item: int, score: float) -> None:
    offer(answers.items, answers.scores, row, item, score)


@subroutine
def _answer(
    signals: Link, work: Work, ranking: Ranking, row: int, level: float, floor: float, answers: Answers
) -> None:
    """Scores the items that are asked for. An unknown one scores below all others."""
    scratch = work.scratch
    asked = answers.asked
    for first in range(asked.spans[row, 0], asked.spans[row, 1], MAX_CANDIDATES):
        count = min(asked.spans[row, 1] - first, MAX_CANDIDATES)
        for c in range(count):
            scratch.items[c] = max(asked.index[first + c], 0)
        _describe(signals, work, row, count)
        _evaluate(scratch, ranking, count)
        for c in range(count):
            known = asked.index[first + c] >= 0
            log_odds = scratch.logits[c] - level
            asked.value[first + c] = _score_of(work, scratch.items[c], log_odds, floor) if known else floor - RARE
            answers.log_odds[first + c] = log_odds if known else floor - RARE
            for column in range(0, answers.inputs.shape[1], LANES):
                store(answers.inputs, first + c, column, load(scratch.inputs, c, column))


@subroutine
def _sample(scratch: Scratch, row: int, samples: Samples) -> None:
    """Keeps the positives on the shortlist, and draws from the rest: half evenly, and half by their odds.

    Seen and unseen candidates are drawn apart, since lists without the seen ones have weights of their own.
    """
    shortlist = scratch.shortlist
    chances = scratch.keys
    positives = samples.positives
    room = samples.gains.shape[1]
    count = shortlist.used[0] - 1
    kept = 0
    for k in entries(positives.spans, row, ALL):
        slot = shortlist.slots[positives.index[k]]
        if slot:
            shortlist.sums[slot, GAIN] = positives.value[k] if kept < MAX_POSITIVES else -1
            kept += kept < MAX_POSITIVES
    sizes = scratch.lanes
    store(sizes, 0, 0, TINY)
    store(sizes, 1, 0, TINY)
    for c in range(count):
        seen = np.int64(_is_seen(scratch, scratch.items[c]))
        chances[c] = np.exp(shortlist.sums[c + 1, SCORE] * SAMPLE_SHARPNESS) * (shortlist.sums[c + 1, GAIN] == 0)
        sizes[seen, 0] += chances[c]
        sizes[seen, 1] += shortlist.sums[c + 1, GAIN] == 0
    for_seen = min(sizes[1, 1], (room - kept) / 3)
    sizes[0, 2] = room - kept - for_seen
    sizes[1, 2] = for_seen
    drawn = samples.draws[row]
    used = 0
    for c in range(count if kept else 0):
        seen = np.int64(_is_seen(scratch, scratch.items[c]))
        gain = shortlist.sums[c + 1, GAIN]
        chance = min(sizes[seen, 2] * (chances[c] / sizes[seen, 0] + 1 / sizes[seen, 1]) / 2, 1) * (gain == 0)
        drawn += chance
        if (gain > 0 or drawn >= 1) and used < room:
            drawn -= gain == 0
            samples.gains[row, used] = gain
            samples.seen[row, used] = seen
            samples.chances[row, used] = 1 if gain > 0 else chance
            for column in range(0, samples.values.shape[1], LANES):
                store(samples.values, row * room + used, column, load(scratch.values, c, column))
            used += 1
    for column in range(0, samples.best.shape[1], LANES):
        store(samples.best, row, column, load(scratch.best, 0, column))
