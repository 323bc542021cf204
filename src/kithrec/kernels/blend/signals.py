"""What a person's own history says, and the row of signals for any one item."""

import numpy as np

from kithrec.kernels.blend import layout as at
from kithrec.kernels.blend.layout import Catalogue, Crowd, Persons, Ragged, Scratch, step
from kithrec.kernels.blend.peers import ONE, fade, slot_of
from kithrec.kernels.jit import Array, helper
from kithrec.kernels.lanes import LANES, load, splat, store, total
from kithrec.kernels.sparse import lower_bound

SHARE, OF_LATE, LIFT, MET = range(4)  # The person's profile, for each feature.
WEIGHT, USUAL, TOTAL = range(3)  # The facts of a feature.
OWN, FRIENDS, ATTRIBUTES, ALL = range(4)  # The queries.
LIKES, LATE_LIKES, TYPICAL_MATCH = range(at.SIGNALS, at.SIGNALS + 3)  # What `person` holds behind its signals.
PRIOR_LIKES = np.float32(4)


@helper
def product(left: Array, row: int, right: Array, other: int) -> float:
    sums = splat(0)
    for d in range(0, right.shape[1], LANES):
        sums += load(left, row, d) * load(right, other, d)
    return total(sums)


@helper
def inverse_length(features: Ragged, facts: Array, item: int) -> float:
    squares = np.float32(1e-12)
    for k in range(features.spans[item, 0], features.spans[item, 1]):
        squares += (features.value[k] * facts[features.index[k], WEIGHT]) ** 2
    return ONE / np.sqrt(squares)


@helper
def match(features: Ragged, facts: Array, profile: Array, likes: float, item: int) -> float:
    """How much more of the item's features the person's likes have than everybody's. At most about 1."""
    lean = np.float32(0)
    for k in range(features.spans[item, 0], features.spans[item, 1]):
        feature = features.index[k]
        lean += features.value[k] * facts[feature, WEIGHT] * (profile[feature, SHARE] - likes * facts[feature, USUAL])
    return lean * inverse_length(features, facts, item) / (likes + ONE)


@step
def read_own(crowd: Crowd, catalogue: Catalogue, persons: Persons, row: int, scratch: Scratch) -> None:
    """Gives the person's items the first slots, and sums their rows of EASE and their features."""
    own, features, facts, ease = persons.tastes, catalogue.features, catalogue.feature_facts, catalogue.ease
    person, profile, scores, profiled = scratch.person, scratch.profile, scratch.head_scores, 0
    first, last, used = own.spans[row, 0], own.spans[row, 1], 1
    for k in range(first, last):
        _, used = slot_of(scratch.item_slots, scratch.items, scratch.sums, used, own.index[k])
    for place in range(0, ease.shape[1], LANES):
        for kind in range(3):
            store(scores, kind, place, 0)
    likes = late_likes = fame = np.float32(0)
    youngest = np.float32(16)
    for k in range(first, min(last, first + at.MOST_SEEDS)):
        item, strength = own.index[k], own.value[k]
        late, place = max(strength, np.float32(0)) * fade(persons.ages[k]), catalogue.places[item]
        youngest = min(youngest, persons.ages[k])
        if strength > 0:
            likes, late_likes = likes + strength, late_likes + late
            fame += strength * np.float32(np.log1p(max(catalogue.tallies[item, at.T_FANS], 0)))
        if 0 <= place < len(ease):
            kind = 0 if strength > 0 else 2
            for other in range(0, ease.shape[1], LANES):
                weights = load(ease, place, other)
                store(scores, kind, other, load(scores, kind, other) + weights * abs(strength))
                store(scores, 1, other, load(scores, 1, other) + weights * late)
        unit = inverse_length(features, facts, item)
        for f in range(features.spans[item, 0], features.spans[item, 1]):
            feature = features.index[f]
            if not profile[feature, MET]:
                profile[feature, MET], scratch.profiled[profiled] = 1, feature
                profiled += 1
            profile[feature, SHARE] += max(strength, np.float32(0)) * features.value[f] * facts[feature, WEIGHT] * unit
            profile[feature, OF_LATE] += late * features.value[f] * facts[feature, WEIGHT] * unit
    for place in range(profiled):
        feature = scratch.profiled[place]
        expected = PRIOR_LIKES * abs(facts[feature, USUAL]) + np.float32(0.01)
        profile[feature, LIFT] = np.log1p(max(profile[feature, SHARE], np.float32(0)) / expected)
    scratch.counts[at.ITEMS], scratch.counts[at.FEATURES] = used, profiled
    person[0, LIKES], person[0, LATE_LIKES], person[0, at.ONE] = likes, late_likes, 1
    person[0, at.ACTIVITY], person[0, at.ABSENCE] = np.log1p(likes), youngest
    person[0, at.MAINSTREAM] = fame / (likes + np.float32(1e-9))
    person[0, at.TRUSTING] = np.log1p(persons.trusts.spans[row, 1] - persons.trusts.spans[row, 0])
    person[0, at.TRUSTED] = np.log1p(persons.trusters.spans[row, 1] - persons.trusters.spans[row, 0])


@step
def form_queries(crowd: Crowd, persons: Persons, row: int, scratch: Scratch) -> None:
    """The person's own ALS vector, the mean of their friends', that of people with their attributes, and a mix."""
    queries, vectors, weight = scratch.queries, crowd.user_vectors, np.float32(0.5)
    for d in range(0, vectors.shape[1], LANES):
        store(queries, FRIENDS, d, 0)
    for place in range(at.PEERS):
        if scratch.peer_heaps[2, place] >= 0:
            friend, closeness = scratch.users[scratch.peer_heaps[2, place]], scratch.peer_keys[2, place]
            weight += closeness
            for d in range(0, vectors.shape[1], LANES):
                store(queries, FRIENDS, d, load(queries, FRIENDS, d) + load(vectors, friend, d) * closeness)
    for d in range(0, vectors.shape[1], LANES):
        own, friends = load(persons.vectors, row, d), load(queries, FRIENDS, d) / weight
        attributes = load(persons.attribute_vectors, row, d)
        store(queries, OWN, d, own)
        store(queries, FRIENDS, d, friends)
        store(queries, ATTRIBUTES, d, attributes)
        store(queries, ALL, d, own + (friends + attributes) * np.float32(0.2))


@helper
def _context_lift(counts: Ragged, row: int, overall: float, context: int, share: float) -> float:
    """The log of how many likes the row has in this context, over how many it would have if that did not matter."""
    place = lower_bound(counts.index, counts.spans[row, 0], counts.spans[row, 1], context)
    count = counts.value[place] if place < counts.spans[row, 1] and counts.index[place] == context else 0.0
    return np.log((count + PRIOR_LIKES) / (overall * share + PRIOR_LIKES))


@step
def describe(crowd: Crowd, catalogue: Catalogue, persons: Persons, row: int, count: int, scratch: Scratch) -> None:
    """Fills the first rows of `signals` for as many of `candidates`."""
    signals, person, profile, tallies, sums = (
        scratch.signals,
        scratch.person,
        scratch.profile,
        catalogue.tallies,
        scratch.sums,
    )
    features, facts, queries, vectors = catalogue.features, catalogue.feature_facts, scratch.queries, catalogue.vectors
    first, owned = persons.tastes.spans[row, 0], persons.tastes.spans[row, 1] - persons.tastes.spans[row, 0]
    likes = person[0, LIKES]
    thinning = np.log1p(likes / PRIOR_LIKES)
    decays = (
        2 ** (-crowd.now * at.TREND_RATES[0]),
        2 ** (-crowd.now * at.TREND_RATES[1]),
        2 ** (-crowd.now * at.TREND_RATES[2]),
    )
    for c in range(count):
        item = scratch.candidates[c]
        slot, place = scratch.item_slots[item], catalogue.places[item]
        for column in range(0, at.SIGNALS, LANES):
            store(signals, c, column, load(sums, slot, column) if column < at.PEER_SIGNALS else load(person, 0, column))
        if 0 < slot <= owned and len(persons.habits):
            store(signals, c, at.HABITS, load(persons.habits, first + slot - 1, 0))
        if place >= 0:
            for kind in range(3):
                signals[c, at.ALS + kind] = product(queries, kind, vectors, place)
                signals[c, at.EASE + kind] = scratch.head_scores[kind, place] if place < len(catalogue.ease) else 0

        unit = inverse_length(features, facts, item)
        for k in range(features.spans[item, 0], features.spans[item, 1]):
            feature = features.index[k]
            value = features.value[k] * facts[feature, WEIGHT] * unit
            signals[c, at.CONTENT] += value * profile[feature, SHARE] / (likes + ONE)
            signals[c, at.CONTENT_MATCH] += (
                value * (profile[feature, SHARE] - likes * facts[feature, USUAL]) / (likes + ONE)
            )
            signals[c, at.CONTENT_OF_LATE] += value * profile[feature, OF_LATE] / (person[0, LATE_LIKES] + ONE)
            signals[c, at.CONTENT_LIFT] += value * value * (profile[feature, LIFT] - thinning)

        people, fans = tallies[item, at.T_PEOPLE], max(tallies[item, at.T_FANS], 0)
        signals[c, at.FANS], signals[c, at.LIGHT_FANS] = fans, tallies[item, at.T_LIGHT]
        signals[c, at.QUALITY] = (tallies[item, at.T_STRENGTH] - people * catalogue.means[at.T_STRENGTH]) / (people + 4)
        signals[c, at.CONVERSION] = (tallies[item, at.T_LIKED] - people * catalogue.means[at.T_LIKED]) / (people + 10)
        signals[c, at.LOYALTY] = tallies[item, at.T_REPEATED] / (tallies[item, at.T_LIKED] + 4)
        signals[c, at.CROWD] = (tallies[item, at.T_ACTIVITY] - people * catalogue.means[at.T_ACTIVITY]) / (people + 2)
        signals[c, at.ITEM_AGE] = crowd.now - tallies[item, at.T_TIME] / people if people > 0.5 else 0
        for kind in range(3):
            signals[c, at.TREND_SLOW + kind] = max(tallies[item, at.T_TRENDS + kind], 0) * decays[kind]

        for context in persons.contexts[row]:
            if 0 <= context < len(catalogue.context_shares):
                share = catalogue.context_shares[context]
                if item < len(catalogue.item_contexts.spans):
                    signals[c, at.CONTEXT_ITEM] += _context_lift(catalogue.item_contexts, item, fans, context, share)
                for k in range(features.spans[item, 0], features.spans[item, 1]):
                    feature = features.index[k]
                    lift = _context_lift(catalogue.feature_contexts, feature, facts[feature, TOTAL], context, share)
                    signals[c, at.CONTEXT_FEATURES] += (features.value[k] * facts[feature, WEIGHT] * unit) ** 2 * lift
