"""The experiment of Ma, King and Lyu (SIGIR 2009), on the public Epinions set. Cells are MAE / RMSE.

python benchmarks/rste_paper.py [--folder FOLDER] [80] [90] [alpha] [defaults]
"""

import argparse
import logging
from functools import cache

import numpy as np
import polars as pl

import kithrec as kr
from kithrec.data import public
from kithrec.models.rste import PUBLISHED

ALPHAS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
METHODS = {"Trust": 0.0, "PMF": 1.0, "SoRec": None, "RSTE": 0.4}


@cache
def split(folder: str | None, percent: int) -> tuple[kr.Dataset, pl.DataFrame]:
    tables = public.load("epinions", folder)
    data = kr.Dataset.read(tables["interactions"].select("user", "item", "rating"), trust=tables["trust"])
    kept = np.random.default_rng(0).random(len(data.history.index)) < percent / 100
    held = data.history.filter(~kept)
    users, items = data.users.ids.texts.take(held.owners()), data.items.ids.texts.take(held.index)
    return data.subset(kept), pl.DataFrame({"user": users, "item": items, "rating": held["rating"]})


def errors(model: kr.Model, data: kr.Dataset, test: pl.DataFrame) -> str:
    gaps = model.fit(data).predict(test)["prediction"] - test["rating"]
    return f"{gaps.abs().mean():.4f} / {gaps.pow(2).mean() ** 0.5:.4f}"


def model(alpha: float | None, rank: int, published: bool) -> kr.Model:
    """rste at this α, or SoRec for None. The paper gives no stopping point, so validation picks it."""
    if alpha is not None:
        return (kr.RSTE.as_published if published else kr.RSTE)(alpha=alpha, rank=rank)
    shared = {name: value for name, value in PUBLISHED.items() if name != "code_size"}
    return kr.SoRec(rank=rank, **(shared if published else {}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where the published files are; by default they are downloaded")
    parser.add_argument("parts", nargs="*", default=["80", "90", "alpha", "defaults"])
    arguments = parser.parse_args()
    logging.getLogger("kithrec").setLevel(logging.ERROR)

    @cache
    def cell(alpha: float | None, percent: int = 80, rank: int = 10, published: bool = True) -> str:
        return errors(model(alpha, rank, published), *split(arguments.folder, percent))

    def row(*cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|", flush=True)

    row("Settings, training, d", *METHODS)
    for percent in (80, 90):
        for rank in (5, 10) if str(percent) in arguments.parts else ():
            row(f"published, {percent}%, {rank}", *(cell(alpha, percent, rank, True) for alpha in METHODS.values()))
    if "defaults" in arguments.parts:
        row("defaults, 80%, 10", *(cell(alpha, 80, 10, False) for alpha in METHODS.values()))
        print("\nbias at 80%:", errors(kr.Bias(), *split(arguments.folder, 80)))
    if "alpha" in arguments.parts:
        print()
        row("α at 80%, d = 10", "published", "defaults")
        for alpha in ALPHAS:
            row(alpha, cell(alpha, 80, 10, True), cell(alpha, 80, 10, False))


if __name__ == "__main__":
    main()
