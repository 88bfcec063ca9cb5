"""Telling whether rows have changed: on the server where it can hash them, and here where it cannot."""

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.sources import row_hash
from shardline.sources.databases.ranges import Range
from shardline.sources.databases.selection import Selection
from shardline.sources.databases.session import Session, Wire

Checksum = tuple[int, str]
"""The number of rows, and a hash of them that ignores their order."""


class RunningChecksum:
    def __init__(self) -> None:
        self._rows = self._sum = 0

    def add(self, wire: Wire) -> None:
        table = pa.table([_exact(values) for values in wire.arrays], list(map(str, range(len(wire.arrays)))))
        self._rows += len(table)
        self._sum += int(row_hash.of_row(table).sum(dtype=np.uint64))

    @property
    def value(self) -> Checksum:
        return self._rows, str(self._sum % 2**64)


def _exact(values: pa.Array) -> pa.Array:
    """The split hash takes "007" for 7, and decimals for floats. As bytes, they differ."""
    if arrays.is_text(values.type) or pa.types.is_decimal(values.type):
        return values.cast(pa.string()).cast(pa.binary())
    if pa.types.is_list(values.type):
        return pa.ListArray.from_arrays(values.offsets, _exact(values.values), mask=values.is_null())
    return values


def checksum(session: Session, selection: Selection, within: Range | None) -> Checksum:
    if statement := selection.checksum(within):
        ((rows, hashed),) = session.texts(statement)
        return int(rows), hashed
    running = RunningChecksum()
    for wire in session.stream(selection.rows(within), selection.delivered):
        running.add(wire)
    return running.value
