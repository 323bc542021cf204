"""The ranker's weights: a linear part and one small hidden layer, both of which shift with the person's traits.

    logit = (pL)·x + (pV)·max(0, xW + pB)

x holds each of the signals' columns twice, and p the traits, of which the first is always 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kithrec.data import validate
from kithrec.data.arrays import rows_of
from kithrec.kernels.jit import Array, helper, kernel, subroutine
from kithrec.kernels.lanes import LANES, cell, larger, load, root, splat, store, total, whole_lanes
from kithrec.kernels.structs import struct
from kithrec.models.ensemble.tally import ONE, ZERO

HIDDEN = 4 * LANES
MAX_RELATIVE = 2
UNLIMITED = 1e30
LINEAR, BIAS, OUTPUT = range(3)  # The rows of one person's weights.


@struct
class Weights(NamedTuple):
    """L, B, V and W. Only the inputs that are `used` reach the hidden layer."""

    linear: Array
    bias: Array
    output: Array
    hidden: Array
    used: Array


@dataclass
class Network:
    """Weights are kept by name, so that one which a file lacks is 0. The last axis of 2 is for the two inputs."""

    columns: list[str]
    traits: list[str]
    scales: Array  # Columns × 2: 1 over its usual size, and the largest size that the weights are good for.
    usual: Array  # Columns × 2: the inputs of an ordinary candidate.
    linear: Array  # Columns × 2 × traits.
    hidden: Array  # Columns × 2 × units.
    bias: Array  # Traits × units, like `output`.
    output: Array

    @classmethod
    def of_priors(cls, columns: Sequence[str], traits: Sequence[str], priors: Array) -> "Network":
        linear = np.zeros((len(columns), 2, len(traits)), np.float32)
        linear[:, :, 0] = priors
        hidden = np.zeros((len(columns), 2, HIDDEN), np.float32)
        bias, output = np.zeros((2, len(traits), HIDDEN), np.float32)
        scales = np.tile(np.array([1, UNLIMITED], np.float32), (len(columns), 1))
        usual = np.zeros((len(columns), 2), np.float32)
        return cls(list(columns), list(traits), scales, usual, linear, hidden, bias, output)

    def check(self) -> None:
        blank = self.of_priors(self.columns, self.traits, np.zeros(2))
        validate.holds(all(np.shape(getattr(self, name)) == np.shape(each) for name, each in vars(blank).items()))

    def aligned(self, columns: Sequence[str], traits: Sequence[str]) -> tuple[Array, Array, Weights]:
        """The scales, the usual inputs and the weights, for these columns and traits in whole lanes."""
        padding = [""] * (whole_lanes(len(columns)) - len(columns))
        by_column, by_trait = _places(self.columns, [*columns, *padding]), _places(self.traits, traits)

        def by_input(array: Array) -> Array:
            return np.concatenate(rows_of(array, by_column).swapaxes(0, 1), dtype=np.float32)

        hidden = by_input(self.hidden)
        linear = rows_of(np.ascontiguousarray(by_input(self.linear).T), by_trait)
        bias, output = (rows_of(each, by_trait).astype(np.float32) for each in (self.bias, self.output))
        weights = Weights(linear, bias, output, np.ascontiguousarray(hidden), np.flatnonzero(hidden.any(axis=1)))
        return by_input(self.scales).reshape(2, -1), by_input(self.usual), weights


def contributions(weights: Weights, traits: Array, origin: Array, inputs: Array) -> Array:
    """What each input adds to each row's logit, over `origin`. They add up to the difference exactly.

    They are the gradient's integral along the line from there, which a single hidden layer has in closed form.
    """
    traits = traits.astype(np.float64)
    start = origin @ weights.hidden + traits @ weights.bias
    end = inputs @ weights.hidden + traits @ weights.bias
    rise = (np.maximum(end, 0) - np.maximum(start, 0)) / np.where(end == start, 1, end - start)
    slopes = np.where(end == start, end > 0, rise)
    return (inputs - origin) * (traits @ weights.linear + (slopes * (traits @ weights.output)) @ weights.hidden.T)


def _places(known: list[str], names: Sequence[str]) -> Array:
    return np.array([known.index(name) if name in known else -1 for name in names], np.int64)


@helper
def _clipped(lanes: Any, limits: Any) -> Any:
    return larger(ZERO - larger(ZERO - lanes, ZERO - limits), ZERO - limits)


@helper
def to_inputs(values: Array, row: int, best: Array, person: int, scales: Array, inputs: Array) -> None:
    """Each value twice: on a nearly logarithmic scale, ±8 (⁸√(1 + |x|) − 1), and relative to the person's best."""
    width = scales.shape[1]
    for column in range(0, width, LANES):
        value = load(values, row, column)
        scaled = _clipped(value, load(scales, 1, column)) * load(scales, 0, column)
        square = root(ONE + larger(scaled, ZERO - scaled))
        fourth = root(square)
        store(inputs, row, column, scaled * 8 / ((ONE + square) * (ONE + fourth) * (ONE + root(fourth))))
        store(inputs, row, width + column, _clipped(value * load(best, person, column), splat(MAX_RELATIVE)))


@kernel
def inputs_of(values: Array, rows_each: int, best: Array, scales: Array, inputs: Array) -> None:
    for row in range(len(values)):
        to_inputs(values, row, best, row // rows_each, scales, inputs)


@subroutine
def _mix(traits: Array, row: int, matrix: Array, own: Array, part: int) -> None:
    for column in range(0, matrix.shape[1], LANES):
        mixed = splat(0)
        for trait in range(traits.shape[1]):
            mixed += load(matrix, trait, column) * cell(traits, row, trait)
        store(own, part, column, mixed)


@subroutine
def weights_for(weights: Weights, traits: Array, row: int, own: Array) -> None:
    """Fills `own` with pL, pB and pV."""
    _mix(traits, row, weights.linear, own, LINEAR)
    _mix(traits, row, weights.bias, own, BIAS)
    _mix(traits, row, weights.output, own, OUTPUT)


@helper
def add_to_two_rows(
    out: Array, upper: int, lower: int, inputs: Array, first: int, transposed: bool, terms: Any, right: Array
) -> None:
    """out[row] += Σ X[row, term] right[term], where X is inputs[first:] or its transpose. The rows may be the same.

    They are HIDDEN wide, and go together so that eight sums are under way at a time.
    """
    a = load(out, upper, 0)
    b = load(out, upper, 8)
    c = load(out, upper, 16)
    d = load(out, upper, 24)
    e = load(out, lower, 0)
    f = load(out, lower, 8)
    g = load(out, lower, 16)
    h = load(out, lower, 24)
    for term in terms:
        x = cell(inputs, first + term, upper) if transposed else cell(inputs, first + upper, term)
        y = cell(inputs, first + term, lower) if transposed else cell(inputs, first + lower, term)
        a += load(right, term, 0) * x
        e += load(right, term, 0) * y
        b += load(right, term, 8) * x
        f += load(right, term, 8) * y
        c += load(right, term, 16) * x
        g += load(right, term, 16) * y
        d += load(right, term, 24) * x
        h += load(right, term, 24) * y
    for place, (above, below) in enumerate(((a, e), (b, f), (c, g), (d, h))):
        store(out, lower, place * LANES, below)
        store(out, upper, place * LANES, above)


@subroutine
def forward(weights: Weights, own: Array, inputs: Array, first: int, count: int, active: Array, logits: Array) -> None:
    """Fills `logits` and the hidden units, for so many rows of inputs from `first` on."""
    zero = splat(0)
    for row in range(count):
        for unit in range(0, HIDDEN, LANES):
            store(active, row, unit, load(own, BIAS, unit))
    for upper in range(0, count, 2):
        add_to_two_rows(active, upper, min(upper + 1, count - 1), inputs, first, False, weights.used, weights.hidden)
    for row in range(count):
        logit = zero
        for column in range(0, weights.linear.shape[1], LANES):
            logit += load(inputs, first + row, column) * load(own, LINEAR, column)
        for unit in range(0, HIDDEN, LANES):
            store(active, row, unit, larger(load(active, row, unit), zero))
            logit += load(active, row, unit) * load(own, OUTPUT, unit)
        logits[row] = total(logit)
