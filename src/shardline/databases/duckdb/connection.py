"""DuckDB's SQL, and a connection in this process."""

from collections.abc import Iterator, Sequence

import duckdb
import pyarrow as pa

from shardline.databases.connections.connection import Connection, RawBatch
from shardline.databases.connections.embedded import database_path
from shardline.databases.connections.failures import Failure
from shardline.databases.sql import types
from shardline.databases.sql.columns import Column
from shardline.databases.sql.dialect import Dialect
from shardline.databases.sql.ranges import Range
from shardline.databases.sql.selection import Selection
from shardline.databases.sql.statements import Snapshot, Statement, select_no_rows

_MOST_CELLS_PER_BATCH = 1_500_000
_MOST_ROWS_PER_BATCH = 2**17
# In Arrow, these would lose their zone, their sign or their meaning.
_TYPES_READ_AS_TEXT = ("time with time zone", "bit", "bignum", "uhugeint")
_TYPE_FAMILIES_READ_AS_TEXT = ("union", "variant")
# The class of an error does not tell: a lock and a missing file share one, and in mid-stream all are Arrow's.
_PASSING_WORDS = ("Could not set lock", "Out of Memory", "HTTP Error", "Could not establish connection", "INTERRUPT")


class DuckDBDialect(Dialect):
    syntax = "duckdb"
    begin = ("SET TimeZone = 'UTC'", "BEGIN TRANSACTION READ ONLY")
    repeatable = True
    reads_files = True
    list_tables = "SELECT table_name FROM information_schema.tables ORDER BY 1"

    def checksum(self, columns: Sequence[Column]) -> str:
        cells = []
        for column in columns:
            name = self.quote(column.name)
            # The hash of a 128-bit number is the same for 0 and -1.
            cells.append(name if pa.types.is_primitive(column.type) else f"CAST({name} AS VARCHAR)")
        return f"CAST(sum(hash(hash({', '.join(cells)}))) AS VARCHAR)"


class DuckDBConnection(Connection):
    dialect = DuckDBDialect()

    def open(self, url: str, password: str | None) -> None:
        path = database_path(url)
        self._connection = duckdb.connect(path or ":memory:", read_only=path is not None)
        self.run("SET autoinstall_known_extensions = false")

    def describe(self, relation: Statement) -> list[Column]:
        result = self._execute(select_no_rows(relation))
        sql_types = [str(sql_type).lower() for sql_type in result.types]
        columns = []
        for field, sql_type in zip(result.to_arrow_table().schema, sql_types, strict=True):
            if sql_type in _TYPES_READ_AS_TEXT or sql_type.startswith(_TYPE_FAMILIES_READ_AS_TEXT):
                columns.append(Column(field.name, pa.string(), sql_type, cast="CAST({} AS VARCHAR)"))
            else:
                columns.append(Column(field.name, types.from_arrow(field.type), sql_type))
        return columns

    def stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[RawBatch]:
        width = len(columns) if columns else 1
        batch_rows = max(1, min(_MOST_ROWS_PER_BATCH, _MOST_CELLS_PER_BATCH // width))
        with self._execute(statement).to_arrow_reader(batch_rows) as reader:
            for batch in reader:
                yield RawBatch(batch.columns)

    def freeze(self, selection: Selection, ranges: Sequence[Range]) -> Snapshot:
        return Snapshot()  # No process can open the file for writing while this one has it open.

    def run(self, sql: str) -> None:
        self._connection.execute(sql)

    def diagnose(self, error: Exception) -> Failure | None:
        if not isinstance(error, duckdb.Error | OSError | pa.ArrowInvalid):
            return None
        message = str(error)
        return Failure(message, lasting=not any(words in message for words in _PASSING_WORDS))

    def close(self) -> None:
        self._connection.close()

    def _execute(self, statement: Statement) -> duckdb.DuckDBPyRelation:
        sql, values = self.dialect.positional(statement, lambda number, _: f"${number}")
        return self._connection.sql(sql, params=values)  # This streams, where `execute` holds the whole result.
