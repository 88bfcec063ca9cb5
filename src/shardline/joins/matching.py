"""A join of rows that are in memory. This is the one place that decides which of their rows our row may see."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.errors import SettingError
from shardline.joins import keys
from shardline.joins.aggregates import AGGREGATES, Frame
from shardline.joins.folds import Windows
from shardline.joins.join import AGE, NO_LIMIT, ROW, TIME, Join, condition_column, value_column
from shardline.joins.keys import KeyIndex
from shardline.joins.nullable import with_missing_tensors_filled
from shardline.joins.timeline import Integers, Timeline, order_by_key_and_time
from shardline.spec.joins import AggregateSettings, microseconds
from shardline.wording import joined_with_and

_EXAMPLES = 3


class Matcher:
    """Holds some of their rows, prepared and in source order, and matches our prepared rows against them."""

    def __init__(self, join: Join, their_rows: pa.Table) -> None:
        self._join = join
        self._index = KeyIndex(join.keys_of(their_rows))
        self._timeline: Timeline | None = None
        if join.settings.kind == "lookup":
            _check_unique(join, their_rows, self._index)
        elif len(their_rows):
            self._timeline = Timeline(self._index.codes, their_rows[TIME].to_numpy())
            keyless = their_rows.select(range(len(join.key_types), their_rows.num_columns))
            their_rows = keyless.take(self._timeline.order)
        self._rows = their_rows.combine_chunks()

    def match(self, our_rows: pa.Table) -> pa.Table:
        """The `ROW`, the `AGE` and the added columns of our rows whose key is known, in any order."""
        codes = self._index.find(self._join.keys_of(our_rows))
        known = our_rows.select([ROW, TIME]).append_column("code", codes).drop_null()
        if not len(known):
            return result_schema(self._join).empty_table()
        rows = known[ROW].to_numpy()
        if self._join.settings.kind == "lookup":
            # No key repeats, so a key's code is the number of its row.
            return self._results(rows, pa.array(np.zeros(len(rows), np.int64)), self._values_at(known["code"]))

        assert self._timeline is not None  # They have rows, since a key is known.
        at = known[TIME].to_numpy()
        known_codes = known["code"].to_numpy()
        order = order_by_key_and_time(known_codes, at)
        visible = _Visible(self._timeline, known_codes[order], at[order], self._join.delay)
        widest = visible.within(self._join.reach)
        latest = pa.array(widest.ends - 1, mask=widest.counts == 0)
        ages = pc.subtract(pa.array(visible.at), arrays.whole(self._rows[TIME]).take(latest))
        columns = self._aggregates(visible) if self._join.settings.aggregate else self._values_at(latest)
        return self._results(rows[order], ages, columns)

    def _results(self, rows: Integers, ages: pa.Array, columns: list[pa.Array]) -> pa.Table:
        return pa.table([rows, ages, *columns], schema=result_schema(self._join))

    def _values_at(self, places: arrays.Column) -> list[pa.Array]:
        return [self._rows[value_column(name)].take(places) for name in self._join.values.names]

    def _aggregates(self, visible: "_Visible") -> list[pa.Array]:
        frames: dict[tuple[str | None, ...], Frame] = {}
        columns = []
        for aggregate in self._join.settings.aggregate.values():
            rows_read = (aggregate.column, aggregate.where, aggregate.over)
            if rows_read not in frames:
                frames[rows_read] = self._frame(aggregate, visible)
            with np.errstate(all="ignore"):  # An empty window divides by 0, and infinities may cancel.
                columns.append(AGGREGATES[aggregate.function].compute(frames[rows_read]))
        return columns

    def _frame(self, aggregate: AggregateSettings, visible: "_Visible") -> Frame:
        times = self._rows[TIME].to_numpy()
        values = arrays.whole(self._rows[TIME if aggregate.column is None else value_column(aggregate.column)])
        windows = visible.within(NO_LIMIT if aggregate.over is None else microseconds(aggregate.over))
        is_counted = arrays.mask(values.is_valid())
        if aggregate.where is not None:
            is_counted = is_counted & arrays.mask(self._rows[condition_column(aggregate.where)])
        if is_counted.all():
            return Frame(values, times, windows, visible.at)

        counted_before = np.append(0, np.cumsum(is_counted))
        among_counted = Windows(counted_before[windows.starts], counted_before[windows.ends])
        return Frame(values.filter(is_counted), times[is_counted], among_counted, visible.at)


@dataclass
class _Visible:
    """What each of our rows may see. They are in the order of their keys and times."""

    timeline: Timeline
    codes: NDArray[np.int32]
    at: Integers
    delay: int

    def __post_init__(self) -> None:
        # Every window ends here, before the first row for which `time + delay < at` does not hold.
        self._ends = self.timeline.places(self.codes, self.at - self.delay)
        self._windows: dict[int, Windows] = {}

    def within(self, length: int) -> Windows:
        """The visible rows with `time >= at - length`."""
        if length not in self._windows:
            self._windows[length] = Windows(self.timeline.places(self.codes, self.at - length), self._ends)
        return self._windows[length]


def result_schema(join: Join) -> pa.Schema:
    """That of `Matcher.match`. An added column has `_` in its name, so it is never mistaken for the first two."""
    return pa.schema([(ROW, pa.int64()), (AGE, pa.int64()), *join.added])


def in_row_order(join: Join, results: pa.Table, first_row: int, count: int) -> pa.Table:
    """The `AGE` and the added columns of each of our rows, from the results of those that have any."""
    places = np.full(count, -1, np.int32)
    places[results[ROW].to_numpy() - first_row] = np.arange(len(results), dtype=np.int32)
    table = results.drop_columns(ROW).combine_chunks().take(pa.array(places, mask=places < 0))
    table = pa.table([with_missing_tensors_filled(column) for column in table.columns], schema=table.schema)
    for place, aggregate in enumerate(join.settings.aggregate.values(), 1):
        if AGGREGATES[aggregate.function].is_count:
            table = table.set_column(place, table.field(place), table.column(place).fill_null(0))
    return table


def _check_unique(join: Join, their_rows: pa.Table, index: KeyIndex) -> None:
    if index.count == len(their_rows):
        return
    _, first_rows, counts = np.unique(index.codes, return_index=True, return_counts=True)
    columns = join.keys_of(their_rows)
    examples = [keys.shown(columns, row) for row in first_rows[counts > 1][:_EXAMPLES]]
    problem = f"a lookup needs one row for each key, but their table has several for {joined_with_and(examples)}"
    remedy = "add a column to `key`, leave the others out with the source's `where`, or set `time` to take the latest"
    raise SettingError(("joins", join.name, "key"), f"{problem}; {remedy}")
