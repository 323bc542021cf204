"""What goes into the readers, and what comes out."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Source:
    """A table, together with how to read it."""

    data: Any = field(repr=False)
    _: KW_ONLY
    columns: str | Sequence[str] | Mapping[str, str | int] | None = None
    kinds: Mapping[str, str] | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    query: str | None = field(default=None, repr=False)
    wide: bool = False

    def options(self) -> dict[str, Any]:
        """The settings that differ from the defaults, as JSON values: `Source(other, **options)` reads the same way."""
        chosen = {f.name: getattr(self, f.name) for f in fields(self) if f.repr and getattr(self, f.name) != f.default}
        return {name: dict(value) if isinstance(value, Mapping) else value for name, value in chosen.items()}


TableLike: TypeAlias = Source | str | os.PathLike[str] | Any


@dataclass(frozen=True)
class Table:
    """A table under canonical names and types, with an account of how it was read."""

    frame: pl.DataFrame
    name: str
    options: dict[str, Any] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
