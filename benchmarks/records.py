"""The default model on the field's usual tasks, beside the published records and beside SASRec."""

import os
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
from harness import Bench, Table, accuracy_of, duration, figure, timed, warm_up

import kithrec as kr

HERE = Path(__file__).parent
CASES = (
    "gowalla", "douban-book", "epinions-gbsr", "beauty-next", "ml1m-next", "ml100k-next", "diginetica-visits",
    "tafeng-basket", "films-visitors", "retail-carts", "beauty-new-items", "citeulike-new-items",
)  # fmt: skip
# Without these, Torch gets each step's logits from the system afresh, and an epoch takes up to three times as long.
KEEP_MEMORY = {"THP_MEM_ALLOC_ENABLE": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}


def table(bench: Bench) -> Table:
    """The records are other people's published figures, and come from records.csv."""
    records = pl.read_csv(HERE / "records.csv", infer_schema=False).rows_by_key("case", unique=True)
    yield ["Case", "Metric", "`popular`", "`ensemble`", "Published", "By", "Protocol"]
    for case in bench.cases(*CASES):
        data = case.dataset()
        ours = [f"{accuracy_of(model.fit(data), case):.4f}" for model in (kr.Popular(), kr.Ensemble())]
        yield [f"`{case.name}`", f"{case.recipe.metric}@{case.recipe.top}", *ours, *records.get(case.name, [""] * 3)]


def against_sasrec(bench: Bench) -> Table:
    """The peer takes up to an hour, so its log stays beside the case, and is read again unless --peer-python is given.

    Times are seconds of processor, which do not depend on how many threads either side had.
    """
    yield ["Case", "SASRec", "Its epochs", "Its time", "`ensemble`", "Our time", "On the clock", "Times less"]
    warm_up(kr.Ensemble())
    for case in bench.cases("ml100k-next", "beauty-next"):
        folder = bench.folder / case.name
        log = (bench.docs if bench.quick else folder) / "sasrec.jsonl"
        if bench.peer_python:
            with log.open("w") as lines:
                line = [bench.peer_python, HERE / "peer_sasrec.py", folder, *["--epochs", "1"] * bench.quick]
                subprocess.run(line, stdout=lines, env=os.environ | KEEP_MEMORY, check=True)
        elif not (log := folder / log.name).exists():
            sys.exit(f"There is no {log}: name a Python that has RecTools with --peer-python.")
        epochs = pl.read_ndjson(log)
        best = epochs.drop_nulls("test").row(-1, named=True)
        data, start = case.dataset(), time.process_time()
        clock, model = timed(kr.Ensemble().fit, data)
        took = time.process_time() - start
        theirs = [f"{best['test']:.4f}", f"{best['epoch']} of {epochs.height}", duration(best["cpu_seconds"])]
        ours = [f"{accuracy_of(model, case):.4f}", duration(took), duration(clock)]
        yield [f"`{case.name}`", *theirs, *ours, figure(best["cpu_seconds"] / took)]
