"""One list for several people, in which the member who has had the least so far counts the most."""

from dataclasses import dataclass, field

import numpy as np

from kithrec.core.rankers import ItemRanker, Ranker
from kithrec.core.reasons import names_in_words
from kithrec.core.scorer import Eligible, Lists, Reason
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array

BALLOT = 200  # How many of each member's best items take part, whatever n is, so that pages never overlap.
HALF_WORTH = 20  # The place in a member's own list at which an item is worth half of their first. Not tuned.
NEAR_THE_TOP = 30  # A reason names the members who have the item among so many of their best.


@dataclass
class GroupRanker(Ranker):
    """Fills places as the Sainte-Laguë method fills seats.

    An item at place p of a member's own list is worth h / (h + p) to them, where h is HALF_WORTH. The next item has
    the highest mean of worth / (1 + 2 × the worth that the member has had so far), and that is its score.
    """

    data: Dataset
    names: list[str]
    members: list[ItemRanker]
    _own_lists: list[Array] = field(default_factory=list)  # From the last call of `top`, for the reasons.

    why_banned = "every item that is left has been seen by a member. keep_seen lists those too"

    @property
    def basis(self) -> Array:
        return np.min([member.basis for member in self.members], axis=0)

    def banned(self, askers: Array) -> Rows:
        banned = [member.banned(askers).packed().index for member in self.members]
        return Rows.single(np.unique(np.concatenate(banned)))

    def top(self, askers: Array, eligible: Eligible, n: int, lifts: Array | None) -> Lists:
        depth = min(max(n, BALLOT), len(self.data.items))
        own = np.vstack([member.top(askers, eligible, depth, lifts).items for member in self.members])
        own = own[:, own[0] >= 0]  # The same items are eligible for all, so their lists are equally long.
        self._own_lists = list(own[:, :NEAR_THE_TOP])
        items, scores = _elected(own[:, :BALLOT], n)
        if len(items) < n:  # The rest follow by their best place in any member's list.
            rest, first = np.unique(own.T, return_index=True)
            first = np.sort(first[~np.isin(rest, items)])[: n - len(items)]
            items, scores = np.append(items, own.T.ravel()[first]), np.append(scores, -first)
        lists = Lists.empty(1, n)
        lists.items[0, : len(items)] = items
        lists.scores[0, : len(items)] = scores
        return lists

    def explain(self, asker: int, listed: list[int], lifts: Array | None) -> list[list[Reason]]:
        """Members' own reasons would show their histories to each other, so these say only whom an item suits."""
        explained = []
        for item in listed:
            suited = [name for name, own in zip(self.names, self._own_lists, strict=True) if item in own]
            whom = "all of you" if len(suited) == len(self.names) else names_in_words(suited)
            phrase = f"it suits {whom}" if suited else "it is the best compromise that is left"
            explained.append([Reason("group", 1.0, phrase.replace("{", "{{").replace("}", "}}"))])
            if lifts is not None and lifts[item] > 0:
                explained[-1].append(Reason("boost", 1.0, "it is promoted"))
        return explained


def _elected(ballots: Array, n: int) -> tuple[Array, Array]:
    """Up to n items with their scores, from a row of items for each member, best first."""
    items, column = np.unique(ballots, return_inverse=True)
    worth = np.zeros((len(ballots), len(items)))
    np.put_along_axis(worth, column, HALF_WORTH / (HALF_WORTH + np.arange(ballots.shape[1])), 1)
    had = np.zeros((len(ballots), 1))
    chosen = []
    scores = []
    for _ in range(min(n, len(items))):
        votes = np.add.reduce(worth / (1 + 2 * had)) / len(ballots)
        chosen.append(best := int(votes.argmax()))
        scores.append(votes[best])
        had[:, 0] += worth[:, best]
        worth[:, best] = 0
    return items[chosen], np.array(scores)
