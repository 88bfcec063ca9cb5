"""Giving every row of a dataset its joined columns, on Beam.

Each part of the dataset becomes one file, with the same rows in the same order. Its marker's key holds the part's
content and that of the row groups which it can see, so a later night joins only the parts for which those differ.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from shardline.compute.ahead import Ahead, NewFile, Summariser
from shardline.compute.beam import Beam
from shardline.compute.dataset import Chunk, Dataset, width
from shardline.compute.parquet import TableWriter
from shardline.joins import cells, match_counts
from shardline.joins.checking import joined_schema
from shardline.joins.join import AGE, Join
from shardline.joins.match_counts import MatchCounts
from shardline.joins.matching import in_row_order
from shardline.joins.routes import Route, Router
from shardline.store import files
from shardline.store.artifact import File, digest, part_name
from shardline.store.cache import Attempt
from shardline.store.details import Matches
from shardline.store.partitions import Marker, Result

VERSION = 1
"""Raise it when the same rows and settings would give another file."""

_ROWS_PER_GROUP = 2**18
_VALUES_PER_GROUP = 5_000_000


class JoinedPart(Result):
    counts: dict[str, list[MatchCounts]]
    """By join."""


@dataclass(frozen=True)
class Joined:
    files: list[File]
    schema: pa.Schema
    parts_by_split: Mapping[str, Sequence[JoinedPart]]
    parts: int
    reused: int

    def matches(self, join: Join, splits: Sequence[str]) -> Matches:
        return match_counts.total(self._counts_of(join, splits), has_time=join.settings.time is not None)

    def matches_of_last_days(self, join: Join) -> Matches | None:
        counts = self._counts_of(join, list(self.parts_by_split))
        return match_counts.total_of_last_days(counts, has_time=join.settings.time is not None)

    def _counts_of(self, join: Join, splits: Sequence[str]) -> list[MatchCounts]:
        parts = [part for split in splits for part in self.parts_by_split[split]]
        return [counts for part in parts for counts in part.counts[join.name]]


@dataclass(frozen=True)
class _Part(Chunk):
    """Some of the rows of a chunk that lies in one file."""

    offset: int
    """That of its first row within the row groups."""

    @classmethod
    def cut(cls, whole: Chunk, most_rows: int) -> Iterator[Self]:
        """An empty chunk gives one empty part."""
        for offset in range(0, max(1, whole.rows), most_rows):
            rows = min(most_rows, whole.rows - offset)
            yield cls(whole.artifact, whole.split, whole.groups, whole.first_row + offset, rows, offset)

    def read(self, columns: pa.Schema) -> pa.Table:
        return super().read(columns).slice(self.offset, self.rows)


@dataclass(frozen=True)
class _PartTask:
    index: int
    """Among the parts of all splits."""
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
    summarisers: Sequence[Summariser] = (),
) -> Joined:
    """Write each split below the attempt's folder. `joins` has each join with their table.

    `time` is the column that tells the newest rows for a lookup, which has no `at`.
    """
    schema = joined_schema(dataset.schema, [join for join, _ in joins])
    parts_by_path = _parts_by_path(dataset, splits, schema)
    file_count = sum(part.split == splits[0] for part in parts_by_path.values())
    work = _PartWork(dataset.schema, schema, time, Ahead(summarisers, attempt, file_count))
    routers = [Router(join, table, list(parts_by_path.values())) for join, table in joins]
    settings = digest([VERSION, str(work.schema), [join.identity for join, _ in joins], time])
    tasks = []
    for index, (path, part) in enumerate(parts_by_path.items()):
        seen = [router.identity(index) for router in routers]
        marker = Marker.of(attempt, JoinedPart, settings, dataset.identity_of(part), part.offset, part.rows, seen)
        tasks.append(_PartTask(index, part, path, marker))

    earlier = files.concurrently(lambda task: task.marker.resume([task.path]), tasks)
    pending = [task for task in tasks if earlier[task.index] is None]
    made = _join_parts(pending, routers, dataset, work, beam)

    written = []
    parts_by_split: dict[str, list[JoinedPart]] = {split: [] for split in splits}
    for task in tasks:
        result = earlier[task.index] or made[task.index]
        written += result.files
        parts_by_split[task.part.split].append(result)
    with_rows = [task for task in tasks if task.part.rows]
    reused = sum(task.index not in made for task in with_rows)
    return Joined(written, work.schema, parts_by_split, len(with_rows), reused)


def _parts_by_path(dataset: Dataset, splits: Sequence[str], joined: pa.Schema) -> dict[str, _Part]:
    """Each part, by the file that it becomes. The dataset's own are cut further if the joins make their rows wide."""
    most_rows = max(1, cells.MOST_VALUES // _row_width(joined))
    by_path = {}
    for split in splits:
        parts = [part for whole in dataset.parts(split) for part in _Part.cut(whole, most_rows)]
        for index, part in enumerate(parts):
            by_path[f"{split}/{part_name(index, len(parts))}"] = part
    return by_path


def _row_width(schema: pa.Schema) -> int:
    return sum(width(field.type) for field in schema)


def _join_parts(
    tasks: Sequence[_PartTask], routers: Sequence[Router], dataset: Dataset, work: "_PartWork", beam: Beam
) -> dict[int, JoinedPart]:
    """The tasks' results by their indices."""
    indices = [task.index for task in tasks]
    routes_by_join = [router.routes(indices, dataset, beam) for router in routers]
    routes_by_task = zip(*routes_by_join, strict=True)
    results = beam.map("joining", list(zip(tasks, routes_by_task, strict=True)), work.join)
    return {index: JoinedPart.model_validate(result) for index, result in zip(indices, results, strict=True)}


@dataclass(frozen=True)
class _PartWork:
    """What is done with each part. It travels to the workers."""

    our_schema: pa.Schema
    schema: pa.Schema
    time: str | None
    ahead: Ahead

    def join(self, routed: tuple[_PartTask, Sequence[Route]]) -> dict[str, Any]:
        """Write one part's file. Returns a `JoinedPart` as plain data."""
        task, routes = routed
        ours = task.part.read(self.our_schema)
        columns = ours.columns
        counts = {}
        for route in routes:
            join = route.join
            added = in_row_order(join, route.results(ours), route.first_row, len(ours))
            columns += added.drop_columns(AGE).columns
            dated_by = join.settings.at or self.time
            times = None if dated_by is None else ours[dated_by]
            counts[join.name] = match_counts.of_part(ours.select(join.settings.our_columns), added[AGE], times)

        result = JoinedPart(files=[self._write(task, pa.table(columns, self.schema.names))], counts=counts)
        task.marker.save(result)
        return result.model_dump(mode="json")

    def _write(self, task: _PartTask, table: pa.Table) -> File:
        group_rows = max(1, min(_ROWS_PER_GROUP, _VALUES_PER_GROUP // _row_width(self.schema)))
        uri = files.join(task.marker.attempt.uri, task.path)
        new_file = NewFile(self.ahead)
        with (
            files.open_to_write(uri) as sink,
            closing(TableWriter(sink, self.schema, on_written=new_file.hold)) as writer,
        ):
            for start in range(0, len(table), group_rows):
                writer.write(table.slice(start, group_rows))
        file = writer.as_file(task.path, sink.written)
        new_file.summarise(file)
        return file
