"""Reading a whole source into Parquet on Beam, redoing only the partitions that have no marker yet."""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel

from shardline.compute.beam import Beam
from shardline.compute.parquet import TableWriter
from shardline.errors import InputError, ShardlineError
from shardline.sources.base import Evidence, Partition, ReadLog, ReadStopped
from shardline.sources.listing import concurrently
from shardline.sources.reader import Reader, Tally
from shardline.store import cache, files
from shardline.store.artifact import File, digest, part_name
from shardline.store.cache import Attempt

REJECTED = "rejected.jsonl"
# Raise it when the same partition and settings would land differently.
VERSION = 1


class _Outcome(BaseModel):
    """What became of one partition. This is the content of its marker."""

    folder: str
    parts: dict[str, File]
    filtered: int
    rejected: int
    blank: int
    extent: int
    evidence: Evidence
    stopped: bool


@dataclass(frozen=True)
class _Task:
    partition: Partition
    key: str
    name: str
    earlier: _Outcome | None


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
            raise InputError(f"{reader.location} has no rows")
        # Markers may show already that a guess is wrong, and then nothing need be read under it.
        revision = reader.source.revised([task.earlier.evidence if task.earlier else None for task in tasks])
        if revision is None:
            results = beam.map("reading", tasks, partial(_land_partition, reader, attempt))
            outcomes = [_Outcome.model_validate(outcome) for outcome, _ in results]
            revision = reader.source.revised([outcome.evidence for outcome in outcomes])
        if revision is None:
            break
        reader = reader.on(revision)

    parts = [outcome.parts[output] for output in reader.outputs for outcome in outcomes]
    dropped = {name: sum(getattr(outcome, name) for outcome in outcomes) for name in ("filtered", "rejected")}
    notices = list(reader.source.notices)
    if dropped["rejected"]:
        rejections = partial(_rejections, reader, attempt, tasks, outcomes)
        if dropped["rejected"] > reader.settings.max_bad_rows or any(outcome.stopped for outcome in outcomes):
            raise _too_many(reader, rejections())
        with files.open_to_write(files.join(attempt.uri, REJECTED)) as writer:
            for rejection in rejections():
                kept = {name: rejection[name] for name in ("source", reader.source.unit, "reason", "content")}
                writer.write(json.dumps(kept, ensure_ascii=False).encode() + b"\n")
        parts.append(File.of(REJECTED, writer.written, dropped["rejected"]))
    notices += reader.source.findings([outcome.evidence for outcome in outcomes])
    if blank := sum(outcome.blank for outcome in outcomes):
        notices.append(f"skipped {blank:,} blank line{'s' * (blank > 1)}")
    rows = {output: sum(outcome.parts[output].rows or 0 for outcome in outcomes) for output in reader.outputs}
    return Landed(reader, parts, rows, dropped, notices, len(tasks), sum(reused for _, reused in results))


def _tasks(reader: Reader, attempt: Attempt) -> list[_Task]:
    partitions, shared = reader.source.partitions(), digest([VERSION, reader.identity])
    keys = [
        digest(
            [
                digest([VERSION, reader.identity_within(part)]) if part.times else shared,
                uuid.uuid4().hex if part.identity is None else part.identity,
            ]
        )
        for part in partitions
    ]
    markers = concurrently(partial(cache.read_marker, attempt.root), keys)
    return [
        _Task(partition, key, part_name(index, len(keys)), _Outcome.model_validate(marker) if marker else None)
        for index, (partition, key, marker) in enumerate(zip(partitions, keys, markers, strict=True))
    ]


def _land_partition(reader: Reader, attempt: Attempt, task: _Task) -> tuple[dict[str, Any], bool]:
    paths = {output: f"{output}/{task.name}" for output in reader.outputs}
    reused = task.earlier and _reuse(attempt, task.key, task.earlier, paths)
    outcome = reused or _read(reader, attempt, task, paths)
    cache.write_marker(attempt.root, task.key, outcome.model_dump())
    return outcome.model_dump(), bool(reused)


def _reuse(attempt: Attempt, key: str, earlier: _Outcome, paths: dict[str, str]) -> _Outcome | None:
    if earlier.stopped or (earlier.rejected and not files.exists(cache.beside_marker(attempt.root, key, REJECTED))):
        return None
    for output, path in paths.items():
        if not cache.reuse(attempt.root, earlier.folder, earlier.parts[output], files.join(attempt.uri, path)):
            return None
    parts = {output: earlier.parts[output].model_copy(update={"path": path}) for output, path in paths.items()}
    return earlier.model_copy(update={"folder": attempt.folder, "parts": parts})


def _read(reader: Reader, attempt: Attempt, task: _Task, paths: dict[str, str]) -> _Outcome:
    log, tally, stopped = ReadLog(reader.settings.max_bad_rows), Tally(), True
    with ExitStack() as stack:
        sinks = {
            output: stack.enter_context(files.open_to_write(files.join(attempt.uri, path)))
            for output, path in paths.items()
        }
        writers = {
            output: stack.enter_context(closing(TableWriter(sink, reader.schema))) for output, sink in sinks.items()
        }
        with suppress(ReadStopped):
            for output, table in reader.read(task.partition, log, tally):
                writers[output].write(table)
            stopped = False
    written = sum(writer.rows for writer in writers.values())
    if not stopped and tally.passed != written + tally.filtered + tally.rejected:
        raise ShardlineError(f"the rows of {task.partition.origin} do not add up: {tally}, {written} written")
    if log.rejections:
        in_order = sorted(log.rejections, key=lambda rejection: rejection.position)
        lines = "".join(json.dumps(asdict(rejection)) + "\n" for rejection in in_order)
        files.write(cache.beside_marker(attempt.root, task.key, REJECTED), lines.encode())
    return _Outcome(
        folder=attempt.folder,
        parts={output: File.of(path, sinks[output].written, writers[output].rows) for output, path in paths.items()},
        filtered=tally.filtered,
        rejected=len(log.rejections),
        blank=log.blank,
        extent=log.extent,
        evidence=log.evidence,
        stopped=stopped,
    )


def _rejections(
    reader: Reader, attempt: Attempt, tasks: Sequence[_Task], outcomes: Sequence[_Outcome]
) -> Iterator[dict[str, Any]]:
    """The rejected rows in source order, numbered within their files."""
    first = 1
    for task, outcome in zip(tasks, outcomes, strict=True):
        first = first if task.partition.first is None else task.partition.first
        if outcome.rejected:
            for line in files.read(cache.beside_marker(attempt.root, task.key, REJECTED)).splitlines():
                rejection = json.loads(line)
                where = {"source": task.partition.origin, reader.source.unit: first + rejection["position"]}
                yield where | rejection
        if outcome.stopped:
            return  # Later lines cannot be numbered, nor later partitions' starts confirmed.
        first += outcome.extent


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
