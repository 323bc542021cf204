"""A benchmark case: a folder with train.csv and test.csv, and perhaps trust.csv, items.csv and users.csv."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl


@dataclass(frozen=True)
class Case:
    name: str
    train: pl.DataFrame
    test: pl.DataFrame
    sides: dict[str, pl.DataFrame]

    @classmethod
    def read(cls, folder: Path) -> "Case":
        tables = {path.stem: pl.read_csv(path, infer_schema_length=None) for path in folder.glob("*.csv")}
        return cls(folder.name, tables.pop("train"), tables.pop("test"), tables)
