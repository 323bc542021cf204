"""Answers as columns, which become a frame in Python and rows over HTTP."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from kithrec.core.people import id_texts, known_codes
from kithrec.core.scorer import BASES, HISTORY, Pairs, People, Scorer
from kithrec.core.similarity import taste_weights
from kithrec.data import entries
from kithrec.data.arrays import filled
from kithrec.data.dataset import Dataset
from kithrec.data.filters import remembered
from kithrec.data.ids import FEW
from kithrec.data.side import Side
from kithrec.data.tables import Table
from kithrec.errors import InputError, require, unknown
from kithrec.kernels.jit import Array
from kithrec.progress import log

Column: TypeAlias = pl.Series | Array | list[str | None]  # A list holds text.

RESULT_COLUMNS = {
    "user",
    "trustee",
    "item",
    "similar_to",
    "rank",
    "score",
    "similarity",
    "prediction",
    "basis",
    "known",
    "reason",
}
WORTH_A_COPY = 50  # A whole column is kept once an answer needs one in so many of its cells.
MAX_READY_RANK = 1_000
_BASES = pl.Series(BASES)
_RANKS = pl.Series(np.arange(MAX_READY_RANK) + 1)
_TRUTHS = pl.Series([False, True])
_TYPES = {np.dtype(np.float32): pl.Float32, np.dtype(np.float64): pl.Float64}


@dataclass
class Answer:
    """A table, and what HTTP gives beside it.

    Attributes:
        columns: The table.
        known: Whether the model has everybody that the answer is for.
        note: Why a list is empty, if one is.
        cited: For each row, the ids that its reason names, under `cited_items` and `cited_users`.
    """

    columns: dict[str, Column]
    known: bool = True
    note: str | None = None
    cited: dict[str, list[list[str | None]]] = field(default_factory=dict)

    def frame(self) -> pl.DataFrame:
        first, *others = [_series(name, column) for name, column in self.columns.items()]
        return first.to_frame().hstack(others)  # The constructor takes three times as long.

    def rows(self) -> list[dict[str, Any]]:
        columns = {name: _plain(column) for name, column in self.columns.items()} | self.cited
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _series(name: str, column: Column) -> pl.Series:
    if isinstance(column, pl.Series):
        return column.alias(name)
    if isinstance(column, list):
        return pl.Series(name, column, pl.String)
    if len(column) <= FEW and column.ndim == 1 and column.dtype in _TYPES:  # Polars takes a short list quicker.
        return pl.Series(name, column.tolist(), _TYPES[column.dtype])
    return pl.Series(name, column)


def _plain(column: Column) -> list[Any]:
    if isinstance(column, list):
        return column
    return column.to_list() if isinstance(column, pl.Series) else column.tolist()


def descriptions(side: Side, id_name: str, codes: Array) -> dict[str, Column]:
    """The ids, the title and the other columns that are only for show. One with a result's name gets a prefix.

    Much of a column at once is quicker to take from a kept copy of the whole.
    """
    texts = {id_name: side.ids.texts}
    for name, kind in side.kinds.items():
        if kind == "show":
            texts[f"shown_{name}" if name in RESULT_COLUMNS else name] = side.texts[name]
    if len(codes) <= FEW:
        return {name: each.listed(codes) for name, each in texts.items()}
    if len(codes) * WORTH_A_COPY < len(side):
        return {name: each.take(codes) for name, each in texts.items()}
    whole = remembered(side, "descriptions", lambda: [each.take() for each in texts.values()])
    places = pl.Series(np.maximum(codes, 0).astype(np.uint32))
    return {name: column[places] for name, column in zip(texts, whole, strict=True)}


def chosen(choices: pl.Series | list[str], places: Array) -> Column:
    """choices[places]. Where all are the same, as in one list, repeating it is many times quicker."""
    if isinstance(choices, list):
        return [choices[place] for place in places.tolist()]
    if len(places) and places.tobytes() == places[:1].tobytes() * len(places):
        return choices.new_from_index(places.item(0), len(places))
    return choices.gather(places)


def rank_column(ranks: Array) -> Column:
    """Those of one list are cut from a ready column, which is ten times quicker than making one."""
    if len(ranks) and ranks.item(0) + len(ranks) - 1 == ranks.item(-1) <= MAX_READY_RANK:
        return _RANKS.slice(ranks.item(0) - 1, len(ranks))
    return ranks


def basis_column(basis: Array) -> Column:
    return chosen(_BASES, basis)


def flag_column(flags: Array) -> Column:
    return chosen(_TRUTHS, flags.view(np.uint8))


def shown_columns(side: Side, codes: Array) -> list[pl.Series]:
    """As `descriptions`, for a frame that has the ids already."""
    return [_series(name, column) for name, column in descriptions(side, "", codes).items() if name]


def predictions_frame(data: Dataset, scorer: Scorer, table: Table, level: float, median: bool) -> pl.DataFrame:
    """A prediction for each row of a table of pairs."""
    frame = table.reported()
    context = entries.context_codes(data, frame)
    for name, values in entries.context_values(data, frame).items():
        if len(new := values.filter(context[:, data.context_columns.index(name)] < 0).drop_nulls()):
            log.warning(f"{len(new):,} rows have a context that the fit did not, such as {new[0]!r}. It adds nothing.")
    times = entries.numbers(frame, "time", np.float64, np.nan)
    ids = {role: frame[role] for role in ("user", "item")}
    answer = _predicted(data, scorer, ids, times, context, level, median)
    answer.columns |= {role: column.cast(pl.String) for role, column in ids.items()}
    return answer.frame()


def predicted_pairs(data: Dataset, scorer: Scorer, pairs: Any, context: Array, level: float, median: bool) -> Answer:
    """A prediction for each (user, item), all in one context."""
    require(
        all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs), "each pair must be a user and an item"
    )
    ids = {role: id_texts([pair[side] for pair in pairs]) for side, role in enumerate(("user", "item"))}
    contexts = context[None].repeat(len(pairs), axis=0)
    return _predicted(data, scorer, ids, filled(len(pairs), np.nan, np.float64), contexts, level, median)


def _predicted(
    data: Dataset, scorer: Scorer, ids: dict[str, Any], times: Array, contexts: Array, level: float, median: bool
) -> Answer:
    require(0 < level < 1, f"level must lie between 0 and 1, not {level}")
    users = known_codes(data.users, "users", ids["user"])
    items = known_codes(data.items, "items", ids["item"])
    distinct, person = np.unique(users, return_inverse=True) if len(users) != 1 else (users, np.zeros(1, np.int32))
    people = People.of(data, distinct)
    predicted = scorer.predict(data, people, Pairs(person.astype(np.int32), items, times, contexts, level, median))
    require("low" in predicted or not median, "this model has no posterior here, so it has no median")
    item_basis = scorer.item_basis(data, items)
    basis = np.where(item_basis == HISTORY, scorer.basis(data, people)[person], item_basis)
    return Answer(ids | predicted | {"basis": basis_column(basis), "known": flag_column((users >= 0) & (items >= 0))})


def profile_frame(data: Dataset, scorer: Scorer, name: str, person: People) -> pl.DataFrame:
    """One person's weight on each item feature, highest first. A vector's components say nothing, and are left out."""
    require(data.items.width > 0, "a profile weighs item features, and the fit had none: give it an items table")
    weights, basis = taste_weights(data, scorer, person)
    features = pl.DataFrame(
        {"feature": [*data.items.feature_names, "(intercept)"], "label": [*data.items.feature_labels, "any item"]}
    )
    weighed = features.head(len(weights)).with_columns(weight=weights.astype(np.float64))
    weighed = weighed.filter(pl.col("weight") != 0, pl.col("label") != "")
    frame = weighed.select(
        pl.lit(name).alias("user"), "feature", "weight", pl.lit(BASES[basis]).alias("basis"), "label"
    )
    return frame.sort("weight", descending=True, maintain_order=True)


def vectors_frame(data: Dataset, scorer: Scorer, model: str, of: str) -> pl.DataFrame:
    """The id and the vector of each item that is not hidden, or of each user."""
    if of not in ("items", "users"):
        raise unknown("kind of vectors", of, ["items", "users"])
    role, side = ("item", data.items) if of == "items" else ("user", data.users)
    if (vectors := scorer.vectors(data, role)) is None:
        raise InputError(f"{model} has no vectors: ensemble, als and pmf are among the models that have")
    codes = np.flatnonzero(side.available)
    return Answer({role: side.ids.texts.take().gather(codes), "vector": vectors.take(codes, 0)}).frame()
