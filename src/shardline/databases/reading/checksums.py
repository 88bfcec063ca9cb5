"""Telling whether rows have changed: on the server where it can hash them, and here where it cannot."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.databases.connections.connection import RawBatch
from shardline.databases.reading.counting import counted_rows
from shardline.databases.reading.holding import Sessions
from shardline.databases.reading.session import Session
from shardline.databases.sql.ranges import Range
from shardline.databases.sql.selection import Selection
from shardline.databases.sql.statements import Snapshot
from shardline.errors import ShardlineError
from shardline.tables import row_hash
from shardline.tables.source import ReadLog

_SESSIONS_AT_ONCE = 4
_FEWEST_RANGES_IN_PARALLEL = 3
_RANGES_PER_SCAN = 400


class Checksum(NamedTuple):
    rows: int
    hash: str
    """It ignores the order of the rows."""


Checksums = dict[Range | None, Checksum]
"""By range. None stands for all rows."""


class RunningChecksum:
    """The checksum of the batches that have arrived so far."""

    def __init__(self) -> None:
        self._rows = 0
        self._sum = 0

    def add(self, batch: RawBatch) -> None:
        table = pa.table({str(index): _exact(values) for index, values in enumerate(batch.arrays)})
        self._rows += len(table)
        self._sum += int(row_hash.of_row(table).sum(dtype=np.uint64))

    @property
    def value(self) -> Checksum:
        return Checksum(self._rows, str(self._sum % 2**64))


def _exact(values: pa.Array) -> pa.Array:
    """Text and decimals as bytes, since the hash of a row would take "007" for 7, and decimals for floats."""
    if arrays.is_text(values.type) or pa.types.is_decimal(values.type):
        return values.cast(pa.string()).cast(pa.binary())
    if pa.types.is_list(values.type):
        return pa.ListArray.from_arrays(values.offsets, _exact(values.values), mask=values.is_null())
    return values


def checksum(session: Session, selection: Selection, within: Range | None) -> Checksum:
    if selection.aggregate:
        rows, hashed = session.one_row(selection.checksum(within))
        return Checksum(int(rows), hashed)
    running = RunningChecksum()
    for batch in counted_rows(session, selection, within, None, ReadLog(0)):
        running.add(batch)
    return running.value


def checksums(
    sessions: Sessions, selection: Selection, snapshot: Snapshot | None, ranges: Sequence[Range | None]
) -> Checksums:
    """The checksum of each range, as the held session sees it."""
    assert sessions.held
    session = sessions.held.session
    selection = selection.at(snapshot)
    if len(ranges) > 1 and selection.aggregate and not selection.dialect.indexed:
        return _in_few_scans(session, selection, cast(Sequence[Range], ranges))
    if len(ranges) >= _FEWEST_RANGES_IN_PARALLEL and snapshot and snapshot.name:
        return _in_parallel(sessions, selection, snapshot, ranges)
    return {within: checksum(session, selection, within) for within in ranges}


def _in_few_scans(session: Session, selection: Selection, ranges: Sequence[Range]) -> Checksums:
    by_range: Checksums = {}
    for start in range(0, len(ranges), _RANGES_PER_SCAN):
        by_range |= _in_one_scan(session, selection, ranges[start : start + _RANGES_PER_SCAN])
    return by_range


def _in_one_scan(session: Session, selection: Selection, ranges: Sequence[Range]) -> Checksums:
    groups = session.texts(selection.checksums(ranges))
    by_index = {int(index): Checksum(int(rows), hashed) for index, rows, hashed in groups}

    # A group that was lost on the way would pass for an empty range.
    grouped_rows = sum(group.rows for group in by_index.values())
    [total] = session.one_row(selection.across([f"{selection.dialect.count} AS n"], ranges))
    if grouped_rows != int(total) and not selection.is_random:
        raise ShardlineError(
            f"{session.url} counted {int(total):,} rows, but {grouped_rows:,} by range; run again. If they are never "
            "at rest, end the window in the past, or set `source.fingerprint: none`"
        )
    return {within: by_index.get(index, Checksum(0, "")) for index, within in enumerate(ranges)}


def _in_parallel(
    sessions: Sessions, selection: Selection, snapshot: Snapshot, ranges: Sequence[Range | None]
) -> Checksums:
    def of_range(within: Range | None) -> Checksum:
        with sessions.join(snapshot) as session:
            return checksum(session, selection, within)

    with ThreadPoolExecutor(_SESSIONS_AT_ONCE) as pool:
        return dict(zip(ranges, pool.map(of_range, ranges), strict=True))
