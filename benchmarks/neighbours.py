"""The neighbour models: their accuracy, and their predictions and speed beside Surprise's."""

import numpy as np
import polars as pl
from cases import Case
from harness import Bench, Table, duration, figure, rmse, timed

import kithrec as kr

# Surprise's class and similarity, and the settings that mean the same.
TWINS = [
    ("KNNBasic", "cosine", {"centre": "none", "similarity": "cosine", "shrinkage": 0}),
    ("KNNWithMeans", "pearson", {"centre": "mean", "similarity": "pearson", "shrinkage": 0}),
    ("KNNBaseline", "pearson_baseline", {"user_shrinkage": 15, "item_shrinkage": 10}),
]


def predicted(model: kr.Model, case: Case) -> pl.DataFrame:
    return model.fit(kr.Dataset.read(case.train, trust=case.sides.get("trust"))).predict(case.test)


def accuracy(bench: Bench) -> Table:
    def cell(model: kr.Model, case: Case) -> str:
        result = predicted(model, case)
        return f"{rmse(result['prediction'], case.test):.4f}, {(result['neighbours'] > 0).mean():.0%}"

    yield ["Case", "`user-knn`", "`item-knn`", "`hybrid-knn`", "`trust-knn`, 1 hop", "2 hops", "3 hops"]
    for case in bench.cases("filmtrust", "ciao", "epinions", "ml100k", "ml1m"):
        by_trust = [cell(kr.TrustKNN(hops=hops), case) if "trust" in case.sides else "" for hops in (1, 2, 3)]
        yield [f"`{case.name}`", *(cell(kind(), case) for kind in (kr.UserKNN, kr.ItemKNN, kr.HybridKNN)), *by_trust]


def surprises(name: str, similarity: str, model: kr.Model, case: Case) -> tuple[float, list[float]]:
    """Surprise's seconds to fit and predict, and its predictions. It breaks ties by row order, so it gets ours."""
    import surprise

    history, users, items = model.data.history, model.users.to_list(), model.items.to_list()
    entries = zip(history.owners(), history.index, history["rating"].tolist(), strict=True)
    rows = [(users[user], items[item], rating, None) for user, item, rating in entries]
    train = surprise.Dataset(surprise.Reader(rating_scale=model.data.scale)).construct_trainset(rows)
    pairs = case.test.select(pl.col("user", "item").cast(pl.String)).rows()
    options = {"name": similarity, "user_based": model.name == "user-knn"}
    peer = getattr(surprise, name)(sim_options=options, bsl_options={"n_epochs": 12}, verbose=False)
    return timed(lambda: peer.fit(train) and [peer.predict(*pair).est for pair in pairs])


def beside(case: Case, kind: type[kr.Model], name: str, similarity: str, settings: dict) -> tuple[float, float, str]:
    """Both times, and how many predictions differ. Those for unknown ids do not count: Surprise gives the mean."""
    ours, result = timed(predicted, model := kind(damping=0, **settings), case)
    theirs, expected = surprises(name, similarity, model, case)
    gaps = (result["prediction"] - pl.Series(np.array(expected))).abs().filter(result["basis"] == "own history")
    return ours, theirs, f"{(gaps > 1e-4).sum()} of {len(gaps):,}"


def agreement(bench: Bench) -> Table:
    yield ["Surprise", "Settings", "`user-knn`", "`item-knn`"]
    for name, similarity, settings in TWINS:
        differ = [
            beside(bench.case("ml100k"), kind, name, similarity, settings)[2] for kind in (kr.UserKNN, kr.ItemKNN)
        ]
        yield [
            f"`{name}`, `{similarity}`",
            f"`{' '.join(f'{key}={value}' for key, value in settings.items())}`",
            *differ,
        ]


def against_surprise(bench: Bench) -> Table:
    yield ["Model", "kithrec", "Surprise", "Times as fast", "Predictions that differ"]
    for kind in (kr.UserKNN, kr.ItemKNN):
        predicted(kind(), bench.case("filmtrust"))  # Loads the kernels.
        ours, theirs, differ = beside(bench.case("ml1m"), kind, *TWINS[2])
        yield [f"`{kind.name}`", duration(ours), duration(theirs), figure(theirs / ours), differ]
