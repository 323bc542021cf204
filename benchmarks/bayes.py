"""How soon bayes reaches the RMSE of myFM and of LIBMF, and how near a sweep is to its floor.

    python benchmarks/bayes.py CASES --myfm ml100k:10 ciao:10 ml1m:32 --libmf ml1m --floor ml100k ml1m epinions

Every model starts from data in memory, with warm kernels. Bayes is given the fewest sweeps that reach the peer.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from cases import Case

import kithrec as kr
from kithrec.kernels.lanes import whole_lanes
from kithrec.kernels.runner import CORES, serial_blas, threads
from kithrec.models.bayes.fitting import Fit

SWEEPS = [*range(1, 13), 14, 16, 20, 24, 32, 48, 64, 100, 200]
LIBMF_BEST = 0.847  # Its runs vary, so bayes must also reach the best that we have seen of it.


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(case: Case, data: kr.Dataset, peer: str, peer_seconds: float, target: float, rank: int | None = None) -> None:
    for sweeps in SWEEPS:
        model = kr.Bayes(rank=rank, sweeps=sweeps).fit(data)
        errors = model.predict(case.test.drop("rating"))["prediction"] - case.test["rating"]
        if (rmse := errors.pow(2).mean() ** 0.5) <= target:
            break
    own = seconds(lambda: model.fit(data))
    print(
        f"{case.name:10} {peer}: {target:.4f} in {peer_seconds:.2f} s.  bayes {model.report.chosen}: "
        f"{rmse:.4f} in {own:.3f} s, {peer_seconds / own:.1f} times sooner{'' if rmse <= target else ', NOT REACHED'}",
        flush=True,
    )


def floor(case: Case) -> None:
    """On one core: a sweep, against its multiply-adds at BLAS's rate and its bytes at the rate of a large copy."""
    data = kr.Dataset.read(case.train, **case.sides)
    square, block = np.ones((1024, 1024), np.float32), np.ones((2, 1 << 25), np.float32)
    with threads(1), serial_blas():
        products_a_second = 1024**3 / seconds(lambda: square @ square)
        bytes_a_second = block.nbytes / seconds(lambda: np.copyto(block[0], block[1]))
        fit = Fit(data, data.history, None, None, 0)
        sweep = seconds(lambda: [fit.sampler.sweep(0.5, 0.5) for _ in range(5)], 3) / 5
    width, ratings = whole_lanes(fit.schedule.rank + 1), len(data.history.index)
    sizes = np.concatenate([half.rows.sizes for half in fit.sampler.halves])
    inputs = sum(len(rows.index) for side in fit.problem.columns for rows in side.values())
    effects = sum(int(np.diff(cells.spans).sum()) for cells in fit.sampler.cells.values())
    # A row costs its Gram matrix, a Cholesky and an inverse, or else the dual system, whichever is less.
    solves = np.minimum(sizes * width * (width + 3) / 2 + width**3 / 3, sizes * (sizes + 5) * width).sum()
    products = solves + ratings * width + 2 * inputs * width + 3 * effects
    # Each rating's indices and values in both orders, each input and effect once, and five matrices in and out.
    moved = 44 * ratings + 8 * (inputs + effects) + 40 * width * len(sizes)
    floors = products / products_a_second, moved / bytes_a_second
    print(
        f"{case.name:10} width {width}: {products / 1e6:,.0f}M multiply-adds, {floors[0] * 1e3:.1f} ms; "
        f"{moved / 1e6:,.0f} MB, {floors[1] * 1e3:.1f} ms; a sweep {sweep * 1e3:.1f} ms, "
        f"{sweep / max(floors):.1f} times the floor",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--myfm", nargs="*", default=[], metavar="CASE:RANK")
    parser.add_argument("--libmf", nargs="*", default=[], metavar="CASE")
    parser.add_argument("--floor", nargs="*", default=[], metavar="CASE")
    options = parser.parse_args()
    for name in options.libmf:
        from peer_libmf import fit_libmf

        case = Case.read(options.cases / name)
        times, errors = zip(*(fit_libmf(case, CORES) for _ in range(5)), strict=True)
        print(f"{name:10} LIBMF reached {statistics.median(errors):.4f}")
        # LIBMF takes only the ratings, so bayes gets no more.
        data = kr.Dataset.read(case.train.select("user", "item", "rating"))
        race(case, data, "LIBMF", statistics.median(times), min(*errors, LIBMF_BEST), rank=15)
    for name in options.floor:
        floor(Case.read(options.cases / name))
    for name, rank in (each.split(":") for each in options.myfm):
        from peer_myfm import fit_myfm

        case = Case.read(options.cases / name)
        race(case, kr.Dataset.read(case.train, **case.sides), "myFM", *fit_myfm(case, int(rank)))


if __name__ == "__main__":
    main()
