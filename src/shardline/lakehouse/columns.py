"""Finding a table's columns in a data file that was written before they were added, renamed or widened."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

_FIELD_ID = b"PARQUET:field_id"


@dataclass(frozen=True)
class Column:
    """A column of a table, or a part of a nested one."""

    name: str
    type: pa.DataType
    field_id: int | None = None
    """Its id in data files, in a table that goes by ids."""
    stored_names: tuple[str, ...] = ()
    """What it may be called in a data file that is not matched by ids."""
    children: tuple["Column", ...] = ()
    """A struct's fields, a list's element, or a map's key and value."""
    default: Any = None
    """Its value in files that lack it."""

    @property
    def identity(self) -> Any:
        """Plain data that changes whenever the same file would be read differently."""
        children = [child.identity for child in self.children]
        return [self.name, str(self.type), self.field_id, self.stored_names, children, repr(self.default)]

    def find(self, fields: Sequence[pa.Field]) -> pa.Field | None:
        """Which of a data file's fields holds it."""
        if self.field_id is not None and has_ids(fields):
            return next((field for field in fields if _field_id(field) == self.field_id), None)
        for field in fields:
            if field.name in self.stored_names:
                return field
        lower_names = {name.lower() for name in self.stored_names}  # Both formats' writers ignore case.
        return next((field for field in fields if field.name.lower() in lower_names), None)

    def defaults(self, rows: int) -> pa.Array:
        """Its values in a data file that lacks it."""
        if self.default is None:
            return pa.nulls(rows, self.type)
        return pa.repeat(pa.scalar(self.default, self.type), rows)

    def project(self, stored: pa.Array) -> pa.Array:
        """The values of a data file, with the names and types that the table has now."""
        if pa.types.is_null(stored.type):
            return pa.nulls(len(stored), self.type)
        if pa.types.is_struct(self.type):
            fields = [child._from_struct(stored) for child in self.children]
            return pa.StructArray.from_arrays(fields, fields=list(self.type), mask=stored.is_null())
        if pa.types.is_map(self.type):
            key, value = self.children
            keys = key.project(stored.keys)
            values = value.project(stored.items)
            return pa.MapArray.from_arrays(stored.offsets, keys, values, self.type, mask=stored.is_null())
        if pa.types.is_list(self.type):
            lists = stored.cast(pa.list_(stored.type.value_field))
            elements = self.children[0].project(lists.values)
            return pa.ListArray.from_arrays(lists.offsets, elements, self.type, mask=lists.is_null())
        # A table's times are in its own unit, however finely a file holds them.
        return stored.cast(self.type, safe=not pa.types.is_timestamp(self.type))

    def _from_struct(self, stored: pa.StructArray) -> pa.Array:
        field = self.find(list(stored.type))
        if field is None:
            return self.defaults(len(stored))
        return self.project(stored.field(field.name))


def struct_of(fields: Sequence[Column]) -> pa.DataType:
    return pa.struct([(field.name, field.type) for field in fields])


def has_ids(fields: Sequence[pa.Field]) -> bool:
    return any(_field_id(field) is not None for field in fields)


def _field_id(field: pa.Field) -> int | None:
    text = (field.metadata or {}).get(_FIELD_ID)
    return None if text is None else int(text)
