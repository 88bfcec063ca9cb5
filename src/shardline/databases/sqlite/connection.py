"""SQLite's SQL, and a connection in this process."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from shardline.databases.connections.connection import Connection, RawBatch
from shardline.databases.connections.cursors import batches_from_rows
from shardline.databases.connections.embedded import database_path
from shardline.databases.connections.failures import Failure
from shardline.databases.sql import types
from shardline.databases.sql.columns import Column
from shardline.databases.sql.dialect import Dialect
from shardline.databases.sql.statements import Statement, select_no_rows, time_as_text

_PASSING_ERRORS = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_FULL", "SQLITE_NOMEM")


class SQLiteDialect(Dialect):
    syntax = "sqlite"
    begin = ("BEGIN", "SELECT count(*) FROM sqlite_master")  # The first read takes the snapshot.
    repeatable = True
    list_tables = (
        "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite%' ORDER BY 1"
    )


class SQLiteConnection(Connection):
    dialect = SQLiteDialect()

    def open(self, url: str, password: str | None) -> None:
        path = database_path(url)
        uri = f"{Path(path).as_uri()}?mode=ro" if path else ":memory:"
        self._connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)

    def describe(self, relation: Statement) -> list[Column]:
        """The columns by their declared types. Those that have none are typed by what they hold."""
        sql_types = self._declared_types(relation)
        # All of SQLite's floats have 64 bits.
        declared = {name: types.from_sql(sql_type.replace("real", "double")) for name, sql_type in sql_types.items()}
        # A view says BLOB or NUM where it only knows an affinity.
        vague_names = [name for name, arrow_type in declared.items() if arrow_type in (None, pa.binary())]
        arrow_types = declared | self._types_of_values(relation, vague_names)

        columns = []
        for name, arrow_type in arrow_types.items():
            columns.append(Column(name, pa.string() if arrow_type is None else arrow_type, sql_types[name]))
        return columns

    def stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[RawBatch]:
        with closing(self._execute(statement)) as cursor:
            yield from batches_from_rows(cursor.fetchmany, columns)

    def diagnose(self, error: Exception) -> Failure | None:
        if not isinstance(error, sqlite3.Error):
            return None
        error_name = getattr(error, "sqlite_errorname", "")
        return Failure(str(error), lasting=not error_name.startswith(_PASSING_ERRORS))

    def close(self) -> None:
        self._connection.close()

    def _execute(self, statement: Statement) -> sqlite3.Cursor:
        sql, values = self.dialect.positional(statement, lambda *_: "?")
        return self._connection.execute(sql, [time_as_text(value) for value in values])

    def _declared_types(self, relation: Statement) -> dict[str, str]:
        """By column. Only a view shows those of a query."""
        query = select_no_rows(relation)
        self._execute(query)  # So that an error speaks of the query, and not of the view.
        without_values, _ = self.dialect.positional(query, lambda *_: "NULL")
        self.run(f"CREATE TEMP VIEW shardline AS {without_values}")
        rows = self._connection.execute("SELECT name, type FROM pragma_table_info('shardline')")
        return {name: sql_type.lower() for name, sql_type in rows}

    def _types_of_values(self, relation: Statement, names: Sequence[str]) -> dict[str, pa.DataType]:
        """For those of these columns that hold any value, a type that takes all of them."""
        if not names:
            return {}
        items = ", ".join(f"group_concat(DISTINCT typeof({self.dialect.quote(name)}))" for name in names)
        row = self._execute(replace(relation, sql=f"SELECT {items} FROM {relation.sql}")).fetchone()
        arrow_types = {}
        for name, listed_classes in zip(names, row, strict=True):
            storage_classes = set((listed_classes or "null").split(",")) - {"null"}
            if storage_classes:
                arrow_types[name] = _common_type(storage_classes)
        return arrow_types


def _common_type(storage_classes: set[str]) -> pa.DataType:
    if storage_classes == {"integer"}:
        return pa.int64()
    if storage_classes <= {"integer", "real"}:
        return pa.float64()
    if "blob" in storage_classes:
        return pa.binary()
    return pa.string()
