"""The columns and the bundles of arrays that the blend's kernels share."""

from typing import NamedTuple, cast

import numba

from kithrec.kernels.jit import OPTIONS, Array, F

# The signals of a person and an item. The first sixteen are sums over peers, and the last eight of those fade with age.
KIN, KIN_CLOSE, KIN_RARE, FRIENDS, FOLLOWERS, FRIENDS_ALIKE, FRIENDS_CLOSE, CIRCLE = range(8)
KIN_OF_LATE, CIRCLE_ALIKE, FRIENDS_SPARING, KIN_LATELY, FRIENDS_LATELY, FRIENDS_NOW, CIRCLE_LATELY, KIN_NOW = range(
    8, 16
)
EASE, EASE_OF_LATE, DISLIKED, ALS, ALS_FRIENDS, ALS_ATTRIBUTES, CONTENT, CONTENT_LIFT = range(16, 24)
CONTENT_OF_LATE, CONTEXT_ITEM, CONTEXT_FEATURES, FANS, QUALITY, TREND_SLOW, TREND, TREND_FAST = range(24, 32)
CROWD, CONVERSION, LOYALTY, ITEM_AGE, NICHE, LIGHT_FANS, CONTENT_MATCH, SPARE = range(32, 40)
ACTIVITY, TRUSTING, TRUSTED, MAINSTREAM, ABSENCE, KIN_BEST, SPARE2, ONE = range(40, 48)
HABITS = 48  # Eight columns on what the person did with this very item.
PEER_SIGNALS, SIGNALS = 16, 56

# What is summed for each item over the people who met it.
T_PEOPLE, T_FANS, T_STRENGTH, T_LIKED, T_REPEATED, T_ACTIVITY, T_LIGHT, T_TIME, T_TRENDS = range(9)
TREND_RATES = (0.25, 1.0, 4.0)  # Half-lives in each unit of time.

# How much of a long row is read.
MOST_SEEDS = 256  # Of the person's own items.
MOST_RATERS = 8192  # Over all of those items.
MOST_LINKS = 128
MOST_SECOND_LINKS = 48
MOST_PEER_ITEMS = 256
PEERS = 96  # From each way of finding them.
PEER_WAYS = 4
QUOTA = 48  # Candidates from each way of finding them.
MOST_CANDIDATES = 1024
HIDDEN = 32


class Ragged(NamedTuple):
    spans: Array
    index: Array
    value: Array


class Crowd(NamedTuple):
    """What everybody did. Times are in units of the model's own, and `now` is in the same."""

    tastes: Ragged  # By user, strongest first.
    times: Array  # Of each taste.
    raters: Ragged  # By item. The values are ratings, or there are none.
    trusts: Ragged
    trusters: Ragged
    user_vectors: Array
    liked: float
    now: float


class Catalogue(NamedTuple):
    """What is known of the items."""

    tallies: Array
    head: Array  # The most liked items, which have vectors. The first of them also have a row of `ease`.
    places: Array
    vectors: Array
    ease: Array
    leaders: Array  # Candidates for everybody.
    features: Ragged
    feature_facts: Array  # Each feature's weight, its mean among likes, and its total among likes.
    showcases: Ragged  # The most liked items of each feature, and then of each context value.
    arrivals: Ragged  # The new items of each feature.
    item_contexts: Ragged  # Likes by item and context value.
    feature_contexts: Ragged
    context_shares: Array
    means: Array  # Of the tallies, for each person who met an item.
    new_every: int


class Persons(NamedTuple):
    """Those being served."""

    tastes: Ragged  # Strongest first.
    ages: Array
    seen: Array
    habits: Array  # Eight columns for each taste, or no rows.
    trusts: Ragged
    trusters: Ragged
    codes: Array
    vectors: Array
    attribute_vectors: Array
    contexts: Array


class Network(NamedTuple):
    """score = linear · x + output · max(0, hiddenᵀ x), over the inputs x that are `used`."""

    scales: Array  # One row, with a factor for each signal.
    used: Array
    linear: Array
    hidden: Array
    output: Array


class Scratch(NamedTuple):
    """One thread's working memory. A slot is a row of a compact table; slot 0 stands for all that were not met.

    Slots and the profile are zero between persons, and are cleared by retracing what was touched.
    """

    user_slots: Array
    users: Array
    ties: Array
    item_slots: Array
    items: Array
    sums: Array
    listed: Array
    kept: Array
    profile: Array
    profiled: Array
    head_scores: Array
    queries: Array
    peer_heaps: Array
    peer_keys: Array
    heaps: Array
    keys: Array
    shares: Array
    person: Array
    candidates: Array
    signals: Array
    best: Array
    inputs: Array
    scores: Array
    counts: Array  # How much of the tables is in use.


USERS, ITEMS, FEATURES, CANDIDATES, STANDING = range(5)
SHORTLISTED, LIFTED = 1, 2


class Samples(NamedTuple):
    """Room for every candidate of each person, for training."""

    items: Array
    scores: Array
    seen: Array
    signals: Array
    best: Array


def step(function: F) -> F:
    """A stage that only kernels call. It allocates nothing, so it need not count references to its many arrays."""
    return cast(F, numba.njit(no_cpython_wrapper=True, _nrt=False, **OPTIONS)(function))
