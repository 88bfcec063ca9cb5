"""Which of their row groups some of our rows can see, judged by the bounds in both tables' Parquet footers.

Tables that grow by the day are in the order of time, so this is usually a small part of theirs.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from shardline.compute import parquet
from shardline.compute.dataset import Chunk, Dataset
from shardline.joins.aggregates import MICROSECONDS_PER_SECOND
from shardline.joins.join import FURTHEST, Join, as_times
from shardline.sources.reader import ALL
from shardline.store.details import TimeSpan
from shardline.store.files import concurrently


class TimeRange(NamedTuple):
    """The first and the last microsecond."""

    first: int
    last: int

    def overlaps(self, other: "TimeRange") -> bool:
        return max(self.first, other.first) <= min(self.last, other.last)


ALL_TIME = TimeRange(-FURTHEST, FURTHEST)
NO_TIME = TimeRange(FURTHEST, -FURTHEST)


@dataclass(frozen=True)
class RowGroup:
    part: int
    """The index of the part that it is in."""
    address: tuple[str, int]
    """As in `Chunk.groups`."""
    rows: int
    times: TimeRange


class TheirGroups:
    """The row groups of their table, in source order."""

    def __init__(self, join: Join, table: Dataset) -> None:
        self._join = join
        self._parts = table.parts(ALL)
        self.groups = _row_groups(self._parts, join.settings.time)

    def seen_by(self, our_parts: Sequence[Chunk]) -> list[list[RowGroup]]:
        """For each of our parts, the groups that may hold a row which counts for it."""
        times: list[list[TimeRange]] = [[] for _ in our_parts]
        for group in _row_groups(our_parts, self._join.settings.at):
            if group.times != NO_TIME:
                times[group.part].append(group.times)
        return [self._seen_at(ranges) for ranges in times]

    def _seen_at(self, ranges: Sequence[TimeRange]) -> list[RowGroup]:
        if not ranges:
            return []
        earliest = min(times.first for times in ranges) - self._join.reach
        latest = max(times.last for times in ranges) - self._join.delay - 1
        return [group for group in self.groups if group.times.overlaps(TimeRange(earliest, latest))]

    def chunks_of(self, groups: Iterable[RowGroup]) -> list[Chunk]:
        """Some groups, given in source order, as chunks to read."""
        chunks = []
        for part, its_groups in groupby(groups, lambda group: group.part):
            members = list(its_groups)
            addresses = tuple(group.address for group in members)
            chunks.append(replace(self._parts[part], groups=addresses, rows=sum(group.rows for group in members)))
        return chunks


def time_span(table: Dataset, column: str | None) -> TimeSpan | None:
    """That of a column in a table with no splits. None if there is no column, or the footers show no value."""
    ranges = {group.times for group in _row_groups(table.parts(ALL), column)} - {NO_TIME}
    if not ranges or ALL_TIME in ranges:
        return None
    first = min(times.first for times in ranges)
    last = max(times.last for times in ranges)
    return TimeSpan(first=first / MICROSECONDS_PER_SECOND, last=last / MICROSECONDS_PER_SECOND)


def _row_groups(parts: Sequence[Chunk], column: str | None) -> list[RowGroup]:
    def groups_of(index: int) -> list[RowGroup]:
        part = parts[index]
        if not part.groups:
            return []
        path, _ = part.groups[0]
        with parquet.opened(part.artifact, path) as file:
            return [
                RowGroup(index, (path, group), file.metadata.row_group(group).num_rows, _times(file, group, column))
                for _, group in part.groups
            ]

    return [group for groups in concurrently(groups_of, range(len(parts))) for group in groups]


def _times(file: pq.ParquetFile, group: int, column: str | None) -> TimeRange:
    if column is None:
        return ALL_TIME
    # A struct's field may have the column's name, or its path, but not both.
    place = [(leaf.name, leaf.path) for leaf in file.schema].index((column, column))
    statistics = file.metadata.row_group(group).column(place).statistics
    if statistics is None:
        return ALL_TIME
    if not statistics.has_min_max:
        return NO_TIME if statistics.num_values == 0 else ALL_TIME
    first, last = as_times(pa.array([statistics.min_raw, statistics.max_raw], file.schema_arrow.field(column).type))
    return TimeRange(int(first), int(last))
