"""From the ids, visitors and visits that a caller names to the People that a scorer serves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from kithrec.core.query import Id, OneOrMany
from kithrec.core.scorer import People
from kithrec.core.visits import blank_columns, on_visits, visit_rows
from kithrec.data import entries
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.data.side import Side
from kithrec.data.tables import TableLike, id_text
from kithrec.data.tables.values import texts_of_ids
from kithrec.errors import InputError, require, unknown
from kithrec.kernels.jit import Array
from kithrec.progress import log

MAX_MEMBERS = 100
MAX_KEPT = 200_000  # Ids whose codes are kept, at about 150 bytes each.


@dataclass(frozen=True)
class Visitor:
    """Somebody who is not in the model, known by any of these or by nothing. Nothing of theirs is stored.

    Args:
        items: Items that they like, oldest first, or a mapping from item to rating.
        friends: Users whom they trust.
        attributes: Values for the columns of the users table.
        name: What results call them.
    """

    items: OneOrMany | Mapping[Id, float | None] = ()
    friends: OneOrMany = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    name: str = "visitor"


@dataclass(frozen=True)
class Group:
    """Several people who get one list together, such as a family on a film night.

    Args:
        members: Up to 100 ids and `Visitor`s.
        name: What results call them.
    """

    members: Iterable[Id | Visitor]
    name: str = "group"

    def __post_init__(self) -> None:
        require(not isinstance(self.members, str), 'a group takes a list of members, as in Group(["anna", "bruno"])')
        object.__setattr__(self, "members", tuple(self.members))
        require(1 <= len(tuple(self.members)) <= MAX_MEMBERS, f"a group has from 1 to {MAX_MEMBERS} members")


@dataclass(frozen=True)
class Visits:
    """The users of a table of interactions that count for one request. With a `visitor`, all its rows are theirs."""

    table: TableLike
    visitor: Visitor | None = None


Who: TypeAlias = OneOrMany | Visitor | Visits
Lone: TypeAlias = str | int | Visitor


def ids_given(ids: OneOrMany) -> list[Id]:
    """One id or many, as a list."""
    require(not hasattr(ids, "columns"), "give ids, such as one column of the frame, not a whole frame")
    if isinstance(ids, pl.Series):
        return ids.to_list()
    return [ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(ids)


def id_texts(ids: OneOrMany) -> list[str]:
    """One id or many, as text."""
    return texts_of_ids(given) if (given := ids_given(ids)) else []


def looked_up(side: Side, ids: Sequence[Id]) -> Array:
    """The code of each id as a caller spells it, or -1. Requests name the same ids over and over, so codes are kept."""
    kept = side.derived.setdefault("codes", {})
    try:
        found = list(map(kept.get, ids))
    except TypeError:
        raise InputError("give ids as one plain list, of texts or whole numbers") from None
    try:
        return np.array(found, np.int32)
    except TypeError:  # Some are None.
        new = [each for each, code in zip(ids, found, strict=True) if code is None]
    codes = dict(zip(new, side.ids.codes(id_texts(new)).tolist(), strict=True))
    if len(kept) < MAX_KEPT:
        kept.update((each, code) for each, code in codes.items() if code >= 0)
    return np.array(list(map(codes.get, ids, found)), np.int32)


def id_series(ids: OneOrMany) -> pl.Series:
    """As `id_texts`, in a column."""
    if isinstance(ids, pl.Series) and ids.dtype.is_integer() and not ids.has_nulls():
        return ids.cast(pl.String)
    return pl.Series(id_texts(ids), dtype=pl.String)


def distinct_ids(ids: OneOrMany) -> pl.Series:
    """As `id_series`, with each id only where it first comes."""
    names = id_series(ids)
    return names.unique(maintain_order=True) if len(names) > 1 else names


def known_code(side: Side, role: str, name: Id) -> int:
    """The code of an id, or an error."""
    if (code := side.ids.code(id_text(name))) < 0:
        raise InputError(f"unknown {role} {id_text(name)!r}")
    return code


def known_codes(side: Side, what: str, ids: pl.Series | list[str], strict: bool = False) -> Array:
    """The codes of ids, -1 for unknown ones, which are reported, or if `strict` refused."""
    codes = side.ids.codes(ids) if isinstance(ids, pl.Series) else looked_up(side, ids)
    if np.count_nonzero(missing := codes < 0):
        first = ids[int(missing.argmax())]
        require(not strict, f"unknown {what}: {missing.sum():,}, such as {first!r}")
        log.warning(f"Unknown {what}: {missing.sum():,} of {len(ids):,}, such as {first!r}.")
    return codes


def people_of(data: Dataset, who: Who, strict: bool = False) -> tuple[pl.Series, People]:
    """The distinct names in the order given, and their rows. An unknown id is a visitor who brought nothing."""
    if isinstance(who, Lone):
        name, person = one_person(data, who, strict)
        return pl.Series([name]), person
    if isinstance(who, Visits):
        return _on_visits(data, who, strict)
    require(not isinstance(who, Group), "only recommend takes a group")
    if isinstance(who, list | tuple):
        require(not any(isinstance(each, Visitor | Group) for each in who), "for many visitors at once, give visits=")
    names = distinct_ids(who)
    return names, People.of(data, known_codes(data.users, "users", names, strict))


def one_person(data: Dataset, who: Who, strict: bool = False) -> tuple[str, People]:
    """As `people_of`, where there must be just one."""
    if isinstance(who, Visitor):
        return who.name, _visiting(data, who)
    if isinstance(who, str | int):
        name = id_text(who)
        return name, People.of(data, known_codes(data.users, "users", [name], strict))
    names, people = people_of(data, who, strict)
    require(len(names) == 1, "name one user")
    return names[0], people


def _on_visits(data: Dataset, visits: Visits, strict: bool) -> tuple[pl.Series, People]:
    """Users come in the order of their first rows. A stranger is no mistake here, so there is no note of them."""
    names, person, items, columns = visit_rows(data, visits.table)
    if visits.visitor:
        names, people = people_of(data, visits.visitor)
        person = np.zeros_like(person)
    else:
        codes = known_codes(data.users, "users", names, True) if strict else data.users.ids.codes(names)
        people = People.of(data, codes)
    return names, on_visits(data, people, person, known_codes(data.items, "items", items), columns)


def _visiting(data: Dataset, visitor: Visitor) -> People:
    person = People.of(data, np.array([-1], np.int32))
    if friends := id_texts(visitor.friends):
        codes = known_codes(data.users, "friends", friends)
        codes = np.unique(codes[codes >= 0])
        links = entries.link_columns(data, pl.DataFrame({"trustee": codes}), "time" in data.trusts)
        person = replace(person, trusts=Rows.group(np.zeros(len(codes)), 1, codes, links))
    if visitor.attributes:
        for name in visitor.attributes.keys() - data.users.kinds.keys():
            raise unknown("user column", name, data.users.kinds)
        row = {**visitor.attributes, "user": visitor.name}
        person = replace(person, features=data.users.encode(data.users.read([row], "user").frame))
    return _with_items(data, person, visitor.items)


def _with_items(data: Dataset, person: People, items: OneOrMany | Mapping[Id, float | None]) -> People:
    """A visitor's items are a visit in which each item counts once, at its last mention."""
    ids = id_texts(items)
    last = sorted({name: place for place, name in enumerate(ids)}.values())
    columns = blank_columns(data, len(last))
    if isinstance(items, Mapping):
        ratings = np.array(list(items.values()), np.float64)[last]
        if len(given := ratings[~np.isnan(ratings)]):
            low, high = data.scale
            require(data.rated, "the fit had no ratings, so give a visitor's items as a list")
            require(low <= given.min() and given.max() <= high, f"ratings must be from {low:g} to {high:g}")
            columns["rating"][:] = ratings
    codes = known_codes(data.items, "items", [ids[place] for place in last])
    return on_visits(data, person, np.zeros(len(last), np.int32), codes, columns)
