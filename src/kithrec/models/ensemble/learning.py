"""Learns the ranker's weights from validation folds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from kithrec.data.arrays import pair_keys
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array
from kithrec.kernels.lanes import whole_lanes
from kithrec.kernels.runner import each
from kithrec.models.ensemble.folds import TimeProfile, fold_count, fold_of
from kithrec.models.ensemble.network import Network
from kithrec.models.ensemble.passes import Signals
from kithrec.models.ensemble.queries import FAR_FUTURE, FEW_LIKES, NEXT_STEPS, RANDOM_PAIRS, Queries
from kithrec.models.ensemble.scoring import Samples
from kithrec.models.ensemble.shared.state import FANS, Config
from kithrec.models.ensemble.signal import columns_of
from kithrec.models.ensemble.signals import SIGNALS
from kithrec.models.ensemble.training import FORECASTING, MIN_POSITIVES, STEPPING, USUAL, Examples, train
from kithrec.models.ensemble.views import sparse_view
from kithrec.progress import track
from kithrec.storage.checkpoints import side_by_side

BATCH = 2048
SAMPLED = 56  # Candidates of each query.
VALIDATING = 7  # One user in so many.
VALIDATED = (FAR_FUTURE, RANDOM_PAIRS, NEXT_STEPS)  # The kinds of query that the validation figure is of.

DISCOUNT = 1.0  # Tuned on films and music, for lists that follow from what was given at little cost in nDCG.


@dataclass
class TrainingSet:
    """What is kept of the folds. Only queries with a positive on their shortlist are among the examples."""

    prior: Network | None = None  # None if there was no fold.
    user_vectors: Array | None = None  # From the fold that is most like the whole data.
    examples: list[Examples] = field(default_factory=list)
    queries: dict[str, int] = field(default_factory=dict)  # How many of each kind.
    validating: int = 0

    @classmethod
    def of(cls, data: Dataset, config: Config, profile: TimeProfile, most: int) -> "TrainingSet":
        """From about so many queries."""
        count = fold_count(data, profile) if most else 0
        works = (partial(_of_fold, data, config, profile, turn, -(-most // count)) for turn in range(count))
        whole = cls()
        for fold in side_by_side(*works):
            if not whole.prior:
                whole = fold
            elif fold.prior and fold.prior.columns == whole.prior.columns:  # Little data may lose a signal.
                whole.examples += fold.examples
                whole.queries = dict(Counter(whole.queries) + Counter(fold.queries))
                whole.validating += fold.validating
        return whole


@dataclass
class Learned:
    """Without enough positives there is no network."""

    network: Network | None = None
    repeating: Network | None = None  # For lists that keep seen items, where people do come back to them.
    ndcg: float | None = None


def learn(training: TrainingSet, profile: TimeProfile, seed: int) -> Learned:
    """It takes the examples out of the training set, so that they are never held twice."""
    learned = Learned()
    if not (prior := training.prior):
        return learned
    examples = Examples.joined(training.examples)
    training.examples.clear()
    comes_back = np.count_nonzero(examples.gains[examples.seen]) >= MIN_POSITIVES
    regime = FORECASTING if profile.forecast else STEPPING if profile.ordered else USUAL
    by_name = columns_of(SIGNALS)
    columns = [by_name[name] for name in prior.columns]

    def trained(keep_seen: bool) -> tuple[Network, float] | None:
        return train(examples, columns, prior, keep_seen, regime, np.random.default_rng((seed, keep_seen)))

    usual, *repeating = each(trained, [False, True] if comes_back else [False])
    if usual:
        learned.network, total = usual
        learned.ndcg = total / training.validating if training.validating else None
    if repeating and repeating[0]:
        learned.repeating, _ = repeating[0]
    return learned


def _of_fold(data: Dataset, config: Config, profile: TimeProfile, turn: int, most: int) -> TrainingSet:
    fold = fold_of(data, profile, turn, most, config.seed)
    if not fold.queries or not len(fold.known.history.index):
        return TrainingSet()
    signals = Signals.of(fold.known, config)
    random = np.random.default_rng((config.seed, turn))
    training = TrainingSet(signals.prior(), signals.shared.factors.users)
    for queries in track(fold.queries, "Asking held-out queries"):
        training.queries[queries.kind] = len(queries.people)
        for examples in _examples(fold.known, signals, queries, random):
            training.validating += int(examples.validating.sum())
            training.examples.append(examples.select(np.flatnonzero(examples.gains.any(axis=1))))
    return training


def _examples(data: Dataset, signals: Signals, queries: Queries, random: np.random.Generator) -> Iterator[Examples]:
    network = signals.aligned(signals.prior())
    width = whole_lanes(len(signals.columns))
    for start in range(0, len(queries.people), BATCH):
        batch = queries.select(np.arange(start, min(start + BATCH, len(queries.people))))
        positives = batch.positives
        shape = (len(batch.people), SAMPLED)
        gains = _discounted(batch, signals.shared.counts[:, FANS]) if batch.kind == FEW_LIKES else positives.value
        order = np.lexsort((random.random(len(gains)), positives.owners()))  # Only the first are kept.
        samples = Samples(
            positives=sparse_view(Rows(positives.spans, positives.index[order], {"value": gains[order]})),
            draws=random.random(len(batch.people)),
            values=np.zeros((shape[0] * SAMPLED, width), np.float32),
            best=np.empty((shape[0], width), np.float32),
            gains=np.zeros(shape, np.float32),
            chances=np.zeros(shape, np.float32),
            seen=np.zeros(shape, bool),
        )
        traits = signals.run(data, network, batch.people, batch.contexts, samples=samples).traits
        counts = np.column_stack((_unseen(data, batch).sizes, positives.sizes))
        validating = (batch.people.users % VALIDATING == 0) & (counts[:, 0] > 0) & (batch.kind in VALIDATED)
        values = samples.values.reshape(*shape, width)
        yield Examples(values, samples.best, traits, samples.gains, samples.chances, samples.seen, counts, validating)


def _discounted(queries: Queries, fans: Array) -> Array:
    """The gains, less for a positive that is far more popular than what the person brought.

    Plain accuracy rewards giving every newcomer the same bestsellers, also one who came for jazz.
    """
    brought = queries.people.history.packed()
    usual = np.exp(np.bincount(brought.owners(), np.log1p(fans[brought.index])) / brought.sizes)
    positives = queries.positives
    discounts = (1 + fans[positives.index] / usual.repeat(positives.sizes)) ** -DISCOUNT
    return (positives.value * discounts * 2**DISCOUNT).astype(np.float32)


def _unseen(data: Dataset, queries: Queries) -> Rows:
    history = queries.people.history.packed()
    positives = queries.positives
    seen = pair_keys(history.owners(), history.index)[data.is_seen(history)]
    wanted = pair_keys(positives.owners(), positives.index)
    return positives.filter(np.append(seen, -1)[seen.searchsorted(wanted)] != wanted)
