"""Whole columns as JSON text, written by DuckDB."""

import pyarrow as pa

from shardline.compute import arrays
from shardline.tables.sql.connection import connect, query


def columns_as_json(table: pa.Table) -> list[pa.Array]:
    """A missing value stays missing."""
    names = [f"c{index}" for index in range(table.num_columns)]
    selection = ", ".join(f"to_json({name})::VARCHAR" for name in names)
    with connect() as connection:
        connection.register("rows", table.rename_columns(names))
        texts = query(connection, f"SELECT {selection} FROM rows")
    return [arrays.whole(column) for column in texts.columns]


def column_as_json(values: arrays.Column) -> pa.Array:
    return columns_as_json(pa.table({"value": values}))[0]
