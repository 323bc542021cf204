"""The default fit: the whole command against another installed kithrec, and what more threads give."""

import os
import statistics
import subprocess
import sys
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


def serial_shares(bench: Bench) -> Table:
    """The share s for which Amdahl's law, T(n) = T(1) (s + (1 − s) / n), gives the two times."""
    yield ["Case", "One thread", f"{CORES} threads", "Times as fast", "Serial share"]
    warm_up(kr.Ensemble())
    for case in bench.cases(*CASES):
        data = case.dataset()
        models = [kr.Ensemble(threads=count) for count in (1, CORES)]
        rounds = [[timed(model.fit, data)[0] for model in models] for _ in range(bench.repeats)]
        alone, together = map(min, zip(*rounds, strict=True))
        serial = (CORES * together / alone - 1) / (CORES - 1)
        yield [f"`{case.name}`", duration(alone), duration(together), f"{alone / together:.2f}", f"{serial:.0%}"]
