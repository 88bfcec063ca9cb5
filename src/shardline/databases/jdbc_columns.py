"""The columns of a JDBC result, from what its driver tells of them."""

import re
from dataclasses import replace
from typing import Any

import pyarrow as pa

from shardline.databases import columns
from shardline.databases.columns import Column
from shardline.databases.dialects import H2, Dialect, MySQL, PostgreSQL, Trino
from shardline.databases.jvm import optional

# The codes of java.sql.Types, for drivers whose own names may mean anything: Oracle's DATE has a time.
_CODES = {
    **dict.fromkeys((-6, 5, 4, -5), "bigint"),
    **dict.fromkeys((-2, -3, -4, 2004), "binary"),
    -7: "boolean",
    16: "boolean",
    7: "real",
    6: "double",
    8: "double",
    2: "decimal",
    3: "decimal",
    1: "char",
    -15: "char",
    91: "date",
    92: "time",
    93: "timestamp",
    2014: "timestamptz",
    # Oracle's own: BINARY_FLOAT, BINARY_DOUBLE, and the timestamps with a zone and with a local one.
    100: "real",
    101: "double",
    -101: "timestamptz",
    -102: "timestamptz",
}
_ORACLE_FLOATING_SCALE = -127


def described(metadata: Any, dialect: Dialect) -> list[Column]:
    return [_column(metadata, number, dialect) for number in range(1, metadata.getColumnCount() + 1)]


def _column(metadata: Any, number: int, dialect: Dialect) -> Column:
    name = str(optional(metadata.getColumnLabel, number) or metadata.getColumnName(number))
    standard = _CODES.get(optional(metadata.getColumnType, number), "text")
    sql_type = _sql_type(metadata, number, dialect, standard)
    column = dialect.column(name, sql_type) or dialect.column(name, standard)
    assert column
    if pa.types.is_list(column.type) and not isinstance(dialect, PostgreSQL | H2):
        return replace(column, wire=pa.list_(pa.string()))  # Many drivers give items only as objects.
    if isinstance(dialect, MySQL) and pa.types.is_temporal(column.type):
        return replace(column, cast="CAST({} AS CHAR)")  # Even getString goes through java.sql.Date.
    if isinstance(dialect, Trino) and column.type in (pa.date32(), columns.TIMESTAMP):
        return replace(column, wire=pa.string())  # As objects, they are on a calendar that is Julian before 1582.
    return column


def _sql_type(metadata: Any, number: int, dialect: Dialect, standard: str) -> str:
    name = str(optional(metadata.getColumnTypeName, number) or standard).lower()
    precision = optional(metadata.getPrecision, number)
    scale = optional(metadata.getScale, number)
    if type(dialect) is Dialect and columns.named(name) != columns.TIMESTAMPTZ and "[]" not in name:
        name = "decimal" if name.endswith("unsigned") or name.startswith("uint") else standard
    if isinstance(dialect, PostgreSQL) and name.startswith("_"):
        name = f"{name[1:]}[]"
    if precision is None or scale is None or scale == _ORACLE_FLOATING_SCALE:
        return name

    if isinstance(dialect, PostgreSQL) and scale > 1000:
        scale = (scale ^ 1024) - 1024  # A signed number of 11 bits.
    if isinstance(dialect, MySQL) and name in ("tinyint", "bit"):
        return f"{name}({precision})"
    return re.sub(r"^(numeric|decimal)\b(?!\()", rf"\1({precision},{scale})", name)
