"""The tasks into which landing a source is divided, and the work of one: some partitions, read into Parquet files.

A task has two markers, and neither key holds anything of the attempt. Its survey tells the ranges of its rows, whatever
the window. Its result is stored under the placement that follows from those.
"""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic import BaseModel

from shardline.compute.ahead import Ahead, NewFile
from shardline.compute.parquet import TableWriter
from shardline.formats.file_source import SMALL_FILE, FilePart
from shardline.sources.placement import Placement, Ranges, place
from shardline.sources.reader import Reader
from shardline.sources.readings import Reading, read_joined
from shardline.spec.params import Param
from shardline.store import files
from shardline.store.artifact import File, digest, part_name
from shardline.store.cache import Attempt
from shardline.store.file_names import REJECTED
from shardline.store.files import concurrently
from shardline.store.partitions import Marker, Result
from shardline.tables.source import Observations, Partition, Rejection

VERSION = 5
"""Raise it when the same partition and settings would land differently."""

# Beyond this many partitions, small files share a task, its output files and its marker.
_MOST_UNBUNDLED = 256
_USUAL_BUNDLE = 64
_TINY_FILE = 2**14
_USUAL_BUNDLE_OF_TINY_FILES = 1024
_BUNDLE_ROW_GROUP = 2**23


class Survey(Result):
    """What the last read of a task showed. It has no files."""

    ranges: Ranges | None
    """None if the read was stopped."""
    readings: list[Reading]


class LandedTask(Result):
    """What became of one task. It has a file for each of the reader's outputs, as `Placement.ordered` lists them."""

    readings: list[Reading]


class FinishedTask(BaseModel):
    landed: LandedTask
    key: str
    """That of its marker."""
    is_reused: bool
    """Whether nothing was read from the source."""


@dataclass(frozen=True)
class ReadTask:
    partitions: list[Partition]
    name: str
    """That of its file in each output's folder."""
    survey_marker: Marker[Survey]
    survey: Survey | None
    placement: Placement
    earlier: LandedTask | None = None
    """What an earlier attempt left under this placement, unless its read was stopped."""

    @property
    def known_observations(self) -> list[Observations | None]:
        """Those of each partition, if an earlier attempt has read it."""
        if self.survey is None:
            return [None] * len(self.partitions)
        return [reading.observations for reading in self.survey.readings]

    @property
    def is_all_filtered(self) -> bool:
        """Whether the survey alone tells the result. The rejected rows are not in it."""
        if self.survey is None or not self.placement.is_outside:
            return False
        return not any(reading.rejected for reading in self.survey.readings)

    @property
    def must_read(self) -> bool:
        return self.earlier is None and not self.is_all_filtered

    def marker(self, placement: Placement) -> Marker[LandedTask]:
        return Marker.of(self.survey_marker.attempt, LandedTask, self.survey_marker.key, placement.identity)

    def paths(self, outputs: Sequence[str]) -> dict[str, str]:
        return {output: f"{output}/{self.name}" for output in outputs}

    def rejections(self, finished: FinishedTask) -> Iterator[Rejection]:
        """Those of all its partitions, in source order. They are fetched at once, and parsed as they are taken."""
        if not finished.landed.attachments:
            return iter(())
        marker = Marker(self.survey_marker.attempt, finished.key, LandedTask)
        lines = marker.read_attachment(REJECTED).splitlines()
        return (Rejection(**json.loads(line)) for line in lines)


def plan_tasks(reader: Reader, attempt: Attempt) -> list[ReadTask]:
    settings = digest(reader.lasting_identity)
    bundles = list(_bundles(reader.source.partitions(), reader.settings.partition_size))
    markers = [Marker.of(attempt, Survey, VERSION, settings, list(map(_identity, bundle))) for bundle in bundles]
    surveys = concurrently(Marker.peek, markers)
    placements = place(reader, [survey.ranges if survey else None for survey in surveys])
    tasks = [
        ReadTask(bundle, part_name(index, len(bundles)), markers[index], surveys[index], placements[index])
        for index, bundle in enumerate(bundles)
    ]
    return concurrently(_with_earlier_result, tasks)


def _identity(partition: Partition) -> Any:
    """A partition that cannot tell when its rows change is never reused."""
    return uuid.uuid4().hex if partition.identity is None else partition.identity


def _with_earlier_result(task: ReadTask) -> ReadTask:
    if task.survey is None or task.survey.ranges is None:
        return task
    earlier = task.marker(task.placement).peek()
    if earlier is None or any(reading.stopped for reading in earlier.readings):
        return task
    return replace(task, earlier=earlier)


def _bundles(partitions: Sequence[Partition], most_bytes: int) -> Iterator[list[Partition]]:
    """The partitions of each task. Later steps pay for every file that ingest writes, however few rows it holds.

    A bundle ends at a partition whose name hashes to a multiple of the usual length, and not at a count. So a file that
    comes or goes changes only one bundle.
    """
    bundle: list[Partition] = []
    bundle_size = 0
    for partition in partitions:
        size = partition.file.size if isinstance(partition, FilePart) else SMALL_FILE
        bundle.append(partition)
        bundle_size += size
        may_share = len(partitions) > _MOST_UNBUNDLED and size < SMALL_FILE
        is_full = bundle_size >= most_bytes
        usual_length = _USUAL_BUNDLE_OF_TINY_FILES if size < _TINY_FILE else _USUAL_BUNDLE
        is_boundary = int(digest(partition.origin), 16) % usual_length == 0
        if not may_share or is_full or is_boundary:
            yield bundle
            bundle = []
            bundle_size = 0
    if bundle:
        yield bundle


def run_task(reader: Reader, ahead: Ahead, task: ReadTask) -> dict[str, Any]:
    """A `FinishedTask` as plain data."""
    finished = _reuse(reader, ahead, task) or _read_task(reader, ahead, task)
    return finished.model_dump(mode="json")


def _reuse(reader: Reader, ahead: Ahead, task: ReadTask) -> FinishedTask | None:
    """The task's result without reading the source, if earlier attempts have left enough for it."""
    if task.survey is None:
        return None
    marker = task.marker(task.placement)
    paths = task.paths(task.placement.ordered(reader.outputs))
    landed = marker.resume(list(paths.values())) if task.earlier else None
    if landed is None and task.is_all_filtered:
        with _writing(reader, ahead, task, paths) as (_, written):
            readings = [_all_filtered(reading) for reading in task.survey.readings]
        landed = LandedTask(files=list(written.values()), readings=readings)
    if landed is None:
        return None
    task.survey_marker.save(task.survey)  # So it moves on to this attempt, and outlasts the earlier one.
    return FinishedTask(landed=landed, key=marker.key, is_reused=True)


def _all_filtered(reading: Reading) -> Reading:
    return reading.model_copy(update={"written": 0, "filtered": reading.filtered + reading.written})


def _read_task(reader: Reader, ahead: Ahead, task: ReadTask) -> FinishedTask:
    with _writing(reader, ahead, task, task.paths(reader.outputs)) as (writers, written):
        reads = [read for joined in reader.joined(task.partitions) for read in read_joined(reader, joined, writers)]
    readings = [read.reading for read in reads]

    ranges = None
    if not any(reading.stopped for reading in readings):
        assumed: dict[str, Param] = {}
        for read in reads:
            assumed |= read.log.ruled_out_by
        ranges = Ranges.of(reader, [read.tally for read in reads], assumed)
    (placement,) = place(reader, [ranges])
    marker = task.marker(placement)

    lines = []
    for read in reads:
        for rejection in sorted(read.log.rejections, key=lambda rejection: rejection.position):
            lines.append(json.dumps(asdict(rejection)) + "\n")
    attachments = [marker.attach(REJECTED, "".join(lines).encode())] if lines else []
    ordered_files = [written[output] for output in placement.ordered(reader.outputs)]
    landed = LandedTask(files=ordered_files, attachments=attachments, readings=readings)
    marker.save(landed)
    task.survey_marker.save(Survey(ranges=ranges, readings=readings))
    return FinishedTask(landed=landed, key=marker.key, is_reused=False)


@contextmanager
def _writing(
    reader: Reader, ahead: Ahead, task: ReadTask, paths: Mapping[str, str]
) -> Iterator[tuple[dict[str, TableWriter], dict[str, File]]]:
    """A writer for each output, and a dict that has each output's file once the block has ended."""
    least_row_group = _BUNDLE_ROW_GROUP if len(task.partitions) > 1 else 0
    new_files = {output: NewFile(ahead) for output in paths}
    sinks = {}
    writers = {}
    written: dict[str, File] = {}
    with ExitStack() as stack:
        for output, path in paths.items():
            sinks[output] = stack.enter_context(files.open_to_write(files.join(task.survey_marker.attempt.uri, path)))
        for output, sink in sinks.items():
            writer = TableWriter(sink, reader.schema, least_row_group, on_written=new_files[output].hold)
            writers[output] = stack.enter_context(closing(writer))
        yield writers, written
    for output, path in paths.items():
        written[output] = writers[output].as_file(path, sinks[output].written)
        new_files[output].summarise(written[output])
