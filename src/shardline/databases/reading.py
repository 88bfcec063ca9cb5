"""Reading a partition as it was when the partitions were listed.

The session that listed them is held until they have been read. A worker sees what it saw in one of three ways: it
joins its snapshot; it proves by checksum that its own is the same; or, in the same process, it takes its turn on the
held session. A worker that can do none of these fails, and a retry starts anew.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

from shardline.databases.checksums import Checksum, RunningChecksum, checksum
from shardline.databases.counting import changed, counted_rows
from shardline.databases.holding import Sessions
from shardline.databases.ranges import Range
from shardline.databases.selection import Selection
from shardline.databases.session import Session, Wire
from shardline.databases.statements import Snapshot
from shardline.tables.source import Partition, ReadLog


@dataclass(frozen=True, kw_only=True)
class Rows(Partition):
    within: Range | None
    expected: Checksum | None
    snapshot: Snapshot | None

    @property
    def is_closed(self) -> bool:
        return self.within is not None and self.within.closed


def read_wires(sessions: Sessions, selection: Selection, partition: Rows, log: ReadLog) -> Generator[Wire, None, None]:
    selection = selection.at(partition.snapshot)
    expected = partition.expected
    repeatable = selection.dialect.repeatable
    held = sessions.held if repeatable else None
    is_settled = partition.snapshot is not None or partition.is_closed
    is_provable = repeatable and expected is not None and selection.aggregate is not None
    in_parallel = partition.within is not None and (is_settled or is_provable)

    def rows(session: Session) -> Iterator[Wire]:
        return counted_rows(session, selection, partition.within, expected.rows if expected else None, log)

    if held is None or in_parallel:
        with sessions.join(partition.snapshot) as session:
            if is_settled or expected is None:
                yield from rows(session)
                return
            if not is_provable:
                yield from _checked(rows(session), selection, partition)
                return
            if checksum(session, selection, partition.within) == expected:
                yield from rows(session)
                return
    if held is None:
        raise changed(partition.origin)
    with held.turn:
        yield from rows(held.session)


def _checked(wires: Iterator[Wire], selection: Selection, partition: Rows) -> Iterator[Wire]:
    """A checksum that the server took cannot be taken again here, so then only the count is compared."""
    assert partition.expected
    hashed_here = selection.aggregate is None
    running = RunningChecksum()
    received = 0
    for wire in wires:
        received += wire.size
        if hashed_here:
            running.add(wire)
        yield wire
    if received != partition.expected.rows:
        raise changed(partition.origin)
    if hashed_here and running.value != partition.expected:
        raise changed(partition.origin)
