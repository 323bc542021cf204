"""A Dataset, laid out for the sampler."""

import numpy as np

from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows, sorted_by, spans_of, taken
from kithrec.kernels.jit import Array
from kithrec.kernels.runner import cut_evenly, run
from kithrec.models.bayes import priors
from kithrec.models.bayes.effects import IN_PLACE, TERMS, Cells, Occasions, affordable_groups
from kithrec.models.bayes.fame import Fame
from kithrec.models.bayes.friends import NO_SIGNALS, Opinions
from kithrec.models.scorer import People

SAME = 0.97  # Periods are no news if a coarser kind has this share of their number, or they have it of the ratings'.


class Problem:
    """The ratings in both orders, and the inputs of both sides. In each pair of things the users' comes first."""

    def __init__(self, data: Dataset, ratings: Rows) -> None:
        self.data, self.ratings, self.owners = data, ratings, ratings.owners()
        self.mean = float(ratings["rating"].mean(dtype=np.float64))
        self.spread = float(ratings["rating"].std(dtype=np.float64)) or 1.0
        self.standard = standardised(ratings, self.mean, self.spread)
        self.places, sizes = sorted_by(ratings.index, len(data.items))
        self.raters = Rows(spans_of(sizes), taken(self.owners, self.places))
        self.fame = Fame.of(sizes)
        self.opinions = Opinions.of(data, ratings, self.mean, self.spread) if len(data.trusts.index) else None

        met = priors.distinct(data.history)
        rated = met if ratings is data.history else priors.distinct(ratings)
        self.repeats = len(rated.index) < len(ratings.index)
        self.met = met, self.raters if met is rated and not self.repeats else met.transposed(len(data.items))
        self.groups = priors.input_groups(data, data.users), priors.input_groups(data, data.items)
        self.columns = run(self._columns, [(0, 1), (1, 2)])

    def inputs(self, side: int, rows: Array) -> priors.Inputs:
        met = self.met[side].select(rows).packed()
        if side == 0:
            return priors.user_inputs(People.of(self.data, rows), met)
        return priors.item_inputs(self.data.items.features.select(rows), met)

    def cells(self) -> dict[str, Cells]:
        """The terms that this data has anything for."""
        data, ratings, signals = self.data, self.ratings, NO_SIGNALS
        if self.opinions:
            own = ratings["rating"] - self.opinions.levels[self.owners]
            signals = self.opinions.signals(data, data.trusts, self.owners, ratings.index, own)
        fame = taken(self.fame.items, ratings.index)
        occasions = Occasions.of(ratings, self.owners, ratings.index, data.items.features, fame, signals)
        present = {"feature": data.items.width, "time": data.timed, "context": data.context_columns}
        present |= {"item": self.repeats, "fame": True, "friends": self.opinions}
        names = [name for name, term in TERMS.items() if present[term.by]]
        groups = affordable_groups(data.items.features, priors.feature_groups(data.items), self.raters.sizes)
        layouts = {"user": (ratings.spans, IN_PLACE), "item": (self.raters.spans, self.places)}
        layouts["all"] = np.array([[0, len(ratings.index)]], np.int64), IN_PLACE

        def build(start: int, stop: int) -> list[Cells]:
            terms = (TERMS[name] for name in names[start:stop])
            return [
                Cells(term, groups if term.by == "feature" else groups[:0], occasions, *layouts[term.owner])
                for term in terms
            ]

        found, coarser = {}, 0
        for name, cells in zip(
            names, (each for part in run(build, cut_evenly(len(names), 1)) for each in part), strict=True
        ):
            if (cells.term.owner, cells.term.by) == ("user", "time"):
                if not coarser < SAME * len(cells.codes) < SAME * SAME * len(ratings.index):
                    continue
                coarser = len(cells.codes)
            if len(cells.codes):
                found[name] = cells
        return found

    def _columns(self, side: int, _: int) -> priors.Inputs:
        """A side's inputs, transposed, without the rows that have no rating. What the other side met is one already."""
        met, rated = self.met[side], (self.ratings, self.raters)[side].sizes > 0
        inputs, columns = self.inputs(side, np.arange(len(met))), {}
        for name, groups in self.groups[side].items():
            if name == "met":
                columns[name] = priors.scaled(self.met[1 - side].only(), priors.set_scales(met) * rated)
            else:
                columns[name] = priors.scaled(inputs[name].transposed(len(groups)), rated)
        return columns


def standardised(ratings: Rows, mean: float, spread: float) -> Array:
    return (ratings["rating"] - np.float32(mean)) / np.float32(spread)
