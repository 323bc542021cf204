"""Fitting a gradient model: λ and the stopping point come from a validation slice unless they are given."""

from collections.abc import Iterator
from itertools import islice
from typing import ClassVar, TypeVar

import numpy as np

from kithrec.data.dataset import Dataset
from kithrec.kernels.jit import Array
from kithrec.models.base import Model
from kithrec.models.gradient.objective import GradientSettings, Objective
from kithrec.models.gradient.optimiser import minimise
from kithrec.models.gradient.scorer import Factors
from kithrec.models.settings import Between
from kithrec.models.validation import held_out, rmse, walk_down
from kithrec.progress import track

G = TypeVar("G", bound=GradientSettings)

MOST_STEPS = {"lbfgs": 100, "descent": 2000}
PATIENCE = {"lbfgs": 12, "descent": 100}
SEARCH_SPACE = {"rank": Between(2, 64, log=True), "regularization": Between(0.01, 3, log=True)}


class GradientModel(Model[G]):
    Fitted: ClassVar[type[Factors]] = Factors

    def objective(self, data: Dataset) -> Objective:
        raise NotImplementedError

    def learn(self, data: Dataset) -> Factors:
        self.ratings(data)
        objective, settings = self.objective(data), self.settings
        regularization = objective.usual_regularization if settings.regularization is None else settings.regularization
        epochs = settings.epochs or MOST_STEPS[settings.optimizer] // 2
        if settings.regularization is None or settings.epochs is None:
            regularization, epochs = self._validated(data, regularization, epochs)
            self.report.chosen |= {"regularization": regularization, "epochs": epochs}
            self.report.note(f"Chose regularization {regularization:.3g} and {epochs} epochs.")
        point, losses = objective.start(self.seed), self.report.curves.setdefault("loss", [])
        for step in track(self._steps(objective, regularization, epochs), "Fitting", epochs):
            point = step[0]
            losses.append(step[1])
        return objective.scorer(point)

    def _steps(self, objective: Objective, regularization: float, most: int) -> Iterator[tuple[Array, float]]:
        objective.regularize(regularization)
        return islice(minimise(objective.evaluate, objective.start(self.seed), objective.curvature()), most)

    def _validated(self, data: Dataset, regularization: float, epochs: int) -> tuple[float, int]:
        history, settings = data.history, self.settings
        held = np.isfinite(history["rating"])
        if (chosen := held_out(int(held.sum()), self.seed)) is None:
            return regularization, epochs
        held[held] = chosen
        objective, users, items = self.objective(data.subset(~held)), history.owners()[held], history.index[held]
        curves: dict[float, list[float]] = {}

        def error(tried: float) -> float:
            curve = curves[tried] = []
            steps = self._steps(objective, tried, settings.epochs or MOST_STEPS[settings.optimizer])
            for point, _ in track(steps, f"Trying regularization {tried:.3g}"):
                curve.append(rmse(objective.predict(point, users, items), history["rating"][held]))
                patience = PATIENCE[settings.optimizer]
                if not settings.epochs and len(curve) > patience and min(curve) > min(curve[:-patience]) * (1 - 2e-5):
                    break
            return min(curve[-1:] if settings.epochs else curve, default=0.0)

        if settings.regularization is None:
            regularization, self.report.validation["rmse"] = walk_down(error, regularization, 1.5)
        else:
            self.report.validation["rmse"] = error(regularization)
        curve = self.report.curves["validation rmse"] = curves[regularization]
        return regularization, settings.epochs or 1 + int(np.argmin(curve or [0]))
