"""Giving every row of a dataset its joined columns, on Beam.

Each part of the dataset becomes one file, with the same rows in the same order. Its marker's key holds the part's
content and that of the row groups which it can see, so a later night joins only the parts for which those differ.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import pyarrow as pa

from shardline.compute.beam import Beam
from shardline.compute.dataset import Chunk, Dataset
from shardline.compute.parquet import TableWriter
from shardline.joins import cells, match_counts
from shardline.joins.checking import joined_schema
from shardline.joins.join import AGE, Join
from shardline.joins.match_counts import MatchCounts
from shardline.joins.matching import Matcher, in_row_order
from shardline.joins.shuffling import shuffle
from shardline.joins.time_ranges import RowGroup, TheirGroups
from shardline.store import files
from shardline.store.artifact import File, digest, part_name
from shardline.store.cache import Attempt
from shardline.store.details import Matches
from shardline.store.partitions import Marker, Result

VERSION = 1
"""Raise it when the same rows and settings would give another file."""

_MOST_REREADING = 2
"""The parts read their rows for themselves if that reads at most this many times the rows that a shuffle would move."""
_ROWS_PER_GROUP = 2**18
_VALUES_PER_GROUP = 5_000_000


class JoinedPart(Result):
    counts: dict[str, list[MatchCounts]]
    """By join."""


@dataclass(frozen=True)
class Joined:
    files: list[File]
    schema: pa.Schema
    counts: Mapping[str, Sequence[JoinedPart]]
    """Those of each part, by split."""
    parts: int
    reused: int

    def matches(self, join: Join, splits: Sequence[str]) -> Matches:
        return match_counts.total(self._counts_of(join, splits), has_time=join.settings.time is not None)

    def matches_of_last_days(self, join: Join) -> Matches | None:
        counts = self._counts_of(join, list(self.counts))
        return match_counts.total_of_last_days(counts, has_time=join.settings.time is not None)

    def _counts_of(self, join: Join, splits: Sequence[str]) -> list[MatchCounts]:
        parts = [part for split in splits for part in self.counts[split]]
        return [counts for part in parts for counts in part.counts[join.name]]


class _Matching(Protocol):
    """How one part gets its results for one join."""

    @property
    def join(self) -> Join: ...

    @property
    def first_row(self) -> int: ...

    def results(self, part: pa.Table) -> pa.Table:
        """As `Matcher.match` gives them, with the part's rows numbered from `first_row`."""


@dataclass(frozen=True)
class _Direct:
    """The part's worker reads all that it can see of their table."""

    join: Join
    chunks: Sequence[Chunk]
    first_row: int = 0

    def results(self, part: pa.Table) -> pa.Table:
        columns = self.join.their_columns
        tables = [chunk.read(columns) for chunk in self.chunks] or [columns.empty_table()]
        their_rows = pa.concat_tables(self.join.theirs(table) for table in tables)
        return Matcher(self.join, their_rows).match(self.join.ours(part))


@dataclass(frozen=True)
class _PartTask:
    part: Chunk
    path: str
    marker: Marker[JoinedPart]


def join_dataset(
    dataset: Dataset,
    splits: Sequence[str],
    joins: Sequence[tuple[Join, Dataset]],
    attempt: Attempt,
    beam: Beam,
    time: str | None = None,
) -> Joined:
    """Write each split below the attempt's folder. `joins` has each join with their table.

    `time` is the column that tells the newest rows for a lookup, which has no `at`.
    """
    schema = joined_schema(dataset.schema, [join for join, _ in joins])
    parts_by_split = {split: dataset.parts(split) for split in splits}
    parts = [part for split in splits for part in parts_by_split[split]]
    paths = [
        f"{split}/{part_name(index, len(its_parts))}"
        for split, its_parts in parts_by_split.items()
        for index in range(len(its_parts))
    ]
    views = [_View(join, table, parts) for join, table in joins]

    settings = digest([VERSION, str(schema), [join.identity for join, _ in joins], time])
    tasks = []
    for index, part in enumerate(parts):
        seen = [view.identity(index) for view in views]
        marker = Marker.of(attempt, JoinedPart, settings, dataset.identity_of(part), seen)
        tasks.append(_PartTask(part, paths[index], marker))

    resumed = files.concurrently(lambda task: task.marker.resume([task.path]), tasks)
    results = {index: result for index, result in enumerate(resumed) if result is not None}
    pending = [index for index in range(len(tasks)) if index not in results]
    matchings = [view.matchings(pending, dataset, beam) for view in views]
    work = list(zip([tasks[index] for index in pending], zip(*matchings, strict=True), strict=True))
    made = beam.map("joining", work, partial(_join_part, dataset.schema, schema, time))
    results |= {index: JoinedPart.model_validate(result) for index, result in zip(pending, made, strict=True)}

    in_order = [results[index] for index in range(len(parts))]
    counts: dict[str, list[JoinedPart]] = {split: [] for split in splits}
    for part, result in zip(parts, in_order, strict=True):
        counts[part.split].append(result)
    filled = [index for index, part in enumerate(parts) if part.rows]
    reused = len(set(filled) - set(pending))
    return Joined([file for result in in_order for file in result.files], schema, counts, len(filled), reused)


class _View:
    """What each of our parts can see of one join's table."""

    def __init__(self, join: Join, table: Dataset, parts: Sequence[Chunk]) -> None:
        self._join = join
        self._table = table
        self._parts = parts
        self._their_groups = TheirGroups(join, table)
        self._seen = self._their_groups.seen_by(parts)

    def identity(self, part: int) -> Any:
        return [self._table.identity_of(chunk) for chunk in self._their_groups.chunks_of(self._seen[part])]

    def matchings(self, pending: Sequence[int], dataset: Dataset, beam: Beam) -> Sequence[_Matching]:
        """For each of the parts that are to be joined. If that takes a shuffle, it is run."""
        parts = [self._parts[index] for index in pending]
        seen = [self._seen[index] for index in pending]
        needed = {group for groups in seen for group in groups}
        if self._is_cheaper_direct(parts, seen, needed):
            return [_Direct(self._join, self._their_groups.chunks_of(groups)) for groups in seen]
        their_chunks = self._their_groups.chunks_of(group for group in self._their_groups.groups if group in needed)
        return shuffle(self._join, dataset.columns(self._join.settings.our_columns), parts, their_chunks, beam)

    def _is_cheaper_direct(self, parts: Sequence[Chunk], seen: Sequence[list[RowGroup]], needed: set[RowGroup]) -> bool:
        most_rows = cells.most_rows(self._join)
        rows_seen = [sum(group.rows for group in groups) for groups in seen]
        shuffled_rows = sum(part.rows for part in parts) + sum(group.rows for group in needed)
        fits = max(rows_seen, default=0) <= most_rows
        return fits and sum(rows_seen) <= max(most_rows, _MOST_REREADING * shuffled_rows)


def _join_part(
    our_schema: pa.Schema, schema: pa.Schema, time: str | None, work: tuple[_PartTask, Sequence[_Matching]]
) -> dict[str, Any]:
    """Write one part's file. Returns a `JoinedPart` as plain data."""
    task, matchings = work
    ours = task.part.read(our_schema)
    columns = ours.columns
    counts = {}
    for matching in matchings:
        join = matching.join
        added = in_row_order(join, matching.results(ours), matching.first_row, len(ours))
        columns += added.drop_columns(AGE).columns
        dated_by = join.settings.at or time
        times = None if dated_by is None else ours[dated_by]
        counts[join.name] = match_counts.of_part(ours.select(join.settings.our_columns), added[AGE], times)

    table = pa.table(columns, schema.names)
    group_rows = max(1, min(_ROWS_PER_GROUP, _VALUES_PER_GROUP // len(schema)))
    uri = files.join(task.marker.attempt.uri, task.path)
    with files.open_to_write(uri) as sink, closing(TableWriter(sink, schema)) as writer:
        for start in range(0, len(table), group_rows):
            writer.write(table.slice(start, group_rows))
    result = JoinedPart(files=[File.of(task.path, sink.written, len(table))], counts=counts)
    task.marker.save(result)
    return result.model_dump(mode="json")
