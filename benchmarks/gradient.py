"""The gradient models: accuracy, the cost of one pass, and Cornac's PMF and SoRec beside them.

python benchmarks/gradient.py CASES [accuracy] [inputs] [generated] [pass] [sorec]
"""

import logging
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from cases import Case

import kithrec as kr
from kithrec.kernels import runner
from kithrec.models.gradient.objective import GradientSettings
from kithrec.models.gradient.trust import TrustEnsemble

RANK = 10


def timed(work, repeats: int = 1) -> float:
    """The least seconds that it took."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def rmse(predictions, test: pl.DataFrame) -> float:
    return float(np.sqrt(np.mean((np.asarray(predictions) - test["rating"].to_numpy()) ** 2)))


def scored(model, data: kr.Dataset, test: pl.DataFrame) -> float:
    return rmse(model.fit(data).predict(test)["prediction"], test)


def social(case: Case) -> kr.Dataset:
    return kr.Dataset.read(case.train, trust=case.sides["trust"])


def for_cornac(case: Case):
    import cornac

    ratings = case.train.select(pl.col("user", "item").cast(pl.String), "rating").rows()
    data = cornac.data.Dataset.from_uir(ratings)
    links = case.sides["trust"].select(pl.col("truster", "trustee").cast(pl.String), pl.lit(1.0)).rows()
    data.add_modalities(user_graph=cornac.data.GraphModality(data=links).build(id_map=data.uid_map))
    return data


def accuracy(folder: Path) -> None:
    for name in ("filmtrust", "ciao"):
        case = Case.read(folder / name)
        data = social(case)
        for kind in (kr.Bias, kr.PMF, kr.Trust, kr.RSTE, kr.SoRec, kr.SocialMF, kr.TrustSVD):
            print(f"{name} {kind.name}: RMSE {scored(kind(), data, case.test):.4f}", flush=True)


def inputs(folder: Path) -> None:
    """What context and attributes do for rste."""
    case = Case.read(folder / "depaul")
    data = kr.Dataset.read(case.train, context=["day", "place", "company"])
    plain, fuller = (scored(kr.RSTE(), each, case.test) for each in (data.without("context"), data))
    print(f"depaul: RMSE {plain:.4f} without context, {fuller:.4f} with")
    case, new_items = (Case.read(folder / name) for name in ("ml100k", "ml100k-new-items"))
    everything = pl.concat([case.train, case.test])
    new = pl.col("user").is_in(everything["user"].unique().sort().sample(fraction=0.2, seed=0).implode())
    new_users = Case("ml100k, a fifth of the users new", everything.filter(~new), everything.filter(new), case.sides)
    for each in (case, new_users, new_items, Case.read(folder / "ciao")):
        attributes(each)


def generated(_: Path) -> None:
    """Action streams, and wide attributes that depend on the generated taste groups."""
    world, random = kr.community(), np.random.default_rng(0)
    late = pl.col("time") > world.events["time"].quantile(0.8)
    data, bought = (
        world.dataset(world.events.filter(~late)),
        world.events.filter(late, action="buy").unique(["user", "item"]),
    )
    for model in (kr.Popular(), kr.RSTE()):
        hits = model.fit(data).recommend(bought["user"]).join(bought, on=["user", "item"]).height
        print(f"{model.name} has {hits / bought.height:.0%} of the later purchases in its top 10")
    odds = np.exp(random.normal(-2, 1, (8, 300)))[np.arange(world.users.height) % 8]
    users = pl.DataFrame(random.random(odds.shape) < odds / (1 + odds)).with_columns(user=world.users["user"])
    new = pl.col("user").is_in(users["user"][::5].implode())
    attributes(Case("300 flags, new users", world.ratings.filter(~new), world.ratings.filter(new), {"users": users}))


def attributes(case: Case) -> None:
    data = kr.Dataset.read(case.train, **case.sides)
    plain, fuller = (scored(model, data, case.test) for model in (kr.RSTE(code_size=0), kr.RSTE()))
    print(f"{case.name}: RMSE {plain:.4f} without attributes, {fuller:.4f} with")


def one_pass(folder: Path) -> None:
    import cornac

    case = Case.read(folder / "epinions")
    data, peer_data = social(case), for_cornac(case)
    for threads in (1, 2):
        for name, alpha in (("pmf", 1.0), ("rste", 0.4)):
            objective = TrustEnsemble(data, GradientSettings(rank=RANK), alpha, True)
            point = objective.start(0)
            gradient = np.empty_like(point)
            with runner.threads(threads):
                seconds = timed(partial(objective.evaluate, point, gradient), 30)
            print(f"{name}, loss and gradient on {threads} threads: {1000 * seconds:.1f} ms")
    short, long = (timed(partial(cornac.models.PMF(RANK, n, seed=0).fit, peer_data)) for n in (1, 21))
    print(f"Cornac's PMF, one epoch without the setup: {1000 * (long - short) / 20:.1f} ms")


def sorec(folder: Path) -> None:
    """Both at their defaults and at one rank. Ours includes its search for λ."""
    import cornac

    for name in ("filmtrust", "ciao"):
        case = Case.read(folder / name)
        data, peer_data, model = social(case), for_cornac(case), kr.SoRec(rank=RANK)
        seconds = timed(partial(model.fit, data), 2)
        print(f"{name} sorec: {seconds:.3f} s, RMSE {rmse(model.predict(case.test)['prediction'], case.test):.4f}")
        codes = [
            (peer_data.uid_map.get(str(u), np.inf), peer_data.iid_map.get(str(j), np.inf))
            for u, j in case.test["user", "item"].rows()
        ]
        peer = cornac.models.SoRec(k=RANK, seed=0)
        seconds = timed(partial(peer.fit, peer_data))
        guesses = [
            float(peer.rate(user, item)) if user < peer_data.num_users and item < np.inf else peer_data.global_mean
            for user, item in codes
        ]
        print(f"{name} Cornac's SoRec: {seconds:.3f} s, RMSE {rmse(guesses, case.test):.4f}")


if __name__ == "__main__":
    logging.getLogger("kithrec").setLevel(logging.ERROR)
    parts = {"accuracy": accuracy, "inputs": inputs, "generated": generated, "pass": one_pass, "sorec": sorec}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
