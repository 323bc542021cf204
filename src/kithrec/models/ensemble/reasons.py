"""The evidence and the words for each part of a score."""

import numpy as np

from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.blend import layout as at
from kithrec.kernels.jit import Array
from kithrec.models.ensemble.sources import Sources
from kithrec.models.scorer import People, Reason, Request

MOST_CITED = 5
MOST_RATERS = 100
SMALLEST_CIRCLE = 3  # To speak of fewer people is as good as naming them.

# What is said for and against an item when there is nothing to cite.
PHRASES = {
    "taste": ("people with your taste like it", "it is not your usual taste"),
    "dislikes": ("it is unlike what you disliked", "it is like what you disliked"),
    "habit": ("you have shown interest in it before", "you have met it before"),
    "friends": ("it suits the taste of your circle", "it is not the taste of your circle"),
    "content": ("of its features", "its features are not your usual ones"),
    "attributes": ("people with your attributes like it", "people with your attributes seldom choose it"),
    "context": ("it suits the situation", "it does not suit the situation"),
    "popularity": ("it is widely liked", "it is less widely liked"),
    "trend": ("it is trending", "it is not trending"),
}


class Witness:
    """Finds what speaks for one item in one person's list."""

    def __init__(self, sources: Sources, data: Dataset, person: People, item: int, request: Request) -> None:
        self.sources, self.data, self.person, self.item, self.request = sources, data, person, item, request
        tastes = sources.recipe.streams.tastes(data, person.history)
        self.likes = tastes.filter((tastes["strength"] > 0) & (tastes.index != item))
        self.dislikes = tastes.filter(tastes["strength"] < 0)

    def reasons(self, parts: dict[str, float]) -> list[Reason]:
        if parts.get("friends") and self._would_expose_friends():
            parts = parts | {"taste": parts["taste"] + parts["friends"], "friends": 0}
        return [self._reason(source, part) for source, part in parts.items() if part]

    def newness(self, contribution: float) -> Reason:
        return Reason("content", contribution, "it is new, and you like {features}", features=self._features())

    def _reason(self, source: str, contribution: float) -> Reason:
        plain = Reason(source, contribution, PHRASES[source][contribution < 0])
        if source == "dislikes" and contribution < 0 and (items := self._related(self.dislikes)):
            return Reason(source, contribution, "it is like {items}, which you disliked", items)
        if contribution < 0:
            return plain
        if source == "taste" and (items := self._related(self.likes)):
            whence = "" if "title" in self.data.items.texts else " from your history"  # A bare id rings no bell.
            return Reason(source, contribution, "it goes with {items}" + whence, items)
        if source == "friends" and (friends := self._friends()):
            did = "showed interest in" if self.request.cite_actions and self.data.actions else "liked"
            return Reason(source, contribution, f"{{users}}, whom you trust, {did} it", users=friends)
        if source == "content" and (features := self._features()):
            return Reason(source, contribution, "you like {features}", features=features)
        if source == "popularity" and self.sources.tallies[self.item, at.T_FANS] < self.sources.means[at.T_FANS] * 5:
            plain.phrase = "it is a little-known find"
        return plain

    def _would_expose_friends(self) -> bool:
        """Whether a word about "your circle" would point at what one or two people viewed or bought."""
        trusted, followers = (links.packed().index for links in (self.person.trusts, self.person.trusters))
        theirs = self.data.history.select(trusted if len(trusted) else followers)
        if self.request.cite_actions or np.count_nonzero(theirs.sizes) >= SMALLEST_CIRCLE or self._friends():
            return False
        return "rating" not in theirs or bool(np.isnan(theirs["rating"][theirs.positions()]).any())

    def _related(self, tastes: Rows) -> list[int]:
        """Those of the person's items that share the most fans with this one, for their size."""
        sources, raters, own = self.sources, self.data.raters, tastes.index
        users = np.unique(raters.index[raters.span(self.item)][-MOST_RATERS:])
        theirs = sources.tastes.only("strength").select(users[users != self.person.codes[0]])
        theirs.spans[:, 1] = np.minimum(theirs.spans[:, 1], theirs.spans[:, 0] + at.MOST_PEER_ITEMS)
        theirs = theirs.packed()
        shared = np.isin(theirs.index, own, kind="table") & (theirs["strength"] > 0)
        counts = np.bincount(np.searchsorted(own, theirs.index[shared]), minlength=len(own))
        return _strongest(own, counts * np.abs(tastes["strength"]) / np.sqrt(sources.tallies[own, at.T_PEOPLE] + 3))

    def _friends(self) -> list[int]:
        """Trusted users who rated it well. What they merely viewed or bought is their own business."""
        links, raters = self.person.trusts.packed(), self.data.raters.select(np.array([self.item]))
        places = raters.positions()
        places = places[np.isin(raters.index[places], links.index)]
        rows = Rows(places[:, None] + np.arange(2), raters.index, raters.columns).packed()
        worth = self.sources.recipe.streams.worth(self.data, rows)
        if "rating" in rows:
            worth = worth * (np.isnan(rows["rating"]) | self.data.is_liked(rows) | (worth < 0))
        if not self.request.cite_actions:
            worth = worth * np.isfinite(rows.columns.get("rating", np.nan))
        warmth = np.bincount(np.searchsorted(links.index, rows.index), worth, len(links.index))
        return _strongest(links.index, warmth * links["weight"])

    def _features(self) -> list[int]:
        """Those of the item's features that the person's likes have more of than everybody's."""
        features, facts = self.data.items.features, self.sources.shelves.facts
        own, theirs = features.select(np.array([self.item])).packed(), features.select(self.likes.index).packed()
        shared = np.isin(theirs.index, own.index) & (theirs["value"] > 0)
        strengths = self.likes["strength"][theirs.owners()[shared]]
        had = np.bincount(np.searchsorted(own.index, theirs.index[shared]), strengths, len(own.index))
        usual = facts[own.index, at.F_TOTAL] / self.sources.shelves.likes
        return _strongest(own.index, (own["value"] > 0) * (had - usual * self.likes["strength"].sum()))


def _strongest(codes: Array, weights: Array) -> list[int]:
    return [int(codes[place]) for place in np.argsort(-weights, kind="stable")[:MOST_CITED] if weights[place] > 0]
