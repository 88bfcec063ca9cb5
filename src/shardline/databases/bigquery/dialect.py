"""BigQuery's SQL and types."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from shardline.databases.sql import types
from shardline.databases.sql.columns import Column
from shardline.databases.sql.dialect import Dialect

_TYPES = {
    "TIMESTAMP": types.timestamptz(),
    "NUMERIC": pa.decimal128(38, 9),
    "BIGNUMERIC": pa.decimal256(76, 38),
    "INTERVAL": types.duration(),
    "GEOGRAPHY": pa.string(),
}


class BigQueryDialect(Dialect):
    syntax = "bigquery"
    indexed = False
    stores_results = True

    def comparable(self, column: Column, parameter: str) -> str:
        if pa.types.is_temporal(column.type):
            return f"CAST({parameter} AS {column.sql_type.upper()})"
        return parameter

    def checksum(self, columns: Sequence[Column]) -> str:
        return self.sum_of(self.row_hash(columns))

    def row_hash(self, columns: Sequence[Column]) -> str:
        row = ", ".join(self.quote(column.name) for column in columns)
        return f"FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({row})))"

    def sum_of(self, row_hash: str) -> str:
        return f"SUM(CAST({row_hash} AS NUMERIC))"


def column_of(field: Any) -> Column:
    """From the client's `SchemaField`."""
    type_name = field.field_type
    if type_name.endswith("NUMERIC") and field.precision:
        arrow_type = types.decimal(field.precision, field.scale or 0)
    else:
        arrow_type = _TYPES.get(type_name, types.from_sql(type_name))

    if arrow_type is None:  # A STRUCT or a RANGE.
        return Column(field.name, pa.string(), type_name.lower(), cast="IF({} IS NULL, NULL, TO_JSON_STRING({}))")
    if field.mode == "REPEATED":
        arrow_type = pa.list_(arrow_type)
    return Column(field.name, arrow_type, type_name.lower())
