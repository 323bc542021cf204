"""A Dataset, laid out for the sampler."""

import numpy as np

from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows, sorted_by, spans_of
from kithrec.kernels.jit import Array
from kithrec.kernels.runner import cut_evenly, run
from kithrec.models.bayes import priors
from kithrec.models.bayes.effects import TERMS, Cells, Occasions, affordable_groups
from kithrec.models.bayes.fame import Fame
from kithrec.models.bayes.friends import NO_SIGNALS, Opinions
from kithrec.models.scorer import People


class Problem:
    """The ratings in both orders, and the inputs of both sides. In each pair of things the users' comes first."""

    def __init__(self, data: Dataset, ratings: Rows) -> None:
        self.data, self.ratings, self.owners = data, ratings, ratings.owners()
        self.mean = float(ratings["rating"].mean(dtype=np.float64))
        self.spread = float(ratings["rating"].std(dtype=np.float64)) or 1.0
        self.standard = standardised(ratings, self.mean, self.spread)
        self.places, sizes = sorted_by(ratings.index, len(data.items))
        self.raters = Rows(spans_of(sizes), self.owners.take(self.places))
        self.fame = Fame.of(sizes)
        self.opinions = Opinions.of(data, ratings, self.mean, self.spread) if len(data.trusts.index) else None

        met = priors.distinct(data.history)
        rated = met if ratings is data.history else priors.distinct(ratings)
        self.repeats = len(rated.index) < len(ratings.index)
        met_by = self.raters if met is rated and not self.repeats else met.transposed(len(data.items))
        everyone = People(np.arange(len(met)), data.history, data.trusts, data.trusters, data.users.features)
        self.inputs = priors.user_inputs(everyone, met), priors.item_inputs(data.items.features, met_by)
        self.groups = priors.input_groups(data, data.users), priors.input_groups(data, data.items)
        self.columns = self._columns(0, met_by), self._columns(1, met)

    def cells(self) -> dict[str, Cells]:
        """The terms that this data has anything for."""
        data, ratings, signals = self.data, self.ratings, NO_SIGNALS
        if self.opinions:
            own = ratings["rating"] - self.opinions.levels[self.owners]
            signals = self.opinions.signals(data, data.trusts, self.owners, ratings.index, own)
        occasions = Occasions.of(
            ratings, self.owners, ratings.index, data.items.features, self.fame[ratings.index], signals
        )
        present = {"feature": data.items.width, "time": data.timed, "context": data.context_columns}
        present |= {"item": self.repeats, "fame": True, "friends": self.opinions}
        groups = affordable_groups(data.items.features, priors.feature_groups(data.items), self.raters.sizes)
        counts = {"user": len(data.users), "item": len(data.items), "all": 1}
        names = [name for name, term in TERMS.items() if present[term.by]]

        def build(place: int, _: int) -> Cells:
            term = TERMS[names[place]]
            own = groups if term.by == "feature" else groups[:0]
            return Cells(term, own, occasions, occasions.owners(term), counts[term.owner])

        built = run(build, cut_evenly(len(names), 1)) if names else []
        return {name: cells for name, cells in zip(names, built, strict=True) if len(cells.codes)}

    def _columns(self, side: int, met_by: Rows) -> priors.Inputs:
        """A side's inputs, transposed. For the largest, the other side's history already is that."""
        inputs = self.inputs[side]
        columns = {"met": met_by.only(value=priors.set_scales(inputs["met"]).take(met_by.index))}
        return {
            name: columns[name] if name in columns else inputs[name].transposed(len(groups))
            for name, groups in self.groups[side].items()
        }


def standardised(ratings: Rows, mean: float, spread: float) -> Array:
    return (ratings["rating"] - np.float32(mean)) / np.float32(spread)
