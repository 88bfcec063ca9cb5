"""Reading Parquet: only the selected columns, and only the row groups that `where` cannot rule out."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from shardline.compute import arrays
from shardline.formats.file_source import Span
from shardline.formats.parquet import int96, sizes, statistics
from shardline.formats.typed_files import Layout, TypedFiles, next_rows
from shardline.source_files.damage import blaming
from shardline.source_files.file import SourceFile
from shardline.store.files import concurrently
from shardline.tables import utf8
from shardline.tables.pushdown import Bounds, Condition
from shardline.tables.source import Batch, Observations, ReadLog

_RULED_OUT = "ruled_out"
_MOST_FULLY_SURVEYED = 256
_FEWEST_ROWS_ENCODED = 10_000
_BYTES_OF_A_LENGTH = 4
"""What Parquet stores before each text that is not a code."""
_SAMPLE_FILES = 16


class _Footer(NamedTuple):
    rows: int
    groups: int
    bounds: Bounds


class ParquetSource(TypedFiles):
    planning = (*TypedFiles.planning, "_ruled_out_files")
    _condition: Condition | None = None
    _ruled_out_files: Mapping[SourceFile, int] = {}
    """With their numbers of rows."""

    def surveyed(self) -> Sequence[SourceFile]:
        """Of many files, only the first few and those that must be cut.

        `where` needs the statistics of all. `derive` is checked before any read, and may use a field that comes late.
        """
        if len(self.files) <= _MOST_FULLY_SURVEYED or self.settings.where is not None or self.settings.derive:
            return self.files
        large = [file for file in self.files[_SAMPLE_FILES:] if file.size > self.settings.partition_size]
        return [*self.files[:_SAMPLE_FILES], *large]

    def layout(self, file: SourceFile) -> Layout:
        with opened(file) as parquet:
            sizes.check_footer(file, parquet.metadata)
            if not _has_rows(parquet.metadata):
                return Layout(parquet.schema_arrow, [])
            groups = [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]
            return Layout(parquet.schema_arrow, [group.total_byte_size for group in groups])

    def narrow(self, condition: Condition) -> None:
        """A file none of whose row groups can match gets no partition, so a long history costs only its footers."""
        self._condition = condition
        self._ruled_out_files = self._files_ruled_out(condition)
        self.ruled_out = sum(self._ruled_out_files.values())

    def partitions(self) -> list[Span]:
        return [span for span in super().partitions() if span.file not in self._ruled_out_files]

    def batches(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        with opened(partition.file) as parquet:
            if not self._is_readable(partition.file, parquet, log):
                return
            groups = partition.among(parquet.num_row_groups)
            is_needed = dict(zip(groups, self._may_match(parquet, groups, log), strict=True))
            for needed, run in itertools.groupby(groups, is_needed.get):
                if needed:
                    yield from self._read_groups(partition.file, parquet, list(run), log)
                else:
                    rows = sum(parquet.metadata.row_group(group).num_rows for group in run)
                    log.extent += rows
                    log.ruled_out += rows
                    log.observations[_RULED_OUT] = log.ruled_out

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        rows = self.ruled_out + sum(report.get(_RULED_OUT, 0) for report in observations)
        notices = [f"`where` ruled out {rows:,} rows by the files' statistics, unread"] if rows else []
        return notices + int96.notices(observations)

    def _is_readable(self, file: SourceFile, parquet: pq.ParquetFile, log: ReadLog) -> bool:
        """Whether a file has rows, of types that `native` holds. It may not have been surveyed."""
        sizes.check_footer(file, parquet.metadata)
        return _has_rows(parquet.metadata) and self.fits(file, parquet.schema_arrow, log)

    def _files_ruled_out(self, condition: Condition) -> dict[SourceFile, int]:
        names = condition.compared(self.schema.names)
        # To reach the footer of a compressed file, all of it must be unpacked.
        files = [file for file in self.files if self._sizes.get(file) and not file.compression]
        if not names or len(files) < 2:
            return {}
        footers = concurrently(partial(self._footer, names), files)
        bounds = {}
        for name in names:
            lows = pa.concat_arrays([footer.bounds[name][0] for footer in footers])
            highs = pa.concat_arrays([footer.bounds[name][1] for footer in footers])
            bounds[name] = (lows, highs)
        possible = iter(condition.may_hold_between(bounds, sum(footer.groups for footer in footers)))

        ruled_out = {}
        for file, footer in zip(files, footers, strict=True):
            of_its_groups = list(itertools.islice(possible, footer.groups))
            if not any(of_its_groups):
                ruled_out[file] = footer.rows
        if len(ruled_out) == len(files):  # One partition gives an empty result its columns.
            del ruled_out[files[0]]
        return ruled_out

    def _footer(self, names: Sequence[str], file: SourceFile) -> _Footer:
        with opened(file) as parquet:
            groups = range(parquet.num_row_groups)
            known = statistics.bounds_of(parquet, groups, names, self.schema, {name: name for name in names})
            rows = sum(parquet.metadata.row_group(group).num_rows for group in groups)
        bounds = {}
        for name in names:
            unknown = pa.nulls(len(groups), self.schema.field(name).type)
            bounds[name] = known.get(name, (unknown, unknown))
        return _Footer(rows, len(groups), bounds)

    def _may_match(self, parquet: pq.ParquetFile, groups: Sequence[int], log: ReadLog) -> list[bool]:
        if self._condition is None:
            return [True] * len(groups)
        stored_names = {name: name for name in self.schema.names}
        return statistics.may_match(parquet, groups, self._condition, self.schema, stored_names, log)

    def _read_groups(
        self, file: SourceFile, parquet: pq.ParquetFile, groups: list[int], log: ReadLog
    ) -> Iterator[Batch]:
        sizes.check_dictionaries(file, parquet.metadata, groups)
        int96.check(file, parquet, groups, self.native.names, log)
        columns = None if self.settings.select is None else self.native.names
        encoded = self._encoded_leaves(parquet, groups)
        with opened(file, parquet.metadata, encoded) if encoded else nullcontext(parquet) as reader:
            for rows in reader.iter_batches(self.rows_per_batch, groups, columns, use_threads=False):
                yield next_rows(pa.Table.from_batches([rows]), log)

    def _encoded_leaves(self, parquet: pq.ParquetFile, groups: Sequence[int]) -> list[int]:
        """The text columns to read as the codes that they are stored as, which spares hashing every cell.

        Arrow would end a batch of codes with each row group, so this is only for one that is read by itself.
        """
        group = parquet.metadata.row_group(groups[0])
        if len(groups) > 1 or group.num_rows < _FEWEST_ROWS_ENCODED:
            return []
        stored_texts = {field.name for field in parquet.schema_arrow if arrays.is_text(field.type)}
        texts = {field.name for field in self.schema if field.type == pa.string()} & stored_texts
        leaves = []
        for leaf, path in enumerate(parquet.reader.column_paths):
            # Every batch has the whole dictionary, so that must be small.
            is_mostly_codes = group.column(leaf).total_uncompressed_size < _BYTES_OF_A_LENGTH * group.num_rows
            if path[0] in texts and is_mostly_codes:
                leaves.append(leaf)
        return leaves


def _has_rows(metadata: pq.FileMetaData) -> bool:
    return any(metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))


@contextmanager
def opened(
    file: SourceFile, metadata: pq.FileMetaData | None = None, encoded: Sequence[int] = ()
) -> Iterator[pq.ParquetFile]:
    """`metadata` spares reading the footer again. The `encoded` leaves are read as dictionaries."""
    with file.open_seekable() as stream, blaming(file, "Parquet"):
        is_in_memory = file.stored is not None and not file.compression
        try:
            parquet = pq.ParquetFile(
                pa.BufferReader(file.stored) if is_in_memory else stream,
                metadata=metadata,
                read_dictionary=list(encoded),
                pre_buffer=not is_in_memory,
                # In nanoseconds, the default, times outside 1677 to 2262 wrap round.
                coerce_int96_timestamp_unit="us",
                page_checksum_verification=True,
            )
        except UnicodeDecodeError as error:
            raise utf8.invalid_name(file, error) from None
        yield parquet
