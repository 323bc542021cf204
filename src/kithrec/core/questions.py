"""The two ends of each question: from its askers to the rankers that list items or users for them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from kithrec.core.audience import Audience
from kithrec.core.follow import Follows
from kithrec.core.groups import GroupRanker
from kithrec.core.people import (
    Group,
    Lone,
    distinct_ids,
    id_texts,
    ids_given,
    known_code,
    known_codes,
    looked_up,
    one_person,
    people_of,
)
from kithrec.core.query import OneOrMany, Query, Question
from kithrec.core.rankers import ItemRanker, Ranker, ScoreRanker
from kithrec.core.scorer import Request, Scorer
from kithrec.core.similarity import Likeness
from kithrec.data import entries
from kithrec.data.dataset import Dataset
from kithrec.data.side import Side
from kithrec.data.tables import Source, read_pairs
from kithrec.errors import InputError, require
from kithrec.kernels.jit import Array


@dataclass
class Asked:
    """A query, ready to be answered.

    Attributes:
        names: The askers' ids.
        rankers: One after another, they serve the askers in order. Each is made only when it is its turn.
        asker: The name of the askers' column, or None for no such column.
        listed: The name of the column of what is listed.
        score: The name of the scores' column.
        known: Whether the model has each asker, where an unknown one gets a list too.
    """

    names: pl.Series | list[str]
    rankers: Iterable[Ranker]
    asker: str | None
    listed: str
    score: str = "score"
    known: Array | None = None

    @property
    def role(self) -> str:
        return "item" if self.listed == "item" else "user"


def request_of(data: Dataset, query: Query) -> Request:
    """What scores and reasons may depend on."""
    options = query.options
    context = entries.situation(data, options.get("context"))
    return Request(context, options.get("keep_seen", False), options.get("cite_actions", False))


def _recommend(data: Dataset, scorer: Scorer, query: Query) -> Asked:
    askers = [query.askers] if isinstance(query.askers, Group) else query.askers
    if isinstance(askers, list | tuple) and askers and all(isinstance(each, Group) for each in askers):
        require(len({group.name for group in askers}) == len(askers), "give each group a name of its own")
        groups = [_group(data, scorer, query, group) for group in askers]
        known = [all(member.people.users[0] >= 0 for member in group.members) for group in groups]
        return Asked(pl.Series([group.name for group in askers]), groups, "user", "item", known=np.array(known))
    names: pl.Series | list[str]
    if isinstance(askers, Lone):  # A server never needs the column, which is slow to make.
        name, people = one_person(data, askers, query.strict)
        names = [name]
    else:
        names, people = people_of(data, query.askers, query.strict)
    ranker = ItemRanker(data, scorer, request_of(data, query), people)
    return Asked(names, [ranker], "user", "item", known=people.users >= 0)


def _group(data: Dataset, scorer: Scorer, query: Query, group: Group) -> GroupRanker:
    labels = []
    members = []
    for name, person in (one_person(data, member, query.strict) for member in group.members):
        labels.append(data.users.label(person.users[0]) if person.users[0] >= 0 else name)
        members.append(ItemRanker(data, scorer, request_of(data, query), person))
    return GroupRanker(data, labels, members)


def _rank(data: Dataset, scorer: Scorer, query: Query) -> Asked:
    names, people = people_of(data, query.askers, query.strict)
    everyone = ItemRanker(data, scorer, request_of(data, query), people)

    def ranker(place: int, candidates: tuple[Array, list[str]]) -> ScoreRanker:
        codes, strangers = candidates
        scores = everyone.uncapped(everyone.some(np.array([place])), codes)[0]
        return ScoreRanker(
            data,
            scores,
            among=codes,
            rests_on=everyone.basis[place],
            parts=partial(everyone.explain, place, lifts=None),
            lifted=everyone.lifted,
            speech=everyone.wording(place),
            why_none="there are no candidates",
            unknown=strangers,
        )

    return Asked(
        names, map(ranker, range(len(names)), _candidates(data, query, names)), "user", "item", known=people.users >= 0
    )


def _candidates(data: Dataset, query: Query, names: pl.Series) -> Iterator[tuple[Array, list[str]]]:
    """For each asker, the codes of their distinct candidates in the order given, and the ids that have none."""

    def split(ids: OneOrMany) -> tuple[Array, list[str]]:
        given = ids_given(ids)
        codes = looked_up(data.items, given)
        strangers = []
        if len(unknown := (codes < 0).nonzero()[0]):
            strangers = list(dict.fromkeys(id_texts([given[place] for place in unknown])))
            if query.strict:
                known_codes(data.items, "items", strangers, strict=True)
            codes = codes[codes >= 0]
        ordered = np.sort(codes)
        if np.count_nonzero(ordered[1:] == ordered[:-1]):
            codes = np.array(list(dict.fromkeys(codes.tolist())), np.int32)
        return codes, strangers

    given = query.candidates
    if not (hasattr(given, "columns") or isinstance(given, Source | Mapping)):
        return iter([split(given)] * len(names))
    pairs = read_pairs(given).reported().select(pl.col("user", "item").cast(pl.String))
    own = pairs.partition_by("user", as_dict=True)
    return (split(own.get((name,), pairs.clear())["item"]) for name in names)


def _similar(data: Dataset, scorer: Scorer, query: Query) -> Asked:
    role, side = ("item", data.items) if query.question == "similar_items" else ("user", data.users)
    names, codes = _known(side, role, query)

    def ranker(code: int) -> ScoreRanker:
        likeness = Likeness.of(data, scorer, role, code, query.by)
        if likeness.scores is None and query.by and query.by != "together" and _is_one(query):
            raise InputError(f"{role} {names[0]!r} has no {query.by} to compare in this model")
        scores = np.zeros(0, np.float32) if likeness.scores is None else likeness.scores
        alike = np.flatnonzero(scores > 0).astype(np.int32)
        alike = alike[alike != code]
        why_none = (
            "nothing was taken with it" if query.by == "together" else f"no {role} has anything in common with it"
        )
        return ScoreRanker(
            data, scores[alike], alike, likeness.basis, likeness.explain_each, lifted=_scaled, why_none=why_none
        )

    return Asked(names, map(ranker, codes.tolist()), None if _is_one(query) else "similar_to", role, "similarity")


def _scaled(similarities: Array, lifts: Array) -> Array:
    """A similarity stands for no chance, so a boost multiplies it as it is."""
    return similarities * np.exp(lifts)


def _audience(data: Dataset, scorer: Scorer, query: Query) -> Asked:
    names, codes = _known(data.items, "item", query)
    request = request_of(data, query)

    def ranker(item: int) -> ScoreRanker:
        audience = Audience.for_item(data, item)
        return ScoreRanker(
            data,
            audience.scores,
            among=None,
            rests_on=audience.basis,
            parts=partial(audience.explain_each, cite_actions=request.cite_actions),
            left_out=audience.seen[:0] if request.keep_seen else audience.seen,
            why_banned="every user who is left has seen it. keep_seen lists them too",
        )

    return Asked(names, map(ranker, codes.tolist()), "item", "user")


def _whom_to_follow(data: Dataset, scorer: Scorer, query: Query) -> Asked:
    names, people = people_of(data, query.askers, query.strict)

    def ranker(place: int) -> ScoreRanker:
        follows = Follows.of(data, people.select(np.array([place])))
        why_banned = "everybody who is left is followed or distrusted already"
        return ScoreRanker(
            data, follows.scores, None, follows.basis, follows.explain_each, follows.banned, why_banned=why_banned
        )

    return Asked(names, map(ranker, range(len(names))), "user", "trustee", known=people.users >= 0)


def _is_one(query: Query) -> bool:
    return isinstance(query.askers, str) or not isinstance(query.askers, Iterable)


def _known(side: Side, role: str, query: Query) -> tuple[pl.Series, Array]:
    """The askers that the model has. One unknown id alone is an error; among many, it is reported and passed over."""
    names = distinct_ids(query.askers)
    if _is_one(query):
        return names, np.array([known_code(side, role, query.askers)])
    codes = known_codes(side, f"{role}s", names, query.strict)
    return names.filter(codes >= 0), codes[codes >= 0]


ASKING: dict[Question, Callable[[Dataset, Scorer, Query], Asked]] = {
    "recommend": _recommend,
    "rank": _rank,
    "similar_items": _similar,
    "similar_users": _similar,
    "audience": _audience,
    "whom_to_follow": _whom_to_follow,
}
