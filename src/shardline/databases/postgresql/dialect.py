"""PostgreSQL's SQL and types, for its own driver and for JDBC."""

import re
from collections.abc import Sequence
from dataclasses import replace

from shardline.databases.postgresql.pgjdbc import PGJDBC
from shardline.databases.server_dialects.base import JdbcType, ServerDialect, UnknownDialect
from shardline.databases.sql import types
from shardline.databases.sql.columns import DIMENSIONS, MONTHS, Column, Probe
from shardline.lazy import pa

_ISOLATION = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_SETTINGS = (
    "SET LOCAL TimeZone = 'UTC'",
    "SET LOCAL synchronize_seqscans = off",  # Or a scan may start in the middle of a table.
    "SET LOCAL idle_in_transaction_session_timeout = 0",  # The session that holds the snapshot only waits.
)
_NUMERIC = re.compile(r"numeric(\(.*\))?")
_BIGINTS = ("int8", "bigserial")
_SCALE_BITS = 11
_LARGEST_SCALE = 1000


class PostgreSQLDialect(ServerDialect):
    name = "postgresql"
    products = ("postgresql",)
    begin = (_ISOLATION, *_SETTINGS)
    repeatable = True
    export_snapshot = "SELECT pg_export_snapshot()"
    jdbc_drivers = {"org.postgresql": PGJDBC}
    jdbc_types_array_items = True

    def begin_at(self, snapshot: str) -> tuple[str, ...]:
        return (_ISOLATION, f"SET TRANSACTION SNAPSHOT '{snapshot}'", *_SETTINGS)

    def column(self, name: str, sql_type: str) -> Column:
        if sql_type == "interval":
            cast = "CAST(EXTRACT(EPOCH FROM {}) * 1000000 AS bigint)"
            has_months = Probe("date_trunc('month', {}) <> '0'", MONTHS)
            return Column(name, types.duration(), sql_type, cast=cast, fetch_as=pa.int64(), probe=has_months)
        if sql_type == "oid":
            return Column(name, pa.int64(), sql_type, cast="CAST({} AS bigint)", fetch_as=pa.string())
        if sql_type == "money":
            return Column(name, pa.float64(), sql_type, cast="CAST({} AS numeric)", fetch_as=pa.string())

        is_array = sql_type.endswith("[]")
        text_type = pa.list_(pa.string()) if is_array else pa.string()
        as_text = "CAST({} AS text[])" if is_array else "CAST({} AS text)"
        probe = Probe("array_ndims({}) > 1", DIMENSIONS) if is_array else None
        arrow_type = types.from_sql(sql_type)
        if arrow_type is None:
            return Column(name, text_type, sql_type, cast=as_text, probe=probe)
        if _NUMERIC.fullmatch(sql_type.removesuffix("[]")):
            # The server prints one as fast as it packs one. The ADBC driver takes as long as for eight other cells.
            return Column(name, arrow_type, sql_type, cast=as_text, fetch_as=text_type, probe=probe)
        return Column(name, arrow_type, sql_type, probe=probe)

    def checksum(self, columns: Sequence[Column]) -> str:
        cells = ", ".join(self._hashable(column) for column in columns)
        # The hash of a record is linear in its cells. As the seed of another hash, all its 64 bits are mixed.
        return f"sum(hashint4extended(0, hash_record_extended(ROW({cells}), 0)))"

    def _hashable(self, column: Column) -> str:
        # The server's hash of a numeric leaves out the sign, json has none, and a collation may ignore case.
        name = self.quote(column.name)
        if _NUMERIC.fullmatch(column.sql_type):
            return f"{name}, {name} < 0"
        if column.sql_type in _BIGINTS:
            return f"{name}, {name} >> 32"  # Its hash folds the two halves into one, so 1 would pass for 2 ** 32.
        has_exact_hash = pa.types.is_primitive(column.type) or column.sql_type in ("uuid", "bytea")
        if has_exact_hash and column.fetch_as is None:
            return name
        return f'CAST({name} AS text) COLLATE "C"'

    def jdbc_type_name(self, jdbc_type: JdbcType) -> str:
        if jdbc_type.name.startswith("_"):
            jdbc_type = replace(jdbc_type, name=jdbc_type.name.removeprefix("_") + "[]")
        if jdbc_type.scale is not None and jdbc_type.scale > _LARGEST_SCALE:
            jdbc_type = replace(jdbc_type, scale=signed_scale(jdbc_type.scale))
        return super().jdbc_type_name(jdbc_type)

    def for_sqlalchemy(self) -> ServerDialect:
        """That route is for servers which only speak PostgreSQL's protocol."""
        return UnknownDialect()


def signed_scale(bits: int) -> int:
    """The scale of a numeric, from the lowest bits of its type modifier. It may be negative."""
    unsigned = bits % 2**_SCALE_BITS
    is_negative = unsigned >= 2 ** (_SCALE_BITS - 1)
    return unsigned - 2**_SCALE_BITS if is_negative else unsigned
