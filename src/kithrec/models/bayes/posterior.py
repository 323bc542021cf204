"""The fitted model: averaged vectors and effects, and every answer that comes from them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kithrec.data.arrays import rows_of
from kithrec.data.changes import Changes
from kithrec.data.dataset import Dataset, ratings_in
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array
from kithrec.models.bayes.calibration import Calibration
from kithrec.models.bayes.effects import Cells, Effect, Occasions
from kithrec.models.bayes.fame import Fame
from kithrec.models.bayes.friends import NO_SIGNALS, Opinions, heard
from kithrec.models.bayes.latent import Latent, as_design, doubts_after, solved
from kithrec.models.bayes.priors import distinct, item_inputs, user_inputs
from kithrec.models.bayes.problem import standardised
from kithrec.models.bayes.reasons import reasons_for
from kithrec.models.factors import damped_cosines
from kithrec.models.scorer import FEATURES, FRIENDS, HISTORY, Pairs, People, Reason, Request, Scorer

BATCH = 1 << 16  # Pairs whose vectors are gathered at a time.


@dataclass
class Tastes:
    """What the model holds of some People, with a row each."""

    vectors: Array
    noise: Array
    doubts: Array
    tables: dict[str, Rows]  # Their own effects.

    def effects(self, name: str, place: int, width: int) -> Array:
        """One person's effects of one term, for every code."""
        effects = np.zeros(width, np.float32)
        if (table := self.tables.get(name)) is not None:
            effects[table.index[table.span(place)]] = table["effect"][table.span(place)]
        return effects


@dataclass
class Posterior(Scorer):
    sources: ClassVar = (HISTORY, FRIENDS, FEATURES)

    mean: float
    spread: float
    users: Latent
    items: Latent
    variance: float  # Of a typical user's noise.
    effects: dict[str, Effect]
    fame: Fame
    opinions: Opinions | None
    calibration: Calibration

    def score(self, data: Dataset, people: People, pairs: Pairs) -> Array:
        return self._scores(data, people, self.tastes(data, people), pairs)

    def expected(self, data: Dataset, people: People, pairs: Pairs) -> Array:
        """The mean of `predict`, without the work of an interval."""
        return self.calibration.means(self.score(data, people, pairs), data.scale)

    def predict(self, data: Dataset, people: People, pairs: Pairs) -> dict[str, Array]:
        tastes = self.tastes(data, people)
        means = self.calibration.means(self._scores(data, people, tastes, pairs), data.scale)
        doubts = tastes.doubts[pairs.person] + rows_of(self.items.doubts, pairs.item, self.items.stakes.sum())
        noise = tastes.noise[pairs.person] * rows_of(self.items.noise, pairs.item, 1)
        deviations = self.spread * np.sqrt(1 / noise + self.variance * doubts)
        return self.calibration.around(means, deviations, data.scale, pairs.level, pairs.median)

    def score_all(self, data: Dataset, people: People, request: Request) -> Array:
        """Without a context, most items' scores are two products. Only those that have more are scored as pairs."""
        if (request.context >= 0).any():
            return super().score_all(data, people, request)
        tastes, table = self.tastes(data, people), np.empty((len(people), len(data.items)), np.float32)
        special = np.zeros(table.shape, bool)
        for place, (design, bias) in enumerate(zip(*as_design(tastes.vectors), strict=True)):
            np.einsum("ij,j->i", self.items.vectors, design, out=table[place])
            if (leanings := tastes.effects("user × feature", place, data.items.width)).any():
                table[place] += data.items.features.times("value", leanings[:, None])[:, 0]
            table[place] += bias + tastes.effects("user × fame", place, 1) * self.fame.items
        table *= self.spread
        table += self.mean
        if "friends" in self.effects:
            links = heard(people.trusts).only().packed()
            met = data.history.only().select(links.index).packed()
            special[links.owners()[met.owners()], met.index] = True
        if "user × item" in self.effects:
            met = tastes.tables["user × item"].packed()
            special[met.owners(), met.index] = True
        person, item = np.divmod(np.flatnonzero(special), len(data.items))
        table[person, item] = self._scores(data, people, tastes, Pairs.of(person, item, request.context))
        return table

    def explain(self, data: Dataset, person: People, item: int, request: Request) -> list[Reason]:
        return reasons_for(self, data, person, item, request)

    def profile(self, data: Dataset, person: People) -> Array:
        """The rating that they would give a new item is exactly this linear function of its features."""
        tastes, maps = self.tastes(data, person), self.items.cold
        (design,), (bias,) = as_design(tastes.vectors)
        weights = maps["features"] @ design + tastes.effects("user × feature", 0, data.items.width)
        bias += tastes.effects("user × fame", 0, 1)[0] * self.fame.unknown
        return np.append(self.spread * weights, self.mean + self.spread * (maps["constant"][0] @ design + bias))

    def similarities(self, data: Dataset, side: str, code: int) -> Array | None:
        latent = self.users if side == "user" else self.items
        return damped_cosines(latent.vectors[:, :-1] - latent.cold["constant"][:, :-1], code)

    def fold_in(self, data: Dataset, changes: Changes) -> None:
        """Places new items by their features, solves the users against the items, then the items against the users."""
        users, items, known = changes.users, changes.movable, len(self.items.vectors)
        self.users.grow(len(data.users), len(data.items))
        self.items.grow(len(data.items), len(data.users))
        for effect in self.effects.values():
            effect.table.grow({"user": len(data.users), "item": len(data.items), "all": 1}[effect.term.owner])
        self.fame.set(items, ratings_in(data.raters.only("rating").select(items)).sizes)
        if self.opinions:
            self.opinions.fold_in(data, changes)
        if len(new := items[items >= known]):
            self.items.vectors[new] = self.items.centres(
                item_inputs(data.items.features.select(new), Rows.empty(len(new)))
            )
        if len(users):
            self._fold_in_users(data, users)
        if len(items):
            self._fold_in_items(data, items)

    def tastes(self, data: Dataset, people: People) -> Tastes:
        """Known users are looked up, and visitors are solved on the spot."""
        codes = people.codes
        tables = {name: self.effects[name].table.select(codes) for name in self._owned_by("user")}
        tastes = Tastes(
            *(rows_of(each, codes) for each in (self.users.vectors, self.users.noise, self.users.doubts)), tables
        )
        if len(visitors := np.flatnonzero(codes < 0)):
            own = self._solve_people(data, people.select(visitors))
            tastes.vectors[visitors], tastes.noise[visitors], tastes.doubts[visitors] = (
                own.vectors,
                own.noise,
                own.doubts,
            )
            for name, table in own.tables.items():
                if len(table.index):
                    tables[name] = tables[name].packed()
                    tables[name].replace(visitors, table)
        return tastes

    def occasions(self, data: Dataset, people: People, pairs: Pairs) -> Occasions:
        signals = self.opinions.signals(data, people.trusts, pairs.person, pairs.item) if self.opinions else NO_SIGNALS
        return Occasions(
            pairs.person, pairs.item, pairs.time, pairs.context, data.items.features, self.fame[pairs.item], signals
        )

    def _scores(self, data: Dataset, people: People, tastes: Tastes, pairs: Pairs) -> Array:
        design, biases = as_design(tastes.vectors)
        scores = biases[pairs.person]
        for start in range(0, len(scores), BATCH):
            part = slice(start, start + BATCH)
            vectors = rows_of(self.items.vectors, pairs.item[part], self.items.cold["constant"])
            scores[part] += np.einsum("ij,ij->i", design[pairs.person[part]], vectors)
        occasions = self.occasions(data, people, pairs)
        for name, effect in self.effects.items():
            effect.add(tastes.tables.get(name, effect.table), occasions, scores)
        return np.float32(self.mean) + np.float32(self.spread) * scores

    def _owned_by(self, owner: str) -> list[str]:
        return [name for name, effect in self.effects.items() if effect.term.owner == owner]

    def _fold_in_users(self, data: Dataset, users: Array) -> None:
        people = People.of(data, users)
        self.items.erase(("met",), users[people.history.sizes == 0])
        self.users.erase(("trusts",), users[people.trusters.sizes == 0])
        self.users.erase(("trusters",), users[people.trusts.sizes == 0])
        tastes = self._solve_people(data, people)
        self.users.vectors[users], self.users.doubts[users] = tastes.vectors, tastes.doubts
        self.users.noise[users] = tastes.noise
        for name, table in tastes.tables.items():
            self.effects[name].table.replace(users, table)

    def _solve_people(self, data: Dataset, people: People) -> Tastes:
        ratings = ratings_in(people.history)
        occasions = self._rated(data, ratings, people.trusts, ratings.owners(), ratings.index)
        targets, cells = self._left_for("user", ratings, occasions)
        centres = self.users.centres(user_inputs(people, distinct(people.history)))
        problem = (ratings, targets, self.items.vectors[ratings.index], centres, self.users.precision)
        vectors, noise = solved(*problem, list(cells.values()), self.items.noise[ratings.index], self.variance)
        tables = {name: each.fitted().table for name, each in cells.items()}
        return Tastes(vectors, noise, doubts_after(ratings.sizes, self.users.stakes), tables)

    def _fold_in_items(self, data: Dataset, items: Array) -> None:
        raters = data.raters.select(items)
        ratings = ratings_in(raters)
        occasions = self._rated(data, ratings, data.trusts, ratings.index, items[ratings.owners()])
        targets, cells = self._left_for("item", ratings, occasions)
        centres = self.items.centres(item_inputs(data.items.features.select(items), distinct(raters)))
        problem = (ratings, targets, self.users.vectors[ratings.index], centres, self.items.precision)
        self.items.vectors[items], _ = solved(*problem, list(cells.values()), self.users.noise[ratings.index])
        self.items.doubts[items] = doubts_after(ratings.sizes, self.items.stakes)
        for name, each in cells.items():
            self.effects[name].table.replace(items, each.fitted().table)

    def _rated(self, data: Dataset, ratings: Rows, trusts: Rows, users: Array, items: Array) -> Occasions:
        """The occasions of these ratings, whose `users` are rows of `trusts`."""
        signals = self.opinions.signals(data, trusts, users, items) if self.opinions else NO_SIGNALS
        return Occasions.of(ratings, users, items, data.items.features, self.fame[items], signals)

    def _left_for(self, owner: str, ratings: Rows, occasions: Occasions) -> tuple[Array, dict[str, Cells]]:
        """What is left of these rows' ratings after everybody else's effects, and the cells of their own."""
        others, cells = np.zeros(len(ratings.index), np.float32), {}
        for name, effect in self.effects.items():
            if effect.term.owner == owner:
                cells[name] = Cells(effect.term, effect.groups, occasions, ratings.spans)
                cells[name].precision = effect.precision
            else:
                effect.add(effect.table, occasions, others)
        return standardised(ratings, self.mean, self.spread) - others, cells
