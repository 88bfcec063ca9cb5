"""Their columns in types that can be missing in any row, and that Parquet then gives back."""

import pyarrow as pa

from shardline.tables.arrow_types import without_nan


def nullable_type(kind: pa.DataType) -> pa.DataType:
    """The fields of a missing struct, and the items of a missing list of fixed size, are nulls themselves."""
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(nullable_type(kind.value_type), kind.list_size)
    if pa.types.is_struct(kind):
        return pa.struct((field.name, _field_type(field.type)) for field in kind)
    return kind


def _field_type(kind: pa.DataType) -> pa.DataType:
    """Parquet cannot give back a list of fixed size from within a missing struct."""
    if isinstance(kind, pa.FixedShapeTensorType):
        kind = kind.storage_type
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(kind.value_type)
    return nullable_type(kind)


def with_missing_tensors_filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A missing tensor becomes one of nulls, as it does in ingest."""
    if not column.null_count:
        return column
    if not isinstance(column.type, pa.FixedShapeTensorType) and not pa.types.is_fixed_size_list(column.type):
        return column
    return pa.chunked_array([without_nan(chunk) for chunk in column.chunks], column.type)
