"""Routes that answer. They run on the event loop, because each takes less time than a hop to a thread."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, cast
from urllib.parse import parse_qsl

import polars as pl
from fastapi import APIRouter, Body, Depends, Query, Request, Response
from pydantic import BaseModel
from pydantic_core import to_json

from kithrec.core import answers, query
from kithrec.core.answering import ask
from kithrec.core.people import Visits, ids_given
from kithrec.data import entries
from kithrec.data.tables import TableLike
from kithrec.errors import require
from kithrec.live.site import Site
from kithrec.parsing import assignments
from kithrec.server import replies, shapes
from kithrec.server.tracked import Placed

Reply = dict[str, Any]
FOR_PEOPLE = ("recommend", "rank", "whom_to_follow")


def add_reads(router: APIRouter, site: Site) -> None:
    def get(path: str, shape: type[shapes.Asking], reply: type[BaseModel]) -> Callable[[Callable[[Any], Reply]], None]:
        """Adds a route that only takes the request, so that the guard can call it past FastAPI's routing."""

        def add(answer: Callable[[Any], Reply]) -> None:
            async def route(request: Request) -> Response:
                parameters = parse_qsl(request.scope["query_string"].decode("latin-1"), keep_blank_values=True)
                return _json(answer(shape.from_query(parameters)))

            described: Reply = {"name": answer.__name__, "description": answer.__doc__, "response_model": reply}
            router.add_api_route(path, route, openapi_extra=shape.as_parameters(), **described)

        return add

    def post(path: str, reply: type[BaseModel]) -> Callable[[Any], Any]:
        return router.post(path, response_model=reply, dependencies=[Depends(_refuse_parameters)])

    @get("/recommend", shapes.ListParameters, replies.Recommendations)
    def recommend(asked: shapes.ListParameters) -> Reply:
        """A user's list, or a group's. An unknown user gets the population's, with `known` false."""
        return _shown(site, asked, asked.query(asked.askers()), asked.user)

    @post("/recommend", replies.Recommendations)
    async def recommend_to_anybody(asked: shapes.ListRequest) -> Response:
        """A list for a user, a visitor or a group, perhaps after a visit. Nothing of theirs is stored."""
        return _json(_shown(site, asked, asked.query(asked.askers()), asked.user))

    @post("/rank", replies.Ranking)
    async def rank(asked: shapes.RankRequest) -> Response:
        """Puts candidates in order. Each comes back once, seen, hidden or unknown, unless it is filtered out."""
        return _json(_shown(site, asked, asked.query(asked.askers(), candidates=asked.items), asked.user))

    @get("/similar/items", shapes.SimilarItemsParameters, replies.SimilarItems)
    def similar_items(asked: shapes.SimilarItemsParameters) -> Reply:
        """The items most like an item, or with by=together those bought with it."""
        question = asked.query(_one_or_many(asked.item), by=asked.by)
        if len(asked.item) > 1:  # No screen shows a batch, so it is not tracked.
            return _listed(site.model_for(asked.user), question, "items")
        return _shown(site, asked, question, asked.user)

    @get("/similar/users", shapes.SimilarUsersParameters, replies.SimilarUsers)
    def similar_users(asked: shapes.SimilarUsersParameters) -> Reply:
        """The users most like a user."""
        return _listed(site.model_for(str(asked.user[0])), asked.query(_one_or_many(asked.user), by=asked.by), "users")

    @get("/audience", shapes.AudienceParameters, replies.Audience)
    def audience(asked: shapes.AudienceParameters) -> Reply:
        """The users most likely to take an item."""
        return _listed(site.model, asked.query(_one_or_many(asked.item)), "users")

    @get("/follow", shapes.FollowParameters, replies.Suggestions)
    def follow(asked: shapes.FollowParameters) -> Reply:
        """Whom a user may want to follow."""
        return _listed(site.model_for(asked.user), asked.query(asked.user), "users")

    @post("/follow", replies.Suggestions)
    async def follow_for_anybody(asked: shapes.FollowRequest) -> Response:
        """Whom a user or a visitor may want to follow."""
        return _json(_listed(site.model_for(_text(asked.user)), asked.query(asked.askers()), "users"))

    @get("/explain", shapes.ExplainParameters, replies.Explanation)
    def explain(asked: shapes.ExplainParameters) -> Reply:
        """Where an item ranks in a user's list, and the parts of its score. They may name friends and their ratings."""
        return _explained(site.model_for(asked.user), asked, asked.user, asked.item)

    @post("/explain", replies.Explanation)
    async def explain_to_anybody(asked: shapes.ExplainRequest) -> Response:
        """As GET /explain, for a visitor or after a visit."""
        return _json(_explained(site.model_for(_text(asked.user)), asked, asked.askers(), asked.item))

    @get("/predict", shapes.PredictParameters, replies.Prediction)
    def predict(asked: shapes.PredictParameters) -> Reply:
        """One rating, with its interval where the model has one."""
        model = site.model_for(asked.user)
        pairs = [(asked.user, asked.item)]
        with model._reading() as data:
            context = entries.situation(data, assignments(asked.context, "context"))
            return answers.predicted_pairs(data, model.scorer, pairs, context, asked.level, asked.median).rows()[0]

    @router.post("/predict", response_model=replies.Predictions)
    async def predict_many(
        pairs: Annotated[list[shapes.Pair], Body(max_length=shapes.MAX_ROWS)],
        interval: Annotated[shapes.IntervalParameters, Query()],
    ) -> Response:
        """A rating for each pair, in order."""
        predicted = site.model.predict(_table_of(pairs), level=interval.level, median=interval.median)
        rows = predicted.cast({pl.Float32: pl.Float64}).write_json()
        return Response(f'{{"predictions":{rows}}}', media_type="application/json")

    @get("/profile", shapes.ProfileParameters, replies.Profile)
    def profile(asked: shapes.ProfileParameters) -> Reply:
        """A user's taste as weights on item features."""
        return {"features": site.model_for(asked.user).profile(asked.user).to_dicts()}


def _listed(model: Any, question: query.Query, key: str) -> Reply:
    """What all rows share stands once, beside them."""
    answer = ask(model, question)
    reply: Reply = {"note": answer.note} if answer.note else {}
    if question.question in FOR_PEOPLE:
        reply["known"] = answer.known
        if not isinstance(question.askers, list):
            del answer.columns["user"]
            if question.question != "rank":
                del answer.columns["known"]
    return {key: answer.rows(), **reply}


def _shown(site: Site, asked: Placed, question: query.Query, user: query.Id | None) -> Reply:
    """A list of items that somebody will see: made by their variant, and recorded if the site tracks."""
    if site.tracker is None:
        return _listed(site.model, question, "items")
    if isinstance(question.askers, list):
        return _shown_to_each(site, asked, question)
    whom = question.askers  # Of a visit only the first row counts, so that it keeps its variant as it grows.
    subject = repr(cast(list[Reply], whom.table)[0] if isinstance(whom, Visits) else whom)
    slot = site.slot(_text(user), asked.placement, track=asked.track, offset=question.offset, subject=subject)
    if slot.resting and question.question != "rank":
        question.options["last"] = [*ids_given(question.options.get("last") or ()), *slot.resting]
    reply = _listed(slot.model, question, "items")
    rows = reply["items"]
    shown = [row["item"] for row in rows if row.get("available", True)]
    return reply | slot.record(shown, rows[0]["basis"] if rows else "")


def _shown_to_each(site: Site, asked: Placed, question: query.Query) -> Reply:
    """Each user of a batch has their own variant and `list_id`, so those stand on the rows."""
    whole: Reply = {"items": [], "known": True}
    for user in dict.fromkeys(map(str, question.askers)):
        reply = _shown(site, asked, replace(question, askers=user, options=question.options.copy()), user)
        rows = reply.pop("items")
        if "note" in reply:
            whole["note"] = reply.pop("note")
        whole["known"] &= reply["known"]
        whole["items"] += [{"user": user, **reply, **row} for row in rows]
    return whole


def _explained(model: Any, asked: shapes.Listing, who: Any, item: query.Id) -> Reply:
    parts = model.explain(who, item, asked.n, **asked.options())
    standing = parts.select("rank", "left_out").row(0, named=True)
    return {"parts": parts.drop("rank", "left_out").to_dicts(), **standing}


def _table_of(pairs: list[shapes.Pair]) -> TableLike:
    """Bare pairs make two columns, which are read several times quicker than rows."""
    if pairs and all(len(pair.model_fields_set) == 2 for pair in pairs):
        return {"user": [pair.user for pair in pairs], "item": [pair.item for pair in pairs]}
    return [pair.row() for pair in pairs]


def _json(reply: Reply) -> Response:
    return Response(to_json(reply, inf_nan_mode="null"), media_type="application/json")


def _one_or_many(ids: list[query.Id]) -> query.OneOrMany:
    return ids[0] if len(ids) == 1 else ids


def _text(user: query.Id | None) -> str | None:
    return None if user is None else str(user)


async def _refuse_parameters(request: Request) -> None:
    require(not request.query_params, "this route takes its options in the JSON body, not in the query string")
