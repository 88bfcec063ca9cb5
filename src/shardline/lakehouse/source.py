"""One version of a table as a source. A partition is a data file, or a stretch of a large one."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shardline.errors import InputError, SettingError
from shardline.formats.file_source import CELLS_PER_BATCH, Span, check_named_columns, selected
from shardline.formats.parquet import int96
from shardline.formats.parquet import reader as parquet
from shardline.lakehouse.columns import has_ids
from shardline.lakehouse.skipping import FileSkipping, TimeRanges
from shardline.lakehouse.snapshot import DataFile, Snapshot
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings
from shardline.store import files
from shardline.store.artifact import digest
from shardline.tables import limits
from shardline.tables.pushdown import Condition
from shardline.tables.source import Batch, Evidence, ReadLog, Source, TableVersion
from shardline.tables.typed import Conformer
from shardline.wording import counted

_MOST_ROWS_PER_BATCH = 2**17


@dataclass(frozen=True, kw_only=True)
class TablePart(Span):
    """The row groups of a data file that begin between two byte offsets."""

    data: DataFile
    time_ranges: TimeRanges

    def time_range(self, column: str) -> tuple[int, int] | None:
        return self.time_ranges.get(column)


class TableSource(Source[TablePart]):
    version: TableVersion

    def __init__(self, uri: str, snapshot: Snapshot, settings: SourceSettings, condition: Condition | None) -> None:
        names = [column.name for column in snapshot.columns]
        check_named_columns(settings, names)
        wanted = set(selected(settings, names))
        self._columns = [column for column in snapshot.columns if column.name in wanted]
        native = pa.schema((column.name, column.type) for column in self._columns)
        limits.check_schema(uri, native)

        self._uri = uri
        self._condition = condition.among(native.names) if condition else None
        self._conformer = Conformer.within(native, settings)
        self.schema = self._conformer.schema
        self.unseen = self._conformer.unseen
        self.version = snapshot.version
        self.notices = list(snapshot.notices)

        layout = digest([column.identity for column in self._columns])
        # The files count too, since a table that is restored from a backup uses its numbers again.
        content = digest([file.identity for file in snapshot.files])
        self._fingerprint = [snapshot.table_id, self.version.version, layout, content]
        self._partitions = list(self._plan(snapshot, settings, layout))

    def __getstate__(self) -> dict[str, Any]:
        """Each partition carries its own file, so the list need not travel."""
        return {name: value for name, value in vars(self).items() if name != "_partitions"}

    def fingerprint(self) -> Any:
        return self._fingerprint

    def partitions(self) -> Sequence[TablePart]:
        return self._partitions

    def detected(self) -> dict[str, Any]:
        return {"format": self.version.format}

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        rows = self.ruled_out + sum(one.get("ruled_out", 0) for one in evidence)
        notices = [f"`where` ruled out {counted(rows, 'row')} by the table's statistics, unread"] if rows else []
        return notices + int96.findings(evidence)

    def check_files(self, count: int | None) -> None:
        """Raise if one of the first `count` data files, or of them all, is gone or out of reach."""
        uris = list(dict.fromkeys(part.file.uri for part in self._partitions))[:count]
        for uri, exists in zip(uris, files.concurrently(files.exists, uris), strict=True):
            if not exists:
                raise self._vacuumed(uri)

    def read(self, partition: TablePart, log: ReadLog) -> Iterator[Batch]:
        data = partition.data
        with self._needing(f"the deletes of {data.uri}"):
            deleted = data.deletes.positions() if data.deletes else np.empty(0, np.int64)
        with self._needing(data.uri), parquet.opened(partition.file) as file:
            if data.rows not in (None, file.metadata.num_rows):
                problem = f"{data.uri} has {counted(file.metadata.num_rows, 'row')}, but {self._uri} says {data.rows:,}"
                raise InputError(f"{problem}; restore the file, which was changed behind the table's back")
            for batch in self._batches(file, partition, deleted, log):
                yield self._conformer.conform(batch, log)

    def _plan(self, snapshot: Snapshot, settings: SourceSettings, layout: str) -> Iterator[TablePart]:
        """The partitions. The rows of the files that get none are added to `ruled_out`."""
        if not snapshot.files:
            return
        skipping = FileSkipping(snapshot, self.schema, settings)
        needed = [True] * len(snapshot.files)
        inside = [False] * len(snapshot.files)
        if self._condition:
            needed = skipping.may_match(self._condition)
            inside = skipping.inside_window(self._condition)
        if not any(needed):  # One partition gives an empty result its columns.
            needed[0] = True

        for data, is_needed, is_inside, times in zip(
            snapshot.files, needed, inside, skipping.time_ranges(), strict=True
        ):
            # Where the table does not tell how many rows a file has left, its footer and deletes are read.
            if not is_needed and data.live_rows is not None:
                self.ruled_out += data.live_rows
                continue
            starts = range(0, max(1, data.size - settings.partition_size // 2), settings.partition_size)
            for start, end in itertools.zip_longest(starts, starts[1:]):
                yield TablePart(
                    origin=data.uri,
                    identity=[data.identity, layout, start, end],
                    inside_window=is_inside,
                    file=SourceFile(data.uri, data.size, stamp=str(data.added), tagged=True),
                    start=start,
                    end=end,
                    data=data,
                    time_ranges=times,
                )

    def _batches(
        self, file: pq.ParquetFile, partition: TablePart, deleted: NDArray[np.int64], log: ReadLog
    ) -> Iterator[Batch]:
        stored = self._stored_names(file.schema_arrow, partition.data)
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        first_rows = [0, *itertools.accumulate(sizes)]
        groups = [group for group, size in enumerate(sizes) if size and _begins_in(partition, file, group)]
        needed = [True] * len(groups)
        if self._condition:
            needed = parquet.may_match(file, groups, self._condition, self.schema, stored)

        batch_rows = max(1, min(_MOST_ROWS_PER_BATCH, CELLS_PER_BATCH // len(self._columns)))
        for group, is_needed in zip(groups, needed, strict=True):
            position = first_rows[group]
            if not is_needed:
                log.ruled_out += int(_live(deleted, position, sizes[group]).sum())
                log.evidence["ruled_out"] = log.ruled_out
                continue
            int96.check(partition.file, file, [group], stored.values(), log)
            for rows in file.iter_batches(batch_rows, [group], list(stored.values()), use_threads=False):
                table = self._projected(rows, stored, partition.data)
                yield Batch.counted(table, position).filter(_live(deleted, position, len(rows)))
                position += len(rows)
            if position != first_rows[group + 1]:
                raise InputError(
                    f"{partition.origin} is damaged: row group {group} has other rows than its footer says"
                )

    def _stored_names(self, schema: pa.Schema, data: DataFile) -> dict[str, str]:
        """For the columns that are to be read from the file, what it calls them."""
        fields = list(schema)
        if not has_ids(fields) and not any(column.stored_names for column in self._columns):
            problem = f"{data.uri} has no field ids, and {self._uri} does not say which of its columns is which"
            raise InputError(f"{problem}; rewrite the file, or give the table a name mapping")
        names = {}
        for column in self._columns:
            field = column.find(fields)
            if field is not None and column.name not in data.partition_values:
                names[column.name] = field.name
        return names

    def _projected(self, rows: pa.RecordBatch, stored: Mapping[str, str], data: DataFile) -> pa.Table:
        values = {}
        for column in self._columns:
            if column.name in stored:
                values[column.name] = column.project(rows[stored[column.name]])
            elif column.name in data.partition_values:
                values[column.name] = pa.repeat(data.partition_values[column.name], len(rows))
            else:
                values[column.name] = column.absent(len(rows))
        return pa.table(values)

    @contextmanager
    def _needing(self, what: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise self._vacuumed(what) from None

    def _vacuumed(self, what: str) -> SettingError:
        problem = f"{self.version} of {self._uri} has lost {what}, as after a vacuum or an expiry"
        return SettingError(("source",), f"{problem}; read a later version, or keep the table's history longer")


def _begins_in(partition: TablePart, file: pq.ParquetFile, group: int) -> bool:
    offset = file.metadata.row_group(group).column(0).data_page_offset
    return partition.start <= offset and (partition.end is None or offset < partition.end)


def _live(deleted: NDArray[np.int64], first: int, count: int) -> NDArray[np.bool_]:
    """For each of `count` rows from the `first`, whether it is still in the table."""
    start, end = np.searchsorted(deleted, [first, first + count])
    live = np.ones(count, bool)
    live[deleted[start:end] - first] = False
    return live
