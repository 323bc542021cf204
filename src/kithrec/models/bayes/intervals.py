"""Intervals and medians, from the quantiles of held-out errors. Ratings are bounded and skewed, so no bell curve fits."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from kithrec.kernels.jit import Array

STEPS = 100  # Quantiles are kept at 0, 1/STEPS, ..., 1.
ERRORS_A_BAND = 400
MOST_BANDS = 10
MOST_VALUES = 30  # A scale with more values than this is taken to be continuous.
BELL = np.array([NormalDist().inv_cdf((step + 0.5) / 20) for step in range(20)])  # Stands in where errors are few.


@dataclass
class Intervals:
    """An error is measured in units of its prediction's own deviation, and in a band of similar predictions."""

    middles: Array  # Of the bands.
    quantiles: Array  # STEPS + 1 × bands.
    coverage: Array  # The share of held-out ratings between quantiles STEPS/2 − i and STEPS/2 + i, ends included.
    values: Array  # Those that ratings take, if they are few.

    @classmethod
    def of(cls, ratings: Array, predictions: Array, deviations: Array, values: Array) -> "Intervals":
        errors = (ratings - predictions) / deviations
        bands = np.array_split(np.argsort(predictions), np.clip(len(errors) // ERRORS_A_BAND, 1, MOST_BANDS))
        middles = np.array([predictions[band].sum() / max(len(band), 1) for band in bands])
        steps = np.linspace(0, 1, STEPS + 1)
        ordered = (np.sort(np.append(errors[band], BELL)) for band in bands)
        quantiles = np.column_stack([np.interp(steps, np.linspace(0, 1, len(each)), each) for each in ordered])
        intervals = cls(middles, quantiles, steps[::2], values if len(values) <= MOST_VALUES else values[:0])
        if len(ratings) >= ERRORS_A_BAND:
            reaches = np.arange(0, STEPS // 2 + 1, 5)
            ends = (intervals._ends(predictions, deviations, reach, (values[0], values[-1])) for reach in reaches)
            covered = [np.mean((low <= ratings) & (ratings <= high)) for low, high in ends]
            intervals.coverage = np.interp(np.arange(STEPS // 2 + 1), reaches, covered)
        return intervals

    def around(
        self, means: Array, deviations: Array, scale: tuple[float, float], level: float, median: bool
    ) -> dict[str, Array]:
        """A rating on an end counts as inside, so an interval that reaches an end of the scale needs to reach less far."""
        low, high = self._ends(means, deviations, np.interp(level, self.coverage, np.arange(len(self.coverage))), scale)
        if not median:
            return {"prediction": means, "low": low, "high": high}
        middle = np.clip(self._quantile(means, deviations, STEPS / 2), *scale)
        if len(self.values):
            middle = self.values[np.searchsorted((self.values[1:] + self.values[:-1]) / 2, middle)]
        return {"prediction": middle, "low": np.minimum(low, middle), "high": np.maximum(high, middle)}

    def _ends(self, means: Array, deviations: Array, reach: float, scale: tuple[float, float]) -> tuple[Array, Array]:
        low, high = (self._quantile(means, deviations, STEPS / 2 + side * reach) for side in (-1, 1))
        return np.minimum(np.maximum(low, scale[0]), means), np.maximum(np.minimum(high, scale[1]), means)

    def _quantile(self, means: Array, deviations: Array, step: float) -> Array:
        below = min(int(step), STEPS - 1)
        errors = self.quantiles[below] + (step - below) * (self.quantiles[below + 1] - self.quantiles[below])
        return means + deviations * np.interp(means, self.middles, errors)
