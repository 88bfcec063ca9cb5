"""Reading Avro container files. Each is one partition."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

import fastavro
import pyarrow as pa
from fastavro.schema import SchemaParseException

from shardline.formats.avro import blocks, schemas
from shardline.formats.file_source import Span
from shardline.formats.typed_files import Layout, TypedFiles, next_rows
from shardline.source_files.damage import blaming
from shardline.source_files.file import SourceFile
from shardline.tables import utf8
from shardline.tables.source import Batch, ReadLog

# Records are Python objects until they are a batch.
_MOST_RECORDS_HELD = 20_000
_KEEP_INVALID = "surrogateescape"
_CONTENT_ERRORS = (
    ArithmeticError,
    LookupError,
    MemoryError,
    RecursionError,
    SchemaParseException,
    StopIteration,
    ValueError,
    struct.error,
)


class AvroSource(TypedFiles):
    def layout(self, file: SourceFile) -> Layout:
        with _opened(file) as (reader, stream):
            row, names = schemas.row_type(reader.writer_schema)
            schema = pa.schema(field.with_name(name) for field, name in zip(row.type, names, strict=True))
            first_block = next((block for block in blocks.blocks(stream) if block.records), None)
            if first_block is None:
                return Layout(schema, [])
            blocks.check_size(file, [first_block], reader.codec)
            return Layout(schema, [file.size])

    def batches(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        with _opened(partition.file) as (reader, stream):
            blocks.check_size(partition.file, blocks.blocks(stream), reader.codec)
        with _opened(partition.file) as (reader, _):
            row, names = schemas.row_type(reader.writer_schema)
            records = map(row.adapter, reader) if row.adapter else reader
            while True:
                held = list(islice(records, min(_MOST_RECORDS_HELD, self.rows_per_batch)))
                if not held:
                    return
                yield next_rows(pa.table(_array(held, row.type).flatten(), names), log)


def _array(records: list[Any], kind: pa.DataType) -> pa.Array:
    """Text that is not UTF-8 keeps its bytes, so that it makes a bad row as it does in any format."""
    try:
        return pa.array(records, kind)
    except UnicodeEncodeError:
        return pa.array(_with_bytes(records), utf8.as_bytes(kind)).view(kind)


def _with_bytes(value: Any) -> Any:
    """The value with all its text as the file holds it."""
    if isinstance(value, str):
        return value.encode(errors=_KEEP_INVALID)
    if isinstance(value, list):
        return [_with_bytes(item) for item in value]
    if isinstance(value, dict):
        return {_with_bytes(key): _with_bytes(item) for key, item in value.items()}
    return value


@contextmanager
def _opened(file: SourceFile) -> Iterator[tuple[Any, IO[bytes]]]:
    """A reader of records that has read the header, and the stream below it."""
    import cramjam

    with file.open() as stream, blaming(file, "Avro", *_CONTENT_ERRORS, cramjam.DecompressionError):
        yield fastavro.reader(stream, handle_unicode_errors=_KEEP_INVALID), stream
