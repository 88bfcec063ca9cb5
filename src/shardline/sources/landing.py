"""Reading a whole source into Parquet on Beam, redoing only the partitions that have no marker yet."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

from shardline.compute.ahead import Ahead, Summariser
from shardline.compute.beam import Beam
from shardline.errors import InputError, NoRowsError
from shardline.sources.landing_tasks import VERSION, FinishedTask, ReadTask, plan_tasks, run_task
from shardline.sources.reader import Reader
from shardline.sources.readings import Reading
from shardline.store import files
from shardline.store.artifact import File
from shardline.store.cache import Attempt
from shardline.store.file_names import REJECTED
from shardline.tables.source import Rejection, revised_source
from shardline.wording import counted

__all__ = ["VERSION", "BadRowsError", "Landed", "land"]

_TASKS_AT_ONCE = 32


class BadRowsError(InputError):
    """A source has more bad rows than it may."""

    column: str | None = None
    """The column whose value does not fit its type, if that is wrong with the row that the message shows."""


@dataclass(frozen=True)
class Landed:
    reader: Reader
    """The reader under whose settings every partition was read."""
    files: list[File]
    rows: dict[str, int]
    dropped: dict[str, int]
    notices: list[str]
    partitions: int
    reused: int
    reused_tasks: int
    readings: list[Reading]
    """Of each partition, in source order."""
    origins: list[str]
    """The file or table of each partition, in that order."""


class _Done(NamedTuple):
    task: ReadTask
    result: FinishedTask


class _PlacedRejection(NamedTuple):
    origin: str
    number: int
    """Of its line or row, from 1 within its file."""
    rejection: Rejection


def land(
    reader: Reader, attempt: Attempt, beam: Beam, activity: str = "reading", summarisers: Sequence[Summariser] = ()
) -> Landed:
    """Write one file per task and output below the attempt's folder, and the rejected rows beside them."""
    try:
        settled_reader, finished = _read_until_settled(reader, attempt, beam, activity, summarisers)
        return _conclude(settled_reader, attempt, finished)
    finally:
        reader.source.release()


def _read_until_settled(
    reader: Reader, attempt: Attempt, beam: Beam, activity: str, summarisers: Sequence[Summariser]
) -> tuple[Reader, list[_Done]]:
    """Read all partitions, and again for as long as their observations make detection revise the source."""
    while True:
        tasks = plan_tasks(reader, attempt)
        if not tasks:
            raise NoRowsError(f"{reader.location} has no rows")
        # Markers may disprove the settings already, and then nothing need be read under them.
        revision = revised_source(reader.source, [known for task in tasks for known in task.known_observations])
        if revision is None:
            ahead = Ahead(summarisers, attempt, file_count=sum(not task.is_all_filtered for task in tasks))
            finished = _run(reader, tasks, beam, activity, ahead)
            revision = revised_source(reader.source, [reading.observations for reading in _readings(finished)])
            if revision is None:
                return reader, finished
        reader = reader.on(revision)


def _run(reader: Reader, tasks: Sequence[ReadTask], beam: Beam, activity: str, ahead: Ahead) -> list[_Done]:
    unread = [task for task in tasks if task.must_read]
    reader.source.prepare([partition for task in unread for partition in task.partitions])
    results = beam.map(activity, tasks, partial(run_task, reader, ahead))
    return [_Done(task, FinishedTask.model_validate(result)) for task, result in zip(tasks, results, strict=True)]


def _readings(finished: Sequence[_Done]) -> list[Reading]:
    return [reading for done in finished for reading in done.result.landed.readings]


def _conclude(reader: Reader, attempt: Attempt, finished: Sequence[_Done]) -> Landed:
    readings = _readings(finished)
    parts = []
    rows = {}
    landed_files = [file for done in finished for file in done.result.landed.files]
    for output in reader.outputs:
        output_files = [file for file in landed_files if file.path.startswith(f"{output}/")]
        parts += output_files
        rows[output] = sum(file.rows or 0 for file in output_files)

    rejected = sum(reading.rejected for reading in readings)
    if rejected > reader.settings.max_bad_rows or any(reading.stopped for reading in readings):
        raise _too_many(reader, _placed_rejections(finished))
    if rejected:
        parts.append(_write_rejections(attempt, reader.source.unit, _placed_rejections(finished), rejected))

    dropped = {
        "filtered": reader.source.ruled_out + sum(reading.filtered for reading in readings),
        "rejected": rejected,
    }
    skipped = sum(reading.empty + reading.skipped for reading in readings)
    if skipped:
        dropped["skipped"] = skipped
    return Landed(
        reader=reader,
        files=parts,
        rows=rows,
        dropped=dropped,
        notices=_notices(reader, readings),
        partitions=len(readings),
        reused=sum(len(done.task.partitions) for done in finished if done.result.is_reused),
        reused_tasks=sum(done.result.is_reused for done in finished),
        readings=readings,
        origins=[partition.origin for done in finished for partition in done.task.partitions],
    )


def _notices(reader: Reader, readings: Sequence[Reading]) -> list[str]:
    notices = list(reader.source.notices)
    notices += reader.source.notices_after_reading([reading.observations for reading in readings])
    blank = sum(reading.blank for reading in readings)
    if blank:
        notices.append(f"skipped {counted(blank, 'blank line')}")
    empty = sum(reading.empty for reading in readings)
    if empty:
        remedy = "`source.keep_empty_rows: true` keeps such rows, with every value missing"
        notices.append(f"skipped {counted(empty, 'row')} with nothing in any cell; {remedy}")
    return notices


def _placed_rejections(finished: Sequence[_Done]) -> Iterator[_PlacedRejection]:
    """The rejected rows in source order."""
    first_number = 1
    for (task, result), rejections in zip(finished, _rejections_by_task(finished), strict=True):
        for partition, reading in zip(task.partitions, result.landed.readings, strict=True):
            if partition.first is not None:
                first_number = partition.first
            for rejection in islice(rejections, reading.rejected):
                yield _PlacedRejection(partition.origin, first_number + rejection.position, rejection)
            if reading.stopped:
                return  # Later lines cannot be numbered, nor later partitions' starts confirmed.
            first_number += reading.extent


def _rejections_by_task(finished: Sequence[_Done]) -> Iterator[Iterator[Rejection]]:
    """Those of a few tasks are fetched at once."""
    for start in range(0, len(finished), _TASKS_AT_ONCE):
        few = finished[start : start + _TASKS_AT_ONCE]
        yield from files.concurrently(lambda done: done.task.rejections(done.result), few)


def _write_rejections(attempt: Attempt, unit: str, placed: Iterable[_PlacedRejection], count: int) -> File:
    with files.open_to_write(files.join(attempt.uri, REJECTED)) as writer:
        for origin, number, rejection in placed:
            entry = {"source": origin, unit: number, "reason": rejection.reason, "content": rejection.content}
            writer.write(json.dumps(entry, ensure_ascii=False).encode() + b"\n")
    return File.of(REJECTED, writer.written, count)


def _too_many(reader: Reader, placed: Iterator[_PlacedRejection]) -> BadRowsError:
    """It shows the first bad row, unless there is a fatal one."""
    shown = next(placed)
    for later in placed:
        if later.rejection.fatal:
            shown = later
    rejection = shown.rejection
    limit = reader.settings.max_bad_rows
    if rejection.fatal:
        advice = ""
    elif limit:
        advice = f". It is the first of more than {limit:,} bad rows (`source.max_bad_rows`)"
    else:
        advice = ". To set such rows aside instead, raise `source.max_bad_rows`"
    where = f"{shown.origin}, {reader.source.unit} {shown.number}"
    error = BadRowsError(f"{where}: {rejection.reason}; {rejection.remedy}{advice}")
    error.column = rejection.column
    return error
