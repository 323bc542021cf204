"""Tells a row that arrives again from a true repeat.

Rows are paired off one to one: if a table has a row three times and the model has it twice, one is new. Two rows
with different event ids are never the same row.
"""

from typing import Any

import numpy as np
import polars as pl

from kithrec.data import entries
from kithrec.data.base import BaseDataset
from kithrec.data.ids import Texts, session_codes
from kithrec.data.meaning import DAY
from kithrec.data.rows import Rows, taken
from kithrec.kernels.jit import Array

SKEW = 60.0  # Seconds by which the clocks of a site and of its server may differ about one event.
EVENT = ["user", "item", "action"]
TYPES: dict[Any, Any] = {
    "action": pl.String,
    "time": pl.Float64,
    "rating": pl.Float32,
    "count": pl.Float32,
    "event_id": pl.String,
}
TIME = pl.col("time")
NAMED = pl.col("named")
FRESH = pl.col("fresh")
STAMPED = pl.col("stamped")
# Where a row has no action, its rating is what happened.
BARE_RATING = pl.when(pl.col("action").is_null()).then("rating").alias("bare_rating")
WHOLE_DAY = TIME % DAY == 0


def comparable(frame: pl.DataFrame) -> pl.DataFrame:
    """Interactions with the same columns whatever their source, numbered by `row`.

    `named` rows have an event id, and `fresh` ones have one that the other side of a comparison has not counted.
    """
    absent = {name: pl.lit(None) for name in TYPES if name not in frame}
    frame = frame.with_columns(**absent).cast({"user": pl.String, "item": pl.String, **TYPES})
    if "session" in frame:
        frame = frame.with_columns(session=pl.Series(session_codes(frame["session"])).replace(-1, None))
    flags = {"named": pl.col("event_id").is_not_null(), "fresh": pl.lit(False)}
    return frame.with_columns(row=pl.int_range(pl.len()), **{name: flags[name] for name in flags if name not in frame})


def with_fresh(frame: pl.DataFrame, other: BaseDataset) -> pl.DataFrame:
    counted = other.events.holds(Texts.of(frame["event_id"]).hashes())
    return frame.with_columns(fresh=pl.col("event_id").is_not_null() & pl.Series(~counted))


def partners(ours: pl.DataFrame, theirs: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Joins the nth row of ours that has some keys to the nth of theirs. Their other columns end in "_right"."""
    nth = pl.int_range(pl.len()).over(keys).alias("nth")
    return ours.with_columns(nth).join(theirs.with_columns(nth), [*keys, "nth"], nulls_equal=True)


def held_rows(data: BaseDataset, pairs: pl.DataFrame) -> pl.DataFrame:
    """All that the data holds of these pairs, `comparable`: first what came by export, and then the log's rows.

    Only the log's have an `at`. All but the parked ones have their `position` in the history.
    """
    users, positions = entries.positions_of(data, pairs)
    view = data.history.select(users)
    rows: Rows = view.packed().filter(np.isin(view.positions(), positions))
    history = comparable(entries.frame_of(data, users, rows).with_columns(position=positions))
    wanted = pairs.select("user", "item").cast(pl.String)
    log = comparable(data.edits.of("interactions").join(wanted, ["user", "item"], "semi", maintain_order="left"))
    keys = [*EVENT, "bare_rating", *["time"] * data.timed]
    # Among equal rows of a history, those that came last are the log's.
    standing = log.filter(~pl.col("parked")).with_columns(BARE_RATING).reverse()
    found = partners(standing, history.with_columns(BARE_RATING).reverse(), keys)
    found = found.select("row", "position", count_now="count_right")  # A return may have lowered it.
    log = log.join(found, "row", "left", maintain_order="left").with_columns(count=pl.coalesce("count_now", "count"))
    log = log.drop("count_now").filter(pl.col("position").is_not_null() | pl.col("parked"))
    exported = history.join(found, "position", "anti", maintain_order="left")
    has_ids = any("event_id" in each.roles.values() for each in data.origins)
    return comparable(pl.concat([exported.with_columns(named=pl.lit(has_ids)), log], how="diagonal"))


class Matching:
    """Pairs off the `comparable` rows of a table with those that are held. What has no partner stays in each."""

    def __init__(self, table: pl.DataFrame, held: pl.DataFrame) -> None:
        self.table = table.sort("fresh", maintain_order=True)
        self.held = held

    def exactly(self) -> "Matching":
        """Pairs rows of the same time. A detail that only one of them has does not part them."""
        shared = [name for name in self.table.columns if name in self.held]
        details = [name for name in shared if name.startswith(("rating", "count", "session", "context:"))]
        agree = [(pl.col(name) == pl.col(f"{name}_right")).fill_null(True) for name in details]
        own_time = pl.when(~STAMPED.fill_null(False)).then(TIME) if "stamped" in self.held else TIME
        for ours, theirs in ((NAMED & ~FRESH, NAMED & ~FRESH), (NAMED, ~NAMED), (~NAMED, pl.lit(True))):
            for keys, tests in (([*EVENT, "time", *details], []), ([*EVENT, "time"], agree)):
                table, held = self.table.filter(ours), self.held.filter(theirs)
                if len(table) and len(held):
                    found = partners(table, held.with_columns(own_time), keys).filter(True, *tests)
                    self._strike(found["row"], found["row_right"])
        return self

    def roughly(self, earliest: pl.Expr) -> "Matching":
        """Pairs logged rows with rows that have their time cut to the second or the day.

        A row that came without a time may have happened at any moment from `earliest` up to its arrival.
        """
        held = self.held.filter(pl.col("at").is_not_null(), ~(NAMED & self.table["named"].any())).with_columns(
            BARE_RATING,
            start=pl.when(STAMPED).then(earliest).otherwise(TIME),
            end=pl.when(STAMPED).then(pl.max_horizontal("at", TIME) + SKEW).otherwise(TIME),
        )
        rounded = TIME % 1 == 0
        table = self.table.filter(TIME.is_not_null()).with_columns(
            BARE_RATING,
            start=TIME - 0.5 * rounded,
            end=TIME + pl.when(WHOLE_DAY).then(DAY).otherwise(rounded),
        )
        keys = [*EVENT, "bare_rating"]
        spans = pl.struct("row", "start", "end").sort_by("end", "row").alias("spans")
        groups = table.group_by(keys).agg(spans).join(held.group_by(keys).agg(spans), keys, nulls_equal=True)
        found = [pair for sides in groups.select("spans", "spans_right").iter_rows() for pair in _overlapping(*sides)]
        self._strike(*pl.DataFrame(found, {"table": pl.Int64, "held": pl.Int64}, orient="row"))
        return self

    def _strike(self, table_rows: pl.Series, held_rows: pl.Series) -> None:
        self.table = self.table.filter(~pl.col("row").is_in(table_rows.implode()))
        self.held = self.held.filter(~pl.col("row").is_in(held_rows.implode()))


def without_retracted(data: BaseDataset, frame: pl.DataFrame, *, posted: bool = False) -> pl.DataFrame:
    """The frame without the dated rows that the data held until they were removed."""
    if "time" not in frame or not len(data.retracted):
        return frame
    return _without(
        frame, np.flatnonzero(_dated(data, frame, posted) & data.retracted.holds(entries.row_hashes(frame)))
    )


def unheld(data: BaseDataset, frame: pl.DataFrame, *, posted: bool = False) -> pl.DataFrame:
    """The frame without the dated rows that the data holds already."""
    if "time" not in frame or not (dated := _dated(data, frame, posted) & _may_count_twice(frame)).any():
        return frame
    _, positions = entries.positions_of(data, frame)
    is_export = not posted and frame.height > 1
    if not (
        len(positions) if is_export else np.isin(taken(data.history["time"], positions), frame["time"].to_numpy()).any()
    ):
        return frame
    table = with_fresh(comparable(frame), data).filter(dated)
    matching = Matching(table, held_rows(data, table)).exactly()
    if is_export:
        matching.roughly(pl.col("at") - SKEW)
    again = table.join(matching.table, "row", "anti")
    if again.select(WHOLE_DAY.any()).item():
        again = _unless_by_chance(again, table["time"].to_numpy(), data.history.only("time").packed()["time"])
    return _without(frame, again["row"].to_numpy())


def without_overlaps(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """The tables of one fit, each without the dated rows that an earlier one has."""
    dated = [place for place, frame in enumerate(frames) if "time" in frame and _may_count_twice(frame).any()]
    if len(dated) < 2:
        return frames
    key = pl.struct(pl.col("user", "item").cast(pl.String).hash(), TIME).hash()
    keys = [frames[place].select(key).to_series() for place in dated]
    distinct = pl.concat([each.unique() for each in keys])
    shared = distinct.filter(distinct.is_duplicated()).implode()
    frames = list(frames)
    earlier = list[pl.DataFrame]()
    for turn, place in enumerate(dated):
        frame = frames[place]
        rows = keys[turn].is_in(shared).to_numpy() & frame["time"].is_not_null().to_numpy() & _may_count_twice(frame)
        table = comparable(frame.filter(rows))
        if earlier and len(table):
            held = comparable(pl.concat(earlier, how="diagonal"))
            table = table.with_columns(fresh=NAMED & ~pl.col("event_id").is_in(held["event_id"].implode()))
            again = table.join(Matching(table, held).exactly().table, "row", "anti")
            times = [frames[each]["time"].to_numpy() for each in dated[: turn + 1]]
            again = _unless_by_chance(again, times.pop(), np.concatenate(times))
            frames[place] = _without(frame, np.flatnonzero(rows)[again["row"].to_numpy()])
            table = table.join(again, "row", "anti").with_columns(fresh=False)
        earlier.append(table)
    return frames


def _dated(data: BaseDataset, frame: pl.DataFrame, posted: bool) -> Array:
    """Which rows can be known again by their time. A post is an event of its own, so a whole day does not do."""
    times = entries.numbers(frame, "time", np.float64, np.nan)
    return data.timed & np.isfinite(times) & ~(posted & (times % DAY == 0))


def _may_count_twice(frame: pl.DataFrame) -> Array:
    """Which rows are more than a rating, which replaces itself."""
    if "rating" not in frame:
        return np.ones(frame.height, bool)
    unrated = np.isnan(frame["rating"].to_numpy())
    return unrated | frame["action"].is_not_null().to_numpy() if "action" in frame else unrated


def _unless_by_chance(again: pl.DataFrame, table_times: Array, held_times: Array) -> pl.DataFrame:
    """The rows that came again, but for those of whole days, if they may well be true repeats.

    A morning's rows and an afternoon's have a few in common. A table that delivers its days again shares most of its
    own rows, or most of those held, on the days that both have.
    """
    ours = table_times[table_times % DAY == 0] // DAY
    theirs = held_times // DAY
    fewer = min(np.isin(ours, theirs).sum(), np.isin(theirs, ours).sum())
    return again if 2 * again.select(WHOLE_DAY.sum()).item() > fewer else again.filter(~WHOLE_DAY)


def _overlapping(table: list[dict[str, float]], held: list[dict[str, float]]) -> list[tuple[float, float]]:
    """Pairs the rows of two sorted lists of spans of time, where they overlap."""
    found = []
    place = 0
    for span in held:
        while place < len(table) and table[place]["end"] <= span["start"]:
            place += 1
        if place < len(table) and table[place]["start"] <= span["end"]:
            found.append((table[place]["row"], span["row"]))
            place += 1
    return found


def _without(frame: pl.DataFrame, rows: Array) -> pl.DataFrame:
    kept = np.ones(frame.height, bool)
    kept[rows] = False
    return frame.filter(kept) if len(rows) else frame
