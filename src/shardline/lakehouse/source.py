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
from shardline.formats.file_source import CELLS_PER_BATCH, Span
from shardline.formats.parquet import int96, statistics
from shardline.formats.parquet import reader as parquet
from shardline.lakehouse.columns import has_ids
from shardline.lakehouse.skipping import FileSkipping
from shardline.lakehouse.snapshot import DataFile, Snapshot
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.store import files
from shardline.store.artifact import digest
from shardline.tables import limits
from shardline.tables.column_names import check_named_columns, selected
from shardline.tables.conforming import Conformer
from shardline.tables.pushdown import Condition
from shardline.tables.source import Batch, DetectedSource, Observations, ReadLog, TableVersion
from shardline.wording import counted

_MOST_ROWS_PER_BATCH = 2**17


@dataclass(frozen=True, kw_only=True)
class TablePart(Span):
    """The row groups of a data file that begin between two byte offsets."""

    data_file: DataFile


class TableSource(DetectedSource[TablePart]):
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

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        rows = self.ruled_out + sum(observed.get("ruled_out", 0) for observed in observations)
        notices = []
        if rows:
            notices.append(f"`where` ruled out {counted(rows, 'row')} by the table's statistics, unread")
        return notices + int96.notices(observations)

    def check_files(self, count: int | None) -> None:
        """Raise if one of the first `count` data files, or of them all, is gone or out of reach."""
        uris = list(dict.fromkeys(part.file.uri for part in self._partitions))[:count]
        for uri, exists in zip(uris, files.concurrently(files.exists, uris), strict=True):
            if not exists:
                raise self._vacuumed_error(uri)

    def read(self, partition: TablePart, log: ReadLog) -> Iterator[Batch]:
        data_file = partition.data_file
        with self._blaming_vacuum(f"the deletes of {data_file.uri}"):
            deleted = data_file.deletes.positions() if data_file.deletes else np.empty(0, np.int64)
        with self._blaming_vacuum(data_file.uri), parquet.opened(partition.file) as file:
            if data_file.rows not in (None, file.metadata.num_rows):
                in_footer = counted(file.metadata.num_rows, "row")
                problem = f"{data_file.uri} has {in_footer}, but {self._uri} says {data_file.rows:,}"
                raise InputError(f"{problem}; restore the file, which was changed behind the table's back")
            for batch in self._batches(file, partition, deleted, log):
                yield self._conformer.conform(batch, log)

    def _plan(self, snapshot: Snapshot, settings: SourceSettings, layout: str) -> Iterator[TablePart]:
        """The partitions. The rows of the files that get none are added to `ruled_out`."""
        if not snapshot.files:
            return
        needed = [True] * len(snapshot.files)
        if self._condition:
            needed = FileSkipping(snapshot, self.schema, settings).may_match(self._condition)
        if not any(needed):  # One partition gives an empty result its columns.
            needed[0] = True

        for data_file, is_needed in zip(snapshot.files, needed, strict=True):
            # Where the table does not tell how many rows a file has left, its footer and deletes are read.
            if not is_needed and data_file.live_rows is not None:
                self.ruled_out += data_file.live_rows
                continue
            for start, end in _byte_ranges(data_file.size, settings.partition_size):
                yield TablePart(
                    origin=data_file.uri,
                    identity=[data_file.identity, layout, start, end],
                    file=SourceFile(data_file.uri, data_file.size, stamp=str(data_file.added), tagged=True),
                    start=start,
                    end=end,
                    data_file=data_file,
                )

    def _batches(
        self, file: pq.ParquetFile, partition: TablePart, deleted: NDArray[np.int64], log: ReadLog
    ) -> Iterator[Batch]:
        stored = self._stored_names(file.schema_arrow, partition.data_file)
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        first_rows = [0, *itertools.accumulate(sizes)]
        groups = [group for group, size in enumerate(sizes) if size and _begins_in(partition, file, group)]
        needed = [True] * len(groups)
        if self._condition:
            needed = statistics.may_match(file, groups, self._condition, self.schema, stored, log)

        batch_rows = max(1, min(_MOST_ROWS_PER_BATCH, CELLS_PER_BATCH // len(self._columns)))
        for group, is_needed in zip(groups, needed, strict=True):
            position = first_rows[group]
            if not is_needed:
                log.ruled_out += int(_is_live(deleted, position, sizes[group]).sum())
                log.observations["ruled_out"] = log.ruled_out
                continue
            int96.check(partition.file, file, [group], stored.values(), log)
            for rows in file.iter_batches(batch_rows, [group], list(stored.values()), use_threads=False):
                table = self._projected(rows, stored, partition.data_file)
                yield Batch.counted(table, position).filter(_is_live(deleted, position, len(rows)))
                position += len(rows)
            if position != first_rows[group + 1]:
                problem = f"row group {group} has other rows than its footer says"
                raise InputError(f"{partition.origin} is damaged: {problem}")

    def _stored_names(self, schema: pa.Schema, data_file: DataFile) -> dict[str, str]:
        """For the columns that are to be read from the file, what it calls them."""
        fields = list(schema)
        if not has_ids(fields) and not any(column.stored_names for column in self._columns):
            problem = f"{data_file.uri} has no field ids, and {self._uri} does not say which of its columns is which"
            raise InputError(f"{problem}; rewrite the file, or give the table a name mapping")
        names = {}
        for column in self._columns:
            field = column.find(fields)
            if field is not None and column.name not in data_file.partition_values:
                names[column.name] = field.name
        return names

    def _projected(self, rows: pa.RecordBatch, stored: Mapping[str, str], data_file: DataFile) -> pa.Table:
        values = {}
        for column in self._columns:
            if column.name in stored:
                values[column.name] = column.project(rows[stored[column.name]])
            elif column.name in data_file.partition_values:
                values[column.name] = pa.repeat(data_file.partition_values[column.name], len(rows))
            else:
                values[column.name] = column.defaults(len(rows))
        return pa.table(values)

    @contextmanager
    def _blaming_vacuum(self, what: str) -> Iterator[None]:
        """Explain a file that is gone."""
        try:
            yield
        except FileNotFoundError:
            raise self._vacuumed_error(what) from None

    def _vacuumed_error(self, what: str) -> SettingError:
        problem = f"{self.version} of {self._uri} has lost {what}, as after a vacuum or an expiry"
        return SettingError(("source",), f"{problem}; read a later version, or keep the table's history longer")


def _byte_ranges(file_size: int, partition_size: int) -> list[tuple[int, int | None]]:
    """The start and end of each partition of a file. The last has no end, and takes in a short remainder."""
    starts = range(0, max(1, file_size - partition_size // 2), partition_size)
    ends = [*starts[1:], None]
    return list(zip(starts, ends, strict=True))


def _begins_in(partition: TablePart, file: pq.ParquetFile, group: int) -> bool:
    offset = file.metadata.row_group(group).column(0).data_page_offset
    return partition.start <= offset and (partition.end is None or offset < partition.end)


def _is_live(deleted: NDArray[np.int64], first: int, count: int) -> NDArray[np.bool_]:
    """For each of `count` rows from the `first`, whether it is still in the table."""
    start, end = np.searchsorted(deleted, [first, first + count])
    live = np.ones(count, bool)
    live[deleted[start:end] - first] = False
    return live
