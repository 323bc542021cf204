"""The default rater: a hierarchical factor model, fitted by Gibbs sampling."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.models.base import Model
from kithrec.models.bayes.fitting import Fit
from kithrec.models.bayes.posterior import Posterior
from kithrec.models.settings import setting
from kithrec.progress import track

__all__ = ["Bayes", "BayesSettings", "Posterior"]

CURVE_POINTS = 12


@dataclass(frozen=True)
class BayesSettings:
    rank: int | None = setting(None, "Dimensions of taste. One less than a multiple of 8 wastes nothing.", 0, 255)
    sweeps: int | None = setting(None, "Rounds of the sampler. More never overfit.", 1)


class Bayes(Model[BayesSettings]):
    """Predicts ratings with intervals, from every input that the data has, with nothing to tune.

    Prediction: μ + p(u)·q(j) + b(u) + b(j) + effects, averaged over the posterior. Noise is Gaussian, with a precision
    for each user. The prior of [p(u), b(u)] is centred on a linear map of the items met, the links both ways, the
    attributes and the activity; that of [q(j), b(j)] on one of who met it, its features and its popularity. The effects
    are sparse offsets for features, friends' ratings, time and context. Every precision is learned. An unknown user
    or item is placed by its links and features, or else is a typical newcomer.

    After Salakhutdinov and Mnih (2008), Agarwal and Chen (2009) and Rendle (2012).
    """

    name = "bayes"
    Settings = BayesSettings
    Fitted = Posterior
    search_space: ClassVar = {"rank": (7, 15, 31, 63)}

    def learn(self, data: Dataset) -> Posterior:
        ratings, report = self.ratings(data), self.report
        rank = usual_rank(ratings) if self.settings.rank is None else self.settings.rank
        sweeps = self.settings.sweeps or usual_sweeps(ratings)
        fit, trial = Fit(data, ratings, rank, self.seed), max(sweeps // 3, min(sweeps - 2, 12), 1)
        curve = []
        for done in track(range(sweeps), "Sampling"):
            fit.sweep(done, sweeps)
            if done < trial and len(fit.held) and (trial - 1 - done) % -(-trial // CURVE_POINTS) == 0:
                curve.append(float(np.sqrt(np.mean(np.subtract(*fit.held_out()) ** 2))))
            if done == trial - 1:
                intervals = fit.release()
        report.chosen.update(rank=rank, sweeps=sweeps)
        if curve:
            report.validation["rmse"], report.curves["held-out rmse"] = curve[-1], curve
        return fit.posterior(intervals)


def usual_rank(ratings: Rows) -> int:
    """As many dimensions as the ratings of an average user or item can tell apart."""
    rows = np.count_nonzero(ratings.sizes) + np.count_nonzero(np.bincount(ratings.index))
    density = len(ratings.index) / rows
    return 7 if density < 6 else 15 if density < 50 else 31


def usual_sweeps(ratings: Rows) -> int:
    return 200
