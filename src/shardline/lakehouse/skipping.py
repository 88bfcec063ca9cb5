"""What a table's partition values and statistics say about each data file, before it is opened."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.formats.parquet.statistics import is_time, keeps_order
from shardline.lakehouse.snapshot import Snapshot, Statistics
from shardline.spec.source import SourceSettings
from shardline.tables.arrow_types import without_nan
from shardline.tables.conforming import Conformer
from shardline.tables.pushdown import Condition
from shardline.tables.source import Batch, ReadLog, ReadStopped

TimeRanges = dict[str, tuple[int, int]]
"""By column, the microseconds from and before which all its values lie."""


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
        """Whether the file may have a row that meets the condition."""
        bounds = {}
        for name in condition.compared(self._schema.names):
            statistics = self._statistics(name)
            if statistics:
                bounds[name] = (statistics.low, statistics.high)
        possible = np.array(condition.may_hold_between(bounds, len(self._files)), bool)
        for places, partition_values in self._by_partitioning():
            if partition_values.num_columns:
                possible[places] &= condition.may_hold_for(partition_values)
        return possible.tolist()

    def inside_window(self, condition: Condition) -> list[bool]:
        """Whether all rows of the file meet each term of the condition that has a parameter."""
        bounds = {}
        for name in condition.compared(self._schema.names):
            statistics = self._statistics(name)
            if statistics and not self._may_gain_nulls(name):
                has_no_nulls = pc.equal(statistics.null_count, 0)
                low = pc.if_else(has_no_nulls, statistics.low, None)
                high = pc.if_else(has_no_nulls, statistics.high, None)
                bounds[name] = (low, high)
        inside = np.zeros(len(self._files), bool)
        for places, partition_values in self._by_partitioning():
            group_bounds = {name: [low.take(places), high.take(places)] for name, (low, high) in bounds.items()}
            inside[places] = condition.window_holds(partition_values, group_bounds, len(places))
        return inside.tolist()

    def time_ranges(self) -> list[TimeRanges]:
        ranges: list[TimeRanges] = [{} for _ in self._files]
        for field in self._schema:
            statistics = self._statistics(field.name) if is_time(field.type) else None
            if statistics is None:
                continue
            lows = _microseconds(statistics.low)
            highs = _microseconds(statistics.high)
            for file_ranges, low, high in zip(ranges, lows, highs, strict=True):
                if low is not None and high is not None:
                    file_ranges[field.name] = (low, high + 1)
        return ranges

    def _may_gain_nulls(self, name: str) -> bool:
        """NaN and `null_values` become missing values, which the table does not count as such."""
        stored_type = self._columns[name].type
        if pa.types.is_floating(stored_type):
            return True
        return bool(self._settings.null_values) and not is_time(stored_type)

    def _gather(self, name: str) -> Statistics | None:
        """A column's statistics, in the type that it is read as. A partition value is both bounds."""
        column = self._columns[name]
        read_type = self._schema.field(name).type
        if not keeps_order(column.type, read_type):
            return None
        unknown = pa.nulls(len(self._files), column.type)
        recorded = self._recorded(column) or Statistics(unknown, unknown, pa.nulls(len(unknown), pa.int64()))
        partition_values = pa.array([file.partition_values.get(name) for file in self._files], column.type)
        try:
            low = without_nan(pc.coalesce(partition_values, recorded.low)).cast(read_type)
            high = without_nan(pc.coalesce(partition_values, recorded.high)).cast(read_type)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
        return Statistics(low, high, pc.if_else(partition_values.is_valid(), 0, recorded.null_count))

    def _by_partitioning(self) -> Iterator[tuple[list[int], pa.Table]]:
        """The places of the files that are partitioned by the same columns, and their values in those."""
        groups = defaultdict(list)
        for place, file in enumerate(self._files):
            names = tuple(name for name in file.partition_values if name in self._schema.names)
            groups[names].append(place)
        for names, places in groups.items():
            yield places, self._partition_values(names, places)

    def _partition_values(self, names: Sequence[str], places: Sequence[int]) -> pa.Table:
        values = {}
        for name in names:
            scalars = [self._files[place].partition_values[name] for place in places]
            values[name] = pa.array(scalars, self._columns[name].type)
        stored = pa.table(values)
        conformer = Conformer.within(stored.schema, self._settings)
        try:
            return conformer.conform(Batch.counted(stored, 0), ReadLog(0)).table
        except ReadStopped:  # A value does not fit `types`, which reading its rows will report.
            return pa.table({})


def _microseconds(times: pa.Array) -> list[int | None]:
    in_microseconds = pa.timestamp("us", getattr(times.type, "tz", None))
    return times.cast(in_microseconds, safe=False).cast(pa.int64()).to_pylist()
