"""Whole commands, against a script that only imports the same libraries and calls one cached kernel."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Bench, Table, duration, timed

REFERENCE = """
import numba, numpy, polars, scipy

@numba.njit(cache=True)
def successor(number):
    return number + 1

successor(1)
"""
FIT = "fit interactions.csv --trust trust.csv --items items.csv --users users.csv -o m.kith"
COMMANDS = (
    "--help",
    "recommend m.kith --user anna",
    "predict m.kith pairs.csv",
    "explain m.kith --user anna --item film1",
    "similar m.kith --item film1",
    "inspect m.kith",
    "update m.kith pairs.csv -o updated.kith",
)


def table(bench: Bench) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "reference.py").write_text(REFERENCE)
        Path(folder, "pairs.csv").write_text("user,item,rating\nanna,film1,4\n")
        # Python's bytecode is kept, as after `pip install`.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}

        def python(line: str, **more: str) -> float:
            command = [sys.executable, *line.split()]
            return timed(subprocess.run, command, cwd=folder, env=environment | more, capture_output=True, check=True)[
                0
            ]

        for line in ("reference.py", "-m kithrec demo --write .", f"-m kithrec {FIT}"):
            python(line)
        rounds = []
        for _ in range(2 if bench.quick else 8):  # They take turns, and the first round only warms up.
            rounds.append([python("reference.py"), *(python(f"-m kithrec {line}") for line in COMMANDS)])
        reference, *times = map(statistics.median, zip(*rounds[1:], strict=True))
        rows = {"The reference script": reference}
        rows |= {f"`kithrec {line.split()[0]}`": time for line, time in zip(COMMANDS, times, strict=True)}
        if not bench.quick:
            for label in ("first run, which compiles", "second run"):
                rows[f"`kithrec demo`, {label}"] = python("-m kithrec demo", NUMBA_CACHE_DIR=f"{folder}/kernels")
    yield "Command", "Time", "× the script"
    for label, time in rows.items():
        yield label, duration(time), f"{time / reference:.2f}"
