"""A few events that need no interpreting. The reader of tables would take longer over them than the whole request."""

from itertools import chain
from typing import Any

import polars as pl

from kithrec.data.base import BaseDataset
from kithrec.data.ids import FEW
from kithrec.data.intake import meanings
from kithrec.data.tables import Table, TableLike
from kithrec.data.tables.values import MISSING, texts_of_ids

UNIX_SECONDS = (1e8, 1e10)  # Numbers that can be no other kind of time.
NUMBERS = ("rating", "time")


def plain_cells(source: TableLike, data: BaseDataset) -> dict[str, list[Any]] | None:
    """The columns of a short table in memory, with ids as text. None if any cell may need interpreting or refusing."""
    given = _few_cells(source)
    if not ("user" in given and "item" in given) or ("rating" in given and meanings(data, "unrated", "zero_unrated")):
        return None
    cells = {name: _plain(data, name, column) for name, column in given.items()}
    return cells if all(cells.values()) else None


def plain_events(source: TableLike, data: BaseDataset) -> Table | None:
    """A short list of whole events as the reader would give it, if its cells are plain."""
    cells = plain_cells(source, data) if isinstance(source, list) and not meanings(data, "guests") else None
    if cells is None or any(None in column for column in cells.values()):
        return None
    first, *others = [
        pl.Series(name, list(map(float, column)), pl.Float64) if name in NUMBERS else pl.Series(name, column, pl.String)
        for name, column in cells.items()
    ]
    return Table(first.to_frame().hstack(others), "the table")  # The constructor takes three times as long.


def _few_cells(source: TableLike) -> dict[str, list[Any]]:
    """The columns of a short frame, list of dicts or dict of lists. Any other table gives none."""
    if isinstance(source, list) and len(source) <= FEW and set(map(type, source)) == {dict}:
        return {name: [row.get(name) for row in source] for name in dict.fromkeys(chain(*source))}
    if isinstance(source, pl.DataFrame) and source.height <= FEW:
        return source.to_dict(as_series=False)
    if isinstance(source, dict) and set(map(type, source.values())) == {list}:
        lengths = set(map(len, source.values()))
        return source if len(lengths) == 1 and lengths.pop() <= FEW else {}
    return {}


def _plain(data: BaseDataset, name: str, column: list[Any]) -> list[Any]:
    """The column as the reader would give it, or nothing."""
    types = set(map(type, column))
    if name in ("user", "item", "event_id"):
        texts = texts_of_ids(column) if types <= {str, int} else []
        return texts if all(texts) and (name != "event_id" or set(texts).isdisjoint(MISSING)) else []
    if name == "action":
        return column if data.actions and types <= {str, type(None)} and set(column) <= {*data.actions, None} else []
    if name not in NUMBERS or name not in data.history or not types <= {int, float, type(None)}:
        return []
    low, high = data.scale if name == "rating" else UNIX_SECONDS
    return column if all(cell is None or low <= cell <= high for cell in column) else []
