"""Avro container files, each one partition."""

import itertools
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import fastavro
import pyarrow as pa
from fastavro.schema import SchemaParseException

from shardline.formats.avro import blocks as avro_blocks
from shardline.formats.file_source import Span, blaming
from shardline.formats.typed_files import Layout, TypedFiles
from shardline.source_files.listing import SourceFile
from shardline.tables.source import ReadLog
from shardline.tables.typed import as_json

ORIGINAL_NAME = "shardline.name"
"""A field's property that holds a name which Avro does not allow."""

PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
LOGICAL = {
    "date": pa.date32(),
    "time-millis": pa.time32("ms"),
    "time-micros": pa.time64("us"),
    **{
        f"{local}timestamp-{word}": pa.timestamp(unit, None if local else "UTC")
        for local in ("", "local-")
        for word, unit in (("millis", "ms"), ("micros", "us"), ("nanos", "ns"))
    },
}
_ROWS = 20_000
_DAMAGE = (ValueError, LookupError, ArithmeticError, StopIteration, MemoryError, struct.error, SchemaParseException)

_Adapter = Callable[[Any], Any] | None
"""What makes a value that is not null fit its Arrow type, if anything has to."""


class AvroSource(TypedFiles):
    def layout(self, file: SourceFile) -> Layout:
        with _opened(file) as (reader, stream):
            kind, _, names = _rows(reader.writer_schema)
            schema = pa.schema(field.with_name(name) for field, name in zip(kind, names, strict=True))
            filled = (block for block in avro_blocks.blocks(stream) if block[0])
            first = list(itertools.islice(filled, 1))
            avro_blocks.check_size(file, first, reader.codec)
            return Layout(schema, [file.size] if first else [])

    def tables(self, partition: Span, log: ReadLog) -> Iterator[pa.Table]:
        with _opened(partition.file) as (reader, stream):
            avro_blocks.check_size(partition.file, avro_blocks.blocks(stream), reader.codec)
        with _opened(partition.file) as (reader, _):
            kind, adapt, names = _rows(reader.writer_schema)
            records = map(adapt, reader) if adapt else reader
            while rows := list(itertools.islice(records, min(_ROWS, self.rows_per_batch))):
                yield pa.table(pa.array(rows, kind).flatten(), names)


@contextmanager
def _opened(file: SourceFile) -> Iterator[tuple[Any, IO[bytes]]]:
    """A reader of records that has read the header, and the stream below it."""
    import cramjam

    with file.open() as stream, blaming(file, "Avro", *_DAMAGE, RecursionError, cramjam.DecompressionError):
        yield fastavro.reader(stream), stream


def _rows(schema: Any) -> tuple[pa.StructType, _Adapter, list[str]]:
    """A file of anything but records has the one column `value`."""
    kind, adapt = _arrow(schema, {})
    if not pa.types.is_struct(kind):
        inner = _unless_null(adapt)
        return pa.struct({"value": kind}), lambda value: {"value": inner(value)}, ["value"]
    fields = schema["fields"] if isinstance(schema, dict) else [{"name": field.name} for field in kind]
    return kind, adapt and _unless_null(adapt), [field.get(ORIGINAL_NAME, field["name"]) for field in fields]


def _exact_float(number: int | float) -> float:
    """For a union of long and double."""
    if isinstance(number, int) and float(number) != number:
        raise ValueError(f"{number} is in a union with doubles, and no double equals it; store the field as one type")
    return float(number)


def _unless_null(adapt: _Adapter) -> Callable[[Any], Any]:
    return lambda value: value if value is None or adapt is None else adapt(value)


def _arrow(schema: Any, named: dict[str, tuple[pa.DataType, _Adapter]]) -> tuple[pa.DataType, _Adapter]:
    """What Arrow has no plain type for is JSON text: a union of unlike types, or a record within itself."""
    if isinstance(schema, str):
        return (PRIMITIVES[schema], None) if schema in PRIMITIVES else named.get(schema, (pa.string(), as_json))
    if isinstance(schema, list):
        choices = [_arrow(choice, named) for choice in schema if choice != "null"]
        kinds = [kind for kind, _ in choices]
        if len(choices) < 2:
            return choices[0] if choices else (pa.null(), None)
        if all(map(pa.types.is_integer, kinds)):
            return pa.int64(), None
        if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
            return pa.float64(), _exact_float
        return pa.string(), lambda value: value if isinstance(value, str) else as_json(value)
    found = _complex(schema, named)
    if "name" in schema:
        named[schema["name"]] = found
    return found


def _complex(schema: dict[str, Any], named: dict[str, tuple[pa.DataType, _Adapter]]) -> tuple[pa.DataType, _Adapter]:
    kind, logical = schema["type"], schema.get("logicalType")
    if logical == "decimal" and kind in ("bytes", "fixed"):
        digits = schema["precision"]
        return (pa.decimal128 if digits <= 38 else pa.decimal256)(digits, schema.get("scale", 0)), None
    if logical in LOGICAL and kind in ("int", "long"):
        return LOGICAL[logical], None
    if logical == "uuid" and kind == "string":
        return pa.string(), str
    if kind in ("enum", "fixed"):
        return pa.string() if kind == "enum" else pa.binary(), None
    if kind in ("array", "map"):
        item, adapt = _arrow(schema["items" if kind == "array" else "values"], named)
        each = _unless_null(adapt)
        if kind == "array":
            return pa.list_(item), adapt and (lambda values: list(map(each, values)))
        return pa.map_(pa.string(), item), adapt and (lambda values: {k: each(v) for k, v in values.items()})
    if kind not in ("record", "error"):
        return _arrow(kind, named)
    fields = {field["name"]: _arrow(field["type"], named) for field in schema["fields"]}
    adapters = {name: _unless_null(adapt) for name, (_, adapt) in fields.items() if adapt}

    def adapt_fields(record: dict[str, Any]) -> dict[str, Any]:
        return record | {name: adapt(record[name]) for name, adapt in adapters.items()}

    return pa.struct({name: kind for name, (kind, _) in fields.items()}), adapt_fields if adapters else None
