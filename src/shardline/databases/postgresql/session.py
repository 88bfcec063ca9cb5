"""PostgreSQL through ADBC, which streams a binary COPY into Arrow."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import Any
from urllib.parse import quote

import adbc_driver_postgresql
import pyarrow as pa

from shardline.databases.adbc import AdbcSession, batches
from shardline.databases.columns import Column
from shardline.databases.dialects import PostgreSQL
from shardline.databases.failures import Failure
from shardline.databases.ranges import BOUNDS
from shardline.databases.session import BATCH_BYTES, Wire
from shardline.databases.statements import Statement, Value

# Failures to connect have no SQLSTATE.
_REFUSED = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba\.conf|permission denied|not permitted to log in"
    r"|invalid (URI|connection option|integer value|percent-encoded|\w+ value)"
)
_NOISE = re.compile(r"^(Failed to [\w ]+|Execution error \[\w+\]): (ERROR: +)?|\s*Query was:.*", re.DOTALL)
_TYPES = ((bool, "boolean"), (float, "numeric"), (datetime, "timestamp"), (date, "date"))
_NO_COPY = {"adbc.postgresql.use_copy": "false"}


class PostgreSQLSession(AdbcSession):
    dialect = PostgreSQL()

    def _connect(self, url: str, password: str | None) -> None:
        # Without the two timeouts, a server that vanishes would be waited for until the end of time.
        options = {"fallback_application_name": "shardline", "connect_timeout": "30", "keepalives_idle": "60"}
        options |= {"client_encoding": "UTF8"} | ({"password": password} if password else {})
        added = "&".join(f"{name}={quote(value, safe='')}" for name, value in options.items() if f"{name}=" not in url)
        if password and "password=" not in added:  # The URL has an sslpassword.
            added += f"&password={quote(password, safe='')}"
        self._open(adbc_driver_postgresql.connect(f"{url}{'&' if '?' in url else '?'}{added}"))
        self._connection.set_autocommit(False)

    def _describe(self, empty: Statement, relation: Statement) -> list[Column]:
        with self._result(self._bound(empty), options=_NO_COPY) as reader:
            types = [(field.name, _sql_type(field)) for field in reader.schema]
        for index, (name, sql_type) in enumerate(types):
            if sql_type == "numeric[]":  # The driver tells the precision of an item, but not of an array.
                item = Statement(empty.sql.replace("*", f"{self.dialect.quote(name)}[1]", 1), empty.values)
                types[index] = name, f"{self._describe(item, relation)[0].sql_type}[]"
        return [self.dialect.column(name, sql_type) for name, sql_type in types]

    def _stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[Wire]:
        options = {"adbc.postgresql.batch_size_hint_bytes": str(BATCH_BYTES)}
        with self._result(self._bound(statement) + "\n", options=options) as reader:
            yield from (Wire(batch.columns) for batch in batches(reader))

    def _bound(self, statement: Statement) -> str:
        """SQL that reads each value from a setting of the transaction, to which it was bound.

        COPY takes no parameters, and without COPY the driver holds the whole result in memory.
        """
        sql, values = self.positional(statement, lambda number, _: f"${number}")
        if not values:
            return sql
        types = list(map(_type, values))
        if "text" in types:  # As with a literal, the server decides whether text is an enum, a UUID or a number.
            self._fetch(f"PREPARE shardline ({', '.join('unknown' if t == 'text' else t for t in types)}) AS {sql}")
            names = "SELECT format_type(unnest(parameter_types), -1) FROM pg_prepared_statements WHERE name = $1"
            types = self._fetch(names, ["shardline"])
            self._run("DEALLOCATE shardline")
        for number, value in enumerate(values, 1):
            self._fetch(f"SELECT set_config('shardline.p{number}', $1, true)", [str(value)])

        def setting(number: int, name: str) -> str:
            sql = f"CAST(current_setting('shardline.p{number}') AS {types[number - 1]})"
            # A subquery is evaluated once, not for each row. It also hides the value from the planner, which
            # does no harm to a range of the outermost select, but might to the joins of a user's query.
            return f"(SELECT {sql})" if name in BOUNDS else sql

        return self.positional(statement, setting)[0]

    def _fetch(self, sql: str, values: Sequence[str] = ()) -> list[str]:
        with self._result(sql, values, _NO_COPY) as reader:
            return [value for batch in batches(reader) for value in batch[0].to_pylist()]

    def _diagnose(self, error: Any) -> Failure | None:
        if (failure := super()._diagnose(error)) is None:
            return None
        message = _NOISE.sub("", failure.message)
        if "typarray" in message:
            return Failure("this looks like Redshift, which takes a redshift:// or jdbc:redshift: URL", True)
        if not error.sqlstate:
            return Failure(" ".join(message.split()), _REFUSED.search(message) is not None)
        return Failure(message, failure.lasting)


def _type(value: Value) -> str:
    """The type that the value would have as a literal."""
    for kind, name in _TYPES:
        if isinstance(value, kind):
            return name
    if isinstance(value, int):
        return "integer" if abs(value) < 2**31 else "bigint" if abs(value) < 2**63 else "numeric"
    return "text"


def _sql_type(field: pa.Field) -> str:
    name = field.metadata.get(b"POSTGRESQL:type", b"unknown").decode()
    array, modifier = pa.types.is_list(field.type), int(field.metadata.get(b"POSTGRESQL:typmod", -1)) - 4
    name = name.removeprefix("_") if array else name
    if name == "numeric" and modifier >= 0:  # The scale is a signed number of 11 bits.
        name = f"numeric({modifier >> 16},{((modifier & 0x7FF) ^ 1024) - 1024})"
    return name + "[]" * array
