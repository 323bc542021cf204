"""What the routes that answer give back. These only describe it, for OpenAPI: answers are written without them."""

from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from kithrec.server.tracked import Tracked

Basis: TypeAlias = Literal["own history", "friends", "features", "population"]


class Row(BaseModel):
    """Further keys are the title and other columns that are only for show."""

    model_config = ConfigDict(extra="allow")

    rank: int
    basis: Basis
    reason: str | None = None
    cited_items: list[str] | None = Field(None, description="The items that the reason names.")
    cited_users: list[str] | None = Field(None, description="The users that the reason names.")


class Listed(Row):
    item: str
    score: float
    user: str | None = Field(None, description="Only in a batch.")
    prediction: float | None = None


class Ranked(Listed):
    known: bool = Field(description="False for an item that the model lacks.")
    available: bool = Field(description="False for a hidden item. Those come last.")


class SimilarItem(Row):
    item: str
    similarity: float
    similar_to: str | None = Field(None, description="Only in a batch.")


class SimilarUser(Row):
    user: str
    similarity: float
    similar_to: str | None = Field(None, description="Only in a batch.")


class Prospect(Row):
    item: str
    user: str
    score: float


class Suggested(Row):
    trustee: str
    score: float
    user: str | None = Field(None, description="Only in a batch.")


class Noted(BaseModel):
    note: str | None = Field(None, description="Why a list is empty, if one is.")


class Recommendations(Noted, Tracked):
    items: list[Listed]
    known: bool


class Ranking(Noted, Tracked):
    items: list[Ranked]
    known: bool


class SimilarItems(Noted, Tracked):
    items: list[SimilarItem]


class SimilarUsers(Noted):
    users: list[SimilarUser]


class Audience(Noted):
    users: list[Prospect]


class Suggestions(Noted):
    users: list[Suggested]
    known: bool


class Part(BaseModel):
    user: str
    item: str
    source: str
    contribution: float
    reason: str
    items: list[str]
    friends: list[str]
    features: list[str]
    basis: Basis


class Explanation(BaseModel):
    parts: list[Part]
    rank: int | None = Field(description="The item's place, if it is among the first 100 or offset + n.")
    left_out: Literal["seen", "hidden", "filtered", "capped", "outranked"] | None


class Prediction(BaseModel):
    model_config = ConfigDict(extra="allow")

    user: str
    item: str
    prediction: float
    low: float | None = None
    high: float | None = None
    basis: Basis
    known: bool


class Predictions(BaseModel):
    predictions: list[Prediction]


class Weight(BaseModel):
    user: str
    feature: str
    weight: float
    basis: Basis
    label: str


class Profile(BaseModel):
    features: list[Weight]
