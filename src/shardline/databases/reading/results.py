"""From a driver's batches to a source's: decoded, with bad rows rejected and losses counted."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.databases.connections.connection import BATCH_BYTES, RawBatch
from shardline.databases.reading.decoding import decode
from shardline.databases.sql import types
from shardline.databases.sql.columns import Column
from shardline.databases.sql.selection import Selection
from shardline.errors import ShardlineError
from shardline.spec.source import SourceSettings
from shardline.tables import cells
from shardline.tables.conforming import Conformer
from shardline.tables.row_text import as_json
from shardline.tables.source import Batch, ReadLog, Rejection
from shardline.tables.times import MICROSECONDS_PER_DAY

_SMALLEST_BATCH_BYTES = BATCH_BYTES // 2
_LONGEST_VALUE_SHOWN = 80
_OUT_OF_RANGE = "(out of range)"

LossesByColumn = Counter[tuple[str, str]]
"""How many values changed, by column and loss."""


class ResultDecoder:
    def __init__(self, selection: Selection, settings: SourceSettings) -> None:
        self._columns = selection.columns
        self._probes = selection.probes
        self._null_values = settings.null_values
        self._decoded_schema = pa.schema((column.name, _decoded_type(column, settings)) for column in self._columns)
        self._conformer = Conformer.of(self._decoded_schema, settings)
        self.schema = self._conformer.schema

    def batches(self, raw_batches: Iterator[RawBatch], log: ReadLog) -> Iterator[Batch]:
        """The rows in the source's schema. Small batches are joined, because each becomes a row group."""
        lost: LossesByColumn = Counter()
        waiting: list[Batch] = []
        waiting_bytes = 0
        for raw in raw_batches:
            batch = self._decode(raw, log, lost)
            waiting.append(batch)
            waiting_bytes += batch.table.get_total_buffer_size()
            if waiting_bytes >= _SMALLEST_BATCH_BYTES:
                yield self._conformer.conform(_joined(waiting), log)
                waiting = []
                waiting_bytes = 0
        if waiting:
            yield self._conformer.conform(_joined(waiting), log)
        log.observations["rows"] = log.extent
        log.observations["lost"] = [[name, loss, count] for (name, loss), count in lost.items() if count]

    def _decode(self, raw: RawBatch, log: ReadLog, lost: LossesByColumn) -> Batch:
        width = len(self._columns)
        if len(raw.arrays) != width + len(self._probes):
            raise ShardlineError("the source's columns changed while it was being read; run again")
        first_row = log.extent
        log.extent += raw.num_rows

        is_good = np.ones(raw.num_rows, bool)
        decoded_arrays = []
        for column, field, delivered in zip(self._columns, self._decoded_schema, raw.arrays[:width], strict=True):
            decoded = decode(delivered, field.type, self._null_values)
            if column.is_padded and field.type == pa.string():
                decoded_arrays.append(pc.ascii_rtrim(decoded.values, " "))
            else:
                decoded_arrays.append(decoded.values)
            for loss, count in decoded.lost.items():
                lost[column.name, loss] += count
            if decoded.bad is not None:
                for index in np.flatnonzero(decoded.bad & is_good).tolist():
                    is_good[index] = False
                    log.reject(_rejection(first_row + index, self._row(raw, index), field))

        lost.update(raw.lost)
        for (name, probe), flags in zip(self._probes.items(), raw.arrays[width:], strict=True):
            lost[name, probe.loss] += int(arrays.mask(flags.cast(pa.bool_())).sum())
        table = pa.table(decoded_arrays, schema=self._decoded_schema)
        return Batch.counted(table, first_row).filter(is_good)

    def _row(self, raw: RawBatch, index: int) -> dict[str, object]:
        pairs = zip(self._columns, raw.arrays, strict=False)
        return {column.name: _python_value(values[index]) for column, values in pairs}


def _rejection(position: int, row: dict[str, object], field: pa.Field) -> Rejection:
    """For a row whose value in `field` is bad."""
    value = row[field.name]
    remedy = "change it in the query"
    if value is _OUT_OF_RANGE:
        shown = "a value out of range"
    else:
        shown = repr(str(value)[:_LONGEST_VALUE_SHOWN])
        remedy += ", list it in `source.null_values`, or give the column another type in `source.types`"
    reason = f"column {field.name!r} has {shown}, which {field.type} cannot hold"
    return Rejection(position, reason, as_json(row), remedy, column=field.name)


def _python_value(value: pa.Scalar) -> object:
    if pa.types.is_time(value.type) and value.is_valid and value.value >= MICROSECONDS_PER_DAY:
        return _OUT_OF_RANGE
    try:
        return value.as_py()
    except (OverflowError, ValueError):
        return _OUT_OF_RANGE


def _decoded_type(column: Column, settings: SourceSettings) -> pa.DataType:
    """The column's own type, or that in `source.types` where it can rescue values that the former cannot hold."""
    if column.name not in settings.types:
        return column.type
    native = column.type
    declared = cells.ARROW_TYPES[settings.types[column.name]]
    if declared == pa.string():
        has_no_cast_to_text = pa.types.is_nested(native) or native == types.duration()
        return native if has_no_cast_to_text else declared
    is_exact_number = pa.types.is_integer(native) or pa.types.is_decimal(native) or pa.types.is_boolean(native)
    if is_exact_number and declared in (pa.int64(), pa.float64()):
        return declared
    return native


def _joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    positions = np.concatenate([batch.positions() for batch in batches])
    return Batch(pa.concat_tables(batch.table for batch in batches), lambda: positions)
