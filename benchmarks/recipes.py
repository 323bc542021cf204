"""How each case is cut from its data set. Every draw is seeded, so the cases are the same wherever they are made."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl
import sources
from sources import Tables

from kithrec.data import public

Step: TypeAlias = Callable[[Tables], Tables]
Loader: TypeAlias = Callable[[Path | None], Tables]

DAY = 86_400
TABLES = ("train", "trust", "items", "users", "test", "visits")
ID_COLUMNS = (("user", "truster", "trustee"), ("item",))


@dataclass(frozen=True)
class Recipe:
    """A data set, the steps that split it, and how its lists are asked for and judged."""

    load: Loader
    steps: tuple[Step, ...] = ()
    top: int = 10
    metric: str = "nDCG"
    keep_seen: bool = False
    only_new: bool = False  # Lists are drawn from the items that have no training row.

    def make(self, copies: Path | None) -> Tables:
        tables = self.load(copies)
        for step in self.steps:
            tables = step(tables)
        return disguised({name: tables[name] for name in TABLES if name in tables})


def known(name: str, titles: bool = False) -> Loader:
    """A data set of `kithrec datasets`, with each pair's last rating and no link twice."""

    def load(copies: Path | None) -> Tables:
        tables = {table: _typed(rows) for table, rows in public.load(name, copies).items()}
        tables["train"] = tables.pop("interactions").unique(["user", "item"], keep="last", maintain_order=True)
        if "trust" in tables:
            tables["trust"] = tables["trust"].filter(pl.col("truster") != pl.col("trustee")).unique(maintain_order=True)
        if "items" in tables:
            tables["items"] = tables["items"].drop("year" if titles else "title", strict=False)
        return {table: rows for table, rows in tables.items() if rows.width > 1}

    return load


def published(name: str, seconds_a_step: int = DAY) -> Loader:
    """Sequences that have an order and no dates are made to end at one moment."""

    def load(copies: Path | None) -> Tables:
        tables = sources.read(name, _needed(copies))
        time = 1_700_000_000 + seconds_a_step * pl.col("step").cast(pl.Int64)
        return tables | {
            table: rows.with_columns(time=time).drop("step") for table, rows in tables.items() if "step" in rows
        }

    return load


def depaul(copies: Path | None) -> Tables:
    names = ["user", "item", "rating", "day", "place", "company"]
    rows = pl.read_csv(_needed(copies) / "depaulmovie/ratings.txt", new_columns=names, null_values="NA")
    return {"train": rows.unique(pl.exclude("rating"), keep="last", maintain_order=True)}


def tmall(copies: Path | None) -> Tables:
    """The test is the purchases of the fourth month."""
    events = np.load(_needed(copies) / "tmall-2014/raw_data.npy").astype(np.int64)
    user, item, action, day = events.T
    actions = np.array(["click", "buy", "favourite", "cart"])[action]
    rows = pl.DataFrame({"user": user, "item": item, "action": actions, "time": 1_356_998_400 + DAY * day})
    bought = rows.filter(day > 196, action="buy").select("user", "item").unique(maintain_order=True)
    return {"train": rows.filter(day <= 196), "test": bought}


def gift_shop(copies: Path | None) -> Tables:
    """Without returns and guests."""
    lines = sources.read("online-retail", _needed(copies))["invoices"].drop_nulls().filter(pl.col("Quantity") > 0)
    rows = lines.select(
        user="CustomerID", item="StockCode", session="InvoiceNo", time=pl.col("InvoiceDate").dt.epoch("s")
    )
    titles = lines.select(item="StockCode", title="Description").unique("item", keep="first", maintain_order=True)
    return {"train": rows.unique(["session", "item"], keep="first", maintain_order=True), "items": titles}


def holding(choose: Callable[[pl.DataFrame], np.ndarray | pl.Series]) -> Step:
    def step(tables: Tables) -> Tables:
        held = choose(tables["train"])
        return tables | {"train": tables["train"].filter(~held), "test": tables["train"].filter(held)}

    return step


def one_in(parts: int, count: int) -> np.ndarray:
    return np.random.RandomState(0).permutation(count) % parts == 0


def a_fifth_of(column: str) -> Step:
    def choose(rows: pl.DataFrame) -> pl.Series:
        ids = rows[column].unique(maintain_order=True)
        return rows[column].is_in(ids.filter(one_in(5, len(ids))).implode())

    return holding(choose)


def shuffled(rows: pl.DataFrame) -> pl.DataFrame:
    return rows[np.random.RandomState(0).permutation(rows.height)]


def without(*columns: str) -> Step:
    return lambda tables: tables | {"train": tables["train"].drop(columns, strict=False)}


def rated(lowest: float) -> Step:
    return lambda tables: tables | {"test": tables["test"].filter(pl.col("rating") >= lowest)}


def for_lists(tables: Tables) -> Tables:
    """The test becomes bare pairs, and the catalogue forgets the items that only the test has."""
    tables = tables | {"test": tables["test"].select("user", "item")}
    if "items" in tables:
        tables["items"] = tables["items"].join(tables["train"], on="item", how="semi", maintain_order="left")
    return tables


def as_visitors(tables: Tables) -> Tables:
    """Each user with four test rows or more brings one, two or three of them, drawn at random."""
    rows = shuffled(tables["test"]).filter(pl.len().over("user") >= 4).select("user", "item")
    brings = 1 + pl.col("user").rank("dense") % 3
    brought = pl.col("item").cum_count().over("user") <= brings
    return tables | {"visits": rows.filter(brought), "test": rows.filter(~brought)}


def as_carts(tables: Tables) -> Tables:
    return tables | {"test": tables["test"].with_columns(user=pl.format("cart{}", "session"))}


def last_two(tables: Tables) -> Tables:
    """Each user's last row but one is their visit, and the last the test. Equal times are in a random order."""
    rows = sources.in_steps(shuffled(tables["train"].select("user", "item", "time")).sort("time", maintain_order=True))
    parts = {"train": rows["step"] < -1, "visits": rows["step"] == -1, "test": rows["step"] == 0}
    return {name: rows.filter(kept).drop("step") for name, kept in parts.items()}


def rejoined(tables: Tables) -> Tables:
    return {"train": pl.concat([tables["train"].drop("time"), tables["test"]]), "items": tables["items"]}


def no_catalogue(tables: Tables) -> Tables:
    return {name: rows for name, rows in tables.items() if name != "items"}


def disguised(tables: Tables) -> Tables:
    """With random ids and rows in a random order, since in the published files both give answers away."""
    random = np.random.RandomState(1)
    for names in ID_COLUMNS:
        columns = pl.selectors.by_name(names, require_all=False)
        ids = pl.concat(each for rows in tables.values() for each in rows.select(columns.cast(pl.String)))
        ids = ids.unique().sort()
        renamed = columns.cast(pl.String).replace_strict(ids, 1 + random.permutation(len(ids)))
        tables = {name: rows.with_columns(renamed) for name, rows in tables.items()}
    return {name: rows[random.permutation(rows.height)] for name, rows in tables.items()}


def _typed(rows: pl.DataFrame) -> pl.DataFrame:
    return pl.read_csv(rows.write_csv().encode(), infer_schema_length=None)


def _needed(copies: Path | None) -> Path:
    if copies is None:
        raise FileNotFoundError("its files cannot be downloaded, so name their folder with --from")
    return copies


FIFTH = holding(lambda rows: one_in(5, rows.height))
TENTH = holding(lambda rows: one_in(10, rows.height))
FIRST_FIFTH = holding(lambda rows: np.arange(rows.height) < rows.height // 5)
LATEST_TENTH = holding(lambda rows: rows["time"] > rows["time"].quantile(0.9, "linear"))
LIKES = (without("time"), FIFTH, rated(4), for_lists)  # A random split must not be mistaken for a forecast.

RECIPES = {
    "filmtrust": Recipe(known("filmtrust"), (FIFTH,)),
    "ciao": Recipe(known("ciao"), (FIFTH,)),
    "epinions": Recipe(known("epinions"), (FIFTH,)),
    "ml100k": Recipe(known("ml-100k"), (FIRST_FIFTH,)),
    "ml100k-new-items": Recipe(known("ml-100k"), (a_fifth_of("item"),)),
    "ml1m": Recipe(known("ml-1m"), (without("time"), TENTH)),
    "depaul": Recipe(depaul, (FIFTH,)),
    "lastfm-top": Recipe(known("lastfm-2k"), (FIFTH, for_lists)),
    "lastfm-top-new-users": Recipe(known("lastfm-2k"), (a_fifth_of("user"), for_lists)),
    "ml100k-top": Recipe(known("ml-100k"), LIKES),
    "ml100k-top-new-users": Recipe(known("ml-100k"), (without("time"), a_fifth_of("user"), rated(4), for_lists)),
    "ciao-top": Recipe(known("ciao"), LIKES),
    "ciao-top-future": Recipe(known("ciao"), (LATEST_TENTH, rated(4), for_lists)),
    "epinions-top": Recipe(known("epinions"), LIKES),
    "tmall-top-future": Recipe(tmall, keep_seen=True),
    "ml-latest-small-top": Recipe(known("ml-latest-small"), LIKES),
    "ml1m-top": Recipe(known("ml-1m"), LIKES),
    "filmtrust-top": Recipe(known("filmtrust"), (FIFTH, rated(3), for_lists)),
    "gowalla": Recipe(published("gowalla"), top=20),
    "douban-book": Recipe(published("douban-book"), top=20),
    "epinions-gbsr": Recipe(published("epinions-gbsr"), top=20),
    "beauty-next": Recipe(published("amazon-beauty"), (no_catalogue,)),
    "ml1m-next": Recipe(published("ml-1m-ordered")),
    "ml100k-next": Recipe(known("ml-100k"), (last_two, for_lists)),
    "diginetica-visits": Recipe(published("diginetica", 60), top=20, metric="MRR", keep_seen=True),
    "tafeng-basket": Recipe(published("tafeng", 7 * DAY), keep_seen=True),
    "films-visitors": Recipe(known("ml-latest-small", True), (a_fifth_of("user"), rated(4), as_visitors, for_lists)),
    "retail-carts": Recipe(gift_shop, (LATEST_TENTH, as_carts, as_visitors, for_lists)),
    "beauty-new-items": Recipe(published("amazon-beauty"), (rejoined, a_fifth_of("item")), only_new=True),
    "citeulike-new-items": Recipe(published("citeulike-a"), (a_fifth_of("item"),), only_new=True),
}
