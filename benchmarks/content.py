"""Content regression against one scikit-learn Ridge for each user.

python benchmarks/content.py CASES/ml1m
"""

import sys
import time
from pathlib import Path

import numpy as np
from cases import Case
from sklearn.linear_model import Ridge

import kithrec as kr

REPEATS = 3


def fastest(work):
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def main(case: Case) -> None:
    data = kr.Dataset.read(case.train, items=case.sides["items"])
    tuned_seconds, tuned = fastest(lambda: kr.ContentRegression().fit(data))
    penalty, width = tuned.report.chosen["regularization"], data.items.width
    own_seconds, model = fastest(lambda: kr.ContentRegression(regularization=penalty).fit(data))

    features, ratings = data.items.features.matrix(width, "value").toarray().astype(float), data.history["rating"]
    spans = [data.history.span(user) for user in range(len(data.users))]
    problems = [(features[data.history.index[span]], ratings[span].astype(float)) for span in spans]
    peer_seconds, ridges = fastest(lambda: [Ridge(penalty).fit(*problem) for problem in problems])
    gap = max(
        np.abs(model.scorer.users.dense(user, width) - [*ridge.coef_, ridge.intercept_]).max()
        for user, ridge in enumerate(ridges)
    )
    print(f"{case.name}: {len(ridges):,} users, {width} features, λ = {penalty:g}; weights differ by at most {gap:.0e}")
    print(f"Ridge for each user    {peer_seconds:.3f} s")
    print(f"content, λ given       {own_seconds:.3f} s  {peer_seconds / own_seconds:.0f}x")
    print(f"content, λ chosen too  {tuned_seconds:.3f} s  {peer_seconds / tuned_seconds:.0f}x")


if __name__ == "__main__":
    main(Case.read(Path(sys.argv[1])))
