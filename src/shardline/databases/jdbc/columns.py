"""The columns of a JDBC result, from what its driver tells of them."""

from typing import Any

from shardline.databases.jdbc.jvm import optional
from shardline.databases.server_dialects.base import JdbcType, ServerDialect
from shardline.databases.sql.columns import Column

# By the codes of java.sql.Types.
_STANDARD_NAMES = {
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
    # Oracle's additions: BINARY_FLOAT, BINARY_DOUBLE, and the timestamps with a zone and with a local one.
    100: "real",
    101: "double",
    -101: "timestamptz",
    -102: "timestamptz",
}
_FLOATING_SCALE = -127  # What Oracle's driver gives for a NUMBER that has no fixed scale.


def result_columns(metadata: Any, dialect: ServerDialect) -> list[Column]:
    """From a java.sql.ResultSetMetaData."""
    columns = []
    for number in range(1, metadata.getColumnCount() + 1):
        name = str(optional(metadata.getColumnLabel, number) or metadata.getColumnName(number))
        jdbc_type = _jdbc_type(metadata, number)
        column = dialect.column(name, dialect.jdbc_type_name(jdbc_type))
        if column is None:
            column = dialect.column(name, jdbc_type.standard_name)
        assert column
        columns.append(dialect.jdbc_column(column))
    return columns


def _jdbc_type(metadata: Any, number: int) -> JdbcType:
    standard_name = _STANDARD_NAMES.get(optional(metadata.getColumnType, number), "text")
    name = str(optional(metadata.getColumnTypeName, number) or standard_name).lower()
    precision = optional(metadata.getPrecision, number)
    scale = optional(metadata.getScale, number)
    if precision is None or scale is None or scale == _FLOATING_SCALE:
        return JdbcType(name, standard_name, precision=None, scale=None)
    return JdbcType(name, standard_name, int(precision), int(scale))
