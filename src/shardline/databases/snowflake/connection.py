"""Snowflake's SQL, and a connection through ADBC."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

import adbc_driver_snowflake
import pyarrow as pa

from shardline.databases.connections.adbc import AdbcConnection
from shardline.databases.connections.connection import RawBatch
from shardline.databases.connections.failures import Failure
from shardline.databases.snowflake.options import driver_options
from shardline.databases.sql import types
from shardline.databases.sql.columns import NANOSECONDS, Column, Probe
from shardline.databases.sql.dialect import Dialect
from shardline.databases.sql.ranges import Range
from shardline.databases.sql.selection import Selection
from shardline.databases.sql.statements import Snapshot, Statement, select_no_rows, time_as_text
from shardline.errors import ShardlineError

# The defaults hold up to 200 batches for each of 10 downloads.
_BOUNDED_MEMORY = {"adbc.rpc.result_queue_size": "1", "adbc.snowflake.rpc.prefetch_concurrency": "2"}
_TIME_TYPES = {
    "time": types.time(),
    "timestamp_ntz": types.timestamp(),
    "timestamp_ltz": types.timestamptz(),
    "timestamp_tz": types.timestamptz(),
}
_HAS_NANOSECONDS = Probe("DATE_PART(nanosecond, {}) % 1000 <> 0", NANOSECONDS)
# A refused login has the SQLSTATE of a lost connection. 26000x is a missing account, user or password.
_REFUSED_LOGIN_CODES = re.compile(r"\b(3901(00|02|44|86|89)|39030[13]|390201|26000[0-2])\b")


class SnowflakeDialect(Dialect):
    syntax = "snowflake"
    folds_to_upper = True
    indexed = False
    stores_results = True

    def checksum(self, columns: Sequence[Column]) -> str:
        return f"HASH_AGG({', '.join(self.quote(column.name) for column in columns)})"


class SnowflakeConnection(AdbcConnection):
    dialect = SnowflakeDialect()

    def open(self, url: str, password: str | None) -> None:
        # Or the driver asks each cloud's metadata address where it is running, for Snowflake's telemetry.
        os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        self.open_database(adbc_driver_snowflake.connect(db_kwargs=driver_options(url, password)))

    def describe(self, relation: Statement) -> list[Column]:
        with self._execute(select_no_rows(relation)) as reader:
            return [_column(field) for field in reader.schema]

    def stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[RawBatch]:
        with self._execute(statement) as reader:
            for batch in reader:
                yield RawBatch(batch.columns)

    def size_of_last_result(self) -> int:
        [count] = self.one_row(Statement(f"SELECT COUNT(*) FROM {self._last_result()}"))
        return int(count)

    def freeze(self, selection: Selection, ranges: Sequence[Range]) -> Snapshot:
        with self._execute(selection.across(["*"], ranges)):
            pass  # The server stores the result, so none of it is read.
        return Snapshot(relation=self._last_result())

    def diagnose(self, error: Exception) -> Failure | None:
        failure = super().diagnose(error)
        if failure and _REFUSED_LOGIN_CODES.search(failure.message):
            return Failure(failure.message, lasting=True)
        return failure

    def _execute(self, statement: Statement) -> AbstractContextManager[pa.RecordBatchReader]:
        sql, values = self.dialect.positional(statement, lambda *_: "?")
        # The driver binds no dates or times.
        return self.result(sql, [time_as_text(value) for value in values], _BOUNDED_MEMORY)

    def _last_result(self) -> str:
        """The last result as a relation. Snowflake keeps it for a day, for any session of the same user."""
        [query_id] = self.one_row(Statement("SELECT LAST_QUERY_ID()"))
        if not re.fullmatch(r"[0-9a-f-]+", query_id):
            raise ShardlineError(f"{self.url} gave {query_id!r} as the id of a query")
        return f"TABLE(RESULT_SCAN('{query_id}'))"


def _column(field: pa.Field) -> Column:
    metadata = field.metadata or {}
    type_name = metadata.get(b"SNOWFLAKE_TYPE") or metadata.get(b"logicalType") or b""
    sql_type = type_name.decode().lower()
    if sql_type in _TIME_TYPES:
        # The driver misreads most other scales: it takes scale / 3 for the unit, and a TZ's ticks for seconds.
        cast = f"CAST({{}} AS {sql_type.upper()}(9))"
        probe = None if sql_type == "time" else _HAS_NANOSECONDS
        return Column(field.name, _TIME_TYPES[sql_type], sql_type, cast=cast, probe=probe)
    if field.type == pa.decimal128(38, 0):  # What every integer type stands for.
        return Column(field.name, pa.int64(), sql_type)
    return Column(field.name, types.from_arrow(field.type), sql_type)
