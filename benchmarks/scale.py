"""The default fit and its lists through the command, on generated data of two shapes. It needs Linux.

python benchmarks/scale.py dense 0.1 1
python benchmarks/scale.py long-tail 0.1 1

The numbers are shares of the full size.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from kithrec.data.community import World

DAY = 86_400
PARTS = 20  # Users are drawn for in so many turns, to keep the generator's memory low.
# Users, items, rows and links. `dense` is the shape of the Netflix Prize.
SHAPES = {"dense": (480_000, 18_000, 100e6, 10e6), "long-tail": (2e6, 2e6, 30e6, 10e6)}
HUB = 100_000  # The followers that one user gains.


def generate(shape: str, share: float, folder: Path) -> None:
    users, items, rows, links = (int(share * count) for count in SHAPES[shape])
    world = World(users, int(SHAPES[shape][1]) if shape == "dense" else items, seed=0)
    activity = world.random.pareto(2.2, users)  # A power law with the median and mean of Netflix's users.
    parts = []
    for part in range(PARTS):
        world.activity = activity * (np.arange(users) * PARTS // users == part)
        if shape == "dense":
            drawn = world.ratings(2 * rows // PARTS).select("user", "item", "rating", pl.col("time") // DAY * DAY)
        else:
            drawn = world.events(rows // PARTS)
        parts.append(drawn.sample(rows // PARTS, seed=part))
    pl.concat(parts).write_parquet(folder / "rows.parquet")
    fans = pl.DataFrame({"truster": world.names[1 : int(share * HUB) + 1], "trustee": world.names[0]})
    trust = pl.concat([fans, world.trust(links * 3 // 2, 0.9).sample(fraction=1, shuffle=True, seed=0)])
    trust.unique(maintain_order=True).head(links).write_parquet(folder / "trust.parquet")
    world.catalogue().write_parquet(folder / "items.parquet")


def describe(folder: Path) -> str:
    """The counts, and the largest degrees."""
    counts = []
    for table, ends in {"rows": ("user", "item"), "trust": ("trustee",)}.items():
        frame = pl.scan_parquet(folder / f"{table}.parquet")
        counts.append(f"{frame.select(pl.len()).collect().item():,} {table}")
        for end in ends:
            degrees = frame.group_by(end).len().collect(engine="streaming")["len"]
            counts.append(f"{len(degrees):,} {end}s with up to {degrees.max():,}")
    return ", ".join(counts)


def measure(line: str, folder: Path) -> str:
    start = time.perf_counter()
    command = [sys.executable, "-m", "kithrec", *line.split()]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, line
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e9:.1f} GB"


if __name__ == "__main__":
    for share in map(float, sys.argv[2:]):
        with tempfile.TemporaryDirectory() as scratch:
            # In a process of its own, because a child's peak memory starts at its parent's.
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(generate, (sys.argv[1], share, folder := Path(scratch)))
                print(pool.apply(describe, (folder,)), flush=True)
            for line in (
                "fit rows.parquet --trust trust.parquet --items items.parquet -o model.kith",
                "recommend model.kith --user anna",
                "recommend model.kith --all -o lists.parquet",
            ):
                print(f"  {line}: {measure(line, folder)}", flush=True)
            print(f"  model file: {(folder / 'model.kith').stat().st_size / 1e9:.2f} GB")
