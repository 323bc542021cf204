"""Changes a Dataset in place, at a cost that follows the change and not the data."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from kithrec.data import entries, returns
from kithrec.data.arrays import filled, pair_keys
from kithrec.data.dataset import Dataset
from kithrec.data.meaning import horizon
from kithrec.data.rows import Rows, spans_of
from kithrec.data.side import Side
from kithrec.data.tables.raw import quoted
from kithrec.kernels.jit import Array

Arrival: TypeAlias = float | Array
NOBODY = np.empty(0, np.int32)
LIGHT = 200  # A row is worth solving again once a 200th of it has changed.


@dataclass
class Changes:
    """What an update touched, as sorted int32 codes. The Dataset already shows it."""

    users: Array = field(default_factory=lambda: NOBODY)
    items: Array = field(default_factory=lambda: NOBODY)
    movable: Array = field(default_factory=lambda: NOBODY)  # Those items that are new, redescribed or little known.

    def __bool__(self) -> bool:
        return bool(len(self.users) or len(self.items))

    def touch(self, users: Array = NOBODY, items: Array = NOBODY, movable: Array | None = None) -> None:
        if len(users):
            self.users = _union(self.users, users)
        if len(items):
            self.items = _union(self.items, items)
            self.movable = _union(self.movable, items if movable is None else movable)


class Editor:
    """Applies checked frames, in the readers' canonical form, logs them in `data.edits`, and gathers the changes.

    `at` is when the rows arrived, in Unix seconds: one time for all, or one for each.
    """

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.changes = Changes()
        self.notes: list[str] = []
        # Both transposes must exist before their relations change.
        self._raters = data.raters
        self._trusters = data.trusters

    def describe(self, role: str, frame: pl.DataFrame, at: Arrival) -> int:
        """Adds users or items, or overwrites their columns. Returns how many changed."""
        side = self._side(role)
        count = len(side)
        codes = self._codes(role, frame[role])
        names = [name for name in side.kinds if name in frame]
        before = [side.column(name, codes) for name in names]
        shown = side.available[codes]
        side.set(codes, frame)
        self.data.edits.add(f"{role}s", frame, at=at)
        differs = codes >= count
        for name, old in zip(names, before, strict=True):
            differs |= side.column(name, codes).ne_missing(old).to_numpy()
        self.changes.touch(**{f"{role}s": codes[differs]})
        return int((differs | (shown != side.available[codes])).sum())

    def interact(self, frame: pl.DataFrame, at: Arrival, **logged: Any) -> int:
        """Adds interactions. Returns how many entries are new. `logged` are more columns for the log."""
        data = self.data
        entries.learn_contexts(data, frame)
        columns = entries.history_columns(data, frame, list(data.history.columns))
        undated = np.isnan(entries.numbers(frame, "time", np.float64, np.nan))
        if data.timed:
            logged["time"] = columns["time"] = self._dated(columns["time"], at)
        users, merged, sources = self._merged(data.history, "item", frame["user"], frame["item"], columns)
        new = sources >= 0
        stays = filled(len(new), True, bool)
        if data.rated:
            stays, _ = entries.keep_latest_ratings(merged)
            self._undo_echoes(merged, new, stays, new & undated.take(sources, mode="clip"))
            if not data.timed:  # Only this tells a replaced rating from a newer one, when an export has it.
                self._retract(users, merged, ~(new | stays))
        entered = np.zeros(frame.height, bool)
        entered[sources[new & stays]] = True
        stamped = undated | frame["stamped"].fill_null(False).to_numpy() if "stamped" in frame else undated
        data.edits.add("interactions", frame, at=at, stamped=stamped, entered=entered, **logged)
        return self._rewrite(data.history, users, merged, new, stays)

    def admit(self, frame: pl.DataFrame) -> int:
        """Adds interactions that were accepted earlier, each `at` its time. Returns how many entries are new.

        One that the model has no place for is parked in the log, until a refit makes room.
        """
        parked = np.zeros(frame.height, bool)
        for rows, _ in entries.misfits(self.data, frame):
            parked |= rows
        if parked.any():
            self.data.edits.add("interactions", frame.filter(parked), parked=True)
            frame = frame.filter(~parked)
        return self.interact(frame, frame["at"].to_numpy(), parked=False) if frame.height else 0

    def link(self, frame: pl.DataFrame, at: Arrival) -> int:
        """Adds or reweighs links. One of distrust removes the link that stood. Returns how many changed."""
        data = self.data
        columns = entries.link_columns(data, frame, "time" in data.trusts)
        users, merged, sources = self._merged(data.trusts, "user", frame["truster"], frame["trustee"], columns)
        new = sources >= 0
        stays, distrust, notes = entries.standing_links(merged, users, new)
        pairs = pair_keys(users[merged.owners()], merged.index)
        self._set_distrust(users, lifted=pairs[stays], added=pairs[distrust])
        self.notes += notes
        self._undo_echoes(merged, new, stays, np.isnan(merged["time"]) if "time" in merged else new)
        data.edits.add("trust", frame, at=at)
        return self._rewrite(data.trusts, users, merged, new, stays)

    def unlink(self, frame: pl.DataFrame, at: Arrival) -> int:
        """Removes links of trust and of distrust. Returns how many of trust went."""
        data = self.data
        trusters, trustees = (data.users.ids.codes(frame[end]) for end in ("truster", "trustee"))
        self._set_distrust(np.unique(trusters[trusters >= 0]), lifted=pair_keys(trusters, trustees))
        data.edits.add("untrust", frame.select("truster", "trustee"), at=at, time=self._clock(at, data.now))
        return self._drop(data.trusts, trusters, trustees)

    def remove(self, frame: pl.DataFrame, at: Arrival) -> int:
        """Removes all interactions of each user with each item. Returns how many went."""
        data = self.data
        data.edits.add("remove", frame.select("user", "item"), at=at, time=self._clock(at, data.now))
        return self.remove_entries(*entries.positions_of(data, frame))

    def remove_entries(self, users: Array, positions: Array) -> int:
        """Removes the entries at these positions of these sorted users' histories. Returns how many."""
        view = self.data.history.select(users)
        old = view.packed()
        gone = np.isin(view.positions(), positions)
        self._retract(users, old, gone)
        return self._rewrite(self.data.history, users, old, np.zeros(len(gone), bool), ~gone)

    def take_back(self, remainders: pl.DataFrame, at: Arrival, exported_at: float = 0.0) -> int:
        """Lowers purchases to what `returns.remainders` leaves of them. Returns how many changed."""
        data = self.data
        remainders = remainders.with_columns(at=pl.Series(np.broadcast_to(at, remainders.height)))
        data.batches.add(remainders["batch"].drop_nulls().to_numpy())
        data.edits.add("returns", remainders)
        if "count" not in data.history:
            return 0
        lowered = returns.lowered_counts(data, remainders, exported_at)
        users, _ = entries.positions_of(data, lowered)
        view = data.history.select(users)
        positions = view.positions()
        changed = np.isin(positions, lowered["position"])
        # Each changed entry is followed by its replacement.
        positions = positions.repeat(1 + changed)
        new = np.diff(positions, prepend=-1) == 0
        sizes = np.bincount(view.owners(), 1 + changed, len(users)).astype(np.int64)
        columns = {name: column[positions] for name, column in data.history.columns.items()}
        merged = Rows(spans_of(sizes), data.history.index[positions], columns)
        merged["count"][new] = lowered["count"].to_numpy()[lowered["position"].to_numpy().searchsorted(positions[new])]
        self._retract(users, merged, merged["count"] == 0)
        return self._rewrite(data.history, users, merged, new, ~np.roll(new, -1) & (merged["count"] != 0))

    def forget(self, hashes: Array) -> int:
        """Removes the users with these fingerprints, and keeps them out from now on. Returns how many it had."""
        data = self.data
        data.forgotten.add(hashes[~data.forgotten.holds(hashes)])
        data.edits.replace(entries.without_forgotten(data, data.edits.all()))
        users = data.users.ids.in_use()
        users = users[np.isin(data.users.ids.texts.hashes()[users], hashes)]
        self._erase(users)
        return len(users)

    def _erase(self, users: Array) -> None:
        """Removes these users: their history, links in both directions, columns and ids."""
        data = self.data
        for relation in (data.history, data.trusts):
            own = relation.select(users).packed()
            self._drop(relation, users[own.owners()], own.index)
        followers = self._trusters.select(users).packed()
        self._drop(data.trusts, followers.index, users[followers.owners()])
        distrusts = data.distrusts.packed()
        data.distrusts = distrusts.filter(~(np.isin(distrusts.owners(), users) | np.isin(distrusts.index, users)))
        # A note on how a table was read may quote an id.
        names = [quoted(name) for name in data.users.ids.texts.take(users)]
        data.notes = [note for note in data.notes if not any(name in note for name in names)]
        data.users.erase(users)
        self.changes.touch(users=users)

    def _set_distrust(self, users: Array, lifted: Array, added: Array = NOBODY) -> None:
        """Changes whom these sorted users distrust. Pairs are given as `pair_keys`."""
        distrusts = self.data.distrusts
        if len(distrusts.index) or len(added):
            distrusts.grow(len(self.data.users))
            old = distrusts.select(users).packed()
            pairs = np.union1d(np.setdiff1d(pair_keys(users[old.owners()], old.index), lifted), added)
            distrusts.replace(users, Rows.group(users.searchsorted(pairs >> 32), len(users), pairs & 0xFFFFFFFF, {}))

    def _side(self, role: str) -> Side:
        return self.data.users if role == "user" else self.data.items

    def _codes(self, role: str, ids: pl.Series) -> Array:
        side = self._side(role)
        count = len(side)
        codes = side.add(ids)
        if len(side) > count:
            for rows in (self.data.history, self.data.trusts, self._trusters) if role == "user" else (self._raters,):
                rows.grow(len(side))
            self.changes.touch(**{f"{role}s": np.arange(count, len(side))})
        return codes

    def _merged(
        self, relation: Rows, role: str, owners: pl.Series, others: pl.Series, columns: dict[str, Array]
    ) -> tuple[Array, Rows, Array]:
        """The owners' codes, their rows with the new entries sorted in, and each one's row (negative if old)."""
        users, places = _distinct(self._codes("user", owners))
        index = self._codes(role, others)
        old = relation.select(users).packed()
        places = np.concatenate((old.owners(), places))
        index = np.concatenate((old.index, index))
        order = pair_keys(places, index).argsort(kind="stable")
        joined = {name: np.concatenate((old[name], column))[order] for name, column in columns.items()}
        return users, Rows(spans_of(np.bincount(places)), index[order], joined), order - len(old.index)

    @staticmethod
    def _undo_echoes(merged: Rows, new: Array, stays: Array, undated: Array) -> None:
        """Where a new entry replaces an old one that says the same, the old one stays instead."""
        if not len(old := (~(new | stays)).nonzero()[0]):
            return
        keys = pair_keys(merged.owners(), merged.index)
        later = np.flatnonzero(new & stays)
        ends = [np.searchsorted(keys[later], keys[old], side) for side in ("left", "right")]
        rivals = Rows(np.column_stack(ends), later).packed()  # Each old entry's pair may have several, by context.
        old = old[rivals.owners()]
        later = rivals.index
        same = np.ones(len(old), bool)
        for name, column in merged.columns.items():
            equal = (column[old] == column[later]) | (name == "time" and undated[later])
            same &= equal.all(axis=tuple(range(1, equal.ndim)))
        stays[old[same]] = True
        stays[later[same]] = False

    def _dated(self, times: Array, at: Arrival) -> Array:
        """The rows' times, with the clock's for those that have none. Moves `now` up to all that are plausible."""
        data = self.data
        limit = data.now + horizon(data.span)
        nows = np.maximum.accumulate(np.where(times <= limit, np.maximum(times, data.now), data.now))
        times = np.where(np.isnan(times), self._clock(at, nows), times)
        data.now = float(np.maximum.reduce(times[times <= limit], initial=data.now))
        return times

    def _clock(self, at: Arrival, now: Arrival) -> Array:
        """The time of arrival, or `now` where the data is so old that this time would look like a mistake."""
        data = self.data
        return np.where(data.timed & (at > data.now + horizon(data.span)), now, np.maximum(at, now))

    def _retract(self, users: Array, rows: Rows, gone: Array) -> None:
        if np.count_nonzero(gone):
            self.data.retracted.add(entries.row_hashes(entries.frame_of(self.data, users, rows.filter(gone))))

    def _drop(self, relation: Rows, owners: Array, others: Array) -> int:
        known = (owners >= 0) & (others >= 0)
        users = np.unique(owners[known])
        old = relation.select(users).packed()
        gone = np.isin(pair_keys(users[old.owners()], old.index), pair_keys(owners[known], others[known]))
        return self._rewrite(relation, users, old, np.zeros(len(gone), bool), ~gone)

    def _rewrite(self, relation: Rows, users: Array, merged: Rows, new: Array, stays: Array) -> int:
        """Stores the entries that stay, keeps the transpose in step, and counts the entries that changed."""
        added = new & stays
        removed = ~(new | stays)
        owners = users.repeat(merged.sizes)
        if not np.count_nonzero(altered := added | removed):
            return 0
        is_history = relation is self.data.history
        transpose = self._raters if is_history else self._trusters
        relation.replace(users, merged.filter(stays))
        joining = added
        if np.count_nonzero(removed):
            # The transpose keeps no order, so a pair that lost an entry leaves it whole, and its rest joins again.
            keys = pair_keys(owners, merged.index)
            joining = added | (np.isin(keys, keys[removed]) & stays)
            targets = _distinct(merged.index[removed])[0]
            mirror = transpose.select(targets).packed()
            gone = np.isin(pair_keys(mirror.index, targets[mirror.owners()]), keys[removed])
            transpose.replace(targets, mirror.filter(~gone))
        joined = merged.filter(joining)
        targets, places = _distinct(joined.index)
        transpose.append(targets, Rows.group(places, len(targets), owners[joining], joined.columns))

        others, places = _distinct(merged.index[altered])
        if is_history:
            movable = others[transpose.select(others).sizes <= LIGHT * np.bincount(places)]
            self.changes.touch(owners[altered], others, movable)
        else:
            self.changes.touch(np.append(owners[altered], others))
        return int(max(np.count_nonzero(added), np.count_nonzero(removed)))


def _distinct(codes: Array) -> tuple[Array, Array]:
    """The distinct codes in order, and each one's place among them."""
    return (codes, np.zeros(1, np.int64)) if len(codes) == 1 else np.unique(codes, return_inverse=True)


def _union(codes: Array, more: Array) -> Array:
    return _distinct(np.concatenate((codes, more), dtype=np.int32))[0]
