"""ALS through Ray against Spark MLlib's, on generated data and the same cores. It needs Linux, Java and pyspark.

    python benchmarks/cluster.py [INTERACTIONS]

Each engine is started and warmed on a small table first. A fit is timed from a Parquet file to the factors.
Install OpenBLAS (libblas.so.3 and liblapack.so.3), or Spark falls back on slower Java code.
"""

import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import kithrec as kr
from kithrec.distributed.connection import private_cluster
from kithrec.kernels.runner import CORES

JUDGED = 5000  # Users.
RANK, SWEEPS = 32, 10
# The best of six tries for each engine, at 10 million. Spark multiplies its λ by the length of the row.
OURS, SPARKS = {"confidence": 2.0, "regularization": 350.0}, {"alpha": 10.0, "regParam": 2.5}


def generated(count: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """This many distinct pairs with whole-number ids, as Spark needs, and others for the test."""
    rows = kr.community(users=count // 50, items=count // 500, ratings=count * 3 // 2, links=0).ratings
    rows = rows.select(pl.col("user", "item").rank("dense").cast(pl.Int32) - 1).sample(fraction=1, shuffle=True, seed=0)
    assert rows.height > count, "ask for at least 500,000 interactions"
    return rows.head(count), rows.slice(count)


def ndcg(train: pl.DataFrame, test: pl.DataFrame, users: pl.DataFrame, items: pl.DataFrame) -> float:
    """nDCG@10 over the whole catalogue less what was seen. `users` and `items` have an `id` and its `features`."""
    users = users.filter(pl.col("id").is_in(test["user"].implode())).sort("id").sample(JUDGED, seed=0).sort("id")
    items = items.sort("id")
    scores = np.stack(users["features"].to_numpy()) @ np.stack(items["features"].to_numpy()).T

    def cells(rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        rows = rows.filter(pl.col("user").is_in(users["id"].implode()), pl.col("item").is_in(items["id"].implode()))
        return np.searchsorted(users["id"], rows["user"]), np.searchsorted(items["id"], rows["item"])

    liked, gains = np.zeros(scores.shape, bool), 1 / np.log2(np.arange(2, 12))
    scores[cells(train)], liked[cells(test)] = -np.inf, True
    best = np.array([np.argsort(-row)[:10] for row in scores])
    ideal = np.cumsum(gains)[np.clip(liked.sum(axis=1), 1, 10) - 1]
    return float(np.mean(np.take_along_axis(liked, best, 1) @ gains / ideal))


def loopback_bytes() -> int:
    return next(int(line.split()[1]) for line in Path("/proc/net/dev").read_text().splitlines() if " lo:" in line)


def ours(path: Path, sweeps: int) -> tuple[np.ndarray, list[pl.DataFrame]]:
    """The seconds, this process's CPU seconds and the bytes on loopback, and the factors."""
    before = np.array([time.perf_counter(), time.process_time(), loopback_bytes()])
    model = kr.ALS(rank=RANK, sweeps=sweeps, **OURS).fit(path)
    costs = np.array([time.perf_counter(), time.process_time(), loopback_bytes()]) - before
    sides = ((model.users, model.scorer.users), (model.items, model.scorer.items.vectors))
    return costs, [pl.DataFrame({"id": ids.cast(pl.Int32), "features": vectors}) for ids, vectors in sides]


def spark(small: Path, path: Path) -> tuple[float, float, list[pl.DataFrame]]:
    """The seconds to start and to fit, and the factors."""
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", OPENBLAS_NUM_THREADS="1")
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import SparkSession, functions

    config = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.memory": "8g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.sql.shuffle.partitions": str(CORES),
    }
    blocks = {"numUserBlocks": CORES, "numItemBlocks": CORES}  # Quicker here than the default of 10.
    began = time.perf_counter()
    with SparkSession.builder.master(f"local[{CORES}]").config(map=config).getOrCreate() as session:
        for table in (small, path):
            start = time.perf_counter()
            rows = session.read.parquet(str(table)).withColumn("rating", functions.lit(1.0))
            model = ALS(implicitPrefs=True, rank=RANK, maxIter=SWEEPS, seed=0, **SPARKS, **blocks).fit(rows)
        seconds = time.perf_counter() - start
        factors = [pl.from_arrow(side.toArrow()) for side in (model.userFactors, model.itemFactors)]
    return start - began, seconds, factors


def main(folder: Path, count: int) -> None:
    train, test = generated(count)
    train.write_parquet(path := folder / "train.parquet", row_group_size=250_000)
    train.head(50_000).write_parquet(small := folder / "small.parquet")
    users, items = train["user"].n_unique(), train["item"].n_unique()
    print(f"{train.height:,} interactions, {users:,} users, {items:,} items, {CORES} cores")

    def report(name: str, started: float, seconds: float, factors: list[pl.DataFrame]) -> None:
        print(f"{name:20} start {started:5.1f} s   fit {seconds:6.1f} s   nDCG@10 {ndcg(train, test, *factors):.4f}")

    costs = {}
    for name in ("one machine", "Ray, two nodes"):
        with ExitStack() as stack:
            start = time.perf_counter()
            if name != "one machine":
                address = stack.enter_context(private_cluster([CORES // 2, CORES - CORES // 2]))
                stack.enter_context(kr.cluster(address))
            ours(small, SWEEPS)
            started = time.perf_counter() - start
            (once, factors), (thrice, _) = ours(path, SWEEPS), ours(path, 3 * SWEEPS)
        report(name, started, once[0], factors)
        costs[name] = sweep = (thrice - once) / (2 * SWEEPS)
        print(f"  a sweep: {sweep[0]:.3f} s, {sweep[1]:.3f} CPU s in this process, {sweep[2] / 1e6:.1f} MB on loopback")
        rest = once - SWEEPS * sweep
        print(f"  the rest: {rest[0]:.2f} s, {rest[1]:.2f} CPU s in this process, {rest[2] / 1e6:.1f} MB on loopback")
    print(f"The driver's share of a sweep's work: {costs['Ray, two nodes'][1] / costs['one machine'][1]:.0%}")
    report("Spark MLlib", *spark(small, path))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
