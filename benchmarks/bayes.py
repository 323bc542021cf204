"""How accurate bayes is, how soon it reaches the RMSE of myFM and of LIBMF, and how near a sweep is to its floor.

    python benchmarks/bayes.py CASES --accuracy filmtrust ml100k --fold-in ml100k --floor ml1m
    python benchmarks/bayes.py CASES --myfm ml100k:10:0.8822 ciao:10:0.9494 ml1m:32:0.8224 --libmf ml1m:0.847

Every model starts from data in memory, with warm kernels. Bayes is given the fewest sweeps that reach the peer.
The peers' runs vary, so bayes must also reach BEST, the best RMSE that we have seen of them.
"""

import argparse
import logging
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from cases import Case

import kithrec as kr
from kithrec.kernels.lanes import whole_lanes
from kithrec.kernels.runner import CORES, serial_blas, threads
from kithrec.models.bayes.fitting import Fit

SWEEPS = [*range(1, 13), 14, 16, 20, 24, 32, 48, 64, 100, 200]


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def dataset(case: Case, rows: pl.DataFrame) -> kr.Dataset:
    context = [name for name in rows.columns if name not in ("user", "item", "rating", "time")]
    return kr.Dataset.read(rows, context=context, **case.sides)


def rmse_of(model: kr.Bayes, test: pl.DataFrame) -> float:
    return (model.predict(test.drop("rating"))["prediction"] - test["rating"]).pow(2).mean() ** 0.5


def accuracy(case: Case) -> None:
    model, ratings = kr.Bayes().fit(dataset(case, case.train)), case.test["rating"]
    means, medians = (model.predict(case.test.drop("rating"), median=median) for median in (False, True))
    absolute = [(each["prediction"] - ratings).abs().mean() for each in (means, medians)]
    print(
        f"{case.name:10} {model.report.chosen} {model.report.seconds:.1f} s: RMSE {rmse_of(model, case.test):.4f}, "
        f"MAE {absolute[0]:.4f}, of the median {absolute[1]:.4f}, "
        f"covered {ratings.is_between(means['low'], means['high']).mean():.1%}",
        flush=True,
    )


def fold_in(case: Case) -> None:
    """A tenth of the users arrive after the fit."""
    late = pl.col("user") % 10 == 0
    refit, folded = (kr.Bayes().fit(dataset(case, rows)) for rows in (case.train, case.train.filter(~late)))
    folded.update(case.train.filter(late))
    errors = [rmse_of(model, case.test.filter(late)) for model in (refit, folded)]
    print(f"{case.name:10} refit {errors[0]:.4f}, folded in {errors[1]:.4f}: {errors[1] / errors[0] - 1:+.1%}")


def race(case: Case, data: kr.Dataset, peer: str, peer_seconds: float, target: float, rank: int | None = None) -> None:
    for sweeps in SWEEPS:
        model = kr.Bayes(rank=rank, sweeps=sweeps).fit(data)
        if (rmse := rmse_of(model, case.test)) <= target:
            break
    own = seconds(lambda: model.fit(data))
    print(
        f"{case.name:10} {peer}: {target:.4f} in {peer_seconds:.2f} s.  bayes {model.report.chosen}: "
        f"{rmse:.4f} in {own:.3f} s, {peer_seconds / own:.1f} times sooner{'' if rmse <= target else ', NOT REACHED'}",
        flush=True,
    )


def floor(case: Case) -> None:
    """On one core: a sweep, against its multiply-adds at BLAS's rate and its bytes at the rate of a large copy."""
    data = dataset(case, case.train)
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
    parser.add_argument("--myfm", nargs="*", default=[], metavar="CASE:RANK:BEST")
    parser.add_argument("--libmf", nargs="*", default=[], metavar="CASE:BEST")
    alone = {"accuracy": accuracy, "fold-in": fold_in, "floor": floor}
    for option in alone:
        parser.add_argument(f"--{option}", dest=option, nargs="*", default=[], metavar="CASE")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # About the ids that only the test has.
    kr.Bayes(sweeps=5).fit(kr.community().dataset())
    for option, measure in alone.items():
        for name in vars(options)[option]:
            measure(Case.read(options.cases / name))
    for name, best in (each.split(":") for each in options.libmf):
        from peer_libmf import fit_libmf

        case = Case.read(options.cases / name)
        times, errors = zip(*(fit_libmf(case, CORES) for _ in range(5)), strict=True)
        print(f"{name:10} LIBMF reached {statistics.median(errors):.4f}")
        # LIBMF takes only the ratings, so bayes gets no more.
        data = kr.Dataset.read(case.train.select("user", "item", "rating"))
        race(case, data, "LIBMF", statistics.median(times), min(*errors, float(best)), rank=15)
    for name, rank, best in (each.split(":") for each in options.myfm):
        from peer_myfm import fit_myfm

        case = Case.read(options.cases / name)
        peer_seconds, error = fit_myfm(case, int(rank))
        print(f"{name:10} myFM reached {error:.4f}")
        race(case, dataset(case, case.train), "myFM", peer_seconds, min(error, float(best)))


if __name__ == "__main__":
    main()
