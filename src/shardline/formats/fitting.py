"""Making columns fit a format that has fewer types than Arrow."""

from collections.abc import Callable

import pyarrow as pa

from shardline.compute import arrays
from shardline.errors import InputError


def cannot_hold(format: str, column: str, what: object) -> InputError:
    remedy = "write .parquet, or change the column with `derive`"
    return InputError(f"{format} cannot hold column {column!r}, which has {what}; {remedy}")


def as_lists(values: pa.Array) -> pa.Array:
    """A tensor as lists within lists, and any other extension type as it is stored."""
    if isinstance(values.type, pa.FixedShapeTensorType):
        shape, values = values.type.shape, values.storage.flatten()
        for size in reversed(shape):
            values = pa.FixedSizeListArray.from_arrays(values, size)
    elif isinstance(values, pa.ExtensionArray):
        values = values.storage
    return values.cast(_varying(values.type)) if pa.types.is_fixed_size_list(values.type) else values


def _varying(kind: pa.DataType) -> pa.DataType:
    return pa.list_(_varying(kind.value_type)) if pa.types.is_fixed_size_list(kind) else kind


def with_lists(table: pa.Table) -> pa.Table:
    return pa.table([as_lists(arrays.whole(column)) for column in table.columns], table.column_names)


def retyped(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with `change` applied to each scalar type in it."""
    if pa.types.is_map(kind):
        return pa.map_(retyped(kind.key_type, change), retyped(kind.item_type, change))
    if pa.types.is_struct(kind):
        return pa.struct([(part.name, retyped(part.type, change)) for part in kind])
    return pa.list_(retyped(kind.value_type, change)) if arrays.is_list(kind) else change(kind)


def signed(kind: pa.DataType) -> pa.DataType:
    """For a format with no unsigned integers."""
    return pa.int64() if pa.types.is_unsigned_integer(kind) else kind


def cast(table: pa.Table, schema: pa.Schema, format: str) -> pa.Table:
    columns = []
    for column, target in zip(with_lists(table).columns, schema, strict=True):
        try:
            columns.append(column.cast(target.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise cannot_hold(format, target.name, f"{column.type}: {error}") from None
    return pa.table(columns, schema=schema)


def stored_schema(schema: pa.Schema, change: Callable[[pa.DataType], pa.DataType]) -> pa.Schema:
    """What `cast` can make of tables of the schema."""
    return pa.schema((one.name, retyped(one.type, change)) for one in with_lists(schema.empty_table()).schema)
