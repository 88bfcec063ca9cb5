"""From a driver's batches to a source's: decoded, with bad rows rejected and losses counted."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.databases.columns import DURATION, Column
from shardline.databases.decoding import decode
from shardline.databases.selection import Selection
from shardline.databases.session import BATCH_BYTES, Wire
from shardline.errors import ShardlineError
from shardline.spec.source import SourceSettings
from shardline.tables import cells
from shardline.tables.source import Batch, ReadLog, Rejection
from shardline.tables.typed import Conformer, as_json


class Results:
    def __init__(self, selection: Selection, settings: SourceSettings) -> None:
        self._columns, self._probed, self._null_values = selection.columns, selection.probed, settings.null_values
        self._decoded = pa.schema((column.name, _target(column, settings)) for column in self._columns)
        self._conformer = Conformer.of(self._decoded, settings)
        self.schema = self._conformer.schema

    def batches(self, wires: Iterator[Wire], log: ReadLog) -> Iterator[Batch]:
        """Small batches are joined, because each becomes a row group."""
        lost: Counter[tuple[str, str]] = Counter()
        waiting: list[Batch] = []
        size = 0
        for wire in wires:
            waiting.append(self._decode(wire, log, lost))
            if (size := size + waiting[-1].table.get_total_buffer_size()) >= BATCH_BYTES // 2:
                yield self._conformer.conform(_joined(waiting), log)
                waiting, size = [], 0
        if waiting:
            yield self._conformer.conform(_joined(waiting), log)
        log.evidence |= {"rows": log.extent, "lost": [[*what, count] for what, count in lost.items() if count]}

    def _decode(self, wire: Wire, log: ReadLog, lost: Counter[tuple[str, str]]) -> Batch:
        if len(wire.arrays) != len(self._columns) + len(self._probed):
            raise ShardlineError("the source's columns changed while it was being read; run again")
        start, good, columns = log.extent, np.ones(wire.size, bool), []
        log.extent += len(good)
        for column, field, delivered in zip(self._columns, self._decoded, wire.arrays, strict=False):
            decoded = decode(delivered, field.type, self._null_values)
            padded = column.padded and field.type == pa.string()
            columns.append(pc.ascii_rtrim(decoded.values, " ") if padded else decoded.values)
            lost.update({(column.name, cause): count for cause, count in decoded.lost.items()})
            for index in np.flatnonzero(decoded.bad & good) if decoded.bad is not None else ():
                good[index] = False
                log.reject(self._rejection(wire, int(index), start, column, field.type))
        lost.update(wire.lost)
        for (name, _, cause), flags in zip(self._probed, wire.arrays[len(self._columns) :], strict=True):
            lost[name, cause] += int(arrays.mask(flags.cast(pa.bool_())).sum())
        return Batch.counted(pa.table(columns, schema=self._decoded), start).filter(good)

    def _rejection(self, wire: Wire, index: int, start: int, column: Column, kind: pa.DataType) -> Rejection:
        row = {each.name: _shown(values[index]) for each, values in zip(self._columns, wire.arrays, strict=False)}
        value = row[column.name]
        what = "a value out of range" if value is _OUT_OF_RANGE else repr(str(value)[:80])
        reason = f"column {column.name!r} has {what}, which {kind} cannot hold"
        remedy = "change it in the query"
        if value is not _OUT_OF_RANGE:
            remedy += ", list it in `source.null_values`, or give the column another type in `source.types`"
        return Rejection(start + index, reason, as_json(row), remedy)


_OUT_OF_RANGE = "(out of range)"


def _shown(value: pa.Scalar) -> object:
    if pa.types.is_time(value.type) and value.is_valid and value.value >= 86_400_000_000:
        return _OUT_OF_RANGE
    try:
        return value.as_py()
    except (OverflowError, ValueError):
        return _OUT_OF_RANGE


def _target(column: Column, settings: SourceSettings) -> pa.DataType:
    """A declared type is decoded to directly where it can rescue values that the database's own type cannot hold."""
    if column.name not in settings.types:
        return column.type
    kind, declared = column.type, cells.ARROW_TYPES[settings.types[column.name]]
    if declared == pa.string():
        return kind if pa.types.is_nested(kind) or kind == DURATION else declared
    number = pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind)
    return declared if number and declared in (pa.int64(), pa.float64()) else kind


def _joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    positions = np.concatenate([batch.positions() for batch in batches])
    return Batch(pa.concat_tables(batch.table for batch in batches), lambda: positions)
