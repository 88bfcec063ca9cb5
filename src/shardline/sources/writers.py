"""Writing tables as one file. A new format is one function and one row here."""

from collections.abc import Callable, Iterable
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shardline.compute import arrays
from shardline.compute.parquet import TableWriter
from shardline.errors import InputError
from shardline.sources.expressions import connect, query
from shardline.store.files import Writer


def write_parquet(sink: Writer, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with closing(TableWriter(sink, schema)) as writer:
        for table in tables:
            writer.write(table)


def write_csv(sink: Writer, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """Lists and structs are written as JSON."""
    for field in schema:
        if pa.types.is_binary(field.type) or pa.types.is_fixed_size_binary(field.type):
            raise InputError(f"CSV cannot hold column {field.name!r}, which is {field.type}; use .parquet")
    flat = pa.schema(field.with_type(pa.string()) if pa.types.is_nested(field.type) else field for field in schema)
    with pyarrow.csv.CSVWriter(sink, flat) as writer:
        for table in tables:
            columns = [_as_json(column) if pa.types.is_nested(column.type) else column for column in table.columns]
            writer.write_table(pa.table(columns, schema=flat))


def write_jsonl(sink: Writer, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    for table in filter(len, tables):
        for field in schema:
            if pa.types.is_floating(field.type) and pc.any(pc.is_inf(table[field.name])).as_py():
                raise InputError(f"JSON cannot hold the infinity in column {field.name!r}; use .parquet or .csv")
        lines = _as_json(table.to_struct_array())
        sink.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
        sink.write(b"\n")


def _as_json(values: arrays.Column) -> pa.Array:
    with connect() as connection:
        connection.register("rows", pa.table({"value": values}))
        return arrays.whole(query(connection, "SELECT to_json(value)::VARCHAR FROM rows")[0])


WRITERS: dict[str, Callable[[Writer, pa.Schema, Iterable[pa.Table]], None]] = {
    "parquet": write_parquet,
    "csv": write_csv,
    "jsonl": write_jsonl,
}
