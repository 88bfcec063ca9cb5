"""Reading Parquet: only the selected columns, and only the row groups that `where` cannot rule out."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from shardline.formats.file_source import Span
from shardline.formats.parquet import int96, sizes, statistics
from shardline.formats.typed_files import Layout, TypedFiles, next_rows
from shardline.source_files.damage import blaming
from shardline.source_files.file import SourceFile
from shardline.tables.pushdown import Condition
from shardline.tables.source import Batch, Observations, ReadLog

_RULED_OUT = "ruled_out"


class ParquetSource(TypedFiles):
    _condition: Condition | None = None

    def layout(self, file: SourceFile) -> Layout:
        with opened(file) as parquet:
            sizes.check_footer(file, parquet.metadata)
            groups = [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]
            if not any(group.num_rows for group in groups):
                return Layout(parquet.schema_arrow, [])
            return Layout(parquet.schema_arrow, [group.total_byte_size for group in groups])

    def narrow(self, condition: Condition) -> None:
        self._condition = condition

    def batches(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        with opened(partition.file) as parquet:
            groups = partition.among(parquet.num_row_groups)
            is_needed = dict(zip(groups, self._may_match(parquet, groups), strict=True))
            for needed, run in itertools.groupby(groups, is_needed.get):
                if needed:
                    yield from self._read_groups(partition.file, parquet, list(run), log)
                else:
                    rows = sum(parquet.metadata.row_group(group).num_rows for group in run)
                    log.extent += rows
                    log.ruled_out += rows
                    log.observations[_RULED_OUT] = log.ruled_out

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        rows = sum(report.get(_RULED_OUT, 0) for report in observations)
        notices = [f"`where` ruled out {rows:,} rows by the files' statistics, unread"] if rows else []
        return notices + int96.notices(observations)

    def _may_match(self, parquet: pq.ParquetFile, groups: Sequence[int]) -> list[bool]:
        if self._condition is None:
            return [True] * len(groups)
        stored_names = {name: name for name in self.schema.names}
        return statistics.may_match(parquet, groups, self._condition, self.schema, stored_names)

    def _read_groups(
        self, file: SourceFile, parquet: pq.ParquetFile, groups: list[int], log: ReadLog
    ) -> Iterator[Batch]:
        sizes.check_dictionaries(file, parquet.metadata, groups)
        int96.check(file, parquet, groups, self.native.names, log)
        columns = None if self.settings.select is None else self.native.names
        for rows in parquet.iter_batches(self.rows_per_batch, groups, columns, use_threads=False):
            yield next_rows(pa.Table.from_batches([rows]), log)


@contextmanager
def opened(file: SourceFile) -> Iterator[pq.ParquetFile]:
    with file.open_seekable() as stream, blaming(file, "Parquet"):
        # In nanoseconds, the default, times outside 1677 to 2262 wrap round.
        yield pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", page_checksum_verification=True)
