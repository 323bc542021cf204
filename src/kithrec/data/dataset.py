"""What models learn from. A fitted model keeps one, and answers from it."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from kithrec.data.assemble import assemble
from kithrec.data.base import BaseDataset
from kithrec.data.rows import Rows
from kithrec.data.tables import TableLike
from kithrec.forks import require_usable


class Dataset(BaseDataset):
    """Interactions, trust and features in one id space. Make one with `Dataset.read`."""

    @classmethod
    def read(
        cls,
        *interactions: TableLike,
        trust: TableLike | None = None,
        items: TableLike | None = None,
        users: TableLike | None = None,
        context: Sequence[str] = (),
        target: str | None = None,
        liked: float | None = None,
        seen: Sequence[str] | None = None,
        negative: Sequence[str] | None = None,
        now: str | float | datetime | None = None,
        like: "Dataset | None" = None,
    ) -> "Dataset":
        """Reads tables from paths, data frames, sparse matrices or `Source`s.

        Args:
            interactions: Tables of `user` and `item`, perhaps with `rating`, `action`, `count`, `time` and `event_id`.
            trust: `truster` and `trustee`, perhaps with `weight` and `time`.
            items: The item id, then any columns. One table, or a list of tables that are joined by id.
            users: The same for users.
            context: The columns of the interactions that describe the situation.
            target: The action that lists should lead to. By default, told from the actions' names and order.
            liked: The lowest rating that counts as a like. By default, the 40th percentile.
            seen: The actions that keep an item out of a user's lists, as a rating does. By default, the target.
            negative: The actions that speak against an item. By default, those named like dislike, remove or refund.
            now: The moment from which ages are counted. By default, the latest time that is no outlier.
            like: An earlier model's `data`. Its options apply unless given, and whom it forgot stays forgotten.

        Raises:
            InputError: A table cannot be read, or does not fit the others. The message names the file and the line.

        Example:
            >>> data = kr.Dataset.read("ratings.csv", trust="follows.csv", items="films.csv")
        """
        require_usable()
        options = {"context": context, "target": target, "liked": liked, "seen": seen, "negative": negative}
        return assemble(cls, interactions, {"trust": trust, "items": items, "users": users}, options, now, like)


def ratings_in(rows: Rows) -> Rows:
    """Just the entries that are ratings, packed."""
    rows = rows.packed()
    rated = np.isfinite(rows["rating"])
    return rows if np.count_nonzero(rated) == len(rated) else rows.filter(rated)
