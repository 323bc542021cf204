"""Fits the network to a softmax over each query's candidates, by Adam: first its linear part, then all of it."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from kithrec.kernels.jit import Array, kernel, subroutine
from kithrec.kernels.lanes import LANES, load, prefetch, splat, store, whole_lanes
from kithrec.kernels.runner import cut_evenly, run
from kithrec.kernels.structs import struct
from kithrec.models.ensemble.network import (
    BIAS,
    HIDDEN,
    LINEAR,
    OUTPUT,
    UNLIMITED,
    Network,
    Weights,
    add_to_two_rows,
    forward,
    inputs_of,
    weights_for,
)
from kithrec.models.ensemble.signal import Column
from kithrec.progress import track

TOP = 10
IDEAL = np.append(1, np.cumsum(1 / np.log2(np.arange(TOP) + 2)))  # The best DCG, by the number of positives.
MIN_POSITIVES = 30
BLOCKS = 4  # Of one step's queries.

# These were tuned for nDCG on some twenty public data sets. Penalties are on standardised weights, against the loss
# summed over all positives.
QUERIES_A_STEP = 128
EPOCHS = 14  # Passes over the queries, within these bounds on the steps.
MIN_STEPS = 60
MAX_STEPS = 800
RATE = 0.01  # Adam's first step size, which falls to 0.
MIN_SPREAD = 0.15  # An input that varies less is not blown up to a spread of 1.
SCALING = 50.0  # On scaling all the prior weights of one source.
NONLINEAR = 50.0  # On the hidden layer.
REACH = 1.5  # Times the largest value in training. Beyond it, as in a sudden craze, the weights could turn round.


class Regime(NamedTuple):
    """How the training suits the queries that the data can give."""

    straying: float  # The penalty on any change to the linear part but scaling a source.
    shifting: float  # That on how the weights shift with the traits.
    hidden_share: float  # How far the weights go from the linear fit toward the full one.
    breadth: float  # A query with n positives counts n to this power.
    patience: float  # A factor on the number of steps.


USUAL = Regime(500.0, 2000.0, 0.9, 0.0, 1.0)
STEPPING = Regime(1500.0, 2000.0, 0.9, 0.3, 1.6)  # For next steps alone, which have one positive each.
# What holds across one cut in time holds less well across the next.
FORECASTING = Regime(4000.0, 15_000.0, 0.5, 0.4, 1.0)


@dataclass
class Examples:
    """A sample of each query's candidates, as the pass made it. Each array has a row for each query."""

    values: Array
    best: Array
    traits: Array
    gains: Array
    chances: Array
    seen: Array
    positives: Array  # How many there are, on the shortlist or not: unseen ones, and all.
    validating: Array

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def select(self, queries: Array | slice) -> "Examples":
        return Examples(*(getattr(self, each.name)[queries] for each in fields(self)))


@struct
class Table(NamedTuple):
    """The examples as the gradient reads them. `inputs` has as many rows for each query as `targets` has columns."""

    inputs: Array
    traits: Array
    targets: Array
    offsets: Array  # The log of how many candidates each stands for.


def train(
    examples: Examples,
    columns: list[Column],
    prior: Network,
    keep_seen: bool,
    regime: Regime,
    random: np.random.Generator,
) -> tuple[Network, float] | None:
    """The network, and the sum of nDCG@10 over the validating queries. None if there are too few positives."""
    present = (examples.chances > 0) & (keep_seen | ~examples.seen)
    gains = examples.gains * present
    if np.count_nonzero(gains) < MIN_POSITIVES:
        return None
    learner = Learner(examples, present, columns, prior, int(np.count_nonzero(gains)), regime)
    ideal = IDEAL[np.minimum(examples.positives[:, int(keep_seen)], TOP), None]
    answered = gains.any(axis=1)
    targets = gains / np.maximum(np.count_nonzero(gains, axis=1, keepdims=True), 1) ** (1 - regime.breadth)
    targets *= answered.sum() / targets.sum()
    offsets = np.where(present, -np.log(np.maximum(examples.chances, 1e-9)), -1e4)
    table = Table(learner.inputs(examples), learner.traits(examples), *np.array([targets, offsets], np.float32))

    everyone = np.flatnonzero(answered)
    pool = np.flatnonzero(answered & ~examples.validating) if (answered & ~examples.validating).any() else everyone
    steps = int(regime.patience * np.clip(EPOCHS * len(pool) // QUERIES_A_STEP, MIN_STEPS, MAX_STEPS))
    learner.descend(table, pool, np.linspace(RATE, 0, steps // 3), random)
    learner.add_hidden(random)
    rates = np.linspace(RATE, 0, steps)
    learner.descend(table, pool, rates[: steps * 3 // 4], random)
    asked = np.flatnonzero(answered & examples.validating)
    ndcg = _dcg(learner.logits(table, asked), table.offsets[asked], gains[asked] > 0) / ideal[asked, 0]
    learner.descend(table, everyone, rates[steps * 3 // 4 :], random)  # Once measured, they may teach too.
    return learner.finished(), float(ndcg.sum())


def _dcg(logits: Array, offsets: Array, positive: Array) -> Array:
    """A positive's rank is estimated from how many candidates those above it stand for."""
    order = np.argsort(-logits, axis=1)
    counts = np.exp(np.take_along_axis(offsets, order, axis=1))
    ranks = np.cumsum(counts, axis=1)
    hits = np.take_along_axis(positive, order, axis=1) * (ranks <= TOP)
    return np.sum(hits / np.log2(np.maximum(ranks, 1) + 1), axis=1)


class Learner:
    """The weights over standardised inputs and traits. Inputs that never vary keep their prior weight."""

    def __init__(
        self, examples: Examples, present: Array, columns: list[Column], prior: Network, positives: int, regime: Regime
    ) -> None:
        self.prior = prior
        self.positives = positives
        self.regime = regime
        some = np.arange(0, len(present), 1 + len(present) // 1000)
        sample = examples.select(some)
        sizes = np.abs(sample.values[present[some]]).T
        scales = [
            (1 / np.median(each[each > 1e-9]), REACH * each.max()) if each.max() > 1e-9 else (1, UNLIMITED)
            for each in sizes
        ]
        self.scales = np.ascontiguousarray(np.array(scales, np.float32).T)
        inputs = self._raw_inputs(sample)[present[some].ravel()]
        self.usual = inputs.mean(axis=0, dtype=np.float64).astype(np.float32)
        spread = inputs.std(axis=0, dtype=np.float64).astype(np.float32)
        self.used = np.flatnonzero(spread > 1e-4)
        self.spread = np.maximum(spread[self.used], MIN_SPREAD)
        self.mean_traits = examples.traits.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.mean_traits[0] = 0

        form, place = np.divmod(self.used, self.scales.shape[1])
        self.places = place, form
        self.width = whole_lanes(len(self.used) + 1)
        self.start = self._padded(prior.linear[place, form, 0] * self.spread)
        sources = self._padded(np.array([columns[each].source.name for each in place], str))
        patterns = np.array([self.start * (sources == name) for name in np.unique(sources)])
        self.patterns = patterns / (np.linalg.norm(patterns, axis=1, keepdims=True) + 1e-12)
        one_way = self._padded(np.array([columns[each].one_way for each in place], bool))
        rising = self._padded(np.array([columns[each].rising for each in place], bool))
        self.free = ~one_way
        self.lowest = np.where(one_way & rising, self.start / 2, np.where(rising, 0, -np.inf))
        self.highest = np.where(one_way & ~rising, self.start / 2, np.inf)

        self.flat, self.weights = self._zeros(np.empty(0, np.int64))
        self.weights.linear[0] = self.start
        self.blocks = [self._zeros(self.weights.used) for _ in range(BLOCKS)]
        self._restart()

    def inputs(self, examples: Examples) -> Array:
        rows = examples.gains.shape[1]
        out = np.zeros((len(examples.gains) * rows, self.width), np.float32)

        def standardise(start: int, stop: int) -> None:
            raw = self._raw_inputs(examples.select(slice(start, stop))).take(self.used, axis=1)
            out[start * rows : stop * rows, : len(self.used)] = (raw - self.usual[self.used]) / self.spread

        run(standardise, cut_evenly(len(examples.gains), 32, len(examples.gains)))
        return out

    def traits(self, examples: Examples) -> Array:
        return examples.traits - self.mean_traits

    def add_hidden(self, random: np.random.Generator) -> None:
        self.linear_only = self.weights.linear.copy()
        self.weights = self.weights._replace(used=np.flatnonzero(self.free[: len(self.used)]))
        shape = (len(self.weights.used), HIDDEN)
        self.weights.hidden[self.weights.used] = random.normal(0, 0.5 / np.sqrt(self.width), shape)
        self.weights.output[0] = random.normal(0, 0.05, HIDDEN)
        self._restart()

    def logits(self, table: Table, queries: Array) -> Array:
        x = table.inputs.reshape(*table.targets.shape, -1)[queries]
        p = table.traits[queries, None]
        linear, bias, output, hidden, _ = self.weights
        return np.sum(x * (p @ linear), axis=2) + np.sum(np.maximum(x @ hidden + p @ bias, 0) * (p @ output), axis=2)

    def gradient(self, table: Table, queries: Array) -> Array:
        """Of the mean over the queries of −Σ target × log softmax(logit + offset), plus the penalties."""

        def of_block(block: int, _: int) -> Array:
            flat, parts = self.blocks[block]
            flat[:] = 0
            _add_gradient(table, queries[block::BLOCKS].copy(), self.weights, parts, *_room(table))
            return flat

        flat, parts = self.blocks[0]
        for other in run(of_block, [(block, block + 1) for block in range(BLOCKS)])[1:]:
            flat += other
        flat *= self.positives / len(queries)
        linear, bias, output, hidden, _ = self.weights
        change = linear[0] - self.start
        scaling = self.patterns @ change @ self.patterns
        parts.linear[0] += SCALING * scaling + self.regime.straying * (change - scaling)
        parts.linear[1:] = (parts.linear[1:] + self.regime.shifting * linear[1:]) * self.free
        parts.bias[1:] += NONLINEAR * bias[1:]
        parts.output[:] += NONLINEAR * output
        parts.hidden[:] += NONLINEAR * hidden
        return flat / self.positives

    def descend(self, table: Table, queries: Array, rates: Array, random: np.random.Generator) -> None:
        for rate in track(rates.tolist(), "Fitting the ranker"):
            gradient = self.gradient(table, queries[random.integers(len(queries), size=QUERIES_A_STEP)])
            self.steps += 1
            self.mean += 0.1 * (gradient - self.mean)
            self.square += 0.01 * (gradient**2 - self.square)
            self.flat -= rate * self.mean / (np.sqrt(self.square / (1 - 0.99**self.steps)) + 1e-8)
            self.weights.linear[0] = np.clip(self.weights.linear[0], self.lowest, self.highest)

    def finished(self) -> Network:
        """The network over raw inputs and traits. It lies part of the way from the linear fit to the full one."""
        hidden_share = self.regime.hidden_share
        count = len(self.used)
        usual = self.usual[self.used]
        linear = (hidden_share * self.weights.linear + (1 - hidden_share) * self.linear_only)[:, :count] / self.spread
        hidden = self.weights.hidden[:count] / self.spread[:, None]
        bias = self.weights.bias.copy()
        output = hidden_share * self.weights.output
        for matrix in (linear, bias, output):
            matrix[0] -= self.mean_traits @ matrix
        bias[0] -= usual @ hidden
        network = replace(self.prior, linear=self.prior.linear.copy(), hidden=self.prior.hidden.copy())
        network.linear[self.places] = linear.T
        network.hidden[self.places] = hidden
        columns = len(network.columns)
        usual = np.ascontiguousarray(self.usual.reshape(2, -1)[:, :columns].T)
        return replace(network, scales=self.scales.T[:columns].copy(), usual=usual, bias=bias, output=output)

    def _raw_inputs(self, examples: Examples) -> Array:
        _, rows, width = examples.values.shape
        inputs = np.empty((len(examples.values) * rows, 2 * width), np.float32)
        inputs_of(examples.values.reshape(-1, width), rows, examples.best, self.scales, inputs)
        return inputs

    def _padded(self, values: Array) -> Array:
        return np.append(values, np.zeros(self.width - len(values), values.dtype))

    def _zeros(self, used: Array) -> tuple[Array, Weights]:
        """Weights that are all views of one flat array."""
        traits = len(self.mean_traits)
        shapes = [(traits, self.width), (traits, HIDDEN), (traits, HIDDEN), (self.width, HIDDEN)]
        ends = np.cumsum([rows * columns for rows, columns in shapes])
        flat = np.zeros(ends[-1], np.float32)
        linear, bias, output, hidden = map(np.reshape, np.split(flat, ends[:-1]), shapes)
        return flat, Weights(linear, bias, output, hidden, used)

    def _restart(self) -> None:
        self.mean, self.square = np.zeros((2, len(self.flat)), np.float32)
        self.steps = 0


def _room(table: Table) -> tuple[Array, Array, Array, Array]:
    own, slopes = np.empty((2, 3, max(table.inputs.shape[1], HIDDEN)), np.float32)
    rows = table.targets.shape[1]
    return own, slopes, np.empty((rows, HIDDEN), np.float32), np.empty(rows, np.float32)


@kernel
def _add_gradient(
    table: Table,
    queries: Array,
    weights: Weights,
    out: Weights,
    own: Array,
    slopes: Array,
    active: Array,
    errors: Array,
) -> None:
    """`slopes` takes the gradient by one person's own weights, and `active` that by the hidden units' sums."""
    rows = table.targets.shape[1]
    for place, query in enumerate(queries):
        first = query * rows
        coming = queries[min(place + 1, len(queries) - 1)] * rows
        weights_for(weights, table.traits, query, own)
        forward(weights, own, table.inputs, first, rows, active, errors)
        _softmax_errors(table, query, errors)
        _weighted_sum(table.inputs, first, errors, slopes, LINEAR)
        _weighted_sum(active, 0, errors, slopes, OUTPUT)
        for row in range(rows):
            for unit in range(HIDDEN):
                active[row, unit] = errors[row] * own[OUTPUT, unit] * (active[row, unit] > 0)
            errors[row] = 1
            prefetch(table.inputs, coming + row)
        _weighted_sum(active, 0, errors, slopes, BIAS)
        _add_outer(table.traits, query, slopes, LINEAR, out.linear)
        _add_outer(table.traits, query, slopes, BIAS, out.bias)
        _add_outer(table.traits, query, slopes, OUTPUT, out.output)
        _add_products(table.inputs, first, weights.used, active, out.hidden)


@subroutine
def _softmax_errors(table: Table, query: int, logits: Array) -> None:
    """Replaces the logits by the loss's slope in them."""
    highest = np.float32(-np.inf)
    odds = np.float32(0)
    mass = np.float32(0)
    for row in range(len(logits)):
        logits[row] += table.offsets[query, row]
        highest = max(highest, logits[row])
    for row in range(len(logits)):
        logits[row] = np.exp(max(logits[row] - highest, np.float32(-40)))
        odds += logits[row]
        mass += table.targets[query, row]
    for row in range(len(logits)):
        logits[row] = logits[row] * mass / odds - table.targets[query, row]


@subroutine
def _weighted_sum(matrix: Array, first: int, weights: Array, out: Array, part: int) -> None:
    for column in range(0, matrix.shape[1], LANES):
        summed = splat(0)
        for row in range(len(weights)):
            summed += load(matrix, first + row, column) * weights[row]
        store(out, part, column, summed)


@subroutine
def _add_outer(traits: Array, query: int, slopes: Array, part: int, out: Array) -> None:
    for trait in range(len(out)):
        for column in range(0, out.shape[1], LANES):
            store(out, trait, column, load(out, trait, column) + load(slopes, part, column) * traits[query, trait])


@subroutine
def _add_products(inputs: Array, first: int, used: Array, slopes: Array, out: Array) -> None:
    """out += inputsᵀ slopes, for the inputs that are used."""
    for place in range(0, len(used), 2):
        lower = used[min(place + 1, len(used) - 1)]
        add_to_two_rows(out, used[place], lower, inputs, first, True, range(len(slopes)), slopes)
