"""A benchmark case: a folder with train.csv and test.csv, and perhaps trust.csv, items.csv and users.csv."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import kithrec as kr
from kithrec.data import public

ROLES = ("user", "item", "rating", "action", "count", "time")
# Each case's data set, what is held out, and the lowest rating that a list is credited for (0 for any row).
RECIPES = {
    "filmtrust": ("filmtrust", "fifth", None),
    "ciao": ("ciao", "fifth", None),
    "epinions": ("epinions", "fifth", None),
    "ml100k": ("ml-100k", "first", None),
    "ml100k-new-items": ("ml-100k", "item", None),
    "ml1m": ("ml-1m", "tenth", None),
    "lastfm-top": ("lastfm-2k", "fifth", 0),
    "lastfm-top-new-users": ("lastfm-2k", "user", 0),
    "ml100k-top": ("ml-100k", "fifth", 4),
    "ciao-top": ("ciao", "fifth", 4),
    "ciao-top-future": ("ciao", "future", 4),
    "epinions-top": ("epinions", "fifth", 4),
    "ml-latest-small-top": ("ml-latest-small", "fifth", 4),
    "ml1m-top": ("ml-1m", "fifth", 4),
    "filmtrust-top": ("filmtrust", "fifth", 3),
}


@dataclass(frozen=True)
class Case:
    name: str
    train: pl.DataFrame
    test: pl.DataFrame
    sides: dict[str, pl.DataFrame]

    @classmethod
    def read(cls, folder: Path) -> "Case":
        tables = {path.stem: pl.read_csv(path, infer_schema_length=None) for path in folder.glob("*.csv")}
        return cls(folder.name, tables.pop("train"), tables.pop("test"), tables)

    def dataset(self) -> kr.Dataset:
        """The training rows with every input. Columns without a role are context."""
        context = [name for name in self.train.columns if name not in ROLES]
        return kr.Dataset.read(self.train, context=context, **self.sides)

    def likes(self) -> pl.DataFrame:
        """The pairs that a list is credited for."""
        test = self.test.filter(pl.col("rating") >= 4) if "rating" in self.test else self.test
        return test.select(pl.col("user", "item").cast(pl.String))


def cut(tables: dict[str, pl.DataFrame], how: str, liked: float | None) -> dict[str, pl.DataFrame]:
    """Splits the interactions into train and test. With `liked`, the test is just the likes, for judging lists."""
    random, rows = np.random.default_rng(0), tables["interactions"]
    rows = rows.unique(["user", "item"], keep="last", maintain_order=True)
    if how in ("user", "item"):
        ids = rows[how].unique().sort()
        held = rows[how].is_in(ids.filter(random.random(len(ids)) < 0.2).to_list()).to_numpy()
    elif how == "future":
        held = (rows["time"] > rows["time"].quantile(0.9)).to_numpy()
    elif how == "first":
        held = np.arange(rows.height) < rows.height // 5
    else:
        held = random.random(rows.height) < {"fifth": 0.2, "tenth": 0.1}[how]
    parts = {name: table.drop("title", strict=False) for name, table in tables.items() if name != "interactions"}
    train, test = rows.filter(~held), rows.filter(held)
    if liked is not None:
        train = train if how == "future" else train.drop("time", strict=False)
        test = test.filter(pl.col("rating") >= liked if liked else True).select("user", "item")
        if "items" in parts:
            parts["items"] = parts["items"].join(train, on="item", how="semi", maintain_order="left")
    return parts | {"train": train, "test": test}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Cuts the cases from the public data sets.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--from", dest="copies", type=Path, help="a folder with a folder for each data set")
    arguments = parser.parse_args()
    for case, (source, *split) in RECIPES.items():
        published = public.load(source, arguments.copies)
        typed = {
            name: pl.read_csv(table.write_csv().encode(), infer_schema_length=None) for name, table in published.items()
        }
        (arguments.folder / case).mkdir(parents=True, exist_ok=True)
        for name, table in cut(typed, *split).items():
            if table.width > 1:
                table.write_csv(arguments.folder / case / f"{name}.csv")
