"""Writing Avro container files, compressed with deflate, which every reader has."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import IO, Any, cast

import fastavro
import pyarrow as pa

from shardline.formats import type_narrowing
from shardline.formats.avro.schemas import LOGICAL, ORIGINAL_NAME, PRIMITIVES
from shardline.formats.rows import Rows
from shardline.store.files import Writer
from shardline.tables.column_names import distinct

_VALID_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_PRIMITIVE_NAMES = {kind: name for name, kind in PRIMITIVES.items()}
_LOGICAL_NAMES = {kind: name for name, kind in LOGICAL.items()}
_MOST_RECORDS_HELD = 10_000


def write_avro(sink: Writer, rows: Rows) -> None:
    schema = type_narrowing.stored_schema(rows.schema, _stored_type)
    names = distinct([_valid_name(name) for name in schema.names])
    record_numbers = itertools.count(1)
    fields = []
    for name, field in zip(names, schema, strict=True):
        avro_field = {"name": name, "type": _nullable(field.type, field.name, record_numbers), "default": None}
        if name != field.name:
            avro_field[ORIGINAL_NAME] = field.name
            rows.note(field.name, "renamed as Avro requires; Shardline reads the old names back")
        fields.append(avro_field)
    avro_schema = {"type": "record", "name": "Row", "fields": fields}
    stream = cast(IO[bytes], _Unseekable(sink))
    fastavro.writer(stream, avro_schema, _records(rows, schema, names), codec="deflate")


def _records(rows: Rows, schema: pa.Schema, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    # As plain numbers, times need no Python objects and keep their nanoseconds.
    with_counts = pa.schema((field.name, type_narrowing.retyped(field.type, _time_as_count)) for field in schema)
    for table in rows.tables():
        stored = type_narrowing.cast(table, schema, "Avro").cast(with_counts).rename_columns(names)
        for batch in stored.to_batches(_MOST_RECORDS_HELD):
            yield from batch.to_pylist(maps_as_pydicts="strict")


def _valid_name(name: str) -> str:
    """The name with an underscore for each character that Avro does not allow, and before a leading digit."""
    return re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)


def _stored_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_integer(kind) and kind.bit_width < 32:
        return pa.int32()
    if pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    if pa.types.is_time(kind):
        return pa.time64("us")
    return type_narrowing.signed(kind)


def _time_as_count(kind: pa.DataType) -> pa.DataType:
    """For a date or a time, the integer that stores it. Any other type stays."""
    if kind not in _LOGICAL_NAMES:
        return kind
    return pa.int32() if kind.bit_width == 32 else pa.int64()


def _nullable(kind: pa.DataType, column: str, record_numbers: Iterator[int]) -> Any:
    """The Avro type for values that may be missing. `record_numbers` keeps the names of nested records distinct."""
    if pa.types.is_null(kind):
        return "null"
    return ["null", _avro_type(kind, column, record_numbers)]


def _avro_type(kind: pa.DataType, column: str, record_numbers: Iterator[int]) -> Any:
    if kind in _PRIMITIVE_NAMES:
        return _PRIMITIVE_NAMES[kind]
    if kind in _LOGICAL_NAMES:
        return {"type": _PRIMITIVE_NAMES[_time_as_count(kind)], "logicalType": _LOGICAL_NAMES[kind]}
    if pa.types.is_decimal(kind):
        return {"type": "bytes", "logicalType": "decimal", "precision": kind.precision, "scale": kind.scale}
    if pa.types.is_map(kind) and pa.types.is_string(kind.key_type):
        return {"type": "map", "values": _nullable(kind.item_type, column, record_numbers)}
    if pa.types.is_list(kind):
        return {"type": "array", "items": _nullable(kind.value_type, column, record_numbers)}
    if pa.types.is_struct(kind) and all(re.fullmatch(_VALID_NAME, field.name) for field in kind):
        fields = [{"name": field.name, "type": _nullable(field.type, column, record_numbers)} for field in kind]
        return {"type": "record", "name": f"Record{next(record_numbers)}", "fields": fields}
    raise type_narrowing.cannot_hold("Avro", column, kind)


class _Unseekable:
    """Stands for the sink. fastavro asks whether a stream can seek, to see if it should append."""

    def __init__(self, sink: Writer) -> None:
        self.write = sink.write
        self.flush = sink.flush

    def seekable(self) -> bool:
        return False
