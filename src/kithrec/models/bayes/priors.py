"""The centre of each user's or item's prior: a linear map of what is known of them apart from their ratings' values."""

from typing import TypeAlias

import numpy as np

from kithrec.core.autoencoder import Encoder
from kithrec.core.scorer import People
from kithrec.data.arrays import distinct_keys, pair_keys
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows, spans_of
from kithrec.data.side import Side
from kithrec.kernels.gibbs import draw_map, subtract_strip
from kithrec.kernels.jit import Array
from kithrec.kernels.lanes import LANES, aligned_zeros
from kithrec.models.bayes.evidence import MAP

Inputs: TypeAlias = dict[str, Rows]  # Each has a row for each user or item, with a "value".

FROM_HISTORY = ("met", "activity")  # The inputs that are unknown, and not empty, for a row with no history.
LINKS = ("trusts", "trusters")
CONSTANT = Rows(np.array([[0, 1]]), np.zeros(1, np.int32), {"value": np.ones(1, np.float32)})
NEXT = np.arange(2, dtype=np.int32)  # Added to a column, gives each number and the next.
OCTAVES = 32  # Doublings of a row's count that activity tells apart: all that there can be.
COLD_ROUNDS = 8  # Of coordinate descent on the map for rows with no history.
NEW_SHARE = 0.05  # Of coming ratings, those that go to newcomers.


def distinct(history: Rows) -> Rows:
    """Whom or what each row met, once each."""
    rows = history.only().packed()
    falls = (rows.index[1:] <= rows.index[:-1]).nonzero()[0] + 1
    if not len(falls) or (len(rows) > 1 and (rows.spans[np.searchsorted(rows.spans[:, 1], falls), 1] == falls).all()):
        return rows
    keys = distinct_keys(pair_keys(rows.owners(), rows.index))
    return Rows(spans_of(np.bincount(keys >> 32, minlength=len(rows))), keys.astype(np.int32))


def user_inputs(people: People, met: Rows, encoder: Encoder | None) -> Inputs:
    features = encoder.extended(people.features) if encoder else people.features
    return item_inputs(features, met) | {"trusts": _as_set(people.trusts), "trusters": _as_set(people.trusters)}


def item_inputs(features: Rows, met: Rows) -> Inputs:
    """Activity is a broken line over the octaves of the count: each row has the two knots around its own."""
    count = len(met)
    octaves = np.log2(np.maximum(met.sizes, 1, dtype=np.float32))
    knots = (octaves.astype(np.int32)[:, None] + NEXT).ravel()
    weights = 1 - np.abs(octaves.repeat(2) - knots.astype(np.float32))
    return {
        "constant": CONSTANT.select(np.zeros(count, np.int32)),
        "activity": Rows(2 * (np.arange(count)[:, None] + NEXT), knots, {"value": weights}),
        "features": features,
        "met": _as_set(met),
    }


def set_scales(rows: Rows) -> Array:
    return np.maximum(rows.sizes, 1, dtype=np.float32) ** -0.5


def _as_set(rows: Rows) -> Rows:
    """Packed, with each entry's weight, if it has one, over the root of the row's size as its "value"."""
    if not len(rows.index) or not np.count_nonzero(sizes := rows.sizes):
        return Rows.empty(len(rows), value=np.float32)
    rows = rows.packed()
    values = set_scales(rows).repeat(sizes)
    return Rows(rows.spans, rows.index, {"value": values * rows["weight"] if "weight" in rows else values})


def feature_groups(side: Side) -> Array:
    """The features of one column share a precision, and so do all flags."""
    columns = [-1 if encoding.kind == "flag" else place for place, encoding in enumerate(side.encodings)]
    return np.unique(columns, return_inverse=True)[1][side.feature_groups].astype(np.int32)


def input_groups(data: Dataset, encoder: Encoder | None) -> list[dict[str, Array]]:
    """For the users and the items: each input, and the group of each of its columns."""
    sides = []
    for side, others in ((data.users, data.items), (data.items, data.users)):
        widths = {"constant": 1, "activity": OCTAVES + 1, "met": len(others)}
        features = feature_groups(side)
        if side is data.users:
            widths |= dict.fromkeys(LINKS if len(data.trusts.index) else (), len(side))
            if encoder:
                features = np.pad(features, (0, len(encoder.centre)), constant_values=features.max() + 1)
        sides.append({name: np.zeros(width, np.int32) for name, width in widths.items()} | {"features": features})
    return sides


class _Weights:
    """One input's part of a map, strip by strip."""

    CHANGING = ("precision", "draws", "average")

    def __init__(self, columns: Rows, groups: Array, strips: int) -> None:
        # A column that only one row has is just more noise for that row.
        self.count = len(columns)
        self.kept = np.flatnonzero(columns.sizes > 1)
        self.design = columns.spans[self.kept], columns.index, columns["value"], groups[self.kept]
        self.precision = np.full((strips, groups.max(initial=0) + 1, LANES), MAP.start, np.float32)
        self.draws, self.average = np.zeros((2, strips, len(self.kept), LANES), np.float32)

    def fitted(self) -> Array:
        weights = np.zeros((self.count, LANES * len(self.average)), np.float32)
        weights[self.kept] = np.hstack(list(self.average))
        return weights


class Regression:
    """Regresses vectors on inputs. Dimensions are independent, so each strip of eight can have its own thread."""

    CHANGING = ("parts",)

    def __init__(self, columns: Inputs, groups: dict[str, Array], count: int, width: int) -> None:
        """`columns` are the inputs of `count` rows, transposed."""
        self.parts = {name: _Weights(rows, groups[name], width // LANES) for name, rows in columns.items()}
        self.errors = [aligned_zeros(count, LANES) for _ in range(width // LANES)]

    def draw(self, strip: int, vectors: Array, centres: Array, noise: Array, key: int, rate: float) -> None:
        """Draws one strip of the map, and moves the centres with it."""
        first = strip * LANES
        errors = self.errors[strip]
        subtract_strip(vectors, first, centres, first, errors, 0)
        for place, part in enumerate(self.parts.values(), 1):
            if len(part.kept):
                precision = part.precision[strip]
                evidence = np.zeros((2, *precision.shape), np.float32)
                moves = (noise[None, first : first + LANES], key * place % 2**63, rate)
                draw_map(*part.design, precision, *moves, errors, part.draws[strip], part.average[strip], *evidence)
                precision[:] = MAP.learned(*evidence)
        subtract_strip(vectors, first, errors, 0, centres, first)

    def fitted(self) -> dict[str, Array]:
        return {name: part.fitted() for name, part in self.parts.items()}


def scaled(columns: Rows, scales: Array) -> Rows:
    """A transposed input, with each row's values multiplied by its scale."""
    values = scales.astype(np.float32, copy=False).take(columns.index)
    return columns.only(value=values * columns["value"] if "value" in columns else values)


def newcomer_shares(counts: Array) -> Array:
    """How far each row stands for those that have no rating yet.

    The next rating of such a row comes from the long tail, which the rows with one rating stand for (Good-Turing),
    or from a true newcomer, which may turn out as popular as any.
    """
    return (counts == 1) + NEW_SHARE * counts


def cold_map(columns: Inputs, groups: dict[str, Array], vectors: Array, counts: Array) -> dict[str, Array]:
    """The map for rows with no history, from their features and links alone."""
    shares = newcomer_shares(counts)
    scales = np.sqrt(shares * shares.sum() / np.sum(shares**2))
    columns = {name: scaled(rows, scales) for name, rows in columns.items() if name not in FROM_HISTORY}
    regression = Regression(columns, groups, len(vectors), vectors.shape[1])
    targets = vectors * scales.astype(np.float32)[:, None]
    centres = np.zeros_like(targets)
    noise = np.empty(vectors.shape[1], np.float32)
    for _ in range(COLD_ROUNDS):
        errors = targets - centres
        noise[:] = np.sum(scales**2) / (np.einsum("ij,ij->j", errors, errors) + 1e-3)
        for strip in range(len(regression.errors)):
            regression.draw(strip, targets, centres, noise, 0, 1.0)
    return regression.fitted()


def mapped(weights: dict[str, Array], inputs: Inputs) -> dict[str, Array]:
    """What each input adds to the centres."""
    return {name: inputs[name].times("value", matrix) for name, matrix in weights.items()}
