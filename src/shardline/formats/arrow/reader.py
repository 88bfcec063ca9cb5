"""Arrow IPC files, also called Feather, and IPC streams, in which Hugging Face saves its datasets."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.dataset

from shardline.formats.file_source import Span, blaming
from shardline.formats.typed_files import Layout, TypedFiles
from shardline.source_files.listing import SourceFile
from shardline.tables import limits
from shardline.tables.source import ReadLog

_FILE_MAGIC = b"ARROW1"


class FeatherSource(TypedFiles):
    def layout(self, file: SourceFile) -> Layout:
        with _opened(file) as (schema, _):
            return Layout(schema, [file.size])

    def tables(self, partition: Span, log: ReadLog) -> Iterator[pa.Table]:
        """Small batches are joined, because each table becomes a row group."""
        _check_declared_rows(partition.file)
        with _opened(partition.file) as (schema, batches):
            waiting = []
            size = 0
            for batch in _within_limits(partition.file, batches):
                batch.validate(full=True)  # The format is memory as it stands, so nothing else checks its offsets.
                waiting.append(batch)
                size += batch.nbytes
                if size >= self.settings.partition_size:
                    yield pa.Table.from_batches(waiting)
                    waiting = []
                    size = 0
            yield pa.Table.from_batches(waiting, schema)


def _check_declared_rows(file: SourceFile) -> None:
    """A file tells its rows before any batch is unpacked. A stream does not."""
    if file.head.startswith(_FILE_MAGIC):
        with file.open_seekable() as stream, blaming(file, "Arrow"):
            rows = pyarrow.dataset.IpcFileFormat().make_fragment(pa.PythonFile(stream, "r")).count_rows()
        limits.check_rows(file, file.size, rows)


def _within_limits(file: SourceFile, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    rows = 0
    unpacked = 0
    for batch in batches:
        rows += len(batch)
        # All batches share a column's dictionary.
        unpacked += sum(getattr(column, "indices", column).nbytes for column in batch.columns)
        limits.check_rows(file, file.size, rows)
        limits.check_unpacked(file, file.size, unpacked)
        yield batch


@contextmanager
def _opened(file: SourceFile) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    is_file = file.head.startswith(_FILE_MAGIC)
    with file.open_seekable() if is_file else file.open() as stream, blaming(file, "Arrow"):
        if is_file:
            reader = pa.ipc.open_file(stream)
            yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        else:
            reader = pa.ipc.open_stream(stream)
            yield reader.schema, iter(reader)
