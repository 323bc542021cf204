"""The default rater: a hierarchical factor model, fitted by Gibbs sampling."""

from dataclasses import dataclass
from typing import ClassVar

from kithrec.data.dataset import Dataset
from kithrec.models.base import Model
from kithrec.models.bayes.fitting import Fit
from kithrec.models.bayes.posterior import Posterior
from kithrec.models.settings import setting

__all__ = ["Bayes", "BayesSettings", "Posterior"]


@dataclass(frozen=True)
class BayesSettings:
    rank: int | None = setting(None, "Dimensions of taste. One less than a multiple of 8 wastes nothing.", 0, 255)
    sweeps: int | None = setting(None, "Rounds of the sampler. More are usually a little more accurate.", 1)


class Bayes(Model[BayesSettings]):
    """Predicts ratings with intervals, from every input that the data has, with nothing to tune.

    Prediction: μ + p(u)·q(j) + b(u) + b(j) + effects, averaged over the posterior. Noise is Gaussian, with a precision
    for each user and item. The prior of [p(u), b(u)] is centred on a linear map of the items met, the links both ways,
    the attributes and the activity; that of [q(j), b(j)] on one of who met it, its features and its popularity. The
    effects are sparse offsets for features, friends' ratings, time and context. Every precision is learned. An unknown
    user or item is placed by its links and features, or else is a typical newcomer.

    After Salakhutdinov and Mnih (2008), Agarwal and Chen (2009) and Rendle (2012).
    """

    name = "bayes"
    Settings = BayesSettings
    Fitted = Posterior
    search_space: ClassVar = {"rank": (7, 15, 31, 63)}

    def learn(self, data: Dataset) -> Posterior:
        fit = Fit(data, self.ratings(data), self.settings.rank, self.settings.sweeps, self.seed)
        posterior = fit.run()
        self.report.chosen.update(rank=fit.schedule.rank, sweeps=fit.schedule.sweeps)
        if fit.curve:
            self.report.validation["rmse"], self.report.curves["held-out rmse"] = fit.curve[-1], fit.curve
        if posterior.calibration.belief < 0.5:
            self.report.note("The ratings show no pattern, so predictions stay near their mean.")
        return posterior
