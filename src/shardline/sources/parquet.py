"""Parquet files. A partition is a run of one file's row groups."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shardline.errors import InputError
from shardline.sources.base import Batch, Partition, ReadLog
from shardline.sources.file_source import FileSource, check_same_columns
from shardline.sources.listing import SourceFile, concurrently
from shardline.sources.typed import Conformer, plain_type
from shardline.spec.source import SourceSettings

_CELLS_PER_BATCH = 5_000_000


@dataclass(frozen=True, kw_only=True)
class RowGroups(Partition):
    file: SourceFile
    groups: range


@dataclass(frozen=True)
class _Footer:
    schema: pa.Schema
    groups: list[tuple[int, int]]
    """Rows and uncompressed bytes."""


class ParquetSource(FileSource[RowGroups]):
    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        super().__init__(files, settings)
        self._footers = concurrently(_footer, files)
        # Writers often leave an empty part with a made-up schema.
        filled = [pair for pair in zip(files, self._footers, strict=True) if any(rows for rows, _ in pair[1].groups)]
        first, footer = filled[0] if filled else (files[0], self._footers[0])
        native = footer.schema
        for file, footer in filled:
            check_same_columns(file, footer.schema.names, first, native.names)
            try:
                native = pa.unify_schemas([native, footer.schema], promote_options="permissive")
            except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
                raise InputError(f"{file} does not have the column types of {first}: {error}") from None
        self._conformer = Conformer.of(native, settings)
        self.schema = self._conformer.schema

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_footers": []}

    def partitions(self) -> list[RowGroups]:
        partitions = []
        for file, footer in zip(self.files, self._footers, strict=True):
            start, first, rows, size = 0, 1, 0, 0
            for end, (group_rows, group_size) in enumerate(footer.groups, 1):
                rows, size = rows + group_rows, size + group_size
                full = size >= self.settings.partition_size and not file.compression
                if rows and (full or end == len(footer.groups)):
                    identity, groups = [file.fingerprint, start, end], range(start, end)
                    partitions.append(
                        RowGroups(origin=str(file), identity=identity, first=first, file=file, groups=groups)
                    )
                    start, first, rows, size = end, first + rows, 0, 0
        return partitions

    def read(self, partition: RowGroups, log: ReadLog) -> Iterator[Batch]:
        batch_size = max(1, min(2**18, _CELLS_PER_BATCH // len(self.schema)))
        with _opened(partition.file) as parquet:
            for rows in parquet.iter_batches(batch_size, row_groups=partition.groups, use_threads=False):
                batch = Batch.counted(pa.Table.from_batches([rows]), log.extent)
                log.extent += len(rows)
                yield self._conformer.conform(batch, log)
        partition.file.check_unchanged()


def _footer(file: SourceFile) -> _Footer:
    with _opened(file) as parquet:
        groups = [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]
        # A column of nulls keeps that type here, so that it takes the type which other files give it.
        schema = pa.schema(
            (field.name, field.type if pa.types.is_null(field.type) else plain_type(field.type))
            for field in parquet.schema_arrow
        )
    if len(set(schema.names)) < len(schema):
        raise InputError(f"{file} has two columns of one name")
    return _Footer(schema, [(group.num_rows, group.total_byte_size) for group in groups])


@contextmanager
def _opened(file: SourceFile) -> Iterator[pq.ParquetFile]:
    with file.open() as stream:
        try:
            yield pq.ParquetFile(
                pa.BufferReader(stream.read()) if file.compression else stream,
                # In nanoseconds, the default, times outside 1677 to 2262 wrap round.
                coerce_int96_timestamp_unit="us",
                page_checksum_verification=True,
            )
        except (pa.ArrowException, OSError) as error:
            if type(error) is not OSError and not isinstance(error, pa.ArrowException):
                raise
            if getattr(error, "errno", None):  # Arrow reports bad content as a bare OSError with no number.
                raise
            raise InputError(f"{file} is not a readable Parquet file: {error}") from None
