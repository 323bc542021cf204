"""Content regression against one scikit-learn Ridge for each user."""

import numpy as np
from harness import Bench, Table, duration, figure, seconds, timed
from sklearn.linear_model import Ridge

import kithrec as kr


def against_ridge(bench: Bench) -> Table:
    case = bench.case("ml1m")
    data = kr.Dataset.read(case.train, items=case.sides["items"])
    tuned = kr.ContentRegression().fit(data)
    penalty, width = tuned.report.chosen["regularization"], data.items.width
    features, ratings = data.items.features.matrix(width, "value").toarray().astype(float), data.history["rating"]
    spans = [data.history.span(user) for user in range(len(data.users))]
    problems = [(features[data.history.index[span]], ratings[span].astype(float)) for span in spans]
    theirs, ridges = timed(lambda: [Ridge(penalty).fit(*problem) for problem in problems])
    weights = np.array([[*ridge.coef_, ridge.intercept_] for ridge in ridges])
    yield ["`content`", "Its fit", "`Ridge`", "Times as fast", "Weights differ by"]
    for label, model in {"λ given": kr.ContentRegression(regularization=penalty), "λ chosen too": tuned}.items():
        ours = seconds(model.fit, data)
        gap = np.abs([model.scorer.users.dense(user, width) for user in range(len(weights))] - weights).max()
        yield [label, duration(ours), duration(theirs), figure(theirs / ours), f"{gap:.0e}"]
