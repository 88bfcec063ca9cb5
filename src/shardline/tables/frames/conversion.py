"""A frame of any library as an Arrow table and as Parquet, and a table as a frame of the caller's library."""

import sys
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute.parquet import TableWriter
from shardline.errors import InputError
from shardline.tables import limits
from shardline.tables.arrow_types import plain_type, without_nan
from shardline.tables.column_names import distinct, listed

NAME = "the frame"
"""What messages call it."""

_CELLS_PER_ROW_GROUP = 2**22


def to_table(frame: Any) -> tuple[pa.Table, list[str]]:
    """The frame's columns under distinct names, and warnings of what had to be changed."""
    warnings: list[str] = []
    if _is_a(frame, "pandas", "DataFrame"):
        from shardline.tables.frames import of_pandas

        table, warnings = of_pandas.to_table(frame)
    elif _is_a(frame, "polars", "LazyFrame"):
        table = _from_polars(frame.collect())
    elif _is_a(frame, "polars", "DataFrame"):
        table = _from_polars(frame)
    else:
        table = _from_stream(frame)

    if not table.num_columns:
        raise InputError(f"{NAME} has no columns")
    limits.check_schema(NAME, table.schema)
    names = distinct(table.column_names)
    made_up = [name for name, given in zip(names, table.column_names, strict=True) if name != given]
    if made_up:
        warnings.append(f"{NAME} has columns with a blank or repeated name, which are read as {listed(made_up)}")
    return table.rename_columns(names), warnings


def like(frame: Any, rows: pa.Table, table: pa.Table, own_columns: Mapping[int, int]) -> Any:
    """A table with a row for each of the frame's, in the frame's library. `rows` is the frame as a table.

    `own_columns` maps places in `table` to places in `rows`. Those columns are taken from the frame as it has them.
    """
    if _is_a(frame, "pandas", "DataFrame"):
        from shardline.tables.frames import of_pandas

        return of_pandas.with_columns_of(frame, of_pandas.from_table(table, frame.index), own_columns)
    for place, own_place in own_columns.items():
        field = rows.field(own_place).with_name(table.column_names[place])
        table = table.set_column(place, field, rows[own_place])
    if _is_a(frame, "polars", "DataFrame") or _is_a(frame, "polars", "LazyFrame"):
        return sys.modules["polars"].from_arrow(table)
    return table


def to_parquet(table: pa.Table) -> pa.Buffer:
    """The same values give the same bytes, however their library stores them and however they are chunked."""
    table = pa.table([_expanded(column) for column in table.columns], table.column_names)
    schema = pa.schema((field.name, _stored_type(field.type)) for field in table.schema)
    rows_per_group = _CELLS_PER_ROW_GROUP // table.num_columns
    sink = pa.BufferOutputStream()
    with closing(TableWriter(sink, schema)) as writer:
        for start in range(0, len(table), rows_per_group):
            group = table.slice(start, rows_per_group)
            writer.write(pa.table([_stored(group[field.name], field) for field in schema], schema=schema))
    return sink.getvalue()


def _is_a(value: object, library: str, class_name: str) -> bool:
    """A library that is not loaded cannot have made the value."""
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], class_name))


def _from_polars(frame: Any) -> pa.Table:
    for column in frame.iter_columns():
        if column.dtype == sys.modules["polars"].Object:  # It would give addresses in memory.
            raise _cannot_store(column.name, column.dtype)
        try:
            column.clear().to_arrow()
        except pa.ArrowInvalid:  # As for integers of 128 bits.
            raise _cannot_store(column.name, column.dtype) from None
    return frame.to_arrow()


def _from_stream(frame: Any) -> pa.Table:
    stream = pa.chunked_array(frame)
    if not pa.types.is_struct(stream.type):
        kind = type(frame).__name__
        raise InputError(f"a source is a whole frame, and this {kind} is one column; make a frame of it")
    return pa.Table.from_arrays(stream.flatten(), [field.name for field in stream.type])


def _expanded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.run_end_decode(column) if pa.types.is_run_end_encoded(column.type) else column


def _stored_type(kind: pa.DataType) -> pa.DataType:
    """A column with no type stays so, since a reader tells that from text."""
    return kind if pa.types.is_null(kind) else plain_type(kind)


def _stored(column: pa.ChunkedArray, field: pa.Field) -> pa.Array:
    try:
        return without_nan(column.cast(field.type).combine_chunks())
    except pa.ArrowException:
        raise _cannot_store(field.name, column.type) from None


def _cannot_store(name: str, kind: object) -> InputError:
    return InputError(f"column {name!r} of {NAME} is {kind}, which cannot be stored; cast the column, or drop it")
