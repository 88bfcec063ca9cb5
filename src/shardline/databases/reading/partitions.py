"""Reading a partition as it was when the partitions were listed.

The session that listed them is held until they have been read. A worker sees what it saw in one of three ways: it
joins its snapshot; it proves by checksum that its own is the same; or, in the same process, it takes its turn on the
held session. A worker that can do none of these fails, and a retry starts anew.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

from shardline.databases.connections.connection import RawBatch
from shardline.databases.reading.checksums import Checksum, RunningChecksum, checksum
from shardline.databases.reading.counting import changed_error, counted_rows
from shardline.databases.reading.holding import Sessions
from shardline.databases.reading.session import Session
from shardline.databases.sql.ranges import Range
from shardline.databases.sql.selection import Selection
from shardline.databases.sql.statements import Snapshot
from shardline.tables.source import Partition, ReadLog


@dataclass(frozen=True, kw_only=True)
class DatabasePartition(Partition):
    within: Range | None
    """None if it holds all rows."""
    expected: Checksum | None
    """Its checksum when it was listed, if one was taken."""
    snapshot: Snapshot | None

    @property
    def is_closed(self) -> bool:
        return self.within is not None and self.within.closed


def read_partition(
    sessions: Sessions, selection: Selection, partition: DatabasePartition, log: ReadLog
) -> Generator[RawBatch, None, None]:
    selection = selection.at(partition.snapshot)
    expected = partition.expected
    is_repeatable = selection.dialect.repeatable
    held = sessions.held if is_repeatable else None
    cannot_change = partition.snapshot is not None or partition.is_closed
    is_provable = is_repeatable and expected is not None and selection.aggregate is not None
    can_run_in_parallel = partition.within is not None and (cannot_change or is_provable)

    def rows(session: Session) -> Iterator[RawBatch]:
        known_count = expected.rows if expected else None
        return counted_rows(session, selection, partition.within, known_count, log)

    if held is None or can_run_in_parallel:
        with sessions.join(partition.snapshot) as session:
            if cannot_change or expected is None:
                yield from rows(session)
                return
            if not is_provable:
                yield from _checked_on_arrival(rows(session), selection, partition)
                return
            if checksum(session, selection, partition.within) == expected:
                yield from rows(session)
                return
    if held is None:
        raise changed_error(partition.origin)
    with held.turn:
        yield from rows(held.session)


def _checked_on_arrival(
    batches: Iterator[RawBatch], selection: Selection, partition: DatabasePartition
) -> Iterator[RawBatch]:
    """The batches, and an error at the end unless they match the checksum.

    One that the server took cannot be taken again here, so then only the count is compared.
    """
    assert partition.expected
    is_hashed_here = selection.aggregate is None
    running = RunningChecksum()
    received = 0
    for batch in batches:
        received += batch.num_rows
        if is_hashed_here:
            running.add(batch)
        yield batch
    if received != partition.expected.rows:
        raise changed_error(partition.origin)
    if is_hashed_here and running.value != partition.expected:
        raise changed_error(partition.origin)
