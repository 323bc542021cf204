"""How long a clean CSV file takes to become a Dataset, beside Polars' own read_csv of it."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import Bench, Table, duration, timed

import kithrec as kr

SHAPES = {
    "numbers": "Whole-number ids, Unix times",
    "iso-times": "Whole-number ids, ISO times",
    "long-ids": "Ids of 36 characters",
}


def generate(shape: str, rows: int) -> pl.DataFrame:
    """Rows in random order, which is the slowest to group."""
    random = np.random.default_rng(0)
    users, items = rows // 50, rows // 200
    frame = pl.DataFrame(
        {
            "user": (users * random.random(rows) ** 2).astype(int),
            "item": (items * random.random(rows) ** 3).astype(int),
            "rating": random.integers(1, 11, rows) / 2,
            "time": random.integers(1_500_000_000, 1_700_000_000, rows),
        }
    )
    if shape == "iso-times":
        return frame.with_columns(pl.from_epoch("time").dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    if shape == "long-ids":
        names = pl.Series([random.bytes(18).hex() for _ in range(users)])
        return frame.with_columns(user=names.gather(frame["user"]), item=names.gather(frame["item"]))
    return frame


def table(bench: Bench) -> Table:
    yield ["File", "Polars' `read_csv`", "`Dataset.read`", "Ratio"]
    for shape, label in SHAPES.items():
        with TemporaryDirectory() as folder:
            generate(shape, 100_000 if bench.quick else 10_000_000).write_csv(path := Path(folder) / "rows.csv")
            theirs, ours = np.min(
                [[timed(read, path)[0] for read in (pl.read_csv, kr.Dataset.read)] for _ in range(5)], 0
            )
        yield [label, duration(theirs), duration(ours), f"{ours / theirs:.1f}"]
