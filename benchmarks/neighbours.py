"""The neighbour models: agreement with Surprise, speed beside it, accuracy and memory.

python benchmarks/neighbours.py CASES [agreement] [speed] [accuracy] [memory]
"""

import logging
import resource
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from cases import Case

import kithrec as kr

KINDS = (kr.UserKNN, kr.ItemKNN, kr.HybridKNN, kr.TrustKNN)
# Surprise's class and similarity, and the settings that mean the same.
TWINS = [
    ("KNNBasic", "cosine", {"centre": "none", "similarity": "cosine", "shrinkage": 0}),
    ("KNNWithMeans", "pearson", {"centre": "mean", "similarity": "pearson", "shrinkage": 0}),
    ("KNNBaseline", "pearson_baseline", {"user_shrinkage": 15, "item_shrinkage": 10}),
]


def rmse(predictions, test: pl.DataFrame) -> float:
    return float(np.sqrt(np.mean((np.asarray(predictions) - test["rating"].to_numpy()) ** 2)))


def ours(model, case: Case) -> tuple[pl.DataFrame, float]:
    """The predictions, and the seconds for reading the frames, fitting and predicting."""
    start = time.perf_counter()
    result = model.fit(kr.Dataset.read(case.train, trust=case.sides.get("trust"))).predict(case.test)
    return result, time.perf_counter() - start


def theirs(name: str, similarity: str, model, case: Case) -> tuple[np.ndarray, float]:
    """The same for Surprise, without its reading. It breaks ties by row order, so it gets the rows in ours."""
    import surprise

    history, users, items = model.data.history, model.users.to_list(), model.items.to_list()
    entries = zip(history.owners(), history.index, history["rating"].tolist(), strict=True)
    rows = [(users[user], items[item], rating, None) for user, item, rating in entries]
    train = surprise.Dataset(surprise.Reader(rating_scale=model.data.scale)).construct_trainset(rows)
    pairs = case.test.select(pl.col("user", "item").cast(pl.String)).rows()
    options = {"sim_options": {"name": similarity, "user_based": model.name == "user-knn"}}
    start = time.perf_counter()
    peer = getattr(surprise, name)(**options, bsl_options={"n_epochs": 12}, verbose=False).fit(train)
    return np.array([peer.predict(*pair).est for pair in pairs]), time.perf_counter() - start


def compare(case: Case, twins) -> None:
    """Pairs with an unknown id are left out of the gaps: Surprise gives most of them the global mean."""
    for kind in KINDS[:2]:
        for name, similarity, settings in twins:
            result, seconds = ours(model := kind(damping=0, **settings), case)
            expected, peer_seconds = theirs(name, similarity, model, case)
            gaps = np.abs(result["prediction"].to_numpy() - expected)[result["basis"].to_numpy() == "own history"]
            print(
                f"{case.name} {kind.name} and {name}: {np.sum(gaps > 1e-4)} of {len(gaps)} differ by over 0.0001, at"
                f" most by {gaps.max():.1e}; {seconds:.2f} s against {peer_seconds:.1f} s;"
                f" RMSE {rmse(result['prediction'], case.test):.4f} and {rmse(expected, case.test):.4f}",
                flush=True,
            )


def agreement(folder: Path) -> None:
    compare(Case.read(folder / "ml100k"), TWINS)


def speed(folder: Path) -> None:
    for kind in KINDS[:2]:
        ours(kind(), Case.read(folder / "filmtrust"))  # Loads the kernels.
    compare(case := Case.read(folder / "ml1m"), TWINS[2:])
    for kind in KINDS[:3]:
        print(f"ml1m {kind.name} with its defaults, so with validation: {ours(kind(), case)[1]:.2f} s")


def accuracy(folder: Path, names=("filmtrust", "ciao", "ml100k", "ml1m")) -> None:
    for case in (Case.read(folder / name) for name in names):
        by_trust = [kr.TrustKNN(hops=hops) for hops in (1, 2, 3) if "trust" in case.sides]
        for model in [kind() for kind in KINDS[:3]] + by_trust:
            result = ours(model, case)[0]
            error, voted = rmse(result["prediction"], case.test), (result["neighbours"] > 0).mean()
            start = time.process_time()
            model.recommend(model.users[:50])
            each = (time.process_time() - start) / 50
            print(f"{case.name} {model}: RMSE {error:.4f}, {voted:.0%} have a vote, {1000 * each:.0f} ms of CPU a list")


def memory(folder: Path) -> None:
    accuracy(folder, ["epinions"])
    print(f"The process peaked at {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB.")


if __name__ == "__main__":
    logging.getLogger("kithrec").setLevel(logging.ERROR)
    parts = {"memory": memory, "accuracy": accuracy, "agreement": agreement, "speed": speed}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
