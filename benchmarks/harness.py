"""What the parts share: their input, the clock, two metrics, and a server to talk to."""

import http.client
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from cases import Case

# A part yields a header and then rows. A bare name starts a further table.
Table: TypeAlias = Iterator[Sequence[object] | str]

QUICK_ROWS = 20_000
TOP = 10


@dataclass(frozen=True)
class Bench:
    """Where the cases and the docs are. A `quick` run only shows that a part works."""

    folder: Path
    docs: Path
    quick: bool = False

    def case(self, name: str) -> Case:
        case = Case.read(self.folder / name)
        if not self.quick:
            return case
        some = pl.col("user").hash() % (1 + case.train.height // QUICK_ROWS) == 0
        sides = {name: table.head(QUICK_ROWS) for name, table in case.sides.items()}
        return Case(name, case.train.filter(some), case.test.filter(some), sides)

    def cases(self, *names: str) -> Iterator[Case]:
        """Those of these cases that the folder has, or in a quick run the first."""
        return (self.case(name) for name in names[: 1 if self.quick else None] if (self.folder / name).exists())


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def seconds(work: Callable[..., object], *arguments: Any, repeats: int = 5) -> float:
    """The median."""
    return statistics.median(timed(work, *arguments)[0] for _ in range(repeats))


def figure(value: float) -> str:
    """Three significant digits, or all before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(value: float) -> str:
    return f"{figure(value)} s" if value >= 0.9995 else f"{figure(1000 * value)} ms"


def rmse(predictions: Any, test: pl.DataFrame) -> float:
    return float(np.sqrt(np.mean((np.asarray(predictions) - test["rating"].to_numpy()) ** 2)))


def error_of(model: Any, test: pl.DataFrame) -> float:
    return rmse(model.predict(test.drop("rating"))["prediction"], test)


def ndcg(lists: pl.DataFrame, likes: pl.DataFrame) -> float:
    """Of lists with a `user`, `rank` and `item`. The mean is over every user who has a like."""
    hits = lists.join(likes.with_columns(likes=pl.len().over("user")), on=["user", "item"])
    ideal = np.cumsum(1 / np.log2(np.arange(TOP) + 2))[np.minimum(hits["likes"].to_numpy(), TOP) - 1]
    return float(np.sum(1 / np.log2(hits["rank"].to_numpy() + 1) / ideal) / likes["user"].n_unique())


@contextmanager
def server(line: str, folder: Path, **environment: str) -> Iterator[int]:
    """Runs `python -m LINE`, with a free port of the loopback address for PORT, and yields that once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *line.replace("PORT", str(port)).split()]
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, env=os.environ | environment, **silent) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                    connection.request("GET", "/")
                    connection.getresponse()
                    break
                time.sleep(0.1)
            assert process.poll() is None, f"{line} ended"
            yield port
        finally:
            process.terminate()
