"""From a Dataset to a sampler, and from its averages to the fitted model."""

import numpy as np

from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows, sorted_by, spans_of
from kithrec.kernels.jit import Array
from kithrec.kernels.runner import cut_evenly, run
from kithrec.models.bayes import priors
from kithrec.models.bayes.effects import TERMS, Cells, Occasions, affordable_groups
from kithrec.models.bayes.friends import Opinions
from kithrec.models.bayes.intervals import Intervals
from kithrec.models.bayes.latent import Latent, doubts_after
from kithrec.models.bayes.posterior import NO_SIGNALS, Posterior, standardised
from kithrec.models.bayes.sampler import IN_PLACE, Half, Sampler
from kithrec.models.scorer import People

MOST_HELD = 6_000
HELD_SHARE = 0.1
POWER = 1.0
BURN = 0.1


class Fit:
    """One run of the sampler. It starts with a few ratings held out, whose errors calibrate the intervals."""

    def __init__(self, data: Dataset, ratings: Rows, rank: int, seed: int) -> None:
        self.data, self.ratings = data, ratings
        self.mean = float(ratings["rating"].mean(dtype=np.float64))
        self.spread = float(ratings["rating"].std(dtype=np.float64)) or 1.0
        self.standard, self.owners = standardised(ratings, self.mean, self.spread), ratings.owners()
        places, sizes = sorted_by(ratings.index, len(data.items))
        raters = Rows(spans_of(sizes), self.owners.take(places))
        self.halves = Half(ratings, IN_PLACE, rank), Half(raters, places, rank)
        self.opinions = Opinions.of(data, ratings, self.mean, self.spread) if len(data.trusts.index) else None

        met = priors.distinct(data.history)
        self.repeats = len(priors.distinct(ratings).index) < len(ratings.index)
        met_by = raters if len(met.index) == len(raters.index) and not self.repeats else met.transposed(len(sizes))
        everyone = People(np.arange(len(met)), data.history, data.trusts, data.trusters, data.users.features)
        self.inputs = priors.user_inputs(everyone, met), priors.item_inputs(data.items.features, met_by)
        self.groups = priors.input_groups(data, data.users), priors.input_groups(data, data.items)
        self.columns = [self._columns(side, rows) for side, rows in enumerate((met_by, met))]
        maps = [
            priors.Regression(columns, groups, half.rows.sizes > 0, len(half.precision))
            for columns, groups, half in zip(self.columns, self.groups, self.halves, strict=True)
        ]
        self.sampler = Sampler(*self.halves, maps, self._cells(), self.standard, seed)

        count = len(self.standard)
        self.held = np.sort(self.sampler.random.choice(count, min(MOST_HELD, int(HELD_SHARE * count)), replace=False))
        self.sampler.counted[self.held] = self.sampler.weights[self.held] = 0
        self.held_effects = np.zeros(len(self.held), np.float32)

    def sweep(self, done: int, sweeps: int) -> None:
        """Later sweeps weigh more in the averages, and the first few not at all."""
        rate = (POWER + 1) / (max(done - int(BURN * sweeps), 0) + POWER + 1)
        self.sampler.sweep(rate)
        self.held_effects += rate * (self.standard[self.held] - self.sampler.targets[self.held] - self.held_effects)

    def held_out(self) -> tuple[Array, Array]:
        """The held-out ratings, and their predictions from the averages so far."""
        users, items = self.halves
        tastes, traits = users.average[self.owners[self.held]], items.average[self.ratings.index[self.held]]
        scores = np.einsum("ij,ij->i", tastes * users.used, traits) + tastes[:, -1] + traits[:, -1] + self.held_effects
        predictions = np.clip(self.mean + self.spread * scores.astype(np.float64), *self.data.scale)
        return self.ratings["rating"][self.held].astype(np.float64), predictions

    def release(self) -> Intervals:
        """Calibrates the intervals on the held-out ratings, and lets the sampler have those too."""
        sampler, codes = self.sampler, (self.owners[self.held], self.ratings.index[self.held])
        doubts = sum(doubts_after(self.halves[side].rows.sizes[codes[side]] - 1, self._stakes(side)) for side in (0, 1))
        deviations = self.spread * np.sqrt(1 / sampler.average_noise[codes[0]] + sampler.variance * doubts)
        sampler.counted[self.held], sampler.weights[self.held] = 1, sampler.noise[codes[0]]
        ratings, predictions = self.held_out()
        seen = self.ratings["rating"][:: 1 + len(self.standard) // 20_000]
        values = np.unique(np.append(seen, np.float32(self.data.scale)).astype(np.float64))
        return Intervals.of(ratings, predictions, deviations, values)

    def posterior(self, intervals: Intervals) -> Posterior:
        sampler = self.sampler
        users, items = (self._latent(side) for side in (0, 1))
        effects = {name: cells.fitted() for name, cells in sampler.cells.items()}
        opinions = self.opinions if "friends" in effects else None
        noise = (sampler.average_noise, sampler.variance)
        return Posterior(self.mean, self.spread, users, items, *noise, effects, opinions, intervals)

    def _columns(self, side: int, met_by: Rows) -> priors.Inputs:
        """A side's inputs, transposed. For the largest, the other side's history already is that."""
        inputs, scales = self.inputs[side], np.maximum(self.inputs[side]["met"].sizes, 1).astype(np.float32) ** -0.5
        return {
            name: met_by.only(value=scales.take(met_by.index))
            if name == "met"
            else inputs[name].transposed(len(groups))
            for name, groups in self.groups[side].items()
        }

    def _cells(self) -> dict[str, Cells]:
        data, ratings, signals = self.data, self.ratings, NO_SIGNALS
        if self.opinions:
            own = ratings["rating"] - self.opinions.levels[self.owners]
            signals = self.opinions.signals(data, data.trusts, self.owners, ratings.index, own)
        occasions = Occasions.of(ratings, self.owners, ratings.index, data.items.features, signals)
        present = {"feature": data.items.width, "time": data.timed, "context": data.context_columns}
        present |= {"item": self.repeats, "friends": self.opinions}
        groups = affordable_groups(data.items.features, priors.feature_groups(data.items), self.halves[1].rows.sizes)
        counts = {"user": len(data.users), "item": len(data.items), "all": 1}
        names = [name for name, term in TERMS.items() if present[term.by]]

        def build(place: int, _: int) -> Cells:
            term = TERMS[names[place]]
            own = groups if term.by == "feature" else groups[:0]
            return Cells(term, own, occasions, occasions.owners(term), counts[term.owner])

        built = run(build, cut_evenly(len(names), 1)) if names else []
        return {name: cells for name, cells in zip(names, built, strict=True) if len(cells.codes)}

    def _stakes(self, side: int) -> Array:
        own, other = self.halves[side], self.halves[1 - side]
        met = other.design[own.rows.index[:: 1 + len(self.standard) // 2_000]]
        return (np.mean(met**2, axis=0) / (own.precision * self.sampler.variance)).astype(np.float32)

    def _latent(self, side: int) -> Latent:
        half, stakes = self.halves[side], self._stakes(side)
        counts, used = half.rows.sizes, np.append(half.used[0, :-1], np.float32(1))
        vectors = half.average * used
        warm = {name: weights * used for name, weights in self.sampler.maps[side].fitted().items()}
        cold = priors.cold_map(self.columns[side], self.groups[side], vectors, counts)
        latent = Latent(vectors, doubts_after(counts, stakes), half.precision, stakes, warm, cold)
        unrated = np.flatnonzero(counts == 0)
        vectors[unrated] = latent.centres({name: rows.select(unrated) for name, rows in self.inputs[side].items()})
        return latent
