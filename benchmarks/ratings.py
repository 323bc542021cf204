"""How accurate bayes is, how soon it reaches the RMSE of myFM and of LIBMF, and how near a sweep is to its floor."""

import statistics
from dataclasses import replace

import numpy as np
import polars as pl
from cases import Case
from harness import Bench, Table, duration, error_of, figure, rmse, seconds

import kithrec as kr
from kithrec.kernels.lanes import whole_lanes
from kithrec.kernels.runner import serial_blas, threads
from kithrec.models.bayes.fitting import Fit

SWEEPS = [*range(1, 13), 14, 16, 20, 24, 32, 48, 64, 100, 200]
# The peers' runs vary. These are the best RMSEs that earlier runs of them gave, and bayes must reach them too.
BEST_OF_MYFM = {
    "filmtrust": 0.7741, "ciao": 0.9494, "epinions": 1.0211, "ml100k": 0.8822, "ml100k-new-items": 1.0182,
    "ml1m": 0.8224, "depaul": 0.8834,
}  # fmt: skip
BEST_OF_LIBMF = 0.847
RACE = ["Case", "Peer", "Its RMSE", "RMSE to reach", "Peer's time", "`bayes`", "Sweeps", "Times sooner"]


def accuracy(bench: Bench) -> Table:
    yield ["Case", "RMSE", "myFM", "MAE", "MAE of the median", "In the 80% interval"]
    for case in bench.cases(*BEST_OF_MYFM):
        model, ratings = kr.Bayes().fit(case.dataset()), case.test["rating"]
        means, medians = (model.predict(case.test.drop("rating"), median=median) for median in (False, True))
        errors = [f"{error:.4f}" for error in (rmse(means["prediction"], case.test), BEST_OF_MYFM[case.name])]
        errors += [f"{(each['prediction'] - ratings).abs().mean():.3f}" for each in (means, medians)]
        yield [f"`{case.name}`", *errors, f"{ratings.is_between(means['low'], means['high']).mean():.1%}"]


def fold_in(bench: Bench) -> Table:
    """A tenth of the users arrive after the fit."""
    yield ["Case", "Refitted", "Folded in", "Change"]
    late = pl.col("user") % 10 == 0
    for case in bench.cases("filmtrust", "ciao", "ml100k"):
        refit, folded = (
            kr.Bayes().fit(each.dataset()) for each in (case, replace(case, train=case.train.filter(~late)))
        )
        folded.update(case.train.filter(late))
        errors = [error_of(model, case.test.filter(late)) for model in (refit, folded)]
        yield [f"`{case.name}`", *(f"{error:.4f}" for error in errors), f"{errors[1] / errors[0] - 1:+.1%}"]


def race(case: Case, peer: str, theirs: float, error: float, best: float, rank: int | None = None) -> list[object]:
    """bayes is given the fewest sweeps that reach the peer."""
    data, target = case.dataset(), min(error, best)
    row = [f"`{case.name}`", peer, f"{error:.4f}", f"{target:.4f}", duration(theirs)]
    for sweeps in SWEEPS:
        if error_of(model := kr.Bayes(rank=rank, sweeps=sweeps).fit(data), case.test) <= target:
            ours = seconds(model.fit, data)
            return [*row, duration(ours), sweeps, figure(theirs / ours)]
    return [*row, "not reached", sweeps, ""]


def against_libmf(bench: Bench) -> Table:
    from peer_libmf import fit_libmf

    case = bench.case("ml1m")
    case = replace(case, train=case.train["user", "item", "rating"], sides={})  # LIBMF takes no more.
    times, errors = zip(*(fit_libmf(case) for _ in range(5)), strict=True)
    yield RACE
    yield race(case, "LIBMF", statistics.median(times), min(errors), BEST_OF_LIBMF, rank=15)


def against_myfm(bench: Bench) -> Table:
    from peer_myfm import fit_myfm

    yield RACE
    for case in bench.cases("ml100k", "ciao", "ml1m"):
        yield race(case, "myFM", *fit_myfm(case, 32 if case.name == "ml1m" else 10), BEST_OF_MYFM[case.name])


def sweep(bench: Bench) -> Table:
    yield ["Case", "w", "Arithmetic", "Bytes", "A sweep", "Times the floor"]
    yield from map(floor, bench.cases("ml100k", "ml1m", "epinions"))


def floor(case: Case) -> list[object]:
    """On one core: a sweep, against its multiply-adds at BLAS's rate and its bytes at the rate of a large copy."""
    data = case.dataset()
    square, block = np.ones((1024, 1024), np.float32), np.ones((2, 1 << 25), np.float32)
    with threads(1), serial_blas():
        products_a_second = 1024**3 / seconds(lambda: square @ square)
        bytes_a_second = block.nbytes / seconds(lambda: np.copyto(block[0], block[1]))
        fit = Fit(data, data.history, None, None, 0)
        took = seconds(fit.sampler.sweep, 0.5, 0.5, repeats=15)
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
    return [f"`{case.name}`", width, *map(duration, (*floors, took)), f"{took / max(floors):.1f}"]
