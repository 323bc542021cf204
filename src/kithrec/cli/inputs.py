"""The options that say how to read a table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

if TYPE_CHECKING:
    from kithrec.data.tables import Source


@Parameter(name="*", group="Reading tables")
@dataclass(frozen=True)
class Reading:
    encoding: str = "utf-8"

    def source(self, path: str | Path, table: str = "interactions", like: Mapping[str, Any] | None = None) -> Source:
        from kithrec.data.tables import Source

        return Source(path, encoding=self.encoding)
