"""The default model: lists from a learned blend of taste, friends, content and time."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from kithrec.data.dataset import Dataset
from kithrec.models.audience import Id, OneOrMany, Visitor, audience, one_person
from kithrec.models.base import Model
from kithrec.models.bayes import Bayes, Posterior
from kithrec.models.ensemble import readouts
from kithrec.models.ensemble.blend import Blend
from kithrec.models.ensemble.examples import Examples, examples_of
from kithrec.models.ensemble.holdout import forecasts, rehearsals
from kithrec.models.ensemble.network import Network
from kithrec.models.ensemble.sources import Recipe, Sources
from kithrec.models.ensemble.training import FEWEST_ANSWERS, train
from kithrec.models.settings import setting
from kithrec.models.streams import Pairing, Streams, StreamSettings
from kithrec.progress import track

MOST_STEPS = 1000


@dataclass(frozen=True)
class EnsembleSettings(StreamSettings):
    rank: int | None = setting(None, "The length of the ALS vectors. By default, up to 128.", 1, 1024)
    ease_items: int | None = setting(None, "How many of the most liked items EASE covers. By default, up to 8,000.", 1)
    questions: int = setting(10_000, "How many held-out lists the blend learns from. 0 keeps its prior weights.", 0)
    new_every: int = setting(8, "Every so many places, a list may hold a new item that suits. 0 for never.", 0, 40)
    rater: bool = setting(True, "Whether to fit bayes too, which predicts ratings. Lists do not need it.")


class Ensemble(Model[EnsembleSettings]):
    """Ranks by a blend of own taste, friends, content, context and time, and predicts ratings with `bayes`.

    Score: w·x + v·max(0, Wx), where x holds some fifty signals of the user and the item. Loss: the cross-entropy of a
    softmax over each user's candidates, on likes held out from the training data, shrunk toward prior weights.
    An unknown user is served from the items, friends and attributes that they bring, or else by what is liked and
    trending. A new item is placed by its features, and an unknown one scores below all others.
    """

    name = "ensemble"
    Settings = EnsembleSettings
    Fitted = Blend
    search_space: ClassVar = {"rank": (32, 64, 128), "ease_items": (1000, 3000, 6000)}

    scorer: Blend

    def learn(self, data: Dataset) -> Blend:
        settings, report, random = self.settings, self.report, np.random.default_rng(self.seed)
        repeats = bool(data.actions) or len(Pairing.of(data.history).firsts) < len(data.history.index)
        streams = Streams.learn(data, settings, report)
        recipe = Recipe(streams, repeats, settings.rank, settings.ease_items, settings.new_every, self.seed)
        parts: list[Examples] = []
        for rehearsal in track(rehearsals(data, settings.questions, random), "Rehearsing"):
            parts += examples_of(Sources.of(rehearsal.data, recipe), rehearsal, random)
        network, repeating, ndcg = Network.prior(), None, None
        if parts:
            # What holds across one cut in time holds less well across the next, so the hidden layer then counts less.
            examples, trust = Examples.joined(parts), 0.4 if forecasts(data) else 0.8
            steps = min(MOST_STEPS, 150 + len(data.history.index) // 100)
            network, ndcg = train(examples, False, trust, steps, random)
            if np.count_nonzero(examples.gains[examples.seen]) >= FEWEST_ANSWERS:
                repeating, _ = train(examples, True, trust, steps, random)
                report.note("People come back to items, so lists that keep seen items have weights of their own.")
        self._tell(data, network, ndcg, sum(len(part.sizes) for part in parts))
        return Blend(Sources.of(data, recipe), network, repeating, self._rater(data))

    def shares(self) -> pl.DataFrame:
        """What the fit learned: each source's share in ordering the lists of new, light and heavy users."""
        with self.serving() as data:
            return readouts.shares(data, self.scorer)

    def affinity(self, users: OneOrMany | Visitor) -> pl.DataFrame:
        """Σ weight(action) × 2^(−age / half-life) for each of the users' items, highest first."""
        with self.serving() as data:
            return readouts.affinity(data, self.scorer.signals.recipe.streams, *audience(data, users))

    def tendency(self, user: Id | Visitor, periods: int = 12) -> pl.DataFrame:
        """The user's affinity at so many moments up to now: for each item feature, or else for each item."""
        with self.serving() as data:
            return readouts.tendency(data, self.scorer.signals.recipe.streams, *one_person(data, user), periods)

    def _tell(self, data: Dataset, network: Network, ndcg: float | None, questions: int) -> None:
        held = "the latest rows" if forecasts(data) else "random rows"
        if network.output.any():
            self.report.chosen["held out"] = held
            self.report.note(f"The blend was fitted to {questions:,} lists, with {held} held out.")
        else:
            self.report.note("Too few likes were held out to learn from, so the blend keeps its prior weights.")
        if ndcg is not None:
            self.report.validation["ndcg"] = ndcg

    def _rater(self, data: Dataset) -> Posterior | None:
        if not (self.settings.rater and data.rated and np.isfinite(data.history["rating"]).any()):
            return None
        bayes = Bayes(seed=self.seed)
        posterior = bayes.learn(data)
        self.report.chosen |= {f"bayes {name}": value for name, value in bayes.report.chosen.items()}
        self.report.validation |= bayes.report.validation
        self.report.curves |= bayes.report.curves
        self.report.notes += bayes.report.notes
        return posterior
