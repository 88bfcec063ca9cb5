"""What a table's partition values and statistics say about each data file, before it is opened."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.formats.parquet.reader import is_time, keeps_order
from shardline.lakehouse.snapshot import Snapshot, Statistics
from shardline.spec.source import SourceSettings
from shardline.tables.pushdown import Condition
from shardline.tables.source import Batch, ReadLog, ReadStopped
from shardline.tables.typed import Conformer, without_nan

TimeRanges = dict[str, tuple[int, int]]


class FileSkipping:
    """Each answer has an item for every file of the snapshot. `schema` has the columns as they are read."""

    def __init__(self, snapshot: Snapshot, schema: pa.Schema, settings: SourceSettings) -> None:
        self._files = snapshot.files
        self._schema = schema
        self._settings = settings
        self._columns = {column.name: column for column in snapshot.columns}
        self._recorded = snapshot.statistics
        self._statistics = cache(self._gather)

    def may_match(self, condition: Condition) -> list[bool]:
        bounds = {}
        for name in condition.compared(self._schema.names):
            statistics = self._statistics(name)
            if statistics:
                bounds[name] = (statistics.low, statistics.high)
        possible = np.array(condition.may_hold_between(bounds, len(self._files)), bool)
        for places, known in self._by_partitioning():
            possible[places] &= condition.may_hold_for(known) if known.num_columns else True
        return possible.tolist()

    def inside_window(self, condition: Condition) -> list[bool]:
        bounds = {}
        for name in condition.compared(self._schema.names):
            statistics = self._statistics(name)
            # NaN and `null_values` become missing values, which the table does not count as such.
            if statistics and not pa.types.is_floating(self._columns[name].type) and not self._may_be_nulled(name):
                complete = pc.equal(statistics.null_count, 0)
                bounds[name] = [pc.if_else(complete, end, None) for end in (statistics.low, statistics.high)]
        inside = np.zeros(len(self._files), bool)
        for places, known in self._by_partitioning():
            own = {name: [end.take(places) for end in ends] for name, ends in bounds.items()}
            inside[places] = condition.window_holds(known, own, len(places))
        return inside.tolist()

    def time_ranges(self) -> list[TimeRanges]:
        ranges: list[TimeRanges] = [{} for _ in self._files]
        for field in self._schema:
            statistics = self._statistics(field.name) if is_time(field.type) else None
            if statistics is None:
                continue
            lows = _microseconds(statistics.low)
            highs = _microseconds(statistics.high)
            for own, low, high in zip(ranges, lows, highs, strict=True):
                if low is not None and high is not None:
                    own[field.name] = (low, high + 1)
        return ranges

    def _may_be_nulled(self, name: str) -> bool:
        return bool(self._settings.null_values) and not is_time(self._columns[name].type)

    def _gather(self, name: str) -> Statistics | None:
        """In the type that the column is read as. A partition value is both bounds."""
        column = self._columns[name]
        kind = self._schema.field(name).type
        if not keeps_order(column.type, kind):
            return None
        unknown = pa.nulls(len(self._files), column.type)
        recorded = self._recorded(column) or Statistics(unknown, unknown, pa.nulls(len(unknown), pa.int64()))
        shared = pa.array([file.partition_values.get(name) for file in self._files], column.type)
        try:
            low = without_nan(pc.coalesce(shared, recorded.low)).cast(kind)
            high = without_nan(pc.coalesce(shared, recorded.high)).cast(kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
        return Statistics(low, high, pc.if_else(shared.is_valid(), 0, recorded.null_count))

    def _by_partitioning(self) -> Iterator[tuple[list[int], pa.Table]]:
        """The places of the files that are partitioned by the same columns, and their values in those."""
        groups = defaultdict(list)
        for place, file in enumerate(self._files):
            groups[tuple(name for name in file.partition_values if name in self._schema.names)].append(place)
        for names, places in groups.items():
            yield places, self._partition_values(names, places)

    def _partition_values(self, names: Sequence[str], places: Sequence[int]) -> pa.Table:
        values = {}
        for name in names:
            scalars = [self._files[place].partition_values[name] for place in places]
            values[name] = pa.array(scalars, self._columns[name].type)
        stored = pa.table(values)
        try:
            return Conformer.within(stored.schema, self._settings).conform(Batch.counted(stored, 0), ReadLog(0)).table
        except ReadStopped:  # A value does not fit `types`, which reading its rows will report.
            return pa.table({})


def _microseconds(times: pa.Array) -> list[int | None]:
    kind = pa.timestamp("us", getattr(times.type, "tz", None))
    return times.cast(kind, safe=False).cast(pa.int64()).to_pylist()
