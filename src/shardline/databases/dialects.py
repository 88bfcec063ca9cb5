"""What differs between databases rather than between their drivers: quoting, transactions, checksums, odd types."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import ClassVar

import pyarrow as pa
from sqlglot.dialects import DIALECT_MODULE_NAMES

from shardline.databases import columns
from shardline.databases.columns import Column
from shardline.databases.statements import Value
from shardline.spec import sql


@dataclass(frozen=True)
class Dialect:
    """Standard SQL, and no promise of a transaction."""

    syntax: str = "postgres"
    """The sqlglot dialect that reads its strings and comments, and quotes its names."""
    upper: bool = False
    """Whether a name without quotes stands for one in capitals."""

    begin: ClassVar[tuple[str, ...]] = ()
    """What a session starts with."""
    repeatable: ClassVar[bool] = False
    """Whether all statements of a session then see the same data."""
    export: ClassVar[str | None] = None
    """A query for the name under which other sessions can see that data too."""
    tables: ClassVar[str | None] = None
    """A query for the names of the tables, where there are few enough to suggest."""
    indexed: ClassVar[bool] = True
    """Whether a query for one range can be expected to cost only that range."""
    reads_files: ClassVar[bool] = False
    """Whether a query can read files, which no snapshot covers."""
    stores_results: ClassVar[bool] = False
    """Whether the server keeps each result, so that it can be counted and selected from."""

    def quote(self, name: str) -> str:
        return sql.quoted(name, self.syntax)

    @property
    def count(self) -> str:
        return "COUNT_BIG(*)" if self.syntax == "tsql" else "COUNT(*)"  # SQL Server's COUNT has 32 bits.

    def literal(self, value: Value) -> str:
        """The value in SQL, for drivers that cannot bind it."""
        if isinstance(value, datetime):
            return f"TIMESTAMP '{value.isoformat(' ')}'"
        if isinstance(value, date):
            return f"DATE '{value}'"
        if isinstance(value, str):
            return sql.text_literal(value, self.syntax)
        return f" {value}".upper()  # Without the space, a negative number after a minus would start a comment.

    def begin_at(self, snapshot: str) -> tuple[str, ...]:
        return self.begin

    def ordered(self, query: str) -> str:
        """The query, such that a select around it keeps its ORDER BY."""
        return query

    def compared(self, column: Column, parameter: str) -> str:
        """The parameter, such that it compares with the column."""
        return parameter

    def selected(self, column: Column) -> str:
        return column.cast.replace("{}", self.quote(column.name))

    def column(self, name: str, sql_type: str) -> Column | None:
        """The column for a type's name, or None if the name says nothing."""
        kind = columns.named(sql_type)
        return None if kind is None else Column(name, kind, sql_type)

    def checksum(self, result: Sequence[Column]) -> str | None:
        """An aggregate that changes with any value, whatever the order of the rows.

        A hash of a row must not be linear in the hashes of its cells, or two rows could swap a value unnoticed.
        """
        return None


class PostgreSQL(Dialect):
    _ISOLATION = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
    _SETTINGS = (
        "SET LOCAL TimeZone = 'UTC'",
        "SET LOCAL synchronize_seqscans = off",  # Or a scan may start in the middle of a table.
        "SET LOCAL idle_in_transaction_session_timeout = 0",  # The session that holds the snapshot only waits.
    )
    begin = (_ISOLATION, *_SETTINGS)
    repeatable = True
    export = "SELECT pg_export_snapshot()"

    def begin_at(self, snapshot: str) -> tuple[str, ...]:
        return (self._ISOLATION, f"SET TRANSACTION SNAPSHOT '{snapshot}'", *self._SETTINGS)

    def column(self, name: str, sql_type: str) -> Column:
        if sql_type == "interval":
            cast, months = "CAST(EXTRACT(EPOCH FROM {}) * 1000000 AS bigint)", "date_trunc('month', {}) <> '0'"
            return Column(name, columns.DURATION, sql_type, cast, pa.int64(), (months, columns.MONTHS))
        if sql_type in ("oid", "money"):
            through, kind = ("bigint", pa.int64()) if sql_type == "oid" else ("numeric", pa.float64())
            return Column(name, kind, sql_type, f"CAST({{}} AS {through})", pa.string())
        kind, array, cast = columns.named(sql_type), sql_type.endswith("[]"), "{}"
        if kind is None:
            kind, cast = (pa.list_(pa.string()), "CAST({} AS text[])") if array else (pa.string(), "CAST({} AS text)")
        wire = (pa.list_(pa.string()) if array else pa.string()) if sql_type.startswith("numeric") else None
        probe = ("array_ndims({}) > 1", columns.DIMENSIONS) if array else None
        return Column(name, kind, sql_type, cast, wire, probe)

    def checksum(self, result: Sequence[Column]) -> str:
        def cell(column: Column) -> str:
            # The server's hash of a numeric leaves out the sign, json has none, and a collation may ignore case.
            name = self.quote(column.name)
            if column.sql_type.startswith("numeric") and not pa.types.is_list(column.type):
                return f"{name}, {name} < 0"
            plain = column.wire is None and (pa.types.is_primitive(column.type) or column.sql_type in ("uuid", "bytea"))
            return name if plain else f'CAST({name} AS text) COLLATE "C"'

        return f"sum(hashtextextended(CAST(hash_record_extended(ROW({', '.join(map(cell, result))}), 0) AS text), 0))"


class MySQL(Dialect):
    begin = (
        "SET time_zone = '+00:00', net_write_timeout = 3600",
        "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
    )
    repeatable = True

    def ordered(self, query: str) -> str:
        if sql.is_ordered(query, self.syntax) and not sql.is_limited(query, self.syntax):
            return f"{query}\nLIMIT {2**63 - 1}"
        return query

    def column(self, name: str, sql_type: str) -> Column | None:
        if sql_type == "tinyint(1)":  # What BOOLEAN stands for. It can hold other numbers than 0 and 1.
            return Column(name, pa.bool_(), sql_type, wire=pa.int64())
        if sql_type.startswith("bit"):
            kind = pa.bool_() if sql_type == "bit(1)" else pa.int64()
            return Column(name, kind, sql_type, "{} + 0", pa.string())
        if sql_type.startswith("float"):  # The server would send six digits of it.
            return Column(name, pa.float32(), sql_type, "{} + 0e0", pa.float64())
        kind = columns.TIMESTAMPTZ if sql_type == "timestamp" else columns.named(sql_type)
        if kind is None:
            return None
        # As objects, drivers turn 0000-00-00 into NULL, and a TIME of 25 hours into one o'clock.
        return Column(name, kind, sql_type, wire=pa.string() if pa.types.is_temporal(kind) else None)

    def checksum(self, result: Sequence[Column]) -> str:
        def cell(column: Column) -> str:
            # Bytes that are not UTF-8 cannot be joined, and a row longer than max_allowed_packet would give NULL.
            raw = f"CAST({self.selected(column)} AS BINARY)"
            text = f"HEX({raw})" if pa.types.is_primitive(column.type) else f"SHA2({raw}, 256)"
            return f"IFNULL({text}, '-')"

        row = ", ".join(map(cell, result))
        return f"SUM(CAST(CONV(LEFT(SHA2(CONCAT_WS(',', {row}), 256), 15), 16, 10) AS UNSIGNED))"


class H2(Dialect):
    begin = ("SET TIME ZONE 'UTC'", "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SNAPSHOT")
    repeatable = True

    def column(self, name: str, sql_type: str) -> Column | None:
        if sql_type.startswith(("interval day", "interval hour", "interval minute", "interval second")):
            return Column(name, columns.DURATION, sql_type)
        return super().column(name, sql_type)


class Trino(Dialect):
    begin = ("SET TIME ZONE 'UTC'",)
    indexed = False

    def column(self, name: str, sql_type: str) -> Column | None:
        nested = sql_type.startswith(("array", "map", "row"))
        return super().column(name, sql_type) or (Column(name, pa.string(), sql_type) if nested else None)

    def checksum(self, result: Sequence[Column]) -> str | None:
        if any(column.sql_type.startswith(("array", "map", "row")) for column in result):
            return None  # Not all of these can be cast to text.

        def cell(column: Column) -> str:
            name = self.quote(column.name)
            text = f"json_format({name})" if column.sql_type == "json" else f"CAST({name} AS varchar)"
            return f"to_hex({name})" if column.type == pa.binary() else text

        return f"to_hex(checksum(json_format(CAST(ROW({', '.join(map(cell, result))}) AS JSON))))"


class Hive(Dialect):
    begin: ClassVar[tuple[str, ...]] = (
        "SET hive.resultset.use.unique.column.names=false",  # Or a column's name would start with its table's.
        "SET hive.compute.query.using.stats=false",  # Or a count could come from statistics that are stale.
    )
    indexed = False

    def literal(self, value: Value) -> str:
        if isinstance(value, str):  # The server expands `${name}` even in a string.
            return f"decode(unhex('{value.encode().hex()}'), 'UTF-8')"
        return super().literal(value)

    def column(self, name: str, sql_type: str) -> Column:
        if sql_type == "float":
            return Column(name, pa.float32(), sql_type)
        kind = columns.named(sql_type)
        if kind is None:
            return Column(name, pa.string(), sql_type)
        if pa.types.is_temporal(kind):  # The driver's calendar is Julian before 1582.
            return Column(name, kind, sql_type, "CAST({} AS STRING)", pa.string())
        return Column(name, kind, sql_type)


class Spark(Hive):
    # Without the second, the server gathers a whole result in its own memory.
    begin = ("SET spark.sql.session.timeZone=UTC", "SET spark.sql.thriftServer.incrementalCollect=true")

    def column(self, name: str, sql_type: str) -> Column:
        if not sql_type.startswith(("array<", "map<", "struct<")):
            standard = {"timestamp": "timestamptz", "timestamp_ntz": "timestamp"}.get(sql_type, sql_type)
            return super().column(name, standard)

        # The server's own text for these escapes nothing, so it cannot be read back.
        item = None
        if sql_type.startswith("array<"):
            item = self.column(name, sql_type.removeprefix("array<").removesuffix(">"))
        if item and item.type != pa.binary() and "<" not in item.sql_type:
            return Column(name, pa.list_(item.type), sql_type, "to_json(CAST({} AS ARRAY<STRING>))", pa.string())
        return Column(name, pa.string(), sql_type, "to_json({})")

    def checksum(self, result: Sequence[Column]) -> str:
        # The hash passes over a NULL, so without the flags a value could move to the next column unnoticed.
        cells = [f"{self.selected(column)}, {self.quote(column.name)} IS NULL" for column in result]
        return f"sum(CAST(xxhash64({', '.join(cells)}) AS DECIMAL(20, 0)))"


# By what a JDBC driver or SQLAlchemy calls the database, in lower case.
_KNOWN: dict[str, tuple[type[Dialect], str]] = {
    "apache hive": (Hive, "hive"),
    "h2": (H2, "postgres"),
    "mariadb": (MySQL, "mysql"),
    "microsoft sql server": (Dialect, "tsql"),
    "mssql": (Dialect, "tsql"),
    "mysql": (MySQL, "mysql"),
    "postgresql": (PostgreSQL, "postgres"),
    "spark sql": (Spark, "spark"),
    "trino": (Trino, "trino"),
}


def dialect_of(product: str, quote_mark: str, upper: bool) -> Dialect:
    """`quote_mark` is what the driver puts around a name, which settles the syntax of an unknown database."""
    name = product.lower()
    if name in _KNOWN:
        kind, syntax = _KNOWN[name]
        return kind(syntax, upper)
    if name in DIALECT_MODULE_NAMES:
        return Dialect(name, upper)
    return Dialect("hive" if quote_mark == "`" else "postgres", upper)
