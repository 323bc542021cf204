"""What the fitted model keeps of one side: the users or the items."""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from kithrec.data import validate
from kithrec.data.arrays import grown, rows_of
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array
from kithrec.kernels.lanes import LANES
from kithrec.models.bayes.effects import PERIODS
from kithrec.models.bayes.priors import LINKS, Inputs, mapped

UNDERSTATED = 3.0  # How many times too small the variance of a well-rated row comes out. Tuned on the rating cases.
MIN_UNCERTAINTY = 0.5  # Added to every pair's, because a noise that was learned to be small is the least sure.


@dataclass
class Estimates:
    """Of some users or items. A vector ends in its bias, and all is in standard deviations of the ratings."""

    vectors: Array
    noise: Array  # A rating's precision is its user's times its item's.
    # The variance that each vector adds to a prediction, over the noise's.
    uncertainty: Array = field(metadata={"stored": "doubts"})

    def select(self, rows: Array) -> "Estimates":
        return Estimates(self.vectors.take(rows, 0), self.noise.take(rows), self.uncertainty.take(rows))

    def set(self, rows: Array, new: "Estimates") -> None:
        self.vectors[rows] = new.vectors
        self.noise[rows] = new.noise
        self.uncertainty[rows] = new.uncertainty

    def grow(self, count: int) -> None:
        self.vectors = grown(self.vectors, count)
        self.noise = grown(self.noise, count, 1)
        self.uncertainty = grown(self.uncertainty, count)

    def check_shapes(self, count: int, width: int) -> None:
        validate.shape(self.vectors, count, width)
        validate.shape(self.noise, count)
        validate.shape(self.uncertainty, count)


@dataclass
class Overlay:
    """Second estimates for a few rows of a side. Slot s has its effects of term t in row s × terms + t."""

    slots: Array  # For each row of the side, or -1.
    estimates: Estimates
    effects: Rows

    @classmethod
    def over(cls, side: Estimates) -> "Overlay":
        nothing = side.select(np.empty(0, np.int32))
        return cls(np.full(len(side.vectors), -1, np.int32), nothing, Rows.empty(0, effect=np.float32))

    def set(self, rows: Array, new: Estimates) -> Array:
        """Returns the slots that these distinct rows have or get."""
        if len(fresh := rows[self.slots[rows] < 0]):
            used = len(self.estimates.vectors)
            self.slots[fresh] = np.arange(used, used + len(fresh))
            self.estimates.grow(used + len(fresh))
        self.estimates.set(slots := self.slots[rows], new)
        return slots

    def cover(self, estimates: Estimates, rows: Array) -> Array:
        """Overwrites the estimates of those rows that it has. Returns the rows' slots."""
        slots = rows_of(self.slots, rows, -1)
        if len(covered := (slots >= 0).nonzero()[0]):
            estimates.set(covered, self.estimates.select(slots[covered]))
        return slots

    def check(self, side: Estimates, terms: int) -> None:
        used = len(self.estimates.vectors)
        validate.shape(self.slots, len(side.vectors))
        validate.codes(self.slots, used, -1)
        self.estimates.check_shapes(used, side.vectors.shape[1])
        validate.rows(self.effects, used * terms, PERIODS, "effect")


@dataclass
class Latent(Estimates):
    """The estimates of a whole side, and their prior."""

    # What each row adds to a rating whose other end has no history, because people choose what they rate.
    selection: Array = field(metadata={"stored": "pulls"})
    precision: Array  # Of a vector around its centre.
    prior_uncertainty: Array = field(metadata={"stored": "stakes"})  # Each dimension's, before any rating.
    cold_uncertainty: float = field(metadata={"stored": "stranger"})  # Of a row with no ratings.
    warm: dict[str, Array]  # For each input, the map to the centre of a row that has a history.
    cold: dict[str, Array]  # The same for one that has none.

    def centres(self, inputs: Inputs) -> Array:
        met = inputs["met"].sizes > 0
        if np.count_nonzero(met) == len(met):
            return reduce(np.add, mapped(self.warm, inputs).values())
        centres = np.zeros((len(met), len(self.precision)), np.float32)
        for weights, rows in ((self.warm, np.flatnonzero(met)), (self.cold, np.flatnonzero(~met))):
            if len(rows):
                centres[rows] = sum(mapped(weights, {name: inputs[name].select(rows) for name in weights}).values())
        return centres

    def uncertainty_after(self, counts: Array) -> Array:
        return uncertainty_after(counts, self.prior_uncertainty, self.cold_uncertainty)

    def check(self, count: int, width: int, groups: dict[str, Array]) -> None:
        validate.holds(width % LANES == 0 and "constant" in self.cold)
        self.check_shapes(count, width)
        validate.shape(self.selection, count)
        validate.shape(self.precision, width)
        validate.shape(self.prior_uncertainty, width)
        for name, weights in (*self.warm.items(), *self.cold.items()):
            validate.shape(weights, count if name in LINKS else len(groups[name]), width)

    def make_room(self, count: int, others: int) -> None:
        """For so many rows on this side, and so many on the other."""
        self.grow(count)
        self.selection = grown(self.selection, count)
        for weights in (self.warm, self.cold):
            for name, length in ({"met": others} | dict.fromkeys(LINKS, count)).items():
                if name in weights:
                    weights[name] = grown(weights[name], length)

    def erase_inputs(self, names: tuple[str, ...], users: Array) -> None:
        """Drops what was learned about these users as inputs."""
        for weights in (self.warm, self.cold):
            for name in weights.keys() & names:
                weights[name][users] = 0


def uncertainty_after(counts: Array, prior: Array, cold: float | None = None) -> Array:
    """The variance that is left after this many ratings, over the noise's."""
    distinct, places = np.unique(counts, return_inverse=True) if len(counts) > 1 else (counts, slice(None))
    shares = 1 / (1 + distinct[:, None] * prior)
    # That takes each dimension alone and the effects as known, which understates it ever more as ratings come in.
    left = (prior * shares * (UNDERSTATED - (UNDERSTATED - 1) * shares)).sum(axis=1, dtype=np.float32)
    if cold is not None:
        left[distinct == 0] = cold
    return left[places]


def deviations(noise: Array, uncertainty: Array, variance: float) -> Array:
    """The standard deviations of ratings around their predictions."""
    return np.sqrt(1 / noise + variance * (uncertainty + MIN_UNCERTAINTY))


def as_design(vectors: Array) -> tuple[Array, Array]:
    """The vectors with 1 for their bias, and the biases."""
    design = vectors.copy()
    design[:, -1] = 1
    return design, vectors[:, -1].copy()
