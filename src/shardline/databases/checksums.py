"""Telling whether rows have changed: on the server where it can hash them, and here where it cannot."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.databases.counting import counted_rows
from shardline.databases.holding import Sessions
from shardline.databases.ranges import Range
from shardline.databases.selection import Selection
from shardline.databases.session import Session, Wire
from shardline.databases.statements import Snapshot
from shardline.errors import ShardlineError
from shardline.tables import row_hash
from shardline.tables.source import ReadLog

_SESSIONS_AT_ONCE = 4
_RANGES_PER_SCAN = 400


class Checksum(NamedTuple):
    rows: int
    hash: str
    """It ignores the order of the rows."""


class RunningChecksum:
    def __init__(self) -> None:
        self._rows = self._sum = 0

    def add(self, wire: Wire) -> None:
        table = pa.table([_exact(values) for values in wire.arrays], list(map(str, range(len(wire.arrays)))))
        self._rows += len(table)
        self._sum += int(row_hash.of_row(table).sum(dtype=np.uint64))

    @property
    def value(self) -> Checksum:
        return Checksum(self._rows, str(self._sum % 2**64))


def _exact(values: pa.Array) -> pa.Array:
    """The split hash takes "007" for 7, and decimals for floats. As bytes, they differ."""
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
    for wire in counted_rows(session, selection, within, None, ReadLog(0)):
        running.add(wire)
    return running.value


def checksums(
    sessions: Sessions, selection: Selection, snapshot: Snapshot | None, pieces: Sequence[Range | None]
) -> dict[Range | None, Checksum]:
    """The checksum of each piece, as the held session sees it."""
    assert sessions.held
    session = sessions.held.session
    selection = selection.at(snapshot)
    if len(pieces) > 1 and selection.aggregate and not selection.dialect.indexed:
        ranges = cast(Sequence[Range], pieces)
        sums: dict[Range | None, Checksum] = {}
        for start in range(0, len(ranges), _RANGES_PER_SCAN):
            sums |= _in_one_scan(session, selection, ranges[start : start + _RANGES_PER_SCAN])
        return sums
    if len(pieces) > 2 and snapshot and snapshot.name:
        return _in_parallel(sessions, selection, snapshot, pieces)
    return {within: checksum(session, selection, within) for within in pieces}


def _in_one_scan(session: Session, selection: Selection, ranges: Sequence[Range]) -> dict[Range | None, Checksum]:
    groups = session.texts(selection.checksums(ranges))
    by_index = {int(index): Checksum(int(rows), hashed) for index, rows, hashed in groups}

    # A group that was lost on the way would pass for an empty range.
    grouped = sum(each.rows for each in by_index.values())
    [total] = session.one_row(selection.around([f"{selection.dialect.count} AS n"], ranges))
    if grouped != int(total) and not selection.is_random:
        raise ShardlineError(
            f"{session.url} counted {int(total):,} rows, but {grouped:,} by range; run again. If they are never at "
            "rest, end the window in the past, or set `source.fingerprint: none`"
        )
    return {within: by_index.get(index, Checksum(0, "")) for index, within in enumerate(ranges)}


def _in_parallel(
    sessions: Sessions, selection: Selection, snapshot: Snapshot, pieces: Sequence[Range | None]
) -> dict[Range | None, Checksum]:
    def of_piece(within: Range | None) -> Checksum:
        with sessions.join(snapshot) as session:
            return checksum(session, selection, within)

    with ThreadPoolExecutor(_SESSIONS_AT_ONCE) as pool:
        return dict(zip(pieces, pool.map(of_piece, pieces), strict=True))
