"""Making columns fit a format that has fewer types than Arrow."""

from collections.abc import Callable

import pyarrow as pa

from shardline.compute import arrays
from shardline.errors import InputError

TypeChange = Callable[[pa.DataType], pa.DataType]


def cannot_hold(format: str, column: str, what: object) -> InputError:
    remedy = "write .parquet, or change the column with `derive`"
    return InputError(f"{format} cannot hold column {column!r}, which has {what}; {remedy}")


def as_lists(values: pa.Array) -> pa.Array:
    """A tensor as lists within lists, and any other extension type as it is stored."""
    if isinstance(values.type, pa.FixedShapeTensorType):
        shape = values.type.shape
        values = values.storage.flatten()
        for size in reversed(shape):
            values = pa.FixedSizeListArray.from_arrays(values, size)
    elif isinstance(values, pa.ExtensionArray):
        values = values.storage
    if pa.types.is_fixed_size_list(values.type):
        return values.cast(_of_any_length(values.type))
    return values


def _of_any_length(kind: pa.DataType) -> pa.DataType:
    """The type with plain lists in place of those of a fixed size."""
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_of_any_length(kind.value_type))
    return kind


def with_lists(table: pa.Table) -> pa.Table:
    """The table with `as_lists` applied to each column."""
    return pa.table([as_lists(arrays.whole(column)) for column in table.columns], table.column_names)


def retyped(kind: pa.DataType, change: TypeChange) -> pa.DataType:
    """The type with `change` applied to each scalar type in it."""
    if pa.types.is_map(kind):
        return pa.map_(retyped(kind.key_type, change), retyped(kind.item_type, change))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, retyped(field.type, change)) for field in kind])
    if arrays.is_list(kind):
        return pa.list_(retyped(kind.value_type, change))
    return change(kind)


def signed(kind: pa.DataType) -> pa.DataType:
    """The type to store in a format with no unsigned integers."""
    return pa.int64() if pa.types.is_unsigned_integer(kind) else kind


def stored_schema(schema: pa.Schema, change: TypeChange) -> pa.Schema:
    """The schema with tensors as lists, and with `change` applied to each scalar type."""
    fields = with_lists(schema.empty_table()).schema
    return pa.schema((field.name, retyped(field.type, change)) for field in fields)


def cast(table: pa.Table, schema: pa.Schema, format: str) -> pa.Table:
    """The table with the types of a `stored_schema`. A value that does not fit is an error."""
    columns = []
    for column, field in zip(with_lists(table).columns, schema, strict=True):
        try:
            columns.append(column.cast(field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise cannot_hold(format, field.name, f"{column.type}: {error}") from None
    return pa.table(columns, schema=schema)
