"""The default fit and its lists through the command, on generated data of two shapes. It needs Linux."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from harness import Bench, Table, figure

from kithrec.data.community import World

DAY = 86_400
PARTS = 20  # Users are drawn for in so many turns, to keep the generator's memory low.
# Users, items, rows and links. `dense` is the shape of the Netflix Prize.
SHAPES = {"dense": (480_000, 18_000, 100e6, 10e6), "long-tail": (2e6, 2e6, 30e6, 10e6)}
SHARES = (0.1, 1)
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


def describe(folder: Path) -> list[str]:
    """The rows, and the largest degrees."""
    rows, trust = (pl.scan_parquet(folder / f"{table}.parquet") for table in ("rows", "trust"))
    ends = (rows, "user"), (rows, "item"), (trust, "trustee")
    degrees = [frame.group_by(end).len().collect(engine="streaming")["len"] for frame, end in ends]
    return [f"{degrees[0].sum() / 1e6:g} million", " / ".join(f"{each.max():,}" for each in degrees)]


def measure(line: str, folder: Path, mapped: bool = False) -> str:
    """Wall time and peak resident memory. With `mapped`, less the pages of files, which the system may take back."""
    start, own = time.perf_counter(), 0
    command = [sys.executable, "-m", "kithrec", *line.split()]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            held = psutil.Process(process.pid).memory_info()
            own = max(own, held.rss - held.shared)
            time.sleep(0.02)
    assert ended[1] == 0, line
    return f"{figure(time.perf_counter() - start)} s, {(own if mapped else ended[2].ru_maxrss * 1024) / 1e9:.1f} GB"


def row(folder: Path) -> list[str]:
    return [
        measure("fit rows.parquet --trust trust.parquet --items items.parquet -o model.kith", folder),
        f"{(folder / 'model.kith').stat().st_size / 1e9:.2f} GB",
        measure("recommend model.kith --user anna", folder, mapped=True),
        measure("recommend model.kith --all -o lists.parquet", folder, mapped=True),
    ]


def table(bench: Bench) -> Table:
    yield ["Shape", "Rows", "Largest user / item / hub", "`fit`", "Model file", "First list", "`recommend --all`"]
    for shape, share in [("dense", 0.001)] if bench.quick else product(SHAPES, SHARES):
        # In a process of its own, because a child's peak memory starts at its parent's.
        with tempfile.TemporaryDirectory() as scratch, multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(generate, (shape, share, folder := Path(scratch)))
            facts = pool.apply(describe, (folder,))
            pool.terminate()
            yield [shape, *facts, *row(folder)]
