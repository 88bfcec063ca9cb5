"""What a table's partition values and statistics say about each data file, before it is opened."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.formats.parquet.statistics import keeps_order
from shardline.lakehouse.snapshot import Snapshot, Statistics
from shardline.spec.source import SourceSettings
from shardline.tables.arrow_types import without_nan
from shardline.tables.conforming import Conformer
from shardline.tables.pushdown import Condition
from shardline.tables.source import Batch, ReadLog, ReadStopped


class FileSkipping:
    """Each answer has an item for every file of the snapshot. `schema` has the columns as they are read."""

    def __init__(self, snapshot: Snapshot, schema: pa.Schema, settings: SourceSettings) -> None:
        self._files = snapshot.files
        self._schema = schema
        self._settings = settings
        self._columns = {column.name: column for column in snapshot.columns}
        self._recorded = snapshot.statistics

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

    def _statistics(self, name: str) -> Statistics | None:
        """A column's statistics, in the type that it is read as. A partition value is both bounds."""
        column = self._columns[name]
        read_type = self._schema.field(name).type
        if not keeps_order(column.type, read_type):
            return None
        unknown = pa.nulls(len(self._files), column.type)
        recorded = self._recorded(column) or Statistics(unknown, unknown)
        partition_values = pa.array([file.partition_values.get(name) for file in self._files], column.type)
        try:
            low = without_nan(pc.coalesce(partition_values, recorded.low)).cast(read_type)
            high = without_nan(pc.coalesce(partition_values, recorded.high)).cast(read_type)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
        return Statistics(low, high)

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
