"""Reconciling each read with the server's count, since a driver may end a broken stream as if it were whole."""

from collections.abc import Iterator
from dataclasses import replace

from shardline.databases.connections.connection import RawBatch
from shardline.databases.reading.session import Session
from shardline.databases.sql.ranges import Range
from shardline.databases.sql.selection import Selection
from shardline.errors import ShardlineError
from shardline.tables.source import ReadLog

UNCONFIRMED = "unconfirmed"
"""The key under which a read records how many more rows than arrived there may have been."""
# A sample that has this many rows in one draw is empty in fewer than one of a billion.
_NEVER_EMPTY = 50


def counted_rows(
    session: Session, selection: Selection, within: Range | None, known_count: int | None, log: ReadLog
) -> Iterator[RawBatch]:
    """The rows of a range, and an error at the end unless they were all there.

    `known_count` was taken earlier, and spares the server another count as long as the rows agree with it.
    """
    if session.dialect.stores_results and selection.stored is None:
        return _counted_by_result(session, selection, within)
    if selection.is_random:
        return _counted_in_rows(session, selection, within)
    return _counted_by_query(session, selection, within, known_count, log)


def changed_error(origin: str) -> ShardlineError:
    return ShardlineError(
        f"{origin} changed while it was being read; run again. If it is never at rest, "
        "end the window in the past, or set `source.fingerprint: none`"
    )


def _counted_by_query(
    session: Session, selection: Selection, within: Range | None, known_count: int | None, log: ReadLog
) -> Iterator[RawBatch]:
    before = _count(session, selection, within) if known_count is None else known_count
    received = 0
    for batch in session.rows(selection, within):
        received += batch.num_rows
        yield batch
    if received == before:
        return

    # In a snapshot the two counts agree. They differ where there is none, or where the query reads the clock.
    after = _count(session, selection, within)
    if after == before:
        raise _miscount_error(session, received, before)

    # These rows would be cached for good, or under the checksum of a file that may come back as it was.
    is_closed = within is not None and within.closed
    if is_closed or (known_count is not None and session.dialect.reads_files):
        raise changed_error(session.url)

    fewest, most = sorted([before, after])
    if not fewest <= received <= most:
        raise ShardlineError(
            f"{session.url} sent {received:,} rows, but counted {before:,} before and {after:,} afterwards; run again. "
            "If a view samples at random, move the sampling into `source.query`"
        )
    log.observations[UNCONFIRMED] = most - received


def _counted_in_rows(session: Session, selection: Selection, within: Range | None) -> Iterator[RawBatch]:
    """A second run of a random sample has other rows, so its size comes as a last column of the first."""
    received = 0
    total = 0
    for batch in session.stream(selection.rows_with_total(within), selection.delivered_with_total):
        if batch.num_rows:
            *arrays, totals = batch.arrays
            received += batch.num_rows
            total = int(totals[0].as_py())
            yield replace(batch, arrays=arrays)
    if received != total:
        raise _miscount_error(session, received, total)
    if received == 0:  # No row came to carry the size, so another draw must tell whether that can be.
        drawn = _count(session, selection, within)
        if drawn >= _NEVER_EMPTY:
            raise _miscount_error(session, received, drawn)


def _counted_by_result(session: Session, selection: Selection, within: Range | None) -> Iterator[RawBatch]:
    received = 0
    for batch in session.rows(selection, within):
        received += batch.num_rows
        yield batch
    total = session.size_of_last_result()
    if received != total:
        raise _miscount_error(session, received, total)


def _count(session: Session, selection: Selection, within: Range | None) -> int:
    [count] = session.one_row(selection.count(within))
    return int(count)


def _miscount_error(session: Session, received: int, total: int) -> ShardlineError:
    return ShardlineError(f"{session.url} sent {received:,} of {total:,} rows, and reported no error; run again")
