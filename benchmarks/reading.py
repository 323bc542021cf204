"""How long a clean CSV file takes to become a Dataset, beside Polars' own read_csv of it.

python benchmarks/reading.py FOLDER [ROWS]

The generated files are kept in FOLDER. Their rows come in random order, which is the slowest to group.
"""

import logging
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import kithrec as kr

SHAPES = ("numbers", "iso-times", "long-ids")


def generate(shape: str, rows: int) -> pl.DataFrame:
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


def seconds(read: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def main(folder: str, rows: str = "10_000_000") -> None:
    Path(folder).mkdir(exist_ok=True)
    logging.disable(logging.WARNING)
    print("| File | `read_csv`, s | `Dataset.read`, s | Ratio |\n|---|---|---|---|")
    for shape in SHAPES:
        path = Path(folder) / f"{shape}-{int(rows)}.csv"
        if not path.exists():
            generate(shape, int(rows)).write_csv(path)
        polars, ours = np.min([(seconds(pl.read_csv, path), seconds(kr.Dataset.read, path)) for _ in range(5)], axis=0)
        print(f"| {shape} | {polars:.2f} | {ours:.2f} | {ours / polars:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
