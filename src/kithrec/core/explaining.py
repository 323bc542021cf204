"""Why one item has its place in one person's list, or has none."""

from dataclasses import replace

import numpy as np
import polars as pl

from kithrec.core.listing import POOL, Listing
from kithrec.core.lists import listing_for, served
from kithrec.core.people import known_code, one_person
from kithrec.core.query import Id, Query
from kithrec.core.questions import Asked, request_of
from kithrec.core.rankers import ItemRanker
from kithrec.core.scorer import BASES, Scorer
from kithrec.data.dataset import Dataset

THE_ONE = np.zeros(1, np.int64)  # The only asker.


def explanation(data: Dataset, scorer: Scorer, query: Query, item: Id) -> pl.DataFrame:
    """The parts of the item's score in the list that the query asks for, largest first."""
    code = known_code(data.items, "item", item)
    name, person = one_person(data, query.askers, query.strict)
    ranker = ItemRanker(data, scorer, request_of(data, query), person)
    listing = listing_for(data, query, Asked(pl.Series([name]), [ranker], "user", "item"))
    rank, left_out = _standing(listing, ranker, query, code)

    wording = ranker.wording(0)
    parts = [wording.fit_to_show(part) for part in ranker.explain(0, [code], listing.lifts)[0]]
    parts.sort(key=lambda part: -part.contribution)
    texts = pl.List(pl.String)
    columns = [
        pl.Series("user", [name] * len(parts), pl.String),
        pl.Series("item", data.items.ids.texts.listed([code]) * len(parts), pl.String),
        pl.Series("source", [part.source for part in parts], pl.String),
        pl.Series("contribution", [part.contribution for part in parts], pl.Float64),
        pl.Series("reason", [wording.phrase(part) for part in parts], pl.String),
        pl.Series("items", [data.items.ids.texts.listed(part.items) for part in parts], texts),
        pl.Series("friends", [data.users.ids.texts.listed(part.users) for part in parts], texts),
        pl.Series("features", [[data.items.feature_names[each] for each in part.features] for part in parts], texts),
        pl.Series("basis", [BASES[ranker.basis[0]]] * len(parts), pl.String),
        pl.Series("rank", [rank] * len(parts), pl.Int64),
        pl.Series("left_out", [left_out] * len(parts), pl.String),
    ]
    return pl.DataFrame(columns)


def _standing(listing: Listing, ranker: ItemRanker, query: Query, item: int) -> tuple[int | None, str | None]:
    """The item's rank, if it is near the top, and why it is not among the first offset + n, if it is not.

    A rank far down would take a score for every item of the catalogue.
    """
    if not listing.side.available[item]:
        return None, "hidden"
    if item in ranker.banned(THE_ONE).packed().index:
        return None, "seen"
    excluded = listing.excluded is not None and item in listing.excluded.packed().index
    if excluded or not listing.allowed[item] or not len(served(ranker, query)):
        return None, "filtered"
    end = query.offset + query.n if query.n else len(listing.side)
    listed = listing.lists(ranker, THE_ONE, max(end, POOL)).items[0].tolist()
    if item in listed:
        rank = listed.index(item) + 1
        return rank, "outranked" if rank > end else None
    capped = listing.cap and (-1 in listed or item in replace(listing, cap=None).lists(ranker, THE_ONE, POOL).items)
    return None, "capped" if capped else "outranked"
