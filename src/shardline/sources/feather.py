"""Arrow IPC files, also called Feather, and IPC streams, in which Hugging Face saves its datasets."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from shardline.sources.base import ReadLog
from shardline.sources.file_source import Span, blaming
from shardline.sources.listing import SourceFile
from shardline.sources.typed_files import Layout, TypedFiles


class FeatherSource(TypedFiles):
    def layout(self, file: SourceFile) -> Layout:
        with _opened(file) as (schema, _):
            return Layout(schema, [file.size])

    def tables(self, partition: Span, log: ReadLog) -> Iterator[pa.Table]:
        """Small batches are joined, because each table becomes a row group."""
        with _opened(partition.file) as (schema, batches):
            waiting, size = [], 0
            for batch in batches:
                batch.validate(full=True)  # The format is memory as it stands, so nothing else checks its offsets.
                waiting.append(batch)
                if (size := size + batch.nbytes) >= self.settings.partition_size:
                    yield pa.Table.from_batches(waiting)
                    waiting, size = [], 0
            yield pa.Table.from_batches(waiting, schema)


@contextmanager
def _opened(file: SourceFile) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    is_file = file.head.startswith(b"ARROW1")
    with file.open_seekable() if is_file else file.open() as stream, blaming(file, "Arrow"):
        if is_file:
            reader = pa.ipc.open_file(stream)
            yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        else:
            reader = pa.ipc.open_stream(stream)
            yield reader.schema, iter(reader)
