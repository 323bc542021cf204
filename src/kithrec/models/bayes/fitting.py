"""Runs the sampler, and turns its averages into the fitted model."""

import numpy as np

from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array
from kithrec.kernels.lanes import whole_lanes
from kithrec.models.bayes import priors
from kithrec.models.bayes.calibration import Calibration
from kithrec.models.bayes.latent import Latent, doubts_after
from kithrec.models.bayes.pooling import Averages, pooled
from kithrec.models.bayes.posterior import Posterior
from kithrec.models.bayes.problem import Problem
from kithrec.models.bayes.sampler import Half, Sampler
from kithrec.models.bayes.schedule import Schedule
from kithrec.progress import track

CURVE_POINTS = 12
SAMPLE = 2_000


class Fit:
    """One run of the sampler. It starts with a few ratings held out, whose errors calibrate the predictions."""

    def __init__(self, data: Dataset, ratings: Rows, rank: int | None, sweeps: int | None, seed: int) -> None:
        self.problem = problem = Problem(data, ratings)
        self.schedule = Schedule.of(ratings, problem.raters, rank, sweeps)
        random = np.random.default_rng(seed)
        self.held = np.sort(random.choice(len(ratings.index), self.schedule.held, replace=False))
        self.sampler = Sampler(problem, self.schedule.rank, self.held, random)
        self.codes = problem.owners[self.held], ratings.index[self.held]
        self.held_effects = np.zeros(len(self.held), np.float32)
        self.curve: list[float] = []  # The held-out RMSE along the trial.
        self.averages: list[Averages] = []  # Of the finished stretches.
        self.weight = self.stretch_weight = 0.0

    def run(self) -> Posterior:
        schedule, sampler, problem = self.schedule, self.sampler, self.problem
        for sweep in track(range(schedule.sweeps), "Sampling"):
            weight = schedule.weight(sweep)
            self.weight, self.stretch_weight = self.weight + weight, self.stretch_weight + weight
            sampler.sweep(weight / self.weight, weight / self.stretch_weight)
            if (left := schedule.trial - 1 - sweep) >= 0:
                effects = problem.standard[self.held] - sampler.targets[self.held]
                self.held_effects += weight / self.weight * (effects - self.held_effects)
                if len(self.held) and left % -(-schedule.trial // CURVE_POINTS) == 0:
                    errors = np.clip(self._held_scores(), *problem.data.scale) - problem.ratings["rating"][self.held]
                    self.curve.append(float(np.sqrt(np.mean(errors**2))))
            if left == 0:
                calibration = self._calibration()
                sampler.release(self.held)
            if schedule.ends_stretch(sweep):
                self._pool()
        effects = {name: cells.fitted() for name, cells in sampler.cells.items()}
        opinions = problem.opinions if "friends" in effects else None
        sides = (self._latent(side) for side in (0, 1))
        return Posterior(
            problem.mean, problem.spread, *sides, sampler.variance, effects, problem.fame, opinions, calibration
        )

    def _pool(self) -> None:
        new = [half.averages() for half in self.sampler.halves]
        if self.averages:
            counts = [half.rows.sizes for half in self.sampler.halves]
            rank = 2 * whole_lanes(self.schedule.rank + 1) - 1
            new = pooled(self.averages, new, self.stretch_weight / self.weight, counts, rank)
        self.averages, self.stretch_weight = new, 0.0

    def _held_scores(self) -> Array:
        def products(users: Array, items: Array) -> Array:
            tastes, traits = users[self.codes[0]], items[self.codes[1]]
            return np.einsum("ij,ij->i", tastes[:, :-1], traits[:, :-1]) + tastes[:, -1] + traits[:, -1]

        scores = products(*(half.average for half in self.sampler.halves))
        if self.averages:
            earlier = products(*(each.vectors for each in self.averages))
            scores = earlier + self.stretch_weight / self.weight * (scores - earlier)
        return self.problem.mean + self.problem.spread * (scores + self.held_effects).astype(np.float64)

    def _calibration(self) -> Calibration:
        halves, variance, problem = self.sampler.halves, self.sampler.variance, self.problem
        noise, doubts = np.ones(len(self.held)), np.zeros(len(self.held))
        for own, other, codes in zip(halves, halves[::-1], self.codes, strict=True):
            noise *= own.noise[codes]
            doubts += doubts_after(own.rows.sizes[codes] - 1, self._stakes(own, other.average, 1 / own.precision))
        deviations = problem.spread * np.sqrt(1 / noise + variance * doubts)
        ratings = problem.ratings["rating"]
        seen = np.append(ratings[:: 1 + len(ratings) // (10 * SAMPLE)], np.float32(problem.data.scale))
        values = np.array([float(str(value)) for value in np.unique(seen)[:100]])
        return Calibration.of(ratings[self.held], self._held_scores(), deviations, problem.data.scale, values)

    def _stakes(self, half: Half, others: Array, variances: Array) -> Array:
        met = others[half.rows.index[:: 1 + len(half.rows.index) // SAMPLE], :-1]
        return (np.append(np.mean(met**2, axis=0), 1) * variances / self.sampler.variance).astype(np.float32)

    def _latent(self, side: int) -> Latent:
        half, own, problem = self.sampler.halves[side], self.averages[side], self.problem
        counts, stakes = half.rows.sizes, self._stakes(half, self.averages[1 - side].vectors, own.variances)
        cold = priors.cold_map(problem.columns[side], problem.groups[side], own.vectors, counts)
        precision = (1 / np.clip(own.variances, 1e-6, 1e2)).astype(np.float32)
        latent = Latent(own.vectors, half.noise, doubts_after(counts, stakes), precision, stakes, own.maps, cold)
        unrated = np.flatnonzero(counts == 0)
        own.vectors[unrated] = latent.centres(problem.inputs(side, unrated))
        return latent
