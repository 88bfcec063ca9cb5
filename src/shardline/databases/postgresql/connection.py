"""PostgreSQL through ADBC, which streams a binary COPY into Arrow."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import Any
from urllib.parse import quote

import adbc_driver_postgresql
import pyarrow as pa

from shardline.databases.connections.adbc import AdbcConnection
from shardline.databases.connections.connection import BATCH_BYTES, RawBatch
from shardline.databases.connections.failures import Failure
from shardline.databases.postgresql.dialect import PostgreSQLDialect, signed_scale
from shardline.databases.sql.columns import Column
from shardline.databases.sql.ranges import BOUND_NAMES
from shardline.databases.sql.statements import Statement, Value, select_no_rows
from shardline.errors import InputError

_DEFAULT_OPTIONS = {
    "fallback_application_name": "shardline",
    "client_encoding": "UTF8",
    # Without these two, a server that vanishes would be waited for until the end of time.
    "connect_timeout": "30",
    "keepalives_idle": "60",
}
# Otherwise the driver reads the columns of every table in the database, for each connection.
_BUILT_IN_TYPES = {"adbc.postgresql.type_resolver_mode": "builtin"}
_NO_COPY = {"adbc.postgresql.use_copy": "false"}
_STREAMING = {"adbc.postgresql.batch_size_hint_bytes": str(BATCH_BYTES)}
_TYPE_MODIFIER_OFFSET = 4

_UNNAMED_TYPE = re.compile(r"unnamed<oid:(\d+)>")
# With its schema, an enum called `year` cannot pass for the standard type. An array of ranges is read as one text.
_TYPE_NAME = """
SELECT format('%s.%s%s', typnamespace::regnamespace, typname, CASE WHEN oid <> wanted THEN '[]' END)
FROM pg_catalog.pg_type, CAST(CAST($1 AS text) AS oid) AS wanted
WHERE oid = wanted OR (typarray = wanted AND typtype <> 'r' AND typreceive::oid <> 0)
ORDER BY oid = wanted
"""

# Failures to connect have no SQLSTATE.
_REFUSED = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba\.conf|permission denied|not permitted to log in"
    r"|invalid (URI|connection option|integer value|percent-encoded|\w+ value)"
)
_NOISE = re.compile(r"^(Failed to [\w ]+|Execution error \[\w+\]): (ERROR: +)?|\s*Query was:.*", re.DOTALL)


class PostgreSQLConnection(AdbcConnection):
    dialect: PostgreSQLDialect = PostgreSQLDialect()

    def open(self, url: str, password: str | None) -> None:
        options = {name: value for name, value in _DEFAULT_OPTIONS.items() if f"{name}=" not in url}
        if password:
            options["password"] = password
        added = "&".join(f"{name}={quote(value, safe='')}" for name, value in options.items())
        separator = "&" if "?" in url else "?"
        self.open_database(adbc_driver_postgresql.connect(f"{url}{separator}{added}", _BUILT_IN_TYPES))
        try:
            self._refuse_redshift()
        except BaseException:
            self.close()
            raise
        self._connection.set_autocommit(False)

    def describe(self, relation: Statement) -> list[Column]:
        columns = []
        for name, sql_type in self._sql_types(select_no_rows(relation)):
            if sql_type == "numeric[]":  # The driver tells the precision of an item, but not of an array.
                first_item = f"{self.dialect.quote(name)}[1]"
                [(_, item_type)] = self._sql_types(select_no_rows(relation, first_item))
                sql_type = f"{item_type}[]"
            columns.append(self.dialect.column(name, sql_type))
        return columns

    def stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[RawBatch]:
        # The driver puts the query in brackets, and a comment may end its last line.
        with self.result(self._without_parameters(statement) + "\n", options=_STREAMING) as reader:
            for batch in reader:
                yield RawBatch(batch.columns)

    def diagnose(self, error: Any) -> Failure | None:
        failure = super().diagnose(error)
        if failure is None:
            return None
        message = _NOISE.sub("", failure.message)
        if not error.sqlstate:
            return Failure(" ".join(message.split()), lasting=_REFUSED.search(message) is not None)
        return Failure(message, failure.lasting)

    def _refuse_redshift(self) -> None:
        [version] = self._first_column("SELECT version()")
        if "Redshift" in version:
            raise InputError(f"{self.url} is Redshift, which takes a redshift:// or jdbc:redshift: URL")

    def _sql_types(self, query: Statement) -> list[tuple[str, str]]:
        """The name and the type of each column."""
        with self.result(self._without_parameters(query), options=_NO_COPY) as reader:
            schema = reader.schema
        return [(field.name, self._type_name(field)) for field in schema]

    def _type_name(self, field: pa.Field) -> str:
        """The driver names the types that are built in, and the catalog the others."""
        sql_type = _sql_type(field)
        unnamed = _UNNAMED_TYPE.fullmatch(sql_type)
        if unnamed is None:
            return sql_type
        return self._first_column(_TYPE_NAME, [unnamed[1]])[0]

    def _without_parameters(self, statement: Statement) -> str:
        """SQL that reads each value from a setting of the transaction, to which it was bound.

        COPY takes no parameters, and without COPY the driver holds the whole result in memory.
        """
        sql, values = self.dialect.positional(statement, lambda number, _: f"${number}")
        if not values:
            return sql
        value_types = self._parameter_types(sql, values)
        for number, value in enumerate(values, 1):
            self._first_column(f"SELECT set_config('shardline.p{number}', $1, true)", [str(value)])

        def read_setting(number: int, name: str) -> str:
            setting = f"CAST(current_setting('shardline.p{number}') AS {value_types[number - 1]})"
            # A subquery is evaluated once, not for each row. It also hides the value from the planner, which
            # does no harm to a range of the outermost select, but might to the joins of a user's query.
            return f"(SELECT {setting})" if name in BOUND_NAMES else setting

        sql, _ = self.dialect.positional(statement, read_setting)
        return sql

    def _parameter_types(self, sql: str, values: Sequence[Value]) -> list[str]:
        """As with a literal, the server decides whether text is an enum, a UUID or a number."""
        literal_types = [_literal_type(value) for value in values]
        if "unknown" not in literal_types:
            return literal_types
        self._first_column(f"PREPARE shardline ({', '.join(literal_types)}) AS {sql}")
        query = "SELECT format_type(unnest(parameter_types), -1) FROM pg_prepared_statements WHERE name = $1"
        decided_types = self._first_column(query, ["shardline"])
        self.run("DEALLOCATE shardline")
        return decided_types

    def _first_column(self, sql: str, values: Sequence[str] = ()) -> list[str]:
        with self.result(sql, values, _NO_COPY) as reader:
            return [value for batch in reader for value in batch[0].to_pylist()]


def _literal_type(value: Value) -> str:
    """The type that the value would have as a literal."""
    if isinstance(value, str):
        return "unknown"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, datetime):
        return "timestamp"
    if isinstance(value, date):
        return "date"
    if isinstance(value, int) and abs(value) < 2**31:
        return "integer"
    if isinstance(value, int) and abs(value) < 2**63:
        return "bigint"
    return "numeric"


def _sql_type(field: pa.Field) -> str:
    name = field.metadata.get(b"POSTGRESQL:type", b"unknown").decode()
    is_array = pa.types.is_list(field.type)
    if is_array:
        name = name.removeprefix("_")
    modifier = int(field.metadata.get(b"POSTGRESQL:typmod", -1)) - _TYPE_MODIFIER_OFFSET
    if name == "numeric" and modifier >= 0:
        precision = modifier >> 16
        name = f"numeric({precision},{signed_scale(modifier)})"
    return f"{name}[]" if is_array else name
