"""The Arrow types that raw rows have, and how they mark a missing value."""

import base64
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays

_IN_PLACE_OF_VIEWS = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


def plain_type(kind: pa.DataType) -> pa.DataType:
    """One spelling for types that differ only in how they are stored."""
    if arrays.is_text(kind) or pa.types.is_null(kind):
        return pa.string()
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_float16(kind):
        return pa.float32()
    if pa.types.is_date64(kind):
        return pa.date32()
    if pa.types.is_timestamp(kind):
        unit = "ms" if kind.unit == "s" else kind.unit  # Parquet has no seconds.
        return pa.timestamp(unit, "UTC" if kind.tz else None)
    if isinstance(kind, pa.FixedShapeTensorType):
        axes = kind.permutation or range(len(kind.shape))
        return pa.fixed_shape_tensor(plain_type(kind.value_type), [kind.shape[axis] for axis in axes])
    if pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind):
        return pa.binary()
    if is_kept_as_json(kind):
        return pa.string()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(plain_type(kind.value_type))
    return without_views(kind)


def without_views(kind: pa.DataType) -> pa.DataType:
    """The type with plain text and bytes for views at any depth. Polars writes views, and Arrow cannot filter them."""
    replaced = with_replaced(kind, _IN_PLACE_OF_VIEWS)
    return kind if replaced == kind else replaced  # An equal map may name its entries otherwise, which cache keys show.


def with_replaced(kind: pa.DataType, replacements: Mapping[pa.DataType, pa.DataType]) -> pa.DataType:
    """The type with some scalar types replaced, also in dictionaries, structs, maps and lists. All else stays."""

    def replaced(field: pa.Field) -> pa.Field:
        return field.with_type(with_replaced(field.type, replacements))

    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, with_replaced(kind.value_type, replacements), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([replaced(field) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(replaced(kind.key_field), replaced(kind.item_field), kind.keys_sorted)
    if pa.types.is_list(kind):
        return pa.list_(replaced(kind.value_field))
    if pa.types.is_large_list(kind):
        return pa.large_list(replaced(kind.value_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(replaced(kind.value_field), kind.list_size)
    return kind if arrays.is_compound(kind) else replacements.get(kind, kind)


def is_kept_as_json(kind: pa.DataType) -> bool:
    """Whether values of the type become JSON text, because Parquet has no type for them or for a part of them."""
    if pa.types.is_union(kind) or pa.types.is_interval(kind) or kind == pa.struct([]):
        return True
    return any(is_kept_as_json(kind.field(index).type) for index in range(kind.num_fields))


def without_nan(values: pa.Array) -> pa.Array:
    """The values with a null for each NaN. A missing tensor becomes one of nulls, which Parquet can give back."""
    kind = values.type
    if isinstance(kind, pa.FixedShapeTensorType):
        return pa.ExtensionArray.from_storage(kind, without_nan(values.storage))
    if pa.types.is_fixed_size_list(kind) and kind.list_size:
        return _fixed_lists_without_nan(values)
    if pa.types.is_list(kind) and pa.types.is_floating(kind.value_type):
        return _lists_without_nan(values)
    if not pa.types.is_floating(kind):
        return values
    is_nan = pc.is_nan(values)
    if not is_nan.true_count:
        return values
    return pc.if_else(is_nan, pa.scalar(None, kind), values)


def _fixed_lists_without_nan(lists: pa.FixedSizeListArray) -> pa.Array:
    size = lists.type.list_size
    items = lists.values.slice(lists.offset * size, len(lists) * size)
    if lists.null_count:
        in_missing_list = np.repeat(arrays.mask(lists.is_null()), size)
        items = items.take(pa.array(np.arange(len(items)), mask=in_missing_list))
    return pa.FixedSizeListArray.from_arrays(without_nan(items), type=lists.type)


def _lists_without_nan(lists: pa.ListArray) -> pa.Array:
    items = lists.flatten()
    if not pc.is_nan(items).true_count:
        return lists
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    offsets = pa.array(np.append(0, lengths.cumsum()), pa.int32())
    return pa.ListArray.from_arrays(offsets, without_nan(items), lists.type, mask=lists.is_null())


def schema_text(schema: pa.Schema) -> str:
    """A schema as text, which JSON can carry."""
    return base64.b64encode(schema.serialize()).decode()


def schema_from_text(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def table_text(table: pa.Table) -> str:
    """A small table as text, which JSON can carry."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return base64.b64encode(sink.getvalue()).decode()


def table_from_text(text: str) -> pa.Table:
    return pa.ipc.open_stream(base64.b64decode(text)).read_all()
