"""The ranker's mathematics, against finite differences and plain NumPy."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import kithrec as kr
from kithrec.core.scorer import People
from kithrec.data.rows import Rows
from kithrec.models.ensemble import training
from kithrec.models.ensemble.folds import TimeProfile, fold_of
from kithrec.models.ensemble.network import inputs_of
from kithrec.models.ensemble.queries import FAR_FUTURE, FEW_LIKES, NEXT_STEPS, NO_HISTORY, RANDOM_PAIRS
from kithrec.models.ensemble.traits import TRAITS

WORLD = kr.community(users=150, items=90, ratings=2500, links=700)


@pytest.fixture(scope="module")
def model():
    return kr.Ensemble(rater=False, rank=8, questions=1500).fit(WORLD.dataset(WORLD.ratings))


def test_the_gradient_matches_finite_differences(model):
    random, signals = np.random.default_rng(0), model.scorer.ranker.signals
    shape, width = (6, 7), signals.aligned(signals.prior()).scales.shape[1]
    values = random.normal(size=(*shape, width)) * (np.arange(width) < len(signals.columns))
    floats = [values, random.random((6, width)), random.random((6, len(TRAITS))), *random.random((2, *shape))]
    examples = training.Examples(*(each.astype(np.float32) for each in floats), *np.zeros((3, *shape), bool))
    learner = training.Learner(
        examples, ~examples.seen, list(signals.columns.values()), signals.prior(), 5000, training.USUAL
    )
    learner.add_hidden(random)
    movable = learner.gradient(table := table_of(learner, examples), np.arange(6)) != 0
    learner.flat += 0.05 * random.normal(size=len(learner.flat)) * movable
    gradient = learner.gradient(table, np.arange(6)).copy()
    start = learner.flat.astype(float)

    def loss(flat):
        ends = np.cumsum([each.size for each in learner.weights[:3]])
        parts = zip(np.split(flat, ends), learner.weights, strict=False)
        linear, bias, output, hidden = (part.reshape(like.shape) for part, like in parts)
        x, p = table.inputs.reshape(*shape, -1), table.traits[:, None]
        logits = np.sum(x * (p @ linear), axis=2) + np.sum(np.maximum(x @ hidden + p @ bias, 0) * (p @ output), axis=2)
        logits += table.offsets
        fit = np.sum(table.targets * (np.logaddexp.reduce(logits, axis=1, keepdims=True) - logits)) / 6
        change = linear[0] - learner.start
        scaling = np.sum((learner.patterns @ change) ** 2)
        penalty = training.SCALING * scaling + training.USUAL.straying * (change @ change - scaling)
        penalty += training.USUAL.shifting * np.sum(linear[1:] ** 2)
        penalty += training.NONLINEAR * (np.sum(bias[1:] ** 2) + np.sum(output**2) + np.sum(hidden**2))
        return fit + penalty / 2 / 5000

    for _ in range(5):
        step = 1e-7 * random.normal(size=len(start)) * movable
        assert (loss(start + step) - loss(start - step)) / 2 == pytest.approx(gradient @ step, rel=5e-3)


def table_of(learner, examples):
    return training.Table(learner.inputs(examples), learner.traits(examples), examples.gains, examples.chances)


def test_inputs_are_as_the_formula_says():
    values, best, scales = (np.random.default_rng(0).normal(size=(rows, 8)).astype(np.float32) for rows in (6, 2, 2))
    scales[1] = 1.5
    inputs_of(values, 3, best, scales, inputs := np.empty((6, 16), np.float32))
    scaled = np.clip(values, -1.5, 1.5) * scales[0]
    logarithmic = np.sign(scaled) * 8 * ((1 + np.abs(scaled)) ** (1 / 8) - 1)
    assert inputs == pytest.approx(np.hstack([logarithmic, np.clip(values * best.repeat(3, axis=0), -2, 2)]), abs=1e-5)


def asked_of_all(model, network):
    signals, items = model.scorer.ranker.signals, len(model.items)
    asked, person = Rows(np.array([[0, items]]), np.arange(items, dtype=np.int32)), np.array([3], np.int32)
    people, contexts = People.of(model.data, person), np.empty((1, 0), np.int32)
    return signals.run(model.data, signals.aligned(network), people, contexts, asked=asked, with_inputs=True)


def test_the_pass_scores_as_the_formula_says(model):
    network = model.scorer.ranker.network
    answers = asked_of_all(model, network)
    x, p = answers.inputs.reshape(len(model.items), 2, -1)[:, :, : len(network.columns)], answers.traits[0]
    active = np.maximum(np.einsum("ifc,cfh->ih", x, network.hidden) + p @ network.bias, 0)
    logits = np.einsum("ifc,cft,t->i", x, network.linear, p) + active @ (p @ network.output)
    assert network.output.any() and np.ptp(answers.log_odds - logits) < 1e-4
    assert np.exp(model.recommend(model.users[3], 1000)["score"].to_numpy()).sum() == pytest.approx(1, abs=0.05)


def test_weights_go_by_name_and_a_column_that_a_file_lacks_has_none(model):
    network = model.scorer.ranker.network
    by_column = ("columns", "scales", "usual", "linear", "hidden")
    lacking = replace(network, **{name: getattr(network, name)[:0:-1] for name in by_column})
    kept = (np.arange(len(network.columns)) > 0)[:, None, None]
    zeroed = replace(network, linear=network.linear * kept, hidden=network.hidden * kept)
    assert asked_of_all(model, lacking).log_odds == pytest.approx(asked_of_all(model, zeroed).log_odds, abs=1e-5)
    assert asked_of_all(model, lacking).log_odds != pytest.approx(asked_of_all(model, network).log_odds, abs=1e-3)


@pytest.mark.parametrize("timed", [False, True])
def test_a_fold_never_knows_its_positives(timed):
    data = WORLD.dataset() if timed else WORLD.dataset().without("time")
    kinds = set()
    for turn in range(3):
        fold = fold_of(data, TimeProfile.of(data), turn, 2000, 0)
        known = fold.known.history.matrix(len(data.items)).toarray()
        assert not timed or fold.known.history["time"].max() <= fold.known.now < data.now
        assert (known.sum(axis=0) == 0).sum() > (data.raters.sizes == 0).sum()
        for queries in fold.queries:
            asking, items = queries.positives.owners(), queries.positives.index
            users, brought = queries.people.users[asking], queries.people.history.matrix(len(data.items)).toarray()
            assert not known[users, items][users >= 0].any() and not brought[asking, items].any()
            kinds.add(queries.kind)
    assert kinds >= ({FAR_FUTURE, NEXT_STEPS, FEW_LIKES} if timed else {RANDOM_PAIRS, FEW_LIKES, NO_HISTORY})


def test_times_that_give_only_an_order_get_twice_the_queries():
    in_a_row = WORLD.ratings.with_columns(time=10**9 - 86_400 * pl.int_range(pl.len()).over("user"))
    tables = in_a_row, WORLD.ratings, WORLD.ratings.drop("time")
    assert [TimeProfile.of(kr.Dataset.read(rows)).queries for rows in tables] == [20_000, 10_000, 10_000]
