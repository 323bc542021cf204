"""Item-to-item weights for the whole catalogue: each item is regressed on those that share the most fans with it.

This is EASE (Steck, WWW 2019) with one small system an item in place of one inverse, and with no negative weight.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from kithrec.core.scorer import Reason
from kithrec.data import validate
from kithrec.data.dataset import Dataset
from kithrec.kernels.jit import Array, kernel
from kithrec.kernels.lanes import LANES, load, prefetch, store
from kithrec.kernels.runner import cut, run
from kithrec.models.ensemble.shared.histories import MAX_FITTED, sampled_users
from kithrec.models.ensemble.shared.products import largest_entries, top_products
from kithrec.models.ensemble.shared.state import FANS, Edit, Shared
from kithrec.models.ensemble.signal import TASTE, Column, Person, Signal, Source, cited, values_for
from kithrec.models.ensemble.tally import ONE, STEPS, ZERO, Tally, add, entries, select, size_of
from kithrec.models.ensemble.views import Sparse
from kithrec.models.ensemble.workspace import ALL, MAX_SEEDS, Work, borrow_sums, lateness, propose_best

DISLIKES = Source("dislikes", "it is unlike what you disliked", "it is like what you disliked")

# These were tuned for nDCG on film, music, review and check-in data.
NEIGHBOURS = 128  # The items that one item is regressed on, at most.
NEIGHBOURS_A_FAN = 6
GRAM_ROW = 384  # The co-occurrences that are kept for each item.
HEAVY_USERS = -0.3  # The power of a user's activity by which their likes count.
OWN_PENALTY = 1.5  # Times the item's own sum of squares.
FLAT_PENALTY = 9.0  # Times the root of the mean of those sums.
SWEEPS = 6
MIN_ROW = 8
MAX_WEIGHTS = 320  # From one item.
PROPOSED = 80
SMALL = 20_000  # Up to this many likes, an item with one fan is covered too.
BESTSELLERS = 0.3  # The power of an item's popularity by which it counts as less similar.
SIMILARITY = 0.25  # Its share of the similarity of items.

MAX_FANS = 2048  # These two bound the time of a fit: the fans that are read for an item, and the likes of each.
MAX_LIKES = 512
MAX_ENTRIES = 40_000_000  # Of co-occurrences, which bounds its memory.
PROPOSAL_WEIGHTS = np.array([[2, 1, 1, 0, 0, 0, 0, 0]], np.float32)  # What each column counts in proposing.
STEP_FADING = np.float32(0.7)


@dataclass
class ItemWeights(Signal):
    name = "item weights"
    columns: ClassVar = {
        "from likes": Column(TASTE, relative=1.2),
        "from late likes": Column(TASTE),
        "from the last few likes": Column(TASTE),
        "from dislikes": Column(DISLIKES, relative=-0.1, one_way=True),
    }

    weights: Sparse  # From each item to those that it predicts.

    @classmethod
    def fit(cls, data: Dataset, shared: Shared) -> Self:
        likes = sampled_users(shared.interactions.only("strength"))
        likes = likes.piecewise(lambda rows: rows.filter(rows["strength"] > 0))
        shares = (likes.sizes + 10.0) ** HEAVY_USERS
        shares *= len(likes.index) / max(float(shares @ likes.sizes), 1e-9)
        likes = likes.only(value=likes["strength"] * shares.astype(np.float32).repeat(likes.sizes))
        fans = likes.transposed(len(data.items))
        covered = fans.sizes > (len(likes.index) > SMALL)
        covered[np.argsort(-fans.sizes, kind="stable")[shared.config.ease_items or len(fans) :]] = False
        squares = np.zeros(len(fans), np.float32)
        np.add.at(squares, likes.index, likes.value**2)
        typical = squares[covered].mean() if covered.any() else 0
        diagonal = ((1 + OWN_PENALTY) * squares + FLAT_PENALTY * np.sqrt(typical) + 1).astype(np.float32)
        appeal = covered / np.sqrt(diagonal)
        quotas = covered * np.minimum(NEIGHBOURS_A_FAN * fans.sizes + MIN_ROW, GRAM_ROW)
        quotas = np.ceil(quotas * min(1, MAX_ENTRIES / max(quotas.sum(), 1))).astype(np.int64)
        gram = top_products(fans, likes, appeal, quotas, MAX_FANS, MAX_LIKES)
        # Items that share a fan share neighbours too, whose rows then stay in the cache.
        order = np.flatnonzero(covered)
        order = order[np.argsort(fans.index[fans.spans[order, 0]], kind="stable")]
        del likes, fans
        weights = np.zeros(len(gram.index), np.float32)
        system = (gram.spans, gram.index, gram.value, diagonal, NEIGHBOURS, SWEEPS)
        run(_regress, cut(gram.sizes[order] ** 2 + 1, 1_000_000), order, *system, weights)
        return cls(largest_entries(gram.only(value=weights).filter(weights > 0).transposed(len(gram)), MAX_WEIGHTS))

    @classmethod
    def memory(cls, data: Dataset) -> float:
        rows = len(data.history.index)
        products = min(MAX_ENTRIES, GRAM_ROW * len(data.items), 2 * NEIGHBOURS_A_FAN * rows)
        return 24.0 * min(rows, MAX_FITTED) + 20 * products

    def fold_in(self, data: Dataset, shared: Shared, edit: Edit) -> None:
        self.weights.grow(len(data.items))

    def check(self, data: Dataset, shared: Shared) -> None:
        validate.rows(self.weights, len(data.items), len(data.items), "value")

    def read(self, work: Work, row: int, tally: Tally) -> None:
        own = work.people.interactions
        weights = self.weights
        lanes = work.scratch.lanes
        used = tally.used[0]
        store(lanes, 0, 0, 0)
        last_few = ONE
        for seed in range(min(size_of(own.spans, row), MAX_SEEDS)):
            k = own.spans[row, 0] + seed
            lanes[0, 0] = max(own.strength[k], ZERO)
            lanes[0, 1] = lanes[0, 0] * lateness(seed)
            lanes[0, 2] = lanes[0, 0] * last_few
            lanes[0, 3] = max(-own.strength[k], ZERO)
            last_few = last_few * STEP_FADING if seed < 32 else ZERO
            shares = load(lanes, 0, 0)
            for entry in entries(weights.spans, own.index[k], ALL):
                used = add(tally, used, weights.index[entry], shares * weights.value[entry])
        tally.used[0] = used
        propose_best(work.scratch, tally, PROPOSAL_WEIGHTS, PROPOSED)

    def describe(self, work: Work, row: int, tally: Tally, count: int, column: int) -> None:
        borrow_sums(work, tally, count, column, False)  # It has no weights of its own until the next fit.

    def evidence(self, person: Person, item: int, source: Source) -> Reason | None:
        own = person.interactions
        strengths = own["strength"][:MAX_SEEDS] * (1 if source == TASTE else -1)
        items = cited(own.index, strengths * values_for(self.weights, own.index[:MAX_SEEDS], item))
        phrase = "it goes with {items}" if source == TASTE else "it is like {items}"
        return Reason(source.name, 0, phrase, items) if items else None

    def similar(self, data: Dataset, shared: Shared, item: int) -> tuple[Array, Array]:
        span = self.weights.span(item)
        items = self.weights.index[span]
        weights = self.weights.value[span] / (shared.counts[items, FANS] + 1) ** BESTSELLERS
        return items, SIMILARITY * weights / weights.max(initial=1e-9)


@kernel
def _regress(
    start: int, stop: int, items: Array, spans: Array, index: Array, gram: Array, diagonal: Array, most: int,
    sweeps: int, out: Array,
) -> None:  # fmt: skip
    """For each item j, the w ≥ 0 that minimises ½ wᵀAw − wᵀ gram(j), by coordinate descent.

    A is `gram` among the item's nearest others, with `diagonal` on its diagonal. Place `most` is for all the rest.
    """
    places = np.full(len(spans), most, np.int32)
    system = np.zeros((most + 1, (most + LANES) // LANES * LANES), np.float32)
    residual = np.zeros((1, system.shape[1]), np.float32)
    keys = np.empty(len(spans), np.float32)
    chosen = np.empty(most, np.int32)
    histogram = np.empty(STEPS, np.int32)
    for turn in range(start, stop):
        item = items[turn]
        first = spans[item, 0]
        for place in range(size_of(spans, item)):
            other = index[first + place]
            keys[place] = gram[first + place] / np.sqrt(diagonal[other]) * (other != item)
        count = select(keys, size_of(spans, item), most, histogram, chosen)
        for a in range(count):
            places[index[first + chosen[a]]] = a
            residual[0, a] = gram[first + chosen[a]]
            for b in range(0, count, LANES):
                store(system, a, b, 0)
        for a in range(np.uint64(count)):
            ahead: int = min(np.int64(a) + 2, count - 1)
            coming = spans[index[first + chosen[ahead]], 0]
            for line in range(0, 64, 16):
                prefetch(index, coming + line)
                prefetch(gram, coming + line)
            for k in entries(spans, index[first + chosen[a]], ALL):
                system[a, np.uint32(places[np.uint32(index[k])])] = gram[k]
        for a in range(np.uint64(count)):
            for b in range(a):
                system[a, b] = system[b, a] = max(system[a, b], system[b, a])
            system[a, a] = diagonal[index[first + chosen[a]]]
        for _ in range(sweeps):
            for a in range(count):
                change = max(residual[0, a] / system[a, a], -out[first + chosen[a]])
                out[first + chosen[a]] += change
                for b in range(0, count if change else 0, LANES):
                    store(residual, 0, b, load(residual, 0, b) - load(system, a, b) * change)
        for a in range(count):
            places[index[first + chosen[a]]] = most
