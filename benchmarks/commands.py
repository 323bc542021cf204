"""The default fit: the whole command against another installed kithrec, and what more threads give."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import Case
from harness import Bench, Table, duration, timed, warm_up

import kithrec as kr
from kithrec.kernels.runner import CORES

CASES = ("filmtrust", "lastfm-top", "ciao-top-future", "gowalla", "epinions-top")


def fit_seconds(command: list[str], case: Case) -> float:
    """It runs outside this checkout, so that the other command cannot import this one's source."""
    with TemporaryDirectory() as folder:
        for name, table in (case.sides | {"train": case.train}).items():
            table.write_csv(Path(folder, f"{name}.csv"))
        sides = [word for name in case.sides for word in (f"--{name}", f"{name}.csv")]
        environment = os.environ | ({} if sys.executable in command else {"PYTHONPATH": ""})
        line = [*command, "fit", "train.csv", *sides, "-o", "model.kith"]
        return timed(subprocess.run, line, cwd=folder, env=environment, check=True, capture_output=True)[0]


def fits(bench: Bench) -> Table:
    if not bench.against:
        sys.exit("Name the other kithrec command with --against.")
    commands = [bench.against], [sys.executable, "-m", "kithrec"]
    alone = os.environ | {"PYTHONPATH": ""}
    version = subprocess.check_output([bench.against, "--version"], env=alone, text=True).strip()
    yield ["Case", f"kithrec {version}", "This version", "Times as fast"]
    ratios = []
    for case in bench.cases(*CASES):
        if not ratios:  # The first runs may compile.
            for command in commands:
                fit_seconds(command, case)
        rounds = [[fit_seconds(command, case) for command in commands] for _ in range(bench.repeats)]
        theirs, ours = map(min, zip(*rounds, strict=True))
        ratios.append(theirs / ours)
        yield [f"`{case.name}`", duration(theirs), duration(ours), f"{ratios[-1]:.2f}"]
    if not bench.only:
        yield ["Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"]


def wall_and_busy(model: kr.Model, data: kr.Dataset) -> tuple[float, float]:
    """The seconds of a fit, and the mean number of cores that it keeps busy."""
    start = time.process_time()
    wall = timed(model.fit, data)[0]
    return wall, (time.process_time() - start) / wall


def serial_share(gain: float) -> str:
    """The s for which Amdahl's law, T(n) = T(1) (s + (1 − s) / n), gives this gain."""
    return f"{(CORES / gain - 1) / (CORES - 1):.0%}"


def serial_shares(bench: Bench) -> Table:
    yield ["Case", "One thread", f"{CORES} threads", "Times as fast", "Serial share", "Cores busy", "Share by those"]
    warm_up(kr.Ensemble())
    for case in bench.cases(*CASES):
        data = case.dataset()
        models = [kr.Ensemble(threads=count) for count in (1, CORES)]
        rounds = [[wall_and_busy(model, data) for model in models] for _ in range(bench.repeats)]
        (alone, _), (together, busy) = map(min, zip(*rounds, strict=True))
        gains = [cell for gain in (alone / together, busy) for cell in (f"{gain:.2f}", serial_share(gain))]
        yield [f"`{case.name}`", duration(alone), duration(together), *gains]
