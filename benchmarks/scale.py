"""The default fit and its lists through the command, on generated data of two shapes. It needs Linux.

python benchmarks/scale.py dense 0.01 0.1
python benchmarks/scale.py long-tail 0.01 0.1

The numbers are shares of the full size.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

import kithrec as kr

DAY = 86_400


def generate(shape: str, share: float, folder: Path) -> None:
    """`dense` has the shape of the Netflix Prize's ratings. `long-tail` has as many items as users, and only events."""
    if shape == "dense":
        made = kr.community(int(480_000 * share), 18_000, int(100e6 * share), int(10e6 * share))
        rows = made.ratings.select("user", "item", "rating", pl.col("time") // DAY * DAY)
    else:
        made = kr.community(int(2e6 * share), int(2e6 * share), int(24e6 * share), int(10e6 * share))
        rows = made.events
    for name, table in {"rows": rows, "trust": made.trust, "items": made.items}.items():
        table.write_parquet(folder / f"{name}.parquet")
    print(f"{shape} at {share:g}: {rows.height:,} rows, {made.trust.height:,} links", flush=True)


def measure(name: str, line: str, folder: Path) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-m", "kithrec", *line.split()]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, line
    print(f"  {name:14} {time.perf_counter() - start:7.1f} s {usage.ru_maxrss / 1e6:6.2f} GB", flush=True)


if __name__ == "__main__":
    for share in map(float, sys.argv[2:]):
        with tempfile.TemporaryDirectory() as scratch:
            # In a process of its own, because a child's peak memory starts at its parent's.
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(generate, (sys.argv[1], share, folder := Path(scratch)))
            measure("fit", "fit rows.parquet --trust trust.parquet --items items.parquet -o model.kith", folder)
            measure("first list", "recommend model.kith --user anna", folder)
            measure("all lists", "recommend model.kith --all -o lists.parquet", folder)
            print(f"  model file     {(folder / 'model.kith').stat().st_size / 1e9:16.2f} GB")
