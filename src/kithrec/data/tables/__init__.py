"""Reading tables as people have them, under canonical names and types."""

from kithrec.data.tables.readers import (
    id_text,
    parse_time,
    read_ids,
    read_interactions,
    read_pairs,
    read_side,
    read_trust,
)
from kithrec.data.tables.source import Source, Table, TableLike

__all__ = [
    "Source",
    "Table",
    "TableLike",
    "id_text",
    "parse_time",
    "read_ids",
    "read_interactions",
    "read_pairs",
    "read_side",
    "read_trust",
]
