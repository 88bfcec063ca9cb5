"""An Iceberg table's columns, from its schema."""

import uuid
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyiceberg import types
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.name_mapping import MappedField

from shardline.lakehouse.columns import Column, struct_of
from shardline.tables.arrow_types import plain_type

_UUID_BYTES = 16


def columns_of(metadata: TableMetadata, schema: Schema) -> list[Column]:
    mapping = metadata.name_mapping()
    return [_column(field, mapping.root if mapping else []) for field in schema.fields]


def for_arrow(value: Any) -> Any:
    """A value of pyiceberg's as pyarrow takes it."""
    return value.bytes if isinstance(value, uuid.UUID) else value


def dates_made_timestamps(metadata: TableMetadata, schema: Schema) -> set[int]:
    """The ids of the columns whose bounds and partition values are days in some files, and finer in others."""
    ever_dates: set[int] = set()
    for earlier in metadata.schemas:
        ever_dates |= _date_columns(earlier)
    return ever_dates - _date_columns(schema)


def _date_columns(schema: Schema) -> set[int]:
    return {field.field_id for field in schema.fields if field.field_type == types.DateType()}


def _column(field: types.NestedField, name_mapping: Sequence[MappedField]) -> Column:
    """`name_mapping` is the table's at this depth, for files that were added with no field ids."""
    mapped = next((entry for entry in name_mapping if entry.field_id == field.field_id), None)
    stored_names = () if mapped is None else tuple(mapped.names)
    inner_mapping = [] if mapped is None else mapped.fields

    declared = field.field_type
    children: tuple[Column, ...] = ()
    if isinstance(declared, types.StructType):
        children = tuple(_column(child, inner_mapping) for child in declared.fields)
        arrow_type = struct_of(children)
    elif isinstance(declared, types.ListType):
        element = _column(declared.element_field, inner_mapping)
        children = (element,)
        arrow_type = pa.list_(element.type)
    elif isinstance(declared, types.MapType):
        key = _column(declared.key_field, inner_mapping)
        value = _column(declared.value_field, inner_mapping)
        children = (key, value)
        arrow_type = pa.map_(key.type, value.type)
    elif isinstance(declared, types.UUIDType):
        arrow_type = pa.binary(_UUID_BYTES)
    else:
        arrow_type = plain_type(schema_to_pyarrow(declared, include_field_ids=False))
    return Column(field.name, arrow_type, field.field_id, stored_names, children, for_arrow(field.initial_default))
