"""The tasks into which landing a source is divided, and the work of one: some partitions, read into Parquet files."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import BaseModel

from shardline.compute.parquet import TableWriter
from shardline.errors import ShardlineError
from shardline.formats.file_source import FilePart
from shardline.sources.reader import Reader, Tally
from shardline.store import files
from shardline.store.artifact import File, digest, part_name
from shardline.store.cache import Attempt
from shardline.store.file_names import REJECTED
from shardline.store.files import concurrently
from shardline.store.partitions import Marker, Result
from shardline.tables.source import Observations, Partition, ReadLog, ReadStopped, Rejection

VERSION = 3
"""Raise it when the same partition and settings would land differently."""

# Beyond this many partitions, small files share a task, its output files and its marker.
_MOST_UNBUNDLED = 256
_SMALL_FILE = 2**20
_USUAL_BUNDLE = 64
_BUNDLE_ROW_GROUP = 2**23


class Reading(BaseModel):
    """What became of one partition. The counts are those of `ReadLog` and `Tally`."""

    filtered: int
    rejected: int
    blank: int
    empty: int
    skipped: int
    extent: int
    observations: Observations
    stopped: bool
    """Whether it had too many bad rows to be read to its end."""


class LandedTask(Result):
    """What became of one task. It has a file for each of the reader's outputs, in their order."""

    readings: list[Reading]


@dataclass(frozen=True)
class ReadTask:
    partitions: list[Partition]
    name: str
    """That of its file in each output's folder."""
    marker: Marker[LandedTask]
    earlier: LandedTask | None
    """What an earlier attempt left in the marker."""

    @property
    def known_observations(self) -> list[Observations | None]:
        """Those of each partition, if an earlier attempt has read it."""
        if self.earlier is None:
            return [None] * len(self.partitions)
        return [reading.observations for reading in self.earlier.readings]

    def rejections(self, landed: LandedTask) -> Iterator[Rejection]:
        """Those of all its partitions, in source order."""
        if landed.attachments:
            for line in self.marker.read_attachment(REJECTED).splitlines():
                yield Rejection(**json.loads(line))


def plan_tasks(reader: Reader, attempt: Attempt) -> list[ReadTask]:
    """A marker's key holds nothing of the attempt, so a window that moves on reuses the days that it still has."""
    usual_settings = digest(reader.identity)

    def identity(partition: Partition) -> Any:
        narrowed = reader.for_partition(partition)
        settings = usual_settings if narrowed is reader else digest(narrowed.identity)
        # A partition that cannot tell when its rows change is never reused.
        return [settings, uuid.uuid4().hex if partition.identity is None else partition.identity]

    bundles = list(_bundles(reader.source.partitions(), reader.settings.partition_size))
    markers = [Marker.of(attempt, LandedTask, VERSION, list(map(identity, bundle))) for bundle in bundles]
    earlier = concurrently(Marker.peek, markers)
    return [
        ReadTask(bundle, part_name(index, len(bundles)), markers[index], earlier[index])
        for index, bundle in enumerate(bundles)
    ]


def _bundles(partitions: Sequence[Partition], most_bytes: int) -> Iterator[list[Partition]]:
    """The partitions of each task. Later steps pay for every file that ingest writes, however few rows it holds.

    A bundle ends at a partition whose name hashes to a multiple of `_USUAL_BUNDLE`, and not at a count. So a file that
    comes or goes changes only one bundle.
    """
    bundle: list[Partition] = []
    bundle_size = 0
    for partition in partitions:
        size = partition.file.size if isinstance(partition, FilePart) else _SMALL_FILE
        bundle.append(partition)
        bundle_size += size
        may_share = len(partitions) > _MOST_UNBUNDLED and size < _SMALL_FILE
        is_full = bundle_size >= most_bytes
        is_boundary = int(digest(partition.origin), 16) % _USUAL_BUNDLE == 0
        if not may_share or is_full or is_boundary:
            yield bundle
            bundle = []
            bundle_size = 0
    if bundle:
        yield bundle


def run_task(reader: Reader, task: ReadTask) -> tuple[dict[str, Any], bool]:
    """A `LandedTask` as plain data, and whether its files are an earlier attempt's."""
    paths = {output: f"{output}/{task.name}" for output in reader.outputs}
    # A read that was stopped is saved for its observations, but its files lack rows.
    if task.earlier and not any(reading.stopped for reading in task.earlier.readings):
        resumed = task.marker.resume(list(paths.values()))
        if resumed is not None:
            return resumed.model_dump(), True
    landed = _read_task(reader, task, paths)
    task.marker.save(landed)
    return landed.model_dump(), False


def _read_task(reader: Reader, task: ReadTask, paths: Mapping[str, str]) -> LandedTask:
    least_row_group = _BUNDLE_ROW_GROUP if len(task.partitions) > 1 else 0
    sinks = {}
    writers = {}
    readings = []
    rejections = []
    with ExitStack() as stack:
        for output, path in paths.items():
            sinks[output] = stack.enter_context(files.open_to_write(files.join(task.marker.attempt.uri, path)))
        for output, sink in sinks.items():
            writers[output] = stack.enter_context(closing(TableWriter(sink, reader.schema, least_row_group)))
        for partition in task.partitions:
            log = ReadLog(reader.settings.max_bad_rows)
            readings.append(_read_partition(reader, partition, log, writers))
            rejections += sorted(log.rejections, key=lambda rejection: rejection.position)

    attachments = []
    if rejections:
        lines = "".join(json.dumps(asdict(rejection)) + "\n" for rejection in rejections)
        attachments.append(task.marker.attach(REJECTED, lines.encode()))
    written = [File.of(path, sinks[output].written, writers[output].rows) for output, path in paths.items()]
    return LandedTask(files=written, attachments=attachments, readings=readings)


def _read_partition(reader: Reader, partition: Partition, log: ReadLog, writers: Mapping[str, TableWriter]) -> Reading:
    tally = Tally()
    rows_before = sum(writer.rows for writer in writers.values())
    is_stopped = False
    try:
        for output, table in reader.read(partition, log, tally):
            writers[output].write(table)
    except ReadStopped:
        is_stopped = True
    written = sum(writer.rows for writer in writers.values()) - rows_before
    if not is_stopped and tally.passed != written + tally.filtered + tally.rejected:
        raise ShardlineError(f"the rows of {partition.origin} do not add up: {tally}, {written} written")
    return Reading(
        filtered=tally.filtered,
        rejected=len(log.rejections),
        blank=log.blank,
        empty=log.empty,
        skipped=log.skipped,
        extent=log.extent,
        observations=log.observations,
        stopped=is_stopped,
    )
