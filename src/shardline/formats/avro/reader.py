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
from shardline.tables.source import Batch, ReadLog

# Records are Python objects until they are a batch.
_MOST_RECORDS_HELD = 20_000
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
                yield next_rows(pa.table(pa.array(held, row.type).flatten(), names), log)


@contextmanager
def _opened(file: SourceFile) -> Iterator[tuple[Any, IO[bytes]]]:
    """A reader of records that has read the header, and the stream below it."""
    import cramjam

    with file.open() as stream, blaming(file, "Avro", *_CONTENT_ERRORS, cramjam.DecompressionError):
        yield fastavro.reader(stream), stream
