"""A Delta table's columns, from the schema in its log."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable

from shardline.lakehouse.columns import Column, struct_of

_PHYSICAL_NAME = "delta.columnMapping.physicalName"


class DeltaSchema:
    def __init__(self, table: DeltaTable) -> None:
        self._fields = json.loads(table.schema().to_json())["fields"]
        self._mapping_mode = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
        arrow_schema = pa.schema(table.schema().to_arrow())
        self.columns = [self._column(field, arrow_schema.field(field["name"]).type) for field in self._fields]

    def names_in_statistics(self) -> dict[str, str]:
        """By column, the physical name under which deltalake gives its statistics.

        Widened columns are left out. Bounds are text in the log, and a float's text means another number as a double.
        """
        names = {}
        for field in self._fields:
            metadata = field["metadata"]
            if "delta.typeChanges" not in metadata:
                names[field["name"]] = field["name"] if self._mapping_mode == "none" else metadata[_PHYSICAL_NAME]
        return names

    def _column(self, field: Mapping[str, Any], arrow_type: pa.DataType) -> Column:
        """From a field of the log's schema, and its type in Arrow."""
        name = field["name"]
        metadata = field["metadata"]
        plain_type, children = self._type_and_children(field["type"], arrow_type)
        if self._mapping_mode == "id":
            return Column(name, plain_type, field_id=metadata["delta.columnMapping.id"], children=children)
        stored_name = metadata[_PHYSICAL_NAME] if self._mapping_mode == "name" else name
        return Column(name, plain_type, stored_names=(stored_name,), children=children)

    def _type_and_children(self, declared: Any, arrow_type: pa.DataType) -> tuple[pa.DataType, tuple[Column, ...]]:
        """The type without Delta's metadata in it, and its parts."""
        if declared == "variant":
            halves = tuple(Column(name, pa.binary(), stored_names=(name,)) for name in ("metadata", "value"))
            return struct_of(halves), halves
        if pa.types.is_struct(arrow_type):
            fields = tuple(self._column(field, arrow_type.field(field["name"]).type) for field in declared["fields"])
            return struct_of(fields), fields
        if pa.types.is_map(arrow_type):
            key = self._part("key", declared["keyType"], arrow_type.key_type)
            value = self._part("value", declared["valueType"], arrow_type.item_type)
            return pa.map_(key.type, value.type), (key, value)
        if pa.types.is_list(arrow_type):
            element = self._part("element", declared["elementType"], arrow_type.value_type)
            return pa.list_(element.type), (element,)
        return arrow_type, ()

    def _part(self, name: str, declared: Any, arrow_type: pa.DataType) -> Column:
        """A list's element, or a map's key or value."""
        plain_type, children = self._type_and_children(declared, arrow_type)
        return Column(name, plain_type, children=children)
