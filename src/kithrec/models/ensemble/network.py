"""The blend itself: a linear part, and one small hidden layer that lets weights shift with the person and the item."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kithrec.kernels.blend import layout as at
from kithrec.kernels.jit import Array

INPUTS = 2 * at.SIGNALS

# The source that each signal is credited to. The rest describe the person, and so belong to the baseline.
SOURCES = {
    "taste": (at.KIN, at.KIN_CLOSE, at.KIN_RARE, at.KIN_OF_LATE, at.KIN_LATELY, at.KIN_NOW, at.EASE, at.EASE_OF_LATE, at.ALS),
    "dislikes": (at.DISLIKED,),
    "habit": tuple(range(at.HABITS, at.SIGNALS)),
    "friends": (at.FRIENDS, at.FOLLOWERS, at.FRIENDS_ALIKE, at.FRIENDS_CLOSE, at.FRIENDS_SPARING, at.FRIENDS_LATELY, at.FRIENDS_NOW, at.CIRCLE, at.CIRCLE_ALIKE, at.CIRCLE_LATELY, at.ALS_FRIENDS),
    "content": (at.CONTENT, at.CONTENT_LIFT, at.CONTENT_OF_LATE, at.CONTENT_MATCH),
    "attributes": (at.ALS_ATTRIBUTES,),
    "context": (at.CONTEXT_ITEM, at.CONTEXT_FEATURES),
    "popularity": (at.FANS, at.LIGHT_FANS, at.CROWD, at.QUALITY, at.CONVERSION, at.LOYALTY),
    "trend": (at.TREND_SLOW, at.TREND, at.TREND_FAST, at.ITEM_AGE),
}  # fmt: skip

# Where training starts, what it is shrunk toward, and all there is for a source that the data cannot speak of.
PRIOR = {
    at.KIN: 0.8, at.KIN_RARE: 0.5, at.EASE: 1.0, at.ALS: 1.2, at.FRIENDS: 0.8, at.FRIENDS_ALIKE: 0.4, at.CIRCLE: 0.3,
    at.ALS_FRIENDS: 0.4, at.ALS_ATTRIBUTES: 0.4, at.CONTENT_MATCH: 0.5, at.FANS: 0.5, at.TREND: 0.5,
    at.CONTEXT_ITEM: 0.3, at.CONTEXT_FEATURES: 0.3, at.DISLIKED: -0.3,
    at.HABITS: 1.0, at.HABITS + 1: 1.0, at.HABITS + 3: 1.0, at.HABITS + 5: 1.0,
}  # fmt: skip


def both_inputs(signals: tuple[int, ...]) -> list[int]:
    return [*signals, *(at.SIGNALS + signal for signal in signals)]


@dataclass
class Network:
    """score = linear · x + output · max(0, hiddenᵀ x). One input is always 1."""

    scales: Array
    linear: Array
    hidden: Array
    output: Array
    usual: Array  # The inputs of an ordinary candidate.

    @classmethod
    def prior(cls) -> "Network":
        linear = np.zeros(INPUTS, np.float32)
        linear[at.SIGNALS + np.array(list(PRIOR))] = list(PRIOR.values())
        linear[[at.FANS, at.HABITS]] = 0.2, 0.5
        hidden, output = np.zeros((INPUTS, at.HIDDEN), np.float32), np.zeros(at.HIDDEN, np.float32)
        return cls(np.ones((1, at.SIGNALS), np.float32), linear, hidden, output, np.zeros(INPUTS, np.float32))

    @cached_property
    def arrays(self) -> at.Network:
        used = np.flatnonzero(self.hidden.any(axis=1))
        return at.Network(self.scales, used, self.linear[None], self.hidden, self.output[None])

    def parts(self, inputs: Array) -> dict[str, Array]:
        """What each source adds to each row's score, over an ordinarily popular item that nothing else speaks for.

        They are the gradient's integral along the line from there, which a single hidden layer has in closed form.
        """
        inputs, origin = inputs.astype(np.float64), inputs.astype(np.float64)
        for source, signals in SOURCES.items():
            columns = both_inputs(signals)
            origin[:, columns] = self.usual[columns] if source in ("popularity", "trend") else 0
        start, end = origin @ self.hidden, inputs @ self.hidden
        slopes = (np.maximum(end, 0) - np.maximum(start, 0)) / np.where(end == start, 1, end - start)
        slopes = np.where(end == start, end > 0, slopes)
        shares = (inputs - origin) * (self.linear + (slopes * self.output) @ self.hidden.T)
        return {source: shares[:, both_inputs(signals)].sum(axis=1) for source, signals in SOURCES.items()}
