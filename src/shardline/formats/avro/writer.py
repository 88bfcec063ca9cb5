"""Avro container files, compressed with deflate, which every reader has."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import fastavro
import pyarrow as pa

from shardline.formats.avro.reader import LOGICAL, ORIGINAL_NAME, PRIMITIVES
from shardline.formats.file_source import distinct
from shardline.formats.fitting import cannot_hold, cast, retyped, signed, stored_schema
from shardline.formats.writing import Rows
from shardline.store.files import Writer

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_PRIMITIVE_NAMES = {kind: name for name, kind in PRIMITIVES.items()}
_LOGICAL_NAMES = {kind: name for name, kind in LOGICAL.items()}


def write_avro(sink: Writer, rows: Rows) -> None:
    schema, numbers = stored_schema(rows.schema, _for_avro), itertools.count(1)
    names = distinct([re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII) for name in schema.names])
    fields = []
    for name, field in zip(names, schema, strict=True):
        fields.append({"name": name, "type": _nullable(field.type, field.name, numbers), "default": None})
        if name != field.name:
            fields[-1][ORIGINAL_NAME] = field.name
            rows.note(field.name, "renamed as Avro requires; Shardline reads the old names back")
    # As plain numbers, times need no Python objects and keep their nanoseconds.
    counted = pa.schema((field.name, retyped(field.type, _as_count)) for field in schema)
    tables = (cast(table, schema, "Avro").cast(counted).rename_columns(names) for table in rows.tables())
    batches = (batch for table in tables for batch in table.to_batches(10_000))
    records = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict"))
    fastavro.writer(_Unseekable(sink), {"type": "record", "name": "Row", "fields": fields}, records, codec="deflate")  # type: ignore[arg-type]


def _for_avro(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_integer(kind) and kind.bit_width < 32:
        return pa.int32()
    if pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    return pa.time64("us") if pa.types.is_time(kind) else signed(kind)


def _as_count(kind: pa.DataType) -> pa.DataType:
    return (pa.int32() if kind.bit_width == 32 else pa.int64()) if kind in _LOGICAL_NAMES else kind


def _nullable(kind: pa.DataType, column: str, numbers: Iterator[int]) -> Any:
    if pa.types.is_null(kind):
        return "null"
    written: Any
    if kind in _PRIMITIVE_NAMES:
        written = _PRIMITIVE_NAMES[kind]
    elif kind in _LOGICAL_NAMES:
        written = {"type": _PRIMITIVE_NAMES[_as_count(kind)], "logicalType": _LOGICAL_NAMES[kind]}
    elif pa.types.is_decimal(kind):
        written = {"type": "bytes", "logicalType": "decimal", "precision": kind.precision, "scale": kind.scale}
    elif pa.types.is_map(kind) and pa.types.is_string(kind.key_type):
        written = {"type": "map", "values": _nullable(kind.item_type, column, numbers)}
    elif pa.types.is_list(kind):
        written = {"type": "array", "items": _nullable(kind.value_type, column, numbers)}
    elif pa.types.is_struct(kind) and all(re.fullmatch(_NAME, part.name) for part in kind):
        fields = [{"name": part.name, "type": _nullable(part.type, column, numbers)} for part in kind]
        written = {"type": "record", "name": f"Record{next(numbers)}", "fields": fields}
    else:
        raise cannot_hold("Avro", column, kind)
    return ["null", written]


class _Unseekable:
    def __init__(self, sink: Writer) -> None:
        self.write, self.flush = sink.write, sink.flush

    def seekable(self) -> bool:
        return False
