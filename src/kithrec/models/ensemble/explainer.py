"""Splits a score into one part for each source, and finds the words for each part."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from kithrec.core.reasons import STARTING_POINT
from kithrec.core.scorer import People, Reason, Request
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.data.tables.actions import Sense, sense_of
from kithrec.kernels.jit import Array
from kithrec.models.ensemble.network import contributions
from kithrec.models.ensemble.passes import Aligned, Signals
from kithrec.models.ensemble.shared.state import PEOPLE
from kithrec.models.ensemble.signal import CONTENT, FRIENDS, POPULARITY, TASTE, Person, Source

NEW = Source("new", "it is new here", "nobody has tried it yet")
VERBS = {Sense.VIEW: "viewed", Sense.CLICK: "viewed", Sense.LIKE: "liked", Sense.PURCHASE: "bought"}
MIN_FRIENDS = 3  # To speak of fewer people is as good as naming them.
MIN_SHARE = 0.2  # Of a source's part, that a signal must give before its evidence is cited.


class Part(NamedTuple):
    """What one column adds to a score."""

    source: str
    signal: str
    amount: float


Parts: TypeAlias = list[Part]


def _total(parts: Parts) -> float:
    return sum(part.amount for part in parts)


def parts_by_column(signals: Signals, network: Aligned, traits: Array, inputs: Array) -> Array:
    """What each column adds to each row's score, over an ordinarily popular item that nothing else speaks for."""
    count = len(signals.columns)
    width = len(network.usual) // 2
    impersonal = np.zeros((2, width), bool)
    impersonal[:, :count] = [not column.source.personal for column in signals.columns.values()]
    origin = (network.usual * impersonal.ravel()).astype(np.float64)
    parts = contributions(network.weights, traits, origin, inputs.astype(np.float64))
    return parts[:, :count] + parts[:, width : width + count]


class Explainer:
    """Finds what speaks for items in one person's list."""

    def __init__(self, signals: Signals, network: Aligned, data: Dataset, people: People, request: Request) -> None:
        self.signals = signals
        self.network = network
        interactions, events, vectors = signals.shared.histories(data, people)
        self.person = Person(data, signals.shared, people, request, interactions.packed(), events.packed(), vectors[0])
        columns = zip(signals.columns.values(), signals.owners, strict=True)
        self.origins = [(column.source.name, signal.name) for column, signal in columns]
        self._verbs: dict[int, str] = {}  # The reasons of one list cite the same few items again and again.

    def reasons(self, items: list[int]) -> list[list[Reason]]:
        """For each item, parts that add up to its score."""
        person = self.person
        request = self.person.request
        asked = Rows.single(np.array(items, np.int32))
        answers = self.signals.run(
            person.data,
            self.network,
            person.people,
            request.context[None],
            request.keep_seen,
            asked=asked,
            with_inputs=True,
        )
        parts = parts_by_column(self.signals, self.network, answers.traits[0], answers.inputs)
        rows = zip(items, parts.tolist(), answers.asked.value.tolist(), answers.log_odds.tolist(), strict=True)
        return [self._reasons(*row) for row in rows]

    def _by_source(self, item: int, parts: Parts) -> dict[str, Parts]:
        """The parts under the source by which each is explained."""
        has_likes = len(self.person.likes.index) > 0
        if not self.person.shared.counts[item, PEOPLE]:  # All that is known of it follows from what it is made of.
            return {(CONTENT if has_likes else NEW).name: parts}
        sources = defaultdict[str, Parts](list)
        for part in parts:
            sources[part.source].append(part)
        popularity = sources[POPULARITY.name]
        if _total(popularity) > 0 and (found := self._evidence(item, POPULARITY, popularity)):
            moved = sources.pop(POPULARITY.name)
            sources[found.source] += moved
        if self._friends_are_exposed and not self._evidence(item, FRIENDS, parts):
            sources[(TASTE if has_likes else POPULARITY).name] += sources.pop(FRIENDS.name, [])
        return sources

    def _reasons(self, item: int, amounts: list[float], score: float, log_odds: float) -> list[Reason]:
        parts = [Part(*origin, amount) for origin, amount in zip(self.origins, amounts, strict=True) if amount]
        sources = self._by_source(item, parts)
        reasons = [self._reason(item, each, sources[name]) for name, each in self._sources.items() if sources.get(name)]
        if score > log_odds + 1e-4 and self.person.shared.is_new(item):
            reasons.append(Reason(NEW.name, score - log_odds, NEW.favour))
        phrase = STARTING_POINT if score > log_odds - 1e-4 else "it is not on your shortlist"
        return [*reasons, Reason("baseline", score - sum(reason.contribution for reason in reasons), phrase)]

    def _reason(self, item: int, source: Source, parts: Parts) -> Reason:
        total = _total(parts)
        found = self._evidence(item, source, parts) if (total < 0) == (source.name == "dislikes") else None
        if not found:
            return Reason(source.name, total, source.favour if total > 0 else source.against)
        return self._with_verb(replace(found, contribution=total))

    def _evidence(self, item: int, source: Source, parts: Parts) -> Reason | None:
        """That of the signal which gives the most of the parts, among those that have any."""
        sign = math.copysign(1, _total(parts))
        by_signal = defaultdict[str, float](float)
        for part in parts:
            if part.source == source.name:
                by_signal[part.signal] += sign * part.amount
        for name in sorted(by_signal, key=by_signal.__getitem__, reverse=True):
            matters = by_signal[name] >= MIN_SHARE * max(by_signal.values()) or source == FRIENDS
            if matters and (found := self.signals.states[name].evidence(self.person, item, source)):
                return found
        return None

    def _with_verb(self, reason: Reason) -> Reason:
        """Says what the person did about the cited items. Only those that share the strongest one's verb stay."""
        if not reason.items:
            return reason
        self._verbs |= {item: self._verb(item) for item in reason.items if item not in self._verbs}
        verbs = [self._verbs[item] for item in reason.items]
        items = [item for item, verb in zip(reason.items, verbs, strict=True) if verb == verbs[0]]
        return replace(reason, phrase=f"{reason.phrase}, which you {verbs[0]}", items=items)

    def _verb(self, item: int) -> str:
        data = self.person.data
        history = self._history
        rows = history.filter(history.index == item)
        if self.person.interactions["strength"][self.person.interactions.index == item][0] < 0:
            return "disliked"
        if np.isfinite(rows.columns.get("rating", np.nan)).any():
            return "liked" if data.is_liked(rows).any() else "rated"
        if not data.actions:
            return "chose"
        sense = max(sense_of(data.actions[action]) if action >= 0 else Sense.LIKE for action in rows["action"])
        return VERBS.get(sense, "chose" if data.is_liked(rows).any() else "showed interest in")

    @cached_property
    def _history(self) -> Rows:
        return self.person.people.history.packed()

    @cached_property
    def _sources(self) -> dict[str, Source]:
        return {each.name: each for each in (CONTENT, NEW)} | {
            column.source.name: column.source for column in self.signals.columns.values()
        }

    @cached_property
    def _friends_are_exposed(self) -> bool:
        """Whether a word about "your circle" would point at what one or two people viewed or bought."""
        people = self.person.people
        circle = (people.trusts if people.trusts.sizes[0] else people.trusters).packed()
        theirs = self.person.data.history.select(circle.index)
        if self.person.request.cite_actions or not 0 < np.count_nonzero(theirs.sizes) < MIN_FRIENDS:
            return False
        return "rating" not in theirs or bool(np.isnan(theirs["rating"][theirs.positions()]).any())
