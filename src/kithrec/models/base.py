"""The contract. A model supplies settings, `learn` and the Scorer that it returns; all the rest is here, once."""

import copy
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import polars as pl

from kithrec.data import entries, sound
from kithrec.data.dataset import Dataset, ratings_in
from kithrec.data.filters import Where
from kithrec.data.rows import Rows
from kithrec.data.tables import Source, TableLike, read_pairs
from kithrec.data.update import Update, Updated, prints_of
from kithrec.errors import InputError, require, unknown
from kithrec.files import sole_writer, stamp
from kithrec.kernels import runner
from kithrec.memory import require_room
from kithrec.models import answers, checkpoints, likeness, listing, provenance, store
from kithrec.models.audience import Id, OneOrMany, Visitor, audience, id_series, known_code, one_person
from kithrec.models.provenance import Report
from kithrec.models.registry import model_class
from kithrec.models.scorer import BASES, Request, Scorer
from kithrec.models.settings import build
from kithrec.progress import log
from kithrec.version import __version__

S = TypeVar("S")
MOST_ROWS = 200_000_000  # Of lists in one frame.


class Model(Generic[S]):
    """A recommender. Give its settings by name, and perhaps a `seed` and `threads`. Threads never change a result."""

    name: ClassVar[str]
    Settings: type[S]
    Fitted: ClassVar[type[Scorer]]
    search_space: ClassVar[Mapping[str, Any]] = {}  # For each setting to tune, a `Between` or a list of choices.

    data: Dataset
    scorer: Scorer

    def __init__(self, *, seed: int = 0, threads: int | None = None, **settings: Any) -> None:
        require(0 <= seed < 2**63, f"seed must be a whole number from 0 up, not {seed}")
        require(threads is None or threads >= 1, f"threads must be at least 1, not {threads}")
        self.settings: S = build(self.Settings, settings)
        self.seed, self.threads, self.report = seed, threads, Report()
        self._lock, self._owns_data = threading.RLock(), False
        self._opened: dict[Path, str] = {}  # The file that it came from, as it was then.

    def __repr__(self) -> str:
        defaults = _plain(self.Settings())
        given = [f"{name}={value!r}" for name, value in _plain(self.settings).items() if value != defaults[name]]
        return f"{type(self).__name__}({', '.join(given)})"

    def __contains__(self, user: Id) -> bool:
        with self.serving() as data:
            return bool(data.users.ids.codes(id_series(user))[0] >= 0)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def learn(self, data: Dataset) -> Scorer:
        """The model's own fitting, on packed data, which it must not change. It fills in `self.report`."""
        raise NotImplementedError

    def memory(self, data: Dataset) -> float:
        """About how many bytes fitting and saving need beside the data. This much suits a model of vectors."""
        rank = getattr(self.settings, "rank", None) or 16
        return 45.0 * len(data.history.index) + 12 * rank * (len(data.users) + len(data.items))

    def ratings(self, data: Dataset) -> Rows:
        """For `learn`: the ratings by user, or an error for data that has none."""
        if data.rated and len((ratings := ratings_in(data.history)).index):
            return ratings
        raise InputError(f"{self.name} learns from ratings, and the interactions have none. Try ensemble, als or ease")

    def fit(self, data: Dataset | TableLike, *, like: "Model[Any] | None" = None) -> Self:
        """Learns from a Dataset, or from one table of interactions.

        With `like`, an earlier model, the fit is refused if the data is much smaller or it validates much worse.
        """
        data = (data if isinstance(data, Dataset) else Dataset.read(data, like=like.data if like else None)).packed()
        require(len(data.history.index) > 0, "there are no interactions to learn from")
        if like:
            provenance.check_data(like.data, data)
        require_room(self.memory(data), f"fitting {self.name}", "Give it fewer rows, or smaller settings")
        learner = self.unfitted()  # This model stays whole if the fit fails.
        learner.report = report = Report(fitted_at=time.time(), version=__version__)
        inputs = self._identity() | {"version": __version__, "data": replace(data, origins=[], notes=[], transposes={})}
        with runner.threads(self.threads), runner.serial_blas(), checkpoints.of_fit(inputs):
            scorer = learner.learn(data)
        report.seconds = time.time() - report.fitted_at
        if like:
            provenance.check_validation(like.report, report)
        with self._lock:
            self.scorer, self.data, self.report, self._owns_data = scorer, data, report, False
        return self

    def unfitted(self, **settings: Any) -> Self:
        """A new model with this one's settings, but for those given."""
        return type(self)(**{"seed": self.seed, "threads": self.threads, **_plain(self.settings), **settings})

    @property
    def users(self) -> pl.Series:
        """Every user's id."""
        with self.serving() as data:
            return data.users.ids.texts.take().drop_nulls().alias("user")

    @property
    def items(self) -> pl.Series:
        """Every item's id."""
        with self.serving() as data:
            return data.items.ids.texts.take().alias("item")

    def predict(self, pairs: TableLike, *, level: float = 0.8, median: bool = False) -> pl.DataFrame:
        """One row for each row of `user` and `item` (and perhaps time and context), in order.

        Models with a posterior add the interval `low` to `high` at this `level`, and can give the `median` in place
        of the mean. Models that only rank give their score.
        """
        require(0 < level < 1, f"level must lie between 0 and 1, not {level}")
        with self.serving() as data:
            if isinstance(pairs, list | tuple) and pairs and isinstance(pairs[0], list | tuple):
                require(all(len(pair) == 2 for pair in pairs), "each pair must be a user and an item")
                pairs = {role: id_series([pair[side] for pair in pairs]) for side, role in enumerate(("user", "item"))}
            elif isinstance(pairs, str | os.PathLike):
                pairs = Source(pairs, **data.reading("pairs"))
            frame = answers.predictions_frame(data, self.scorer, read_pairs(pairs, data.context_columns), level, median)
        require("low" in frame or not median, f"{self.name} has no posterior here, so it has no median")
        return frame

    def recommend(
        self,
        users: OneOrMany | Visitor,
        n: int = 10,
        *,
        offset: int = 0,
        allow: OneOrMany | None = None,
        deny: OneOrMany | None = None,
        where: Where | None = None,
        exclude: TableLike | None = None,
        keep_seen: bool = False,
        context: Mapping[str, object] | None = None,
        diversity: float = 0.0,
        cap: Mapping[str, int] | None = None,
        basis: Sequence[str] | None = None,
        strict: bool = False,
        reasons: bool = False,
        cite_actions: bool = False,
    ) -> pl.DataFrame:
        """The n best items for each user, best first. An unknown id gets the population's list, with `known` false.

        Args:
            users: One id, many (`model.users` is all), or a `Visitor`.
            n: How many items each.
            offset: How many of the best to skip, for paging.
            allow: List only these items.
            deny: Never list these items.
            where: Conditions on the items table: "year>=2000", ["genres=Drama|War", ...] or {"genres": "Drama"}.
            exclude: A table of `user` and `item` to leave out, such as what each was already sent.
            keep_seen: Also list what the user has seen, as for repeat purchases.
            context: The situation, such as {"company": "children"}.
            diversity: From 0 to 1, how far to prefer items unlike those above them.
            cap: The most items for each value of a column, such as {"brand": 2}.
            basis: Give lists only to those who can be served from one of these.
            strict: Refuse unknown ids.
            reasons: Add a sentence to each row.
            cite_actions: Let reasons name friends for their views and purchases, not only their ratings.
        """
        require(n >= 1 and offset >= 0, f"n must be at least 1 and offset at least 0, not {n} and {offset}")
        require(0 <= diversity <= 1, f"diversity must be from 0 to 1, not {diversity}")
        with self.serving() as data:
            names, people = audience(data, users)
            if strict and not isinstance(users, Visitor) and len(strangers := names.filter(people.codes < 0)):
                raise InputError(f"unknown users: {len(strangers):,}, such as {strangers[0]!r}")
            if basis:
                places = np.flatnonzero(np.isin(self.scorer.basis(data, people), _bases(basis)))
                names, people = names[places], people.select(places)
            require(len(names) * min(n, len(data.items)) <= MOST_ROWS, f"ask for at most {MOST_ROWS:,} rows at a time")
            request = Request(entries.situation(data, context), keep_seen, cite_actions)
            allowed = listing.allowed_items(data.items, allow, deny, where)
            excluded = None if exclude is None else listing.excluded_pairs(data, names, exclude)
            lister = listing.Lister(data, self.scorer, request, allowed, excluded, diversity, cap)
            lists = lister.lists(people, n, offset)
            frame = answers.lists_frame(data, self.scorer, request, names, people, lists, offset)
            if reasons:
                frame.hstack([answers.reasons_column(data, self.scorer, request, people, lists)], in_place=True)
            return frame

    def explain(
        self,
        user: Id | Visitor,
        item: Id,
        *,
        keep_seen: bool = False,
        context: Mapping[str, object] | None = None,
        cite_actions: bool = False,
    ) -> pl.DataFrame:
        """The parts that add up to the item's score in the user's list, each with its evidence and in words."""
        with self.serving() as data:
            request = Request(entries.situation(data, context), keep_seen, cite_actions)
            code = known_code(data.items, "item", item)
            return answers.explanation_frame(data, self.scorer, request, *one_person(data, user), code)

    def similar_items(self, item: Id, n: int = 10, *, by: likeness.By | None = None) -> pl.DataFrame:
        """The most similar items: by the model's "profile" of them, by "ratings" or by "features"."""
        require(n >= 1, f"n must be at least 1, not {n}")
        with self.serving() as data:
            return likeness.similar_frame(data, self.scorer, "item", item, n, by)

    def similar_users(self, user: Id, n: int = 10, *, by: likeness.By | None = None) -> pl.DataFrame:
        """The most similar users: by the model's "profile" of them, by "ratings", "friends" or "features"."""
        require(n >= 1, f"n must be at least 1, not {n}")
        with self.serving() as data:
            return likeness.similar_frame(data, self.scorer, "user", user, n, by)

    def profile(self, user: Id | Visitor) -> pl.DataFrame:
        """The user's taste as a weight on each item feature, highest first."""
        with self.serving() as data:
            return likeness.profile_frame(data, self.scorer, *one_person(data, user))

    def update(
        self,
        *interactions: TableLike,
        trust: TableLike | None = None,
        items: TableLike | None = None,
        users: TableLike | None = None,
        remove: TableLike | None = None,
        untrust: TableLike | None = None,
        hide: OneOrMany = (),
        unhide: OneOrMany = (),
    ) -> Updated:
        """Takes in new rows with no refit. They count in the next answer. If any table is refused, nothing changes.

        `items` and `users` overwrite the columns that they have, `available` among them; `hide` and `unhide` set
        that for a few ids. `remove` is a table of users and items whose interactions go, and `untrust` one of links
        that go; both come first.
        """
        tables = {"trust": trust, "items": items, "users": users, "remove": remove, "untrust": untrust}
        with self.changing() as data:
            update = Update.read(data, *interactions, hide=id_series(hide), unhide=id_series(unhide), **tables)
            return self.apply(update)

    def apply(self, update: Update) -> Updated:
        """The second half of `update`, for a caller who must act between checking the tables and applying them."""
        with self.changing() as data:
            changes, updated = update.apply(data)
            if changes:
                self.scorer.fold_in(data, changes)
        for note in updated.notes:
            log.warning(note)
        return updated

    def forget(self, users: OneOrMany) -> int:
        """Removes users for good: later updates and refits leave out their rows. Returns how many were in the model."""
        return self.apply(Update(forget=prints_of(id_series(users)))).forget

    def inspect(self) -> dict[str, Any]:
        """Settings, inputs, counts, time range and validation figures."""
        with self.serving() as data:
            return self._identity() | provenance.summary(data, self.report)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes one self-contained file. A failure leaves any old file as it was.

        Unless forced, saving over the file that this model came from is refused if somebody has changed it meanwhile.
        """
        target = Path(path).resolve()
        with sole_writer(path) if target in self._opened else nullcontext(), self.serving() as data:
            unchanged = force or stamp(target) in ("", self._opened.get(target, stamp(target)))
            require(unchanged, f"{path} has changed since it was loaded. Load it again, or save under another name")
            _ = data.raters, data.trusters  # Stored, so that opening the file builds nothing.
            store.write(path, self._identity() | {"report": self.report, "data": data, "scorer": self.scorer})
            store.vouch(path, stamp(target))
            if target in self._opened:
                self._opened[target] = stamp(target)

    @contextmanager
    def serving(self) -> Iterator[Dataset]:
        """The model's data, while no other thread can change it."""
        require(hasattr(self, "scorer"), f"this {self.name} model is not fitted: call fit(data) first")
        with self._lock, runner.threads(self.threads):
            yield self.data

    @contextmanager
    def changing(self) -> Iterator[Dataset]:
        """The model's own data, while no other thread can use the model."""
        with self.serving():
            if not self._owns_data:  # The caller's Dataset may serve other models too.
                self.data, self._owns_data = copy.deepcopy(self.data), True
            yield self.data

    def _identity(self) -> dict[str, Any]:
        return {"model": self.name, "settings": _plain(self.settings), "seed": self.seed}


def load(path: str | os.PathLike[str], *, threads: int | None = None, mapped: bool = True) -> Model[Any]:
    """Opens a model file alone. `kithrec.load` also replays its journal."""
    file = store.ModelFile(path, mapped)
    with file.parts() as parts:
        model = model_class(parts["model"])(seed=parts["seed"], **parts["settings"]).unfitted(threads=threads)
        model.data, model.scorer = file.rebuilt(parts["data"], Dataset), file.rebuilt(parts["scorer"], model.Fitted)
        model.report = file.rebuilt(parts["report"], Report)
        if not file.checked:
            sound.dataset(model.data)
            model.scorer.check(model.data)
            store.vouch(path, file.stamp)
    model._owns_data, model._opened = True, {Path(path).resolve(): file.stamp}
    return model


def _plain(settings: Any) -> dict[str, Any]:
    return asdict(settings)


def _bases(names: Sequence[str]) -> list[int]:
    spelled = ["own history" if name == "history" else name for name in ([names] if isinstance(names, str) else names)]
    for name in set(spelled) - set(BASES):
        raise unknown("basis", name, BASES)
    return [BASES.index(name) for name in spelled]
