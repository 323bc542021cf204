"""The result of an SQL query."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from kithrec.data.tables.memory import column_of
from kithrec.data.tables.raw import Raw
from kithrec.data.tables.source import Source
from kithrec.errors import InputError, import_extra, require


def read_sqlite(path: Path, source: Source) -> Raw:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        # A read-only database could still write others, through ATTACH or VACUUM INTO.
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        return read_query(str(path), connection, source)


def read_postgres(source: Source) -> Raw:
    psycopg, name = import_extra("psycopg", "postgres"), "PostgreSQL"
    try:
        connection = psycopg.connect(source.data)
    except psycopg.Error as error:
        # The driver quotes the parts of an address that it cannot make sense of, and one may be the password.
        sound = isinstance(error, psycopg.OperationalError) and source.data.count("@") < 2
        raise InputError(f"{name}: {error if sound else 'the address is malformed'}") from None
    with closing(connection):
        connection.read_only = True
        return read_query(name, connection, source)


def read_query(name: str, connection: Any, source: Source) -> Raw:
    """Runs the query on any DB-API connection."""
    require(bool(source.query), f"{name} is a database; say what to read, as in --query 'SELECT * FROM ratings'")
    try:
        with closing(connection.cursor()) as cursor:
            cursor.execute(source.query)
            labels = [column[0] for column in cursor.description or ()]
            rows = cursor.fetchall() if labels else []
    except getattr(connection, "Error", ()) as error:
        raise InputError(f"{name}: the query failed: {error}") from error
    require(bool(labels), f"{name}: the query gives no table")
    return Raw(name, source, [column_of(label, [row[at] for row in rows]) for at, label in enumerate(labels)])
