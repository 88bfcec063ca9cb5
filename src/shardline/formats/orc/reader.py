"""ORC files. A partition is a run of one file's stripes."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.orc

from shardline.formats.file_source import Span, blaming
from shardline.formats.typed_files import Layout, TypedFiles
from shardline.source_files.listing import SourceFile
from shardline.tables import limits
from shardline.tables.source import ReadLog


class OrcSource(TypedFiles):
    def layout(self, file: SourceFile) -> Layout:
        with _opened(file) as orc:
            limits.check_rows(file, file.size, orc.nrows)
            stripes = orc.nstripes if orc.nrows else 0
            return Layout(orc.schema, [orc.content_length // stripes for _ in range(stripes)])

    def tables(self, partition: Span, log: ReadLog) -> Iterator[pa.Table]:
        columns = None if self.settings.select is None else self.native.names
        with _opened(partition.file) as orc:
            for stripe in partition.among(orc.nstripes):
                yield pa.Table.from_batches([orc.read_stripe(stripe, columns)])


@contextmanager
def _opened(file: SourceFile) -> Iterator[pyarrow.orc.ORCFile]:
    with file.open_seekable() as stream, blaming(file, "ORC"):
        yield pyarrow.orc.ORCFile(stream)
