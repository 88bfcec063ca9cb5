"""Reading ORC. A partition is a run of one file's stripes."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyarrow import orc

from shardline.formats.file_source import Span
from shardline.formats.typed_files import Layout, TypedFiles, next_rows
from shardline.source_files.damage import blaming
from shardline.source_files.file import SourceFile
from shardline.tables import limits
from shardline.tables.source import Batch, ReadLog


class OrcSource(TypedFiles):
    def layout(self, file: SourceFile) -> Layout:
        with _opened(file) as reader:
            limits.check_rows(file, file.size, reader.nrows)
            stripes = reader.nstripes if reader.nrows else 0
            # Arrow does not tell a stripe's size, so each counts as the average.
            return Layout(reader.schema, [reader.content_length // stripes for _ in range(stripes)])

    def batches(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        columns = None if self.settings.select is None else self.native.names
        with _opened(partition.file) as reader:
            for stripe in partition.among(reader.nstripes):
                yield next_rows(pa.Table.from_batches([reader.read_stripe(stripe, columns)]), log)


@contextmanager
def _opened(file: SourceFile) -> Iterator[orc.ORCFile]:
    with file.open_seekable() as stream, blaming(file, "ORC"):
        yield orc.ORCFile(stream)
