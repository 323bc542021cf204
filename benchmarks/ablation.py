"""What trust, features and time each add to the ensemble's lists: nDCG@10 with each left out in turn.

python benchmarks/ablation.py CASES/ciao-top CASES/tmall-top-future

Where a case has actions, its test is of purchases, which may repeat, so seen items are kept.
"""

import sys
from pathlib import Path

from cases import Case
from lists import TOP, likes_of, ndcg

import kithrec as kr


def main(case: Case) -> None:
    data, likes = kr.Dataset.read(case.train, **case.sides), likes_of(case)
    runs = {"popular": (kr.Popular(), data), "als": (kr.ALS(), data), "ease": (kr.EASE(), data)}
    variants = {"ensemble": data}
    if "trust" in case.sides:
        variants["no trust"] = data.without("trust")
    if data.items.width + data.users.width:
        variants["no features"] = data.without("items").without("users")
    if data.timed:
        variants["no time"] = data.without("time")
    runs |= {name: (kr.Ensemble(rater=False), each) for name, each in variants.items()}
    print(case.name, end=":")
    for name, (model, each) in runs.items():
        lists = model.fit(each).recommend(likes["user"], TOP, keep_seen=bool(data.actions))
        print(f"  {name} {ndcg(lists, likes):.4f}", end="", flush=True)
    print()


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        main(Case.read(Path(folder)))
