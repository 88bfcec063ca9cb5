"""Reading Arrow IPC files and streams. Each is one partition."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.dataset

from shardline.formats.file_source import Span
from shardline.formats.typed_files import Layout, TypedFiles, next_rows
from shardline.source_files.damage import blaming
from shardline.source_files.file import SourceFile
from shardline.tables import limits, utf8
from shardline.tables.source import Batch, ReadLog


class ArrowSource(TypedFiles):
    def layout(self, file: SourceFile) -> Layout:
        with _opened(file) as (schema, _):
            return Layout(schema, [file.size])

    def batches(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        """Small batches are joined, because each becomes a row group."""
        _check_declared_rows(partition.file)
        with _opened(partition.file) as (schema, stored_batches):
            waiting = []
            size = 0
            for batch in _within_limits(partition.file, stored_batches):
                _validate(batch)
                waiting.append(batch)
                size += batch.nbytes
                if size >= self.settings.partition_size:
                    yield next_rows(pa.Table.from_batches(waiting), log)
                    waiting = []
                    size = 0
            yield next_rows(pa.Table.from_batches(waiting, schema), log)


def _validate(batch: pa.RecordBatch) -> None:
    """The format is memory as it stands, so nothing else checks its offsets. Invalid text only makes bad rows."""
    try:
        batch.validate(full=True)
    except pa.ArrowInvalid:
        batch.validate()
        for name, column in zip(batch.column_names, batch.columns, strict=True):
            try:
                column.view(utf8.as_bytes(column.type)).validate(full=True)
            except pa.ArrowInvalid as error:
                raise pa.ArrowInvalid(f"in column {name!r}: {error}") from None


def _is_stream(file: SourceFile) -> bool:
    """Whether it is in the streaming format, which has no footer."""
    return not file.head.startswith(b"ARROW1")


def _check_declared_rows(file: SourceFile) -> None:
    """Refuse too many rows before any batch is unpacked. A stream does not declare them."""
    if _is_stream(file):
        return
    with file.open_seekable() as stream, blaming(file, "Arrow"):
        fragment = pyarrow.dataset.IpcFileFormat().make_fragment(pa.PythonFile(stream, "r"))
        rows = fragment.count_rows()
    limits.check_rows(file, file.size, rows)


def _within_limits(file: SourceFile, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    rows = 0
    unpacked = 0
    for batch in batches:
        rows += len(batch)
        unpacked += sum(map(_own_bytes, batch.columns))
        limits.check_rows(file, file.size, rows)
        limits.check_unpacked(file, file.size, unpacked)
        yield batch


def _own_bytes(column: pa.Array) -> int:
    """Its size without its dictionary, which all batches share."""
    return int(column.indices.nbytes if pa.types.is_dictionary(column.type) else column.nbytes)


@contextmanager
def _opened(file: SourceFile) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    if _is_stream(file):
        with file.open() as stream, blaming(file, "Arrow"):
            reader = pa.ipc.open_stream(stream)
            yield reader.schema, iter(reader)
    else:
        with file.open_seekable() as stream, blaming(file, "Arrow"):
            reader = pa.ipc.open_file(stream)
            yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
