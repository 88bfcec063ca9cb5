"""Reading a partition, or several that are joined, into a task's writers, and accounting for every row."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from pydantic import BaseModel

from shardline.compute.parquet import TableWriter
from shardline.errors import InputError, ShardlineError
from shardline.sources.reader import Reader, Tally
from shardline.tables.source import Joined, Observations, ReadLog, ReadStopped


class Reading(BaseModel):
    """What became of one partition. The counts are those of `ReadLog` and `Tally`."""

    written: int
    filtered: int
    rejected: int
    blank: int
    empty: int
    skipped: int
    extent: int
    observations: Observations
    stopped: bool
    """Whether it had too many bad rows to be read to its end."""

    @classmethod
    def of(cls, log: ReadLog, written: int, filtered: int) -> "Reading":
        return cls(
            written=written,
            filtered=filtered,
            rejected=len(log.rejections),
            blank=log.blank,
            empty=log.empty,
            skipped=log.skipped,
            extent=log.extent,
            observations=log.observations,
            stopped=False,
        )


class Read(NamedTuple):
    """A `Reading`, with what a task needs besides until it has stored its result."""

    reading: Reading
    tally: Tally
    log: ReadLog


def read_joined(reader: Reader, joined: Joined, writers: Mapping[str, TableWriter]) -> list[Read]:
    """A read for each member. The rows that were written and filtered all count as the first one's."""
    log = ReadLog(reader.settings.max_bad_rows)
    tally = Tally()
    rows_before = sum(writer.rows for writer in writers.values())
    is_stopped = False
    try:
        for output, table in reader.read(joined.partition, log, tally):
            writers[output].write(table)
    except ReadStopped:
        is_stopped = True
    except InputError:
        _raise_error_of_member(reader, joined)
        raise
    written = sum(writer.rows for writer in writers.values()) - rows_before
    if not is_stopped and tally.passed != written + tally.filtered + tally.rejected:
        raise ShardlineError(f"the rows of {joined.partition.origin} do not add up: {tally}, {written} written")

    first_log, *other_logs = joined.share_out(log)
    reads = [Read(Reading.of(first_log, written, tally.filtered), tally, first_log)]
    reads += [Read(Reading.of(other, written=0, filtered=0), Tally(), other) for other in other_logs]
    reads[-1].reading.stopped = is_stopped
    return reads


def _raise_error_of_member(reader: Reader, joined: Joined) -> None:
    """An error in joined files names the first of them, so they are read one by one to find whose it is."""
    if len(joined.members) == 1:
        return
    for member in joined.members:
        with suppress(ReadStopped):
            for _ in reader.read(member, ReadLog(reader.settings.max_bad_rows), Tally()):
                pass
