"""als and the ensemble against implicit's ALS, all on two threads. Both ALS get the same confidences and λ.

python benchmarks/lists.py CASES/ml1m --als-only
python benchmarks/lists.py CASES/epinions-top
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from cases import Case
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import kithrec as kr

THREADS, RANK, SWEEPS, TOP = 2, 64, 15, 10
SINGLES = 200


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def typical(work, arguments):
    return float(np.median([timed(lambda each=each: work(each))[0] for each in arguments]))


def likes_of(case: Case) -> pl.DataFrame:
    test = case.test.filter(pl.col("rating") >= 4) if "rating" in case.test else case.test
    return test.select(pl.col("user", "item").cast(pl.String))


def ndcg(lists: pl.DataFrame, likes: pl.DataFrame) -> float:
    """The mean over every user who has a like in the test."""
    counts = likes.with_columns(likes=pl.len().over("user"))
    hits = lists.join(counts, on=["user", "item"])
    ideal = np.cumsum(1 / np.log2(np.arange(TOP) + 2))[np.minimum(hits["likes"].to_numpy(), TOP) - 1]
    return float(np.sum(1 / np.log2(hits["rank"].to_numpy() + 1) / ideal) / likes["user"].n_unique())


def ours(model, data, likes):
    fitting, _ = timed(lambda: model.fit(data))
    listing, lists = timed(lambda: model.recommend(model.users, TOP))
    return fitting, listing, typical(model.recommend, model.users[:SINGLES]), ndcg(lists, likes)


def theirs(als, likes):
    data, scorer = als.data, als.scorer
    matrix = csr_matrix(scorer.streams.tastes(data, data.history).matrix(len(data.items), "strength"))
    matrix.data = np.copysign(1 + scorer.confidence * np.abs(matrix.data), matrix.data)  # Negative is a dislike.
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    with threadpool_limits(1, "blas"):  # As implicit asks for its fit.
        settings = {"regularization": als.report.chosen["regularization"], "iterations": SWEEPS}
        peer = AlternatingLeastSquares(RANK, num_threads=THREADS, random_state=0, **settings)
        fitting, _ = timed(lambda: peer.fit(matrix, show_progress=False))
    users = np.arange(len(data.users))
    with threadpool_limits(THREADS, "blas"):
        listing, (items, _) = timed(lambda: peer.recommend(users, matrix, TOP))
        single = typical(lambda user: peer.recommend(user, matrix[user], TOP), range(SINGLES))
    columns = {"user": als.users.gather(users.repeat(TOP)), "item": als.items.gather(items.ravel())}
    return (
        fitting,
        listing,
        single,
        ndcg(pl.DataFrame(columns | {"rank": np.tile(np.arange(TOP) + 1, len(users))}), likes),
    )


def main(case: Case, als_only: bool) -> None:
    data, likes = kr.Dataset.read(case.train, **case.sides), likes_of(case)
    warm = kr.community().dataset()
    als, ensemble = kr.ALS(rank=RANK, sweeps=SWEEPS, threads=THREADS), kr.Ensemble(rater=False, threads=THREADS)
    for model in (als, ensemble):
        model.unfitted().fit(warm).recommend("anna")
    rows = {"als": ours(als, data, likes)}
    if not als_only:
        rows["ensemble, no rater"] = ours(ensemble, data, likes)
        ensemble.scorer.rater = kr.Bayes(sweeps=10, threads=THREADS).fit(data).scorer if data.rated else None
        listing, _ = timed(lambda: ensemble.recommend(ensemble.users, TOP))
        rows["ensemble, with ratings"] = (
            np.nan,
            listing,
            typical(ensemble.recommend, ensemble.users[:SINGLES]),
            np.nan,
        )
        print(f"peak memory so far {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
        with tempfile.TemporaryDirectory() as folder:
            ensemble.save(Path(folder) / "model.kith")
            loaded, item = kr.load(Path(folder) / "model.kith"), ensemble.items[0]
            row = {"item": item} | ({"rating": data.scale[1]} if data.rated else {})
            update = typical(lambda user: loaded.update([row | {"user": user}]), loaded.users[:SINGLES])
            print(f"one update of a loaded ensemble {update * 1000:.2f} ms")
    rows["implicit"] = theirs(als, likes)
    print(f"{case.name:24} fit, s  all lists, s  one list, ms  nDCG@10")
    for name, (fitting, listing, single, figure) in rows.items():
        print(f"{name:24} {fitting:6.2f} {listing:13.2f} {single * 1000:13.2f} {figure:8.4f}")


if __name__ == "__main__":
    main(Case.read(Path(sys.argv[1])), "--als-only" in sys.argv)
