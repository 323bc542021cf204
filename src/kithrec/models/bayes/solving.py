"""Solves users and items outside the fit: visitors, and the rows that an update has changed.

Each is solved against the other side as the fit left it (see `models/updating.py`). Friends' ratings play no part,
because they change with other people's updates.
"""

import numpy as np

from kithrec.core.scorer import People
from kithrec.data.arrays import filled, pair_keys
from kithrec.data.dataset import Dataset, ratings_in
from kithrec.data.rows import Rows, spans_of
from kithrec.kernels import gibbs
from kithrec.kernels.jit import Array
from kithrec.kernels.solver import solve_rows
from kithrec.models.bayes.effects import Effect, Observations
from kithrec.models.bayes.friends import NO_SIGNALS
from kithrec.models.bayes.latent import Estimates, as_design
from kithrec.models.bayes.parameters import Parameters, UserStates
from kithrec.models.bayes.priors import distinct, item_inputs, user_inputs
from kithrec.models.bayes.problem import standardised
from kithrec.models.bayes.sampler import USER_SHAPE
from kithrec.models.updating import sampled_raters

ROUNDS = 2  # Of a user's vector, effects and noise in turn. More gained nothing.
# These two were tuned on updates to FilmTrust and MovieLens 100K.
CAUTION = 1.4  # Tightens the prior, because a solve takes the other side as exact.
OPTIMISM = 0.3  # How far residuals understate the noise, for each unit of uncertainty at their two ends.


def user_states(model: Parameters, data: Dataset, people: People) -> UserStates:
    """Known users are looked up, and visitors are solved on the spot."""
    codes = people.codes.astype(np.int32, copy=False)
    visitors = (codes < 0).nonzero()[0]
    if len(visitors) == len(codes) > 0:
        estimates, effects = solve_users(model, data, people)
        return UserStates(estimates, codes, [(effects, visitors.astype(np.int32))])
    states = UserStates(model.users.select(codes), codes, [])
    if model.updated_users and np.count_nonzero((slots := model.updated_users.cover(states.estimates, codes)) >= 0):
        states.fitted = np.where(slots < 0, codes, -1)
        states.solved.append((model.updated_users.effects, slots))
    if len(visitors):
        estimates, effects = solve_users(model, data, people.select(visitors))
        states.estimates.set(visitors, estimates)
        slots = filled(len(codes), -1, np.int32)
        slots[visitors] = np.arange(len(visitors))
        states.solved.append((effects, slots))
    return states


def solve_users(model: Parameters, data: Dataset, people: People) -> tuple[Estimates, Rows]:
    """The most probable vectors and noise of these people, and their effects, laid out as an Overlay's."""
    history = people.history.packed()
    ratings = ratings_in(history)
    centres = model.users.centres(user_inputs(people, distinct(history), model.encoder))
    noise = filled(len(people), 1 / model.variance, np.float32)
    users = Estimates(centres, noise, model.users.uncertainty_after(ratings.sizes))
    if not len(ratings.index):
        return users, Rows.empty(len(people) * len(model.user_terms), effect=np.float32)

    items = model.items.select(ratings.index)
    if model.fitted_items:
        model.fitted_items.cover(items, ratings.index)
    observations = _observations(model, data, ratings, ratings.owners(), ratings.index)
    targets = _targets(model, ratings, observations, ("item", "all"))
    own = _OwnEffects([model.effects[name] for name in model.user_terms], observations, len(people))
    problem = _Regressions(ratings, items.vectors, centres, model.users.precision)
    inflation = items.noise * (1 + OPTIMISM * (items.uncertainty + users.uncertainty.repeat(ratings.sizes)))
    for _ in range(ROUNDS):
        weights = items.noise * noise.repeat(ratings.sizes)
        users.vectors = problem.solve(targets, weights)
        products, residuals = problem.split(targets, users.vectors)
        own.solve(weights, residuals)
        targets = products + residuals
        prior = USER_SHAPE, model.variance
        gibbs.draw_noise(0, len(people), ratings.spans, residuals, inflation, *prior, 0, noise, weights)
    return users, own.table


def solve_items(model: Parameters, data: Dataset, items: Array) -> Estimates:
    """The most probable vectors of these items. Their noise and effects stay as the fit left them."""
    raters = sampled_raters(data, items)
    ratings = ratings_in(raters)
    observations = _observations(model, data, ratings, ratings.index, items.repeat(ratings.sizes))
    centres = model.items.centres(item_inputs(data.items.features.select(items), distinct(raters)))
    users = model.users.select(ratings.index)
    problem = _Regressions(ratings, users.vectors, centres, model.items.precision)
    weights = users.noise / (1 + users.uncertainty)  # The rating of somebody whom the fit hardly knew says less.
    vectors = problem.solve(_targets(model, ratings, observations, ("user", "item", "all")), weights)
    return Estimates(vectors, model.items.noise[items], model.items.uncertainty_after(ratings.sizes))


def _observations(model: Parameters, data: Dataset, ratings: Rows, users: Array, items: Array) -> Observations:
    return Observations.of(ratings, users, items, data.items.features, model.popularity.items.take(items), NO_SIGNALS)


def _targets(model: Parameters, ratings: Rows, observations: Observations, owners: tuple[str, ...]) -> Array:
    """The standardised ratings, less the fitted effects of these kinds of owner."""
    explained = np.zeros(len(ratings.index), np.float32)
    for effect in model.effects.values():
        if effect.term.owner in owners and effect.term.by in observations.kinds:
            effect.add(observations, explained)
    return standardised(ratings, model.mean, model.spread) - explained


class _Regressions:
    """One ridge regression for each row of ratings, on the vectors at their other ends."""

    def __init__(self, ratings: Rows, others: Array, centres: Array, precision: Array) -> None:
        self.rows = 0, len(ratings), ratings.spans, np.arange(len(ratings.index), dtype=np.int32)
        self.design, self.biases = as_design(others)
        self.centres = centres
        self.precision = precision * np.float32(CAUTION)

    def solve(self, targets: Array, weights: Array) -> Array:
        vectors = np.empty_like(self.centres)
        weighted = weights * (targets - self.biases)
        solve_rows(*self.rows, weights, weighted, self.design, self.precision, vectors, self.centres)
        return vectors

    def split(self, targets: Array, vectors: Array) -> Array:
        """What the vectors make of each target, and the rest."""
        parts = np.empty((2, len(targets)), np.float32)
        gibbs.subtract_products(*self.rows, targets, vectors, self.design, self.biases, *parts)
        return parts


class _OwnEffects:
    """Some users' cells of every term, in one table, so that a round solves them all in one call."""

    def __init__(self, effects: list[Effect], observations: Observations, users: int) -> None:
        parts = [effect.entries(observations) for effect in effects]
        ratings, codes, values, precisions = (np.concatenate(each) for each in zip(*parts, strict=True))
        terms = np.arange(len(effects)).repeat([len(part[0]) for part in parts])
        keys = pair_keys(observations.user[ratings] * np.int64(len(effects)) + terms, codes)
        order = keys.argsort(kind="stable")[np.count_nonzero(codes < 0) :]  # The code -1 makes the key -1.
        ordered = np.concatenate(([-1], keys[order], [-2]))
        edges = (ordered[1:] != ordered[:-1]).nonzero()[0]
        cells = order[edges[:-1]]
        spans = spans_of(np.bincount(keys[cells] >> 32, minlength=users * len(effects)))
        self.table = Rows(spans, codes[cells], {"effect": np.zeros(len(cells), np.float32)})
        groups = np.arange(len(cells), dtype=np.int32)  # Each cell brings its own precision.
        self._cells = (
            0,
            len(cells),
            spans_of(edges[1:] - edges[:-1]),
            ratings[order],
            values[order],
            groups,
            precisions[cells],
        )
        self._unused = np.zeros(len(cells), np.float32), np.zeros((2, len(cells)))

    def solve(self, weights: Array, residuals: Array) -> None:
        """One pass of coordinate descent, which keeps the residuals in step."""
        gibbs.draw_effects(*self._cells, weights, 0, 1.0, residuals, self.table["effect"], *self._unused)
