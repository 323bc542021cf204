"""The default model: lists from a learned blend of taste, friends, content and time."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from kithrec.core.model import Model
from kithrec.core.people import Visitor, one_person, people_of
from kithrec.core.query import Id, OneOrMany
from kithrec.core.settings import setting, takes
from kithrec.core.streams import Pairing, Streams, StreamSettings
from kithrec.data.dataset import Dataset
from kithrec.models.bayes import MAX_SAMPLED, SAMPLED, Bayes
from kithrec.models.ensemble import diagnostics
from kithrec.models.ensemble.folds import STEPPING_QUERIES, TimeProfile
from kithrec.models.ensemble.learning import Learned, TrainingSet, learn
from kithrec.models.ensemble.overlap import overlapped
from kithrec.models.ensemble.passes import Signals, compile_ahead
from kithrec.models.ensemble.ranker import NO_RANKER, Blend, Ranker
from kithrec.models.ensemble.shared.factors import MAX_RANK
from kithrec.models.ensemble.shared.histories import event_depth
from kithrec.models.ensemble.shared.state import Config
from kithrec.models.ensemble.signals import SIGNALS
from kithrec.progress import log
from kithrec.storage.checkpoints import stage


@dataclass(frozen=True, kw_only=True)
class EnsembleSettings(StreamSettings):
    rank: int | None = setting(None, "The length of the ALS vectors. By default, up to 128.", 1, 1024)
    ease_items: int | None = setting(None, "How many of the most liked items get item weights. By default, all.", 1)
    questions: int | None = setting(None, "How many held-out lists the ranker learns from. 0 keeps its priors.", 0)
    new_every: int = setting(8, "Every so many places, a list may hold a new item that suits. 0 for never.", 0, 40)
    rater: bool = setting(True, "Whether to fit bayes too, which predicts ratings. Lists do not need it.")
    sampled: int = setting(MAX_SAMPLED, f"For bayes. {SAMPLED}", 1)


class Ensemble(Model[EnsembleSettings]):
    """Ranks by a learned blend of taste, order, friends, content, context and time. Predicts ratings with `bayes`.

    Score: the log of the item's share in a softmax over the person's candidates, with the logit
    (pL)·x + (pV)·max(0, xW + pB), where x holds the signals and p the person's traits. Loss: that softmax's
    cross-entropy on likes held out from the training data, shrunk toward prior weights. An unknown user is served
    from the items, friends and attributes that they bring, or else by what is liked and trending. A new item is
    placed by its words, features and embedding, and an unknown one scores below all others.
    """

    name = "ensemble"
    Settings = EnsembleSettings
    Fitted = Blend
    search_space: ClassVar = {"rank": (32, 64, 128), "questions": (5000, 10_000, 20_000)}

    scorer: Blend

    @takes(Settings)
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)

    def _memory(self, data: Dataset) -> float:
        rows = len(data.history.index)
        links = len(data.trusts.index)
        items = len(data.items)
        vectors = 8 * (self.settings.rank or MAX_RANK) * len(data.users)
        shared = 45 * rows + 30 * links + 100 * items + vectors
        queries = STEPPING_QUERIES if self.settings.questions is None else self.settings.questions
        examples = 40_000 * min(queries, rows)
        ranker = shared + examples + sum(kind.memory(data) for kind in SIGNALS)
        return max(ranker, rater._memory(data) if (rater := self._bayes(data)) else 0)

    def _learn(self, data: Dataset) -> Blend:
        compile_ahead()
        streams = Streams.learn(data, self.settings, self.report)
        bayes = self._bayes(data)
        rater, ranker = overlapped(
            data,
            lambda: bayes._learn(data) if bayes else None,  # First, because it needs more room than it keeps.
            lambda: self._learn_ranker(data, streams),
        )
        if bayes:
            self.report.chosen |= {f"bayes {name}": value for name, value in bayes.report.chosen.items()}
            self.report.validation |= bayes.report.validation
            self.report.curves |= bayes.report.curves
            self.report.notes += bayes.report.notes
        return Blend(rater, ranker)

    def _complete(self) -> None:
        if self.scorer.ranker is NO_RANKER:
            log.warning("Learning this older model's lists again from its own rows. Saving it keeps them.")
            learner = self.unfitted()  # The report stays that of the fit.
            self.scorer.ranker = learner._learn_ranker(
                self.data, Streams.learn(self.data, self.settings, learner.report)
            )

    def _learn_ranker(self, data: Dataset, streams: Streams) -> Ranker:
        settings = self.settings
        profile = TimeProfile.of(data)
        repeats = bool(data.actions) or len(Pairing.of(data.history).firsts) < len(data.history.index)
        depth = event_depth(data) if repeats or data.timed or "session" in data.history else 0
        given = {name: getattr(settings, name) for name in ("rank", "ease_items", "new_every")}
        config = Config(streams, repeats, depth, profile.pace, profile.forecast, seed=self.seed, **given)
        queries = profile.queries if settings.questions is None else settings.questions
        training = stage(TrainingSet, TrainingSet.of, data, config, profile, queries)
        learned, signals = overlapped(
            data,
            lambda: learn(training, profile, self.seed),
            lambda: stage(Signals, Signals.of, data, config, training.user_vectors),
        )
        self._tell(learned, training.queries, profile)
        return Ranker(signals, learned.network or signals.prior(), learned.repeating)

    def shares(self) -> pl.DataFrame:
        """What the fit learned: each source's share in ordering the lists of new, light and heavy users.

        Returns:
            `source`, and those of `new`, `light` and `heavy` that the model has users of. Each adds up to 1.

        Example:
            model.shares().filter(source="friends")
        """
        with self._reading() as data:
            return diagnostics.shares(data, self.scorer.ranker)

    def affinity(self, users: OneOrMany | Visitor) -> pl.DataFrame:
        """Σ weight(action) × 2^(−age / half-life) for each of the users' items, highest first.

        Returns:
            `user`, `item` and `affinity`, and the items' titles. An unknown user has no rows.

        Example:
            model.affinity(["anna", "chen"])
        """
        with self._reading() as data:
            return diagnostics.affinity(data, self._streams, *people_of(data, users))

    def tendency(self, user: Id | Visitor, periods: int = 12) -> pl.DataFrame:
        """The user's affinity at so many moments up to now: for each item feature, or else for each item.

        Returns:
            `user`, `time`, `feature` or `item`, and `affinity`.

        Raises:
            InputError: The interactions have no times.

        Example:
            model.tendency("anna", periods=6)
        """
        with self._reading() as data:
            return diagnostics.tendency(data, self._streams, *one_person(data, user), periods)

    @property
    def _streams(self) -> Streams:
        return self.scorer.ranker.signals.shared.config.streams

    def _tell(self, learned: Learned, queries: dict[str, int], profile: TimeProfile) -> None:
        if learned.repeating:
            self.report.note("People come back to items, so lists that keep seen items have weights of their own.")
        if learned.network:
            self.report.chosen["held out"] = "the latest rows" if profile.forecast or profile.ordered else "random rows"
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in queries.items())
            self.report.note(f"The ranker was trained on held-out rows: {kinds}.")
        else:
            self.report.note("Too few likes were held out to learn from, so the ranker keeps its prior weights.")
        if learned.ndcg is not None:
            self.report.validation["ndcg"] = learned.ndcg

    def _bayes(self, data: Dataset) -> Bayes | None:
        wanted = self.settings.rater and data.rated and np.isfinite(data.history["rating"]).any()
        return Bayes(seed=self.seed, sampled=self.settings.sampled) if wanted else None
