"""Fits the network to a softmax over each question's candidates, by Adam."""

import numpy as np

from kithrec.data.rows import Rows, spans_of
from kithrec.kernels.blend import layout as at
from kithrec.kernels.jit import Array
from kithrec.models.ensemble.examples import Examples, inputs_of, ranks_within
from kithrec.models.ensemble.network import SOURCES, Network, both_inputs
from kithrec.progress import track

TOP = 10
IDEAL = np.append(1, np.cumsum(1 / np.log2(np.arange(TOP) + 2)))  # The best DCG, by the number of answers.
FEWEST_ANSWERS = 30
QUESTIONS_A_STEP = 32
EPOCHS, MOST_STEPS = 12, 1500
RATE = 0.01
SHRINKAGE = 15.0
CHECK_AT = 0.75  # The share of the steps after which the validation questions are measured, and then learned from too.

# These act only through the linear part, and only in one direction.
RAISING, LOWERING = both_inputs(SOURCES["context"]), both_inputs(SOURCES["dislikes"])


def train(examples: Examples, keep_seen: bool, random: np.random.Generator) -> tuple[Network, float | None]:
    """The network and its nDCG@10 on the validation questions. With too few answers, the prior and no figure."""
    network, rows = Network.prior(), keep_seen | ~examples.seen
    question, gains, answers = examples.questions[rows], examples.gains[rows], examples.answers[:, int(keep_seen)]
    if np.count_nonzero(gains) < FEWEST_ANSWERS:
        return network, None
    sample = np.abs(examples.signals[:: 1 + len(question) // 20_000])
    network.scales[0] = [1 / np.median(column[column > 1e-12]) if (column > 1e-12).any() else 1 for column in sample.T]
    inputs = inputs_of(examples.signals[rows], question, examples.best, network.scales)
    learner = _Learner(network, inputs, np.count_nonzero(gains), random)
    columns = {"x": learner.standardised(inputs), "offset": np.log(examples.stands_for[rows], dtype=np.float32)}
    answered = np.bincount(question, gains, len(answers)) > 0
    targets = gains / IDEAL[np.minimum(answers, TOP)][question]
    columns["target"] = (targets * answered.sum() / targets.sum()).astype(np.float32)
    table = Rows(spans_of(np.bincount(question, minlength=len(answers))), question, columns)

    steps, figure = min(MOST_STEPS, 100 + EPOCHS * answered.sum() // QUESTIONS_A_STEP), None
    checked = examples.checked & (answers > 0) & (answered & ~examples.checked).any()
    pool = np.flatnonzero(answered & ~checked)
    for step in track(range(steps), "Fitting the blend"):
        if step == int(CHECK_AT * steps) and checked.any():
            own = checked[question]
            ranks = ranks_within(question[own], learner.forward(columns["x"][own])[0])
            hits = (
                (ranks < TOP) * (gains[own] > 0) / np.log2(ranks + 2) / IDEAL[np.minimum(answers, TOP)][question[own]]
            )
            figure, pool = float(hits.sum() / checked.sum()), np.flatnonzero(answered)
        batch = table.select(random.choice(pool, min(QUESTIONS_A_STEP, len(pool)), replace=False)).packed()
        learner.step(batch, RATE * min(1, (step + 1) / 20) * (1 - step / steps))
    return learner.finished(), figure


class _Learner:
    """The weights over standardised inputs, and Adam's moments. Inputs that never vary keep their prior weight."""

    def __init__(self, network: Network, inputs: Array, answers: int, random: np.random.Generator) -> None:
        sample = inputs[:: 1 + len(inputs) // 50_000]
        self.network, self.penalty, self.steps = network, np.float32(SHRINKAGE / answers), 0
        network.usual[:] = sample.mean(axis=0, dtype=np.float64)
        spread = sample.std(axis=0, dtype=np.float64).astype(np.float32)
        self.used = np.flatnonzero(spread > 1e-4)
        self.centre, self.spread = network.usual[self.used], np.maximum(spread[self.used], 0.15)
        self.prior = network.linear[self.used] * self.spread
        raising, lowering = np.isin(self.used, RAISING), np.isin(self.used, LOWERING)
        self.free = (~raising & ~lowering)[:, None]
        self.bounds = np.where(raising, self.prior / 2, -np.inf), np.where(lowering, self.prior / 2, np.inf)
        hidden = random.normal(0, 0.5 / np.sqrt(len(self.used) + 1), (len(self.used), at.HIDDEN)) * self.free
        start = (self.prior, hidden, np.zeros(at.HIDDEN), random.normal(0, 0.05, at.HIDDEN))
        self.weights = [each.astype(np.float32) for each in start]
        self.moments = [(np.zeros_like(each), np.zeros_like(each)) for each in self.weights]

    def standardised(self, inputs: Array) -> Array:
        return (inputs.take(self.used, axis=1) - self.centre) / self.spread

    def forward(self, x: Array) -> tuple[Array, Array]:
        linear, hidden, bias, output = self.weights
        active = np.maximum(x @ hidden + bias, 0)
        return x @ linear + active @ output, active

    def gradients(self, batch: Rows) -> list[Array]:
        """Of the mean over questions of −Σ target × log softmax(score + offset), plus the penalty."""
        linear, hidden, _, output = self.weights
        x, firsts, sizes = batch["x"], batch.spans[:, 0], batch.sizes
        scores, active = self.forward(x)
        scores += batch["offset"]
        odds = np.exp(scores - np.repeat(np.maximum.reduceat(scores, firsts), sizes))
        odds *= np.repeat(np.add.reduceat(batch["target"], firsts) / np.add.reduceat(odds, firsts), sizes)
        errors = (odds - batch["target"]) / len(batch)
        inner = (active > 0) * errors[:, None]
        return [
            errors @ x + self.penalty * (linear - self.prior),
            (x.T @ inner) * output * self.free + self.penalty * hidden,
            inner.sum(axis=0) * output,
            errors @ active + self.penalty * output,
        ]

    def step(self, batch: Rows, rate: float) -> None:
        self.steps += 1
        for weights, gradient, (mean, square) in zip(self.weights, self.gradients(batch), self.moments, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            weights -= np.float32(rate) * mean / (np.sqrt(square / (1 - 0.99**self.steps)) + 1e-8)
        self.weights[0][:] = np.clip(self.weights[0], *self.bounds)

    def finished(self) -> Network:
        network, (linear, hidden, bias, output) = self.network, self.weights
        network.linear[self.used], network.hidden[self.used] = linear / self.spread, hidden / self.spread[:, None]
        network.hidden[at.SIGNALS + at.ONE] = bias - self.centre @ network.hidden[self.used]
        network.output[:] = output
        return network
