"""The questions that every fitted model answers. Each list is a `Query` that its method only fills in."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, Unpack, cast

import polars as pl

from kithrec.core import answers, explaining, lists
from kithrec.core.people import Group, Visitor, Visits, id_texts, one_person
from kithrec.core.query import (
    OPTIONS,
    AudienceOptions,
    By,
    FollowOptions,
    Id,
    ListOptions,
    OneOrMany,
    Options,
    Query,
    Question,
)
from kithrec.core.state import Guarded
from kithrec.data import entries
from kithrec.data.tables import Source, TableLike, read_pairs
from kithrec.errors import require

F = TypeVar("F", bound=Callable[..., Any])


def ask(model: Guarded, query: Query) -> answers.Answer:
    """The model's answer to any query."""
    with model._reading() as data:
        return lists.answer(data, model.scorer, query)


def _lists_options_of(question: Question) -> Callable[[F], F]:
    """Adds the question's options to what `help` shows of a method."""

    def extend(method: F) -> F:
        options = "".join(f"\n            {name}: {words}" for name, (_, words) in OPTIONS[question].items())
        method.__doc__ = f"{method.__doc__}\n        Keyword Args:{options}\n"
        return method

    return extend


def _who(users: object, visits: TableLike | None) -> object:
    require((users is None) != (visits is None), "say for whom, in one way: users, or visits=")
    return Visits(visits) if users is None else users


class Answering(Guarded):
    """The part of `Model` that changes nothing.

    Results are Polars frames. Every method raises `InputError` if the model is not fitted or an argument is wrong.
    Lists also have `title` and the other columns that are only for show, and `reason` if that is asked for.
    """

    def __contains__(self, user: Id) -> bool:
        with self._reading() as data:
            return bool(data.users.ids.codes(id_texts(user))[0] >= 0)

    @property
    def users(self) -> pl.Series:
        """Every user's id."""
        with self._reading() as data:
            return data.users.ids.texts.take().drop_nulls().alias("user")

    @property
    def items(self) -> pl.Series:
        """Every item's id."""
        with self._reading() as data:
            return data.items.ids.texts.take().alias("item")

    @_lists_options_of("recommend")
    def recommend(
        self,
        users: OneOrMany | Visitor | Group | Sequence[Group] | None = None,
        n: int = 10,
        *,
        visits: TableLike | None = None,
        **options: Unpack[ListOptions],
    ) -> pl.DataFrame:
        """The n best items for each user, best first. An unknown id gets the population's list, with `known` false.

        Args:
            users: One id, many (`model.users` is all), a `Visitor`, or a `Group` or several.
            n: How many items each.
            visits: In place of `users`, a table of interactions that count for this request alone. Each user in it
                gets a list, from their rows there and their history, if they have one.

        Returns:
            `user`, `rank`, `item`, `score`, `prediction` if the model predicts ratings, `basis` and `known`.

        Raises:
            InputError: An option names a column or a value that the model lacks, or with `strict` a user is unknown.

        Example:
            model.recommend("anna", 5, where="year>=2000", boost={"genres=Western": 5}, reasons=True)
            model.recommend(visits=[{"user": "guest", "item": "film3", "action": "view"}])
        """
        return self._frame("recommend", _who(users, visits), n, options)

    @_lists_options_of("rank")
    def rank(
        self,
        user: OneOrMany | Visitor | None = None,
        items: OneOrMany | TableLike = (),
        n: int | None = None,
        *,
        visits: TableLike | None = None,
        **options: Unpack[ListOptions],
    ) -> pl.DataFrame:
        """Puts candidates, such as a search's results, in order. Each comes back once, unless it is filtered out.

        Seen items stay, and hidden ones go last. Unknown ones go to the middle, with the median score. Ties keep the
        order given.

        Args:
            user: One id, many, or a `Visitor`.
            items: The candidates' ids, or a frame of `user` and `item` with each user's own.
            n: How many of them to give. By default, all.
            visits: In place of `user`, as for `recommend`.

        Returns:
            `user`, `rank`, `item`, `score`, `basis`, `known`, which is false for an unknown item, and `available`,
            which is false for a hidden one.

        Raises:
            InputError: With `strict`, a user or a candidate is unknown.

        Example:
            model.rank("anna", ["film7", "film2", "brand new"])
        """
        return self._frame("rank", _who(user, visits), n, options, candidates=items)

    @_lists_options_of("similar_items")
    def similar_items(
        self, item: OneOrMany, n: int = 10, *, by: By | None = None, **options: Unpack[Options]
    ) -> pl.DataFrame:
        """The n items most like an item, or taken most with it.

        Args:
            item: One id, or many (`model.items` is all). Unknown ones among many are passed over.
            n: How many items each.
            by: "profile" (the model's own view), "ratings", "features", or "together" for what is bought with it.
                By default, the first of these that has anything to go on.

        Returns:
            `similar_to` if many were asked about, then `rank`, `item`, `similarity` and `basis`.

        Raises:
            InputError: The one item is unknown, or has nothing to compare in the way asked for.

        Example:
            model.similar_items("film9", by="together", where="year>=1990")
        """
        return self._frame("similar_items", item, n, options, by=by)

    @_lists_options_of("similar_users")
    def similar_users(
        self, user: OneOrMany, n: int = 10, *, by: By | None = None, **options: Unpack[Options]
    ) -> pl.DataFrame:
        """As `similar_items`, for users: by "profile", "ratings", "friends" or "features".

        Returns:
            `similar_to` if many were asked about, then `rank`, `user`, `similarity` and `basis`.

        Example:
            model.similar_users("anna", by="friends")
        """
        return self._frame("similar_users", user, n, options, by=by)

    @_lists_options_of("audience")
    def audience(self, item: OneOrMany, n: int = 10, **options: Unpack[AudienceOptions]) -> pl.DataFrame:
        """The n users most likely to take an item that they have not seen. It may be new.

        Args:
            item: One id, or many. Unknown ones among many are passed over.
            n: How many users each.

        Returns:
            `item`, `rank`, `user`, `score`, which compares across the users of one list, and `basis`.

        Raises:
            InputError: The one item is unknown.

        Example:
            model.audience("film9", 500, where="age>=18")
        """
        return self._frame("audience", item, n, options)

    @_lists_options_of("whom_to_follow")
    def whom_to_follow(
        self,
        user: OneOrMany | Visitor | None = None,
        n: int = 10,
        *,
        visits: TableLike | None = None,
        **options: Unpack[FollowOptions],
    ) -> pl.DataFrame:
        """The n users whom somebody is most likely to follow, leaving out those followed or distrusted already.

        Args:
            user: One id, many, or a `Visitor`.
            n: How many users each.
            visits: In place of `user`, as for `recommend`.

        Returns:
            `user`, `rank`, `trustee`, `score`, `basis` and `known`.

        Raises:
            InputError: With `strict`, a user is unknown.

        Example:
            model.whom_to_follow("anna", reasons=True)
        """
        return self._frame("whom_to_follow", _who(user, visits), n, options)

    @_lists_options_of("recommend")
    def explain(
        self,
        user: Id | Visitor | None = None,
        item: Id | None = None,
        n: int = 10,
        *,
        visits: TableLike | None = None,
        **options: Unpack[ListOptions],
    ) -> pl.DataFrame:
        """The parts that add up to an item's score in the list that `recommend` gives with the same arguments.

        Returns:
            A row for each part, largest first: `user`, `item`, `source`, `contribution`, `reason`, the evidence as
            `items`, `friends` and `features`, and `basis`. All have the item's `rank`, if it is among the first 100
            or offset + n, and `left_out`: null or one of "seen", "hidden", "filtered", "capped" and "outranked".

        Raises:
            InputError: The item is unknown, or there is not exactly one user.

        Example:
            model.explain("anna", "film9")["left_out"][0]
        """
        require(item is not None, "name the item to explain")
        query = Query("recommend", _who(user, visits), n, options)
        with self._reading() as data:
            return explaining.explanation(data, self.scorer, query, cast(Id, item))

    def predict(self, pairs: TableLike, *, level: float = 0.8, median: bool = False) -> pl.DataFrame:
        """The rating to expect for each pair, in order. Models that only rank give their score.

        Args:
            pairs: A list of (user, item), or a table of `user` and `item` and perhaps time and context.
            level: How much of the probability the interval holds.
            median: Give the median in place of the mean.

        Returns:
            `user`, `item`, `prediction`, `low` and `high` if the model has a posterior, `basis` and `known`.

        Raises:
            InputError: The table cannot be read, or a model without a posterior is asked for a median.

        Example:
            model.predict([("anna", "film9"), ("bruno", "film9")])
        """
        with self._reading() as data:
            if isinstance(pairs, list | tuple) and pairs and isinstance(pairs[0], list | tuple):
                nowhere = entries.situation(data, None)
                return answers.predicted_pairs(data, self.scorer, pairs, nowhere, level, median).frame()
            if isinstance(pairs, str | os.PathLike):
                pairs = Source(pairs, **data.reading("pairs"))
            return answers.predictions_frame(data, self.scorer, read_pairs(pairs, data.context_columns), level, median)

    def profile(self, user: Id | Visitor) -> pl.DataFrame:
        """The user's taste as a weight on each item feature, highest first.

        Returns:
            `user`, `feature`, `weight`, `basis`, and the feature in words as `label`.

        Raises:
            InputError: The fit had no item features.

        Example:
            model.profile("anna").head(5)
        """
        with self._reading() as data:
            return answers.profile_frame(data, self.scorer, *one_person(data, user))

    def vectors(self, of: Literal["items", "users"] = "items") -> pl.DataFrame:
        """Vectors for other systems. The inner product of a user's with each item's ranks the items, highest first.

        Returns:
            `item` or `user`, and `vector`, an array of float32. Hidden items are left out.

        Raises:
            InputError: The model has no vectors. The message names some that have.

        Example:
            model.vectors("items").write_parquet("items.parquet")
        """
        with self._reading() as data:
            return answers.vectors_frame(data, self.scorer, self.name, of)

    def _frame(self, question: Question, askers: object, n: int | None, options: Options, **ends: Any) -> pl.DataFrame:
        return ask(self, Query(question, askers, n, cast(ListOptions, options), **ends)).frame()
