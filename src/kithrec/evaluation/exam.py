"""A fold as questions and answers, worked out once for all models."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from kithrec.data import entries
from kithrec.data.arrays import pair_keys, rows_of
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.data.splits import Fold
from kithrec.errors import require
from kithrec.kernels.jit import Array


@dataclass(frozen=True)
class Rules:
    """How lists are judged."""

    k: int = 10
    keep_seen: bool = False
    sample: int | None = None  # The most users who get a list.

    def __post_init__(self) -> None:
        require(self.k >= 1, f"a list must have at least 1 place, not {self.k}")
        require(self.sample is None or self.sample >= 1, f"sample must be at least 1, not {self.sample}")


@dataclass
class Exam:
    """`ratings` are to be predicted, and `likes` to be found by the lists of `listeners`.

    Each table has `user`, their `user_code` in training, and the sizes of their `history` and `friends` there.
    The first two also have `item`, `item_code`, and `new` for an item that has no training rows. `listeners` has the
    number of items that are `eligible` for each list, and `likes` has each row's `listener`, as a place in it.
    """

    train: Dataset
    rules: Rules
    ratings: pl.DataFrame
    likes: pl.DataFrame
    listeners: pl.DataFrame
    allowed: Array
    audiences: Array  # How many users met each item in training.

    @classmethod
    def of(cls, fold: Fold, rules: Rules, seed: int) -> "Exam":
        train, history, test = fold.train, fold.train.history, _coded(fold.train, fold.test)
        allowed = train.items.available
        if fold.candidates is not None:
            allowed = allowed & np.isin(np.arange(len(allowed)), train.items.ids.codes(fold.candidates))
        pairs = pair_keys(history.owners(), history.index)
        seen = _distinct(pairs[:0] if rules.keep_seen else pairs[train.is_seen(history)])

        likes = test.filter(_liked(train, test)).unique(["user", "item"], keep="first", maintain_order=True)
        likes = likes.filter(~np.isin(pair_keys(likes["user_code"].to_numpy(), likes["item_code"].to_numpy()), seen))
        listeners = likes.select("user", "user_code", "history", "friends").unique(maintain_order=True)
        if rules.sample is not None:
            listeners = listeners.filter(np.random.default_rng(seed).permutation(listeners.height) < rules.sample)
        banned = np.bincount(seen[allowed[seen & 0xFFFFFFFF]] >> 32, minlength=len(train.users))
        eligible = allowed.sum() - rows_of(banned, listeners["user_code"].to_numpy())
        likes = likes.join(listeners.select("user").with_row_index("listener"), on="user", maintain_order="left")

        ratings = test.drop_nulls("rating") if train.rated and "rating" in test else test.clear()
        audiences = np.bincount(_distinct(pairs) & 0xFFFFFFFF, minlength=len(train.items))
        return cls(train, rules, ratings, likes, listeners.with_columns(eligible=eligible), allowed, audiences)

    def only(self, kind: str) -> "Exam":
        """Just the "lists" or just the "ratings"."""
        if kind == "lists":
            return replace(self, ratings=self.ratings.clear())
        return replace(self, likes=self.likes.clear(), listeners=self.listeners.clear())


def _coded(train: Dataset, test: pl.DataFrame) -> pl.DataFrame:
    users, items = train.users.ids.codes(test["user"]), train.items.ids.codes(test["item"])
    return test.with_columns(
        user_code=users,
        item_code=items,
        history=rows_of(train.history.sizes, users),
        friends=rows_of(train.trusts.sizes, users),
        new=rows_of(train.raters.sizes, items) == 0,
    )


def _liked(train: Dataset, test: pl.DataFrame) -> Array:
    """By training's meaning of a like. An action that training never had is not its target."""
    columns = entries.history_columns(train, test, [name for name in ("rating", "action") if name in train.history])
    if "action" in test and ("action" in columns or train.rated):
        action = entries.codes_in(train.actions, test["action"])
        columns["action"] = np.where((action < 0) & test["action"].is_not_null().to_numpy(), len(train.actions), action)
    return train.is_liked(Rows(np.array([[0, test.height]]), test["item_code"].to_numpy(), columns))


def _distinct(ordered: Array) -> Array:
    return ordered[np.diff(ordered, prepend=-1) != 0]
