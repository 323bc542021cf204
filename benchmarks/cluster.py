"""ALS through Ray against Spark MLlib's, on generated data and the same cores. It needs Linux and Java.

Each engine is started and warmed on a small table first. A fit is timed from a Parquet file to the factors.
"""

import os
import time
from contextlib import ExitStack
from ctypes.util import find_library
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import TOP, Bench, Table, duration, ndcg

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
    return rows.head(count), rows.slice(count)


def judged(train: pl.DataFrame, test: pl.DataFrame, users: pl.DataFrame, items: pl.DataFrame) -> float:
    """nDCG@10 over the whole catalogue less what was seen. `users` and `items` have an `id` and its `features`."""
    users = users.filter(pl.col("id").is_in(test["user"].implode())).sort("id").sample(JUDGED, seed=0).sort("id")
    items = items.sort("id")
    scores = np.stack(users["features"].to_numpy()) @ np.stack(items["features"].to_numpy()).T

    seen = train.filter(pl.col("user").is_in(users["id"].implode()))
    scores[np.searchsorted(users["id"], seen["user"]), np.searchsorted(items["id"], seen["item"])] = -np.inf
    best = np.concatenate([np.argsort(-row)[:TOP] for row in scores])
    person, place = np.divmod(np.arange(len(best)), TOP)
    lists = pl.DataFrame({"user": users["id"][person], "rank": place + 1, "item": items["id"][best]})
    return ndcg(lists, test.join(lists, on="user", how="semi"))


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


def table(bench: Bench) -> Table:
    """It also prints where a fit's work and traffic lie, which the estimates in docs/cluster.md scale up."""
    assert bench.quick or find_library("blas"), "install OpenBLAS, or Spark falls back on slower Java code"
    train, test = generated(500_000 if bench.quick else 10_000_000)
    print(f"{train.height:,} interactions, {train['user'].n_unique():,} users, {train['item'].n_unique():,} items")

    def row(name: str, started: float, seconds: float, factors: list[pl.DataFrame]) -> list[str]:
        return [name, duration(started), duration(seconds), f"{judged(train, test, *factors):.4f}"]

    yield ["Engine", "Start and warm up", "Fit", "nDCG@10"]
    with TemporaryDirectory() as folder:
        train.write_parquet(path := Path(folder) / "train.parquet", row_group_size=250_000)
        train.head(50_000).write_parquet(small := Path(folder) / "small.parquet")
        for name, nodes in {"one machine": [], "two Ray nodes": [CORES // 2, CORES - CORES // 2]}.items():
            with ExitStack() as stack:
                start = time.perf_counter()
                if nodes:
                    stack.enter_context(kr.cluster(stack.enter_context(private_cluster(nodes))))
                ours(small, SWEEPS)
                started = time.perf_counter() - start
                (once, factors), (thrice, _) = ours(path, SWEEPS), ours(path, 3 * SWEEPS)
            yield row(f"kithrec, {name}", started, once[0], factors)
            sweep = (thrice - once) / (2 * SWEEPS)
            for work, (wall, cpu, moved) in {"A sweep": sweep, "The rest": once - SWEEPS * sweep}.items():
                print(f"  {work}: {wall:.3f} s, {cpu:.3f} CPU s in this process, {moved / 1e6:.1f} MB on loopback")
        yield row("Spark MLlib", *spark(small, path))
