"""The fitted ensemble."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kithrec.core.factors import damped_cosines
from kithrec.core.scorer import FEATURES, FRIENDS, HISTORY, Eligible, Lists, Pairs, People, Reason, Request, Scorer
from kithrec.data.arrays import rows_of
from kithrec.data.changes import Changes
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array
from kithrec.models.bayes import Posterior
from kithrec.models.ensemble.explainer import Explainer
from kithrec.models.ensemble.network import Network
from kithrec.models.ensemble.passes import Aligned, Signals
from kithrec.models.ensemble.queries import distinct_situations

BATCH = 8192
NO_RANKER: Any = None  # Stands in a model whose file holds none, until it is learned.


@dataclass
class Ranker:
    signals: Signals
    network: Network
    repeating: Network | None  # For lists that keep seen items, where people do come back to them.

    def weights(self, keep_seen: bool = False) -> Aligned:
        return self._aligned[-1 if keep_seen else 0]

    def check(self, data: Dataset) -> None:
        self.signals.check(data)
        for network in filter(None, (self.network, self.repeating)):
            network.check()

    def scores(self, data: Dataset, people: People, pairs: Pairs, keep_seen: bool) -> Array:
        """Two rows: the pairs' scores, and their log-odds."""
        if len(people) == 1 and len(pairs.item) and not np.count_nonzero(pairs.context != pairs.context[0]):
            asked = Rows.single(pairs.item.astype(np.int32))  # The usual request.
            answers = self.signals.run(data, self.weights(keep_seen), people, pairs.context[:1], keep_seen, asked=asked)
            return np.array([answers.asked.value, answers.log_odds])
        firsts, situation = distinct_situations(pairs.person, pairs.context)
        out = np.empty((2, len(situation)), np.float32)
        everyone = Rows.group(situation, len(firsts), pairs.item, {"pair": np.arange(len(situation))})
        for start in range(0, len(firsts), BATCH):
            batch = np.arange(start, min(start + BATCH, len(firsts)))
            some = people.select(pairs.person[firsts[batch]])
            contexts = pairs.context[firsts[batch]]
            asked = everyone.select(batch).packed()
            answers = self.signals.run(data, self.weights(keep_seen), some, contexts, keep_seen, asked=asked)
            out[:, asked["pair"]] = answers.asked.value, answers.log_odds
        return out

    @cached_property
    def _aligned(self) -> list[Aligned]:
        return [self.signals.aligned(network) for network in (self.network, self.repeating) if network]


@dataclass
class Blend(Scorer):
    """The ranker orders lists, and the rater predicts ratings."""

    reads_all = True
    logits = True
    sources = (HISTORY, FRIENDS, FEATURES)

    rater: Posterior | None
    ranker: Ranker = NO_RANKER

    def predicts_ratings(self) -> bool:
        return self.rater is not None

    def predict(self, data: Dataset, people: People, pairs: Pairs) -> dict[str, Array]:
        return self.rater.predict(data, people, pairs) if self.rater else super().predict(data, people, pairs)

    def score(self, data: Dataset, people: People, pairs: Pairs) -> Array:
        return self.ranker.scores(data, people, pairs, False)[0]

    def log_odds(self, data: Dataset, people: People, pairs: Pairs, request: Request) -> Array:
        return self.ranker.scores(data, people, pairs, request.keep_seen)[1]

    def rank(self, data: Dataset, people: People, request: Request, eligible: Eligible, n: int) -> Lists:
        lists = Lists.empty(len(people), n)
        contexts = request.context[None].repeat(len(people), axis=0)
        weights = self.ranker.weights(request.keep_seen)
        self.ranker.signals.run(data, weights, people, contexts, request.keep_seen, listing=(eligible, lists))
        return lists

    def fold_in(self, data: Dataset, changes: Changes) -> None:
        self.ranker.signals.fold_in(data, changes)
        if self.rater:
            self.rater.fold_in(data, changes)

    def check(self, data: Dataset) -> None:
        self.ranker.check(data)
        if self.rater:
            self.rater.check(data)

    def explain(self, data: Dataset, person: People, item: int, request: Request) -> list[Reason]:
        return self.explain_each(data, person, [item], request)[0]

    def explain_each(self, data: Dataset, person: People, items: list[int], request: Request) -> list[list[Reason]]:
        return Explainer(self.ranker.signals, self.ranker.weights(request.keep_seen), data, person, request).reasons(
            items
        )

    def similarities(self, data: Dataset, side: str, code: int) -> Array | None:
        """For items, the sum of what the signals say."""
        signals = self.ranker.signals
        if side == "user":
            return damped_cosines(signals.shared.factors.users, code)
        similarities = np.zeros(len(data.items), np.float32)
        for signal in signals.states.values():
            if found := signal.similar(data, signals.shared, code):
                np.add.at(similarities, found[0], found[1].astype(np.float32))
        return similarities / max(similarities.max(), 1) if similarities.any() else None

    def vectors(self, data: Dataset, side: str) -> Array:
        """Those of ALS. A new item's is a mix of its analogues'."""
        shared = self.ranker.signals.shared
        if side == "user":
            return shared.factors.users
        vectors = rows_of(shared.factors.items, shared.factors.places)
        lacking = np.flatnonzero(shared.factors.places < 0)
        vectors[lacking] = shared.content.analogues.select(lacking).times("value", vectors)
        return vectors
