"""A generated community of any size, for the demo, tests and benchmarks. Nobody and nothing in it is real."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from kithrec.data.dataset import Dataset
from kithrec.errors import require
from kithrec.kernels.jit import Array

GENRES = ["Comedy", "Drama", "Crime", "Romance", "SciFi", "Horror", "Western", "Musical"]
MOODS = "Silent Crimson Last Hidden Electric Paper Midnight Golden Restless Hollow Distant Velvet Broken Wild Pale Iron"
THINGS = (
    "Harbour Orchard Signal Lantern Frontier Waltz Alibi Comet Garden Verdict Carnival Glacier Letter Canyon Mirror"
)
NAMES = (
    "anna bruno chen dara emil farah gus hana ivo jo kemal lena mateo nia omar pia quinn ravi sol tess uma vik wen yara"
)
START, YEAR = 1_704_067_200, 365 * 86_400
TASTE_RANK = 4


@dataclass(frozen=True)
class Community:
    """Ratings and events (views, carts, purchases) with times, a trust graph, a catalogue and user attributes."""

    ratings: pl.DataFrame
    events: pl.DataFrame
    trust: pl.DataFrame
    items: pl.DataFrame
    users: pl.DataFrame

    @property
    def interactions(self) -> pl.DataFrame:
        """Ratings and events in one table."""
        return pl.concat([self.ratings, self.events], how="diagonal").sort("time", maintain_order=True)

    def dataset(self, *interactions: pl.DataFrame, **options: Any) -> Dataset:
        """The side tables with these interactions, or by default the ratings."""
        sides: dict[str, Any] = {"trust": self.trust, "items": self.items, "users": self.users}
        return Dataset.read(*(interactions or [self.ratings]), **sides | options)


def community(
    users: int = 600,
    items: int = 400,
    ratings: int = 15_000,
    links: int = 4_000,
    *,
    homophily: float = 0.9,
    seed: int = 0,
) -> Community:
    """Generates about this many of each.

    Users fall into taste groups, each with a favourite genre and an age. Activity, popularity and followers follow
    power laws. A share `homophily` of links stays within the group; at 0 the graph is noise. One user in twenty has
    friends but no history. Half of the ratings have a `company`, and children make comedies better and horror worse.
    """
    require(min(users, items) >= 2 and ratings >= 1 and links >= 0, "a community needs 2 users, 2 items and a rating")
    random, kinds = np.random.default_rng(seed), len(GENRES)
    group, genre, side_genre = np.arange(users) % kinds, np.arange(items) % kinds, random.integers(kinds, size=items)
    centres = random.normal(size=(kinds, TASTE_RANK))
    tastes = centres[group] + 0.4 * random.normal(size=(users, TASTE_RANK))
    traits = 0.7 * centres[genre] + 0.25 * centres[side_genre] + 0.6 * random.normal(size=(items, TASTE_RANK))
    generosity, quality = random.normal(0, 0.3, users), random.normal(0, 0.35, items)
    activity = random.lognormal(0, 1.1, users)
    activity[19::20] = 0

    def meetings(count: int) -> tuple[Array, Array, Array, Array]:
        user = np.repeat(np.arange(users), random.multinomial(count, activity / activity.sum()))
        item = _popular(random, items, group[user], 0.6)
        appeal = 0.22 * np.einsum("ij,ij->i", tastes[user], traits[item]) + quality[item]
        return user, item, appeal, START + (YEAR * random.random(count)).astype(np.int64)

    user, item, appeal, time = meetings(ratings + ratings // 5)
    company = random.choice(4, len(user), p=[0.5, 0.2, 0.15, 0.15])
    with_children = (company == 3) * (0.8 * (genre[item] == 0) - 1.2 * (genre[item] == GENRES.index("Horror")))
    stars = np.clip(np.rint(3.1 + appeal + generosity[user] + with_children + random.normal(0, 0.5, len(user))), 1, 5)
    names, codes = _numbered(NAMES.split(), users, "{}{}"), "film" + pl.Series(np.arange(items) + 1).cast(pl.String)
    companies = pl.Series([None, "alone", "friends", "children"]).gather(company)
    rated = pl.DataFrame({"user": user, "item": item, "rating": stars, "time": time, "company": companies})
    rated = rated.unique(["user", "item"], keep="first", maintain_order=True)

    user, item, appeal, time = meetings(ratings)
    carted = random.random(len(user)) < 0.6 / (1 + np.exp(2 - 2 * appeal))
    bought, events = carted & (random.random(len(user)) < 0.6), []
    for action, taken in (("view", np.ones(len(user), bool)), ("cart", carted), ("buy", bought)):
        events.append(pl.DataFrame({"user": user, "item": item, "action": action, "time": time}).filter(taken))
        time = time + random.integers(60, 3 * 86_400, len(user))

    truster = random.integers(users, size=links)
    trust = pl.DataFrame({"truster": truster, "trustee": _popular(random, users, group[truster], homophily)})
    trust = trust.filter(pl.col("truster") != pl.col("trustee")).unique().sort(pl.all())
    titles = [f"The {mood} {thing}" for mood in MOODS.split() for thing in THINGS.split()]
    first, second = (pl.Series(GENRES).gather(each) for each in (genre, side_genre))
    catalogue = {
        "item": codes,
        "title": _numbered(random.permutation(titles).tolist(), items, "{} {}"),
        "genres": first.zip_with(first == second, first + "|" + second),
        "year": random.integers(1970, 2025, items),
    }
    ages = np.rint(22 + 5 * group + random.normal(0, 4, users)).clip(16).astype(np.int64)
    people = {"user": names, "age": ages, "region": random.choice(["north", "east", "south", "west"], users)}

    def named(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.sort("time", maintain_order=True)
        return rows.with_columns(user=names.gather(rows["user"]), item=codes.gather(rows["item"]))

    trust = pl.DataFrame({end: names.gather(trust[end]) for end in trust.columns})
    return Community(named(rated), named(pl.concat(events)), trust, pl.DataFrame(catalogue), pl.DataFrame(people))


def _popular(random: np.random.Generator, count: int, groups: Array, loyalty: float) -> Array:
    """Draws from range(count), low numbers far more often. With chance `loyalty` a draw is of its own group."""
    kinds = len(GENRES)
    tiers, head = -(-count // kinds), 2.0
    tier = (head * (1 + tiers / head) ** random.random(len(groups)) - head).astype(np.int64)
    loyal = random.random(len(groups)) < loyalty
    return (tier * kinds + np.where(loyal, groups, random.integers(kinds, size=len(groups)))) % count


def _numbered(words: list[str], count: int, pattern: str) -> pl.Series:
    """The words in turn, and then again with 2, 3, ... behind them."""
    lap, place = np.divmod(np.arange(count), len(words))
    plain = pl.Series(words).gather(place)
    return plain.zip_with(pl.Series(lap == 0), pl.select(pl.format(pattern, plain, pl.Series(lap + 1))).to_series())
