"""Runs the parts of a fit at once, so that while one is in a serial step, the others use the cores."""

from collections.abc import Callable
from typing import Any

from kithrec.data.dataset import Dataset
from kithrec.storage.checkpoints import side_by_side

MAX_ROWS = 3_000_000  # Past this many, the parts take turns, because their memory would add up.


def overlapped(data: Dataset, *parts: Callable[[], Any]) -> list[Any]:
    """The results of these parts of a fit on the data."""
    if len(data.history.index) <= MAX_ROWS:
        return side_by_side(*parts)
    return [part() for part in parts]
