"""What differs between questions: how the best items or users for each asker are found, and explained."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from kithrec.core.boosts import with_boost
from kithrec.core.reasons import STARTING_POINT, Wording
from kithrec.core.scorer import HISTORY, Eligible, Lists, Pairs, People, Reason, Request, Scorer
from kithrec.core.similarity import taste_weights
from kithrec.data.arrays import pair_keys
from kithrec.data.dataset import Dataset
from kithrec.data.meaning import negative_actions
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array
from kithrec.kernels.top import top_of_scores

PLACES = 1 << 21  # The most places of lists that are worked on at a time.
DEEPER = 8  # How many times as far each further look down a list goes.
SORTED_SHARE = 4  # To list one in so many scores or more, sorting them is quicker than a heap.
MAX_ENTRANTS = 1_000  # How many boosted items a model with a shortlist scores beside it, for each person.


class Ranker:
    """Ranks for some askers, who are numbered from 0. Filters, paging, diversity and caps are applied around it.

    `lifts` are None, or the log of a factor on the odds of each thing that can be listed.
    """

    data: Dataset
    why_banned: str  # Why a list is empty if all that is left is banned.
    why_none: str = "there is nothing to list"  # Why it is empty even so.
    unknown: Sequence[str] = ()  # Ids to list that the model lacks.

    @property
    def basis(self) -> Array:
        """For each asker, the place in BASES of what their list rests on."""
        raise NotImplementedError

    @property
    def longest(self) -> int:
        """How long a list can be, where that is asked for."""
        return len(self.data.items)

    def banned(self, askers: Array) -> Rows:
        """What each of them must not be given, sorted."""
        raise NotImplementedError

    def top(self, askers: Array, eligible: Eligible, n: int, lifts: Array | None) -> Lists:
        """The n best for each of them. A longer list starts with the shorter one."""
        raise NotImplementedError

    def explain(self, asker: int, listed: list[int], lifts: Array | None) -> list[list[Reason]]:
        """The parts of each one's score."""
        raise NotImplementedError

    def wording(self, asker: int) -> Wording:
        return Wording(self.data)

    def predictions(self, askers: Array, listed: Array) -> Array | None:
        """The rating to expect for each pair, where there is one."""
        return None


@dataclass
class ItemRanker(Ranker):
    """A model's own lists of items for people."""

    data: Dataset
    scorer: Scorer
    request: Request
    people: People

    why_banned = "every item that is left has been seen. keep_seen lists those too"

    @cached_property
    def basis(self) -> Array:
        return self.scorer.basis(self.data, self.people)

    def banned(self, askers: Array) -> Rows:
        history = self.some(askers).history
        if self.request.keep_seen:
            negative = negative_actions(self.data)
            return _turned_down(history.packed(), negative) if negative else Rows.empty(len(askers))
        if "action" not in history:
            return history.only()
        history = history.only("action", *history.columns.keys() & {"rating"}).packed()
        return history.only().filter(self.data.is_seen(history))

    def top(self, askers: Array, eligible: Eligible, n: int, lifts: Array | None) -> Lists:
        people = self.some(askers)
        if lifts is None:
            return self.scorer.rank(self.data, people, self.request, eligible, n)
        highest = lifts.max(where=eligible.allowed, initial=-np.inf, keepdims=True).clip(lifts.min())
        entrants = self._best_entrants(people, eligible, n, lifts)

        def attempt(some: Array, depth: int) -> tuple[Lists, Array]:
            """A list is done once no item further down could reach it, even with the highest lift."""
            theirs = Eligible(eligible.allowed, eligible.banned.select(some))
            plain = self.scorer.rank(self.data, people.select(some), self.request, theirs, depth)
            best = _best(plain.items, self.lifted(plain.scores, lifts[plain.items]), n)
            best = _merged(best, Lists(entrants.items[some], entrants.scores[some]))
            reach = self.lifted(plain.scores[:, -1], highest)
            return best, (plain.items[:, -1] >= 0) & (reach >= best.scores[:, -1])

        return deepening(attempt, len(askers), n, len(self.data.items))

    def explain(self, asker: int, listed: list[int], lifts: Array | None) -> list[list[Reason]]:
        person = self.some(np.array([asker]))
        explained = self.scorer.explain_each(self.data, person, listed, self.request)
        explained = [[_not_citing(item, part) for part in parts] for item, parts in zip(listed, explained, strict=True)]
        if lifts is None or not listed:
            return explained
        entering = np.isin(listed, self._entrants(lifts))
        uncapped = np.where(entering, self.uncapped(person, np.array(listed))[0], -np.inf).tolist()
        return [
            with_boost(_raised_to(score, parts), float(lifts[item]), self.lifted)
            for item, parts, score in zip(listed, explained, uncapped, strict=True)
        ]

    def wording(self, asker: int) -> Wording:
        person = self.some(np.array([asker]))
        basis = HISTORY if person.history.sizes[0] else self.basis[asker]
        return Wording(self.data, basis, lambda: taste_weights(self.data, self.scorer, person)[0])

    def predictions(self, askers: Array, listed: Array) -> Array | None:
        if not self.scorer.predicts_ratings():
            return None
        pairs = Pairs.of(askers, listed, self.request.context)
        pairs.level = 0
        return self.scorer.predict(self.data, self.people, pairs)["prediction"]

    def lifted(self, scores: Array, lifts: Array) -> Array:
        return self.scorer.lifted(self.data, scores, lifts)

    def uncapped(self, people: People, items: Array) -> Array:
        """People × items: the scores as if each item were on each person's shortlist."""
        person = np.arange(len(people)).repeat(len(items))
        pairs = Pairs.of(person, items[None].repeat(len(people), axis=0).ravel(), self.request.context)
        score = partial(self.scorer.log_odds, request=self.request) if self.scorer.logits else self.scorer.score
        return score(self.data, people, pairs).reshape(len(people), len(items))

    def some(self, askers: Array) -> People:
        return self.people if len(askers) == len(self.people) else self.people.select(askers)

    def _entrants(self, lifts: Array) -> Array:
        """The lifted items that need not be on a shortlist: of very many, those with the most users times factor."""
        if not self.scorer.logits:
            return np.empty(0, np.int32)
        lifted = np.flatnonzero((lifts > 0) & self.data.items.available).astype(np.int32)
        if len(lifted) <= MAX_ENTRANTS:
            return lifted
        promise = lifts[lifted] + np.log1p(self.data.raters.select(lifted).sizes)
        return lifted[np.argsort(-promise, kind="stable")[:MAX_ENTRANTS]]

    def _best_entrants(self, people: People, eligible: Eligible, n: int, lifts: Array) -> Lists:
        entrants = self._entrants(lifts)
        lists = Lists.empty(len(people), n)
        entrants = entrants[eligible.allowed[entrants]]
        for some in _batches(np.arange(len(people)), len(entrants)) if len(entrants) else ():
            scores = self.lifted(self.uncapped(people.select(some), entrants), lifts[entrants])
            banned = eligible.banned.select(some).packed()
            keys = pair_keys(np.arange(len(some))[:, None], entrants)
            scores[np.isin(keys, pair_keys(banned.owners(), banned.index))] = -np.inf
            best = _best(np.broadcast_to(entrants, scores.shape), scores, n)
            lists.items[some] = best.items
            lists.scores[some] = best.scores
        return lists


@dataclass
class ScoreRanker(Ranker):
    """For one asker whose scores are all at hand.

    Attributes:
        data: The model's data.
        scores: One for each of `among`. Of equal ones, the earlier wins.
        among: The codes that can be listed. None is all of them, in order.
        rests_on: A place in BASES.
        parts: Gives the parts of the score of each of some codes.
        left_out: The sorted codes that are banned.
        lifted: What a lift makes of a score. Log-odds just add it.
        speech: How reasons are put, if not plainly.
    """

    data: Dataset
    scores: Array
    among: Array | None
    rests_on: int
    parts: Callable[[list[int]], list[list[Reason]]]
    left_out: Array = field(default_factory=lambda: np.empty(0, np.int32))
    lifted: Callable[[Array, Array], Array] = np.add
    speech: Wording | None = None
    why_banned: str = ""
    why_none: str = Ranker.why_none
    unknown: Sequence[str] = ()

    @property
    def basis(self) -> Array:
        return np.array([self.rests_on], np.uint8)

    @property
    def longest(self) -> int:
        return max(len(self.scores), 1)

    def banned(self, askers: Array) -> Rows:
        return Rows.single(self.left_out)

    def top(self, askers: Array, eligible: Eligible, n: int, lifts: Array | None) -> Lists:
        scores = self.scores
        allowed = eligible.allowed
        banned = eligible.banned.packed()
        if self.among is not None:  # The kernel then sees places in `among`, so it cannot look for banned codes.
            allowed = allowed[self.among]
            if len(banned.index):
                allowed &= ~np.isin(self.among, banned.index)
            banned = Rows.empty(1)
        if lifts is not None:
            scores = self.lifted(scores, lifts if self.among is None else lifts[self.among])
        lists = Lists.empty(1, n)
        table = scores.astype(np.float32, copy=False)[None]
        if self.among is not None and SORTED_SHARE * n >= len(scores):
            order = _descending(table[0])
            order = order[allowed[order]][:n]
            lists.items[0, : len(order)] = self.among[order]
            lists.scores[0, : len(order)] = table[0, order]
            return lists
        top_of_scores(table, allowed, banned.spans, banned.index, lists.items, lists.scores)
        if self.among is not None:
            listed = lists.items >= 0
            lists.items[listed] = self.among[lists.items[listed]]
        return lists

    def explain(self, asker: int, listed: list[int], lifts: Array | None) -> list[list[Reason]]:
        explained = self.parts(listed)
        if lifts is None:
            return explained
        return [
            with_boost(parts, float(lifts[code]), self.lifted) for code, parts in zip(listed, explained, strict=True)
        ]

    def wording(self, asker: int) -> Wording:
        return self.speech or Wording(self.data)


def deepening(attempt: Callable[[Array, int], tuple[Lists, Array]], count: int, n: int, most: int) -> Lists:
    """Lists of n for `count` askers, made from ever longer rankings of up to `most`.

    `attempt(askers, depth)` gives their lists, and a mask of those that a longer ranking could change.
    """
    lists = Lists.empty(count, n)
    pending = np.arange(count)
    depth = n
    while len(pending):
        depth = min(depth * DEEPER, most)
        unfinished = []
        for some in _batches(pending, depth):
            found, could_change = attempt(some, depth)
            lists.items[some] = found.items
            lists.scores[some] = found.scores
            unfinished.append(some[could_change & (depth < most)])
        pending = np.concatenate(unfinished)
    return lists


def _descending(scores: Array) -> Array:
    """A stable order. Without ties any sort gives that, and NumPy's unstable one is several times quicker."""
    order = (-scores).argsort()
    ordered = scores[order]
    return (-scores).argsort(kind="stable") if np.count_nonzero(ordered[1:] == ordered[:-1]) else order


def _turned_down(history: Rows, negative: list[int]) -> Rows:
    """The items whose last row is a negative action, such as a dislike or a refund."""
    pairs = pair_keys(history.owners(), history.index)
    order = np.lexsort((np.nan_to_num(history["time"]), pairs)) if "time" in history else np.arange(len(pairs))
    is_last = np.diff(pairs, append=-1) != 0
    return history.only().filter(is_last & np.isin(history["action"][order], negative))


def _batches(askers: Array, width: int) -> list[Array]:
    return np.array_split(askers, min(len(askers), 1 + len(askers) * width // PLACES))


def _best(items: Array, scores: Array, n: int) -> Lists:
    """The n highest of each row, with ties by code. A score of -inf is no entry."""
    order = np.lexsort((items, -scores))[:, :n]
    lists = Lists.empty(len(items), n)
    width = order.shape[1]
    lists.scores[:, :width] = np.take_along_axis(scores, order, 1)
    lists.items[:, :width] = np.take_along_axis(items, order, 1)
    lists.items[np.isneginf(lists.scores)] = -1
    return lists


def _merged(first: Lists, second: Lists) -> Lists:
    """The best of two lists of one length. An item that is in both has its higher score."""
    items, scores = np.hstack((first.items, second.items)), np.hstack((first.scores, second.scores))
    by_item = np.lexsort((-scores, items))
    items, scores = np.take_along_axis(items, by_item, 1), np.take_along_axis(scores, by_item, 1)
    scores[:, 1:][items[:, 1:] == items[:, :-1]] = -np.inf
    return _best(items, scores, first.items.shape[1])


def _not_citing(item: int, part: Reason) -> Reason:
    """A seen item may count toward its own score, but to say that it goes with itself helps nobody."""
    if item not in part.items or "{items}" not in part.phrase:
        return part
    others = [each for each in part.items if each != item]
    return replace(part, items=others, phrase=part.phrase if others else "you have met it before")


def _raised_to(score: float, parts: list[Reason]) -> list[Reason]:
    """The parts, with a baseline that makes them add up to at least this score."""
    if score <= sum(part.contribution for part in parts):
        return parts
    others = [part for part in parts if part.source != "baseline"]
    return [*others, Reason("baseline", score - sum(part.contribution for part in others), STARTING_POINT)]
