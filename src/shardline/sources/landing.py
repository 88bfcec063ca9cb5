"""Reading a whole source into Parquet on Beam, redoing only the partitions that have no marker yet."""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from typing import Any

from pydantic import BaseModel

from shardline.compute.beam import Beam
from shardline.compute.parquet import TableWriter
from shardline.errors import InputError, NoRowsError, ShardlineError
from shardline.formats.file_source import FilePart
from shardline.sources.reader import Reader, Tally
from shardline.store import cache, files
from shardline.store.artifact import File, digest, part_name
from shardline.store.cache import Attempt
from shardline.store.files import concurrently
from shardline.store.names import REJECTED
from shardline.tables.source import Evidence, Partition, ReadLog, ReadStopped, Rejection
from shardline.wording import counted

# Raise it when the same partition and settings would land differently.
VERSION = 2
# Beyond this many partitions, small ones share a task, its files and its marker.
_MOST_ALONE, _SMALL, _USUAL_BUNDLE, _ROW_GROUP = 256, 2**20, 64, 2**23


class _Reading(BaseModel):
    """What became of one partition."""

    filtered: int
    rejected: int
    blank: int
    empty: int = 0
    skipped: int = 0
    extent: int
    evidence: Evidence
    stopped: bool


class _Outcome(BaseModel):
    """What became of one task. This is the content of its marker."""

    folder: str
    parts: dict[str, File]
    readings: list[_Reading]


@dataclass(frozen=True)
class _Task:
    partitions: list[Partition]
    key: str
    name: str
    earlier: _Outcome | None

    @property
    def evidence(self) -> list[Evidence | None]:
        return [one.evidence for one in self.earlier.readings] if self.earlier else [None for _ in self.partitions]


@dataclass(frozen=True)
class Landed:
    reader: Reader
    """The reader as it was after all guesses had been checked."""
    files: list[File]
    rows: dict[str, int]
    dropped: dict[str, int]
    notices: list[str]
    partitions: int
    reused: int


def land(reader: Reader, attempt: Attempt, beam: Beam) -> Landed:
    """Write one file per partition and output below the attempt's folder, and the rejected rows beside them."""
    try:
        return _land(reader, attempt, beam)
    finally:
        reader.source.release()


def _land(reader: Reader, attempt: Attempt, beam: Beam) -> Landed:
    while True:
        if not (tasks := _tasks(reader, attempt)):
            raise NoRowsError(f"{reader.location} has no rows")
        # Markers may show already that a guess is wrong, and then nothing need be read under it.
        revision = reader.source.revised([evidence for task in tasks for evidence in task.evidence])
        if revision is None:
            reader.source.prepare([partition for task in tasks if not task.earlier for partition in task.partitions])
            results = beam.map("reading", tasks, partial(_land_task, reader, attempt))
            outcomes = [_Outcome.model_validate(outcome) for outcome, _ in results]
            readings = [reading for outcome in outcomes for reading in outcome.readings]
            revision = reader.source.revised([reading.evidence for reading in readings])
        if revision is None:
            break
        reader = reader.on(revision)

    parts = [outcome.parts[output] for output in reader.outputs for outcome in outcomes]
    dropped = {name: sum(getattr(reading, name) for reading in readings) for name in ("filtered", "rejected")}
    dropped["filtered"] += reader.source.ruled_out
    notices = list(reader.source.notices)
    if dropped["rejected"]:
        rejections = partial(_rejections, reader, attempt, tasks, outcomes)
        if dropped["rejected"] > reader.settings.max_bad_rows or any(reading.stopped for reading in readings):
            raise _too_many(reader, rejections())
        with files.open_to_write(files.join(attempt.uri, REJECTED)) as writer:
            for rejection in rejections():
                kept = {name: rejection[name] for name in ("source", reader.source.unit, "reason", "content")}
                writer.write(json.dumps(kept, ensure_ascii=False).encode() + b"\n")
        parts.append(File.of(REJECTED, writer.written, dropped["rejected"]))
    notices += reader.source.notices_after_reading([reading.evidence for reading in readings])
    blank = sum(reading.blank for reading in readings)
    if blank:
        notices.append(f"skipped {counted(blank, 'blank line')}")
    empty = sum(reading.empty for reading in readings)
    if empty:
        remedy = "`source.keep_empty_rows: true` keeps such rows, with every value missing"
        notices.append(f"skipped {counted(empty, 'row')} with nothing in any cell; {remedy}")
    skipped = empty + sum(reading.skipped for reading in readings)
    if skipped:
        dropped["skipped"] = skipped
    rows = {output: sum(outcome.parts[output].rows or 0 for outcome in outcomes) for output in reader.outputs}
    reused = sum(len(task.partitions) for task, (_, copied) in zip(tasks, results, strict=True) if copied)
    return Landed(reader, parts, rows, dropped, notices, len(readings), reused)


def _tasks(reader: Reader, attempt: Attempt) -> list[_Task]:
    bundles = list(_bundles(reader.source.partitions(), reader.settings.partition_size))
    shared = digest([VERSION, reader.identity])

    def identity(part: Partition) -> Any:
        own = reader.for_partition(part)
        settings = shared if own is reader else digest([VERSION, own.identity])
        return [settings, uuid.uuid4().hex if part.identity is None else part.identity]

    keys = [digest([identity(part) for part in bundle]) for bundle in bundles]
    markers = concurrently(partial(cache.read_marker, attempt.root), keys)
    return [
        _Task(bundle, key, part_name(index, len(keys)), _Outcome.model_validate(marker) if marker else None)
        for index, (bundle, key, marker) in enumerate(zip(bundles, keys, markers, strict=True))
    ]


def _bundles(partitions: Sequence[Partition], most_bytes: int) -> Iterator[list[Partition]]:
    """Each later step pays for every file that ingest writes, however few rows it holds.

    A bundle ends at a partition whose name says so, not at a count. So a file that comes or goes changes one bundle.
    """
    bundle: list[Partition] = []
    size = 0
    for partition in partitions:
        own = partition.file.size if isinstance(partition, FilePart) else _SMALL
        bundle.append(partition)
        size += own
        ends = own >= _SMALL or size >= most_bytes or int(digest(partition.origin), 16) % _USUAL_BUNDLE == 0
        if ends or len(partitions) <= _MOST_ALONE:
            yield bundle
            bundle, size = [], 0
    yield from filter(None, [bundle])


def _land_task(reader: Reader, attempt: Attempt, task: _Task) -> tuple[dict[str, Any], bool]:
    paths = {output: f"{output}/{task.name}" for output in reader.outputs}
    reused = task.earlier and _reuse(attempt, task.key, task.earlier, paths)
    outcome = reused or _read(reader, attempt, task, paths)
    cache.write_marker(attempt.root, task.key, outcome.model_dump())
    return outcome.model_dump(), bool(reused)


def _reuse(attempt: Attempt, key: str, earlier: _Outcome, paths: dict[str, str]) -> _Outcome | None:
    stopped, rejected = (any(getattr(one, name) for one in earlier.readings) for name in ("stopped", "rejected"))
    if stopped or (rejected and not files.exists(cache.beside_marker(attempt.root, key, REJECTED))):
        return None
    for output, path in paths.items():
        if not attempt.reuse(earlier.folder, earlier.parts[output], path):
            return None
    parts = {output: earlier.parts[output].model_copy(update={"path": path}) for output, path in paths.items()}
    return earlier.model_copy(update={"folder": attempt.folder, "parts": parts})


def _read(reader: Reader, attempt: Attempt, task: _Task, paths: dict[str, str]) -> _Outcome:
    gathered = _ROW_GROUP if task.partitions[1:] else 0
    with ExitStack() as stack:
        sinks = {
            output: stack.enter_context(files.open_to_write(files.join(attempt.uri, path)))
            for output, path in paths.items()
        }
        writers = {
            output: stack.enter_context(closing(TableWriter(sink, reader.schema, gathered)))
            for output, sink in sinks.items()
        }
        readings, rejections = zip(*(_pour(reader, part, writers) for part in task.partitions), strict=True)
    if lines := "".join(json.dumps(asdict(rejection)) + "\n" for some in rejections for rejection in some):
        files.write(cache.beside_marker(attempt.root, task.key, REJECTED), lines.encode())
    parts = {output: File.of(path, sinks[output].written, writers[output].rows) for output, path in paths.items()}
    return _Outcome(folder=attempt.folder, parts=parts, readings=list(readings))


def _pour(reader: Reader, partition: Partition, writers: dict[str, TableWriter]) -> tuple[_Reading, list[Rejection]]:
    log, tally, stopped = ReadLog(reader.settings.max_bad_rows), Tally(), True
    before = sum(writer.rows for writer in writers.values())
    with suppress(ReadStopped):
        for output, table in reader.read(partition, log, tally):
            writers[output].write(table)
        stopped = False
    written = sum(writer.rows for writer in writers.values()) - before
    if not stopped and tally.passed != written + tally.filtered + tally.rejected:
        raise ShardlineError(f"the rows of {partition.origin} do not add up: {tally}, {written} written")
    reading = _Reading(
        filtered=tally.filtered,
        rejected=len(log.rejections),
        blank=log.blank,
        empty=log.empty,
        skipped=log.skipped,
        extent=log.extent,
        evidence=log.evidence,
        stopped=stopped,
    )
    return reading, sorted(log.rejections, key=lambda rejection: rejection.position)


def _rejections(
    reader: Reader, attempt: Attempt, tasks: Sequence[_Task], outcomes: Sequence[_Outcome]
) -> Iterator[dict[str, Any]]:
    """The rejected rows in source order, numbered within their files."""
    first = 1
    for task, outcome in zip(tasks, outcomes, strict=True):
        some = any(reading.rejected for reading in outcome.readings)
        lines = iter(files.read(cache.beside_marker(attempt.root, task.key, REJECTED)).splitlines() if some else ())
        for partition, reading in zip(task.partitions, outcome.readings, strict=True):
            first = first if partition.first is None else partition.first
            for rejection in map(json.loads, islice(lines, reading.rejected)):
                yield {"source": partition.origin, reader.source.unit: first + rejection["position"]} | rejection
            if reading.stopped:
                return  # Later lines cannot be numbered, nor later partitions' starts confirmed.
            first += reading.extent


def _too_many(reader: Reader, rejections: Iterator[dict[str, Any]]) -> InputError:
    unit, limit = reader.source.unit, reader.settings.max_bad_rows
    shown = None
    for rejection in rejections:
        if shown is None or rejection["fatal"]:
            shown = rejection
    assert shown
    message = f"{shown['source']}, {unit} {shown[unit]}: {shown['reason']}; {shown['remedy']}"
    if shown["fatal"]:
        return InputError(message)
    if limit:
        return InputError(f"{message}. It is the first of more than {limit:,} bad rows (`source.max_bad_rows`)")
    return InputError(f"{message}. To set such rows aside instead, raise `source.max_bad_rows`")
